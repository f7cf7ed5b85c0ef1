"""A model's derivatives by its free parameters, for many vectors and inputs at once."""

from collections.abc import Callable

import numpy as np

from .._typing import Array
from .function import ModelFunction
from .relation import Inputs

__all__ = ["linear_derivatives", "model_derivatives"]


def linear_derivatives(terms: Callable, values: Array, inputs: Inputs) -> Array:
    """Return a linear model's (P, K, N) derivatives, which do not depend on its ``values``."""
    shape = np.broadcast(values[0], *inputs).shape
    inputs = np.broadcast_arrays(*inputs)
    basis = terms([x.ravel() for x in inputs])[1]
    return np.broadcast_to(
        basis.reshape(len(basis), *np.atleast_2d(inputs[0]).shape), (len(basis), *shape)
    )


def model_derivatives(
    function: ModelFunction, steps: Array, lower: Array, upper: Array, values: Array, inputs: Inputs
) -> Array:
    """Return the (P, K, N) derivatives by the free parameters: the model's own, or differences."""
    if (own := function.derivatives(values, list(inputs))) is not None:
        return own
    free = values[function.free, :, 0].T
    up, down = np.minimum(free + steps, upper), np.maximum(free - steps, lower)
    moved = np.where(np.eye(len(steps), dtype=bool)[:, None], np.array([up, down])[:, None], free)
    trials = function.complete(moved.reshape(-1, len(steps)))[:, :, None]
    tiled = [x if np.ndim(x) == 1 else np.tile(x, (len(trials[0]) // len(x), 1)) for x in inputs]
    above, below = function(trials, tiled).reshape(2, len(steps), len(free), -1)
    return (above - below) / (up - down).T[:, :, None]
