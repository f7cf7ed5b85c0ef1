"""A few rows that stand for many, since the chance of selection changes slowly from row to row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from .cells import Features

__all__ = ["representatives"]

# The spacing of the grid: in the logarithm of a variance, and in widths along an axis.
_LOG_SPACING, _SPACING = 0.6, 0.7
_MOST_VARYING = 3


def representatives(rows: Features, widths: Mapping[int, float]) -> tuple[Features, Any]:
    """Return the representatives, and the sparse matrix that interpolates the rows from them.

    ``widths`` holds the least scale, on each axis, on which the chance can change.
    """
    count = len(next(iter(rows.values())))
    varying = [key for key, values in rows.items() if (values != values[0]).any()]
    everyone = rows, sparse.eye_array(count, format="csr")
    is_smooth = all(kind in ("variance", "low", "high", "offset") for kind, _ in varying)
    is_smooth &= all(np.isfinite(rows[key]).all() for key in varying)
    if len(varying) > _MOST_VARYING or not is_smooth:
        return everyone
    index, weights, grids = np.zeros((count, 1), int), np.ones((count, 1)), []
    for key in varying:
        values, width = rows[key][:, 0], widths[key[1]]
        # Variances far below the slop's are all alike.
        floor = 0.1 * width**2
        at = (
            np.log(values + floor) / _LOG_SPACING
            if key[0] == "variance"
            else values / (_SPACING * width)
        )
        if (size := max(int(np.ptp(at)) + 2, 4)) > count:
            return everyone
        grid = np.linspace(at.min(), at.max(), size)
        grids.append(
            np.exp(grid * _LOG_SPACING) - floor if key[0] == "variance" else grid * _SPACING * width
        )
        # Lagrange's cubic through the four nearest nodes.
        place = (at - grid[0]) / (grid[1] - grid[0] or 1.0)
        nearest = np.clip(place.astype(int) - 1, 0, size - 4)[:, None] + np.arange(4)
        a, b, c, d = place - nearest.T
        own = np.array([-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6]).T
        index = (index[:, :, None] * size + nearest[:, None]).reshape(count, -1)
        weights = (weights[:, :, None] * own[:, None]).reshape(count, -1)
    used, index = np.unique(index, return_inverse=True)
    if len(used) >= count:
        return everyone
    found = {key: values[:1].repeat(len(used), axis=0) for key, values in rows.items()}
    for key, grid, own in zip(varying, grids, np.unravel_index(used, [*map(len, grids), 1])):
        found[key] = grid[own, None]
    starts = np.arange(count + 1) * weights.shape[1]
    return found, sparse.csr_array((weights.ravel(), index.ravel(), starts))
