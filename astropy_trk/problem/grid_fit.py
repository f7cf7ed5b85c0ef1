"""A whole grid fit: choose the axes, fill them, polish the minimum, and zoom."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._typing import Array
from ..engines.grid import NEGLIGIBLE, Grid, zoom
from ..engines.newton import Minima, minimise
from ..engines.solve import Solution, solve
from ..inputs.columns import difference_unit
from ..inputs.data import Data
from ..inputs.grid_axes import check_size, default_count, read_axis
from ..inputs.model import ModelFunction
from ..inputs.options import Options, choose_slop
from .assemble import Problem, assemble
from .checks import check_enough
from .grid_cells import GridCells
from .space import TAILS_RANGE
from .verdict import Optimum, judge

__all__ = ["GridFit", "fit_grid"]

# Half-widths, in standard deviations: of a window that the user left to us, and of a first zoom.
_WINDOW, _ZOOM = 6.0, 6.5
# A marginal above this fraction of its peak at the grid's edge has been cut off.
_CUT_OFF = 0.01


@dataclass(frozen=True)
class GridFit:
    cells: GridCells
    requested: Grid
    refined: Grid
    # Per axis, the range that the user stated, or NaN, and the range that bounds allow.
    stated: Array
    allowed: Array


def fit_grid(
    function: ModelFunction,
    data: Data,
    options: Options,
    maxiter: int,
    grid: Mapping[str, Any] | None,
    refine: bool,
    progress: bool,
) -> tuple[Optimum, GridFit]:
    """Return the best fit and the grids. A ``grid`` entry of None is left to this function."""
    free = [function.names[i] for i in function.free]
    specs = dict(grid or dict.fromkeys(free))
    slop = f"slop_{data.names[-1]}"
    units = {name: function.units[i] for name, i in zip(free, function.free)}
    units |= {
        slop: difference_unit(data.units[-1]),
        **({"tails": None} if options.tails == "fit" else {}),
    }
    if unknown := [name for name in specs if name not in units]:
        state = (
            "is fixed or tied" if unknown[0] in function.names else "is not a parameter of this fit"
        )
        raise ValueError(
            f"grid names '{unknown[0]}', which {state}. The choices are {list(units)}."
        )
    if not specs:
        raise ValueError("There is nothing to fit: every parameter is fixed or tied.")
    check_size(specs)
    if slop in specs:
        options = replace(options, statistic="d05")
    bounds = {slop: (0.0, np.inf), "tails": TAILS_RANGE} | dict(
        zip(free, zip(function.lower, function.upper))
    )
    names, allowed = list(specs), np.array([bounds[name] for name in specs])

    axes: dict[str, Array] = {}
    for name, ends in zip(names, allowed):
        spec = tuple(ends) if specs[name] is None and np.isfinite(ends).all() else specs[name]
        if spec is not None:
            axes[name] = read_axis(name, spec, units[name], len(names))
            if name not in free and not ends[0] <= axes[name].min() <= axes[name].max() <= ends[1]:
                raise ValueError(f"grid['{name}'] must lie between {ends[0]:g} and {ends[1]:g}.")
    stated = np.array([_ends(axes[name]) if name in axes else (np.nan, np.nan) for name in names])
    first = None
    if len(axes) < len(names):
        check_enough(function, data, choose_slop(options, data))
        problem = assemble(function, data, options, maxiter, {n: _ends(a) for n, a in axes.items()})
        first = judge(problem, solve(problem.plan))
        axes = {
            name: axes[name] if name in axes else _window(first, name, ends, len(names))
            for name, ends in zip(names, allowed)
        }
    limits = np.where(np.isnan(stated), _growth_limits(axes), stated)
    problem = assemble(function, data, options, maxiter, dict(zip(names, map(tuple, limits))))

    cells = GridCells(problem, names, problem.plan.starts[0], progress)
    if cells.profiled.any():
        cells = replace(cells, anchor=solve(problem.plan).params)
    requested = refined = cells.fill(list(axes.values()))
    minima = _minima(cells, requested, refine)
    best = minima.pick(int((minima.value <= minima.value.min() + 1e-6).argmax()))
    ignored = {"bound", "scale"} | (set() if refine else {"convergence"})
    optimum = judge(problem, Solution(best, None), ignored)
    # The first fit had no axes to follow, so its coordinates cope with any correlation.
    if refine and first is not None and first.solution.fit.value[0] < best.value[0] + 1e-3:
        optimum = replace(first, concerns=judge(first.problem, first.solution, ignored).concerns)

    limits = np.clip(limits, allowed[:, :1], allowed[:, 1:])
    support = np.array([problem.priors.support(name) for name in names])
    natural = np.clip(support, allowed[:, :1], allowed[:, 1:])
    limits, resolved = np.clip(limits, natural[:, :1], natural[:, 1:]), True
    if refine:
        window, steps = _first_zoom(cells, requested, minima, optimum)
        refined, resolved = zoom(cells.fill, requested, window, limits, steps, cells.max_cells)
    fit = GridFit(cells, requested, refined, stated, allowed)
    return _with_concerns(optimum, fit, natural, resolved), fit


def _ends(axis: Array) -> tuple[float, float]:
    return float(axis.min()), float(axis.max())


def _growth_limits(axes: Mapping[str, Array]) -> Array:
    """Return how far a zoom may follow a posterior's tails beyond windows of our own choosing."""
    ends = np.array([_ends(axis) for axis in axes.values()])
    return ends + 10 * np.ptp(ends, axis=1, keepdims=True) * np.array([-1, 1])


