"""Nodes for many integrals at once, each of exp(-(rest + misfit**2) / 2) along a line.

``rest`` changes slowly. ``misfit`` follows the curve, so the integrand has a peak, however narrow,
wherever it crosses zero. The trapezoid rule closes in on the stretches that matter, and converges
exponentially. What it cannot resolve, such as a kink, a heavy tail or the edge of a model's
domain, is cut into ever smaller Gauss-Lobatto panels.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from ..._typing import Array

__all__ = ["EVEN_NODES", "Nodes", "Windows", "place_nodes", "relative_density"]

# Maps (nodes, S) positions, and the indices of their S lines, to the rest and the misfit.
Integrand = Callable[[Array, Array], tuple[Array, Array]]

# Every stretch of nodes is returned in segments of this many. The trapezoid rule starts with
# two, and tries four on a stretch that it can neither resolve nor shorten.
_SEGMENT = 12
EVEN_NODES = 2 * _SEGMENT
# Rises in -2 ln(integrand): beyond which nothing is left to count, even in the fourth moment that
# a Hessian needs; and which the ends of a window must reach for it to hold the whole integral.
_NEGLIGIBLE, _ENCLOSED = 46.0, 26.0
# A peak may hide in a cell where the squared misfit can dip this far below that at both ends.
_HIDDEN = 4.0
# The ripple near the Nyquist frequency, and a panel's last Legendre coefficients, that are allowed
# as a share of the integral. On a smooth integrand the error is less than the square of either.
_RIPPLE, _LAST_COEFFICIENTS = 3e-3, 5e-6
# At a kink the gradient converges more slowly than the integral, so a panel's error counts for this
# many times more on a sharp feature.
_KINK = 1000.0
# A pass of the trapezoid rule must leave less than this share of its stretch to earn another.
_PASSES, _SHRUNK = 4, 0.75
_CUTS, _DEPTH = 3, 26
_FEWEST_FIRST_PANELS, _MOST_FIRST_PANELS = 4, 48
# The widths of a sharp feature that one panel resolves.
_PANEL = 6.0
_HUGE = 1e300


class Windows(NamedTuple):
    """Where to look, on each of L lines."""

    centre: Array
    half_width: Array
    # How far from the centre the integrand might matter, if the window proves too narrow.
    reach: Array
    # The width of the sharpest feature that the window's first nodes could miss, or infinity.
    finest: Array
    # Whether the window allows for the misfit too, as it can on a straight relation.
    is_tight: bool
    # The (2, L) ends of the part of each window that holds its sharp features, if that is known.
    sharp: Array | None = None


class Nodes(NamedTuple):
    """S segments. Each integral is the sum of weight * exp(-exponent / 2) over its own."""

    line: Array
    position: Array
    weight: Array
    exponent: Array


class _Rule(NamedTuple):
    nodes: Array
    weights: Array
    # Rows that give each node's distance from its neighbours' chord, and that probe for error.
    bulges: Array
    probes: Array


@cache
def _rule(size: int) -> _Rule:
    """Return the Gauss-Lobatto rule of one segment, or a longer trapezoid rule, on [0, 1]."""
    if size > _SEGMENT:
        nodes, weights = np.linspace(0, 1, size), np.full(size, 1 / (size - 1))
        # Several frequencies, since the ripples of two peaks can cancel at one.
        phases = np.pi * np.outer([0.92, 0.99], np.arange(size))
        probes = np.vstack([np.cos(phases), np.sin(phases)]) * weights
    else:
        last = legendre.Legendre.basis(_SEGMENT - 1)
        roots = np.concatenate([[-1.0], last.deriv().roots(), [1.0]])
        nodes, weights = (roots + 1) / 2, 1 / (_SEGMENT * (_SEGMENT - 1) * last(roots) ** 2)
        probes = np.linalg.inv(legendre.legvander(roots, _SEGMENT - 1))[-2:]
    unit, share = np.eye(len(nodes)), (nodes[1:-1] - nodes[:-2]) / (nodes[2:] - nodes[:-2])
    bulges = unit[1:-1] - unit[:-2] * (1 - share[:, None]) - unit[2:] * share[:, None]
    return _Rule(nodes, weights, np.vstack([bulges[0], bulges, bulges[-1]]), probes)


class _Sample:
    """The integrand on one rule's nodes, and what it can be in the cells between them."""

    def __init__(self, integrand: Integrand, stretches: Array, size: int) -> None:
        self.rule, self.line = _rule(size), stretches[0].astype(int)
        self.width = stretches[2] - stretches[1]
        self.position = self.rule.nodes[:, None] * self.width
        self.position += stretches[1]
        rest, misfit = integrand(self.position, self.line)
        exponent = misfit * misfit
        exponent += rest
        if not (defined := exponent < _HUGE).all():
            # Beside the edge of its domain the curve may do anything, such as meet the point.
            rest, exponent = (np.where(defined, part, _HUGE) for part in (rest, exponent))
            misfit = np.where(defined, misfit, 0.0)
        self.rest, self.misfit, self.exponent = rest, misfit, exponent
        self.least = exponent.min(axis=0)
        # A kink can bulge past its cell's chord by this much, which is more than a parabola does.
        bulge = np.abs(self.rule.bulges @ misfit)
        self.bulge, far = np.maximum(bulge[1:], bulge[:-1]), np.abs(misfit)
        self.crosses, nearer = misfit[1:] * misfit[:-1] < 0, np.minimum(far[1:], far[:-1])
        miss = nearer - self.bulge
        miss *= (miss > 0) & ~self.crosses
        miss *= miss
        self.floor = np.minimum(rest[1:], rest[:-1])
        self.floor += miss
        self.may_hide = nearer * nearer > miss + _HIDDEN

    def nodes(self, kept: Array) -> list[Nodes]:
        line, width = self.line[kept], self.width[kept]
        position, exponent = (a.compress(kept, axis=1) for a in (self.position, self.exponent))
        parts = (slice(i, i + _SEGMENT) for i in range(0, len(position), _SEGMENT))
        return [
            Nodes(line, position[p], self.rule.weights[p, None] * width, exponent[p]) for p in parts
        ]

    def trimmed(self, kept: Array, level: Array) -> Array:
        """Return the line, start and end of each run of cells that can fall below its ``level``."""
        matters = np.zeros((len(self.line), len(self.position) + 1), bool)
        matters[:, 1:-1] = ((self.floor < level) & kept).T
        column, node = np.divmod(
            np.flatnonzero(matters[:, 1:] != matters[:, :-1]), len(self.position)
        )
        # Each end moves inwards for as long as the misfit alone is too large.
        inward = 1 - 2 * (np.arange(len(node)) % 2)
        outer, inner = (node, column), (node + inward, column)
        room = level[column] - np.minimum(self.rest[outer], self.rest[inner])
        allowed = np.sqrt(room) + self.bulge[node - (inward < 0), column]
        size = np.abs(self.misfit[outer])
        fall = size - self.misfit[inner] * np.sign(self.misfit[outer])
        share = np.where((size > allowed) & (fall > 0), np.minimum((size - allowed) / fall, 1), 0.0)
        ends = self.position[outer] + share * (self.position[inner] - self.position[outer])
        return np.array([self.line[column[::2]], ends[::2], ends[1::2]])


