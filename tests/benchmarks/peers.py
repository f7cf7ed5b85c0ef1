"""The other tools, called as their own users would."""

import time

import emcee
import numpy as np
import odrpack
from hyperfit.linfit import LinFit

LINE_BOUNDS = ((-10, 10), (-10, 10), (1e-5, 5))


def hyperfit_line(data):
    covariance = np.zeros((2, 2, len(data["x"])))
    covariance[0, 0], covariance[1, 1] = data["x_err"] ** 2, data["y_err"] ** 2
    return LinFit([data["x"], data["y"]], covariance)


def odr(function, start, data):
    weights = data.get("point_weights", 1.0)
    return odrpack.odr_fit(
        lambda x, beta: function(x, *beta),
        data["x"],
        data["y"],
        np.array(start, float),
        weight_x=weights / data["x_err"] ** 2,
        weight_y=weights / data["y_err"] ** 2,
    )


def plain_emcee(log_posterior, best, steps):
    """Return the seconds per effective sample of 32 vectorised stretch-move walkers.

    They start at the optimum, and their burn-in is not charged to them.
    """
    random = np.random.default_rng(0)
    sampler = emcee.EnsembleSampler(32, len(best), log_posterior, vectorize=True)
    start = best * (1 + 1e-3 * random.normal(size=(32, len(best))))
    state = sampler.run_mcmc(
        emcee.State(start, random_state=np.random.RandomState(0).get_state()), 300
    )
    sampler.reset()
    began = time.process_time()
    sampler.run_mcmc(state, steps)
    elapsed = time.process_time() - began
    return elapsed * sampler.get_autocorr_time(tol=0).max() / (32 * steps)


def trk_posterior(data, scale):
    x, y, x_var, y_var = data["x"], data["y"], data["x_err"] ** 2, data["y_err"] ** 2

    def log_posterior(p):
        slope, intercept, slop_x, slop_y = p.T[:, :, None]
        wide_x, wide_y = x_var + slop_x**2, y_var + slop_y**2
        variance = slope**2 * wide_x + wide_y
        length = slope**2 * wide_x**2 + scale**2 * wide_y**2
        cost = ((y - slope * x - intercept) ** 2 / variance - np.log(variance / length)).sum(axis=1)
        prior = -1.5 * np.log1p((scale * p[:, 0]) ** 2)
        return np.where((p[:, 2:] >= 0).all(axis=1), prior - cost / 2, -np.inf)

    return log_posterior


def population_posterior(data):
    x, y, x_var, y_var = data["x"], data["y"], data["x_err"] ** 2, data["y_err"] ** 2
    scale = x.std() / y.std()

    def log_posterior(p):
        slope, intercept, slop, mean, width = p.T[:, :, None]
        total = width**2 + x_var
        true_x = mean + (x - mean) * width**2 / total
        variance = slope**2 * width**2 * x_var / total + y_var + slop**2
        cost = (x - mean) ** 2 / total + (y - slope * true_x - intercept) ** 2 / variance
        cost = (cost + np.log(total * variance)).sum(axis=1)
        prior = -1.5 * np.log1p((scale * p[:, 0]) ** 2)
        return np.where((p[:, [2, 4]] >= 0).all(axis=1), prior - cost / 2, -np.inf)

    return log_posterior
