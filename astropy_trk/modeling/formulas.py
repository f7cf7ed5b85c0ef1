"""Plain, broadcasting versions of the astropy models whose own are slow or do not broadcast.

Like every short cut, each is used only once it has matched a real call of the model.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from astropy import constants
from astropy import units as u
from astropy.modeling.core import Model
from astropy.modeling.functional_models import Const1D, Trapezoid1D
from astropy.modeling.physical_models import NFW, BlackBody
from astropy.modeling.powerlaws import SmoothlyBrokenPowerLaw1D

from .._typing import Array

__all__ = ["formula"]

_KELVIN_PER_HERTZ = (constants.h / constants.k_B).to_value(u.K / u.Hz)
_HERTZ_ANGSTROMS = constants.c.to_value(u.Hz * u.AA)


def formula(model: Model) -> Callable[..., Any]:
    """Return a stand-in for ``model.evaluate`` on plain arrays, in the model's own units."""
    kind = type(model)
    if kind is NFW:
        return partial(_nfw, model.density_delta.to_value(model.mass.unit / u.kpc**3))
    if kind is BlackBody:
        wanted = model._output_units * u.sr / (model.scale.unit or u.dimensionless_unscaled)
        degrees = _KELVIN_PER_HERTZ / model.temperature.unit.to(u.K)
        per_hertz = 2 * constants.h * u.Hz**3 / constants.c**2
        if per_hertz.unit.is_equivalent(wanted):
            return partial(_planck_per_hertz, per_hertz.to_value(wanted), degrees)
        per_angstrom = 2 * constants.h * constants.c**2 / u.AA**5
        if per_angstrom.unit.is_equivalent(wanted):
            degrees *= _HERTZ_ANGSTROMS
            return partial(_planck_per_angstrom, per_angstrom.to_value(wanted), degrees)
    return _FORMULAS.get(kind, model.evaluate)


def _constant(x: Any, amplitude: Array) -> Any:
    return 0 * x + amplitude


def _trapezoid(x: Array, amplitude: Array, x_0: Array, width: Array, slope: Array) -> Array:
    ramp = amplitude / slope
    if not np.minimum(ramp, width).min() > 0:
        return Trapezoid1D.evaluate(x, amplitude, x_0, width, slope)
    return amplitude * np.minimum(np.maximum(1 + (width / 2 - np.abs(x - x_0)) / ramp, 0.0), 1.0)


def _smoothly_broken_power_law(
    x: Array, amplitude: Array, x_break: Array, alpha_1: Array, alpha_2: Array, delta: Array
) -> Array:
    log = np.log(x / x_break)
    bend = np.maximum(log / delta, 0.0) + np.log1p(np.exp(-np.abs(log / delta))) - np.log(2)
    return amplitude * np.exp((alpha_1 - alpha_2) * delta * bend - alpha_1 * log)


def _nfw(overdensity: float, r: Array, mass: Array, concentration: Array, _: Array) -> Array:
    reduced = r * concentration / (3 * mass / (4 * np.pi * overdensity)) ** (1 / 3)
    enclosed = np.log1p(concentration) - concentration / (1 + concentration)
    return overdensity * concentration**3 / (3 * enclosed) / (reduced * (1 + reduced) ** 2)


def _planck_per_hertz(
    size: float, degrees: float, x: Array, temperature: Array, scale: Array
) -> Array:
    return size * scale * (x * x * x) / np.expm1(degrees * x / temperature)


def _planck_per_angstrom(
    size: float, degrees: float, x: Array, temperature: Array, scale: Array
) -> Array:
    return size * scale / (x**5 * np.expm1(degrees / (x * temperature)))


_FORMULAS: dict[type, Callable[..., Any]] = {
    Const1D: _constant,
    SmoothlyBrokenPowerLaw1D: _smoothly_broken_power_law,
    Trapezoid1D: _trapezoid,
}
