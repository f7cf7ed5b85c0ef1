"""Without slop, the fitters agree with ODRPACK and with York's line."""

import catalogues
import numpy as np
import pytest
from astropy.modeling import models as m
from fitter_cases import every_fitter, grid, trk
from model_zoo import CASES, simulate
from numpy.testing import assert_allclose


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
