"""Sample a posterior, starting from its maximum."""

from dataclasses import dataclass, replace

import numpy as np

from .._typing import Array
from ..likelihood.solution import Solution
from ..modeling.relation import Plane
from ..optimize.covariance import laplace_root
from ..optimize.newton import Minima
from ..parameters.angle_prior import AnglePrior
from ..parameters.transforms import Followers, Transform
from .chains import run_chains
from .evidence import has_evidence, log_evidence
from .modes import find_modes, laplace_draws
from .proposal import Proposal
from .ridge import ridge_clouds

__all__ = ["Samples", "sample_posterior"]

# Samples this many times wider than the peak have run away from it.
_RUNAWAY = 200.0
# With fewer points, the curve's spread follows the slop's size, which makes a funnel.
_FEW_POINTS = 50
# The warm-up may always spend this much work, in points on a line, up to this many evaluations.
_CHEAP_WORK, _CHEAP_CALLS = 3e6, 30_000
# A population with no more coordinates than one Gaussian has is always sampled.
_SIMPLE_POPULATION = 2
# Another peak is higher than the returned one if its -2 ln L is lower by this much.
_HIGHER = 2.0
# In standard deviations, where the tails are probed.
_PROBES = np.array([30.0, 1e3, 1e5])


@dataclass(frozen=True)
class Samples:
    # (samples, n) parameter vectors, and (names, steps, walkers) values of the varying names.
    # A file holds no vectors, but only their ``population`` part.
    params: Array | None
    names: list[str]
    chains: Array
    # The samples from which moments are taken: all, unless the tails are too heavy to have any.
    core: Array
    # Of the worst parameter.
    ess: float
    rhat: float
    slowest: str
    converged: bool
    interrupted: bool
    # The parameters in which the posterior cannot be normalised.
    improper: list[str]
    seed: int
    n_modes: int
    has_higher_peak: bool
    has_angle_prior: bool
    log_evidence: float | None = None
    log_evidence_std: float | None = None
    population: Array | None = None


def sample_posterior(
    solution: Solution,
    angles: AnglePrior,
    loose: list[str],
    improper: list[str],
    stds: Array,
    *,
    target: float,
    max_steps: int,
    seed: int,
    progress: bool,
) -> Samples:
    """Sample until each free parameter has ``target`` effective samples.

    The ``loose`` parameters have nothing to stop them going to infinity, and the ``improper`` are
    already known to. ``stds`` are the optimiser's standard deviations.
    """
    posterior, random = solution.posterior, np.random.default_rng(seed)
    likelihood, parameters = solution.likelihood, solution.likelihood.parameters
    points = solution.problem.points
    modes = find_modes(solution, random)
    wants_evidence = has_evidence(solution)
    followers = None if wants_evidence else _followers(solution, modes)
    unwatched = {p.name for p in parameters.named if p.block == "population" and followers}
    names = [name for name in parameters.free_names if name not in unwatched]
    clouds = [angles.folded(laplace_draws(posterior, mode, 400, random)) for mode in modes]
    ridge = ridge_clouds(posterior, modes[0], 400, random)
    bounds = angles.narrow(posterior.lower, posterior.upper)
    transform = _transform(solution, np.concatenate(clouds + ridge), bounds, followers)

    density = replace(posterior, sampled=True)

    def log_posterior(u: Array) -> Array:
        params, total = transform.back(u)
        total += parameters.log_default_prior(params) + angles(params)
        if (live := np.isfinite(total)).all():
            return total - 0.5 * density(params)
        total[~live] = -np.inf
        if live.any():
            total[live] -= 0.5 * density(params[live])
        return total

    moved = [transform.forward(cloud) for cloud in clouds + ridge]
    covariances = np.array([np.atleast_2d(np.cov(u.T)) for u in moved])
    # A slop that few points fix gives everything else the tails of a Student's t.
    nu = float(np.clip(points.count / 3, 5, 30)) if solution.problem.slop.fitted.any() else 30.0
    proposal = Proposal(np.ones(len(moved)), np.mean(moved, axis=1), covariances, nu)
    unbounded = set(improper) | _heavy_tailed(solution, modes[0], angles, loose, stds)
    peak = _widths(parameters.values(np.concatenate(clouds), names))

    def runs_away(values: Array) -> bool:
        wide = _widths(values.reshape(len(names), -1)) > _RUNAWAY * peak
        unbounded.update(set(np.array(names)[wide]) & set(loose))
        return bool(unbounded)

    run = run_chains(
        log_posterior,
        lambda u: parameters.values(transform.back(u)[0], names),
        proposal,
        random,
        target=target,
        max_steps=max_steps,
        cheap_calls=min(int(_CHEAP_WORK / likelihood.cost), _CHEAP_CALLS),
        progress=progress,
        is_hopeless=runs_away,
    )
    runs_away(run.watched)
    params = transform.back(run.positions.reshape(-1, run.positions.shape[-1]))[0]
    varying = [parameter.name for parameter in parameters.named if parameter.state != "fixed"]
    values = (
        run.watched.reshape(len(names), -1)
        if varying == names
        else parameters.values(params, varying)
    )
    own = [p.block != "population" for p in parameters.named if p.state != "fixed"]
    evidence: tuple[float | None, float | None] = None, None
    if wants_evidence and not run.interrupted:
        evidence = log_evidence(solution, run.proposal, transform.back, random)
    return Samples(
        params=params,
        names=varying,
        chains=values.reshape(len(varying), *run.positions.shape[:2]),
        core=_core(values[own]),
        ess=float(run.ess.min()),
        rhat=float(run.rhat.max()),
        slowest=names[run.ess.argmin()],
        converged=run.converged,
        interrupted=run.interrupted,
        improper=[name for name in loose if name in unbounded],
        seed=seed,
        n_modes=len(modes),
        has_higher_peak=bool(min(mode.value[0] for mode in modes) < modes[0].value[0] - _HIGHER),
        has_angle_prior=angles.count > 0,
        log_evidence=evidence[0],
        log_evidence_std=evidence[1],
    )


