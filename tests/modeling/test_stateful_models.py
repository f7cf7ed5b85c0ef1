"""Models that hold more than their parameters: caches, derived values, shared parts, domains."""

import numpy as np
import pytest
from astropy import units as u
from astropy.convolution import convolve_models_fft
from astropy.modeling import models as m
from astropy.modeling.fitting import LinearLSQFitter, parallel_fit_dask
from fitter_cases import every_fitter, outcome, trk
from model_zoo import CASES, simulate
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import curve_fit

from astropy_trk import fit_many

NOISE = np.random.default_rng(0).normal(size=150)
WAVE = np.linspace(6500, 6650, 150)
FLUX = np.sin((WAVE - 6500) / 30) + 0.01 * NOISE


@pytest.mark.parametrize("inplace", [False, True])
def test_the_radii_of_an_nfw_follow_the_fit(inplace):
    start, data = simulate(CASES["NFW"])
    fitted = trk(slop="none")(start, **data, inplace=inplace)
    fresh = m.NFW(*fitted.parameters[:1] * u.Msun, *fitted.parameters[1:])
    for name in ("r_virial", "r_s", "rho_scale"):
        assert u.allclose(getattr(fitted, name), getattr(fresh, name), rtol=1e-12)


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("in_a_sum", [False, True])
def test_a_cached_convolution(inplace, in_a_sum):
    def blurred(*values):
        kernel = m.Gaussian1D(1, 0, 0.5, fixed=dict.fromkeys(m.Gaussian1D.param_names, True))
        model = convolve_models_fft(m.Gaussian1D(*values), kernel, (-8, 8), 0.1)
        return model + m.Const1D(1, fixed={"amplitude": True}) if in_a_sum else model

    x, start = np.linspace(-4, 4, 150), blurred(2, 0, 1.3)
    y = blurred(3, 0.4, 1)(x) + 0.02 * NOISE
    start(x)
    fitted = trk(slop="none")(start, x, y, y_err=0.02, inplace=inplace)
    expected = curve_fit(lambda x, *values: blurred(*values)(x), x, y, [3, 0.4, 1])[0]
    assert_allclose(fitted.parameters[:3], expected, rtol=1e-5)
    assert_allclose(fitted(x), blurred(*expected)(x), atol=1e-5)
    both = trk(slop="none")(start, x, y, x_err=1e-4, y_err=0.02)
    assert_allclose(both.parameters[:3], expected, rtol=1e-4)


@every_fitter
def test_one_instance_used_twice_has_one_set_of_parameters(make):
    def doublet(x, *values):
        return m.Gaussian1D(*values)(x) + m.Gaussian1D(*values)(x - 3)

    x, line = np.linspace(0, 10, 150), m.Gaussian1D(2, 3.2, 0.7)
    y = doublet(x, 3, 3, 0.5) + 0.05 * NOISE
    model = line + (m.Shift(-3, fixed={"offset": True}) | line)
    fitted = make(slop="none")(model, x, y, y_err=0.05)
    expected = curve_fit(doublet, x, y, [3, 3, 0.5])[0]
    assert_allclose(fitted.parameters, [*expected, -3, *expected], rtol=1e-6)
    assert fitted.stds["mean_0"] == pytest.approx(fitted.stds["mean_2"])
    assert line.mean == 3.2


@pytest.mark.parametrize("kind", [m.Chebyshev1D, m.Legendre1D, m.Hermite1D])
def test_an_orthogonal_polynomial_takes_the_datas_domain(kind):
    start = kind(9)
    fitted, expected = trk()(start, WAVE, FLUX, y_err=0.01), LinearLSQFitter()(start, WAVE, FLUX)
    assert (start.domain, fitted.domain) == (None, (6500, 6650))
    assert_allclose(fitted.parameters, expected.parameters, atol=1e-7)


def test_domains_in_two_dimensions():
    y, start = 100 + NOISE[::-1], m.Chebyshev2D(3, 1, y_domain=(90, 110))
    fitted, expected = trk()(start, WAVE, y, FLUX), LinearLSQFitter()(start, WAVE, y, FLUX)
    assert (fitted.x_domain, fitted.y_domain) == ((6500, 6650), (90, 110))
    assert_allclose(fitted.parameters, expected.parameters, atol=1e-7)


def test_a_continuum_under_a_line_takes_the_domain():
    y, line = FLUX + m.Gaussian1D(2, 6563, 3)(WAVE), m.Gaussian1D(1, 6562, 2)
    found, expected = (
        outcome(trk(), line + m.Chebyshev1D(9, domain=domain), x=WAVE, y=y, y_err=0.01)
        for domain in (None, (6500, 6650))
    )
    assert_allclose(found, expected, rtol=1e-9)


def test_coefficients_that_the_user_has_described_keep_their_meaning():
    x = np.linspace(0, 4, 150)
    y = 1 + 2 * x + 0.01 * NOISE
    for fitted in (
        trk()(m.Chebyshev1D(1, c1=2, fixed={"c1": True}), x, y),
        trk()(m.Chebyshev1D(1, bounds={"c1": (1, 3)}), x, y),
        trk()(m.Chebyshev1D(1, tied={"c1": lambda model: 2 * model.c0}), x, y),
        trk(priors={"c1": stats.norm(2, 0.1)})(m.Chebyshev1D(1), x, y),
        trk()(m.Chebyshev1D(1, c1=2) * m.Const1D(1, fixed={"amplitude": True}), x, y),
    ):
        assert_allclose(fitted.parameters[:2], [1, 2], atol=0.01)


def test_coefficients_that_travel_without_their_model_need_no_domain():
    x = np.linspace(0, 4, 150)
    y, start = 1 + 2 * x + 0.01 * NOISE, m.Chebyshev1D(1)
    row = fit_many(trk(), start, [{"x": x, "y": y}])[0]
    assert_allclose([row["c0"], row["c1"]], [1, 2], atol=0.01)
    options = {"world": (x,), "fitting_axes": 1, "scheduler": "synchronous"}
    fitted = parallel_fit_dask(model=start, fitter=trk(), data=np.array([y, y]), **options)
    assert_allclose(fitted.parameters, [1, 1, 2, 2], atol=0.01)


@pytest.mark.parametrize("unit", [u.mJy, u.ABmag, u.Unit("erg / (cm2 s AA)")])
def test_the_advice_for_a_black_body_and_a_flux_density_works(unit):
    x = np.linspace(0.4, 3, 30) * u.um
    y = (m.BlackBody(4000 * u.K)(x) * 3e-20 * u.sr).to(unit, u.spectral_density(x))
    with pytest.raises(u.UnitsError, match="solid angle") as caught:
        trk()(m.BlackBody(5000 * u.K), x, y)
    advised = eval(str(caught.value).split("solid angle: ")[1], {"u": u, **vars(m)})
    fitted = trk(slop="none")(advised, x, y, y_err=0.01 * y.value)
    assert_allclose(fitted.parameters, [4000, 1, 3e-20], rtol=1e-5)
