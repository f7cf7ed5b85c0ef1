"""TRK's extreme fits and optimum scale, for any number of axes.

In the extreme fit of an axis, all slop lies along it, and the scales are those at which no other
slop is pulled away from zero. With two axes these are the fits at a (along y) and b (along x).
At the optimum scales, the fit is equally far in angle from all of them.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares

from .._typing import Array
from ..likelihood.objective import Objective
from ..likelihood.statistics import STATISTICS
from ..likelihood.surfaces import Flat
from .newton import minimise
from .optimum import is_weak, rival_starts, round_scales, seed_slop
from .scale_roots import Root, solve_scales

__all__ = ["ScaleSearch", "agreement", "find_scale", "log_scales"]

# A scale this far from the one that makes the ellipses round has run off to its limit.
_LOG_RANGE = np.log(1e3)


@dataclass(frozen=True)
class ScaleSearch:
    """The fit at the chosen scales, the extreme fit of each axis, and how the choice was made."""

    params: Array
    extremes: dict[int, Root]
    # "optimum"; "balance", for data with no slop; or "spread", where the optimum was not found.
    rule: str


def find_scale(
    objective: Objective,
    starts: Array,
    fitted: Array,
    maxiter: int,
    warm: ScaleSearch | None = None,
) -> ScaleSearch:
    """Return the scales for a fit with slop on the ``fitted`` axes.

    ``warm`` is the search on similar data, from which this one then starts.
    """
    layout = objective.layout
    extremes: dict[int, Root] = {}
    axes, uncertain = np.flatnonzero(fitted).tolist(), np.flatnonzero(objective.uncertain).tolist()
    for axis in reversed(axes):
        if warm is not None and warm.extremes[axis].found:
            start = warm.extremes[axis].params
        else:
            start = _extreme_start(objective, starts, axis)
        extremes[axis] = _extreme(objective, start, axis, maxiter)
        starts = extremes[max(extremes)].params[None]

    if len(axes) == 1:
        return ScaleSearch(extremes[axes[0]].params, extremes, "optimum")
    fits = np.array([extremes[axis].params for axis in axes])
    if _lacks_slop(objective, extremes, axes):
        return ScaleSearch(_balance(objective, extremes, maxiter), extremes, "balance")

    ends = _normals(objective, fits)
    reference, others = axes[0], axes[1:]

    def imbalance(params: Array) -> Array:
        scores = _agreement(objective, params, ends)
        return scores[:, :1] - scores[:, 1:]

    reuse = warm is not None and warm.rule == "optimum"
    start = warm.params.copy() if warm and reuse else _between(objective, fits, extremes, axes)
    start[layout.scale] -= start[layout.scale][reference]
    low, high = _limits(objective, start, reference)
    if len(uncertain) == 2:
        a, b = (_log_ratio(objective, extremes[axis], others[0], reference) for axis in extremes)
        low[others], high[others] = np.clip([a, b], low[others], high[others])
    root = solve_scales(
        objective,
        start,
        _free(objective, axes),
        pulled=[axis for axis in uncertain if axis not in axes],
        balanced=others,
        imbalance=imbalance,
        limits=(low, high),
        maxiter=maxiter,
    )
    sound = all(extremes[axis].found for axis in axes) or len(uncertain) == 2
    # Between extreme fits that all but coincide, noise can push the root on to either end.
    if sound and (root.found or (len(uncertain) == 2 and b - a < 0.1)):
        return ScaleSearch(root.params, extremes, "optimum")
    start[layout.scale] = -np.log(objective.points.spread)
    return ScaleSearch(start, extremes, "spread")


def agreement(objective: Objective, params: Array, others: Array) -> Array:
    """Return R²_TRK between one fit and each of the ``others``, at the scales of the first."""
    return _agreement(objective, params[None], _normals(objective, others))[0]


def _normals(objective: Objective, params: Array) -> Array:
    """Return the (K, points, axes) normals at the tangents. A flat surface has a single one."""
    if isinstance(objective.surface, Flat):
        slopes = objective.surface.expand(params[:, objective.layout.curve])[1:, :, None]
    else:
        slopes = np.nan_to_num(np.broadcast_arrays(*objective.geometry(params)[0].slopes))
    return np.concatenate([-slopes, np.ones_like(slopes[:1])]).transpose(1, 2, 0)


def _agreement(objective: Objective, params: Array, ends: Array) -> Array:
    """Return the (K, ends) means of tan²(pi/4 - angle/2), which is (1 - sin) / (1 + sin)."""
    shrink = np.exp(-params[:, objective.layout.scale])[:, None, None] * objective.uncertain
    mine, theirs = _normals(objective, params)[:, None] * shrink, ends * shrink
    along = (mine * theirs).sum(axis=-1) / (theirs * theirs).sum(axis=-1)
    across = mine - along[..., None] * theirs
    sine = np.sqrt((across * across).sum(axis=-1) / (mine * mine).sum(axis=-1))
    return ((1 - sine) / (1 + sine)).mean(axis=-1)


def _free(objective: Objective, axes: list[int]) -> Array:
    layout = objective.layout
    free = layout.mask(layout.curve, layout.tails) & (objective.lower < objective.upper)
    free[layout.slop][axes] = True
    return free


def _limits(objective: Objective, params: Array, reference: int) -> tuple[Array, Array]:
    centre = round_scales(objective, params)
    centre += params[objective.layout.scale][reference] - centre[reference]
    return centre - _LOG_RANGE, centre + _LOG_RANGE


def _exact_axes(objective: Objective, params: Array) -> Array:
    """Return the axes that have neither errors nor slop in this fit."""
    return ~objective.points.has_errors & (params[objective.layout.slop] == 0)


def log_scales(objective: Objective, root: Root) -> Array:
    """Return a fit's log scales, infinite for exact axes and those that ran off."""
    scales = np.where(
        root.runaway, np.copysign(np.inf, root.runaway), root.params[objective.layout.scale]
    )
    return np.where(_exact_axes(objective, root.params), np.inf, scales)


