"""Relative weights of the points."""

import numpy as np

from .._typing import Array

__all__ = ["density_weights", "normalised_weights"]

_EXACT_UP_TO = 2000
_POSITION_BINS, _WIDTH_BINS = 2048, 24


def normalised_weights(weights: Array) -> Array:
    """Rescale weights to sum to the effective number of points, so that only ratios matter."""
    weights = weights / weights.max()
    return weights * (weights.sum() / (weights @ weights))


def density_weights(inputs: Array, variance: Array) -> Array:
    """Return weights that give every stretch of x an equal say."""
    if len(inputs) > 1:
        raise ValueError("point_weights='density' needs a model of one input. Pass an array.")
    x = inputs[0] - inputs[0].mean()
    if not x.any():
        return np.ones(len(x))
    # Silverman's rule of thumb.
    quartile_width = np.ptp(np.quantile(x, [0.25, 0.75])) / 1.34
    bandwidth = 0.9 * min(x.std(ddof=1), quartile_width or np.inf) * len(x) ** -0.2
    x, variance = x / bandwidth, variance[0] / bandwidth**2 + 0.5
    if len(x) <= _EXACT_UP_TO:
        return 1 / _gaussian(x[:, None] - x, variance[:, None] + variance).sum(axis=1)
    return 1 / _binned_density(x, variance)


def _gaussian(offset: Array, variance: Array) -> Array:
    return np.exp(-0.5 * offset * offset / variance) / np.sqrt(variance)


def _binned_density(x: Array, variance: Array) -> Array:
    """Share each point between the nearest nodes in x and in log variance, and sum over nodes."""
    from scipy.interpolate import RegularGridInterpolator
    from scipy.signal import fftconvolve

    count = int(np.clip(8 * np.ptp(x), _POSITION_BINS, 2**17))
    positions = np.linspace(x.min(), x.max(), count)
    logs = np.log(variance)
    levels = np.linspace(logs.min(), logs.max() + 1e-6, int(min(2 + 8 * np.ptp(logs), _WIDTH_BINS)))
    cells, fractions = [], []
    for values, nodes in ((logs, levels), (x, positions)):
        place = (values - nodes[0]) / (nodes[1] - nodes[0])
        cells.append(np.minimum(place.astype(int), len(nodes) - 2))
        fractions.append((1 - place + cells[-1], place - cells[-1]))
    mass = np.zeros((len(levels), count))
    for i, j in np.ndindex(2, 2):
        np.add.at(mass, (cells[0] + i, cells[1] + j), fractions[0][i] * fractions[1][j])

    offsets = np.arange(1 - count, count) * (positions[1] - positions[0])
    density = [
        fftconvolve(mass, _gaussian(offsets, own + np.exp(levels)[:, None]), "same", axes=1).sum(0)
        for own in np.exp(levels)
    ]
    return RegularGridInterpolator((levels, positions), np.array(density))((logs, x))
