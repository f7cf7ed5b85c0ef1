"""The habits of astropy's fitters: constraints, weights, covariances, copies and reuse."""

import numpy as np
import pytest
from astropy import units as u
from astropy.modeling import models as m
from astropy.modeling.fitting import Fitter, LinearLSQFitter
from fitter_cases import SCATTERED, X, Y, d05, every_fitter, outcome, rows, sampler, trk
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats


@every_fitter
def test_the_fitted_model_is_a_copy(make):
    model, fitter = (
        m.Linear1D(name="mine")
        + m.Gaussian1D(0, fixed=dict.fromkeys(m.Gaussian1D.param_names, True)),
        make(),
    )
    fitted = fitter(model, **rows())
    assert isinstance(fitter, Fitter)
    assert_array_equal(model.parameters, [1, 0, 0, 0, 1])
    assert (model.stds, model.slope_0.std, fitted[0].name) == (None, None, "mine")
    assert fitted.cov_matrix.param_names == ["slope_0", "intercept_0"]
    assert fitted.stds["slope_0"] == fitted[0].slope.std == fitter.result.std("slope_0")
    assert_array_equal(fitter.fit_info["param_cov"], fitted.cov_matrix.cov_matrix)
    fitted.slope_0 = 99
    assert fitter.result.model.slope_0.value == fitter.result["slope_0"] != 99


@every_fitter
def test_a_fixed_slope(make):
    fitted = make()(m.Linear1D(2, fixed={"slope": True}), **rows())
    assert_allclose(fitted.parameters, [2, 1.0166667], rtol=1e-6)
    assert fitted.cov_matrix.param_names == ["intercept"]


@every_fitter
def test_a_tied_intercept(make):
    model = m.Linear1D(tied={"intercept": lambda line: line.slope / 2})
    fitted = make(slop="none")(model, X, Y, y_err=0.2)
    slope = (X + 0.5) @ Y / ((X + 0.5) @ (X + 0.5))
    assert_allclose(fitted.parameters, [slope, slope / 2], rtol=1e-7)
    assert fitted.cov_matrix.param_names == ["slope"]


@pytest.mark.parametrize(
    "tie",
    [
        lambda line: line.slope / 2,
        lambda line: max(line.slope.value, -5) / 2,
        lambda line: np.max(np.abs(line.slope.value)) / 2,
        lambda line: float(line.slope.value) / 2,
    ],
)
def test_a_tie_holds_in_every_sample(tie):
    fitter = sampler()
    fitter(m.Linear1D(tied={"intercept": tie}), **rows())
    assert_allclose(fitter.result.samples["intercept"], fitter.result.samples["slope"] / 2)


def test_a_tie_may_read_a_later_one():
    model = m.Polynomial1D(2, tied={"c0": lambda p: 2 * p.c1, "c1": lambda p: 3 * p.c2})
    basis = 6 + 3 * X + X**2
    assert_allclose(
        trk()(model, X, Y).parameters, np.array([6, 3, 1]) * (basis @ Y) / (basis @ basis)
    )
    model.c1.tied = lambda p: p.c0 + 1
    with pytest.raises(ValueError, match="c0, c1 go round in a circle"):
        trk()(model, X, Y)


def test_a_start_outside_the_bounds_moves_inside():
    fitted = trk()(m.Exponential1D(2, 50, bounds={"tau": (1, 10)}), X, Y)
    assert_allclose(fitted.parameters, trk()(m.Exponential1D(2, 3), X, Y).parameters, rtol=1e-6)


@every_fitter
def test_weights_are_one_over_sigma(make):
    y_err = np.array([0.1, 0.2] * 3)
    by_error = make(slop="none")(m.Linear1D(), X, Y, y_err=y_err)
    by_weight = make(slop="none")(m.Linear1D(), X, Y, None, 1 / y_err)
    assert_allclose([by_error.slope.value, by_weight.slope.value], 2.017, atol=5e-4)


@pytest.mark.parametrize("make", [trk, d05])
def test_the_covariance_follows_the_error_bars(make):
    narrow, wide = (make(slop="none")(m.Linear1D(), X, Y, y_err=error) for error in (0.2, 2.0))
    assert_allclose(np.square(narrow.stds.stds), narrow.cov_matrix.cov_matrix.diagonal())
    assert_allclose(wide.stds.stds, 10 * np.array(narrow.stds.stds), rtol=1e-6)


def test_without_error_bars_the_covariance_follows_the_residuals():
    expected = LinearLSQFitter(calc_uncertainties=True)(m.Linear1D(), X, Y).cov_matrix.cov_matrix
    assert_allclose(trk(slop="none")(m.Linear1D(), X, Y).cov_matrix.cov_matrix, expected, rtol=1e-6)


@every_fitter
def test_asymmetric_errors_show_where_the_truth_may_lie(make):
    above, below, even = (
        make()(m.Linear1D(), **rows(y_err=bars)) for bars in ((0.1, 0.6), (0.6, 0.1), (0.2, 0.2))
    )
    assert (above(X) > even(X)).all() and (even(X) > below(X)).all()
    assert_array_equal(even.parameters, make()(m.Linear1D(), **rows()).parameters)


@pytest.mark.parametrize("make", [trk, d05, sampler])
def test_the_scatter_is_reported(make):
    fitter = make(slop="y", priors={"slop_y": stats.uniform(0, 5)})
    fitter(m.Linear1D(), X * u.s, SCATTERED * u.m, x_err=0.05, y_err=0.05)
    assert fitter.result["slop_y"] > 0.5 * u.m
    assert fitter.result.std("slop_y") > 0.1 * u.m
    assert "slop_y" in str(fitter.result)


def test_seeds():
    def chain(seed):
        fitter = sampler()
        fitter.seed = seed
        fitter(m.Linear1D(), **rows())
        return fitter.result.samples["slope"][:50].tolist()

    before = np.random.get_bit_generator().state["state"]
    assert chain(8) != chain(7) == chain(7) != chain(None)
    np.testing.assert_equal(np.random.get_bit_generator().state["state"], before)


@every_fitter
def test_a_fitter_carries_nothing_over(make):
    fitter, expected = make(), outcome(make(), m.Linear1D(), **rows())
    assert fitter.result is None and fitter.fit_info.param_cov is None
    earlier = fitter(m.Const1D(), X * u.s, Y * u.m, y_err=3.0, point_weights=X)
    kept, info = fitter.result, fitter.fit_info
    with pytest.raises(ValueError, match="negative"):
        fitter(m.Linear1D(), **rows(y_err=-1))
    assert fitter.result is None and fitter.fit_info.param_cov is None
    assert_array_equal(outcome(fitter, m.Linear1D(), **rows()), expected)
    assert kept["amplitude"] == earlier.amplitude.quantity and info.param_cov.shape == (1, 1)


def test_a_failed_fit_in_place_leaves_the_model_alone():
    model = m.Gaussian1D(1, 2, 3)
    with pytest.raises(ValueError, match="too few"):
        trk()(model, X[:2] * u.s, Y[:2] * u.m, inplace=True)
    assert (model.parameters.tolist(), model.mean.unit) == ([1, 2, 3], None)


def test_a_refit_replaces_the_old_uncertainties():
    first = trk()(m.Linear1D(), **rows())
    first.slope.fixed = True
    second = trk()(first, **rows())
    assert (second.slope.std, second.stds.param_names) == (None, ["intercept"])
    assert second.intercept.std < first.intercept.std
