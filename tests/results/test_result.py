"""What a result reports."""

import astropy.units as u
import numpy as np
import pytest
from astropy.modeling.models import Linear1D
from catalogues import ten_galaxies
from numpy.testing import assert_allclose
from scipy import stats
from slow_likelihood import line_cost, polish, simulate_line

from astropy_trk import TRKFitter


@pytest.fixture(scope="module")
def result():
    fitter = TRKFitter()
    fitter(Linear1D(), **ten_galaxies())
    return fitter.result


def test_covariance_is_the_inverse_hessian(result):
    data, best = ten_galaxies(), np.array(result.parameters["value"])
    steps = np.diag(2e-4 * np.array(result.parameters["std"]))

    def cost(move):
        return line_cost(data, *(best + move), result.scale) / 2

    hessian = [
        [
            (cost(i + j) - cost(i - j) - cost(j - i) + cost(-i - j)) / (4 * i.sum() * j.sum())
            for i in steps
        ]
        for j in steps
    ]
    # The line's part allows for the two of ten degrees of freedom that it used.
    widening = np.sqrt([10 / 8, 10 / 8, 1, 1])
    expected = np.linalg.inv(hessian) * np.outer(widening, widening)
    assert_allclose(result.covariance, expected, rtol=5e-3)
    assert_allclose(result.model.cov_matrix.cov_matrix, np.asarray(result.covariance)[:2, :2])
    assert result.model.stds["slope"] == result.model.slope.std == result.std("slope")


def test_one_sigma_covers_the_truth():
    fitter, hits = TRKFitter(), 0
    for seed in range(200):
        fitter(Linear1D(), **simulate_line(seed, size=100))
        hits += abs(fitter.result["slope"] - 2) < fitter.result.std("slope")
    assert 0.62 < hits / 200 < 0.82


def test_points_and_chi2(result):
    data, points, slope = ten_galaxies(), result.points, result["slope"]
    residual = data["y"] - result.model(data["x"])
    var_x, var_y = (data[f"{axis}_err"] ** 2 + result[f"slop_{axis}"] ** 2 for axis in "xy")
    variance = slope**2 * var_x + var_y
    assert_allclose(points["residual"], residual)
    assert_allclose(points["pull"], residual / np.sqrt(variance))
    assert_allclose(points["x_tangent"], data["x"] + slope * var_x * residual / variance)
    assert_allclose(points["y_tangent"], result.model(points["x_tangent"]))

    def misfit(line):
        squares = (data["y"] - np.polyval(line, data["x"])) ** 2
        return np.sum(squares / (data["y_err"] ** 2 + line[0] ** 2 * data["x_err"] ** 2))

    # The chi-squared that judges the error bars is the least that any line has.
    chi2 = polish(misfit, result.model.parameters).fun
    assert_allclose(
        [result.chi2, result.dof, result.p_value], [chi2, 8, stats.chi2.sf(chi2, 8)], rtol=1e-5
    )


def test_predict_and_pivot(result):
    x, covariance = np.array([1.0, 2.2, 3.0]), np.asarray(result.covariance)[:2, :2]
    table, design = result.predict(x), np.stack([x, np.ones(3)], axis=1)
    assert_allclose(table["y"], result.model(x))
    assert_allclose(table["y_std"] ** 2, np.diag(design @ covariance @ design.T), rtol=1e-5)
    assert_allclose(table["slop"], np.hypot(result["slop_y"], result["slope"] * result["slop_x"]))
    assert result.pivot == pytest.approx(-covariance[0, 1] / covariance[0, 0])


def test_report(result):
    report = repr(result)
    assert "3.99 +/- 0.35  (3.93 to 4.06 from a to b)" in report
    assert "Slop was fitted on x and y" in report and "slop='x' or" in report
    assert "3.99" in result._repr_html_()


def test_result_is_immutable(result):
    with pytest.raises(AttributeError):
        result.converged = False
    result.parameters["value"][0] = result.model.slope = 0
    assert result["slope"] == result.model.slope.value == result.parameters["value"][0] != 0


def test_units():
    data = {key: value * (u.s if key[0] == "x" else u.m) for key, value in simulate_line(0).items()}
    fitter = TRKFitter()
    fitter(Linear1D(), **data)
    result = fitter.result
    assert list(result.parameters["unit"]) == ["m / s", "m", "s", "m"]
    assert (
        result.scale.unit
        == result.extremes["trk_scale"].unit
        == result.summary["trk_scale"].unit
        == u.s / u.m
    )
    assert result.std("slope").unit == result.summary["slope_std"].unit == u.m / u.s
    assert result.pivot.unit == result.points["x_tangent"].unit == u.s
    assert u.allclose(result.predict(1 * u.min)["y"], result.model(60 * u.s))
