"""The choices of slop and scale, and data at their edges."""

import astropy.units as u
import numpy as np
import pytest
from astropy.modeling.models import Const1D, Gaussian1D, Linear1D, Lorentz1D, PowerLaw1D, Sine1D
from catalogues import ten_galaxies
from numpy.testing import assert_allclose
from scipy import stats
from slow_likelihood import line_cost, polish, simulate_line

from astropy_trk import FitWarning, TRKFitter


def fit(data, model=None, **options):
    fitter = TRKFitter(**options)
    fitter(Linear1D() if model is None else model, **data)
    return fitter.result


@pytest.mark.parametrize("scale", [0.05, 0.4, 5.0])
def test_fixed_scale_matches_a_plain_optimiser(scale):
    data = simulate_line(1)
    result = fit(data, scale=scale)
    plain = polish(lambda p: line_cost(data, *p, scale), [2, 1, 0.1, 0.3])
    assert_allclose(result.parameters["value"], np.abs(plain.x), atol=1e-5)
    assert result.minus2lnl == pytest.approx(plain.fun, abs=1e-8)
    assert result.scale == pytest.approx(scale)
    assert_allclose(result.scale_limits, fit(data).scale_limits, rtol=1e-5)


def test_scale_as_a_quantity():
    data = simulate_line(1)
    with_units = {key: value * (u.s if key[0] == "x" else u.m) for key, value in data.items()}
    result = fit(with_units, scale=400 * u.s / u.km)
    assert result["slope"].to_value(u.m / u.s) == pytest.approx(fit(data, scale=0.4)["slope"])
    with pytest.raises(u.UnitsError, match="scale"):
        fit(with_units, scale=0.4 * u.m)


def test_slop_leaves_zero_at_a_and_reaches_it_at_b():
    result = fit(ten_galaxies())
    a, b = result.scale_limits
    fits = result.fits_at([0.999 * a, 1.001 * a, 0.999 * b, 1.001 * b])
    assert list(fits["slop_x"] > 0) == [False, True, True, True]
    assert list(fits["slop_y"] > 0) == [True, True, True, False]


def test_r2_trk_is_equal_on_both_sides():
    result = fit(ten_galaxies())
    angles = np.arctan(result.scale * result.extremes["slope"])
    assert_allclose(np.tan(np.pi / 4 - np.abs(np.diff(angles)) / 2) ** 2, result.r2_trk, rtol=1e-7)


def test_known_slop_joins_the_error_bars():
    data = ten_galaxies()
    known = fit(data, slop={"x": 0.02, "y": None})
    widened = fit({**data, "x_err": np.hypot(data["x_err"], 0.02)}, slop="y")
    for name in ("slope", "intercept", "slop_y"):
        assert known[name] == pytest.approx(widened[name], rel=1e-6)
    assert known["slop_x"] == pytest.approx(0.02)
    assert list(known.parameters["fixed"]) == [False, False, True, False]
    assert known.chi2 > widened.chi2


def test_exact_x_gives_least_squares_with_scatter_and_no_scale():
    data = {**simulate_line(2), "x_err": 0.0}
    result = fit(data)

    def cost(p):
        widths = np.hypot(data["y_err"], p[2])
        return -stats.norm.logpdf(data["y"], p[0] * data["x"] + p[1], widths).sum()

    assert_allclose(result.parameters["value"], polish(cost, [2, 1, 0.3]).x, rtol=1e-6)
    assert result.scale is result.scale_limits is result.r2_trk is None
    assert len(result.extremes) == 1


def test_no_errors_at_all_give_the_two_regressions():
    data = simulate_line(3)
    x, y = data["x"], data["y"]
    result = fit({"x": x, "y": y}, slop="both")
    assert result.scale_limits == (0, np.inf)
    slopes = [np.polyfit(x, y, 1)[0], y.std() / x.std(), 1 / np.polyfit(y, x, 1)[0]]
    assert_allclose(result.extremes["slope"], slopes, rtol=1e-6)
    assert result.chi2 is result.p_value is np.ma.masked


def test_data_with_no_slop_give_yorks_line():
    data = simulate_line(4, slop=(0, 0))
    data["x_err"], data["y_err"] = 1.3 * data["x_err"], 1.3 * data["y_err"]
    result, york = fit(data), fit(data, slop="none")
    a, b = result.scale_limits
    assert a > result.scale > b
    assert result["slop_x"] == result["slop_y"] == 0
    assert result.std("slop_x") is result.std("slop_y") is np.ma.masked
    assert result.covariance.param_names == ["slope", "intercept"]
    assert result["slope"] == pytest.approx(york["slope"], rel=1e-6)


