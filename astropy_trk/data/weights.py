"""Relative weights of the points."""

import numpy as np

from .._typing import Array

__all__ = ["density_weights", "normalised_weights"]

# The sum over all pairs of points takes about 30 ms for this many, and grows as the square.
_EXACT_UP_TO = 2000
# The pairs that are held in memory at once.
_BLOCK = 100_000
# More points are put on a grid in x and log variance. These many nodes in a bandwidth, and in a
# unit of log variance, keep each weight within 1% of the sum over pairs.
_NODES_PER_BANDWIDTH, _NODES_PER_LOG_VARIANCE = 8, 6
# Limits on the grid's size: its variances, and the bandwidths that it reaches from the median.
_MAX_VARIANCES, _GRID_REACH = 48, 1000


def normalised_weights(weights: Array) -> Array:
    """Rescale weights to sum to the effective number of points, so that only ratios matter."""
    weights = weights / weights.max()
    return weights * (weights.sum() / (weights @ weights))


def density_weights(inputs: Array, variance: Array) -> Array:
    """Return weights that give every stretch of x an equal say.

    Each is the inverse of a Gaussian kernel density. The kernel between two points has the
    variance of both their error bars, plus the square of a bandwidth.
    """
    from scipy.stats import norm

    if len(inputs) > 1:
        raise ValueError("point_weights='density' needs a model of one input. Pass an array.")
    x = inputs[0] - inputs[0].mean()
    if not x.any():
        return np.ones(len(x))
    # Silverman's rule of thumb.
    quartile_width = np.ptp(np.quantile(x, [0.25, 0.75])) / 1.34
    bandwidth = 0.9 * min(x.std(ddof=1), quartile_width or np.inf) * len(x) ** -0.2
    x, variance = x / bandwidth, variance[0] / bandwidth**2 + 0.5
    # A grid that reached every straggler would be too large, so those are summed pair by pair.
    on_grid = (np.abs(x - np.median(x)) < _GRID_REACH) & (len(x) > _EXACT_UP_TO)
    density = np.zeros(len(x))
    if on_grid.any():
        density[on_grid] = _density_on_grid(x[on_grid], variance[on_grid])
    exact = np.flatnonzero(~on_grid)
    for rows in np.array_split(exact, 1 + len(exact) * len(x) // _BLOCK):
        kernels = norm.pdf(x, x[rows, None], np.sqrt(variance[rows, None] + variance))
        density[rows] += kernels.sum(axis=1)
        density[on_grid] += kernels.sum(axis=0)[on_grid]
    return 1 / density


def _density_on_grid(x: Array, variance: Array) -> Array:
    """Share the points among a grid's nodes, convolve with the kernels, and interpolate back."""
    from scipy.interpolate import NdBSpline
    from scipy.signal import fftconvolve
    from scipy.stats import norm

    logs = np.log(variance)
    count = min(2 + int(_NODES_PER_LOG_VARIANCE * np.ptp(logs)), _MAX_VARIANCES)
    levels = np.linspace(logs.min(), np.nextafter(logs.max(), np.inf), count)
    positions = np.arange(x.min(), x.max() + 1, 1 / _NODES_PER_BANDWIDTH)
    # Splines of degree one give each point's shares of the four nodes round it.
    knots = tuple(np.pad(nodes, 1, "edge") for nodes in (levels, positions))
    shares = NdBSpline.design_matrix(np.column_stack([logs, x]), knots, 1)
    shares.resize(len(x), count * len(positions))
    mass = shares.sum(axis=0).reshape(count, -1)

    offsets = np.arange(1 - len(positions), len(positions)) / _NODES_PER_BANDWIDTH
    variances = np.exp(levels)[:, None]
    kernels = (norm.pdf(offsets, scale=np.sqrt(own + variances)) for own in variances)
    density = [fftconvolve(mass, kernel, "same", axes=1).sum(axis=0) for kernel in kernels]
    return shares @ np.ravel(density)
