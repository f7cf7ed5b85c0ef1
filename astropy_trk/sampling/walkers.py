"""The two kinds of Markov chain, each of which has the posterior as its exact distribution."""

from typing import Any, Protocol

import numpy as np

from .._typing import Array
from .warm_up import LogDensity, WarmUp

__all__ = ["Ensemble", "ImportanceChain", "Walkers"]

# The autocorrelation time to aim at. A shorter one wastes draws, and a longer one memory.
_STEPS_PER_SAMPLE = 2.0
# Walkers start as an importance-resampled draw from the posterior, so little is left to forget.
_BURN_IN = 10


class Walkers(Protocol):
    count: int
    # The autocorrelation time to expect, and one that shows the proposal has missed something.
    usual_time: float
    slow_time: float

    @property
    def steps(self) -> int:
        """How many steps each walker has taken."""

    def advance(self, steps: int) -> None:
        """Do a short piece of the work that reaching ``steps`` takes."""

    def positions(self, most: int) -> Array:
        """Return the (steps, walkers, coordinates) of the path, up to ``most`` steps."""


class ImportanceChain:
    """Stays at each of the proposal's draws for a time proportional to its importance weight.

    The draws are independent, so they can be evaluated a ``batch`` at a time, and fewer are needed
    than by Metropolis's rule. The chain forgets its past at every move, so it has no burn-in, and
    its consecutive stretches serve as the walkers.
    """

    usual_time, slow_time = _STEPS_PER_SAMPLE, 4 * _STEPS_PER_SAMPLE

    def __init__(self, warm_up: WarmUp, count: int, batch: int, random: Any) -> None:
        self.count, self._warm_up, self._batch = count, warm_up, batch
        self._mean_stay = _STEPS_PER_SAMPLE * warm_up.efficiency
        self._log_unit = warm_up.latest.log_mean_weight() - np.log(self._mean_stay)
        # Each batch's draws, and the times at which the chain leaves them.
        self._path = [(warm_up.latest.draws[:1], np.array([-random.random()]))]

    @property
    def steps(self) -> int:
        return max(int(self._path[-1][1][-1] / self.count), 0)

    def advance(self, steps: int) -> None:
        now = self._path[-1][1][-1]
        wanted = 1.02 * (steps * self.count - now) / self._mean_stay
        batch = self._warm_up.weighted_draws(int(np.clip(wanted, 32, self._batch)))
        # A stay this long outlasts any run, so the limit only prevents an overflow.
        stays = np.exp(np.minimum(batch.log_posterior - batch.log_source - self._log_unit, 50.0))
        self._path.append((batch.draws, now + stays.cumsum()))

    def positions(self, most: int) -> Array:
        draws, ends = (np.concatenate(part) for part in zip(*self._path))
        times = np.arange(min(self.steps, most) * self.count)
        return draws[np.searchsorted(ends, times).reshape(self.count, -1).T]


class Ensemble:
    """emcee's walkers, which mix draws from a poor proposal with differential evolution."""

    usual_time, slow_time = 2.2, 12.0

    def __init__(self, warm_up: WarmUp, count: int, log_posterior: LogDensity, random: Any) -> None:
        import emcee

        proposal, start = warm_up.proposal, warm_up.latest.resampled(count, random)

        def independent(coords: Array, random: Any) -> tuple[Array, Array]:
            new = proposal.draw(count, random)
            before, after = np.split(proposal.log_density(np.concatenate([coords, new])), 2)
            return new, before - after

        moves = [(emcee.moves.MHMove(independent), 2.0), (emcee.moves.DEMove(), 1.0)]
        sampler = emcee.EnsembleSampler(*start.shape, log_posterior, vectorize=True, moves=moves)
        seed = np.random.RandomState(random.integers(2**32)).get_state()
        self._states = sampler.sample(
            emcee.State(start, random_state=seed),
            iterations=None,
            store=False,
            skip_initial_state_check=True,
        )
        self.count, self._path = count, [start]

    @property
    def steps(self) -> int:
        return len(self._path) - min(_BURN_IN, len(self._path) // 4)

    def advance(self, steps: int) -> None:
        self._path.append(next(self._states).coords.copy())

    def positions(self, most: int) -> Array:
        return np.array(self._path[-self.steps :][:most])
