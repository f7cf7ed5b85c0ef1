"""Solve equations in the scales, with the fit re-optimised at every step."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..likelihood.objective import Objective
from .newton import Minima, minimise
from .optimum import round_scales

__all__ = ["LOG_RANGE", "Root", "free_mask", "scale_limits", "solve_scales"]

# A scale this far from the one that makes the ellipses round has run off to its limit.
LOG_RANGE = np.log(1e3)
_MAX_STEPS = 40
_NUDGE = 1e-4
# Promised falls in -2 ln L: per point, at which the scale may move on; in all, at which to stop.
_LOOSE, _SETTLED = 0.02, 1e-5


class Root(NamedTuple):
    """A fit and its scales."""

    params: Array
    found: bool
    # Per axis, +1 or -1 where its scale ran off to infinity or to zero.
    runaway: Array


def free_mask(objective: Objective, axes: list[int]) -> Array:
    """Return the parameters that are fitted during the search, with slop on the given axes."""
    layout = objective.layout
    free = layout.mask(layout.curve, layout.tails) & (objective.lower < objective.upper)
    free[layout.slop][axes] = True
    return free


def scale_limits(objective: Objective, params: Array, reference: int) -> tuple[Array, Array]:
    """Return how far each axis's log scale may go, while that of ``reference`` is held."""
    centre = round_scales(objective, params)
    centre += params[objective.layout.scale][reference] - centre[reference]
    return centre - LOG_RANGE, centre + LOG_RANGE


def solve_scales(
    objective: Objective,
    start: Array,
    free: Array,
    limits: tuple[Array, Array],
    maxiter: int,
    *,
    pulled: Sequence[int] = (),
    balanced: Sequence[int] = (),
    imbalance: Callable[[Array], Array] | None = None,
    rough: bool = False,
) -> Root:
    """Find the scales of the ``pulled`` and ``balanced`` axes, by Newton's method.

    On a pulled axis, the derivative of -2 ln L by its slop's variance must vanish. ``imbalance``
    maps (K, n) fits to a (K, len(balanced)) array that must vanish too. Each equation rises with
    its own axis's log scale. A single scale is bracketed, and followed as far as its ``limits``.
    A ``rough`` root is good to about a hundredth of a standard deviation.
    """
    layout, axes = objective.layout, [*pulled, *balanced]
    unknown = layout.scale.start + np.array(axes, int)
    slops = layout.slop.start + np.array(pulled, int)
    watched = np.zeros(layout.size, bool)
    watched[unknown] = watched[slops] = True
    runaway = np.zeros(objective.points.n_axes, int)
    lowest, highest = limits[0][axes], limits[1][axes]
    stepper = _Bracket() if len(axes) == 1 else _Contraction()
    tolerance = 3e-3 if objective.has_jumps else 3e-4 if len(axes) == 1 else 5e-5
    tolerance, settled = (0.03, 0.01) if rough and len(axes) == 1 else (tolerance, _SETTLED)

    # The pull changes over the size of the error bars, however small those are.
    widest = np.full(layout.size, np.inf)
    errors = objective.points.mean_variance / objective.points.mean_slop_factor
    widest[slops] = 0.01 * (errors + objective.lower[layout.slop])[[*pulled]]
    widest[unknown] = 1e-2 if objective.has_jumps else 1e-3

    # A fit that struggles has strayed from the root, and several scales have no way back to it.
    maxiter = maxiter if len(axes) == 1 else min(maxiter, 15)
    params, steps = start.copy(), None
    params[unknown] = np.clip(params[unknown], lowest, highest)
    for count in range(_MAX_STEPS):
        # Loose at first: the fit moves with the scale anyway, and each step squares its error.
        loose = _LOOSE * objective.points.count if count < 6 else _SETTLED / 10
        loose = 0.03 if objective.has_jumps else loose
        fit = minimise(
            objective,
            params[None],
            free,
            maxiter=maxiter,
            watched=watched,
            steps=steps,
            widest=widest,
            tolerance=loose,
        )
        params, steps, promise = (
            fit.params[0],
            fit.steps,
            0.0 if objective.has_jumps else fit.promise[0],
        )
        if not np.isfinite(fit.promise[0]):
            break
        drift = _drift(objective, fit, free, unknown)
        pulls = np.searchsorted(fit.index, slops)
        residual, jacobian = fit.gradient[0, pulls], fit.hessian[0, pulls] @ drift[:, fit.index].T
        if imbalance is not None:
            nudged = np.maximum(params + _NUDGE * drift, objective.lower)
            values = imbalance(np.concatenate([params[None], nudged]))
            residual = np.concatenate([residual, values[0]])
            jacobian = np.concatenate([jacobian, (values[1:] - values[0]).T / _NUDGE])

        at, move = params[unknown], stepper.newton(jacobian, residual)
        close = np.abs(move).max() < tolerance
        if close or stepper.width < tolerance:
            params = np.minimum(
                np.maximum(params + close * move @ drift, objective.lower), objective.upper
            )
            if promise < settled:
                return Root(params, True, runaway)
            continue
        target = stepper.next(at, move, promise)
        if target is None:
            break
        target = np.minimum(np.maximum(target, lowest), highest)
        if promise < _SETTLED and (pinned := (target == at) & (move != 0)).any():
            runaway[axes] = np.sign(move) * pinned
            break
        params = _predicted(objective, params, (target - at) @ drift, free)
        params[unknown] = target
    return Root(params, False, runaway)


