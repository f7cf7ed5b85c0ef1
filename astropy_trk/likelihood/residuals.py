"""From each point's residual to its term in -2 ln L, with skews, limits and heavy tails."""

from typing import Any

import numpy as np

from .._typing import Array
from .densities import (
    Skewed,
    censored_penalty,
    combine_skews,
    penalty,
    skewed_penalty,
    split_normal_cumulants,
)
from .ellipse import Projection
from .layout import Layout
from .points import Points
from .statistics import Statistic

__all__ = ["residual_pulls", "residual_terms", "slop_widths"]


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
    shape = _shape(params, layout, points, projection)
    if shape is None:
        square = residual * residual
        square /= projection.variance
        terms = penalty(square, nu)
    else:
        terms = skewed_penalty(residual / np.sqrt(projection.variance), shape, nu)
    if statistic.term is not None:
        terms += statistic.term(projection)
    if len(points.censored):
        terms[:, points.censored] = _limit_terms(residual, projection, points, shape, nu)
    return terms


def residual_pulls(
    residual: Array, projection: Projection, params: Array, layout: Layout, points: Points
) -> Array:
    """Return each residual about its expected value, in standard deviations."""
    shape = _shape(params, layout, points, projection)
    return residual / np.sqrt(projection.variance) - (0 if shape is None else shape.mean)


def _shape(params: Array, layout: Layout, points: Points, projection: Projection) -> Skewed | None:
    """Return the residual's asymmetry, or None if it has none."""
    parts = []
    for axis, n in enumerate(projection.normal):
        if points.skew is not None and points.shift is not None and points.skew[axis].any():
            # The true value lies on the curve, so the residual is minus its offset.
            cumulants = (points.shift[axis], points.variance[axis], points.skew[axis])
            parts.append(_stretched(cumulants, -n))
        if layout.has_lean and params[:, layout.lean][:, axis].any():
            widths = slop_widths(
                params[:, layout.slop][:, axis, None],
                params[:, layout.lean][:, axis, None],
            )
            factor = 1.0 if points.slop_factor is None else np.sqrt(points.slop_factor[axis])
            parts.append(_stretched(split_normal_cumulants(*widths), n * factor))
    if not parts:
        return None
    variance = projection.variance
    if not points.cross:
        return combine_skews(parts, variance)
    # A correlation stretches the residual's distribution about its mean, and keeps its shape.
    normal = projection.normal
    apart = variance - 2 * sum(normal[i] * normal[j] * c for (i, j), c in points.cross.items())
    shape = combine_skews(parts, apart)
    return shape._replace(mean=shape.mean * np.sqrt(apart / variance))


def _stretched(cumulants: tuple[Any, Any, Any], factor: Any) -> tuple[Any, Any, Any]:
    square = factor * factor
    return cumulants[0] * factor, cumulants[1] * square, cumulants[2] * (square * factor)


def _limit_terms(
    residual: Array, projection: Projection, points: Points, shape: Skewed | None, nu: Any
) -> Array:
    """Return -2 ln of the probability that each censored point lies beyond its limit."""
    assert points.limit is not None

    def censored(value: Any) -> Array:
        return value if np.shape(value)[-1:] in ((), (1,)) else value[..., points.censored]

    side = sum(
        limit * np.sign(censored(n))
        for limit, n in zip(points.limit[:, points.censored], projection.normal)
        if limit.any()
    )
    z = side * censored(residual) / np.sqrt(censored(projection.variance))
    if shape is not None:
        shape = Skewed(side * censored(shape.mean), side * censored(shape.skewness), shape.share)
    return censored_penalty(z, shape, nu)
