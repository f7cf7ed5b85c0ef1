"""The fitted relation, as a function of well-conditioned coordinates and rescaled inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._differences import STEP, Derivatives, differentiate
from .._typing import Array
from .reparametrisation import PlaneReparametrisation, Reparametrisation

__all__ = ["Curve", "Plane", "Relation"]

Inputs = Sequence[Array] | Array
# As a fraction of an input's range, the least step that leaves a slope ten good digits.
_LEAST_STEP = 5e-7


@dataclass(frozen=True)
class Relation:
    """What the likelihoods know of a model.

    ``coefficients`` maps (K, P) coordinates to the (c, K) numbers that `evaluate` takes. Those
    and the inputs may then be reshaped in any way that lets them broadcast together.
    """

    reparametrisation: Reparametrisation
    coefficients: Callable[[Array], Array]

    @property
    def is_pointwise(self) -> bool:
        """False if the height at one point depends on the others, as in a convolution."""
        return True

    @property
    def is_linear(self) -> bool:
        """Whether the height is linear in the coordinates."""
        raise NotImplementedError

    @property
    def is_free_plane(self) -> bool:
        """Whether it can be any line or plane at all, so that `locate` works."""
        return isinstance(self.reparametrisation.inner, PlaneReparametrisation)

    def locate(self, planes: Array) -> Array:
        """Return the coordinates of (K, k) heights and slopes."""
        assert isinstance(own := self.reparametrisation.inner, PlaneReparametrisation)
        return own.locate(planes)

    def evaluate(self, coefficients: Array, inputs: Inputs) -> Array:
        """Return the height."""
        raise NotImplementedError

    def slopes(self, coefficients: Array, inputs: Inputs) -> list[Array]:
        """Return the derivative of the height by each input."""
        raise NotImplementedError

    def jacobian(self, coordinates: Array, inputs: Inputs) -> Array:
        """Return the (P, K, N) derivatives of the height by (K, P) coordinates."""
        raise NotImplementedError

    def heights(self, coordinates: Array, inputs: Inputs) -> Array:
        """Return the (K, N) heights for (K, P) coordinates."""
        return self.evaluate(self.coefficients(coordinates)[:, :, None], inputs)


@dataclass(frozen=True)
class Plane(Relation):
    """A line or plane. Its coefficients are the height at the origin, then the slopes."""

    # The (k, P) derivatives of the coefficients, where they are linear in the coordinates.
    basis: Array | None = None

    @property
    def is_linear(self) -> bool:
        return self.basis is not None

    def evaluate(self, coefficients: Array, inputs: Inputs) -> Array:
        height = coefficients[0]
        for slope, values in zip(coefficients[1:], inputs):
            height = slope * values + height
        return height

    def slopes(self, coefficients: Array, inputs: Inputs) -> list[Array]:
        return list(coefficients[1:])

    def jacobian(self, coordinates: Array, inputs: Inputs) -> Array:
        gradient = self.coefficient_derivatives(coordinates).gradient
        return self.evaluate(gradient.transpose(2, 0, 1)[..., None], inputs)

    def coefficient_derivatives(self, coordinates: Array) -> Derivatives:
        """Return the (K, k) coefficients, with their (P, K, k) and (P, P, K, k) derivatives."""
        count, size = coordinates.shape
        if self.basis is not None or not size:
            values = self.coefficients(coordinates).T
            gradient = np.zeros((size, *values.shape))
            gradient += 0.0 if self.basis is None else self.basis.T[:, None]
            return Derivatives(values, gradient, np.zeros((size, *gradient.shape)))
        if isinstance(own := self.reparametrisation.inner, PlaneReparametrisation):
            return own.coefficient_derivatives(coordinates)

        def planes(moved: list[Array]) -> Array:
            values = self.coefficients(np.concatenate(moved, axis=-1).reshape(-1, size))
            return values.T.reshape(-1, count, len(values))

        lower, upper = self.reparametrisation.bounds
        steps = np.minimum(STEP, (upper - lower) / 2)
        return differentiate(planes, coordinates.T[:, :, None], steps, lower, upper)


@dataclass(frozen=True)
class Curve(Relation):
    """Any other function of the inputs."""

    height: Callable[[Array, Inputs], Array]
    # Takes (c, K, 1) coefficients and the inputs, and returns the (P, K, N) derivatives.
    derivatives: Callable[[Array, Inputs], Array]
    # The data's (inputs, 2) range, which sets the steps along each input.
    extent: Array
    linear: bool
    pointwise: bool = True
    # The output's distance from zero, over its spread.
    offset: float = 0.0

    @property
    def is_pointwise(self) -> bool:
        return self.pointwise

    @property
    def is_linear(self) -> bool:
        return self.linear

    @cached_property
    def rounding(self) -> float:
        """How many times the offsets of the axes magnify the rounding in a height."""
        distance = np.abs(self.extent).max(axis=1) / np.ptp(self.extent, axis=1)
        return float(1 + self.offset + distance.max())

    @cached_property
    def steps(self) -> Array:
        """The least difference step on each input, which balances rounding against truncation."""
        return _LEAST_STEP * np.ptp(self.extent, axis=1) * self.rounding**0.4

    def evaluate(self, coefficients: Array, inputs: Inputs) -> Array:
        return self.height(coefficients, inputs)

    def slopes(self, coefficients: Array, inputs: Inputs) -> list[Array]:
        slopes = []
        for axis, (x, step) in enumerate(zip(inputs, self.steps)):
            if self.extent[axis, 0] > 0:
                # Over many decades, a step that suits the range would pass the smallest x.
                step = np.where(x > 0, np.minimum(step, STEP * x), step)
            up, down = x + step, x - step
            above, below = (
                self.height(coefficients, [*inputs[:axis], at, *inputs[axis + 1 :]])
                for at in (up, down)
            )
            slopes.append((above - below) / (up - down))
        return slopes

    def jacobian(self, coordinates: Array, inputs: Inputs) -> Array:
        return self.derivatives(self.coefficients(coordinates)[:, :, None], inputs)
