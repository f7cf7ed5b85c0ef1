"""The slop's envelopes, against quantiles of simulated scatter."""

import numpy as np
import pytest
from astropy.modeling.models import Gaussian1D, Linear1D
from matplotlib.figure import Figure
from scipy import stats

from astropy_trk import TRKFitter
from astropy_trk.plotting import plot_fit

pytestmark = pytest.mark.filterwarnings("ignore::astropy_trk.FitWarning")

# The peak, its shoulder, the steepest part of an arm, and its foot.
PLACES, SIGMAS, DRAWS = np.array([0.0, 0.3, -1.0, 2.2]), [1, 2], 200_000
PEAK = Gaussian1D(5, 0, 1)
CASES = {
    "both": (PEAK, {"x": 0.3, "y": 0.2}),
    "mostly x": (PEAK, {"x": 0.3, "y": 0.02}),
    "x alone": (PEAK, {"x": 0.3}),
    "y alone": (PEAK, {"y": 0.3}),
    "lopsided": (PEAK, "asymmetric"),
    "line": (Linear1D(-2, 1), {"x": 0.3, "y": 0.2}),
}


def scatter(random, minus, plus, size):
    return np.abs(random.normal(size=size)) * np.where(
        random.uniform(0, minus + plus, size) < minus, -minus, plus
    )


@pytest.fixture(scope="module", params=CASES)
def result(request):
    (model, slop), random = CASES[request.param], np.random.default_rng(0)
    true, fitter = random.normal(0, 1.5, 100), TRKFitter(slop=slop)
    x, y = true + scatter(random, 0.2, 0.4, 100), model(true) + scatter(random, 0.4, 0.15, 100)
    fitter(model, x, y, x_err=0.05, y_err=0.1)
    return fitter.result


def assert_quantiles(result, x, ends, sigma):
    """The ends must hold the right share of the objects seen at x, to a twentieth of a sigma."""
    random, moves = np.random.default_rng(1), []
    for axis in "xy":
        names = [f"slop_{axis}{end}" for end in ("_minus", "_plus", "", "")]
        widths = [result[name] for name in names if name in result] or [0.0, 0.0]
        moves.append(scatter(random, *widths, DRAWS))
    heights = result.model(x - moves[0]) + moves[1]
    levels = stats.norm.cdf(np.add.outer([-0.05, 0.05], [-sigma, sigma]))
    low, high = np.quantile(heights, levels)
    # At a peak the quantiles pile up, closer together than any plot could show.
    slack = 0.01 * heights.std()
    assert (low - slack < ends).all() and (ends < high + slack).all(), (x, sigma, low, ends, high)


def test_envelopes_are_quantiles(result):
    ends = result.model(PLACES) + result.curve.envelopes(PLACES[None], SIGMAS)
    for sigma, own in zip(SIGMAS, ends):
        for x, pair in zip(PLACES, own.T):
            assert_quantiles(result, x, pair, sigma)


def test_the_drawn_envelopes_are_those_quantiles(result):
    ax = plot_fit(result, Figure().subplots(), envelopes=[1], legend=False)
    (area,) = [artist for artist in ax.collections if artist.get_gid() == "1 sigma slop"]
    x, y = area.get_paths()[0].vertices.T
    for place in PLACES[[0, 2]]:
        nearest = x[np.abs(x - place).argmin()]
        assert_quantiles(result, nearest, np.sort(y[x == nearest])[[0, -1]], 1)
