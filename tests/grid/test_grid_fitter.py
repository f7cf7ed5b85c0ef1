"""Axes, profiles, priors and the evidence."""

import astropy.units as u
import numpy as np
import pytest
from astropy.modeling.models import Gaussian1D, Linear1D, Sine1D
from numpy.testing import assert_allclose
from scipy import stats
from slow_likelihood import simulate_line

from astropy_trk import Chi2GridFitter, FitWarning, MaxLikelihoodFitter

LINE = {**simulate_line(0, size=30, slop=(0, 0), errors=(0, 0.2)), "x_err": None}
RANGES = {"slope": (1, 3, 41), "intercept": (0, 2, 31)}


def fit(model, data, grid=None, **options):
    fitter = Chi2GridFitter(grid, **options)
    fitter(model, **data)
    return fitter.result


def test_gaussian_with_units_against_quadrature():
    x = np.linspace(4, 6, 15)
    y = 3 * np.exp(-0.5 * ((x - 5) / 0.3) ** 2) + np.random.default_rng(1).normal(0, 0.3, 15)
    grid = {
        "amplitude": (0 * u.mJy, 6000 * u.mJy, 13),
        "mean": (4500 * u.nm, 5.5 * u.um, 11),
        "stddev": np.geomspace(0.05, 1, 14) * u.um,
    }
    data = {"x": x * u.um, "y": y * u.Jy, "y_err": 300 * u.mJy}
    result = fit(Gaussian1D(1 * u.Jy, 4.8 * u.um, 0.5 * u.um), data, grid)

    nodes, weights = np.polynomial.legendre.leggauss(120)
    ranges = np.array([(0, 6), (4.5, 5.5), (0.05, 1)])
    axes = [low + (high - low) * (nodes + 1) / 2 for low, high in ranges]
    amplitude, mean, stddev = (axis[..., None] for axis in np.ix_(*axes))
    chi2 = (((y - amplitude * np.exp(-0.5 * ((x - mean) / stddev) ** 2)) / 0.3) ** 2).sum(axis=-1)
    likelihood = np.exp(-chi2 / 2) / (0.3 * np.sqrt(2 * np.pi)) ** 15
    evidence = likelihood @ weights @ weights @ weights / 8
    assert result.log_evidence == pytest.approx(np.log(evidence), abs=1e-4)
    for i, name in enumerate(grid):
        expected = (
            np.moveaxis(likelihood, i, 0) @ weights @ weights / 4 / evidence / np.ptp(ranges[i])
        )
        table = result.marginal(name)
        assert table["density"].unit == table[name].unit ** -1
        found = np.interp(axes[i], table[name].value, table["density"].value, 0, 0)
        # The bound is that of linear interpolation between the table's rows.
        step = np.diff(table[name].value).max() / result.std(name).value
        assert_allclose(found, expected, atol=step**2 / 6 * expected.max())
        masses = expected * weights / (expected @ weights)
        mean = np.trapezoid(table[name] * table["density"], table[name]).value
        assert mean == pytest.approx(masses @ axes[i], rel=1e-4)

    pair = result.marginal("stddev", "amplitude")
    shape = len(result.zoom.axes["stddev"]), len(result.zoom.axes["amplitude"])
    summed = np.trapezoid(pair["density"].reshape(shape), pair["amplitude"].reshape(shape))
    assert u.allclose(summed, result.marginal("stddev")["density"])


def test_gaussian_prior_has_a_closed_form():
    priors = {"slope": stats.norm(1.9, 0.05), "intercept": stats.norm(1, 0.1)}
    design, noise = np.stack([LINE["x"], np.ones(30)], axis=1), np.diag(LINE["y_err"] ** 2)
    mean, spread = np.array([1.9, 1]), np.diag([0.05, 0.1]) ** 2
    total = noise + design @ spread @ design.T
    gain = spread @ design.T @ np.linalg.inv(total)
    centre, width = (
        mean + gain @ (LINE["y"] - design @ mean),
        np.sqrt(np.diag(spread - gain @ design @ spread)),
    )
    for grid in (None, RANGES):
        result = fit(Linear1D(), LINE, grid, priors=priors)
        assert result.log_evidence == pytest.approx(
            stats.multivariate_normal.logpdf(LINE["y"], design @ mean, total), abs=1e-4
        )
        assert_allclose(result.model.parameters, centre, rtol=1e-7)
        assert_allclose(
            result.interval("slope", 2),
            centre[0] + width[0] * np.array([-2, 2]),
            atol=2e-3 * width[0],
        )
    assert_allclose(result.chi2_grid, fit(Linear1D(), LINE, RANGES).chi2_grid)


def test_chi2_is_shown_where_the_prior_is_zero():
    result = fit(Linear1D(), LINE, RANGES, priors={"slope": stats.uniform(1.5, 1)})
    assert_allclose(result.chi2_grid, fit(Linear1D(), LINE, RANGES).chi2_grid)
    assert not result.posterior[result.axes["slope"] < 1.5].any()


def test_bounds_are_the_default_grid_and_give_an_evidence():
    bounded = fit(Linear1D(bounds={"slope": (1, 3), "intercept": (0, 2)}), LINE)
    assert_allclose(bounded.axes["slope"][[0, -1]], [1, 3])
    assert bounded.log_evidence == pytest.approx(fit(Linear1D(), LINE, RANGES).log_evidence)
    assert fit(Linear1D(), LINE).log_evidence is None


