"""Finite differences, against derivatives worked by hand."""

import numpy as np
import pytest

from astropy_trk._differences import STEP, differentiate


def function(variables):
    x, y = variables
    return np.exp(x) * np.sin(y)


def exact(x, y):
    sine, cosine = np.exp(x) * np.sin(y), np.exp(x) * np.cos(y)
    return sine, np.array([sine, cosine]), np.array([[sine, cosine], [cosine, -sine]])


def test_derivatives_are_elementwise_and_come_from_one_call():
    calls, variables = [], [np.linspace(-1, 1, 3)[:, None], np.linspace(0, 2, 4)[None]]
    found = differentiate(lambda v: calls.append(1) or function(v), variables, [STEP, 2 * STEP])
    # The mixed derivative is one-sided, so its error is of the order of the step.
    for own, expected, error in zip(found, exact(*variables), (1e-15, 1e-7, 5 * STEP)):
        assert own == pytest.approx(expected, abs=error)
    assert len(calls) == 1


def test_each_element_may_have_its_own_step():
    x = np.geomspace(1e-8, 1e8, 5)
    _, gradient, hessian = differentiate(lambda v: np.log(v[0]), [x], [STEP * x])
    assert gradient[0] * x == pytest.approx(1, rel=1e-7)
    assert hessian[0, 0] * x * x == pytest.approx(-1, rel=1e-5)


@pytest.mark.parametrize("x", [0.0, 0.3 * STEP, 0.5, 1.0])
@pytest.mark.parametrize("y", [1.0, 1.5, 2.0])
def test_bounds_are_never_crossed(x, y):
    def guarded(variables):
        for values, low in zip(variables, (0, 1)):
            assert ((values > low - 1e-15) & (values < low + 1 + 1e-15)).all()
        return function(variables)

    found = differentiate(guarded, np.array([[x], [y]]), [STEP, STEP], [0, 1], [1, 2])
    for own, expected, error in zip(found, exact(x, y), (1e-10, 2e-7, 10 * STEP)):
        assert own[..., 0] == pytest.approx(expected, abs=error)


def test_a_quadratic_is_exact_in_a_corner_with_long_steps():
    matrix = np.array([[2.0, 0.7, -0.3], [0.7, 1.0, 0.2], [-0.3, 0.2, 3.0]])
    at = np.array([1.0, -2.0, 0.5])
    found = differentiate(
        lambda v: 0.5 * np.einsum("i...,ij,j...", v, matrix, v), at[:, None], [0.1] * 3, lower=at
    )
    for own, expected in zip(found, (0.5 * at @ matrix @ at, matrix @ at, matrix)):
        assert own[..., 0] == pytest.approx(expected, abs=1e-10)
