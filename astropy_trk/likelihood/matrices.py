"""Linear algebra on stacks of tiny matrices."""

import numpy as np

from .._typing import Array

__all__ = ["invert"]


def invert(matrix: Array) -> tuple[Array, Array]:
    """Return the inverses and log determinants of (k, k, ...) positive definite matrices.

    numpy's own take several times longer on a stack of tiny ones.
    """
    inverse, determinant = matrix.copy(), 1.0
    for i in range(len(matrix)):
        pivot, column = inverse[i, i].copy(), inverse[:, i].copy()
        column[i], inverse[:, i], inverse[i, i] = 0.0, 0.0, 1.0
        inverse[i] /= pivot
        inverse -= column[:, None] * inverse[i]
        determinant = determinant * pivot
    return inverse, np.log(determinant)
