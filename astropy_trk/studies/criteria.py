"""AIC and BIC of one fit, and what two fits must share for them to be compared."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset
from ..engines.newton import minimise
from ..problem.verdict import Optimum
from ..results.result import FitResult

__all__ = ["Criteria", "criteria", "difference", "scale_factors"]

_LOG_2PI = np.log(2 * np.pi)
# Changes in -2 ln L to overlook: in a smooth one, and where points can switch tangents.
_NEGLIGIBLE, _JUMP = 0.01, 0.3


class Criteria(NamedTuple):
    n_parameters: int
    aic: float
    bic: float


def criteria(optimum: Optimum) -> Criteria:
    """Return the criteria, or raise a ValueError if the fit is no maximum of its likelihood."""
    problem, params = optimum.problem, optimum.params[None]
    if not optimum.converged:
        raise ValueError("it did not converge")
    # Priors move a fit off the maximum, and the best cell of an unrefined grid is only near it.
    best = minimise(optimum.likelihood, params, problem.plan.free, maxiter=problem.plan.maxiter)
    allowed = _JUMP if optimum.likelihood.has_jumps else _NEGLIGIBLE
    if best.value[0] < optimum.likelihood(params)[0] - allowed:
        cause = "its priors move it off" if problem.priors else "it is not at"
        raise ValueError(f"{cause} the maximum of the likelihood, which AIC and BIC need")
    # Without error bars or slop, the variance is in effect one more fitted parameter.
    size = len(problem.unknowns.free) + (problem.stand_in_variance is not None)
    deviance = _with_constants(optimum)
    return Criteria(
        size, deviance + 2 * size, deviance + size * float(np.log(problem.objective.points.count))
    )


def _with_constants(optimum: Optimum) -> float:
    """Return -2 ln L, as a density in the data's units."""
    problem, objective = optimum.problem, optimum.likelihood
    value, points = FitResult(optimum).minus2lnl, objective.points
    if problem.stand_in_variance is not None:
        return float(points.count * (np.log(value / points.count) + _LOG_2PI + 1))
    if objective.statistic.density_in == "all":
        limits = points.count - points.detections.count
        return value + (points.n_axes * points.count - limits) * _LOG_2PI
    if objective.statistic.density_in != "none":
        return value + points.detections.count * _LOG_2PI

    # Chi-squared is -2 ln L at each point's best true position, less its Gaussian's normalisation.
    points, axes = points.detections, np.arange(points.n_axes)
    unit, ellipse = problem.relation.frame.unit, objective.ellipse(optimum.params[None], points)
    matrix = np.zeros((len(points), len(axes), len(axes)))
    for axis, variance in enumerate(ellipse.variance):
        matrix[:, axis, axis] = 0.0 if variance is None else np.ravel(variance)
    for (i, j), covariance in points.cross.items():
        matrix[:, i, j] = matrix[:, j, i] = covariance
    exact = matrix[:, axes, axes] == 0
    matrix[:, axes, axes] += exact
    logs = np.linalg.slogdet(matrix)[1] + ~exact @ (_LOG_2PI + 2 * np.log(unit))
    return value + float(points.total(logs))


def scale_factors(optimum: Optimum) -> Array:
    """Return the factors on all axes but the first, as the ``scale`` keyword takes them."""
    problem = optimum.problem
    factors = np.exp(optimum.params[problem.objective.layout.scale]) / problem.relation.frame.unit
    return factors[1:] / factors[0]


def difference(first: Optimum, second: Optimum) -> str | None:
    """Name what keeps two likelihoods from being compared, or return None.

    TRK's own choice of scale is no obstacle, since such a fit can be repeated at another.
    """
    one, other = first.problem, second.problem
    statistic = one.objective.statistic
    if statistic.name != other.objective.statistic.name:
        return "statistic"
    if one.data.units != other.data.units:
        return "units"
    (rows, weights), (other_rows, other_weights) = _sorted(one.data), _sorted(other.data)
    if not _same(rows, other_rows):
        return "data or error bars"
    if not _same(weights, other_weights):
        return "point weights"

    uncertain = one.objective.uncertain
    if statistic.scale == "optimum" or statistic.density_in == "none":
        if not np.array_equal(uncertain, other.objective.uncertain):
            return "choice of slop"
        # With slop that may lie along several axes, these likelihoods cannot say where it does.
        if uncertain.sum() > 1 and not _same(_slop_choice(first), _slop_choice(second)):
            return "choice of slop"
    if statistic.scale != "none" and not (one.plan.finds_scale or other.plan.finds_scale):
        if one.options.has_scale != other.options.has_scale and statistic.scale == "optimum":
            return "scale"
        given = one.options.has_scale or statistic.scale == "unit"
        if given and not _same(scale_factors(first), scale_factors(second)):
            return "scale"
    return None


def _slop_choice(optimum: Optimum) -> Array:
    problem = optimum.problem
    slots = problem.objective.layout.slop
    known = problem.plan.search.lower[slots] * problem.unknowns.slop_units**2
    return np.where(problem.plan.fitted_slop, -1.0, known)


def _sorted(data: Dataset) -> tuple[Array, Array]:
    """Return all that describes each row, and its weight, in an order that ignores shuffling."""
    limit = np.zeros_like(data.values) if data.limit is None else data.limit
    weights = np.ones(len(data)) if data.weights is None else data.weights
    pairs = [np.full(len(data), pair[0] * len(limit) + pair[1]) for pair in data.correlations]
    rows = np.vstack(
        [data.values, data.minus, data.plus, limit, *pairs, *data.correlations.values()]
    )
    order = np.lexsort([weights, *rows[::-1]])
    return rows[:, order], weights[order]


def _same(first: Array, second: Array) -> bool:
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-14, atol=0.0)
