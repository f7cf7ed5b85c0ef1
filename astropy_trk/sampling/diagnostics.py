"""Whether chains have converged (Vehtari, Gelman, Simpson, Carpenter & Bürkner 2021)."""

import numpy as np
from scipy import fft, special

from .._typing import Array

__all__ = ["diagnose"]


def diagnose(chains: Array) -> tuple[Array, Array]:
    """Return the effective sample size and split R-hat of (parameters, steps, walkers) chains.

    Each is the worse of that of the values, which governs their mean, and that of their ranks,
    which holds however heavy the tails.
    """
    count, half = len(chains), chains.shape[1] // 2
    if half < 2:
        return np.zeros(count), np.full(count, np.inf)
    halves = np.concatenate([chains[:, :half], chains[:, -half:]], axis=2).transpose(0, 2, 1)
    flat = halves.reshape(count, -1)
    scores = np.empty_like(flat)
    quantiles = special.ndtri((np.arange(flat.shape[1]) + 0.5) / flat.shape[1])
    order, trim = flat.argsort(axis=1), flat.shape[1] // 2000
    np.put_along_axis(scores, order, quantiles, axis=1)
    # With very few points a slop has no finite variance, and its largest draws would decide all.
    low, high = np.take_along_axis(flat, order[:, [trim, -1 - trim]], axis=1).T[:, :, None, None]
    halves = np.clip(halves, low, high)
    series = np.concatenate([halves - halves[:, :1, :1], scores.reshape(halves.shape)])

    means = series.mean(axis=2)
    length = fft.next_fast_len(2 * half, real=True)
    spectrum = fft.rfft(series - means[..., None], length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    autocovariance = fft.irfft(power, length)[:, :half] / half
    within = autocovariance[:, :1] * half / (half - 1)
    pooled = autocovariance[:, :1] + means.var(axis=1, ddof=1)[:, None]
    correlation = 1 - (within - autocovariance) / pooled
    correlation[:, 0] = 1.0
    # Geyer's rule: sum pairs of lags while they are positive and falling.
    pairs = correlation[:, : half // 2 * 2].reshape(len(series), -1, 2).sum(axis=2)
    time = np.maximum(
        2 * np.maximum(np.minimum.accumulate(pairs, axis=1), 0.0).sum(axis=1) - 1, 1.0
    )
    ess = np.nan_to_num(flat.shape[1] / time).reshape(2, count)
    rhat = np.nan_to_num(np.sqrt(pooled / within)[:, 0], nan=np.inf, posinf=np.inf).reshape(
        2, count
    )
    return ess.min(axis=0), rhat.max(axis=0)
