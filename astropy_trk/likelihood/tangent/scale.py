"""TRK's scale: with two uncertain axes, the one whose fit lies midway between those at a and b."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from ..._typing import Array
from ...modeling.relation import Plane
from ...optimize.newton import minimise
from ...optimize.objective import Objective
from ..base import Likelihood
from ..posterior import Posterior
from .direct import direct_extremes, direct_optimum, is_ordinary, midway
from .extremes import (
    extreme_fit,
    extreme_start,
    log_scales,
    moment_starts,
    normals,
    total_scatter_fit,
)
from .scale_roots import LOG_RANGE, FitAtScale, free_mask, scale_limits, solve_scales
from .starts import as_statistic, may_be_multimodal, round_scales, seed_slop
from .terms import TERMS

__all__ = ["Rule", "ScaleSearch", "agreement", "find_scale", "least_agreement", "optima"]

# Between extreme fits whose log scales are this close, noise can push the root on to either end.
_COINCIDENT = 0.1
# The relative change in a slope over which the pull of TRK's term is measured.
_TILT = 1e-5


class Rule(Enum):
    """How a scale was chosen, in the report's words."""

    ONE_AXIS = "at which the slop lies along one axis"
    OPTIMUM = "the optimum"
    BALANCE = "the balance scale of data with no slop"
    TOTAL_SCATTER = "from each axis's total scatter"


@dataclass(frozen=True)
class ScaleSearch:
    """The fit at the chosen scales, and the extreme fit of each axis, the output's first."""

    params: Array
    extremes: dict[int, FitAtScale]
    rule: Rule

    def held(self, likelihood: Likelihood) -> Array:
        """Return the axes that have no errors in data with no slop, whose scale is infinite."""
        return ~likelihood.points.has_errors & (self.rule is Rule.BALANCE)


def find_scale(
    posterior: Posterior, starts: Array, fitted: Array, warm: ScaleSearch | None = None
) -> ScaleSearch:
    """Return the scales for a fit with slop on the ``fitted`` axes.

    ``warm`` is the search on similar data, from which this one then starts. Its scales are then
    found only as closely as one of many refits needs.
    """
    likelihood, axes = posterior.likelihood, np.flatnonzero(fitted).tolist()
    slop, scale = likelihood.parameters["slop"], likelihood.parameters["scale"]
    extremes: dict[int, FitAtScale] = {}
    found: Any = np.zeros(len(axes), bool)
    # With more axes, an extreme fit so often does not exist that trying for it is a loss.
    if is_direct := likelihood.problem.uncertain.sum() == 2 and is_ordinary(posterior):
        if warm is not None and all(fit.found for fit in warm.extremes.values()):
            guesses = np.array([warm.extremes[axis].params for axis in axes])
        else:
            guesses = moment_starts(posterior, starts[0], axes)
        roots, found = direct_extremes(posterior, likelihood, guesses, np.array(axes))
    for number, axis in reversed([*enumerate(axes)]):
        if found[number]:
            extremes[axis] = FitAtScale(roots[number], True, np.zeros(len(fitted), int))
        elif warm is not None and warm.extremes[axis].found:
            extremes[axis] = extreme_fit(posterior, warm.extremes[axis].params, axis, True)
        else:
            start = extreme_start(posterior, starts, axis)
            extremes[axis] = extreme_fit(posterior, start, axis, warm is not None)
        starts = extremes[axes[-1]].params[None]
    if len(axes) == 1:
        return ScaleSearch(starts[0], extremes, Rule.ONE_AXIS)

    fits = np.array([extremes[axis].params for axis in axes])
    is_plane = isinstance(likelihood.relation, Plane)
    # Slop in x cannot reach a point above a peak, so a curve's limiting fit may be anything.
    lost = not (is_plane or all(fit.found for fit in extremes.values()))
    has_slop = (fits[-1] > posterior.lower)[slop].any() and extremes[axes[-1]].found
    if _lacks_slop(posterior, extremes) and not (lost and has_slop):
        return ScaleSearch(_balance(posterior, extremes), extremes, Rule.BALANCE)
    start = _between(posterior, fits, extremes, axes)
    if likelihood.problem.uncertain.sum() > 2:
        return ScaleSearch(total_scatter_fit(posterior, start, axes), extremes, Rule.TOTAL_SCATTER)
    if is_direct and found.all():
        (params,), (is_found,) = optima(posterior, likelihood, fits[None], start[None])
        if is_found:
            return ScaleSearch(params, extremes, Rule.OPTIMUM)
    if not lost:
        ends, (a, b) = normals(likelihood, fits), _log_limits(likelihood, extremes)
        start[scale] -= start[scale][axes[0]]
        low, high = scale_limits(posterior, start, axes[0])
        low[axes[1]], high[axes[1]] = np.clip([a, b], low[axes[1]], high[axes[1]])
        optimum = solve_scales(
            posterior,
            start,
            free_mask(posterior, axes),
            (low, high),
            balanced=axes[1:],
            imbalance=lambda params: -np.diff(_agreement(likelihood, params, ends)),
            rough=warm is not None,
        )
        if optimum.found or b - a < _COINCIDENT:
            return ScaleSearch(optimum.params, extremes, Rule.OPTIMUM)
    if is_plane:
        return ScaleSearch(total_scatter_fit(posterior, start, axes), extremes, Rule.TOTAL_SCATTER)
    raise ValueError(
        "This curve has no optimum scale, since slop along one axis alone cannot explain the data, "
        "as happens near a peak or a level stretch. Give a scale, or use method='integral'."
    )


