"""TRK's optimum scales: those at which the fit is equally far in angle from every extreme fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares

from .._typing import Array
from ..likelihood.objective import Objective
from ..likelihood.statistics import STATISTICS
from ..likelihood.surfaces import Flat
from .extremes import extreme_fit, extreme_start, log_scales, normals, rounded_fit
from .newton import minimise
from .optimum import is_weak, round_scales, seed_slop
from .scale_roots import LOG_RANGE, Root, free_mask, scale_limits, solve_scales

__all__ = ["ScaleSearch", "agreement", "find_scale"]


@dataclass(frozen=True)
class ScaleSearch:
    """The fit at the chosen scales, the extreme fit of each axis, and how the choice was made."""

    params: Array
    extremes: dict[int, Root]
    # "optimum"; "balance", for data with no slop; "scatter", where there is no one optimum; or
    # "output", for a curve that slop on the inputs would ruin.
    rule: str

    def held(self, objective: Objective) -> Array:
        """Return the axes that have no errors in data with no slop, whose scale is infinite."""
        return ~objective.points.has_errors & (self.rule == "balance")


def find_scale(
    objective: Objective,
    starts: Array,
    fitted: Array,
    maxiter: int,
    warm: ScaleSearch | None = None,
) -> ScaleSearch:
    """Return the scales for a fit with slop on the ``fitted`` axes.

    ``warm`` is the search on similar data, from which this one then starts. Its
    scales are then found only as closely as one of many refits needs.
    """
    extremes: dict[int, Root] = {}
    axes, rough = np.flatnonzero(fitted).tolist(), warm is not None
    for axis in reversed(axes):
        if warm is not None and warm.extremes[axis].found:
            start = warm.extremes[axis].params
        else:
            start = extreme_start(objective, starts, axis)
        extremes[axis] = extreme_fit(objective, start, axis, maxiter, rough)
        starts = extremes[axes[-1]].params[None]
    if len(axes) == 1:
        return ScaleSearch(extremes[axes[0]].params, extremes, "optimum")
    fits = np.array([extremes[axis].params for axis in axes])
    # Slop in x cannot reach a point above a peak, so a curve's limiting fit may be anything.
    lost = not isinstance(objective.surface, Flat) and not all(r.found for r in extremes.values())
    has_slop = (fits[-1] > objective.lower)[objective.layout.slop].any() and extremes[
        axes[-1]
    ].found
    if _lacks_slop(objective, extremes) and not (lost and has_slop):
        return ScaleSearch(_balance(objective, extremes, maxiter), extremes, "balance")
    ends, start = normals(objective, fits), _between(objective, fits, extremes, axes)
    if lost:
        return ScaleSearch(rounded_fit(objective, start, axes, maxiter), extremes, "scatter")

    def imbalance(params: Array) -> Array:
        scores = _agreement(objective, params, ends)
        return scores[:, :1] - scores[:, 1:]

    def solve_from(start: Array, limits: tuple[Array, Array] | None = None) -> Root:
        return solve_scales(
            objective,
            start,
            free_mask(objective, axes),
            limits or scale_limits(objective, start, axes[0]),
            maxiter,
            pulled=[
                axis for axis in np.flatnonzero(objective.uncertain).tolist() if axis not in axes
            ],
            balanced=axes[1:],
            imbalance=imbalance,
            rough=rough,
        )

    if objective.uncertain.sum() > 2:
        return _among_several(objective, start, extremes, solve_from, maxiter)
    start[objective.layout.scale] -= start[objective.layout.scale][axes[0]]
    low, high = scale_limits(objective, start, axes[0])
    a, b = _log_limits(objective, extremes)
    low[axes[1]], high[axes[1]] = np.clip([a, b], low[axes[1]], high[axes[1]])
    root = solve_from(start, (low, high))
    # Between extreme fits that all but coincide, noise can push the root on to either end.
    if root.found or b - a < 0.1:
        return ScaleSearch(root.params, extremes, "optimum")
    return ScaleSearch(rounded_fit(objective, start, axes, maxiter), extremes, "scatter")


def _among_several(
    objective: Objective,
    start: Array,
    extremes: dict[int, Root],
    solve_from: Callable[[Array], Root],
    maxiter: int,
) -> ScaleSearch:
    """Choose among three or more axes, where the optimum may not exist, or not be unique.

    It is the centre of the sphere through the extreme fits, which often lies outside them.
    """
    layout, axes = objective.layout, sorted(extremes)
    fallback = ScaleSearch(rounded_fit(objective, start, axes, maxiter), extremes, "scatter")

    def is_inside(root: Root) -> bool:
        return root.found and bool((root.params > objective.lower)[layout.slop][axes].all())

    if not all(root.found for root in extremes.values()):
        return fallback
    if not is_inside(root := solve_from(fallback.params)):
        return fallback
    for axis in axes:
        nearer = root.params.copy()
        nearer[layout.slop] = (root.params + extremes[axis].params)[layout.slop] / 2
        nearer[layout.scale] += round_scales(objective, nearer) - round_scales(
            objective, root.params
        )
        other = solve_from(nearer)
        if is_inside(other) and np.ptp((other.params - root.params)[layout.scale][axes]) > 0.02:
            return fallback
    return ScaleSearch(root.params, extremes, "optimum")


def agreement(objective: Objective, params: Array, others: Array) -> Array:
    """Return R²_TRK between one fit and each of the ``others``, at the scales of the first."""
    return _agreement(objective, params[None], normals(objective, others))[0]


def _agreement(objective: Objective, params: Array, ends: Array) -> Array:
    """Return the (K, ends) means of tan²(pi/4 - angle/2), which is (1 - sin) / (1 + sin)."""
    shrink = np.exp(-params[:, objective.layout.scale])[:, None, None] * objective.uncertain
    mine, theirs = normals(objective, params)[:, None] * shrink, ends * shrink
    along = (mine * theirs).sum(axis=-1) / (theirs * theirs).sum(axis=-1)
    across = mine - along[..., None] * theirs
    sine = np.sqrt((across * across).sum(axis=-1) / (mine * mine).sum(axis=-1))
    return ((1 - sine) / (1 + sine)).mean(axis=-1)


def _log_limits(objective: Objective, extremes: dict[int, Root]) -> tuple[float, float]:
    """Return ln a and ln b, for two uncertain axes."""
    first, second = sorted(extremes)
    at_a, at_b = (log_scales(objective, extremes[axis]) for axis in (second, first))
    return at_a[second] - at_a[first], at_b[second] - at_b[first]


def _lacks_slop(objective: Objective, extremes: dict[int, Root]) -> bool:
    slop = objective.layout.slop
    empty = [(root.params <= objective.lower)[slop][axis] for axis, root in extremes.items()]
    if all(empty) or not any(empty) or objective.uncertain.sum() > 2:
        return all(empty)
    a, b = _log_limits(objective, extremes)
    return not a < b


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
        start[layout.tails] = fits[-1, layout.tails]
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
    layout, points = objective.layout, objective.points
    axes = np.flatnonzero(points.has_errors | (objective.lower[layout.slop] > 0)).tolist()
    params = extremes[max(extremes)].params.copy()
    params[layout.slop] = objective.lower[layout.slop]
    params[layout.scale] = round_scales(objective, params)
    plain = replace(objective, statistic=STATISTICS["chi2"])
    if not objective.points.variance.any(axis=0).all() and not params[layout.slop].any():
        return params
    params = minimise(plain, params[None], free_mask(objective, []), maxiter=maxiter).params[0]

    if len(axes) < 2:
        return params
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
            change = np.nan_to_num(up - down, posinf=0.0, neginf=0.0)
            change[:, points.censored] = 0.0
            totals.append(points.mean(change)[0] / 1e-5)
        return np.array(totals)

    guess = params[unknown].copy()
    limits = guess - LOG_RANGE, guess + LOG_RANGE
    params[unknown] = least_squares(pulls, guess, bounds=limits, diff_step=1e-4, gtol=1e-13).x
    if len(axes) == len(extremes) == 2:
        a, b = _log_limits(objective, extremes)
        scales = params[layout.scale]
        if b <= a and np.isfinite(clipped := np.clip(scales[axes[1]] - scales[axes[0]], b, a)):
            scales[axes[1]] = scales[axes[0]] + clipped
    return params
