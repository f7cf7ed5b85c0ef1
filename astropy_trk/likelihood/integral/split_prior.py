"""A weak prior on how the slop is shared, since a line through a Gaussian cloud cannot tell."""

from typing import NamedTuple

import numpy as np

from ..._typing import Array
from ...modeling.relation import Plane
from ...modeling.start import excess_variance
from ..problem import Problem

__all__ = ["SplitPrior", "first_slop", "input_doubt"]

# A share of a variance that is rounding.
_ROUNDING = 1e-25
# How tightly a stated split is held, as a share of the slop's standard error.
_HELD = 1e-2
# An input's errors hardly matter below this share of the output's variance. With none, slop that
# lies wholly on it costs 4 (1 + _FIRMER), which is three standard deviations.
_NEGLIGIBLE, _FIRMER = 0.1, 1.25
# A line keeps TRK's even split for longer, since its data can seldom correct the prior.
_NEGLIGIBLE_ON_LINE = 2e-3


class SplitPrior(NamedTuple):
    """Pulls the axes' shares of the residuals' excess variance towards those that are expected.

    On a line those are equal, and all the slop on one axis costs 1 in -2 ln L. So where the data
    are silent the split is TRK's even one, with a standard deviation that spans a to b, and where
    they speak it yields. But an input whose errors hardly matter is expected to have no slop, like
    an exact one, so that a few points' chance scatter does not give it some.
    """

    # Each axis's mean squared slope, or 0 if its slop is not fitted.
    leverage: Array
    # Twice the standard error of the excess variance. It lets the prior vanish with the slop.
    softening: float
    # Each axis's expected share, and the cost of a share that is wholly wrong.
    expected: Array
    firmness: float
    # The first fitted axis's share, if that is to be held and not merely pulled.
    held: float | None = None

    @classmethod
    def of(cls, problem: Problem) -> "SplitPrior":
        start, points = problem.start, problem.points
        typical = points.is_typical & np.isfinite(start.residuals)
        squares = (start.normal**2 * _factors(problem))[:, typical].mean(axis=1)
        # The first fit is too shallow. For a line this gives sd(y) / sd(x), whichever is called y.
        curves = np.where(typical, [points.coords[-1], points.coords[-1] - start.residuals], 0.0)
        seen, explained = start.within_groups(curves)[:, typical].var(axis=1)
        squares[:-1] *= seen / explained if explained > _ROUNDING * seen else 0.0
        leverage = np.where(squares > 0, squares, (points.spread[-1] / points.spread) ** 2)
        slop = first_slop(problem, 1 / leverage)[:, None] * _factors(problem)
        variance = (start.normal**2 * (points.variance + slop)).sum(axis=0)
        rows = typical & (variance > 0)
        error = np.sqrt(2 / (points.row_weights[rows] / variance[rows] ** 2).sum())
        expected, firmness = 1.0 * problem.slop.fitted, 1.0
        if expected[-1]:
            expected[:-1] *= input_doubt(problem, leverage)
            firmness += _FIRMER * (1 - expected[:-1].max())
        return cls(leverage * problem.slop.fitted, 2 * error, expected / expected.sum(), firmness)

    def __call__(self, variances: Array) -> Array:
        """Return -2 ln of the prior, for the (K, axes) variances of the slop."""
        parts = (variances * self.leverage)[:, self.leverage > 0]
        total, count = parts.sum(axis=1, keepdims=True), parts.shape[1]
        if self.held is not None:
            return ((parts[:, 0] - self.held * total[:, 0]) / (_HELD * self.softening)) ** 2
        misses = (parts - total * self.expected[self.leverage > 0]) / (total + self.softening)
        return self.firmness * (misses**2).sum(axis=1) * count / (count - 1)


def input_doubt(problem: Problem, leverage: Array) -> Array:
    """Return how much each input's errors matter beside the output's, from 0 to at most 1."""
    points = problem.points
    errors = leverage * points.typical.mean_variance / points.mean_slop_factor
    least = _NEGLIGIBLE_ON_LINE if isinstance(problem.start.relation, Plane) else _NEGLIGIBLE
    return np.fmin(errors[:-1] / errors[-1] / least, 1.0)


def first_slop(problem: Problem, shares: Array) -> Array:
    """Return the variances, in these proportions, that explain the first fit's residuals."""
    start, points, shares = problem.start, problem.points, shares * problem.slop.fitted
    squares = start.normal**2 * _factors(problem)
    variance = (start.normal**2 * points.variance).sum(axis=0) + problem.slop.floor @ squares
    for (i, j), covariance in points.cross.items():
        variance = variance + 2 * start.normal[i] * start.normal[j] * covariance
    weights = points.row_weights * points.is_typical
    return problem.slop.floor + shares * excess_variance(
        start.residuals**2, variance, shares @ squares, weights
    )


def _factors(problem: Problem) -> Array | float:
    return 1.0 if problem.points.slop_factor is None else problem.points.slop_factor
