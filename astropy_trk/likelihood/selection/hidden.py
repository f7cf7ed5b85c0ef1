"""Limits on an axis that the selection reads, whose hidden values must have passed it too."""

from dataclasses import replace

import numpy as np

from ..._differences import Derivatives, differentiate
from ..._typing import Array
from ..base import Likelihood
from .cells import sinh_grid

__all__ = ["HiddenValues"]

# The cells beyond a limit in which a function is tabulated, and the points averaged in each.
_CELLS, _SAMPLES = 16, 32
# The step of the differences, in standard deviations, and at most in large moves.
_STEP, _LONGEST = 0.1, 1e-3


class HiddenValues:
    """-2 ln of the chance of selection, given that a row's value lay beyond its limit.

    The selection is a sum of steps, and the likelihood beyond each is that of a limit there.
    """

    def __init__(self, likelihood: Likelihood, axes: list[int]) -> None:
        problem, points = likelihood.problem, likelihood.points
        sides = np.zeros((0, len(points))) if points.limit is None else points.limit[axes]
        which, rows = np.nonzero(sides)
        axis, side = np.array(axes, int)[which], sides[which, rows]
        limits = points.as_measured[axis, rows]
        if points.window is not None:
            far, near = np.where(side > 0, *points.window[[[0, 1], [1, 0]]][..., axis, rows])
            depths = np.maximum(side * (limits - np.array([limits, near, far])), 0.0).T
            steps = np.where(np.isfinite(depths), [0.0, 1.0, -1.0], 0.0)
            depths = np.nan_to_num(depths, posinf=0.0)
            matters = depths.any(axis=1)
        else:
            assert problem.completeness is not None
            width = problem.start.scatter / np.abs(problem.start.normal[axis, rows])
            width = np.fmin(
                np.hypot(width, np.sqrt(points.variance[axis, rows])), points.spread[axis]
            )
            grid = np.multiply.outer(width, sinh_grid(2 * _CELLS + 1)[_CELLS:] / 2)
            inside = (
                grid[:, :-1, None]
                + np.diff(grid)[..., None] * (np.arange(_SAMPLES) + 0.5) / _SAMPLES
            )
            moves = (np.arange(points.n_axes)[:, None] == axis) * side
            chances = problem.completeness(
                points.as_measured[:, rows, None, None] - moves[..., None, None] * inside
            ).mean(axis=2)
            depths, steps = grid[:, :-1], np.diff(chances, prepend=0.0)
            matters = steps[:, 1:].any(axis=1)
        self.rows, self._steps = rows[matters], steps[matters]
        self._copies = self.rows.repeat(steps.shape[1])
        if len(self.rows):
            copies, moves = points.take(self._copies), np.zeros((points.n_axes, *self._steps.shape))
            moves[axis[matters], np.arange(len(self.rows))] = (side[:, None] * depths)[matters]
            copies = replace(copies.shifted(moves.reshape(points.n_axes, -1)), weights=None)
            self._moved = replace(likelihood, problem=problem.with_points(copies))
        self._weights, self._parameters = points.row_weights[self.rows], likelihood.parameters

    def terms(self, params: Array, shifts: Array | None = None) -> Array:
        """Return the (K, rows) terms of those in `rows`."""
        terms = self._moved.terms(params, None if shifts is None else shifts[..., self._copies])
        terms = terms.reshape(len(params), *self._steps.shape)
        ratios = np.exp(-0.5 * np.fmin(terms - terms[..., :1], 1e3))
        return -2 * np.log(np.fmax((ratios * self._steps).sum(axis=2), 1e-300))

    def derivatives(self, params: Array, index: Array, bends: Array) -> Derivatives:
        """Return those of one vector's weighted sum. ``bends`` set the steps."""

        def total(moved: list[Array]) -> Array:
            trials = np.tile(params, (len(moved[0]), 1))
            trials[:, index] = np.hstack(moved)
            return self.terms(trials) @ self._weights[:, None]

        lower, upper = self._parameters.lower[index], self._parameters.upper[index]
        longest = _LONGEST * np.minimum(self._parameters.max_step[index], upper - lower)
        steps = np.fmin(_STEP / np.sqrt(np.abs(bends)), longest)
        found = differentiate(total, params[index, None], steps, lower, upper)
        return Derivatives(*(part[..., 0] for part in found))
