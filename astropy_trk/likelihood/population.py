"""The likelihood that integrates over the true x (Kelly 2007; Bartlett & Desmond 2023).

The true x follow a mixture of Gaussians. Its parameters are each Gaussian's mean, then each
one's width, then the log odds of each but the first against the first.
"""

from typing import Any

import numpy as np
from scipy import special

from .._typing import Array
from .ellipse import Ellipse
from .points import Points
from .surfaces import Flat, Surface

__all__ = ["mixture_terms", "population_terms", "split_mixture"]

_HALF_RANGE = 7.0  # of the quadrature, in standard deviations of the true x given the measured
_MIN_NODES, _MAX_NODES = 24, 1024
_NODE_BLOCK = 32_768


def split_mixture(mixture: Array) -> tuple[Array, Array, Array]:
    """Return the means, widths and log fractions in a (..., 3G - 1) array."""
    count = (mixture.shape[-1] + 1) // 3
    odds = np.concatenate([np.zeros_like(mixture[..., :1]), mixture[..., 2 * count :]], axis=-1)
    fractions = odds - np.log(np.exp(odds).sum(axis=-1, keepdims=True))
    return mixture[..., :count], mixture[..., count : 2 * count], fractions


def _sum_densities(terms: Any) -> Array:
    """Add densities that are given as -2 ln, along the first axis."""
    if len(terms) == 1:
        return terms[0]
    least = np.min(terms, axis=0)
    return least - 2 * np.log(np.exp(0.5 * (least - terms)).sum(axis=0))


def _gaussian(offset: Array, variance: Array) -> Array:
    return offset * offset / variance + np.log(variance)


def _components(mixture: Array) -> Any:
    """Yield each Gaussian's (K, 1) mean, variance and -2 ln(fraction)."""
    means, widths, fractions = (part.T[:, :, None] for part in split_mixture(mixture))
    return zip(means, widths**2, -2 * fractions)


def mixture_terms(mixture: Array, x: Array, x_variance: Array) -> Array:
    """Return the (K, N) values of -2 ln p(x), for the measured x alone."""
    parts = _components(mixture)
    return _sum_densities([_gaussian(x - mean, v + x_variance) + cost for mean, v, cost in parts])


def population_terms(
    surface: Surface, values: Array, mixture: Array, points: Points, ellipse: Ellipse
) -> Array:
    """Return each point's -2 ln L, as a (K, N) array."""
    x, y = points.coords
    x_variance, y_variance = points.variance[0], ellipse.variance[1]
    covariance = ellipse.cross.get((0, 1))
    # Given the error in x, the error in y has a known part and a smaller variance.
    tilt: Any = 0.0
    if covariance is not None:
        tilt = np.where(x_variance > 0, covariance / x_variance, 0.0)
        y_variance = y_variance - tilt * covariance

    terms = []
    for mean, variance, cost in _components(mixture):
        total = variance + x_variance
        offset, share = x - mean, x_variance / total
        true_x, true_variance = x - share * offset, share * variance
        if isinstance(surface, Flat):
            rise = values[1, :, None] - tilt
            residual = y - tilt * x - values[0, :, None] - rise * true_x
            term = _y_term(residual, rise * rise * true_variance + y_variance, points)
        else:
            term = _integrate(surface, values, points, (true_x, true_variance), y_variance, tilt)
        term += _gaussian(offset, total) + cost
        if points.limit is not None and points.limit[0].any():
            rows = np.flatnonzero(points.limit[0])
            part = ellipse.pick(term.shape, np.s_[:, rows])
            term[:, rows] = cost + _x_limits(
                surface, values, points.take(rows), part, mean, variance
            )
        terms.append(term)
    return _sum_densities(terms)


def _y_term(residual: Array, variance: Array, points: Points) -> Array:
    """Return -2 ln of the density of each y, or of its probability if it is a limit."""
    term = _gaussian(residual, variance)
    if points.limit is not None:
        rows = np.flatnonzero(points.limit[1])
        width = np.sqrt(np.broadcast_to(variance, term.shape)[..., rows])
        term[..., rows] = -2 * special.log_ndtr(points.limit[1, rows] * residual[..., rows] / width)
    return term


def _integrate(
    surface: Surface,
    values: Array,
    points: Points,
    true_x: tuple[Array, Array],
    y_variance: Array,
    tilt: Any,
) -> Array:
    """Average the density of y over each point's Gaussian of true x, by the trapezoid rule."""
    (x, y), centre, width = points.coords, true_x[0], np.sqrt(true_x[1])

    def residuals(nodes: Array) -> Array:
        at = centre + width * nodes[:, None, None]
        return y - surface.height(values[:, None, :, None], [at]) - tilt * (x - at)

    if not points.has_errors[0]:
        return _y_term(residuals(np.zeros(1))[0], y_variance, points)
    # The rule converges exponentially once its nodes are as close as the narrowest peak is wide.
    swing = np.diff(residuals(np.linspace(-3.0, 3.0, 4)), axis=0) / 2
    sharpness = np.sqrt(1 + np.fmax.reduce(swing * swing / y_variance, axis=None, initial=0.0))
    count = int(np.clip(2.2 * _HALF_RANGE * sharpness, _MIN_NODES, _MAX_NODES))
    nodes, spacing = np.linspace(-_HALF_RANGE, _HALF_RANGE, count, retstep=True)
    parts = []
    for block in np.array_split(nodes, min(count, 1 + count * centre.size // _NODE_BLOCK)):
        terms = _y_term(residuals(block), y_variance, points) + block[:, None, None] ** 2
        parts.append(_sum_densities(np.fmin(terms, 1e300)))
    return _sum_densities(parts) + np.log(2 * np.pi / spacing**2)


def _x_limits(
    surface: Surface, values: Array, points: Points, ellipse: Ellipse, mean: Array, variance: Array
) -> Array:
    """Return -2 ln of the density of y, times the probability that x is beyond its limit."""
    assert points.limit is not None
    (x, y), side = points.coords, points.limit[0]
    x_variance, y_variance = points.variance[0], ellipse.variance[1]
    covariance = ellipse.cross.get((0, 1), 0.0)
    if isinstance(surface, Flat):
        height, slope = values[:, :, None]
        offset, total = y - height - slope * mean, slope * slope * variance + y_variance
        shared = slope * variance + covariance
        width = np.sqrt(variance + x_variance - shared * shared / total)
        z = side * (x - mean - shared * offset / total) / width
        return _gaussian(offset, total) - 2 * special.log_ndtr(z)

    # The limit says little about the true x, so the nodes span the whole population.
    nodes, spacing = np.linspace(-_HALF_RANGE, _HALF_RANGE, _MAX_NODES, retstep=True)
    at = mean + np.sqrt(variance) * nodes[:, None, None]
    offset = y - surface.height(values[:, None, :, None], [at])
    # A node stands for its whole cell, which keeps the sum smooth when x has no error bar.
    width = np.sqrt(x_variance - covariance**2 / y_variance + spacing**2 * variance / 4)
    z = side * (x - at - covariance * offset / y_variance) / width
    terms = _gaussian(offset, y_variance) - 2 * special.log_ndtr(z) + nodes[:, None, None] ** 2
    return _sum_densities(np.fmin(terms, 1e300)) + np.log(2 * np.pi / spacing**2)
