"""The height of the 2175 Angstrom bump against c2, as a smoothly broken line."""

import numpy as np
import pytest
from astropy.modeling import custom_model
from astropy.modeling.models import Linear1D, Mapping, Shift
from catalogues import extinction
from numpy.testing import assert_allclose

from astropy_trk import TRKFitter
from astropy_trk.models import SmoothlyBrokenLinear1D

PIVOTS = -0.086661, 1.334268


def built_in():
    model = SmoothlyBrokenLinear1D(x_break=0.3, y_break=4, slope_1=5, slope_2=-2)
    model.width.tied = lambda m: 1 / (m.slope_1 - m.slope_2)
    return model


def built_in_lines(x_break, y_break, slope_1, slope_2, _):
    heights = [y_break + slope * (x - x_break) for slope, x in zip((slope_1, slope_2), PIVOTS)]
    return heights[0], slope_1, heights[1], slope_2


@custom_model
def custom(x, b1=2.0, m1=5.0, b2=2.5, m2=-2.0):
    return -np.logaddexp(-b1 - m1 * (x - PIVOTS[0]), -b2 - m2 * (x - PIVOTS[1]))


@custom_model
def smooth_minimum(first, second):
    return -np.logaddexp(-first, -second)


def compound():
    left, right = (Shift(-pivot, fixed={"offset": True}) for pivot in PIVOTS)
    return (
        Mapping((0, 0)) | (left | Linear1D(5, 2)) & (right | Linear1D(-2, 2.5)) | smooth_minimum()
    )


# Each model, and how its parameters give (b1, m1, b2, m2).
WAYS = {
    "built in": (built_in, built_in_lines),
    "custom": (custom, lambda *values: values),
    "compound": (compound, lambda _, m1, b1, __, m2, b2: (b1, m1, b2, m2)),
}


@pytest.mark.parametrize("way", WAYS)
def test_published_fit_at_the_published_scale(way):
    (make, lines), data = WAYS[way], extinction("bhc2")
    fitter = TRKFitter(method="tangent", scale=0.28117)
    model, result = fitter(make(), **data), fitter.result
    assert result.converged
    found = [*lines(*model.parameters), result["slop_x"], result["slop_y"]]
    # To the last digit of each.
    errors = np.abs(np.subtract(found, [1.790, 6.87, 2.4464, -2.144, 0.1290, 0.4955]))
    assert (errors <= [1e-3, 1e-2, 1e-4, 1e-3, 1e-4, 1e-4]).all(), found
    weights = data["point_weights"]
    unscaled = result.minus2lnl * (weights @ weights) / weights.sum()
    assert unscaled == pytest.approx(-7650.895, abs=1e-3)


@pytest.mark.parametrize("way", WAYS)
def test_scales(way):
    make, lines = WAYS[way]
    fitter = TRKFitter(method="tangent")
    model, result = fitter(make(), **extinction("bhc2")), fitter.result
    assert_allclose([*result.scale_limits, result.scale], [0.117, 0.90, 0.302], rtol=0.03)
    found = [*lines(*model.parameters)[1::2], result["slop_x"], result["slop_y"]]
    assert_allclose(found, [7.17, -2.159, 0.1356, 0.474], rtol=0.03)


def test_sharp_break_fits_the_real_table():
    fitter = TRKFitter(method="tangent")
    fitter(SmoothlyBrokenLinear1D(0.3, 4, 5, -2, 0, fixed={"width": True}), **extinction("bhc2"))
    result = fitter.result
    assert result.converged
    assert abs(result["slope_2"] + 2.16) < result.std("slope_2") < 0.3


@pytest.mark.parametrize("method", ["auto", "tangent"])
def test_sharp_break_is_recovered(method):
    random, truth = np.random.default_rng(0), SmoothlyBrokenLinear1D(1, 3, 2, -1, 0)
    true_x = random.uniform(-2, 4, 200)
    x, y = true_x + random.normal(0, 0.1, 200), truth(true_x) + random.normal(0, 0.15, 200)
    fitter = TRKFitter(method=method)
    start = SmoothlyBrokenLinear1D(0, 2, 1, -0.5, 0, fixed={"width": True})
    model = fitter(start, x, y, x_err=0.05, y_err=0.1)
    assert (np.abs(model.parameters - truth.parameters)[:4] < 3 * np.array(model.stds.stds)).all()
    assert max(model.stds.stds) < 0.05
