"""Relative weights of the points."""

import numpy as np

from .._typing import Array

__all__ = ["density_weights", "normalised_weights"]

_EXACT_UP_TO = 2000
# Bins in a bandwidth and in a unit of log variance, and the most bandwidths that are binned.
_POSITION_BINS, _WIDTH_BINS, _REACH = 8, 6, 1000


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
    # Bins that reached every straggler would be too many, so those are summed one by one.
    binned = (np.abs(x - np.median(x)) < _REACH) & (len(x) > _EXACT_UP_TO)
    density = np.zeros(len(x))
    if binned.any():
        density[binned] = _binned_density(x[binned], variance[binned])
    exact = np.flatnonzero(~binned)
    for rows in np.array_split(exact, 1 + len(exact) * len(x) // 100_000):
        terms = _gaussian(x[rows, None] - x, variance[rows, None] + variance)
        density[rows] += terms.sum(axis=1)
        density[binned] += terms.sum(axis=0)[binned]
    return 1 / density


def _gaussian(offset: Array, variance: Array) -> Array:
    return np.exp(-0.5 * offset * offset / variance) / np.sqrt(variance)


def _binned_density(x: Array, variance: Array) -> Array:
    """Share each point between the nearest nodes in x and in log variance, and sum over nodes."""
    from scipy import fft
    from scipy.interpolate import RegularGridInterpolator

    count = int(max(_POSITION_BINS * np.ptp(x), 512))
    positions = np.linspace(x.min(), x.max() + 1e-6, count)
    logs = np.log(variance)
    levels = np.linspace(
        logs.min(), logs.max() + 1e-6, int(min(2 + _WIDTH_BINS * np.ptp(logs), 48))
    )
    cells, fractions = [], []
    for values, nodes in ((logs, levels), (x, positions)):
        place = (values - nodes[0]) / (nodes[1] - nodes[0])
        cells.append(np.minimum(place.astype(int), len(nodes) - 2))
        fractions.append((1 - place + cells[-1], place - cells[-1]))
    mass = np.zeros((len(levels), count))
    for i, j in np.ndindex(2, 2):
        np.add.at(mass, (cells[0] + i, cells[1] + j), fractions[0][i] * fractions[1][j])

    # Padded, so that no Gaussian wraps round.
    size = fft.next_fast_len(2 * count, real=True)
    offsets = np.minimum(np.arange(size), size - np.arange(size)) * (positions[1] - positions[0])
    sources, spectra = fft.rfft(mass, size), np.zeros((len(levels), size // 2 + 1), complex)
    for i, own in enumerate(np.exp(levels)):
        kernels = fft.rfft(_gaussian(offsets, own + np.exp(levels)[:, None]))
        spectra[i] = (sources * kernels).sum(axis=0)
    density = fft.irfft(spectra, size)[:, :count]
    return RegularGridInterpolator((levels, positions), density)((logs, x))
