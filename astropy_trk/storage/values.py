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

# Users' own units, by name and meaning. Two that are defined apart never convert.
_MADE: dict[tuple[str, Any], Any] = {}


def pack_unit(unit: Any) -> Any:
    """Return a unit's name, or its parts if the name would not bring it back exactly."""
    if unit is None or isinstance(unit, u.UnrecognizedUnit):
        return unit and unit.name
    if isinstance(unit, u.FunctionUnitBase):
        return {"function": unit.function_unit.to_string(), "of": pack_unit(unit.physical_unit)}
    # astropy's own text rounds a scale to six digits.
    if unit.scale == 1 and all(vars(u).get(base.name) is base for base in unit.bases):
        return unit.to_string()
    if isinstance(unit, u.NamedUnit):
        meaning = None if isinstance(unit, u.IrreducibleUnit) else unit.represents
        _MADE[unit.name, meaning] = unit
        return {"name": unit.name, "represents": pack_unit(meaning)}
    bases, powers = [*map(pack_unit, unit.bases)], [*map(float, unit.powers)]
    return {"scale": float(unit.scale), "bases": bases, "powers": powers}


def unpack_unit(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree if tree is None else u.Unit(tree, parse_strict="silent")
    if "function" in tree:
        return u.Unit(tree["function"])(unpack_unit(tree["of"]))
    if "bases" in tree:
        return u.CompositeUnit(tree["scale"], [*map(unpack_unit, tree["bases"])], tree["powers"])
    known = u.get_current_unit_registry().registry.get(tree["name"])
    if known is not None and pack_unit(known) == tree:
        return known
    key = tree["name"], unpack_unit(tree["represents"])
    return _MADE.setdefault(key, u.def_unit(*key))


def pack(value: Any) -> Any:
    """Return numbers, text, arrays, lists and mappings. The key "is" marks what else one was."""
    if isinstance(value, Table):
        columns = [{"name": name, "values": pack(own)} for name, own in value.columns.items()]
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
        is_block = value.ndim and value.dtype != object
        return np.array(value, order="C") if is_block else pack(value.tolist())
    if isinstance(value, int) and abs(value) >= 2**63:
        return {"is": "integer", "digits": str(value)}
    if isinstance(value, dict) or hasattr(value, "_asdict"):
        items = (value if isinstance(value, dict) else value._asdict()).items()
        if all(type(key) is str and key.isidentifier() and key != "is" for key, _ in items):
            return {key: pack(item) for key, item in items}
        return {"is": "mapping", "items": [[pack(key), pack(item)] for key, item in items]}
    if isinstance(value, tuple):
        return {"is": "tuple", "items": [*map(pack, value)]}
    return [*map(pack, value)] if isinstance(value, list) else value


def unpack(tree: Any) -> Any:
    """Return a value that shares no memory with the tree."""
    if isinstance(tree, list):
        return [*map(unpack, tree)]
    if not isinstance(tree, dict):
        return tree.astype(tree.dtype.newbyteorder("=")) if isinstance(tree, np.ndarray) else tree
    if (kind := tree.get("is")) is None:
        return {key: unpack(item) for key, item in tree.items()}
    if kind in ("Table", "QTable"):
        columns = {own["name"]: unpack(own["values"]) for own in tree["columns"]}
        return (Table if kind == "Table" else QTable)(columns, meta=dict(tree["meta"]))
    if kind == "masked":
        value, mask = unpack(tree["value"]), unpack(tree["mask"])
        if mask is True:
            return np.ma.masked
        return (Masked if isinstance(value, u.Quantity) else MaskedColumn)(value, mask=mask)
    if kind == "quantity":
        return with_unit(unpack(tree["value"]), unpack_unit(tree["unit"]))
    if kind == "unit":
        return unpack_unit(tree["unit"])
    if kind == "integer":
        return int(tree["digits"])
    return {"mapping": dict, "tuple": tuple}[kind](unpack(tree["items"]))
