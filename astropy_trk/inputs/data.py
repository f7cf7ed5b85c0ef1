"""The data arguments of a fit, checked and in plain arrays."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from astropy import units as u
from astropy.modeling.fitting import NonFiniteValueError
from astropy.utils.exceptions import AstropyUserWarning

from .._typing import Array
from .columns import Column, difference_unit, name_rows, read_column, read_difference
from .weights import density_weights, normalised_weights

__all__ = ["DATA_KEYWORDS", "Data", "read_data"]

_PER_AXIS = {
    "errors": "{}_err",
    "upper": "{}_upper_limit",
    "lower": "{}_lower_limit",
    "factor": "slop_{}_factor",
}
_SHARED = ("weights", "xy_corr", "cov", "point_weights")
DATA_KEYWORDS = {*_SHARED, *(form.format(axis) for form in _PER_AXIS.values() for axis in "xyz")}


@dataclass(frozen=True)
class Data:
    """N rows on k axes, in the user's units. Arrays are (k, N), with the output last."""

    names: tuple[str, ...]
    units: tuple[Any, ...]
    # Every row that was passed, with NaN where it was masked, and which of them are fitted.
    all_values: Array
    used: Array
    # The rest hold the fitted rows alone, and are None where unused.
    values: Array
    minus: Array
    plus: Array
    correlations: dict[tuple[int, int], Array]
    limit: Array | None
    slop_factor: Array | None
    weights: Array | None

    def __len__(self) -> int:
        return self.values.shape[1]

    @property
    def rows(self) -> Array:
        """The position of each fitted row in the user's arrays."""
        return np.flatnonzero(self.used)

    @property
    def is_asymmetric(self) -> bool:
        return self.minus is not self.plus

    @cached_property
    def has_errors(self) -> Array:
        """Which axes have error bars."""
        return np.asarray(self._widths.any(axis=1))

    @property
    def rows_with_errors(self) -> Array:
        return np.asarray(self._widths.any(axis=0))

    @property
    def _widths(self) -> Array:
        return self.minus + self.plus if self.is_asymmetric else self.plus

    @property
    def detected(self) -> Array:
        """Which fitted rows are not limits."""
        return np.ones(len(self), bool) if self.limit is None else self.limit.sum(axis=0) == 0


class _Rows:
    """Collects arguments as flat arrays, and decides which rows survive."""

    def __init__(self, shape: tuple[int, ...], output: str) -> None:
        self.shape, self.output, self.size = shape, output, int(np.prod(shape))
        self.dropped = np.zeros(self.size, bool)
        self.columns: list[tuple[str, Array]] = []

    def add(self, name: str, column: Column, *, scalar: bool = True, spared: Any = None) -> Array:
        """Flatten a column. In ``spared`` rows, a missing value counts as zero."""
        values, _, mask = column
        if values.shape != self.shape and not (scalar and values.size == 1):
            hint = (
                " If a wrapper such as FittingWithOutlierRemoval is dropping rows, it cuts only "
                f"the data and `weights`: give {name} as a scalar, pass errors on {self.output} as "
                "weights=1/error, or use tails=4 in place of clipping."
            )
            cut = scalar and values.ndim == 1 and values.size > self.size
            raise ValueError(
                f"{name} has shape {values.shape}, but {self.output} has shape {self.shape}. "
                f"They must have equal lengths.{hint if cut else ''}"
            )
        values = values.ravel() if values.size == self.size else np.full(self.size, values.item())
        if mask is not None:
            mask = np.broadcast_to(mask.ravel(), self.size)
            values = np.where(mask, np.nan, values)
            self.dropped |= mask if spared is None else mask & ~spared
        if spared is not None:
            values = np.where(spared & np.isnan(values), 0.0, values)
        self.columns.append((name, values))
        return values

    def drop_non_finite(self, allowed: bool) -> None:
        found = np.zeros(self.size, bool)
        for name, values in self.columns:
            finite = np.isfinite(values)
            if finite.all():
                continue
            bad = ~finite & ~self.dropped
            if bad.any() and not allowed:
                raise NonFiniteValueError(
                    f"{name} is NaN or infinite in {name_rows(np.flatnonzero(bad))}. Mask or "
                    "remove those rows, or pass filter_non_finite=True."
                )
            found |= bad
        if found.any():
            message = f"Left out non-finite input in {name_rows(np.flatnonzero(found))}."
            warnings.warn(message, AstropyUserWarning, stacklevel=2)
            self.dropped |= found

    def refuse(self, bad: Array, problem: str, remedy: str) -> None:
        if bad.any() and (rows := np.flatnonzero(bad & ~self.dropped)).size:
            raise ValueError(f"{problem} in {name_rows(rows)}. {remedy}")


