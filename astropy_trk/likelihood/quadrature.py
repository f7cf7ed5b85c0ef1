"""Many integrals at once, each of a unit Gaussian in t times factors that follow a curve.

Scouts look along each curve first. Where it is all but straight, a few Gauss-Hermite nodes are
enough. Elsewhere the trapezoid rule closes in on the stretches that matter, and converges
exponentially. What it cannot resolve, such as a kink or the edge of a model's domain, is cut into
ever smaller panels. Errors stay near 1e-7, so that the result can be differenced.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, hermite_e
from scipy import special

from .._typing import Array

__all__ = ["Integrand", "factor_penalty", "integrate", "relative_density"]

_SCOUTS = np.arange(-7.0, 8.0)[:, None]
_HERMITE = hermite_e.hermegauss(10)
_ROUNDS = (30, *[40] * 11)
_PANEL_NODES, _PANEL_CUTS, _PANEL_DEPTH = 17, 4, 14
# A rise in -2 ln(integrand) beyond which nothing is left to count.
_NEGLIGIBLE = 36.0
_TOLERANCE, _NARROWEST = 1e-7, 1e-11
# The ripple allowed near the Nyquist frequency if the curve is smooth, when the error is far less.
_SMOOTH_RIPPLE = 1e-3
_BLOCK = 24_000
_HUGE = 1e300


class Integrand(NamedTuple):
    """Factors on the Gaussian, each exp(-a**2 / 2) or the Gaussian probability below a."""

    # Maps (nodes, M) values of t, and the indices of M integrals, to each factor's argument a.
    arguments: Callable[[Array, Array], list[Array]]
    cumulative: tuple[bool, ...]

    def exponent(self, t: Array, arguments: list[Array]) -> Array:
        """Return -2 ln of the integrand, which is nothing where the curve is undefined."""
        exponent = t * t + factor_penalty(arguments[0], self.cumulative[0])
        for argument, cumulative in zip(arguments[1:], self.cumulative[1:]):
            exponent += factor_penalty(argument, cumulative)
        return np.fmin(exponent, _HUGE, out=exponent)


def factor_penalty(argument: Array, cumulative: bool) -> Array:
    return -2 * special.log_ndtr(argument) if cumulative else argument * argument


def relative_density(fall: Array) -> Array:
    """Return exp(fall / 2), in place, with a floor because exp is slow where it underflows."""
    fall *= 0.5
    return np.exp(np.maximum(fall, -200.0, out=fall), out=fall)


def integrate(integrand: Integrand, count: int) -> Array:
    """Return -2 ln of each of ``count`` integrals."""
    # The least -2 ln(integrand) that each is known to reach, and pieces as (index, -2 ln).
    best, pieces = np.full(count, _HUGE), [np.zeros((2, 0))]
    stretches = _scout(integrand, best, pieces)
    stretches = _trapezoid(integrand, stretches, best, pieces)
    if stretches.size:
        _panels(integrand, stretches, best, pieces)
    owner, parts = np.hstack(pieces)
    index, least = owner.astype(int), np.full(count, _HUGE)
    np.minimum.at(least, index, parts)
    total = np.bincount(index, relative_density(least[index] - parts), minlength=count) + 1e-300
    return np.where(least < _HUGE / 2, least - 2 * np.log(total) + np.log(2 * np.pi), np.inf)


def _scout(integrand: Integrand, best: Array, pieces: list[Array]) -> Array:
    """Finish the easy integrals. Return the index, start and end of the others' stretches."""
    found, step = [np.zeros((3, 0))], _BLOCK // len(_SCOUTS)
    expected = np.full(len(best), _HUGE)
    for start in range(0, len(best), step):
        index = np.arange(start, min(start + step, len(best)))
        arguments = integrand.arguments(_SCOUTS, index)
        if integrand.cumulative == (False,):
            hard = ~_hermite(integrand, index, arguments[0], pieces)
            index, arguments = index[hard], [arguments[0].compress(hard, axis=1)]
            # Where the curve crosses the point's y, only the Gaussian in t is left.
            crosses = arguments[0][1:] * arguments[0][:-1] < 0
            expected[index] = np.where(crosses, (abs(_SCOUTS[1:] - 0.5) + 0.5) ** 2, _HUGE).min(0)
        if len(index):
            exponent = integrand.exponent(_SCOUTS, arguments)
            found.append(_trim(integrand, best, index, _SCOUTS, exponent, *arguments))
    stretches, edge = np.hstack(found), _SCOUTS.max()
    owner = stretches[0].astype(int)

    # An outlier's true x can lie far beyond its error bar, but no farther than its best allows.
    expected, wide = np.minimum(expected, best), np.zeros(len(best), bool)
    wide[owner[np.abs(stretches[1:]).max(axis=0) == edge]] = True
    wide[owner[expected[owner] > edge * edge - _NEGLIGIBLE / 2]] = True
    index = np.flatnonzero(wide & (expected + _NEGLIGIBLE > edge * edge))
    far, near = np.sqrt(np.minimum(expected[index], 1e6) + _NEGLIGIBLE), np.full(len(index), edge)
    outer = np.hstack([[index, -far, -near], [index, near, far]])
    samples = _sample(integrand, outer, np.linspace(0, 1, 2 * len(_SCOUTS)))
    return _joined(np.hstack([stretches, *(_trim(integrand, best, *s) for s in samples)]))


