"""Run Markov chains until they have converged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .._typing import Array
from .diagnostics import diagnose
from .proposal import Proposal
from .walkers import Ensemble, ImportanceChain, Walkers
from .warm_up import LogDensity, WarmUp

__all__ = ["Chains", "run_chains"]

_MAX_RHAT = 1.01
# Chains shorter than this have an R-hat above the limit by chance alone.
_FIRST_LENGTH = 160
_MAX_REFITS = 8
_POOR_EFFICIENCY = 0.2
# The fewest and the most draws between updates of the progress bar, and so lost to Ctrl-C.
_BATCH = 200, 4096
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
    proposal: Proposal


def run_chains(
    log_posterior: LogDensity,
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
    count = 2 * int(np.clip(target / 320, max(12, size + 1), 256))
    warm_up = WarmUp(log_posterior, proposal, random, max(int(2 * target), cheap_calls))
    with tqdm(
        total=int(target), unit=" effective samples", delay=_PROGRESS_DELAY, disable=not progress
    ) as bar:
        warm_up.run()
        for refits in range(_MAX_REFITS + 1):
            walkers: Walkers
            if warm_up.efficiency < _POOR_EFFICIENCY or refits == _MAX_REFITS:
                walkers = Ensemble(warm_up, count, log_posterior, random)
            else:
                walkers = ImportanceChain(warm_up, count, np.clip(cheap_calls, *_BATCH), random)
            if is_hopeless(watch(warm_up.latest.resampled(500, random))):
                max_steps = min(max_steps, _FIRST_LENGTH // 4)
            may_stop = refits < _MAX_REFITS and max_steps > 4 * _FIRST_LENGTH
            chains = _extend(walkers, warm_up.proposal, watch, target, max_steps, may_stop, bar)
            max_steps -= len(chains.positions)
            finished = chains.converged or chains.interrupted
            if finished or not may_stop or max_steps < 2 * _FIRST_LENGTH:
                break
            warm_up.learn(chains.positions.reshape(-1, size))
    return chains


def _extend(
    walkers: Walkers,
    proposal: Proposal,
    watch: Callable[[Array], Array],
    target: float,
    max_steps: int,
    stop_if_slow: bool,
    bar: Any,
) -> Chains:
    """Lengthen the chains until they converge."""
    time, interrupted = walkers.usual_time, False
    length = max(_FIRST_LENGTH, 1.05 * target * time / walkers.count)
    while True:
        steps = min(int(length), max_steps)
        try:
            while walkers.steps < steps:
                walkers.advance(steps)
                worth = min(walkers.steps * walkers.count / time, 0.99 * target)
                bar.update(max(int(worth) - bar.n, 0))
        except KeyboardInterrupt:
            if not walkers.steps:
                raise
            interrupted = True
        positions = walkers.positions(steps)
        watched = watch(positions.reshape(-1, positions.shape[2])).reshape(-1, *positions.shape[:2])
        ess, rhat = diagnose(watched)
        time = len(positions) * walkers.count / max(ess.min(), 1.0)
        done = bool(ess.min() >= target and rhat.max() < _MAX_RHAT)
        if done or interrupted or steps == max_steps or (stop_if_slow and time > walkers.slow_time):
            bar.update(int(min(ess.min(), target)) - bar.n)
            return Chains(positions, watched, ess, rhat, done, interrupted, proposal)
        shortfall = max(target / max(ess.min(), 1.0), (rhat.max() - 1) / (_MAX_RHAT - 1))
        length = steps * np.clip(1.03 * shortfall, 1.05, 1.6)
