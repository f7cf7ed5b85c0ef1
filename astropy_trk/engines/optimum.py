"""The best fit at a given scale: where to start, and what to do about rival minima."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from .._typing import Array
from ..likelihood.objective import Objective
from ..likelihood.statistics import STATISTICS
from ..likelihood.surfaces import Flat
from .covariance import laplace_root
from .newton import Minima, minimise

__all__ = ["best_fit", "is_weak", "rival_starts", "round_scales", "seed_slop", "smooth_over_jumps"]

_SLOP_LEVELS = np.array([0.0, 0.03, 0.2, 0.5, 1.0, 1.7])
_RIVAL_DIRECTIONS = 6
_ROBUST_TRIALS = 12
_HOPS, _SIMPLEXES = 4, 8


def round_scales(objective: Objective, params: Array) -> Array:
    """Return the log scales at which a typical point's ellipse is a circle."""
    points = objective.points
    variance = points.mean_variance + params[..., objective.layout.slop] * points.mean_slop_factor
    return -0.5 * np.log(np.where(variance > 0, variance, points.spread**2))


def seed_slop(objective: Objective, starts: Array, axes: Array, *, circular: bool) -> Array:
    """Give each start the slop that suits it, shared between ``axes``, and put the best first.

    ``circular`` also sets the scales, for fits that have none yet.
    """
    layout, points = objective.layout, objective.points
    starts = starts.copy()
    if axes.any():
        starts[:, layout.slop] = np.where(axes, 0.0, starts[:, layout.slop])
        spread, floor = objective.reach[layout.slop] * axes, objective.lower[layout.slop] * axes
        slight, wide = starts.copy(), starts.copy()
        slight[:, layout.slop] += 1e-9 * spread
        wide[:, layout.slop] += spread
        contact, projection = objective.geometry(slight)
        widened = objective.ellipse(wide, points).project(contact.slopes).variance
        terms = np.array(np.broadcast_arrays(contact.residual**2, projection.variance, widened))
        terms[:, ~np.isfinite(terms.sum(axis=0))] = terms[..., points.censored] = 0.0
        if points.wild is not None:
            terms[..., points.wild] = 0.0
        square, variance, widened = points.mean(terms)
        excess = np.maximum(square - variance, 0.1 * np.minimum(square, variance))
        share = np.fmin(excess / (widened - variance), 10.0)
        # A zero slop lets an errorless point pull the likelihood to infinity.
        levels = _SLOP_LEVELS[0 if points.variance.any(axis=0).all() else 2 :]
        starts = starts[:, None].repeat(len(levels), axis=1)
        starts[..., layout.slop] += floor + (share[:, None] * levels)[..., None] * spread
        starts = np.minimum(starts, objective.upper)
    else:
        starts = starts[:, None]
    if circular:
        starts[..., layout.scale] = round_scales(objective, starts)
        # TRK cannot be compared between scales, but with round ellipses it has d05's slop.
        objective = replace(objective, statistic=STATISTICS["d05"])
    if starts.shape[:2] == (1, 1):
        return starts[0]
    values = objective(starts.reshape(-1, layout.size)).reshape(starts.shape[:2])
    return starts[np.arange(len(starts)), values.argmin(axis=1)][values.min(axis=1).argsort()]


def is_weak(objective: Objective) -> bool:
    """Whether the data may well have several best-fitting lines or planes."""
    free_plane = isinstance(objective.surface, Flat) and objective.surface.locate is not None
    unclear = (
        objective.misfit > 0.7 or len(objective.points.detections) < 5 + objective.points.n_axes
    )
    return free_plane and unclear and bool(objective.uncertain[:-1].any())


def rival_starts(objective: Objective, start: Array) -> Array:
    """Return the start, and for lines and planes others that may lead somewhere better."""
    surface, points = objective.surface, objective.points.detections
    if not isinstance(surface, Flat) or surface.locate is None:
        return start[None]
    random, size = np.random.default_rng(0), points.n_axes
    planes = []
    if is_weak(objective):
        angles = (np.arange(_RIVAL_DIRECTIONS) + 0.5) * np.pi / _RIVAL_DIRECTIONS - np.pi / 2
        tilts = np.tan(angles)[:, None] * (
            random.normal(size=(len(angles), size - 1)) if size > 2 else 1
        )
        slopes, centre = tilts * points.spread[-1] / points.spread[:-1], points.moments[0]
        planes.append(np.column_stack([centre[-1] - slopes @ centre[:-1], slopes]))
    if objective.layout.has_tails and len(points) > size:
        # Planes through a few points each: some of them will miss all the outliers.
        corners = points.coords.T[random.integers(len(points), size=(_ROBUST_TRIALS, size + 1))]
        design = np.concatenate([np.ones_like(corners[..., :1]), corners[..., :-1]], axis=-1)
        planes.append((np.linalg.pinv(design) @ corners[..., -1:])[..., 0])
    starts = np.tile(start, (1 + sum(map(len, planes)), 1))
    if planes:
        starts[1:, objective.layout.curve] = surface.locate(np.concatenate(planes))
    return starts


