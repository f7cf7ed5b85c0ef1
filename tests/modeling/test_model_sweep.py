"""Every kind of astropy model recovers its parameters, with and without units."""

import numpy as np
import pytest
from astropy import units as u
from astropy.convolution import convolve_models
from astropy.modeling import Fittable1DModel, Parameter, custom_model
from astropy.modeling import models as m
from astropy.modeling.fitting import TRFLSQFitter
from astropy.utils import minversion
from astropy.utils.exceptions import AstropyUserWarning
from fitter_cases import every_fitter
from model_zoo import CASES, UNFITTABLE, one_input_models, simulate
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

from astropy_trk import TRKFitter
from astropy_trk.data.dataset import read_data
from astropy_trk.modeling.function import ModelFunction

# With no slope, nothing measures the slop in x.


def free_values(fitted, case):
    names = [name for name in fitted.param_names if name not in case.fixed]
    return np.array([getattr(fitted, name).value for name in names])


def stds(fitted):
    return np.array(fitted.stds.stds)


def tight_fit(model, x, y, **keywords):
    """astropy's own fit, restarted so that it stops at the optimum."""
    fitter = TRFLSQFitter(calc_uncertainties=True)
    # Before astropy 8 the difference step is the root of epsilon, which by default is too coarse.
    epsilon = 1e-8 if minversion("astropy", "8") else 1e-16
    for _ in range(3):
        model = fitter(model, x, y, acc=1e-15, epsilon=epsilon, maxiter=1000, **keywords)
    return model


def test_the_sweep_covers_every_model_in_astropy():
    assert one_input_models() - set(CASES) == UNFITTABLE


@pytest.mark.parametrize("name", CASES)
def test_recovery_when_the_error_bars_explain_the_scatter(name):
    case = CASES[name]
    start, data = simulate(case)
    data |= {"x_err": 1.5 * data["x_err"], "y_err": 1.5 * data["y_err"]}
    fitted = TRKFitter(slop="none")(start, **data)
    misses = (free_values(fitted, case) - free_values(case.truth, case)) / stds(fitted)
    assert np.abs(misses).max() < 3


# On curves with long flat wings, TRK itself overstates the slop in x, and says so.
@pytest.mark.filterwarnings("ignore:TRK has found far more slop")
@pytest.mark.filterwarnings("ignore:Slop in x lets this curve run away")
@pytest.mark.parametrize("name", CASES)
def test_recovery_with_errors_in_both_axes(name):
    case = CASES[name]
    start, data = simulate(case)
    dressed = {key: value * (case.units[key[0] == "y"] or 1) for key, value in data.items()}
    fitter = TRKFitter()
    bare, fitted = fitter(start, **data), fitter(start, **dressed)
    assert fitter.result.converged
    assert np.abs((free_values(bare, case) - free_values(case.truth, case)) / stds(bare)).max() < 3
    assert_allclose(fitted.parameters, bare.parameters, rtol=1e-9)
    expected = np.asarray(bare(data["x"]))
    if case.dresses:
        assert_allclose(fitted(dressed["x"]).to_value(case.units[1]), expected, rtol=1e-9)
    else:
        assert_allclose(fitted(data["x"]), expected, rtol=1e-9)


@pytest.mark.parametrize("name", [n for n, c in CASES.items() if c.dresses and n != "AngleLine1D"])
def test_a_model_with_units_fits_data_in_others(name):
    case = CASES[name]
    start, data = simulate(case)
    x, y, y_err = data["x"] * (case.units[0] or 1), data["y"] * case.units[1], data["y_err"]
    fitter = TRKFitter(slop="none")
    first = fitter(start, x, y, y_err=y_err)
    again = first.copy()
    again.parameters = start.parameters
    if case.units[0] not in (None, u.mag):
        x = x.to(1e-3 * x.unit)
    again = fitter(again, x, y.to(1e6 * y.unit), y_err=y_err * y.unit)
    assert np.abs((free_values(again, case) - free_values(first, case)) / stds(first)).max() < 1e-4
    assert_allclose(stds(again), stds(first), rtol=1e-3)
    # Calling the model once a vector would give the same numbers, many times more slowly.
    data = read_data(x, y.to(1e6 * y.unit), None, {}, n_inputs=1, filter_non_finite=False)
    assert ModelFunction(again, data).is_batched or name == "scalar code"
    assert all(getattr(again, n).unit == getattr(first, n).unit for n in first.param_names)


# astropy's own fitter cannot take these, is wrong on them, or stalls on NFW's mass of 1e15.
@pytest.mark.filterwarnings("ignore:Model is linear in parameters")
@pytest.mark.parametrize(
    "name", sorted(set(CASES) - {"fix_inputs", "setter", "scalar code", "NFW"})
)
def test_least_squares_equals_astropy(name):
    case = CASES[name]
    start, data = simulate(case)
    x, y = data["x"], data["y"]
    weights = np.linspace(0.5, 1.5, len(x)) / data["y_err"]
    ours = TRKFitter(slop="none")(start, x, y, weights=weights)
    # astropy's own derivatives of an orthogonal polynomial ignore its domain.
    differenced = name in ("Chebyshev1D", "Hermite1D", "Legendre1D")
    theirs = tight_fit(start, x, y, weights=weights, estimate_jacobian=differenced)
    assert_allclose(ours.parameters, theirs.parameters, rtol=1e-6)
    if start.linear:
        scale = np.outer(stds(theirs), stds(theirs))
        assert_allclose(
            ours.cov_matrix.cov_matrix / scale, theirs.cov_matrix.cov_matrix / scale, atol=1e-6
        )


