"""Gradients and Hessians by finite differences, each from one batched call."""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..likelihood.objective import Objective

__all__ = ["Derivatives", "differentiate"]


class Derivatives(NamedTuple):
    """At G vectors, with respect to m of their parameters, per step rather than per unit."""

    value: Array
    gradient: Array
    hessian: Array
    steps: Array


@cache
def _stencil(size: int, central: bool) -> tuple[Array, Array, Array]:
    """Return the offsets, and the matrices that turn their values into the two derivatives."""
    unit, pairs = np.eye(size), list(combinations(range(size), 2))
    signs = (1, -1) if central else (1,)
    corners = [sign * (unit[i] + unit[j]) for i, j in pairs for sign in signs]
    offsets = np.array([np.zeros(size), *unit, *-unit, *corners])
    gradient, hessian = np.zeros((len(offsets), size)), np.zeros((len(offsets), size, size))
    side = {1: 1 + np.arange(size), -1: 1 + size + np.arange(size)}
    for i in range(size):
        gradient[[side[1][i], side[-1][i]], i] = 0.5, -0.5
        hessian[[0, side[1][i], side[-1][i]], i, i] = -2, 1, 1
    corner = 1 + 2 * size
    for i, j in pairs:
        for sign in signs:
            rows = [corner, 0, side[sign][i], side[sign][j]]
            hessian[rows, i, j] += np.array([1, 1, -1, -1]) / len(signs)
            corner += 1
        hessian[:, j, i] = hessian[:, i, j]
    return offsets, gradient, hessian.reshape(len(offsets), -1)


def differentiate(
    objective: Objective, params: Array, index: Array, steps: Array, central: bool = False
) -> Derivatives:
    """Differentiate at (G, n) vectors, with respect to the parameters in ``index``.

    ``central`` makes the cross terms second-order accurate too. Where the objective is undefined
    nearby the steps shrink, and if that fails the derivatives are NaN.
    """
    offsets, to_gradient, to_hessian = _stencil(len(index), central)
    lower, upper, at = objective.lower[index], objective.upper[index], params[:, index]
    steps = np.minimum(steps, (upper - lower) / 2)
    for _ in range(3):
        # Beside a bound the stencil moves inside it, and the gradient is carried back.
        centre = np.minimum(np.maximum(at, lower + steps), upper - steps)
        batch = params[:, None].repeat(len(offsets) + 1, axis=1)
        batch[:, 1:, index] = centre[:, None] + offsets * steps[:, None]
        values = objective(batch)
        rises = values[:, 1:] - values[:, 1:2]
        broken = ~np.isfinite(rises.sum(axis=1)) & np.isfinite(values[:, 0])
        if not broken.any():
            break
        steps = np.where(broken[:, None], steps / 100, steps)
    hessian = (rises @ to_hessian).reshape(len(params), len(index), len(index))
    gradient = rises @ to_gradient + (hessian @ ((at - centre) / steps)[:, :, None])[:, :, 0]
    return Derivatives(values[:, 0], gradient, hessian, steps)
