"""The integrals over the true x, on curves chosen to be hard."""

import numpy as np
import pytest
from astropy_trk.likelihood.quadrature import Integrand, integrate
from scipy import special

# Where a curve has a kink, a jump or an edge, it is at zero.
CURVES = {
    "parabola": np.square,
    "wave": lambda x: np.sin(3 * x),
    "bump": lambda x: np.exp(-x * x / 0.18),
    "kink": np.abs,
    "step": np.sign,
    "root": np.sqrt,
}


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("limit", [False, True])
@pytest.mark.parametrize("name", CURVES)
def test_integrals_match_a_dense_rule(name, limit):
    curve, random, size = CURVES[name], np.random.default_rng(0), 60
    x = random.normal(size=size)
    x = np.abs(x) if name == "root" else x
    x_err, y_err = 10 ** random.uniform([-2.5, -2], [-0.3, 0], (size, 2)).T
    # A tenth are outliers, whose true x lies many error bars away.
    noise = random.normal(size=(2, size)) * np.where(np.arange(size) % 10, 1, 6)
    y = np.nan_to_num(curve(x + x_err * noise[0])) + y_err * noise[1]

    def residual(t, i):
        return (y[i] - curve(x[i] + x_err[i] * t)) / y_err[i]

    found = integrate(Integrand(lambda t, i: [residual(t, i)], (limit,)), size)
    nodes, weights = np.polynomial.legendre.leggauss(8)
    for i in range(size):
        zero, close = -x[i] / x_err[i], np.geomspace(1e-12, 0.01, 60)
        edges = np.union1d(np.linspace(-30, 30, 4001), [zero, *(zero + close), *(zero - close)])
        half = np.diff(edges)[:, None] / 2
        t = edges[:-1, None] + half * (1 + nodes)
        logs = special.log_ndtr(residual(t, i)) if limit else -0.5 * residual(t, i) ** 2
        logs = np.nan_to_num(logs - t * t / 2, nan=-np.inf)
        expected = -2 * special.logsumexp(logs, b=half * weights / np.sqrt(2 * np.pi))
        assert found[i] == pytest.approx(expected, abs=1e-5)


def test_peaks_a_million_times_narrower_than_the_error_bar():
    # y = t**2 is met at t = -2 and 2, where the slope is 4.
    found = integrate(Integrand(lambda t, i: [(4 - t * t) * 1e6], (False,)), 1)
    assert found[0] == pytest.approx(-2 * np.log(2 * np.exp(-2) / 4e6), abs=1e-6)


def test_a_curve_that_is_nowhere_defined_has_no_likelihood():
    found = integrate(Integrand(lambda t, i: [t + np.where(i, np.nan, 0)], (False,)), 2)
    assert found == pytest.approx([np.log(2), np.inf])