def read_data(
    x: Any, y: Any, z: Any, options: Mapping[str, Any], *, n_inputs: int, filter_non_finite: bool
) -> Data:
    """Check the data arguments, given the keywords of the call as ``options``."""
    if unknown := sorted(set(options) - DATA_KEYWORDS):
        raise TypeError(f"Unexpected keyword argument '{unknown[0]}'.")
    options = {key: value for key, value in options.items() if value is not None}
    axes = _name_axes(x, y, z, options, n_inputs)
    names = tuple(axis["name"] for axis in axes)
    columns = [read_column(axis["name"], axis["values"]) for axis in axes]
    units = tuple(column.unit for column in columns)
    if columns[-1].values.ndim == 0 or columns[-1].values.size == 0:
        raise ValueError(f"{names[-1]} must be an array with at least one point.")
    rows = _Rows(columns[-1].values.shape, names[-1])
    values = np.array([rows.add(n, column, scalar=False) for n, column in zip(names, columns)])

    limit = _read_limits(rows, axes)
    minus, plus, correlations = _read_errors(rows, axes, units, options, limit)
    factors = [_read_number(rows, *axis["factor"]) for axis in axes]
    weights = options.get("point_weights")
    by_density = isinstance(weights, str)
    if by_density and weights != "density":
        raise ValueError(f"point_weights must be an array or 'density', not {weights!r}.")
    weights = None if by_density else _read_number(rows, "point_weights", weights)
    if weights is not None:
        rows.dropped |= weights == 0
    rows.drop_non_finite(filter_non_finite)

    for name, column in rows.columns[len(names) :]:
        if name == "xy_corr" or name.startswith("The correlation"):
            rows.refuse(np.abs(column) >= 1, f"{name} is not between -1 and 1", "Check its values.")
        else:
            rows.refuse(column < 0, f"{name} is negative", "Give its size, without a sign.")
    if limit is not None:
        twice = np.count_nonzero(limit, axis=0) > 1
        rows.refuse(twice, "There is a limit on more than one axis", "Mask those rows.")
    _check_definite(rows, correlations, len(names))
    if rows.dropped.all():
        raise ValueError("There are too few points: every row is masked, or has zero weight.")

    keep = ~rows.dropped if rows.dropped.any() else slice(None)

    def kept(array: Array) -> Array:
        return np.ascontiguousarray(array[..., keep])

    symmetric = minus is plus or np.array_equal(kept(minus), kept(plus))
    minus = kept(minus)
    plus = minus if symmetric else kept(plus)
    if by_density:
        weights = density_weights(kept(values)[:-1], (minus * plus)[:-1])
    elif weights is not None:
        weights = kept(weights)
    slop_factor = None
    if any(factor is not None for factor in factors):
        slop_factor = kept(np.array([np.ones(rows.size) if f is None else f for f in factors]))
    return Data(
        names,
        units,
        values,
        ~rows.dropped,
        kept(values),
        minus,
        plus,
        {pair: kept(c).copy() for pair, c in correlations.items() if kept(c).any()},
        kept(limit) if limit is not None and kept(limit).any() else None,
        slop_factor,
        None if weights is None else normalised_weights(weights),
    )


def _name_axes(x: Any, y: Any, z: Any, options: Mapping[str, Any], n_inputs: int) -> list[dict]:
    """Return each axis's name and values, and its (keyword, argument) for each role."""

    def axis(name: str, values: Any) -> dict[str, Any]:
        keywords = {role: form.format(name) for role, form in _PER_AXIS.items()}
        roles = {role: (keyword, options.get(keyword)) for role, keyword in keywords.items()}
        return {"name": name, "values": values, **roles}

    if z is not None and n_inputs == 2:
        return [axis("x", x), axis("y", y), axis("z", z)]
    for form in _PER_AXIS.values():
        if form.format("z") in options:
            raise ValueError(f"{form.format('z')} was given without z.")
    if z is None and n_inputs == 1:
        return [axis("x", x), axis("y", y)]
    if z is not None or not isinstance(x, tuple | list) or len(x) != n_inputs:
        calls = {1: "x, y), with errors as keywords", 2: "x, y, z)"}
        call = calls.get(n_inputs, f"(x0, ..., x{n_inputs - 1}), y)")
        raise ValueError(f"The model has {n_inputs} input(s), so call fitter(model, {call}.")

    inputs = [axis(f"x{i}", values) for i, values in enumerate(x)]
    for role, form in _PER_AXIS.items():
        keyword = form.format("x")
        given = options.get(keyword, [None] * n_inputs)
        if np.isscalar(given) or getattr(given, "ndim", 1) == 0:
            given = [given] * n_inputs
        if len(given) != n_inputs:
            raise ValueError(
                f"{keyword} must have one entry, or None, for each of {n_inputs} inputs."
            )
        for i, entry in enumerate(given):
            inputs[i][role] = (f"{keyword}[{i}]", entry)
    return [*inputs, axis("y", y)]


