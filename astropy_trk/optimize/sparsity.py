"""Diagonalise a Hessian, quickly if it is made of small blocks and a narrow border.

That is its shape in a fit of many groups, whose own parameters meet only the shared ones.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from .._typing import Array

__all__ = ["LARGE", "diagonalise", "propagate"]

# Up to this size, looking for the structure costs more than it saves.
LARGE = 60
# A coordinate is in the border if it meets more than this share of the others.
_BORDER = 0.25
# With a unit diagonal, a curvature that is rounding.
_FLAT = 1e-13


def diagonalise(matrices: Array) -> tuple[Array, Array]:
    """Return values, and unit columns V with V'HV diagonal, for (K, m, m) symmetric matrices H.

    They are the eigenvalues and eigenvectors, unless H is large and sparse.
    """
    if matrices.shape[1] <= LARGE:
        return np.linalg.eigh(matrices)
    values, vectors = np.empty(matrices.shape[:2]), np.zeros(matrices.shape)
    for parts in zip(matrices, values, vectors):
        _by_blocks(*parts)
    return values, vectors


def propagate(jacobian: Array, root: Array) -> tuple[Array, Array]:
    """Return F = J R', and the covariance F F'. A large J is sparse, as are most rows of R."""
    if root.shape[1] <= LARGE:
        return (factors := jacobian @ root.T), factors @ factors.T
    factors = _sparse(jacobian) @ _sparse(root).T
    is_full = np.bincount(factors.indices, minlength=len(root)) > _BORDER * len(jacobian)
    full, rest = factors[:, is_full].toarray(), factors[:, ~is_full]
    covariance, more = full @ full.T, (rest @ rest.T).tocoo()
    covariance[more.row, more.col] += more.data
    return factors.toarray(), covariance


def _sparse(matrix: Array) -> Any:
    """scipy's own conversion takes five times longer."""
    places = np.divmod(np.flatnonzero(matrix != 0), matrix.shape[1])
    return csr_array((matrix[places], places), matrix.shape)


def _by_blocks(matrix: Array, values: Array, vectors: Array) -> None:
    """Diagonalise each block, and then the border's Schur complement."""
    pattern = _sparse(matrix)
    is_border = np.diff(pattern.indptr) > _BORDER * len(matrix)
    border, inner = np.flatnonzero(is_border), np.flatnonzero(~is_border)
    labels = connected_components(pattern[inner][:, inner])[1]
    order = np.argsort(labels, kind="stable")
    sizes = np.bincount(labels)[labels[order]]
    # How the blocks' coordinates follow each of the border's.
    follow = np.zeros((len(matrix), len(border)))
    follow[border, np.arange(len(border))] = 1.0
    for size in np.unique(sizes):
        places = inner[order[sizes == size]].reshape(-1, size)
        block = places[:, :, None], places[:, None]
        values[places], vectors[block] = own, turn = np.linalg.eigh(matrix[block])
        inverse = np.divide(1.0, np.abs(own), np.zeros(own.shape), where=np.abs(own) > _FLAT)
        links = turn.swapaxes(1, 2) @ matrix[places[:, :, None], border]
        follow[places] = -(turn * inverse[:, None]) @ links
    own, turn = np.linalg.eigh(matrix[border] @ follow)
    moves = follow @ turn
    lengths = np.linalg.norm(moves, axis=0)
    values[border], vectors[:, border] = own / lengths**2, moves / lengths