def optima(
    objective: Objective, likelihood: Likelihood, fits: Array, starts: Array
) -> tuple[Array, Array]:
    """Return the optimum between each of the (K, 2, n) fits at b and a, and which were found."""
    ends = normals(likelihood, fits.reshape(-1, fits.shape[2])).reshape(len(fits), 2, 1, -1)

    def imbalance(params: Array, rows: Array) -> Array:
        return np.diff(_agreement(likelihood, params, ends[rows]))

    params, found = direct_optimum(objective, likelihood, starts, imbalance)
    first, second = likelihood.parameters["scale"].start + np.flatnonzero(
        likelihood.problem.uncertain
    )
    (b, a), s0 = (own[..., second].T - own[..., first].T for own in (fits, params))
    return params, found & (a < s0) & (s0 < b)


def least_agreement(likelihood: Likelihood, params: Array, fits: Array) -> Array:
    """Return the least R²_TRK between each of (K, n) planes and its (K, others, n) others."""
    ends = normals(likelihood, fits.reshape(-1, fits.shape[2]))
    return _agreement(likelihood, params, ends.reshape(*fits.shape[:2], *ends.shape[1:])).min(
        axis=1
    )


def agreement(likelihood: Likelihood, params: Array, others: Array) -> Array:
    """Return R²_TRK between one fit and each of the ``others``, at the scales of the first."""
    return _agreement(likelihood, params[None], normals(likelihood, others))[0]


def _agreement(likelihood: Likelihood, params: Array, ends: Array) -> Array:
    """Return the (K, ends) means of tan²(pi/4 - angle/2), which is (1 - sin) / (1 + sin)."""
    shrink = np.exp(-params[:, likelihood.parameters["scale"]]) * likelihood.problem.uncertain
    mine = normals(likelihood, params)[:, None] * shrink[:, None, None]
    theirs = ends * shrink[:, None, None]
    along = (mine * theirs).sum(axis=-1) / (theirs * theirs).sum(axis=-1)
    across = mine - along[..., None] * theirs
    sine = np.sqrt((across * across).sum(axis=-1) / (mine * mine).sum(axis=-1))
    return ((1 - sine) / (1 + sine)).mean(axis=-1)


