"""Choose the populations worth fitting, from the measured inputs alone.

A population is made more flexible only on evidence. One that is too stiff biases a curve, and one
that is too free claims to know how the slop is split when the data cannot tell.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from ..._differences import Derivatives
from ..._typing import Array
from ...data.points import Points
from ...modeling.relation import Plane
from ...optimize.newton import minimise
from ..problem import Problem
from .mixture import CutGaussian, Mixture, WideGaussian, fit_mixture
from .population import Axes, Population
from .spline import EdgedSpline

__all__ = ["best_population", "candidate_populations", "latent_axes", "non_gaussianity"]

# The rows that stand for a larger sample.
_SAMPLE = 3000
# With fewer points than this to a Gaussian or a knot, BIC is fooled by chance clumps.
_POINTS_PER_PART = 30
_MOST_GAUSSIANS, _KNOTS = 4, (2, 4, 7, 12)
# The most Gaussians where some inputs are limits.
_MOST_UNSEEN = 3
# Fewer points than this say nothing of a population's shape.
_FEWEST = 20
# The false-alarm probabilities at which the inputs no longer look Gaussian.
_ODD_MOMENTS, _ODD_HISTOGRAM = 0.05, 0.02
# A rival is fitted too if the inputs alone put it within this of the best, in -2 ln L.
_CLOSE = 8.0
# The margin by which a cut must beat its rivals, since true edges and overstated error bars both
# look like one. Where the edges are real, 2% of samples pass it.
_CUT_EVIDENCE = 11.0


class _Candidate(NamedTuple):
    score: float
    population: Population


def latent_axes(problem: Problem) -> list[int]:
    """Return the inputs whose true values are unknown. A lone input always counts."""
    points = problem.points
    unknown = problem.uncertain[:-1] | (points.limit is not None and points.limit[:-1].any(axis=1))
    unknown = unknown | problem.shifted[:-1]
    return np.flatnonzero(unknown | (points.n_axes == 2)).tolist()


def _complexity(population: Population, count: int) -> float:
    """Return the price of a population's freedom, in -2 ln L: BIC's, and more for a cut's ends."""
    return float(population.size * np.log(count) + population.is_cut * (4 + 2 * np.log(count)))


