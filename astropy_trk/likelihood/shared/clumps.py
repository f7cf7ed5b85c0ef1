"""Rows that share an error often have like inputs, as a galaxy's points or nearby redshifts do.

The slope then rests on the small differences between such rows, which errors in x blur far more
than the whole population's width suggests. So each row's population gets a centre of its own.
A label's centre is one more unknown number. Under a matrix, a row's centre is what the other rows
predict for it. That is a pseudo-likelihood (Besag 1975), good to first order in the errors.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._typing import Array
from ...data.points import Points
from ...modeling.start import Start
from ..integral.mixture import fit_mixture
from .precision import Loadings, Precision

__all__ = ["Clumps", "find_clumps"]

# The gain in -2 ln L that shows clumps. The pseudo-likelihood counts each pair of rows twice.
_EVIDENCE = 14.0
# The same, as the chance that labels with one population would differ so much.
_FALSE_ALARM = 0.005
# Rows that agree better than this share of their errors were linked by their measured values.
_LEAST_NOISE = 0.7
# A share of the labels' variance that is rounding, as when each has one exact x.
_ROUNDING = 1e-12
# The Gaussians that describe the labels' centres, and the labels that each needs.
_MOST_GAUSSIANS, _LABELS_EACH = 4, 10
# The limits of a centre's prior variance, over that of all the labels' means.
_PRIOR_RANGE = (1e-4, 10.0)


class Clumps(NamedTuple):
    # (inputs, N): the centre of each row's population, while all the numbers are zero.
    centres: Array
    # Their directions have an axis for each input's centre, after those of the data.
    loadings: Loadings
    # A number z costs 2 a z + b z**2 + c more than a unit Gaussian does.
    prior: Array
    # The places, among these numbers, of those that there were before.
    places: Array


def find_clumps(loadings: Loadings, start: Start, points: Points, axes: Array) -> Clumps | None:
    """Return the clumps in these input ``axes``, if there are any."""
    return (_of_neighbours if loadings.label is None else _of_labels)(loadings, start, points, axes)


def _of_labels(loadings: Loadings, start: Start, points: Points, axes: Array) -> Clumps | None:
    label, inputs = loadings.label, points.n_axes - 1
    assert label is not None
    counts, shifts = np.bincount(label), loadings.on_axes(loadings.local.swapaxes(1, 2))
    freedom = len(counts) - 1, len(label) - len(counts)
    centres, found = np.zeros((inputs, len(points))), {}
    for axis, values in zip(axes, start.within_groups(points.coords[axes])):
        means, *moves = (np.bincount(label, own) / counts for own in (values, *shifts[axis]))
        within = np.square(values - means[label]).sum() / freedom[1]
        # What a label's mean would vary by, if its true inputs were like any other's.
        noise = within / counts + np.square(moves).sum(axis=0)
        excess = np.square(means - np.average(means, weights=1 / noise)) @ (1 / noise) / freedom[0]
        is_real = within >= _LEAST_NOISE * np.median(points.variance[axis])
        is_real &= noise.min() > _ROUNDING * means.var()
        if is_real and special.fdtrc(*freedom, excess) < _FALSE_ALARM:
            found[axis] = own = _centre_priors(means, noise)
            centres[axis] = own.centre[label]
    if not found:
        return None
    size, count = loadings.local.shape[2], len(found)
    wider = _with_centres(loadings, np.zeros((1, inputs, 1)))
    directions = np.eye(2 * inputs + 1)[inputs + 1 + np.array([*found]), :, None]
    directions = np.broadcast_to(directions, (count, *wider.shape[1:]))
    local, border = (
        _stacked([old, *(getattr(own, name)[None, label] for own in found.values())])
        for old, name in ((loadings.local, "width"), (loadings.border, "common"))
    )
    whole = Loadings(np.concatenate([wider, directions]), local, label, border)
    prior, places = np.zeros((3, whole.size)), np.arange(whole.n_local).reshape(len(counts), -1)
    for own, column in zip(found.values(), places.T[size:]):
        prior[::2, column] = own.tilt, own.constant
    common = np.concatenate([own.common_tilt for own in found.values()])
    prior[0, whole.size - len(common) :] = common
    before = np.append(places[:, :size], whole.n_local + np.arange(loadings.border.shape[2]))
    return Clumps(centres, whole, prior, before)


class _Priors(NamedTuple):
    """Each label's centre is the likeliest one, less a width times a number of its own."""

    centre: Array
    width: Array
    tilt: Array
    constant: Array
    # (labels, Gaussians): the moves of the centres by numbers that they share.
    common: Array
    common_tilt: Array


