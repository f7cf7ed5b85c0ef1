"""The bootstrap: refit rows that are drawn with replacement."""

from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from astropy.table import QTable

from .._typing import Array
from ..data.dataset import Dataset
from ..data.weights import normalised_weights
from ..problem.verdict import Optimum
from ..results.result import FitResult
from ..results.scales import Scales
from ..results.tables import column, make_table
from .parallel import run_all, spawn_seeds
from .refit import Outcome, failure, optimum_of, refit, warn_of_losses

__all__ = ["bootstrap"]


def bootstrap(
    result: FitResult,
    n: int = 1000,
    *,
    seed: Any = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> QTable:
    """Refit the rows of a fit, drawn with replacement, to see how much its values vary.

    Each refit makes the same choices as the fit, and repeats TRK's search for the scale. A row
    keeps its errors, limits and weight, and rows that the fit left out stay out.

    Parameters
    ----------
    result : `~astropy_trk.FitResult`
        From any fitter. A sampler's or a grid's is refitted by the optimiser, with its priors.
    n : int, optional
        The number of draws.
    seed : int, `~numpy.random.SeedSequence` or `~numpy.random.Generator`, optional
        The same seed gives the same draws, on any executor and any number of workers.
    executor : `~concurrent.futures.Executor`, optional
        Where to run the refits. The default is one after another, in this process.
    progress : bool, optional
        Whether to show a progress bar. The default shows one in a terminal or a notebook.

    Returns
    -------
    `~astropy.table.QTable`
        A row a draw: each parameter and slop, ``trk_scale``, ``converged``, and any complaint
        about that refit as ``message``. The values of a refit that failed are masked, as is a
        parameter that its rows leave open. One warning counts such draws.

    See Also
    --------
    calibrate : Measures bias, which resampling cannot see.

    Examples
    --------
    >>> from astropy.modeling.models import Linear1D
    >>> from astropy_trk import TRKFitter, bootstrap
    >>> from astropy_trk.datasets import tully_fisher
    >>> t = tully_fisher()
    >>> fitter = TRKFitter()
    >>> errors = dict(x_err=t["log_v_err"], y_err=t["log_m_err"])
    >>> line = fitter(Linear1D(), t["log_v"], t["log_m"], **errors)
    >>> draws = bootstrap(fitter.result, n=20, seed=1)
    >>> print(f"{draws['slope'].mean():.0f} from {len(draws)} draws")
    4 from 20 draws
    """
    optimum = optimum_of(result, "bootstrap")
    outcomes = run_all(
        partial(_draw, optimum), spawn_seeds(seed, n), executor, progress, "bootstrap"
    )
    warn_of_losses(outcomes, "are masked")
    values, _, factors, converged, messages = map(np.array, zip(*outcomes))
    entries, scales = optimum.problem.unknowns.entries, Scales(optimum)
    columns = {entry.name: column(row, entry.unit) for entry, row in zip(entries, values.T)}
    for name, row, unit in zip(scales.names, factors.T, scales.units):
        columns[name] = column(row, unit)
    return make_table(columns | {"converged": converged, "message": messages}, result.statistic)


def drawn_rows(seed: np.random.SeedSequence, count: int) -> Array:
    """Return the positions, among the fitted rows, that make up one draw."""
    return np.sort(np.random.default_rng(seed).integers(count, size=count))


def _draw(optimum: Optimum, seed: np.random.SeedSequence) -> Outcome:
    problem, data = optimum.problem, optimum.problem.data
    rows = drawn_rows(seed, len(data))
    distinct = len(np.unique(rows[data.detected[rows]]))
    if distinct < max(len(problem.function.free), 1):
        return failure(optimum, "The draw has fewer distinct detections than free parameters.")
    if getattr(problem.objective.surface, "pointwise", True):
        return refit(optimum, _take(data, rows))
    # A convolved model needs its whole grid, so each row is weighted by how often it was drawn.
    counts = np.bincount(rows, minlength=len(data)).astype(float)
    return refit(
        optimum, replace(data, weights=counts if data.weights is None else counts * data.weights)
    )


def _take(data: Dataset, rows: Array) -> Dataset:
    def taken(array: Array | None) -> Any:
        return None if array is None else array.take(rows, axis=-1)

    plus, limit = taken(data.plus), taken(data.limit)
    return replace(
        data,
        values=taken(data.values),
        minus=taken(data.minus) if data.is_asymmetric else plus,
        plus=plus,
        correlations={pair: taken(value) for pair, value in data.correlations.items()},
        limit=limit if limit is not None and limit.any() else None,
        slop_factor=taken(data.slop_factor),
        weights=None if data.weights is None else normalised_weights(taken(data.weights)),
    )
