"""Blocks in which each group of rows has coordinates of its own."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from .._typing import Array
from ..modeling.groups import group_places
from .parameter_set import Block, Parts

__all__ = ["GroupedBlock", "GroupedSlop", "group_name"]


def group_name(name: str, label: Any) -> str:
    return f"{name}[{label}]"


class GroupedBlock(Block):
    """A block, with a run of one a group in place of each ``separate`` coordinate.

    The named parameters that are ``varying`` get a name a group, such as ``offset[HIRES]``.
    """

    def __init__(
        self, block: Block, separate: Array, varying: Collection[str], labels: Sequence[Any]
    ) -> None:
        self.block, self.separate = block, separate
        self._varies = [parameter.name in varying for parameter in block.parameters]
        # For each of its own names, the block's name and the group.
        self.origins: dict[str, tuple[str, int]] = {}
        named = []
        for parameter, varies in zip(block.parameters, self._varies):
            names = (
                [group_name(parameter.name, label) for label in labels]
                if varies
                else [parameter.name]
            )
            self.origins |= {name: (parameter.name, number) for number, name in enumerate(names)}
            named += [parameter._replace(name=name, group=n) for n, name in enumerate(names)]
        start, lower, upper, free, step = block.table.repeat(np.where(separate, len(labels), 1), 1)
        super().__init__(block.name, start, lower, upper, free, step, named)
        self.places = group_places(separate, len(labels))

    def part(self, number: int) -> tuple[Block, Array]:
        return self.block, self.places[number]

    def values(self, parts: Parts) -> list[Array]:
        whole, count = parts[self.name], len(self.places)
        own = whole[:, self.places].reshape(len(whole) * count, -1)
        rows = [row.reshape(-1, count).T for row in self.block.values({self.name: own})]
        return [
            one for row, varies in zip(rows, self._varies) for one in row[: None if varies else 1]
        ]

    def log_default_prior(self, parts: Parts) -> Any:
        """It is a sum over the coordinates, in which a shared one counts once."""
        own = parts[self.name][:, self.places]
        each = self.block.log_default_prior({self.name: own.reshape(-1, own.shape[2])})
        if not np.ndim(each):
            return 0.0
        held = np.where(self.separate, self.table[0, self.places[0]], own[:, 0])
        shared = self.block.log_default_prior({self.name: held})
        return each.reshape(len(own), -1).sum(axis=1) - (len(self.places) - 1) * shared

    def locate(self, name: str, values: Array) -> tuple[int, Array] | None:
        own, number = self.origins[name]
        found = self.block.locate(own, values)
        return found and (int(self.places[number, found[0]]), found[1])


class GroupedSlop(GroupedBlock):
    def log_default_prior(self, parts: Parts) -> Any:
        """Flat in each width."""
        return -0.5 * np.log(parts["slop"][:, self.table[3] > 0]).sum(axis=1)
