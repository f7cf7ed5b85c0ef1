"""Solve equations in the scales, with the fit re-optimised at every step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..likelihood.objective import Objective
from .newton import minimise

__all__ = ["Root", "solve_scales"]

_MAX_STEPS = 40
_NUDGE = 1e-4


class Root(NamedTuple):
    """A fit and its scales."""

    params: Array
    found: bool
    # Per axis, +1 or -1 where its scale ran off to infinity or to zero.
    runaway: Array


def solve_scales(
    objective: Objective,
    start: Array,
    free: Array,
    *,
    pulled: list[int],
    balanced: list[int],
    imbalance: Callable[[Array], Array] | None,
    limits: tuple[Array, Array],
    maxiter: int,
) -> Root:
    """Find the scales of the ``pulled`` and ``balanced`` axes.

    On a pulled axis, the derivative of -2 ln L by its slop's variance must vanish. ``imbalance``
    maps (K, n) fits to a (K, len(balanced)) array that must vanish too. Each equation rises with
    its own axis's log scale, which stays within the per-axis ``limits``.
    """
    layout, axes = objective.layout, pulled + balanced
    unknown, slops = (
        layout.scale.start + np.array(axes, int),
        layout.slop.start + np.array(pulled, int),
    )
    watched = np.zeros(layout.size, bool)
    watched[unknown] = watched[slops] = True
    runaway = np.zeros(objective.points.n_axes, int)
    lowest, highest = limits[0][axes], limits[1][axes]
    below, above = -np.inf, np.inf
    tolerance = 3e-3 if objective.has_jumps and len(axes) == 1 else 3e-4

    params, steps, stride = start.copy(), None, 1.0
    previous = np.zeros(len(axes))
    params[unknown] = np.clip(params[unknown], lowest, highest)
    for _ in range(_MAX_STEPS):
        # Loose, since the fit moves with the scale anyway, and each step's error is its square.
        fit = minimise(
            objective,
            params[None],
            free,
            maxiter=maxiter,
            watched=watched,
            steps=steps,
            tolerance=0.03,
        )
        params, steps, hessian = fit.params[0], fit.steps, fit.hessian[0]
        if not np.isfinite(fit.promise[0]):
            break
        inside = free & (params > objective.lower) & (params < objective.upper)
        moving = np.flatnonzero(inside[fit.index])
        scales, pulls = np.searchsorted(fit.index, unknown), np.searchsorted(fit.index, slops)
        # How the fit drifts with each log scale, by the implicit function theorem.
        drift = np.zeros((len(axes), layout.size))
        drift[:, fit.index[moving]] = -_solve(
            hessian[moving][:, moving], hessian[moving][:, scales], steps[0, moving]
        ).T
        drift[np.arange(len(axes)), unknown] = 1.0

        residual, jacobian = fit.gradient[0, pulls], hessian[pulls] @ drift[:, fit.index].T
        if imbalance is not None:
            nudged = np.maximum(params + _NUDGE * drift, objective.lower)
            values = imbalance(np.concatenate([params[None], nudged]))
            residual = np.concatenate([residual, values[0]])
            jacobian = np.concatenate([jacobian, (values[1:] - values[0]).T / _NUDGE])

        at, move = params[unknown], _newton_or_stride(jacobian, residual)
        size = np.abs(move).max(initial=0.0)
        rough = fit.promise[0] > 1e-6 and not objective.has_jumps
        if size < tolerance or above - below < tolerance:
            params = np.clip(
                params + (size < tolerance) * move @ drift, objective.lower, objective.upper
            )
            if not rough:
                return Root(params, True, runaway)
            continue
        stride = max(stride / 2, 0.1) if move @ previous < 0 else min(1.5 * stride, 1.5)
        target = np.clip(at + move * min(stride / size, 1.0), lowest, highest)
        if len(axes) == 1:
            if not rough or (size > 0.3 and fit.promise[0] < 1e-3):
                below, above = (below, at[0]) if residual[0] > 0 else (at[0], above)
            if not below < target[0] < above and target[0] != at[0]:
                target[0] = (below + above) / 2
        pinned = (target == at) & (np.abs(move) == size)
        if pinned.any() and not rough:
            runaway[axes] = np.sign(move) * pinned
            break
        previous = target - at
        guess = previous @ drift
        guess[free] /= max(np.abs(guess / (0.3 * objective.reach))[free].max(initial=0.0), 1.0)
        # Slop stays off zero if it was, because an errorless axis is singular there.
        params = np.clip(
            params + guess, np.where(inside, _floor(objective, params), -np.inf), objective.upper
        )
        params[unknown] = target
    return Root(params, False, runaway)


def _floor(objective: Objective, params: Array) -> Array:
    lower, slop = objective.lower.copy(), objective.layout.slop
    lower[slop] += 0.1 * (params[slop] - lower[slop]) * ~objective.points.has_errors
    return lower


def _solve(matrix: Array, right: Array, units: Array) -> Array:
    """Solve a Hessian's equations, in units that make it well conditioned unless it is singular."""
    scaled = matrix * units * units[:, None]
    return units[:, None] * np.linalg.lstsq(scaled, right * units[:, None], rcond=1e-9)[0]


def _newton_or_stride(jacobian: Array, residual: Array) -> Array:
    """Return Newton's step, or a long one towards the root where the equations bend back."""
    if not residual.any():
        return residual
    rows = np.abs(jacobian).max(axis=1) + 1e-300
    jacobian, residual = jacobian / rows[:, None], residual / rows
    if np.isfinite(jacobian).all() and np.linalg.det(jacobian) > 1e-12:
        return -np.linalg.solve(jacobian, residual)
    return -10 * np.sign(np.nan_to_num(residual))
