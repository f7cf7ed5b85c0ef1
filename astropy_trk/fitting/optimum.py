"""A whole fit by the optimiser."""

from collections.abc import Collection

from ..data.dataset import Dataset
from ..likelihood.methods import solve
from ..likelihood.problem import Ranges
from ..likelihood.solution import Solution
from ..modeling.function import ModelFunction
from .assemble import assemble
from .assess import assess
from .options import Options
from .record import Fit

__all__ = ["fit_optimum", "refit"]

# A row pins the curve if its error bar is this many times smaller than the usual one.
_PINNED = 1e3


def fit_optimum(
    function: ModelFunction,
    data: Dataset,
    options: Options,
    maxiter: int,
    ignored: Collection[str] = (),
    ranges: Ranges | None = None,
) -> Fit:
    """Return the best fit, with no warning for the ``ignored`` causes."""
    problem = assemble(function, data, options, maxiter, ranges)
    solution = solve(problem, options.method)
    if _is_pinned(solution):
        problem = assemble(function, data, options, maxiter, ranges, expects_slop=False)
        solution = solve(problem, options.method)
    return assess(function, options, solution, ignored)


def _is_pinned(solution: Solution) -> bool:
    """Whether the slop has vanished, and left a row far more weight than the start allowed for."""
    problem, points = solution.problem, solution.problem.points
    if (
        points.precision is not None
        or problem.uncertain[:-1].any()
        or not points.variance[-1].all()
    ):
        return False
    variance = (
        points.variance[-1] + solution.likelihood.scatter(solution.params[None]).variances[-1]
    )
    return bool(variance.mean() > _PINNED**2 * variance.min() and problem.slop.fitted.any())


def refit(original: Fit, data: Dataset) -> Fit:
    """Fit other data on the same axes, with the same method and choices."""
    problem, record = original.solution.problem.with_data(data), original.record
    for warm in (False,) if record.warnings else (True, False):
        found = assess(
            original.function,
            record.options,
            original.solution.refit(problem, warm=warm),
            thorough=False,
        )
        # A start that suited other data must not be what spoils this fit.
        if not (found.record.warnings and found.solution.rough):
            break
    return found