def _followers(solution: Solution, modes: list[Minima]) -> Followers | None:
    """Have a curve's elaborate population follow its best values, unless the user asked about it.

    That is Laplace's approximation to its integral, and spares most of the dimensions.
    """
    problem, parameters, mode = solution.problem, solution.likelihood.parameters, modes[0]
    mask, on_priors = parameters.mask("population"), " ".join(problem.priors.single)
    is_asked = problem.n_gaussians or problem.statistic.name == "population"
    if is_asked or problem.priors.joint or "population" in on_priors or len(modes) > 1:
        return None
    if isinstance(problem.start.relation, Plane) or mask.sum() <= _SIMPLE_POPULATION:
        return None
    peak, hessian = mode.params[0], mode.hessian[0]
    loose = (mask & (peak > parameters.lower) & (peak < parameters.upper))[mode.index]
    others, slopes = ~mask[mode.index], np.zeros((len(peak), len(peak)))
    inverse = np.linalg.pinv(hessian[np.ix_(loose, loose)], rcond=1e-6, hermitian=True)
    slopes[np.ix_(mode.index[others], mode.index[loose])] = (
        -hessian[np.ix_(others, loose)] @ inverse
    )
    return Followers(mask, peak, slopes[:, mask])


def _transform(
    solution: Solution, cloud: Array, bounds: tuple[Array, Array], followers: Followers | None
) -> Transform:
    likelihood, points = solution.likelihood, solution.problem.points
    leverage = likelihood.leverage(solution.params)
    has_funnel = points.count < _FEW_POINTS and solution.posterior.prior is None
    errors = float(leverage @ (points.mean_variance / points.mean_slop_factor))
    # A level line gives slop in x no leverage at the peak, but it has some in the tails.
    least = 0.05 * points.spread[-1] / points.spread * np.sqrt(points.mean_slop_factor)
    return Transform(
        likelihood.parameters,
        cloud,
        bounds,
        np.fmax(np.sqrt(leverage), least),
        errors if has_funnel else None,
        followers,
    )


def _core(values: Array) -> Array:
    """Return which samples lie within the central 95% of every quantity that has wild tails."""
    far_low, low, high, far_high = np.quantile(values, [0.025, 0.16, 0.84, 0.975], axis=1)
    is_wild = (values.std(axis=1) > high - low) & (high > low)
    return ((values >= far_low[:, None]) & (values <= far_high[:, None]))[is_wild].all(axis=0)


def _widths(values: Array) -> Array:
    return np.ptp(np.quantile(values, [0.1, 0.9], axis=1), axis=0)


def _heavy_tailed(
    solution: Solution, mode: Minima, angles: AnglePrior, loose: list[str], stds: Array
) -> set[str]:
    """Name the parameters in which the posterior's tails hold more than its peak does."""
    posterior, problem = solution.posterior, solution.problem
    parameters = solution.likelihood.parameters
    slops = {p.name for p in parameters.named if p.block == "slop"} & set(loose)
    # Far out, each point costs one power of the slop, and each loose parameter repays one.
    if (
        slops
        and not problem.priors.joint
        and problem.points.detections.count <= len(loose) - angles.count
    ):
        return slops
    # Along each parameter, alone and with the others following, and along each principal axis.
    root = laplace_root(posterior, mode)
    covariance, own = root.T @ root, parameters.mask("curve", "slop")[mode.index]
    widths = np.sqrt(covariance.diagonal())
    directions = np.concatenate(
        [root[-own.sum() :], (covariance / widths[:, None])[own], np.diag(widths)[own]]
    )
    directions = np.concatenate([directions, -directions])
    # Only a direction that is still probable at one distance is probed at the next.
    reached: list[Array] = []
    for distance in _PROBES:
        trials = np.tile(mode.params, (len(directions), 1))
        trials[:, mode.index] += distance * directions
        trials = np.clip(trials, *angles.narrow(posterior.lower, posterior.upper))
        rises = posterior(trials) - mode.value[0]
        if angles.count:
            rises -= 2 * (angles(trials) - angles(mode.params))
        if not (heavy := rises < 2 * np.log(distance) + 4).any():
            return set()
        moves = np.abs(parameters.values(trials) - parameters.values(mode.params))
        directions, reached = directions[heavy], [move[:, heavy] for move in (*reached, moves)]
    runs = (reached[2] > 30 * reached[1]) & (reached[2] > 1e3 * np.nan_to_num(stds)[:, None])
    return set(np.array(parameters.names)[runs.any(axis=1)]) & set(loose)
