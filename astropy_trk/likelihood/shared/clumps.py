"""Rows that share an error often have like inputs, as a galaxy's points or nearby redshifts do.

The slope then rests on the small differences between such rows, which errors in x blur far more
than the whole population's width suggests. So each row's population is centred on what the rows
that it shares errors with predict for it. That is a pseudo-likelihood (Besag 1975), and removes
the bias to first order in the errors.
"""

from typing import NamedTuple

import numpy as np

from ..._typing import Array
from ...data.points import Points
from ...modeling.start import Start
from .precision import Loadings, Precision

__all__ = ["Clumps", "find_clumps"]

# The gain in -2 ln L that shows clumps. The pseudo-likelihood counts each pair of rows twice.
_EVIDENCE = 14.0
_LEAST_NOISE = 0.7


class Clumps(NamedTuple):
    # (inputs, N): the measured inputs less their predictions, about their mean.
    deviations: Array
    # The population no longer sees the shifts, so a number z costs 2 a z + b z**2 instead.
    prior: Array


def find_clumps(loadings: Loadings, start: Start, points: Points, axes: Array) -> Clumps | None:
    """Return the clumps in these input ``axes``, if there are any."""
    count, variance = len(points), (start.normal**2 * points.variance).sum(axis=0)
    widths = np.sqrt(variance + 0.1 * start.scatter**2)
    lever = (loadings.directions * start.normal).sum(axis=1) / widths
    # A label's rows predict each other alike, however the curve turns their shifts.
    local = np.ones((1, count, min(loadings.local.shape[2], 1)))
    border = np.einsum("an,anr->nr", lever, loadings.border)[None]
    if local.size:
        widths, border = np.ones(count), border[..., :0]
    links = Loadings(loadings.directions[:1], local, loadings.label, border)
    precision = Precision(links, np.ones((1, 1, 1, count)))
    kept = 1 - (links.size - precision.variances(links.size).sum()) / count

    def predicted(values: Array) -> Array:
        """What the other rows say of each one's entry, in (m, N) values."""
        scaled = values / widths
        numbers = precision.solve(links.gradient(scaled[None]).T[None])[0].T
        return values - widths * (scaled - links.along(numbers)[0]) / kept

    deviations, prior = points.coords[:-1].copy(), np.zeros((2, loadings.size))
    offsets = start.within_groups(points.coords[axes])
    predictions = predicted(offsets)
    shares = np.nan_to_num((offsets * predictions).sum(axis=1) / (predictions**2).sum(axis=1))
    left = offsets - shares[:, None] * predictions
    gains = count * np.log(offsets.var(axis=1) / left.var(axis=1))
    # Rows that agree better than their errors allow were linked by their measured values.
    is_real = left.var(axis=1) > _LEAST_NOISE * np.median(points.variance[axes], axis=1)
    if not ((shares > 0) & (gains > _EVIDENCE) & is_real).any():
        return None
    deviations[axes] += left - offsets
    for axis, share, own in zip(axes, shares, left):
        if (across := loadings.directions[:, axis]).any():
            prior[0] -= loadings.gradient((across * own)[:, None])[0] / own.var()
            local, border = (
                np.einsum("an,anr->rn", across, a) for a in (loadings.local, loadings.border)
            )
            local, border = (
                a * (a - share * predicted(a)) if len(a) else a for a in (local, border)
            )
            by_label = (loadings.members @ local.T).ravel() if len(local) else []
            prior[1] += np.maximum(np.append(by_label, border.sum(axis=1)), 0.0) / own.var()
    return Clumps(deviations, prior)
