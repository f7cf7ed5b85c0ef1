"""Everything that a fit can vary, as named blocks of one vector."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array

__all__ = ["Block", "Parameter", "ParameterSet", "Parts"]

# Each block's (K, size) coordinates, by its name.
Parts = Mapping[str, Array]


class Parameter(NamedTuple):
    """A quantity that a result names."""

    name: str
    unit: Any
    # "free", "fixed", "tied", or "derived" for one that the free ones determine.
    state: str
    block: str
    # The group of rows whose coordinates determine it. The first stands for all.
    group: int = 0


class Block:
    """Coordinates that belong together, and the named parameters that follow from them.

    The coordinates are those that suit the optimiser, such as a slop's variance in rescaled
    units. ``max_step`` is a large move in each.
    """

    def __init__(
        self,
        name: str,
        start: Any,
        lower: Any = -np.inf,
        upper: Any = np.inf,
        free: Any = True,
        max_step: Any = 1.0,
        parameters: Sequence[Parameter] = (),
    ) -> None:
        self.name, self.parameters = name, list(parameters)
        self.table = np.empty((5, len(start)))
        for row, value in zip(self.table, (start, lower, upper, free, max_step)):
            row[:] = value
        # Which of the coordinates each group of rows sees. One row stands for all.
        self.places = np.arange(len(start))[None]

    def part(self, number: int) -> tuple["Block", Array]:
        """Return the block that one group of rows sees, and its places in this one."""
        return self, self.places[0]

    def values(self, parts: Parts) -> list[Array]:
        """Return each named parameter's (K,) values, in the user's units."""
        return []

    def locate(self, name: str, values: Array) -> tuple[int, Array] | None:
        """Return the one coordinate that sets a parameter, if any does, and its values there."""
        return None

    def log_default_prior(self, parts: Parts) -> Any:
        """Return the sampler's prior where the user gave none, per unit of each coordinate."""
        return 0.0


class ParameterSet:
    """Blocks laid end to end. ``parameters["slop"]`` is a block's slice, empty if it is absent."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = {block.name: block for block in blocks}
        self.start, self.lower, self.upper, free, self.max_step = np.concatenate(
            [block.table for block in blocks], axis=1
        )
        self.free, self._slices, self.size = free > 0, {}, 0
        self._parts: dict[tuple[Block, ...], ParameterSet] = {}
        for block in blocks:
            self._slices[block.name] = slice(self.size, self.size + block.table.shape[1])
            self.size += block.table.shape[1]

    def __getitem__(self, block: str) -> slice:
        return self._slices.get(block, slice(0, 0))

    def __contains__(self, block: str) -> bool:
        return block in self._slices

    def with_block(self, block: Block) -> "ParameterSet":
        """Return the set with one more block, or with that of the same name replaced."""
        return ParameterSet(list((self.blocks | {block.name: block}).values()))

    def part(self, number: int) -> tuple["ParameterSet", Array]:
        """Return the set that one group of rows sees, and its places in this one's vectors."""
        blocks, places = zip(*(block.part(number) for block in self.blocks.values()))
        if blocks not in self._parts:
            self._parts[blocks] = ParameterSet(blocks)
        moved = [own + part.start for own, part in zip(places, self._slices.values())]
        return self._parts[blocks], np.concatenate(moved)

    def places(self, *blocks: str, count: int = 1) -> Array:
        """Return some blocks' (groups, size) places, which may be one row if the groups share them.

        There are at least ``count`` rows. A group that has fewer than another is padded with -1.
        """
        tables = [(self.blocks[name].places, self[name].start) for name in blocks if name in self]
        count = max(count, *(len(own) for own, _ in tables))
        moved = [np.where(own < 0, -1, own + start) for own, start in tables]
        return np.hstack([own if len(own) == count else own.repeat(count, 0) for own in moved])

    def mask(self, *blocks: str) -> Array:
        """Return a boolean vector that is true in the given blocks."""
        mask = np.zeros(self.size, bool)
        for block in blocks:
            mask[self[block]] = True
        return mask

    def split(self, params: Array) -> Parts:
        return {name: params[..., part] for name, part in self._slices.items()}

    def adopt(self, other: "ParameterSet", params: Array) -> Array:
        """Return another set's vectors in this one, where blocks that it lacks start afresh."""
        vectors = np.tile(self.start, (*params.shape[:-1], 1))
        for name in self.blocks.keys() & other.blocks.keys():
            if self.blocks[name].parameters == other.blocks[name].parameters:
                vectors[..., self[name]] = params[..., other[name]]
        return vectors

    @cached_property
    def named(self) -> list[Parameter]:
        return [parameter for block in self.blocks.values() for parameter in block.parameters]

    @cached_property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.named]

    @cached_property
    def free_names(self) -> list[str]:
        return [parameter.name for parameter in self.named if parameter.state == "free"]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def values(self, params: Array, names: Sequence[str] | None = None) -> Array:
        """Return the (names, K) values, in the user's units, of (K, n) vectors."""
        parts = self.split(params)
        values = np.array([row for block in self.blocks.values() for row in block.values(parts)])
        return values if names is None else values[[self._positions[name] for name in names]]

    def jacobian(self, params: Array, steps: Array) -> tuple[Array, Array]:
        """Return one vector's named values, and their (names, n) differences over some steps."""
        table, names = self.places(*self.blocks), np.arange(len(self.named))
        table = table[:, ((table >= 0) & (steps[table] > 0)).any(axis=0)]
        # Each name reads one group's coordinates, so those of all the groups move at once.
        moves, steps = np.zeros((table.shape[1], self.size + 1)), np.append(steps, 0.0)
        moves[np.arange(len(moves)), table] = steps[table]
        values = self.values(params + np.vstack([0 * params, moves[:, :-1], -moves[:, :-1]]))
        up, down = np.split(values[:, 1:], 2, axis=1)
        own, jacobian = table[[p.group for p in self.named]], np.zeros((len(names), self.size + 1))
        jacobian[names[:, None], own] = np.divide(
            up - down, 2 * steps[own], 0 * up, where=steps[own] > 0
        )
        return values[:, 0], jacobian[:, :-1]

    def locate(self, name: str, values: Any = 1.0) -> tuple[int, Array] | None:
        """Return the one place in a vector that sets a parameter, and its coordinates there."""
        block = self.named[self._positions[name]].block
        found = self.blocks[block].locate(name, np.asarray(values, float))
        return None if found is None else (self[block].start + found[0], found[1])

    def log_default_prior(self, params: Array) -> Array:
        parts = self.split(params)
        return np.zeros(len(params)) + sum(b.log_default_prior(parts) for b in self.blocks.values())
