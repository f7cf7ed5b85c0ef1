"""The warning that the scatter is not constant along the curve."""

import warnings

import numpy as np
import pytest
from astropy.modeling.models import Exponential1D, Linear1D, Polynomial1D, PowerLaw1D

from astropy_trk import FitWarning, TRKFitter

LINE, PARABOLA = Linear1D(2, 1), Polynomial1D(2, c0=1, c1=0.5, c2=1)
POWER_LAW = PowerLaw1D(1, 1, -2.8, fixed={"x_0": True})


def warning(model, **data):
    fitter = TRKFitter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        fitter(model, **data)
    return "".join(str(own) for own in fitter.result.warnings if own.cause == "scatter")


def lognormal(seed, size=100):
    random = np.random.default_rng(seed)
    x = 10 ** random.normal(0, 0.2, size)
    return {"x": x, "y": POWER_LAW(x) * 10 ** random.normal(0, 0.2, size)}


def test_lognormal_scatter_is_sent_to_log_which_ends_the_warning():
    found = ['log="y"' in warning(POWER_LAW, **lognormal(seed)) for seed in range(10)]
    assert sum(found) >= 9
    assert not warning(POWER_LAW, **lognormal(0), log="y")


def test_slop_in_x_does_not_hide_lognormal_scatter():
    data = lognormal(0, 200)
    errors = {"x_err": 0.05 * data["x"], "y_err": 0.05 * data["y"]}
    assert 'log="y"' in warning(POWER_LAW, **data, **errors)


def test_constant_scatter_under_log_is_sent_back():
    x = np.linspace(0, 6, 200)
    y = np.random.default_rng(0).normal(100 * np.exp(-x / 2), 1)
    assert "leave y out of log" in warning(Exponential1D(100, -2), x=x, y=y, log="y")


@pytest.mark.parametrize("level", [0, 100])
def test_another_trend_is_sent_to_slop_factors_which_end_the_warning(level):
    x = np.linspace(-2, 2, 200)
    y = level + np.random.default_rng(0).normal(LINE(x), np.exp(-x / 2))
    message = warning(LINE, x=x, y=y)
    assert "shrink" in message and "slop_y_factor" in message and "log" not in message
    assert not warning(LINE, x=x, y=y, slop_y_factor=np.exp(-x / 2))


def constant(kind, size, seed):
    """Return a model, and data whose slop is the same all along it."""
    random, model = np.random.default_rng([size, seed]), PARABOLA if "curve" in kind else LINE
    true, bars = random.normal(size=size), random.uniform(0.1, 0.3, size)
    slop = 0.5 * (random.standard_t(3, size) if "tails" in kind else random.normal(size=size))
    data = {"x": true, "y": random.normal(model(true) + slop, bars), "y_err": bars}
    if "x errors" in kind:
        data |= {"x": random.normal(true, 0.2), "x_err": 0.2}
    if "x slop" in kind:
        data |= {"x": random.normal(true, 0.3), "x_err": 0.1}
    if "limits" in kind:
        floor = np.quantile(data["y"], 0.3)
        data |= {"y": np.maximum(data["y"], floor), "y_upper_limit": data["y"] < floor}
    if "groups" in kind:
        labels = np.arange(size) % 3
        data |= {"y": data["y"] + 3 * labels, "groups": labels, "separate": ["intercept"]}
    return model, data


KINDS = "line", "curve", "x errors", "curve, x errors", "limits", "curve, limits", "groups", "tails"
KINDS += "curve, x slop", "curve, x errors, tails", "curve, x errors, limits"


def test_constant_scatter_seldom_warns():
    sets = [constant(kind, size, 0) for kind in KINDS for size in (15, 30, 60, 200)]
    assert not any(warning(model, **data) for model, data in sets)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_under_one_in_a_hundred_sets_of_constant_scatter_warn(kind):
    counts = {15: 100, 50: 100, 200: 100, 2000: 20}
    sets = [constant(kind, size, seed) for size, count in counts.items() for seed in range(count)]
    assert np.mean([bool(warning(model, **data)) for model, data in sets]) < 0.01
