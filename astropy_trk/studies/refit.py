"""Fit a result's model to other data, without checking inputs or probing the model again."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from astropy.utils.exceptions import AstropyUserWarning

from .._quiet import quietly
from .._typing import Array
from ..data.dataset import Dataset
from ..data.points import Points
from ..data.scaling import scaled_points
from ..engines.optimum import is_weak
from ..engines.solve import solve
from ..likelihood.surfaces import Curved, Flat
from ..problem.assemble import Problem
from ..problem.verdict import Optimum, judge
from ..results.result import FitResult
from ..results.scales import Scales
from .stacking import one_line

__all__ = ["Outcome", "failure", "optimum_of", "refit", "warn_of_losses"]


class Outcome(NamedTuple):
    """One refit: the value and standard deviation of every name, and the scales. NaN is unknown."""

    values: Array
    stds: Array
    scales: Array
    converged: bool
    message: str


def optimum_of(result: Any, study: str) -> Optimum:
    """Return the best fit behind a result, if there is one to study."""
    if not isinstance(result, FitResult):
        raise TypeError(
            f"{study} takes the result of a fit, as in fitter.result, not {type(result).__name__}."
        )
    # A chain that was too short does not spoil the optimum.
    if not (result.converged or result._optimum.solution.converged):
        raise ValueError(
            f"{study} is not defined for a fit that did not converge. Start nearer the data, fix "
            "or bound some parameters, or raise maxiter."
        )
    return result._optimum


@quietly
def refit(original: Optimum, data: Dataset) -> Outcome:
    """Fit data on the same axes, with the same choices. Failure is an outcome like any other."""
    try:
        found = _best_fit(original, data)
    except (ValueError, ArithmeticError) as error:
        return failure(original, one_line(str(error)))
    message = " ".join(found.concerns)
    if not found.converged:
        return failure(original, message)
    stds = np.sqrt(found.covariance.diagonal())
    values = np.where(_undetermined(found, stds), np.nan, found.values)
    return Outcome(values, stds, Scales(found).own, True, message)


def failure(original: Optimum, message: str) -> Outcome:
    """Return the outcome of a refit that gave nothing."""
    unknown = np.full(len(original.values), np.nan)
    scales = np.full(len(original.problem.data.names) - 1, np.nan)
    return Outcome(unknown, unknown, scales, False, message)


def warn_of_losses(outcomes: Sequence[Outcome], fate: str) -> None:
    """Warn the study's caller, once, of the refits that lack some value."""
    reasons = Counter(outcome.message for outcome in outcomes if np.isnan(outcome.values).any())
    if reasons:
        warnings.warn(
            f"{reasons.total()} of {len(outcomes)} refits failed or left a parameter open. Those "
            f"values {fate}, so the rest may understate the spread. The commonest reason: "
            f"{reasons.most_common(1)[0][0]}",
            AstropyUserWarning,
            stacklevel=3,
        )


def _undetermined(found: Optimum, stds: Array) -> Array:
    """Mark what these data leave open, which would otherwise keep its starting value."""
    if not found.open_names:
        return np.zeros(len(stds), bool)
    entries = found.problem.unknowns.entries
    return np.isnan(stds) & [e.name in found.open_names or e.state == "tied" for e in entries]


def _best_fit(original: Optimum, data: Dataset) -> Optimum:
    problem = _with_data(original.problem, data)
    if original.concerns or is_weak(problem.objective):
        return judge(problem, solve(problem.plan))
    found = judge(problem, solve(problem.plan, warm=original.solution))
    # A start that suited other data must not be what spoils this fit.
    return judge(problem, solve(problem.plan)) if found.concerns else found


def _with_data(problem: Problem, data: Dataset) -> Problem:
    """Swap the data, and keep the coordinates, so that the old solution is a start for the new."""
    old, surface = problem.objective, problem.objective.surface
    points = scaled_points(data, problem.relation.frame)
    if not problem.data.has_errors.any():
        # Points without errors may have been lent a variance.
        points = replace(points, variance=old.points.variance)
    changes: dict[str, Any] = {"points": points}
    if isinstance(surface, Flat):
        changes["misfit"] = max(old.misfit, _unexplained(points))
    elif isinstance(surface, Curved) and old.uncertain[:-1].any():
        extent = np.stack([points.coords[:-1].min(axis=1), points.coords[:-1].max(axis=1)], axis=1)
        if np.ptp(extent, axis=1).all():
            changes["surface"] = surface = replace(surface, extent=extent)

    objective = replace(old, **changes)
    search = objective if problem.plan.search is old else replace(problem.plan.search, **changes)
    return replace(
        problem,
        data=data,
        relation=replace(problem.relation, points=points, surface=surface),
        plan=replace(problem.plan, objective=objective, search=search),
    )


def _unexplained(points: Points) -> float:
    """Return the share of the output's spread that a plane leaves. A large one means rival fits."""
    covariance = points.moments[1]
    slopes = np.linalg.lstsq(covariance[:-1, :-1], covariance[:-1, -1], rcond=None)[0]
    return np.sqrt(max(covariance[-1, -1] - slopes @ covariance[:-1, -1], 0.0)) / points.spread[-1]
