"""The evidence against nested sampling, and what follows a fit against the fit itself."""

from functools import partial

import numpy as np
from astropy.modeling.models import Linear1D, Polynomial1D
from harness import race, seconds, simulate
from optimisers import LINE
from scipy import stats

from astropy_trk import BayesianSampler, TRKFitter


def nested_line(x, y, y_err):
    """Return dynesty's ln evidence and its error, at its default settings."""
    import dynesty

    def log_likelihood(p):
        variance = y_err**2 + p[2] ** 2
        return -0.5 * np.sum((y - p[0] * x - p[1]) ** 2 / variance + np.log(2 * np.pi * variance))

    sampler = dynesty.NestedSampler(
        log_likelihood, lambda u: u * [20, 20, 2] - [10, 10, 0], 3, rstate=np.random.default_rng(1)
    )
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1]


def evidences():
    model = Linear1D(bounds={"slope": (-10, 10), "intercept": (-10, 10)})
    sampler = BayesianSampler(priors={"slop_y": stats.uniform(0, 2)}, seed=1, progress=False)
    for size in (100, 1000):
        data = simulate(LINE, size, errors=(0.0, 0.15), slop=(0.0, 0.15))
        del data["x_err"]
        theirs, (value, error) = seconds(partial(nested_line, **data))
        ours = partial(sampler, model, **data)
        row = race("posterior and evidence, line", size, ours, "dynesty", theirs, 20)
        assert abs(sampler.result.log_evidence - value) < 3 * error
        yield row


def reports():
    for size in (10_000, 100_000):
        model, fitter = Polynomial1D(2, c0=1, c1=2, c2=0.3), TRKFitter()
        data = simulate(model, size, slop=(0.0, 0.0))
        fitting = seconds(partial(fitter, model, **data))[0]
        result = fitter.result
        # A result keeps its report, so each run needs a new one.
        fresh = partial(type(result), result.fit)
        yield race("report, parabola, no slop", size, lambda f=fresh: str(f()), "its fit", fitting)
    forwards = partial(result.predict, data["x"], x_err=data["x_err"])
    yield race("predict, with x_err", size, forwards, "its fit", fitting)
    backwards = partial(result.predict_x, data["y"], data["y_err"])
    yield race("predict_x", size, backwards, "its fit", fitting)
