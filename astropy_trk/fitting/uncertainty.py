"""The covariance of a best fit, in the user's terms."""

from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..likelihood.groups.freedom import restored_freedom
from ..likelihood.solution import Solution
from ..optimize.covariance import Covariance, invert_hessian
from ..optimize.sparsity import propagate

__all__ = ["Uncertainty", "degrees_of_freedom", "estimate_uncertainty"]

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
    # How far each moves with each row of the root.
    factors: Array
    # Of the vector: independent moves of one standard deviation, and the mask of those on a bound.
    root: Array
    on_bound: Array
    is_saddle: bool
    # The factor on the curve's covariance, for the degrees of freedom that it used.
    inflation: float


def estimate_uncertainty(solution: Solution) -> Uncertainty:
    """Invert the information. Whatever rests on a bound is held there."""
    posterior, minimum, params = solution.posterior, solution.minimum, solution.params
    fitted = np.zeros(len(params), bool)
    fitted[minimum.index] = True
    on_bound = fitted & ((params <= posterior.lower) | (params >= posterior.upper))
    (hessian, index), (inflation, factors) = solution.interior, _inflations(solution)
    trust = np.where(factors[index] > 0, factors[index], 1.0) ** -0.5
    trust = trust * trust[:, None]
    is_ready = solution.rough or minimum.at_prior_edge or solution.is_hessian_final
    if len(index) and (not is_ready or (posterior.prior is not None and not minimum.at_prior_edge)):
        hessian = posterior.information(params, index, trust)
    else:
        hessian = hessian * trust
    local = invert_hessian(hessian, index, posterior.max_step)
    if (
        local.is_saddle
        and (kept := ~posterior.likelihood.parameters.mask("population")[index]).any()
    ):
        # A ridge in the population's shape says nothing against the curve.
        index = index[kept]
        local = invert_hessian(hessian[kept][:, kept], index, posterior.max_step)
    values, covariance, undetermined, factors = _propagate(solution, local, index)
    # With no error bars, an exact fit leaves no doubt, and one with no freedom leaves no clue.
    root = local.root * (1.0 if inflation > 0 else inflation)
    covariance *= 1.0 if inflation > 0 else inflation
    return Uncertainty(
        values, covariance, undetermined, factors, root, on_bound, local.is_saddle, inflation
    )


def degrees_of_freedom(solution: Solution) -> float:
    """Return how many more informative detections there are than the curve has parameters."""
    return solution.problem.points.typical.count - solution.likelihood.parameters["curve"].stop


def _inflations(solution: Solution) -> tuple[float, Array]:
    """Return the factor on the curve's covariance, and that on each coordinate's variance.

    The fitted curve is closer to the points than the true one, so the likeliest scatter is too
    small. This is the textbook's n - p in place of n. A group with its own slop has its own n.
    """
    problem, likelihood, dof = solution.problem, solution.likelihood, degrees_of_freedom(solution)
    points, parameters = problem.points, likelihood.parameters
    factors, whole = np.ones(parameters.size), 1.0
    if problem.assumed_variance is not None:
        whole = likelihood.deviance(solution.params[None])[0] / dof if dof > 0 else np.nan
    if problem.assumed_variance is not None or not problem.slop.fitted.any():
        factors[parameters["curve"]] = whole
        return whole, factors
    has_slop: Any = (solution.params > solution.posterior.lower)[parameters.places("slop")].any(
        axis=1
    )
    group = (
        problem.data.groups.index
        if len(has_slop) > 1 and problem.data.groups
        else 0 * points.is_typical
    )
    weights = points.row_weights * points.is_typical
    counts = np.bincount(group, weights)
    squares = counts - restored_freedom(problem)
    if not has_slop.all():
        pulls = np.where(points.is_typical, likelihood.pulls(solution.params[None])[0], 0.0)
        squares = np.where(
            has_slop, squares, np.fmin(np.bincount(group, weights * pulls**2), squares)
        )
    factors[parameters["curve"]] = whole = max(squares.sum() / max(dof, 1.0), 1.0)
    if len(has_slop) > 1:
        places = parameters.places("curve")
        own = places[:, np.ptp(places, axis=0) > 0]
        spare = counts - own.shape[1] - (places.shape[1] - own.shape[1]) * counts / counts.sum()
        factors[own] = np.maximum(squares / np.maximum(spare, 1.0), 1.0)[:, None]
    return whole, factors


def _propagate(solution: Solution, local: Covariance, index: Array) -> tuple[Array, ...]:
    """Return the named values, their covariance, which the data leave open, and the factors."""
    posterior, params, problem = solution.posterior, solution.params, solution.problem
    index = np.concatenate([index, problem.unidentified])
    sizes = np.fmax(
        _NUDGE * np.sqrt((local.root**2).sum(axis=0)), _LEAST_NUDGE * posterior.max_step
    )
    room = np.minimum(params - posterior.lower, posterior.upper - params)
    steps = np.zeros(len(params))
    steps[index] = np.minimum(sizes, np.where(room > 0, _NUDGE * room, sizes))[index]
    values, jacobian = posterior.likelihood.parameters.jacobian(params, steps)
    factors, covariance = propagate(jacobian, local.root)
    # An unidentified coordinate is a flat direction of its own.
    unseen = jacobian[:, problem.unidentified] * 1e-3
    drift = np.abs(np.concatenate([jacobian @ local.flat.T, unseen], axis=1))
    noise = _DRIFT * np.sqrt(covariance.diagonal()) + 1e-13 * np.abs(values)
    if len(problem.unidentified):
        noise *= min(1.0, 1e-2 * problem.points.spread[-1] / problem.start.scatter)
    undetermined = drift.max(axis=1, initial=0.0) > noise
    undefined = undetermined | ~jacobian.any(axis=1)
    covariance[undefined] = covariance[:, undefined] = np.nan
    return values, covariance, undetermined, factors
