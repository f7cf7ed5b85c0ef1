"""What can be told about a model from its parts, without evaluating it."""

import operator
from typing import Any

from astropy.modeling.core import CompoundModel, Model
from astropy.modeling.functional_models import Linear1D
from astropy.modeling.polynomial import Chebyshev1D, Hermite1D, Legendre1D, Polynomial1D

__all__ = ["OPERATORS", "held_inputs", "leaves", "polynomial_degree"]

OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}
# Subclasses do not count, since they may evaluate to anything.
_POLYNOMIALS = {Chebyshev1D, Hermite1D, Legendre1D, Linear1D, Polynomial1D}


def held_inputs(model: Model) -> dict[str, Any]:
    """Return the values that a ``fix_inputs`` model holds, by the name of the input."""
    names = model.left.inputs
    return {key if isinstance(key, str) else names[key]: v for key, v in model.right.items()}


def leaves(model: Model) -> list[Model]:
    """Return the simple models that make up a model."""
    if not isinstance(model, CompoundModel):
        return [model]
    return leaves(model.left) + (leaves(model.right) if isinstance(model.right, Model) else [])


def polynomial_degree(model: Model) -> int | None:
    """Return the degree of one of astropy's own polynomials, or None for any other model."""
    return getattr(model, "degree", 1) if type(model) in _POLYNOMIALS else None
