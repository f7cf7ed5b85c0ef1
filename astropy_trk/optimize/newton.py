"""Bounded Newton minimisation of many starting vectors at once, damped as by Marquardt (1963).

scipy's optimisers take one vector a call. Here one call of the objective serves every start, and
the Hessian is kept, since TRK's scale search predicts its steps from it.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._differences import Derivatives
from .._typing import Array
from .objective import Objective
from .sparsity import LARGE, diagonalise

__all__ = ["CLOSE_ENOUGH", "Minima", "minimise"]

# A predicted fall in -2 ln L below this is a few hundredths of a standard deviation.
CLOSE_ENOUGH = 1e-3
# Values that differ by less than this are equal, so that rounding never chooses between minima.
_TIE = 1e-6
# The rounding in a sum of many terms, as a fraction of it.
_ROUNDING = 1e-13
# A step that fails, though it expected to gain less than this, has met a jump or a wall.
# With a far finer tolerance it may only have left a curved valley, and is tried again, shorter.
_BLOCKED = 1e-5
# With the Hessian scaled to a unit diagonal: a curvature that counts as none, and as a ridge.
_FLAT, _RIDGE = 1e-13, -1e-2
# A fit that takes this many iterations is slow, and a step that changes it by less is short.
_SLOW, _SHORT = 4, 3.0
# The least curvature over a parameter's max_step, which keeps a dead one from being scaled up.
_DEAD = 1e-12
# A ceiling is out of reach if a whole step would close less than this share of the gap to it.
_OUT_OF_REACH = 0.1


@dataclass
class Minima:
    """Where each of G starts ended, with derivatives by the parameters in ``index``."""

    index: Array
    params: Array
    value: Array
    gradient: Array
    hessian: Array
    # The fall in -2 ln L that one more step expected. Infinite if the iterations ran out.
    predicted_decrease: Array
    iterations: int = 0
    # Whether it rests against a region where the prior is zero, with the likelihood's Hessian.
    at_prior_edge: bool = False

    def take(self, rows: Array | slice) -> "Minima":
        names = ("params", "value", "gradient", "hessian", "predicted_decrease")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def pick(self, row: int) -> "Minima":
        return self if len(self.value) == 1 else self.take(slice(row, row + 1))

    def best(self) -> "Minima":
        """Return the lowest, or of several that tie, the first."""
        return self.pick(int((self.value <= self.value.min() + _TIE).argmax()))


def minimise(
    objective: Objective,
    starts: Array,
    free: Array,
    *,
    maxiter: int,
    watched: Array | None = None,
    tolerance: float = 1e-6,
    ceiling: float = np.inf,
) -> Minima:
    """Minimise over the parameters in the mask ``free``, from each of the (G, n) ``starts``.

    Derivatives are also returned for those in the mask ``watched``, which stay where they are.
    A start stops once it expects to gain less than ``tolerance``, and takes that last step.
    So does one that expects to gain only a small part of its height above ``ceiling``.
    """
    index = np.flatnonzero(free if watched is None else free | watched)
    params = np.minimum(np.maximum(starts, objective.lower), objective.upper)
    count = len(params)
    if not len(index):
        empty = np.zeros((count, 0))
        return Minima(index, params, objective(params), empty, empty[..., None], np.zeros(count))
    lower, upper, movable = objective.lower[index], objective.upper[index], free[index]
    max_step, least_noise = objective.max_step[index], objective.noise
    now, least_curvature = objective.derivatives(params, index), _DEAD / max_step**2
    value, gradient, hessian = (part.copy() for part in now)
    found = Minima(index, params.copy(), value, gradient, hessian, np.zeros(count))
    rows, damping, blocked = np.arange(count), np.zeros(count), np.zeros(count, bool)
    previous, missing = np.full(count, np.inf), np.zeros(now.hessian.shape)

    for found.iterations in range(1, maxiter + 1):
        at, hessian = params[:, index], now.hessian + missing
        broken = ~np.isfinite(hessian.sum(axis=(1, 2)) + now.gradient.sum(axis=1) + now.value)
        if broken.any():
            now.gradient[broken], hessian[broken] = 0.0, 0.0
        unit = (np.abs(hessian.diagonal(axis1=1, axis2=2)) + least_curvature) ** -0.5
        gradient, room = now.gradient * unit, ((lower - at) / unit, (upper - at) / unit)
        hessian *= unit[:, None] * unit[:, :, None]
        move, slope, decrease = _newton_step(gradient, hessian, room, movable, 0.0)
        # Once it is within the noise, a fit that has stopped closing in will get no closer.
        noise = least_noise + _ROUNDING * np.abs(now.value)
        stalled = (decrease < noise) & (decrease > previous / 2)
        enough = np.fmax(tolerance, _OUT_OF_REACH * (now.value - ceiling))
        settled = ((decrease < enough) | stalled) & ~broken
        done, expected = settled | blocked | broken | (found.iterations == maxiter), decrease
        if is_damped := damping.any():
            move, _, expected = _newton_step(gradient, hessian, room, movable, damping * ~settled)
        step = move * unit
        excess = np.maximum(np.abs(step / (max_step + np.abs(at))).max(axis=1), 1.0)
        trial = params.copy()
        trial[:, index] = _moved(at, step / excess[:, None], lower, upper)
        if done.any():
            # A flat direction's last step can be long, and cannot be trusted unseen.
            last, ended = settled & (excess == 1), rows[done]
            found.params[ended] = np.where(last[:, None], trial, params)[done]
            found.value[ended] = (now.value - decrease * last)[done]
            found.gradient[ended] = np.where(last[:, None], slope / unit, now.gradient)[done]
            found.hessian[ended] = now.hessian[done]
            left = np.where((settled | blocked) & ~broken, decrease * ~stalled, np.inf)
            found.predicted_decrease[ended] = left[done]
            if done.all():
                break
            going = ~done
            rows, params, trial, move, unit = (a[going] for a in (rows, params, trial, move, unit))
            decrease, expected, excess = decrease[going], expected[going], excess[going]
            damping, noise, missing = damping[going], noise[going], missing[going]
            now = Derivatives(*(part[going] for part in now))

        after = objective.derivatives(trial, index)
        if found.iterations >= _SLOW:
            learnt = _secant(missing, (trial - params)[:, index], unit, now, after)
            if len(index) > LARGE:
                learnt *= after.hessian != 0
            missing = np.where((expected > noise)[:, None, None], learnt, missing)
        worse = ~(after.value <= now.value + noise)
        previous, blocked = decrease, worse & (expected < min(_BLOCKED, 1e3 * tolerance))
        if is_damped or worse.any():
            # This much damping halves the step, and an overshoot gains less than was expected.
            halving = 2 * expected / (move * move).sum(axis=1) * excess
            poor = now.value - after.value < 0.25 * expected / excess - noise
            damping = np.where(worse, 2 * (damping + halving), np.where(poor, damping, damping / 5))
            trial[worse] = params[worse]
            for new, old in zip(after, now):
                new[worse] = old[worse]
        params, now = trial, after
    return found


def _secant(missing: Array, step: Array, unit: Array, old: Derivatives, new: Derivatives) -> Array:
    """Learn from a short step what a Gauss-Newton Hessian lacks, as Dennis, Gay & Welsch (1981) do.

    An exact Hessian lacks nothing, and one that is forgotten after a long step does no harm.
    """
    change, scaled = new.gradient - old.gradient, step / unit
    error = change - (((old.hessian + new.hessian) / 2 + missing) @ step[:, :, None])[:, :, 0]
    dual = scaled / unit / (scaled * scaled).sum(axis=1, keepdims=True)
    error -= 0.5 * dual * (error * step).sum(axis=1, keepdims=True)
    update = error[:, :, None] * dual[:, None]
    is_short = np.abs(new.value - old.value) + np.abs((old.gradient * step).sum(axis=1)) < _SHORT
    missing = missing + update + update.swapaxes(1, 2)
    return np.where((is_short & np.isfinite(missing.sum(axis=(1, 2))))[:, None, None], missing, 0.0)


def _moved(at: Array, step: Array, lower: Array, upper: Array) -> Array:
    """Return the moved values, exactly on any bound that they have all but reached."""
    at, slack = at + step, 1e-9 * np.abs(step)
    return np.where(at - slack <= lower, lower, np.where(at + slack >= upper, upper, at))


def _newton_step(
    gradient: Array,
    hessian: Array,
    room: tuple[Array, Array],
    movable: Array,
    damping: Array | float,
) -> tuple[Array, Array, Array]:
    """Minimise the quadratic model within the bounds, holding each bound that is met.

    Returns the step, the gradient after it, and the fall that the model predicts.
    """
    below, above = room
    loose = movable & ~(((below >= 0) & (gradient > 0)) | ((above <= 0) & (gradient < 0)))
    move, slope, damping = np.zeros(gradient.shape), gradient, np.reshape(damping, (-1, 1))
    for _ in range(gradient.shape[1]):
        values, vectors = diagonalise(hessian * (loose[:, None] & loose[:, :, None]))
        along = -((slope * loose)[:, None] @ vectors)[:, 0]
        along /= np.abs(values) + (_FLAT + damping)
        if values.min() < _RIDGE:
            # On a ridge the gradient may vanish, so step off it by a fair part of its width.
            least = 0.1 * np.sqrt(np.abs(values)) / (np.abs(values) + damping)
            ridge = (values < _RIDGE) & (np.abs(along) < least)
            along = np.where(ridge, np.copysign(least, along), along)
        more = (vectors @ along[:, :, None])[:, :, 0] * loose
        ahead = move + more
        if inside := ((ahead >= below) & (ahead <= above)).all():
            move = ahead
        elif gradient.shape[1] > LARGE:
            # Hundreds of groups may each meet a bound, so all are held at once.
            move = np.clip(ahead, below, above)
            loose = loose & (move == ahead)
        else:
            fractions = np.where(
                more == 0, np.inf, (np.where(more < 0, below, above) - move) / more
            )
            fraction = np.clip(fractions.min(axis=1, keepdims=True), 0.0, 1.0)
            move = move + fraction * more
            loose = loose & (fractions > fraction) & (fraction < 1)
        slope = gradient + (hessian @ move[:, :, None])[:, :, 0]
        if inside:
            break
    return move, slope, np.abs(0.5 * ((gradient + slope) * move).sum(axis=1))
