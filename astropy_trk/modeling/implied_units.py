"""Give a model's bare parameters the units that the data imply.

These are guesses, so the caller must check the result by calling the model.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from astropy import units as u
from astropy.modeling.core import CompoundModel, Model
from astropy.modeling.functional_models import Multiply, RedshiftScaleFactor, Scale, Shift

from .._typing import Array
from ..data.columns import difference_unit, with_unit
from ..models import AngleLine1D
from .astropy_private import (
    allow_bare_inputs,
    copy_bare_input_rule,
    parameter_units_for_data,
    set_unit,
)
from .calls import real_call
from .structure import held_inputs, leaves

__all__ = ["adopt_units", "copy_units", "has_units", "infer_units"]

_ONE = u.dimensionless_unscaled
# What giving a model units may change, besides its parameters.
_UNIT_ATTRIBUTES = ("x_unit", "input_units_equivalencies")
# The relative step of the differences in dimensional analysis. The powers are rounded to whole
# numbers, so any small step serves.
_STEP = 1e-6
# Differences with that step carry about ten digits, so weaker combinations are noise.
_RANK_TOLERANCE = 1e-8


def has_units(model: Model) -> bool:
    """Whether a parameter has a unit, or some part of the model asks for inputs that do."""
    if any(getattr(model, name).unit is not None for name in model.param_names):
        return True
    return any(any((leaf.input_units or {}).values()) for leaf in leaves(model))


def copy_units(source: Model, target: Model) -> None:
    """Give ``target`` the units of ``source``, which began as a copy of it."""
    for old, new in zip(leaves(source), leaves(target)):
        vars(new).update({key: vars(old)[key] for key in _UNIT_ATTRIBUTES if key in vars(old)})
        copy_bare_input_rule(old, new)
        for name in old.param_names:
            set_unit(getattr(new, name), getattr(old, name).unit)


def adopt_units(model: Model, inputs: Sequence[Any], output: Any) -> None:
    """Apply each part's own rule for its parameters' units."""
    if not isinstance(model, CompoundModel):
        _adopt_in_leaf(model, [unit or _ONE for unit in inputs], output or _ONE)
    elif model.op in ("+", "-", "**"):
        for side in (model.left, model.right):
            adopt_units(side, inputs, None if model.op == "**" else output)
    elif model.op in ("*", "/"):
        _adopt_in_product(model, inputs, output)
    elif model.op == "fix_inputs":
        names, rest = model.left.inputs, iter(inputs)
        held = held_inputs(model)
        units = [getattr(held[n], "unit", None) if n in held else next(rest) for n in names]
        adopt_units(model.left, units, output)
    elif model.op == "|" and isinstance(model.right, (Scale, Multiply, Shift, RedshiftScaleFactor)):
        adopt_units(model.left, inputs, output)
        adopt_units(model.right, [output], output)
    elif model.op == "|" and model.left.n_outputs == len(inputs) == 1:
        adopt_units(model.left, inputs, inputs[0])
        adopt_units(model.right, inputs, output)


def _adopt_in_product(model: Model, inputs: Sequence[Any], output: Any) -> None:
    """Leave one factor as it is, or dimensionless, and let the other carry the output's unit."""
    right_carries = has_units(model.left) and not has_units(model.right)
    carrier, other = (model.right, model.left) if right_carries else (model.left, model.right)
    had_units = has_units(other)
    adopt_units(other, inputs, None)
    if had_units:
        unit = getattr(other(*(with_unit(1.0, unit) for unit in inputs)), "unit", _ONE)
        output = (output or _ONE) / unit
        if model.op == "/":
            output = 1 / output if right_carries else output * unit**2
        output = None if _ONE.is_equivalent(output) else u.Unit(output)
    adopt_units(carrier, inputs, output)


def _adopt_in_leaf(model: Model, inputs: Sequence[Any], output: Any) -> None:
    if isinstance(model, AngleLine1D) and model.x_unit is None and inputs[0] != _ONE:
        model.x_unit = inputs[0]
    # Scale's rule would give its factor a unit that it then ignores.
    if isinstance(model, Scale):
        return
    if isinstance(model, Multiply):
        implied = {"factor": output / inputs[0]}
    else:
        implied = parameter_units_for_data(model, inputs, output)
    if all(unit in (None, _ONE) for unit in implied.values()):
        return
    for name, unit in implied.items():
        if getattr(model, name).unit is None:
            set_unit(getattr(model, name), unit)
    # A line in Jy, with a slope in Jy, would otherwise refuse a bare x.
    allow_bare_inputs(model, [name for name, unit in zip(model.inputs, inputs) if unit == _ONE])


def infer_units(
    model: Model, probe: Sequence[Array], units: Sequence[Any], understood: bool
) -> None:
    """Find by dimensional analysis the power of each axis's unit that each parameter carries.

    Rescaling an axis changes nothing if every parameter is rescaled by its own power of the
    factor. To first order that is a linear equation for the powers. A model that has
    ``understood`` the inputs' units lacks only the output's.
    """
    values, bare = model.parameters.copy(), [None] * len(probe)
    given, missing = (units[:-1], [*bare, units[-1]]) if understood else (bare, units)

    def curve(factors: Array) -> Array:
        inputs = [x * factor for x, factor in zip(probe, factors[len(values) :])]
        return real_call(model, [*given, None], None, values * factors[: len(values)], inputs)

    moves = _STEP * np.eye(len(values) + len(probe))
    effects = np.array([curve(1 + move) - curve(1 - move) for move in moves]) / (2 * _STEP)
    targets = np.vstack([-effects[len(values) :], curve(np.ones(len(moves)))])
    rows = np.isfinite(effects).all(axis=0)
    design = effects[: len(values), rows].T
    norms = np.linalg.norm(design, axis=0)
    norms[norms == 0] = 1.0
    powers = np.linalg.lstsq(design / norms, targets[:, rows].T, rcond=_RANK_TOLERANCE)[0]
    powers /= norms[:, None]
    for name, row in zip(model.param_names, powers):
        parts = [
            difference_unit(unit) ** round(power)
            for unit, power in zip(missing, row)
            if unit is not None
        ]
        unit = reduce(operator.mul, parts, _ONE)
        if unit != _ONE and getattr(model, name).unit is None:
            set_unit(getattr(model, name), unit)
