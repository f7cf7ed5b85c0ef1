"""Allow for the degrees of freedom that many groups' own parameters take from a shared slop.

Each group's curve lies closer to its points than the truth does. With a few rows to a group, the
likeliest slop is then many standard deviations too small, however many groups there are (Neyman &
Scott 1948). The remedy is the restricted likelihood (Patterson & Thompson 1971): the rows that
those parameters use up no longer pay for their width.
"""

import numpy as np

from ..._typing import Array
from ...modeling.groups import GroupedStart
from ..base import Likelihood, Penalty
from ..problem import Problem

__all__ = ["freedom_penalties", "restored_freedom"]

# The bias of the slop, in its standard deviations, that is left as plain maximum likelihood has it.
_TOLERATED = 0.5


def restored_freedom(problem: Problem) -> float:
    """Return how many degrees of freedom are given back to the slop."""
    if not isinstance(problem.start, GroupedStart) or problem.pooled is not problem:
        return 0.0
    if not problem.parameters.free[problem.parameters["slop"]].any():
        return 0.0
    # One group's worth is lost in any fit.
    used = np.sort(_used(problem))[:-1].sum()
    return float(max(used - _TOLERATED * np.sqrt(2 * problem.points.typical.count), 0.0))


def freedom_penalties(likelihood: Likelihood, *, sampled: bool) -> list[Penalty]:
    problem, parameters = likelihood.problem, likelihood.parameters
    start, is_tilted = problem.start, bool(problem.uncertain[:-1].any())
    assert isinstance(start, GroupedStart)
    used = _used(problem)
    if sampled:
        # Integrating over them refunds ln V, and the formula charges something else.
        restored = (used.sum() - used.max()) * (is_tilted and likelihood.method == "tangent")
    else:
        restored = restored_freedom(problem)
    if not restored:
        return []
    points = problem.points
    variance = (start.normal**2 * points.variance).sum(axis=0) + start.scatter**2
    weights = points.row_weights * points.is_typical / variance
    totals = np.bincount(start.group, weights)
    shares = restored / used.sum() * np.divide(used, totals, 0 * totals, where=totals > 0)
    shares = weights * shares[start.group]

    def pieces(params: Array) -> Array:
        projection = likelihood.at_measured(params)
        terms = likelihood.plain.width_terms(projection) - sampled * np.log(projection.variance)
        return -problem.sum_groups(np.where(shares > 0, terms * shares, 0.0 * params[:, :1]))

    reads = parameters.places("slop", "scale", *["curve"] * is_tilted, count=len(used))
    return [Penalty(pieces, reads)]


def _used(problem: Problem) -> Array:
    """Return the degrees of freedom that each group's own parameters use."""
    start = problem.start
    assert isinstance(start, GroupedStart)
    counts = np.bincount(start.group, problem.points.is_typical)
    return np.minimum(counts, np.count_nonzero(np.ptp(start.places, axis=0)))
