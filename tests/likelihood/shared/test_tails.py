"""Heavy tails with a number for each label, against a plain sum over that number."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from shared_cases import HOST, SHIFT, Y_ERR, X, Y, fit

from astropy_trk import TRKFitter

SOURCE = {"host": {"y": 2 * SHIFT, "per": HOST}}
OUTLYING = Y + 4 * np.isin(np.arange(len(Y)), [3, 17])


def slow_log_likelihood(values):
    slope, intercept, slop = values
    numbers = np.linspace(-8, 8, 801)[:, None]
    misfit = OUTLYING - slope * X - intercept - 2 * SHIFT * numbers
    rows = stats.t.logpdf(misfit, 4, scale=np.hypot(Y_ERR, slop))
    labels = rows @ (HOST[:, None] == np.unique(HOST)) + stats.norm.logpdf(numbers)
    return special.logsumexp(labels, axis=0, b=0.02).sum()


def test_the_fit_is_that_of_the_slow_likelihood():
    result = fit(fitter=TRKFitter(tails=4), y=OUTLYING, systematics=SOURCE)
    solution, names = result.fit.solution, ("slope", "intercept", "slop_y")
    values, stds = np.array([(result[name], result.std(name)) for name in names]).T
    own = solution.likelihood.log_prob(solution.params)
    assert own == pytest.approx(slow_log_likelihood(values), abs=2e-3)
    best = optimize.minimize(lambda moves: -slow_log_likelihood(values + stds * moves), np.zeros(3))
    assert np.abs(best.x).max() < 5e-3


@pytest.mark.parametrize("more", [{}, {"zero": {"y": 0.2}}], ids=["alone", "with a zero point"])
def test_the_slop_of_many_pairs_is_unbiased(more):
    random, pair = np.random.default_rng(2), np.arange(4000) // 2
    x = random.normal(size=4000)
    y = 2 * x + random.normal(size=2000)[pair] + 0.5 * random.standard_t(4, 4000)
    sources = {"pair": {"y": 1.0, "per": pair}} | more
    result = fit({"x": x, "y": y, "y_err": 0.3}, TRKFitter(tails=4), systematics=sources)
    assert abs(result["slop_y"] - 0.4) < 3 * result.std("slop_y")
