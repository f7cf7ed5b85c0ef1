"""Check that the scatter is as wide all along the curve as the fit assumes."""

import numpy as np

from .._typing import Array
from ..likelihood.problem import Problem
from ..likelihood.shared.marginal import MarginalLikelihood
from ..likelihood.solution import Solution
from ..modeling.relation import Plane

__all__ = ["scatter_concern"]

_FEWEST_ROWS, _MOST_ROWS = 15, 3000
# A trend is plain if it is this significant, in standard deviations, and if the pulls of the
# first and last third differ by this factor. Each test has a chance of 0.1% of a false alarm.
_SIGNIFICANT, _PLAIN = 3.3, 1.8
# The factor, if slop was kept off an uncertain axis. Some there would mimic a milder trend.
_PLAINER = 2.5
# The factor on a curve with slop in an input, which takes up most of a trend, and biases the fit.
_FAINT = 1.25
# Noise changes by 1.4 times its size from row to row, and a curve of the wrong shape by far less.
_ROUGH = 0.7
# A pull counts as at most this many times the median, so that a few outliers are no trend.
_CLIPPED = 5.0
# The power of the output that the scatter follows, from which it is nearer lognormal than not.
_PROPORTIONAL = 0.5


def scatter_concern(solution: Solution) -> str:
    """Say so, with the remedy, if the pulls plainly grow or shrink along the curve."""
    problem, likelihood = solution.problem, solution.likelihood
    data, points, start = problem.data, problem.points, problem.start
    # A cut on the output narrows the pulls beside it.
    is_cut = data.selection is not None and points.n_axes - 1 in data.selection.axes
    is_costly = isinstance(likelihood, MarginalLikelihood) and likelihood.sharing.errors.matrices
    if not problem.slop.fitted.any() or problem.assumed_variance or is_cut or is_costly:
        return ""
    rows = np.flatnonzero(points.is_detection)
    if len(rows) < _FEWEST_ROWS:
        return ""
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    pulls = np.nan_to_num(likelihood.pulls(solution.params[None], rows)[0])
    heights = start.heights(solution.params[None, likelihood.parameters["curve"]])[0]
    heights = np.nan_to_num(heights, posinf=0.0, neginf=0.0)
    places = start.within_groups(np.vstack([heights, points.coords[:-1]]))[:, rows]
    # In the order of the first input, neighbouring rows are neighbours along the curve.
    pulls, places = pulls[order := np.argsort(places[1])], places[:, order]
    trends = [_trend(pulls, np.argsort(place)) if place.any() else (0.0, 1.0) for place in places]
    number = int(np.argmax([abs(score) for score, _ in trends]))
    score, ratio = trends[number]
    if ratio < _least_factor(problem):
        return ""
    output = data.names[-1]
    along = data.names[number - 1] if number else f"the fitted {output}"
    remedy = _remedy(solution, heights[rows], points.coords[-1, rows] - heights[rows])
    return (
        f"The scatter is not constant: the pulls {'grow' if score > 0 else 'shrink'} by a factor "
        f"of {ratio:.2g} with {along}, which biases the fit and its uncertainties. {remedy}"
    )


def _least_factor(problem: Problem) -> float:
    fitted = problem.slop.fitted
    if (fitted < problem.uncertain).any():
        return _PLAINER
    return _FAINT if fitted[:-1].any() and not isinstance(problem.start.relation, Plane) else _PLAIN


def _trend(pulls: Array, order: Array) -> tuple[float, float]:
    """Return the significance of a trend in the pulls' sizes, in this order, and its factor."""
    third, sizes = len(pulls) // 3, _clipped(pulls[order])
    ranks = np.arange(len(pulls)) - (len(pulls) - 1) / 2
    score = np.nan_to_num(ranks @ sizes / np.sqrt(ranks @ ranks) / sizes.std())
    if abs(score) < _SIGNIFICANT:
        return 0.0, 1.0
    narrow, wide = [pulls[np.sort(own)] for own in (order[:third], order[-third:])][
        :: 1 if score > 0 else -1
    ]
    small, large = (_clipped(np.diff(own)).mean() for own in (narrow, wide))
    # Error bars that are too large leave no scatter to describe.
    is_scatter = large > _ROUGH * _clipped(wide).mean() and wide @ wide > third
    return (float(score), float(large / small)) if is_scatter else (0.0, 1.0)


def _clipped(values: Array) -> Array:
    sizes = np.abs(values)
    return np.minimum(sizes, _CLIPPED * np.partition(sizes, len(sizes) // 2)[len(sizes) // 2])


def _remedy(solution: Solution, heights: Array, residuals: Array) -> str:
    data, (centre, unit) = solution.problem.data, solution.problem.start.scaling
    output, heights = data.names[-1], centre[-1] + unit[-1] * heights
    has_factors = data.slop_factor is not None and np.ptp(data.slop_factor[-1]) > 0
    factors = f"{'correct the' if has_factors else 'give each row a'} slop_{output}_factor"
    is_log = len(data.names) - 1 in data.log_axes
    if not (is_log or (data.values[-1] > 0).all()):
        return f"If you know how it varies, {factors}."
    logs = heights if is_log else np.log10(np.maximum(heights, data.values[-1].min()))
    sizes = np.log10(
        np.abs(residuals) + 0.1 * np.abs(residuals).min(where=residuals != 0, initial=1.0)
    )
    power = np.cov(logs, sizes)[0, 1] / logs.var()
    if is_log and -3 * _PROPORTIONAL < power < -_PROPORTIONAL:
        return f"It looks constant in {output} itself: leave {output} out of log, or {factors}."
    if (
        not is_log
        and _PROPORTIONAL < power < 4 * _PROPORTIONAL
        and data.width_units[-1] == data.units[-1]
    ):
        return f'It looks lognormal, in proportion to {output}: pass log="{output}", or {factors}.'
    return f"If you know how it varies, {factors}."
