"""A true model, and a range of x, for each one-input model of astropy and for compounds."""

import inspect
from typing import NamedTuple

import numpy as np
from astropy import units as u
from astropy.modeling import Fittable1DModel, Model, Parameter, custom_model, fix_inputs
from astropy.modeling import models as m

from astropy_trk.models import AngleLine1D, SmoothlyBrokenLinear1D

UNFITTABLE = {"Spline1D"}
BRIGHTNESS = u.erg / (u.cm**2 * u.s * u.Hz * u.sr)


class Case(NamedTuple):
    truth: Model
    low: float
    high: float
    # Parameters that are degenerate by construction.
    fixed: tuple[str, ...] = ()
    units: tuple = (u.s, u.Jy)
    # Whether the fitted model can take the units, or has to stay bare.
    dresses: bool = True
    # The error bars, as a fraction of the range of y.
    noise: float = 0.01


def one_input_models():
    """Return the name of each fittable class of astropy's that takes one input."""
    return {
        kind.__name__
        for _, kind in inspect.getmembers(m, inspect.isclass)
        if issubclass(kind, Model) and kind.fittable is True and kind.n_inputs == 1
    }


@custom_model
def saturation(x, top=1.0, half=1.0):
    return top * x / (half + x)


class Logarithmic(Fittable1DModel):
    """Its parameter is public as a logarithm, but reaches `evaluate` as the number itself."""

    level = Parameter(default=0.0, setter=np.exp, getter=np.log)
    rate = Parameter(default=1.0)

    @staticmethod
    def evaluate(x, level, rate):
        return level * np.exp(-rate * x)


class Scalar(Fittable1DModel):
    """Its code fails on arrays of parameters."""

    height = Parameter(default=1.0)
    width = Parameter(default=1.0)

    @staticmethod
    def evaluate(x, height, width):
        return height.item() / (1 + (x / width.item()) ** 2)


