"""Coordinates for a model's free parameters in which a fit is well conditioned."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._differences import Derivatives
from .._typing import Array

__all__ = ["PlaneReparametrisation", "Reparametrisation", "orthogonalise"]


@dataclass(frozen=True)
class Reparametrisation:
    """The map ``parameters = origin + matrix @ q``.

    A parameter with bounds depends on its own coordinate alone, so the bounds remain a box.
    """

    origin: Array
    matrix: Array
    inverse: Array
    lower: Array
    upper: Array

    def to_model(self, q: Array) -> Array:
        return np.minimum(np.maximum(self.origin + q @ self.matrix.T, self.lower), self.upper)

    def from_model(self, parameters: Array) -> Array:
        return (parameters - self.origin) @ self.inverse.T

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        factor = self.inverse.diagonal()
        return (self.lower - self.origin) * factor, (self.upper - self.origin) * factor

    @property
    def inner(self) -> "Reparametrisation":
        """The map to the parameters, or to the logarithms of those that `is_log` marks."""
        return self

    @property
    def is_log(self) -> Array:
        return np.zeros(len(self.lower), bool)

    def in_logarithms(self, is_log: Array) -> "Reparametrisation":
        """Return the map to the parameters, if this one gives the logarithms of some."""
        if not is_log.any():
            return self
        lower, upper = (np.where(is_log, 10.0**end, end) for end in (self.lower, self.upper))
        return _Logarithmic(self.origin, self.matrix, self.inverse, lower, upper, self, is_log)


@dataclass(frozen=True)
class _Logarithmic(Reparametrisation):
    _inner: Reparametrisation
    _is_log: Array

    @property
    def inner(self) -> Reparametrisation:
        return self._inner

    @property
    def is_log(self) -> Array:
        return self._is_log

    def to_model(self, q: Array) -> Array:
        values = self._inner.to_model(q)
        return np.where(self._is_log, 10.0**values, values)

    def from_model(self, parameters: Array) -> Array:
        logs = np.log10(np.maximum(parameters, 1e-300))
        return self._inner.from_model(np.where(self._is_log, logs, parameters))

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        return self._inner.bounds


@dataclass(frozen=True)
class PlaneReparametrisation(Reparametrisation):
    """Any line or plane, by its offset and its direction, which can pass smoothly through vertical.

    The direction is the stereographic image of the normal, and the linear map acts on the height
    and slopes. ``aspect`` is the slope along each input that counts as 45 degrees.
    """

    aspect: Array

    def coefficients(self, q: Array) -> Array:
        """Return the (k, K) height and slopes."""
        q = q.T
        square = (q[1:] * q[1:]).sum(axis=0) / 4
        planes = q / (1 - square)
        planes[0] *= 1 + square
        planes[1:] *= self.aspect[:, None]
        return planes

    def coefficient_derivatives(self, q: Array) -> Derivatives:
        """Return the (K, k) height and slopes, with their (k, K, k) and (k, k, K, k) derivatives.

        They are a q / (1 - s) - q0, with s = |direction|**2 / 4, and a = 2 for the height.
        """
        unit, factors = np.eye(q.shape[1]), np.concatenate([[2.0], self.aspect])
        direction = q * (1 - unit[0])
        gain = 1 / (1 - (direction * direction).sum(axis=1, keepdims=True) / 4)
        # The first and second derivatives of that gain.
        first = direction.T[:, :, None] * (gain * gain / 2)
        second = first * first[:, None] * (2 / gain)
        second += np.diag(1 - unit[0])[:, :, None, None] * (gain * gain / 2)
        mixed = first * unit[:, None, None]
        hessian = (second * q + mixed + mixed.transpose(1, 0, 2, 3)) * factors
        gradient = (first * q + unit[:, None] * gain) * factors
        gradient[0, :, 0] -= 1
        return Derivatives(q * (gain * factors - unit[0]), gradient, hessian)

    def locate(self, planes: Array) -> Array:
        """Return the coordinates of (K, k) heights and slopes."""
        tilts = planes[:, 1:] / self.aspect
        secant = np.sqrt(1 + (tilts * tilts).sum(axis=1, keepdims=True))
        return np.concatenate([planes[:, :1] / secant, 2 * tilts / (1 + secant)], axis=1)

    def to_model(self, q: Array) -> Array:
        planes = self.coefficients(np.atleast_2d(q)).T.reshape(q.shape)
        return self.origin + planes @ self.matrix.T

    def from_model(self, parameters: Array) -> Array:
        return self.locate(super().from_model(parameters))

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        return self.lower, self.upper


def orthogonalise(
    effects: Array,
    constrained: Array,
    order: Array,
    resolution: float,
    separate: Array | None = None,
) -> tuple[Array, Array, Array, Array]:
    """Find moves of the parameters whose effects are orthonormal, as far as ``constrained`` allows.

    ``effects`` has a column for each parameter. Those that are ``constrained`` keep a coordinate
    to themselves, and those that are ``separate`` in each group move none that is shared. Returns
    the moves as columns, their inverse, their effects, and a mask of the moves whose effect is
    below ``resolution`` of their parts'.
    """
    size = effects.shape[1]
    moves, inverse, effects = np.eye(size), np.eye(size), effects.T.copy()
    norms, empty = np.sqrt((effects * effects).sum(axis=1)), np.zeros(size, bool)
    if separate is not None:
        order = order[np.argsort(~separate[order], kind="stable")]
    # Gram-Schmidt keeps exact zeros exact, which is what survives a huge offset in x.
    sequence = [*order[~constrained[order]], *order[constrained[order]]]
    for position, j in enumerate(sequence):
        length = np.sqrt(effects[j] @ effects[j])
        if length <= resolution * norms[j]:
            empty[j], length, effects[j] = True, norms[j] or 1.0, 0.0
        effects[j] /= length
        moves[:, j] /= length
        inverse[j, j] = length
        later = sequence[position + 1 :]
        if separate is not None and not separate[j]:
            later = [i for i in later if not separate[i]]
        if later and not constrained[j]:
            inverse[j, later] = overlap = effects[later] @ effects[j]
            effects[later] -= overlap[:, None] * effects[j]
            moves[:, later] -= moves[:, j, None] * overlap
    return moves, inverse, effects.T, empty
