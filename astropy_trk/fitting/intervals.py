"""Intervals from the profile likelihood, as MINOS gives them (James & Roos 1975)."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from .._typing import Array
from ..modeling.relation import Curve
from ..optimize.newton import CLOSE_ENOUGH, minimise
from ..optimize.profile import profile
from .record import Fit

__all__ = ["profile_end", "slop_limit", "slop_significance"]

# The profile is followed in strides of up to this factor, this many times, and is then open.
_STRIDE, _STRIDES = 4.0, 20
# The passes that straighten a parameter which is not linear in the coordinates.
_PASSES = 5
# A time scale or a width has a pole at zero. So as not to step over it, the profile of a curve's
# parameter pauses at these shares of the way there.
_PAUSES = 1 - 0.25 ** np.arange(1, 7)
_NUDGE = 1e-4
# In standard deviations, how closely a limit that is only printed must be found.
_TWO_DIGITS = 0.01
# A rise in -2 ln L that no refit could bring down to insignificance.
_CERTAIN = 200.0


def profile_end(fit: Fit, name: str, side: int, sigma: float, tolerance: float = 1e-4) -> float:
    """Return where a parameter's profile has risen by ``sigma**2``, below or above the fit.

    That is a bound if it gets there first, and infinite if it never rises so far. The
    ``tolerance`` is on the level that it reaches, in standard deviations.
    """
    solution, parameters = fit.solution, fit.solution.likelihood.parameters
    position, best = parameters.names.index(name), solution.params
    is_own = parameters.named[position].block in ("slop", "tails")
    found = parameters.locate(name, [1.5, 2.0]) if is_own else None
    steps = _NUDGE * np.fmax(
        np.linalg.norm(np.nan_to_num(fit.root), axis=0), 1e-3 * parameters.max_step
    )
    at, first = best, parameters.values(best[None])[position, 0]
    value, relation = first, solution.likelihood.relation
    has_poles = not is_own and isinstance(relation, Curve) and not relation.is_linear
    pauses = -side * first * _PAUSES * has_poles
    for _ in range(_PASSES):
        if found is None:
            inside = np.clip(at, solution.posterior.lower + steps, solution.posterior.upper - steps)
            row = parameters.jacobian(inside, steps * parameters.free)[1][position]
            row *= np.abs(row * steps) > 1e-9 * np.abs(row * steps).max()
        else:
            row = np.sign(np.diff(found[1])) * (np.arange(len(best)) == found[0])
        if (reached := _crossing(fit, side * row, sigma, pauses, tolerance)) is None:
            return side * np.inf
        before, at, value = value, reached, parameters.values(reached[None])[position, 0]
        if side * (value - first) < -1e-9 * abs(first):
            # A slope has passed through the vertical.
            return side * np.inf
        is_linear = abs(value - first - row @ (at - best)) < 1e-4 * abs(value - first)
        if found is not None or is_linear or abs(value - before) <= 1e-3 * abs(value - first):
            break
    return float(value)


def _crossing(fit: Fit, row: Array, sigma: float, pauses: Array, tolerance: float) -> Array | None:
    """Return the vector at which the profile of ``row @ params`` rises by ``sigma**2``."""
    solution, posterior, best = fit.solution, fit.solution.posterior, fit.solution.params
    if not row.any():
        return best
    slope, outer = _parabola(fit, row, sigma)
    # The coordinate that gives way must be free to.
    is_alone = np.count_nonzero(row) == 1
    is_loose = np.isinf(posterior.upper - posterior.lower) | is_alone
    weights = np.abs(row * np.where(slope == 0, 1e-9 * posterior.max_step, slope))
    place = int(np.argmax(weights * np.where(is_loose, 1.0, 1e-6)))
    wall = (posterior.upper if row[place] > 0 else posterior.lower)[place]
    room = row[place] * (wall - best[place]) if is_alone else np.inf
    free, least = _free(fit), posterior(best[None])[0]
    # With no error bars and no slop, the residuals set the likelihood's scale.
    scale = fit.inflation if solution.problem.assumed_variance is not None else 1.0
    known = {0.0: (-sigma, best)}

    def excess(distance: float) -> float:
        """Return the signed root of the rise, less sigma, or zero if that is within tolerance."""
        if distance not in known:
            near = min((own for own in known if own), key=lambda d: abs(d - distance), default=0.0)
            move = (known[near][1] - best) / near if near else slope
            starts = np.array([best + move * distance, known[near][1]])
            level = row @ best + distance
            value, params = profile(posterior, starts, free, row, place, level, scale * tolerance)
            miss = np.fmin(np.sqrt(np.maximum((value - least) / scale, 0.0)), 100.0) - sigma
            known[distance] = miss * (abs(miss) > tolerance), params
        return float(known[distance][0])

    inner = 0.0
    for _ in range(_STRIDES + len(pauses)):
        if not excess(outer := min(outer, room, *pauses[pauses > inner])) < 0:
            excess(root := brentq(excess, inner, outer, xtol=1e-9 * outer))
            return known[root][1]
        if outer == room:
            return known[outer][1]
        # This would reach the level even if the profile rose only in a straight line.
        inner, outer = outer, outer * min((sigma / (excess(outer) + sigma + 1e-9)) ** 2, _STRIDE)
    return None


def _parabola(fit: Fit, row: Array, sigma: float) -> tuple[Array, float]:
    """Return how the vector follows ``row @ params``, and how far a parabola puts the crossing."""
    posterior, best, root = fit.solution.posterior, fit.solution.params, np.nan_to_num(fit.root)
    if std := float(np.linalg.norm(root @ row)):
        return root @ row @ root / std**2, sigma * std
    # It rests on a bound, from which the profile starts with a gradient.
    index = np.union1d(fit.solution.interior[1], np.flatnonzero(row))
    _, (gradient,), (hessian,) = posterior.derivatives(best[None], index)
    slope, moves = row / (row @ row), root[:, index]
    slope[index] -= moves.T @ (moves @ hessian @ slope[index]) / (2 * np.fmax(fit.inflation, 1.0))
    rise, bend = np.fmax([gradient @ slope[index], slope[index] @ hessian @ slope[index]], 0.0)
    distance = 2 * sigma**2 / (rise + np.sqrt(rise**2 + 2 * bend * sigma**2))
    return slope, float(np.fmin(distance, np.abs(row) @ posterior.max_step))


def _free(fit: Fit) -> Array:
    free = np.zeros(len(fit.solution.params), bool)
    free[fit.solution.minimum.index] = True
    return free & fit.solution.likelihood.parameters.free


def slop_limit(fit: Fit, name: str, level: float) -> float:
    """Return the value that a slop lies below, with this confidence.

    A curve with p parameters follows its n points, so the profile's signed root for a variance
    is too low on average, by (p + 2/3) / sqrt(2 n). The level is raised by as much.
    """
    parameters = fit.solution.likelihood.parameters
    slops = len(parameters.places("slop"))
    count, fitted = fit.solution.problem.points.typical.count, parameters["curve"].stop
    bias = (fitted / slops + 2 / 3) / np.sqrt(2 * count / slops)
    return profile_end(fit, name, 1, float(ndtri(level) + bias), _TWO_DIGITS)


def slop_significance(fit: Fit, places: Array) -> float:
    """Return the rise in -2 ln L when the slops at these places vanish."""
    posterior, best = fit.solution.posterior, fit.solution.params
    bare, free = best.copy(), _free(fit)
    bare[places], free[places] = posterior.lower[places], False
    least, value = posterior(np.array([best, bare]))
    if 0 < value - least < _CERTAIN:
        value = minimise(posterior, bare[None], free, maxiter=20, tolerance=CLOSE_ENOUGH).value[0]
    return float(value - least)
