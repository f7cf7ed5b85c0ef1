"""A whole grid fit: choose the axes, fill them, polish the minimum, and zoom."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset
from ..engines.newton import Minima, minimise
from ..engines.solve import Solution, solve
from ..grid.grid import NEGLIGIBLE, Grid, quadrature_weights, zoom
from ..inputs.options import Options
from ..modeling.function import ModelFunction
from .assemble import assemble
from .grid_cells import GridCells
from .grid_choice import choose_grid
from .verdict import Optimum, judge

__all__ = ["GridFit", "fit_grid"]

# The half-width of a first zoom, in standard deviations.
_ZOOM = 6.5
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
    data: Dataset,
    options: Options,
    maxiter: int,
    grid: Mapping[str, Any] | None,
    refine: bool,
    progress: bool,
    restarted: bool = False,
) -> tuple[Optimum, GridFit]:
    """Return the best fit and the grids. A ``grid`` entry of None is left to this function."""
    choice = choose_grid(function, data, options, maxiter, grid)
    names, allowed = list(choice.axes), choice.allowed
    problem = assemble(
        function, data, choice.options, maxiter, dict(zip(names, map(tuple, choice.limits)))
    )
    cells = GridCells(problem, names, problem.plan.starts[0], progress)
    if cells.profiled.any():
        cells = replace(cells, anchor=solve(problem.plan).params)
    requested = refined = cells.fill(list(choice.axes.values()))
    minima = _minima(cells, requested, refine)
    best = minima.best()
    optimum = judge(
        problem, Solution(best, None), {"bound"} if refine else {"bound", "convergence"}
    )

    beaten = (
        problem.stand_in_variance
        and best.value[0] < 0.99 * problem.objective(problem.plan.starts[:1])[0]
    )
    if beaten and not restarted:
        # Without error bars the first fit set the posterior's width, so start again from this one.
        function.start[function.free] = optimum.values[function.free]
        return fit_grid(function, data, options, maxiter, grid, refine, progress, restarted=True)
    # The first fit had no axes to follow, so its coordinates cope with any correlation.
    if refine and choice.first and choice.first.solution.fit.value[0] < best.value[0] + 1e-3:
        optimum = choice.first

    support = np.array([problem.priors.support(name) for name in names])
    natural, resolved = np.clip(support, allowed[:, :1], allowed[:, 1:]), True
    if refine:
        window, steps = _first_zoom(cells, requested, minima, optimum)
        limits = np.clip(choice.limits, natural[:, :1], natural[:, 1:])
        refined, resolved = zoom(cells.fill, requested, window, limits, steps, cells.max_cells)
    fit = GridFit(cells, requested, refined, choice.stated, allowed)
    return _with_concerns(optimum, fit, natural, resolved), fit


def _minima(cells: GridCells, grid: Grid, refine: bool) -> Minima:
    """Return the minima that the grid's dips lead to, or without ``refine`` its lowest cell."""
    plan = cells.problem.plan
    starts = cells.params(grid.dips(4 if refine else 1))
    if cells.profiled.any():
        starts = minimise(plan.objective, starts, cells.profiled, maxiter=plan.maxiter).params
    if refine:
        starts = np.concatenate([starts, cells.anchor[None]])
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


def _has_separate_peaks(grid: Grid) -> Array:
    """Return, per axis, whether a deep valley divides its marginal into parts that both matter."""
    found = []
    for axis, density in zip(grid.axes, grid.marginals):
        share = np.cumsum(density * quadrature_weights(axis)) / grid.mass
        walls = np.minimum(
            np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
        )
        found.append(((density < 0.2 * walls) & (np.abs(share - 0.5) < 0.48)).any())
    return np.array(found)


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
            f"The posterior runs off the grid's edge in {', '.join(names[cut | on_edge])}"
            f"{minimum}: widen the range."
        )
    if on_bound.any():
        concerns.append(f"The optimum is on a bound of {', '.join(names[on_bound])}.")
    if resolved and grid is not fit.requested and (split := _has_separate_peaks(grid)).any():
        concerns.append(
            f"The posterior has separate peaks in {', '.join(names[split])}. The values and their "
            "standard deviations describe only the highest: look at the marginals."
        )
    if not resolved:
        concerns.append(
            "The posterior is too thin or too spread out for any affordable grid to resolve, so "
            "its marginals are rough: centre x, narrow the ranges, or use BayesianSampler."
        )
    return replace(
        optimum, concerns=tuple(concerns), converged=optimum.converged and not on_edge.any()
    )
