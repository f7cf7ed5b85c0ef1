"""Agree the units of a model with those of the data."""

from collections.abc import Mapping, Sequence
from typing import Any

from astropy import units as u
from astropy.modeling.core import CompoundModel, Model
from astropy.modeling.functional_models import Multiply, RedshiftScaleFactor, Scale

from .._typing import Array
from ..models import AngleLine1D
from .columns import with_unit

__all__ = ["adopt_units", "call_with_units", "coherent_factor", "in_unit", "inputs_in_model_units"]


def call_with_units(
    model: Model, inputs: Sequence[Array], units: Sequence[Any], equivalencies: Mapping | None
) -> Array:
    """Call a model as its user would, and return its values in the last of the ``units``."""
    quantities = [with_unit(values, unit) for values, unit in zip(inputs, units)]
    return in_unit(model(*quantities, equivalencies=equivalencies), units[-1])


def in_unit(output: Any, unit: Any) -> Array:
    """Return a model's output as plain values in the data's unit."""
    if unit is None and not isinstance(output, u.Quantity):
        return output
    return u.Quantity(output, subok=True, copy=None).to_value(unit or u.dimensionless_unscaled)


def coherent_factor(unit: Any) -> float:
    """Return the factor to base units, in which any dimensionally sound formula holds."""
    if not isinstance(unit, u.UnitBase) or {u.mag, u.dex} & set(unit.bases):
        return 1.0
    return float(unit.decompose().scale)


def inputs_in_model_units(
    model: Model, inputs: Sequence[Array], units: Sequence[Any], equivalencies: Mapping | None
) -> list[Any]:
    """Convert the inputs as a call would. ``evaluate`` knows nothing of equivalencies."""
    wanted = model.input_units or {}
    allowed = {**(model.input_units_equivalencies or {}), **(equivalencies or {})}
    quantities = [with_unit(values, unit) for values, unit in zip(inputs, units)]
    return [
        quantity.to(wanted[name], allowed.get(name) or [])
        if wanted.get(name) is not None and isinstance(quantity, u.Quantity)
        else quantity
        for name, quantity in zip(model.inputs, quantities)
    ]


def adopt_units(model: Model, inputs: Sequence[Any], output: Any) -> None:
    """Give parameters that have no unit the one that the data imply.

    The rules for compound models are guesses, so the caller must check the result.
    """
    inputs = [unit or u.dimensionless_unscaled for unit in inputs]
    output = output or u.dimensionless_unscaled
    if isinstance(model, CompoundModel):
        if model.op in ("+", "-"):
            adopt_units(model.left, inputs, output)
            adopt_units(model.right, inputs, output)
        elif model.op in ("*", "/"):
            adopt_units(model.left, inputs, output)
            adopt_units(model.right, inputs, None)
        elif model.op == "|" and model.right.n_inputs == 1 and _keeps_unit(model.right):
            adopt_units(model.left, inputs, output)
            adopt_units(model.right, [output], output)
        elif model.op == "|" and model.left.n_outputs == len(inputs):
            adopt_units(model.left, inputs, inputs[0])
            adopt_units(model.right, inputs, output)
        return
    if isinstance(model, AngleLine1D) and model.x_unit is None:
        model.x_unit = inputs[0]
    if not hasattr(model, "_parameter_units_for_data_units"):
        return
    if isinstance(model, Scale | Multiply):
        implied = {"factor": output / inputs[0]}
    else:
        implied = model._parameter_units_for_data_units(
            dict(zip(model.inputs, inputs)), {model.outputs[0]: output}
        )
    for name, unit in implied.items():
        parameter = getattr(model, name)
        if parameter.unit is None and unit is not None and unit != u.dimensionless_unscaled:
            # Assigning a Quantity would do, but for parameters with a setter.
            parameter._set_unit(unit, force=True)


def _keeps_unit(model: Model) -> bool:
    return isinstance(model, Scale | Multiply | RedshiftScaleFactor) or model.param_names == (
        "offset",
    )
