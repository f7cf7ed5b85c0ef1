"""Turn any kind of column into float64 values, a unit and a mask."""

import sys
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u
from astropy.nddata import (
    InverseVariance,
    NDData,
    NDUncertainty,
    StdDevUncertainty,
    UnknownUncertainty,
)
from astropy.time import Time, TimeDelta
from astropy.utils.masked import Masked

from .._typing import Array

__all__ = ["Column", "difference_unit", "name_rows", "read_column", "read_difference", "with_unit"]

# The relative step that finds the slope of an equivalency, to about eight digits.
_STEP = 1e-4


class Column(NamedTuple):
    values: Array
    unit: Any
    mask: Array | None


def name_rows(rows: Array) -> str:
    """Return the first few of the given row numbers, for a message."""
    listed = ", ".join(map(str, rows[:5]))
    more = f" and {len(rows) - 5} more" if len(rows) > 5 else ""
    return f"row{'s' if len(rows) > 1 else ''} {listed}{more}"


def with_unit(values: Any, unit: Any) -> Any:
    """Return the values as a Quantity, or as they are if there is no unit."""
    return values if unit is None else u.Quantity(values, unit, subok=True)


def difference_unit(unit: Any) -> Any:
    """Return the unit of a difference between two values: mag for ABmag, dex for dex(Msun)."""
    return getattr(unit, "function_unit", unit)


def read_column(name: str, column: Any, *, widths: bool = False) -> Column:
    """Return a column's values in its own unit. They may share memory with it, so never write.

    Entries that are ``widths`` must share a unit, up to a factor.
    """
    if type(column) is np.ndarray and column.dtype == np.float64:
        return Column(column, None, None)
    if isinstance(column, TimeDelta):
        raise TypeError(f"{name} is a TimeDelta. Pass a Quantity, such as {name}.to('day').")
    if isinstance(column, Time):
        raise TypeError(
            f"{name} is a Time. Pass numbers or a Quantity, such as {name}.mjd or "
            f"({name} - {name}[0]).to('day')."
        )
    if isinstance(column, NDUncertainty):
        raise TypeError(f"{name} cannot be an uncertainty. Pass that as an error, such as y_err.")
    if isinstance(column, NDData):
        values, _, mask = read_column(name, column.data)
        if column.mask is not None:
            mask = np.broadcast_to(
                np.logical_or(column.mask, mask is not None and mask), values.shape
            )
        return Column(values, _plain(column.unit), mask)
    if isinstance(column, list | tuple) and not all(map(np.isscalar, column)):
        return _read_sequence(name, column, widths)
    if hasattr(column, "__dask_graph__"):
        # numpy's own conversion would drop the mask.
        column = column.compute()

    mask = None
    if isinstance(column, Masked):
        mask, column = column.mask, column.unmasked
    elif isinstance(column, np.ma.MaskedArray):
        mask = np.ma.getmaskarray(column)
    elif hasattr(getattr(column, "dtype", None), "na_value") and column.dtype.kind in "biuf":
        # pandas' nullable columns are its masked arrays.
        mask, column = np.asarray(column.isna()), column.to_numpy(float, na_value=np.nan)
    # A masked array can hide a Quantity, and a pandas Series can have a row labelled "unit".
    holder = column.data if type(column) is np.ma.MaskedArray else column
    unit = getattr(holder, "unit", None) if isinstance(holder, np.ndarray) else None
    values = np.asarray(column)
    if values.dtype.kind in "mM":
        raise TypeError(f"{name} holds dates or durations. Pass numbers or a Quantity, as in days.")
    if values.dtype.kind not in "biuf":
        values, mask = _read_entries(name, values, mask)
    values = values.astype(np.float64, copy=False)
    return Column(values, _plain(unit), mask if mask is not None and mask.any() else None)


def _read_entries(name: str, entries: Array, mask: Array | None) -> tuple[Array, Array]:
    """Read a column of Python objects one by one, or name the row that made it text."""
    missing = getattr(sys.modules.get("pandas"), "NA", np.ma.masked)
    mask = np.zeros(entries.shape, bool) if mask is None else mask.copy()
    values = np.full(entries.shape, np.nan)
    for row, entry in enumerate(entries.ravel().tolist() if entries.dtype.kind in "OSUT" else ()):
        mask.flat[row] |= entry is missing or entry is np.ma.masked
        try:
            values.flat[row] = np.nan if mask.flat[row] or entry is None else float(entry)
        except (TypeError, ValueError):
            raise TypeError(
                f"{name} must hold real numbers, but row {row} is {entry!r}. Correct or mask it, "
                "and convert the column to floats."
            ) from None
    if entries.dtype.kind != "O":
        raise TypeError(f"{name} must hold real numbers, but has dtype {entries.dtype}.")
    return values, mask


def _plain(unit: Any) -> Any:
    return None if unit is None or unit == u.dimensionless_unscaled else unit


