"""Which objects could be in the table: ranges of their measured values, or a function of those."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from astropy import units as u

from .._typing import Array
from .columns import name_rows, read_column, with_unit
from .rows import Rows

__all__ = ["Selection", "check_window", "read_function", "read_window"]

# A chance may exceed one by this much rounding.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Selection:
    # The axes that it depends on.
    axes: tuple[int, ...]
    # The (2, k, N) ends of each row's ranges, which may be infinite.
    window: Array | None = None
    # Or the chance of being in the table, given an array for each axis.
    function: Callable[[Sequence[Array]], Array] | None = None

    def take(self, rows: Any) -> "Selection":
        return self if self.window is None else replace(self, window=self.window[..., rows])


def read_window(rows: Rows, given: Any, names: tuple[str, ...], units: tuple) -> Array:
    """Return the ends of the ranges, for every row that was passed."""
    example = "{'y': (low, None)}"
    if not isinstance(given, Mapping):
        raise TypeError(f"selection must be a function, or map axes to ranges, as in {example}.")
    window = np.multiply.outer([-np.inf, np.inf], np.ones((len(names), rows.size)))
    for name, ends in given.items():
        if name not in names:
            raise ValueError(f"selection names {name!r}, but the axes are {list(names)}.")
        if isinstance(ends, str) or not (np.iterable(ends) and len(ends := [*ends]) == 2):
            raise ValueError(f"selection['{name}'] must be (low, high), as in {example}.")
        axis = names.index(name)
        for side, end in ((side, end) for side, end in enumerate(ends) if end is not None):
            title = f"The {('low', 'high')[side]} end of selection['{name}']"
            values, unit, _ = column = read_column(title, end)
            if unit is not None and not isinstance(unit, u.UnrecognizedUnit):
                if not unit.is_equivalent(wanted := units[axis] or u.dimensionless_unscaled):
                    raise u.UnitConversionError(
                        f"{title} is in '{unit}', but {name} is in '{wanted or 'no unit'}'."
                    )
                values = np.asarray(unit.to(wanted, values))
            # An infinite end is no cause to leave a row out.
            rows.add(title, column._replace(values=np.where(np.isinf(values), 0.0, values)))
            window[side, axis] = values.ravel()
    return window


def check_window(
    rows: Rows, window: Array, names: tuple[str, ...], values: Array, limit: Array | None
) -> Selection | None:
    """Return the selection of the fitted rows, or None if it excludes nothing."""
    sides = np.zeros(values.shape) if limit is None else limit
    for name, (low, high), own, side in zip(names, window.swapaxes(0, 1), values, sides):
        rows.refuse(
            low >= high, f"selection['{name}'] is empty", "Give (low, high), in that order."
        )
        # A limit needs some room between itself and the end that it points to.
        is_outside = np.choose(
            side.astype(int) + 1, [own >= high, (own < low) | (own > high), own <= low]
        )
        rows.refuse(
            is_outside,
            f"{name} lies outside its own selection",
            "Mask those rows, or correct the selection.",
        )
    window = window[..., ~rows.dropped]
    axes = np.flatnonzero(np.isfinite(window).any(axis=(0, 2))).tolist()
    return Selection(tuple(axes), window) if axes else None


def read_function(
    function: Callable, values: Array, detected: Array, rows: Array, units: tuple, is_nested: bool
) -> Selection | None:
    """Check a completeness function on the fitted rows, and find which axes it depends on."""
    chance = partial(_chance, function, units, is_nested)
    try:
        found = chance(values)
    # Written for plain numbers, in the data's units.
    except (u.UnitsError, TypeError) as first:
        chance = partial(_chance, function, (None,) * len(units), is_nested)
        try:
            found = chance(values)
        except u.UnitsError as second:
            raise TypeError(
                f"selection fails with the data's units ({first}) and without them ({second}). "
                "Have it take plain numbers first, as in y.to_value(unit)."
            ) from first
    if (is_odd := ~((found >= 0) & (found <= 1 + _ROUNDING))).any():
        raise ValueError(
            f"selection must return a chance from 0 to 1, but gives {found[is_odd][0]:g} in "
            f"{name_rows(rows[is_odd])}."
        )
    if (is_excluded := (found == 0) & detected).any():
        raise ValueError(
            f"The selection gives no chance of being in the table to {name_rows(rows[is_excluded])}"
            ". Mask those rows, or correct the selection."
        )
    some, axes = values[:, :: 1 + len(rows) // 200, None], []
    for axis, own in enumerate(values):
        steps = np.sinh(np.linspace(-4, 4, 81)) * (own.std() or abs(own[0]) or 1.0)
        trials = [*some[:axis], np.append(own.mean() + steps, own.min() / 100), *some[axis + 1 :]]
        if np.ptp(np.nan_to_num(chance(trials)), axis=1).any():
            axes.append(axis)
    return Selection(tuple(axes), function=chance) if axes else None


@np.errstate(all="ignore")
def _chance(function: Callable, units: tuple, is_nested: bool, values: Any) -> Array:
    """Call the user's function with flat columns, as the fitter was called."""
    arrays = np.broadcast_arrays(*values)
    *inputs, output = (with_unit(array.flatten(), unit) for array, unit in zip(arrays, units))
    found = function(tuple(inputs), output) if is_nested else function(*inputs, output)
    found = u.Quantity(found, u.one).value if isinstance(found, u.Quantity) else found
    if np.size(found) not in (1, arrays[0].size):
        raise ValueError(
            "selection must return one chance for each of the values that it is given, which are "
            "not only the table's. A limit for each row goes in {'y': (low, high)}."
        )
    return np.broadcast_to(np.asarray(found, float).ravel(), arrays[0].size).reshape(
        arrays[0].shape
    )