def _joined(stretches: Array) -> Array:
    """Join the stretches that touch, since the trapezoid rule needs nothing at either end."""
    if not (np.abs(stretches[1:]) > _SCOUTS.max()).any():
        return stretches
    owner, low, high = stretches[:, np.lexsort(stretches[1::-1])]
    first = np.append(True, (owner[1:] != owner[:-1]) | (low[1:] > high[:-1] + 1e-9))
    return np.array([owner[first], low[first], high[np.roll(first, -1)]])


def _hermite(integrand: Integrand, index: Array, residual: Array, pieces: list[Array]) -> Array:
    """Integrate about the peak where the residual is nearly linear in t, and say where that was."""
    middle = len(residual) // 2
    level, slope = residual[middle], 0.5 * (residual[middle + 1] - residual[middle - 1])
    bends = _differences(len(residual), 2) @ residual
    bend = np.abs(bends).max(axis=0)
    precision = 1 + slope * slope
    centre, width = -level * slope / precision, 1 / np.sqrt(precision)
    # The bend moves the peak, changes its width and skews it. Each must be slight.
    lever = np.abs(slope) * width * (1 + np.abs(centre) / width) ** 2 + np.abs(level) / precision
    easy = (bend * (1 + lever) < 0.06 * precision) & (np.abs(centre) < 3)
    easy &= bend * len(residual) < np.maximum(np.abs(slope), 0.5)
    easy &= np.abs(np.diff(bends, 2, axis=0)).max(axis=0) < 0.2 * bend + _TOLERANCE
    if easy.any():
        nodes, weights = _HERMITE
        t = centre[easy] + width[easy] * nodes[:, None]
        exponent = integrand.exponent(t, integrand.arguments(t, index[easy]))
        least = exponent.min(axis=0)
        total = (weights * np.exp(nodes * nodes / 2)) @ relative_density(least - exponent)
        pieces.append(np.array([index[easy], least - 2 * np.log(total * width[easy])]))
    return easy


@cache
def _differences(size: int, order: int) -> Array:
    return np.diff(np.eye(size), order, axis=0)


def _trapezoid(integrand: Integrand, stretches: Array, best: Array, pieces: list[Array]) -> Array:
    """Close in on each stretch until it is resolved. Return those that stop shrinking first."""
    stubborn = []
    for number, size in enumerate(_ROUNDS):
        if not stretches.size:
            break
        # Several frequencies, since the ripples of two peaks can cancel at one.
        phases = np.pi * np.outer([0.9, 0.94, 0.99], np.arange(size))
        probes, left = (
            np.vstack([np.ones(size), np.cos(phases), np.sin(phases)]),
            [np.zeros((3, 0))],
        )
        for sample in _sample(integrand, stretches, np.linspace(0, 1, size)):
            index, t, exponent, residual = sample[:4]
            least = exponent.min(axis=0)
            total, *ripple = probes @ relative_density(least - exponent)
            allowed = np.where(_is_smooth(integrand, sample[3:]), _SMOOTH_RIPPLE, _TOLERANCE)
            done = np.abs(ripple).max(axis=0) < allowed * total
            if not integrand.cumulative[0]:
                # A peak may hide between two nodes that lie far to either side of it.
                done &= ~(np.fmin.reduce(residual[1:] * residual[:-1]) < -4)
            pieces.append(np.array([index, least - 2 * np.log(total * (t[1] - t[0]))])[:, done])
            if not done.all():
                index, t, *rest = (part.compress(~done, axis=-1) for part in sample)
                before = np.zeros(len(best))
                np.maximum.at(before, index, t[-1] - t[0])
                trimmed = _trim(integrand, best, index, t, *rest)
                stuck = trimmed[2] - trimmed[1] > 0.8 * before[trimmed[0].astype(int)]
                stuck &= number > 0
                stubborn.append(trimmed[:, stuck])
                left.append(trimmed[:, ~stuck])
        stretches = np.hstack(left)
        stretches = stretches[:, stretches[2] - stretches[1] > _NARROWEST]
    return np.hstack([stretches, *stubborn])


