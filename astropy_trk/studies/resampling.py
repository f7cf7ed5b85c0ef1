"""The bootstrap: refit rows that are drawn with replacement."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from astropy.table import QTable

from .._quiet import quietly
from .._typing import Array
from ..data.dataset import Dataset
from ..fitting.record import Fit
from ..fitting.simulation import as_fitted
from ..fitting.together import batch_size
from ..results.alternatives import scale_columns
from ..results.result import FitResult
from ..results.tables import column, make_table
from .parallel import run_all, spawn_seeds
from .refit import Outcome, converged_fit, refit_all, warn_of_losses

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

    Each refit keeps the fit's method and kind of population, and repeats the formula's search for
    its scale. A row keeps its errors, limits and weight, and rows that were left out stay out.
    Rows are drawn within their groups. Rows that share errors are not exchangeable, so with
    ``systematics`` or a dense covariance each draw is simulated from the fit instead.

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
    fit = converged_fit(result, "bootstrap")
    draw = partial(_resampled, fit) if fit.record.data.shared is None else as_fitted(fit).draw
    task, seeds = partial(_refits, fit, draw), spawn_seeds(seed, n)
    outcomes = run_all(task, seeds, executor, progress, "bootstrap", batch_size(fit))
    warn_of_losses(outcomes, "are masked")
    values, _, factors, converged, messages = map(np.array, zip(*outcomes))
    columns = {
        p.name: column(values[:, fit.record.index(p.name)], p.unit) for p in fit.record.shown
    }
    columns |= scale_columns(fit, factors)
    return make_table(columns | {"converged": converged, "message": messages}, result.statistic)


def drawn_rows(seed: np.random.SeedSequence, count: int, members: Sequence[Array] = ()) -> Array:
    """Return the positions, among the fitted rows, of one draw. Each stays within its group."""
    random, drawn = np.random.default_rng(seed), np.empty(count, int)
    for rows in members or [np.arange(count)]:
        drawn[rows] = rows[np.sort(random.integers(len(rows), size=len(rows)))]
    return drawn


@quietly
def _refits(fit: Fit, draw: Callable, seeds: Sequence[np.random.SeedSequence]) -> list[Outcome]:
    return refit_all(fit, [*map(draw, seeds)])


def _resampled(fit: Fit, seed: np.random.SeedSequence) -> Dataset | str:
    data = fit.record.data
    rows = drawn_rows(seed, len(data), fit.solution.problem.members)
    counts = np.bincount(rows, minlength=len(data))
    if np.count_nonzero(counts * data.detected) < max(len(fit.record.free_in_curve), 1):
        return "The draw has fewer distinct detections than free parameters."
    if fit.solution.likelihood.relation.is_pointwise:
        return data.take(rows)
    # A convolved model needs its whole grid, so each row is weighted by how often it was drawn.
    return replace(data, weights=counts * (1.0 if data.weights is None else data.weights))
