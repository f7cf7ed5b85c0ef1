"""Intervals from the profile likelihood, as MINOS gives them (James & Roos 1975)."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from .._typing import Array
from ..optimize.newton import CLOSE_ENOUGH, minimise
from ..optimize.profile import profile
from .record import Fit

__all__ = ["profile_end", "slop_significance"]

# The profile is followed in strides of this factor, this many times, before it counts as open.
_STRIDE, _STRIDES = 2.0, 16
# The first stride of a coordinate that has no standard deviation, in large moves.
_FIRST_STRIDE = 1e-4
# The passes that straighten a parameter which is not linear in the coordinates.
_PASSES = 5
_TOLERANCE, _NUDGE = 1e-5, 1e-4
# A rise in -2 ln L that no refit could bring down to insignificance.
_CERTAIN = 200.0


def profile_end(fit: Fit, name: str, side: int, sigma: float) -> float:
    """Return where a parameter's profile has risen by ``sigma**2``, below or above the fit.

    That is a bound if it gets there first, and infinite if it never rises so far.
    """
    solution, parameters = fit.solution, fit.solution.likelihood.parameters
    position, best = parameters.names.index(name), solution.params
    is_own = parameters.named[position].block in ("slop", "tails")
    found = parameters.locate(name, [1.5, 2.0]) if is_own else None
    steps = _NUDGE * np.fmax(
        np.linalg.norm(np.nan_to_num(fit.root), axis=0), 1e-3 * parameters.max_step
    )
    at, first = best, parameters.values(best[None])[position, 0]
    value = first
    for _ in range(_PASSES):
        if found is None:
            inside = np.clip(at, solution.posterior.lower + steps, solution.posterior.upper - steps)
            row = parameters.jacobian(inside, steps * parameters.free)[1][position]
            row *= np.abs(row * steps) > 1e-9 * np.abs(row * steps).max()
        else:
            row = np.sign(np.diff(found[1])) * (np.arange(len(best)) == found[0])
        if (reached := _crossing(fit, side * row, sigma, at)) is None:
            return side * np.inf
        before, at, value = value, reached, parameters.values(reached[None])[position, 0]
        if side * (value - first) < -1e-9 * abs(first):
            # A slope has passed through the vertical.
            return side * np.inf
        is_linear = abs(value - first - row @ (at - best)) < 1e-4 * abs(value - first)
        if found is not None or is_linear or abs(value - before) <= 1e-3 * abs(value - first):
            break
    return float(value)


def _crossing(fit: Fit, row: Array, sigma: float, hint: Array) -> Array | None:
    """Return the vector at which the profile of ``row @ params`` rises by ``sigma**2``."""
    solution, posterior, best = fit.solution, fit.solution.posterior, fit.solution.params
    if not row.any():
        return best
    along = np.nan_to_num(fit.root) @ row
    std = float(np.linalg.norm(along))
    slope = along @ np.nan_to_num(fit.root) / std**2 if std else row / (row @ row)
    # The coordinate that gives way must be free to.
    is_loose = np.isinf(posterior.upper - posterior.lower) | (np.count_nonzero(row) == 1)
    weights = np.abs(row * np.where(slope == 0, 1e-9 * posterior.max_step, slope))
    place = int(np.argmax(weights * np.where(is_loose, 1.0, 1e-6)))
    room = np.inf
    if np.count_nonzero(row) == 1:
        room = row[place] * ((posterior.upper if row[place] > 0 else posterior.lower) - best)[place]
    free, least = _free(fit), posterior(best[None])[0]
    # With no error bars and no slop, the residuals set the likelihood's scale.
    scale = fit.inflation if solution.problem.assumed_variance is not None else 1.0
    known = {0.0: (-sigma, best)}

    def excess(distance: float) -> float:
        if distance not in known:
            near = min(known, key=lambda other: abs(other - distance))
            guess = best + (known[near][1] - best) * (distance / near) if near else hint
            starts = np.array([best + slope * distance, known[near][1], guess])
            value, params = profile(
                posterior, starts, free, row, place, row @ best + distance, _TOLERANCE
            )
            known[distance] = np.sqrt(np.clip((value - least) / scale, 0.0, 1e4)) - sigma, params
        return float(known[distance][0])

    inner, outer = 0.0, sigma * std or _FIRST_STRIDE * abs(row[place]) * posterior.max_step[place]
    for _ in range(_STRIDES * (1 if std else 2)):
        if not excess(outer := min(outer, room)) < 0:
            return known[_root(excess, inner, outer)][1]
        if outer == room:
            return known[outer][1]
        inner, outer = (
            outer,
            outer * min(1.2 * sigma / max(excess(outer) + sigma, 1e-9), _STRIDE * 2),
        )
        outer = max(outer, 1.2 * inner)
    return None


def _root(excess: Callable[[float], float], inner: float, outer: float) -> float:
    # Rounded, so that the search ends on the level, however far away it began.
    root = brentq(lambda distance: round(excess(distance), 4), inner, outer, xtol=1e-9 * outer)
    excess(root)
    return float(root)


def _free(fit: Fit) -> Array:
    free = np.zeros(len(fit.solution.params), bool)
    free[fit.solution.minimum.index] = True
    return free & fit.solution.likelihood.parameters.free


def slop_significance(fit: Fit, places: Array) -> float:
    """Return the rise in -2 ln L when the slops at these places vanish."""
    posterior, best = fit.solution.posterior, fit.solution.params
    bare, free = best.copy(), _free(fit)
    bare[places], free[places] = posterior.lower[places], False
    least, value = posterior(np.array([best, bare]))
    if 0 < value - least < _CERTAIN:
        value = minimise(posterior, bare[None], free, maxiter=20, tolerance=CLOSE_ENOUGH).value[0]
    return float(value - least)