def _log_ratio(objective: Objective, root: Root, axis: int, reference: int) -> float:
    scales = log_scales(objective, root)
    return float(scales[axis] - scales[reference])


def _extreme_start(objective: Objective, starts: Array, axis: int) -> Array:
    """Start from the regression of this axis on the others, where the surface allows it."""
    layout, points, surface = objective.layout, objective.points, objective.surface
    starts = starts.copy()
    starts[:, layout.slop] = objective.lower[layout.slop]
    own = np.arange(points.n_axes) == axis
    if isinstance(surface, Flat) and surface.locate is not None:
        centre, covariance = points.moments
        # Errors on the other axes flatten a regression, so take them out while they are modest.
        errors = np.where(own, 0.0, points.mean_variance)
        errors = np.minimum(errors, 0.3 * np.diag(covariance) * (1 if points.n_axes == 2 else 0.1))
        normal = own.astype(float)
        inner = (covariance - np.diag(errors))[~own][:, ~own]
        normal[~own] = -np.linalg.lstsq(inner, covariance[~own, axis], rcond=None)[0]
        if abs(normal[-1]) > 1e-9:
            plane = np.concatenate([[normal @ centre], -normal[:-1]]) / normal[-1]
            starts = starts[:1]
            starts[:, layout.curve] = surface.locate(plane[None])
        if layout.has_tails and not is_weak(objective):
            starts = rival_starts(objective, starts[0])
    return seed_slop(objective, starts, own, circular=True)[0]


def _extreme(objective: Objective, start: Array, axis: int, maxiter: int) -> Root:
    others = ~_exact_axes(objective, start)
    others[axis] = False
    free = _free(objective, [axis])
    if not others.any():
        fit = minimise(objective, start[None], free, maxiter=maxiter)
        return Root(fit.params[0], bool(np.isfinite(fit.promise[0])), np.zeros(len(others), int))
    return solve_scales(
        objective,
        start,
        free,
        pulled=np.flatnonzero(others).tolist(),
        balanced=[],
        imbalance=None,
        limits=_limits(objective, start, axis),
        maxiter=maxiter,
    )


