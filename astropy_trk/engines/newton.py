"""Bounded Newton minimisation of many starting vectors at once.

scipy's optimisers take one vector a call. Here one call of the objective serves every start
and every difference, which keeps tangents on one branch while they are differenced, and gives
the Hessian that the scale search needs to predict its next step.
"""

from dataclasses import dataclass

import numpy as np

from .._typing import Array
from ..likelihood.objective import Objective
from ..likelihood.surfaces import Curved
from .differences import Derivatives, differentiate

__all__ = ["Minima", "minimise"]

# The rise in -2 ln L that a difference step aims for: a thousandth of a standard deviation.
# Tangent points carry the noise of their own differences, and need more.
_FINE_RISE, _TANGENT_RISE, _COARSEST_RISE = 1e-6, 1e-4, 1e-2
_FRACTIONS = np.array([0.5, 0.2, 0.05, 0.005])
_DAMPINGS = np.array([1e-6, 1e-4, 1e-2, 1.0, 30.0, 1e3])


@dataclass
class Minima:
    """Where each of G starts ended. Derivatives are per unit of the parameters in ``index``."""

    index: Array
    params: Array
    value: Array
    gradient: Array
    hessian: Array
    steps: Array
    # The fall in -2 ln L that one more step promised. Infinite if the iterations ran out.
    promise: Array
    iterations: int = 0
    # Whether it rests against a region where the prior is zero, with the likelihood's Hessian.
    walled: bool = False

    def pick(self, row: int) -> "Minima":
        fields = (self.params, self.value, self.gradient, self.hessian, self.steps, self.promise)
        params, value, gradient, hessian, steps, promise = (f[row : row + 1] for f in fields)
        return Minima(self.index, params, value, gradient, hessian, steps, promise, self.iterations)

    def best(self) -> "Minima":
        # Ties go to the earlier start, so that rounding never decides between equals.
        return self.pick(int((self.value <= self.value.min() + 1e-6).argmax()))


def minimise(
    objective: Objective,
    starts: Array,
    free: Array,
    *,
    maxiter: int,
    watched: Array | None = None,
    steps: Array | None = None,
    widest: Array | None = None,
    tolerance: float = 1e-6,
) -> Minima:
    """Minimise over the parameters in the mask ``free``, from each of the (G, n) ``starts``.

    Derivatives are also returned for those in the mask ``watched``, which stay where they are.
    ``steps`` are difference steps to begin with, and ``widest`` a limit on each parameter's.
    """
    index = np.flatnonzero(free if watched is None else free | watched)
    count, size = len(starts), len(index)
    params = np.minimum(np.maximum(starts, objective.lower), objective.upper)
    if not size:
        empty = np.zeros((count, 0))
        return Minima(
            index, params, objective(params), empty, empty[..., None], empty, 0 * params[:, 0]
        )
    lower, upper, movable = objective.lower[index], objective.upper[index], free[index]
    reach, sizes = objective.reach[index], objective.sizes[index]
    rise = np.full(count, _FINE_RISE)
    if objective.has_jumps and isinstance(objective.surface, Curved):
        rise[:] = _TANGENT_RISE * max(objective.surface.rounding / 1e3, 1.0) ** 0.5
    widest = 0.1 * sizes if widest is None else np.minimum(0.1 * sizes, widest[index])
    if steps is None:
        steps = np.minimum(np.sqrt(rise[:, None] / objective.points.count) * sizes, widest)

    found = Minima(
        index,
        params.copy(),
        np.full(count, np.inf),
        np.zeros((count, size)),
        np.zeros((count, size, size)),
        np.zeros((count, size)),
        np.full(count, np.inf),
    )
    rows, stuck = np.arange(count), np.zeros(count, bool)
    now = differentiate(objective, params, index, steps)
    for found.iterations in range(1, maxiter + 1):
        # Rounding grows with the value itself, and so must everything that has to beat it.
        unit = np.maximum(1e-4 * np.abs(now.value), 1.0)
        target, at = rise * unit, params[:, index]
        broken = ~np.isfinite(now.hessian.sum(axis=(1, 2)) + now.value)
        if broken.any():
            now.gradient[broken], now.hessian[broken], target[broken] = 0.0, 0.0, 1.0
        room = (lower - at) / now.steps, (upper - at) / now.steps
        move = _newton_move(now.gradient, now.hessian, room, movable, target, rise)
        slope = now.gradient + (now.hessian @ move[:, :, None])[:, :, 0]
        promise = np.abs(0.5 * ((now.gradient + slope) * move).sum(axis=1)) / unit

        curvature = np.abs(now.hessian.diagonal(axis1=1, axis2=2)) + 1e-4 * target[:, None]
        steps = np.minimum(now.steps * np.sqrt(target[:, None] / curvature), widest)
        steps = np.maximum(steps, 1e-13 * np.abs(at))
        well_stepped = (np.abs(np.log(steps / now.steps)) < 2.5).all(axis=1)
        settled = (
            (promise < tolerance)
            & (well_stepped | (found.iterations > 8) | (tolerance > 0.01))
            & ~broken
        )
        done = settled | stuck | broken | (found.iterations == maxiter)

        move *= now.steps
        move /= np.maximum(np.abs(move / (reach + np.abs(at))).max(axis=1), 1.0)[:, None]
        trial = _moved(objective, params, index, move)
        if done.any():
            ended = rows[done]
            found.params[ended] = np.where(settled[:, None], trial, params)[done]
            found.value[ended] = (now.value - np.where(settled, promise * unit, 0.0))[done]
            found.gradient[ended] = (np.where(settled[:, None], slope, now.gradient) / now.steps)[
                done
            ]
            found.hessian[ended] = (now.hessian / now.steps[:, None] / now.steps[:, :, None])[done]
            found.steps[ended] = steps[done]
            found.promise[ended] = np.where((settled | stuck) & ~broken, promise, np.inf)[done]
            if done.all():
                break
            going = ~done
            rows, params, trial, move, steps, rise, target, unit = (
                a[going] for a in (rows, params, trial, move, steps, rise, target, unit)
            )
            now, room = Derivatives(*(a[going] for a in now)), (room[0][going], room[1][going])

        after = differentiate(objective, trial, index, steps)
        stuck = np.zeros(len(rows), bool)
        worse = np.flatnonzero(~(after.value <= now.value + 1e-10 * unit))
        if len(worse):
            before = Derivatives(*(a[worse] for a in now))
            moves = _cautious_moves(
                before, move[worse], (room[0][worse], room[1][worse]), movable, target[worse]
            )
            options = _moved(objective, params[worse, None].repeat(moves.shape[1], 1), index, moves)
            values = objective(options.reshape(-1, options.shape[-1])).reshape(moves.shape[:2])
            best = options[np.arange(len(worse)), values.argmin(axis=1)]
            gain = (before.value - values.min(axis=1)) / unit[worse]
            trial[worse] = np.where(gain[:, None] > 0, best, params[worse])
            # No progress means a jump, or noise that wider differences may see through.
            blocked = worse[gain < 0.1 * rise[worse]]
            stuck[blocked] = rise[blocked] >= (0 if objective.has_jumps else _COARSEST_RISE / 2)
            widened = blocked[~stuck[blocked]]
            rise[widened] *= 100
            steps[widened] *= 10
            for mine, again in zip(
                after, differentiate(objective, trial[worse], index, steps[worse])
            ):
                mine[worse] = again
        params, now = trial, after
    return found


