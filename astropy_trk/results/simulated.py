"""Simulated data as a table."""

from typing import Any

import numpy as np
from astropy.table import QTable

from .._typing import Array
from ..data.dataset import Dataset
from ..data.logarithms import LN10
from .tables import make_table, row_column

__all__ = ["simulated_table"]


def simulated_table(data: Dataset, statistic: str) -> QTable:
    """Return a row for each of the user's, with columns named as the fitters' arguments are."""
    given, columns = data.as_given, {}
    values = [data.in_given_units(axis, own) for axis, own in enumerate(data.values)]
    for name, own, unit in zip(data.names, values, given.units):
        columns[name] = row_column(data, own, unit)
    for axis in np.flatnonzero(data.has_errors).tolist():
        for ending, bars in _bars(data, axis, values[axis]).items():
            columns[f"{data.names[axis]}_err{ending}"] = row_column(
                data, bars, given.width_units[axis]
            )
    for (i, j), correlation in data.correlations.items():
        columns[f"{data.names[i]}{data.names[j]}_corr"] = row_column(data, correlation)
    for name, sides in zip(data.names, () if data.limit is None else data.limit):
        for kind, side in (("upper", 1), ("lower", -1)):
            if (sides == side).any():
                columns[f"{name}_{kind}_limit"] = row_column(data, sides == side)
    if data.groups is not None:
        columns["groups"] = row_column(data, np.array(data.groups.names)[data.groups.index])
    return make_table(columns, statistic)


def _bars(data: Dataset, axis: int, values: Array) -> dict[str, Any]:
    """Return each row's own error bars, in linear units, by the ending of their column's name."""
    minus, plus = data.minus[axis], data.plus[axis]
    if data.shared is not None and axis in data.shared.matrices:
        minus = plus = np.sqrt(np.maximum(plus**2 - data.shared.matrices[axis].diagonal(), 0.0))
    is_even = np.array_equal(minus, plus)
    if axis in data.log_axes:
        by_ends = (-np.expm1(-LN10 * minus), np.expm1(LN10 * plus))
        minus, plus = values * np.where(minus == plus, LN10 * plus, by_ends)
    return {"": plus} if is_even else {"_minus": minus, "_plus": plus}
