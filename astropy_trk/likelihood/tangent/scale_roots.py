"""Solve equations in TRK's scales, with the fit re-optimised at every step."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._typing import Array
from ...optimize.newton import Minima, minimise
from ...optimize.sparsity import diagonalise
from ..posterior import Posterior
from .starts import round_scales

__all__ = ["LOG_RANGE", "FitAtScale", "free_mask", "scale_limits", "solve_scales"]

# A scale this far from the one that makes the ellipses round has run off to its limit.
LOG_RANGE = np.log(1e3)
_MAX_STEPS = 40
# The change in a log scale over which an equation is differenced.
_NUDGE = 1e-4
# How closely to find a log scale: on a line, on a curve with its jumps, several at once, and for
# one of many refits. The last step is still taken, which squares the error.
_ON_LINE, _ON_CURVE, _SEVERAL, _ROUGH = 3e-4, 3e-3, 5e-5, 0.03
# Predicted falls in -2 ln L. The scale may move on below the first, per point, or the second where
# there are jumps. Below the third, the fit has settled.
_LOOSE, _LOOSE_WITH_JUMPS, _SETTLED = 0.02, 0.03, 1e-5
# The steps for which fits are loose, and the iterations after which one of several has strayed.
_LOOSE_STEPS, _STRAYED = 6, 15
# The longest step in a log scale: alone, and with several.
_STRIDE, _JOINT_STRIDE = 1.5, 0.7


class FitAtScale(NamedTuple):
    params: Array
    # Whether its equations were solved.
    found: bool
    # Per axis, +1 or -1 where its scale ran off to infinity or to zero.
    runaway: Array


def free_mask(posterior: Posterior, axes: list[int]) -> Array:
    """Return the parameters that are fitted during the search, with slop on the given axes."""
    parameters = posterior.likelihood.parameters
    free = parameters.mask("curve", "tails") & posterior.free
    free[parameters["slop"]][axes] = True
    return free


def scale_limits(posterior: Posterior, params: Array, reference: int) -> tuple[Array, Array]:
    """Return how far each axis's log scale may go, while that of ``reference`` is held."""
    centre = round_scales(posterior.likelihood, params)
    centre += params[posterior.likelihood.parameters["scale"]][reference] - centre[reference]
    return centre - LOG_RANGE, centre + LOG_RANGE


def solve_scales(
    posterior: Posterior,
    start: Array,
    free: Array,
    limits: tuple[Array, Array],
    *,
    pulled: Sequence[int] = (),
    balanced: Sequence[int] = (),
    imbalance: Callable[[Array], Array] | None = None,
    rough: bool = False,
) -> FitAtScale:
    """Find the scales of the ``pulled`` and ``balanced`` axes, by Newton's method.

    On a pulled axis, the derivative of -2 ln L by its slop's variance must vanish. ``imbalance``
    maps (K, n) fits to a (K, len(balanced)) array that must vanish too. Each equation rises with
    its own axis's log scale. A single scale is bracketed, and followed as far as its ``limits``.
    A ``rough`` root is good to about a hundredth of a standard deviation.
    """
    likelihood, axes, jumps = (
        posterior.likelihood,
        [*pulled, *balanced],
        posterior.likelihood.has_jumps,
    )
    unknown = likelihood.parameters["scale"].start + np.array(axes, int)
    slops = likelihood.parameters["slop"].start + np.array(pulled, int)
    watched, runaway = np.zeros(len(start), bool), np.zeros(likelihood.points.n_axes, int)
    watched[unknown] = watched[slops] = True
    lowest, highest, maxiter = limits[0][axes], limits[1][axes], likelihood.problem.maxiter
    stepper: _Bracket | _Contraction = _Bracket()
    tolerance, settled = (_ROUGH, 0.01) if rough else (_ON_CURVE if jumps else _ON_LINE, _SETTLED)
    if len(axes) > 1:
        stepper, maxiter = _Contraction(), min(maxiter, _STRAYED)
        tolerance, settled = _ON_CURVE if jumps else _SEVERAL, _SETTLED
    params = start.copy()
    params[unknown] = np.clip(params[unknown], lowest, highest)
    for count in range(_MAX_STEPS):
        # Loose at first: the fit moves with the scale anyway, and each step squares its error.
        loose = _LOOSE * likelihood.points.count if count < _LOOSE_STEPS else _SETTLED / 10
        loose = _LOOSE_WITH_JUMPS if jumps else loose
        fit = minimise(
            posterior, params[None], free, maxiter=maxiter, watched=watched, tolerance=loose
        )
        params, decrease = fit.params[0], 0.0 if jumps else fit.predicted_decrease[0]
        if not np.isfinite(fit.predicted_decrease[0]):
            break
        drift, pulls = _drift(posterior, fit, free, unknown), np.searchsorted(fit.index, slops)
        residual, jacobian = fit.gradient[0, pulls], fit.hessian[0, pulls] @ drift[:, fit.index].T
        if imbalance is not None:
            nudged = np.maximum(params + _NUDGE * drift, posterior.lower)
            values = imbalance(np.concatenate([params[None], nudged]))
            residual = np.concatenate([residual, values[0]])
            jacobian = np.concatenate([jacobian, (values[1:] - values[0]).T / _NUDGE])
        at, move = params[unknown], stepper.newton(jacobian, residual)
        close = np.abs(move).max() < tolerance
        if close or stepper.width < tolerance:
            params = np.minimum(
                np.maximum(params + close * move @ drift, posterior.lower), posterior.upper
            )
            if decrease < settled:
                return FitAtScale(params, True, runaway)
            continue
        if (target := stepper.next(at, move, decrease)) is None:
            break
        target = np.minimum(np.maximum(target, lowest), highest)
        if decrease < _SETTLED and (pinned := (target == at) & (move != 0)).any():
            runaway[axes] = np.sign(move) * pinned
            break
        params = _predicted(posterior, params, (target - at) @ drift, free)
        params[unknown] = target
    return FitAtScale(params, False, runaway)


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
        return -LOG_RANGE * np.sign(np.nan_to_num(residual))

    def next(self, at: Array, move: Array, decrease: float) -> Array | None:
        here, step = float(at[0]), float(move[0])
        turned = step * self._previous < 0
        self._stride = max(self._stride / 2, 0.1) if turned else min(1.5 * self._stride, _STRIDE)
        # The sign can be trusted once the fit's own error is small beside the step.
        if decrease < _SETTLED * (10 if abs(step) > 0.3 else 1):
            self._below, self._above = (self._below, here) if step < 0 else (here, self._above)
        target = here + max(min(step, self._stride), -self._stride)
        # Across a jump, Newton's steps swing to and fro without shrinking.
        swinging = turned and abs(step) > 0.5 * abs(self._previous) and self.width < np.inf
        if swinging or not self._below < target < self._above:
            target = (self._below + self._above) / 2 if self.width < np.inf else here
        self._previous = target - here
        return np.array([target])


