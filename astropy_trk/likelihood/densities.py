"""Densities of the standardised residual: Gaussian or Student's t, skewed or censored.

Each is returned as -2 ln(density), less the Gaussian's ln(2 pi). ``nu`` is None for Gaussian
tails.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._typing import Array
from ..data.split_normal import HALF_NORMAL_MEAN

__all__ = [
    "Skewed",
    "Split",
    "censored_penalty",
    "combine_splits",
    "normal_score",
    "penalty",
    "skewed_penalty",
]

# Floors on a standardised width and variance, so that a bar of zero needs no case of its own.
_NARROWEST, _LEAST_BLUR = 1e-12, 1e-13
# A fall in -2 ln(density) beyond which nothing is left to count.
_NEGLIGIBLE = 40.0
_TINY = 1e-100
# Within this many standard deviations, a Gaussian tail over its density rounds to a few 1e-15.
_NEAR = 4.0
# The rows whose corner terms are found at once, so that the temporaries stay in the cache.
_CORNER_ROWS = 3000
# Split normals are merged below the first share of the variance, and kept apart above the second.
_MERGED_SHARE = (0.3, 0.5)
_TAIL_RULE = np.polynomial.legendre.leggauss(14)
# Half of a rule, for an even integrand.
_OWEN_RULE = np.array(np.polynomial.legendre.leggauss(14))[:, 7:]
_STRETCH_RULE = np.polynomial.hermite_e.hermegauss(5)


def penalty(square: Array, nu: Any) -> Array:
    """Return the penalty of a symmetric residual, given its square."""
    if nu is None:
        return square
    terms = np.log1p(square * (1 / nu))
    terms *= nu + 1
    terms += np.log(nu / (2 * np.pi)) + 2 * special.betaln(0.5, nu / 2)
    return terms


class Split(NamedTuple):
    """A split normal whose mode is zero."""

    mean: Any
    variance: Any

    @property
    def third(self) -> Any:
        """The third cumulant."""
        return self.mean * (self.variance - (np.pi - 3) * self.mean**2)

    def times(self, factor: Any) -> "Split":
        return Split(self.mean * factor, self.variance * (factor * factor))

    def widths(self, side: Array) -> tuple[Array, Array]:
        """Return the width on the given side of the mode, +1 or -1, then that on the other."""
        middle = np.sqrt(self.variance + (1 - 3 * np.pi / 8) * self.mean**2) + _NARROWEST
        half_gap = side * (self.mean / (2 * HALF_NORMAL_MEAN))
        return middle + half_gap, middle - half_gap


class Skewed(NamedTuple):
    """A residual of unit variance: an offset, one or two split normals, and a Gaussian."""

    offset: Any
    parts: Sequence[Split]

    def select(self, pick: Callable[[Any], Any]) -> "Skewed":
        """Return the shape with ``pick`` applied to each array."""
        return Skewed(pick(self.offset), [Split(*map(pick, part)) for part in self.parts])

    @property
    def blur(self) -> Array:
        """The Gaussian's variance."""
        return np.maximum(1 - sum(part.variance for part in self.parts), _LEAST_BLUR)

    def tail_variance(self, side: Array) -> Array:
        """Return the variance of the Gaussian that the tail on the given side tends to."""
        return sum(part.widths(side)[0] ** 2 for part in self.parts) + self.blur


def combine_splits(parts: Sequence[Split], mean: Any = None) -> list[tuple[Any, Skewed]]:
    """Describe a sum of unit variance, as shapes and the weight to give each one's penalty.

    Two parts can be convolved exactly, but merging them is ten times faster, and as good where
    the Gaussian dominates. Of more than two, the most skewed is kept and the others are merged.
    The weights fade from one choice to the next, so that the likelihood has no jumps. ``mean``
    moves the sum away from the sum of the parts' means.
    """
    if len(parts) == 1:
        return [(1.0, Skewed(0.0 if mean is None else mean - parts[0].mean, parts))]
    mean = sum(part.mean for part in parts) if mean is None else mean

    def shape(*kept: Split) -> Skewed:
        return Skewed(mean - sum(part.mean for part in kept), kept)

    low, high = _MERGED_SHARE
    fade = np.fmin(np.fmax((sum(p.variance for p in parts) - low) / (high - low), 0.0), 1.0)
    exact = fade * fade * (3 - 2 * fade)
    shapes = [(1 - exact, shape(_merge(parts)))] if (exact < 1).any() else []
    if not exact.any():
        return shapes
    if len(parts) == 2:
        return [*shapes, (exact, shape(*parts))]
    sizes = np.abs(np.broadcast_arrays(*(part.third for part in parts))) + _TINY
    weights = np.fmax(sizes / sizes.max(axis=0) - 0.7, 0.0) ** 2
    for i, weight in enumerate(weights * (exact / weights.sum(axis=0))):
        if weight.any():
            shapes.append((weight, shape(parts[i], _merge([*parts[:i], *parts[i + 1 :]]))))
    return shapes


