"""Agree the units of a model with those of the data."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u
from astropy.modeling.core import Model
from astropy.modeling.physical_models import BlackBody

from .._typing import Array
from ..data.columns import difference_unit
from .calls import OUT_OF_DOMAIN, SAME_CURVE, close, real_call
from .implied_units import adopt_units, has_units, infer_units
from .structure import leaves

__all__ = ["Agreement", "agree_units"]

_MISMATCH = (u.UnitsError, TypeError)
# A wrong guess at the units can fail anywhere in a model's own code.
_BAD_GUESS = (*OUT_OF_DOMAIN, *_MISMATCH, KeyError, AttributeError)


class Agreement(NamedTuple):
    """The model to fit and the one to return, each with the units to call it in, or None."""

    working: Model
    working_units: Sequence[Any] | None
    returned: Model
    returned_units: Sequence[Any] | None


def agree_units(
    model: Model,
    trials: Array,
    probe: Sequence[Array],
    units: Sequence[Any],
    equivalencies: Mapping | None,
) -> Agreement:
    """Decide how to call a model on the data, and give it the units that it lacks.

    Units are judged at each of the (K, p) ``trials``, since ``x**b`` suits any where b is 1.
    """
    unitless, bare = all(unit is None for unit in units), (None,) * len(units)

    def call(candidate: Model, units: Sequence[Any]) -> Array:
        curves = np.full((len(trials), len(probe[0])), np.nan)
        for curve, values in zip(curves, trials):
            try:
                curve[:] = real_call(candidate, units, equivalencies, values, probe)
            except OUT_OF_DOMAIN as error:
                if isinstance(error, u.UnitsError):
                    raise
        return curves

    def attempt(candidate: Model, units: Sequence[Any]) -> Array | None:
        with suppress(*_BAD_GUESS):
            curves = call(candidate, units)
            return None if np.isnan(curves).all() else curves
        return None

    if not has_units(model) and (plain := attempt(model, bare)) is not None:
        # Bare numbers are the fastest to fit, if the data's units then make the same curve.
        for with_units in _copies_with_units(model, probe, units, understood=False):
            curve = attempt(with_units, units)
            if curve is not None and close(curve, plain, SAME_CURVE):
                return Agreement(model, None, with_units, units)
        # It may make something else of a Quantity, as a sine does of degrees.
        curves = (attempt(model, usable) for usable in (units, (*units[:-1], None)))
        if all(curve is None or close(curve, plain, SAME_CURVE) for curve in curves):
            return Agreement(model, None, model, None)

    try:
        own = call(model, units)
    except _MISMATCH as error:
        for with_units in _copies_with_units(model, probe, units, understood=True):
            if attempt(with_units, units) is not None:
                return Agreement(with_units, units, with_units, units)
        if not has_units(model) and attempt(model, inputs_only := (*units[:-1], None)) is not None:
            return Agreement(model, inputs_only, model, inputs_only)
        if unitless and _units_are_built_in(model):
            # As in astropy, bare data are then in the model's native units.
            with suppress(*_MISMATCH):
                native = (*units[:-1], getattr(model(*probe), "unit", None))
                return Agreement(model, native, model, native)
        described = ", ".join(f"'{unit}'" if unit else "no unit" for unit in units)
        raise u.UnitsError(
            f"The model's units do not suit the data's ({described}): {error}"
            f"{_solid_angle_advice(model, units[-1])}"
        ) from None
    if any(units[:-1]) and not model.input_units:
        # It may work only by dropping the unit of x, as Sine1D does with a bare frequency.
        for with_units in _copies_with_units(model, probe, units, understood=True):
            curve = attempt(with_units, units)
            if curve is not None and close(curve, own, SAME_CURVE):
                return Agreement(with_units, units, with_units, units)
    return Agreement(model, units, model, units)


def _copies_with_units(
    model: Model, probe: Sequence[Array], units: Sequence[Any], understood: bool
) -> Iterator[Model]:
    """Yield copies with units from the data: by astropy's rules, then by dimensional analysis."""
    outputs = dict.fromkeys([units[-1], difference_unit(units[-1])])
    for inputs in dict.fromkeys([tuple(units[:-1]), tuple(map(difference_unit, units[:-1]))]):
        for output in outputs:
            with suppress(*_BAD_GUESS):
                adopt_units(with_units := model.copy(), inputs, output)
                yield _accept_log_units(with_units, units[:-1])
    with suppress(*_BAD_GUESS):
        infer_units(with_units := model.copy(), probe, units, understood)
        yield with_units


def _accept_log_units(model: Model, units: Sequence[Any]) -> Model:
    """Let the parts that take a plain dex or mag take the data's dex(km/s) or ABmag too."""
    for leaf in leaves(model):
        for name, wanted in (leaf.input_units or {}).items():
            for unit in units:
                if isinstance(unit, u.FunctionUnitBase) and wanted == unit.function_unit:
                    pairs = [(unit.physical_unit, u.dimensionless_unscaled)]
                    # asdf refuses any equivalency without the name of one of astropy's, and
                    # stores that name alone. This one does nothing to a logarithm.
                    same = u.Equivalency(pairs, "dimensionless_angles")
                    known = leaf.input_units_equivalencies or {}
                    leaf.input_units_equivalencies = {**known, name: same}
    return model


def _solid_angle_advice(model: Model, unit: Any) -> str:
    """Say how a black body, which is a brightness per steradian, fits a flux density."""
    if unit is None or not any(isinstance(leaf, BlackBody) for leaf in leaves(model)):
        return ""
    for flux, scale in ((u.Jy, ""), (u.W / u.m**3, "scale=1 * u.Unit('erg / (cm2 s AA sr)'), ")):
        if unit.is_equivalent(flux):
            return (
                ". A BlackBody is a brightness per steradian, so multiply it by the source's solid "
                f"angle: BlackBody(5000 * u.K, {scale}fixed={{'scale': True}}) * "
                "Const1D(1e-18 * u.sr)"
            )
    return ""


def _units_are_built_in(model: Model) -> bool:
    """Whether every unit is one that the class declares, like a BlackBody's kelvin."""
    return all(
        getattr(leaf, name).unit is None or getattr(getattr(type(leaf), name, None), "unit", None)
        for leaf in leaves(model)
        for name in leaf.param_names
    )
