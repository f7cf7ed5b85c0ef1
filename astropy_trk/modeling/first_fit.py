"""A first fit that neither outliers nor very unequal error bars can mislead."""

from dataclasses import replace

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset
from ..data.scaling import uninformative_rows
from .build import RelationBuilder
from .start import Start, excess_variance

__all__ = ["first_fit"]

# A row is an outlier if it misses the first fit by this many median absolute deviations.
_OUTLIER = 8
# A row is remote if it lies this many times the width of its central 70% beyond that.
_REMOTE = 3
_ROUNDS = 8
# Error bars that differ by more than this factor are too unequal for plain means to describe.
_UNEQUAL = 100.0


def first_fit(builder: RelationBuilder, *, heavy_tails: bool) -> Start:
    """Build the relation, from the rows and with the weights that its own residuals support."""
    builder = replace(builder, atypical=uninformative_rows(builder.data))
    if heavy_tails:
        builder = _without_outliers(builder)
    start, errors = builder.build(), builder.data.plus
    if not (errors.max(axis=1) > _UNEQUAL * errors.min(axis=1)).any():
        return start
    for _ in range(_ROUNDS):
        precision, previous = _precision(start, builder.has_slop), builder.precision
        ratio = (precision if previous is None else precision / previous)[start.points.is_typical]
        if ratio.max() < (_UNEQUAL**2 if previous is None else 10) * ratio.min():
            break
        guess = start.reparametrisation.to_model(start.coordinates[:1])[0]
        builder = replace(builder, precision=precision, guess=guess, may_restart=False)
        start = replace(builder.build(), restarted=start.restarted)
    return start


def _precision(start: Start, has_slop: bool) -> Array:
    """Return each row's inverse variance about the fit."""
    points = start.points
    variance = points.variance[-1]
    if points.has_errors[:-1].any():
        variance = (start.normal**2 * points.variance).sum(axis=0)
    if has_slop:
        weights = points.row_weights * points.is_typical
        variance = variance + excess_variance(
            start.residuals**2, variance, np.ones(len(points)), weights
        )
    return 1 / np.where(variance > 0, variance, variance[variance > 0].min(initial=1.0))


def _without_outliers(builder: RelationBuilder) -> RelationBuilder:
    """Mark as atypical the rows that lie far from a first fit to the others."""
    detected, needed = builder.data.detected, 2 * len(builder.function.free) + 2

    def misses(outliers: Array) -> tuple[RelationBuilder, Array, float]:
        usable = outliers.any() and (detected & ~outliers).sum() >= needed
        marked = replace(builder, atypical=outliers) if usable else builder
        start = marked.build()
        miss = start.residuals * start.scaling.unit[-1]
        miss = np.abs(miss - np.nanmedian(miss[detected]))
        return marked, miss, np.nanmedian(miss[detected])

    remote = _remote(builder.data)
    outliers = np.logical_or(
        remote[:-1].any(axis=0), builder.atypical is not None and builder.atypical
    )
    marked, miss, usual = misses(outliers)
    if (remote[-1] & ~outliers).any():
        # A flexible curve may have chased a placeholder, but a remote output may also be a peak.
        other = misses(outliers | remote[-1])
        if 2 * other[2] < usual:
            outliers, (marked, miss, usual) = outliers | remote[-1], other
    for _ in range(_ROUNDS):
        found = outliers | (detected & (miss > _OUTLIER * usual))
        if (found == outliers).all():
            break
        marked, miss, usual = misses(outliers := found)
    return marked


def _remote(data: Dataset) -> Array:
    """Mark, on each axis, rows so far from the rest that a first fit would pass through them."""
    low, high = np.quantile(data.values[:, data.detected], [0.15, 0.85], axis=1, keepdims=True)
    beyond = np.maximum(low - data.values, data.values - high)
    return np.asarray((beyond > _REMOTE * (high - low)) & (high > low))
