"""Signs that replacing a curve by its tangents has misled a fit."""

from dataclasses import replace

import numpy as np

from .._typing import Array
from ..likelihood.objective import Objective
from ..likelihood.statistics import STATISTICS

__all__ = ["SEVERE_SAG", "inflates_slop", "sag"]

# A fall in -2 ln L of four standard deviations.
_INFLATED = 16.0
# An rms pull: the tangents then miss the curve by a good part of what the points do.
SEVERE_SAG = 0.35


def inflates_slop(objective: Objective, params: Array) -> bool:
    """Whether the residuals are far likelier with less slop than TRK chose.

    TRK's own term falls as the slop grows wherever the curve is much steeper, or flatter, than
    the scale suits. On a line that cancels, but across decades of slope it does not.
    """
    slop = objective.layout.slop
    if not (objective.has_jumps and objective.statistic.scale == "optimum" and params[slop].any()):
        return False
    trials = np.tile(params, (3, 1))
    trials[1:, slop] -= np.array([[0.75], [0.99]]) * (params - objective.lower)[slop]
    costs = replace(objective, statistic=STATISTICS["d05"], log_prior=None)(trials)
    return bool(costs[1:].min() < costs[0] - _INFLATED)


def sag(objective: Objective, params: Array) -> float:
    """Return how far the curve leaves its tangents across the ellipses, as an rms pull.

    On average over an ellipse, that is half the curve's second difference.
    """
    if not objective.has_jumps:
        return 0.0
    points, params = objective.points, params[None]
    values = objective.surface.expand(params[:, objective.layout.curve])[:, :, None]
    at, ellipse = points.coords[:-1], objective.ellipse(params, points)
    middle, drop, slopes = objective.surface.height(values, list(at)), 0.0, []
    for axis, variance in enumerate(ellipse.variance[:-1]):
        width = np.sqrt(0.0 if variance is None else variance)
        down, up = (
            objective.surface.height(values, [*at[:axis], at[axis] + side * width, *at[axis + 1 :]])
            for side in (-1, 1)
        )
        drop = drop + (up + down) / 2 - middle
        slopes.append(np.nan_to_num((up - down) / (2 * width)))
    # Capped, so that a few points at a pole do not speak for all.
    squares = np.minimum(np.nan_to_num(drop * drop / ellipse.project(slopes).variance)[0], 4.0)
    squares[points.censored] = 0.0
    return float(np.sqrt(points.mean(squares)))
