"""A likelihood with its priors and bounds: the objective that every engine explores."""

from dataclasses import dataclass, replace

import numpy as np

from .._differences import Derivatives, differentiate
from .._typing import Array
from .base import Likelihood, Penalty

__all__ = ["Posterior"]

# A prior is differenced over this fraction of a standard deviation.
_PRIOR_STEP = 1e-3
# Tries at a shorter step, for a prior that is far narrower than the likelihood or has a wall.
_RETRIES = 3


@dataclass(frozen=True)
class Posterior:
    """-2 ln(likelihood * prior). It is an `Objective`."""

    likelihood: Likelihood
    lower: Array
    upper: Array
    # The user's priors.
    prior: Penalty | None = None

    @classmethod
    def of(cls, likelihood: Likelihood, *, on_slop: bool = True) -> "Posterior":
        """Apply the problem's priors and ranges, or all but those on the slop."""
        problem, parameters = likelihood.problem, likelihood.parameters
        priors, ranges = problem.priors, problem.ranges
        if not (priors or ranges):
            return cls(likelihood, parameters.lower, parameters.upper)
        lower, upper = parameters.lower.copy(), parameters.upper.copy()
        skipped = tuple(p.name for p in parameters.named if p.block == "slop" and not on_slop)
        reads = np.full(parameters.size, priors.joint is not None) & ~parameters.mask("scale")
        for name in (priors.single.keys() | ranges.keys()) - set(skipped):
            ends = np.clip(priors.support(name), *ranges.get(name, (-np.inf, np.inf)))
            if (found := parameters.locate(name, ends)) is None:
                reads |= parameters.mask("slop", "asymmetry")
                continue
            place, (low, high) = found[0], np.sort(found[1])
            lower[place], upper[place] = max(lower[place], low), min(upper[place], high)
            reads[place] |= name in priors.single
            if not lower[place] < upper[place]:
                raise ValueError(f"The prior or grid of {name} allows none of its possible values.")

        def penalty(params: Array) -> Array:
            if not on_slop:
                # A joint prior cannot be taken apart, so it sees the slop held at a typical value.
                params, share = params.copy(), problem.start.scatter / problem.points.spread[-1] / 2
                params[:, parameters["slop"]] = share**2 * parameters.max_step[parameters["slop"]]
            named = dict(zip(parameters.names, parameters.values(params)))
            return np.zeros(len(params)) - 2 * priors.log_density(named, skipped)

        return cls(likelihood, lower, upper, Penalty(penalty, reads) if reads.any() else None)

    @property
    def max_step(self) -> Array:
        return self.likelihood.parameters.max_step

    @property
    def noise(self) -> float:
        return self.likelihood.noise

    @property
    def free(self) -> Array:
        """The mask of the coordinates to fit."""
        free = self.likelihood.parameters.free.copy()
        free[self.likelihood.problem.unidentified] = False
        return free

    def without_prior(self) -> "Posterior":
        return self if self.prior is None else replace(self, prior=None)

    def __call__(self, params: Array) -> Array:
        total = self.likelihood.deviance(params)
        for penalty in self._penalties:
            total += penalty.function(params)
            total[~np.isfinite(total)] = np.inf
        return total

    def derivatives(self, params: Array, index: Array) -> Derivatives:
        local = self.likelihood.derivatives(params, index)
        for penalty in self._penalties:
            self._add(penalty, params, index, local)
        local.value[~np.isfinite(local.value)] = np.inf
        return local

    def information(self, params: Array, index: Array, trust: Array) -> Array:
        """Return the Hessian from which the covariance of one vector's ``index`` is taken.

        The likelihood's part is multiplied by ``trust``, and the priors' is not.
        """
        hessian = (self.likelihood.information(params, index) * trust)[None]
        for penalty in self._penalties:
            self._add(
                penalty, params[None], index, Derivatives(np.zeros(1), 0 * hessian[0, :1], hessian)
            )
        return hessian[0]

    @property
    def _penalties(self) -> list[Penalty]:
        return [penalty for penalty in (self.likelihood.own_prior, self.prior) if penalty]

    def _add(self, penalty: Penalty, params: Array, index: Array, local: Derivatives) -> None:
        """Add a prior's derivatives to ``local``. It is cheap, so it is differenced whole."""
        local.value[:] += penalty.function(params)
        if not len(places := np.flatnonzero(penalty.reads[index])):
            return
        moved = index[places]
        lower, upper = self.lower[moved], self.upper[moved]

        def function(coordinates: list[Array]) -> Array:
            trials = np.tile(params, (len(coordinates[0]), 1, 1))
            trials[..., moved] = np.stack(coordinates, axis=-1)
            return penalty.function(trials.reshape(-1, params.shape[1])).reshape(trials.shape[:2])

        bend = np.nan_to_num(np.abs(local.hessian[:, places, places].T))
        widest = np.minimum(self.max_step[moved], upper - lower)[:, None]
        steps = _PRIOR_STEP / np.sqrt(bend + widest**-2)
        for _ in range(_RETRIES):
            _, gradient, hessian = differentiate(function, params[:, moved].T, steps, lower, upper)
            rise = np.abs(hessian[range(len(places)), range(len(places))]) * steps**2
            if not (too_long := ~(rise < 100 * _PRIOR_STEP**2)).any():
                break
            steps = np.where(too_long, steps * np.fmax(_PRIOR_STEP / np.sqrt(rise), 1e-3), steps)
        # At a wall the likelihood alone leads, and the optimiser finds that it cannot pass.
        smooth = np.isfinite(hessian).all(axis=(0, 1))
        local.gradient[:, places] += np.where(smooth, gradient, 0.0).T
        local.hessian[:, places[:, None], places] += np.where(smooth, hessian, 0.0).T
