"""Fit the sampler's proposal to a posterior, by rounds of importance sampling."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from .proposal import Proposal

__all__ = ["LogDensity", "WarmUp"]

LogDensity = Callable[[Array], Array]

_MAX_ROUNDS, _MAX_SPLIT, _MAX_PARTS = 24, 16, 32
# Effective draws per draw: enough; few enough to flatten the target; and too few to stop at.
_GOOD, _CROOKED, _POOR = 0.65, 0.4, 0.25
# What is left of them when a Gaussian target is flattened.
_WARM_EFFICIENCY = 0.72
# A draw with this many times the mean weight marks a hole in the proposal.
_HOLE = 20.0
_CLIMBERS, _CLIMBS = 40, 8


class Weighted(NamedTuple):
    """Draws, with the log densities at each of the posterior and of what they were drawn from."""

    draws: Array
    log_posterior: Array
    log_source: Array

    def weights(self, warmth: float = 1.0, power: float = 1.0) -> Array:
        """Return the importance weights for the posterior to the power ``warmth``."""
        logs = warmth * self.log_posterior - self.log_source
        weights = np.exp(power * (logs - logs.max()))
        return weights / weights.sum()

    def size(self, warmth: float = 1.0, power: float = 1.0) -> float:
        """Return the effective number of draws."""
        weights = self.weights(warmth, power)
        return float(1 / (weights @ weights))

    def log_mean_weight(self, warmth: float = 1.0) -> float:
        logs = warmth * self.log_posterior - self.log_source
        return float(logs.max() + np.log(np.exp(logs - logs.max()).mean()))

    def resampled(self, count: int, random: Any) -> Array:
        return self.draws[random.choice(len(self.draws), count, p=self.weights())]


class WarmUp:
    """A proposal, its ``latest`` draws, and the means to improve it."""

    def __init__(
        self, log_posterior: LogDensity, proposal: Proposal, random: Any, budget: int
    ) -> None:
        self.proposal, self._log_posterior, self._random = proposal, log_posterior, random
        self._size, self._warmth, self._effort = proposal.means.shape[1], 1.0, 1
        # The evaluations that one warm-up may spend.
        self._budget = max(budget, 12 * (200 + 60 * self._size))
        self._pool: list[Weighted] = []

    @property
    def latest(self) -> Weighted:
        return self._pool[-1]

    @property
    def efficiency(self) -> float:
        return self.latest.size() / len(self.latest.draws)

    def weighted_draws(self, count: int) -> Weighted:
        draws = self.proposal.draw(count, self._random)
        return Weighted(draws, self._log_posterior(draws), self.proposal.log_density(draws))

    def run(self) -> None:
        """Refit the proposal until it is good, or stops improving."""
        record, stalled, spent, holes = 0.0, 0, 0, self.proposal.means[:0]
        for round_ in range(_MAX_ROUNDS):
            if round_ and self._pool:
                self._refit(holes)
            if not self._draw():
                continue
            if self._warmth == 1 and round_ and self.efficiency < _CROOKED:
                self._flatten()
                record = 0.0
            efficiency = self.latest.size(self._warmth) / len(self.latest.draws)
            stalled = 0 if efficiency > 1.07 * record or record < 0.05 else stalled + 1
            record = max(record, efficiency)
            holes = self._find_holes()
            if round_ and efficiency > _GOOD and not len(holes):
                stalled += 2
            spent += len(self.latest.draws) + _CLIMBERS * _CLIMBS * (self._warmth < 1)
            # A poor proposal costs the chains more than further rounds would.
            exhausted = spent > self._budget * (1 if self.efficiency > _POOR else 3)
            if exhausted or stalled >= (2 if self._warmth == 1 else 5):
                break
        if not self._pool:
            raise ValueError("The posterior is zero everywhere around its peak: check the priors.")

    def learn(self, visited: Array) -> None:
        """Mend the proposal where slow chains have lingered, and warm up again with more draws."""
        places = np.unique(visited[self._random.integers(len(visited), size=2000)], axis=0)
        logs = self._log_posterior(places) - self.proposal.log_density(places)
        self.proposal = self.proposal.patched(places[np.argsort(-logs)[:4]], _MAX_PARTS)
        self._effort = min(self._effort + 1, 3)
        if self._effort > 2:
            self._flatten()
        self.run()

    def _flatten(self) -> None:
        """Aim at a flattened posterior, which draws the parts out along tails that curve away."""
        self._warmth = 1 - np.sqrt(1 - _WARM_EFFICIENCY ** (2 / self._size))

    def _draw(self) -> bool:
        proposal = self.proposal
        count = (200 + 60 * self._size) * min(1 + len(proposal.shares) // 2, 5)
        # A long run repays a closer fit.
        count = int(np.clip(count, self._budget // 40, self._budget // 6)) * self._effort
        batch = self.weighted_draws(count)
        if np.isfinite(batch.log_posterior.max()):
            self._pool = [*self._pool[-3:], batch]
            return True
        self.proposal = Proposal(
            proposal.shares, proposal.means, proposal.covariances / 100, proposal.nu
        )
        return False

    def _find_holes(self) -> Array:
        """Return a few places where the proposal is far too thin."""
        batch, warmth = self.latest, self._warmth
        logs = warmth * batch.log_posterior - batch.log_source
        usual = batch.log_mean_weight(warmth)
        # The heaviest draws, and those that would be if the posterior were flatter still.
        half = min(_CLIMBERS // 2, np.isfinite(logs).sum())
        tips = warmth / 2 * batch.log_posterior - batch.log_source
        order = np.concatenate([np.argsort(-logs)[:half], np.argsort(-tips)[:half]])
        places, logs = batch.draws[order], logs[order]
        # A thin tail that curves away gets no draws, but the weights rise towards it.
        for _ in range(_CLIMBS if warmth < 1 else 0):
            trials = places + self.proposal.local_steps(places, self._random)
            scores = warmth * self._log_posterior(trials) - self.proposal.log_density(trials)
            places, logs = np.where((scores > logs)[:, None], trials, places), np.fmax(scores, logs)
        holes = np.flatnonzero(logs > usual + np.log(_HOLE))
        # The worst beside each part, so that one hole does not hide another.
        holes = holes[np.argsort(-logs[holes])]
        first = np.unique(self.proposal.nearest(places[holes]), return_index=True)[1]
        return places[holes[np.sort(first)[:3]]]

    def _refit(self, holes: Array) -> None:
        weights = []
        for batch in self._pool:
            # Flattened weights move the fit only as far as a few lucky draws can be trusted.
            power, needed = 1.0, min(6 * self._size, np.isfinite(batch.log_posterior).sum() / 3)
            while batch.size(self._warmth, power) < needed and power > 1e-6:
                power /= 2
            trust = batch.size(self._warmth, power) * (1 if batch is self.latest else power)
            weights.append(batch.weights(self._warmth, power) * trust)
        u, weight = np.concatenate([batch.draws for batch in self._pool]), np.concatenate(weights)
        weight /= weight.sum()
        useful, parts = weight > 1e-3 / len(weight), len(self.proposal.shares)
        # In many dimensions, a part needs about a draw for each entry of its covariance.
        each = self._size * max(6, self._size - 6)
        supported = 1 / (weight @ weight) > each * parts and len(self._pool) > 1
        if supported and 2 * parts <= _MAX_SPLIT:
            self.proposal = self.proposal.split(self._random).refitted(
                u[useful], weight[useful], 12
            )
        else:
            self.proposal = self.proposal.refitted(u[useful], weight[useful], 4)
        if supported and len(holes):
            self.proposal = self.proposal.patched(holes, _MAX_PARTS)
