"""Changes of coordinates: their round trips, and their derivatives against differences."""

import numpy as np
import pytest

from astropy_trk.modeling.reparametrisation import (
    PlaneReparametrisation,
    Reparametrisation,
    orthogonalise,
)
from astropy_trk.parameters.parameter_set import Block, ParameterSet
from astropy_trk.parameters.transforms import Funnel, Polar, Stretch, Transform

CLOUD = np.random.default_rng(0).uniform(0.1, 0.9, (30, 5))
INF, EVERY = np.inf, np.ones(5, bool)
LOWER, UPPER = np.array([0, 0, -INF, -INF, -1]), np.array([1, INF, 2, INF, 3])


def differences(function, at, step=1e-6):
    """Return the derivatives of a function of (K, n) vectors, along a new first axis."""
    moves = step * np.eye(at.shape[1])
    return np.array([function(at + move) - function(at - move) for move in moves]) / (2 * step)


def check(transform, cloud, free=slice(None)):
    u = transform.forward(cloud)
    back, log_jacobian = transform.back(u)
    assert back == pytest.approx(cloud, abs=1e-10)
    matrices = differences(lambda at: transform.back(at)[0][:, free], u).swapaxes(0, 1)
    assert np.ptp(log_jacobian - np.linalg.slogdet(matrices)[1]) < 1e-6


STEPS = {
    "one slop": Polar(np.array([2]), np.array([1.7])),
    "two slops": Polar(np.array([1, 2]), np.array([0.3, 1.7])),
    "four slops": Polar(np.array([0, 1, 3, 4]), np.array([0.3, 1.7, 1.0, 4.0])),
    "near bounds": Stretch(LOWER, UPPER, (EVERY, EVERY)),
    "far upper bounds": Stretch(LOWER, UPPER, (EVERY, ~EVERY)),
    "funnel": Funnel(np.array([0, 1]), 3, False, 0.1, CLOUD, np.array([1.5, INF])),
    "log funnel": Funnel(np.array([0, 1]), 3, True, 0.1, CLOUD, np.array([1.5, INF])),
}


@pytest.mark.parametrize("name", STEPS)
def test_each_step(name):
    check(STEPS[name], CLOUD)


def whole(errors, fitted):
    curve = Block("curve", [0.5, 0.5], [-INF, 0], [INF, 1])
    parameters = ParameterSet([curve, Block("slop", [0.5] * 3, 0, INF, fitted)])
    cloud, bounds = np.where(parameters.free, CLOUD, 0.5), (parameters.lower, parameters.upper)
    return Transform(parameters, cloud, bounds, np.array([0.5, 2, 1]), errors), cloud, parameters


@pytest.mark.parametrize("errors", [None, 0.05])
@pytest.mark.parametrize("fitted", [[1, 1, 1], [1, 0, 1], [0, 0, 1], [0, 0, 0]])
def test_the_whole_transform(fitted, errors):
    transform, cloud, parameters = whole(errors, fitted)
    check(transform, cloud, parameters.free)


def test_what_lies_out_of_bounds_has_no_density():
    u = np.array([[0.0, 0.0, 2.1, 0.0, 0.0], [0.0] * 5])
    assert np.isneginf(STEPS["far upper bounds"].back(u)[1]).tolist() == [True, False]
    # An angle beyond its quadrant would give the same variances a second time.
    transform, cloud, _ = whole(None, [1, 0, 1])
    u = transform.forward(cloud[:3])
    u[:, -1] = -0.1, 0.1, np.pi / 2 + 0.1
    assert np.isneginf(transform.back(u)[1]).tolist() == [True, False, True]


@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_planes_coordinates(size):
    random = np.random.default_rng(size)
    matrix, q = random.normal(size=(size, size)), random.uniform(-0.9, 0.9, (6, size))
    ends, aspect = np.full(size, INF), random.uniform(0.5, 2, size - 1)
    own = PlaneReparametrisation(q[0], matrix, np.linalg.inv(matrix), -ends, ends, aspect)
    assert own.from_model(own.to_model(q)) == pytest.approx(q)
    # The last has passed through vertical.
    q[-1, 1] = 3.0
    value, gradient, hessian = own.coefficient_derivatives(q)
    assert value == pytest.approx(own.coefficients(q).T)
    assert gradient == pytest.approx(differences(lambda at: own.coefficients(at).T, q), abs=1e-7)
    expected = differences(lambda at: own.coefficient_derivatives(at).gradient, q)
    assert hessian == pytest.approx(expected, abs=1e-6)


def test_orthogonal_coordinates_keep_bounds_a_box():
    effects, constrained = np.vander(np.linspace(3, 5, 20), 4), np.arange(4) == 1
    moves, inverse, found, empty = orthogonalise(effects, constrained, np.arange(4), 1e-12)
    assert found == pytest.approx(effects @ moves, abs=1e-9)
    assert found.T @ found == pytest.approx(np.eye(4), abs=1e-9)
    assert moves @ inverse == pytest.approx(np.eye(4), abs=1e-8)
    assert not empty.any()
    lower, upper = np.where(constrained, [[-1], [2]], [[-INF], [INF]])
    own = Reparametrisation(np.ones(4), moves, inverse, lower, upper)
    corners = own.from_model(np.array([[5.0, -1, 7, 3], [-4, 2, 0, 1]]))
    assert corners[:, 1] == pytest.approx(np.array(own.bounds)[:, 1])


def test_a_redundant_parameter_has_no_effect_of_its_own():
    x = np.linspace(0, 1, 9)
    effects = np.column_stack([x, x * x, 2 * x - x * x])
    assert orthogonalise(effects, np.zeros(3, bool), np.arange(3), 1e-10)[3].tolist() == [0, 0, 1]
