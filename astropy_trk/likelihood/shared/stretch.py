"""Shifts that were calculated from the measured values, and so stretch their noise too.

Squeezing a table makes it look tighter, which a likelihood rewards in proportion to its rows. That
is Peelle's pertinent puzzle (D'Agostini 1994).
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..._typing import Array
from ...modeling.start import Start
from ..base import Likelihood

if TYPE_CHECKING:
    from ...data.shared import Source

__all__ = ["at_curve", "stretch_concern", "stretches"]

# A shift follows a column if it strays from that by less than this share of the column's noise.
_FAITHFUL = 0.1
# The bias, in standard deviations, that is worth a warning.
_NOTABLE = 0.5


def stretches(shifts: Array, values: Array, label: Array, noise: float | None = None) -> Array:
    """Return each row's d(shift) / d(value) where its label's shifts follow the values, or 0."""
    moved = shifts != 0
    counts = np.bincount(label, moved)

    def mean(terms: Array) -> Array:
        return (np.bincount(label, terms * moved) / np.maximum(counts, 1))[label]

    offsets, changes = values - mean(values), shifts - mean(shifts)
    slopes = np.nan_to_num(mean(offsets * changes) / mean(offsets**2))
    allowed = (_FAITHFUL * slopes) ** 2 * (mean(offsets**2) if noise is None else noise**2)
    follows = (mean((changes - slopes * offsets) ** 2) < allowed) & (counts[label] > 2)
    return np.where(follows & moved, slopes, 0.0)


def at_curve(source: "Source", start: Start) -> "Source":
    """Move shifts that follow the measured output, such as 2% of it, to the first fit's output."""
    unit, output = start.scaling.unit[-1], start.points.coords[-1]
    gains = stretches(source.shifts[-1] / unit, output, source.index, start.scatter)
    if not gains.any():
        return source
    shifts = source.shifts.copy()
    shifts[-1] -= unit * gains * np.nan_to_num(start.residuals, posinf=0.0, neginf=0.0)
    return replace(source, shifts=shifts)


def stretch_concern(likelihood: Likelihood) -> str:
    """Say so if shifts follow the noise in the data in a way that the fit cannot undo."""
    problem = likelihood.problem
    if problem.sharing is None:
        return ""
    start, points, names = problem.start, problem.points, problem.data.names
    errors, unit = problem.sharing.errors, start.scaling.unit[:, None]
    if (matrix := errors.matrices.get(len(names) - 1)) is not None:
        # Off its diagonal, the matrix of one source is the product of its shifts.
        size = np.sqrt(np.abs(matrix[0, 1] * matrix[0, -1] / matrix[1, -1])) * unit[-1]
        shifts, label = matrix[0, 1:] / size, np.zeros(len(points) - 1, int)
        if abs(stretches(shifts, points.coords[-1, 1:], label, start.scatter).sum()) > _NOTABLE:
            return (
                f"The covariance is in proportion to the measured {names[-1]}, noise and all, "
                "which pulls the fit towards small values. Give that part of it as systematics."
            )
    # The integral allows for the noise in the inputs, where the other statistics only cancel it.
    variance = np.maximum((points.variance * start.normal**2).sum(axis=0), start.scatter**2)
    for axis in np.flatnonzero(points.has_errors[:-1] & (likelihood.method == "tangent")):
        for source in errors.sources:
            across = (source.shifts / unit * start.normal).sum(axis=0)
            gains = stretches(across, points.coords[axis], source.index)
            gains *= start.normal[axis] * points.variance[axis] / variance
            if np.linalg.norm(np.bincount(source.index, gains)) > _NOTABLE:
                return (
                    f"A shared error follows the measured {names[axis]}, noise and all, which "
                    "biases this statistic. Use TRKFitter, with its default method."
                )
    return ""
