"""photutils drives the fitters as it does astropy's own."""

import numpy as np
import pytest
from astropy.modeling.models import Linear1D
from astropy.table import Table
from fitter_cases import X, Y, every_fitter
from numpy.testing import assert_allclose
from photutils.psf import CircularGaussianPRF, PSFPhotometry

from astropy_trk import MaxLikelihoodFitter, TRKFitter

STARS = [(900, 10.2, 9.7), (400, 25.6, 12.3), (1500, 17.4, 27.9)]
STARTS = Table({"x": [10.0, 26.0, 17.0], "y": [10.0, 12.0, 28.0]})
NOISE = 1.5
# The bit of photutils' flags for a fit that may not have converged.
NOT_CONVERGED = 8


def photometry(**options):
    y, x = np.mgrid[:40, :40]
    image = sum(CircularGaussianPRF(flux=f, x_0=i, y_0=j, fwhm=3)(x, y) for f, i, j in STARS)
    image += np.random.default_rng(0).normal(0, NOISE, image.shape)
    measure = PSFPhotometry(CircularGaussianPRF(fwhm=3), (7, 7), aperture_radius=4, **options)
    return measure(image, error=np.full(image.shape, NOISE), init_params=STARTS)


@pytest.mark.parametrize(
    "fitter",
    [TRKFitter(), TRKFitter(slop="none"), MaxLikelihoodFitter("chi2")],
    ids=["default", "no slop", "chi2"],
)
def test_stars_are_measured_as_by_astropys_fitter(fitter):
    ours, theirs = photometry(fitter=fitter), photometry()
    assert ours["flags"].tolist() == [0, 0, 0]
    for name in ("flux", "x", "y"):
        error = theirs[f"{name}_err"]
        assert_allclose((ours[f"{name}_fit"] - theirs[f"{name}_fit"]) / error, 0, atol=0.01)
        # Slop takes up a chance excess of scatter, which on 49 pixels is some 10%.
        may_have_slop = fitter.slop == "auto" and isinstance(fitter, TRKFitter)
        assert_allclose(ours[f"{name}_err"], error, rtol=0.3 if may_have_slop else 0.01)
    for name in ("qfit", "cfit", "reduced_chi2"):
        assert_allclose(ours[name], theirs[name], rtol=0.01, atol=1e-5)


@pytest.mark.filterwarnings("ignore:One or more fit")
def test_an_unfinished_fit_is_flagged():
    table = photometry(fitter=TRKFitter(), fitter_maxiters=1)
    assert (table["flags"] & NOT_CONVERGED).all()


@every_fitter
def test_fit_info_has_what_photutils_reads(make):
    fitter = make(slop="none")
    line = fitter(Linear1D(), X, Y, weights=np.full(6, 5.0))
    info = fitter.fit_info
    assert info["status"] in (1, 2, 3, 4) and info["nfev"] >= 1
    assert_allclose(info["fun"], 5 * (line(X) - Y), atol=1e-8)
