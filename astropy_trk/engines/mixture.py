"""A first estimate of the distribution of the true x."""

import numpy as np

from .._typing import Array
from ..data.points import Points
from ..likelihood.population import mixture_terms

__all__ = ["NARROWEST", "best_mixture"]

# The least width of a Gaussian, over the spread of x. At zero, one point's density is infinite.
NARROWEST = 0.02
_ITERATIONS = 100


def best_mixture(points: Points, counts: list[int]) -> Array:
    """Fit mixtures of each number of Gaussians to the measured x, and choose by BIC."""
    if points.limit is not None:
        # A limit in y still has a measured x.
        points = points.take(points.limit[0] == 0)
    fits = [_fit_mixture(points, count) for count in counts]
    scores = [
        points.total(mixture_terms(fit[None], points.coords[0], points.variance[0]))[0]
        + len(fit) * np.log(points.count)
        for fit in fits
    ]
    return fits[int(np.argmin(scores))]


def _fit_mixture(points: Points, count: int) -> Array:
    """Expectation-maximisation for points with errors (Bovy, Hogg & Roweis 2011)."""
    x, errors, spread = points.coords[0], points.variance[0], points.spread[0]
    means = np.quantile(x, (np.arange(count) + 0.5) / count)[:, None]
    variances, fractions = (
        np.full((count, 1), (spread / count) ** 2),
        np.full((count, 1), 1 / count),
    )
    for _ in range(_ITERATIONS):
        total, offset = variances + errors, x - means
        logs = np.log(fractions) - 0.5 * (offset * offset / total + np.log(total))
        shares = np.exp(logs - logs.max(axis=0))
        shares /= shares.sum(axis=0)
        mass = points.total(shares)[:, None] + 1e-9
        gain = variances / total
        true = gain * offset
        step = points.total(shares * true)[:, None] / mass
        second = points.total(shares * (true * true + gain * errors))[:, None] / mass
        updated = np.maximum(second - step * step, (2 * NARROWEST * spread) ** 2)
        change = max(np.abs(step).max() / spread, np.abs(updated / variances - 1).max())
        means, variances, fractions = means + step, updated, mass / points.count
        if change < 3e-3:
            break
    order = np.argsort(means[:, 0])
    odds = np.log(fractions[order[1:], 0] / fractions[order[0], 0])
    return np.concatenate([means[order, 0], np.sqrt(variances[order, 0]), odds])
