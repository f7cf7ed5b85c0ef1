"""Cepheids by host, radial velocities by instrument, and supernovae with a dense covariance."""

import numpy as np
import pytest
from astropy.modeling import custom_model
from astropy.modeling.models import Const1D, Planar2D
from catalogues import cepheids, hd164922, pantheon

from astropy_trk import TRKFitter


def assert_rounds_to(result, name, value, std):
    """The value and its standard deviation, given as text, are right to their last digit."""
    for found, text in ((result[name], value), (result.std(name), std)):
        assert f"{found:.{len(text.partition('.')[2])}f}" == text, name


def test_cepheids():
    fitter = TRKFitter(slop="none")
    models = fitter(Planar2D(), **cepheids(), separate=["intercept"])
    assert len(models) == 42
    assert_rounds_to(fitter.result, "slope_x", "-3.2991", "0.0151")
    assert_rounds_to(fitter.result, "slope_y", "-0.07", "0.11")
    assert fitter.result.chi2 == pytest.approx(3079.5, abs=0.05)


@custom_model
def Orbit(t, period=1.0, conjunction=0.0, k=1.0, cos=0.0, sin=0.0):
    e, omega = np.minimum(cos**2 + sin**2, 0.99), np.arctan2(sin, cos)
    ratio = np.sqrt((1 + e) / (1 - e))
    first = 2 * np.arctan(np.tan(np.pi / 4 - omega / 2) / ratio)
    anomaly = mean = 2 * np.pi * (t - conjunction) / period + first - e * np.sin(first)
    for _ in range(8):
        anomaly = anomaly - (anomaly - e * np.sin(anomaly) - mean) / (1 - e * np.cos(anomaly))
    return k * (np.cos(2 * np.arctan(ratio * np.tan(anomaly / 2)) + omega) + e * np.cos(omega))


def test_hd164922():
    model = Orbit(1201, 2456779, 7.2, -0.2, 0.2) + Orbit(75.765, 2456277.6, 2.2, 0, 0.4)
    fitter = TRKFitter()
    fitter(model + Const1D(0), **hd164922(), separate=["amplitude_2", "slop_y"])
    result = fitter.result
    assert (result.minus2lnl + 240 * np.log(2 * np.pi)) / 2 == pytest.approx(575.8666, abs=1e-4)
    jitters = [result[f"slop_y[{instrument}]"] for instrument in "kja"]
    assert jitters == pytest.approx([2.33, 2.85, 0.93], abs=0.005)
    # The reference's errors are the Hessian's, without the factor of n / (n - p).
    for name, value, std, digit in [
        ("period_0", 1204.4, 5.2, 0.1),
        ("period_1", 75.767, 0.048, 0.001),
        ("k_0", 7.26, 0.31, 0.01),
        ("k_1", 2.39, 0.27, 0.01),
    ]:
        found = result[name], result.std(name) * np.sqrt(227 / 240)
        assert found == pytest.approx((value, std), abs=digit / 2), name


@custom_model
def Modulus(z, matter=0.3, offset=24.0):
    nodes, weights = np.polynomial.legendre.leggauss(16)
    rates = (np.sqrt(matter * (1 + z * (node + 1) / 2) ** 3 + 1 - matter) for node in nodes)
    return offset + 5 * np.log10((1 + z) * z / 2 * sum(w / r for w, r in zip(weights, rates)))


def test_pantheon():
    fitter = TRKFitter(slop="none")
    fitter(Modulus(), **pantheon())
    assert_rounds_to(fitter.result, "matter", "0.2963", "0.0217")
    assert fitter.result.chi2 == pytest.approx(39.30, abs=0.005)
    fitter(Modulus(), **pantheon() | {"y_cov": None})
    assert_rounds_to(fitter.result, "matter", "0.2841", "0.0126")
