"""Ways to evaluate a model for many parameter vectors, from the fastest to the safest.

Each takes p parameter arrays and the inputs, all plain and all broadcasting together, and
returns plain values in the data's unit. None can be trusted until it has matched a real call.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from astropy.modeling.core import Model
from astropy.modeling.parameters import ParameterError

from .._typing import Array
from .columns import with_unit
from .model_units import call_with_units, coherent_factor, in_unit, inputs_in_model_units

__all__ = ["OUT_OF_DOMAIN", "Evaluator", "evaluators", "one_by_one", "real_call"]

Evaluator = Callable[[Any, Sequence[Array]], Array]

# What a model raises for parameters or inputs at which it is not defined.
OUT_OF_DOMAIN = (ValueError, ArithmeticError, ParameterError)


def real_call(
    model: Model, units: Sequence[Any], equivalencies: Mapping | None, values: Any, inputs: Any
) -> Array:
    """Set one parameter vector on the model, and call it."""
    model.parameters = np.ravel(values)
    return call_with_units(model, inputs, units, equivalencies)


def evaluators(
    model: Model, units: Sequence[Any], equivalencies: Mapping | None, with_units: bool
) -> Iterator[Evaluator]:
    """Yield evaluators that call ``model.evaluate``, and so may broadcast."""
    yield lambda values, inputs: model.evaluate(*inputs, *values)
    if not with_units:
        # Some models attach units of their own, whatever they are given.
        yield lambda values, inputs: in_unit(model.evaluate(*inputs, *values), units[-1])
        return
    own = [getattr(model, name).unit for name in model.param_names]

    def as_given(inputs: Sequence[Array]) -> list[Any]:
        return [with_unit(values, unit) for values, unit in zip(inputs, units)]

    converted = partial(inputs_in_model_units, model, units=units, equivalencies=equivalencies)
    factors, (*input_factors, output_factor) = ([*map(coherent_factor, us)] for us in (own, units))

    def coherent(values: Any, inputs: Sequence[Array]) -> Array:
        inputs = [x * factor for x, factor in zip(inputs, input_factors)]
        return model.evaluate(*inputs, *(v * f for v, f in zip(values, factors))) / output_factor

    def quantities(prepare: Callable, values: Any, inputs: Sequence[Array]) -> Array:
        return in_unit(model.evaluate(*prepare(inputs), *map(with_unit, values, own)), units[-1])

    yield coherent
    yield partial(quantities, as_given)
    yield partial(quantities, converted)


def one_by_one(evaluate: Evaluator, extent: Array, values: Any, inputs: Sequence[Array]) -> Array:
    """Evaluate each distinct parameter vector in turn, with NaN where the model refuses."""
    values = np.asarray(values)
    shape = np.broadcast_shapes(values.shape[1:], *(np.shape(x) for x in inputs))
    vectors = values.reshape(len(values), -1).T
    # Equal vectors come in runs, so numbering the runs sorts every point to its vector.
    fresh = np.concatenate([[True], (vectors[1:] != vectors[:-1]).any(axis=1)])
    runs = np.broadcast_to((fresh.cumsum() - 1).reshape(values.shape[1:]), shape).ravel()
    order = np.argsort(runs, kind="stable")
    flat = np.array([np.broadcast_to(x, shape).ravel()[order] for x in inputs])
    edges = np.searchsorted(runs[order], np.arange(fresh.sum() + 1))
    output = np.full(len(runs), np.nan)
    for vector, start, stop in zip(vectors[fresh], edges[:-1], edges[1:]):
        part, rows = flat[:, start:stop], order[start:stop]
        try:
            output[rows] = np.ravel(evaluate(vector[:, None], list(part)))
        except OUT_OF_DOMAIN:
            # It may be only the inputs beyond the data's range that the model objects to.
            among = ((part >= extent[:, :1]) & (part <= extent[:, 1:])).all(axis=0)
            try:
                output[rows[among]] = np.ravel(evaluate(vector[:, None], list(part[:, among])))
            except OUT_OF_DOMAIN:
                continue
    return output.reshape(shape)
