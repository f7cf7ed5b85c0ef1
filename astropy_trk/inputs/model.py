"""An astropy Model as a batched function of its free parameters."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from astropy import units as u
from astropy.modeling.core import Model
from astropy.modeling.fitting import UnsupportedConstraintError

from .._typing import Array
from .data import Data
from .evaluators import OUT_OF_DOMAIN, Evaluator, evaluators, one_by_one, real_call
from .model_units import adopt_units, call_with_units

__all__ = ["ModelFunction", "check_model", "close"]

_PROBE_POINTS = 48


def check_model(model: Model) -> None:
    """Refuse the kinds of model that cannot be fitted."""
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be an astropy Model instance, such as Linear1D(), not {model!r}."
        )
    if len(model) > 1:
        raise ValueError("model is a model set. Fit one model at a time, or use fit_many.")
    if model.n_outputs != 1:
        raise ValueError(f"model has {model.n_outputs} outputs, but only one can be fitted.")
    if model.eqcons or model.ineqcons:
        raise UnsupportedConstraintError(
            "eqcons and ineqcons are not supported: use tied or bounds."
        )
    if not model.param_names:
        raise ValueError("model has no parameters to fit.")
    if len(model.parameters) != len(model.param_names):
        raise ValueError("model has an array-valued parameter, but only scalars can be fitted.")


def close(first: Array, second: Array, tolerance: float) -> bool:
    """Whether two sets of curves agree, each to a fraction of its own largest value."""
    gap = np.abs(first - second)
    finite = np.isfinite(gap)
    if finite.all():
        return bool((gap <= tolerance * np.abs(second).max(axis=-1, keepdims=True)).all())
    if (np.isfinite(first) != np.isfinite(second)).any():
        return False
    return close(np.where(finite, first, 0.0), np.where(finite, second, 0.0), tolerance)


@cache
def _jitter(size: int) -> Array:
    return np.random.default_rng(0).uniform(0.02, 0.2, (2, size))


class ModelFunction:
    """Evaluates a model on plain arrays in the data's units. Parameters keep their own units."""

    def __init__(self, model: Model, data: Data, equivalencies: Mapping | None = None) -> None:
        self._model = model.copy()
        self.label = model.name or type(model).__name__
        self.names: tuple[str, ...] = tuple(model.param_names)
        parameters = [getattr(self._model, name) for name in self.names]
        self.start = np.array([parameter.value for parameter in parameters], float).ravel()
        self.priors = {n: p.prior for n, p in zip(self.names, parameters) if p.prior is not None}
        self._ties = [(i, p.tied) for i, p in enumerate(parameters) if p.tied]
        bounds = np.array([parameter.bounds for parameter in parameters], float)
        lower, upper = np.fmax(bounds[:, 0], -np.inf), np.fmin(bounds[:, 1], np.inf)
        loose = np.array([not (p.fixed or p.tied) for p in parameters])
        for name, value, low, high in zip(self.names, self.start, lower, upper):
            if low > high:
                raise ValueError(f"The bounds of {name} are the wrong way round: ({low}, {high}).")
            if not np.isfinite(value):
                raise ValueError(f"The starting value of {name} is {value}.")
        self.start[loose] = np.clip(self.start, lower, upper)[loose]
        self.free = np.flatnonzero(loose & (lower < upper))
        self.tied = [index for index, _ in self._ties]
        self.lower, self.upper = lower[self.free], upper[self.free]

        self._data_units, self._equivalencies = data.units, equivalencies
        inputs = data.values[:-1]
        self.extent = np.stack([inputs.min(axis=1), inputs.max(axis=1)], axis=1)
        self.probe = list(inputs[:, :: -(-len(data) // _PROBE_POINTS)])
        # The start, and two unlike it, so that no special value hides a fault in what is checked.
        start = self.start[self.free]
        jitter = _jitter(len(start)) * np.where(start == 0, 1.0, np.abs(start))
        span = np.fmin(self.upper - self.lower, 1e300)
        jitter = np.minimum(jitter, _jitter(len(start)) * span)
        self.trials = np.vstack(
            [start, start + np.where(start + jitter > self.upper, -jitter, jitter)]
        )

        # A model without units is fitted to the data's bare values, and takes units afterwards.
        self._has_units = any(p.unit is not None for p in parameters) or self._needs_units()
        self._call_units = data.units if self._has_units else (None,) * len(data.units)
        self._call = partial(real_call, self._model, self._call_units, equivalencies)
        self._template = self._model
        trial_values = self.complete(self.trials)
        self._agree_units(trial_values)
        self._fast, self._single, self.expected = self._choose_evaluator(trial_values)
        self.units = [getattr(self._template, name).unit for name in self.names]

    def complete(self, free: Array) -> Array:
        """Return all (p, K) parameter values, given (K, P) free ones."""
        values = np.empty((len(self.start), len(free)))
        values[:] = self.start[:, None]
        values[self.free] = free.T
        if self._ties:
            parameters = [getattr(self._model, name) for name in self.names]
            for vector in values.T:
                for parameter, value in zip(parameters, vector):
                    parameter.value = value
                for index, tie in self._ties:
                    vector[index] = parameters[index].value = self._tie_value(index, tie)
        return values

    def __call__(self, values: Any, inputs: Sequence[Array]) -> Array:
        """Return the model for p parameter arrays and inputs that all broadcast together."""
        if self._fast is not None:
            try:
                output = self._fast(values, inputs)
            except OUT_OF_DOMAIN:
                pass
            else:
                shape = np.broadcast(values[0], *inputs).shape
                return (
                    output if np.shape(output) == shape else np.broadcast_to(output, shape).copy()
                )
        return one_by_one(self._single, self.extent, values, inputs)

    def symbolic(self, values: Array, x: Any) -> Any:
        """Evaluate one parameter vector on an object that stands in for x."""
        return self._single([float(value) for value in values], [x])

    def is_pointwise(self) -> bool:
        """Whether the value at one input is independent of the others."""
        if len(self.probe[0]) < 3:
            return True
        part = self(self.complete(self.trials[1:])[:, :, None], [x[:0:-2] for x in self.probe])
        whole = self.expected[1:]
        return close(np.hstack([part, whole]), np.hstack([whole[:, :0:-2], whole]), 1e-9)

    def fitted(self, values: Array, target: "Model | None" = None) -> Model:
        """Return a copy of the model, or ``target``, with these values and the fitted units."""
        model = self._template.copy() if target is None else target
        if target is not None and self.units != [getattr(target, n).unit for n in self.names]:
            adopt_units(target, self._data_units[:-1], self._data_units[-1])
        model.parameters = values
        return model

    def called(self, values: Array, inputs: Sequence[Array]) -> Array:
        """Return the model as its user would evaluate it, with no short cuts."""
        if self._template is self._model:
            return one_by_one(self._call, self.extent, values[:, None], inputs)
        call = partial(real_call, self._template, self._data_units, self._equivalencies)
        return one_by_one(call, self.extent, values[:, None], inputs)

    def _tie_value(self, index: int, tie: Any) -> float:
        try:
            value = tie(self._model)
        except ZeroDivisionError:
            return np.nan
        if getattr(value, "unit", None) is not None:
            unit = getattr(self._model, self.names[index]).unit or u.dimensionless_unscaled
            return float(getattr(value, "quantity", value).to_value(unit))
        return float(np.asarray(getattr(value, "value", value)).item())

    def _needs_units(self) -> bool:
        """Whether a model whose parameters are bare still works in units of its own."""
        if all(unit is None for unit in self._data_units):
            return False
        leaves = self._model._leaflist if self._model.n_submodels > 1 else [self._model]
        return any(any((getattr(leaf, "input_units", None) or {}).values()) for leaf in leaves)

    def _agree_units(self, trial_values: Array) -> None:
        """Take from the data any units that the model lacks, and check that the two then agree."""
        *inputs, output = self._data_units
        if not self._has_units:
            if any(unit is not None for unit in self._data_units):
                self._template = self._dressed(trial_values[:, 1]) or self._model
            return
        try:
            self._call(trial_values[:, 1], self.probe)
        except (u.UnitsError, u.UnitTypeError) as error:
            try:
                adopt_units(self._model, inputs, output)
                self._call(trial_values[:, 1], self.probe)
            except (ValueError, TypeError):
                described = ", ".join(
                    f"'{unit}'" if unit else "no unit" for unit in self._data_units
                )
                raise u.UnitsError(
                    f"The model's units do not suit the data's ({described}): {error}"
                ) from None
        except OUT_OF_DOMAIN:
            pass

    def _dressed(self, values: Array) -> "Model | None":
        """Return a copy with the data's units, if that is the same curve as the bare model."""
        model = self._model.copy()
        try:
            bare = self._call(values, self.probe)
            model.parameters = values
            adopt_units(model, self._data_units[:-1], self._data_units[-1])
            dressed = call_with_units(model, self.probe, self._data_units, self._equivalencies)
        except (*OUT_OF_DOMAIN, TypeError, KeyError):
            return None
        return model if close(dressed, bare, 1e-9) else None

    def _choose_evaluator(self, trial_values: Array) -> tuple[Evaluator | None, Evaluator, Array]:
        """Return the fastest batch and single evaluators that match real calls, and those calls."""
        size = len(self.probe[0])
        expected = np.empty((3, size))
        try:
            expected[0] = self._call(trial_values[:, 0], self.probe)
        except OUT_OF_DOMAIN as error:
            if isinstance(error, u.UnitsError):
                raise
            raise ValueError(
                f"The model cannot be evaluated at its starting values: {error}"
            ) from error
        for row in (1, 2):
            try:
                expected[row] = self._call(trial_values[:, row], self.probe)
            except OUT_OF_DOMAIN:
                self.trials[row], trial_values[:, row] = self.trials[0], trial_values[:, 0]
                expected[row] = expected[0]

        def matches(evaluate: Evaluator, values: Array, inputs: Sequence[Array]) -> bool:
            try:
                output = evaluate(values, inputs)
                plain = not isinstance(output, u.Quantity)
                return plain and close(np.broadcast_to(output, (3, size)), expected, 1e-10)
            # A model's own code may fail in any way on arrays that it was not written for.
            except Exception:
                return False

        # Both ways in which parameters meet inputs: one vector a row, and one vector a point.
        spread = trial_values.repeat(size, axis=1)[:, None]
        tiled = [np.concatenate([x] * 3)[None] for x in self.probe]
        single: Evaluator = self._call
        options = (self._model, self._call_units, self._equivalencies, self._has_units)
        for evaluate in evaluators(*options):
            if matches(evaluate, trial_values[:, :, None], self.probe) and matches(
                partial(_reshaped, evaluate, (3, size)), spread, tiled
            ):
                return evaluate, evaluate, expected
        for evaluate in evaluators(*options):
            if matches(partial(_in_turn, evaluate), trial_values, self.probe):
                return None, evaluate, expected
        return None, single, expected


def _reshaped(evaluate: Evaluator, shape: tuple, values: Array, inputs: Sequence[Array]) -> Array:
    return evaluate(values, inputs).reshape(shape)


def _in_turn(evaluate: Evaluator, values: Array, inputs: Sequence[Array]) -> Array:
    return np.stack([np.ravel(evaluate(vector[:, None], inputs)) for vector in values.T])