def test_profile():
    result = fit(Linear1D(), LINE, {"slope": (1, 3, 21)})
    residual, weights = LINE["y"] - result.axes["slope"][:, None] * LINE["x"], LINE["y_err"] ** -2.0
    residual -= (residual @ weights / weights.sum())[:, None]
    assert_allclose(result.chi2_grid, residual**2 @ weights, rtol=1e-8)
    assert "profile: intercept" in " ".join(repr(result).split())
    assert result.log_evidence is None


def test_x_errors_and_slop():
    data = simulate_line(1)
    result = fit(
        Linear1D(), data, {"slope": (1, 3, 9), "intercept": (0, 2, 8), "slop_y": (0, 1.5, 7)}
    )
    slope, intercept, slop = (axis[..., None] for axis in np.ix_(*result.axes.values()))
    variance = data["y_err"] ** 2 + slope**2 * data["x_err"] ** 2 + slop**2
    terms = (data["y"] - slope * data["x"] - intercept) ** 2 / variance + np.log(variance)
    assert_allclose(result.chi2_grid, terms.sum(axis=-1))
    optimiser = MaxLikelihoodFitter("d05")
    optimiser(Linear1D(), **data)
    assert_allclose(result.parameters["value"], optimiser.result.parameters["value"], rtol=1e-6)


def test_slop_that_rests_on_zero_gets_a_window():
    data = {**LINE, "y_err": 1.5 * LINE["y_err"]}
    result = fit(Linear1D(), data, dict.fromkeys(["slope", "intercept", "slop_y"]))
    assert result["slop_y"] == result.interval("slop_y")[0] == 0
    density = result.marginal("slop_y")["density"]
    assert density[-1] < 1e-4 * density[0]


def test_finds_the_deepest_of_many_minima():
    x = np.random.default_rng(2).uniform(0, 10, 40)
    data = {"x": x, "y": np.sin(2 * np.pi * 1.37 * x), "y_err": 0.3}
    result = fit(
        Sine1D(1, 0.2, 0, fixed={"amplitude": True, "phase": True}),
        data,
        {"frequency": (0.1, 3, 300)},
    )
    assert result["frequency"] == pytest.approx(1.37)


@pytest.mark.parametrize(("high", "converged"), [(2.1, True), (1.9, False)])
def test_posterior_off_the_edge(high, converged):
    with pytest.warns(FitWarning, match="runs off the grid's edge in slope") as caught:
        result = fit(Linear1D(), LINE, {**RANGES, "slope": (1, high, 30)})
    assert len(caught) == 1 and result.converged is converged


@pytest.mark.parametrize(
    ("grid", "error", "message"),
    [
        (
            {"slope": (0, 1, 10**6), "intercept": (0, 1, 10**6)},
            ValueError,
            "1,000,000,000,000 cells.*limit",
        ),
        ({"slop": (0, 1, 5)}, ValueError, "grid names 'slop'"),
        ({"slope": (0, 1, 2.5)}, ValueError, "whole n"),
        ({"slope": [1, 3, 2]}, ValueError, "in order"),
        ({"slop_y": (-1, 1, 5)}, ValueError, "must lie between 0"),
        ({"slope": (0 * u.m, 1 * u.m, 5)}, u.UnitsError, "slope has no unit"),
    ],
)
def test_bad_grids(grid, error, message):
    with pytest.raises(error, match=message):
        fit(Linear1D(), LINE, grid)


def test_long_grids_show_progress(capsys, monkeypatch):
    monkeypatch.setattr("astropy_trk.grid.grid._PROGRESS_DELAY", 0)
    fit(Linear1D(), LINE, RANGES, progress=False)
    assert not capsys.readouterr().err
    fit(Linear1D(), LINE, RANGES)
    assert "cell" in capsys.readouterr().err


def test_without_error_bars_the_residuals_set_the_posteriors_width():
    random = np.random.default_rng(2)
    x = random.uniform(0, 10, 40)
    data = {"x": x, "y": np.sin(2 * np.pi * 1.37 * x) + random.normal(0, 0.1, 40)}
    start = Sine1D(1, 0.2, 0, fixed={"amplitude": True, "phase": True})
    result = fit(start, data, {"frequency": (0.1, 3, 300)})
    # The std is Gauss-Newton's, which leaves out the residuals' part in the posterior's curvature.
    width = np.ptp(result.interval("frequency")) / 2
    assert width == pytest.approx(result.std("frequency"), rel=0.1 / np.sqrt(40))


def test_slop_axis_from_zero_without_error_bars():
    data = {"x": LINE["x"], "y": LINE["y"]}
    result = fit(Linear1D(), data, {"slope": None, "intercept": None, "slop_y": (0, 2, 50)})
    residuals = LINE["y"] - np.polyval(np.polyfit(LINE["x"], LINE["y"], 1), LINE["x"])
    assert result["slop_y"] == pytest.approx(residuals.std(), rel=1e-6)


def test_aliases_are_pointed_out():
    x = np.arange(8.0)
    data = {"x": x, "y": np.sin(2 * np.pi * 0.2 * x), "y_err": 0.1}
    model = Sine1D(1, 0.2, 0, fixed={"amplitude": True, "phase": True})
    with pytest.warns(FitWarning, match="separate peaks in frequency"):
        fit(model, data, {"frequency": (0.01, 2.5, 300)})
