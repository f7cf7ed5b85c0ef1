"""Refine bracketed tangent points on a curve, all at once, with safeguarded Newton steps."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._typing import Array

__all__ = ["Height", "Polished", "Targets", "differentiate", "polish", "smallest_step"]

Height = Callable[[Array, Sequence[Array]], Array]

_MAX_ITERATIONS = 80


class Targets(NamedTuple):
    """Points and their ellipses. A correlation is a shear, of slope ``tilt``, in y."""

    x: Array
    y: Array
    x_variance: Array
    y_variance: Array
    tilt: Array

    def gap(self, x: Array, height: Array) -> Array:
        """Return the curve's height above the ellipse's sheared axis."""
        return height - self.y - self.tilt * (x - self.x)

    def squared_distance(self, x: Array, height: Array) -> Array:
        return (x - self.x) ** 2 / self.x_variance + self.gap(x, height) ** 2 / self.y_variance

    def pull(self, x: Array, gap: Array, slope: Array) -> Array:
        """Return the derivative of the squared distance, up to a positive factor."""
        return self.y_variance * (x - self.x) + self.x_variance * gap * (slope - self.tilt)


class Polished(NamedTuple):
    x: Array
    residual: Array
    slope: Array
    # The minimum's curvature, relative to a straight line's. It vanishes with the minimum.
    firmness: Array


def smallest_step(extent: Array) -> Array:
    """Return the difference step that balances rounding against truncation, per input."""
    span = np.ptp(extent, axis=-1)
    return 5e-7 * span * np.cbrt(1 + np.abs(extent).max(axis=-1) / span)


def differentiate(
    height: Height, values: Array, x: Array, step: Array | float, ragged: bool
) -> tuple[Array, Array, Array, Array]:
    """Return the height, slope and second derivative at x, and the step used.

    A ``ragged`` curve is undefined somewhere, most often from zero down, so the step shrinks there.
    """
    if ragged:
        step = np.minimum(step, 1e-4 * np.abs(x) + 1e-9 * step)
    step = (x + step) - x
    left, middle, right = height(values[:, None], [np.stack([x - step, x, x + step])])
    return middle, (right - left) / (2 * step), (right + left - 2 * middle) / (step * step), step


def polish(
    height: Height,
    values: Array,
    targets: Targets,
    bracket: tuple[Array, Array],
    start: Array,
    defined: Array,
    least_step: float,
    ragged: bool,
) -> Polished:
    """Find the closest approach within each bracket. All arrays are flat, and ``values`` is (p, M).

    ``defined`` is an x in each bracket to retreat towards from where the curve is NaN.
    """
    found = np.full((4, len(start)), np.nan)
    index, x, (low, high) = np.arange(len(start)), start, bracket
    steps = np.maximum(1e-4 * np.sqrt(targets.x_variance), least_step)
    last_move = 2 * (high - low)
    for iteration in range(_MAX_ITERATIONS):
        level, slope, bend, step = differentiate(height, values, x, steps, ragged)
        gap, rise = targets.gap(x, level), slope - targets.tilt
        pull = targets.pull(x, gap, slope)
        straight = targets.y_variance + targets.x_variance * rise * rise
        stiffness = straight + targets.x_variance * gap * bend
        move = -pull / stiffness
        # The second test keeps going at a kink, where the slope swings within one step.
        settled = (np.abs(move) <= step) & (stiffness > 0)
        settled &= (bend * move) ** 2 * targets.x_variance <= 1e-8 * straight

        undefined = np.isnan(pull)
        beyond = np.where(undefined, x > defined, pull > 0)
        low, high = np.where(beyond, low, x), np.where(beyond, x, high)
        cornered = ~settled & ((high - low <= 1e-3 * step) | (iteration == _MAX_ITERATIONS - 1))
        done = settled | cornered
        # An end of the curve may be approached from its undefined side: keep the last sighting.
        keep = np.flatnonzero(done | ~undefined if ragged else done)
        if len(keep):
            shift = np.where(settled, move, 0.0)
            at, level = x + shift, level + shift * (slope + 0.5 * bend * shift)
            slope = slope + bend * shift
            if ragged or cornered.any():
                # At a corner or an end the tangent is the ellipse's own, unless x was pinned.
                own = targets.tilt - targets.y_variance * (x - targets.x) / (
                    targets.x_variance * gap
                )
                slope = np.where(settled | (last_move == 0) | ~np.isfinite(own), slope, own)
                slope = np.where((targets.x_variance == 0) & ~np.isfinite(slope), 0.0, slope)
            residual = targets.y - level - slope * (targets.x - at)
            keep = keep[~np.isnan(residual[keep])]
            found[:, index[keep]] = np.stack([at, residual, slope, stiffness / straight])[:, keep]
        if done.all():
            break

        trial = x + move
        newton = (trial > low) & (trial < high) & (np.abs(move) < 0.7 * last_move)
        trial = np.where(newton, trial, 0.5 * (low + high))
        x, last_move = trial, np.abs(trial - x)
        if done.any():
            going = np.flatnonzero(~done)
            index, x, low, high, last_move, steps, defined = (
                array[going] for array in (index, x, low, high, last_move, steps, defined)
            )
            targets, values = Targets(*(array[going] for array in targets)), values[:, going]
    return Polished(*found)
