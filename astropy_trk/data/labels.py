"""Columns that sort the rows into groups."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.utils.masked import Masked

from .._typing import Array
from .columns import Column
from .rows import Rows

__all__ = ["Labels", "read_labels"]


@dataclass(frozen=True, eq=False)
class Labels:
    """The distinct labels, in order, and each row's position among them."""

    names: tuple[Any, ...]
    index: Array

    def take(self, rows: Any) -> "Labels":
        """Return those of some rows. A label that none of them has is dropped."""
        present, index = np.unique(self.index[rows].astype(int), return_inverse=True)
        return Labels(tuple(self.names[number] for number in present), index)

    def members(self) -> list[Array]:
        """Return the rows of each label."""
        order = np.argsort(self.index, kind="stable")
        ends = np.bincount(self.index).cumsum().tolist()
        return [order[first:end] for first, end in zip([0, *ends], ends)]

    def position(self, label: Any) -> int:
        if np.ndim(label):
            raise TypeError("Give one group's label at a time, and not an array of them.")
        for candidates in (self.names, [*map(str, self.names)]):
            if label in candidates:
                return candidates.index(label)
        raise KeyError(f"There is no group {label!r}. The choices are {list(self.names)}.")


def read_labels(rows: Rows, name: str, column: Any) -> Labels:
    """Read a label a row. The index is NaN where one is missing, until such rows are left out."""
    if isinstance(column, str) or np.ndim(column) == 0:
        raise TypeError(f"{name} must have a label for each row, as table['host'] does.")
    mask = column.mask if isinstance(column, Masked | np.ma.MaskedArray) else False
    # numpy would turn a list's numbers into text, if any entry were text.
    entries = np.asarray(
        getattr(column, "unmasked", column), object if isinstance(column, list | tuple) else None
    )
    mask = np.broadcast_to(mask, entries.shape).flatten()
    if entries.dtype.kind == "O":
        missing = getattr(sys.modules.get("pandas"), "NA", np.ma.masked)
        distinct = entries.ravel().tolist()
        mask |= [entry is missing or entry is np.ma.masked for entry in distinct]
        distinct, index = (
            [None if gone else e for e, gone in zip(distinct, mask)],
            np.arange(entries.size),
        )
    else:
        found, index = np.unique(entries.ravel(), return_inverse=True)
        distinct = found.tolist()
    cleaned = [_clean(name, entry) for entry in distinct]
    names = sorted(set(cleaned) - {None}, key=lambda label: (isinstance(label, str), label))
    if len(set(map(str, names))) < len(names):
        raise ValueError(f"{name} has the same label as both text and a number. Use one of them.")
    places = {label: float(place) for place, label in enumerate(names)}
    codes = np.array([places.get(label, np.nan) for label in cleaned])[index]
    column = Column(codes.reshape(entries.shape), None, mask if mask.any() else None)
    codes = rows.add(name, column, scalar=False)
    if "" in places:
        rows.refuse(codes == places[""], f"{name} is blank", "Give it a label, or mask it.")
    return Labels(tuple(names), codes)


def _clean(name: str, label: Any) -> Any:
    """Return plain text or a number, or None for a label that is missing."""
    label = label.item() if isinstance(label, np.generic) else label
    label = label.decode() if isinstance(label, bytes) else label
    if isinstance(label, str):
        # Tables of fixed width pad their text.
        return label.strip()
    if isinstance(label, float):
        return int(label) if label.is_integer() else label if np.isfinite(label) else None
    if label is None or isinstance(label, int):
        return label
    raise TypeError(f"{name} must hold text, integers or booleans, not {label!r}.")
