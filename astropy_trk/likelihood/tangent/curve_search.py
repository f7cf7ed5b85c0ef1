"""The global search for each point's tangent on a curve.

A point can have several tangents only where the curve turns. So the curve is marked with knots,
each a small turn from the last, and every sign change of the distance's derivative between the
knots near a point is polished. The tangent of highest likelihood wins.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._typing import Array
from ..ellipse import Ellipse, Tangent
from .polish import Height, Polished, Targets, columns_of, local_parabola, polish

__all__ = ["Score", "curve_tangents"]

Score = Callable[[Tangent, Ellipse], Array]

# In radians. Between knots this close, a point's distance has at most one minimum.
_TURN_PER_KNOT = 0.2
# Each grid's size, and how many of its cells may turn sharply. A kink does so on every grid.
_GRIDS = ((256, 0), (1024, 0), (4096, 32), (16384, 32), (65536, 32))
# The most, in -2 ln L, by which a statistic's own term may favour a farther tangent.
_MAX_MARGIN = 30.0
# A first guess within this fraction of the ellipse's width of its point is on a level stretch.
_LEVEL = 0.02


class _Knots(NamedTuple):
    """The knots of K curves, end to end."""

    # The x at the ends of the grid's three even stretches, and the numbers of those nodes.
    seams: tuple[list[float], list[int]]
    # For each curve and grid node, how many knots come up to and including it.
    rank: Array
    x: Array
    height: Array
    slope: Array
    has_undefined_region: bool


def curve_tangents(
    height: Height, values: Array, coords: Array, ellipse: Ellipse, steps: Array, score: Score
) -> Tangent:
    """Return the (K, N) tangents."""
    shape = (values.shape[1], coords.shape[-1])
    x_variance, y_variance = ellipse.variance
    tilt = None
    if ellipse.cross:
        tilt = np.where(x_variance > 0, ellipse.cross[0, 1] / x_variance, 0.0)
        y_variance = y_variance - tilt * ellipse.cross[0, 1]
    targets = Targets(coords[0], coords[1], x_variance, y_variance, tilt).each(
        np.broadcast_to, shape
    )

    found = _search(height, values, targets, ellipse, steps[0], score)
    return Tangent(found.residual.reshape(shape), [found.slope.reshape(shape)])


def _search(
    height: Height, values: Array, targets: Targets, ellipse: Ellipse, step: float, score: Score
) -> Polished:
    """Return the best tangent of every point on every curve, flattened."""
    shape = targets.x.shape
    guess, reach = _window(height, values, targets, ellipse, step, score)
    low, high = targets.x - reach, targets.x + reach
    among = targets.x[0].min(), targets.x[0].max()
    flattest = np.fmin.reduce(targets.y_variance / targets.x_variance, axis=None, initial=1e12)
    aspect = max(np.sqrt(flattest), 0.01)
    knots = _place_knots(height, values, among, (low.min(), high.max()), aspect, step)

    flat = targets.each(np.ravel)
    owner, left, right, start, defined = _brackets(knots, flat, low, high)
    # With no turn in reach there is one minimum, and the whole window brackets it.
    guess, bracketed = guess.ravel(), np.bincount(owner, minlength=flat.x.size) > 0
    plain = np.flatnonzero(~bracketed)
    # A level stretch has no knots, so the tangent straight above or below a point may have none.
    slack = _LEVEL * np.sqrt(flat.x_variance)
    bracketed[owner[(left <= guess[owner]) & (guess[owner] <= right)]] = False
    level = np.flatnonzero(bracketed & (np.abs(guess - flat.x) < slack))
    owner = np.concatenate([owner, plain, level])
    left = np.concatenate([left, low.ravel()[plain], guess[level] - slack[level]])
    right = np.concatenate([right, high.ravel()[plain], guess[level] + slack[level]])
    start, defined = (np.concatenate([x, guess[plain], guess[level]]) for x in (start, defined))
    rows = owner // shape[1]
    unproven = np.arange(len(owner)) >= len(owner) - len(level)
    candidates = polish(
        height,
        columns_of(values, rows),
        flat.each(np.take, owner),
        (left, right),
        start,
        defined,
        unproven,
        step,
        knots.has_undefined_region,
    )
    candidates.residual[unproven & ~candidates.settled] = np.nan
    best = np.empty(flat.x.size, int)
    best[owner] = np.arange(len(owner))
    if len(owner) > flat.x.size:
        rivals = np.flatnonzero(np.bincount(owner)[owner] > 1)
        scores = score(
            Tangent(candidates.residual[rivals], [candidates.slope[rivals]]),
            ellipse.pick(shape, (rows[rivals], owner[rivals] % shape[1])),
        )
        rivals = rivals[np.lexsort((scores, owner[rivals]))]
        winners = rivals[np.diff(owner[rivals], prepend=-1) > 0]
        best[owner[winners]] = winners
    return Polished(*(field[best] for field in candidates))


def _window(
    height: Height, values: Array, targets: Targets, ellipse: Ellipse, step: float, score: Score
) -> tuple[Array, Array]:
    """Return a first guess at each tangent, and how far from the point the best one can be."""
    x, values = targets.x[0], values[:, :, None]
    level = height(values, [x])
    rise = targets.rise((height(values, [x + step]) - level) / step)
    variance = targets.y_variance + targets.x_variance * rise * rise
    guess = x + targets.x_variance * rise * (targets.y - level) / variance
    here = targets.squared_distance(x, level)
    there = targets.squared_distance(guess, height(values, [guess]))
    guess = np.where(there <= here, guess, x)

    # A farther tangent can win on the statistic's own term, by at most that term's range.
    natural = np.sqrt(targets.y_variance / targets.x_variance)
    flat, steep = (score(Tangent(np.zeros(1), [m * natural]), ellipse) for m in (0.0, 1e2))
    margin = np.fmin(np.abs(flat - steep), _MAX_MARGIN) + 0.5
    width = np.sqrt(targets.x_variance)
    farthest = np.where(width > 0, 10 * width + np.ptp(x), 0.0)
    reach = np.fmin(width * np.sqrt(np.fmin(here, there) + margin), np.fmin(farthest, 1e12))
    return np.clip(guess, x - reach, x + reach), reach


def _place_knots(
    height: Height,
    values: Array,
    among: tuple[float, float],
    limits: tuple[float, float],
    aspect: float,
    step: float,
) -> _Knots:
    """Mark each curve wherever it has turned a little, and where it stops being defined."""
    inner = among[0] - 100 * step, among[1] + 100 * step
    gaps = max(inner[0] - limits[0], 0.0), max(limits[1] - inner[1], 0.0)
    for size, tolerated in _GRIDS:
        # Even among the data. Beyond them it may be sparser, as an outlier can reach a long way.
        spacing = (inner[1] - inner[0]) / size
        below, above = (min(int(gap / spacing) + 1, size // 2) for gap in gaps)
        ends = [inner[0] - max(gaps[0], spacing), *inner, inner[1] + max(gaps[1], spacing)]
        numbers = [0, below, below + size, below + size + above]
        grid = np.interp(np.arange(numbers[-1] + 1), numbers, ends)
        slopes = np.diff(height(values[:, :, None], [grid])) / np.diff(grid)
        slopes[np.isinf(slopes)] = np.nan
        swing = np.fmax.reduce(slopes, axis=1) - np.fmin.reduce(slopes, axis=1)
        abrupt = np.abs(np.diff(slopes)) > 0.1 * swing[:, None] + 1e-3 * aspect
        if abrupt.sum(axis=1).max() <= tolerated:
            break

    undefined = np.isnan(slopes)
    # asinh bounds the turn as seen by every ellipse that is no flatter than `aspect`.
    turns = np.fmax(np.abs(np.diff(np.arcsinh(slopes / aspect))), 0.0)
    turns += undefined[:, 1:] != undefined[:, :-1]
    marked = np.zeros((values.shape[1], len(grid)), bool)
    marked[:, 1:-1] = np.diff(np.floor(np.cumsum(turns, axis=1) / _TURN_PER_KNOT), prepend=0) > 0
    # A sharp turn is fenced in, so that tangents on its two sides fall in different brackets.
    sharp = turns > _TURN_PER_KNOT
    marked[:, :-2] |= sharp
    marked[:, 2:] |= sharp
    marked[:, [0, -1]] = True

    rows, nodes = np.nonzero(marked)
    has_undefined_region = bool(undefined.any())
    level, slope, *_ = local_parabola(
        height, columns_of(values, rows), grid[nodes], step, has_undefined_region
    )
    return _Knots(
        (ends, numbers),
        marked.cumsum().reshape(marked.shape),
        grid[nodes],
        level,
        slope,
        has_undefined_region,
    )


def _brackets(knots: _Knots, targets: Targets, low: Array, high: Array) -> tuple[Array, ...]:
    """Return each bracketed minimum's point, two ends, starting x, and an x that is defined."""
    curves = np.arange(len(low))[:, None]
    last = knots.rank.shape[1] - 2
    before, after = (
        np.minimum(np.interp(end, *knots.seams).astype(int), last) for end in (low, high)
    )
    # From the last knot before the window to the first one after it.
    first = knots.rank[curves, before].ravel() - 1
    counts = knots.rank[curves, after].ravel() - first + 1
    counts[(counts <= 2) | (targets.x_variance == 0)] = 0
    owner = np.repeat(np.arange(len(first)), counts)
    knot = np.arange(len(owner)) + np.repeat(first - (counts.cumsum() - counts), counts)

    near = targets.each(np.repeat, counts)
    x = knots.x.take(knot)
    pull = near.pull(x, near.gap(x, knots.height.take(knot)), near.rise(knots.slope.take(knot)))
    at = np.flatnonzero(~((pull[:-1] >= 0) | (pull[1:] < 0)))
    known = ~np.isnan(pull[np.array([at, at + 1])])
    proper = (owner[at] == owner[at + 1]) & known.any(axis=0)
    at, known = at[proper], known[:, proper]
    left, right = x[at], x[at + 1]
    defined = np.where(known[0], left, right)
    secant = left + (right - left) * pull[at] / (pull[at] - pull[at + 1])
    return owner[at], left, right, np.where(np.isfinite(secant), secant, defined), defined
