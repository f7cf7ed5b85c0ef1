"""Project data of any dimension onto the two axes of a panel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset

__all__ = ["Cloud", "against_input", "axis_names", "edge_on", "residual_bars"]


class Cloud(NamedTuple):
    """N points in a panel. Arrays are (2, N), horizontal first, but for the correlation."""

    values: Array
    minus: Array
    plus: Array
    # 1 for an upper limit, -1 for a lower one, and else 0.
    limit: Array
    correlation: Array

    def take(self, rows: Array) -> "Cloud":
        return Cloud(*(array[..., rows] for array in self))

    def detail(self) -> int:
        """Return how many error bars, limits and correlations there are to draw."""
        return sum(int(np.count_nonzero(array)) for array in self[1:])


def axis_names(data: Dataset, labels: Sequence[str] | None) -> Sequence[str]:
    """Return the user's name for each axis, or its name in the fitter's call."""
    if labels is None:
        return data.names
    if not isinstance(labels, list | tuple) or len(labels) != len(data.names):
        raise ValueError(f"labels must be a list with a name for each of the axes {data.names}.")
    return labels


def _limits(data: Dataset) -> Array:
    return np.zeros(data.values.shape) if data.limit is None else data.limit


def against_input(data: Dataset, axis: int) -> Cloud:
    """Return the output against one input, as they were given."""
    data, pair = data.as_given, [axis, len(data.names) - 1]
    correlation = data.correlations.get((pair[0], pair[1]), np.zeros(len(data)))
    return Cloud(
        data.values[pair], data.minus[pair], data.plus[pair], _limits(data)[pair], correlation
    )


def _covariance(data: Dataset, first: Array, second: Array) -> Array:
    """Return the covariance of two sums over the axes, given each axis's signed error in them."""
    total = (first * second).sum(axis=0)
    for (i, j), correlation in data.correlations.items():
        total = total + correlation * (first[i] * second[j] + first[j] * second[i])
    return total


def _combination(data: Dataset, factors: Array) -> tuple[Array, Array, Array]:
    """Return the bars below and above, and the limits, of a linear combination of the axes."""
    rising = factors > 0
    below = factors * np.where(rising, data.minus, data.plus)
    above = factors * np.where(rising, data.plus, data.minus)
    minus, plus = (np.sqrt(np.abs(_covariance(data, side, side))) for side in (below, above))
    return minus, plus, np.sign((factors * _limits(data)).sum(axis=0))


def residual_bars(data: Dataset, slopes: Array) -> tuple[Array, Array, Array]:
    """Return the residuals' bars and limits, with every axis's error carried along the curve."""
    return _combination(data, np.vstack([-np.nan_to_num(slopes), np.ones(len(data))]))


def edge_on(data: Dataset, heights: Array, slopes: Array) -> Cloud:
    """Return the output against the model's value, whose errors are the inputs' carried through."""
    across = np.vstack([np.nan_to_num(slopes), np.zeros(len(data))])
    up = np.eye(len(across))[-1, :, None]
    minus, plus, limit = map(np.array, zip(_combination(data, across), _combination(data, up)))
    errors = (data.minus + data.plus) / 2
    first, second = across * errors, up * errors
    product = np.sqrt(np.abs(_covariance(data, first, first))) * errors[-1]
    correlation = _covariance(data, first, second) / np.where(product > 0, product, 1.0)
    values = np.array([heights, data.values[-1]])
    if len(slopes) in data.log_axes:
        given, level = data.as_given, 10.0**heights
        values = np.array([level, given.values[-1]])
        minus = np.array([level * (1 - 10.0 ** -minus[0]), given.minus[-1]])
        plus = np.array([level * (10.0 ** plus[0] - 1), given.plus[-1]])
    return Cloud(values, minus, plus, limit, np.clip(correlation, -1, 1))
