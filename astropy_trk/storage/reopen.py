"""Rebuild the likelihood of a stored fit, which a file cannot hold.

The data are fitted again. Should a later release find other values, the stored ones are put back.
"""

from dataclasses import replace

import numpy as np

from .._typing import Array
from ..fitting.optimum import fit_optimum
from ..fitting.record import Fit, FitRecord
from ..likelihood.problem import Ranges
from ..modeling.function import ModelFunction
from ..parameters.vectors import vectors_of

__all__ = ["fit_again", "is_same", "with_stored_values"]

# The share of a standard deviation by which the same fit may differ on another machine.
_SAME, _STEP = 1e-3, 1e-4


def fit_again(
    function: ModelFunction, record: FitRecord, maxiter: int, ranges: Ranges | None
) -> Fit:
    """Return the fit of the stored data with the stored options, by the stored method."""
    ignored = {"scatter"}
    fit = fit_optimum(function, record.data, record.options, maxiter, ignored, ranges)
    if fit.record.method != record.method:
        options = replace(record.options, method=record.method)
        fit = fit_optimum(function, record.data, options, maxiter, ignored, ranges)
    return fit


def is_same(fit: Fit, record: FitRecord, factors: Array, tolerance: float = _SAME) -> bool:
    """Whether the fit has the stored values and uncertainties."""
    if fit.record.names != record.names:
        return False
    own = [p.block != "population" for p in record.parameters]
    old, new = (np.linalg.norm(np.nan_to_num(f[own]), axis=1) for f in (factors, fit.factors))
    values = record.values[own]
    allowed = tolerance * np.fmax(old, record.stds[own]) + 1e-12 * np.abs(values)
    return bool((np.abs([fit.record.values[own] - values, new - old]) <= allowed).all())


def with_stored_values(fit: Fit, record: FitRecord, factors: Array) -> Fit:
    """Return the fit with the stored record, and if need be, moved to its values."""
    if is_same(fit, record, factors):
        return replace(fit, record=record)
    solution, parameters = fit.solution, fit.solution.likelihood.parameters
    names = [p.name for p in parameters.named if p.block != "population"]
    if lost := {*names} ^ {p.name for p in record.parameters if p.block != "population"}:
        raise ValueError(
            f"This release cannot rebuild the saved fit, since they differ in {sorted(lost)}. The "
            "report and tables still work. For anything else, fit the data again."
        )
    new, old = ([*map(own.index, names)] for own in (fit.record, record))
    params = vectors_of(parameters, solution.params, dict(zip(names, record.values[old, None])))
    moves = np.zeros((len(parameters.named), factors.shape[1]))
    moves[new] = np.nan_to_num(factors[old])
    if fit.record.names != record.names:
        values, covariance = fit.record.values.copy(), np.nan * fit.record.covariance
        values[new] = record.values[old]
        covariance[np.ix_(new, new)] = record.covariance[np.ix_(old, old)]
        record = replace(record, parameters=parameters.named, values=values, covariance=covariance)
    solution = replace(solution, minimum=replace(solution.minimum, params=params))
    root = _root(fit, params[0], moves)
    return replace(fit, record=record, solution=solution, root=root, factors=moves)


def _root(fit: Fit, params: Array, moves: Array) -> Array:
    """Return the moves of the vector that make these ``moves`` of the named parameters."""
    parameters = fit.solution.likelihood.parameters
    spreads = np.linalg.norm(np.nan_to_num(fit.root), axis=0)
    steps = _STEP * np.fmax(spreads, 1e-3 * parameters.max_step)
    steps *= parameters.free & (params - steps > parameters.lower)
    jacobian = np.nan_to_num(parameters.jacobian(params, steps)[1]) * steps
    sizes = np.linalg.norm(moves, axis=1, keepdims=True)
    varies = sizes[:, 0] > 0
    jacobian, moves = (own[varies] / sizes[varies] for own in (jacobian, moves))
    return np.linalg.lstsq(jacobian, moves, rcond=None)[0].T * steps