def _log_limits(likelihood: Likelihood, extremes: dict[int, FitAtScale]) -> tuple[float, float]:
    """Return ln a and ln b, for two uncertain axes."""
    first, second = sorted(extremes)
    at_a, at_b = (log_scales(likelihood, extremes[axis]) for axis in (second, first))
    return at_a[second] - at_a[first], at_b[second] - at_b[first]


def _lacks_slop(posterior: Posterior, extremes: dict[int, FitAtScale]) -> bool:
    slop = posterior.likelihood.parameters["slop"]
    empty = [(fit.params <= posterior.lower)[slop][axis] for axis, fit in extremes.items()]
    if all(empty) or not any(empty) or posterior.likelihood.problem.uncertain.sum() > 2:
        return all(empty)
    a, b = _log_limits(posterior.likelihood, extremes)
    return not a < b


def _between(
    posterior: Posterior, fits: Array, extremes: dict[int, FitAtScale], axes: list[int]
) -> Array:
    """Return a start midway between the extreme fits."""
    likelihood, start = posterior.likelihood, fits.mean(axis=0)
    curve, tails = likelihood.parameters["curve"], likelihood.parameters["tails"]
    found = np.array([extremes[axis].found for axis in axes])
    if likelihood.relation.is_free_plane:
        scaled = normals(likelihood, fits)[:, 0] * likelihood.points.spread
        weights = np.sign(scaled @ scaled[-1]) / np.linalg.norm(scaled, axis=1)
        plane = likelihood.coefficients(fits) @ weights / weights.sum()
        start[curve] = likelihood.relation.locate(plane[None])[0]
    if may_be_multimodal(likelihood.problem) or not found.all():
        start[tails] = fits[-1, tails]
        if not found.all() and found.any():
            start[curve] = fits[found][-1, curve]
        shared = np.isin(np.arange(likelihood.points.n_axes), axes)
        return seed_slop(posterior, start[None], shared, circular=True)[0]
    return midway(likelihood, fits, start)


def _balance(posterior: Posterior, extremes: dict[int, FitAtScale]) -> Array:
    """Return the fit with no slop, at the scales where TRK's own term does not pull on it."""
    likelihood, points = posterior.likelihood, posterior.likelihood.points
    slop, scale = likelihood.parameters["slop"], likelihood.parameters["scale"]
    axes = np.flatnonzero(points.has_errors | (posterior.lower[slop] > 0)).tolist()
    params = extremes[max(extremes)].params.copy()
    params[slop] = posterior.lower[slop]
    params[scale] = round_scales(likelihood, params)
    if not points.variance.any(axis=0).all() and not params[slop].any():
        return params
    plain, maxiter = as_statistic(posterior, "chi2"), likelihood.problem.maxiter
    params = minimise(plain, params[None], free_mask(posterior, []), maxiter=maxiter).params[0]
    if len(axes) < 2:
        return params
    slopes, unknown = likelihood.tangents(params[None])[0].slopes, scale.start + np.array(axes[:-1])

    def pulls(scales: Array) -> Array:
        params[unknown] = scales
        ellipse, totals = likelihood.ellipse(params[None], points), []
        for axis in axes[:-1]:
            up, down = (
                TERMS["trk"](
                    ellipse.project([m * (1 + step * (i == axis)) for i, m in enumerate(slopes)])
                )
                for step in (_TILT, -_TILT)
            )
            change = np.nan_to_num(up - down, posinf=0.0, neginf=0.0) * points.is_detection
            totals.append(points.total(change)[0] / (_TILT * points.count))
        return np.array(totals)

    guess = params[unknown].copy()
    limits = guess - LOG_RANGE, guess + LOG_RANGE
    params[unknown] = least_squares(pulls, guess, bounds=limits, diff_step=1e-4, gtol=1e-13).x
    if len(axes) == len(extremes) == 2:
        (a, b), scales = _log_limits(likelihood, extremes), params[scale]
        if b <= a and np.isfinite(clipped := np.clip(scales[axes[1]] - scales[axes[0]], b, a)):
            scales[axes[1]] = scales[axes[0]] + clipped
    return params