def _read_sequence(name: str, entries: Any, widths: bool) -> Column:
    """Stack columns or Quantities, such as a (minus, plus) pair, keeping masks and units."""
    parts = [read_column(name, entry, widths=widths) for entry in entries]
    present = [part for part in parts if part.unit is not None or not np.all(part.mask)]
    unit = present[0].unit if present else None
    if any((part.unit is None) != (unit is None) for part in present):
        raise u.UnitsError(f"Some entries of {name} have a unit and others have none.")
    # None switches off the equivalencies that the user has enabled, which hold for values only.
    allowed: Any = None if widths else []
    try:
        converted = [
            p.values if p.unit is None or p.unit == unit else p.unit.to(unit, p.values, allowed)
            for p in parts
        ]
    except u.UnitsError as error:
        raise u.UnitConversionError(f"The entries of {name} differ in unit: {error}") from None
    try:
        values = np.stack(np.broadcast_arrays(*converted))
    except ValueError:
        raise ValueError(f"The entries of {name} have unequal lengths.") from None
    if all(part.mask is None for part in parts):
        return Column(values, unit, None)
    masks = [np.broadcast_to(False if p.mask is None else p.mask, values.shape[1:]) for p in parts]
    return Column(values, unit, np.stack(masks))


def read_difference(
    name: str, column: Any, unit: Any, owner: str, power: int = 1, at: Array | None = None
) -> Column:
    """Read a width, such as an error bar, in the unit of the axis ``owner``, to some power.

    A unit that converts only by an equivalency needs the axis's values, ``at``.
    """
    if isinstance(column, NDUncertainty) and power == 1:
        values, given, mask = _read_uncertainty(name, column)
    else:
        values, given, mask = read_column(name, column, widths=True)
    if given is None and unit is not None and isinstance(column, u.Quantity):
        # Most likely a relative error, which is not a number in the data's unit.
        given = u.dimensionless_unscaled
    if given is None or (power == 1 and (given is unit or given == unit)):
        return Column(values, unit, mask)
    if isinstance(unit, u.UnrecognizedUnit) or isinstance(given, u.UnrecognizedUnit):
        raise u.UnitConversionError(
            f"{name} is in '{given}' and {owner} in '{unit}', which astropy cannot compare. Set "
            "the columns' units to ones that it recognises."
        )
    if unit is None:
        raise u.UnitsError(
            f"{name} is in '{given}', but {owner} has no unit. Give both a unit, or neither."
        )
    wanted = difference_unit(unit) ** power
    if difference_unit(given).is_equivalent(wanted, equivalencies=None):
        # mag and dex run in opposite directions, but a width has none.
        return Column(values * abs(difference_unit(given).to(wanted)), unit, mask)
    linear = isinstance(unit, u.UnitBase) and isinstance(given, u.UnitBase)
    if at is not None and linear and unit.is_equivalent(given ** (1 / power), u.temperature()):
        return _through_equivalency(Column(values, given, mask), unit, power, at)
    raise u.UnitConversionError(
        f"{name} is in '{str(given) or 'no unit'}', which does not convert to '{wanted}', as "
        f"{owner} requires."
    )


@np.errstate(all="ignore")
def _through_equivalency(column: Column, unit: Any, power: int, at: Array) -> Column:
    """Convert widths by the slope of the conversion at each row, so that 1 K is 1 deg_C."""
    values, given, mask = column.values, column.unit ** (1 / power), column.mask
    centre = unit.to(given, at, u.temperature())
    # The narrowest width keeps the step from vanishing where a value is zero.
    narrowest = np.min(values[values > 0] ** (1 / power), initial=np.inf)
    step = _STEP * (np.abs(centre) + (narrowest if narrowest < np.inf else 1.0))
    above, below = (given.to(unit, centre + side * step, u.temperature()) for side in (1, -1))
    factor = np.abs((above - below) / (2 * step)) ** power
    if values.shape != at.shape and values.shape in ((2,), (2, 1)):
        # One (minus, plus) pair for all the rows.
        values = values.reshape(2, *[1] * at.ndim)
    elif values.size != 1 and values.shape not in (at.shape, (2, *at.shape)):
        # The caller refuses this shape, and explains why.
        return column
    converted = values * factor
    if mask is not None:
        mask = np.broadcast_to(mask.reshape(values.shape), converted.shape)
    return Column(converted, unit, mask)


def _read_uncertainty(name: str, uncertainty: NDUncertainty) -> Column:
    if isinstance(uncertainty, UnknownUncertainty):
        raise TypeError(
            f"{name} is an UnknownUncertainty. Make it a StdDevUncertainty, VarianceUncertainty "
            "or InverseVariance."
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        deviation = uncertainty.represent_as(StdDevUncertainty)
    # An inverse variance of zero is a weight of zero, which leaves the row out.
    ignored = isinstance(uncertainty, InverseVariance) and np.asarray(uncertainty.array == 0)
    values = np.ma.array(deviation.array, mask=np.ma.getmaskarray(uncertainty.array) | ignored)
    return read_column(name, values)._replace(unit=_plain(deviation.unit))
