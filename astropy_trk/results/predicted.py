"""The tables of `FitResult.predict` and `FitResult.predict_x`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from astropy import units as u
from scipy import interpolate, ndimage, special

from .._typing import Array
from ..data.columns import read_column, read_difference
from ..data.dataset import Dataset
from ..data.logarithms import LN10, is_logarithm
from .curve import FittedCurve
from .prediction import DRAWS, Predictor
from .tables import column

__all__ = ["input_columns", "levels_of", "output_columns", "probability"]

# Many rows are interpolated on a table with this many positions and errors, wherever one that is
# half as fine is already good to this share of an interval's width.
_POSITIONS, _ERRORS, _TOLERANCE = 257, 17, 0.02
_MOST_SIGMA = 3


def probability(sigma: float) -> float:
    """Return the probability within ``sigma`` standard deviations of a Gaussian's mean."""
    if not 0 < sigma < np.inf:
        raise ValueError(f"sigma must be a positive number, not {sigma!r}.")
    return float(special.erf(sigma / np.sqrt(2)))


def levels_of(sigma: float) -> Array:
    """Return the cumulative probabilities of an interval's lower end, middle and upper end."""
    if (mass := probability(sigma)) > probability(_MOST_SIGMA):
        raise ValueError(
            f"sigma must be at most {_MOST_SIGMA}, since predictions rest on {DRAWS} draws."
        )
    return 0.5 + np.array([-0.5, 0.0, 0.5]) * mass


def output_columns(
    curve: FittedCurve, data: Dataset, inputs: Sequence[Any], errors: Any, sigma: float
) -> dict[str, Any]:
    levels, at, given = levels_of(sigma), curve.read(inputs), data.as_given
    widths = None
    if errors is not None:
        if len(at) > 1 and not (isinstance(errors, tuple | list) and len(errors) == len(at)):
            raise ValueError(f"x_err must hold an entry for each of the inputs {data.names[:-1]}.")
        own = [
            _read_errors(data, axis, e, at[axis])
            for axis, e in enumerate(errors if len(at) > 1 else [errors])
        ]
        widths = np.array(np.broadcast_arrays(*own))
        at = np.broadcast_to(at, widths.shape)
    predictor, heights = Predictor(curve), curve.heights(at)[0]

    def each(function: Callable[..., Array], errors: Array | None = None) -> Array:
        return _by_rows(function, at, errors) if curve.is_pointwise else function(at, errors)

    ends: dict[str, Array] = {}
    output, slop = data.names[-1], each(lambda x, _: np.outer([-1, 1], curve.slop(x)))[1]
    if curve.is_sampled:
        stds = each(lambda x, _: np.outer([-1, 1], curve.stds(x)))[1]
        ends[f"{output}_lower"], ends[f"{output}_upper"] = each(lambda x, _: curve.band(x, sigma))
    else:
        stds = curve.stds(at)
    values = [data.in_given_units(axis, own) for axis, own in enumerate([*at, heights])]
    columns = {name: column(v, unit) for name, v, unit in zip(data.names, values, given.units)}
    linear = stds * LN10 * values[-1] if len(at) in data.log_axes else stds
    columns[f"{output}_std"] = column(linear, given.width_units[-1])
    columns["slop"] = column(slop, data.width_units[-1])
    lower, middle, upper = each(lambda x, e: predictor.outputs(x, e, levels), widths)
    ends |= {"predictive_lower": lower, "predictive_upper": upper, "predictive_median": middle}
    return columns | {
        n: column(data.in_given_units(-1, v), given.units[-1]) for n, v in ends.items()
    }


