"""Choose a grid's axes: the user's, or the bounds, or else windows round the optimum."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset
from ..likelihood.solution import Solution
from ..modeling.function import ModelFunction
from ..parameters.blocks import TAILS_RANGE
from ..parameters.parameter_set import Parameter
from .checks import check_enough
from .grid_axes import check_size, default_count, read_axis
from .optimum import fit_optimum
from .options import Options, choose_slop
from .record import Fit
from .separate import read_separate

__all__ = ["GridChoice", "choose_grid"]

# The half-width of a window, in standard deviations, and how many widths a zoom may add to it.
_WINDOW, _GROWTH = 6.0, 10.0
_FEW_AXES = 3


class GridChoice(NamedTuple):
    options: Options
    axes: dict[str, Array]
    # Each is (axes, 2): the range that the user stated, or NaN; the range that the bounds allow;
    # and how far a zoom may go.
    stated: Array
    allowed: Array
    limits: Array
    # The fit round which windows were placed, if any were.
    first: Fit | None


def choose_grid(
    function: ModelFunction,
    data: Dataset,
    options: Options,
    maxiter: int,
    grid: Mapping[str, Any] | None,
) -> GridChoice:
    """Resolve the ``grid`` keyword."""
    free, slop = [function.names[i] for i in function.free], f"slop_{data.names[-1]}"
    # The unit and bounds of everything that can have an axis.
    choices = {
        name: (function.units[i], low, high)
        for name, i, low, high in zip(free, function.free, function.lower, function.upper)
    }
    choices[slop] = data.width_units[-1], 0.0, np.inf
    if options.tails == "fit":
        choices["tails"] = None, *TAILS_RANGE
    named = [Parameter(name, None, "free", "curve") for name in [*free, slop]]
    separate = read_separate(options.separate, data, function, named)
    shared = [name for name in free if name not in separate.varying]
    choices, free = separate.spread(choices), [own for name in free for own in separate.names(name)]
    # Many groups' own parameters are optimised in each cell.
    specs = separate.spread(
        grid or dict.fromkeys(free if len(free) <= _FEW_AXES else shared or free)
    )
    has_slop = slop in options.separate or slop in specs
    for name in specs.keys() - choices.keys():
        state = "is fixed or tied" if name in function.names else "is not a parameter of this fit"
        raise ValueError(f"grid names '{name}', which {state}. The choices are {list(choices)}.")
    if not specs:
        raise ValueError("There is nothing to fit: every parameter is fixed or tied.")
    check_size(specs)
    options = replace(options, statistic="d05" if has_slop else "chi2")

    given: dict[str, Array] = {}
    for name, spec in specs.items():
        unit, low, high = choices[name]
        spec = (low, high) if spec is None and np.isfinite(high - low) else spec
        if spec is not None:
            given[name] = axis = read_axis(name, spec, unit, len(specs))
            if name not in free and not low <= axis.min() <= axis.max() <= high:
                raise ValueError(f"grid['{name}'] must lie between {low:g} and {high:g}.")
    allowed = np.array([choices[name][1:] for name in specs])
    stated = np.array([_ends(given[name]) if name in given else (np.nan, np.nan) for name in specs])
    if len(given) == len(specs):
        return GridChoice(options, given, stated, allowed, stated, None)

    check_enough(function, data, choose_slop(options, data), len(free))
    ranges = {name: _ends(axis) for name, axis in given.items()}
    first = fit_optimum(function, data, options, maxiter, {"bound", "limit"}, ranges)
    axes = {
        name: given[name] if name in given else _window(first, name, bounds, len(specs))
        for name, bounds in zip(specs, allowed)
    }
    ends = np.array([_ends(axis) for axis in axes.values()])
    grown = ends + _GROWTH * np.ptp(ends, axis=1, keepdims=True) * np.array([-1, 1])
    is_log = np.isin([*axes], first.logarithmic)
    grown[is_log, 0] = ends[is_log, 0] * (ends[is_log, 0] / ends[is_log, 1]) ** _GROWTH
    return GridChoice(
        options, axes, stated, allowed, np.where(np.isnan(stated), grown, stated), first
    )


def _ends(axis: Array) -> tuple[float, float]:
    return float(axis.min()), float(axis.max())


def _window(first: Fit, name: str, bounds: Array, n_axes: int) -> Array:
    """Return an axis around the optimum."""
    record = first.record
    value, std = record.values[record.index(name)], record.stds[record.index(name)]
    if not std > 0:
        on_bound = np.abs(bounds - value).min() <= 1e-9 * abs(value)
        if not (on_bound or name in first.solution.problem.priors.single):
            raise ValueError(
                f"The data do not determine {name}, so give it a range in grid, or bounds."
            )
        std = _width_from_bound(first.solution, name)
    if name in first.logarithmic:
        ends = np.clip(value * np.exp(np.array([-1, 1]) * _WINDOW * std / value), *bounds)
        return np.geomspace(ends[0], ends[1], default_count(n_axes))
    low, high = np.clip([value - _WINDOW * std, value + _WINDOW * std], *bounds)
    return np.linspace(low, high, default_count(n_axes))


def _width_from_bound(solution: Solution, name: str) -> float:
    """Return how far a parameter that rests on a bound can leave it for a rise in chi2 of a few."""
    posterior, parameters = solution.posterior, solution.likelihood.parameters
    place, trials = (parameters.locate(name) or (0,))[0], np.tile(solution.params, (41, 1))
    inward = 1 if solution.params[place] <= posterior.lower[place] else -1
    trials[1:, place] += inward * posterior.max_step[place] * np.geomspace(1e-12, 1e2, 40)
    trials = np.clip(trials, posterior.lower, posterior.upper)
    values, costs = parameters.values(trials, [name])[0], posterior(trials)
    return float(abs(values[np.append(costs[:-1] > costs[0] + 2, True).argmax()] - values[0]))
