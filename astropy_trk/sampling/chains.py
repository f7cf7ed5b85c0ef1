"""Run emcee until its chains have converged."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import emcee
import numpy as np
from tqdm.auto import tqdm

from .._typing import Array
from .diagnostics import diagnose
from .proposal import Proposal
from .warm_up import WarmUp

__all__ = ["Chains", "run_chains"]

_MAX_RHAT = 1.01
# Walkers start as an importance-resampled draw from the posterior, so little is left to forget.
_BURN_IN = 10
# Chains shorter than this have an R-hat above the limit by chance alone.
_FIRST_LENGTH = 160
# Above this autocorrelation time the proposal has missed something, and is fitted again.
_SLOW, _MAX_REFITS = 12.0, 8
_POOR_EFFICIENCY = 0.2
_DRAWS_AT_ONCE = 4096
_PROGRESS_DELAY = 1.0  # seconds


@dataclass(frozen=True)
class Chains:
    # (steps, walkers, coordinates), and (quantities, steps, walkers) of what was watched.
    positions: Array
    watched: Array
    ess: Array
    rhat: Array
    converged: bool
    interrupted: bool
    # What the moves were drawn from, which resembles the posterior.
    proposal: Proposal | None = None


class _Independent:
    """emcee's proposal function for draws that ignore where the walkers are."""

    def __init__(self, proposal: Proposal) -> None:
        self._proposal = proposal
        self._stock = np.zeros((0, proposal.means.shape[1])), np.zeros(0)
        self._known: list[tuple[Array, Array]] = []

    def __call__(self, coords: Array, random: Any) -> tuple[Array, Array]:
        count = len(coords)
        if len(self._stock[0]) < count:
            draws = self._proposal.draw(max(_DRAWS_AT_ONCE, count), random)
            self._stock = draws, self._proposal.log_density(draws)
        new, density = (part[:count] for part in self._stock)
        self._stock = self._stock[0][count:], self._stock[1][count:]
        # Each walker is where it was or where it was last sent, unless another move has taken it.
        old = np.full(count, np.nan)
        for places, densities in self._known:
            old = np.where((coords == places).all(axis=1), densities, old)
        if np.isnan(old).any():
            old = self._proposal.log_density(coords)
        self._known = [(coords.copy(), old), (new, density)]
        return new, old - density


def run_chains(
    log_posterior: Callable[[Array], Array],
    watch: Callable[[Array], Array],
    proposal: Proposal,
    random: Any,
    *,
    target: float,
    max_steps: int,
    cheap_calls: int,
    progress: bool,
    is_hopeless: Callable[[Array], bool],
) -> Chains:
    """Sample until every quantity that ``watch`` gives has ``target`` effective samples.

    ``is_hopeless`` sees those quantities, and can end a run that has left the posterior's peak.
    The warm-up may always spend ``cheap_calls`` evaluations, however low the target.
    """
    size = proposal.means.shape[1]
    walkers = 2 * int(np.clip(target / 320, max(12, size + 1), 256))
    warm_up = WarmUp(log_posterior, proposal, random, max(int(2 * target), cheap_calls))
    with tqdm(
        total=int(target), unit=" effective samples", delay=_PROGRESS_DELAY, disable=not progress
    ) as bar:
        warm_up.run()
        for refits in range(_MAX_REFITS + 1):
            draws, weights = warm_up.latest.draws, warm_up.latest.weights()
            moves = [(emcee.moves.MHMove(_Independent(warm_up.proposal)), 2.0)]
            if warm_up.efficiency < _POOR_EFFICIENCY or refits == _MAX_REFITS:
                moves.append((emcee.moves.DEMove(), 1.0))
            sampler = emcee.EnsembleSampler(
                walkers, size, log_posterior, vectorize=True, moves=moves
            )
            start = draws[random.choice(len(draws), walkers, p=weights)]
            seed = np.random.RandomState(random.integers(2**32)).get_state()
            states = sampler.sample(
                emcee.State(start, random_state=seed),
                iterations=None,
                store=False,
                skip_initial_state_check=True,
            )
            if is_hopeless(watch(draws[random.choice(len(draws), 500, p=weights)])):
                max_steps = min(max_steps, _FIRST_LENGTH // 4)
            may_stop = refits < _MAX_REFITS and max_steps > 4 * _FIRST_LENGTH
            chains = _extend(
                states, watch, target, max_steps, 2 / warm_up.efficiency - 1, may_stop, bar
            )
            max_steps -= len(chains.positions) + _BURN_IN
            finished = chains.converged or chains.interrupted
            if finished or not may_stop or max_steps < 2 * _FIRST_LENGTH:
                break
            warm_up.learn(chains.positions.reshape(-1, size))
    return replace(chains, proposal=warm_up.proposal)


def _extend(
    states: Any,
    watch: Callable[[Array], Array],
    target: float,
    max_steps: int,
    time: float,
    stop_if_slow: bool,
    bar: Any,
) -> Chains:
    """Lengthen the chains until they converge. ``time`` guesses their autocorrelation time."""
    path: list[Array] = [next(states).coords.copy()]
    walkers, burn_in = len(path[0]), min(_BURN_IN, max_steps // 4)
    length = max(_FIRST_LENGTH, 1.05 * target * min(time, 2.2) / walkers)
    watched, interrupted = None, False
    while True:
        try:
            while len(path) < min(length + burn_in, max_steps):
                path.append(next(states).coords.copy())
                bar.update(max(int(min(len(path) * walkers / time, 0.99 * target)) - bar.n, 0))
        except KeyboardInterrupt:
            interrupted = True
        positions = np.array(path[min(burn_in, len(path) // 4) :])
        fresh = positions if watched is None else positions[watched.shape[1] :]
        if len(fresh):
            values = watch(fresh.reshape(-1, fresh.shape[-1])).reshape(-1, *fresh.shape[:2])
            watched = values if watched is None else np.concatenate([watched, values], axis=1)
        assert watched is not None
        ess, rhat = diagnose(watched)
        time = len(positions) * walkers / max(ess.min(), 1.0)
        done = bool(ess.min() >= target and rhat.max() < _MAX_RHAT)
        if done or interrupted or len(path) >= max_steps or (stop_if_slow and time > _SLOW):
            bar.update(int(min(ess.min(), target)) - bar.n)
            return Chains(positions, watched, ess, rhat, done, interrupted)
        shortfall = max(target / max(ess.min(), 1.0), (rhat.max() - 1) / (_MAX_RHAT - 1))
        length = len(positions) * np.clip(1.06 * shortfall, 1.1, 1.6)
