"""A point's error ellipse, widened by the slop, and its projection on a tangent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array

__all__ = ["Ellipse", "Projection", "Tangent"]


class Tangent(NamedTuple):
    """Each point's tangent: the residual from it along the output, and its slope per input."""

    residual: Array
    slopes: Sequence[Array]


class Projection(NamedTuple):
    """The normal n = (-slopes, 1), the direction Cn, the variance n'Cn, and the squared scales."""

    normal: list[Any]
    direction: list[Any]
    variance: Array
    scales: Sequence[Any]

    def offsets(self, residual: Array) -> list[Any]:
        """Return how far each point lies from its tangent point, on each axis."""
        reach = residual / self.variance
        return [0.0 * reach if part is None else part * reach for part in self.direction]


class Ellipse(NamedTuple):
    """The covariance C, as arrays that broadcast to (parameter vectors, points).

    An exact axis has None for its variance, which spares all work on it.
    """

    variance: list[Any]
    cross: dict[tuple[int, int], Array]
    scales: Sequence[Any]

    def project(self, slopes: Sequence[Array]) -> Projection:
        """Return the ellipse as seen along the normal of a tangent."""
        normal: list[Any] = [-slope for slope in slopes]
        direction = [None if v is None else n * v for n, v in zip(normal, self.variance)]
        normal.append(1.0)
        direction.append(self.variance[-1])
        for (i, j), covariance in self.cross.items():
            direction[i] = direction[i] + covariance * normal[j]
            direction[j] = direction[j] + covariance * normal[i]
        variance: Any = direction[-1]
        for n, part in zip(normal[:-1], direction):
            if part is not None:
                variance = n * part + variance
        return Projection(normal, direction, variance, self.scales)

    def entry(self, i: int, j: int) -> Any:
        """Return one entry of C, or None where it is zero."""
        return self.variance[i] if i == j else self.cross.get((min(i, j), max(i, j)))

    def pick(self, shape: tuple[int, int], index: Any) -> "Ellipse":
        """Return the entries at ``index``, after broadcasting to ``shape``."""

        def entries(value: Any) -> Any:
            return None if value is None else np.broadcast_to(value, shape)[index]

        return Ellipse(
            [entries(value) for value in self.variance],
            {pair: entries(value) for pair, value in self.cross.items()},
            [entries(value) for value in self.scales],
        )
