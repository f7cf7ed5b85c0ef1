"""Bad input is refused by name, or left out, by every fitter."""

import numpy as np
import pytest
from astropy import units as u
from astropy.modeling import custom_model
from astropy.modeling import models as m
from astropy.modeling.fitting import NonFiniteValueError, UnsupportedConstraintError
from astropy.nddata import StdDevUncertainty
from astropy.table import MaskedColumn
from astropy.time import Time
from astropy.utils.exceptions import AstropyUserWarning
from astropy.utils.masked import Masked
from fitter_cases import SCATTERED, X, Y, changed, every_fitter, outcome, rows, trk
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from astropy_trk import Chi2GridFitter, FitWarning

THIRD = np.arange(6) == 2
USED = [True, True, False, True, True, True]


def without_third(arguments):
    return {key: value[~THIRD] for key, value in arguments.items()}


@every_fitter
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["x", "y", "x_err", "y_err", "point_weights", "xy_corr"])
def test_non_finite_is_refused(make, name, value):
    arguments = rows(point_weights=np.ones(6), xy_corr=np.zeros(6))
    arguments[name] = changed(arguments[name], 2, value)
    with pytest.raises(NonFiniteValueError, match=f"^{name} is NaN or infinite in row 2.*filter_"):
        make()(m.Linear1D(), **arguments)


@every_fitter
def test_non_finite_is_left_out_on_request(make):
    fitter, arguments = make(), rows(y=changed(Y, 2, np.nan))
    with pytest.warns(AstropyUserWarning, match="row 2") as caught:
        found = outcome(fitter, m.Linear1D(), **arguments, filter_non_finite=True)
    assert [warning.filename.endswith("fitter_cases.py") for warning in caught] == [True]
    assert_allclose(found, outcome(make(), m.Linear1D(), **without_third(rows())))
    assert fitter.result.points["used"].tolist() == USED


@pytest.mark.parametrize("mask", [np.ma.array, MaskedColumn, Masked])
@pytest.mark.parametrize("hidden", [-999, np.nan])
@pytest.mark.parametrize(
    "name",
    ["x", "y", "x_err", "y_err", "point_weights", "xy_corr", "slop_y_factor", "y_upper_limit"],
)
def test_a_mask_on_any_argument_removes_the_row(name, hidden, mask):
    extras = {"point_weights": X, "xy_corr": X / 20, "slop_y_factor": X, "y_upper_limit": 0 * X}
    arguments, fitter = rows(y=SCATTERED, **extras), trk(slop="y")
    expected = outcome(fitter, m.Linear1D(), **without_third(arguments))
    arguments[name] = mask(changed(arguments[name], 2, hidden), mask=THIRD)
    assert_array_equal(outcome(fitter, m.Linear1D(), **arguments), expected)
    assert fitter.result.points["used"].tolist() == USED


@every_fitter
def test_masked_quantities_and_zero_weights(make):
    expected = outcome(make(), m.Linear1D(), **without_third(rows()))
    spoilt = changed(Y, 2, np.nan)
    for changes in (
        {"y": Masked(changed(Y, 2, -999) * u.m, mask=THIRD)},
        {"y": spoilt, "y_err": None, "weights": 5.0 * ~THIRD},
        {"y": spoilt, "point_weights": 1.0 * ~THIRD},
    ):
        assert_allclose(outcome(make(), m.Linear1D(), **rows(**changes)), expected, rtol=1e-6)


@every_fitter
@pytest.mark.parametrize("missing", [np.nan, np.ma.masked])
def test_a_limit_needs_no_error_of_its_own(make, missing):
    y_err, arguments = np.ma.array(np.full(6, 0.2)), rows(y=Y + THIRD, y_upper_limit=THIRD)
    y_err[2] = 0.0
    expected = outcome(make(), m.Linear1D(), **arguments | {"y_err": y_err})
    y_err[2] = missing
    assert_array_equal(outcome(make(), m.Linear1D(), **arguments | {"y_err": y_err}), expected)