def _merge(parts: Sequence[Split]) -> Split:
    """Return a split normal with the parts' typical shape, and the third cumulant of their sum."""
    thirds = [part.third for part in parts]
    size = sum(map(np.abs, thirds))
    shape = sum(t * t / (p.variance * np.sqrt(p.variance) + _TINY) for t, p in zip(thirds, parts))
    variance, third = np.cbrt(size * size / (shape + _TINY)) ** 2 + _TINY, sum(thirds)
    mean = third / variance
    mean *= 1 + (np.pi - 3) * mean * mean / variance
    # Newton's method on a cubic that is nearly straight.
    for _ in range(3):
        bend = (np.pi - 3) * mean * mean
        mean = (third - 2 * bend * mean) / (variance - 3 * bend)
    return Split(mean, variance)


def skewed_penalty(z: Array, shape: Skewed, nu: Any = None) -> Array:
    """Return the penalty of a skewed residual."""
    if nu is None:
        return _gaussian_penalty(z, shape)
    square = z * z / shape.tail_variance(np.copysign(1.0, z))

    def ratio(factor: Array) -> Array:
        return np.exp(0.5 * (square * factor**2 - _gaussian_penalty(z * factor, shape)))

    return penalty(square, nu) - 2 * np.log(_average_stretch(ratio, nu + 1, nu + square))


def censored_penalty(z: Array, shape: Skewed | None, nu: Any, side: Array) -> Array:
    """Return -2 ln P(residual < z) where ``side`` is +1, and -2 ln P(residual > z) where -1."""
    if shape is None:
        return -2 * _log_cdf(side * z, nu)
    tail = _log_tail(z, shape, nu)
    return -2 * np.where(side * np.copysign(1.0, z) < 0, tail, np.log1p(-np.exp(tail)))


def normal_score(z: Array, shape: Skewed) -> Array:
    """Return the value that a unit Gaussian exceeds as often as the residual exceeds z."""
    return -np.copysign(1.0, z) * special.ndtri_exp(_log_tail(z, shape, None))


def _log_cdf(z: Array, nu: Any) -> Array:
    if nu is None:
        return special.log_ndtr(z)
    # Where the t's own tail underflows, the Gaussian's at the same density keeps it sloping.
    floor = special.log_ndtr(np.copysign(np.sqrt((nu + 1) * np.log1p(z * z / nu)), z))
    probability = special.stdtr(nu, z)
    return np.where(probability > 1e-300, np.log(probability + 1e-320), floor)


def _average_stretch(function: Callable[[Array], Array], dof: Any, rate: Array) -> Array:
    """Average a function of f, where rate * f**2 is chi-squared.

    Student's t is a Gaussian divided by such a factor. Heavy tails divide a skewed residual by
    it too, which for one split normal gives the skew t of Azzalini & Capitanio (2003).
    """
    total: Any = 0.0
    distinct, place = np.unique(dof, return_inverse=True)
    for node, weight in zip(*_STRETCH_RULE):
        square = 2 * special.gammaincinv(distinct / 2, special.ndtr(node))
        square = square[place].reshape(np.shape(dof))
        total = total + weight * function(np.sqrt(square / rate))
    return total / np.sqrt(2 * np.pi)


def _tail_rule(start: Array) -> tuple[Array, Array]:
    """Return nodes and weights, along a new first axis, for a unit Gaussian's tail."""
    nodes, weights = (part.reshape(-1, *[1] * start.ndim) for part in _TAIL_RULE)
    half = 0.5 * _NEGLIGIBLE / (np.sqrt(start * start + _NEGLIGIBLE) + start)
    return start + half * (1 + nodes), half * weights


def _log_tail(z: Array, shape: Skewed, nu: Any) -> Array:
    """Return ln of the probability of lying beyond z, on the side away from zero."""
    side = np.copysign(1.0, z)
    width = np.sqrt(shape.tail_variance(side))
    start = np.abs(z) / width

    def gaussian_tail(start: Array) -> Array:
        """The probability over exp(-start**2 / 2), as a logarithm."""
        least: Any = None
        total: Any = 0.0
        # A node at a time, so that the temporaries stay in the cache.
        for node, weight in zip(*_tail_rule(start)):
            term = _gaussian_penalty(side * width * node, shape)
            least = term if least is None else least
            total = total + weight * np.exp(0.5 * (least - term))
        return np.log(total * width / np.sqrt(2 * np.pi)) + 0.5 * (start * start - least)

    if nu is None:
        return gaussian_tail(start) - 0.5 * start * start
    # As a ratio to the symmetric case, in which the errors of the two averages cancel.
    rate = nu + start * start
    skewed = _average_stretch(lambda f: np.exp(gaussian_tail(start * f)), nu, rate)
    even = _average_stretch(lambda f: _mills(start * f), nu, rate)
    return _log_cdf(-start, nu) + np.log(skewed / even)


