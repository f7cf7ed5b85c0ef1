"""TRK's extreme fits, and the fit in which each axis is scaled by its total scatter.

In the extreme fit of an axis, all slop lies along it, and the scales are those at which no other
slop is pulled away from zero. With two axes these are the fits at a (along y) and b (along x).
"""

import numpy as np

from ..._typing import Array
from ...data.points import Points
from ...modeling.relation import Plane
from ...optimize.newton import minimise
from ..base import Likelihood
from ..posterior import Posterior
from .scale_roots import FitAtScale, free_mask, scale_limits, solve_scales
from .starts import may_be_multimodal, rival_starts, round_scales, seed_slop

__all__ = [
    "extreme_fit",
    "extreme_start",
    "linear_start",
    "log_scales",
    "moment_starts",
    "normals",
    "total_scatter_fit",
]

_VERTICAL = 1e9


def normals(likelihood: Likelihood, params: Array) -> Array:
    """Return the (K, points, axes) normals at the tangents. A lone plane has one."""
    if isinstance(likelihood.relation, Plane):
        slopes = likelihood.problem.start.coefficients(params[:, likelihood.parameters["curve"]])[
            1:
        ]
    else:
        slopes = np.nan_to_num(np.broadcast_arrays(*likelihood.tangents(params)[0].slopes))
        # A limit or an outlier may lie any distance away, and its tangent anywhere.
        slopes = slopes[..., likelihood.points.is_typical] if slopes.shape[-1] > 1 else slopes
    return np.concatenate([-slopes, np.ones_like(slopes[:1])]).transpose(1, 2, 0)


def _exact_axes(likelihood: Likelihood, params: Array) -> Array:
    """Return the axes that have neither errors nor slop in this fit."""
    return ~likelihood.points.has_errors & (params[likelihood.parameters["slop"]] == 0)


def log_scales(likelihood: Likelihood, fit: FitAtScale) -> Array:
    """Return a fit's log scales, infinite for exact axes and those that ran off."""
    scales = fit.params[likelihood.parameters["scale"]]
    scales = np.where(fit.runaway, np.copysign(np.inf, fit.runaway), scales)
    return np.where(_exact_axes(likelihood, fit.params), np.inf, scales)


def extreme_start(posterior: Posterior, starts: Array, axis: int) -> Array:
    """Start from the regression of this axis on the others, where the relation allows it."""
    likelihood, points = posterior.likelihood, posterior.likelihood.points
    parameters, starts = likelihood.parameters, starts.copy()
    starts[:, parameters["slop"]] = posterior.lower[parameters["slop"]]
    own = np.arange(points.n_axes) == axis
    if likelihood.relation.is_free_plane:
        planes = _regressions(points, [axis])[0]
        if np.abs(planes).max() < _VERTICAL:
            # The other starts are kept in case a prior forbids this one.
            starts = starts[[0, *range(len(starts) * (posterior.prior is not None))]]
            starts[:1, parameters["curve"]] = likelihood.relation.locate(planes)
        if "tails" in parameters and not may_be_multimodal(likelihood.problem):
            starts = np.concatenate([rival_starts(likelihood, starts[0]), starts[1:]])
    return seed_slop(posterior, starts, own, circular=True)[0]


def moment_starts(posterior: Posterior, start: Array, axes: list[int]) -> Array:
    """Return a start for the extreme fit of each axis of a plane, from the data's moments alone."""
    likelihood, points = posterior.likelihood, posterior.likelihood.points
    parameters, starts = likelihood.parameters, np.tile(start, (len(axes), 1))
    planes, excess = _regressions(points, axes)
    starts[:, parameters["curve"]] = likelihood.relation.locate(planes)
    slops = starts[:, parameters["slop"]]
    slops[:] = posterior.lower[parameters["slop"]]
    slops[np.arange(len(axes)), axes] += excess / points.mean_slop_factor[axes]
    if "scale" in parameters:
        starts[:, parameters["scale"]] = round_scales(likelihood, starts)
    return starts


