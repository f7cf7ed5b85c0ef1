"""Where each unknown starts, how far it may go, and whether it is fitted."""

from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..data.points import Points
from ..engines.mixture import NARROWEST
from ..inputs.options import SlopChoice
from .relation import Relation
from .unknowns import Unknowns

__all__ = ["TAILS_RANGE", "Space", "parameter_space"]

# A fitted nu stays between a Cauchy distribution and one that no data could tell from a Gaussian.
TAILS_RANGE = (1.0, 1000.0)
_MAX_LEAN, _MAX_LOG_ODDS = 0.95, 7.0


class Space(NamedTuple):
    starts: Array
    free: Array
    lower: Array
    upper: Array
    reach: Array


def parameter_space(
    unknowns: Unknowns,
    points: Points,
    slop: SlopChoice,
    factors: Array | None,
    tails: Any,
    mixture: Array,
) -> Space:
    """Fill in the layout. ``factors`` are the user's scales, where those are set."""
    layout, relation = unknowns.layout, unknowns.relation
    start, free = np.zeros(layout.size), layout.mask(layout.curve, layout.mixture)
    low, high, reach = start - np.inf, start + np.inf, start + 1.0
    low[layout.curve], high[layout.curve] = relation.chart.bounds
    if factors is not None:
        start[layout.scale] = np.log(factors * relation.frame.unit / relation.frame.unit[0])

    start[layout.slop] = low[layout.slop] = (slop.known / unknowns.slop_units) ** 2
    high[layout.slop] = np.inf if slop.scattered.any() else 0.0
    free[layout.slop] = slop.fitted
    reach[layout.slop] = (points.spread**2 + points.mean_variance) / points.mean_slop_factor
    if slop.normal:
        reach[layout.slop] = (reach[layout.slop] * np.exp(2 * start[layout.scale])).min()
    if layout.has_lean:
        low[layout.lean], high[layout.lean], free[layout.lean] = -_MAX_LEAN, _MAX_LEAN, slop.fitted

    if tails == "fit":
        start[layout.tails], free[layout.tails], reach[layout.tails] = 0.25, True, 0.3
        high[layout.tails], low[layout.tails] = 1 / np.array(TAILS_RANGE)
    elif tails is not None:
        start[layout.tails] = low[layout.tails] = high[layout.tails] = 1 / tails
    if layout.n_gaussians:
        low[layout.mixture], high[layout.mixture] = _mixture_bounds(relation, layout.n_gaussians)
        start[layout.mixture] = np.clip(mixture, low[layout.mixture], high[layout.mixture])

    starts = np.tile(start, (len(relation.starts), 1))
    starts[:, layout.curve] = relation.starts
    return Space(starts, free, low, high, reach)


def _mixture_bounds(relation: Relation, count: int) -> tuple[Array, Array]:
    """Keep each Gaussian near the data, which makes its posterior proper even if it is empty."""
    x, spread = relation.points.coords[0], relation.points.spread[0]
    low = [x.min() - spread, NARROWEST * spread, -_MAX_LOG_ODDS]
    high = [x.max() + spread, np.ptp(x) + 2 * spread, _MAX_LOG_ODDS]
    return np.repeat(low, count)[:-1], np.repeat(high, count)[:-1]