_COEFFICIENTS = {"c0": 1.0, "c1": 2.0, "c2": -0.5, "c3": 0.7}
BUILT_IN = [
    Case(m.ArcCosine1D(2, 0.3, 0.1), -1.6, 1.6),
    Case(m.ArcSine1D(2, 0.3, 0.1), -1.6, 1.6),
    Case(m.ArcTangent1D(2, 0.3, 0.1), -5, 5),
    Case(m.BlackBody(5000 * u.K, 2.0), 5e13, 1e15, units=(u.Hz, BRIGHTNESS)),
    Case(m.Box1D(3, 5, 4), 0, 10, ("x_0", "width")),
    Case(m.BrokenPowerLaw1D(3, 4, -1, 1.5), 1, 10),
    Case(m.Chebyshev1D(3, domain=(0, 4), **_COEFFICIENTS), 0, 4, dresses=False),
    Case(m.Const1D(3), 0, 10),
    Case(m.Cosine1D(2, 0.2, 0.1), 0, 8),
    Case(m.Drude1D(3, 5, 2), 1, 10),
    Case(m.Exponential1D(2, 4), 0, 8),
    Case(m.ExponentialCutoffPowerLaw1D(3, 2, -1.5, 2.5), 1, 10, ("x_0",)),
    Case(m.Gaussian1D(3, 5, 1.5), 0, 10),
    Case(m.Hermite1D(3, domain=(0, 4), **_COEFFICIENTS), 0, 4, dresses=False),
    Case(m.KingProjectedAnalytic1D(3, 2, 14), 0.5, 10),
    Case(m.Legendre1D(3, domain=(0, 4), **_COEFFICIENTS), 0, 4, dresses=False),
    Case(m.Linear1D(2, 1), 0, 10),
    Case(m.LogParabola1D(3, 2, -1, 0.8), 1, 10, ("x_0",)),
    Case(m.Logarithmic1D(2, 3), 1, 10),
    Case(m.Lorentz1D(3, 5, 2), 0, 10),
    Case(m.Moffat1D(3, 5, 1.5, 1.5), 0, 10),
    Case(m.Multiply(2), 1, 10),
    Case(m.NFW(2e15, 8.5, 0.6), 300, 900, ("redshift",), (u.kpc, u.Msun / u.kpc**3), noise=0.003),
    Case(m.Plummer1D(30, 3), 0.5, 6),
    Case(m.Polynomial1D(3, **_COEFFICIENTS), -2, 2),
    Case(m.PowerLaw1D(3, 2, 0.8), 1, 6, ("x_0",)),
    Case(m.RedshiftScaleFactor(0.4), 1, 10, units=(u.um, u.um)),
    Case(m.RickerWavelet1D(3, 5, 1.5), 0, 10),
    Case(m.Scale(2), 1, 10, units=(u.s, u.s)),
    Case(m.Schechter1D(0.4, -20.5, -0.5), -23, -17, units=(u.mag, u.Mpc**-3)),
    Case(m.Sersic1D(3, 4, 1.5), 1, 10),
    Case(m.Shift(2), 1, 10, units=(u.s, u.s)),
    Case(m.Sine1D(2, 0.2, 0.1), 0, 8),
    Case(m.SmoothlyBrokenPowerLaw1D(3, 4, -1.5, 2, 0.2), 1, 12),
    Case(m.Tangent1D(2, 0.05, 0.03), -4, 3),
    Case(m.Trapezoid1D(3, 5, 3, 1.2), 0, 10),
    Case(m.Voigt1D(5, 3, 1.5, 2), 0, 10),
]
_PEAK = m.Gaussian1D(3, 5, 1.5)
OTHERS = {
    "sum": Case(_PEAK + m.Linear1D(0.2, 1), 0, 10),
    "difference": Case(m.Const1D(4) - m.Lorentz1D(3, 5, 2), 0, 10),
    "product": Case(m.Linear1D(0.5, 2) * m.Gaussian1D(1, 5, 2), 0, 10, ("amplitude_1", "mean_1")),
    "quotient": Case(m.Linear1D(3, 1) / m.Linear1D(0.5, 1), 0, 10, ("intercept_1",)),
    "power": Case(m.Linear1D(0.5, 1) ** m.Const1D(0.5), 0, 20, dresses=False, noise=0.003),
    "shifted": Case(m.Shift(-2) | m.Gaussian1D(3, 3, 1.5), 0, 10, ("mean_1",)),
    "redshifted": Case(m.RedshiftScaleFactor(0.3) | m.Lorentz1D(3, 6, 2), 0, 10, ("x_0_1",)),
    "scaled": Case(_PEAK | m.Scale(2), 0, 10, ("amplitude_0",)),
    "product and sum": Case(_PEAK * m.Const1D(2) + m.Const1D(1), 0, 10, ("amplitude_1",)),
    "fix_inputs": Case(
        fix_inputs(m.Moffat2D(3, 5, 0, 2, 1.5), {"y": 1.0}), 0, 10, ("y_0_0",), (None, u.Jy)
    ),
    "custom": Case(saturation(3, 2), 0.5, 10),
    "custom in a sum": Case(saturation(3, 2) + m.Const1D(1), 0.5, 10),
    "setter": Case(Logarithmic(1.2, 0.4), 0, 8),
    "scalar code": Case(Scalar(3, 4), 0, 10),
    "AngleLine1D": Case(AngleLine1D(1.1, 2), 0, 10),
    "SmoothlyBrokenLinear1D": Case(SmoothlyBrokenLinear1D(5, 3, 1, -2, 0.8), 0, 10),
}
CASES = {type(case.truth).__name__: case for case in BUILT_IN} | OTHERS


def simulate(case, count=60, seed=3):
    """Return a start that is 5% off, and data with errors and slop in both axes."""
    random = np.random.default_rng(seed)
    x = np.linspace(case.low, case.high, count)
    y = np.asarray(case.truth(x))
    x_err, y_err = 0.3 * case.noise * np.ptp(x), case.noise * (np.ptp(y) or 1.0)
    start = case.truth.copy()
    start.parameters = [
        value if name in case.fixed else value * (1 + 0.05 * (-1) ** i)
        for i, (name, value) in enumerate(zip(start.param_names, start.parameters))
    ]
    for name in case.fixed:
        getattr(start, name).fixed = True
    x, y = (v + random.normal(0, 1.5 * error, count) for v, error in ((x, x_err), (y, y_err)))
    return start, {"x": x, "y": y, "x_err": x_err, "y_err": y_err}
