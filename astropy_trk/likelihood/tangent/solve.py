"""A whole tangent fit: the scale, if it is to be found, and then the maximum."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..._typing import Array
from ...modeling.relation import Plane
from ...optimize.newton import CLOSE_ENOUGH, Minima, minimise
from ...optimize.polish import past_jumps
from ...parameters.parameter_set import Block
from ..base import Likelihood
from ..compose import compose
from ..posterior import Posterior
from ..problem import Problem
from ..solution import Alternatives, Solution, asymmetric_starts, first_starts, maximise
from ..statistics import STATISTICS
from .curve_checks import inflates_slop, tangent_error
from .direct import direct_extremes, is_ordinary, midway
from .extremes import linear_start, log_scales, moment_starts, normals
from .likelihood import TangentLikelihood
from .scale import Rule, ScaleSearch, agreement, find_scale, least_agreement, optima
from .scale_roots import FitAtScale
from .stack import Stack
from .starts import may_be_multimodal, rival_starts, seed_slop

__all__ = ["TangentSolution", "solve_tangent", "tangent_likelihood"]

# Gauss-Newton closes in on a curve only linearly, so its last step must be this small.
_FINE = 1e-12
# A last step that gained less than this has left the Hessian as it was.
_UNMOVED = 1e-9
# Below this R²_TRK, the extreme fits differ in slope by a factor of about six.
_POOR_AGREEMENT = 0.45
# The tangents' rms error, in pulls, at which they miss the curve by much of what the points do.
_SEVERE_ERROR = 0.35
# The bias, in standard deviations, that a lesser error must threaten for the report to say so.
_NOTABLE_BIAS = 3.0
# A tangent that bends its path by this many widths of its ellipse has switched to another.
_SWITCHED = 0.05


def tangent_likelihood(problem: Problem) -> Likelihood:
    """Return the problem's likelihood. TRK with neither slop nor a scale is chi-squared."""
    statistic, parameters, given = problem.statistic, problem.parameters, problem.log_scales
    if statistic.scale == "optimum" and given is None and not problem.slop.fitted.any():
        statistic = STATISTICS["chi2"]
    if statistic.scale != "none":
        start = np.zeros(problem.points.n_axes) if given is None else given
        parameters = parameters.with_block(Block("scale", start, free=False))
    return compose(TangentLikelihood(problem, parameters, statistic))


def solve_tangent(problem: Problem, warm: "TangentSolution | None" = None) -> "TangentSolution":
    """Return the best fit. ``warm`` is the solution for similar data, to start from."""
    likelihood = tangent_likelihood(problem)
    posterior, parameters = Posterior.of(likelihood), likelihood.parameters
    fitted, weak, first = problem.slop.fitted, may_be_multimodal(problem), first_starts(likelihood)
    free, search = posterior.free & ~parameters.mask("asymmetry"), None
    if (
        likelihood.statistic.scale == "optimum"
        and problem.log_scales is None
        and problem.uncertain.sum() > 1
    ):
        search = _search(likelihood, first, fitted, warm.search if warm else None)
        starts, fitted = search.params[None], fitted & ~search.held(likelihood)
        free[parameters["slop"]] = fitted
        if weak or posterior.prior is not None:
            rivals = np.concatenate([rival_starts(likelihood, starts[0]), first[1:]])
            rivals[:, parameters["scale"]] = starts[0, parameters["scale"]]
            starts = np.concatenate([starts, seed_slop(posterior, rivals, fitted)])
    elif warm is not None and not weak:
        starts = warm.minimum.params
    else:
        starts = np.concatenate([rival_starts(likelihood, first[0]), first[1:]])
        starts = seed_slop(posterior, starts, fitted)
        starts = starts if weak else starts[: 3 if "tails" in parameters else 1]
    fine = 1e-6 if isinstance(likelihood.relation, Plane) or likelihood.has_jumps else _FINE
    best = _best_fit(posterior, starts, free, fine if warm is None else CLOSE_ENOUGH)
    has_rival = (
        search is not None
        and search.rule in (Rule.OPTIMUM, Rule.ONE_AXIS)
        and posterior.prior is None
        and len(starts) > 1
        and best.value[0] < posterior(starts[:1])[0] - 0.01
    )
    if "asymmetry" in parameters:
        best = _best_fit(posterior, *asymmetric_starts(posterior, best.params[0]), 1e-6)
    solution = TangentSolution(posterior, best, warm is not None, search, bool(has_rival))
    if warm is None and isinstance(likelihood.relation, Plane):
        # A plane's report gives its range from a to b, which is cheap, whatever slop it has.
        solution.extremes_search  # noqa: B018
    return solution


