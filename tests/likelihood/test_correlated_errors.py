"""Correlated errors, and slop that varies from row to row."""

import numpy as np
import pytest
from astropy.modeling.models import Linear1D
from numpy.testing import assert_allclose
from slow_awkward import RELATIONS, simulate

from astropy_trk import MaxLikelihoodFitter, TRKFitter


def york(x, y, x_err, y_err, xy_corr):
    """Return the slope and intercept of York et al. (2004, Am. J. Phys. 72, 367)."""
    wx, wy, slope = x_err**-2, y_err**-2, np.polyfit(x, y, 1)[0]
    alpha = np.sqrt(wx * wy)
    for _ in range(200):
        w = wx * wy / (wx + slope**2 * wy - 2 * slope * xy_corr * alpha)
        u, v = x - np.average(x, weights=w), y - np.average(y, weights=w)
        beta = w * (u / wy + slope * v / wx - (slope * u + v) * xy_corr / alpha)
        slope = (w * beta) @ v / ((w * beta) @ u)
    return slope, np.average(y - slope * x, weights=w)


@pytest.mark.parametrize("corr", [-0.99, -0.5, 0.6, 0.99])
def test_without_slop_the_line_is_yorks(corr):
    data = simulate(size=25, slop=(0, 0), corr=corr)
    line = TRKFitter(slop="none")(Linear1D(), **data)
    assert_allclose(line.parameters, york(**data), atol=1e-6)


@pytest.mark.parametrize("relation", RELATIONS)
def test_cov_is_the_same_as_error_bars_and_a_correlation(relation):
    data = simulate(relation, corr=-0.7)
    shared = data["xy_corr"] * data["x_err"] * data["y_err"]
    cov = np.transpose([[data["x_err"] ** 2, shared], [shared, data["y_err"] ** 2]])
    one = TRKFitter()(RELATIONS[relation][0], **data)
    other = TRKFitter()(RELATIONS[relation][0], data["x"], data["y"], cov=cov)
    assert_allclose(other.parameters, one.parameters, rtol=1e-5)


def test_shearing_the_data_and_their_errors_shears_the_line():
    data = simulate(slop=(0, 0.3))
    y_err = np.hypot(data["y_err"], 3 * data["x_err"])
    sheared = {"y": data["y"] + 3 * data["x"], "y_err": y_err, "xy_corr": 3 * data["x_err"] / y_err}
    for statistic in ("chi2", "d05", "population"):
        one, other = (MaxLikelihoodFitter(statistic)(Linear1D(), **data | d) for d in ({}, sheared))
        assert_allclose(other.parameters, one.parameters + [3, 0], atol=1e-5)


def test_tangent_points_lie_on_the_curve_where_the_tilted_ellipse_touches_it():
    data, fitter = (
        simulate("curve", slop=(0, 0), corr=0.9),
        TRKFitter(method="tangent", slop="none"),
    )
    curve = fitter(RELATIONS["curve"][0], **data)
    points = fitter.result.points
    assert_allclose(points["y_tangent"], curve(points["x_tangent"]), atol=1e-5)
    u, v = ((data[axis] - points[f"{axis}_tangent"]) / data[f"{axis}_err"] for axis in "xy")
    distance = (u * u - 2 * data["xy_corr"] * u * v + v * v) / (1 - data["xy_corr"] ** 2)
    assert_allclose(points["pull"] ** 2, distance, atol=1e-6)
    assert fitter.result.chi2 == pytest.approx(distance.sum())


@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize("factors", [(0.01, 30), (1e-12, 1e-12), (1e9, 1e-9)])
def test_a_common_factor_only_divides_the_slop(factors, relation):
    data, plain, scaled = simulate(relation), TRKFitter(), TRKFitter()
    plain(RELATIONS[relation][0], **data)
    scaled(RELATIONS[relation][0], **data, slop_x_factor=factors[0], slop_y_factor=factors[1])
    for name in RELATIONS[relation][1]:
        assert abs(scaled.result[name] - plain.result[name]) < 0.01 * plain.result.std(name)
    for name, factor in zip(("slop_x", "slop_y"), factors):
        assert scaled.result[name] * factor == pytest.approx(plain.result[name], rel=5e-3)


@pytest.mark.parametrize("statistic", ["trk", "d05", "population"])
def test_factors_recover_scatter_that_grows_along_the_line(statistic):
    random = np.random.default_rng(0)
    x = random.uniform(1, 10, 4000)
    y = 2 * x + 1 + random.normal(0, np.hypot(0.2 * x, 0.1))
    fitter = MaxLikelihoodFitter(statistic)
    fitter(Linear1D(), x, y, y_err=0.1, slop_y_factor=x)
    for name, truth in (("slope", 2), ("intercept", 1), ("slop_y", 0.2)):
        assert fitter.result[name] == pytest.approx(truth, abs=3 * fitter.result.std(name))
    pulls = np.array(fitter.result.points["pull"])
    assert_allclose([pulls[x < 3].std(), pulls[x > 8].std()], 1, atol=0.07)
