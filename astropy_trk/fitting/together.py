"""Refit a line or plane to many data sets at once, as a bootstrap or a calibration does.

Only the sets whose fit is plain are kept. Any that might warn is left to be fitted alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset
from ..likelihood.problem import Problem
from ..likelihood.tangent.likelihood import TangentLikelihood
from ..likelihood.tangent.scale import Rule
from ..likelihood.tangent.solve import TangentSolution
from ..likelihood.tangent.stack import Stack
from ..likelihood.tangent.starts import may_be_multimodal
from ..modeling.relation import Plane
from ..optimize.newton import CLOSE_ENOUGH, Minima, minimise
from .assess import collinearity
from .record import Fit
from .uncertainty import degrees_of_freedom

__all__ = ["Refits", "batch_size", "refit_together"]

# The most sets in a batch, and the most rows in a set. Larger sets gain nothing from company.
_SETS, _ROWS = 125, 4000
# With the Hessian scaled to a unit diagonal, the least curvature of a plain fit.
_FIRM = 1e-3
# The share of a standard deviation over which the named parameters are differenced.
_NUDGE = 1e-2


class Refits(NamedTuple):
    """The positions of the plain sets, and for each a row of values, their stds, and scales."""

    positions: Array
    values: Array
    stds: Array
    scales: Array


def batch_size(fit: Fit) -> int:
    """Return how many data sets like this fit's are best refitted together."""
    solution, problem = fit.solution, fit.solution.problem
    if (
        not isinstance(solution, TangentSolution)
        or type(solution.likelihood) is not TangentLikelihood
    ):
        return 1
    is_simple = (
        isinstance(problem.start.relation, Plane)
        and _is_plain(problem)
        and len(problem.points) <= _ROWS
    )
    has_more = fit.record.warnings or problem.priors or problem.ranges or problem.assumed_variance
    blocks = solution.likelihood.parameters.blocks.keys() - {"curve", "slop", "scale"}
    if not is_simple or has_more or blocks or len(problem.unidentified) or fit.function.tied:
        return 1
    if solution.search is not None:
        is_usual = solution.search.rule in (Rule.OPTIMUM, Rule.ONE_AXIS)
        return _SETS if is_usual and solution.can_follow else 1
    return _SETS


def refit_together(fit: Fit, datasets: Sequence[Dataset]) -> Refits | None:
    """Return the refits that are plain. The fit must have a `batch_size` above one."""
    solution = fit.solution
    assert isinstance(solution, TangentSolution)
    problems = {
        i: p for i, p in enumerate(map(solution.problem.with_data, datasets)) if _is_plain(p)
    }
    if not problems:
        return None
    stack = Stack(solution.posterior, [problem.points for problem in problems.values()])
    starts, is_plain = solution.followed(stack, len(problems))
    if not is_plain.any():
        return None
    free = np.append(solution.posterior.free, False)
    maxiter = solution.problem.maxiter
    best = minimise(stack, starts[is_plain], free, maxiter=maxiter, tolerance=CLOSE_ENOUGH)
    params = best.params[:, :-1]
    stds, is_firm = _uncertainties(solution, stack, best)
    kept = is_firm & (best.predicted_decrease < CLOSE_ENOUGH)
    positions = np.array([*problems])[is_plain][kept]
    values = solution.likelihood.parameters.values(params).T
    return Refits(positions, values[kept], stds[kept], solution.scales_of(params)[kept])


def _is_plain(problem: Problem) -> bool:
    points = problem.points
    is_gaussian = points.limit is None and points.is_gaussian and points.atypical is None
    return is_gaussian and not may_be_multimodal(problem) and not collinearity(problem)


def _uncertainties(solution: TangentSolution, stack: Stack, best: Minima) -> tuple[Array, Array]:
    """Return the (K, names) standard deviations, and which fits are firm and off their bounds."""
    problem, parameters, index = solution.problem, solution.likelihood.parameters, best.index
    params, count, dof = best.params[:, :-1], problem.points.count, degrees_of_freedom(solution)
    room = np.minimum(best.params - stack.lower, stack.upper - best.params)[:, index]
    in_curve, inside = index < parameters["curve"].stop, room > 0
    has_slop = (inside & ~in_curve).any(axis=1)
    squares = np.where(has_slop, count, np.fmin(stack.squared_pulls(best.params), count))
    inflation = np.maximum(squares / max(dof, 1.0), 1.0) if problem.slop.fitted.any() else 1.0
    diagonal = best.hessian.diagonal(axis1=1, axis2=2)
    unit = np.where(inside & (diagonal > 0), diagonal, np.inf) ** -0.5
    scaled = np.nan_to_num(best.hessian * unit[:, None] * unit[..., None])
    values, vectors = np.linalg.eigh(scaled + np.eye(len(index)) * ~inside[:, None])
    unit = unit * np.where(in_curve, np.sqrt(np.reshape(inflation, (-1, 1))), 1.0)
    root = vectors * unit[..., None] * np.sqrt(2 / np.maximum(values, _FIRM))[:, None]
    steps = _NUDGE * np.minimum(np.linalg.norm(root, axis=2), room)
    moves = steps[..., None] * np.eye(parameters.size)[index]
    up, down = (
        parameters.values((params[:, None] + s * moves).reshape(-1, parameters.size))
        for s in (1, -1)
    )
    jacobian = np.nan_to_num((up - down).reshape(-1, *steps.shape) / (2 * steps)).swapaxes(0, 1)
    stds = np.linalg.norm(jacobian @ root, axis=2)
    is_firm = (values[:, 0] > _FIRM) & inside[:, in_curve].all(axis=1)
    # A row with no error bar draws the likelihood to infinity as the slop vanishes.
    if not problem.points.variance.any(axis=0).all():
        is_firm &= (room[:, ~in_curve] > _FIRM * problem.start.scatter**2).any(axis=1)
    return np.where(stds > 0, stds, np.nan), is_firm