@pytest.mark.parametrize("name", ["fix_inputs", "setter", "scalar code", "NFW"])
def test_least_squares_equals_scipy_calling_the_model(name):
    case = CASES[name]
    start, data = simulate(case)
    ours = TRKFitter(slop="none")(start, data["x"], data["y"])
    model, free = start.copy(), ~np.isin(start.param_names, case.fixed)

    def residuals(factors):
        model.parameters = np.where(free, factors, 1) * start.parameters
        return (np.asarray(model(data["x"])) - data["y"]) / np.ptp(data["y"])

    options = {"bounds": (0.5, 2), "ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
    factors = least_squares(residuals, np.ones(len(free)), "3-point", **options).x
    assert_allclose(ours.parameters[free], (factors * start.parameters)[free], rtol=1e-6)


@every_fitter
@pytest.mark.parametrize("name", ["Gaussian1D", "BlackBody", "custom", "setter", "fix_inputs"])
def test_every_fitter_finds_the_same_curve(make, name):
    case = CASES[name]
    start, data = simulate(case, count=25)
    del data["x_err"]
    data["y_err"] *= 3
    expected = TRKFitter(slop="none")(start, **data)
    assert_allclose(make(slop="none")(start, **data).parameters, expected.parameters, rtol=1e-6)


@pytest.fixture
def convolved():
    x = np.linspace(-8, 8, 81)
    model = convolve_models(m.Lorentz1D(3, 0.5, 1.5), m.Gaussian1D(1, 0, 0.8))
    for name in ("amplitude_1", "mean_1", "stddev_1"):
        getattr(model, name).fixed = True
    y = model(x) + np.random.default_rng(0).normal(0, 0.02, len(x))
    model.parameters = [2.5, 0.2, 2, 1, 0, 0.8]
    return model, x, y


def test_convolved_model_is_fitted_in_y(convolved):
    ours = TRKFitter(slop="none")(*convolved, y_err=0.02)
    assert_allclose(ours.parameters, tight_fit(*convolved).parameters, rtol=1e-6)
    with_slop = TRKFitter()(*convolved, y_err=0.01)
    assert_allclose(with_slop.parameters, ours.parameters, rtol=1e-5)


def test_convolved_model_keeps_its_grid_under_a_mask(convolved):
    model, x, y = convolved
    mask = np.arange(len(x)) % 7 == 3
    ours = TRKFitter(slop="none")(model, x, np.ma.array(y + 99 * mask, mask=mask), y_err=0.02)
    theirs = tight_fit(model, x, y, weights=1.0 - mask)
    assert_allclose(ours.parameters, theirs.parameters, rtol=1e-6)
    with pytest.raises(ValueError, match="needs every x"):
        TRKFitter()(model, np.ma.array(x, mask=mask), y)


@every_fitter
def test_convolved_model_refuses_x_errors(make, convolved):
    with pytest.raises(ValueError, match="fitted in y alone"):
        make()(*convolved, x_err=0.1, y_err=0.02)


def test_convolved_model_refuses_x_slop_and_limits(convolved):
    with pytest.raises(ValueError, match="fitted in y alone"):
        TRKFitter(slop="all")(*convolved, y_err=0.02)
    with pytest.raises(ValueError, match="fitted in y alone"):
        TRKFitter()(*convolved, y_err=0.02, x_upper_limit=convolved[1] == 0)


def test_the_edges_of_a_box_are_left_open():
    start, data = simulate(CASES["Box1D"])
    start.x_0.fixed = False
    with pytest.warns(AstropyUserWarning, match="cannot determine.* x_0"):
        TRKFitter(slop="none")(start, data["x"], data["y"])


def test_a_narrow_line_far_from_zero_may_start_with_no_amplitude():
    x = np.linspace(6550, 6575, 120)
    truth = m.Gaussian1D(4, 6563, 1.5) + m.Const1D(1)
    y = truth(x) + np.random.default_rng(0).normal(0, 0.05, len(x))
    fitted = TRKFitter(slop="none")(m.Gaussian1D(0, 6562, 2) + m.Const1D(0), x, y, y_err=0.05)
    assert_allclose(fitted.parameters, tight_fit(truth, x, y).parameters, rtol=1e-6)


def test_a_feature_a_few_points_wide_is_not_taken_for_a_line():
    @custom_model
    def spiked(x, slope=0.0, height=0.0):
        return slope * x + height * (np.abs(x - 333) < 1.5)

    x = np.arange(1000.0)
    y = spiked(0.01, 5)(x) + np.random.default_rng(0).normal(0, 0.1, len(x))
    expected = np.linalg.lstsq(np.transpose([x, np.abs(x - 333) < 1.5]), y, rcond=None)[0]
    assert_allclose(TRKFitter()(spiked(), x, y).parameters, expected, rtol=1e-6)


def test_a_model_that_broadcasts_wrongly_is_called_one_vector_at_a_time():
    class Normalised(Fittable1DModel):
        first, second = Parameter(default=1.0), Parameter(default=2.0)

        @staticmethod
        def evaluate(x, first, second):
            return np.exp(-x / np.max(first)) * np.mean(second)

    x = np.linspace(0, 5, 30)
    y = Normalised(2, 3)(x) + np.random.default_rng(0).normal(0, 0.02, len(x))
    expected = tight_fit(Normalised(), x, y).parameters
    assert_allclose(TRKFitter()(Normalised(), x, y).parameters, expected, rtol=1e-6)
