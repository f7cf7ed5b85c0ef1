"""A point's error ellipse, widened by the slop, and its projection on a tangent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array

__all__ = ["Contact", "Ellipse", "Projection"]


class Contact(NamedTuple):
    """Each point's tangent: the residual from it along the output, and its slope per input."""

    residual: Array
    slopes: Sequence[Array]


class Projection(NamedTuple):
    """The normal n = (-slopes, 1), the vector Cn, V = n'Cn, and the squared scales."""

    normal: list[Any]
    stretch: list[Any]
    variance: Array
    scales: Sequence[Any]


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
        stretch = [None if v is None else n * v for n, v in zip(normal, self.variance)]
        normal.append(1.0)
        stretch.append(self.variance[-1])
        for (i, j), covariance in self.cross.items():
            stretch[i] = stretch[i] + covariance * normal[j]
            stretch[j] = stretch[j] + covariance * normal[i]
        variance: Any = stretch[-1]
        for n, part in zip(normal[:-1], stretch):
            if part is not None:
                variance = n * part + variance
        return Projection(normal, stretch, variance, self.scales)

    def pick(self, shape: tuple[int, int], index: Any) -> "Ellipse":
        """Return the entries at ``index``, after broadcasting to ``shape``."""

        def entries(value: Any) -> Any:
            return None if value is None else np.broadcast_to(value, shape)[index]

        return Ellipse(
            [entries(value) for value in self.variance],
            {pair: entries(value) for pair, value in self.cross.items()},
            [entries(value) for value in self.scales],
        )
