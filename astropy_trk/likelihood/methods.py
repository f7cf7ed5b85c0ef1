"""The ways to compute a likelihood, and the rule by which the default chooses one."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from .._typing import Array
from ..modeling.relation import Plane
from ..optimize.covariance import invert_hessian
from .groups.solve import shares_nothing, solve_groups
from .integral.choice import latent_axes, non_gaussianity
from .integral.solve import solve_integral
from .integral.split_prior import input_doubt
from .problem import Problem
from .solution import Solution
from .tangent.solve import solve_tangent

__all__ = ["METHODS", "keeps_formula", "solve"]

METHODS = ("tangent", "integral")
Solver = Callable[[Problem], Solution]

# On a line, the integral replaces the formula if it puts the slope this many of its own standard
# deviations away. At two, a steep mass function's slope covered the truth in 40% of fits. On part
# of the rows, a smaller gap is enough to try them all.
_OVERRULED, _SUSPECT = 1.0, 0.75
# The fewest and the most rows on which that is first tried.
_FEWEST_ROWS, _MOST_ROWS = 1500, 20_000
# The doubt in an input below which it counts as nearly exact.
_NEARLY_EXACT = 0.5
# The inputs' Fisher information exceeds a Gaussian's by about this many times their distance from
# one, at most. That excess is all that tells slop in x from slop in y on a line.
_INFORMATION = 100.0
# The share of a standard deviation over which the slopes are differenced.
_NUDGE = 1e-3


def solve(problem: Problem, method: str) -> Solution:
    """Fit by the named method, or by the one that suits the problem."""
    if problem.data.groups is None:
        return _solve(problem, method)
    has_own_slops = problem.pooled is not problem and len(problem.members) > 1
    if method == "auto" and has_own_slops and not shares_nothing(problem):
        # The formula's one scale cannot suit unlike slops, and that biases the slope.
        method = "integral"
    return solve_groups(problem, partial(_solve, method=method))


def keeps_formula(formula: Solution, method: str) -> bool:
    """Whether the method would take this fit by the formula, with no need to try the integral."""

    def refuse(problem: Problem) -> Solution:
        raise NotImplementedError

    with suppress(NotImplementedError):
        return _solve(formula.problem, method, lambda _: formula, refuse) is formula
    return False


def _solve(
    problem: Problem,
    method: str,
    tangent: Solver = solve_tangent,
    integral: Solver = solve_integral,
) -> Solution:
    methods, points, sharing = problem.statistic.methods, problem.points, problem.sharing
    # A few shifts of all the rows leave each row's own scatter as it was.
    is_mixed = sharing is not None and not sharing.is_global
    is_uncertain = (problem.uncertain | (problem.shifted & is_mixed))[:-1].any()
    if len(methods) == 1:
        # With several exact inputs there is nothing to integrate over.
        return (integral if methods[0] == "integral" and latent_axes(problem) else tangent)(problem)
    if method == "tangent" or not is_uncertain or problem.log_scales is not None:
        return tangent(problem)
    if method != "auto" or problem.n_gaussians or not isinstance(problem.start.relation, Plane):
        return integral(problem)
    if problem.data.selection or (sharing is not None and not sharing.is_uniform):
        return integral(problem)
    if not problem.slop.fitted.any():
        return tangent(problem)
    if points.cross:
        return integral(problem)
    if np.sum(~points.is_detection) > np.sqrt(len(points)):
        # Each limit tilts the formula's line by about 0.3 / sqrt(N) standard deviations.
        return replace(integral(problem), reason="many rows are limits")
    fitted, leverage = problem.slop.fitted, points.mean_slop_factor / points.spread**2
    is_split = fitted[-1] and (fitted & points.has_errors)[:-1].any()
    if is_split and input_doubt(problem, leverage).max() < _NEARLY_EXACT:
        # The formula would give half of the scatter to inputs that are all but exact.
        return replace(integral(problem), reason="the inputs' errors are negligible")
    formula = tangent(problem)
    return _overruling(formula, integral) or formula


def _overruling(formula: Solution, integrate: Solver) -> Solution | None:
    """Return the integral's fit of a line or plane, if that shows the formula's to be biased."""
    problem, count = formula.problem, len(formula.problem.points)
    slopes, stds = _slopes(formula)
    extremes, rows = formula.known_extremes(), min(count, _MOST_ROWS)
    if not (
        formula.converged
        and (formula.params > formula.posterior.lower)[problem.parameters["slop"]].any()
    ):
        return None
    if extremes is not None and problem.slop.fitted.sum() > 1:
        # The integral lies among the extreme fits, and must be able to tell them apart.
        gap = np.nanmax(np.abs(_plane_slopes(problem, extremes) - slopes) / stds, initial=0.0)
        if not gap > _OVERRULED:
            return None
        # Slop in x blurs the population's shape, which a line's output then shows the better.
        points, coords = problem.points.typical, problem.start.within_groups(problem.points.coords)
        axes = latent_axes(problem) + [-1] * (points.n_axes == 2 and points.limit is None)
        excess = _INFORMATION * non_gaussianity(coords[axes][:, problem.points.is_typical])
        gap *= np.sqrt(excess / (1 + excess) * rows / count)
        # A faint departure is easily misdescribed, which would mislead the integral.
        if not gap > _OVERRULED * (1 if excess > 1 else 2):
            return None
        rows = int(np.clip(rows * (6 * _OVERRULED / gap) ** 2, min(_FEWEST_ROWS, count), rows))
    for size in dict.fromkeys([rows if 2 * rows < count else count, count]):
        integral = integrate(problem.sample(size))
        is_whole = len(integral.problem.points) == count
        own, own_stds = _slopes(integral)
        gap = np.nanmax(np.abs(own - slopes) / own_stds, initial=0.0)
        if not (integral.converged and gap > (_OVERRULED if is_whole else _SUSPECT)):
            return None
        if is_whole:
            break
    return replace(integral, reason=f"the formula's slope lay {gap:.1f} sigma from it")


def _plane_slopes(problem: Problem, params: Array) -> Array:
    """Return the (K, inputs x groups) slopes of a plane."""
    slopes = problem.start.each_coefficients(params[:, problem.parameters["curve"]])[1:]
    return slopes.swapaxes(0, 1).reshape(len(params), -1)


def _slopes(solution: Solution) -> tuple[Array, Array]:
    """Return a plane's slopes, and their standard deviations, which are NaN if they are held."""
    root = invert_hessian(*solution.interior, solution.posterior.max_step).root
    slopes = _plane_slopes(
        solution.problem, solution.params + _NUDGE * np.vstack([0 * solution.params, root])
    )
    stds = np.linalg.norm(slopes[1:] - slopes[0], axis=0) / _NUDGE
    return slopes[0], np.where(stds > 0, stds, np.nan)