def input_columns(
    curve: FittedCurve, data: Dataset, outputs: Any, errors: Any, sigma: float
) -> dict[str, Any]:
    if len(data.names) > 2 or not curve.is_pointwise:
        raise ValueError("predict_x needs a model of one input, that can be evaluated anywhere.")
    levels, at = levels_of(sigma), curve.read_axis(1, outputs).ravel()
    widths = _read_errors(data, 1, 0.0 if errors is None else errors, at)
    at, units = np.broadcast_to(at, widths.shape), data.as_given.units
    predictor = Predictor(curve)
    ends = _by_rows(lambda y, e: predictor.inputs(y[0], e[0], levels), at[None], widths[None])
    lower, middle, upper = data.in_given_units(0, ends)
    return {
        "y": column(data.in_given_units(1, at), units[1]),
        "x": column(middle, units[0]),
        "predictive_lower": column(lower, units[0]),
        "predictive_upper": column(upper, units[0]),
    }


def _by_rows(function: Callable[..., Array], at: Array, errors: Array | None) -> Array:
    """Return a function's ordered (ends, M) values, or NaN for rows that are not finite."""
    given = at if errors is None else np.vstack([at, errors])
    left, known = np.isfinite(given).all(axis=0), None

    def evaluate(rows: Array) -> Array:
        return function(rows[: len(at)], None if errors is None else rows[len(at) :])

    is_varied = left.any() and np.ptp(given[1:, left], axis=1).any()
    if len(at) == 1 and left.sum() > 4 * _POSITIONS * (_ERRORS if is_varied else 1):
        known = _interpolated(evaluate, np.where(left, given, given[:, left][:, :1]))
        known[:, ~left] = np.nan
        left &= np.isnan(known).any(axis=0)
    exact = evaluate(given[:, left])
    found = np.full((len(exact), given.shape[1]), np.nan) if known is None else known
    found[:, left] = exact
    return found


def _interpolated(function: Callable[[Array], Array], given: Array) -> Array:
    """Interpolate in the position and any errors. That gives NaN where a table is too coarse."""
    axes = [np.unique(np.quantile(given[0], np.linspace(0, 1, _POSITIONS), method="nearest"))]
    for errors in given[1:]:
        usual = errors.mean() or 1.0
        nodes = np.geomspace(errors.min() + usual, errors.max() + usual, _ERRORS) - usual
        axes.append(np.unique(nodes.clip(errors.min(), errors.max())))
    mesh = np.array(np.meshgrid(*axes, indexing="ij"))
    table = function(mesh.reshape(len(axes), -1)).T.reshape(*mesh.shape[1:], -1)
    settings: dict[str, Any] = {"bounds_error": False, "fill_value": None}
    halved = table[(slice(None, None, 2),) * len(axes)]
    rough = interpolate.interpn([own[::2] for own in axes], halved, tuple(mesh), **settings)
    is_good = np.abs(rough - table).max(axis=-1) <= _TOLERANCE * np.ptp(table, axis=-1)
    table[ndimage.maximum_filter(~is_good, (7, 3)[: len(axes)])] = np.nan
    return interpolate.interpn(axes, table, given.T, **settings).T


def _read_errors(data: Dataset, axis: int, errors: Any, at: Array) -> Array:
    """Return a standard deviation for each position, on the fitted axis."""
    owner, given = data.names[axis], data.in_given_units(axis, at)
    name = "y_err" if axis == len(data.names) - 1 else "x_err"
    in_dex = axis in data.log_axes and is_logarithm(read_column(name, errors, widths=True).unit)
    unit = u.dex if in_dex else data.as_given.units[axis]
    values, _, mask = read_difference(name, errors, unit, owner, at=given)
    values = values if mask is None else np.where(mask, np.nan, values)
    if values.size not in (1, at.size) and (at.size > 1 or values.ndim > 1):
        raise ValueError(
            f"{name} must be one number, or one for each {owner}, but has shape {values.shape}."
        )
    if (values < 0).any() or np.isinf(values).any():
        raise ValueError(f"{name} must be finite and not negative.")
    return (
        values.ravel() / (LN10 * given)
        if axis in data.log_axes and not in_dex
        else values.ravel() + np.zeros(at.shape)
    )
