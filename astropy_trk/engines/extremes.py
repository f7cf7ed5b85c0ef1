"""TRK's extreme fits.

In the extreme fit of an axis, all slop lies along it, and the scales are those at which no other
slop is pulled away from zero. With two axes these are the fits at a (along y) and b (along x).
"""

from dataclasses import replace

import numpy as np

from .._typing import Array
from ..likelihood.objective import Objective
from ..likelihood.surfaces import Flat
from .newton import minimise
from .optimum import is_weak, rival_starts, round_scales, seed_slop
from .scale_roots import Root, free_mask, scale_limits, solve_scales

__all__ = ["extreme_fit", "extreme_start", "log_scales", "normals", "rounded_fit"]

# Squared error bars below this fraction of the squared residuals do not move a fit.
_NEGLIGIBLE = 1e-6


def normals(objective: Objective, params: Array) -> Array:
    """Return the (K, points, axes) normals at the tangents. A flat surface has a single one."""
    if isinstance(objective.surface, Flat):
        slopes = objective.surface.expand(params[:, objective.layout.curve])[1:, :, None]
    else:
        slopes = np.nan_to_num(np.broadcast_arrays(*objective.geometry(params)[0].slopes))
        # A limit or a wild point may lie any distance away, and its tangent anywhere.
        points = objective.points
        remote = np.zeros(len(points), bool) if points.wild is None else points.wild.copy()
        remote[points.censored] = True
        slopes = slopes[..., ~remote] if slopes.shape[-1] > 1 else slopes
    return np.concatenate([-slopes, np.ones_like(slopes[:1])]).transpose(1, 2, 0)


def _exact_axes(objective: Objective, params: Array) -> Array:
    """Return the axes that have neither errors nor slop in this fit."""
    return ~objective.points.has_errors & (params[objective.layout.slop] == 0)


def log_scales(objective: Objective, root: Root) -> Array:
    """Return a fit's log scales, infinite for exact axes and those that ran off."""
    scales = root.params[objective.layout.scale]
    scales = np.where(root.runaway, np.copysign(np.inf, root.runaway), scales)
    return np.where(_exact_axes(objective, root.params), np.inf, scales)


def extreme_start(objective: Objective, starts: Array, axis: int) -> Array:
    """Start from the regression of this axis on the others, where the surface allows it."""
    layout, points, surface = objective.layout, objective.points, objective.surface
    starts = starts.copy()
    starts[:, layout.slop] = objective.lower[layout.slop]
    own = np.arange(points.n_axes) == axis
    if isinstance(surface, Flat) and surface.locate is not None:
        centre, covariance = points.moments
        # Errors flatten a regression, so take out as much of them as the data's own width allows.
        errors = np.diag(points.mean_variance)
        for (i, j), cross in points.detections.cross.items():
            errors[i, j] = errors[j, i] = points.detections.mean(cross)
        inner = np.linalg.pinv(covariance[~own][:, ~own], hermitian=True)
        share = min(1.0, 0.5 / (np.trace(inner @ errors[~own][:, ~own]) + 1e-300))
        covariance = covariance - share * errors
        normal = own.astype(float)
        normal[~own] = -np.linalg.lstsq(covariance[~own][:, ~own], covariance[~own, axis])[0]
        if abs(normal[-1]) > 1e-9:
            plane = np.concatenate([[normal @ centre], -normal[:-1]]) / normal[-1]
            # The other starts are kept in case a prior forbids this one.
            starts = starts[[0, *range(len(starts) * (objective.log_prior is not None))]]
            starts[:1, layout.curve] = surface.locate(plane[None])
        if layout.has_tails and not is_weak(objective):
            starts = np.concatenate([rival_starts(objective, starts[0]), starts[1:]])
    return seed_slop(objective, starts, own, circular=True)[0]


def extreme_fit(objective: Objective, start: Array, axis: int, maxiter: int, rough: bool) -> Root:
    """Return the extreme fit of one axis, or if there is none, a stand-in that is not ``found``."""
    others = ~_exact_axes(objective, start)
    others[axis] = False
    free, still = free_mask(objective, [axis]), np.zeros(len(others), int)
    if not others.any():
        fit = minimise(objective, start[None], free, maxiter=maxiter)
        return Root(fit.params[0], bool(np.isfinite(fit.promise[0])), still)
    layout, points, pulled = objective.layout, objective.points, np.flatnonzero(others).tolist()
    variance = points.mean_variance + objective.lower[layout.slop] * points.mean_slop_factor
    least = _NEGLIGIBLE * (objective.misfit * points.spread) ** 2
    growth = np.where(others & (variance < least), least / variance, 1.0)
    solved, grown = start.copy(), objective
    if growth.max() > 1:
        # Errors this small lose their pull in rounding. They only set the scale, in proportion.
        cross = {(i, j): c * np.sqrt(growth[i] * growth[j]) for (i, j), c in points.cross.items()}
        wider = replace(points, variance=points.variance * growth[:, None], cross=cross)
        grown = replace(objective, points=wider)
        solved[layout.scale] -= np.log(growth) / 2
    root = solve_scales(
        grown, solved, free, scale_limits(grown, solved, axis), maxiter, pulled=pulled, rough=rough
    )
    root.params[layout.scale] += np.log(growth) / 2
    # One scale has a limiting fit, but that of several depends on the way in which they run off.
    if root.found or len(pulled) == 1:
        return root
    return Root(rounded_fit(objective, start, [axis], maxiter), False, still)


def rounded_fit(objective: Objective, start: Array, axes: list[int], maxiter: int) -> Array:
    """Return the fit in which each axis is scaled by its own total scatter.

    That is its mean error bar, in quadrature with a slop that is the same fraction of the standard
    deviation on each of ``axes``. It always exists, and depends on neither units nor axis order.
    """
    layout, points = objective.layout, objective.points
    floor = objective.lower[layout.slop]
    spread = points.spread**2 / points.mean_slop_factor * np.isin(np.arange(points.n_axes), axes)
    reference, *others = np.flatnonzero(points.has_errors | (floor + spread > 0)).tolist()

    def imbalance(params: Array) -> Array:
        leverage, shared = (normals(objective, params) ** 2).mean(axis=1), params.copy()
        leverage = leverage * points.mean_slop_factor
        fraction = (leverage * (params[:, layout.slop] - floor)).sum(axis=1) / (leverage @ spread)
        shared[:, layout.slop] = floor + fraction[:, None] * spread
        offsets = params[:, layout.scale] - round_scales(objective, shared)
        return offsets[:, others] - offsets[:, [reference]]

    start = start.copy()
    start[layout.scale.start + np.array(others)] -= imbalance(start[None])[0]
    limits = scale_limits(objective, start, reference)
    free = free_mask(objective, axes)
    return solve_scales(
        objective, start, free, limits, maxiter, balanced=others, imbalance=imbalance
    ).params
