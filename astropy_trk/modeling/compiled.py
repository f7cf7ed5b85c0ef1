"""Rebuild a model, leaf by leaf, as a function of plain arrays.

This spares a compound model's bookkeeping and the arithmetic of units at every call.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from astropy import units as u
from astropy.modeling.core import CompoundModel, Model
from astropy.modeling.functional_models import Const1D

from .._typing import Array
from ..data.columns import with_unit
from .astropy_private import parameter_setter
from .calls import SAME_CURVE, Evaluator, close, in_unit
from .structure import OPERATORS, held_inputs

__all__ = ["compile_bare", "compile_with_units"]

# Converting these shows whether a change of unit is a factor, a reciprocal or something else.
_TEST_VALUES = np.array([0.5, 1.0, 3.0])
# The most by which a few multiplications round.
_ROUNDING = 1e-14


def compile_bare(model: Model) -> Evaluator:
    """Return the evaluator of a model that has no units."""
    if not _can_split(model):
        return _leaf(model, model.evaluate)
    left = compile_bare(model.left)
    if model.op == "fix_inputs":
        return lambda values, inputs: left(values, _all_inputs(model, inputs))
    return _join(model, left, compile_bare(model.right))


def compile_with_units(
    model: Model, samples: Sequence[Any], output: Any, equivalencies: Mapping | None, plain: bool
) -> Evaluator:
    """Return an evaluator from the units of the ``samples`` of each input to that of ``output``.

    With ``plain``, a leaf goes without Quantities if that matches its call on the samples.
    """
    given = [(equivalencies or {}).get(name) or [] for name in model.inputs]
    evaluate, sample = _with_units(model, samples, given, plain)
    return _then(evaluate, _converter(_unit(sample), partial(in_unit, unit=output)))


def _can_split(model: Model) -> bool:
    """Whether a model is a compound whose parts can be evaluated apart."""
    if not isinstance(model, CompoundModel) or model.left.n_outputs != 1:
        return False
    return model.op in ("|", "fix_inputs", *OPERATORS)


def _all_inputs(model: Model, inputs: Sequence[Any], filler: Any = None) -> list[Any]:
    """Put the inputs that ``fix_inputs`` holds, or a ``filler`` for each, among the others."""
    names, rest = model.left.inputs, iter(inputs)
    held = held_inputs(model)
    if filler is not None:
        return [filler if name in held else next(rest) for name in names]
    return [np.asanyarray(held[name], float) if name in held else next(rest) for name in names]


def _join(model: Model, left: Evaluator, right: Evaluator) -> Evaluator:
    split = len(model.left.param_names)
    if model.op == "|":
        return lambda values, inputs: right(values[split:], [left(values[:split], inputs)])
    apply = OPERATORS[model.op]
    return lambda values, inputs: apply(left(values[:split], inputs), right(values[split:], inputs))


def _leaf(model: Model, evaluate: Callable[..., Any]) -> Evaluator:
    if type(model) is Const1D:
        # It reads nothing of x but its shape, which the x of `ModelFunction.symbolic` lacks.
        return lambda values, inputs: evaluate(np.zeros(()), np.asarray(values[0]))
    setters = [parameter_setter(getattr(model, name)) for name in model.param_names]
    if not any(setters):
        return lambda values, inputs: evaluate(*inputs, *values)
    # evaluate takes the raw value of a parameter that has a setter.
    return lambda values, inputs: evaluate(
        *inputs, *(setter(value) if setter else value for setter, value in zip(setters, values))
    )


def _with_units(
    model: Model, samples: Sequence[Any], equivalencies: Sequence[list], plain: bool
) -> tuple[Evaluator, Any]:
    """Return an evaluator, and the model's output for the samples, whose unit it shares."""
    if not _can_split(model):
        return _leaf_with_units(model, samples, equivalencies, plain)
    if model.op == "fix_inputs":
        whole = _all_inputs(model, samples), _all_inputs(model, equivalencies, filler=[])
        inner, sample = _with_units(model.left, *whole, plain)
        return lambda v, inputs: inner(v, [*map(np.asarray, _all_inputs(model, inputs))]), sample

    left, first = _with_units(model.left, samples, equivalencies, plain)
    if model.op == "|":
        right, sample = _with_units(model.right, [first], [[]], plain)
        return _join(model, left, right), sample
    right, second = _with_units(model.right, samples, equivalencies, plain)
    apply = OPERATORS[model.op]
    sample = apply(first, second)
    if all(isinstance(_unit(part), u.UnitBase | None) for part in (first, second)):
        if model.op in ("+", "-"):
            convert = partial(in_unit, unit=_unit(sample))
            left = _then(left, _converter(_unit(first), convert))
            right = _then(right, _converter(_unit(second), convert))
        return _join(model, left, right), sample
    # Magnitudes add by rules of their own.
    left, right = (
        _then(side, partial(with_unit, unit=_unit(part)))
        for side, part in ((left, first), (right, second))
    )
    return _then(_join(model, left, right), partial(in_unit, unit=_unit(sample))), sample


