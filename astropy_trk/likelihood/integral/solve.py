"""A whole fit by the integral: its population, its start and its maximum."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ..._typing import Array
from ...modeling.relation import Plane
from ...optimize.newton import CLOSE_ENOUGH, Minima, minimise
from ..compose import compose
from ..posterior import Posterior
from ..problem import Problem
from ..selection.likelihood import SelectedLikelihood
from ..solution import Alternatives, Solution, asymmetric_starts, first_starts, maximise
from .choice import best_population, candidate_populations, non_gaussianity
from .groups import group_populations
from .likelihood import IntegralLikelihood
from .mixture import Mixture, WideGaussian
from .population import Population
from .spline import EdgedSpline
from .split_prior import SplitPrior, first_slop

__all__ = ["IntegralSolution", "solve_integral"]

# A sample more than twice this size is first fitted on this many of its rows.
_PILOT = 1500
# The opposite split is first tried on this many rows, and must come this close in -2 ln L there.
_SCOUTS, _HOPEFUL = 300, 4.0
# The simulated objects to which a selected sample's inputs are compared.
_DRAWS = 2000
# The predicted gain in -2 ln L at which a fit is good enough to start from, or to be compared.
_ROUGH = 0.3
# That at which it takes its last step, which leaves about a ten-thousandth of a standard deviation.
_FINE = 1e-5
# The iterations that a fit gets with its population free.
_PATIENCE = 30
# The output's share of the slop in the start that puts the rest on the inputs.
_LEAST_SHARE = 0.1
# An axis with less than this share may have been passed over.
_LITTLE = 0.25


def solve_integral(problem: Problem) -> "IntegralSolution":
    """Return the best fit, under the population that best explains the data."""
    solution = _best_of(problem, _populations(problem))
    if isinstance(first := solution.integral.population, WideGaussian) and _is_misfit(solution):
        first.table[0] = solution.params[solution.likelihood.parameters["population"]]
        rivals = candidate_populations(problem.for_population, flexible=True)
        return _best_of(problem, [first, *rivals], solution.minimum.params)
    return solution


def _is_misfit(solution: "IntegralSolution") -> bool:
    """Whether a selected sample's inputs are unlike those that its fitted parent would give."""
    problem = solution.problem.for_population
    if not problem.data.selection or problem.n_gaussians or problem.points.centres is not None:
        return False
    few, (axis,) = problem.sample(_PILOT), solution.integral.population.axes.latent
    leaf = SelectedLikelihood.of(replace(solution.integral, problem=few))
    drawn = leaf.draw(solution.params, 1 + _DRAWS // len(few.points), np.random.default_rng(0))
    drawn = np.sort(drawn[axis].ravel())
    ranks = np.searchsorted(drawn, few.points.detections.coords[axis])
    return non_gaussianity(special.ndtri((ranks + 0.5) / (len(drawn) + 1))[None]) > 0


def _best_of(
    problem: Problem, populations: list[Population], known: Array | None = None
) -> "IntegralSolution":
    """``known`` is a start under the first population."""
    split = SplitPrior.of(problem)
    posteriors = [_posterior(problem, population, split) for population in populations]
    starts: list[Array] = []
    deviances: list[float] = []
    for posterior, population in zip(posteriors, populations):
        if starts:
            # Only the population is new.
            parameters = posterior.likelihood.parameters
            start = parameters.start[None].copy()
            shared = slice(parameters["population"].start)
            start[:, shared] = starts[0][:, shared]
            start[0, parameters["population"]] = population.deconvolved(
                start[0, parameters["slop"]][:-1]
            )
        if known is not None and not starts:
            start = known
        elif (sample := _few_of(problem, _PILOT)) is not problem:
            pilot = _posterior(sample, population, split)
            start = _maximum(pilot, start if starts else _best_start(pilot), _ROUGH).params
        elif not starts:
            start = _best_start(posterior)
        if len(populations) > 1:
            fit = _maximum(posterior, start, _ROUGH)
            start, deviances = fit.params, [*deviances, fit.value[0]]
        starts.append(start)
    best = best_population(populations, deviances, len(problem.points)) if deviances else 0
    solution = _finish(posteriors[best], starts[best], rough=False)
    # Edges that suit one split hold a line to it, though another may be far better.
    is_held = isinstance(problem.start.relation, Plane) and isinstance(
        populations[best], EdgedSpline
    )
    if is_held and (rival := _better_split(solution)) is not None:
        return _finish(posteriors[best], rival, rough=False)
    return solution


def _few_of(problem: Problem, size: int) -> Problem:
    """Return that many of the rows, or the problem itself if they would save too little."""
    return problem.sample(size) if len(problem.points) > 2 * size else problem


def _better_split(solution: "IntegralSolution") -> Array | None:
    """Return the fit with the opposite split, if it is better. Of many rows, try some first."""
    problem, own, best = solution.problem, solution.integral, solution.minimum
    if (sample := _few_of(problem, _SCOUTS)) is not problem:
        few = replace(solution, posterior=_posterior(sample, own.population, own.split))
        if few.opposite_split(few.posterior(best.params)[0] + _HOPEFUL) is None:
            return None
    return solution.opposite_split(best.value[0])


def _populations(whole: Problem) -> list[Population]:
    problem = whole.for_population
    if whole.sharing and whole.sharing.errors.matrices and isinstance(whole.start.relation, Plane):
        # One Gaussian keeps a dense covariance exact (Bartlett & Desmond 2023).
        problem = replace(problem, n_gaussians=problem.n_gaussians or 1)
    if problem.data.groups is None:
        return candidate_populations(problem)
    return [group_populations(problem, _best_population)]


def _best_population(problem: Problem) -> Population:
    first, *rivals = candidate_populations(problem)
    return (
        solve_integral(problem).integral.population if rivals or problem.data.selection else first
    )


def _posterior(problem: Problem, population: Population, split: SplitPrior) -> Posterior:
    parameters = problem.parameters.with_block(population)
    return Posterior.of(compose(IntegralLikelihood(problem, parameters, problem.statistic, split)))


def _best_start(posterior: Posterior) -> Array:
    """Try each first fit with its slop on the output, shared evenly, and on the inputs."""
    likelihood = posterior.likelihood.plain
    assert isinstance(likelihood, IntegralLikelihood)
    problem, parameters = likelihood.problem, likelihood.parameters
    leverage = likelihood.split.leverage
    even = 1 / np.where(leverage > 0, leverage, 1.0)
    is_output = np.arange(len(leverage)) == len(leverage) - 1
    splits = [even]
    if np.count_nonzero(leverage) > 1 and leverage[-1]:
        splits += [even * is_output, even * np.where(is_output, _LEAST_SHARE, 1.0)]
    starts = []
    for shares in splits:
        starts.append(first_starts(likelihood))
        starts[-1][:, parameters["slop"]] = slop = first_slop(problem, shares)
        starts[-1][:, parameters["population"]] = likelihood.population.deconvolved(slop[:-1])
    trials = np.clip(np.concatenate(starts), posterior.lower, posterior.upper)
    return trials[[posterior(trials).argmin()]] if len(trials) > 1 else trials


def _maximum(posterior: Posterior, starts: Array, tolerance: float) -> Minima:
    """Maximise with symmetric slop. A population that is still drifting is then held."""
    parameters, maxiter = posterior.likelihood.parameters, posterior.likelihood.problem.maxiter
    free, population = posterior.free & ~parameters.mask("asymmetry"), parameters.mask("population")
    best = maximise(posterior, starts, free, tolerance, maxiter=min(maxiter, _PATIENCE))
    if best.predicted_decrease[0] < max(tolerance, CLOSE_ENOUGH) or maxiter <= _PATIENCE:
        return best
    # The curve may need more iterations. The population's shape can wander for ever to no gain.
    best = maximise(posterior, best.params, free & ~population, tolerance)
    again = maximise(posterior, best.params, free, tolerance, maxiter=_PATIENCE)
    if again.predicted_decrease[0] < max(tolerance, CLOSE_ENOUGH):
        return again
    return minimise(
        posterior, again.params, free & ~population, maxiter=maxiter, watched=population
    )


def _finish(posterior: Posterior, starts: Array, *, rough: bool) -> "IntegralSolution":
    parameters = posterior.likelihood.parameters
    best = _maximum(
        posterior, starts * ~parameters.mask("asymmetry"), CLOSE_ENOUGH if rough else _FINE
    )
    if "asymmetry" in parameters:
        starts, free = asymmetric_starts(posterior, best.params[0])
        best = maximise(
            posterior, starts[np.argsort(posterior(starts))[:2]], free, CLOSE_ENOUGH / 10
        )
    population = parameters.blocks["population"]
    if isinstance(population, Mixture) and population.count > 1:
        own = best.params[0, parameters["population"]]
        if not np.allclose(ordered := population.sorted(own), own):
            own[:] = ordered
            best = minimise(
                posterior, best.params, np.isin(np.arange(parameters.size), best.index), maxiter=10
            )
    return IntegralSolution(posterior, best, rough)


@dataclass(frozen=True)
class IntegralSolution(Solution):
    @property
    def integral(self) -> IntegralLikelihood:
        assert isinstance(plain := self.likelihood.plain, IntegralLikelihood)
        return plain

    def refit(self, problem: Problem, *, warm: bool) -> "IntegralSolution":
        posterior = _posterior(problem, self.integral.population, SplitPrior.of(problem))
        return _finish(
            posterior, self.minimum.params if warm else _best_start(posterior), rough=warm
        )

    def extremes(self) -> Alternatives | None:
        return self._extremes

    @cached_property
    def _extremes(self) -> Alternatives | None:
        fitted, names = np.flatnonzero(self.problem.slop.fitted)[::-1], self.problem.data.names
        if len(fitted) < 2:
            return None
        rows = [
            (f"along {names[axis]}", self._with_shares(1.0 * (np.arange(len(names)) == axis)))
            for axis in fitted
        ]
        rows.insert(1 if len(names) == 2 else len(rows), ("best", self.params))
        return self._alternatives([label for label, _ in rows], np.array([fit for _, fit in rows]))

    def fits_at(self, shares: Array) -> Alternatives:
        """Return the best fits in which the first of two slops has these shares of the scatter."""
        fitted = self.problem.slop.fitted
        fits = []
        for share in shares:
            both = np.zeros(len(fitted))
            both[fitted] = share, 1 - share
            fits.append(self._with_shares(both))
        return self._alternatives([], np.array(fits))

    def opposite_split(self, ceiling: float) -> Array | None:
        """Return the fit with all the slop where this has least, if that is below ``ceiling``."""
        fitted = self.problem.slop.fitted
        parts = self.params[self.likelihood.parameters["slop"]] * self.integral.split.leverage
        least = np.where(fitted, parts, np.inf).argmin()
        if not parts[least] < _LITTLE * parts.sum():
            return None
        rival = self._with_shares(1.0 * (np.arange(len(parts)) == least), _ROUGH, ceiling)[None]
        return rival if self.posterior(rival)[0] < ceiling else None

    def notes(self) -> list[str]:
        names = [self.problem.data.names[axis] for axis in self.integral.population.axes.latent]
        kind = "parent population" if self.problem.data.selection else "population"
        return [f"The {kind} of true {', '.join(names)} is {self.integral.population.description}."]

    def _with_shares(
        self, shares: Array, tolerance: float = CLOSE_ENOUGH / 10, ceiling: float = np.inf
    ) -> Array:
        """Return the best fit in which the axes have these shares of the excess variance."""
        likelihood, slop = self.likelihood, self.likelihood.parameters["slop"]
        split = self.integral.split
        start, free = self.params * ~likelihood.parameters.mask("asymmetry"), self.posterior.free
        free &= ~likelihood.parameters.mask("asymmetry")
        fitted = self.problem.slop.fitted
        start[slop][fitted] = (start[slop] @ split.leverage * shares / split.leverage)[fitted]
        free[slop] = shares > 0
        held = split._replace(leverage=split.leverage * free[slop], held=shares[fitted][0])
        posterior = Posterior.of(likelihood.changed(split=held), on_slop=False)
        return maximise(posterior, start[None], free, tolerance, ceiling=ceiling).params[0]

    def _alternatives(self, labels: list[str], fits: Array) -> Alternatives:
        parts = fits[:, self.likelihood.parameters["slop"]] * self.integral.split.leverage
        rise = self.likelihood.deviance(fits) - self.likelihood.deviance(self.minimum.params)
        more = {
            "input_share": parts[:, :-1].sum(axis=1) / parts.sum(axis=1),
            "delta_minus2lnl": rise,
        }
        return Alternatives(labels, fits, np.full((len(fits), len(self.scales)), np.nan), more)