def _centre_priors(means: Array, noise: Array) -> _Priors:
    """Fit Gaussians to the labels' means, and give each label the one Gaussian that acts alike.

    That leaves its centre the mean and variance that the mixture would (Efron 2011). One Gaussian
    for all would draw each label towards the middle of the table, and bend a curve.
    """
    count, unit = len(means), means.std()
    sizes = range(1, 1 + np.clip(count // _LABELS_EACH, 1, _MOST_GAUSSIANS))
    fits = [fit_mixture(means[None] / unit, noise[None] / unit**2, size) for size in sizes]
    _, middles, variances, fractions = min(fits, key=lambda f: f[0] + 3 * len(f[3]) * np.log(count))
    variances = variances[:, 0] * unit**2 + noise
    pulls = (means - middles * unit) / variances
    logs = np.log(fractions)[:, None] - 0.5 * (pulls**2 * variances + np.log(variances))
    shares = special.softmax(logs, axis=0)
    # The slope and the curvature of -ln of the means' density.
    slope = (shares * pulls).sum(axis=0)
    bend = (shares * (1 / variances - (pulls - slope) ** 2)).sum(axis=0)
    own = np.where(bend > 0, 1 / bend - noise, np.inf).clip(*np.multiply(_PRIOR_RANGE, unit**2))
    constant = -2 * special.logsumexp(logs, axis=0) - slope**2 * noise - np.log(own + noise)
    # The Gaussians' means are uncertain too. The population's own mean stands for the first.
    common, width = unit * shares[1:].T, np.sqrt(own)
    # The tilts make zero the likeliest value of every number, given the inputs alone.
    centre = means - noise * slope
    return _Priors(centre, width[:, None], -width * slope, constant, common, -slope @ common)


def _stacked(parts: list[Array]) -> Array:
    """Join (a, N, r) loadings that have both directions and numbers of their own."""
    ends = np.cumsum([0, *(part.shape[2] for part in parts)])
    margins = zip(ends, ends[-1] - ends[1:])
    return np.concatenate([np.pad(a, ((0, 0), (0, 0), m)) for a, m in zip(parts, margins)])


def _with_centres(loadings: Loadings, moves: Array) -> Array:
    """Return the directions, along which the centres now make these moves."""
    directions = loadings.directions
    return np.hstack([directions, np.broadcast_to(moves, directions[:, :-1].shape)])


def _of_neighbours(loadings: Loadings, start: Start, points: Points, axes: Array) -> Clumps | None:
    count, variance = len(points), (start.normal**2 * points.variance).sum(axis=0)
    widths = np.sqrt(variance + 0.1 * start.scatter**2)
    lever = (loadings.directions * start.normal).sum(axis=1) / widths
    border = np.einsum("an,anr->nr", lever, loadings.border)[None]
    links = Loadings(loadings.directions[:1], loadings.local[:1], None, border)
    precision = Precision(links, np.ones((1, 1, 1, count)))
    kept = 1 - (links.size - precision.variances().sum()) / count

    def predicted(values: Array) -> Array:
        """What the other rows say of each one's entry, in (m, N) values."""
        scaled = values / widths
        numbers = precision.solve(links.gradient(scaled[None]).T[None])[0].T
        return values - widths * (scaled - links.along(numbers)[0]) / kept

    centres, prior = np.zeros((points.n_axes - 1, count)), np.zeros((3, loadings.size))
    offsets = start.within_groups(points.coords[axes])
    predictions = predicted(offsets)
    shares = np.nan_to_num((offsets * predictions).sum(axis=1) / (predictions**2).sum(axis=1))
    centres[axes] = shares[:, None] * predictions
    left = offsets - centres[axes]
    gains = count * np.log(offsets.var(axis=1) / left.var(axis=1))
    is_real = left.var(axis=1) > _LEAST_NOISE * np.median(points.variance[axes], axis=1)
    if not ((shares > 0) & (gains > _EVIDENCE) & is_real).any():
        return None
    # A centre moves with its row, so the population sees no shift, and the prior makes up for it.
    for axis, share, own in zip(axes, shares, left):
        if (moves := np.einsum("an,anr->rn", loadings.directions[:, axis], loadings.border)).any():
            # The population's mean takes up what all the rows share.
            moves = start.within_groups(moves)
            prior[0] -= moves @ own / own.var()
            prior[1] += (moves * (moves - share * predicted(moves))).sum(axis=1).clip(0) / own.var()
    whole = replace(loadings, directions=_with_centres(loadings, loadings.directions[:, :-1]))
    return Clumps(centres, whole, prior, np.arange(loadings.size))