def relative_density(fall: Array) -> Array:
    """Return exp(fall / 2), in place, with a floor because exp is slow where it underflows."""
    fall *= 0.5
    return np.exp(np.maximum(fall, -200.0, out=fall), out=fall)


def place_nodes(integrand: Integrand, windows: Windows) -> Nodes:
    """Return nodes that give each line's integral, to about a millionth if it is smooth."""
    centre, half_width = windows.centre, windows.half_width
    stretches = np.array([np.arange(len(centre)), centre - half_width, centre + half_width])
    found: list[Nodes] = []
    panels, best, hope = [], np.full(len(centre), _HUGE), np.full(len(centre), _HUGE)
    queue = [(stretches, EVEN_NODES, 0)]
    finer: list[Array] = []
    while queue or finer:
        stretches, size, number = (
            queue.pop() if queue else (np.hstack(finer), 2 * EVEN_NODES, _PASSES - 1)
        )
        sample, finer = _Sample(integrand, stretches, size), finer if size == EVEN_NODES else []
        # Where the curve meets the point, the integrand is known to rise to the rest alone.
        meets = np.where(sample.crosses, np.maximum(sample.rest[1:], sample.rest[:-1]), _HUGE)
        np.minimum.at(best, sample.line, sample.least)
        np.minimum.at(hope, sample.line, np.minimum(meets.min(axis=0), sample.least))
        level, is_easy = hope[sample.line] + _NEGLIGIBLE, np.ones(len(sample.line), bool)
        if number == 0:
            ends = (sample.exponent if windows.is_tight else sample.rest)[[0, -1]]
            is_open = (ends.min(axis=0) < hope + _ENCLOSED) | (best == _HUGE)
            is_easy = ~is_open & np.isinf(windows.finest)
            if not is_easy.all():
                panels += [
                    _first_panels(windows, stretches[:, ~is_easy]),
                    _beyond(windows, is_open),
                ]
        density = relative_density(sample.least - sample.exponent)
        ripple = np.abs(sample.rule.probes @ density).max(axis=0)
        # What the first rule could not resolve converges more slowly, and must ripple less.
        ripple *= (size / EVEN_NODES) ** 2
        done = is_easy & (ripple < _RIPPLE * (sample.rule.weights @ density))
        done &= ~(sample.may_hide & (sample.floor < level - _NEGLIGIBLE + _ENCLOSED)).any(axis=0)
        found += sample.nodes(done)
        if not (going := is_easy & ~done).any():
            continue
        before = np.zeros(len(best))
        np.maximum.at(before, sample.line, sample.width)
        stretches = sample.trimmed(going, level)
        stuck = stretches[2] - stretches[1] > _SHRUNK * before[stretches[0].astype(int)]
        stuck |= number == _PASSES - 1
        if not stuck.all():
            queue.append((stretches[:, ~stuck], size, number + 1))
        if stuck.any() and size == EVEN_NODES:
            finer.append(stretches[:, stuck])
        elif stuck.any():
            panels.append(_cut(stretches[:, stuck], 6))
    if panels:
        found += _refine(integrand, np.hstack(panels), best, windows)
    return Nodes(*(np.concatenate(parts, axis=-1) for parts in zip(*found)))


