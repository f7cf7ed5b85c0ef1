"""TRK's scales on an ordinary line or plane, by Newton's method on all the equations at once.

From a good start this needs a few evaluations, and takes any number of fits on a leading axis. It
has no safeguards, so it says which roots are sound, and `solve_scales` searches for the rest.
"""

from collections.abc import Callable

import numpy as np

from ..._typing import Array
from ...optimize.objective import Objective
from ..base import Likelihood
from ..posterior import Posterior
from .starts import may_be_multimodal, round_scales

__all__ = ["direct_extremes", "direct_optimum", "is_ordinary", "midway"]

_MAX_STEPS = 8
# The last step, which is still taken: in a log scale, and as the change that it makes in -2 ln L.
_CLOSE, _SETTLED = 1.5e-3, 1e-4
# The longest step: in a log scale, and as a share of a slop or of a large move of the curve.
_STRIDE, _SHRINK, _MOVE = 0.7, 0.7, 0.3
# A log scale this far from the one that makes the ellipses round may be running off.
_FAR = 3.0
_NUDGE = 1e-6


def is_ordinary(posterior: Posterior) -> bool:
    """Whether it is a free line or plane with one maximum, and error bars where it has slop."""
    likelihood, problem = posterior.likelihood, posterior.likelihood.problem
    return bool(
        likelihood.relation.is_free_plane
        and likelihood.parameters["curve"].stop == problem.points.n_axes
        and not (posterior.prior or problem.ranges or "tails" in likelihood.parameters)
        and (problem.points.has_errors == problem.uncertain).all()
        and posterior.free[likelihood.parameters["curve"]].all()
        and not may_be_multimodal(problem)
    )


def direct_extremes(
    objective: Objective, likelihood: Likelihood, starts: Array, axes: Array
) -> tuple[Array, Array]:
    """Return the extreme fit of each start's own axis, and which were found.

    In all of them no slop is pulled either way. They differ in which one is free to be positive.
    """
    curve, slops, scales = _places(likelihood)
    unknown = np.tile(np.concatenate([curve, [0], scales]), (len(starts), 1))
    unknown[:, len(curve)] = likelihood.parameters["slop"].start + axes
    return _newton(objective, likelihood, starts, unknown, None)


def direct_optimum(
    objective: Objective,
    likelihood: Likelihood,
    starts: Array,
    imbalance: Callable[[Array, Array], Array],
) -> tuple[Array, Array]:
    """Return the fits with slop on two axes, where ``imbalance(params, rows)`` vanishes."""
    unknown = np.tile(np.concatenate(_places(likelihood)), (len(starts), 1))
    return _newton(objective, likelihood, starts, unknown, imbalance)


def midway(likelihood: Likelihood, fits: Array, start: Array) -> Array:
    """Give a start the scales that suit it, given the (..., fits, n) extreme fits about it."""
    scale = likelihood.parameters["scale"]
    # Unequal error bars shift every fit's scales from the round ones by a similar amount.
    offsets = fits[..., scale] - round_scales(likelihood, fits)
    start[..., scale] = round_scales(likelihood, start) + offsets.mean(axis=-2)
    return start


def _places(likelihood: Likelihood) -> tuple[Array, Array, Array]:
    """Return where a vector has the curve, the slops, and all the scales but the first."""
    parameters, axes = likelihood.parameters, np.flatnonzero(likelihood.problem.uncertain)
    curve = np.arange(parameters["curve"].stop)
    return curve, parameters["slop"].start + axes, parameters["scale"].start + axes[1:]


def _newton(
    objective: Objective,
    likelihood: Likelihood,
    starts: Array,
    unknown: Array,
    imbalance: Callable[[Array, Array], Array] | None,
) -> tuple[Array, Array]:
    """Move each row's ``unknown`` places until the gradient by the curve and the slops vanishes."""
    curve, slops, scales = _places(likelihood)
    index = np.concatenate([curve, slops, scales])
    count, fitted = len(curve) + len(slops), unknown.shape[1] - len(scales)
    params, found, rows = starts.copy(), np.zeros(len(starts), bool), np.arange(len(starts))
    columns, floor = np.searchsorted(index, unknown), objective.lower[unknown]
    reach = np.where(unknown < len(curve), _MOVE * objective.max_step[unknown], _STRIDE)
    for _ in range(_MAX_STEPS):
        at, own, each = params[rows], columns[rows], np.arange(len(rows))[:, None]
        _, gradient, hessian = objective.derivatives(at, index)
        residual, jacobian = gradient[:, :count], hessian[each, own, :count].swapaxes(1, 2)
        if imbalance is not None:
            moves = np.vstack([0 * at[0], _NUDGE * np.eye(at.shape[1])[index]])
            nudged = (at[:, None] + moves).reshape(-1, at.shape[1])
            values = imbalance(nudged, rows.repeat(len(moves))).reshape(len(rows), -1)
            slopes = (values[:, None, 1:] - values[:, None, :1]) / _NUDGE
            residual, jacobian = np.hstack([residual, values[:, :1]]), np.hstack([jacobian, slopes])
        is_usable = np.abs(np.linalg.det(jacobian)) > 0
        jacobian[~is_usable] = np.eye(jacobian.shape[1])
        step = -np.linalg.solve(jacobian, residual[..., None])[..., 0]
        place = rows[:, None], unknown[rows]
        room = np.where(step < 0, _SHRINK * (params[place] - floor[rows]), np.inf)
        room[:, : len(curve)], room[:, fitted:] = reach[0, : len(curve)], _STRIDE
        excess = np.maximum(np.abs(step / room).max(axis=1), 1.0)
        params[place] += step / excess[:, None]
        bend = hessian[each[..., None], own[:, :fitted, None], own[:, None, :fitted]]
        gain = np.abs(step[:, None, :fitted] @ bend @ step[:, :fitted, None])[:, 0, 0]
        is_close = (gain < _SETTLED * _rows(likelihood)) & (np.abs(step[:, fitted:]) < _CLOSE).all(
            axis=1
        )
        is_close &= is_usable & (excess == 1)
        if is_close.any():
            found[rows[is_close]] = np.linalg.eigvalsh(bend[is_close])[:, 0] > 0
        if not len(rows := rows[is_usable & ~is_close & (excess < np.inf)]):
            break
    offsets = params[:, likelihood.parameters["scale"]] - round_scales(likelihood, params)
    is_near = np.ptp(offsets[:, likelihood.problem.uncertain], axis=1) < _FAR
    return params, found & is_near & (
        (params >= objective.lower) & (params <= objective.upper)
    ).all(axis=1)


def _rows(likelihood: Likelihood) -> float:
    """A step leaves an error of its square over the number of rows, in standard deviations."""
    return float(np.sqrt(likelihood.points.count))
