"""Choose the fastest way to evaluate a model that agrees with calling it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from astropy import units as u
from astropy.modeling.core import Model

from .._typing import Array
from ..data.columns import with_unit
from .calls import OUT_OF_DOMAIN, SAME_CURVE, Evaluator, close
from .compiled import compile_bare, compile_with_units

__all__ = ["candidates", "choose_evaluator", "one_by_one"]


def candidates(
    model: Model, probe: Sequence[Array], units: Sequence[Any] | None, equivalencies: Mapping | None
) -> Iterator[Evaluator]:
    """Yield evaluators, the fastest first. ``units`` is None for a model that works in none."""
    if units is None:
        yield (bare := compile_bare(model))
        yield partial(_flattened, bare)
        yield lambda values, inputs: model.evaluate(*inputs, *values)
        return
    samples = [*map(with_unit, probe, units)]
    for plain in (True, False):
        # A part of a compound model may not be callable on its own.
        with suppress(*OUT_OF_DOMAIN, u.UnitsError, TypeError):
            yield (compiled := compile_with_units(model, samples, units[-1], equivalencies, plain))
            yield partial(_flattened, compiled)


def _flattened(evaluate: Evaluator, values: Any, inputs: Sequence[Array]) -> Array:
    """Give every argument one flat shape, which suits code that indexes x with a boolean mask."""
    arrays = np.broadcast_arrays(*values, *inputs)
    flat = [array.ravel() for array in arrays]
    inputs, shape = flat[len(values) :], arrays[0].shape
    if all(np.size(value) == 1 for value in values):
        # Code that masks x and not its parameters may pass the probe, yet need these as they are.
        with suppress(*OUT_OF_DOMAIN, IndexError):
            return evaluate([np.ravel(value) for value in values], inputs).reshape(shape)
    return evaluate(flat[: len(values)], inputs).reshape(shape)


def choose_evaluator(
    options: Iterator[Evaluator], trials: Array, probe: Sequence[Array], expected: Array
) -> tuple[Evaluator | None, bool]:
    """Return the first that gives the ``expected`` curves of (p, K) trials, and if it batches."""

    def matches(compute: Callable[[], Array]) -> bool:
        try:
            output = compute()
            if isinstance(output, u.Quantity):
                return False
            return np.ndim(output) <= 2 and close(output, expected, SAME_CURVE)
        # A model's own code may fail in any way on arrays that it was not written for.
        except Exception:
            return False

    def one_vector_per_point(evaluate: Evaluator) -> Array:
        tiled = [np.concatenate([x] * len(expected))[None] for x in probe]
        return evaluate(trials.repeat(len(probe[0]), axis=1)[:, None], tiled).reshape(
            expected.shape
        )

    def in_turn(evaluate: Evaluator) -> Array:
        return np.stack([np.ravel(evaluate(vector[:, None], probe)) for vector in trials.T])

    rejected = []
    for evaluate in options:
        one_vector_per_row = partial(evaluate, trials[:, :, None], probe)
        if matches(one_vector_per_row) and matches(partial(one_vector_per_point, evaluate)):
            return evaluate, True
        rejected.append(evaluate)
    return next((e for e in rejected if matches(partial(in_turn, e))), None), False


def one_by_one(evaluate: Evaluator, extent: Array, values: Any, inputs: Sequence[Array]) -> Array:
    """Evaluate each distinct parameter vector in turn, with NaN where the model refuses."""
    values = np.asarray(values)
    if values.shape[-1] == 1 and values.ndim == 3 and all(np.ndim(x) == 1 for x in inputs):
        # Each vector sees all the inputs once, as a model that is not pointwise must.
        whole = np.array(np.broadcast_arrays(*inputs))
        return np.array([_where_defined(evaluate, extent, v, whole) for v in values[..., 0].T])
    shape = np.broadcast_shapes(values.shape[1:], *(np.shape(x) for x in inputs))
    vectors = values.reshape(len(values), -1).T
    if len(vectors) == 1:
        flat = np.array(np.broadcast_arrays(*inputs)).reshape(len(inputs), -1)
        return _where_defined(evaluate, extent, vectors[0], flat).reshape(shape)
    # Equal vectors come in runs, so numbering the runs sorts every point to its vector.
    fresh = np.concatenate([[True], (vectors[1:] != vectors[:-1]).any(axis=1)])
    runs = np.broadcast_to((fresh.cumsum() - 1).reshape(values.shape[1:]), shape).ravel()
    order = np.argsort(runs, kind="stable")
    flat = np.array([np.broadcast_to(x, shape).ravel()[order] for x in inputs])
    edges = np.searchsorted(runs[order], np.arange(fresh.sum() + 1))
    output = np.empty(len(runs))
    for vector, start, stop in zip(vectors[fresh], edges[:-1], edges[1:]):
        output[order[start:stop]] = _where_defined(evaluate, extent, vector, flat[:, start:stop])
    return output.reshape(shape)


def _where_defined(evaluate: Evaluator, extent: Array, vector: Array, inputs: Array) -> Array:
    output = np.full(inputs.shape[1], np.nan)
    try:
        output[:] = np.ravel(evaluate(vector[:, None], list(inputs)))
    except OUT_OF_DOMAIN:
        # It may be only the inputs beyond the data's range that the model objects to.
        among = ((inputs >= extent[:, :1]) & (inputs <= extent[:, 1:])).all(axis=0)
        with suppress(*OUT_OF_DOMAIN):
            output[among] = np.ravel(evaluate(vector[:, None], list(inputs[:, among])))
    return output
