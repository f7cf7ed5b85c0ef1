"""specutils and asdf-astropy, as real clients of the fitters and their models."""

import asdf
import numpy as np
import pytest
from astropy import units as u
from astropy.modeling import models as m
from astropy.nddata import StdDevUncertainty
from fitter_cases import X, Y, every_fitter, trk
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit
from specutils import Spectrum
from specutils.fitting import fit_generic_continuum, fit_lines

WAVE = np.linspace(6540, 6590, 80)
BARS = np.linspace(0.05, 0.3, 80)
FLUX = np.random.default_rng(0).normal(m.Gaussian1D(3, 6563, 4)(WAVE), BARS)
GOOD = np.arange(80) != 40
SPECTRUM = Spectrum(
    np.where(GOOD, FLUX, 99) * u.Jy, WAVE * u.AA, uncertainty=StdDevUncertainty(BARS), mask=~GOOD
)
START = m.Gaussian1D(2 * u.Jy, 6562 * u.AA, 3 * u.AA)


@every_fitter
def test_a_spectrum_is_fitted_with_its_uncertainty_and_mask(make):
    expected = curve_fit(m.Gaussian1D.evaluate, WAVE[GOOD], FLUX[GOOD], [3, 6563, 4], BARS[GOOD])[0]
    direct = make(slop="none")(START, SPECTRUM.spectral_axis, SPECTRUM)
    through = fit_lines(SPECTRUM, START, fitter=make(slop="none"), weights="unc")
    for fitted in (direct, through):
        assert_allclose(fitted.parameters, expected, rtol=0, atol=1e-4)
        assert fitted(WAVE * u.AA).unit == u.Jy


@pytest.mark.filterwarnings("ignore:Model is linear in parameters")
def test_a_continuum():
    spectrum = Spectrum((FLUX + 5) * u.Jy, WAVE * u.AA)
    ours = fit_generic_continuum(spectrum, median_window=1, fitter=trk())
    expected = np.polynomial.Chebyshev.fit(WAVE, FLUX + 5, 3)(WAVE)
    assert_allclose(ours(WAVE * u.AA).to_value(u.Jy), expected, rtol=1e-7)


@pytest.mark.parametrize("start", [m.Linear1D(), m.Gaussian1D(13, 6, 3)])
@pytest.mark.parametrize(
    ("x_unit", "y_unit", "plain"),
    [
        (u.ABmag, u.ABmag, u.mag),
        (u.dex(u.km / u.s), u.dex(u.Msun), u.dex),
        (1, u.Jy, u.one),
        (u.s, u.Jy, u.s),
    ],
)
def test_a_fitted_model_survives_asdf(tmp_path, start, x_unit, y_unit, plain):
    fitted = trk()(start, X * x_unit, Y * y_unit)
    asdf.AsdfFile({"model": fitted}).write_to(tmp_path / "fit.asdf")
    with asdf.open(tmp_path / "fit.asdf") as file:
        assert u.allclose(file["model"](X * plain), fitted(X * x_unit), rtol=1e-12)
