"""The sampler's default priors, as a density over parameter vectors."""

from functools import cached_property

import numpy as np

from .._typing import Array
from ..inputs.chart import PlaneChart
from ..likelihood.population import split_mixture
from ..likelihood.residuals import slop_widths
from ..likelihood.surfaces import Flat
from .verdict import Optimum

__all__ = ["DefaultPriors"]


class DefaultPriors:
    """Flat in each reported quantity, but for the slopes of lines and planes, and for the tails.

    A flat prior on a slope puts all its weight on vertical lines. So an unbounded slope is uniform
    in angle, and the line's offset is uniform perpendicular to it, in the scaled plane.
    """

    def __init__(self, optimum: Optimum) -> None:
        problem = self._problem = optimum.problem
        objective, layout = problem.objective, problem.objective.layout
        free_plane = isinstance(problem.relation.chart, PlaneChart)
        self._best_direction = optimum.params[1 : layout.curve.stop] if free_plane else None
        self._leaning = problem.plan.fitted_slop
        self._order = (
            np.argsort(split_mixture(optimum.params[layout.mixture])[0])
            if layout.n_gaussians
            else None
        )
        scaled = (
            problem.plan.finds_scale
            or problem.options.has_scale
            or objective.statistic.scale == "unit"
        )
        scales = np.exp(optimum.params[layout.scale]) if scaled else 1 / objective.points.spread
        self._aspect = np.where(
            objective.uncertain[:-1],
            scales[-1] / scales[:-1],
            objective.points.spread[:-1] / objective.points.spread[-1],
        )
        self._tilting, self._power = self._find_slopes(optimum)

    @property
    def angle_count(self) -> int:
        """How many slopes are uniform in angle."""
        return int(self._tilting.sum())

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The objective's bounds, and for a free line, the half turn centred on the best fit."""
        objective = self._problem.objective
        lower, upper = objective.lower.copy(), objective.upper.copy()
        if self._best_direction is not None and len(self._best_direction) == 1:
            half_angle = np.arctan(self._best_direction[0] / 2)
            ends = np.clip(half_angle + np.array([-np.pi / 4, np.pi / 4]), -1.5707, 1.5707)
            lower[1], upper[1] = 2 * np.tan(ends)
        return lower, upper

    def folded(self, params: Array) -> Array:
        """Return the same lines or planes, with their normals on the best fit's side."""
        if self._best_direction is not None:
            params, size = params.copy(), len(self._best_direction) + 1
            far = self._facing_away(params[:, 1:size])
            params[far, 0] *= -1
            params[far, 1:size] *= -4 / (params[far, 1:size] ** 2).sum(axis=1, keepdims=True)
        return params

    def _facing_away(self, directions: Array) -> Array:
        """Each plane has two normals, and must be counted once."""
        best = self._best_direction
        assert best is not None
        return directions @ best + (1 - (directions**2).sum(axis=1) / 4) * (1 - best @ best / 4) < 0

    def __call__(self, params: Array) -> Array:
        """Return the log density per unit of each slop's width, and of every other entry."""
        objective, total = self._problem.objective, np.zeros(len(params))
        layout, curve = objective.layout, params[:, objective.layout.curve]
        if self._power:
            tilts = objective.surface.expand(curve)[1:] * self._aspect[:, None]
            total -= self._power * np.log1p((tilts * tilts).sum(axis=0))
        if self._best_direction is not None:
            # The Jacobian from an offset and a stereographic direction to a height and slopes.
            square, size = (curve[:, 1:] ** 2).sum(axis=1) / 4, curve.shape[1]
            total += 2 * np.log1p(square) - (size + 1) * np.log(np.abs(1 - square))
            total[self._facing_away(curve[:, 1:])] = -np.inf
        if layout.has_lean:
            variance, lean = (
                params[:, part][:, self._leaning] for part in (layout.slop, layout.lean)
            )
            total += np.log(sum(slop_widths(variance, lean)) ** 2 / np.sqrt(variance)).sum(axis=1)
        if "tails" in self._problem.priors.single:
            total -= 2 * np.log(params[:, layout.tails.start])
        if layout.n_gaussians > 1:
            means, _, fractions = split_mixture(params[:, layout.mixture])
            total += fractions.sum(axis=1)
            # Keeping the Gaussians in order stops them from trading names.
            total[(np.diff(means[:, self._order], axis=1) < 0).any(axis=1)] = -np.inf
        return total

    def _find_slopes(self, optimum: Optimum) -> tuple[Array, float]:
        """Return which slopes are unbounded, and the power of 1 + |tilt|² that is their prior."""
        problem, objective = self._problem, self._problem.objective
        chart, size = problem.relation.chart, objective.points.n_axes
        nothing = np.zeros(size - 1, bool), 0.0
        if not isinstance(objective.surface, Flat) or problem.priors.joint is not None:
            return nothing
        names = problem.unknowns.free[: objective.layout.curve.stop]
        loose = np.array([name not in problem.priors.single for name in names], bool)
        loose &= ~(np.isfinite(chart.lower) & np.isfinite(chart.upper))
        best = chart.to_model(optimum.params[objective.layout.curve][None])[0]
        steps = np.abs(chart.matrix).max(axis=1, initial=0.0) * np.where(
            np.isfinite(chart.upper), -1, 1
        )
        if not loose.any():
            return nothing
        moves = (np.array([0.0, 0.1, 0.2])[:, None, None] * np.diag(steps)[loose]).reshape(
            -1, len(best)
        )
        planes = objective.surface.expand(chart.from_model(best + moves)).reshape(size, 3, -1)
        change, bend = planes[:, 1] - planes[:, 0], planes[:, 2] - 2 * planes[:, 1] + planes[:, 0]
        tilts = np.abs(change[1:]) > 1e-9 * np.abs(change[1:]).max(initial=0.0) + 1e-12 * np.abs(
            change[0]
        )
        # A model such as AngleLine1D has chosen its own measure for the slope.
        if not tilts.any() or (np.abs(bend[1:]) > 1e-6 * np.abs(change[1:]))[tilts].any():
            return nothing
        tilting, shifts = tilts.any(axis=1), (~tilts.any(axis=0)).any()
        return tilting, (tilting.sum() + 1 + shifts) / 2
