"""The covariance of a best fit, in the user's terms."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..likelihood.solution import Solution
from ..optimize.covariance import Covariance, invert_hessian

__all__ = ["Uncertainty", "estimate_uncertainty"]

# Coordinates are moved by this share of their standard deviation, or of their distance from a
# bound, to see how the named parameters follow. A tiny one would be lost in rounding.
_NUDGE, _LEAST_NUDGE = 1e-2, 1e-6
# A parameter is undetermined if a flat direction moves it by this share of its standard deviation.
_DRIFT = 1e-4


class Uncertainty(NamedTuple):
    # Of the named parameters. The covariance is NaN for those that have no uncertainty.
    values: Array
    covariance: Array
    undetermined: Array
    # Of the vector: independent moves of one standard deviation, and the mask of those on a bound.
    root: Array
    on_bound: Array
    is_saddle: bool


def estimate_uncertainty(solution: Solution) -> Uncertainty:
    """Invert the information. Whatever rests on a bound is held there."""
    posterior, minimum, params = solution.posterior, solution.minimum, solution.params
    fitted = np.zeros(len(params), bool)
    fitted[minimum.index] = True
    on_bound = fitted & ((params <= posterior.lower) | (params >= posterior.upper))
    inside = ~on_bound[minimum.index]
    index, hessian = minimum.index[inside], minimum.hessian[0][inside][:, inside]
    if len(index) and not (solution.rough or minimum.at_prior_edge or solution.is_hessian_final):
        hessian = posterior.information(params, index)
    local = invert_hessian(hessian, index, posterior.max_step)
    if (
        local.is_saddle
        and (kept := ~posterior.likelihood.parameters.mask("population")[index]).any()
    ):
        # A ridge in the population's shape says nothing against the curve.
        index = index[kept]
        local = invert_hessian(hessian[kept][:, kept], index, posterior.max_step)
    local = local._replace(root=local.root * np.sqrt(_inflation(solution)))
    values, covariance, undetermined = _propagate(solution, local, index)
    return Uncertainty(values, covariance, undetermined, local.root, on_bound, local.is_saddle)


def _inflation(solution: Solution) -> float:
    """Return the factor on the covariance for the degrees of freedom that the curve used."""
    problem, likelihood = solution.problem, solution.likelihood
    if problem.assumed_variance is None:
        return 1.0
    dof = problem.points.count - likelihood.parameters["curve"].stop
    return likelihood.deviance(solution.params[None])[0] / dof if dof > 0 else np.nan


def _propagate(solution: Solution, local: Covariance, index: Array) -> tuple[Array, Array, Array]:
    """Return the named values, their covariance, and a mask of those that the data leave open."""
    posterior, params, problem = solution.posterior, solution.params, solution.problem
    index = np.concatenate([index, problem.unidentified])
    sizes = np.fmax(
        _NUDGE * np.sqrt((local.root**2).sum(axis=0)), _LEAST_NUDGE * posterior.max_step
    )
    room = np.minimum(params - posterior.lower, posterior.upper - params)
    steps = np.minimum(sizes, np.where(room > 0, _NUDGE * room, sizes))[index]
    moves = np.zeros((len(index), len(params)))
    moves[np.arange(len(index)), index] = steps
    values = posterior.likelihood.parameters.values(
        np.concatenate([params[None], params + moves, params - moves])
    )
    jacobian = (values[:, 1 : 1 + len(index)] - values[:, 1 + len(index) :]) / (2 * steps)
    factors = jacobian @ local.root[:, index].T
    covariance = factors @ factors.T
    # An unidentified coordinate is a flat direction of its own.
    unseen = jacobian[:, len(index) - len(problem.unidentified) :] * 1e-3
    drift = np.abs(np.concatenate([jacobian @ local.flat[:, index].T, unseen], axis=1))
    noise = _DRIFT * np.sqrt(covariance.diagonal()) + 1e-13 * np.abs(values[:, 0])
    if len(problem.unidentified):
        noise *= min(1.0, 1e-2 * problem.points.spread[-1] / problem.start.scatter)
    undetermined = drift.max(axis=1, initial=0.0) > noise
    undefined = undetermined | ~jacobian.any(axis=1)
    covariance[undefined] = covariance[:, undefined] = np.nan
    return values[:, 0], covariance, undetermined
