"""An astropy Model as a batched function of its free parameters."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from astropy import units as u
from astropy.modeling.core import Model
from astropy.modeling.fitting import UnsupportedConstraintError
from astropy.modeling.spline import Spline1D

from .._quiet import quietly
from .._typing import Array
from ..data.dataset import Dataset
from .calls import OUT_OF_DOMAIN, SAME_CURVE, Evaluator, close, real_call, set_values
from .derivatives import agrees_with_differences, compile_derivatives
from .domains import copy_domains, set_domains
from .evaluators import candidates, choose_evaluator, one_by_one
from .implied_units import copy_units
from .model_units import Agreement, agree_units
from .structure import leaves, polynomial_degree
from .ties import Ties

__all__ = ["ModelFunction", "check_model"]

# The probe is a sample of the data's inputs on which short cuts are checked. This many points
# trace a curve, and cost hardly more to evaluate than one.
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
    for part in {id(part): part for part in (model, *leaves(model))}.values():
        if part.eqcons or part.ineqcons:
            raise UnsupportedConstraintError(
                "eqcons and ineqcons are not supported: use tied or bounds."
            )
        if isinstance(part, Spline1D):
            raise ValueError(
                "A Spline1D cannot be fitted, since its knots are chosen by astropy's spline "
                "fitters. Wrap a scipy BSpline with fixed knots in a custom_model."
            )
    if not model.param_names:
        raise ValueError("model has no parameters to fit.")
    for name in model.param_names:
        if getattr(model, name).size != 1:
            raise ValueError(f"The parameter {name} is an array, but only scalars can be fitted.")


@cache
def _jitter(size: int) -> Array:
    """Return two rows of unequal fractions by which to move parameters, the same in every fit."""
    return np.random.default_rng(0).uniform(0.02, 0.2, (2, size))


class ModelFunction:
    """Evaluates a model on plain arrays in the data's units. Parameters keep their own units.

    With ``adopt_domains``, an orthogonal polynomial that has no domain takes the data's range.
    """

    # Whether it passes through powers of ten, which overflow not far from the data.
    is_logarithmic = False

    def __init__(
        self,
        model: Model,
        data: Dataset,
        equivalencies: Mapping | None = None,
        *,
        adopt_domains: bool = True,
    ) -> None:
        self.kind: type = type(model)
        self.equivalencies = equivalencies
        data = data.as_given
        self.label = model.name or self.kind.__name__
        self.names: tuple[str, ...] = tuple(model.param_names)
        model = model.copy()
        parameters = [getattr(model, name) for name in self.names]
        self._read_parameters(parameters)
        inputs = data.values[:-1]
        self.extent = np.array([inputs.min(axis=1), inputs.max(axis=1)]).T
        if adopt_domains and not self.tied:
            set_domains(model, self.extent)
        probe = inputs[:, :: -(-len(data) // _PROBE_POINTS)]
        self.probe = list(probe.copy())
        self.trials = self._choose_trials()

        self._ties: Ties | None = None
        agreed = Agreement(model, None, model, None)
        if any(data.units) or any(p.unit for p in parameters):
            # A zero suits any unit, so it would hide a mismatch.
            trials = self.complete(self.trials[:-3:-1]).T
            trials[:, self.tied] += 0.1 * (trials[:, self.tied] == 0)
            agreed = agree_units(model, trials, self.probe, data.units, equivalencies)
        model, self._template = agreed.working, agreed.returned
        self.units = [getattr(self._template, name).unit for name in self.names]
        if any(p.tied for p in parameters):
            self._ties = Ties(model, self.complete(self.trials), data.units)

        bare = (None,) * len(data.units)
        self._call_as = agreed.returned_units or bare, equivalencies
        self._working = model
        # The degree of a model that is known to be a polynomial, and so linear in its parameters.
        self.degree = (
            polynomial_degree(model) if agreed.working_units is None and not self.tied else None
        )
        self._evaluate: Evaluator = partial(
            real_call, model, agreed.working_units or bare, equivalencies
        )
        options = candidates(model, self.probe, agreed.working_units, equivalencies)
        values = self.complete(self.trials)
        self.expected = self._real_curves(values)
        if agreed.working_units is not None:
            model.parameters = values[:, -2]
        fast, self.is_batched = choose_evaluator(options, values, self.probe, self.expected)
        self._evaluate = fast or self._evaluate
        if not np.array_equal(self.probe, probe):
            raise ValueError("The model writes to its input. Use x = x - a, and not x -= a.")

    def complete(self, free: Array) -> Array:
        """Return all (p, K) parameter values, given (K, P) free ones."""
        if len(self.free) == len(self.start):
            return np.array(free.T, float, order="C")
        values = self.start[:, None].repeat(len(free), axis=1)
        values[self.free] = free.T
        for index, first in self._repeats.items():
            values[index] = values[first]
        return values if self._ties is None else self._ties(values)

    def __call__(self, values: Any, inputs: Sequence[Array]) -> Array:
        """Return the model for p parameter arrays and inputs that all broadcast together."""
        if self.is_batched:
            try:
                output = self._evaluate(values, inputs)
            except OUT_OF_DOMAIN:
                pass
            else:
                shape = np.broadcast(values[0], *inputs).shape
                return (
                    output if np.shape(output) == shape else np.broadcast_to(output, shape).copy()
                )
        return one_by_one(self._evaluate, self.extent, values, inputs)

    def derivatives(self, values: Any, inputs: Sequence[Array]) -> Array | None:
        """Return the (P, ...) derivatives by the free parameters, for the arguments of a call.

        They come from the model's own ``fit_deriv``. The result is None if that cannot be used.
        """
        if self._derivatives is None:
            return None
        try:
            return self._derivatives(values, inputs)
        except OUT_OF_DOMAIN:
            return None

    @cached_property
    def _derivatives(self) -> Evaluator | None:
        own = None if self.tied else compile_derivatives(self._working, self.free)
        trials = self.complete(self.trials)
        holds = own and agrees_with_differences(own, self, trials, self.free, self.probe)
        return own if holds else None

    @cached_property
    def is_at_defaults(self) -> bool:
        """Whether the free parameters have the values of a model made with no arguments."""
        defaults = [
            getattr(getattr(type(leaf), name, None), "default", None)
            for leaf in leaves(self._template)
            for name in leaf.param_names
        ]
        return all(defaults[i] is not None and defaults[i] == self.start[i] for i in self.free)

    def symbolic(self, values: Array, x: Any) -> Any:
        """Evaluate one parameter vector on an object that stands in for x."""
        return self._evaluate([float(value) for value in values], [x])

    def is_pointwise(self) -> bool:
        """Whether the value at one input is independent of the others."""
        if self.degree is not None or len(self.probe[0]) < 3:
            return True
        part = self(self.complete(self.trials)[:, :, None], [x[:0:-2] for x in self.probe])
        whole = self.expected
        return close(np.hstack([part, whole]), np.hstack([whole[:, :0:-2], whole]), SAME_CURVE)

    def fitted(self, values: Array, target: "Model | None" = None) -> Model:
        """Return a copy of the model, or ``target``, with these values and the fitted units."""
        model = self._template.copy() if target is None else target
        if target is not None:
            copy_units(self._template, target)
            copy_domains(self._template, target)
        set_values(model, values)
        # An evaluate that is a method may store what it derives, as NFW's does its radii.
        if self.degree is None and any(inspect.ismethod(leaf.evaluate) for leaf in leaves(model)):
            with suppress(*OUT_OF_DOMAIN):
                quietly(real_call)(model, *self._call_as, values, self.probe)
        return model

    def called(self, values: Array, inputs: Sequence[Array]) -> Array:
        """Return the model as its user would evaluate it, with no short cuts."""
        call = partial(real_call, self._template, *self._call_as)
        try:
            return call(values, inputs)
        except OUT_OF_DOMAIN:
            return one_by_one(call, self.extent, values[:, None], inputs)

    def _read_parameters(self, parameters: list) -> None:
        self.priors = {n: p.prior for n, p in zip(self.names, parameters) if p.prior is not None}
        # A model that appears twice in a compound has two names for each parameter. The later
        # follows the first, as if it were tied to it.
        seen: dict[int, int] = {}
        firsts = [seen.setdefault(id(p), index) for index, p in enumerate(parameters)]
        self._repeats = {index: first for index, first in enumerate(firsts) if first != index}
        self.tied: list[int] = [i for i, p in enumerate(parameters) if p.tied or i in self._repeats]
        start, free = [], []
        for index, (name, parameter) in enumerate(zip(self.names, parameters)):
            value, (low, high) = float(parameter.value), parameter.bounds
            low, high = -np.inf if low is None else low, np.inf if high is None else high
            if not low <= high:
                raise ValueError(f"The bounds of {name} are the wrong way round: ({low}, {high}).")
            if not np.isfinite(value):
                raise ValueError(f"The starting value of {name} is {value}.")
            loose = not (parameter.fixed or index in self.tied)
            start.append(min(max(value, low), high) if loose else value)
            free += [(index, low, high)] if loose and low < high else []
        self.start = np.array(start, float)
        indices, self.lower, self.upper = np.array(free, float).reshape(-1, 3).T
        self.free = indices.astype(int)

    def _choose_trials(self) -> Array:
        """Return the start, the start without its zeros if it has any, and a vector unlike it."""
        start = self.start[self.free]
        zero = start == 0
        jitter = _jitter(len(start)) * np.minimum(np.abs(start) + zero, self.upper - self.lower)
        jitter[0] *= zero
        moved = start + np.where(start + jitter > self.upper, -jitter, jitter)
        return np.concatenate([start[None], moved if zero.any() else moved[1:]])

    def _real_curves(self, values: Array) -> Array:
        """Call the model for each trial. The start replaces any trial that it refuses."""
        curves = np.empty((len(self.trials), len(self.probe[0])))
        for row in range(len(curves)):
            try:
                curves[row] = self._evaluate(values[:, row], self.probe)
            except OUT_OF_DOMAIN as error:
                if isinstance(error, u.UnitsError):
                    raise
                if row == 0:
                    message = f"The model cannot be evaluated at its starting values: {error}"
                    raise ValueError(message) from error
                self.trials[row], values[:, row] = self.trials[0], values[:, 0]
                curves[row] = curves[0]
        return curves
