"""The split normal: two half Gaussians that meet at the mode. It describes lopsided scatter."""

from typing import Any

import numpy as np
from scipy import special

from .._typing import Array

__all__ = ["HALF_NORMAL_MEAN", "split_cumulants", "split_deviates", "split_widths"]

HALF_NORMAL_MEAN = np.sqrt(2 / np.pi)


def split_cumulants(minus: Any, plus: Any) -> tuple[Any, Any]:
    """Return the mean and variance about the mode, given the widths below and above it."""
    gap = plus - minus
    return HALF_NORMAL_MEAN * gap, (1 - 2 / np.pi) * gap**2 + plus * minus


def split_widths(variance: Any, asymmetry: Any) -> tuple[Array, Array]:
    """Return the two widths, given the variance and (plus - minus) / (plus + minus)."""
    width = np.sqrt(variance / split_cumulants(1 - asymmetry, 1 + asymmetry)[1])
    return width * (1 - asymmetry), width * (1 + asymmetry)


def split_deviates(normal: Array, minus: Any, plus: Any) -> Array:
    """Map standard normal deviates to those of a split normal whose mode is zero."""
    if np.array_equal(minus, plus):
        return normal * plus
    below = np.where(minus + plus > 0, minus / (minus + plus), 0.5)
    left = special.ndtr(normal) < below
    tail = np.where(left, special.ndtr(normal) / below, special.ndtr(-normal) / (1 - below))
    return np.where(left, minus, -plus) * special.ndtri(tail / 2)