class _Contraction:
    """Gives up on several scales once three of Newton's steps have failed to shrink."""

    width = np.inf

    def __init__(self) -> None:
        self._last, self._failures = _STRIDE, 0

    @staticmethod
    def newton(jacobian: Array, residual: Array) -> Array:
        if not np.isfinite(jacobian).all() or np.linalg.det(jacobian) == 0:
            return np.full(len(residual), np.inf)
        return -np.linalg.solve(jacobian, residual)

    def next(self, at: Array, move: Array, decrease: float) -> Array | None:
        # The reference axis counts as a move of zero, so that all axes are treated alike.
        length = max(move.max(), 0.0) - min(move.min(), 0.0)
        self._failures += length > max(0.8 * self._last, 0.01)
        self._last = min(length, _STRIDE)
        going = self._failures < 3 and length < np.inf
        return at + move * min(_JOINT_STRIDE / length, 1.0) if going else None


def _drift(posterior: Posterior, fit: Minima, free: Array, unknown: Array) -> Array:
    """Return how the best fit moves with each unknown log scale: the implicit function theorem."""
    params, hessian = fit.params[0], fit.hessian[0]
    inside = (free & (params > posterior.lower) & (params < posterior.upper))[fit.index]
    moving = np.flatnonzero(inside & (hessian.diagonal() != 0))
    units = np.abs(hessian.diagonal()[moving]) ** -0.5
    rows, scales = hessian[moving] * units[:, None], np.searchsorted(fit.index, unknown)
    (values,), (vectors,) = diagonalise((rows[:, moving] * units)[None])
    inverse = np.divide(1.0, values, 0 * values, where=np.abs(values) > 1e-9)
    solution = vectors @ (inverse[:, None] * (vectors.T @ rows[:, scales]))
    drift = np.zeros((len(unknown), len(params)))
    drift[:, fit.index[moving]] = -solution.T * units
    drift[np.arange(len(unknown)), unknown] = 1.0
    return drift


def _predicted(posterior: Posterior, params: Array, change: Array, free: Array) -> Array:
    """Return the fit moved by a linear prediction, for up to a third of a large move."""
    lower, slop = posterior.lower.copy(), posterior.likelihood.parameters["slop"]
    # Slop stays off zero on an errorless axis, which is singular there.
    lower[slop] += 0.1 * (params[slop] - lower[slop]) * ~posterior.likelihood.points.has_errors
    change = change / max(np.abs(change / (0.3 * posterior.max_step) * free).max(), 1.0)
    return np.minimum(np.maximum(params + change, lower), posterior.upper)
