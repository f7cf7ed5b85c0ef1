"""Apply a model's ties to batches of parameter vectors."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from astropy import units as u
from astropy.modeling.core import Model

from .._typing import Array
from .astropy_private import set_unit

__all__ = ["Ties"]

# A tie on arrays does the same arithmetic as on numbers, so may differ by rounding alone.
_ROUNDING = 1e-13


class Ties:
    """Fills in the tied rows of (p, K) values. ``trials`` show how to do that quickly."""

    def __init__(self, model: Model, trials: Array, data_units: Sequence[Any]) -> None:
        model = self._model = model.copy()
        self._parameters = [getattr(model, name) for name in model.param_names]
        self._ties = [(i, p.tied) for i, p in enumerate(self._parameters) if p.tied]
        self._passes, self._batched = 1, False
        try:
            expected = self(trials.copy())
        except u.UnitsError as error:
            self._strip_units(data_units, error)
            expected = self(trials.copy())

        # A tie may read a parameter that is itself tied, and comes later.
        while not np.array_equal(again := self._in_turn(expected.copy(), 1), expected, True):
            if self._passes == len(self._ties):
                names = ", ".join(model.param_names[index] for index, _ in self._ties)
                raise ValueError(f"The ties of {names} go round in a circle. Leave one free.")
            expected, self._passes = again, self._passes + 1
        # A function written for single numbers may fail in any way on arrays.
        with suppress(Exception):
            together = self._together(trials.copy(), self._passes)
            self._batched = np.allclose(together, expected, rtol=_ROUNDING, atol=0, equal_nan=True)

    def __call__(self, values: Array) -> Array:
        if self._batched and values.shape[1] > 1:
            with suppress(ValueError, TypeError, ArithmeticError):
                return self._together(values, self._passes)
        return self._in_turn(values, self._passes)

    def _in_turn(self, values: Array, passes: int) -> Array:
        for vector in values.T:
            self._together(vector, passes)
        return values

    def _together(self, values: Array, passes: int) -> Array:
        for parameter, value in zip(self._parameters, values):
            parameter.value = value
        for index, tie in self._ties * passes:
            tied = self._value(tie, self._parameters[index].unit).reshape(values.shape[1:])
            values[index] = self._parameters[index].value = tied
        return values

    def _value(self, tie: Any, unit: Any) -> Array:
        try:
            value = tie(self._model)
        except ZeroDivisionError:
            return np.array(np.nan)
        if getattr(value, "unit", None) is not None:
            value = getattr(value, "quantity", value).to_value(unit or u.dimensionless_unscaled)
        return np.asarray(getattr(value, "value", value), float)

    def _strip_units(self, data_units: Sequence[Any], error: Exception) -> None:
        """Show the ties bare numbers, as astropy's fitters do, if those are in the data's units."""

        def bases(units: Any) -> set:
            return {base for unit in units if unit for base in getattr(unit, "bases", [unit])}

        if not bases(p.unit for p in self._parameters) <= bases(data_units):
            raise u.UnitsError(
                f"A tie does not suit the parameters' units: {error}. Give the numbers in it units."
            ) from None
        for parameter in self._parameters:
            set_unit(parameter, None)