def _mills(z: Array) -> Array:
    """Return the Gaussian probability beyond z, over exp(-z**2 / 2)."""
    # Faster than erfcx, which takes over where the product would lose digits.
    near = np.minimum(z, _NEAR)
    ratio = np.asarray(special.ndtr(-near) * np.exp(0.5 * near * near))
    ratio[z > _NEAR] = 0.5 * special.erfcx(z[z > _NEAR] * np.sqrt(0.5))
    return ratio


def _gaussian_penalty(z: Array, shape: Skewed) -> Array:
    """Convolve the split normals and the Gaussian, exactly.

    Each choice of halves gives a Gaussian, times the probability that the parts lie in those
    halves. All are taken relative to the halves on z's own side, so that nothing underflows.
    """
    z = z - shape.offset
    side = np.copysign(1.0, z)
    widths = [width for part in shape.parts for width in part.widths(side)]
    convolve = _one_split if len(shape.parts) == 1 else _two_splits
    square, density = convolve(np.abs(z), shape.blur, *widths)
    return square - 2 * np.log(density)


def _one_split(z: Array, blur: Array, near: Array, far: Array) -> tuple[Array, Array]:
    variance, slant = near * near + blur, z / np.sqrt(blur)
    own, other = near / np.sqrt(variance), far / np.sqrt(far * far + blur)
    edge = own * slant
    spill = (other * _mills(other * slant) - own * _mills(edge)) * _fall(edge * edge)
    return z * z / variance, 2 * (own + spill) / (near + far)


def _fall(square: Array) -> Array:
    # exp is many times slower where it underflows.
    return np.exp(-0.5 * np.minimum(square, 1e3))


def _two_splits(z: Array, blur: Array, *widths: Array) -> tuple[Array, Array]:
    z, blur, a, a_far, b, b_far = np.broadcast_arrays(z, blur, *widths)
    variance = a * a + b * b + blur
    square = z * z / variance
    density = a * b / np.sqrt(variance)
    # One part on the far side of its mode.
    for near, far, other in ((a, a_far, b), (b, b_far, a)):
        rest = other * other + blur
        slant = z / np.sqrt(rest)
        own, wrong = near / np.sqrt(variance), far / np.sqrt(far * far + rest)
        spill = wrong * _mills(wrong * slant) - own * _mills(own * slant)
        density += other * spill * _fall((own * slant) ** 2)
    # Both on the far side, which only the Gaussian can make up for.
    depth = square * (a * a + b * b) / blur
    rows = np.nonzero((depth < 2 * _NEGLIGIBLE) & (a != a_far) & (b != b_far))
    for start in range(0, len(rows[0]), _CORNER_ROWS):
        part = tuple(index[start : start + _CORNER_ROWS] for index in rows)
        first, second = np.array([a[part], a_far[part]]), np.array([b[part], b_far[part]])
        corners = _corner(z[part], blur[part], first[:, None], second[None])
        mixed = corners[0, 0] - corners[0, 1] - corners[1, 0] + corners[1, 1]
        density[part] += mixed * _fall(depth[part])
    return square, 4 * density / ((a + a_far) * (b + b_far))


def _corner(z: Array, blur: Array, a: Array, b: Array) -> Array:
    """Return the term for two half normals that point away from z, over exp(-z**2 / 2 blur)."""
    width, root = np.sqrt(a * a + b * b + blur), np.sqrt(blur)
    total: Any = 0.0
    for one, other in ((a, b), (b, a)):
        height = z * one / (width * np.sqrt(other * other + blur))
        total = total + _wedge(height, other * width / (one * root))
    return a * b / width * total


def _wedge(height: Array, slope: Array) -> Array:
    """Return T(h, inf) - T(h, slope) of Owen (1956), over the Gaussian at the wedge's tip.

    That is the integral of h exp(-u**2 / 2) / (h**2 + u**2) / 2 pi, from u = h * slope upwards.
    """
    start = height * slope
    # Swapping h and the start gives the rest of a quadrant, so take the one with the gentle slope.
    low, high = np.minimum(height, start), np.maximum(height, start)
    gentle = np.minimum(slope, 1 / slope)
    close = np.minimum(low, 3.0)
    square, bend = close * close, gentle * gentle
    owen = np.zeros(low.shape)
    for node, weight in _OWEN_RULE.T:
        owen += np.exp(square * (0.5 - 0.5 * node**2)) / (1 / weight + bend * (node**2 / weight))
    beyond = _mills(high)
    wedge = 0.5 * beyond * np.exp(0.5 * square) - owen * gentle / (2 * np.pi)
    if (far := low > 3).any():
        # There the difference cancels, but the integrand is smooth.
        h, nodes, weights = high[far], *_tail_rule(low[far])
        nodes *= nodes
        weights *= np.exp(0.5 * (low[far] ** 2 - nodes)) / (h * h + nodes)
        wedge[far] = weights.sum(axis=0) * h / (2 * np.pi)
    return np.where(slope > 1, beyond * _mills(low) - wedge, wedge)
