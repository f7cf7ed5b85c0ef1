"""Signs that replacing a curve by its tangents has misled a fit."""

import numpy as np

from ..._typing import Array
from ..base import Likelihood
from ..posterior import Posterior
from .starts import as_statistic

__all__ = ["inflates_slop", "tangent_error"]

# A fall in -2 ln L of four standard deviations.
_INFLATED = 16.0
# The most that one point's squared error counts, so that a few at a pole do not speak for all.
_LARGEST_SQUARE = 4.0


def inflates_slop(posterior: Posterior, params: Array) -> bool:
    """Whether the residuals are far likelier with less slop than TRK chose.

    TRK's own term falls as the slop grows wherever the curve is much steeper, or flatter, than
    the scale suits. On a line that cancels, but across decades of slope it does not.
    """
    slop, trials = posterior.likelihood.parameters["slop"], np.tile(params, (3, 1))
    trials[1:, slop] -= np.array([[0.75], [0.99]]) * (params - posterior.lower)[slop]
    costs = as_statistic(posterior, "d05").likelihood.deviance(trials)
    return bool(costs[1:].min() < costs[0] - _INFLATED)


def tangent_error(likelihood: Likelihood, params: Array) -> float:
    """Return how far the curve leaves its tangents across the ellipses, as an rms pull.

    On average over an ellipse, that is half the curve's second difference.
    """
    points, relation = likelihood.points, likelihood.relation
    at = points.coords[:-1]
    values = likelihood.problem.start.coefficients(params[None, likelihood.parameters["curve"]])
    ellipse = likelihood.ellipse(params[None], points)
    middle, drop, slopes = relation.evaluate(values, list(at)), 0.0, []
    for axis, variance in enumerate(ellipse.variance[:-1]):
        width = np.sqrt(0.0 if variance is None else variance)
        down, up = (
            relation.evaluate(values, [*at[:axis], at[axis] + side * width, *at[axis + 1 :]])
            for side in (-1, 1)
        )
        drop = drop + (up + down) / 2 - middle
        slopes.append(np.nan_to_num((up - down) / (2 * width)))
    squares = np.nan_to_num(drop * drop / ellipse.project(slopes).variance)[0] * points.is_detection
    return float(np.sqrt(points.total(np.minimum(squares, _LARGEST_SQUARE)) / points.count))
