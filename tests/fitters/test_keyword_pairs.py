"""Every pair of keywords, in every fitter, either works or is refused by a message naming both."""

import inspect
import re
import warnings
from functools import partial
from itertools import combinations
from typing import NamedTuple

import astropy.units as u
import numpy as np
import pytest
from astropy.modeling.models import Linear1D
from scipy import stats
from scipy.special import expit

from astropy_trk import BayesianSampler, Chi2GridFitter, FitWarning, MaxLikelihoodFitter, TRKFitter

SIZE, SLOPE = 24, 2.0
RANDOM, ROWS = np.random.default_rng(5), np.arange(SIZE)
TRUE_X = RANDOM.normal(5, 1, SIZE)
X = TRUE_X + RANDOM.normal(0, 0.1, SIZE)
Y = SLOPE * TRUE_X + 1 + RANDOM.normal(0, 0.4, SIZE)
MATRIX = 0.01 * np.exp(-np.abs(ROWS - ROWS[:, None]) / 3)
CUT = Y.min() - 0.3


class Use(NamedTuple):
    """``word`` is a pattern for what a refusal would call it."""

    word: str
    call: dict = {}
    options: dict = {}


def call(word=None, **keywords):
    return Use(word or next(iter(keywords)), call=keywords)


def option(word=None, **keywords):
    return Use(word or next(iter(keywords)), options=keywords)


USES = {
    **{name: option(f"{name}|statistic", statistic=name) for name in ("chi2", "d05", "r01")},
    "population": option("population", statistic="population"),
    "tangent": option(method="tangent"),
    "integral": option(method="integral"),
    "slop all": option(slop="all"),
    "slop known": option(slop={"y": 0.1}),
    "slop none": option(slop="none"),
    "slop asymmetric": option(slop="asymmetric"),
    "scale": option(scale=0.5),
    "priors": option(priors={"slope": stats.norm(2, 1)}),
    "tails": option(tails=4),
    "n_gaussians": option(n_gaussians=2),
    "weights": call(weights=np.full(SIZE, 5.0), y_err=None),
    "x_err": call("x_err|errors", x_err=0.1),
    "lopsided": call("asymmetric|y_err", y_err=(np.full(SIZE, 0.15), np.full(SIZE, 0.25))),
    "xy_corr": call("xy_corr|x_err|errors", xy_corr=0.3, x_err=0.1),
    "cov": call("cov|errors", cov=[[0.01, 0.005], [0.005, 0.04]], y_err=None),
    "x limits": call("limit|x_err|errors", x_lower_limit=ROWS == 2, x_err=0.1),
    "y limits": call("limit", y_upper_limit=ROWS == 3),
    "slop_x_factor": call("slop_x_factor|x_err|errors", slop_x_factor=1 + ROWS % 2 / 2, x_err=0.1),
    "slop_y_factor": call(slop_y_factor=1 + ROWS % 2 / 2),
    "point_weights": call(point_weights=1 + ROWS % 3 / 2),
    "groups": call(groups=ROWS % 2, separate=["intercept"]),
    "systematics": call(systematics={"host": {"y": 0.1, "per": ROWS // 6}}),
    "x_cov": call("x_cov|errors", x_cov=MATRIX),
    "y_cov": call(y_cov=MATRIX),
    "masks": call("mask", y=np.ma.masked_where(ROWS == 5, Y)),
    "filter": call(filter_non_finite=True, x=np.where(ROWS == 6, np.nan, X)),
    "units": call("unit", x=X * u.s, y=Y * u.m),
    "inplace": call(inplace=True),
    "maxiter": call(maxiter=None),
    "range": call(selection={"y": (CUT, None)}),
    "row ranges": call(selection={"x": (None, 9), "y": (CUT - ROWS / 24, 20)}),
    "function": call(selection=lambda x, y: expit(2 * (u.Quantity(y).value - CUT))),
    "log y": call(log="y"),
    "log xy": call(log="xy"),
}
FITTERS = {
    "trk": TRKFitter,
    "likelihood": MaxLikelihoodFitter,
    "sampler": partial(BayesianSampler, ess=20, max_steps=30, seed=1, progress=False),
    "grid": partial(Chi2GridFitter, {"slope": (1, 3, 5)}, refine=False, progress=False),
}
# A keyword for a second input or for astropy's own fitters, or one that only steers an engine.
UNPAIRED = {"self", "model", "z", "equivalencies", "acc", "epsilon", "estimate_jacobian"}
UNPAIRED |= {"ess", "max_steps", "seed", "progress", "grid", "refine"}


def pairs(fitter):
    known = set(inspect.signature(FITTERS[fitter]).parameters)
    for names in combinations(USES, 2):
        first, second = map(USES.get, names)
        options = [*first.options, *second.options]
        shared = {k for k in first.call if k in second.call and first.call[k] is not second.call[k]}
        # TRKFitter is the same fitter, without these two.
        is_new = fitter != "likelihood" or {"statistic", "n_gaussians"} & {*options}
        if {*options} <= known and len({*options}) == len(options) and not shared and is_new:
            yield names


def fault(fitter, names):
    """Return what is wrong with a pair, if anything."""
    first, second = map(USES.get, names)
    arguments = {"x": X, "y": Y, "y_err": 0.2} | first.call | second.call
    try:
        fit = FITTERS[fitter](**first.options, **second.options)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)
            fit(Linear1D(), **arguments)
    except ValueError as error:
        message = str(error)
        # A use is refused alone, whatever the other is, if the fitter has no place for it.
        words = [use.word for use in (first, second)]
        if all(re.search(word, message) for word in words):
            return None
        return None if message in map(partial(refusal, fitter), names) else message
    slope, std = (
        u.Quantity(get("slope")).value for get in (fit.result.__getitem__, fit.result.std)
    )
    return None if abs(slope - SLOPE) < 0.5 and 0 < std < 1 else f"slope {slope} +/- {std}"


def refusal(fitter, name):
    use = USES[name]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)
            FITTERS[fitter](**use.options)(Linear1D(), **{"x": X, "y": Y, "y_err": 0.2} | use.call)
    except ValueError as error:
        return str(error)
    return None


def faults(fitter, chosen):
    return {names: found for names in chosen if (found := fault(fitter, names))}


def test_every_keyword_has_a_use():
    used = {key for use in USES.values() for key in (*use.call, *use.options)}
    # The two kinds of limit are mirror images.
    used |= {key.replace(a, b) for key in used for a, b in (("upper", "lower"), ("lower", "upper"))}
    for function in (*FITTERS.values(), TRKFitter.__call__):
        names = inspect.signature(function).parameters
        assert {name for name in names if "z_" not in name} - UNPAIRED <= used


@pytest.mark.parametrize("fitter, step", [("trk", 1), ("likelihood", 1), ("grid", 23)])
def test_pairs(fitter, step):
    assert faults(fitter, [*pairs(fitter)][::step]) == {}


@pytest.mark.slow
@pytest.mark.parametrize("fitter", ["sampler", "grid"])
def test_all_pairs_of_the_slower_fitters(fitter):
    assert faults(fitter, pairs(fitter)) == {}
