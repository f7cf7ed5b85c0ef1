"""The fitted relation, flat or curved, and each point's tangent to it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._typing import Array
from ..data.points import Points
from .ellipse import Contact, Ellipse
from .statistics import Statistic
from .tangent.curve_search import touch_curve
from .tangent.surface_search import touch_surface

__all__ = ["Curved", "Flat", "Surface"]


@dataclass(frozen=True)
class Flat:
    """A line or plane, whose tangent is itself."""

    # Maps (K, P) parameters to (k, K): the height at the origin, then the slopes.
    expand: Callable[[Array], Array]
    # Given where any plane can be had: maps a height and slopes back to parameters.
    locate: Callable[[Array], Array] | None = None

    @staticmethod
    def height(coefficients: Array, inputs: Sequence[Array] | Array) -> Array:
        height = coefficients[0]
        for slope, values in zip(coefficients[1:], inputs):
            height = slope * values + height
        return height

    def touch(
        self, coefficients: Array, points: Points, ellipse: Ellipse, _: Statistic, group: int
    ) -> Contact:
        row = np.concatenate([-coefficients[1:], np.ones_like(coefficients[:1])])
        residual = row.T @ points.coords
        residual -= coefficients[0, :, None]
        return Contact(residual, list(coefficients[1:, :, None]))


@dataclass(frozen=True)
class Curved:
    """Any other function of the inputs."""

    # Maps (K, P) parameters to the (p, K) values that `height` takes.
    expand: Callable[[Array], Array]
    # Takes p arrays and the inputs, all of which broadcast together.
    height: Callable[[Array, Sequence[Array]], Array]
    # The data's (inputs, 2) range, which sets where tangents are sought, and how finely.
    extent: Array
    # False if the height at one point depends on the others, so that rows cannot be split up.
    pointwise: bool = True
    # The output's distance from zero, over its spread.
    offset: float = 0.0

    @cached_property
    def rounding(self) -> float:
        """How many times the offsets of the axes magnify the rounding in a height."""
        return float(1 + self.offset + (np.abs(self.extent).max(axis=1) / self._spans).max())

    @cached_property
    def steps(self) -> Array:
        """The least difference step on each input, which balances rounding against truncation."""
        return 5e-7 * self._spans * self.rounding**0.4

    @property
    def _spans(self) -> Array:
        return np.ptp(self.extent, axis=1)

    def touch(
        self, values: Array, points: Points, ellipse: Ellipse, statistic: Statistic, group: int
    ) -> Contact:
        """Find the tangents. Each ``group`` of vectors follows the branches of its first."""
        if all(variance is None for variance in ellipse.variance[:-1]):
            residual = points.coords[-1] - self.height(values[:, :, None], list(points.coords[:-1]))
            return Contact(
                residual, [self._limit_slope(values, points, i) for i in range(len(self.extent))]
            )

        def score(contact: Contact, part: Ellipse) -> Array:
            projection = part.project(contact.slopes)
            distance = contact.residual**2 / projection.variance
            return distance if statistic.term is None else distance + statistic.term(projection)

        touch = touch_curve if points.n_axes == 2 else touch_surface
        return touch(self.height, values, points.coords, ellipse, self.steps, score, group)

    def _limit_slope(self, values: Array, points: Points, axis: int) -> Array:
        """Return the slope along an exact input, which matters only for the side of its limits."""
        if points.limit is None or not points.limit[axis].any():
            return np.zeros((1, 1))
        move = self.steps[axis] * np.eye(len(self.extent))[axis, :, None]
        up, down = (
            self.height(values[:, :, None], list(points.coords[:-1] + s * move)) for s in (1, -1)
        )
        return (up - down) / (2 * move[axis])


Surface = Flat | Curved
