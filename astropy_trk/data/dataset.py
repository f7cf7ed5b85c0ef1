"""The data arguments of a fit, checked and in plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from astropy import units as u
from astropy.nddata import NDData

from .._typing import Array
from .columns import difference_unit, read_column
from .errors import check_definite, read_errors, read_limits
from .labels import Labels, read_labels
from .logarithms import in_logarithms
from .rows import Rows, read_number
from .selection import Selection, check_window, read_function, read_window
from .shared import SharedErrors, read_matrix, read_sources, settle
from .sizes import check_sizes
from .weights import density_weights, normalised_weights

__all__ = ["DATA_KEYWORDS", "Dataset", "read_data"]

_PER_AXIS = {
    "errors": "{}_err",
    "upper": "{}_upper_limit",
    "lower": "{}_lower_limit",
    "factor": "slop_{}_factor",
    "matrix": "{}_cov",
}
_SHARED = (
    "weights",
    "xy_corr",
    "cov",
    "point_weights",
    "groups",
    "systematics",
    "selection",
    "log",
)
DATA_KEYWORDS = {*_SHARED, *(form.format(axis) for form in _PER_AXIS.values() for axis in "xyz")}


@dataclass(frozen=True)
class Dataset:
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
    groups: Labels | None = None
    shared: SharedErrors | None = None
    selection: Selection | None = None
    # The axes that hold logarithms, and the data as they were given if there are any.
    log_axes: tuple[int, ...] = ()
    linear: "Dataset | None" = None

    def __len__(self) -> int:
        return self.values.shape[1]

    @property
    def rows(self) -> Array:
        """The position of each fitted row in the user's arrays."""
        return np.flatnonzero(self.used)

    @property
    def as_given(self) -> "Dataset":
        return self.linear or self

    def in_given_units(self, axis: int, values: Array) -> Array:
        """Return values on one of these axes as they would be before any logarithm."""
        return 10.0**values if axis % len(self.names) in self.log_axes else values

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

    @cached_property
    def detected(self) -> Array:
        """Which fitted rows are not limits."""
        return np.ones(len(self), bool) if self.limit is None else self.limit.sum(axis=0) == 0

    @cached_property
    def width_units(self) -> tuple[Any, ...]:
        """The unit of a difference on each axis, such as mag for ABmag."""
        return tuple(map(difference_unit, self.units))

    def take(self, rows: Array) -> "Dataset":
        """Return the fitted rows at these indices, which may repeat, as in a bootstrap.

        ``all_values`` and ``used`` still describe what the user passed. The errors that rows
        share are left behind.
        """

        def taken(array: Array | None) -> Any:
            return None if array is None else array.take(rows, axis=-1)

        plus, limit = taken(self.plus), taken(self.limit)
        return replace(
            self,
            values=taken(self.values),
            minus=taken(self.minus) if self.is_asymmetric else plus,
            plus=plus,
            correlations={pair: taken(value) for pair, value in self.correlations.items()},
            limit=limit if limit is not None and limit.any() else None,
            slop_factor=taken(self.slop_factor),
            weights=None if self.weights is None else normalised_weights(taken(self.weights)),
            groups=self.groups and Labels(self.groups.names, self.groups.index[rows]),
            shared=None,
            selection=self.selection and self.selection.take(rows),
            linear=self.linear and self.linear.take(rows),
        )