def _search(
    likelihood: Likelihood, starts: Array, axes: Array, warm: ScaleSearch | None
) -> ScaleSearch:
    """Find the scale without the priors on slop, or without any if they block the search."""
    posterior = Posterior.of(likelihood, on_slop=False)
    search = find_scale(posterior, starts, axes, warm)
    if posterior.prior is not None:
        fits = np.array([search.params, *(fit.params for fit in search.extremes.values())])
        stopped = not all(fit.found or fit.runaway.any() for fit in search.extremes.values())
        if stopped or not np.isfinite(posterior(fits)).all():
            return find_scale(posterior.without_prior(), starts, axes)
    return search


def _best_fit(posterior: Posterior, starts: Array, free: Array, tolerance: float) -> Minima:
    best, likelihood = maximise(posterior, starts, free, tolerance), posterior.likelihood
    # Without a term of its own, a statistic is continuous where a point changes tangents.
    is_smooth = not likelihood.statistic.has_widths and best.predicted_decrease[0] < CLOSE_ENOUGH
    if is_smooth or best.at_prior_edge or not likelihood.has_jumps:
        return best
    # Jumps are as large as one point's weight.
    worthwhile = CLOSE_ENOUGH * likelihood.points.count / len(likelihood.points)
    return past_jumps(
        posterior, best, likelihood.problem.maxiter, worthwhile, partial(_switches, likelihood)
    )


def _switches(likelihood: Likelihood, centre: Array, pairs: Array) -> bool:
    """Whether some tangent jumps between the centre and the moves to either side of it."""
    middle, *moved = likelihood.positions(np.concatenate([centre, pairs]))[:-1].swapaxes(0, 1)
    bends = np.reshape(moved, (2, -1, *middle.shape)).sum(axis=0) - 2 * middle
    variances = likelihood.ellipse(centre, likelihood.points).variance
    return any(
        v is not None and (bends[:, axis] ** 2 > _SWITCHED**2 * v).any()
        for axis, v in enumerate(variances[:-1])
    )


