"""A selection as tables of cells, and the chance that a measurement is selected.

The cells do not move with the fit, so the chance changes smoothly however abrupt the selection is.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._typing import Array
from ...modeling.start import Start
from ..densities import combine_splits
from ..residuals import Scatter, standard_penalty

__all__ = ["Completeness", "Features", "Table", "log_chance", "sinh_grid"]

# All that a row's chance depends on, as (rows, 1) arrays by their kind and axis.
Features = dict[tuple[str, int], Array]

# In standard deviations, how far a grid reaches, and where its spacing starts to grow.
_REACH, _EVEN = 14.0, 3.0
# By the number of axes: the cells on each, when first tabulated and when merged, and the points
# that are averaged in a cell, with the generator of their lattice.
_COMMON = {1: (600, 32, 8, 1), 2: (100, 32, 13, 5)}
_OWN = {1: (200, 24, 6, 1), 2: (40, 16, 1, 1)}
# The rows whose own tables are made at once.
_ROWS = 100
_TINY = 1e-300


class Table(NamedTuple):
    """The chance of selection in each cell, on one axis or two. A selection is their product."""

    axes: list[int]
    # For each axis, the (rows or 1, 1, cells - 1) edges. The outer cells have no end.
    edges: list[Array]
    # (rows or 1, cells, ...).
    values: Array

    def take(self, rows: slice) -> "Table":
        def own(array: Array) -> Array:
            return array if len(array) == 1 else array[rows]

        return Table(self.axes, [*map(own, self.edges)], own(self.values))

    def pruned(self) -> "Table":
        """Return the table without the cells that have no width in any row."""
        values, edges = self.values, []
        for number, own in enumerate(self.edges, 1):
            is_wide = np.append(True, np.diff(own).any(axis=(0, 1)))
            values = values.compress(np.append(is_wide, True), axis=number)
            edges.append(own[..., is_wide])
        return Table(self.axes, edges, values)


def sinh_grid(count: int) -> Array:
    return _EVEN * np.sinh(np.linspace(-1, 1, count) * np.arcsinh(_REACH / _EVEN))


class Completeness:
    """The user's function of the measured values, on the rescaled axes."""

    def __init__(self, function: Callable[[Sequence[Array]], Array], start: Start) -> None:
        self._function, self._scaling, self._points = function, start.scaling, start.points
        self._common: dict[tuple[int, ...], Table] = {}

    def __call__(self, coords: Any) -> Array:
        values = [centre + unit * x for centre, unit, x in zip(*self._scaling, coords)]
        # It need not be defined far from the data, as for a negative flux.
        return np.nan_to_num(self._function(values)).clip(0.0, 1.0)

    def common_table(self, axes: list[int]) -> Table:
        """Return one table for all the rows, which spans the data."""
        if tuple(axes) not in self._common:
            first = self._points.coords[:, :1]
            self._common[tuple(axes)] = self._table(
                axes, first, self._frame, _COMMON[len(axes)]
            ).pruned()
        return self._common[tuple(axes)]

    def own_tables(self, axes: list[int], coords: Array, widths: Array) -> Table:
        """Return a table for each row, about its own (k, N) measurements."""
        parts = [
            self._table(axes, coords[:, rows], (coords[:, rows], widths[:, rows]), _OWN[len(axes)])
            for rows in np.array_split(np.arange(coords.shape[1]), 1 + coords.shape[1] // _ROWS)
        ]
        edges = [np.concatenate(each) for each in zip(*(part.edges for part in parts))]
        return Table(axes, edges, np.concatenate([part.values for part in parts])).pruned()

    @cached_property
    def _frame(self) -> tuple[Array, Array]:
        return self._points.moments[0][:, None], self._points.spread[:, None]

    def _table(self, axes: list[int], coords: Array, frame: tuple, sizes: tuple) -> Table:
        count, most, samples, generator = sizes
        grid, size = sinh_grid(count + 1), len(axes)
        at, edges = list(coords.reshape(*coords.shape, *[1] * size)), []
        total: Any = 0.0
        for sample in range(samples):
            for number, axis in enumerate(axes):
                # On a lattice, every sample has its own height along each axis.
                share = ((sample * generator**number) % samples + 0.5) / samples
                own = frame[0][axis, :, None] + frame[1][axis, :, None] * (
                    grid[:-1] + share * np.diff(grid)
                )
                at[axis] = own.reshape(len(own), *[1] * number, -1, *[1] * (size - 1 - number))
            total = total + self(at)
        for axis in axes:
            edges.append((frame[0][axis, :, None] + frame[1][axis, :, None] * grid[1:-1])[:, None])
        return _merged(Table(axes, edges, total / samples), most)


def _merged(table: Table, most: int) -> Table:
    """Keep this many edges on each axis, where the table changes fast and the data are near."""
    values, edges = table.values, []
    for number, own in enumerate(table.edges, 1):
        grid, values = sinh_grid(own.shape[2] + 2), np.moveaxis(values, number, -1)
        flat = values.reshape(len(values), -1, values.shape[-1])
        changes = np.abs(np.diff(np.sqrt(flat))).mean(axis=1)
        need = np.cumsum(np.sqrt(changes) * np.exp(-0.02 * grid[1:-1] ** 2), axis=1)
        levels = need[:, -1:] * (np.arange(most) + 0.5) / most
        kept = (need[:, None] < levels[..., None]).sum(axis=2)
        ends = np.pad(kept + 1, ((0, 0), (1, 1)), constant_values=(0, len(grid) - 1))[:, None]
        areas = np.pad(np.cumsum(flat * np.diff(grid), axis=2), ((0, 0), (0, 0), (1, 0)))
        means = np.diff(np.take_along_axis(areas, ends, 2)) / np.maximum(np.diff(grid[ends]), _TINY)
        values = np.moveaxis(means.reshape(*values.shape[:-1], -1), -1, number)
        edges.append(np.take_along_axis(own, kept[:, None], 2))
    return Table(table.axes, edges, values)


def log_chance(
    tables: Sequence[Table],
    rows: Features,
    positions: Mapping[int, Array],
    blurs: Mapping[int, Any],
    scatter: Scatter,
) -> Array:
    """Return ln of the chance of selection, for true (..., rows, nodes) positions on each axis."""
    total: Any = 0.0
    for table in tables:
        first, *others = (
            _cells(edges, rows, axis, positions[axis], blurs[axis], scatter)
            for axis, edges in zip(table.axes, table.edges)
        )
        chance = first @ table.values.reshape(*table.values.shape[:2], -1)
        chance = (chance * others[0]).sum(axis=-1) if others else chance[..., 0]
        total = total + np.log(np.fmax(chance, _TINY))
    return total  # type: ignore[no-any-return]


def _cells(
    edges: Array, rows: Features, axis: int, position: Array, blur: Any, scatter: Scatter
) -> Array:
    """Return the chance that the measurement falls in each cell, along a new last axis."""
    errors, factor = rows["variance", axis], rows.get(("factor", axis))
    shrink = (errors + scatter.variances[axis] * (1.0 if factor is None else factor) + blur) ** -0.5
    z = (edges - (position + rows.get(("offset", axis), 0.0))[..., None]) * shrink[..., None]
    parts = scatter.skewed_parts(axis, errors, rows.get(("shift", axis)), factor)
    is_above = z > 0
    if parts or scatter.nu is not None:
        standard = [type(p)(*(np.asarray(a)[..., None] for a in p.times(shrink))) for p in parts]
        nu = None if scatter.nu is None else scatter.nu[..., None]
        shapes = combine_splits(standard) if parts else []
        tails = standard_penalty(z.clip(-1e3, 1e3), shapes, nu, np.where(is_above, -1.0, 1.0))
        tails = np.where(np.isinf(z), 0.0, np.exp(-0.5 * tails))
    else:
        tails = special.ndtr(-np.abs(z))
    # Each tail is taken on its own side, where it keeps its digits.
    tails = np.where(is_above, -tails, tails)
    cells = np.empty((*tails.shape[:-1], tails.shape[-1] + 1))
    cells[..., 0], cells[..., -1] = (
        tails[..., 0] + is_above[..., 0],
        ~is_above[..., -1] - tails[..., -1],
    )
    cells[..., 1:-1] = np.diff(tails) + (is_above[..., 1:] != is_above[..., :-1])
    return cells
