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


def full_and_gauss_newton(curve, matrix, y, table):
    """Return the errors of a table's parameters by the whole Hessian, and by the fit's own form.

    The references use the first. With exact x, a fit leaves out the model's second derivatives.
    """
    values, steps = np.array(table["value"]), 1e-2 * np.diag(np.array(table["std"]))
    slopes = np.transpose([curve(values + s) - curve(values - s) for s in steps]) / steps.diagonal()

    def stds(heights):
        def cost(at):
            misfit, whole = y - heights(at), matrix(at)
            return misfit @ np.linalg.solve(whole, misfit) + np.linalg.slogdet(whole)[1]

        bends = np.zeros(steps.shape)
        for i, j in zip(*np.triu_indices(len(steps))):
            moves = steps[i] + steps[j], steps[i] - steps[j]
            along, across = (cost(values + move) + cost(values - move) for move in moves)
            bends[i, j] = bends[j, i] = (along - across) / 8
        return np.sqrt(np.linalg.inv(bends).diagonal()) * steps.diagonal()

    centre = curve(values)
    return stds(curve), stds(lambda at: centre + slopes @ (at - values) / 2)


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

    index = np.unique(data["groups"], return_inverse=True)[1]
    table = result.parameters[~result.parameters["fixed"]]
    full, own = full_and_gauss_newton(
        lambda p: sum(Orbit.evaluate(data["x"], *o) for o in (p[:5], p[5:10])) + p[10:13][index],
        lambda p: np.diag(data["y_err"] ** 2 + p[13:][index] ** 2),
        data["y"],
        table,
    )
    assert [round(full[i], n) for i, n in zip([0, 5, 2, 7], digits.values())] == [
        5.2,
        0.048,
        0.31,
        0.27,
    ]
    # A fit with slop widens the curve's variances by n / (n - p).
    assert table["std"][:10].tolist() == pytest.approx(own[:10] * np.sqrt(240 / 227), rel=0.01)


@custom_model
def Modulus(z, matter=0.3, offset=24.0):
    nodes, weights = np.polynomial.legendre.leggauss(16)
    rates = (np.sqrt(matter * (1 + z * (node + 1) / 2) ** 3 + 1 - matter) for node in nodes)
    return offset + 5 * np.log10((1 + z) * z / 2 * sum(w / r for w, r in zip(weights, rates)))


@pytest.mark.parametrize("share, matter, std", [(1, 0.2963, 0.0217), (0, 0.2841, 0.0126)])
def test_pantheon_with_and_without_its_matrix(share, matter, std):
    fitter, data = TRKFitter(slop="none"), pantheon()
    fitter(Modulus(), **data | {"y_cov": share * data["y_cov"]})
    table, matrix = (
        fitter.result.parameters[:2],
        share * data["y_cov"] + np.diag(data["y_err"] ** 2),
    )
    full, own = full_and_gauss_newton(
        lambda p: Modulus.evaluate(data["x"], *p), lambda p: matrix, data["y"], table
    )
    assert (table["value"][0], full[0]) == pytest.approx((matter, std), abs=5e-5)
    assert table["std"].tolist() == pytest.approx(own, rel=1e-4)
    assert not share or fitter.result.chi2 == pytest.approx(39.30, abs=0.005)
