"""Fit a line or plane to many data sets at once, on the axes and with the choices of one fit.

Only the sets whose fit is plain are kept. Any that might warn is left to be fitted alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset
from ..likelihood.methods import keeps_formula
from ..likelihood.problem import Problem
from ..likelihood.tangent.direct import is_ordinary
from ..likelihood.tangent.likelihood import TangentLikelihood
from ..likelihood.tangent.scale import Rule
from ..likelihood.tangent.solve import TangentSolution
from ..likelihood.tangent.stack import Stack
from ..likelihood.tangent.starts import may_be_multimodal
from ..modeling.relation import Plane
from ..optimize.newton import CLOSE_ENOUGH, Minima, minimise
from .assess import collinearity
from .error_bars import without_slop
from .record import Fit
from .scatter_trend import scatter_concern

__all__ = ["batch_size", "fit_together", "refit_together"]

# The most sets in a batch, and the most rows in a set. Larger sets gain nothing from company.
_SETS, _ROWS = 64, 4000
# With the Hessian scaled to a unit diagonal, the least curvature of a plain fit.
_FIRM = 1e-3
# The share of a standard deviation over which the named parameters are differenced.
_NUDGE = 1e-2
# A plain fit needs few iterations. A fresh one stops at this fall in -2 ln L.
_MAX_ITERATIONS, _FINE = 15, 1e-6
# A model's parameters may run out of digits if the data lie this many times their scatter from
# zero. Scatter counts as at least this share of the spread.
_FAR, _LEAST_SCATTER = 1e11, 1e-7


class Plain(NamedTuple):
    """One set's fit: each name's value and standard deviation, and the scales."""

    values: Array
    stds: Array
    scales: Array
    dof: float
    minus2lnl: float = np.nan
    chi2: float = np.nan


class _Batch(NamedTuple):
    """The sets whose fits are plain, by their position, and a row of all else for each."""

    fits: dict[int, Plain]
    minima: Minima
    extremes: Array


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


def refit_together(fit: Fit, datasets: Sequence[Dataset]) -> dict[int, Plain]:
    """Return the plain refits of data like the fit's own, whose `batch_size` is above one."""
    solution: Any = fit.solution
    problems = _problems(fit, datasets)
    starts = np.tile(solution.beginnings(), (len(problems), 1, 1))
    return _solve(solution, problems, starts, CLOSE_ENOUGH).fits if problems else {}


def fit_together(fit: Fit, datasets: Sequence[Dataset]) -> dict[int, Plain]:
    """Return the plain fits of other data, each of which has passed the checks of a fresh one."""
    solution: Any = fit.solution
    is_linear = solution.likelihood.relation.is_linear and not solution.problem.uncertain[:-1].any()
    problems = _problems(fit, datasets) if is_linear or is_ordinary(solution.posterior) else {}
    if not problems:
        return {}
    posteriors = {
        place: replace(solution.posterior, likelihood=solution.likelihood.changed(problem=problem))
        for place, problem in problems.items()
    }
    starts = np.array([*map(solution.beginnings, posteriors.values())])
    fits, minima, extremes = _solve(solution, problems, starts, _FINE)
    if not fits:
        return {}
    chi2, found = _least_chi2(solution, [problems[place] for place in fits], minima.params), {}
    for row, (place, plain) in enumerate(fits.items()):
        minimum = replace(minima.pick(row), params=minima.params[[row], :-1])
        own = solution.at(posteriors[place], minimum, extremes[row, :, :-1])
        if (
            chi2[row] != np.inf
            and keeps_formula(own, fit.record.options.method)
            and not scatter_concern(own)
        ):
            found[place] = plain._replace(
                minus2lnl=own.likelihood.minus2lnl(own.params, minimum.value[0]), chi2=chi2[row]
            )
    return found


def _problems(fit: Fit, datasets: Sequence[Dataset]) -> dict[int, Problem]:
    problems = enumerate(map(fit.solution.problem.with_data, datasets))
    return {place: problem for place, problem in problems if _is_plain(problem)}


def _solve(
    solution: TangentSolution, problems: dict[int, Problem], starts: Array, tolerance: float
) -> _Batch:
    stack = Stack(solution.posterior, [problem.points for problem in problems.values()])
    starts, extremes, is_sound = solution.followed(stack, starts)
    # Those that are not sound only keep the rows in step.
    starts[~is_sound, :-1] = solution.params
    free = np.append(solution.posterior.free, False)
    best = minimise(stack, starts, free, maxiter=_MAX_ITERATIONS, tolerance=tolerance)
    # With point weights, each set has its own effective number of rows.
    counts = np.array([problem.points.count for problem in problems.values()])
    dofs = counts - solution.likelihood.parameters["curve"].stop
    params = best.params[:, :-1]
    stds, is_firm = _uncertainties(solution, stack, best, counts, dofs)
    kept = np.flatnonzero(is_sound & is_firm & (best.predicted_decrease < CLOSE_ENOUGH))
    values, scales = solution.likelihood.parameters.values(params).T, solution.scales_of(params)
    places = [*problems]
    fits = {places[row]: Plain(values[row], stds[row], scales[row], dofs[row]) for row in kept}
    return _Batch(fits, best.take(kept), extremes[kept])


def _least_chi2(solution: TangentSolution, problems: list[Problem], params: Array) -> Array:
    """Return each set's, which is NaN with no error bars, and infinite if it was not found."""
    if not solution.problem.points.has_errors.any():
        return np.full(len(problems), np.nan)
    bare = without_slop(solution.problem, solution.likelihood.parameters.blocks["curve"])
    curve = bare.likelihood.parameters["curve"]
    starts = np.zeros((len(problems), len(bare.lower) + 1))
    starts[:, curve], starts[:, -1] = params[:, curve], np.arange(len(problems))
    stack, free = Stack(bare, [problem.points for problem in problems]), np.append(bare.free, False)
    found = minimise(stack, starts, free, maxiter=_MAX_ITERATIONS, tolerance=_FINE)
    return np.where(found.predicted_decrease < CLOSE_ENOUGH, np.maximum(found.value, 0.0), np.inf)


def _is_plain(problem: Problem) -> bool:
    points = problem.points
    is_gaussian = points.limit is None and points.is_gaussian and points.atypical is None
    return is_gaussian and not (
        may_be_multimodal(problem) or collinearity(problem) or _is_far_off(problem)
    )


def _is_far_off(problem: Problem) -> bool:
    distance = np.abs(problem.data.values[:, 0] / problem.start.scaling.unit).max() / _FAR
    return bool(distance > _LEAST_SCATTER and distance**2 > problem.points.unexplained)


def _uncertainties(
    solution: TangentSolution, stack: Stack, best: Minima, counts: Array, dofs: Array
) -> tuple[Array, Array]:
    """Return the (K, names) standard deviations, and which fits are firm and off their bounds."""
    problem, parameters, index = solution.problem, solution.likelihood.parameters, best.index
    params = best.params[:, :-1]
    room = np.minimum(best.params - stack.lower, stack.upper - best.params)[:, index]
    in_curve, inside = index < parameters["curve"].stop, room > 0
    has_slop = (inside & ~in_curve).any(axis=1)
    squares = np.where(has_slop, counts, np.fmin(stack.squared_pulls(best.params), counts))
    inflation = (
        np.maximum(squares / np.maximum(dofs, 1.0), 1.0) if problem.slop.fitted.any() else 1.0
    )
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
