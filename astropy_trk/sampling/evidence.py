"""The marginal likelihood, by importance sampling from the proposal that the sampler fitted.

It is that of the user's priors alone, without the weak ones that steady the sampler. The
coordinates of the inputs' population are uniform within the bounds that the data's range sets.
"""

from collections.abc import Callable
from math import lgamma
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
    if any(p.name in problem.priors.single for p in parameters.named if p.block == "population"):
        return False
    return bool(np.isfinite(_log_prior_mass(solution)))


def log_evidence(
    solution: Solution,
    proposal: Proposal,
    back: Callable[[Array], tuple[Array, Array]],
    random: Any,
) -> tuple[float, float]:
    """Return ln of the evidence, and its standard error."""
    likelihood, prior, best = solution.likelihood, solution.posterior.prior, solution.params
    parameters = likelihood.parameters

    def log_volume(u: Array) -> tuple[Array, Array]:
        """Return the vectors, and ln of the Jacobian to the flat variables, up to a constant."""
        params, total = back(u)
        for name, block in parameters.blocks.items():
            own = block.log_default_prior(parameters.split(params))
            # Of the population's, only the order of its Gaussians is kept.
            total += np.where(np.isfinite(own), 0.0, own) if name == "population" else own
        return params, total

    logs = np.zeros(0)
    for _ in range(_MOST_BATCHES):
        u = proposal.draw(_BATCH, random)
        params, total = log_volume(u)
        live = np.isfinite(total)
        costs = likelihood.deviance(params[live]) + (0.0 if prior is None else prior(params[live]))
        total[live] -= 0.5 * costs + proposal.log_density(u[live])
        logs = np.append(logs, np.where(np.isfinite(total), total, -np.inf))
        weights = np.exp(logs - logs.max())
        if (error := weights.std() / weights.mean() / np.sqrt(len(logs))) < _ERROR:
            break

    # The Jacobian's constant is measured at one draw, whose weight is typical.
    steps = np.diag(_STEP * np.sqrt(proposal.covariances[0].diagonal()))
    middle = np.where(np.isfinite(total), proposal.log_density(u), -np.inf).argmax()
    params, volumes = log_volume(u[middle] + np.vstack([0 * steps[0], steps, -steps]))
    up, down = np.split(_flat_variables(solution, params[1:]), 2, axis=1)
    constant = np.linalg.slogdet((up - down) / (2 * steps.diagonal()))[1] - volumes[0]
    if not likelihood.statistic.has_widths:
        constant += likelihood.output_normalisation(best)
    else:
        constant += likelihood.log_prob(best) + likelihood.deviance(best[None])[0] / 2
    mean = special.logsumexp(logs) - np.log(len(logs))
    return float(mean + constant - _log_prior_mass(solution)), float(error)


def _priors(solution: Solution) -> list[tuple[str, Any, Callable[[Array], Array], Array]]:
    """List each free name, its prior or None, the variable in which that is given, and its ends."""
    problem, parameters = solution.problem, solution.likelihood.parameters
    own, found = problem.start.reparametrisation, []
    free = [p for p in parameters.named if p.state == "free" and p.block != "population"]
    for row, (name, _, _, block, _) in enumerate(free):
        prior = problem.priors.single.get(name)
        variable: Callable[[Array], Array] = np.asarray
        ends = np.array([0.0, np.inf])
        if block == "curve":
            ends = np.array([own.lower[row], own.upper[row]])
            variable = np.log if own.is_log[row] else np.asarray
        elif block == "tails":
            ends = 1 / np.array([parameters.upper, parameters.lower])[:, parameters["tails"].start]
            variable = np.reciprocal
        found.append((name, prior, np.asarray if prior else variable, ends))
    return found


def _flat_variables(solution: Solution, params: Array) -> Array:
    """Return the (variables, K) quantities in which the priors are densities."""
    parameters = solution.likelihood.parameters
    names, _, variables, _ = zip(*_priors(solution))
    values = [variable(row) for variable, row in zip(variables, parameters.values(params, names))]
    return np.vstack([*values, *params[:, parameters.mask("population") & parameters.free].T])


def _log_prior_mass(solution: Solution) -> float:
    """Return ln of what the priors integrate to, within the bounds."""
    parameters = solution.likelihood.parameters
    masses = [
        np.ptp(prior.cdf(ends) if prior else variable(ends))
        for _, prior, variable, ends in _priors(solution)
    ]
    widths = (parameters.upper - parameters.lower)[parameters.mask("population") & parameters.free]
    # The sampler sees one of the orders in which a mixture's Gaussians could be named.
    population = parameters.blocks.get("population")
    members = set(getattr(population, "members", [population])) - {None}
    return float(np.log([*masses, *widths]).sum() - sum(lgamma(m.count + 1) for m in members))
