"""Find a posterior's modes, and draw roughly from each."""

from typing import Any

import numpy as np

from .._typing import Array
from ..likelihood.posterior import Posterior
from ..likelihood.solution import Solution
from ..optimize.covariance import laplace_root
from ..optimize.newton import CLOSE_ENOUGH, Minima, minimise

__all__ = ["find_modes", "laplace_draws", "reflected"]

# In -2 ln L: a mode this far above the best cannot matter, and a ridge this high divides two.
_IRRELEVANT, _RIDGE = 25.0, 2.0
_MAX_MODES, _MAX_ITERATIONS = 8, 40
# How far to look in a parameter that has neither bounds nor a prior, in standard deviations.
_UNBOUNDED_REACH = 6.0
# The points that the starts may evaluate between them: to be scored, and to be optimised.
_SCORING_WORK, _OPTIMISING_WORK = 3e5, 3e4


def laplace_draws(posterior: Posterior, mode: Minima, count: int, random: Any) -> Array:
    """Return draws from a Gaussian at the mode, reflected into the bounds."""
    draws, index = np.tile(mode.params, (count, 1)), mode.index
    draws[:, index] += random.standard_normal((count, len(index))) @ laplace_root(posterior, mode)
    return reflected(posterior, draws)


def reflected(posterior: Posterior, draws: Array) -> Array:
    for _ in range(3):
        draws = 2 * np.clip(draws, posterior.lower, posterior.upper) - draws
    return np.clip(draws, posterior.lower, posterior.upper)


def find_modes(solution: Solution, random: Any) -> list[Minima]:
    """Return the optimum, then any other modes that a dispersed search leads to."""
    posterior, best = solution.posterior, solution.minimum
    free = solution.likelihood.parameters.free
    if len(best.index) < free.sum():
        best = minimise(posterior, best.params, free, maxiter=1, tolerance=0.0)
    starts = solution.rival_starts()
    if not len(starts := _dispersed(solution, best, random) if starts is None else starts):
        return [best]
    maxiter = min(solution.problem.maxiter, _MAX_ITERATIONS)
    found = minimise(posterior, starts, free, maxiter=maxiter, tolerance=CLOSE_ENOUGH)
    modes = [best]
    for row in np.argsort(found.value):
        relevant = found.value[row] < min(best.value[0], found.value.min()) + _IRRELEVANT
        if relevant and found.predicted_decrease[row] < 1 and len(modes) < _MAX_MODES:
            candidate = found.pick(row)
            if all(_apart(posterior, mode, candidate) for mode in modes):
                modes.append(candidate)
    return modes


def _apart(posterior: Posterior, first: Minima, second: Minima) -> bool:
    """Whether a valley in the posterior separates two of its peaks."""
    likelihood, ends = posterior.likelihood, np.concatenate([first.params, second.params])
    curve, own = likelihood.parameters["curve"], likelihood.problem.start.reparametrisation
    # The same line can have two sets of coordinates, and the same population several.
    ends[:, curve] = own.from_model(own.to_model(ends[:, curve]))
    ends[1, likelihood.parameters["population"]] = ends[0, likelihood.parameters["population"]]
    values = posterior(ends[0] + np.linspace(0, 1, 9)[:, None] * (ends[1] - ends[0]))
    return bool(values.max() > values[[0, -1]].max() + _RIDGE)


def _dispersed(solution: Solution, best: Minima, random: Any) -> Array:
    """Return starts spread over the bounds or priors, and widely where there are neither."""
    posterior, likelihood, priors = solution.posterior, solution.likelihood, solution.problem.priors
    curve, own = likelihood.parameters["curve"], likelihood.problem.start.reparametrisation
    if not curve.stop:
        return best.params[:0]
    count = int(np.clip(_SCORING_WORK / len(likelihood.points), 8 * curve.stop, 100 * curve.stop))
    near = laplace_draws(posterior, best, count, random)
    far = np.clip(
        best.params + _UNBOUNDED_REACH * (near - best.params), posterior.lower, posterior.upper
    )
    values, local = own.to_model(far[:, curve]), own.to_model(near[:, curve])
    for i, name in enumerate(likelihood.parameters.free_names[: curve.stop]):
        # Latin hypercube: each parameter's range is covered evenly.
        even = (random.permutation(count) + random.random(count)) / count
        if name in priors.single:
            values[:, i] = priors.single[name].ppf(even)
        elif np.isfinite(own.inner.lower[i] + own.inner.upper[i]):
            values[:, i] = own.lower[i] + even * (own.upper[i] - own.lower[i])
        else:
            # Left near the optimum in half the starts, so that the others can be told apart.
            values[::2, i] = local[::2, i]
    starts = np.tile(best.params, (count, 1))
    starts[:, curve] = own.from_model(np.clip(values, own.lower, own.upper))
    starts = np.clip(starts, posterior.lower, posterior.upper)
    scores = posterior(starts)
    order = np.argsort(scores)[: np.isfinite(scores).sum()]
    # The most promising, and a few at random in case those all lead back to the optimum.
    is_costly = likelihood.cost > len(likelihood.points)
    wanted = int(np.clip(_OPTIMISING_WORK / len(likelihood.points), 3, 24)) // (
        2 if is_costly else 1
    )
    chosen = np.concatenate([order[:wanted], random.permutation(order[wanted:])[: wanted // 2 + 1]])
    return solution.reseeded(starts[chosen]) if len(chosen) else starts[:0]
