"""Fit simulated data with a known truth: ``python tests/trials/run.py [name ...]``.

Each row gives the worst of the model's free parameters: its median error in its own reported
sigma, the lowest and highest share of fits whose 1 sigma holds the truth, and the highest share
that miss by 3 sigma. A parameter that has no sigma does not hold the truth. Fits that raise an
error or do not converge are counted as failed, and take no other part.
"""

import argparse
import time
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
from cases import TRIALS

from astropy_trk import BayesianSampler, TRKFitter

# Enough to place the ends of a 1 sigma interval to about a twentieth of a sigma.
SAMPLER_ESS = 1000


class Outcome(NamedTuple):
    """One fit. Each array has a value for each free parameter."""

    error: np.ndarray
    covered: np.ndarray
    missed: np.ndarray
    warned: bool
    by_integral: bool
    seconds: float


class Score(NamedTuple):
    """One trial. Each array has a value for each free parameter."""

    median_error: np.ndarray
    coverage: np.ndarray
    misses: np.ndarray
    without_sigma: np.ndarray
    warned: int
    by_integral: float
    seconds: float
    failures: list[str]


def judge(result, name, truth, sampled):
    """Return the error in sigma, whether 1 sigma holds the truth, and whether 3 sigma misses it."""
    std = result.std(name)
    if std is np.ma.masked:
        return np.nan, False, False
    if not sampled:
        error = (result[name] - truth) / std
        return error, abs(error) <= 1, abs(error) > 3
    (low, high), (lowest, highest) = result.interval(name, 1), result.interval(name, 3)
    error = (np.median(result.samples[name]) - truth) / std
    return error, low <= truth <= high, not lowest <= truth <= highest


def fit_once(name, seed, points, method, sampled):
    """Return an `Outcome`, or the reason why there is none."""
    trial, random = TRIALS[name], np.random.default_rng([zlib.crc32(name.encode()), seed])
    start, data = trial.start(random), trial.draw(random, points)
    kind = partial(BayesianSampler, ess=SAMPLER_ESS, seed=seed, progress=False)
    fitter = (kind if sampled else TRKFitter)(method=method, slop=trial.told, tails=trial.tails)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        began = time.perf_counter()
        try:
            fitter(start, **data)
        except Exception as error:
            return f"seed {seed}: {type(error).__name__}: {error}"
        seconds = time.perf_counter() - began
    result = fitter.result
    if not result.converged:
        return f"seed {seed}: {fitter.fit_info.message}"
    verdicts = np.transpose([judge(result, *pair, sampled) for pair in trial.truths.items()])
    return Outcome(*verdicts, bool(caught), result.method == "integral", seconds)


def run_trial(name, seeds, points=200, method="auto", sampled=False, mapper=map):
    fit = partial(fit_once, name, points=points, method=method, sampled=sampled)
    outcomes = list(mapper(fit, range(seeds)))
    failures = [outcome for outcome in outcomes if isinstance(outcome, str)]
    fits = [outcome for outcome in outcomes if isinstance(outcome, Outcome)]
    if not fits:
        blank = np.full(len(TRIALS[name].truths), np.nan)
        return Score(blank, blank, blank, blank, 0, np.nan, np.nan, failures)
    error, covered, missed, warned, by_integral, seconds = map(np.array, zip(*fits))
    return Score(
        median_error=np.ma.median(np.ma.masked_invalid(error), axis=0).filled(np.nan),
        coverage=covered.mean(axis=0),
        misses=missed.mean(axis=0),
        without_sigma=np.isnan(error).sum(axis=0),
        warned=int(warned.sum()),
        by_integral=by_integral.mean(),
        seconds=np.median(seconds),
        failures=failures,
    )


HEADER = (
    f"{'trial':20} {'error':>6} {'coverage':>12} {'3 sigma':>7} {'failed':>6} {'warned':>6} "
    f"{'integral':>8} {'ms':>7}"
)


def row(name, score):
    return (
        f"{name:20} {np.abs(score.median_error).max():6.2f} "
        f"{score.coverage.min():4.0%} to {score.coverage.max():4.0%} {score.misses.max():7.1%} "
        f"{len(score.failures):6} {score.warned:6} {score.by_integral:8.0%} "
        f"{1000 * score.seconds:7.1f}"
    )


def details(name, score):
    columns = score.median_error, score.coverage, score.misses, score.without_sigma
    for parameter, error, coverage, misses, blank in zip(TRIALS[name].truths, *columns):
        note = f"  no sigma in {blank:.0f}" if blank > 0 else ""
        yield f"  {parameter:18} {error:+6.2f} {coverage:12.0%} {misses:7.1%}{note}"
    yield from (f"  {failure}" for failure in score.failures)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Trials: {', '.join(TRIALS)}.")
    parser.add_argument("names", nargs="*", help="the trials to run; by default, all")
    parser.add_argument("--seeds", type=int, default=200, help="data sets in each trial")
    parser.add_argument("--points", type=int, default=200, help="rows in each data set")
    parser.add_argument("--method", choices=["auto", "tangent", "integral"], default="auto")
    parser.add_argument("--workers", type=int, default=1, help="processes to fit in")
    parser.add_argument("--sampler", action="store_true", help="judge BayesianSampler's intervals")
    parser.add_argument("--verbose", action="store_true", help="list each parameter and failure")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in TRIALS]:
        parser.error(f"no trial is called {unknown[0]}; choose from {', '.join(TRIALS)}")

    settings = options.seeds, options.points, options.method, options.sampler
    print(HEADER)
    with ProcessPoolExecutor(options.workers) if options.workers > 1 else nullcontext() as pool:
        for name in options.names or TRIALS:
            score = run_trial(name, *settings, mapper=pool.map if pool else map)
            lines = details(name, score) if options.verbose else ()
            print(row(name, score), *lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
