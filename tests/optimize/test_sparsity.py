"""Diagonalising a Hessian of blocks and a border, against numpy's eigenvalues."""

import numpy as np
import pytest
from scipy import linalg

from astropy_trk.optimize.sparsity import LARGE, diagonalise


def arrow(sizes, border):
    """Return a positive definite matrix with a unit diagonal, with its rows shuffled."""
    random = np.random.default_rng(0)
    blocks = linalg.block_diag(*(random.normal(size=(size + 3, size)) for size in sizes))
    design = np.c_[blocks, random.normal(size=(len(blocks), border))]
    design = random.permutation(design / np.linalg.norm(design, axis=0), axis=1)
    return design.T @ design


@pytest.mark.parametrize(
    "sizes, border", [([1] * 80, 2), ([1, 2, 3] * 15, 3), ([2] * 40, 0), ([70], 0), ([2] * 5, 1)]
)
def test_the_vectors_make_it_diagonal_and_invert_it(sizes, border):
    matrix = arrow(sizes, border)
    (values,), (vectors,) = diagonalise(matrix[None])
    assert np.linalg.norm(vectors, axis=0) == pytest.approx(1)
    assert vectors.T @ matrix @ vectors == pytest.approx(np.diag(values), abs=1e-10)
    assert (vectors / values) @ vectors.T == pytest.approx(np.linalg.inv(matrix), abs=1e-8)


@pytest.mark.parametrize("place", [0, -1], ids=["block", "border"])
def test_a_saddle_has_a_value_below_zero_and_a_way_down(place):
    matrix = arrow([2] * LARGE, 2)
    row = np.count_nonzero(matrix, axis=0).argsort()[place]
    matrix[row, row] = -1.0
    (values,), (vectors,) = diagonalise(matrix[None])
    way = vectors[:, values.argmin()]
    assert way @ matrix @ way == pytest.approx(values.min())
    assert values.min() < 0


def test_a_flat_direction_through_the_border_is_found():
    design = np.c_[np.eye(2 * LARGE), np.ones(2 * LARGE) / np.sqrt(2 * LARGE)]
    (values,), (vectors,) = diagonalise((design.T @ design)[None])
    assert np.count_nonzero(np.abs(values) < 1e-12) == 1
    assert design @ vectors[:, np.abs(values).argmin()] == pytest.approx(0, abs=1e-12)
