"""The covariance of a best fit, from the Hessian."""

from collections.abc import Iterator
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


def curvature(objective: Objective, fit: Minima, inside: Array, rough: bool) -> Curvature:
    """Return the inverse Hessian of -ln L, for the parameters in the mask ``inside``.

    The optimiser's own Hessian will do if the objective is quadratic, or ``rough`` is enough.
    """
    index, kept = np.flatnonzero(inside), inside[fit.index]
    if not len(index):
        return Curvature(index, np.zeros((0, 0)), np.zeros(0), np.zeros((0, 0)), False)
    sizes = objective.sizes[index]
    reuse = rough or (objective.is_quadratic and fit.value[0] < 1e3)
    for steps, hessian in _hessians(objective, fit, index, kept, reuse):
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


def _hessians(
    objective: Objective, fit: Minima, index: Array, kept: Array, reuse: bool
) -> Iterator[tuple[Array, Array]]:
    """Yield ever wider difference steps, and the Hessian per step."""
    own, at = fit.hessian[0, kept][:, kept], fit.params[0, index]
    bend, unit = np.abs(own.diagonal()) + 1e-300, max(1e-4 * abs(fit.value[0]), 1.0)
    room = np.minimum(at - objective.lower[index], objective.upper[index] - at)
    for rise in _RISES:
        widest = 0.1 * objective.sizes[index] * np.sqrt(rise / _RISES[0])
        steps = np.minimum(np.sqrt(rise * unit / bend), widest)
        if reuse and rise == _RISES[0] and (steps < widest).all():
            yield steps, own * steps * steps[:, None]
        # A stencil that is pushed off a bound would measure the curvature somewhere else.
        steps = np.minimum(steps, np.maximum(room, steps / 30))
        local = differentiate(objective, fit.params, index, steps[None], central=True)
        yield local.steps[0], np.where(np.isfinite(local.hessian[0]), local.hessian[0], 0.0)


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