def test_no_slop_and_no_y_errors_give_the_inverse_regression():
    data = simulate_line(4, slop=(0, 0), errors=(0.1, 0))
    data["x_err"] = 1.5 * data["x_err"]
    result = fit(data)
    inverse = np.polyfit(data["y"], data["x"], 1, w=1 / data["x_err"])[0]
    assert result["slope"] == pytest.approx(1 / inverse, rel=1e-6)
    assert (result.scale, result["slop_x"], result["slop_y"]) == (np.inf, 0, 0)


def test_uncorrelated_data_warn():
    with pytest.warns(FitWarning, match="hardly determine the slope"):
        fit(simulate_line(5, slope=0.0))


def test_errorless_row_keeps_the_interior_optimum_or_is_named():
    data = simulate_line(6)
    data["x_err"][7] = data["y_err"][7] = 0.0
    assert fit(data)["slope"] == pytest.approx(fit(simulate_line(6))["slope"], rel=0.01)
    data["x_err"], data["y_err"] = 10 * data["x_err"], 10 * data["y_err"]
    with pytest.raises(ValueError, match="row 7"):
        fit(data)


def test_running_out_of_iterations_is_reported():
    fitter = TRKFitter(scale=0.3)
    with pytest.warns(FitWarning, match="did not converge"):
        fitter(Linear1D(), **simulate_line(1), maxiter=1)
    assert not fitter.result.converged and not fitter.fit_info.success


def test_a_steep_curve_gets_no_slop_that_is_not_there():
    x = np.geomspace(0.1, 100, 30)
    y = 3 / x * (1 + 0.1 * np.random.default_rng(0).normal(size=30))
    data = {"x": x, "y": y, "x_err": 0.03 * x, "y_err": 0.3 / x}
    result = fit(data, PowerLaw1D(fixed={"x_0": True}))
    assert not result.warnings
    for name, truth in (("amplitude", 3), ("alpha", 1)):
        assert result[name] == pytest.approx(truth, abs=3 * result.std(name))
    # The faintest points would show any slop much larger than their own error bars.
    assert result["slop_y"] < 3 * data["y_err"].min()


@pytest.mark.parametrize("y_err", [0.0, 0.004])
def test_a_peak_with_no_fit_at_b_needs_a_scale_or_the_integral(y_err):
    random, truth = np.random.default_rng(3), Gaussian1D(4, 1, 0.6)
    true_x = random.uniform(-1, 3, 150)
    x, y = random.normal(true_x, 0.1), random.normal(truth(true_x), 0.14)
    data, start = {"x": x, "y": y, "x_err": 0.1, "y_err": y_err}, Gaussian1D(3.5, 0.9, 0.7)
    with pytest.raises(ValueError, match="scale") as refusal:
        fit(data, start, method="tangent")
    assert "integral" in str(refusal.value)

    result = fit(data, start)
    assert result.converged and result.scale is result.r2_trk is None
    stds = np.array(result.model.stds.stds)
    assert (np.abs(result.model.parameters - truth.parameters) < 3 * stds).all()
    assert "nan" not in repr(result)


@pytest.mark.parametrize(("x_err", "noted"), [(0.16, True), (0.01, False)])
def test_report_notes_a_curve_that_bends_within_the_ellipses(x_err, noted):
    random, truth = np.random.default_rng(3), Sine1D(2, 0.5, 0.1)
    true_x = random.uniform(0, 6, 150)
    data = {"x": random.normal(true_x, x_err), "y": random.normal(truth(true_x), 0.05)}
    result = fit({**data, "x_err": x_err, "y_err": 0.05}, truth, method="tangent", slop="none")
    assert ("The curve bends within" in repr(result)) is noted


def test_a_curve_that_bends_sharply_within_the_ellipses_is_recovered_by_default():
    random, truth = np.random.default_rng(3), Sine1D(2, 0.5, 0.1)
    true_x = random.uniform(0, 6, 150)
    data = {"x": random.normal(true_x, 0.2), "y": random.normal(truth(true_x), 0.1)}
    result = fit({**data, "x_err": 0.2, "y_err": 0.01}, truth)
    assert not result.warnings and "The curve bends within" not in repr(result)
    stds = np.array(result.model.stds.stds)
    assert (np.abs(result.model.parameters - truth.parameters) < 3 * stds).all()


def test_a_noisy_peak_does_not_become_a_spike():
    random, truth = np.random.default_rng(1), Lorentz1D(3, 0, 1) + Const1D(1)
    true_x = random.uniform(-4, 4, 60)
    x, y = random.normal(true_x, 0.05), random.normal(truth(true_x), np.hypot(0.5, 1))
    data = {"x": x, "y": y, "x_err": 0.05, "y_err": 0.5}
    result = fit(data, truth)
    assert result.converged and not result.warnings
    # The scatter does lie along y, so the fit that is told so sets the standard.
    told = fit(data, truth, slop="y").model
    assert (np.abs(result.model.parameters - told.parameters) < told.stds.stds).all()
