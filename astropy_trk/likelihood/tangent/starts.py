"""Where a tangent fit starts: its slop, its scales, and rival lines."""

from dataclasses import replace

import numpy as np

from ..._typing import Array
from ..base import Likelihood
from ..posterior import Posterior
from ..problem import Problem
from ..statistics import STATISTICS

__all__ = ["as_statistic", "may_be_multimodal", "rival_starts", "round_scales", "seed_slop"]

# Multiples of the slop's variance that would explain the mean squared residual.
_SLOP_LEVELS = np.array([0.0, 0.03, 0.2, 0.5, 1.0, 1.7])
_RIVAL_DIRECTIONS, _ROBUST_TRIALS = 6, 12
# A plane may have rivals if it leaves this share of the output's variance unexplained, or if the
# points outnumber the axes by fewer than this.
_UNEXPLAINED, _FEW_POINTS = 0.49, 5


def as_statistic(posterior: Posterior, name: str) -> Posterior:
    """Return the same fit under another of the tangent statistics."""
    return replace(posterior, likelihood=posterior.likelihood.changed(statistic=STATISTICS[name]))


def round_scales(likelihood: Likelihood, params: Array) -> Array:
    """Return the log scales at which a typical point's ellipse is a circle."""
    points = likelihood.points
    slop = params[..., likelihood.parameters["slop"]] * points.mean_slop_factor
    variance = points.mean_variance + slop
    return -0.5 * np.log(np.where(variance > 0, variance, points.spread**2))


def seed_slop(posterior: Posterior, starts: Array, axes: Array, *, circular: bool = False) -> Array:
    """Give each start the slop that suits it, shared between ``axes``, and put the best first.

    ``circular`` also sets the scales, for fits that have none yet.
    """
    likelihood, points = posterior.likelihood, posterior.likelihood.points
    slop, trials = likelihood.parameters["slop"], starts[:, None].copy()
    if axes.any():
        trials[..., slop] *= ~axes
        spread, floor = posterior.max_step[slop] * axes, posterior.lower[slop] * axes
        slight, wide = trials[:, 0].copy(), trials[:, 0].copy()
        slight[:, slop] += 1e-9 * spread
        wide[:, slop] += spread
        tangent, projection = likelihood.tangents(slight)
        widened = likelihood.ellipse(wide, points).project(tangent.slopes).variance
        terms = np.array(np.broadcast_arrays(tangent.residual**2, projection.variance, widened))
        terms[:, ~(np.isfinite(terms.sum(axis=0)) & points.is_typical)] = 0.0
        square, variance, widened = points.mean(terms)
        excess = np.maximum(square - variance, 0.1 * np.minimum(square, variance))
        share = np.fmin(excess / (widened - variance), 10.0)
        # A zero slop lets an errorless point pull the likelihood to infinity.
        levels = _SLOP_LEVELS[0 if points.variance.any(axis=0).all() else 2 :]
        trials = trials.repeat(len(levels), axis=1)
        trials[..., slop] += floor + (share[:, None] * levels)[..., None] * spread
        trials = np.minimum(trials, posterior.upper)
    if circular:
        trials[..., likelihood.parameters["scale"]] = round_scales(likelihood, trials)
        # TRK cannot be compared between scales, but with round ellipses it has d05's slop.
        posterior = as_statistic(posterior, "d05")
    if trials.shape[:2] == (1, 1):
        return trials[0]
    values = posterior(trials.reshape(-1, trials.shape[2])).reshape(trials.shape[:2])
    return trials[np.arange(len(trials)), values.argmin(axis=1)][values.min(axis=1).argsort()]


def may_be_multimodal(problem: Problem) -> bool:
    """Whether the data may well have several best-fitting lines or planes."""
    if not problem.start.relation.is_free_plane:
        return False
    points = problem.points
    return len(points.typical) < _FEW_POINTS + points.n_axes or points.unexplained > _UNEXPLAINED


def rival_starts(likelihood: Likelihood, start: Array) -> Array:
    """Return the start, and for lines and planes others that may lead somewhere better."""
    has_tails, weak = "tails" in likelihood.parameters, may_be_multimodal(likelihood.problem)
    if not (likelihood.relation.is_free_plane and (has_tails or weak)):
        return start[None]
    points, random = likelihood.points.detections, np.random.default_rng(0)
    size, planes = points.n_axes, [np.zeros((0, points.n_axes))]
    if weak:
        angles = (np.arange(_RIVAL_DIRECTIONS) + 0.5) * np.pi / _RIVAL_DIRECTIONS - np.pi / 2
        tilts = np.tan(angles)[:, None]
        tilts = tilts * random.normal(size=(len(angles), size - 1)) if size > 2 else tilts
        slopes, centre = tilts * points.spread[-1] / points.spread[:-1], points.moments[0]
        planes.append(np.column_stack([centre[-1] - slopes @ centre[:-1], slopes]))
    if has_tails and len(points) > size:
        # Planes through a few points each: some of them will miss all the outliers.
        corners = points.coords.T[random.integers(len(points), size=(_ROBUST_TRIALS, size + 1))]
        design = np.concatenate([np.ones_like(corners[..., :1]), corners[..., :-1]], axis=-1)
        planes.append((np.linalg.pinv(design) @ corners[..., -1:])[..., 0])
    starts = np.tile(start, (1 + sum(map(len, planes)), 1))
    starts[1:, likelihood.parameters["curve"]] = likelihood.relation.locate(np.concatenate(planes))
    return starts
