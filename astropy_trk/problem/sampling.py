"""Sample the posterior of a solved problem."""

from dataclasses import dataclass, replace

import numpy as np

from .._typing import Array
from ..engines.covariance import laplace_root
from ..engines.newton import Minima
from ..engines.unbounded import Unbounded
from ..sampling.chains import Chains, run_chains
from ..sampling.proposal import Proposal
from .default_priors import DefaultPriors
from .modes import find_modes, laplace_draws
from .verdict import Optimum

__all__ = ["Samples", "sample"]

# Samples this many times wider than the peak have run away from it.
_RUNAWAY = 200.0


@dataclass(frozen=True)
class Samples:
    # (samples, n) parameter vectors, and (names, steps, walkers) values of the varying names.
    params: Array
    names: list[str]
    chains: Array
    # The samples from which moments are taken: all, unless the tails are too heavy to have any.
    core: Array
    ess: float
    rhat: float
    seed: int
    n_modes: int
    angle_prior: bool
    interrupted: bool


def sample(
    optimum: Optimum, *, target: float, max_steps: int, seed: int, progress: bool
) -> tuple[Optimum, Samples]:
    """Return the optimum, with the posterior's covariance and concerns, and the samples."""
    problem, random = optimum.problem, np.random.default_rng(seed)
    objective, unknowns, defaults = problem.objective, problem.unknowns, DefaultPriors(optimum)
    modes = find_modes(optimum, random)
    clouds = [defaults.folded(laplace_draws(objective, mode, 400, random)) for mode in modes]
    bounds = defaults.bounds
    space = Unbounded(objective, optimum.params, problem.plan.free, np.concatenate(clouds), bounds)
    slop = objective.layout.slop

    def log_posterior(u: Array) -> Array:
        params, total = space.to_params(u)
        total += defaults(params)
        inside = (params[:, slop] >= bounds[0][slop]) & (params[:, slop] <= bounds[1][slop])
        live = np.isfinite(total) & inside.all(axis=1)
        if live.all():
            return total - 0.5 * objective(params)
        total[~live] = -np.inf
        if live.any():
            total[live] -= 0.5 * objective(params[live])
        return total

    varying = [i for i, entry in enumerate(unknowns.entries) if entry.state != "fixed"]
    free = [unknowns.index(name) for name in unknowns.free]
    moved = [space.from_params(cloud) for cloud in clouds]
    covariances = np.array([np.atleast_2d(np.cov(u.T)) for u in moved])
    # A slop that few points fix gives everything else the tails of a Student's t.
    nu = (
        float(np.clip(objective.points.count / 3, 5, 30))
        if problem.plan.fitted_slop.any()
        else 30.0
    )
    proposal = Proposal(
        np.ones(len(modes)), np.array([u.mean(axis=0) for u in moved]), covariances, nu
    )
    improper = _improper(optimum, modes[0], defaults)
    peak = _widths(unknowns.values(np.concatenate(clouds))[free])

    def runs_away(values: Array) -> bool:
        wide = np.array(unknowns.free)[_widths(values.reshape(len(free), -1)) > _RUNAWAY * peak]
        improper.extend(
            name for name in wide if _unconfined(optimum, name) and name not in improper
        )
        return bool(improper)

    run = run_chains(
        log_posterior,
        lambda u: unknowns.values(space.to_params(u)[0])[free],
        proposal,
        random,
        target=target,
        max_steps=max_steps,
        cheap_calls=min(int(3e6 / objective.cost), 30_000),
        progress=progress,
        is_hopeless=runs_away,
    )
    params = space.to_params(run.positions.reshape(-1, run.positions.shape[-1]))[0]
    values = (
        run.watched.reshape(len(free), -1) if free == varying else unknowns.values(params)[varying]
    )
    covariance = np.full_like(optimum.covariance, np.nan)
    core = _core(values)
    covariance[np.ix_(varying, varying)] = np.cov(values[:, core])

    runs_away(run.watched)
    failure = _failure(run, unknowns.free, improper, target)
    concerns = [*optimum.concerns, *failure]
    if min(mode.value[0] for mode in modes) < modes[0].value[0] - 2:
        concerns.append(
            "The posterior has a higher peak than the returned model, which is the one nearest to "
            "your starting values. The samples include it: start from their median to fit it."
        )
    samples = Samples(
        params,
        [unknowns.names[i] for i in varying],
        values.reshape(len(varying), *run.positions.shape[:2]),
        core,
        float(run.ess.min()),
        float(run.rhat.max()),
        seed,
        len(modes),
        defaults.angle_count > 0,
        run.interrupted,
    )
    converged = optimum.converged and not failure
    return replace(
        optimum, covariance=covariance, converged=converged, concerns=tuple(concerns)
    ), samples


