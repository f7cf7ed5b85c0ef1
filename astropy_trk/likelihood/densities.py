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
from .convolution import LEAST_BLUR, NARROWEST, convolved_penalty, mills, tail_rule

__all__ = [
    "Skewed",
    "Split",
    "censored_penalty",
    "combine_splits",
    "normal_score",
    "penalty",
    "skewed_penalty",
]

_TINY = 1e-100
# Split normals are merged below the first share of the variance, and kept apart above the second.
_MERGED_SHARE = (0.3, 0.5)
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

    def widths(self, side: Any, floor: float = NARROWEST) -> tuple[Array, Array]:
        """Return the width on the given side of the mode, +1 or -1, then that on the other."""
        middle = np.sqrt(self.variance + (1 - 3 * np.pi / 8) * self.mean**2) + floor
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
        return np.maximum(1 - sum(part.variance for part in self.parts), LEAST_BLUR)

    def tail_variance(self, side: Array) -> Array:
        """Return the variance of the Gaussian that the tail on the given side tends to."""
        return sum(part.widths(side)[0] ** 2 for part in self.parts) + self.blur


def combine_splits(
    parts: Sequence[Split], mean: Any = None, total: Any = 1.0
) -> list[tuple[Any, Skewed]]:
    """Describe a sum of variance ``total``, as shapes and the weight to give each one's penalty.

    Two parts can be convolved exactly, but merging them is several times faster, and as good where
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
    share = sum(part.variance for part in parts) / total
    fade = np.fmin(np.fmax((share - low) / (high - low), 0.0), 1.0)
    exact = fade * fade * (3 - 2 * fade)
    shapes = [(1 - exact, shape(_merge(parts)))] if (exact < 1).any() else []
    if not exact.any():
        return shapes
    if len(parts) == 2:
        return [*shapes, (exact, shape(*parts))]
    sizes = np.abs(np.broadcast_arrays(*(part.third for part in parts))) + _TINY
    weights = np.fmax(sizes / sizes.max(axis=0) - 0.7, 0.0) ** 2
    for i, portion in enumerate(weights / weights.sum(axis=0)):
        if (weight := portion * exact).any():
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
        for node, weight in zip(*tail_rule(start)):
            term = _gaussian_penalty(side * width * node, shape)
            least = term if least is None else least
            total = total + weight * np.exp(0.5 * (least - term))
        return np.log(total * width / np.sqrt(2 * np.pi)) + 0.5 * (start * start - least)

    if nu is None:
        return gaussian_tail(start) - 0.5 * start * start
    # As a ratio to the symmetric case, in which the errors of the two averages cancel.
    rate = nu + start * start
    skewed = _average_stretch(lambda f: np.exp(gaussian_tail(start * f)), nu, rate)
    even = _average_stretch(lambda f: mills(start * f), nu, rate)
    return _log_cdf(-start, nu) + np.log(skewed / even)


def _gaussian_penalty(z: Array, shape: Skewed) -> Array:
    z = z - shape.offset
    side = np.copysign(1.0, z)
    widths = [width for part in shape.parts for width in part.widths(side)]
    return convolved_penalty(np.abs(z), shape.blur, *widths)