def _moved(objective: Objective, params: Array, index: Array, move: Array) -> Array:
    """Return the moved vectors, exactly on any bound that they have all but reached."""
    lower, upper = objective.lower[index], objective.upper[index]
    at, slack = params[..., index] + move, 1e-9 * np.abs(move)
    moved = params.copy()
    moved[..., index] = np.where(
        at - slack <= lower, lower, np.where(at + slack >= upper, upper, at)
    )
    return moved


def _newton_move(
    gradient: Array,
    hessian: Array,
    room: tuple[Array, Array],
    movable: Array,
    target: Array,
    rise: Array,
    damping: Array | float = 0.0,
) -> Array:
    """Minimise the quadratic model within the bounds, holding each bound that is met."""
    below, above = room
    loose = movable & ~(((below >= 0) & (gradient > 0)) | ((above <= 0) & (gradient < 0)))
    move, slope, target = np.zeros(gradient.shape), gradient, target[:, None]
    for _ in range(gradient.shape[1]):
        values, vectors = np.linalg.eigh(hessian * (loose[:, None] & loose[:, :, None]))
        along = -((slope * loose)[:, None] @ vectors)[:, 0]
        along /= np.abs(values) + (1e-9 + damping) * target
        if (values[:, :1] < -1e-2 * target).any():
            # On a ridge the gradient may vanish, so step off it by a fair part of its width.
            least = 0.1 * np.sqrt(
                target / rise[:, None] / np.maximum(np.abs(values), 1e-2 * target)
            )
            ridge = (values < -1e-2 * target) & (np.abs(along) < least)
            along = np.where(ridge, np.copysign(least, along), along)
        more = (vectors @ along[:, :, None])[:, :, 0] * loose
        ahead = move + more
        if ((ahead >= below) & (ahead <= above)).all():
            return ahead
        fractions = np.where(more == 0, np.inf, (np.where(more < 0, below, above) - move) / more)
        fraction = np.clip(fractions.min(axis=1, keepdims=True), 0.0, 1.0)
        move = move + fraction * more
        loose = loose & (fractions > fraction) & (fraction < 1)
        slope = gradient + (hessian @ move[:, :, None])[:, :, 0]
    return move


def _cautious_moves(
    now: Derivatives, move: Array, room: tuple[Array, Array], movable: Array, target: Array
) -> Array:
    """Return (G, options, m) moves: parts of the failed one, then ever more damped ones."""
    gradient, hessian, below, above, target = (
        a.repeat(len(_DAMPINGS), axis=0) for a in (now.gradient, now.hessian, *room, target)
    )
    damping = np.tile(_DAMPINGS, len(move))[:, None]
    damped = _newton_move(
        gradient, hessian, (below, above), movable, target, target * np.inf, damping
    )
    damped = damped.reshape(len(move), len(_DAMPINGS), -1) * now.steps[:, None]
    return np.concatenate([move[:, None] * _FRACTIONS[:, None], damped], axis=1)
