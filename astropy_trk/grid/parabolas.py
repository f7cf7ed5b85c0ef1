"""Fill a grid from a few cells on each line, along an axis in which chi-squared is a parabola.

That holds for an intercept, and for any linear parameter if the inputs are exact. One whole line of
cells must show it, and every other line is checked at a cell that its parabola was not drawn
through. A line that fails is evaluated cell by cell.
"""

from collections.abc import Callable, Sequence

import numpy as np

from .._typing import Array
from .grid import Cells, Grid

__all__ = ["fill_by_parabolas"]

# Where a line is evaluated, between -1 and 1: three nodes, and the check.
_NODES = np.array([-1.0, 0.0, 1.0, 0.41])
_TO_POWERS = np.linalg.inv(np.vander(_NODES[:3], increasing=True)).T
# A shorter axis would save too little.
_FEWEST_CELLS = 10
# The error allowed in a cell, as a fraction of its line's least chi-squared.
_TOLERANCE = 1e-10
_ROUNDING = 4 * np.finfo(float).eps


def fill_by_parabolas(
    cells: Cells, axes: list[Array], fill: Callable[[Cells, list[Array]], Grid]
) -> Grid | None:
    """Return the grid, or None if it has priors or no such axis. ``fill`` evaluates every cell."""
    # Off centre, where a parameter is unlikely to be zero and so to hide another's effect.
    typical = [axis[[int(0.62 * len(axis))]] for axis in axes]
    for i in np.argsort([len(axis) for axis in axes], kind="stable")[::-1]:
        if len(axis := axes[i]) < _FEWEST_CELLS or len(axes) == 1:
            break
        middle, half = (axis[-1] + axis[0]) / 2, (axis[-1] - axis[0]) / 2
        nodes = np.clip(middle + half * _NODES, axis.min(), axis.max())
        trial = np.concatenate([nodes, axis])
        line, prior = cells(np.ix_(*typical[:i], trial, *typical[i + 1 :]))
        if prior is not None:
            break
        powers = np.vander((trial - middle) / half, 3, increasing=True).T
        if not _parabolas(line.reshape(1, -1), powers)[1][0]:
            continue
        sparse = np.moveaxis(fill(cells, [*axes[:i], nodes, *axes[i + 1 :]]).chi2, i, -1)
        coefficients, holds = _parabolas(sparse.reshape(-1, len(nodes)), powers[:, : len(nodes)])
        chi2 = coefficients @ powers[:, len(nodes) :]
        if len(failed := np.flatnonzero(~holds)):
            chi2[failed] = fill(_on_lines(cells, axes, i), [failed, axis]).chi2
        chi2 = np.moveaxis(chi2.reshape(*sparse.shape[:-1], -1), -1, i)
        return Grid(axes, chi2, chi2)
    return None


def _parabolas(lines: Array, powers: Array) -> tuple[Array, Array]:
    """Return the parabola through each line's first three cells, and whether it gives the rest."""
    coefficients = lines[:, :3] @ _TO_POWERS
    height, slope, bend = coefficients.T
    lowest = np.clip(-0.5 * slope / bend, -1.0, 1.0)
    allowed = _TOLERANCE * (height + lowest * (slope + lowest * bend))
    rounding = _ROUNDING * (height + np.abs(slope) + bend)
    error = np.abs(coefficients @ powers[:, 3:] - lines[:, 3:]).max(axis=1) + rounding
    # A flat line may only have missed a narrow feature.
    return coefficients, (error < allowed) & (bend > 1e3 * error)


def _on_lines(cells: Cells, axes: list[Array], along: int) -> Cells:
    """Return the cells as a function of a line's number, and of the value along it."""
    others = axes[:along] + axes[along + 1 :]

    def on_lines(mesh: Sequence[Array]) -> tuple[Array, Array | None]:
        places = np.unravel_index(mesh[0], [len(axis) for axis in others])
        values = [axis[place] for axis, place in zip(others, places)]
        return cells([*values[:along], mesh[1], *values[along:]])

    return on_lines
