"""A small table whose rows fall into groups and share errors, and its least squares."""

from typing import NamedTuple

import numpy as np
from astropy.modeling.models import Linear1D
from scipy import stats

from astropy_trk import TRKFitter

N = 36
_random = np.random.default_rng(1)
NUMBER, HOST = np.arange(N) % 3, np.arange(N) // 4
GROUPS = np.array(list("abc"))[NUMBER]
_true = _random.normal(0.5 * NUMBER, 1)
X_ERR, Y_ERR = _random.uniform(0.1, 0.15, N), _random.uniform(0.15, 0.25, N)
X = _true + _random.normal(0, X_ERR)
Y = 1 + 2 * _true + _random.normal(0, np.hypot(Y_ERR, 0.6)) + _random.normal(0, 0.3, N)[HOST]
SHIFT = _random.uniform(0.1, 0.5, N)
SAME_HOST = HOST[:, None] == HOST
DENSE = 0.09 * np.exp(-np.abs(np.arange(N) - np.arange(N)[:, None]) / 5)
DESIGN = np.c_[X, np.ones(N)]

EXACT = {"x": X, "y": Y, "y_err": Y_ERR}
UNCERTAIN = EXACT | {"x_err": X_ERR}
SOURCES = {"zero": {"y": SHIFT}, "host": {"y": 0.3, "per": HOST}}
# How each number of SOURCES shifts y.
LOADINGS = np.c_[SHIFT, 0.3 * (HOST[:, None] == np.unique(HOST))]
# Ways to share errors in y, each with the matrix that it amounts to.
SHARED = {
    "source": ({"systematics": {"zero": SOURCES["zero"]}}, np.outer(SHIFT, SHIFT)),
    "per label": ({"systematics": {"host": SOURCES["host"]}}, 0.09 * SAME_HOST),
    "both": ({"systematics": SOURCES}, LOADINGS @ LOADINGS.T),
    "crossed": (
        {"systematics": SOURCES | {"group": {"y": 0.2, "per": GROUPS}}},
        LOADINGS @ LOADINGS.T + 0.04 * (NUMBER[:, None] == NUMBER),
    ),
    "dense": ({"y_cov": DENSE}, DENSE),
    "all": ({"y_cov": DENSE, "systematics": SOURCES}, DENSE + LOADINGS @ LOADINGS.T),
}


def fit(data=EXACT, fitter=None, model=None, **keywords):
    fitter = fitter or TRKFitter()
    fitter(Linear1D() if model is None else model, **(data | keywords))
    return fitter.result


def take(data, rows):
    return {name: column[rows] for name, column in data.items()}


def assert_same(result, other, names=("slope", "intercept", "slop_y"), suffix="", sigmas=0.01):
    """The values agree to a share of a standard deviation, and those to the same share."""
    for name in names:
        std = other.std(name)
        if std is np.ma.masked:
            assert result[name + suffix] == other[name], name
            continue
        assert abs(result[name + suffix] - other[name]) < sigmas * std, name
        assert abs(result.std(name + suffix) - std) < sigmas * std, name


class LeastSquares(NamedTuple):
    values: np.ndarray
    covariance: np.ndarray
    chi2: float
    log_likelihood: float


def least_squares(matrix, design=DESIGN, y=Y):
    """``matrix`` is the whole covariance of y."""
    weights = np.linalg.inv(matrix)
    covariance = np.linalg.inv(design.T @ weights @ design)
    values = covariance @ design.T @ weights @ y
    misfit = y - design @ values
    log_likelihood = stats.multivariate_normal.logpdf(misfit, cov=matrix)
    return LeastSquares(values, covariance, misfit @ weights @ misfit, log_likelihood)
