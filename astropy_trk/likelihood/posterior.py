"""A likelihood with its priors and bounds: the objective that every engine explores."""

from dataclasses import dataclass, replace
from functools import cached_property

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
    # Sampling integrates over what a maximum must be corrected for.
    sampled: bool = False

    @classmethod
    def of(cls, likelihood: Likelihood, *, on_slop: bool = True) -> "Posterior":
        """Apply the problem's priors and ranges, or all but those on the slop."""
        problem, parameters = likelihood.problem, likelihood.parameters
        priors, ranges = problem.priors, problem.ranges
        if not (priors or ranges):
            return cls(likelihood, parameters.lower, parameters.upper)
        lower, upper = parameters.lower.copy(), parameters.upper.copy()
        skipped = {p.name for p in parameters.named if p.block == "slop" and not on_slop}
        names, places = [name for name in priors.single if name not in skipped], {}
        reads = np.full(parameters.size, priors.joint is not None) & ~parameters.mask("scale")
        for name in (priors.single.keys() | ranges.keys()) - skipped:
            ends = np.clip(priors.support(name), *ranges.get(name, (-np.inf, np.inf)))
            if (found := parameters.locate(name, ends)) is None:
                reads |= parameters.mask("slop", "asymmetry")
                continue
            place, (low, high) = found[0], np.sort(found[1])
            lower[place], upper[place] = max(lower[place], low), min(upper[place], high)
            places[name] = place
            if not lower[place] < upper[place]:
                raise ValueError(f"The prior or grid of {name} allows none of its possible values.")

        def penalty(params: Array) -> Array:
            if not on_slop:
                # A joint prior cannot be taken apart, so it sees the slop held at a typical value.
                params, share = params.copy(), problem.start.scatter / problem.points.spread[-1] / 2
                params[:, parameters["slop"]] = share**2 * parameters.max_step[parameters["slop"]]
            named = dict(zip(parameters.names, parameters.values(params)))
            pieces = priors.log_densities(named, names)
            if not is_separable:
                pieces = [sum(pieces, np.zeros(len(params))) + priors.log_joint(named)]
            return -2 * np.transpose(pieces)

        own, is_separable = [places[name] for name in names if name in places], not reads.any()
        reads[own] = True
        read = np.array(own, int)[:, None] if is_separable else np.flatnonzero(reads)[None]
        return cls(likelihood, lower, upper, Penalty(penalty, read) if read.size else None)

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

    def penalty(self, params: Array) -> Array | None:
        """Return -2 ln of all the priors, or None if there are none."""
        return sum(penalty(params) for penalty in self._penalties) if self._penalties else None  # type: ignore[return-value]

    def __call__(self, params: Array) -> Array:
        total = self.likelihood.deviance(params)
        if (penalty := self.penalty(params)) is not None:
            total += penalty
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

    @cached_property
    def _penalties(self) -> list[Penalty]:
        own = self.likelihood.penalties(sampled=self.sampled)
        return own if self.prior is None else [*own, self.prior]

    def _add(self, penalty: Penalty, params: Array, index: Array, local: Derivatives) -> None:
        """Add a prior's derivatives to ``local``. All its pieces are differenced at once."""
        local.value[:] += penalty(params)
        positions = np.full(params.shape[1], -1)
        positions[index] = np.arange(len(index))
        moved = penalty.places.T[(positions[penalty.places] >= 0).any(axis=0)]
        if not len(moved):
            return
        # Arrays are (coordinates, K, pieces).
        places, lower, upper = (a[moved][:, None] for a in (positions, self.lower, self.upper))
        vectors, diagonal = np.arange(len(params))[:, None], np.arange(len(moved))

        def function(coordinates: list[Array]) -> Array:
            trials = np.tile(params, (len(coordinates[0]), 1, 1))
            trials[..., moved] = np.stack(coordinates, axis=2)
            return penalty.function(trials.reshape(-1, params.shape[1])).reshape(
                *trials.shape[:2], -1
            )

        bend = np.nan_to_num(np.abs(local.hessian[vectors, places, places])) * (places >= 0)
        widest = np.minimum(self.max_step[moved][:, None], upper - lower)
        steps, at = _PRIOR_STEP / np.sqrt(bend + widest**-2), params[:, moved].swapaxes(0, 1)
        is_common = np.ptp(moved, axis=1)[:, None, None] == 0
        for _ in range(_RETRIES):
            _, gradient, hessian = differentiate(function, at, steps, lower, upper)
            rise = np.abs(hessian[diagonal, diagonal]) * steps**2
            if not (too_long := ~(rise < 100 * _PRIOR_STEP**2)).any():
                break
            steps = np.where(too_long, steps * np.fmax(_PRIOR_STEP / np.sqrt(rise), 1e-3), steps)
            steps = np.where(is_common, steps.min(axis=2, keepdims=True), steps)
        # At a wall the likelihood alone leads, and the optimiser finds that it cannot pass.
        counts = np.isfinite(hessian).all(axis=(0, 1)) & (places >= 0)
        np.add.at(local.gradient, (vectors, places), np.where(counts, gradient, 0.0))
        pairs = vectors, places[:, None], places
        np.add.at(local.hessian, pairs, np.where(counts & counts[:, None], hessian, 0.0))