def _leaf_with_units(
    model: Model, samples: Sequence[Any], equivalencies: Sequence[list], plain: bool
) -> tuple[Evaluator, Any]:
    sample = model(*samples, equivalencies=dict(zip(model.inputs, equivalencies)))
    # A call converts the inputs first, and evaluate knows nothing of that.
    wanted, own = model.input_units or {}, model.input_units_equivalencies or {}
    units, converters = [], []
    for name, given, extra in zip(model.inputs, map(_unit, samples), equivalencies):
        # A Sine1D gives its input's unit as a Quantity.
        units.append(given and (given if wanted.get(name) is None else u.Unit(wanted[name])))
        allowed = [*extra, *(own.get(name) or [])]
        converters.append(_converter(given, partial(_to, units[-1], allowed)))
    units += [getattr(model, name).input_unit for name in model.param_names]

    def prepared(evaluate: Callable[..., Any]) -> Evaluator:
        leaf = _leaf(model, evaluate)
        if not any(converters):
            return leaf
        return lambda v, inputs: leaf(v, [c(x) if c else x for c, x in zip(converters, inputs)])

    def matches(evaluate: Evaluator) -> bool:
        try:
            output = evaluate(model.parameters[:, None], [*map(np.asarray, samples)])
            return _unit(output) is None and close(output, np.asarray(sample), SAME_CURVE)
        # A model's own code may fail in any way without the units that it was written for.
        except Exception:
            return False

    output = _unit(sample)
    if plain:
        if matches(direct := prepared(model.evaluate)):
            return direct, sample
        factors, back = [*map(_base_factor, units)], 1 / _base_factor(output)
        in_base_units = prepared(
            lambda *args: model.evaluate(*map(operator.mul, args, factors)) * back
        )
        if matches(in_base_units):
            return in_base_units, sample

    def with_quantities(*args: Array) -> Array:
        result = model.evaluate(*map(with_unit, args, units))
        return result if _unit(result) is None else in_unit(result, output)

    return prepared(with_quantities), sample


def _unit(values: Any) -> Any:
    return getattr(values, "unit", None)


def _to(unit: Any, equivalencies: list, quantity: Any) -> Array:
    return quantity.to_value(unit, equivalencies)


def _base_factor(unit: Any) -> float:
    """Return the factor to base units, in which any dimensionally sound formula holds."""
    if not isinstance(unit, u.UnitBase) or {u.mag, u.dex} & set(unit.bases):
        return 1.0
    return float(unit.decompose().scale)


def _converter(unit: Any, convert: Callable[[Any], Array]) -> Callable[[Array], Array] | None:
    """Return the plain equivalent of converting values from ``unit``, or None for no change."""
    if unit is None:
        return None
    converted = convert(with_unit(_TEST_VALUES, unit))
    factor = converted[1]
    if close(converted, factor * _TEST_VALUES, _ROUNDING):
        return None if factor == 1 else lambda values: values * factor
    if close(converted, factor / _TEST_VALUES, _ROUNDING):
        return lambda values: factor / values
    return lambda values: convert(with_unit(values, unit))


def _then(evaluate: Evaluator, convert: Callable[[Array], Array] | None) -> Evaluator:
    if convert is None:
        return evaluate
    return lambda values, inputs: convert(evaluate(values, inputs))
