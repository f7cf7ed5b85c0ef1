"""Derivatives from a model's own fit_deriv are right, or are not used."""

import numpy as np
import pytest
from astropy import units as u
from astropy.modeling import custom_model
from astropy.modeling import models as m
from model_zoo import CASES, simulate
from numpy.testing import assert_allclose

from astropy_trk.data.dataset import read_data
from astropy_trk.modeling.function import ModelFunction
from astropy_trk.models import SmoothlyBrokenLinear1D

X = np.linspace(0.5, 10, 40)
USABLE = {"Gaussian1D", "Lorentz1D", "Polynomial1D", "PowerLaw1D", "Sine1D", "Const1D", "sum"}
USABLE |= {"difference", "product", "quotient", "product and sum", "SmoothlyBrokenLinear1D"}


def compiled(model, x=X, y=X):
    return ModelFunction(model, read_data(x, y, None, {}, n_inputs=1, filter_non_finite=False))


def differences(model, values, x, free):
    def curve(values):
        model.parameters = values
        return np.asarray(model(x))

    steps = np.diag(1e-6 * np.abs(values))[free]
    return np.array([(curve(values + h) - curve(values - h)) / (2 * h.sum()) for h in steps])


@pytest.mark.parametrize("name", CASES)
def test_derivatives_are_those_of_calling_the_model(name):
    start, data = simulate(CASES[name])
    x = data["x"]
    function = compiled(start, x, data["y"])
    values = start.parameters[:, None] * [0.98, 1.01, 1.02]
    found = function.derivatives(values[:, :, None], [x])
    if found is None:
        assert name not in USABLE
        return
    expected = np.stack([differences(start, v, x, function.free) for v in values.T], axis=1)
    size = np.abs(expected).max(axis=(1, 2), keepdims=True)
    assert_allclose(found / size, expected / size, atol=1e-6)
    assert_allclose(function.derivatives(values, [x[:3]]), np.diagonal(found, 0, 1, 2), rtol=1e-12)


def decay(fit_deriv):
    def curve(x, a=2.0, b=0.3):
        return a * np.exp(-b * x)

    return custom_model(curve, fit_deriv=lambda x, a=2.0, b=0.3: fit_deriv(x, a, b))()


def right(x, a, b):
    return [np.exp(-b * x), -a * x * np.exp(-b * x)]


WRONG = {
    "sign": lambda x, a, b: [np.exp(-b * x), a * x * np.exp(-b * x)],
    "a tenth of a percent": lambda x, a, b: [1.001 * d for d in right(x, a, b)],
    "right only at the start": lambda x, a, b: right(x, 2.0, b),
    "zero": lambda x, a, b: [np.exp(-b * x), 0 * x],
    "not finite": lambda x, a, b: [np.exp(-b * x), np.nan * x],
    "too short": lambda x, a, b: [np.exp(-b * x)],
    "scalar code": lambda x, a, b: right(x, a.item(), b.item()),
    "broadcasts wrongly": lambda x, a, b: right(x, np.mean(a), b),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_fit_deriv_is_not_used(fault):
    for model in (decay(WRONG[fault]), decay(WRONG[fault]) + m.Const1D(1)):
        assert compiled(model).derivatives(model.parameters[:, None], [X]) is None


def test_only_the_free_parameters_count():
    model = decay(WRONG["sign"])
    model.b.fixed = True
    found = compiled(model).derivatives(model.parameters[:, None], [X])
    assert_allclose(found, [np.exp(-0.3 * X)])


def test_the_check_waits_for_the_first_use_and_runs_once():
    calls = []
    function = compiled(decay(lambda x, a, b: calls.append(1) or right(x, a, b)))
    assert not calls
    assert_allclose(function.derivatives(np.array([[1.0], [0.5]]), [X]), right(X, 1.0, 0.5))
    calls.clear()
    function.derivatives(np.array([[1.0], [0.5]]), [X])
    assert len(calls) == 1


def test_ties_have_no_derivatives():
    model = decay(right)
    model.b.tied = lambda model: model.a / 7
    assert compiled(model).derivatives(model.parameters[:, None], [X]) is None


def test_units_that_fit_deriv_knows_nothing_of():
    model = m.Gaussian1D(3 * u.Jy, 5 * u.um, 1.5 * u.um)
    values = model.parameters[:, None]
    found = compiled(model, X * u.um, X * u.Jy).derivatives(values, [X])
    assert_allclose(found, m.Gaussian1D.fit_deriv(X, 3, 5, 1.5))
    assert compiled(model, X * u.um, X * u.mJy).derivatives(values, [X]) is None


def test_a_narrow_line_on_julian_dates():
    model, x = m.Gaussian1D(1, 2459000.5, 0.1), 2459000.5 + np.linspace(-0.6, 0.6, 40)
    found = compiled(model, x).derivatives(model.parameters[:, None], [x])
    assert_allclose(found, m.Gaussian1D.fit_deriv(x, *model.parameters))


def test_a_sharp_break():
    found = SmoothlyBrokenLinear1D.fit_deriv(np.array([0.0, 3.0]), 1.0, 2.0, 1.0, -1.0, 0.0)
    assert_allclose(found, [[-1, 1], [1, 1], [-1, 0], [0, 2], [0, 0]], atol=1e-200)
