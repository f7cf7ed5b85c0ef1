"""Evaluate a posterior on the cells of a grid over some of its named parameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress

import numpy as np

from .._typing import Array
from ..likelihood.posterior import Posterior
from ..optimize.newton import minimise
from .grid import Grid, fill
from .parabolas import fill_by_parabolas

__all__ = ["GridCells"]

# Point evaluations that a zoom may spend on one grid, and the cells that it may hold.
_ZOOM_WORK, _ZOOM_CELLS = 1e8, 3_000_000
# The cells in a block, which is also the least that a zoom may have: plain, and with profiling.
_BLOCK, _PROFILED_BLOCK = 20_000, 3000
# The entries of the Hessians of one block.
_HESSIAN_ENTRIES = 3e6
# Optimising in a cell costs about this many evaluations.
_PROFILE_COST = 30


@dataclass(frozen=True)
class GridCells:
    posterior: Posterior
    names: list[str]
    # The vector from which parameters that have no axis are optimised.
    anchor: Array
    # Each axis's own bounds, beyond which the likelihood is zero.
    bounds: Array
    progress: bool
    # A faster way to -2 ln L and -2 ln(prior), from an open mesh of the named values.
    shortcut: Callable[[Mapping[str, Array]], tuple[Array, Array | None]] | None = None

    @cached_property
    def places(self) -> Array:
        """Each axis's place in a parameter vector."""
        return np.array([self._locate(name, np.ones(1))[0] for name in self.names])

    @cached_property
    def profiled(self) -> Array:
        """The mask of the free parameters that have no axis."""
        free = self.posterior.free
        free[self.places] = False
        return free

    @cached_property
    def in_logs(self) -> dict[str, float]:
        """The axes whose prior is flat in the logarithm, and the value at which it is one."""
        likelihood = self.posterior.likelihood
        is_log = likelihood.problem.start.reparametrisation.is_log
        names = {*compress(likelihood.parameters.free_names, is_log)}
        names -= likelihood.problem.priors.single.keys()
        values = self.values(self.anchor[None])[0] if names else ()
        return {name: value for name, value in zip(self.names, values) if name in names}

    @cached_property
    def max_cells(self) -> int:
        """The largest grid that a zoom can afford."""
        work = self.posterior.likelihood.cost
        work = max(work, _PROFILE_COST) * _PROFILE_COST if self.profiled.any() else work
        fewest = _PROFILED_BLOCK if self.profiled.any() else _BLOCK
        return int(np.clip(_ZOOM_WORK / work, fewest, _ZOOM_CELLS))

    def fill(self, axes: list[Array]) -> Grid:
        direct = partial(fill, progress=self.progress, block=self._block)
        # An optimised cell is not precise enough to interpolate, and borrows from its neighbours.
        grid = None if self.profiled.any() else fill_by_parabolas(self, axes, direct)
        grid = grid or direct(self, axes)
        if not np.isfinite(grid.least):
            raise ValueError(
                "The posterior is zero in every cell of the grid: the model is undefined there, or "
                "the bounds or priors exclude it."
            )
        return grid

    def params(self, values: Array) -> Array:
        """Return the parameter vectors of (cells, axes) values."""
        params = np.tile(self.anchor, (len(values), 1))
        for name, column in zip(self.names, values.T):
            place, coordinates = self._locate(name, column)
            params[:, place] = coordinates
        return params

    def values(self, params: Array) -> Array:
        """Return the (cells, axes) values of parameter vectors."""
        return self.posterior.likelihood.parameters.values(params, self.names).T

    def __call__(self, mesh: Sequence[Array]) -> tuple[Array, Array | None]:
        """Return the deviance and -2 ln(prior), on an open mesh."""
        if self.shortcut is not None and not self.profiled.any():
            deviance, prior = self.shortcut(dict(zip(self.names, mesh)))
        else:
            dense = np.broadcast_arrays(*mesh)
            params = self.params(np.stack(dense, axis=-1).reshape(-1, len(mesh)))
            params = self._profile(params) if self.profiled.any() else params
            deviance = self.posterior.likelihood.deviance(params).reshape(dense[0].shape)
            prior = self.posterior.penalty(params)
            prior = None if prior is None else prior.reshape(deviance.shape)
        for name, centre in self.in_logs.items():
            costs = 2 * np.log(np.abs(mesh[self.names.index(name)]) / centre + 1e-300)
            prior = np.broadcast_to(costs, deviance.shape) if prior is None else prior + costs
        for axis, (low, high) in zip(mesh, self.bounds):
            if (outside := (axis < low) | (axis > high)).any():
                deviance = np.where(outside, np.inf, deviance)
        return deviance, prior

    @property
    def _block(self) -> int:
        if not self.profiled.any():
            return _BLOCK
        return int(np.clip(_HESSIAN_ENTRIES / self.profiled.sum() ** 2, 1, _PROFILED_BLOCK))

    def _locate(self, name: str, values: Array) -> tuple[int, Array]:
        found = self.posterior.likelihood.parameters.locate(name, values)
        assert found is not None
        return found

    def _profile(self, params: Array) -> Array:
        """Optimise what has no axis, from the anchor, and again from the cells on either side."""
        lower, upper = self.posterior.lower.copy(), self.posterior.upper.copy()
        lower[self.places], upper[self.places] = -np.inf, np.inf
        posterior = replace(self.posterior, lower=lower, upper=upper)
        maxiter = posterior.likelihood.problem.maxiter
        fit = minimise(posterior, params, self.profiled, maxiter=maxiter)
        best, value = fit.params, fit.value
        for shift in (1, -1) * 3 if self.shortcut is None or posterior.prior else ():
            borrowed = np.where(self.profiled, np.roll(best, shift, axis=0), best)
            if len(rows := np.flatnonzero(posterior(borrowed) < value - 1e-4)):
                fit = minimise(posterior, borrowed[rows], self.profiled, maxiter=maxiter)
                best[rows], value[rows] = fit.params, fit.value
        return best
