"""Fill a grid with -2 ln(posterior), and zoom in until its peak is resolved."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from tqdm.auto import tqdm

from .._typing import Array

__all__ = ["NEGLIGIBLE", "Cells", "Grid", "fill", "quadrature_weights", "respaced", "zoom"]

# Maps an open mesh of axis values to -2 ln L and -2 ln(prior), which is None if it is flat.
Cells = Callable[[Sequence[Array]], tuple[Array, Array | None]]

# Cells this far above the minimum hold no probability worth counting.
NEGLIGIBLE = 28.0
_MAX_ZOOMS = 14
_PROGRESS_DELAY = 1.0  # seconds
# Dropping every other cell may change the posterior this much. The full grid's error is far less.
_RESOLVED = 0.01


def quadrature_weights(axis: Array) -> Array:
    """Return the trapezoid rule's weights."""
    if len(axis) == 1:
        return np.ones(1)
    edges = np.concatenate([axis[:1], (axis[1:] + axis[:-1]) / 2, axis[-1:]])
    return np.abs(np.diff(edges))


@dataclass(frozen=True)
class Grid:
    axes: list[Array]
    chi2: Array
    # -2 ln(likelihood * prior). The same array as chi2 where the prior is flat.
    cost: Array

    @cached_property
    def floors(self) -> list[Array]:
        """The least cost at each value of each axis."""
        every = range(self.cost.ndim)
        return [self.cost.min(axis=tuple(j for j in every if j != i)) for i in every]

    @cached_property
    def least(self) -> float:
        return float(self.floors[0].min())

    def density(self) -> Array:
        """Return the posterior, relative to its peak."""
        density = self.least - self.cost
        density *= 0.5
        # exp is slow where it underflows.
        np.maximum(density, -700.0, out=density)
        np.exp(density, out=density)
        density -= np.exp(-700.0)
        return density

    def integrate(self, values: Array, keep: Sequence[int] = ()) -> Array:
        """Integrate over all axes but those to ``keep``."""
        for i in reversed(range(len(self.axes))):
            if i not in keep:
                values = np.moveaxis(values, i, -1) @ quadrature_weights(self.axes[i])
        return values

    @cached_property
    def marginals(self) -> list[Array]:
        """Each axis's marginal density, relative to the posterior's peak."""
        density = self.density()
        return [self.integrate(density, [i]) for i in range(len(self.axes))]

    @cached_property
    def mass(self) -> float:
        return float(self.marginals[0] @ quadrature_weights(self.axes[0]))

    def dips(self, count: int) -> Array:
        """Return the (cells, axes) values at the lowest cell, and at other dips along each axis."""
        cells = []
        for i, floor in enumerate(self.floors):
            padded = np.concatenate([[np.inf], floor, [np.inf]])
            dips = np.flatnonzero((floor < padded[:-2]) & (floor <= padded[2:]))
            for j in dips[np.argsort(floor[dips], kind="stable")][:count]:
                plane = self.cost[(slice(None),) * i + (j,)]
                others = np.unravel_index(np.argmin(plane), np.shape(plane))
                cells.append((*others[:i], j, *others[i:]))
        cells = sorted(set(cells), key=lambda cell: (self.cost[cell], cell))[:count]
        return np.array([[axis[j] for axis, j in zip(self.axes, cell)] for cell in cells])

    def occupied(self) -> Array:
        """Return the (axes, 2) range that holds the posterior, with a cell to spare."""
        ranges = []
        for axis, floor in zip(self.axes, self.floors):
            inside = np.flatnonzero(floor < self.least + NEGLIGIBLE)
            ends = axis[[max(inside[0] - 1, 0), min(inside[-1] + 1, len(axis) - 1)]]
            ranges.append(np.sort(ends))
        return np.array(ranges)

    def roughness(self) -> Array:
        """Return, per axis, how much the posterior changes if every other cell is dropped."""
        density, changes = self.density(), []
        for i, axis in enumerate(self.axes):
            weights = quadrature_weights(axis)
            weights[::2] -= quadrature_weights(axis[::2])
            change = np.abs(np.moveaxis(density, i, -1) @ weights)
            for other in reversed(self.axes[:i] + self.axes[i + 1 :]):
                change = change @ quadrature_weights(other)
            changes.append(change / self.mass)
        return np.array(changes)


