"""Whatever the data, a fit is an optimum or says that it may not be."""

import warnings

import numpy as np
import pytest
from astropy.modeling.models import Linear1D
from scipy.optimize import minimize
from slow_likelihood import line_cost

from astropy_trk import FitWarning, TRKFitter


def random_line(seed):
    random = np.random.default_rng(seed)
    size = round(5 * 60 ** random.random())
    slope = random.choice([0.0, 0.3, 1.0, -1.0, 5.0])
    slop = random.choice([0.0, 0.01, 0.2, 1.0]) * random.random(2)
    errors = random.choice([0.0, 1e-4, 0.05, 0.3, 1.5], 2)
    slop[1] = max(slop[1], 0.0 if errors[1] else 0.01)
    x_err, y_err = errors[:, None] * np.exp(
        random.choice([0, 0.3, 1]) * random.normal(size=(2, size))
    )
    true_x = random.normal(size=size)
    return {
        "x": true_x + np.hypot(x_err, slop[0]) * random.normal(size=size),
        "y": slope * true_x + np.hypot(y_err, slop[1]) * random.normal(size=size),
        "x_err": x_err,
        "y_err": y_err,
    }


def best_of_many(data, result):
    """Return the least -2 ln L from a scan over every angle and slop, and then a polish."""
    spread_x, spread_y = data["x"].std(), data["y"].std()
    has_x, scale = "slop_x" in result, min(result.scale or 1.0, 1e9)

    def cost(angle, offset, slop_x, slop_y):
        slope = np.tan(angle) * spread_y / spread_x
        intercept = data["y"].mean() - slope * data["x"].mean() + offset * spread_y
        return line_cost(
            data, slope, intercept, slop_x * spread_x * has_x, slop_y * spread_y, scale
        )

    levels = np.array([1e-3, 0.03, 0.2, 0.5, 1.0])
    mesh = np.meshgrid(np.linspace(-1.55, 1.55, 41), [0.0], levels, levels, indexing="ij")
    scanned = cost(*(axis[..., None] for axis in mesh))
    slope = result["slope"]
    own = [
        np.arctan(slope * spread_x / spread_y),
        (result["intercept"] + slope * data["x"].mean() - data["y"].mean()) / spread_y,
        (result["slop_x"] if has_x else 0.0) / spread_x,
        result["slop_y"] / spread_y,
    ]
    starts = [np.add(own, [0, 0, 1e-3, 1e-3]), [axis.flat[scanned.argmin()] for axis in mesh]]
    return cost(*own), min(minimize(lambda p: cost(*p), start).fun for start in starts)


@pytest.mark.parametrize("first", range(0, 500, 100))
def test_random_lines(first):
    warned = 0
    for seed in range(first, first + 100):
        data, fitter = random_line(seed), TRKFitter(method="tangent")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FitWarning)
            fitter(Linear1D(), **data)
        result = fitter.result
        assert np.isfinite(np.ma.filled(result.parameters["value"], np.nan)).all(), seed
        assert np.isfinite(np.ma.filled(result.extremes["slope"], np.nan)).all(), seed
        assert "nan" not in repr(result), seed
        assert len({warning.message.cause for warning in caught}) == len(caught), seed
        warned += bool(caught)
        if not caught:
            assert result.converged and result.std("slope") > 0, seed
            with np.errstate(all="ignore"):
                ours, best = best_of_many(data, result)
            assert ours < best + 1e-4, seed
    # A third of these data sets have next to no correlation. The rest should need no warning.
    assert warned < 35
