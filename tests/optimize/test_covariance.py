"""Covariances from Hessians, against scipy's inverses."""

import numpy as np
import pytest
from plain_objectives import CENTRE, MATRIX, quadratic, solve
from scipy import linalg

from astropy_trk.optimize.covariance import invert_hessian, laplace_root

pytestmark = pytest.mark.filterwarnings("ignore:divide by zero")


@pytest.mark.parametrize("sizes", [np.ones(3), np.array([1e-9, 1.0, 1e9])])
def test_the_covariance_is_twice_the_inverse_in_the_places_given(sizes):
    index, max_step = np.array([0, 2, 3]), np.insert(sizes, 1, 1.0)
    root, flat, is_saddle = invert_hessian(2 * MATRIX / np.outer(sizes, sizes), index, max_step)
    scaled = root[:, index] / sizes
    assert scaled.T @ scaled == pytest.approx(linalg.inv(MATRIX))
    assert not (root[:, 1].any() or len(flat) or is_saddle)


@pytest.mark.parametrize("design", [[[1, 2, 0], [0, 0, 1]], [[1, 0, 1], [1, 0, -2]]])
def test_a_flat_direction_is_set_apart(design):
    design = np.array(design, float)
    root, flat, is_saddle = invert_hessian(2 * design.T @ design, np.arange(3), np.ones(3))
    # What the data do measure keeps its variance.
    assert design @ root.T @ root @ design.T == pytest.approx(np.eye(2))
    assert np.abs(flat @ linalg.null_space(design)) == pytest.approx(linalg.norm(flat))
    assert flat.shape == (1, 3) and flat.any() and not is_saddle


def test_a_saddle_is_noticed():
    assert invert_hessian(np.array([[1.0, 2.0], [2.0, 1.0]]), np.arange(2), np.ones(2)).is_saddle


def test_an_undefined_entry_spoils_no_other():
    root, flat, _ = invert_hessian(np.diag([8.0, np.nan]), np.arange(2), np.ones(2))
    assert root.T @ root == pytest.approx(np.diag([0.25, 0.0]))
    assert len(flat) == 1


def test_laplaces_covariance_of_a_narrow_peak_is_the_inverse():
    objective = quadratic(1e8 * MATRIX)
    root = laplace_root(objective, solve(objective, CENTRE))
    assert 1e8 * root.T @ root == pytest.approx(linalg.inv(MATRIX), rel=1e-5)


def test_laplaces_covariance_against_a_bound_and_over_a_flat_range():
    objective = quadratic(np.diag([1.0, 0.0]), np.array([-100.0, 0]), lower=0, upper=[9, 0.6])
    root = laplace_root(objective, solve(objective, [0.5, 0.3]))
    # The posterior is an exponential of rate 100, times a uniform distribution.
    assert linalg.norm(root, axis=0) == pytest.approx([0.01, 0.6 / np.sqrt(12)], rel=0.2)
