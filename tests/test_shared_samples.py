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


def gauss_newton(function, table, matrix):
    """Return the standard deviations of a table's parameters, given the data's covariance."""
    values, steps = np.array(table["value"]), 1e-3 * np.diag(np.array(table["std"]))
    jacobian = np.transpose([function(values + s) - function(values - s) for s in steps])
    jacobian /= 2 * steps.diagonal()
    return np.sqrt(np.linalg.inv(jacobian.T @ np.linalg.solve(matrix, jacobian)).diagonal())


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
    fitter, data = TRKFitter(), hd164922()
    fitter(model + Const1D(0), **data, separate=["amplitude_2", "slop_y"])
    result = fitter.result
    assert (result.minus2lnl + 240 * np.log(2 * np.pi)) / 2 == pytest.approx(575.8666, abs=1e-4)
    jitters = [result[f"slop_y[{instrument}]"] for instrument in "kja"]
    assert jitters == pytest.approx([2.33, 2.85, 0.93], abs=0.005)
    digits = {"period_0": 1, "period_1": 3, "k_0": 2, "k_1": 2}
    assert [round(result[name], n) for name, n in digits.items()] == [1204.4, 75.767, 7.26, 2.39]

    def velocities(values):
        offsets = values[10:][np.unique(data["groups"], return_inverse=True)[1]]
        return Orbit(*values[:5])(data["x"]) + Orbit(*values[5:10])(data["x"]) + offsets

    # The reference's errors are the full Hessian's: 5.2, 0.048, 0.31 and 0.27. With exact x, a fit
    # takes the Gauss-Newton form, widened by n / (n - p).
    table = result.parameters[:13]
    widths = np.hypot(data["y_err"], [result[f"slop_y[{label}]"] for label in data["groups"]])
    stds = gauss_newton(velocities, table, np.diag(widths**2)) * np.sqrt(240 / 227)
    assert table["std"][:10].tolist() == pytest.approx(stds[:10], rel=0.01)


@custom_model
def Modulus(z, matter=0.3, offset=24.0):
    nodes, weights = np.polynomial.legendre.leggauss(16)
    rates = (np.sqrt(matter * (1 + z * (node + 1) / 2) ** 3 + 1 - matter) for node in nodes)
    return offset + 5 * np.log10((1 + z) * z / 2 * sum(w / r for w, r in zip(weights, rates)))


def test_pantheon():
    fitter, data = TRKFitter(slop="none"), pantheon()
    fitter(Modulus(), **data)
    assert fitter.result["matter"] == pytest.approx(0.2963, abs=5e-5)
    # The reference's 0.0217 is the full Hessian's 0.02173. The Gauss-Newton form gives 0.02177.
    table, matrix = fitter.result.parameters[:2], data["y_cov"] + np.diag(data["y_err"] ** 2)
    stds = gauss_newton(lambda values: Modulus(*values)(data["x"]), table, matrix)
    assert table["std"].tolist() == pytest.approx(stds, rel=1e-4)
    assert fitter.result.chi2 == pytest.approx(39.30, abs=0.005)
    fitter(Modulus(), **data | {"y_cov": None})
    assert_rounds_to(fitter.result, "matter", "0.2841", "0.0126")
