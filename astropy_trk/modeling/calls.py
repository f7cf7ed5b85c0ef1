"""Call a model as its user would. Every faster way to evaluate it is checked against this."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from astropy import units as u
from astropy.modeling.convolution import Convolution
from astropy.modeling.core import CompoundModel, Model
from astropy.modeling.parameters import ParameterError

from .._typing import Array
from ..data.columns import difference_unit, with_unit

__all__ = [
    "OUT_OF_DOMAIN",
    "SAME_CURVE",
    "Evaluator",
    "close",
    "in_unit",
    "real_call",
    "set_values",
]

# Takes p parameter arrays and the inputs, all plain and all broadcasting together, and returns
# plain values in the data's unit.
Evaluator = Callable[[Any, Sequence[Array]], Array]

# What a model raises for parameters or inputs at which it is not defined.
OUT_OF_DOMAIN = (ValueError, ArithmeticError, ParameterError)

# Two ways to compute one curve differ by less than this fraction of its largest value. It leaves
# room for the rounding of a long formula, and is far below any error bar.
SAME_CURVE = 1e-10


def set_values(model: Model, values: Any) -> None:
    """Set the parameters, and drop the curve that ``convolve_models_fft`` kept for the old ones."""
    model.parameters = values
    parts = [model]
    while parts:
        if isinstance(part := parts.pop(), CompoundModel):
            parts += [part.left, part.right]
            if isinstance(part, Convolution):
                part.clear_cache()


def real_call(
    model: Model, units: Sequence[Any], equivalencies: Mapping | None, values: Any, inputs: Any
) -> Array:
    """Set one parameter vector, call the model, and return its values in the last unit."""
    set_values(model, values)
    quantities = map(with_unit, inputs, units)
    keywords = {"equivalencies": equivalencies} if equivalencies else {}
    return in_unit(model(*quantities, **keywords), units[-1])


def in_unit(output: Any, unit: Any) -> Array:
    """Return a model's output as plain values in the data's unit."""
    if not isinstance(output, u.Quantity):
        if unit is None:
            return output
        output = u.Quantity(output)
    if isinstance(output.unit, u.UnitBase) and output.unit == difference_unit(unit):
        # Few parameters can hold ABmag or dex(Msun), so a plain mag or dex stands for them.
        return output.value
    return output.to_value(unit or u.dimensionless_unscaled)


def close(first: Array, second: Array, tolerance: float) -> bool:
    """Whether two sets of curves agree, each to a fraction of its own largest value."""
    gap = np.abs(first - second)
    if not gap.any():
        return True
    finite = np.isfinite(gap)
    if finite.all():
        return bool((gap <= tolerance * np.abs(second).max(axis=-1, keepdims=True)).all())
    if (np.isfinite(first) != np.isfinite(second)).any():
        return False
    return close(np.where(finite, first, 0.0), np.where(finite, second, 0.0), tolerance)
