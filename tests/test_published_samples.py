"""The Planck clusters and the JLA supernovae, with the population left to the data.

tests/likelihood/integral/test_default_method.py fits them with the references' own single Gaussian.
"""

import pytest
from astropy.modeling import custom_model
from astropy.modeling.models import Linear1D
from catalogues import jla_supernovae, planck_clusters
from numpy import log10, sqrt
from numpy.polynomial.legendre import leggauss

from astropy_trk import MaxLikelihoodFitter, TRKFitter


def test_planck_clusters_with_scatter_in_y():
    fitter = MaxLikelihoodFitter("population")
    fitter(Linear1D(), **planck_clusters())
    assert fitter.result["slope"] == pytest.approx(0.695, abs=0.002)
    assert fitter.result["slop_y"] == pytest.approx(0.273, abs=0.01)


def test_the_default_range_on_the_planck_clusters_holds_the_reference():
    fitter = TRKFitter()
    fitter(Linear1D(), **planck_clusters())
    along_y, best, along_x = fitter.result.extremes["slope"]
    assert along_y < 0.695 < best < along_x


@custom_model
def candle(z, massive, stretch, colour, matter=0.3, zero=24.0, step=0.0, alpha=0.1, beta=3.0):
    """Peak magnitudes in a flat universe with a cosmological constant."""
    distance = sum(
        z * weight / 2 / sqrt(matter * (1 + z * (node + 1) / 2) ** 3 + 1 - matter)
        for node, weight in zip(*leggauss(8))
    )
    return 5 * log10((1 + z) * distance) + zero + step * massive - alpha * stretch + beta * colour


def test_jla_supernovae_by_default():
    fitter = TRKFitter()
    fitter(candle(), **jla_supernovae())
    assert fitter.result.method == "integral"
    # Colour drifts with redshift. A population that ignored that would give a matter of 0.32.
    reference = {"matter": (0.2867, 0.0182), "alpha": (0.1400, 0.0064), "beta": (3.142, 0.077)}
    for name, (value, error) in reference.items():
        assert fitter.result[name] == pytest.approx(value, abs=0.3 * error)
        assert fitter.result.std(name) == pytest.approx(error, rel=0.1)
