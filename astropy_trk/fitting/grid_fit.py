"""A whole grid fit: choose the axes, fill them, polish the minimum, and zoom."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset
from ..grid.cells import GridCells
from ..grid.grid import NEGLIGIBLE, Grid, quadrature_weights, zoom
from ..likelihood.methods import solve
from ..likelihood.posterior import Posterior
from ..likelihood.solution import first_starts
from ..likelihood.tangent.likelihood import TangentLikelihood
from ..likelihood.tangent.solve import TangentSolution, tangent_likelihood
from ..modeling.form import plane_coefficients
from ..modeling.function import ModelFunction
from ..optimize.newton import CLOSE_ENOUGH, Minima, minimise
from .assemble import assemble
from .assess import assess
from .grid_choice import choose_grid
from .options import Options
from .record import Fit

__all__ = ["GridFit", "fit_grid"]

# The half-width of a first zoom, in standard deviations.
_ZOOM = 6.5
# A marginal above this fraction of its peak at the grid's edge has been cut off.
_CUT_OFF = 0.01


@dataclass(frozen=True)
class GridFit:
    names: list[str]
    # What fills more cells, which a grid from a file lacks.
    cells: GridCells | None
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
) -> tuple[Fit, GridFit]:
    """Return the best fit and the grids. A ``grid`` entry of None is left to this function."""
    choice, guess = choose_grid(function, data, options, maxiter, grid), None
    names, allowed = list(choice.axes), choice.allowed
    ranges = dict(zip(names, map(tuple, choice.limits)))
    for _ in range(2):
        problem = assemble(function, data, choice.options, maxiter, ranges, guess)
        likelihood = tangent_likelihood(problem)
        posterior, start, shortcut = Posterior.of(likelihood), first_starts(likelihood)[:1], None
        if (
            isinstance(likelihood, TangentLikelihood)
            and likelihood.is_least_squares
            and not (function.tied or data.log_axes)
        ):
            shortcut = partial(_least_squares, function, likelihood)
        cells = GridCells(posterior, names, start[0], allowed, progress, shortcut)
        solved = None
        if cells.profiled.any() or problem.pooled is not problem:
            solved = solve(problem, "tangent")
            cells = replace(cells, anchor=solved.params)
        requested = refined = cells.fill(list(choice.axes.values()))
        minima = _minima(cells, requested, refine)
        best, ignored = minima.best(), {"bound", "limit"} | (set() if refine else {"convergence"})
        found = solved or TangentSolution(posterior, best, False)
        found = replace(found, posterior=posterior, minimum=best, rough=not refine)
        optimum = assess(function, choice.options, found, ignored)
        if not (problem.assumed_variance and best.value[0] < 0.99 * posterior(start)[0]):
            break
        # Without error bars the first fit set the posterior's width, so start again from this one.
        guess = optimum.record.values[optimum.record.free_in_curve]
    # The first fit had no axes to follow, so its coordinates cope with any correlation.
    first = choice.first
    if (
        refine
        and first
        and guess is None
        and first.solution.minimum.value[0] < best.value[0] + CLOSE_ENOUGH
    ):
        optimum = first
    support = np.array([problem.priors.support(name) for name in names])
    natural, resolved = np.clip(support, allowed[:, :1], allowed[:, 1:]), True
    if refine:
        window, steps = _first_zoom(cells, requested, minima, optimum)
        limits = np.clip(choice.limits, natural[:, :1], natural[:, 1:])
        refined, resolved = zoom(cells.fill, requested, window, limits, steps, cells.max_cells)
    fit = GridFit(names, cells, requested, refined, choice.stated, allowed)
    return _with_warnings(optimum, fit, natural, resolved), fit


def _least_squares(
    function: ModelFunction, likelihood: TangentLikelihood, mesh: Mapping[str, Array]
) -> tuple[Array, Array | None]:
    """Return chi-squared and the prior straight from the model's parameters, with no vectors."""
    named, problem = dict(zip(function.names, function.start)) | dict(mesh), likelihood.problem
    plane = plane_coefficients(
        function, np.broadcast_arrays(*named.values()), problem.start.scaling
    )
    return likelihood.sum_of_squares(plane), -2 * problem.priors.log_density(
        named
    ) if problem.priors else None


def _minima(cells: GridCells, grid: Grid, refine: bool) -> Minima:
    """Return the minima that the grid's dips lead to, or without ``refine`` its lowest cell."""
    posterior, maxiter = cells.posterior, cells.posterior.likelihood.problem.maxiter
    starts = cells.params(grid.dips(4 if refine else 1))
    if cells.profiled.any():
        starts = minimise(posterior, starts, cells.profiled, maxiter=maxiter).params
    if refine:
        starts = np.concatenate([starts, cells.anchor[None]])
        return minimise(posterior, starts, posterior.free, maxiter=maxiter, tolerance=1e-9)
    at_cell = minimise(posterior, starts, posterior.free, maxiter=1, tolerance=0.0)
    return replace(at_cell, predicted_decrease=np.zeros(1))


def _first_zoom(cells: GridCells, grid: Grid, minima: Minima, optimum: Fit) -> tuple[Array, Array]:
    """Return a window round the posterior, and steps that would resolve it if it were Gaussian."""
    peaks = cells.values(minima.params[minima.value < minima.value.min() + NEGLIGIBLE])
    index = [optimum.record.index(name) for name in cells.names]
    covariance = optimum.record.covariance[index][:, index]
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


def _with_warnings(optimum: Fit, fit: GridFit, natural: Array, resolved: bool) -> Fit:
    record, grid, names = optimum.record, fit.refined, np.array(fit.names)
    values = record.values[[record.index(name) for name in names]]
    cut, on_edge, on_bound = (np.zeros(len(names), bool) for _ in range(3))
    for i, (axis, marginal) in enumerate(zip(grid.axes, grid.marginals)):
        for end, sign, bound in zip((axis.argmin(), axis.argmax()), (-1, 1), natural[i]):
            slack = 1e-9 * np.ptp(axis)
            inner, reached = sign * (bound - axis[end]) > slack, abs(values[i] - axis[end]) <= slack
            cut[i] |= inner and marginal[end] > _CUT_OFF * marginal.max()
            on_edge[i] |= inner and reached
            on_bound[i] |= reached and not inner and record.index(names[i]) in record.in_curve

    warnings = {}
    if record.data.detected.sum() < len(record.free_in_curve):
        warnings["degeneracy"] = (
            "There are fewer points than parameters, so the minimum is not unique."
        )
        optimum = optimum.amended({}, warnings=())
    if (cut | on_edge).any():
        minimum = ", and the minimum lies beyond it" if on_edge.any() else ""
        warnings["grid edge"] = (
            f"The posterior runs off the grid's edge in {', '.join(names[cut | on_edge])}"
            f"{minimum}: widen the range."
        )
    if on_bound.any():
        warnings["bound"] = f"The optimum is on a bound of {', '.join(names[on_bound])}."
    if resolved and grid is not fit.requested and (split := _has_separate_peaks(grid)).any():
        warnings["peaks"] = (
            f"The posterior has separate peaks in {', '.join(names[split])}. The values and their "
            "standard deviations describe only the highest: look at the marginals."
        )
    if not resolved:
        warnings["resolution"] = (
            "The posterior is too thin or too spread out for any affordable grid to resolve, so "
            "its marginals are rough: centre x, narrow the ranges, or use BayesianSampler."
        )
    return optimum.amended(warnings, converged=record.converged and not on_edge.any())