def _lacks_slop(objective: Objective, extremes: dict[int, Root], axes: list[int]) -> bool:
    floor, slop = objective.lower[objective.layout.slop], objective.layout.slop
    empty = [extremes[axis].params[slop][axis] <= floor[axis] for axis in axes]
    if objective.uncertain.sum() > 2 or not any(empty):
        return any(empty)
    # An errorless axis whose slop has gone has no scale that could be compared.
    a, b = (_log_ratio(objective, extremes[axis], axes[1], axes[0]) for axis in extremes)
    return all(empty) or not a < b


def _between(
    objective: Objective, fits: Array, extremes: dict[int, Root], axes: list[int]
) -> Array:
    """Return a start midway between the extreme fits."""
    layout, surface = objective.layout, objective.surface
    found = np.array([extremes[axis].found for axis in axes])
    start = fits.mean(axis=0)
    if isinstance(surface, Flat) and surface.locate is not None:
        spread = objective.points.spread
        planes = surface.expand(fits[:, layout.curve]).T
        normals = np.column_stack([-planes[:, 1:], np.ones(len(fits))])
        weights = np.sign(normals * spread**2 @ normals[-1]) / np.linalg.norm(
            normals * spread, axis=1
        )
        start[layout.curve] = surface.locate((weights @ planes / weights.sum())[None])[0]
    if is_weak(objective) or not found.all():
        if not found.all() and found.any():
            start[layout.curve] = fits[found][-1, layout.curve]
        shared = np.isin(np.arange(objective.points.n_axes), axes)
        return seed_slop(objective, start[None], shared, circular=True)[0]
    # Unequal error bars shift every fit's scales from the round ones by a similar amount.
    offsets = fits[:, layout.scale] - round_scales(objective, fits)
    start[layout.scale] = round_scales(objective, start) + offsets.mean(axis=0)
    return start


def _balance(objective: Objective, extremes: dict[int, Root], maxiter: int) -> Array:
    """Return the fit with no slop, at the scales where TRK's own term does not pull on it."""
    layout, axes = objective.layout, np.flatnonzero(objective.uncertain).tolist()
    params = extremes[max(extremes)].params.copy()
    params[layout.slop] = objective.lower[layout.slop]
    params[layout.scale] = round_scales(objective, params)
    plain = replace(objective, statistic=STATISTICS["chi2"])
    params = minimise(plain, params[None], _free(objective, []), maxiter=maxiter).params[0]

    points = objective.points
    slopes, term = objective.geometry(params[None])[0].slopes, objective.statistic.term
    assert term is not None
    unknown = layout.scale.start + np.array(axes[:-1])

    def pulls(scales: Array) -> Array:
        params[unknown] = scales
        ellipse, totals = objective.ellipse(params[None], points), []
        for axis in axes[:-1]:
            up, down = (
                term(ellipse.project([m * (1 + step * (i == axis)) for i, m in enumerate(slopes)]))
                for step in (1e-5, -1e-5)
            )
            change = np.nan_to_num(up - down)
            change[:, points.censored] = 0.0
            totals.append(points.mean(change)[0] / 1e-5)
        return np.array(totals)

    guess = params[unknown].copy()
    limits = guess - _LOG_RANGE, guess + _LOG_RANGE
    params[unknown] = least_squares(pulls, guess, bounds=limits, diff_step=1e-4, gtol=None).x
    if len(axes) == 2:
        a, b = (_log_ratio(objective, extremes[axis], axes[1], axes[0]) for axis in extremes)
        scales = params[layout.scale]
        if b <= a and np.isfinite(clipped := np.clip(scales[axes[1]] - scales[axes[0]], b, a)):
            scales[axes[1]] = scales[axes[0]] + clipped
    return params
