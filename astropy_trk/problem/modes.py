"""Find a posterior's modes, and draw roughly from each."""

from typing import Any

import numpy as np

from .._typing import Array
from ..engines.covariance import laplace_root
from ..engines.newton import Minima, minimise
from ..engines.optimum import is_weak, rival_starts, seed_slop
from ..likelihood.objective import Objective
from ..likelihood.surfaces import Flat
from .verdict import Optimum

__all__ = ["find_modes", "laplace_draws"]

# A mode this far above the best in -2 ln L cannot matter.
_IRRELEVANT = 25.0
_MAX_MODES = 8
# How far to look in a parameter that has neither bounds nor a prior, in standard deviations.
_UNBOUNDED_REACH = 6.0


def laplace_draws(objective: Objective, mode: Minima, count: int, random: Any) -> Array:
    """Return draws from a Gaussian at the mode, reflected into the bounds."""
    draws, index = np.tile(mode.params, (count, 1)), mode.index
    draws[:, index] += random.standard_normal((count, len(index))) @ laplace_root(objective, mode)
    for _ in range(3):
        draws = 2 * np.clip(draws, objective.lower, objective.upper) - draws
    return np.clip(draws, objective.lower, objective.upper)


def find_modes(optimum: Optimum, random: Any) -> list[Minima]:
    """Return the optimum, then any other modes that a dispersed search leads to."""
    problem, best = optimum.problem, optimum.solution.fit
    objective, plan = problem.objective, problem.plan
    if len(best.index) < plan.free.sum():
        best = minimise(objective, best.params, plan.free, maxiter=1)
    starts = _dispersed(optimum, best, random)
    if not len(starts):
        return [best]
    found = minimise(objective, starts, plan.free, maxiter=min(plan.maxiter, 40), tolerance=1e-3)
    modes = [best]
    for row in np.argsort(found.value):
        relevant = found.value[row] < min(best.value[0], found.value.min()) + _IRRELEVANT
        if relevant and found.promise[row] < 1 and len(modes) < _MAX_MODES:
            candidate = found.pick(row)
            if all(_apart(optimum, mode, candidate) for mode in modes):
                modes.append(candidate)
    return modes


def _apart(optimum: Optimum, first: Minima, second: Minima) -> bool:
    """Whether a valley in the posterior separates two of its peaks."""
    problem, curve = optimum.problem, optimum.problem.objective.layout.curve
    ends = np.concatenate([first.params, second.params])
    # The same line can have two sets of coordinates.
    ends[:, curve] = problem.relation.chart.from_model(
        problem.relation.chart.to_model(ends[:, curve])
    )
    path = ends[0] + np.linspace(0.1, 0.9, 7)[:, None] * (ends[1] - ends[0])
    return bool(problem.objective(path).max() > max(first.value[0], second.value[0]) + 2)


def _dispersed(optimum: Optimum, best: Minima, random: Any) -> Array:
    """Return starts spread over the bounds or priors, and widely where there are neither."""
    problem, objective = optimum.problem, optimum.problem.objective
    chart, layout, fitted = problem.relation.chart, objective.layout, problem.plan.fitted_slop
    size = layout.curve.stop
    if (
        isinstance(objective.surface, Flat)
        and not problem.priors
        and np.isinf([chart.lower, chart.upper]).all()
    ):
        if not (is_weak(objective) or layout.has_tails):
            return best.params[:0]
        return seed_slop(
            objective, rival_starts(objective, best.params[0]), fitted, circular=False
        )[:6]
    if not size:
        return best.params[:0]

    count = int(np.clip(3e5 / len(objective.points), 8 * size, 100 * size))
    near = laplace_draws(objective, best, count, random)
    far = best.params + _UNBOUNDED_REACH * (near - best.params)
    values = chart.to_model(np.clip(far, objective.lower, objective.upper)[:, layout.curve])
    local = chart.to_model(near[:, layout.curve])
    for i, name in enumerate(problem.unknowns.free[:size]):
        # Latin hypercube: each parameter's range is covered evenly.
        even = (random.permutation(count) + random.random(count)) / count
        if name in problem.priors.single:
            values[:, i] = problem.priors.single[name].ppf(even)
        elif np.isfinite(chart.lower[i] + chart.upper[i]):
            values[:, i] = chart.lower[i] + even * (chart.upper[i] - chart.lower[i])
        else:
            # Left near the optimum in half the starts, so that the others can be told apart.
            values[::2, i] = local[::2, i]
    starts = np.tile(best.params, (count, 1))
    starts[:, layout.curve] = chart.from_model(np.clip(values, chart.lower, chart.upper))
    starts = np.clip(starts, objective.lower, objective.upper)
    scores = objective(starts)
    order = np.argsort(scores)[: np.isfinite(scores).sum()]
    # The most promising, and a few at random in case those all lead back to the optimum.
    wanted = int(np.clip(3e4 / len(objective.points), 3, 24)) // (2 if objective.has_jumps else 1)
    chosen = np.concatenate([order[:wanted], random.permutation(order[wanted:])[: wanted // 2 + 1]])
    return (
        seed_slop(objective, starts[chosen], fitted, circular=False) if len(chosen) else starts[:0]
    )
