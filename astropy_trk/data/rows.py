"""Gather a fit's data arguments row by row, and decide which rows survive."""

import math
import warnings
from typing import Any

import numpy as np
from astropy import units as u
from astropy.modeling.fitting import NonFiniteValueError

from .._typing import Array
from ..exceptions import FitWarning
from .columns import Column, name_rows, read_column

__all__ = ["Rows", "read_number"]


class Rows:
    """Collects arguments as flat arrays, and decides which rows survive."""

    def __init__(self, shape: tuple[int, ...], output: str) -> None:
        self.shape, self.output, self.size = shape, output, math.prod(shape)
        self.dropped = np.zeros(self.size, bool)
        self.columns: list[tuple[str, Array]] = []

    def add(self, name: str, column: Column, *, scalar: bool = True, optional: Any = None) -> Array:
        """Flatten a column. In ``optional`` rows, such as limits, a missing value is zero."""
        values, _, mask = column
        if values.shape != self.shape and not (scalar and values.size == 1):
            raise ValueError(
                f"{name} has shape {values.shape}, but {self.output} has shape {self.shape}. "
                f"They must have equal lengths.{self._hint(name, values.shape) if scalar else ''}"
            )
        values = values.ravel() if values.size == self.size else np.full(self.size, values.item())
        if mask is not None:
            mask = np.broadcast_to(mask.ravel(), self.size)
            values = np.where(mask, np.nan, values)
            self.dropped |= mask if optional is None else mask & ~optional
        if optional is not None:
            values = np.where(optional & np.isnan(values), 0.0, values)
        self.columns.append((name, values))
        return values

    def _hint(self, name: str, shape: tuple[int, ...]) -> str:
        if shape == (*self.shape, 2):
            return " Asymmetric errors are (minus, plus), so transpose them."
        if len(shape) > len(self.shape) and math.prod(shape) % self.size == 0 and shape[0] != 2:
            return (
                f" parallel_fit_dask hands every fit the whole of {name}: give one that all the "
                "fits share, or use fit_many."
            )
        if math.prod(shape) > self.size:
            return (
                " If a wrapper such as FittingWithOutlierRemoval is dropping rows, it cuts only "
                f"the data and `weights`: give {name} as a scalar, pass errors on {self.output} as "
                "weights=1/error, or use tails=4 in place of clipping."
            )
        return ""

    def drop_non_finite(self, allowed: bool) -> None:
        found = np.zeros(self.size, bool)
        for name, values in self.columns:
            finite = np.isfinite(values)
            if finite.all():
                continue
            bad = ~finite & ~self.dropped
            if bad.any() and not allowed:
                raise NonFiniteValueError(
                    f"{name} is NaN or infinite in {name_rows(np.flatnonzero(bad))}. Mask or "
                    "remove those rows, or pass filter_non_finite=True."
                )
            found |= bad
        if found.any():
            message = f"Left out non-finite input in {name_rows(np.flatnonzero(found))}."
            warnings.warn(FitWarning(message, "non-finite"), stacklevel=4)
            self.dropped |= found

    def refuse(self, bad: Array, problem: str, remedy: str) -> None:
        if bad.any() and (rows := np.flatnonzero(bad & ~self.dropped)).size:
            raise ValueError(f"{problem} in {name_rows(rows)}. {remedy}")


def read_number(rows: Rows, name: str, argument: Any) -> Array | None:
    if argument is None:
        return None
    column = read_column(name, argument)
    if column.unit is not None and name != "point_weights":
        if not column.unit.is_equivalent(u.dimensionless_unscaled):
            raise u.UnitsError(f"{name} must be dimensionless, but is in '{column.unit}'.")
        column = column._replace(values=column.unit.to(u.dimensionless_unscaled, column.values))
    return rows.add(name, column)
