"""A model's derivatives by its parameters, from ``fit_deriv``, and the check that they hold."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from astropy.modeling.core import CompoundModel, Model

from .._typing import Array
from .calls import Evaluator, close
from .compiled import compile_bare

__all__ = ["agrees_with_differences", "compile_derivatives"]

# The check's step changes the curve by this fraction, which balances truncation and rounding.
_STEP = 1e-5
# Far above the error of such a difference, and far below that of a mistaken formula.
_TOLERANCE = 1e-5


def compile_derivatives(model: Model, wanted: Array) -> Evaluator | None:
    """Return an evaluator of the derivatives by the parameters at the ``wanted`` indices."""
    each = _by_each_parameter(model)
    if each is None:
        return None

    def evaluate(values: Any, inputs: Sequence[Array]) -> Array:
        derivatives = each(values, inputs)
        output = np.empty((len(wanted), *np.broadcast(values[0], *inputs).shape))
        for row, index in enumerate(wanted):
            output[row] = derivatives[index]
        return output

    return evaluate


def _by_each_parameter(model: Model) -> Callable[[Any, Sequence[Array]], Any] | None:
    """Combine the parts' derivatives. A compound's own ``fit_deriv`` does not broadcast."""
    if not isinstance(model, CompoundModel):
        if model.fit_deriv is None:
            return None
        if model.col_fit_deriv:
            return lambda values, inputs: model.fit_deriv(*inputs, *values)
        return lambda values, inputs: np.moveaxis(model.fit_deriv(*inputs, *values), -1, 0)
    if model.op not in ("+", "-", "*", "/"):
        return None
    of_left, of_right = _by_each_parameter(model.left), _by_each_parameter(model.right)
    if of_left is None or of_right is None:
        return None
    left, right = compile_bare(model.left), compile_bare(model.right)
    split = len(model.left.param_names)

    def combined(values: Any, inputs: Sequence[Array]) -> list[Array]:
        first, second = of_left(values[:split], inputs), of_right(values[split:], inputs)
        if model.op in ("+", "-"):
            return [*first, *(second if model.op == "+" else (-d for d in second))]
        f, g = left(values[:split], inputs), right(values[split:], inputs)
        by_f, by_g = (g, f) if model.op == "*" else (1 / g, -f / g**2)
        return [*(by_f * d for d in first), *(by_g * d for d in second)]

    return combined


@np.errstate(all="ignore")
def agrees_with_differences(
    derivatives: Evaluator, curve: Evaluator, trials: Array, free: Array, probe: Sequence[Array]
) -> bool:
    """Whether the derivatives broadcast, and match central differences at the (p, K) trials."""
    values = trials[:, :, None]
    heights = curve(values, probe)
    try:
        claimed = derivatives(values, probe)
        everywhere = [np.tile(x, (len(heights), 1)) for x in probe]
        point_by_point = derivatives(values.repeat(heights.shape[1], axis=2), everywhere)
    # A model's own code may fail in any way on arrays that it was not written for.
    except Exception:
        return False

    # A parameter's size is a poor guide to its step when it is, say, a Julian date.
    spread = np.ptp(heights, axis=1, keepdims=True)
    reach = np.where(spread > 0, spread, np.inf) / np.abs(claimed).max(axis=2, keepdims=True)
    steps = _STEP * np.fmin(reach, np.abs(values[free]) + (values[free] == 0))
    differences = np.empty_like(claimed)
    for row, index in enumerate(free):
        above, below = values.copy(), values.copy()
        above[index] += steps[row]
        below[index] -= steps[row]
        differences[row] = (curve(above, probe) - curve(below, probe)) / (above - below)[index]
    differences = differences.reshape(len(free), heights.size)
    # A parameter that does nothing on the probe leaves its derivative untested.
    return bool(differences.any(axis=1).all()) and all(
        close(found.reshape(differences.shape), differences, _TOLERANCE)
        for found in (claimed, point_by_point)
    )
