"""Join the summaries of many fits, which may differ in columns and units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import MaskedColumn

from ..data.columns import read_column
from ..results.tables import column

__all__ = ["Cells", "cells_of", "one_line", "stack_cells"]

# A row, as each column's value and unit. A masked value is None.
Cells = dict[str, tuple[Any, Any]]


def one_line(text: str) -> str:
    """Return text that a FITS table can hold."""
    return " ".join(text.split()).encode("ascii", "backslashreplace").decode()


def cells_of(summary: Mapping[str, Any]) -> Cells:
    """Return columns of one row as plain values, which are far quicker to send and to stack."""
    cells = {}
    for name, values in summary.items():
        values = np.asanyarray(values)
        if values.dtype.kind == "f":
            numbers, unit, mask = read_column(name, values)
            cells[name] = (numbers.item() if mask is None else None, unit)
        else:
            cells[name] = (values.tolist()[0], None)
    return cells


def _sparse_column(values: Sequence[Any], unit: Any = None) -> Any:
    """Return a column that is masked where a value is None."""
    present = [value for value in values if value is not None]
    if not present or any(isinstance(value, float) for value in present):
        return column([np.nan if value is None else value for value in values], unit)
    if len(present) == len(values):
        return np.array(values)
    blank = type(present[0])()
    filled = [blank if value is None else value for value in values]
    return MaskedColumn(filled, mask=[value is None for value in values])


def stack_cells(rows: Sequence[Cells]) -> dict[str, Any]:
    """Return columns in the first unit seen. Units that do not convert get further columns."""
    variants: dict[str, list[tuple[Any, list[Any]]]] = {}
    for index, row in enumerate(rows):
        for name, (value, unit) in row.items():
            known = variants.setdefault(name, [])
            match = next((pair for pair in known if _converts(unit, pair[0])), None)
            if match is None:
                known.append(match := (unit, [None] * len(rows)))
            same = value is None or unit == match[0]
            match[1][index] = value if same else float(unit.to(match[0], value))
    return {
        name if number == 1 else f"{name}_unit{number}": _sparse_column(values, unit)
        for name, known in variants.items()
        for number, (unit, values) in enumerate(known, 1)
    }


def _converts(unit: Any, target: Any) -> bool:
    """Whether a factor converts them, so that a standard deviation converts like its value."""
    if unit is None or target is None:
        return unit is target
    linear = not (isinstance(unit, u.FunctionUnitBase) or isinstance(target, u.FunctionUnitBase))
    # mag and dex are related by a negative factor.
    return unit == target or (linear and unit.is_equivalent(target, None) and unit.to(target) > 0)
