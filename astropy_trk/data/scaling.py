"""Centre and rescale the data."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..likelihood.densities import split_normal_cumulants
from .dataset import Dataset
from .points import Points

__all__ = ["DataScaling", "choose_frame", "scaled_points"]


class DataScaling(NamedTuple):
    """Each axis's origin and unit. Units are powers of two, so rescaling rounds nothing."""

    centre: Array
    unit: Array


def choose_frame(data: Dataset, *, centred: bool) -> DataScaling:
    """Return a frame in which the data's spread is about one."""
    values = (
        data.values if data.limit is None and data.outlier is None else data.values[:, data.typical]
    )
    low, high = values.min(axis=1), values.max(axis=1)
    size = (high - low) / 4
    for stand_in in (data.plus, values, np.ones((len(values), 1))):
        if not size.all():
            size = np.where(size > 0, size, np.abs(stand_in).max(axis=1))
    centre = values.mean(axis=1) if centred else np.zeros(len(values))
    return DataScaling(centre, np.exp2(np.round(np.log2(size))))


def scaled_points(data: Dataset, frame: DataScaling) -> Points:
    """Return the fitted rows in the given frame."""
    shrink = 1 / frame.unit[:, None]
    shift = None
    if data.is_asymmetric:
        shift, variance = split_normal_cumulants(data.minus * shrink, data.plus * shrink)
    else:
        variance = data.plus * shrink
        variance *= variance
    coords = data.values - frame.centre[:, None]
    coords *= shrink
    return Points(
        coords,
        variance,
        {(i, j): c * np.sqrt(variance[i] * variance[j]) for (i, j), c in data.correlations.items()},
        shift,
        data.weights,
        data.limit,
        None if data.slop_factor is None else data.slop_factor**2,
        data.outlier,
    )
