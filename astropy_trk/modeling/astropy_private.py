"""Every use of astropy's private API. When a release of astropy changes one, repair it here."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from astropy.modeling.core import Model
from astropy.modeling.fitting import Covariance
from astropy.modeling.parameters import Parameter

__all__ = [
    "allow_bare_inputs",
    "attach_covariance",
    "copy_bare_input_rule",
    "parameter_setter",
    "parameter_units_for_data",
    "set_unit",
]


def attach_covariance(model: Model, covariance: Covariance) -> None:
    """Make ``covariance`` the model's ``cov_matrix``, and leave its parameters alone.

    The public setter also reassigns each parameter, which changes one that has a setter.
    """
    model._cov_matrix = covariance


def parameter_setter(parameter: Parameter) -> Callable[[Any], Any] | None:
    """Return the function from a parameter's value to what ``evaluate`` takes, if they differ."""
    return parameter._setter


def set_unit(parameter: Parameter, unit: Any) -> None:
    """Replace a parameter's unit, or remove it with None, and keep its number.

    Assigning a Quantity cannot remove a unit, and fails for a parameter that has a setter.
    """
    parameter._set_unit(unit, force=True)


def parameter_units_for_data(model: Model, inputs: Sequence[Any], output: Any) -> dict[str, Any]:
    """Return the units that a simple model wants for its parameters, or {} if it has no rule."""
    if not hasattr(model, "_parameter_units_for_data_units"):
        return {}
    return model._parameter_units_for_data_units(
        dict(zip(model.inputs, inputs)), {model.outputs[0]: output}
    )


def allow_bare_inputs(model: Model, names: Iterable[str]) -> None:
    """Let a simple model take plain numbers for these inputs, whatever its ``input_units``."""
    allowed = model.input_units_allow_dimensionless | dict.fromkeys(names, True)
    model._input_units_allow_dimensionless = allowed


def copy_bare_input_rule(source: Model, target: Model) -> None:
    """Let one simple model take plain numbers for the same inputs as another."""
    target._input_units_allow_dimensionless = source.input_units_allow_dimensionless
