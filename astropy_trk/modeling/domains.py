"""Give orthogonal polynomials the range of the data as their domain, as LinearLSQFitter does."""

from astropy.modeling import polynomial
from astropy.modeling.core import CompoundModel, Model

from .._typing import Array
from .structure import OPERATORS, leaves

__all__ = ["copy_domains", "set_domains"]

_ORTHOGONAL = (
    polynomial.Chebyshev1D,
    polynomial.Hermite1D,
    polynomial.Legendre1D,
    polynomial.OrthoPolynomialBase,
)


def set_domains(model: Model, extent: Array, whole: bool = True) -> None:
    """Fill in missing domains, in the ``whole`` model or a part, from each input's (low, high).

    A domain changes what the coefficients mean. So none is set where they are constrained, nor in
    a compound whose starting curve it would move.
    """
    if isinstance(model, CompoundModel):
        if model.op in ("|", *OPERATORS):
            set_domains(model.left, extent, whole=False)
        if model.op in OPERATORS:
            set_domains(model.right, extent, whole=False)
        return
    names = _domain_names(model)
    if not names or not (whole or not model.parameters[1:].any()):
        return
    parameters = [getattr(model, name) for name in model.param_names]
    if any(p.fixed or p.bounds != (None, None) or p.prior is not None for p in parameters):
        return
    for name, (low, high) in zip(names, extent.tolist()):
        if getattr(model, name) is None and low < high:
            setattr(model, name, (low, high))


def copy_domains(source: Model, target: Model) -> None:
    """Give ``target`` the domains of ``source``, which began as a copy of it."""
    for old, new in zip(leaves(source), leaves(target)):
        for name in _domain_names(old):
            setattr(new, name, getattr(old, name))


def _domain_names(model: Model) -> tuple[str, ...]:
    if not isinstance(model, _ORTHOGONAL):
        return ()
    return ("domain",) if model.n_inputs == 1 else ("x_domain", "y_domain")
