"""Find out by trial whether a model is straight in its inputs, or linear in its parameters."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from .._typing import Array
from ..data.scaling import DataScaling
from .calls import close
from .function import ModelFunction

__all__ = ["is_flat", "linear_terms", "plane_coefficients", "plane_terms", "polynomial_terms"]

# So large that the model's fixed terms vanish beside it, and a power of two, so exact.
_HUGE = 2.0**400


@cache
def _far_probes(n_inputs: int) -> Array:
    random = np.random.default_rng(0)
    signs = random.choice([-1.0, 1.0], (n_inputs, 24))
    return signs * random.permuted(np.tile(np.geomspace(1e-2, 1e3, 24), (n_inputs, 1)), axis=1)


def plane_coefficients(function: ModelFunction, values: Any, scaling: DataScaling) -> Array:
    """Return the (k, ...) height and slopes, as rescaled, of a flat model's (p, ...) values."""
    centre, unit = scaling.centre[:-1], scaling.unit[:-1]
    # A long lever, so that the slopes stay exact however far the data lie from the origin.
    lever = unit + np.abs(centre) * (not function.is_logarithmic)
    inputs = centre[:, None] + np.concatenate([np.zeros((len(unit), 1)), np.diag(lever)], axis=1)
    shape = (-1,) + (1,) * np.ndim(values[0])
    heights = function(values, [x.reshape(shape) for x in inputs])
    heights[1:] -= heights[0]
    heights[1:] *= (unit / lever).reshape(shape)
    heights[0] -= scaling.centre[-1]
    heights /= scaling.unit[-1]
    return heights


def is_flat(function: ModelFunction, data: Array) -> bool:
    """Whether the model is a line or plane: at the ``data``, far beyond, and at its own values."""
    if function.degree is not None and (function.degree <= 1 or function.degree in function.free):
        return function.degree <= 1
    if len(data) == 1 and _is_bent(function.probe[0], function.expected[-1]):
        return False
    values = function.complete(function.trials)[:, :, None]
    low, high = function.extent.T
    lever = np.maximum(np.abs(low), np.abs(high))
    lever[lever == 0] = 1.0
    corners = function(values, list(np.concatenate([0 * lever[:, None], np.diag(lever)], axis=1)))
    if not np.isfinite(corners).all():
        return False
    slopes = (corners[:, 1:] - corners[:, :1]) / lever

    def straight(inputs: Array, heights: Array) -> bool:
        size = np.abs(corners).max(axis=1, keepdims=True) * (1 + (1 / lever) @ np.abs(inputs))
        is_near = np.abs(corners[:, :1] + slopes @ inputs - heights) <= 1e-13 * size
        return bool((is_near | (function.is_logarithmic & ~np.isfinite(heights))).all())

    if not straight(np.array(function.probe), function.expected):
        return False
    span = np.where(high > low, high - low, lever)[:, None]
    far = (low + high)[:, None] / 2 + span * _far_probes(len(low))
    # A narrow feature can slip between the probe's points.
    inputs = np.concatenate([data, far, np.tile(values.ravel(), (len(low), 1))], axis=1)
    if function.is_logarithmic:
        inputs = inputs.clip(low[:, None] - 20 * span, high[:, None] + 20 * span)
    return straight(inputs, function(values, list(inputs)))


def _is_bent(x: Array, heights: Array) -> bool:
    """A quick test on three points, which spares most curves the thorough one."""
    three = [0, len(x) // 2, -1]
    (x0, x1, x2), (y0, y1, y2) = x[three].tolist(), heights[three].tolist()
    twist = (y1 - y0) * (x2 - x0) - (y2 - y0) * (x1 - x0)
    return abs(twist) > 1e-9 * (abs(y0) + abs(y1) + abs(y2)) * (abs(x0) + abs(x1) + abs(x2))


def _step(function: ModelFunction) -> float:
    return 1.0 if function.is_logarithmic else _HUGE


def _unit_vectors(function: ModelFunction) -> Array:
    size = len(function.free)
    return function.complete(np.concatenate([np.zeros((1, size)), _step(function) * np.eye(size)]))


def linear_terms(
    function: ModelFunction, data: Array
) -> Callable[[Sequence[Array]], tuple[Array, Array]] | None:
    """Return a function from inputs to the offset and (P, N) basis of a linear model, or None."""
    vectors = _unit_vectors(function)[:, :, None]

    def terms(inputs: Sequence[Array]) -> tuple[Array, Array]:
        values = function(vectors, inputs)
        return values[0], (values[1:] - values[0]) / _step(function)

    if function.degree is not None:
        return terms
    offset, basis = terms(function.probe)
    if not close(offset + function.trials @ basis, function.expected, 1e-9):
        return None
    offset, basis = terms(list(data))
    # A parameter that does nothing on its own, such as a line's centre, may act through another.
    if not (np.isfinite(offset).all() and np.isfinite(basis).all() and basis.any(axis=1).all()):
        return None
    # The trials all lie near the start, and a model such as abs(a) * x is linear there.
    far = -np.array([[1.0], [0.3 if function.is_logarithmic else 1e3]]) * function.trials[-1]
    trials = np.concatenate([function.trials, far])
    actual = function(function.complete(trials)[:, :, None], list(data))
    return terms if close(offset + trials @ basis, actual, 1e-9) else None


def plane_terms(function: ModelFunction, scaling: DataScaling) -> Array:
    """Return a flat, linear model's (1 + P, k) offset and basis, as a height and slopes."""
    terms = plane_coefficients(function, _unit_vectors(function), scaling).T
    terms[1:] = (terms[1:] - terms[0]) / _step(function)
    if function.is_logarithmic:
        # What is exactly zero for a line has been through a power and a logarithm here.
        terms[1:] *= np.abs(terms[1:]) > 1e-11 * np.abs(terms[1:]).max(axis=1, keepdims=True)
    return terms


def polynomial_terms(function: ModelFunction, scaling: DataScaling) -> Array | None:
    """Return a linear model's (1 + P, degree + 1) offset and basis, as powers of x as rescaled.

    The model is handed a polynomial in place of x, so no digits are lost to a large offset.
    """
    x = Polynomial([scaling.centre[0], scaling.unit[0]])
    try:
        rows = [(function.symbolic(vector, x) + 0 * x).coef for vector in _unit_vectors(function).T]
        terms = np.array([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows], float)
    # Anything but sums and products of x fails, each in its own way.
    except Exception:
        return None
    terms[1:] = (terms[1:] - terms[0]) / _step(function)
    centred = (function.probe[0] - scaling.centre[0]) / scaling.unit[0]
    powers = centred ** np.arange(terms.shape[1])[:, None]
    if not close((terms[0] + function.trials @ terms[1:]) @ powers, function.expected, 1e-9):
        return None
    terms[0, 0] -= scaling.centre[-1]
    return terms / scaling.unit[-1]