def _cut(stretches: Array, count: Array | int) -> Array:
    """Cut each stretch into its ``count`` equal panels."""
    count = np.broadcast_to(count, stretches.shape[1]).astype(int)
    line, low, high = stretches.repeat(count, axis=1)
    place = np.arange(len(line)) - (count.cumsum() - count).repeat(count)
    width = (high - low) / count.repeat(count)
    return np.array([line, low + place * width, low + (place + 1) * width])


def _first_panels(windows: Windows, stretches: Array) -> Array:
    """Cut some whole windows into panels, which are narrow only where the sharp features are."""
    line, low, high = stretches
    own = line.astype(int)
    first, last = (low, high) if windows.sharp is None else windows.sharp[:, own]
    widest = (high - low) / _FEWEST_FIRST_PANELS
    narrow = np.clip(_PANEL * windows.finest[own], (high - low) / _MOST_FIRST_PANELS, widest)
    parts = np.hstack([[line, low, first], [line, first, last], [line, last, high]])
    counts = (parts[2] - parts[1]) / np.concatenate([widest, narrow, widest])
    # Rounding must not add a panel.
    return _cut(parts, np.fmax(np.ceil(counts - 1e-6), 0))


def _beyond(windows: Windows, is_open: Array) -> Array:
    """Return ever wider panels, on both sides of the open windows, as far as they can reach."""
    line = np.flatnonzero(is_open)
    steps = np.log(np.maximum(windows.reach / windows.half_width, _CUTS**2)[line]) / np.log(_CUTS)
    count = np.fmin(np.ceil(steps), _DEPTH)
    line, *powers = _cut(np.array([line, 0 * count, count]), count)
    centre, half_width = (array[line.astype(int)] for array in windows[:2])
    near, far = (half_width * _CUTS**power for power in powers)
    return np.hstack([[line, centre - far, centre - near], [line, centre + near, centre + far]])


def _refine(integrand: Integrand, panels: Array, best: Array, windows: Windows) -> list[Nodes]:
    """Go on cutting the panels that no polynomial describes."""
    found, totals, most = [], np.zeros(len(best)), 30 * panels.shape[1] + 1000
    narrow = np.where(windows.finest < windows.half_width, _PANEL * windows.finest, 0.0)
    for depth in range(1, _DEPTH + 1):
        sample, before = _Sample(integrand, panels, _SEGMENT), best.copy()
        np.minimum.at(best, sample.line, sample.least)
        totals *= relative_density(best - before)
        own = best[sample.line]
        density = relative_density(own - sample.exponent)
        area = sample.rule.weights @ density * sample.width
        whole = (totals + np.bincount(sample.line, area, len(best)))[sample.line]
        error = np.abs(sample.rule.probes @ density).max(axis=0)
        hidden = np.where(sample.may_hide, sample.floor, _HUGE).min(axis=0)
        error += relative_density(np.minimum(own - hidden, 0.0)) * (hidden < _HUGE)
        error[sample.width < narrow[sample.line]] *= _KINK
        rough = error * sample.width > _LAST_COEFFICIENTS * whole
        # A model's own rounding noise would otherwise be chased for ever.
        rough &= depth < _DEPTH and rough.sum() < most
        totals += np.bincount(sample.line, area * ~rough, len(best))
        found += sample.nodes(~rough & (sample.least < np.minimum(own + _NEGLIGIBLE, _HUGE)))
        if not rough.any():
            break
        panels = _cut(panels[:, rough], _CUTS)
    return found
