"""Without slop, the fitters agree with NIST's certified values and with ODRPACK."""

import catalogues
import numpy as np
import pytest
from astropy.modeling import custom_model
from astropy.modeling import models as m
from fitter_cases import every_fitter, grid, trk
from model_zoo import CASES, simulate
from numpy.testing import assert_allclose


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


@pytest.mark.parametrize("slop", ["none", "auto"])
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("kind", [Misra1a, Chwirut2, Gauss1, Thurber, Rat42])
def test_nist(kind, start, slop):
    path = catalogues.path(f"nist/{kind.name}.dat")
    table = np.loadtxt(path, skiprows=40, max_rows=len(kind.param_names), usecols=(2, 3, 4)).T
    y, x = np.loadtxt(path, skiprows=60).T
    assert_allclose(trk(slop=slop)(kind(*table[start]), x, y).parameters, table[2], rtol=5e-7)


@pytest.mark.parametrize("make", [trk, grid])
@pytest.mark.parametrize("name", ["Linear1D", "PowerLaw1D", "Exponential1D", "Gaussian1D"])
def test_odrpack(make, name):
    odrpack = pytest.importorskip("odrpack")
    case = CASES[name]
    start, data = simulate(case, count=30)
    data["x_err"] *= np.linspace(1, 3, 30)
    data["y_err"] *= np.linspace(3, 1, 30)
    peer = odrpack.odr_fit(
        lambda x, beta: start.evaluate(x, *beta),
        data["x"],
        data["y"],
        start.parameters,
        weight_x=data["x_err"] ** -2,
        weight_y=data["y_err"] ** -2,
        fix_beta=np.isin(start.param_names, case.fixed),
        diff_scheme="central",
        sstol=1e-15,
        partol=1e-15,
    )
    fitter = trk(method="tangent", slop="none") if make is trk else make()
    assert_allclose(fitter(start, **data).parameters, peer.beta, rtol=1e-6)
    assert fitter.result.chi2 == pytest.approx(peer.sum_square, rel=1e-8)


@every_fitter
def test_pearson_with_yorks_weights(make):
    fitter = make(slop="none")
    if getattr(fitter, "statistic", None) == "d05":
        fitter.statistic = "chi2"
    line = fitter(m.Linear1D(), **catalogues.pearson_york())
    assert_allclose(line.parameters, [-0.480533, 5.479910], atol=1e-6)