def _read_number(rows: _Rows, name: str, argument: Any) -> Array | None:
    if argument is None:
        return None
    column = read_column(name, argument)
    if column.unit is not None and name != "point_weights":
        if not column.unit.is_equivalent(u.dimensionless_unscaled):
            raise u.UnitsError(f"{name} must be dimensionless, but is in '{column.unit}'.")
        column = column._replace(values=column.unit.to(u.dimensionless_unscaled, column.values))
    return rows.add(name, column)


def _read_limits(rows: _Rows, axes: list[dict]) -> Array | None:
    limit = None
    for index, axis in enumerate(axes):
        for role, side in (("upper", 1), ("lower", -1)):
            flags = _read_number(rows, *axis[role])
            if flags is None:
                continue
            name = axis[role][0]
            odd = (flags != 0) & (flags != 1) & ~np.isnan(flags)
            rows.refuse(
                odd, f"{name} is neither true nor false", "It is a boolean mask of the rows."
            )
            limit = np.zeros((len(axes), rows.size)) if limit is None else limit
            both = (flags == 1) & (limit[index] != 0)
            rows.refuse(both, f"{axis['name']} is both an upper and a lower limit", "Choose one.")
            limit[index, flags == 1] = side
    return limit


def _read_errors(
    rows: _Rows, axes: list[dict], units: tuple, options: Mapping[str, Any], limit: Array | None
) -> tuple[Array, Array, dict[tuple[int, int], Array]]:
    """Return the error bars below and above, and the correlations between axes."""
    given = [axis["errors"][0] for axis in axes if axis["errors"][1] is not None]
    spared = [None] * len(axes) if limit is None else list(limit != 0)
    if "cov" in options:
        if clash := given + [key for key in ("weights", "xy_corr") if key in options]:
            raise ValueError(f"cov holds all the errors, so {clash[0]} cannot be given with it.")
        return _read_covariance(rows, options["cov"], units, spared)

    minus = plus = np.zeros((len(axes), rows.size))
    for index, axis in enumerate(axes):
        name, argument = axis["errors"]
        if argument is None:
            continue
        values, unit, mask = column = read_difference(name, argument, units[index], axis["name"])
        if values.shape != rows.shape and values.shape in ((2,), (2, 1), (2, *rows.shape)):
            plus = plus.copy() if plus is minus else plus
            for side, bars in enumerate((minus, plus)):
                half = Column(np.asarray(values[side]), unit, None if mask is None else mask[side])
                bars[index] = rows.add(name, half, spared=spared[index])
        else:
            minus[index] = plus[index] = rows.add(name, column, spared=spared[index])

    if "weights" in options:
        name, output = axes[-1]["errors"][0], axes[-1]["name"]
        if name in given:
            raise ValueError(f"weights means 1/{name}, so give one of the two and not both.")
        column = read_difference("weights", options["weights"], units[-1], output, power=-1)
        weights = rows.add("weights", column, spared=spared[-1])
        zero = weights == 0
        # A limit's missing error has become a zero here, but a real zero weight drops its row.
        rows.dropped |= zero & (column.values.ravel() == 0)
        minus[-1] = plus[-1] = np.where(zero, 0.0, 1 / np.where(zero, 1.0, weights))
    correlation = _read_number(rows, "xy_corr", options.get("xy_corr"))
    if correlation is not None and not (plus[0].any() and plus[1].any()):
        raise ValueError("xy_corr needs error bars on both of the first two axes.")
    return minus, plus, {} if correlation is None else {(0, 1): correlation}


def _read_covariance(
    rows: _Rows, argument: Any, units: tuple, spared: list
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
        missing = None if spared[i] is None else spared[i] | spared[j]
        flat = rows.add("cov" if i != j else "The diagonal of cov", part, spared=missing)
        if i != j:
            rows.columns[-1] = ("cov", np.abs(flat))
        return flat

    errors, correlations = np.sqrt(np.abs([entry(i, i) for i in range(size)])), {}
    for i, j in combinations(range(size), 2):
        above, product = entry(i, j), errors[i] * errors[j]
        uneven = np.abs(above - entry(j, i)) > 1e-6 * product
        rows.refuse(uneven, "cov is not symmetric", "Check its values.")
        correlations[i, j] = np.divide(above, product, out=np.sign(above), where=product > 0)
        rows.columns.append(("The correlation in cov", correlations[i, j]))
    return errors, errors, correlations


def _check_definite(rows: _Rows, correlations: dict[tuple[int, int], Array], size: int) -> None:
    if sum(np.any(value) for value in correlations.values()) > 1:
        matrix = np.tile(np.eye(size), (rows.size, 1, 1))
        for (i, j), value in correlations.items():
            matrix[:, i, j] = matrix[:, j, i] = np.where(rows.dropped, 0.0, value)
        indefinite = np.linalg.eigvalsh(matrix)[:, 0] <= 0
        rows.refuse(indefinite, "cov is not positive definite", "Check its correlations.")