def non_gaussianity(values: Array) -> float:
    """Return roughly the largest Kullback-Leibler distance of (d, N) values from a Gaussian.

    It is zero unless their skewness and kurtosis, or their histogram, show it to be real.
    """
    count = values.shape[1]
    bins, distance = int(np.clip(count // 10, 4, 24)), 0.0
    for z in values - values.mean(axis=1, keepdims=True) if count >= _FEWEST else ():
        z = z / (np.sqrt(z @ z / count) or 1.0)
        square = z * z
        skewness, kurtosis = square @ z / count, square @ square / count or 3.0
        moments = skewness**2 / 12 + (kurtosis - 3) ** 2 / 48
        # A sample's kurtosis is far from normal, which would hide a flat top. Its inverse is not.
        evidence = skewness**2 / 12 + (9 / kurtosis - 3) ** 2 / 48
        counts = np.bincount(np.minimum((special.ndtr(z) * bins).astype(int), bins - 1), None, bins)
        histogram = special.rel_entr(counts / count, 1 / bins).sum()
        if special.chdtrc(2, 2 * count * evidence) < _ODD_MOMENTS:
            distance = max(distance, moments)
        if special.chdtrc(bins - 3, 2 * count * histogram) < _ODD_HISTOGRAM:
            distance = max(distance, histogram)
    return float(distance)


def candidate_populations(problem: Problem, *, flexible: bool = False) -> list[Population]:
    """Return the population that suits the inputs, and any rivals that they cannot rule out.

    The inputs of a selected sample say little of its parent, which is one Gaussian unless it is
    to be ``flexible``.
    """
    latent, points = latent_axes(problem), _measured(problem.points)
    count, points = len(points), points.sample(_SAMPLE)
    exact = [axis for axis in range(points.n_axes - 1) if axis not in latent]
    spread = np.sqrt(points.coords.var(axis=1) + np.median(points.variance, axis=1))[:-1]
    axes = Axes(latent, exact, points.coords[:-1].mean(axis=1), np.where(spread > 0, spread, 1.0))
    values = np.array(axes.standard(points.coords, latent))
    errors = points.variance[latent] / axes.spread[latent, None] ** 2
    trend = None
    if exact and problem.n_gaussians is None:
        trend, values = _trend(values, np.array(axes.standard(points.coords, exact)), count)

    def scored(deviance: float, population: Population) -> _Candidate:
        return _Candidate(
            deviance * count / len(points) + _complexity(population, count), population
        )

    def mixture(size: int) -> _Candidate:
        deviance, means, covariances, fractions = fit_mixture(values, errors, size)
        return scored(deviance, Mixture(problem, axes, means, covariances, fractions, trend))

    # On a line, the output shows the population's shape as well as the input does.
    is_line = (
        isinstance(problem.start.relation, Plane) and points.n_axes == 2 and points.limit is None
    )
    gaussian = mixture(problem.n_gaussians or 1)
    most, splines, mixtures, cuts = count // _POINTS_PER_PART + 1, [], [], []
    if not problem.n_gaussians and points.limit is not None and points.limit[latent].any():
        # Only the whole likelihood knows what lies beyond a limit.
        return [mixture(size).population for size in range(1, min(most, _MOST_UNSEEN) + 1)]
    if problem.data.selection and (problem.n_gaussians or 1) == 1:
        if len(latent) > 1 or trend is not None:
            return [gaussian.population]
        if not flexible:
            return [WideGaussian(problem, axes, np.array([0.0, 1.0]))]
        kinds = islice(_splines(problem, axes, values[0], errors[0], most), 2)
        return [spline for _, spline in kinds] + [mixture(2).population] * (most > 2)
    if (
        problem.n_gaussians
        or points.centres is not None
        or not non_gaussianity(points.coords if is_line else values)
    ):
        return [gaussian.population]
    if len(latent) == 1 and trend is None and problem.uncertain[latent[0]]:
        for fitted in _splines(problem, axes, values[0], errors[0], most):
            splines.append(scored(*fitted))
            if splines[-1] is not min(splines, key=_score):
                break
        # Heavy tails could reach the sample from a parent that lies anywhere, and a shift of x
        # would move the cut.
        if "tails" not in problem.parameters and not problem.shifted[:-1].any():
            cuts.append(scored(*_fit_cut(problem, axes, np.sort(values[0]))))
    # A shape that two knots describe far better than more do has no clumps to find.
    is_plain = (
        len(splines) == 2 and splines[0].score < min(gaussian.score, splines[1].score) - _CLOSE
    )
    for size in range(2, 1 + (1 if is_plain else min(most, _MOST_GAUSSIANS))):
        mixtures.append(mixture(size))
        if mixtures[-1] is not min(mixtures, key=_score):
            break
    # Errors and slop blur the inputs, so the whole data may favour a shape that they do not.
    shapes = [min(kind, key=_score) for kind in (mixtures, splines) if kind]
    best = min(shapes, key=_score, default=gaussian).score
    kept = [shape for shape in shapes if shape.score < best + _CLOSE / 2]
    kept += [gaussian] * (gaussian.score <= best)
    if cuts and cuts[0].score < min(best, gaussian.score) + _CLOSE / 2:
        edged = [shape for shape in shapes if isinstance(shape.population, EdgedSpline)]
        near = [gaussian] * (gaussian.score < cuts[0].score + _CUT_EVIDENCE + _CLOSE)
        kept += [shape for shape in edged + near if shape not in kept] + cuts
    return [candidate.population for candidate in kept]


def best_population(populations: list[Population], deviances: list[float], count: int) -> int:
    """Return the position of the one to keep, given each one's fit to the whole data."""
    scores = np.add(deviances, [_complexity(population, count) for population in populations])
    scores += _CUT_EVIDENCE * np.array([population.is_cut for population in populations])
    return int(scores.argmin())


def _score(candidate: _Candidate) -> float:
    return candidate.score


def _measured(points: Points) -> Points:
    """Return the rows that say where the inputs lie, with limits on them spread out beyond."""
    if points.deviations is not None:
        points = replace(points, coords=np.vstack([points.deviations, points.coords[-1:]]))
    if points.atypical is not None:
        widths = np.ptp(points.typical.coords[:-1], axis=1, keepdims=True)
        points = points.take(np.flatnonzero((points.variance[:-1] <= widths**2).all(axis=0)))
    if points.limit is None or not points.limit[:-1].any():
        return points
    # The output's rank is a depth that does not depend on the rows' order.
    coords, hidden = points.coords.copy(), points.limit[:-1].any(axis=0)
    depths = special.ndtri(0.5 + 0.5 * stats.rankdata(coords[-1, hidden]) / (hidden.sum() + 1))
    coords[:-1, hidden] -= points.limit[:-1, hidden] * depths * coords[:-1].std(axis=1)[:, None]
    return replace(points, coords=coords)


def _trend(values: Array, exact: Array, count: int) -> tuple[Array | None, Array]:
    """Return the inputs' regression on the exact ones, if BIC favours it, and what it leaves."""
    slopes = np.linalg.lstsq(exact.T, values.T, rcond=1e-6)[0].T
    left = values - slopes @ exact
    gain = count * np.log(values.var(axis=1) / left.var(axis=1)).sum()
    return (slopes, left) if gain > slopes.size * np.log(count) else (None, values)


@dataclass(frozen=True)
class _SplineMisfit:
    """The `Objective` of a spline that is fitted to measured values, errors and all."""

    spline: EdgedSpline
    x: Array
    lower: Array
    upper: Array
    max_step: Array
    noise = 0.0

    def __call__(self, params: Array) -> Array:
        return self.spline.misfit(params[0], self.x).value

    def derivatives(self, params: Array, index: Array) -> Derivatives:
        return self.spline.misfit(params[0], self.x)


def _splines(
    problem: Problem, axes: Axes, values: Array, errors: Array, most: int
) -> Iterator[tuple[float, Population]]:
    """Yield splines of ever more knots, fitted to the measured values, with their -2 ln L."""
    x, errors = values[order := np.argsort(values)], errors[order]
    for count in (n for n in _KNOTS if n <= max(most, 2) and len(EdgedSpline.knots(x, n)) == n):
        yield _fit_spline(EdgedSpline(problem, axes, x, errors, count), x)


def _fit_spline(spline: EdgedSpline, x: Array) -> tuple[float, Population]:
    start, lower, upper, free, max_step = spline.table
    objective = _SplineMisfit(spline, x, lower, upper, max_step)
    fit = minimise(objective, start[None], free > 0, maxiter=30, tolerance=0.1)
    start[:] = fit.params[0]
    return float(fit.value[0]), spline


def _fit_cut(problem: Problem, axes: Axes, x: Array) -> tuple[float, Population]:
    mean, square = x.mean(), x @ x / len(x)

    def misfit(natural: Array) -> float:
        tilt, precision = natural
        exponent = precision * square - 2 * tilt * mean + tilt**2 / precision - np.log(precision)
        return float(exponent + 2 * CutGaussian.log_chance(tilt, precision, 0.0, x[[0, -1]]))

    fit = optimize.minimize(misfit, [0.0, 0.5], bounds=np.transpose(CutGaussian.BOUNDS), tol=1e-5)
    return len(x) * fit.fun, CutGaussian(problem, axes, fit.x)
