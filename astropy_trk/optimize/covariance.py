"""The covariance of a best fit, from the Hessian."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from .newton import Minima
from .objective import Objective
from .sparsity import diagonalise

__all__ = ["Covariance", "invert_hessian", "laplace_root"]

# A parameter is dead if -2 ln L bends by less than this over its max_step.
_DEAD = 1e-6
# With the Hessian scaled to a unit diagonal: the least curvature that is not rounding, and the
# negative one that makes a saddle.
_FLAT, _SADDLE = 1e-9, -1e-4


class Covariance(NamedTuple):
    """The uncertainty of a whole vector, as moves whose rows span it."""

    # (directions, n): independent moves of one standard deviation. The covariance is R'R.
    root: Array
    # (directions, n): small moves that the data do not constrain.
    flat: Array
    # Whether some move lowers -2 ln L, so that this is no minimum.
    is_saddle: bool


def invert_hessian(hessian: Array, index: Array, max_step: Array) -> Covariance:
    """Return the covariance, given the Hessian of -2 ln L by the parameters in ``index``."""
    hessian = np.where(np.isfinite(hessian), hessian, 0.0)
    diagonal = np.abs(hessian.diagonal())
    dead = diagonal * max_step[index] ** 2 < _DEAD
    unit = np.where(dead, 0.0, 1 / np.sqrt(diagonal))
    (values,), (vectors,) = diagonalise((hessian * unit * unit[:, None])[None])
    moves, firm = np.zeros((len(index), len(max_step))), values > _FLAT
    moves[:, index] = vectors.T * np.where(firm[:, None] | ~dead, unit, max_step[index])
    root = moves[firm] * np.sqrt(2 / values[firm])[:, None]
    return Covariance(root, 0.03 * moves[~firm], bool(values.min(initial=0.0) < _SADDLE))


def laplace_root(objective: Objective, mode: Minima) -> Array:
    """Return R, over ``mode.index``, such that R'R is a usable covariance whatever the Hessian."""
    index, at, hessian = mode.index, mode.params[0, mode.index], np.nan_to_num(mode.hessian[0]) / 2
    # Against a bound the posterior falls off with the gradient, and a flat one fills its range.
    width = np.minimum(objective.upper - objective.lower, 3 * objective.max_step)[index]
    held = (at <= objective.lower[index]) | (at >= objective.upper[index])
    extra = (held * mode.gradient[0] / 2) ** 2 + (3 / width) ** 2
    unit = (np.abs(hessian.diagonal()) + extra) ** -0.5
    values, vectors = np.linalg.eigh(hessian * unit * unit[:, None])
    convex = (vectors * np.abs(values)) @ vectors.T + np.diag(extra * unit**2)
    values, vectors = np.linalg.eigh(convex)
    return (vectors / np.sqrt(np.maximum(values, 1e-15 * values[-1]))).T * unit