@every_fitter
def test_zero_error_bars(make):
    exact_x = outcome(make(), m.Linear1D(), **rows(x_err=0))
    assert_array_equal(exact_x, outcome(make(), m.Linear1D(), **rows(x_err=None)))
    assert_allclose(exact_x[:2], [1.991, 1.047], atol=1e-3)
    y_err = changed(np.full(6, 0.2), 2, 0)
    assert_allclose(outcome(make(), m.Linear1D(), **rows(y_err=y_err))[0], 2.0, atol=0.05)
    with pytest.raises(ValueError, match="no error bar on any axis.* row 2"):
        make(slop="none")(m.Linear1D(), **rows(y_err=y_err, x_err=y_err / 2))


BAD_DATA = [
    ({"y_err": changed(np.ones(6), 4, -1)}, ValueError, "y_err is negative in row 4"),
    ({"x_err": -0.1}, ValueError, "x_err is negative in rows 0, 1, 2, 3, 4 and 1 more"),
    ({"y_err": (-0.1, 0.2)}, ValueError, "y_err is negative"),
    ({"y_err": None, "weights": -X}, ValueError, "weights is negative"),
    ({"point_weights": -X}, ValueError, "point_weights is negative"),
    ({"point_weights": "dense"}, ValueError, "an array or 'density'"),
    ({"xy_corr": changed(np.zeros(6), 1, -1)}, ValueError, "between -1 and 1 in row 1"),
    ({"xy_corr": 0.5, "x_err": None}, ValueError, "xy_corr needs error bars"),
    ({"x": X[:5]}, ValueError, r"x has shape \(5,\), but y has shape \(6,\)"),
    ({"y_err": np.ones(5)}, ValueError, "y_err has shape"),
    ({"y_err": np.ones((6, 2))}, ValueError, "transpose"),
    ({"x": X[:1], "y": Y[:1], "x_err": None, "y_err": 1}, ValueError, "too few points"),
    ({"x": [], "y": [], "x_err": None, "y_err": None}, ValueError, "at least one point"),
    ({"y": np.ma.masked_all(6)}, ValueError, "too few points"),
    ({"y_upper_limit": np.ones(6, bool)}, ValueError, "too few points.*limit"),
    ({"y_upper_limit": [0, 2, 0, 0, 0, 0]}, ValueError, "neither true nor false in row 1"),
    ({"y_upper_limit": THIRD, "y_lower_limit": THIRD}, ValueError, "both an upper and a lower"),
    ({"x": np.full(6, 2.0)}, ValueError, "All x are equal"),
    ({"weights": 5.0}, ValueError, "give one of the two"),
    ({"cov": np.eye(2)}, ValueError, "cov holds all the errors"),
    ({"z": Y}, ValueError, "errors as keywords"),
    ({"z_err": 0.1}, ValueError, "without z"),
    ({"y": Y * u.m, "y_err": 0.2 * u.s}, u.UnitsError, "y_err is in 's'"),
    ({"y": Y * u.m, "y_err": 0.2 * u.m / (Y * u.m)}, u.UnitsError, "y_err is in 'no unit'"),
    ({"y": Y * u.ABmag, "y_err": 0.2 * u.Jy}, u.UnitsError, "convert to 'mag'"),
    ({"y_err": 0.2 * u.m}, u.UnitsError, "y has no unit"),
    ({"y": Y * u.m, "y_err": None, "weights": 5 * u.m}, u.UnitsError, "convert to '1 / m'"),
    ({"y_err": None, "weights": StdDevUncertainty(X)}, TypeError, "cannot be an uncertainty"),
    ({"x": Time(59000 + X, format="mjd")}, TypeError, r"x is a Time.*x\.mjd"),
    ({"x": X.astype(int).astype("datetime64[D]")}, TypeError, "x holds dates"),
    ({"y": Y.astype(str)}, TypeError, "y must hold real numbers"),
    ({"y": Y + 1j}, TypeError, "y must hold real numbers"),
    ({"yerr": 0.2}, TypeError, "yerr"),
    ({"maxiter": 0}, ValueError, "maxiter"),
]