def _blocks(shape: tuple[int, ...], size: int) -> Iterator[tuple[slice, ...]]:
    split = next(i for i in range(len(shape)) if prod(shape[i + 1 :]) <= size)
    step, rest = size // prod(shape[split + 1 :]), (slice(None),) * (len(shape) - split - 1)
    for leading in np.ndindex(shape[:split]):
        for start in range(0, shape[split], step):
            yield (*(slice(i, i + 1) for i in leading), slice(start, start + step), *rest)


def fill(cells: Cells, axes: list[Array], progress: bool, block: int) -> Grid:
    """Evaluate every cell, a block at a time, so that memory holds little but the grid."""
    shape = tuple(map(len, axes))
    chi2 = cost = np.empty(shape)
    with tqdm(
        total=chi2.size, unit="cell", unit_scale=True, delay=_PROGRESS_DELAY, disable=not progress
    ) as bar:
        for index in _blocks(shape, block):
            chi2[index], prior = cells(np.ix_(*(axis[part] for axis, part in zip(axes, index))))
            if prior is not None:
                cost = np.empty(shape) if cost is chi2 else cost
                cost[index] = np.fmin(chi2[index] + prior, np.inf)
            bar.update(chi2[index].size)
    return Grid(axes, chi2, cost)


def respaced(axis: Array, low: float, high: float, count: int) -> Array:
    """Return a new axis, evenly spaced in the logarithm if the given one is."""
    ratios = axis[1:] / axis[:-1]
    if len(axis) > 2 and axis[0] > 0 and np.ptp(ratios) < 1e-6 * abs(ratios[0] - 1):
        return np.geomspace(low, high, count)
    return np.linspace(low, high, count)


def zoom(
    fill_axes: Callable[[list[Array]], Grid],
    coarse: Grid,
    window: Array,
    limits: Array,
    steps: Array,
    max_cells: int,
) -> tuple[Grid, bool]:
    """Return a grid that holds the posterior and resolves it, and whether it does.

    ``window`` and ``limits`` are (axes, 2): where to start, and how far it may grow. ``steps``
    are a first guess at fine enough ones.
    """
    size = len(coarse.axes)
    fewest = max(min(round(10_000 ** (1 / size)), 400), 21 if size < 5 else 7)
    fewest = min(fewest, max(int(max_cells ** (1 / size)), 5))
    for _ in range(_MAX_ZOOMS):
        window = np.clip(window, limits[:, :1], limits[:, 1:])
        widths = np.ptp(window, axis=1)
        wanted = np.clip(np.nan_to_num(widths / steps), fewest, max_cells)
        shrink = max(np.exp((np.log(wanted).sum() - np.log(max_cells)) / size), 1.0)
        counts = (wanted / shrink).astype(int) // 2 * 2 + 1
        grid = fill_axes(
            [respaced(a, lo, hi, max(n, 3)) for a, (lo, hi), n in zip(coarse.axes, window, counts)]
        )

        edges = np.array([floor[[0, -1]] for floor in grid.floors])
        spills = (edges < grid.least + NEGLIGIBLE - 6) & (window != limits)
        occupied, rough = grid.occupied(), grid.roughness() > _RESOLVED
        if spills.any():
            window = window + spills * widths[:, None] * np.array([-0.5, 0.5])
        elif (np.ptp(occupied, axis=1) < 0.4 * widths).any() and not (rough.any() and shrink == 1):
            window = occupied
        elif rough.any() and shrink == 1:
            steps = np.where(rough, widths / (2.5 * counts), steps)
        else:
            return grid, not rough.any()
    return grid, False
