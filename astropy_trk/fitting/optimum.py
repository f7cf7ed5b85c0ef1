"""A whole fit by the optimiser."""

from collections.abc import Collection

from ..data.dataset import Dataset
from ..likelihood.methods import solve
from ..likelihood.problem import Ranges
from ..modeling.function import ModelFunction
from .assemble import assemble
from .assess import assess
from .options import Options
from .record import Fit

__all__ = ["fit_optimum", "refit"]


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
    return assess(function, options, solve(problem, options.method), ignored)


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
