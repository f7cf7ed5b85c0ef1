"""What real samples have: groups, errors that rows share, a selection and lognormal scatter."""

import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
from astropy.modeling import custom_model
from astropy.modeling.models import (
    Const1D,
    Exponential1D,
    Linear1D,
    Planar2D,
    Polynomial1D,
    PowerLaw1D,
)
from harness import race, seconds, simulate
from scipy.special import expit

from astropy_trk import BayesianSampler, TRKFitter

sys.path.append(str(Path(__file__).parents[1]))


def _hosts(count, rows=20):
    """Return points on parallel lines, and each one's label."""
    random, labels = np.random.default_rng(2027), np.arange(count).repeat(rows)
    x = random.normal(size=len(labels))
    y = 2 * x + random.normal(size=count)[labels] + random.normal(0, 0.4, len(labels))
    return {"x": x, "y": y, "y_err": 0.2}, labels


def _growth(case, keywords):
    """Race 1,000 labels against ten times the time of 100, which is linear growth."""
    calls = []
    for count in (100, 1000):
        data, labels = _hosts(count)
        calls.append(partial(TRKFitter(), Linear1D(), **data, **keywords(labels)))
    return race(case, 20_000, calls[1], "10 x a tenth of them", 10 * seconds(calls[0])[0], 0.5)


def groups():
    if os.environ.get("ASTROPY_TRK_DATA"):
        from catalogues import cepheids

        fit = partial(TRKFitter(), Planar2D(), **cepheids())
        grouped, plain = partial(fit, separate=["intercept"]), partial(fit, groups=None)
        yield race("Cepheids in 42 groups", 3130, grouped, "no groups", plain, 0.1)
    yield _growth("1,000 intercepts", lambda own: {"groups": own, "separate": ["intercept"]})
    yield _growth(
        "1,000 intercepts and slops",
        lambda own: {"groups": own, "separate": ["intercept", "slop_y"]},
    )


def _correlated(size, x_err=None):
    random = np.random.default_rng(2027)
    x, time = random.uniform(0, 10, (2, size))
    matrix = 0.04 * (np.exp(-np.abs(time - time[:, None])) + np.eye(size))
    y = 2 * x + np.linalg.cholesky(matrix) @ random.normal(size=size) + random.normal(0, 0.2, size)
    return {"x": random.normal(x, x_err or 0.0), "y": y, "y_cov": matrix, "x_err": x_err}


def _kafe2(x, y, y_cov, x_err):
    from kafe2 import XYFit

    fit = XYFit([x, y])
    fit.add_matrix_error("y", y_cov, "cov")
    if x_err:
        fit.add_error("x", x_err)
    fit.do_fit()


def shared_errors():
    yield _growth(
        "1,000 per-label shifts", lambda own: {"systematics": {"host": {"y": 1.0, "per": own}}}
    )
    for case, x_err in (("dense covariance", None), ("dense covariance, x errors", 0.1)):
        data = _correlated(1000, x_err)
        ours, theirs = partial(TRKFitter(), Linear1D(), **data), partial(_kafe2, **data)
        yield race(case, 1000, ours, "kafe2, no slop", theirs, 10)
    data = _correlated(1000)
    sample = partial(BayesianSampler(seed=1, progress=False), Linear1D(), data["x"], data["y"])
    dense, plain = partial(sample, y_cov=data["y_cov"]), partial(sample, y_err=0.2)
    yield race("dense covariance, sampled", 1000, dense, "error bars alone", plain)
    data = _correlated(5000)
    once = partial(np.linalg.cholesky, data["y_cov"])
    ours = partial(TRKFitter(), Linear1D(), **data)
    yield race("dense covariance, under 1 GB", 5000, ours, "one Cholesky", once, 0, 800)


def _surveyed(curvature, size, kind):
    """Return the upper half of a sample, and its selection."""
    random = np.random.default_rng(2027)
    true = random.normal(size=3 * size)
    x_err, y_err = random.uniform(0.6, 1.4, (2, len(true))) * [[0.2], [0.3]]
    x, y = random.normal([true, true + curvature * true**2], [x_err, np.hypot(y_err, 0.5)])
    low = random.normal(0, 0.7 * (kind == "row cuts"), len(true))
    function = (lambda x, y: expit(y / 0.3)) if kind == "function" else None
    kept = np.flatnonzero(random.random(len(y)) < function(x, y) if function else y > low)[:size]
    data = {"x": x[kept], "y": y[kept], "x_err": x_err[kept], "y_err": y_err[kept]}
    return data, function or {"y": (low[kept], None)}


def selections():
    fitter = TRKFitter(method="integral")
    for shape, model, curvature in (("line", Linear1D(), 0), ("parabola", Polynomial1D(2), 0.2)):
        for kind, target in (("one cut", 1 / 3), ("row cuts", 1 / 3), ("function", 0.1)):
            for size in (100, 3000):
                data, selection = _surveyed(curvature, size, kind)
                plain = partial(fitter, model, **data)
                ours = partial(plain, selection=selection)
                yield race(f"{shape}, {kind}", size, ours, "no selection", plain, target)


@custom_model
def _LogOfSum(x, amplitude=1.0, alpha=-2.0, level=1.0):
    return np.log10(amplitude * 10 ** (-alpha * x) + level)


def logarithms():
    power_law = PowerLaw1D(1, 1, -2, fixed={"x_0": True})
    cases = {
        "power law": (power_law, Linear1D(2, 0), "xy"),
        "exponential": (Exponential1D(), Linear1D(2, 0), "y"),
        "power law plus constant": (power_law + Const1D(), _LogOfSum(), "xy"),
    }
    for case, (model, by_hand, log) in cases.items():
        for size in (100, 3000):
            logs = simulate(by_hand, size, (-1, 1), (0.03, 0.05), (0.03, 0.1))
            data = dict(logs)
            for axis in log:
                data[axis] = 10 ** logs[axis]
                data[f"{axis}_err"] = np.log(10) * data[axis] * logs[f"{axis}_err"]
            ours = partial(TRKFitter(), model, **data, log=log)
            theirs = partial(TRKFitter(), by_hand, **logs)
            yield race(f"{case}, log", size, ours, "logarithms by hand", theirs, 1 / 1.5)
