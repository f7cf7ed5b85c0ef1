"""Refine bracketed tangent points on a curve, all at once, with safeguarded Newton steps."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._differences import STEP
from ..._typing import Array

__all__ = ["Height", "Polished", "Targets", "columns_of", "local_parabola", "polish"]

Height = Callable[[Array, Sequence[Array]], Array]

_MAX_ITERATIONS = 80
# A last move along the local parabola is trusted for this many difference steps, and while the
# squared turn of the tangent is this small.
_TRUSTED, _SETTLED_SWING = 3.0, 1e-7


class Targets(NamedTuple):
    """Points and their ellipses. A correlation is a shear, of slope ``tilt``, in y."""

    x: Array
    y: Array
    x_variance: Array
    y_variance: Array
    tilt: Array | None

    def each(self, function: Callable[..., Array], *arguments: Any) -> "Targets":
        """Apply a function to every field that is present."""
        return Targets._make(None if f is None else function(f, *arguments) for f in self)

    def gap(self, x: Array, height: Array) -> Array:
        """Return the curve's height above the ellipse's sheared axis."""
        return height - self.y if self.tilt is None else height - self.y - self.tilt * (x - self.x)

    def rise(self, slope: Array) -> Array:
        """Return the curve's slope relative to that axis."""
        return slope if self.tilt is None else slope - self.tilt

    def squared_distance(self, x: Array, height: Array) -> Array:
        return (x - self.x) ** 2 / self.x_variance + self.gap(x, height) ** 2 / self.y_variance

    def pull(self, x: Array, gap: Array, rise: Array) -> Array:
        """Return the derivative of the squared distance, up to a positive factor."""
        pull = gap * rise
        pull *= self.x_variance
        pull += self.y_variance * (x - self.x)
        return pull


class Polished(NamedTuple):
    residual: Array
    slope: Array
    # False at a corner or an end of the curve, where Newton's method cannot converge.
    settled: Array


def columns_of(values: Array, index: Array) -> Array:
    """Return the (p, M) coefficients at ``index``. One vector is left to broadcast."""
    return values if values.shape[1] == 1 else values.take(index, axis=1)


def local_parabola(
    height: Height, values: Array, x: Array, step: Array | float, has_undefined_region: bool
) -> tuple[Array, Array, Array, Array]:
    """Return the height, slope and second derivative at x, and the step used.

    A curve is most often undefined from zero down, so the step may shrink there.
    """
    if has_undefined_region:
        step = np.minimum(step, STEP * np.abs(x) + 1e-9 * step)
    step = (x + step) - x
    left, middle, right = height(values[:, None], [np.array([x - step, x, x + step])])
    return middle, (right - left) / (2 * step), (right + left - 2 * middle) / (step * step), step


class _Step(NamedTuple):
    """The curve at some x, and Newton's move from there."""

    x: Array
    level: Array
    slope: Array
    bend: Array
    width: Array
    gap: Array
    pull: Array
    move: Array
    # The distance's curvature, relative to that for a straight line.
    relative_curvature: Array
    # The squared angle by which the move turns the tangent, which is never small at a kink.
    swing: Array

    @classmethod
    def at(
        cls,
        height: Height,
        values: Array,
        targets: Targets,
        x: Array,
        steps: Array,
        has_undefined_region: bool,
    ) -> "_Step":
        level, slope, bend, width = local_parabola(height, values, x, steps, has_undefined_region)
        gap, rise = targets.gap(x, level), targets.rise(slope)
        pull = targets.pull(x, gap, rise)
        straight = targets.x_variance * rise * rise + targets.y_variance
        stiffness = targets.x_variance * gap * bend + straight
        move = -pull / stiffness
        swing = (bend * move) ** 2 * targets.x_variance / straight
        return cls(x, level, slope, bend, width, gap, pull, move, stiffness / straight, swing)

    def tangent(self, targets: Targets, shift: Array) -> tuple[Array, Array]:
        """Return the residual and slope after a small shift along the local parabola."""
        turn = self.bend * shift
        slope = self.slope + turn
        return targets.y - self.level - slope * (targets.x - self.x) + 0.5 * turn * shift, slope


def polish(
    height: Height,
    values: Array,
    targets: Targets,
    bracket: tuple[Array, Array],
    start: Array,
    defined: Array,
    unproven: Array,
    least_step: float,
    has_undefined_region: bool,
) -> Polished:
    """Find the closest approach within each bracket. All arrays are flat, and ``values`` is (p, M).

    ``defined`` is an x in each bracket to retreat towards from where the curve is NaN. A bracket
    that is ``unproven`` may hold no minimum, so it is given up if Newton's step points out of it.
    """
    found = Polished(np.nan * start, np.nan * start, np.zeros(len(start), bool))
    index, x, (low, high) = np.arange(len(start)), start, bracket
    steps, last_move = np.maximum(STEP * np.sqrt(targets.x_variance), least_step), 2 * (high - low)
    for iteration in range(_MAX_ITERATIONS):
        step = _Step.at(height, values, targets, x, steps, has_undefined_region)
        length = np.abs(step.move)
        settled = (
            (length <= _TRUSTED * step.width)
            & (step.relative_curvature > 0)
            & (step.swing < _SETTLED_SWING)
        )
        beyond, undefined = step.pull > 0, np.isnan(step.pull)
        if undefined.any():
            beyond |= undefined & (x > defined)
        low, high = np.where(beyond, low, x), np.where(beyond, x, high)
        done = settled | (high - low <= 1e-3 * step.width) | (iteration == _MAX_ITERATIONS - 1)
        trial = x + step.move
        done |= unproven & ((trial < low) | (trial > high))
        # An end of the curve may be approached from its undefined side: keep the last sighting.
        keep = np.flatnonzero(done | ~undefined if has_undefined_region else done)
        if len(keep):
            ended, part = (
                _Step._make(f.take(keep) for f in step),
                targets.each(np.ndarray.take, keep),
            )
            fields = _conclude(ended, part, settled.take(keep))
            sound = slice(None) if not has_undefined_region else ~np.isnan(fields.residual)
            places = index.take(keep)[sound]
            for column, field in zip(found, fields):
                column[places] = field[sound]
        going = np.flatnonzero(~done)
        if not len(going):
            break

        newton = (trial > low) & (trial < high) & (length < 0.7 * last_move)
        trial = np.where(newton, trial, 0.5 * (low + high))
        x, last_move = trial, np.abs(trial - x)
        if len(going) < len(x):
            index, x, low, high, last_move, steps, defined, unproven = (
                a.take(going) for a in (index, x, low, high, last_move, steps, defined, unproven)
            )
            targets, values = targets.each(np.ndarray.take, going), columns_of(values, going)
    return found


def _conclude(step: _Step, targets: Targets, settled: Array) -> Polished:
    """Return the tangents. At a corner or an end, which never settles, it is the ellipse's own."""
    if settled.all():
        return Polished(*step.tangent(targets, step.move), settled)
    own = -targets.y_variance * (step.x - targets.x) / (targets.x_variance * step.gap)
    own = own if targets.tilt is None else own + targets.tilt
    slope = np.where(settled | ~np.isfinite(own), step.slope, own)
    slope[(targets.x_variance == 0) & ~np.isfinite(slope)] = 0.0
    shift, bend = (np.where(settled, field, 0.0) for field in (step.move, step.bend))
    residual, slope = step._replace(slope=slope, bend=bend).tangent(targets, shift)
    return Polished(residual, slope, settled)
