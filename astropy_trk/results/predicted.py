"""The tables of `FitResult.predict` and `FitResult.predict_x`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array
from ..data.columns import read_difference
from ..data.dataset import Dataset
from ..data.logarithms import LN10
from .curve import FittedCurve
from .prediction import Predictor
from .tables import column

__all__ = ["input_columns", "levels_of", "output_columns", "probability"]


def probability(sigma: float) -> float:
    """Return the probability within ``sigma`` standard deviations of a Gaussian's mean."""
    if not 0 < sigma < np.inf:
        raise ValueError(f"sigma must be a positive number, not {sigma!r}.")
    return float(special.erf(sigma / np.sqrt(2)))


def levels_of(sigma: float) -> Array:
    """Return the cumulative probabilities of an interval's lower end, middle and upper end."""
    return 0.5 + np.array([-0.5, 0.0, 0.5]) * probability(sigma)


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
    heights, stds = curve.heights(at)[0], curve.stds(at)
    values = [data.in_given_units(axis, own) for axis, own in enumerate([*at, heights])]
    columns = {name: column(v, unit) for name, v, unit in zip(data.names, values, given.units)}
    output = data.names[-1]
    linear = stds * LN10 * values[-1] if len(at) in data.log_axes else stds
    columns[f"{output}_std"] = column(linear, given.width_units[-1])
    columns["slop"] = column(curve.slop(at), data.width_units[-1])
    ends = (
        dict(zip((f"{output}_lower", f"{output}_upper"), curve.band(at, sigma)))
        if curve.is_sampled
        else {}
    )
    lower, middle, upper = Predictor(curve).outputs(at, widths, levels)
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
    lower, middle, upper = data.in_given_units(0, Predictor(curve).inputs(at, widths, levels))
    return {
        "y": column(data.in_given_units(1, at), units[1]),
        "x": column(middle, units[0]),
        "predictive_lower": column(lower, units[0]),
        "predictive_upper": column(upper, units[0]),
    }


def _read_errors(data: Dataset, axis: int, errors: Any, at: Array) -> Array:
    """Return a standard deviation for each position, on the fitted axis."""
    owner, given = data.names[axis], data.in_given_units(axis, at)
    name = "y_err" if axis == len(data.names) - 1 else "x_err"
    values, _, mask = read_difference(name, errors, data.as_given.units[axis], owner, at=given)
    values = values if mask is None else np.where(mask, np.nan, values)
    if values.size not in (1, at.size) and (at.size > 1 or values.ndim > 1):
        raise ValueError(
            f"{name} must be one number, or one for each {owner}, but has shape {values.shape}."
        )
    if (values < 0).any() or np.isinf(values).any():
        raise ValueError(f"{name} must be finite and not negative.")
    return (
        values.ravel() / (LN10 * given)
        if axis in data.log_axes
        else values.ravel() + np.zeros(at.shape)
    )
