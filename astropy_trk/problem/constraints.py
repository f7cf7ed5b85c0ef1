"""Apply priors and grid ranges to an objective."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .._typing import Array
from ..likelihood.objective import Objective
from ..modeling.function import ModelFunction
from ..parameters.priors import Priors
from .space import TAILS_RANGE
from .unknowns import Unknowns

__all__ = ["Ranges", "constrain", "model_bounds", "prior_starts"]

Ranges = Mapping[str, tuple[float, float]]


def model_bounds(
    function: ModelFunction, priors: Priors, ranges: Ranges
) -> tuple[Array, Array, Array]:
    """Return the free parameters' bounds, and a mask of those that are constrained at all."""
    lower, upper = function.lower.copy(), function.upper.copy()
    own = np.zeros(len(lower), bool)
    for i, name in enumerate(function.names[index] for index in function.free):
        # A grid shows chi-squared even where its prior is zero.
        low, high = ranges[name] if name in ranges else priors.support(name)
        lower[i], upper[i] = max(lower[i], low), min(upper[i], high)
        if not lower[i] < upper[i]:
            raise ValueError(f"The bounds of {name} and its prior or grid have no range in common.")
        own[i] = name in priors.single or name in ranges or lower[i] > -np.inf or upper[i] < np.inf
    return lower, upper, own


def constrain(
    objective: Objective,
    unknowns: Unknowns,
    priors: Priors,
    ranges: Ranges,
) -> tuple[Objective, Objective]:
    """Return the objective with all priors, and with only those of the scale search."""
    layout, lower, upper = objective.layout, objective.lower.copy(), objective.upper.copy()
    chart = unknowns.relation.chart
    for slot, name in enumerate(unknowns.free[: layout.curve.stop]):
        if name in ranges and name in priors.single:
            low, high = (priors.support(name) - chart.origin[slot]) * chart.inverse[slot, slot]
            lower[slot], upper[slot] = max(lower[slot], low), min(upper[slot], high)
    slops = [entry for entry in unknowns.entries if entry.kind == "slop"]
    for entry in slops if not layout.has_lean else ():
        slot, unit = layout.slop.start + entry.axis, unknowns.slop_units[entry.axis]
        for low, high in (priors.support(entry.name), ranges.get(entry.name, (0.0, np.inf))):
            lower[slot] = max(lower[slot], (max(low, 0.0) / unit) ** 2)
            upper[slot] = min(upper[slot], (max(high, 0.0) / unit) ** 2)
        if entry.state == "free" and not lower[slot] < upper[slot]:
            raise ValueError(
                f"The prior or grid of {entry.name} allows no range of positive values."
            )
    if "tails" in unknowns.free:
        low, high = np.clip(priors.support("tails"), *ranges.get("tails", TAILS_RANGE))
        low, high = np.clip([low, high], *TAILS_RANGE)
        lower[layout.tails], upper[layout.tails] = 1 / high, 1 / low
    full = replace(objective, lower=lower, upper=upper)
    if not priors:
        return full, objective
    full = replace(full, log_prior=lambda params: priors.log_density(unknowns.values(params)))
    skipped = tuple(entry.name for entry in slops)
    if priors.joint is None and not set(skipped) & set(priors.single):
        return full, full

    def without_slop(params: Array) -> Array:
        # A joint prior cannot be taken apart, so it sees the slop held at a typical value.
        params = params.copy()
        params[:, layout.slop] = 0.25 * objective.sizes[layout.slop]
        return priors.log_density(unknowns.values(params), skipped)

    lower, upper = lower.copy(), upper.copy()
    lower[layout.slop], upper[layout.slop] = (
        objective.lower[layout.slop],
        objective.upper[layout.slop],
    )
    return full, replace(objective, lower=lower, upper=upper, log_prior=without_slop)


def prior_starts(fitted: Array, unknowns: Unknowns, priors: Priors) -> Array:
    """Return the user's start and the priors' medians, in case the priors forbid the first fit."""
    function, chart, curve = unknowns.function, unknowns.relation.chart, unknowns.layout.curve
    values = np.array([function.start[function.free], chart.to_model(fitted[None, curve])[0]])
    for i, name in enumerate(unknowns.free[: values.shape[1]]):
        if name in priors.single:
            values[1, i] = priors.single[name].median()
    starts = np.tile(fitted, (2, 1))
    starts[:, curve] = np.clip(chart.from_model(values), *chart.bounds)
    return starts
