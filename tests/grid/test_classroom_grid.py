"""The ten galaxies on a grid of angle and intercept."""

import numpy as np
import pytest
from astropy.modeling.models import Linear1D
from catalogues import all_galaxies, ten_galaxies
from numpy.testing import assert_allclose
from scipy import special

from astropy_trk import Chi2GridFitter, FitWarning
from astropy_trk.models import AngleLine1D

GRID = {"theta": (0, np.pi, 1000), "intercept": (-5, 5, 1000)}
DATA = {**ten_galaxies(), "x_err": None}


def fit(data, grid=GRID, **options):
    fitter = Chi2GridFitter(grid, **options)
    fitter(AngleLine1D(), **data)
    return fitter.result


def broadcast_chi2(data, theta, intercept):
    residual = data["y"] - np.tan(theta)[:, None, None] * data["x"] - intercept[:, None]
    return ((residual / data["y_err"]) ** 2).sum(axis=-1)


def exact_enclosed(data, delta):
    """At each angle the intercept is Gaussian, which leaves one integral."""
    weights, theta = data["y_err"] ** -2.0, np.linspace(0, np.pi, 400_001)[:, None]
    residual = data["y"] - np.tan(theta) * data["x"]
    best = residual @ weights / weights.sum()
    chi2 = np.where(np.abs(best) < 5, (residual - best[:, None]) ** 2 @ weights, np.inf)
    rise = chi2 - chi2.min()
    density = np.exp(-rise / 2)
    return density @ special.erf(np.sqrt(np.maximum(delta - rise, 0) / 2)) / density.sum()


@pytest.fixture(scope="module")
def result():
    return fit(DATA)


def test_every_cell_even_beside_the_vertical(result):
    assert_allclose(result.axes["theta"], np.linspace(0, np.pi, 1000))
    assert_allclose(result.chi2_grid, broadcast_chi2(DATA, *result.axes.values()), rtol=1e-10)
    integral = np.trapezoid(
        np.trapezoid(result.posterior, result.axes["intercept"]), result.axes["theta"]
    )
    assert integral == pytest.approx(1)


def test_minimum(result):
    found = [result["theta"], np.tan(result["theta"]), result["intercept"]]
    assert_allclose(found, [1.320808, 3.916513, 1.760909], atol=1e-6)
    assert (round(result.chi2, 4), result.dof, round(result.p_value, 4)) == (25.9331, 8, 0.0011)
    assert "poor fit" in repr(result) and "x errors" in repr(result)


def test_enclosed_probabilities(result):
    assert_allclose(
        [result.delta_chi2(1), result.delta_chi2(2), result.delta_chi2(2, 1)],
        [2.2957, 6.1801, 4],
        atol=1e-4,
    )
    for delta, quoted in ((2.30, 0.6825), (6.18, 0.9540)):
        assert result.enclosed(delta) == pytest.approx(exact_enclosed(DATA, delta), abs=5e-5)
        # The quoted figures count whole cells of a grid, which is good to about this.
        assert result.enclosed(delta) == pytest.approx(quoted, abs=1e-3)


def test_shuffling_leaves_the_enclosed_probabilities():
    shuffled = {**DATA, "x": np.random.default_rng(0).permutation(DATA["x"])}
    result = fit(shuffled, {**GRID, "intercept": (-20, 20, 1000)})
    assert_allclose([result.enclosed(2.30), result.enclosed(6.18)], [0.6825, 0.954], atol=0.03)


def test_marginal_peaks(result):
    assert (round(result.peak("theta"), 4), round(result.peak("intercept"), 3)) == (1.3208, 1.780)
    marginal = result.marginal("intercept")
    assert np.trapezoid(marginal["density"], marginal["intercept"]) == pytest.approx(1)


def test_nothing_depends_on_the_step(result):
    coarse = fit(DATA, {"theta": (0, np.pi, 12), "intercept": (-5, 5, 9)})
    assert coarse.chi2_grid.shape == (12, 9)
    assert coarse.log_evidence == pytest.approx(result.log_evidence, abs=1e-5)
    assert_allclose(coarse.parameters["value"], result.parameters["value"], rtol=1e-6)
    assert_allclose(coarse.interval("intercept", 2), result.interval("intercept", 2), atol=1e-3)


def test_unrefined_grid_is_exactly_the_requested_one():
    result = fit(DATA, refine=False)
    cell = np.unravel_index(result.chi2_grid.argmin(), (1000, 1000))
    assert_allclose(
        result.model.parameters,
        [axis[i] for axis, i in zip(result.axes.values(), cell)],
        rtol=1e-12,
    )
    assert result.chi2 == pytest.approx(result.chi2_grid.min())
    assert_allclose(result.marginal("theta")["theta"], result.axes["theta"])


def test_one_point_is_enough_for_a_surface():
    one = {key: DATA[key][:1] for key in ("x", "y", "y_err")}
    with pytest.warns(FitWarning) as caught:
        result = fit(one)
    assert_allclose(
        result.chi2_grid, broadcast_chi2(one, *result.axes.values()), rtol=1e-8, atol=1e-12
    )
    assert result.p_value is np.ma.masked
    said = " ".join(str(warning.message) for warning in caught)
    assert "minimum is not unique" in said and "off the grid's edge" in said


def test_all_galaxies():
    data = {**all_galaxies(), "x_err": None}
    fitter = Chi2GridFitter()
    fitter(Linear1D(), **data)
    for slope, result in (
        (np.tan(fit(data)["theta"]), fit(data)),
        (fitter.result["slope"], fitter.result),
    ):
        assert slope == pytest.approx(3.768523, abs=1e-6)
        assert result.chi2 == pytest.approx(324.539, abs=5e-4)
