"""A model as seen on logarithmic axes.

A parameter that only scales an axis, such as an amplitude, is replaced by its own logarithm. A
power law is then a line, and is found to be one like any other.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset
from ..data.logarithms import antilog
from .calls import close
from .function import ModelFunction

__all__ = ["LogFunction"]

# A logarithm beyond this is too near overflow or underflow to keep its digits.
_LARGEST = 290.0
# The factors by which a parameter is scaled, to see if it only shifts the curve.
_FACTORS = np.array([1.0, 1.7, 1.7**2, 1e-3])
_SAME = 1e-10


class LogFunction(ModelFunction):
    """Its inputs, output and scaling parameters are logarithms. `fitted` is not for use."""

    is_logarithmic = True

    def __init__(self, function: ModelFunction, data: Dataset) -> None:
        vars(self).update(vars(function))
        self.linear, self._on_axis = function, np.isin(np.arange(len(data.names)), data.log_axes)
        self.degree, self.kind = None, type(None)
        self.probe = [np.log10(x) if on else x for x, on in zip(function.probe, self._on_axis)]
        self.extent = np.where(self._on_axis[:-1, None], np.log10(function.extent), function.extent)
        self.is_log = np.zeros(len(self.free), bool)
        self.is_log = np.array([*map(self._is_scale, range(len(self.free)))], bool)
        self.start = self.start.copy()
        self.start[self.free] = self.inside(self.start[self.free])
        self.lower, self.upper, self.trials = map(
            self.inside, (self.lower, self.upper, self.trials)
        )
        self.expected = self._output(function.expected)

    def inside(self, free: Array) -> Array:
        """Return the user's values of the free parameters as this function takes them."""
        return np.where(self.is_log, np.log10(np.maximum(free, 0.0)), free)

    @property
    def is_at_defaults(self) -> bool:  # type: ignore[override]
        return self.linear.is_at_defaults

    def complete(self, free: Array) -> Array:
        values = self.linear.complete(np.where(self.is_log, 10.0**free, free))
        values[self.free] = free.T
        return values

    def __call__(self, values: Any, inputs: Sequence[Array]) -> Array:
        values = np.array(values, float)
        values[self.free[self.is_log]] = 10.0 ** values[self.free[self.is_log]]
        return self._output(self.linear(values, antilog(inputs, self._on_axis)))

    def derivatives(self, values: Any, inputs: Sequence[Array]) -> None:
        return None

    def symbolic(self, values: Array, x: Any) -> Any:
        raise TypeError("A logarithm is no polynomial.")

    def is_pointwise(self) -> bool:
        return self.linear.is_pointwise()

    def _output(self, heights: Array) -> Array:
        if not self._on_axis[-1]:
            return heights
        logs = np.log10(heights)
        return np.where(np.abs(logs) < _LARGEST, logs, np.nan)

    def _is_scale(self, place: int) -> bool:
        """Whether scaling a parameter only shifts the curve: up, or along a logarithmic input."""
        function = self.linear
        if not (function.trials[:, place] > 0).all():
            return False
        trials = np.tile(function.trials[-1], (len(_FACTORS), 1))
        trials[:, place] *= _FACTORS
        values = function.complete(trials)[:, :, None]
        for axis in np.flatnonzero(self._on_axis)[::-1]:
            # Along the output's own axis no input moves.
            inputs = [
                x * _FACTORS[:, None] if i == axis else x for i, x in enumerate(function.probe)
            ]
            if axis < len(inputs) and not function.is_pointwise():
                continue
            changes = self._output(function(values, inputs))
            changes = (changes - changes[0])[:, np.isfinite(changes).all(axis=0)]
            if changes.size and axis < len(inputs) and np.abs(changes).max() < _SAME:
                return True
            rate = np.log10(_FACTORS[1:, None]) * changes[1:2, :1] / np.log10(_FACTORS[1])
            if (
                changes.size
                and axis == len(inputs)
                and rate.any()
                and close(changes[1:], rate + 0 * changes[1:], _SAME)
            ):
                return True
        return False