def best_fit(
    objective: Objective, starts: Array, free: Array, maxiter: int, tolerance: float = 1e-6
) -> Minima:
    """Minimise from every start, and return the best."""
    best = minimise(objective, starts, free, maxiter=maxiter, tolerance=tolerance).best()
    if objective.has_jumps:
        best = smooth_over_jumps(objective, best, free, maxiter)
    if objective.log_prior is not None and np.isfinite(best.value[0]):
        best = _along_wall(objective, best, free, maxiter)
    return best


def _along_wall(objective: Objective, best: Minima, free: Array, maxiter: int) -> Minima:
    """Finish without derivatives, if a joint prior's region of zero is what stopped the fit."""
    index, params = best.index, best.params.copy()
    unit = objective.sizes[index] / np.sqrt(objective.points.count)
    trials = np.tile(params, (2 * len(index), 1))
    # Right beside the wall the differences shrink to noise, which can pass for convergence.
    probe = np.diag(unit) * (1.0 if best.promise[0] > 1e-3 else 1e-3)
    trials[:, index] += np.concatenate([probe, -probe])
    inside = ((trials > objective.lower) & (trials < objective.upper))[:, index]
    moved = np.tile(np.eye(len(index), dtype=bool), (2, 1))
    if not inside[moved].any() or np.isfinite(objective(trials[inside[moved]])).all():
        return best

    def cost(q: Array) -> float:
        params[0, index] = np.clip(q * unit, objective.lower[index], objective.upper[index])
        return float(objective(params)[0])

    at, value = best.params[0, index] / unit, best.value[0]
    # A simplex flattens against the wall, so it is rebuilt until that gains nothing.
    for turn in range(_SIMPLEXES):
        simplex = at + (-1) ** turn * np.vstack([np.zeros(len(at)), np.eye(len(at))])
        options = {"initial_simplex": simplex, "xatol": 1e-3, "fatol": 1e-5, "maxiter": 5 * maxiter}
        found = minimize(cost, at, method="Nelder-Mead", options=options)
        at, gain, value = found.x, value - found.fun, found.fun
        if turn and gain < 1e-3:
            cost(at)
            bare = minimise(objective.without_prior(), params, free, maxiter=1, tolerance=0.0)
            return replace(bare, value=np.array([value]), promise=np.zeros(1), walled=True)
    return best


def smooth_over_jumps(objective: Objective, best: Minima, free: Array, maxiter: int) -> Minima:
    """Look around a minimum for a lower one beyond a jump, or along the jump that stopped it."""
    if not len(best.index) or not np.isfinite(best.value[0] + best.promise[0]):
        return best
    # Without a term of its own, a statistic is continuous where a point changes tangents.
    if objective.statistic.term is None and best.promise[0] < 1e-3:
        return best
    random, index, root = np.random.default_rng(0), best.index, laplace_root(objective, best)
    # Jumps are as large as one point's weight.
    worthwhile = 1e-3 * objective.points.count / len(objective.points)

    def around(radius: float, pairs: int) -> Array:
        moves = random.normal(size=(pairs, len(index))) @ root * (radius / np.sqrt(len(index)))
        trials = np.tile(best.params, (2 * pairs, 1))
        trials[:, index] += np.concatenate([moves, -moves])
        return np.clip(trials, objective.lower, objective.upper)

    for _ in range(_HOPS):
        trials = around(0.3, 2)
        followed = objective(np.concatenate([best.params, trials])[None])[0, 1:]
        if best.promise[0] < worthwhile and np.abs(objective(trials) - followed).max() < worthwhile:
            return best
        found = minimise(
            objective, trials, free, maxiter=min(maxiter, 12), tolerance=worthwhile / 10
        )
        if not found.value.min() < best.value[0] - worthwhile:
            break
        best = minimise(objective, found.params[[found.value.argmin()]], free, maxiter=maxiter)

    # Newton's steps stop dead at a jump, where steps in other directions can slide along it.
    radius = 0.3 if best.promise[0] > worthwhile else 0.0
    for _ in range(40):
        if radius < 0.02:
            break
        scores = objective(trials := around(radius, len(index) + 2))
        if scores.min() < best.value[0] - worthwhile:
            best.params, best.value = trials[[scores.argmin()]], scores[[scores.argmin()]]
        else:
            radius /= 2
    # A minimum on the brink of a jump is still a minimum.
    if radius < 0.02:
        best.promise[np.isfinite(best.promise)] = 0.0
    return best
