"""Measure a fit's bias and coverage on simulated data like the user's."""

import warnings
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from astropy.table import Table
from scipy import special

from .._quiet import quietly
from .._typing import Array
from ..exceptions import FitWarning
from ..fitting.record import Fit
from ..fitting.simulation import Scenario, build_scenario
from ..fitting.together import batch_size
from ..results.result import FitResult
from ..results.tables import column, make_table
from .parallel import run_all, spawn_seeds
from .refit import Outcome, converged_fit, refit_all, warn_of_losses

__all__ = ["calibrate", "scenarios_of"]

_MEASURES = ("truth", "bias", "bias_err", "spread", "std", "coverage", "coverage_err")


def calibrate(
    result: FitResult,
    n: int = 1000,
    *,
    seed: Any = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Table:
    """Simulate data from a fit and refit them, to measure each parameter's bias and coverage.

    The data cannot say along which axis their excess scatter lies, so it is laid along each in
    turn, and then shared equally. An input with neither errors nor slop is exact, and gets none.
    The simulated data have the user's error bars, correlations, weights, tails and kinds of limit.

    Parameters
    ----------
    result : `~astropy_trk.FitResult`
        From any fitter. A sampler's or a grid's is refitted by the optimiser, with its priors, so
        the interval that is tested is the optimiser's, not the posterior's.
    n : int, optional
        The number of simulations for each direction of the scatter.
    seed, executor, progress : optional
        As for `bootstrap`.

    Returns
    -------
    `~astropy.table.Table`
        A row for each direction, ``scatter``, and each fitted parameter or slop, ``name``.
        ``truth`` is its simulated value, in ``unit``; ``bias`` the median refit less that;
        ``spread`` half the width of the central 68% of the refits; and ``std`` the median
        standard deviation that they reported. ``coverage`` is the share of refits within their
        own standard deviation of the truth, ideally 0.68. ``bias_err`` and ``coverage_err`` are
        the simulation's noise, and ``n_fits`` counts the refits that gave a value. A direction
        that could not give data like these is left out, with a warning.

    Examples
    --------
    >>> from astropy.modeling.models import Linear1D
    >>> from astropy_trk import TRKFitter, calibrate
    >>> from astropy_trk.datasets import tully_fisher
    >>> t = tully_fisher()
    >>> fitter = TRKFitter()
    >>> errors = dict(x_err=t["log_v_err"], y_err=t["log_m_err"])
    >>> line = fitter(Linear1D(), t["log_v"], t["log_m"], **errors)
    >>> table = calibrate(fitter.result, n=10, seed=1)
    >>> table[table["name"] == "slope"]["scatter"].tolist()
    ['x', 'y', 'both']
    """
    fit, seeds = converged_fit(result, "calibrate"), spawn_seeds(seed, n)
    scenarios, refused = scenarios_of(fit)
    if not scenarios:
        raise ValueError(f"calibrate is not defined for this fit. {' '.join(refused)}")
    if refused:
        warnings.warn(FitWarning(" ".join(refused), "simulation"), stacklevel=2)
    # Every direction gets the same seeds, so that noise hardly blurs the differences.
    jobs = list(product(scenarios, seeds))
    outcomes = run_all(
        partial(_trials, fit, scenarios), jobs, executor, progress, "calibrate", batch_size(fit)
    )
    warn_of_losses(outcomes, "are left out")

    rows = []
    for number, (label, scenario) in enumerate(scenarios.items()):
        own = outcomes[number * n : (number + 1) * n]
        for index, parameter in enumerate(fit.record.parameters):
            if parameter.state != "fixed" and parameter.block != "population":
                measures = _measure(own, index, scenario.truth[index])
                rows.append((label, parameter.name, str(parameter.unit or ""), *measures))
    columns: dict[str, Any] = dict(
        zip(("scatter", "name", "unit", *_MEASURES, "n_fits"), map(list, zip(*rows)))
    )
    columns |= {name: column(columns[name]) for name in _MEASURES}
    return make_table(columns, result.statistic, Table)


@quietly
def scenarios_of(fit: Fit) -> tuple[dict[str, Scenario], list[str]]:
    """Return the scenario of each direction that has one, and why the others have none."""
    names, uncertain = fit.record.data.names, fit.solution.problem.uncertain.copy()
    uncertain[-1] = True
    directions: dict[str, Array] = {
        name: np.arange(len(names)) == axis for axis, name in enumerate(names) if uncertain[axis]
    }
    if len(directions) > 1:
        directions["both" if len(directions) == 2 else "all"] = uncertain
    scenarios, refused = {}, []
    for label, axes in directions.items():
        try:
            scenarios[label] = build_scenario(fit, axes)
        except ValueError as error:
            refused.append(f"Scatter along {label} cannot be simulated: {error}.")
    return scenarios, refused


@quietly
def _trials(fit: Fit, scenarios: dict[str, Scenario], jobs: Sequence[tuple]) -> list[Outcome]:
    return refit_all(fit, [scenarios[label].draw(seed) for label, seed in jobs])


def _measure(outcomes: Sequence[Outcome], index: int, truth: float) -> tuple:
    """Return one name's measures. They are quantiles, since a slope may have no mean."""
    values, stds = np.array([(o.values[index], o.stds[index]) for o in outcomes]).T
    errors, stds = (values - truth)[np.isfinite(values)], stds[np.isfinite(values)]
    if not (count := len(errors)):
        return (truth, *[np.nan] * (len(_MEASURES) - 1), 0)
    low, bias, high = np.quantile(errors, special.ndtr([-1.0, 0.0, 1.0]))
    spread = (high - low) / 2 if count > 1 else np.nan
    # A value on a bound has no standard deviation, and covers only a truth that is there too.
    coverage = np.mean(np.abs(errors) <= np.nan_to_num(stds))
    std = np.nanmedian(stds) if np.isfinite(stds).any() else np.nan
    # Half a hit and half a miss are added, so that a coverage of 0 or 1 does not look certain.
    share = (coverage * count + 0.5) / (count + 1)
    noise = np.sqrt(np.pi / 2 / count) * spread, np.sqrt(share * (1 - share) / count)
    return truth, bias, noise[0], spread, std, coverage, noise[1], count
