"""From each point's residual to its term in -2 ln L, with skews, limits and heavy tails."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._typing import Array
from ..data.points import Points
from .densities import (
    Skewed,
    Split,
    censored_penalty,
    combine_splits,
    normal_score,
    penalty,
    skewed_penalty,
    split_normal_cumulants,
)
from .ellipse import Projection
from .layout import Layout
from .statistics import Statistic

__all__ = ["residual_pulls", "residual_terms", "slop_widths"]

_Shapes = list[tuple[Any, Skewed]]


def slop_widths(variance: Array, lean: Array) -> tuple[Array, Array]:
    """Return the widths below and above of a split normal with this variance and lean."""
    width = np.sqrt(variance / split_normal_cumulants(1 - lean, 1 + lean)[1])
    return width * (1 - lean), width * (1 + lean)


def residual_terms(
    residual: Array,
    projection: Projection,
    params: Array,
    layout: Layout,
    points: Points,
    statistic: Statistic,
) -> Array:
    """Return each point's -2 ln L."""
    nu = 1 / params[:, layout.tails] if layout.has_tails else None
    shapes = _shapes(params, layout, points, projection)
    if not shapes:
        square = residual * residual
        square /= projection.variance
        terms = penalty(square, nu)
    else:
        z = residual / np.sqrt(projection.variance)
        terms = _blend(skewed_penalty, z, shapes, nu)
    if statistic.term is not None:
        terms += statistic.term(projection)
    if len(points.censored):
        terms[:, points.censored] = _limit_terms(residual, projection, points, shapes, nu)
    return terms


def residual_pulls(
    residual: Array, projection: Projection, params: Array, layout: Layout, points: Points
) -> Array:
    """Return each residual in standard deviations, of an equally likely Gaussian if skewed."""
    shapes = _shapes(params, layout, points, projection)
    z = residual / np.sqrt(projection.variance)
    return _blend(normal_score, z, shapes) if shapes else z


def _blend(function: Callable[..., Array], z: Array, shapes: _Shapes, *more: Any) -> Array:
    """Return the weighted sum of ``function(z, shape, *more)``, each only where it has weight."""
    if len(shapes) == 1:
        return function(z, shapes[0][1], *more)
    total = np.zeros(z.shape)
    for weight, shape in shapes:
        used = np.broadcast_to(weight > 0, z.shape)

        def pick(value: Any, used: Array = used) -> Any:
            return np.broadcast_to(value, z.shape)[used] if np.ndim(value) else value

        if used.any():
            total[used] += pick(weight) * function(z[used], shape.select(pick), *map(pick, more))
    return total


def _shapes(params: Array, layout: Layout, points: Points, projection: Projection) -> _Shapes:
    """Describe the standardised residual's asymmetry. The list is empty if it has none."""
    if points.shift is None and not layout.has_lean:
        return []
    parts = []
    for axis, n in enumerate(projection.normal):
        if points.shift is not None and points.shift[axis].any():
            # The true value lies on the curve, so the residual is minus its offset.
            parts.append((Split(points.shift[axis], points.variance[axis]), -n))
        if layout.has_lean and (lean := params[:, layout.lean][:, axis, None]).any():
            widths = slop_widths(params[:, layout.slop][:, axis, None], lean)
            factor = 1.0 if points.slop_factor is None else np.sqrt(points.slop_factor[axis])
            parts.append((Split(*split_normal_cumulants(*widths)), n * factor))
    if not parts:
        return []
    apart, normal, mean = projection.variance, projection.normal, None
    if points.cross:
        # A correlation stretches the residual's distribution about its mean, and keeps its shape.
        mean = sum(part.mean * factor for part, factor in parts) / np.sqrt(apart)
        apart = apart - 2 * sum(normal[i] * normal[j] * c for (i, j), c in points.cross.items())
    shrink = 1 / np.sqrt(apart)
    return combine_splits([part.times(factor * shrink) for part, factor in parts], mean)


def _limit_terms(
    residual: Array, projection: Projection, points: Points, shapes: _Shapes, nu: Any
) -> Array:
    """Return -2 ln of the probability that each censored point lies beyond its limit."""
    assert points.limit is not None

    def censored(value: Any) -> Array:
        return value if np.shape(value)[-1:] in ((), (1,)) else value.take(points.censored, -1)

    side: Any = sum(
        limit * np.copysign(1.0, censored(n))
        for limit, n in zip(points.limit[:, points.censored], projection.normal)
        if limit.any()
    )
    z = censored(residual) / np.sqrt(censored(projection.variance))
    if not shapes:
        return censored_penalty(z, None, nu, side)
    shapes = [(censored(weight), shape.select(censored)) for weight, shape in shapes]
    return _blend(censored_penalty, z, shapes, nu, side)
