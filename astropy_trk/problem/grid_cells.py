"""Evaluate a problem on the cells of a grid over some of its unknowns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._typing import Array
from ..engines.newton import minimise
from ..grid.grid import Grid, fill
from ..likelihood.objective import Objective
from ..modeling.form import plane_coefficients
from .assemble import Problem

__all__ = ["GridCells"]

# Point evaluations that a zoom may spend on one grid, and the cells that it may hold.
_ZOOM_WORK, _ZOOM_CELLS = 1e8, 3_000_000


@dataclass(frozen=True)
class GridCells:
    problem: Problem
    names: list[str]
    # The vector from which parameters that have no axis are optimised.
    anchor: Array
    progress: bool

    @cached_property
    def slots(self) -> Array:
        """Each axis's place in a parameter vector."""
        unknowns = self.problem.unknowns
        layout, slots = unknowns.layout, []
        for name in self.names:
            entry = unknowns.entries[unknowns.index(name)]
            places = {"slop": layout.slop.start + entry.axis, "tails": layout.tails.start}
            slots.append(places.get(entry.kind, unknowns.free.index(name)))
        return np.array(slots)

    @cached_property
    def profiled(self) -> Array:
        """The mask of the free parameters that have no axis."""
        free = self.problem.plan.free.copy()
        free[self.slots] = False
        return free

    @cached_property
    def max_cells(self) -> int:
        """The largest grid that a zoom can afford."""
        work = self.problem.objective.cost
        work = max(work, 30) * 30 if self.profiled.any() else work
        return int(np.clip(_ZOOM_WORK / work, 3000 if self.profiled.any() else 20_000, _ZOOM_CELLS))

    def fill(self, axes: list[Array]) -> Grid:
        return fill(self, axes, self.progress, 2000 if self.profiled.any() else 20_000)

    def params(self, values: Array) -> Array:
        """Return the parameter vectors of (cells, axes) values."""
        unknowns, chart = self.problem.unknowns, self.problem.relation.chart
        layout, params = unknowns.layout, np.tile(self.anchor, (len(values), 1))
        for slot, column in zip(self.slots, values.T):
            if slot < layout.curve.stop:
                params[:, slot] = (column - chart.origin[slot]) * chart.inverse[slot, slot]
            elif slot < layout.slop.stop:
                params[:, slot] = (column / unknowns.slop_units[slot - layout.slop.start]) ** 2
            else:
                params[:, slot] = 1 / column
        return params

    def values(self, params: Array) -> Array:
        """Return the (cells, axes) values of parameter vectors."""
        unknowns = self.problem.unknowns
        return unknowns.values(params)[[unknowns.index(name) for name in self.names]].T

    def __call__(self, mesh: Sequence[Array]) -> tuple[Array, Array | None]:
        """Return -2 ln L, in the frame, and -2 ln(prior), on an open mesh."""
        problem, function = self.problem, self.problem.function
        objective, dense = problem.objective, np.broadcast_arrays(*mesh)
        prior = None
        if objective.is_quadratic and not (self.profiled.any() or function.tied):
            named = dict(zip(function.names, function.start)) | dict(zip(self.names, mesh))
            values = np.broadcast_arrays(*(named[name] for name in function.names))
            chi2 = objective.sum_of_squares(
                plane_coefficients(function, values, problem.relation.frame)
            )
            np.fmin(chi2, np.inf, out=chi2)
            if problem.priors:
                prior = -2 * problem.priors.log_density([named[name] for name in function.names])
        else:
            params = self.params(np.stack(dense, axis=-1).reshape(-1, len(mesh)))
            if self.profiled.any():
                params = self._profile(params)
            chi2 = self._likelihood(params).reshape(dense[0].shape)
            if objective.log_prior is not None:
                prior = -2 * objective.log_prior(params).reshape(chi2.shape)
        for slot, axis in zip(self.slots, mesh):
            if slot < len(function.free):
                outside = (axis < function.lower[slot]) | (axis > function.upper[slot])
                if outside.any():
                    chi2 = np.where(outside, np.inf, chi2)
        return chi2, prior

    @cached_property
    def _likelihood(self) -> Objective:
        return self.problem.objective.without_prior()

    def _profile(self, params: Array) -> Array:
        """Optimise what has no axis, from the anchor, and again from the cells on either side."""
        objective = self.problem.objective
        lower, upper = objective.lower.copy(), objective.upper.copy()
        lower[self.slots], upper[self.slots] = -np.inf, np.inf
        objective, maxiter = replace(objective, lower=lower, upper=upper), self.problem.plan.maxiter
        fit = minimise(objective, params, self.profiled, maxiter=maxiter)
        best, value = fit.params, fit.value
        for shift in (1, -1) * 3 if not objective.is_quadratic or self.problem.priors else ():
            borrowed = np.where(self.profiled, np.roll(best, shift, axis=0), best)
            rows = np.flatnonzero(objective(borrowed) < value - 1e-4)
            if len(rows):
                fit = minimise(objective, borrowed[rows], self.profiled, maxiter=maxiter)
                best[rows], value[rows] = fit.params, fit.value
        return best
