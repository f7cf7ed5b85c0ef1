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
    names = [
        p.name for p in parameters.named if p.block != "population" and p.name in record.positions
    ]
    new, old = ([*map(own.index, names)] for own in (fit.record, record))
    params = vectors_of(parameters, solution.params, dict(zip(names, record.values[old, None])))
    steps = _STEP * np.fmax(
        np.linalg.norm(np.nan_to_num(fit.root), axis=0), 1e-3 * parameters.max_step
    )
    steps *= parameters.free & (params[0] - steps > parameters.lower)
    moves = np.zeros((len(parameters.named), factors.shape[1]))
    moves[new] = np.nan_to_num(factors[old])
    sizes = np.linalg.norm(moves, axis=1, keepdims=True)
    varies = sizes[:, 0] > 0
    jacobian = np.nan_to_num(parameters.jacobian(params[0], steps)[1]) * steps
    root = (
        np.linalg.lstsq(
            jacobian[varies] / sizes[varies], moves[varies] / sizes[varies], rcond=None
        )[0].T
        * steps
    )
    if fit.record.names != record.names:
        values, covariance = fit.record.values.copy(), np.nan * fit.record.covariance
        values[new], covariance[np.ix_(new, new)] = (
            record.values[old],
            record.covariance[np.ix_(old, old)],
        )
        record = replace(record, parameters=parameters.named, values=values, covariance=covariance)
    solution = replace(solution, minimum=replace(solution.minimum, params=params))
    return replace(fit, record=record, solution=solution, root=root, factors=moves)
