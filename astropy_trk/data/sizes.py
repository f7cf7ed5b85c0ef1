"""Refuse numbers whose squares double precision cannot hold."""

from collections.abc import Sequence

import numpy as np

from .._typing import Array
from .columns import name_rows

__all__ = ["check_sizes"]

# A variance is a square, and floats end at 1e308. This leaves room for sums and for the powers of
# a slope, and is still beyond the volume of the universe in cubic centimetres.
_LIMIT = 1e100
_RANGE = f"{1 / _LIMIT:g} to {_LIMIT:g}"


def check_sizes(
    names: Sequence[str], error_names: Sequence[str], values: Array, bars: list[Array], used: Array
) -> None:
    """Check the (k, N) values and each side's error bars, of the rows that are ``used``."""
    sizes = np.maximum(values.max(axis=1), -values.min(axis=1)).tolist()
    for name, size, column in zip(names, sizes, values):
        if size and not 1 / _LIMIT <= size <= _LIMIT:
            row = np.flatnonzero(used)[np.abs(column).argmax()]
            raise ValueError(
                f"The largest {name}, in row {row}, has size {size:g}, but must be from {_RANGE}. "
                "Mask any placeholder, or use another unit."
            )
    for name, size in zip(names, sizes[:-1]):
        if size and sizes[-1] and not 1 / _LIMIT <= sizes[-1] / size <= _LIMIT:
            raise ValueError(
                f"{names[-1]} and {name} differ in size by more than a factor of {_LIMIT:g}. Use "
                "other units."
            )
    for side in bars:
        for name, size, errors, largest in zip(error_names, sizes, side, side.max(axis=1).tolist()):
            low, high = max(size, 1.0) / _LIMIT, min(size or 1.0, 1.0) * _LIMIT
            if largest == 0 or (largest <= high and errors.min() >= low):
                continue
            if (bad := (errors > high) | ((errors > 0) & (errors < low))).any():
                raise ValueError(
                    f"{name} gives an error bar of {errors[bad][0]:g} in "
                    f"{name_rows(np.flatnonzero(used)[bad])}, but for these data it must be from "
                    f"{low:.0e} to {high:.0e}. Mask any placeholder, or use another unit."
                )
