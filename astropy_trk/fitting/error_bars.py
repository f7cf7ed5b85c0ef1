"""How well the error bars alone explain the data."""

from dataclasses import replace

import numpy as np

from ..likelihood.compose import compose
from ..likelihood.posterior import Posterior
from ..likelihood.problem import Problem
from ..likelihood.solution import Solution
from ..likelihood.statistics import STATISTICS
from ..likelihood.tangent.likelihood import TangentLikelihood
from ..optimize.newton import CLOSE_ENOUGH, minimise
from ..parameters.blocks import SlopBlock
from ..parameters.parameter_set import Block, ParameterSet

__all__ = ["least_chi2", "without_slop"]

# A chi-squared that has not settled by then is a poor one, whatever its last digits.
_MAX_ITERATIONS = 15


def least_chi2(solution: Solution) -> float:
    """Return the least chi-squared of the detections, with no slop, tails or priors.

    The fit itself may lie elsewhere, and its chi-squared would blame the error bars for that.
    It is NaN if some detection has no error bar.
    """
    problem, fitted, points = solution.problem, solution.likelihood, solution.problem.points
    if not problem.data.rows_with_errors[problem.data.detected].all():
        return np.nan
    is_plain = points.limit is None and points.is_gaussian and "tails" not in fitted.parameters
    if (
        is_plain
        and not fitted.statistic.has_widths
        and not (len(problem.slop.axes) or problem.priors or problem.data.selection)
    ):
        return float(solution.minimum.value[0])
    if points.limit is not None:
        # Limits count for nothing, and some have no error bar.
        points = replace(
            points,
            variance=np.where(points.is_detection, points.variance, points.has_errors[:, None]),
            weights=points.row_weights * points.is_detection,
            limit=None,
        )
        problem = problem.with_points(points)
    posterior = without_slop(problem, fitted.parameters.blocks["curve"])
    bare, parameters = posterior.likelihood, posterior.likelihood.parameters
    start = parameters.start[None].copy()
    start[0, parameters["curve"]] = solution.params[fitted.parameters["curve"]]
    found = minimise(
        posterior, start, posterior.free, maxiter=_MAX_ITERATIONS, tolerance=CLOSE_ENOUGH
    )
    if not np.isfinite(found.value[0]):
        # A row with no error in y lies where the curve never reaches.
        return np.nan
    if points.is_gaussian:
        return max(float(found.value[0]), 0.0)
    return float(points.total(bare.pulls(found.params)[0] ** 2))


def without_slop(problem: Problem, curve: Block) -> Posterior:
    """Return chi-squared, as a function of the curve's coordinates and of slops that stay zero."""
    points = problem.points
    none, ones = np.zeros(points.n_axes, bool), np.ones(points.n_axes)
    parameters = ParameterSet([curve, SlopBlock([], none, none, 0 * ones, ones, ones)])
    data = replace(problem.data, selection=None) if problem.data.selection else problem.data
    problem = replace(problem, data=data, uncertain=points.has_errors, parameters=parameters)
    bare = compose(TangentLikelihood(problem, parameters, STATISTICS["chi2"]))
    return Posterior(bare, parameters.lower, parameters.upper)