class _Bracket:
    """Safeguards Newton's method in one scale."""

    def __init__(self) -> None:
        self._below, self._above, self._stride, self._previous = -np.inf, np.inf, 1.0, 0.0

    @property
    def width(self) -> float:
        return self._above - self._below

    @staticmethod
    def newton(jacobian: Array, residual: Array) -> Array:
        """Return Newton's step, or a long one towards the root where the equation bends back."""
        if jacobian[0, 0] > 0 and np.isfinite(residual[0] + jacobian[0, 0]):
            return -residual / jacobian[0]
        return -10 * np.sign(np.nan_to_num(residual))

    def next(self, at: Array, move: Array, promise: float) -> Array | None:
        here, step = float(at[0]), float(move[0])
        turned = step * self._previous < 0
        self._stride = max(self._stride / 2, 0.1) if turned else min(1.5 * self._stride, 1.5)
        # The sign can be trusted once the fit's own error is small beside the step.
        if promise < _SETTLED or (abs(step) > 0.3 and promise < 1e-4):
            self._below, self._above = (self._below, here) if step < 0 else (here, self._above)
        target = here + max(min(step, self._stride), -self._stride)
        # Across a jump, Newton's steps swing to and fro without shrinking.
        swinging = turned and abs(step) > 0.5 * abs(self._previous) and self.width < np.inf
        if swinging or not self._below < target < self._above:
            target = (self._below + self._above) / 2 if self.width < np.inf else here
        self._previous = target - here
        return np.array([target])


class _Contraction:
    """Gives up on several scales once Newton's steps stop shrinking. It treats all axes alike."""

    width = np.inf

    def __init__(self) -> None:
        self._last, self._strikes = 1.5, 0

    @staticmethod
    def newton(jacobian: Array, residual: Array) -> Array:
        if not np.isfinite(jacobian).all() or np.linalg.det(jacobian) == 0:
            return np.full(len(residual), np.inf)
        return -np.linalg.solve(jacobian, residual)

    def next(self, at: Array, move: Array, promise: float) -> Array | None:
        length = max(move.max(), 0.0) - min(move.min(), 0.0)
        self._strikes += length > max(0.8 * self._last, 0.01)
        self._last = min(length, 1.5)
        return at + move * min(0.7 / length, 1.0) if self._strikes < 3 and length < np.inf else None


def _drift(objective: Objective, fit: Minima, free: Array, unknown: Array) -> Array:
    """Return how the best fit moves with each unknown log scale: the implicit function theorem."""
    params, hessian = fit.params[0], fit.hessian[0]
    inside = free & (params > objective.lower) & (params < objective.upper)
    moving, scales = np.flatnonzero(inside[fit.index]), np.searchsorted(fit.index, unknown)
    # In units of the difference steps the Hessian is well conditioned, unless it is singular.
    units = fit.steps[0, moving]
    rows = hessian[moving] * units[:, None]
    solution = np.linalg.lstsq(rows[:, moving] * units, rows[:, scales], rcond=1e-9)[0]
    drift = np.zeros((len(unknown), len(params)))
    drift[:, fit.index[moving]] = -solution.T * units
    drift[np.arange(len(unknown)), unknown] = 1.0
    return drift


def _predicted(objective: Objective, params: Array, change: Array, free: Array) -> Array:
    """Return the fit moved by a linear prediction, as far as that can be trusted."""
    lower, slop = objective.lower.copy(), objective.layout.slop
    # Slop stays off zero on an errorless axis, which is singular there.
    lower[slop] += 0.1 * (params[slop] - lower[slop]) * ~objective.points.has_errors
    change = change / max(np.abs(change / (0.3 * objective.reach) * free).max(), 1.0)
    return np.minimum(np.maximum(params + change, lower), objective.upper)
