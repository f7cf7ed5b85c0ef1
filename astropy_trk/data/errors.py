"""Read error bars, weights, covariances and limits."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
from astropy import units as u
from astropy.nddata import NDUncertainty

from .._typing import Array
from .columns import Column, difference_unit, read_column, read_difference
from .logarithms import LN10, is_logarithm, read_log_axes
from .rows import Rows, read_number

__all__ = ["check_definite", "read_errors", "read_limits"]

# A covariance matrix that was computed in single precision is this far from symmetric.
_ASYMMETRY = 1e-6


def read_limits(rows: Rows, axes: list[dict]) -> tuple[Array | None, dict[str, Array]]:
    """Return each row's side on each axis, and the blank rows of flags that are mostly so."""
    limit, blanks = None, {}
    for index, axis in enumerate(axes):
        for role, side in (("upper", 1), ("lower", -1)):
            name, argument = axis[role]
            if argument is not None and (column := read_column(name, argument)).mask is not None:
                filled = np.where(column.mask, 0, column.values)
                # A few gaps are missing data, like those in any other column.
                if 2 * column.mask.sum() > np.sum(filled == 0):
                    blanks[name], argument = column.mask.ravel(), filled
            flags = read_number(rows, name, argument)
            if flags is None:
                continue
            odd = (flags != 0) & (flags != 1) & ~np.isnan(flags)
            rows.refuse(
                odd, f"{name} is neither true nor false", "It is a boolean mask of the rows."
            )
            limit = np.zeros((len(axes), rows.size)) if limit is None else limit
            both = (flags == 1) & (limit[index] != 0)
            rows.refuse(both, f"{axis['name']} is both an upper and a lower limit", "Choose one.")
            limit[index, flags == 1] = side
    return limit, blanks


def read_errors(
    rows: Rows,
    axes: list[dict],
    columns: list[Column],
    options: Mapping[str, Any],
    limit: Array | None,
) -> tuple[Array, Array, dict[tuple[int, int], Array]]:
    """Return the error bars below and above, and the correlations between axes."""
    units = tuple(column.unit for column in columns)
    given = [axis["errors"][0] for axis in axes if axis["errors"][1] is not None]
    optional = [None] * len(axes) if limit is None else list(limit != 0)
    if "cov" in options:
        if clash := given + [key for key in ("weights", "xy_corr") if key in options]:
            raise ValueError(f"cov holds all the errors, so {clash[0]} cannot be given with it.")
        return _read_covariance(rows, options["cov"], units, optional)

    minus = plus = np.zeros((len(axes), rows.size))
    is_log = read_log_axes(options.get("log", ()), tuple(axis["name"] for axis in axes))
    for index, axis in enumerate(axes):
        name, argument = axis["errors"]
        if argument is None:
            continue
        at = columns[index].values
        may_be_dex = is_log[index] and not (
            is_logarithm(units[index]) or isinstance(argument, NDUncertainty)
        )
        own = read_column(name, argument, widths=True).unit if may_be_dex else None
        wanted = u.dex if is_logarithm(own) else units[index]
        column = read_difference(name, argument, wanted, axis["name"], at=at)
        values, unit, mask = column
        if values.shape != rows.shape and values.shape in ((2,), (2, 1), (2, *rows.shape)):
            plus = plus.copy() if plus is minus else plus
            for side, bars in enumerate((minus, plus)):
                half = Column(np.asarray(values[side]), unit, None if mask is None else mask[side])
                bars[index] = rows.add(name, half, optional=optional[index])
        else:
            minus[index] = plus[index] = rows.add(name, column, optional=optional[index])
        if is_logarithm(own):
            plus = plus.copy() if plus is minus else plus
            with np.errstate(all="ignore"):
                for side, bars in ((-1, minus), (1, plus)):
                    bars[index] = np.abs(at.ravel() * np.expm1(side * LN10 * bars[index]))

    if "weights" in options:
        name, output = axes[-1]["errors"][0], axes[-1]["name"]
        if name in given:
            raise ValueError(f"weights means 1/{name}, so give one of the two and not both.")
        at = columns[-1].values
        column = read_difference("weights", options["weights"], units[-1], output, -1, at)
        weights = rows.add("weights", column, optional=optional[-1])
        zero = weights == 0
        # A limit's missing error has become a zero here, but a real zero weight drops its row.
        rows.dropped |= zero & (column.values.ravel() == 0)
        minus[-1] = plus[-1] = np.where(zero, 0.0, 1 / np.where(zero, 1.0, weights))
    correlation = read_number(rows, "xy_corr", options.get("xy_corr"))
    if correlation is not None and not (plus[0].any() and plus[1].any()):
        raise ValueError("xy_corr needs error bars on both of the first two axes.")
    return minus, plus, {} if correlation is None else {(0, 1): correlation}


@np.errstate(all="ignore")
def _read_covariance(
    rows: Rows, argument: Any, units: tuple, optional: list
) -> tuple[Array, Array, dict[tuple[int, int], Array]]:
    size, column = len(units), read_column("cov", argument)
    if column.unit is not None:
        if len({difference_unit(unit) for unit in units}) > 1:
            raise u.UnitsError("The axes differ in unit, so give cov as plain numbers in theirs.")
        column = read_difference("cov", argument, units[-1], "the data", power=2)
    values, _, mask = column
    if values.shape not in ((size, size), (*rows.shape, size, size)):
        raise ValueError(
            f"cov has shape {values.shape}, but must be ({size}, {size}) or "
            f"{(*rows.shape, size, size)}, with the inputs first and the output last."
        )

    def entry(i: int, j: int) -> Array:
        part = Column(values[..., i, j], None, None if mask is None else mask[..., i, j])
        missing = None if optional[i] is None else optional[i] | optional[j]
        flat = rows.add("cov" if i != j else "The diagonal of cov", part, optional=missing)
        if i != j:
            rows.columns[-1] = ("cov", np.abs(flat))
        return flat

    errors, correlations = np.sqrt(np.abs([entry(i, i) for i in range(size)])), {}
    for i, j in combinations(range(size), 2):
        above, product = entry(i, j), errors[i] * errors[j]
        uneven = np.abs(above - entry(j, i)) > _ASYMMETRY * product
        rows.refuse(uneven, "cov is not symmetric", "Check its values.")
        correlations[i, j] = np.divide(above, product, out=np.sign(above), where=product > 0)
        rows.columns.append(("The correlation in cov", correlations[i, j]))
    return errors, errors, correlations


def check_definite(rows: Rows, correlations: dict[tuple[int, int], Array], size: int) -> None:
    if sum(np.any(value) for value in correlations.values()) > 1:
        matrix = np.tile(np.eye(size), (rows.size, 1, 1))
        for (i, j), value in correlations.items():
            matrix[:, i, j] = matrix[:, j, i] = np.where(rows.dropped, 0.0, value)
        indefinite = np.linalg.eigvalsh(matrix)[:, 0] <= 0
        rows.refuse(indefinite, "cov is not positive definite", "Check its correlations.")