def _window(first: Optimum, name: str, bounds: Array, n_axes: int) -> Array:
    """Return an axis around the optimum."""
    problem = first.problem
    index = problem.unknowns.index(name)
    value, std = first.values[index], np.sqrt(first.covariance[index, index])
    if not std > 0:
        if np.abs(bounds - value).min() > 1e-9 * abs(value) and name not in problem.priors.single:
            raise ValueError(
                f"The data do not determine {name}, so give it a range in grid, or bounds."
            )
        std = _width_from_bound(problem, first.params, name)
    low, high = np.clip([value - _WINDOW * std, value + _WINDOW * std], *bounds)
    return np.linspace(low, high, default_count(n_axes))


def _width_from_bound(problem: Problem, params: Array, name: str) -> float:
    """Return how far a parameter that rests on a bound can leave it for a rise in chi2 of a few."""
    cells, objective = GridCells(problem, [name], params, False), problem.objective
    slot, trials = cells.slots[0], np.tile(params, (41, 1))
    inward = 1 if params[slot] <= objective.lower[slot] else -1
    trials[1:, slot] += inward * objective.reach[slot] * np.geomspace(1e-12, 1e2, 40)
    trials = np.clip(trials, objective.lower, objective.upper)
    values, costs = cells.values(trials)[:, 0], objective(trials)
    return float(abs(values[np.append(costs[:-1] > costs[0] + 2, True).argmax()] - values[0]))


def _minima(cells: GridCells, grid: Grid, refine: bool) -> Minima:
    """Return the minima that the grid's dips lead to, or without ``refine`` its lowest cell."""
    plan = cells.problem.plan
    starts = cells.params(grid.dips(4 if refine else 1))
    if cells.profiled.any():
        starts = minimise(plan.objective, starts, cells.profiled, maxiter=plan.maxiter).params
    if refine:
        starts = np.concatenate([starts, cells.anchor[None]])
        # A start with no slop is stationary in its width, but not in its variance, so it can leave.
        return minimise(plan.objective, starts, plan.free, maxiter=plan.maxiter)
    at_cell = minimise(plan.objective, starts, plan.free, maxiter=1, tolerance=0.0)
    return replace(at_cell, promise=np.zeros(1))


def _first_zoom(
    cells: GridCells, grid: Grid, minima: Minima, optimum: Optimum
) -> tuple[Array, Array]:
    """Return a window round the posterior, and steps that would resolve it if it were Gaussian."""
    peaks = cells.values(minima.params[minima.value < minima.value.min() + NEGLIGIBLE])
    index = [optimum.problem.unknowns.index(name) for name in cells.names]
    covariance = optimum.covariance[index][:, index]
    stds, known = np.sqrt(covariance.diagonal()), covariance.diagonal() > 0
    steps = np.full(len(index), np.inf)
    if known.any():
        correlation = (covariance / np.outer(stds, stds))[known][:, known]
        values, vectors = np.linalg.eigh(correlation)
        steps[known] = (
            0.6 * stds[known] / np.sqrt((vectors**2 / np.maximum(values, 1e-16)).sum(axis=1))
        )
    reach = _ZOOM * np.where(known, stds, 0.0)
    window = np.stack([peaks.min(axis=0) - reach, peaks.max(axis=0) + reach], axis=1)
    occupied = grid.occupied()
    # A coarse grid's own cells say where the posterior is only to within a whole step.
    seen = ~known | (grid.least < minima.value.min() + NEGLIGIBLE / 2)
    window[seen, 0] = np.minimum(window[:, 0], occupied[:, 0])[seen]
    window[seen, 1] = np.maximum(window[:, 1], occupied[:, 1])[seen]
    return window, steps


def _with_concerns(optimum: Optimum, fit: GridFit, natural: Array, resolved: bool) -> Optimum:
    problem, grid, names = optimum.problem, fit.refined, np.array(fit.cells.names)
    values = optimum.values[[problem.unknowns.index(name) for name in names]]
    cut, on_edge, on_bound = (np.zeros(len(names), bool) for _ in range(3))
    for i, (axis, marginal) in enumerate(zip(grid.axes, grid.marginals)):
        for end, sign, bound in zip((axis.argmin(), axis.argmax()), (-1, 1), natural[i]):
            slack = 1e-9 * np.ptp(axis)
            inner, reached = sign * (bound - axis[end]) > slack, abs(values[i] - axis[end]) <= slack
            cut[i] |= inner and marginal[end] > _CUT_OFF * marginal.max()
            on_edge[i] |= inner and reached
            on_bound[i] |= reached and not inner and names[i] in problem.function.names

    concerns = list(optimum.concerns)
    if problem.data.detected.sum() < len(problem.function.free):
        concerns = ["There are fewer points than parameters, so the minimum is not unique."]
    if (cut | on_edge).any():
        minimum = ", and the minimum lies beyond it" if on_edge.any() else ""
        concerns.append(
            f"The posterior runs off the grid's edge in {', '.join(names[cut | on_edge])}{minimum}: "
            "widen the range."
        )
    if on_bound.any():
        concerns.append(f"The optimum is on a bound of {', '.join(names[on_bound])}.")
    if not resolved:
        concerns.append(
            "The posterior is too thin or too spread out for any affordable grid to resolve, so its "
            "marginals are rough: centre x, narrow the ranges, or use BayesianSampler."
        )
    return replace(
        optimum, concerns=tuple(concerns), converged=optimum.converged and not on_edge.any()
    )
