"""The fits that the figures draw."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from astropy.modeling.models import (
    Planar2D,
)
from drawings import IN_Y, TEN, WITH_UNITS, fit

from astropy_trk import BayesianSampler, Chi2GridFitter, TRKFitter


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def line():
    return fit(TEN)


@pytest.fixture(scope="module")
def grid():
    axes = {"slope": (3, 5, 201), "intercept": (-0.5, 4, 301)}
    return fit(IN_Y, fitter=Chi2GridFitter(grid=axes))


@pytest.fixture(scope="module")
def sampled():
    return fit(WITH_UNITS, fitter=BayesianSampler("d05", ess=1000, seed=1))


@pytest.fixture(scope="module")
def plane():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 60))
    data = {"x": x, "y": y, "z": 2 * x - y + rng.normal(0, 0.4, 60)}
    errors = {"x_err": 0.03, "y_err": 0.08, "z_err": 0.1}
    return data, fit(data | errors, Planar2D(), TRKFitter(slop="z"))
