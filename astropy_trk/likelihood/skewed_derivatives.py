"""Derivatives of a skewed residual's penalty, which evaluate its density only once.

The density's own derivatives are exact. Only its widths and weights are differenced, which are
cheap, and on a plane are often the same for every row.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._differences import Derivatives, differentiate_each
from .._typing import Array
from ..data.points import Points
from .convolution import LEAST_BLUR, NARROWEST, convolved_derivatives
from .densities import Split, combine_splits
from .residuals import Scatter

__all__ = ["is_smoothly_skewed", "skewed_derivatives"]

# The squared mean of a split normal over its variance, when its widths differ twentyfold.
_ONE_SIDED = 1.52
# The least share of the variance that a lopsided slop may have.
_LEAST_SLOP = 1e-8


def is_smoothly_skewed(points: Points, scatter: Scatter, slops: list[Array], variance: Any) -> bool:
    """Whether `skewed_derivatives` applies, given the lopsided slops that are varied."""
    if scatter.nu is not None or points.cross or (points.limit is not None and points.limit.any()):
        return False
    # A bar of nearly zero makes a wall, which exact derivatives do not see coming.
    if points.shift is not None and (points.shift**2 > _ONE_SIDED * points.variance).any():
        return False
    # A width goes as the root of its slop, which is infinitely steep at zero.
    return all((slop > _LEAST_SLOP * variance).all() for slop in slops)


def skewed_derivatives(
    parts: Callable[[list[Array]], list[Split]], variables: Sequence[Any], steps: Sequence[Any]
) -> Derivatives:
    """Differentiate by the (K, N) residual, its variance, and the variables that shape it.

    ``parts`` maps all the variables to the split normals, none of which may be about to vanish.
    """
    residual, variance = variables[:2]

    def describe(at: list[Array]) -> list[Array]:
        outputs, ones = [], np.ones((len(at[0]), 1, 1))
        for weight, shape in combine_splits(parts([residual, *at]), total=at[0]):
            widths = [width for part in shape.parts for width in part.widths(1.0, floor=0.0)]
            form = -shape.offset, -sum(part.variance for part in shape.parts), *widths
            outputs += [np.stack(np.broadcast_arrays(ones, *form)[1:], axis=1), weight * ones]
        return outputs

    # The variables are counted in steps, so that what is the same for all rows stays so.
    found = differentiate_each(
        lambda at: describe([x + n * step for x, n, step in zip(variables[1:], at, steps[1:])]),
        np.zeros((len(variables) - 1, 1, 1)),
        np.ones(len(variables) - 1),
    )
    per_step = 1 / np.array(np.broadcast_arrays(np.ones((1, 1)), *steps[2:]))[1:, None]
    value, gradient, hessian = (
        np.zeros((*[len(variables)] * order, *variance.shape)) for order in range(3)
    )
    for form, weight in zip(found[::2], found[1::2]):
        own = _one_shape(residual, variance, form, per_step, weight.value > 0)
        if len(found) == 2:
            value, gradient, hessian = own
            break
        units = np.array([1 / step + 0 * variance for step in steps[1:]])
        slope = weight.gradient * units
        value += weight.value * own.value
        gradient += weight.value * own.gradient
        gradient[1:] += slope * own.value
        hessian += weight.value * own.hessian
        hessian[1:, 1:] += weight.hessian * (units * own.value) * units[:, None]
        mixed = slope[:, None] * own.gradient
        hessian[1:] += mixed
        hessian[:, 1:] += mixed.swapaxes(0, 1)
    # The penalty is that of the standardised residual.
    gradient[1] -= 1 / variance
    hessian[1, 1] += 1 / (variance * variance)
    return Derivatives(value - np.log(variance), gradient, hessian)


def _one_shape(
    residual: Array, variance: Array, form: Derivatives, per_step: Array, used: Array
) -> Derivatives:
    """Return the derivatives of one shape's penalty where it is ``used``, and zero elsewhere.

    ``form`` has what it adds to the residual and to the variance, and then its widths.
    """
    local = np.array(np.broadcast_to(form.value, (len(form.value), *variance.shape)))
    local[0] += residual
    local[1] = np.maximum(local[1] + variance, LEAST_BLUR * variance)
    local[2:] += NARROWEST * np.sqrt(variance)
    rows = None if used.all() else np.flatnonzero(used)
    flat = local.reshape(len(local), -1)
    flat = flat if rows is None else flat.take(rows, axis=1)
    found = convolved_derivatives(flat[0], flat[1], np.split(flat[2:], len(flat) // 2 - 1))

    def spread(values: Array) -> Array:
        if rows is not None:
            values, known = np.zeros((*values.shape[:-1], variance.size)), values
            values[..., rows] = known
        return values.reshape(*values.shape[:-1], *variance.shape)

    value, first, second = map(spread, found)
    size = 2 + len(per_step)
    gradient, hessian = np.empty((size, *value.shape)), np.empty((size, size, *value.shape))
    gradient[:2], hessian[:2, :2] = first[:2], second[:2, :2]
    if len(per_step):
        jacobian = form.gradient[1:] * per_step
        bend = form.hessian[1:, 1:] * per_step * per_step[:, None]
        mixed = np.einsum("ia...,ab...->ib...", jacobian, second)
        gradient[2:] = np.einsum("ia...,a...->i...", jacobian, first)
        hessian[2:, :2], hessian[:2, 2:] = mixed[:, :2], mixed[:, :2].swapaxes(0, 1)
        hessian[2:, 2:] = np.einsum("ia...,ja...->ij...", jacobian, mixed)
        hessian[2:, 2:] += np.einsum("ija...,a...->ij...", bend, first)
    return Derivatives(value, gradient, hessian)
