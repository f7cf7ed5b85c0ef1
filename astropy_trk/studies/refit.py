"""Fit a result's model to other data, where failure is an outcome like any other."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._quiet import quietly
from .._typing import Array
from ..data.dataset import Dataset
from ..exceptions import FitWarning
from ..fitting.optimum import refit
from ..fitting.record import Fit
from ..fitting.together import batch_size, refit_together
from ..results.result import FitResult
from .stacking import one_line

__all__ = ["Outcome", "converged_fit", "failure", "refit_all", "try_refit", "warn_of_losses"]


class Outcome(NamedTuple):
    """One refit: the value and standard deviation of every name, and the scales. NaN is unknown."""

    values: Array
    stds: Array
    scales: Array
    converged: bool
    message: str


def converged_fit(result: Any, study: str) -> Fit:
    """Return the best fit behind a result, if there is one to study."""
    if not isinstance(result, FitResult):
        raise TypeError(
            f"{study} takes the result of a fit, as in fitter.result, not {type(result).__name__}."
        )
    if result.fit.solution.is_part:
        raise ValueError(f"{study} needs the whole result, and not one group of it.")
    # A chain that was too short does not spoil the optimum.
    if not (result.converged or result.fit.solution.converged):
        raise ValueError(
            f"{study} is not defined for a fit that did not converge. Start nearer the data, fix "
            "or bound some parameters, or raise maxiter."
        )
    return result.fit


@quietly
def refit_all(original: Fit, datasets: Sequence[Dataset | str]) -> list[Outcome]:
    """Fit data on the same axes, with the same choices. Text stands for data that cannot be."""
    outcomes = {i: failure(original, own) for i, own in enumerate(datasets) if isinstance(own, str)}
    usable = {i: own for i, own in enumerate(datasets) if not isinstance(own, str)}
    if batch_size(original) > 1:
        places, fits = [*usable], refit_together(original, [*usable.values()])
        outcomes |= {places[i]: Outcome(*own[:3], True, "") for i, own in fits.items()}
    return [outcomes.get(i) or try_refit(original, usable[i]) for i in range(len(datasets))]


@quietly
def try_refit(original: Fit, data: Dataset) -> Outcome:
    try:
        found = refit(original, data)
    except (ValueError, ArithmeticError) as error:
        return failure(original, one_line(str(error)))
    record = found.record
    if not record.converged:
        return failure(original, record.message)
    # What these data leave open would otherwise keep its starting value.
    is_open = [p.name in record.undetermined or p.state == "tied" for p in record.parameters]
    values = np.where(
        np.isnan(record.stds) & is_open & bool(record.undetermined), np.nan, record.values
    )
    return Outcome(values, record.stds, found.solution.scales, True, record.message)


def failure(original: Fit, message: str) -> Outcome:
    """Return the outcome of a refit that gave nothing."""
    unknown = np.full(len(original.record.values), np.nan)
    return Outcome(unknown, unknown, np.nan * original.solution.scales, False, message)


def warn_of_losses(outcomes: Sequence[Outcome], fate: str) -> None:
    """Warn the study's caller, once, of the refits that lack some value."""
    reasons = Counter(outcome.message for outcome in outcomes if np.isnan(outcome.values).any())
    if reasons:
        message = (
            f"{reasons.total()} of {len(outcomes)} refits failed or left a parameter open. Those "
            f"values {fate}, so the rest may understate the spread. The commonest reason: "
            f"{reasons.most_common(1)[0][0]}"
        )
        warnings.warn(FitWarning(message, "refits"), stacklevel=3)
