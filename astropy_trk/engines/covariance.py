"""The covariance of a best fit, from the Hessian."""

from dataclasses import dataclass

import numpy as np

from .._typing import Array
from ..likelihood.objective import Objective
from .differences import differentiate
from .newton import Minima

__all__ = ["Curvature", "curvature", "laplace_root"]

# The rises in -2 ln L over which to difference. The wider see past noise and small jumps.
_RISES = (1e-3, 0.1, 2.0)


@dataclass(frozen=True)
class Curvature:
    """The covariance of the parameters in ``index``, and what spoils it."""

    index: Array
    covariance: Array
    steps: Array
    # (directions, len(index)): moves that the data do not constrain.
    flat: Array
    # Whether some move lowers -2 ln L, so that this is no minimum.
    saddle: bool


def curvature(objective: Objective, fit: Minima, inside: Array) -> Curvature:
    """Return the inverse Hessian of -ln L, for the parameters in the mask ``inside``."""
    index, kept = np.flatnonzero(inside), inside[fit.index]
    if not len(index):
        return Curvature(index, np.zeros((0, 0)), np.zeros(0), np.zeros((0, 0)), False)
    sizes, unit = objective.sizes[index], max(1e-4 * abs(fit.value[0]), 1.0)
    bend = np.abs(fit.hessian[0].diagonal()[kept]) + 1e-300
    for rise in _RISES:
        steps = np.minimum(np.sqrt(rise * unit / bend), 0.1 * sizes * np.sqrt(rise / _RISES[0]))
        # A stencil that is pushed off a bound would measure the curvature somewhere else.
        at = fit.params[0, index]
        room = np.minimum(at - objective.lower[index], objective.upper[index] - at)
        steps = np.minimum(steps, np.maximum(room, steps / 30))
        local = differentiate(objective, fit.params, index, steps[None], central=True)
        steps, hessian = local.steps[0], np.nan_to_num(local.hessian[0], posinf=0.0, neginf=0.0)
        diagonal = np.abs(hessian.diagonal())
        dead = diagonal * (sizes / steps) ** 2 < 1e-6
        norm = np.where(dead, 0.0, 1 / np.sqrt(diagonal))
        values, vectors = np.linalg.eigh(hessian * norm * norm[:, None])
        if values[0] > -1e-7:
            break
    firm = values > 1e-7
    root = (vectors * (norm * steps)[:, None])[:, firm] * np.sqrt(2 / values[firm])
    flat = vectors[:, ~firm].T * np.where(dead, steps, norm * steps * np.sqrt(_RISES[0]))
    return Curvature(index, root @ root.T, steps, flat, bool(values[0] < -1e-4))


def laplace_root(objective: Objective, mode: Minima) -> Array:
    """Return R, over ``mode.index``, such that the covariance near the mode is about R'R."""
    index, steps, at = mode.index, mode.steps[0], mode.params[0, mode.index]
    values, vectors = np.linalg.eigh(np.nan_to_num(mode.hessian[0] * np.outer(steps, steps)) / 2)
    # Against a bound the posterior falls off with the gradient, and a flat one fills its range.
    reach = np.minimum(objective.upper - objective.lower, 3 * objective.reach)[index]
    held = (at <= objective.lower[index]) | (at >= objective.upper[index])
    extra = (held * mode.gradient[0] * steps / 2) ** 2 + (3 * steps / reach) ** 2
    values, vectors = np.linalg.eigh((vectors * np.abs(values)) @ vectors.T + np.diag(extra))
    return (vectors / np.sqrt(np.maximum(values, 1e-15 * values[-1]))).T * steps
