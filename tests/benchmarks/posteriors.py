"""Chi2GridFitter and BayesianSampler. The sampler's times are per 4,000 effective samples."""

import os
import time
from functools import partial
from unittest import mock

import emcee
import numpy as np
from astropy.modeling.models import Linear1D
from harness import Row, peak_megabytes, race, seconds, simulate
from optimisers import CURVES, LINE, bump_model, bump_odr_seconds, bump_table, start_for
from peers import LINE_BOUNDS, hyperfit_line, plain_emcee, population_posterior, trk_posterior
from scipy import optimize, stats

from astropy_trk import BayesianSampler, Chi2GridFitter, TRKFitter
from astropy_trk.datasets import tully_fisher
from astropy_trk.models import AngleLine1D
from astropy_trk.sampling import driver

ESS = 4000


def grids():
    table = tully_fisher()
    x, y, y_err = (np.array(table[name]) for name in ("log_v", "log_m", "log_m_err"))

    def classroom(count, x=x, y=y, y_err=y_err):
        fitter = Chi2GridFitter(
            {"theta": (0, np.pi, count), "intercept": (-5, 5, count)}, progress=False
        )
        return partial(fitter, AngleLine1D(), x, y, y_err=y_err)

    def broadcast():
        theta, intercept = (
            np.linspace(0, np.pi, 1000)[:, None, None],
            np.linspace(-5, 5, 1000)[:, None],
        )
        return (((y - np.tan(theta) * x - intercept) / y_err) ** 2).sum(axis=-1)

    def chi2(p):
        return np.sum(((y - np.tan(p[0]) * x - p[1]) / y_err) ** 2)

    one_liner = seconds(broadcast)[0]
    yield race("grid, 1e6 cells", 10, classroom(1000), "numpy broadcast", one_liner, 5)
    brute = partial(optimize.brute, chi2, ((0, np.pi), (-5, 5)), Ns=1000, finish=None)
    yield race("grid, 1e6 cells", 10, classroom(1000), "scipy brute", brute, 100)
    yield race("grid, 1e8 cells", 10, classroom(10_000), "100 x broadcast", 100 * one_liner)
    data = simulate(LINE, 10_000, errors=(0, 0.15), slop=(0, 0))
    many = classroom(1000, data["x"], data["y"], data["y_err"])
    yield race("grid, 1e6 cells", 10_000, many, "1000 x broadcast", 1000 * one_liner)
    data = simulate(LINE, 1000, slop=(0, 0))
    many = partial(classroom(1000, data["x"], data["y"], data["y_err"]), x_err=data["x_err"])
    yield race("grid, 1e6 cells, x errors", 1000, many, "100 x broadcast", 100 * one_liner, 50)
    truth = CURVES["sine"]
    data = simulate(truth, 100, errors=(0, 0.15), slop=(0, 0))
    fit = partial(Chi2GridFitter(progress=False), start_for(truth), **data)
    yield race(
        "sine, automatic grid",
        100,
        fit,
        "the optimiser",
        partial(TRKFitter(slop="none"), truth, **data),
        1 / 50,
    )


def sampled(model, data, seeds=3, **options):
    """Return the mean seconds per 4,000 effective samples, the peak memory, and a result."""
    elapsed = worth = 0.0
    for seed in range(seeds):
        sampler = BayesianSampler(seed=seed, progress=False, **options)
        elapsed += seconds(partial(sampler, model, **data), 1e-9)[0]
        worth += sampler.result.ess
    memory = peak_megabytes(partial(sampler, model, **data)) if elapsed < 10 else None
    return ESS * elapsed / worth, memory, sampler.result


def hyperfit_sampled(data):
    began = time.process_time()
    samples = hyperfit_line(data).emcee(LINE_BOUNDS)[0]
    elapsed = time.process_time() - began
    # It returns the walkers' steps interleaved, with four walkers a parameter.
    chains = samples.T.reshape(-1, 4 * len(samples), len(samples))
    return ESS * elapsed * emcee.autocorr.integrated_time(chains, tol=0).max() / samples.shape[1]


def samplers():
    for size in (100, 1000, 10_000):
        data, steps = simulate(LINE, size), 4000 if size < 10_000 else 1500
        ours, memory, result = sampled(Linear1D(), data, method="tangent")
        plain = ESS * plain_emcee(
            trk_posterior(data, result.scale), result.parameters["value"].data, steps
        )
        yield Row("line, tangent, sampled", size, ours, memory, "plain emcee", plain, 25)
        yield Row(
            "line, tangent, sampled",
            size,
            ours,
            memory,
            "hyperfit emcee",
            hyperfit_sampled(data),
            20,
        )
        ours, memory, _ = sampled(Linear1D(), data, seeds=1, ess=50_000, method="tangent")
        yield Row(
            "line, tangent, sampled to ess=50,000", size, ours, memory, "plain emcee", plain, 25
        )
        if size != 1000:
            ours, memory, result = sampled(Linear1D(), data, statistic="population", n_gaussians=1)
            plain = ESS * plain_emcee(
                population_posterior(data), result.parameters["value"].data, steps
            )
            yield Row("line, population, sampled", size, ours, memory, "plain emcee", plain, 25)


def curve_samplers():
    for name in ("cubic", "Gaussian on a slope"):
        start, data = start_for(CURVES[name]), simulate(CURVES[name], 100)
        for label, method in (("default", "auto"), ("tangent", "tangent")):
            with mock.patch.object(driver, "run_chains", wraps=driver.run_chains) as spy:
                ours = sampled(start, data, method=method)[:2]
            # The peer gets the very function that we sample, in our well-conditioned coordinates.
            log_posterior, _, proposal, _ = spy.call_args.args
            plain = ESS * plain_emcee(log_posterior, proposal.means[0], 3000)
            yield Row(f"{name}, {label}, sampled", 100, *ours, "emcee on our posterior", plain, 10)
    if "ASTROPY_TRK_DATA" in os.environ:
        # With a flat prior on the steep arm's slope, the posterior is improper.
        data, priors = bump_table(), {"slope_1": stats.uniform(0, 30)}
        runs = (
            BayesianSampler(method="tangent", seed=seed, priors=priors, progress=False)
            for seed in range(3)
        )
        ours = np.mean([seconds(partial(run, bump_model(), **data))[0] for run in runs])
        yield Row(
            "broken line, tangent, sampled, whole call",
            770,
            ours,
            None,
            "250 x odrpack",
            250 * bump_odr_seconds(data),
            1,
        )
