"""Densities of the standardised residual: Gaussian or Student's t, skewed or censored.

Each is returned as -2 ln(density), less the Gaussian's ln(2 pi). ``nu`` is None for Gaussian
tails.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._typing import Array

__all__ = [
    "Skewed",
    "censored_penalty",
    "combine_skews",
    "penalty",
    "skewed_penalty",
    "split_normal_cumulants",
]

_HALF_NORMAL_MEAN = np.sqrt(2 / np.pi)
_CUBIC = 2 - 6 / np.pi
# Skewness of a half normal, the most that a split normal can have.
_MAX_SKEWNESS = _HALF_NORMAL_MEAN * (4 / np.pi - 1) / (1 - 2 / np.pi) ** 1.5
_TINY = 1e-100


def penalty(square: Array, nu: Any) -> Array:
    """Return the penalty of a symmetric residual, given its square."""
    if nu is None:
        return square
    constant = np.log(nu / (2 * np.pi)) + 2 * special.betaln(0.5, nu / 2)
    return (nu + 1) * np.log1p(square * (1 / nu)) + constant


def _log_cdf(z: Array, nu: Any) -> Array:
    return special.log_ndtr(z) if nu is None else np.log(special.stdtr(nu, z) + 1e-300)


def split_normal_cumulants(minus: Any, plus: Any) -> tuple[Any, Any, Any]:
    """Return the mean, variance and third cumulant of a split normal about its mode."""
    gap, product = plus - minus, plus * minus
    mean = _HALF_NORMAL_MEAN * gap
    return mean, (1 - 2 / np.pi) * gap**2 + product, mean * ((4 / np.pi - 1) * gap**2 + product)


class Skewed(NamedTuple):
    """A residual of unit variance: its mean, its skewness, and the share that is skewed."""

    mean: Array
    skewness: Array
    share: Array


def combine_skews(parts: Iterable[tuple[Any, Any, Any]], variance: Array) -> Skewed:
    """Describe a sum of split normals, given each one's cumulants, and of Gaussians.

    The sum is treated as one split normal plus a Gaussian, with the same first three cumulants.
    That is exact when one part is skewed. Otherwise the split normal keeps their typical shape.
    """
    mean: Any = 0.0
    third: Any = 0.0
    size: Any = _TINY
    weighted_shape: Any = _TINY
    for part_mean, part_variance, part_third in parts:
        mean, third, size = mean + part_mean, third + part_third, size + np.abs(part_third)
        cube = part_variance * np.sqrt(part_variance)
        weighted_shape = weighted_shape + part_third * part_third / (cube + _TINY)
    width = np.sqrt(variance)
    share = np.minimum(np.cbrt(size * size / weighted_shape) ** 2 / variance, 1.0)
    return Skewed(mean / width, third / (variance * width), share)


def _split_widths(skewness: Array, variance: Any) -> tuple[Array, Array]:
    """Return the two widths of the split normal with the given third cumulant and variance."""
    width = np.sqrt(variance)
    target = np.clip(skewness / (variance * width + _TINY), -_MAX_SKEWNESS, _MAX_SKEWNESS)
    target = target / _HALF_NORMAL_MEAN
    # Newton's method on gap - _CUBIC * gap**3 = target, which is nearly linear.
    gap = target * (1 + 2 * _CUBIC * target * target)
    for _ in range(2):
        square = _CUBIC * gap * gap
        gap = (target - 2 * square * gap) / (1 - 3 * square)
    total = np.sqrt(4 + (8 / np.pi - 3) * gap * gap)
    return np.maximum(total - gap, 1e-6) * (width / 2), np.maximum(total + gap, 1e-6) * (width / 2)


def skewed_penalty(z: Array, shape: Skewed, nu: Any) -> Array:
    """Return the penalty of a split normal convolved with a Gaussian.

    Each half gives a skew normal, or under heavy tails a skew t (Azzalini & Capitanio 2003).
    """
    minus, plus = _split_widths(shape.skewness, shape.share)
    blur = np.maximum(1 - shape.share, 1e-12)
    z = z - shape.mean + _HALF_NORMAL_MEAN * (plus - minus)
    slant = z / np.sqrt(blur)
    logs, factors = [], []
    for width, sign in ((minus, -1), (plus, 1)):
        variance = width * width + blur
        square, part = z * z / variance, width / np.sqrt(variance)
        edge = slant * part * sign
        if nu is None:
            inside = special.ndtr(edge)
        else:
            inside = special.stdtr(nu + 1, edge * np.sqrt((nu + 1) / (nu + square)))
        logs.append(penalty(square, nu))
        factors.append(part * inside)
    # Relative to the half on whose side z lies, since that one cannot underflow.
    own = np.where(z < 0, logs[0], logs[1])
    density = sum(f * np.exp(np.minimum(0.5 * (own - log), 700)) for f, log in zip(factors, logs))
    return own - 2 * np.log(density * 2 / (minus + plus))


def censored_penalty(z: Array, shape: Skewed | None, nu: Any) -> Array:
    """Return -2 ln P(residual < z). A skewed residual counts as a single split normal."""
    if shape is None:
        return -2 * _log_cdf(z, nu)
    minus, plus = _split_widths(shape.skewness, 1.0)
    z = z - shape.mean + _HALF_NORMAL_MEAN * (plus - minus)
    width = np.where(z < 0, minus, plus)
    tail = np.log(2 * width / (minus + plus)) + _log_cdf(-np.abs(z) / width, nu)
    return -2 * np.where(z < 0, tail, np.log1p(-np.exp(tail)))
