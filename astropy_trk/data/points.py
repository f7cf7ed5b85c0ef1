"""The data as the likelihood sees them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._typing import Array

__all__ = ["Points"]


@dataclass(frozen=True)
class Points:
    """N points on k axes. Arrays are (k, N) with the output last, and None where unused."""

    coords: Array
    variance: Array
    # Covariances of the errors, keyed by (i, j) with i < j.
    cross: dict[tuple[int, int], Array] = field(default_factory=dict)
    # Mean of the true value about the quoted one, for asymmetric bars.
    shift: Array | None = None
    weights: Array | None = None
    # +1 for an upper limit, -1 for a lower one, 0 for a detection.
    limit: Array | None = None
    # Factor on each slop's variance.
    slop_factor: Array | None = None
    # Rows that take no part in the summaries from which starts and step sizes come.
    wild: Array | None = None

    def __len__(self) -> int:
        return self.coords.shape[1]

    @property
    def n_axes(self) -> int:
        return self.coords.shape[0]

    def take(self, rows: Array | slice) -> "Points":
        """Return the given rows."""
        names = ("coords", "variance", "shift", "weights", "limit", "slop_factor", "wild")
        arrays = {name: getattr(self, name) for name in names}
        return replace(
            self,
            cross={pair: value[rows] for pair, value in self.cross.items()},
            **{name: value[..., rows] for name, value in arrays.items() if value is not None},
        )

    def total(self, terms: Array) -> Array:
        """Return the weighted sum over the last axis."""
        return terms @ self._weights

    def mean(self, terms: Array) -> Array:
        """Return the weighted mean over the last axis."""
        return self.total(terms) / self.count

    @cached_property
    def _weights(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @cached_property
    def count(self) -> float:
        """The effective number of points."""
        return float(len(self) if self.weights is None else self.weights.sum())

    @cached_property
    def censored(self) -> Array:
        """Indices of the rows that are limits."""
        return np.empty(0, int) if self.limit is None else np.flatnonzero(self.limit.any(axis=0))

    @cached_property
    def detections(self) -> "Points":
        """The rows that are not limits."""
        if self.limit is None:
            return self
        return replace(self.take(self.limit.sum(axis=0) == 0), limit=None)

    @cached_property
    def typical(self) -> "Points":
        """The detections that are not wild."""
        points = self.detections
        return points if points.wild is None else replace(points.take(~points.wild), wild=None)

    @cached_property
    def mean_variance(self) -> Array:
        """Each axis's mean squared error bar."""
        return self.detections.mean(self.detections.variance)

    @cached_property
    def mean_slop_factor(self) -> Array:
        """Each axis's mean factor on the slop's variance, or 1 where all are zero."""
        factors = np.ones(self.n_axes) if self.slop_factor is None else self.mean(self.slop_factor)
        return np.where(factors > 0, factors, 1.0)

    @cached_property
    def has_errors(self) -> Array:
        return np.asarray(self.variance.any(axis=1))

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The detections' weighted mean and covariance."""
        points = self.typical
        mean = points.mean(points.coords)
        offsets = points.coords - mean[:, None]
        weighted = offsets if points.weights is None else offsets * points.weights
        return mean, np.einsum("in,jn->ij", weighted, offsets) / points.count

    @cached_property
    def spread(self) -> Array:
        """Each axis's standard deviation, or a stand-in where its values are all equal."""
        variance = np.diag(self.moments[1])
        stand_in = np.where(self.mean_variance > 0, self.mean_variance, 1.0)
        return np.sqrt(np.where(np.ptp(self.typical.coords, axis=1) > 0, variance, stand_in))
