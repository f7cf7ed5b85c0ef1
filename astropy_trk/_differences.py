"""First and second derivatives by finite differences, from one batched call."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ._typing import Array

__all__ = ["STEP", "Derivatives", "differentiate", "differentiate_each"]

# As a fraction of the scale on which a function changes, the step that balances rounding against
# truncation in a second difference.
STEP = 1e-4


class Derivatives(NamedTuple):
    """A value, with its gradient and Hessian."""

    value: Array
    gradient: Array
    hessian: Array

    @classmethod
    def zeros(cls, count: int, size: int) -> "Derivatives":
        """Return empty totals for ``count`` vectors, by ``size`` coordinates."""
        return cls(np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size)))


def differentiate(
    function: Callable[[list[Array]], Array],
    variables: Sequence[Any] | Array,
    steps: Sequence[Any] | Array,
    lower: Sequence[Any] | Array | None = None,
    upper: Sequence[Any] | Array | None = None,
) -> Derivatives:
    """Differentiate elementwise by d variables, each an array with the function's dimensions.

    ``function`` gets the variables with a new first axis. The gradient has one new first axis of
    length d, and the Hessian two. Beside a bound the differences are taken inside it.
    """
    return differentiate_each(lambda at: [function(at)], variables, steps, lower, upper)[0]


def differentiate_each(
    function: Callable[[list[Array]], Sequence[Array]],
    variables: Sequence[Any] | Array,
    steps: Sequence[Any] | Array,
    lower: Sequence[Any] | Array | None = None,
    upper: Sequence[Any] | Array | None = None,
) -> list[Derivatives]:
    """Like `differentiate`, for a function that returns several arrays of any shapes."""
    offsets = _stencil(len(variables))[0]
    centres = list(variables)
    if lower is not None:
        centres = [np.maximum(x, low + step) for x, low, step in zip(centres, lower, steps)]
    if upper is not None:
        centres = [np.minimum(x, high - step) for x, high, step in zip(centres, upper, steps)]
    outputs = function(
        [x + o.reshape(-1, *[1] * np.ndim(x)) * step for x, o, step in zip(centres, offsets, steps)]
    )
    return [_from_stencil(values, variables, centres, steps) for values in outputs]


def _from_stencil(values: Array, variables: Any, centres: list[Any], steps: Any) -> Derivatives:
    size = len(variables)
    _, first, second = _stencil(size)
    value, rises = values[0], values[1:] - values[0]
    up, down = rises[:size], rises[size : 2 * size]
    gradient, hessian = 0.5 * (up - down), np.empty((size, *up.shape))
    hessian[range(size), range(size)] = up + down
    hessian[first, second] = hessian[second, first] = rises[2 * size :] - up[first] - up[second]
    for i, (x, centre, step) in enumerate(zip(variables, centres, steps)):
        if centre is not x and (back := (x - centre) / step).any():
            value = value + back * (gradient[i] + 0.5 * back * hessian[i, i])
            gradient += back * hessian[i]
    for i, step in enumerate(steps):
        gradient[i] /= step
        hessian[i] /= step
        hessian[:, i] /= step
    return Derivatives(value, gradient, hessian)


@cache
def _stencil(size: int) -> tuple[Array, Array, Array]:
    """Return each variable's offsets, and the pair of variables that each corner moves."""
    unit, (first, second) = np.eye(size, dtype=np.int8), np.triu_indices(size, 1)
    offsets = np.concatenate([0 * unit[:1], unit, -unit, unit[first] + unit[second]])
    return offsets.T.copy(), first, second
