"""The likelihood that integrates over the true x (Kelly 2007; Bartlett & Desmond 2023).

The true x follow a mixture of Gaussians. Its parameters are each Gaussian's mean, then each
one's width, then the log odds of each but the first against the first.
"""

from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array
from ..data.points import Points
from .ellipse import Ellipse
from .quadrature import Integrand, factor_penalty, integrate, relative_density
from .surfaces import Curved, Flat, Surface

__all__ = ["mixture_terms", "population_terms", "split_mixture"]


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
    least = reduce(np.minimum, terms)
    return least - 2 * np.log(sum(relative_density(least - term) for term in terms))


def _gaussian(offset: Array, variance: Array) -> Array:
    return offset * offset / variance + np.log(variance)


def _components(mixture: Array) -> Any:
    """Yield each Gaussian's (K, 1) mean, variance and -2 ln(fraction)."""
    if mixture.shape[1] == 2:
        return [(mixture[:, :1], mixture[:, 1:] ** 2, 0.0)]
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
    if isinstance(surface, Flat):
        parts = _components(mixture)
        return _sum_densities([_on_line(values, points, ellipse, *part) for part in parts])
    shape = (len(mixture), len(points))
    terms = []
    for mean, variance, cost in _components(mixture):
        term = np.empty(shape)
        for rows, kind in _kinds(points):
            spread = np.broadcast_to(ellipse.variance[1], shape)[:, rows]
            term[:, rows] = _on_curve(surface, values, kind, spread, mean, variance)
        terms.append(term + cost)
    return _sum_densities(terms)


def _on_line(
    values: Array, points: Points, ellipse: Ellipse, mean: Array, variance: Array, cost: Any
) -> Array:
    """Return the terms for one Gaussian, under which x and y are a bivariate Gaussian."""
    (x, y), (height, slope) = points.coords, values[:, :, None]
    x_variance, y_variance = points.variance[0], ellipse.variance[1]
    covariance = ellipse.cross.get((0, 1))
    dx, dy = x - mean, y - (height + slope * mean)
    total, shared = x_variance + variance, slope * variance
    determinant = total * y_variance
    determinant += (slope * shared) * x_variance
    if covariance is not None:
        determinant -= covariance * (covariance + 2 * shared)
        shared = shared + covariance
    # The residual of y given x, times the variance of x.
    gap = dy * total
    gap -= shared * dx
    terms = gap * gap
    terms /= determinant
    terms += dx * dx
    terms /= total
    terms += np.log(determinant)

    for axis in (0, 1) if points.limit is not None else ():
        assert points.limit is not None
        if len(rows := np.flatnonzero(points.limit[axis])):

            def pick(value: Array, rows: Array = rows) -> Array:
                return np.broadcast_to(value, terms.shape).take(rows, axis=1)

            # The density of the measured axis, times the probability of the other given it.
            known, limited = (pick(dx), pick(dy)) if axis else (pick(dy), pick(dx))
            spread = pick(total) if axis else pick(y_variance) + slope * slope * variance
            z = (limited * spread - pick(shared) * known) / np.sqrt(pick(determinant) * spread)
            beyond = special.log_ndtr(points.limit[axis, rows] * z)
            terms[:, rows] = _gaussian(known, spread) - 2 * beyond
    return terms + cost if np.ndim(cost) else terms


def _kinds(points: Points) -> list[tuple[Any, Points]]:
    """Split the rows by which axis is a limit, and by whether x is exact."""
    code = (points.variance[0] == 0).astype(int)
    if points.limit is not None:
        code += 2 * (points.limit[0] != 0) + 4 * (points.limit[1] != 0)
    if (code == code[0]).all():
        return [(slice(None), points)]
    return [(code == value, points.take(code == value)) for value in np.unique(code)]


def _on_curve(
    surface: Curved, values: Array, points: Points, y_variance: Array, mean: Array, variance: Array
) -> Array:
    """Return the terms for one Gaussian, and for rows of one kind."""
    (x, y), x_variance, shape = points.coords, points.variance[0], y_variance.shape
    x_side, y_side = np.zeros_like(points.coords) if points.limit is None else points.limit
    x_limited, y_limited, exact = bool(x_side[0]), bool(y_side[0]), x_variance[0] == 0
    covariance = points.cross.get((0, 1), 0.0)
    # With no width in y the integral has a limit, but no nodes would find it.
    y_variance = np.maximum(y_variance, 1e-14 * x_variance)

    # Given the error on one axis, that on the other has a known part and a smaller variance.
    tilt: Any = 0.0
    if x_limited:
        terms, centre, width = np.log(y_variance), mean, np.sqrt(variance)
    else:
        total, offset = variance + x_variance, x - mean
        share, tilt = x_variance / total, 0.0 if exact else covariance / x_variance
        centre, width = x - share * offset, np.sqrt(share * variance)
        y_variance = y_variance - tilt * covariance
        terms = _gaussian(offset, total) + (0.0 if y_limited else np.log(y_variance))

    def flat(*fields: Any) -> Array:
        return np.array([np.broadcast_to(field, shape) for field in fields]).reshape(
            len(fields), -1
        )

    gain = (y_side if y_limited else 1.0) / np.sqrt(y_variance)
    fields = flat(centre, width, y - tilt * x, tilt, gain)
    tilted = bool(np.any(tilt))

    def y_residual(t: Array, index: Array) -> tuple[Array, Array]:
        centre, width, level, tilt, gain = fields.take(index, axis=1)
        at = t * width
        at += centre
        residual = level - surface.height(values.take(index // shape[1], axis=1), [at])
        if tilted:
            residual += tilt * at
        residual *= gain
        return at, residual

    integrand = Integrand(lambda t, index: [y_residual(t, index)[1]], (y_limited,))
    if x_limited and exact:
        # The true x is a truncated Gaussian, which a smooth map turns into a whole one.
        inside, side = flat(special.log_ndtr(x_side * (x - mean) / width), x_side)
        terms = terms - 2 * inside.reshape(shape)

        def truncated(t: Array, index: Array) -> list[Array]:
            t = side[index] * special.ndtri_exp(special.log_ndtr(t) + inside[index])
            return [y_residual(t, index)[1]]

        integrand = Integrand(truncated, (False,))
    elif x_limited:
        drag = covariance / np.sqrt(y_variance)
        edges = flat(x, drag, x_side / np.sqrt(x_variance - drag * drag))

        def blurred(t: Array, index: Array) -> list[Array]:
            (at, residual), (x, drag, gain) = y_residual(t, index), edges.take(index, axis=1)
            return [residual, (x - at - drag * residual) * gain]

        integrand = Integrand(blurred, (False, True))
    elif exact:
        residual = (y - surface.height(values[:, :, None], [x])) * gain
        return terms + factor_penalty(residual, y_limited)
    return terms + integrate(integrand, y_variance.size).reshape(shape)