@dataclass(frozen=True)
class TangentSolution(Solution):
    search: ScaleSearch | None = None
    # Whether a better minimum turned up than the one that the scale search had followed.
    has_rival: bool = False

    def refit(self, problem: Problem, *, warm: bool) -> "TangentSolution":
        return solve_tangent(problem, self if warm and not may_be_multimodal(problem) else None)

    @property
    def can_follow(self) -> bool:
        """Whether `followed` can find the scale of similar data."""
        found = self.search is not None and all(fit.found for fit in self.search.extremes.values())
        return found and self.problem.points.n_axes == 2 and is_ordinary(self.posterior)

    def followed(self, stack: Stack, starts: Array) -> tuple[Array, Array, Array]:
        """Return each set's vector at its own scale, its extreme fits, and which sets are sound.

        The (sets, fits, n) ``starts`` are like `beginnings`. The vectors suit the stack.
        """
        likelihood, (count, size, _) = self.likelihood, starts.shape
        fits = np.dstack([starts, np.arange(count)[:, None].repeat(size, axis=1)])
        if self.search is None:
            return fits[:, 0], fits, np.ones(count, bool)
        axes = np.tile(sorted(self.search.extremes), count)
        fits, found = direct_extremes(stack, likelihood, fits.reshape(len(axes), -1), axes)
        fits, found = fits.reshape(count, size, -1), np.asarray(found.reshape(count, -1).all(1))
        if size == 1:
            return fits[:, 0], fits, found
        params = midway(likelihood, fits, fits.mean(axis=1))
        if found.any():
            params[found], found[found] = optima(stack, likelihood, fits[found], params[found])
        return params, fits, found & (least_agreement(likelihood, params, fits) > _POOR_AGREEMENT)

    def beginnings(self, posterior: Posterior | None = None) -> Array:
        """Return where to start on similar data, or on the unlike data of a ``posterior``."""
        if self.search is not None:
            axes = sorted(self.search.extremes)
            if posterior is not None:
                return moment_starts(posterior, self.params, axes)
            return np.array([self.search.extremes[axis].params for axis in axes])
        starts, curve = self.minimum.params.copy(), self.likelihood.parameters["curve"]
        if posterior is None:
            return starts
        if self.likelihood.relation.is_free_plane:
            output = self.problem.points.n_axes - 1
            starts[:, curve] = moment_starts(posterior, self.params, [output])[:, curve]
        else:
            starts[:, curve] = linear_start(posterior.likelihood)
        # There may be one minimum with slop and one without, so start as a fresh fit would.
        return seed_slop(posterior, starts, self.problem.slop.fitted)

    def at(self, posterior: Posterior, minimum: Minima, fits: Array) -> "TangentSolution":
        """Return the solution of one set, given what `followed` found for it."""
        search, still = self.search, np.zeros(self.problem.points.n_axes, int)
        if search is not None:
            found = dict(zip(sorted(search.extremes), fits))
            extremes = {axis: FitAtScale(found[axis], True, still) for axis in search.extremes}
            search = replace(search, params=minimum.params[0], extremes=extremes)
        return TangentSolution(posterior, minimum, False, search)

    def scales_of(self, params: Array) -> Array:
        """Return the `scales` of each vector that `followed` led to."""
        if self.search is None:
            return np.tile(self.scales, (len(params), 1))
        return self._factors(params[:, self.likelihood.parameters["scale"]], searched=True)

    @property
    def is_hessian_final(self) -> bool:
        return self.minimum.predicted_decrease[0] < _UNMOVED and not self.likelihood.inexact.any()

    @property
    def scale_axis(self) -> int:
        problem = self.problem
        given = problem.log_scales is not None or problem.points.n_axes == 2
        return 0 if given else int(problem.uncertain.argmax())

    @property
    def scales(self) -> Array:
        problem, search = self.problem, self.search
        if self.likelihood.statistic.scale == "none":
            return super().scales
        if problem.log_scales is not None:
            return self._factors(problem.log_scales, searched=False)
        if search is not None and search.rule is not Rule.ONE_AXIS:
            return self._chosen_factors(self.params, search)
        if search is not None:
            return self._extreme_factors(*search.extremes.values())
        if problem.uncertain[:-1].any():
            return self._extreme_factors(FitAtScale(self.params, True, 0 * problem.uncertain))
        return super().scales

    @property
    def aspect(self) -> Array:
        if self.search is None and self.problem.log_scales is None:
            return super().aspect
        scales = np.exp(self.params[self.likelihood.parameters["scale"]])
        return np.where(self.problem.uncertain[:-1], scales[-1] / scales[:-1], super().aspect)

    @cached_property
    def extremes_search(self) -> ScaleSearch | None:
        """The search with slop on every uncertain axis, which is run if the fit did not need it."""
        problem, uncertain = self.problem, self.problem.uncertain
        if self.likelihood.statistic.scale != "optimum" or uncertain.sum() < 2:
            return None
        if self.search is not None and len(self.search.extremes) == uncertain.sum():
            return self.search
        if not problem.slop.fitted.any():
            return None
        try:
            search = _search(self.likelihood, self._symmetric(self.params[None]), uncertain, None)
        except ValueError:
            return None
        if search.held(self.likelihood).any():
            return search
        return replace(search, params=self._refitted(search.params[None])[0])

    def known_extremes(self) -> Array | None:
        is_known = "extremes_search" in vars(self) or (
            self.search is not None and len(self.search.extremes) == self.problem.uncertain.sum()
        )
        if not is_known or (search := self.extremes_search) is None or search.rule is Rule.BALANCE:
            return None
        return np.array([fit.params for fit in search.extremes.values()])

    def extremes(self) -> Alternatives | None:
        if (search := self.extremes_search) is None:
            return None
        names, fits = self.problem.data.names, search.extremes
        labels = ["ba"[axis] if len(names) == 2 else f"along {names[axis]}" for axis in fits]
        # Data with no slop leave none to move from one axis to another.
        same = self._middle if search.rule is Rule.BALANCE else None
        rows = [
            (f.params if same is None else same, self._extreme_factors(f)) for f in fits.values()
        ]
        place = 1 if len(names) == 2 else len(fits)
        labels.insert(place, "s0")
        rows.insert(place, (self._middle, self._chosen_factors(self._middle, search)))
        params, scales = map(np.array, zip(*rows))
        return Alternatives(labels, params, scales, {})

    def scale_limits(self) -> list[Array] | None:
        """Return the factors of each extreme fit."""
        if (search := self.extremes_search) is None:
            return None
        return [self._extreme_factors(fit) for fit in search.extremes.values()]

    def r2_trk(self) -> float | None:
        if (search := self.extremes_search) is None:
            return None
        fits = np.array([fit.params for fit in search.extremes.values()])
        return float(agreement(self.likelihood, self._middle, fits).mean())

    def fits_at(self, factors: Array) -> Alternatives:
        """Return the best fits at (rows, axes) factors in the user's units."""
        unit, starts = self.problem.start.scaling.unit, np.tile(self._middle, (len(factors), 1))
        starts[:, self.likelihood.parameters["scale"]] = np.log(factors * unit / unit[0])
        return Alternatives([], self._refitted(starts), factors[:, 1:], {})

    def reseeded(self, starts: Array) -> Array:
        return seed_slop(self.posterior, starts, self.problem.slop.fitted)

    def rival_starts(self) -> Array | None:
        if super().rival_starts() is None:
            return None
        starts = rival_starts(self.likelihood, self.params)
        return self.reseeded(starts)[:6] if len(starts) > 1 else starts[:0]

    def concerns(self) -> dict[str, str]:
        found = {"scale": self._scale_concern()}
        if self.likelihood.has_jumps and self.likelihood.statistic.splits_slop:
            remedy = "Use method='integral', which has no such approximation."
            if inflates_slop(self.posterior, self.params):
                found["inflated slop"] = (
                    "TRK has found far more slop than the residuals show, as it does where "
                    f"a curve's slope spans decades, so the fit may be biased. {remedy}"
                )
            if self.search is not None and self._tangent_error > _SEVERE_ERROR:
                found["tangent error"] = (
                    "The curve bends sharply within the points' error ellipses, which the "
                    f"formula's tangents ignore, so the fit may be far off. {remedy}"
                )
        return found

    def notes(self) -> list[str]:
        if self._tangent_error * np.sqrt(self.problem.points.count) < _NOTABLE_BIAS:
            return []
        return [
            "The curve bends within the points' error ellipses, which its tangents ignore. With so "
            "many points that can bias the fit by more than its uncertainties. TRKFitter's "
            "integral has no such approximation."
        ]

    @cached_property
    def _tangent_error(self) -> float:
        return tangent_error(self.likelihood, self.params) if self.likelihood.has_jumps else 0.0

    def _scale_concern(self) -> str:
        search, uncertain = self.search, self.problem.uncertain
        if search is None or not normals(self.likelihood, self.params[None])[..., :-1].any():
            return ""
        causes = []
        if uncertain.sum() == 2 and search.rule is not Rule.BALANCE:
            causes += [
                f"the scale {'a' if axis == np.flatnonzero(uncertain)[-1] else 'b'} does not "
                "exist, and the limiting fit stands in for it"
                for axis, fit in search.extremes.items()
                if not fit.found
            ]
            if search.rule is Rule.TOTAL_SCATTER:
                causes.append(
                    "there is no optimum scale, so each axis was scaled by its total scatter"
                )
        if self.has_rival:
            causes.append("the likelihood has more than one maximum")
        is_line = uncertain.sum() == 2 and isinstance(self.likelihood.relation, Plane)
        if not causes and is_line and len(search.extremes) > 1:
            fits = np.array([fit.params for fit in search.extremes.values()])
            if least_agreement(self.likelihood, self.params[None], fits[None]) < _POOR_AGREEMENT:
                causes.append("the fits with all slop along one axis or another lie far apart")
        return f"The data hardly determine the slope: {'; '.join(causes)}." if causes else ""

    @property
    def _middle(self) -> Array:
        """The fit at the chosen scale, with slop on every uncertain axis."""
        search = self.extremes_search
        return self.params if search is None or search is self.search else search.params

    def _symmetric(self, params: Array) -> Array:
        return params * ~self.likelihood.parameters.mask("asymmetry")

    def _refitted(self, starts: Array) -> Array:
        """Return the best fits at the starts' scales, with symmetric slop on uncertain axes."""
        posterior = Posterior.of(self.likelihood, on_slop=False)
        parameters = self.likelihood.parameters
        free = posterior.free & ~parameters.mask("asymmetry")
        free[parameters["slop"]] = self.problem.uncertain
        return minimise(
            posterior, self._symmetric(starts), free, maxiter=self.problem.maxiter
        ).params

    def _extreme_factors(self, fit: FitAtScale) -> Array:
        return self._factors(log_scales(self.likelihood, fit), searched=True)

    def _chosen_factors(self, params: Array, search: ScaleSearch) -> Array:
        logs = params[self.likelihood.parameters["scale"]]
        return self._factors(np.where(search.held(self.likelihood), np.inf, logs), searched=True)

    def _factors(self, logs: Array, *, searched: bool) -> Array:
        """Return the factors in the user's units. A search gives an exact axis none."""
        logs = logs - np.log(self.problem.start.scaling.unit)
        known = self.problem.uncertain[1:] | (logs.shape[-1] == 2) | (not searched)
        return np.where(known, np.exp(logs[..., 1:] - logs[..., [self.scale_axis]]), np.nan)
