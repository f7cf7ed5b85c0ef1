"""With exact x, values and standard deviations are NIST's and the textbook's."""

import numpy as np
import pytest
from astropy.modeling import custom_model
from astropy.modeling.models import Gaussian1D, Linear1D, Polynomial1D
from catalogues import nist
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

from astropy_trk import MaxLikelihoodFitter, TRKFitter


@custom_model
def Misra1a(x, b1=0.0, b2=0.0):
    return b1 * (1 - np.exp(-b2 * x))


@custom_model
def Chwirut2(x, b1=0.0, b2=0.0, b3=0.0):
    return np.exp(-b1 * x) / (b2 + b3 * x)


@custom_model
def Gauss1(x, b1=0.0, b2=0.0, b3=0.0, b4=0.0, b5=0.0, b6=0.0, b7=0.0, b8=0.0):
    peaks = b3 * np.exp(-(((x - b4) / b5) ** 2)) + b6 * np.exp(-(((x - b7) / b8) ** 2))
    return b1 * np.exp(-b2 * x) + peaks


@custom_model
def Thurber(x, b1=0.0, b2=0.0, b3=0.0, b4=0.0, b5=0.0, b6=0.0, b7=0.0):
    return (b1 + b2 * x + b3 * x**2 + b4 * x**3) / (1 + b5 * x + b6 * x**2 + b7 * x**3)


@custom_model
def Rat42(x, b1=0.0, b2=0.0, b3=0.0):
    return b1 / (1 + np.exp(b2 - b3 * x))


@custom_model
def Lanczos(x, b1=0.0, b2=0.0, b3=0.0, b4=0.0, b5=0.0, b6=0.0):
    return b1 * np.exp(-b2 * x) + b3 * np.exp(-b4 * x) + b5 * np.exp(-b6 * x)


@custom_model
def MGH10(x, b1=0.0, b2=0.0, b3=0.0):
    return b1 * np.exp(b2 / (x + b3))


@custom_model
def MGH17(x, b1=0.0, b2=0.0, b3=0.0, b4=0.0, b5=0.0):
    return b1 + b2 * np.exp(-x * b4) + b3 * np.exp(-x * b5)


@custom_model
def Bennett5(x, b1=0.0, b2=0.0, b3=0.0):
    return b1 * (b2 + x) ** (-1 / b3)


PROBLEMS = {"Lanczos1": Lanczos, "Lanczos3": Lanczos} | {
    kind.name: kind for kind in (Misra1a, Chwirut2, Gauss1, Thurber, Rat42, MGH10, MGH17, Bennett5)
}


def certified_order(model):
    """Return the order that lists a sum of exponentials by rate, as any order is the same curve."""
    values, order = model.parameters, np.arange(len(model.parameters))
    if isinstance(model, Lanczos):
        return order.reshape(3, 2)[values[1::2].argsort()].ravel()
    return [0, 2, 1, 4, 3] if isinstance(model, MGH17) and values[3] > values[4] else order


@pytest.mark.parametrize("slop", ["auto", "none"])
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", PROBLEMS)
def test_nist(name, start, slop):
    kind = PROBLEMS[name]
    data, starts, values, stds = nist(name, len(kind.param_names))
    model = TRKFitter(slop=slop)(kind(*starts[start]), **data)
    order = certified_order(model)
    assert_allclose(model.parameters[order], values, rtol=1e-4 if name == "Bennett5" else 1e-6)
    assert_allclose(np.array(model.stds.stds)[order], stds, rtol=0.01)


@pytest.mark.parametrize(
    ("statistic", "slop"),
    [("trk", "auto"), ("trk", "none"), ("chi2", "auto"), ("d05", "auto"), ("population", "auto")],
)
def test_five_points_on_a_parabola_with_no_error_bars(statistic, slop):
    x, y = np.arange(5.0), np.array([1.2, 1.7, 4.4, 8.6, 17.3])
    values, covariance = np.polyfit(x, y, 2, cov=True)
    model = MaxLikelihoodFitter(statistic, slop=slop)(Polynomial1D(2), x, y)
    assert_allclose(model.parameters[::-1], values, rtol=1e-6)
    assert_allclose(model.cov_matrix.cov_matrix[::-1, ::-1], covariance, rtol=1e-4)


@pytest.mark.parametrize("statistic", ["trk", "chi2", "d05"])
def test_a_noisy_peak_has_the_gauss_newton_covariance(statistic):
    # The residuals are large enough for the full Hessian to differ.
    x, y_err = np.linspace(-3, 3, 15), np.linspace(0.1, 0.2, 15)
    y = np.random.default_rng(2).normal(Gaussian1D(1, 0.2, 1)(x), y_err)
    _, covariance = curve_fit(Gaussian1D.evaluate, x, y, [1, 0, 1], y_err, absolute_sigma=True)
    model = MaxLikelihoodFitter(statistic, slop="none")(Gaussian1D(), x, y, y_err=y_err)
    assert_allclose(model.stds.stds, np.sqrt(covariance.diagonal()), rtol=1e-3)


@pytest.mark.parametrize("y_err", [None, 0.1])
@pytest.mark.parametrize("size", [5, 10])
def test_short_lines_cover_as_the_textbook_estimate_does(size, y_err):
    random, fitter, pulls = np.random.default_rng(size), TRKFitter(), []
    for _ in range(200):
        x = random.uniform(0, 10, size)
        y = random.normal(2 * x + 1, 1)
        line, (values, covariance) = (
            fitter(Linear1D(), x, y, y_err=y_err),
            np.polyfit(x, y, 1, cov=True),
        )
        ours = (line.parameters - [2, 1]) / line.stds.stds
        pulls.append([ours, (values - [2, 1]) / np.sqrt(covariance.diagonal())])
    for sigma in (1, 2, 3):
        # Both see the same data, so they differ only where the scatter is below the error bars.
        assert_allclose(*(np.abs(pulls) < sigma).mean(axis=0), atol=0.015)


def test_with_few_points_the_report_points_to_the_sampler():
    fitter = TRKFitter()
    fitter(Linear1D(), [1, 2, 3, 4, 5], [3.9, 4.1, 7.8, 8.2, 12.0], y_err=0.1)
    assert "sampler" in str(fitter.result).lower()
