"""Fits whose figures are hard to draw, each made once."""

from functools import cache

import astropy.units as u
import numpy as np
from astropy.modeling import custom_model
from astropy.modeling.models import Gaussian1D, Linear1D, Planar2D, PowerLaw1D
from drawings import TEN, fit
from scipy.special import expit

from astropy_trk import BayesianSampler, Chi2GridFitter, TRKFitter

FLUX = u.erg / u.s / u.cm**2
RANDOM = np.random.default_rng(0)
X, W = RANDOM.uniform(1, 5, (2, 60))
Y = 2 * X + RANDOM.normal(0, 0.7, 60)
GROUPS = np.array(["a", "b", "c"])[np.arange(60) % 3]
LINE = {"x": X, "y": Y, "y_err": 0.2}
PLANE = {"x": X, "y": W, "z": Y + W, "x_err": 0.05, "z_err": 0.2}
DAYS = np.linspace(-3, 3, 60)
FLARE = {
    "x": (2459000.5 + DAYS) * u.day,
    "y": RANDOM.normal(8e-16 * np.exp(-(DAYS**2) / 2), 3e-17) * FLUX,
    "y_err": 3.5e-17 * FLUX,
}
MANY = RANDOM.normal(size=(2, 5000))


@custom_model
def Ramp(x, gain=2.0, level=0.0):
    return gain * x + level


@custom_model
def Sheet(x, y, gain=2.0, level=0.0):
    return gain * x + y + level


def sampler(**options):
    return BayesianSampler(ess=300, seed=1, progress=False, **options)


def flare(**options):
    return Gaussian1D(8e-16 * FLUX, 2459000.5 * u.day, 1 * u.day, **options)


AXES = {
    "amplitude": np.linspace(7e-16, 9e-16, 80) * FLUX,
    "mean": np.linspace(2459000.4, 2459000.6, 80) * u.day,
}
IN_GROUPS = {"groups": GROUPS, "separate": "level"}
CASES = {
    "line": lambda: fit(TEN),
    "sampled": lambda: fit(TEN, fitter=sampler()),
    "flare": lambda: fit(FLARE, flare(), sampler()),
    "flare grid": lambda: fit(FLARE, flare(fixed={"stddev": True}), Chi2GridFitter(grid=AXES)),
    "limits": lambda: fit(
        LINE
        | {"x": np.ma.masked_array(X, X > 4.8), "y": Y.clip(4, 9)}
        | {"y_upper_limit": Y < 4, "y_lower_limit": Y > 9}
    ),
    "log": lambda: fit(
        {"x": 10**X * u.s, "y": 10 ** (Y / 2) * u.m, "y_err": 0.2 * 10 ** (Y / 2), "log": "xy"},
        PowerLaw1D(fixed={"x_0": True}),
    ),
    "magnitudes": lambda: fit(LINE | {"x": X * u.dex(u.day), "y": Y * u.ABmag}),
    "groups": lambda: fit(LINE | {"y": Y + 3 * (np.arange(60) % 3)} | IN_GROUPS, Ramp()),
    "many groups": lambda: fit(LINE | {"groups": np.arange(60) % 10, "separate": "intercept"}),
    "cut": lambda: fit({"x": X[Y > 4], "y": Y[Y > 4], "y_err": 0.2, "selection": {"y": (4, None)}}),
    "soft cut": lambda: fit(LINE | {"selection": lambda x, y: expit(2 * (y - 2))}),
    "covariance": lambda: fit({"x": X, "y": Y, "y_cov": 0.04 * np.eye(60) + 0.01}),
    "plane": lambda: fit(PLANE, Planar2D(), TRKFitter(slop="z")),
    "log plane": lambda: fit(PLANE | {"log": "z"}, Planar2D(1, 1, 1), TRKFitter(slop="z")),
    "custom": lambda: fit(LINE | {"x_err": 0.1}, Ramp()),
    "custom sampled": lambda: fit(LINE, Ramp(), sampler()),
    "custom sheets": lambda: fit(PLANE | IN_GROUPS, Sheet(), TRKFitter(slop="z")),
    "crowd": lambda: fit({"x": MANY[0], "y": 0.3 * MANY[0] + MANY[1], "y_err": 0.3}, Linear1D()),
}


@cache
def case(name):
    return CASES[name]()
