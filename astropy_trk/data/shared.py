"""Errors that rows share: named sources that shift many together, and dense covariances."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from astropy.nddata import Covariance
from scipy import linalg, sparse

from .._typing import Array
from .columns import Column, difference_unit, read_column, read_difference, with_unit
from .labels import Labels, read_labels
from .rows import Rows

__all__ = ["SharedErrors", "Source", "read_matrix", "read_sources", "settle"]

# Such a matrix takes 0.8 GB, and its factorisation minutes.
MAX_DENSE_ROWS = 10_000
# As a correlation, how far from symmetric rounding may leave a matrix.
_ASYMMETRY = 1e-3
# As shares of a row's variance: what double precision leaves of a zero, and what single does.
_ROUNDING, _SINGLE = 1e-10, 1e-5
# The share of the squared error bars that may make up for a matrix's rounded entries.
_FORGIVEN = 0.1
# A matrix of no more than this rank is a few sources.
_LOW_RANK = 20


@dataclass(frozen=True, eq=False)
class Source:
    """One unknown number with a unit Gaussian prior, or one for each label, times ``shifts``."""

    # None for a column of a covariance matrix's factor.
    name: str | None
    # (k, N), in the user's units.
    shifts: Array
    labels: Labels | None = None

    @property
    def count(self) -> int:
        return 1 if self.labels is None else len(self.labels.names)

    @property
    def index(self) -> Array:
        """Which of its numbers each row has."""
        return np.zeros(self.shifts.shape[1], int) if self.labels is None else self.labels.index


@dataclass(frozen=True)
class SharedErrors:
    sources: tuple[Source, ...]
    # The N x N covariance of each axis that has one. Its diagonal is part of the error bars too.
    matrices: dict[int, Array]

    @property
    def axes(self) -> list[int]:
        """The axes on which some error is shared."""
        shifted = (np.flatnonzero(source.shifts.any(axis=1)).tolist() for source in self.sources)
        return sorted(set(self.matrices).union(*shifted))

    @cached_property
    def is_local(self) -> list[bool]:
        """Which sources have the labels of that which has most, and so make a block a label."""
        finest = max(self.sources, key=lambda source: source.count, default=None)
        index = finest.labels.index if finest and finest.labels else ()
        return [bool(s.labels and np.array_equal(s.labels.index, index)) for s in self.sources]

    @property
    def border_size(self) -> int:
        """How many numbers the other sources have."""
        return sum(s.count for s, is_local in zip(self.sources, self.is_local) if not is_local)


def read_sources(rows: Rows, given: Any, names: tuple[str, ...], units: tuple) -> list[Source]:
    """Read ``systematics``, for every row that was passed."""
    example = "{'zero point': {'y': 0.02}}"
    if not isinstance(given, Mapping):
        raise TypeError(f"systematics must map each source's name to its shifts, as in {example}.")
    sources = []
    for name, entry in given.items():
        title = f"systematics[{name!r}]"
        if not (isinstance(entry, Mapping) and entry.keys() - {"per"}):
            raise TypeError(f"{title} must map at least one axis to its shift, as in {example}.")
        shifts, labels = np.zeros((len(names), rows.size)), None
        for key, value in entry.items():
            if key not in (*names, "per"):
                raise ValueError(f"{title} names {key!r}, but the choices are {[*names, 'per']}.")
            if value is not None and key == "per":
                labels = read_labels(rows, f"{title}['per']", value)
            elif value is not None:
                axis, own = names.index(key), f"{title}[{key!r}]"
                column = read_difference(own, value, units[axis], key)
                shifts[axis] = rows.add(own, column) * _direction(value, units[axis])
        sources.append(Source(str(name), shifts, labels))
    return sources


def _direction(shift: Any, unit: Any) -> float:
    """Unlike a width, a shift changes its sign between mag and dex."""
    own = difference_unit(read_column("shift", shift).unit)
    is_scaled = own is not None and own.is_equivalent(difference_unit(unit), None)
    return float(np.sign(own.to(difference_unit(unit)))) if is_scaled else 1.0


def read_matrix(rows: Rows, name: str, given: Any, unit: Any, owner: str) -> Column:
    """Read a dense covariance. A row whose variance is masked is left out."""
    if rows.size > MAX_DENSE_ROWS:
        raise ValueError(
            f"{name} takes at most {MAX_DENSE_ROWS:,} rows, not {rows.size:,}. Bin the data, or "
            "give the errors that they share as systematics."
        )
    if isinstance(given, Covariance):
        given = with_unit(given.to_dense(), given.unit)
    given = given.toarray() if sparse.issparse(given) else given
    matrix = read_difference(name, given, unit, owner, power=2)
    if matrix.values.shape != (rows.size, rows.size):
        raise ValueError(
            f"{name} has shape {matrix.values.shape}, but must be {(rows.size, rows.size)}: a row "
            f"and a column for each point, masked ones too. Plain error bars go in {owner}_err."
        )
    mask = None if matrix.mask is None else matrix.mask.diagonal()
    rows.add(
        f"The diagonal of {name}", Column(matrix.values.diagonal().reshape(rows.shape), None, mask)
    )
    return matrix


def settle(
    sources: list[Source], matrices: dict[int, tuple[str, Column]], used: Array, bars: Array
) -> tuple[SharedErrors | None, Array]:
    """Return what the fitted rows share, and the (k, N) variances that their bars gain."""
    kept = [Source(s.name, s.shifts[:, used], s.labels and s.labels.take(used)) for s in sources]
    dense, gained = {}, np.zeros(bars.shape)
    for axis, (name, column) in matrices.items():
        matrix = _symmetric(name, column, np.flatnonzero(used), bars[axis])
        if np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()):
            gained[axis] = matrix.diagonal()
        elif (factor := _factor(name, matrix, bars[axis], axis == len(bars) - 1)) is None:
            dense[axis], gained[axis] = matrix, matrix.diagonal()
        else:
            on_axis = np.arange(len(bars))[:, None] == axis
            kept += [Source(None, on_axis * shifts) for shifts in factor]
    return SharedErrors(tuple(kept), dense) if kept or dense else None, gained


def _symmetric(name: str, column: Column, rows: Array, bars: Array) -> Array:
    """Return a symmetric copy of the given rows and columns."""
    part = np.ix_(rows, rows)
    matrix = column.values[part]
    if column.mask is not None:
        matrix[column.mask[part]] = np.nan
    widths = np.sqrt(matrix.diagonal() + bars**2)
    gaps = np.abs(matrix - matrix.T)
    if (bad := ~(gaps <= np.multiply.outer(_ASYMMETRY * widths, widths))).any():
        i, j = np.unravel_index(bad.argmax(), bad.shape)
        problem = "symmetric" if np.isfinite(gaps[i, j]) else "finite"
        raise ValueError(
            f"{name} is not {problem}: its entries [{rows[i]}, {rows[j]}] and [{rows[j]}, "
            f"{rows[i]}] are {matrix[i, j]:g} and {matrix[j, i]:g}."
        )
    np.add(matrix, matrix.T, out=gaps)
    gaps *= 0.5
    return gaps


def _factor(name: str, matrix: Array, bars: Array, is_output: bool) -> Array | None:
    """Check that a matrix is a covariance, and return its (rank, N) factor if that rank is low."""
    variances = matrix.diagonal()
    widths = np.sqrt(np.where(variances > 0, variances, bars**2 + (bars == 0)))

    def correlation(more: Any = 0.0) -> Array:
        scaled = matrix / widths
        scaled /= widths[:, None]
        np.fill_diagonal(scaled, (variances + more) / widths**2)
        return scaled.T

    def failing_row(more: Any) -> int:
        return int(linalg.lapack.dpotrf(correlation(more), overwrite_a=True, clean=False)[1])

    root, order, rank, _ = linalg.lapack.dpstrf(correlation(), tol=_ROUNDING, overwrite_a=True)
    if rank == len(matrix):
        return None
    factor = np.triu(root[: min(rank, _LOW_RANK)])[:, np.argsort(order)]
    del root
    if count := failing_row(_FORGIVEN * bars**2 + _SINGLE * widths**2):
        raise ValueError(
            f"{name} is not positive definite: some combination of its first {count} fitted rows "
            "has a negative variance. Check its correlations, and the order of its rows."
        )
    if is_output and (count := failing_row(bars**2 - _ROUNDING * widths**2)):
        raise ValueError(
            f"{name} is not positive definite: some combination of its first {count} fitted rows "
            f"has no error at all. Give each row's own error too, as {name[0]}_err."
        )
    is_low = rank <= _LOW_RANK and np.abs(correlation() - factor.T @ factor).max() < _SINGLE
    return factor * widths if is_low else None
