"""Units, quantities and tables as trees of plain values, and back.

asdf-astropy has forms of its own for these, but cannot store magnitudes or dex.
"""

from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import MaskedColumn, QTable, Table
from astropy.utils.masked import Masked

from ..data.columns import with_unit

__all__ = ["pack", "pack_unit", "unpack", "unpack_unit"]


def pack_unit(unit: Any) -> Any:
    """Return a unit's name, with the definitions of any units in it that the user made."""
    if unit is None:
        return None
    bases = getattr(getattr(unit, "physical_unit", unit), "bases", ())
    made = [base for base in bases if u.Unit(base.name, parse_strict="silent") != base]
    # astropy's own text rounds a scale to six digits.
    scale = float(getattr(unit, "scale", 1.0))
    name = (unit if scale == 1 else u.CompositeUnit(1, unit.bases, unit.powers)).to_string()
    if not made and scale == 1:
        return name
    defined = [
        [b.name, None if isinstance(b, u.IrreducibleUnit) else pack_unit(b.represents)]
        for b in made
    ]
    return {"name": name, "scale": scale, "defined": defined}


_MADE: dict[str, Any] = {}


def unpack_unit(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree if tree is None else u.Unit(tree, parse_strict="silent")
    made = []
    for name, meaning in tree["defined"]:
        # Two units that are defined apart never convert, so each is defined once.
        if isinstance(u.Unit(name, parse_strict="silent"), u.UnrecognizedUnit):
            key = repr((name, meaning))
            made.append(
                _MADE.setdefault(key, _MADE.get(key) or u.def_unit(name, unpack_unit(meaning)))
            )
    with u.add_enabled_units(made):
        unit = u.Unit(tree["name"])
    return unit if tree["scale"] == 1 else u.Unit(tree["scale"] * unit)


def pack(value: Any) -> Any:
    """Return numbers, text, arrays, lists and mappings, each marked with what it stood for."""
    if isinstance(value, Table):
        columns = [[name, pack(column)] for name, column in value.columns.items()]
        return {"is": type(value).__name__, "columns": columns, "meta": dict(value.meta)}
    if isinstance(value, u.UnitBase | u.FunctionUnitBase):
        return {"is": "unit", "unit": pack_unit(value)}
    if isinstance(value, Masked | np.ma.MaskedArray):
        plain = value.unmasked if isinstance(value, Masked) else np.asarray(value)
        return {"is": "masked", "value": pack(plain), "mask": pack(np.array(value.mask))}
    if isinstance(value, u.Quantity):
        return {"is": "quantity", "value": pack(value.value), "unit": pack_unit(value.unit)}
    if isinstance(value, np.ndarray | np.generic):
        # ASDF would store the whole of an array that this is a view of.
        return np.array(value, order="C") if value.ndim else value.item()
    if isinstance(value, dict):
        return {"is": "mapping", "items": [[pack(key), pack(item)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"is": "tuple", "items": [*map(pack, value)]}
    return [*map(pack, value)] if isinstance(value, list) else value


def unpack(tree: Any) -> Any:
    """Return a value that shares no memory with the tree."""
    if isinstance(tree, list):
        return [*map(unpack, tree)]
    if not isinstance(tree, dict):
        return np.array(tree) if hasattr(tree, "shape") else tree
    if (kind := tree["is"]) in ("Table", "QTable"):
        columns = {name: unpack(column) for name, column in tree["columns"]}
        return (Table if kind == "Table" else QTable)(columns, meta=dict(tree["meta"]))
    if kind == "masked":
        value, mask = unpack(tree["value"]), unpack(tree["mask"])
        return (
            Masked(value, mask=mask)
            if isinstance(value, u.Quantity)
            else MaskedColumn(value, mask=mask)
        )
    if kind == "quantity":
        return with_unit(unpack(tree["value"]), unpack_unit(tree["unit"]))
    if kind == "unit":
        return unpack_unit(tree["unit"])
    items = unpack(tree["items"])
    return dict(items) if kind == "mapping" else tuple(items)
