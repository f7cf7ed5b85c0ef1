"""The density of a residual from a tangent, with skews, limits and heavy tails."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..data.points import Points
from ..data.split_normal import split_cumulants, split_widths
from .densities import (
    Skewed,
    Split,
    censored_penalty,
    combine_splits,
    normal_score,
    penalty,
    skewed_penalty,
)
from .ellipse import Projection

__all__ = [
    "Scatter",
    "Shapes",
    "limit_sides",
    "residual_parts",
    "residual_penalty",
    "residual_pulls",
    "standard_penalty",
]

# Skewed distributions, each with the weight to give its penalty. A symmetric residual has none.
Shapes = list[tuple[Any, Skewed]]


class Scatter(NamedTuple):
    """The slop's variance and asymmetry on each axis, and Student's nu, as (K, 1) arrays."""

    variances: list[Any]
    asymmetry: list[Any] | None
    nu: Any

    @property
    def is_gaussian(self) -> bool:
        return self.asymmetry is None and self.nu is None

    def varied(self, at: Mapping[Any, Array]) -> "Scatter":
        """Take any ("slop", axis), ("asymmetry", axis) or ("tails", 0), as 1 / nu, from ``at``."""

        def per_axis(kind: str, given: Any) -> Any:
            return given and [at.get((kind, axis), value) for axis, value in enumerate(given)]

        nu = 1 / at["tails", 0] if ("tails", 0) in at else self.nu
        return Scatter(per_axis("slop", self.variances), per_axis("asymmetry", self.asymmetry), nu)

    def skewed_parts(self, axis: int, errors: Any, shift: Any, factor: Any) -> list[Split]:
        """Return the split normals in a measurement less its true value, on one axis."""
        # Error bars say where the truth lies about the measurement, hence the sign.
        parts = [] if shift is None or not shift.any() else [Split(-shift, errors)]
        if self.asymmetry is not None and np.any(self.asymmetry[axis]):
            variance = self.variances[axis] * (1.0 if factor is None else factor)
            parts.append(Split(*split_cumulants(*split_widths(variance, self.asymmetry[axis]))))
        return parts


def standard_penalty(z: Array, shapes: Shapes, nu: Any, side: Any = None) -> Array:
    """Return -2 ln of the density at a standardised residual, or with a ``side``, beyond it."""
    if side is not None:
        return (
            _blend(censored_penalty, z, shapes, nu, side)
            if shapes
            else censored_penalty(z, None, nu, side)
        )
    return _blend(skewed_penalty, z, shapes, nu) if shapes else penalty(z * z, nu)


def residual_penalty(
    residual: Array, variance: Array, normal: Sequence[Any], scatter: Scatter, points: Points
) -> Array:
    """Return each row's r**2 / V, or what stands for it. A limit's is its whole term."""
    shapes, censored = _shapes(variance, normal, scatter, points), points.censored
    if not (shapes or len(censored)):
        square = residual * residual
        square /= variance
        return penalty(square, scatter.nu)
    z = residual / np.sqrt(variance)
    if len(censored) == len(points):
        return standard_penalty(z, shapes, scatter.nu, limit_sides(normal, points))
    terms = standard_penalty(z, shapes, scatter.nu)
    if len(censored):
        side = _take(limit_sides(normal, points), censored)
        z, shapes = _take(z, censored), _take_shapes(shapes, censored)
        terms[..., censored] = standard_penalty(z, shapes, scatter.nu, side)
    return terms


def residual_pulls(
    residual: Array, projection: Projection, scatter: Scatter, points: Points, rows: Any
) -> Array:
    """Return some residuals in standard deviations, of an equally likely Gaussian if skewed."""
    shapes = _shapes(projection.variance, projection.normal, scatter, points)
    z = (residual / np.sqrt(projection.variance))[..., rows]
    return _blend(normal_score, z, _take_shapes(shapes, rows)) if shapes else z


def limit_sides(normal: Sequence[Any], points: Points) -> Any:
    """Return +1 where a row's true residual lies below its measured one, and -1 where above."""
    assert points.limit is not None
    return sum(side * np.copysign(1.0, n) for side, n in zip(points.limit, normal) if side.any())


def residual_parts(
    normal: Sequence[Any], scatter: Scatter, points: Points
) -> list[tuple[Split, Any]]:
    """Return the split normals in a residual, each with the factor that it enters by."""
    parts = []
    for axis, n in enumerate(normal):
        shift, factor = (None if a is None else a[axis] for a in (points.shift, points.slop_factor))
        parts += [
            (part, n) for part in scatter.skewed_parts(axis, points.variance[axis], shift, factor)
        ]
    return parts


def _take(value: Any, rows: Any) -> Any:
    return value if np.shape(value)[-1:] in ((), (1,)) else value[..., rows]


def _take_shapes(shapes: Shapes, rows: Any) -> Shapes:
    return [(_take(w, rows), shape.select(partial(_take, rows=rows))) for w, shape in shapes]


def _blend(function: Callable[..., Array], z: Array, shapes: Shapes, *more: Any) -> Array:
    """Return the weighted sum of ``function(z, shape, *more)``, each only where it has weight."""
    if len(shapes) == 1:
        return function(z, shapes[0][1], *more)
    z = np.broadcast_arrays(z, *(weight for weight, _ in shapes))[0]
    total = np.zeros(z.shape)
    for weight, shape in shapes:
        used = np.broadcast_to(weight > 0, z.shape)

        def pick(value: Any, used: Array = used) -> Any:
            return np.broadcast_to(value, z.shape)[used] if np.ndim(value) else value

        if used.any():
            total[used] += pick(weight) * function(z[used], shape.select(pick), *map(pick, more))
    return total


def _shapes(variance: Array, normal: Sequence[Any], scatter: Scatter, points: Points) -> Shapes:
    """Describe the standardised residual's asymmetry."""
    if points.shift is None and scatter.asymmetry is None:
        return []
    parts = residual_parts(normal, scatter, points)
    if not parts:
        return []
    mean = None
    if points.cross:
        # A correlation stretches the residual's distribution about its mean, and keeps its shape.
        mean = sum(part.mean * n for part, n in parts) / np.sqrt(variance)
        variance = variance - 2 * sum(
            normal[i] * normal[j] * c for (i, j), c in points.cross.items()
        )
    shrink = 1 / np.sqrt(variance)
    return combine_splits([part.times(n * shrink) for part, n in parts], mean)
