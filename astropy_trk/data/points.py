"""The data as the likelihood sees them: centred, rescaled and free of units."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._typing import Array

__all__ = ["Points"]

_PER_ROW = (
    "coords",
    "variance",
    "shift",
    "weights",
    "limit",
    "slop_factor",
    "atypical",
    "precision",
    "centres",
    "window",
    "offset",
)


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
    # Outliers and rows with huge errors. They are fitted, but do not choose starts or sizes.
    atypical: Array | None = None
    # Where the error bars are very unequal, each row's inverse variance about the first fit.
    precision: Array | None = None
    # Where the inputs come in clumps, the (inputs, N) moves of each row's own population.
    centres: Array | None = None
    # The (2, k, N) ends of the ranges in which each row was selected.
    window: Array | None = None
    # What has been taken off the measurements, which were selected as they stood.
    offset: Array | None = None

    def __len__(self) -> int:
        return self.coords.shape[-1]

    @property
    def n_axes(self) -> int:
        return self.coords.shape[0]

    @property
    def is_gaussian(self) -> bool:
        """Whether the error bars are plain Gaussians, for which there are closed forms."""
        return self.shift is None

    def take(self, rows: Array | slice) -> "Points":
        """Return the given rows."""
        arrays = {name: getattr(self, name) for name in _PER_ROW}
        return Points(
            cross={pair: value[rows] for pair, value in self.cross.items()},
            **{name: value[..., rows] for name, value in arrays.items() if value is not None},
        )

    @property
    def first_coords(self) -> Array:
        """The (k, N) coordinates that the first vector sees."""
        return self.coords if self.coords.ndim == 2 else self.coords[:, 0]

    @property
    def as_measured(self) -> Array:
        return self.coords if self.offset is None else self.coords + self.offset

    @property
    def deviations(self) -> Array | None:
        """Where the inputs come in clumps, the values that their population describes."""
        return None if self.centres is None else self.coords[:-1] - self.centres

    def paired(self, vectors: Array, rows: Array) -> "Points":
        """Return the given rows, each as the corresponding vector sees it."""
        if self.coords.ndim == 2:
            return self.take(rows)
        own = replace(self, coords=self.first_coords, centres=None).take(rows)
        centres = None if self.centres is None else self.centres[:, vectors, rows]
        return replace(own, coords=self.coords[:, vectors, rows], centres=centres)

    def shifted(self, shifts: Array) -> "Points":
        """Return the points less (k, N) shifts. With (k, K, N), each vector has its own points.

        Any centres have their own shifts, which follow those of the k axes.
        """
        shifts, moves = shifts[: self.n_axes], shifts[self.n_axes :]
        each = np.s_[:, None] if shifts.ndim > 2 else np.s_[:]
        centres = self.centres[each] - moves if len(moves) else self.centres  # type: ignore[index]
        offset = self.offset if shifts.ndim > 2 else self.as_measured - self.coords + shifts
        return replace(self, coords=self.coords[each] - shifts, centres=centres, offset=offset)

    def sample(self, size: int) -> "Points":
        """Return at most ``size`` rows, spread evenly along the first axis whatever their order."""
        if len(self) <= size:
            return self
        order = np.lexsort(self.coords[::-1])
        return self.take(order[((np.arange(size) + 0.5) * (len(self) / size)).astype(int)])

    def total(self, terms: Array) -> Array:
        """Return the weighted sum over the last axis."""
        weights = self.row_weights
        return terms @ weights if weights.ndim == 1 else np.vecdot(terms, weights)

    def mean(self, terms: Array) -> Array:
        """Return the weighted mean over the last axis, with ``precision`` as a weight too."""
        return terms @ self._shares

    @cached_property
    def row_weights(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @cached_property
    def _shares(self) -> Array:
        weights = self.row_weights if self.precision is None else self.row_weights * self.precision
        return weights / weights.sum()

    @cached_property
    def count(self) -> float:
        """The effective number of points."""
        return float(len(self) if self.weights is None else self.weights.sum())

    @cached_property
    def censored(self) -> Array:
        """Indices of the rows that are limits."""
        return np.empty(0, int) if self.limit is None else np.flatnonzero(self.limit.any(axis=0))

    @cached_property
    def is_detection(self) -> Array:
        return np.ones(len(self), bool) if self.limit is None else np.abs(self.limit).sum(0) == 0

    @cached_property
    def is_informative(self) -> Array:
        return np.ones(len(self), bool) if self.atypical is None else ~self.atypical

    @cached_property
    def is_typical(self) -> Array:
        return self.is_detection if self.atypical is None else self.is_detection & ~self.atypical

    @property
    def detections(self) -> "Points":
        """The rows that are not limits."""
        return self if self.limit is None else self._detections

    @cached_property
    def _detections(self) -> "Points":
        return replace(self.take(self.is_detection), limit=None)

    @property
    def typical(self) -> "Points":
        """The detections that are not atypical. A group that has none makes do with its rows."""
        if not self.is_typical.any():
            return replace(self, limit=None, atypical=None)
        return self.detections if self.atypical is None else self._typical

    @cached_property
    def _typical(self) -> "Points":
        return replace(self.take(self.is_typical), limit=None, atypical=None)

    @cached_property
    def mean_variance(self) -> Array:
        """Each axis's mean squared error bar."""
        return self.typical.mean(self.typical.variance)

    @cached_property
    def mean_slop_factor(self) -> Array:
        """Each axis's mean factor on the slop's variance, or 1 where all are zero."""
        if self.slop_factor is None:
            return np.ones(self.n_axes)
        factors = self.mean(self.slop_factor)
        return np.where(factors > 0, factors, 1.0)

    @cached_property
    def has_errors(self) -> Array:
        return np.asarray(self.variance.any(axis=1))

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The typical rows' weighted mean and covariance."""
        points = self.typical
        mean = points.mean(points.coords)
        offsets = points.coords - mean[:, None]
        return mean, np.einsum("in,jn->ij", offsets * points._shares, offsets)

    @cached_property
    def spread(self) -> Array:
        """Each axis's standard deviation, or a stand-in where its values are all equal."""
        # One very precise row would shrink a spread that was weighted by precision to nothing.
        points = self if self.precision is None else replace(self, precision=None)
        stand_in = np.where(self.mean_variance > 0, self.mean_variance, 1.0)
        varies = np.ptp(self.typical.coords, axis=1) > 0
        return np.sqrt(np.where(varies, points.moments[1].diagonal(), stand_in))

    @cached_property
    def unexplained(self) -> float:
        """The share of the output's variance that the best plane leaves."""
        covariance = self.moments[1]
        slopes = np.linalg.lstsq(covariance[:-1, :-1], covariance[:-1, -1], rcond=None)[0]
        return float(1 - slopes @ covariance[:-1, -1] / covariance[-1, -1])
