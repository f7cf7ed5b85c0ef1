"""What real samples have: groups, and errors that rows share."""

import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
from astropy.modeling.models import Linear1D, Planar2D
from harness import race, seconds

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
