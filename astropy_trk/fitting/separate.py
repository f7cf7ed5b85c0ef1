"""The ``separate`` keyword: which parameters each group has its own of."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset
from ..modeling.function import ModelFunction
from ..parameters.blocks import SlopBlock
from ..parameters.groups import GroupedBlock, GroupedSlop, group_name
from ..parameters.parameter_set import Block, Parameter

__all__ = ["Separate", "read_separate"]

# The covariance of this many parameters takes 130 MB, and a fit holds several such matrices.
MAX_SEPARATE = 4_000


class Separate(NamedTuple):
    labels: tuple[Any, ...]
    # Those that were named, and the parameters that are tied to them.
    varying: frozenset[str]
    # Which of the model's free parameters they are, or None without groups.
    in_curve: Array | None

    def names(self, name: str) -> list[str]:
        """Return what a parameter is called in the result, once a group if it is separate."""
        return (
            [group_name(name, label) for label in self.labels] if name in self.varying else [name]
        )

    def spread(self, by_name: Any) -> Any:
        """Apply what a mapping says of a parameter to each group's, unless it names that too."""
        if not isinstance(by_name, Mapping):
            return by_name
        whole = {own: value for name, value in by_name.items() for own in self.names(name)}
        return whole | {name: by_name[name] for name in by_name if name not in self.varying}

    def repeated(self, values: Array) -> Array:
        """Return the values of the free parameters, once a group for those that are separate."""
        if self.in_curve is None:
            return values
        return values.repeat(np.where(self.in_curve, len(self.labels), 1))

    def block(self, block: Block) -> Block:
        """Return the curve's or the slop's block for all the groups."""
        if self.in_curve is None:
            return block
        if not isinstance(block, SlopBlock):
            return GroupedBlock(block, self.in_curve, self.varying, self.labels)
        axes = [axis for axis, p in zip(block.axes, block.parameters) if p.name in self.varying]
        separate = np.isin(np.arange(len(block.fitted)), axes)
        return GroupedSlop(block, separate, self.varying, self.labels) if axes else block


def read_separate(
    names: Sequence[str], data: Dataset, function: ModelFunction, named: Sequence[Parameter]
) -> Separate:
    """Check the names against the fit's ``named`` parameters, and the groups against the names."""
    if data.groups is None:
        if names:
            raise ValueError("separate needs groups, which gives each row a label.")
        return Separate((), frozenset(), None)
    choices = [p.name for p in named if p.state == "free" and p.block in ("curve", "slop")]
    for name in names:
        if name.startswith("slop_") and any(
            c.endswith("_minus") for c in choices[len(function.free) :]
        ):
            raise ValueError("separate cannot name a slop, if slop='asymmetric'.")
        if name not in choices:
            is_held = any(p.name == name and p.state != "free" for p in named)
            state = "is fixed or tied" if is_held else "is not a parameter or slop of this fit"
            raise ValueError(f"separate names '{name}', which {state}. The choices are {choices}.")
    labels = data.groups.names
    if len(labels) * max(len(names), 1) > MAX_SEPARATE:
        raise ValueError(
            f"There are {len(labels):,} groups, with {len(names)} separate parameters. The limit "
            f"is {MAX_SEPARATE:,} for groups times those parameters."
        )
    in_curve = np.isin(np.array(function.names)[function.free], names)
    _check_rows(data, names, int(in_curve.sum()))
    first, other = function.trials[[0, -1]]
    values = function.complete(np.array([other, np.where(in_curve, first, other)]))
    tied = [function.names[i] for i in function.tied if values[i, 0] != values[i, 1]]
    return Separate(labels, frozenset([*names, *tied]), in_curve)


def _check_rows(data: Dataset, names: Sequence[str], in_curve: int) -> None:
    assert data.groups is not None
    index = data.groups.index
    counts, bare = (np.bincount(index, rows) for rows in (data.detected, ~data.rows_with_errors))
    is_short = (counts == 0) & bool(names)
    if len(names) > in_curve:
        # Such a group's curve passes through every row, which leaves nothing to measure them by.
        is_short |= (counts <= in_curve) & (bare > 0)
    if is_short.any():
        number = int(is_short.argmax())
        raise ValueError(
            f"The group {data.groups.names[number]!r} has {counts[number]:.0f} rows that are not "
            f"limits, which cannot determine its own {', '.join(names)}. Merge it with another, "
            "or mask it."
        )