def read_data(
    x: Any, y: Any, z: Any, options: Mapping[str, Any], *, n_inputs: int, filter_non_finite: bool
) -> Dataset:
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
    rows = Rows(columns[-1].values.shape, names[-1])
    values = np.array([rows.add(n, column, scalar=False) for n, column in zip(names, columns)])

    _adopt_uncertainties(axes, options)
    limit, blanks = read_limits(rows, axes)
    minus, plus, correlations = read_errors(rows, axes, columns, options, limit)
    factors = [read_number(rows, *axis["factor"]) for axis in axes]
    weights = options.get("point_weights")
    by_density = isinstance(weights, str)
    if by_density and weights != "density":
        raise ValueError(f"point_weights must be an array or 'density', not {weights!r}.")
    weights = None if by_density else read_number(rows, "point_weights", weights)
    if weights is not None:
        rows.dropped |= weights == 0
    matrices = {
        index: (name, read_matrix(rows, name, given, units[index], names[index]))
        for index, (name, given) in enumerate(axis["matrix"] for axis in axes)
        if given is not None
    }
    sizes = rows.columns[len(names) :]
    sources = read_sources(rows, options.get("systematics", {}), names, units)
    groups = read_labels(rows, "groups", options["groups"]) if "groups" in options else None
    given, selection = options.get("selection"), None
    window = None if given is None or callable(given) else read_window(rows, given, names, units)
    rows.drop_non_finite(filter_non_finite)

    for name, blank in blanks.items():
        # Catalogues leave the flag of a detection blank, so dropping those rows would bias the fit.
        remedy = (
            "If they are detections, pass flags.filled(False). To leave them out, mask the data."
        )
        rows.refuse(blank, f"{name} is masked", remedy)
    for name, column in sizes:
        if name == "xy_corr" or name.startswith("The correlation"):
            rows.refuse(np.abs(column) >= 1, f"{name} is not between -1 and 1", "Check its values.")
        else:
            rows.refuse(column < 0, f"{name} is negative", "Give its size, without a sign.")
    if limit is not None:
        twice = np.count_nonzero(limit, axis=0) > 1
        rows.refuse(twice, "There is a limit on more than one axis", "Mask those rows.")
    check_definite(rows, correlations, len(names))
    if rows.dropped.all():
        raise ValueError("There are too few points: every row is masked, or has zero weight.")

    if window is not None:
        selection = check_window(rows, window, names, values, limit)
    keep = ~rows.dropped if rows.dropped.any() else slice(None)

    def kept(array: Array) -> Array:
        return np.ascontiguousarray(array[..., keep])

    symmetric = minus is plus or np.array_equal(kept(minus), kept(plus))
    minus = kept(minus)
    plus = minus if symmetric else kept(plus)
    fitted, used = kept(values), ~rows.dropped
    correlations = {pair: kept(c).copy() for pair, c in correlations.items() if kept(c).any()}
    shared = None
    if sources or matrices:
        shared, gained = settle(sources, matrices, used, plus)
        minus, plus, correlations = _widened(minus, plus, correlations, gained)
    error_names = ["cov" if "cov" in options else axis["errors"][0] for axis in axes]
    error_names[-1] = "weights" if "weights" in options else error_names[-1]
    check_sizes(names, error_names, fitted, [plus] if symmetric else [minus, plus], used)
    if weights is not None:
        weights = kept(weights)
    slop_factor = None
    if any(factor is not None for factor in factors):
        slop_factor = kept(np.array([np.ones(rows.size) if f is None else f for f in factors]))
    data = Dataset(
        names,
        # Nothing can be calculated from a unit that astropy could not parse.
        tuple(None if isinstance(unit, u.UnrecognizedUnit) else unit for unit in units),
        values,
        used,
        fitted,
        minus,
        plus,
        correlations,
        kept(limit) if limit is not None and kept(limit).any() else None,
        slop_factor,
        None if weights is None else normalised_weights(weights),
        groups and groups.take(used),
        shared,
        selection,
    )
    if callable(given):
        nested = z is None and n_inputs > 1
        selection = read_function(given, fitted, data.detected, data.rows, data.units, nested)
        data = replace(data, selection=selection)
    if "log" in options:
        data = in_logarithms(data, options["log"])
    if by_density:
        weights = density_weights(data.values[:-1], (data.minus * data.plus)[:-1])
        data = replace(data, weights=normalised_weights(weights))
    return data


def _widened(minus: Array, plus: Array, correlations: dict, variances: Array) -> tuple:
    """Add variances to the error bars, and keep the covariances between axes as they were."""
    above = np.hypot(plus, np.sqrt(variances))
    below = above if minus is plus else np.hypot(minus, np.sqrt(variances))
    shares = np.divide(minus + plus, below + above, np.ones(plus.shape), where=variances > 0)
    return below, above, {(i, j): c * shares[i] * shares[j] for (i, j), c in correlations.items()}


def _adopt_uncertainties(axes: list[dict], options: Mapping[str, Any]) -> None:
    """Use the uncertainty that an NDData carries, unless the call gives that axis's errors."""
    for axis in axes:
        values, (_, errors) = axis["values"], axis["errors"]
        overridden = "cov" in options or (axis is axes[-1] and "weights" in options)
        if errors is None and not overridden and isinstance(values, NDData):
            axis["errors"] = (f"{axis['name']}.uncertainty", values.uncertainty)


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