def linear_start(likelihood: Likelihood) -> Array:
    """Return the coordinates of a plane that is linear in them, nearest to the regression."""
    points, size = likelihood.points, likelihood.parameters["curve"].stop
    offset, *moved = likelihood.relation.coefficients(np.eye(size + 1)[:, 1:]).T
    plane = _regressions(points, [points.n_axes - 1])[0][0]
    return np.linalg.lstsq((moved - offset).T, plane - offset)[0]


def _regressions(points: Points, axes: list[int]) -> tuple[Array, Array]:
    """Return the plane that regresses each axis on the others, and the variance that it leaves."""
    centre, covariance = points.moments
    errors, normals = np.diag(points.mean_variance), np.eye(points.n_axes)[axes]
    for (i, j), cross in points.typical.cross.items():
        errors[i, j] = errors[j, i] = points.typical.mean(cross)
    for axis, normal in zip(axes, normals):
        others = normal == 0
        block = np.ix_(others, others)
        # Errors flatten a regression, so take out as much of them as the data's own width allows.
        noise = np.trace(np.linalg.lstsq(covariance[block], errors[block])[0])
        signal = covariance - min(1.0, 0.5 / (noise + 1e-300)) * errors
        normal[others] = -np.linalg.lstsq(signal[block], signal[others, axis])[0]
    planes = np.column_stack([normals @ centre, -normals[:, :-1]]) / normals[:, -1:]
    seen, expected = (np.vecdot(normals @ matrix, normals) for matrix in (covariance, errors))
    return planes, np.maximum(seen - expected, 0.05 * seen)


def extreme_fit(posterior: Posterior, start: Array, axis: int, rough: bool) -> FitAtScale:
    """Return the extreme fit of one axis, or if there is none, a stand-in that is not ``found``."""
    others = ~_exact_axes(posterior.likelihood, start)
    others[axis] = False
    free, still = free_mask(posterior, [axis]), np.zeros(len(others), int)
    if not (pulled := np.flatnonzero(others).tolist()):
        fit = minimise(posterior, start[None], free, maxiter=posterior.likelihood.problem.maxiter)
        return FitAtScale(fit.params[0], bool(np.isfinite(fit.predicted_decrease[0])), still)
    limits = scale_limits(posterior, start, axis)
    found = solve_scales(posterior, start, free, limits, pulled=pulled, rough=rough)
    # One scale has a limiting fit, but that of several depends on the way in which they run off.
    if found.found or len(pulled) == 1:
        return found
    return FitAtScale(total_scatter_fit(posterior, start, [axis]), False, still)


def total_scatter_fit(posterior: Posterior, start: Array, axes: list[int]) -> Array:
    """Return the fit in which each axis is scaled by its own total scatter.

    That is its mean error bar, in quadrature with a slop that is the same fraction of the standard
    deviation on each of ``axes``. It always exists, and depends on neither units nor axis order.
    """
    likelihood, points = posterior.likelihood, posterior.likelihood.points
    slop, scale = likelihood.parameters["slop"], likelihood.parameters["scale"]
    floor = posterior.lower[slop]
    spread = points.spread**2 / points.mean_slop_factor * np.isin(np.arange(points.n_axes), axes)
    reference, *others = np.flatnonzero(points.has_errors | (floor + spread > 0)).tolist()

    def imbalance(params: Array) -> Array:
        leverage = (normals(likelihood, params) ** 2).mean(axis=1) * points.mean_slop_factor
        fraction = (leverage * (params[:, slop] - floor)).sum(axis=1) / (leverage @ spread)
        shared = params.copy()
        shared[:, slop] = floor + fraction[:, None] * spread
        offsets = params[:, scale] - round_scales(likelihood, shared)
        return offsets[:, others] - offsets[:, [reference]]

    start = start.copy()
    start[scale][others] -= imbalance(start[None])[0]
    free, limits = free_mask(posterior, axes), scale_limits(posterior, start, reference)
    return solve_scales(posterior, start, free, limits, balanced=others, imbalance=imbalance).params
