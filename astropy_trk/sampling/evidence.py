"""The marginal likelihood, by importance sampling from the proposal that the sampler fitted."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array
from ..likelihood.solution import Solution
from .proposal import Proposal

__all__ = ["has_evidence", "log_evidence"]

# Draws come in batches of this many, until the error is this small or there are this many batches.
_BATCH, _ERROR, _MOST_BATCHES = 4000, 0.012, 12
_STEP = 1e-5


def has_evidence(solution: Solution) -> bool:
    """Whether every free parameter has a proper prior: a distribution, or two bounds."""
    problem, parameters = solution.problem, solution.likelihood.parameters
    if problem.priors.joint is not None or problem.assumed_variance is not None:
        return False
    in_population = parameters.mask("population")
    if not np.isfinite(parameters.upper - parameters.lower)[in_population].all():
        return False
    if any(p.name in problem.priors.single for p in parameters.named if p.block == "population"):
        return False
    return bool(np.isfinite(_log_prior_mass(solution)))


def log_evidence(
    solution: Solution,
    proposal: Proposal,
    back: Callable[[Array], tuple[Array, Array]],
    random: Any,
) -> tuple[float, float]:
    """Return ln of the evidence under the user's priors alone, and its standard error."""
    likelihood, prior = solution.likelihood, solution.posterior.prior
    parameters = likelihood.parameters

    def log_volume(u: Array) -> tuple[Array, Array]:
        """Return the vectors, and the default prior's density in u, up to a constant."""
        params, total = back(u)
        return params, total + parameters.log_default_prior(params)

    logs, error = np.zeros(0), np.inf
    for _ in range(_MOST_BATCHES):
        u = proposal.draw(_BATCH, random)
        params, total = log_volume(u)
        live = np.isfinite(total)
        costs = likelihood.deviance(params[live]) + (0.0 if prior is None else prior(params[live]))
        total[live] -= 0.5 * costs + proposal.log_density(u[live])
        logs = np.append(logs, np.nan_to_num(total, nan=-np.inf, neginf=-np.inf))
        weights = np.exp(logs - logs.max())
        if (error := weights.std() / weights.mean() / np.sqrt(len(logs))) < _ERROR:
            break
    total = special.logsumexp(logs) - np.log(len(logs))
    total += _log_constant(
        solution, log_volume, u[np.argmax(logs[-_BATCH:])], proposal.covariances[0]
    )
    total -= _log_prior_mass(solution) + _log_population_mass(solution, random)
    if likelihood.statistic.name == "chi2":
        return float(total + likelihood.output_normalisation(solution.params)), float(error)
    best = solution.params
    return float(total + likelihood.log_prob(best) + likelihood.deviance(best[None])[0] / 2), float(
        error
    )


def _flat_variables(solution: Solution, params: Array) -> Array:
    """Return the (variables, K) quantities in which the default prior is flat."""
    parameters, problem = solution.likelihood.parameters, solution.problem
    names = [p.name for p in parameters.named if p.state == "free" and p.block != "population"]
    values = parameters.values(params, names)
    for row, name in enumerate(names):
        values[row] = (
            _flatten(solution, name, row)(values[row])
            if name not in problem.priors.single
            else values[row]
        )
    return np.vstack([values, params[:, parameters.mask("population") & parameters.free].T])


def _flatten(solution: Solution, name: str, row: int) -> Callable[[Any], Any]:
    is_log = solution.problem.start.reparametrisation.is_log
    return (
        np.log
        if row < len(is_log) and is_log[row]
        else np.reciprocal
        if name == "tails"
        else np.asarray
    )


def _log_constant(solution: Solution, log_volume: Callable, u: Array, covariance: Array) -> float:
    """Return what ``log_volume`` lacks to be the logarithm of a Jacobian."""
    steps = _STEP * np.sqrt(covariance.diagonal())
    params, logs = log_volume(u + np.vstack([0 * u, np.diag(steps), -np.diag(steps)]))
    up, down = np.split(_flat_variables(solution, params[1:]), 2, axis=1)
    parameters = solution.likelihood.parameters
    own = parameters.blocks.get("population")
    kept = own.log_default_prior(parameters.split(params[:1])) if own else 0.0
    return float(np.linalg.slogdet((up - down) / (2 * steps))[1] - logs[0] + np.sum(kept))


def _log_prior_mass(solution: Solution) -> float:
    """Return ln of what the priors integrate to, within the bounds."""
    problem, parameters = solution.problem, solution.likelihood.parameters
    own, total = problem.start.reparametrisation, 0.0
    free = [p for p in parameters.named if p.state == "free" and p.block != "population"]
    for row, (name, _, _, block, _) in enumerate(free):
        ends = np.array([0.0, np.inf])
        if block == "curve":
            ends = np.array([own.lower[row], own.upper[row]])
        elif block == "tails":
            ends = 1 / np.array([parameters.upper, parameters.lower])[:, parameters["tails"].start]
        prior = problem.priors.single.get(name)
        total += np.log(np.ptp(prior.cdf(ends) if prior else _flatten(solution, name, row)(ends)))
    return total


def _log_population_mass(solution: Solution, random: Any) -> float:
    """The population's prior is its default one, within the bounds that the data's range sets."""
    parameters = solution.likelihood.parameters
    if "population" not in parameters:
        return 0.0
    block = parameters.blocks["population"]
    start, lower, upper, free, _ = block.table
    draws = np.where(free > 0, random.uniform(lower, upper, (_BATCH, len(start))), start)
    logs = np.zeros(_BATCH) + block.log_default_prior({"population": draws})
    return float(np.log(upper - lower)[free > 0].sum() + special.logsumexp(logs) - np.log(_BATCH))
