"""Small data sets of every awkward kind, for the tests of the studies."""

import astropy.units as u
import numpy as np
from astropy.modeling.models import Gaussian1D, Linear1D, Planar2D, Polynomial1D, PowerLaw1D
from scipy import stats

from astropy_trk import MaxLikelihoodFitter, TRKFitter


def line_data(seed=0, n=60, slop_x=0.15, slop_y=0.3, curve=lambda x: 2 * x + 1):
    random = np.random.default_rng(seed)
    true = random.normal(4, 1, n)
    x_err, y_err = random.uniform(0.05, 0.15, n), random.uniform(0.1, 0.3, n)
    return {
        "x": true + random.normal(0, np.hypot(x_err, slop_x)),
        "y": curve(true) + random.normal(0, np.hypot(y_err, slop_y)),
        "x_err": x_err,
        "y_err": y_err,
    }


def fit(fitter, model, data):
    fitter(model, **data)
    return fitter.result


def _plane():
    data, other = line_data(), line_data(seed=5)
    z = {"z": data["y"] + other["y"], "z_err": other["y_err"]}
    return {**data, "y": other["x"], "y_err": other["x_err"], **z}


def _peak():
    x = np.linspace(-4, 4, 60)
    y = Gaussian1D(3, 0.2, 1)(x) + np.random.default_rng(0).normal(0, 0.15, 60)
    return {"x": x, "y": y, "y_err": np.full(60, 0.1)}


LINE = line_data()
_UNITS = {"x": u.s, "x_err": u.s, "y": u.m, "y_err": u.m}
_LOGS = {"x": u.dex(u.km / u.s), "x_err": u.dex, "y": u.dex(u.Msun), "y_err": u.dex}
_PARABOLA = line_data(curve=lambda x: 0.25 * x * x)
_FAINT = LINE["y"] < 7.5
_WEIGHTS = np.random.default_rng(1).uniform(0.5, 2, 60)

# Each is a fitter, a model and the arguments of the call.
CASES = {
    "trk": (TRKFitter(), Linear1D(), LINE),
    "chi2": (MaxLikelihoodFitter("chi2"), Linear1D(), LINE),
    "d05": (MaxLikelihoodFitter("d05"), Linear1D(), LINE),
    "r01": (MaxLikelihoodFitter("r01"), Linear1D(), LINE),
    "population": (MaxLikelihoodFitter("population", n_gaussians=1), Linear1D(), LINE),
    "given scale": (TRKFitter(scale=0.5), Linear1D(), LINE),
    "known slop": (TRKFitter(slop={"x": 0.1, "y": None}), Linear1D(), LINE),
    "prior": (TRKFitter(priors={"slope": stats.norm(1.8, 0.1)}), Linear1D(), LINE),
    "tie": (TRKFitter(), Linear1D(tied={"intercept": lambda m: m.slope / 2}), LINE),
    "tails": (TRKFitter(tails=4), Linear1D(), LINE),
    "units": (TRKFitter(), Linear1D(), {k: v * _UNITS[k] for k, v in LINE.items()}),
    "logarithms": (TRKFitter(), Linear1D(), {k: v * _LOGS[k] for k, v in LINE.items()}),
    "julian dates": (TRKFitter(), Linear1D(), {**LINE, "x": LINE["x"] + 2.46e6}),
    "weights": (TRKFitter(), Linear1D(), {**LINE, "point_weights": _WEIGHTS}),
    "slop factor": (TRKFitter(), Linear1D(), {**LINE, "slop_y_factor": _WEIGHTS}),
    "correlation": (
        MaxLikelihoodFitter("trk", n_gaussians=1),
        Linear1D(),
        {**LINE, "xy_corr": np.full(60, 0.6)},
    ),
    "asymmetric": (TRKFitter(), Linear1D(), {**LINE, "y_err": LINE["y_err"] * [[0.5], [1.5]]}),
    "limits": (
        TRKFitter(),
        Linear1D(),
        {**LINE, "y": np.where(_FAINT, 7.5, LINE["y"]), "y_upper_limit": _FAINT},
    ),
    "no errors": (TRKFitter(slop="none"), Linear1D(), {"x": LINE["x"], "y": LINE["y"]}),
    "exact y": (TRKFitter(slop="x"), Linear1D(), {k: LINE[k] for k in ("x", "y", "x_err")}),
    "parabola": (TRKFitter(), Polynomial1D(2), _PARABOLA),
    "tangent parabola": (TRKFitter(method="tangent"), Polynomial1D(2), _PARABOLA),
    "power law": (
        TRKFitter(),
        PowerLaw1D(5, 4, -1, fixed={"x_0": True}),
        line_data(curve=lambda x: x**1.4),
    ),
    "exact x": (TRKFitter(), Gaussian1D(2, 0, 1.2), _peak()),
    "plane": (TRKFitter(), Planar2D(), _plane()),
}
CASES["limits, by the formula"] = (TRKFitter(method="tangent"), *CASES["limits"][1:])
