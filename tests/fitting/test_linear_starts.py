"""A model that is linear in its parameters needs no start, whatever the data's offset and size."""

import numpy as np
import pytest
from astropy.modeling import custom_model
from astropy.modeling import models as m
from fitter_cases import every_fitter, outcome, rows
from numpy.testing import assert_allclose

from astropy_trk import FitWarning, TRKFitter

RANDOM = np.random.default_rng(1)
X = np.linspace(-4, 6, 40)
Y = 3 + 2 * X - 0.4 * X**2 + RANDOM.normal(0, 0.6, 40)


@custom_model
def parabola(x, a=1.0, b=1.0, c=1.0):
    return a + b * x + c * x**2


@custom_model
def line(x, a=1.0, b=1.0):
    return a * x + b


LINES = {
    "Linear1D": m.Linear1D,
    "Polynomial1D": lambda: m.Polynomial1D(1),
    "custom": line,
    "sum": lambda: m.Multiply() + m.Const1D(),
    "pipe": lambda: m.Scale() | m.Shift(),
}
PARABOLAS = {
    "Polynomial1D": lambda: m.Polynomial1D(2),
    "custom": parabola,
    "sum": lambda: m.Const1D() + m.Polynomial1D(2, fixed={"c0": True}),
}
# The offset and size of x, then of y.
FRAMES = [(0, 1, 0, 1e-17), (0, 1e14, 0, 1e44), (0, 1e-9, 1e6, 1), (0, 1, 0, 1e70), (3e3, 1, 0, 1)]


def curve_in_frame(model, frame, x_err):
    """Return the fitted curve and slop, moved back from the frame."""
    x_0, x_size, y_0, y_size = frame
    x, y = x_0 + x_size * X, y_0 + y_size * Y
    fitter = TRKFitter()
    fitted = fitter(model, x, y, x_err=x_err * x_size, y_err=0.2 * y_size)
    return np.append((fitted(x) - y_0) / y_size, fitter.result["slop_y"] / y_size)


@pytest.mark.parametrize("x_err", [0, 0.1])
@pytest.mark.parametrize("name", LINES)
def test_lines(name, x_err):
    expected = curve_in_frame(m.Linear1D(), (0, 1, 0, 1), x_err)
    for frame in [*FRAMES, (2.46e6, 1, 0, 1e-17), (1.4e9, 1, 0, 1)]:
        assert_allclose(curve_in_frame(LINES[name](), frame, x_err), expected, atol=1e-4)


@pytest.mark.parametrize("x_err", [0, 0.1])
@pytest.mark.parametrize("name", PARABOLAS)
def test_parabolas(name, x_err):
    @custom_model
    def vertex(x, height=5.0, centre=2.0, bend=-0.5):
        return height + bend * (x - centre) ** 2

    expected = curve_in_frame(vertex(), (0, 1, 0, 1), x_err)
    for frame in FRAMES:
        assert_allclose(curve_in_frame(PARABOLAS[name](), frame, x_err), expected, atol=1e-3)


@pytest.mark.parametrize("kind", [m.Chebyshev1D, m.Hermite1D, m.Legendre1D])
def test_orthogonal_polynomials_without_a_domain(kind):
    expected = curve_in_frame(m.Polynomial1D(2), (0, 1, 0, 1), 0.1)
    assert_allclose(curve_in_frame(kind(2), (3e3, 1, 0, 1e44), 0.1), expected, atol=1e-5)


def test_a_parabola_in_julian_dates():
    fitter = TRKFitter(slop="none")
    fitted = fitter(m.Polynomial1D(2), X + 2.46e6, Y, y_err=0.6)
    expected, covariance = np.polyfit(X, Y, 2, w=np.full(40, 1 / 0.6), cov="unscaled")
    assert fitted.c2.value == pytest.approx(expected[0], rel=1e-8)
    assert fitted.c2.std == pytest.approx(covariance[0, 0] ** 0.5, rel=1e-6)
    assert_allclose(fitter.result.predict(X + 2.46e6)["y"], np.polyval(expected, X), atol=1e-7)


def test_coefficients_that_cannot_hold_the_curve_are_flagged():
    fitter = TRKFitter()
    with pytest.warns(FitWarning, match="give a polynomial a domain"):
        fitter(m.Polynomial1D(4), X + 2.46e6, Y)
    assert not fitter.result.converged
    fitted = fitter(m.Polynomial1D(4, domain=(2.46e6 - 4, 2.46e6 + 6)), X + 2.46e6, Y)
    assert_allclose(fitted(X + 2.46e6), np.polyval(np.polyfit(X, Y, 4), X), atol=1e-6)


@pytest.mark.parametrize("size", [1e-17, 1, 1e44])
def test_a_basis_that_is_no_polynomial(size):
    model = m.Gaussian1D(fixed={"mean": True, "stddev": True}) + m.Linear1D()
    design = np.transpose([np.exp(-0.5 * X**2), X, np.ones(40)])
    expected = np.linalg.lstsq(design, Y, rcond=None)[0]
    assert_allclose(TRKFitter()(model, X, Y * size).parameters[[0, 3, 4]], expected * size, 1e-7)


@every_fitter
@pytest.mark.parametrize("offset", [2.46e6, 1.4e9])
def test_a_huge_offset_in_x(make, offset):
    base, moved = make(), make()
    expected = outcome(base, m.Linear1D(), **rows())
    found = outcome(moved, m.Linear1D(), **rows(x=rows()["x"] + offset))
    assert found[0] == pytest.approx(expected[0], rel=1e-6)
    # The sampler's and the grid's come from their own samples and cells.
    assert found[2] == pytest.approx(
        expected[2], rel=1e-4 if not hasattr(base, "progress") else 0.2
    )
    curves = moved.result.predict(offset + 3.0), base.result.predict(3.0)
    assert_allclose(curves[0]["y"], curves[1]["y"], rtol=1e-6)


@every_fitter
@pytest.mark.parametrize("size", [1e-17, 1e40])
def test_tiny_and_huge_fluxes(make, size):
    base = rows()
    expected = outcome(make(), m.Linear1D(), **base)
    found = outcome(make(), m.Linear1D(), **rows(y=base["y"] * size, y_err=base["y_err"] * size))
    assert_allclose(found[:2], expected[:2] * size, rtol=1e-6)
    exact = not hasattr(make(), "progress")
    assert_allclose(found[2:], expected[2:] * size, rtol=1e-4 if exact else 0.2)
