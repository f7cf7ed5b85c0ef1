"""One relation for several groups of rows, each with its own values of some coordinates."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array
from .reparametrisation import Reparametrisation
from .start import Start

__all__ = ["GroupedStart", "group_places"]


def group_places(separate: Array, count: int) -> Array:
    """Return the (groups, n) places of each group's coordinates in the vector of them all.

    That keeps the coordinates in order, with a run of one a group for each that is separate.
    """
    sizes = np.where(separate, count, 1)
    return sizes.cumsum() - sizes + np.arange(count)[:, None] * separate


@dataclass(frozen=True)
class GroupedStart(Start):
    """Its coordinates are those of all the groups, and its ``relation`` takes one group's."""

    # Each row's group, and each group's places among the coordinates.
    group: Array = field(kw_only=True)
    places: Array = field(kw_only=True)

    @cached_property
    def reparametrisation(self) -> Reparametrisation:
        own, size = self.relation.reparametrisation.inner, self.coordinates.shape[1]
        vectors, matrices = np.empty((3, size)), np.zeros((2, size, size))
        vectors[:, self.places] = np.array([own.origin, own.lower, own.upper])[:, None]
        for whole, part in zip(matrices, (own.matrix, own.inverse)):
            whole[self.places[:, :, None], self.places[:, None]] = part
        is_log = np.empty(size, bool)
        is_log[self.places] = self.relation.reparametrisation.is_log
        return Reparametrisation(vectors[0], *matrices, *vectors[1:]).in_logarithms(is_log)

    def part(self, number: int, rows: Array) -> Start:
        """Return the start of one group, given its rows."""
        places, points = self.places[number], self.points.take(rows)
        return Start(
            self.scaling,
            points,
            self.relation,
            self.coordinates[:, places],
            self.unidentified[places],
        )

    def each_coefficients(self, coordinates: Array) -> Array:
        own = coordinates[:, self.places].reshape(len(coordinates) * len(self.places), -1)
        return self.relation.coefficients(own).reshape(-1, len(coordinates), len(self.places))

    def coefficients(self, coordinates: Array) -> Array:
        return self.each_coefficients(coordinates).take(self.group, axis=2)

    def own_jacobian(self, coordinates: Array) -> Array:
        """Return the (n, N) derivatives of each row's height, by its own group's coordinates."""
        own, inputs = coordinates[self.places], self.points.coords[:-1]
        if self.relation.is_linear:
            return self.relation.jacobian(own[:1], list(inputs))[:, 0]
        return self.relation.jacobian(own[self.group], list(inputs[..., None]))[..., 0]

    def jacobian(self, coordinates: Array) -> Any:
        """It is sparse, since each row reads only its own group's coordinates."""
        own = self.own_jacobian(coordinates)
        rows = np.broadcast_to(np.arange(len(self.group)), own.shape)
        entries = own.ravel(), (self.places[self.group].T.ravel(), rows.ravel())
        return sparse.csr_array(entries, (len(coordinates), len(self.group)))

    def within_groups(self, values: Array) -> Array:
        weights = self.points.is_typical + 1e-9
        counts = np.bincount(self.group, weights)
        means = np.apply_along_axis(lambda v: np.bincount(self.group, v), -1, values * weights)
        return values - (means / counts)[..., self.group]

    def at(self, coordinates: Array) -> "GroupedStart":
        return replace(self, coordinates=coordinates[None])
