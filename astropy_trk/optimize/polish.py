"""Finish a minimisation that a jump or a wall has stopped, where Newton's method cannot."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from .._typing import Array
from .covariance import laplace_root
from .newton import CLOSE_ENOUGH, Minima, minimise
from .objective import Objective

__all__ = ["along_wall", "past_jumps"]

_HOPS, _SIMPLEXES, _RANDOM_STEPS = 4, 8, 40
# In standard deviations: how far to look past a jump, and where a random search has closed in.
_HOP, _CLOSED_IN = 0.3, 0.02


def along_wall(objective: Objective, smooth: Objective, best: Minima, maxiter: int) -> Minima:
    """Go on without derivatives, if a region where the objective is infinite stopped the fit.

    ``smooth`` is the objective without that region, and supplies the Hessian.
    """
    index, params = best.index, best.params.copy()
    lower, upper = objective.lower[index], objective.upper[index]
    bare = replace(best, hessian=smooth.derivatives(params, index).hessian)
    unit = np.linalg.norm(laplace_root(smooth, bare), axis=0)
    probes = np.diag(unit) * (1.0 if best.predicted_decrease[0] > CLOSE_ENOUGH else 1e-3)
    trials = np.tile(params, (2 * len(index), 1))
    trials[:, index] = np.clip(trials[:, index] + np.concatenate([probes, -probes]), lower, upper)
    inside = ((trials[:, index] > lower) & (trials[:, index] < upper)) | (trials == params)[
        :, index
    ]
    if np.isfinite(objective(trials)[inside.all(axis=1)]).all():
        return best

    def cost(scaled: Array) -> float:
        params[0, index] = np.clip(scaled * unit, lower, upper)
        return float(objective(params)[0])

    at, value = best.params[0, index] / unit, best.value[0]
    # A simplex flattens against the wall, so it is rebuilt until that gains nothing.
    for turn in range(_SIMPLEXES):
        simplex = at + (-1) ** turn * np.vstack([np.zeros(len(at)), np.eye(len(at))])
        options = {"initial_simplex": simplex, "xatol": 1e-3, "fatol": 1e-5, "maxiter": 5 * maxiter}
        found = minimize(cost, at, method="Nelder-Mead", options=options)
        at, gain, value = found.x, value - found.fun, found.fun
        if turn and gain < CLOSE_ENOUGH:
            value = np.array([cost(at)])
            local = smooth.derivatives(params, index)[1:]
            return Minima(index, params, value, *local, np.zeros(1), best.iterations, True)
    return best


def past_jumps(
    objective: Objective,
    best: Minima,
    maxiter: int,
    worthwhile: float,
    has_jump: Callable[[Array, Array], bool],
) -> Minima:
    """Look around a minimum for a lower one beyond a jump, or along the jump that stopped it.

    ``has_jump`` says whether one lies within (K, n) moves, to either side, of a (1, n) vector.
    """
    if not len(best.index) or not np.isfinite(best.value[0] + best.predicted_decrease[0]):
        return best
    random, index, root = np.random.default_rng(0), best.index, laplace_root(objective, best)
    free = np.isin(np.arange(best.params.shape[1]), index)

    def around(radius: float, pairs: int) -> Array:
        moves = random.normal(size=(pairs, len(index))) @ root * (radius / np.sqrt(len(index)))
        trials = np.tile(best.params, (2 * pairs, 1))
        trials[:, index] += np.concatenate([moves, -moves])
        return np.clip(trials, objective.lower, objective.upper)

    for _ in range(_HOPS):
        trials = around(_HOP, 2)
        if best.predicted_decrease[0] < worthwhile and not has_jump(best.params, trials):
            return best
        found = minimise(
            objective, trials, free, maxiter=min(maxiter, 8), tolerance=worthwhile / 10
        )
        if not found.value.min() < best.value[0] - worthwhile:
            break
        best = minimise(objective, found.best().params, free, maxiter=maxiter)
    # Newton's steps stop dead at a jump, where steps in other directions can slide along it.
    radius = _HOP if best.predicted_decrease[0] > worthwhile else 0.0
    for _ in range(_RANDOM_STEPS):
        if radius < _CLOSED_IN:
            # A minimum on the brink of a jump is still a minimum.
            best.predicted_decrease[np.isfinite(best.predicted_decrease)] = 0.0
            break
        scores = objective(trials := around(radius, len(index) + 2))
        if scores.min() < best.value[0] - worthwhile:
            best.params, best.value = trials[[scores.argmin()]], scores[[scores.argmin()]]
        else:
            radius /= 2
    return best
