"""What can be told about a model from its parts, without evaluating it."""

import operator
from copy import deepcopy
from typing import Any

from astropy.modeling import functional_models as functional
from astropy.modeling import physical_models, polynomial, powerlaws
from astropy.modeling.core import CompoundModel, Model

__all__ = ["OPERATORS", "copy_model", "held_inputs", "is_plain", "leaves", "polynomial_degree"]

OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}
# Subclasses do not count, since they may evaluate to anything.
_POLYNOMIALS = {
    functional.Linear1D,
    polynomial.Chebyshev1D,
    polynomial.Hermite1D,
    polynomial.Legendre1D,
    polynomial.Polynomial1D,
}
_PLAIN = _POLYNOMIALS | {
    functional.ArcCosine1D,
    functional.ArcSine1D,
    functional.ArcTangent1D,
    functional.Const1D,
    functional.Cosine1D,
    functional.Exponential1D,
    functional.Gaussian1D,
    functional.Logarithmic1D,
    functional.Lorentz1D,
    functional.Moffat1D,
    functional.Multiply,
    functional.RedshiftScaleFactor,
    functional.RickerWavelet1D,
    functional.Scale,
    functional.Sersic1D,
    functional.Shift,
    functional.Sine1D,
    functional.Tangent1D,
    physical_models.Drude1D,
    physical_models.Plummer1D,
    powerlaws.ExponentialCutoffPowerLaw1D,
    powerlaws.LogParabola1D,
    powerlaws.PowerLaw1D,
    powerlaws.Schechter1D,
}


def held_inputs(model: Model) -> dict[str, Any]:
    """Return the values that a ``fix_inputs`` model holds, by the name of the input."""
    names = model.left.inputs
    return {key if isinstance(key, str) else names[key]: v for key, v in model.right.items()}


def leaves(model: Model) -> list[Model]:
    """Return the simple models that make up a model."""
    if not isinstance(model, CompoundModel):
        return [model]
    return leaves(model.left) + (leaves(model.right) if isinstance(model.right, Model) else [])


def is_plain(model: Model) -> bool:
    """Whether a model is known to be elementwise arithmetic, which broadcasts and never raises."""
    if type(model) is CompoundModel and model.op in ("|", *OPERATORS):
        return is_plain(model.left) and is_plain(model.right)
    return type(model) in _PLAIN


def polynomial_degree(model: Model) -> int | None:
    """Return the degree of one of astropy's own polynomials, or None for any other model."""
    return getattr(model, "degree", 1) if type(model) in _POLYNOMIALS else None


def copy_model(model: Model) -> Model:
    """Return ``model.copy()``, sparing the walk through each simple parameter's attributes."""
    parameters = [getattr(model, name) for name in model.param_names]
    simple = [
        p
        for p in parameters
        if p._setter is None and not p.tied and p.prior is None and p.posterior is None
    ]
    memo = {id(parameter): object.__new__(type(parameter)) for parameter in simple}
    copied = deepcopy(model, memo)
    for parameter in simple:
        own = {"_model": deepcopy(parameter._model, memo), "_value": parameter._value.copy()}
        vars(memo[id(parameter)]).update(vars(parameter), **own)
    return copied
