"""AIC and BIC of one fit, and what two fits must share for them to be compared."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset
from ..likelihood.solution import Solution
from ..optimize.newton import minimise

__all__ = ["Criteria", "criteria", "data_difference", "difference", "matching_rows"]

# Gains in -2 ln L to overlook: in a smooth one, and where points can switch tangents.
_NEGLIGIBLE, _JUMP = 0.01, 0.3


class Criteria(NamedTuple):
    n_parameters: int
    aic: float
    bic: float


def criteria(solution: Solution) -> Criteria:
    """Return the criteria, or raise a ValueError if the fit is no maximum of its likelihood."""
    problem, likelihood = solution.problem, solution.likelihood
    bare = solution.posterior.without_prior()
    # Priors move a fit off the maximum, and the best cell of an unrefined grid is only near it.
    best = minimise(
        bare,
        solution.minimum.params,
        bare.free,
        maxiter=problem.maxiter,
        tolerance=_NEGLIGIBLE / 10,
    )
    allowed = _JUMP if likelihood.has_jumps else _NEGLIGIBLE + likelihood.noise
    if best.value[0] < bare(solution.minimum.params)[0] - allowed:
        cause = "its priors move it off" if problem.priors else "it is not at"
        raise ValueError(f"{cause} the maximum of the likelihood, which AIC and BIC need")
    size, deviance = likelihood.n_parameters, -2 * likelihood.log_prob(solution.params)
    return Criteria(
        size, deviance + 2 * size, deviance + size * float(np.log(problem.points.count))
    )


def difference(first: Solution, second: Solution) -> str | None:
    """Name what keeps two likelihoods from being compared, or return None."""
    one, other = first.problem, second.problem
    statistic, method = first.likelihood.statistic, first.likelihood.method
    if statistic != second.likelihood.statistic:
        return "statistic"
    if one.data.names != other.data.names:
        return "their inputs"
    if one.data.log_axes != other.data.log_axes:
        return "which axes are logarithms"
    if one.data.units != other.data.units:
        return "units"
    if reason := data_difference(one.data, other.data):
        return reason
    if method != second.likelihood.method:
        return "method"
    spans_inputs = statistic.scatter == "axes" or method == "integral"
    if spans_inputs and not np.array_equal(one.uncertain[:-1], other.uncertain[:-1]):
        return "choice of slop"
    if method == "integral":
        # It describes the inputs too, which each group has its own population of.
        return None if _same(_partition(one.data), _partition(other.data)) else "groups"
    # With slop that may lie along several axes, these likelihoods cannot say where it does.
    is_split = statistic.scatter in ("axes", "none") and one.uncertain.sum() > 1
    if is_split and not _same(_slop_choice(first), _slop_choice(second)):
        return "choice of slop"
    if one.log_scales is None and other.log_scales is None:
        return "scale" if is_split and statistic.splits_slop else None
    given = one.log_scales is not None and other.log_scales is not None
    return None if given and _same(first.scales, second.scales) else "scale"


def data_difference(one: Dataset, other: Dataset) -> str | None:
    """Name how two data sets differ, whatever the order of their rows and their groups."""
    (rows, order), (other_rows, other_order) = _sorted(one), _sorted(other)
    if not _same(rows[:-1], other_rows[:-1]):
        return "data or error bars"
    if not _same(rows[-1], other_rows[-1]):
        return "point weights"
    if not _same(_shared_part(one, order), _shared_part(other, other_order), 1e-9):
        return "shared errors"
    if not np.array_equal(_selected(one, order), _selected(other, other_order)):
        return "selection"
    return None


def matching_rows(one: Dataset, other: Dataset) -> Array:
    """Return where each row of one data set is in another, which has the same rows."""
    return _sorted(other)[1][np.argsort(_sorted(one)[1])]


def _selected(data: Dataset, order: Array) -> Array:
    """Return what tells one selection from another."""
    if data.selection is None:
        return np.zeros(0)
    if data.selection.function is None:
        return np.asarray(data.selection.window)[..., order]
    values, moves = data.values[:, None, order], np.linspace(-1, 1, 9)[:, None]
    return np.nan_to_num(data.selection.function(values + np.ptp(values, 2, keepdims=True) * moves))


def _shared_part(data: Dataset, order: Array) -> Array:
    """Return the variance that the shared errors give to a few fixed combinations of the data."""
    probes, total = np.empty((3, *data.values.shape)), np.zeros(3)
    probes[..., order] = np.random.default_rng(0).standard_normal(probes.shape)
    for source in data.shared.sources if data.shared else ():
        index, shifts = source.index, source.shifts
        total += [np.square(np.bincount(index, own)).sum() for own in (probes * shifts).sum(axis=1)]
    for axis, matrix in data.shared.matrices.items() if data.shared else ():
        total += (probes[:, axis] @ matrix * probes[:, axis]).sum(axis=1)
    return total


def _partition(data: Dataset) -> Array:
    """Return, for each row in order, the first that is in its group."""
    index = np.zeros(len(data), int) if data.groups is None else data.groups.index[_sorted(data)[1]]
    return np.unique(index, return_index=True)[1][index]


def _slop_choice(solution: Solution) -> Array:
    slop = solution.problem.slop
    return np.where(slop.fitted, -1.0, slop.floor * slop.units**2)


def _sorted(data: Dataset) -> tuple[Array, Array]:
    """Return all that describes each row, weight last, in an order that ignores shuffling."""
    limit = np.zeros_like(data.values) if data.limit is None else data.limit
    weights = np.ones(len(data)) if data.weights is None else data.weights
    pairs = [np.full(len(data), pair[0] * len(limit) + pair[1]) for pair in data.correlations]
    rows = np.vstack(
        [data.values, data.minus, data.plus, limit, *pairs, *data.correlations.values()]
    )
    order = np.lexsort([weights, *rows[::-1]])
    return np.vstack([rows, weights])[:, order], order


def _same(first: Array, second: Array, rtol: float = 1e-14) -> bool:
    return first.shape == second.shape and np.allclose(first, second, rtol=rtol, atol=0.0)