@every_fitter
@pytest.mark.parametrize(("changes", "error", "message"), BAD_DATA)
def test_bad_data(make, changes, error, message):
    with pytest.raises(error, match=message):
        make()(m.Linear1D(), **rows(**changes))


@custom_model
def rooted(x, a=-1.0):
    return np.sqrt(a * x)


@custom_model
def fussy(x, a=-1.0):
    raise ValueError("a must be positive")


@custom_model
def careless(x, a=1.0):
    x -= a
    return x


BAD_MODELS = [
    (careless(), ValueError, "writes to its input"),
    (m.Linear1D, TypeError, "Model instance"),
    (m.Linear1D([1, 2], [0, 0], n_models=2), ValueError, "model set"),
    (m.Mapping((0, 0)) | m.Scale() & m.Scale(), ValueError, "2 outputs"),
    (m.Const1D(np.ones(6)), ValueError, "amplitude is an array"),
    (m.Identity(1), ValueError, "no parameters"),
    (m.Spline1D(), ValueError, "Spline1D cannot be fitted"),
    (m.Planar2D(), ValueError, "has 2 input"),
    (m.Linear1D(eqcons=[len]), UnsupportedConstraintError, "eqcons"),
    (m.Linear1D(ineqcons=[len]) + m.Const1D(), UnsupportedConstraintError, "ineqcons"),
    (m.Linear1D(np.nan), ValueError, "starting value of slope is nan"),
    (m.Linear1D(bounds={"slope": (3, 1)}), ValueError, "bounds of slope"),
    (rooted(), ValueError, "NaN or infinite at its starting values"),
    (fussy(), ValueError, "at its starting values: a must be positive"),
    (m.Gaussian1D(1 * u.Jy, 3 * u.um, 1 * u.um), u.UnitsError, "do not suit the data"),
]


@every_fitter
@pytest.mark.parametrize(("model", "error", "message"), BAD_MODELS)
def test_bad_models(make, model, error, message):
    with pytest.raises(error, match=message):
        make()(model, **rows())


@every_fitter
def test_an_unknown_name_in_priors(make):
    with pytest.raises(ValueError, match="priors names 'slop_e'"):
        make(priors={"slop_e": stats.norm()})(m.Linear1D(), **rows())


def test_bad_grids():
    with pytest.raises(ValueError, match="slop_e"):
        Chi2GridFitter({"slop_e": (0, 1, 9)})(m.Linear1D(), **rows())
    huge = dict.fromkeys(["slope", "intercept"], (0, 3, 10**6))
    with pytest.raises(ValueError, match="1,000,000,000,000 cells.*limit"):
        Chi2GridFitter(huge)(m.Linear1D(), **rows())


@pytest.mark.parametrize(
    ("model", "maxiter", "message", "converged"),
    [
        (m.Linear1D(bounds={"slope": (0, 1.5)}), 200, "on a bound of slope", True),
        (m.Linear1D() + m.Const1D(), 200, "tell apart intercept_0, amplitude_1", True),
        (m.Gaussian1D(1, 1, 1), 1, "did not converge", False),
    ],
)
def test_a_doubtful_fit_warns_once_for_each_cause(model, maxiter, message, converged):
    fitter = trk(slop="none")
    with pytest.warns(FitWarning) as caught:
        fitter(model, **rows(), maxiter=maxiter)
    raised = {warning.message.cause: str(warning.message) for warning in caught}
    assert len(raised) == len(caught) and sum(message in text for text in raised.values()) == 1
    assert {warning.cause: str(warning) for warning in fitter.result.warnings} == raised
    assert {warning.filename for warning in caught} == {__file__}
    assert issubclass(FitWarning, AstropyUserWarning)
    assert fitter.result.converged is fitter.fit_info["success"] is converged


def test_a_posterior_cut_off_by_the_grid():
    fitter = Chi2GridFitter({"slope": (1.95, 3, 50), "intercept": (-2, 4, 50)}, progress=False)
    with pytest.warns(FitWarning, match="slope") as caught:
        fitter(m.Linear1D(), **rows())
    assert len(caught) == 1
