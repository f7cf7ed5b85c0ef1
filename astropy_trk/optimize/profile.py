"""The profile of an objective: its least value while one combination of the parameters is held."""

from dataclasses import dataclass

import numpy as np

from .._differences import Derivatives
from .._typing import Array
from .newton import CLOSE_ENOUGH, minimise
from .objective import Objective

__all__ = ["profile"]

_MAX_ITERATIONS = 30
# If even the best of several starts is this far above the ceiling, it gets only these iterations.
_HOPELESS, _FEW_ITERATIONS = 400.0, 5


@dataclass(frozen=True)
class _Held:
    """An objective whose coordinate at ``place`` follows the rest, to keep row @ x = level."""

    whole: Objective
    row: Array
    place: int
    level: float
    lower: Array
    upper: Array
    max_step: Array
    noise: float

    def complete(self, params: Array) -> Array:
        params = params.copy()
        params[:, self.place] += (self.level - params @ self.row) / self.row[self.place]
        return params

    def __call__(self, params: Array) -> Array:
        params, costs = self._within_bounds(params)
        return self.whole(params) + costs

    def _within_bounds(self, params: Array) -> tuple[Array, Array]:
        """Return the whole vectors, and an infinite cost for each that had to be clipped."""
        whole = self.complete(params)
        inside = np.clip(whole, self.lower, self.upper)
        is_out = (np.abs(whole - inside) > 1e-9 * self.max_step).any(axis=1)
        return inside, np.where(is_out, np.inf, 0.0)

    def derivatives(self, params: Array, index: Array) -> Derivatives:
        both = np.union1d(index, [self.place])
        matrix = 1.0 * (index[:, None] == both)
        matrix[:, both == self.place] = -self.row[index, None] / self.row[self.place]
        params, costs = self._within_bounds(params)
        value, gradient, hessian = self.whole.derivatives(params, both)
        return Derivatives(value + costs, gradient @ matrix.T, matrix @ hessian @ matrix.T)


def profile(
    objective: Objective,
    starts: Array,
    free: Array,
    row: Array,
    place: int,
    level: float,
    tolerance: float = 10 * CLOSE_ENOUGH,
    ceiling: float = np.inf,
) -> tuple[float, Array]:
    """Return the least value where ``row @ params`` equals ``level``, and the vector that has it.

    The coordinate at ``place`` is what gives way. The best of the ``starts`` is used. A value
    that is well above ``ceiling`` is only rough.
    """
    limits = objective.lower, objective.upper, objective.max_step, objective.noise
    held, free = _Held(objective, row, place, level, *limits), free.copy()
    free[place], starts = False, held.complete(np.clip(starts, objective.lower, objective.upper))
    maxiter = _MAX_ITERATIONS
    if len(starts) > 1:
        values = held(starts)
        starts = starts[[values.argmin()]]
        maxiter = _FEW_ITERATIONS if values.min() > ceiling + _HOPELESS else maxiter
    found = minimise(held, starts, free, maxiter=maxiter, tolerance=tolerance, ceiling=ceiling)
    return float(found.value[0]), held.complete(found.params)[0]
