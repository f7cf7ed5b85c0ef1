"""Centre and rescale the data."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._typing import Array
from .points import Points
from .split_normal import split_cumulants

if TYPE_CHECKING:
    from .dataset import Dataset

__all__ = ["DataScaling", "choose_scaling", "uninformative_rows"]

# An error bar this many times the usual one may be a placeholder, such as 99.
_UNUSUAL_ERROR = 10.0


class DataScaling(NamedTuple):
    """Each axis's origin and unit. Units are powers of two, so rescaling rounds nothing."""

    centre: Array
    unit: Array

    def points(
        self, data: "Dataset", atypical: Array | None = None, precision: Array | None = None
    ) -> Points:
        """Return the fitted rows, centred and rescaled."""
        shrink, shift = 1 / self.unit[:, None], None
        if data.is_asymmetric:
            shift, variance = split_cumulants(data.minus * shrink, data.plus * shrink)
        else:
            variance = data.plus * shrink
            variance *= variance
        coords = data.values - self.centre[:, None]
        coords *= shrink
        cross = {
            (i, j): correlation * np.sqrt(variance[i] * variance[j])
            for (i, j), correlation in data.correlations.items()
        }
        factors = None if data.slop_factor is None else data.slop_factor**2
        window = data.selection.window if data.selection else None
        window = None if window is None else (window - self.centre[:, None]) * shrink
        return Points(
            coords,
            variance,
            cross,
            shift,
            data.weights,
            data.limit,
            factors,
            atypical,
            precision,
            window=window,
        )

    def restore(self, coords: Array) -> Array:
        """Return (k, N) coordinates in the data's own units."""
        return self.centre[:, None] + self.unit[:, None] * coords


def choose_scaling(
    data: "Dataset", typical: Array, precision: Array | None, *, centred: bool
) -> DataScaling:
    """Return a scaling in which the spread of the ``typical`` rows is about one."""
    rows = slice(None) if typical.all() else typical
    values = data.values[:, rows]
    size = np.ptp(values, axis=1) / 4
    for stand_in in (data.plus, values, np.ones((len(values), 1))):
        if not size.all():
            size = np.where(size > 0, size, np.abs(stand_in).max(axis=1))
    centre = np.zeros(len(values))
    if centred and precision is None:
        centre = values.mean(axis=1)
    elif centred and precision is not None:
        centre = np.average(values, axis=1, weights=precision[rows])
    return DataScaling(centre, np.exp2(np.round(np.log2(size))))


def uninformative_rows(data: "Dataset") -> Array | None:
    """Mark the rows whose error bar, on some axis, is wider than all the ordinary rows' range."""
    errors = np.minimum(data.minus, data.plus) if data.is_asymmetric else data.plus
    found = np.zeros(len(data), bool)
    for axis in np.flatnonzero(errors.max(axis=1) > _UNUSUAL_ERROR * errors.min(axis=1)):
        usual = errors[axis] <= _UNUSUAL_ERROR * np.quantile(errors[axis], 0.25)
        found |= ~usual & (errors[axis] > np.ptp(data.values[axis, usual]))
    return found if found.any() and (data.detected & ~found).sum() > len(errors) else None