def _is_smooth(integrand: Integrand, arguments: list[Array]) -> Array:
    """Whether the curve has no kink, and no factor changes faster than the nodes can follow."""
    size = len(arguments[0])
    second, fourth = (np.abs(_differences(size, n) @ arguments[0]).max(axis=0) for n in (2, 4))
    smooth = fourth < 0.2 * second + _TOLERANCE
    for argument, cumulative in zip(arguments, integrand.cumulative):
        felt = np.clip(argument, -2.0, 5.0 if cumulative else 2.0)
        smooth &= np.abs(felt[1:] - felt[:-1]).max(axis=0) < 1.2
    return smooth


@cache
def _panel_rule() -> tuple[Array, Array]:
    """Return Clenshaw-Curtis nodes on [0, 1], and rows for the integral and last coefficients."""
    nodes = chebyshev.chebpts2(_PANEL_NODES)
    coefficients = np.linalg.inv(chebyshev.chebvander(nodes, _PANEL_NODES - 1))
    weights = chebyshev.chebval(1.0, chebyshev.chebint(coefficients, lbnd=-1)) / 2
    return (nodes + 1) / 2, np.vstack([weights, coefficients[-3:]])


def _panels(integrand: Integrand, panels: Array, best: Array, pieces: list[Array]) -> None:
    """Cut each stretch into panels, and go on cutting those that no polynomial describes."""
    (nodes, rule), totals, most = _panel_rule(), np.zeros(len(best)), 100 * panels.shape[1] + 1000
    for depth in range(1, _PANEL_DEPTH + 1):
        edges = np.linspace(panels[1], panels[2], _PANEL_CUTS + 1)
        panels = np.array([np.tile(panels[0], _PANEL_CUTS), edges[:-1].ravel(), edges[1:].ravel()])
        moments = [
            rule @ relative_density(np.minimum(best[index] - exponent, 1e3))
            for index, _, exponent, *_ in _sample(integrand, panels, nodes)
        ]
        index = panels[0].astype(int)
        area, *errors = np.hstack(moments) * (panels[2] - panels[1])
        whole = totals + np.bincount(index, area, minlength=len(best))
        rough = np.abs(errors).max(axis=0) > _TOLERANCE * whole[index]
        # A model's own rounding noise would otherwise be chased for ever.
        rough &= depth < _PANEL_DEPTH and rough.sum() < most
        totals += np.bincount(index[~rough], area[~rough], minlength=len(best))
        panels = panels[:, rough]
        if not panels.size:
            break
    index = np.flatnonzero(totals)
    pieces.append(np.array([index, best[index] - 2 * np.log(totals[index])]))


def _sample(integrand: Integrand, stretches: Array, fractions: Array) -> Iterator[list[Array]]:
    """Yield the indices, nodes, -2 ln(integrand) and arguments of each block of stretches."""
    step = _BLOCK // len(fractions)
    for start in range(0, stretches.shape[1], step):
        owner, low, high = stretches[:, start : start + step]
        index, t = owner.astype(int), fractions[:, None] * (high - low)
        t += low
        arguments = integrand.arguments(t, index)
        yield [index, t, integrand.exponent(t, arguments), *arguments]


def _trim(
    integrand: Integrand, best: Array, index: Array, t: Array, exponent: Array, *arguments: Array
) -> Array:
    """Return the runs of cells between nodes in which the integrand can come near its peak."""
    square = t * t
    floor = np.minimum(square[1:], square[:-1]) * (t[1:] * t[:-1] > 0)
    for argument, cumulative in zip(arguments, integrand.cumulative):
        top, bottom = np.fmax(argument[1:], argument[:-1]), np.fmin(argument[1:], argument[:-1])
        miss = -top if cumulative else np.maximum(bottom, -top)
        # The most that a kink can bulge between two nodes, which is more than a parabola does.
        bulge = np.fmax(0.5 * np.abs(np.diff(argument, 2, axis=0)), 0.0)
        miss -= np.concatenate([bulge[:1], np.maximum(bulge[1:], bulge[:-1]), bulge[-1:]])
        # Beside the edge of its domain, the curve may do anything.
        miss[np.isnan(argument[1:]) != np.isnan(argument[:-1])] = 0.0
        floor = floor + np.maximum(miss, 0.0) ** 2
    np.minimum.at(best, index, exponent.min(axis=0))
    matters = np.zeros((len(index), len(t) + 1), bool)
    matters[:, 1:-1] = (floor < best[index] + _NEGLIGIBLE).T
    column, node = np.divmod(np.flatnonzero(matters[:, 1:] != matters[:, :-1]), len(t))
    ends = np.broadcast_to(t, exponent.shape)[node, column]
    return np.array([index[column[::2]], ends[::2], ends[1::2]])