def _core(values: Array) -> Array:
    """Return which samples lie within the central 95% of every quantity that has wild tails."""
    far_low, low, high, far_high = np.quantile(values, [0.025, 0.16, 0.84, 0.975], axis=1)
    wild = (values.std(axis=1) > high - low) & (high > low)
    return ((values >= far_low[:, None]) & (values <= far_high[:, None]))[wild].all(axis=0)


def _widths(values: Array) -> Array:
    return np.ptp(np.quantile(values, [0.1, 0.9], axis=1), axis=0)


def _failure(run: Chains, names: list[str], improper: list[str], target: float) -> list[str]:
    if improper:
        return [
            f"The posterior is improper, or runs away, in {', '.join(improper)}, so the samples "
            "mean nothing: give a prior or bounds."
        ]
    if run.converged:
        return []
    cause = "was interrupted" if run.interrupted else "reached max_steps"
    return [
        f"The sampler {cause} before it converged: {names[run.ess.argmin()]} has "
        f"{run.ess.min():.0f} effective samples of {target:.0f}, and R-hat is "
        f"{run.rhat.max():.3f}. Raise max_steps, or give it a prior or bounds."
    ]


def _unconfined(optimum: Optimum, name: str) -> bool:
    """Whether a parameter can go to infinity, with no prior of its own to stop it."""
    problem, chart = optimum.problem, optimum.problem.relation.chart
    kind = problem.unknowns.entries[problem.unknowns.index(name)].kind
    if name in problem.priors.single or kind in ("tails", "mixture"):
        return False
    place = problem.unknowns.free.index(name)
    return kind == "slop" or not np.isfinite(chart.lower[place] + chart.upper[place])


def _improper(optimum: Optimum, mode: Minima, defaults: DefaultPriors) -> list[str]:
    """Name the parameters in which the posterior's tails hold more than its peak does."""
    problem, objective = optimum.problem, optimum.problem.objective
    unknowns, layout = problem.unknowns, objective.layout
    loose = [name for name in unknowns.free if _unconfined(optimum, name)]
    slops = [name for name in loose if name not in problem.function.names]
    # Far out, each point costs one power of the slop, and each unconfined parameter repays one.
    if (
        slops
        and problem.priors.joint is None
        and objective.points.detections.count <= len(loose) - defaults.angle_count
    ):
        return slops

    root = laplace_root(objective, mode)
    covariance = root.T @ root
    # Along each parameter, alone and with the others following, and along each principal axis.
    directions = np.concatenate(
        [
            root,
            covariance / np.sqrt(covariance.diagonal())[:, None],
            np.diag(np.sqrt(covariance.diagonal())),
        ]
    )
    directions = np.concatenate([directions, -directions])
    distances = np.array([30.0, 1e3, 1e5])
    trials = np.tile(mode.params, (len(distances), len(directions), 1))
    trials[..., mode.index] += distances[:, None, None] * directions
    trials = np.clip(trials, *defaults.bounds).reshape(-1, layout.size)
    rises = objective(trials) - mode.value[0]
    if defaults.angle_count:
        rises -= 2 * (defaults(trials) - defaults(mode.params))
    heavy = (rises.reshape(len(distances), -1) < 2 * np.log(distances)[:, None] + 4).all(axis=0)
    values = unknowns.values(np.concatenate([mode.params, trials[len(directions) :]]))
    middle, farthest = (
        np.abs(values[:, 1:] - values[:, :1]).reshape(len(values), 2, -1).transpose(1, 0, 2)
    )
    typical = np.nan_to_num(np.sqrt(optimum.covariance.diagonal()))[:, None]
    runs = ((farthest > 30 * middle) & (farthest > 1e3 * typical) & heavy).any(axis=1)
    open_ended = optimum.open_names if set(optimum.open_names) <= set(loose) else ()
    return [name for name in loose if runs[unknowns.index(name)] or name in open_ended]
