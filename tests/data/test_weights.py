"""point_weights="density", against a slow and obvious sum."""

import numpy as np
import pytest
from astropy.modeling.models import Linear1D, Planar2D
from fitter_cases import every_fitter, outcome, trk
from numpy.testing import assert_allclose
from scipy import stats

from astropy_trk.data.weights import density_weights


def slow_weights(x, x_err, rows=slice(None)):
    bandwidth = 0.9 * min(x.std(ddof=1), stats.iqr(x) / 1.34) * len(x) ** -0.2
    widths = (np.sqrt(error**2 + x_err**2 + bandwidth**2) for error in x_err[rows])
    return np.array([1 / stats.norm.pdf(x, at, width).sum() for at, width in zip(x[rows], widths)])


@every_fitter
@pytest.mark.parametrize("size", [0, 0.3])
def test_the_fit_uses_the_weights_of_the_unmasked_rows(make, size):
    random = np.random.default_rng(0)
    x, x_err = random.lognormal(size=41), size * random.uniform(0.2, 1, 41)
    y = np.ma.array(2 * x + random.normal(0, 1, 41), mask=np.arange(41) == 40)
    weights = np.append(slow_weights(x[:40], x_err[:40]), 1.0)
    found, expected = (
        make()(Linear1D(), x, y, x_err=x_err, y_err=0.8, point_weights=w).parameters
        for w in ("density", weights)
    )
    assert_allclose(found, expected, rtol=1e-6)


SHAPES = {
    "normal, exact": lambda r, n: (r.normal(2.46e6, 1, n), np.zeros(n)),
    "clumps": lambda r, n: (r.normal(0, 1, n) + 30 * r.integers(2, size=n), r.lognormal(0, 1, n)),
    "five decades": lambda r, n: (x := r.lognormal(0, 3, n), 0.1 * x),
    "far outlier": lambda r, n: (np.append(r.normal(size=n - 1), 1e7), r.uniform(0, 0.2, n)),
}


@pytest.mark.parametrize(("count", "rtol"), [(500, 1e-8), (5000, 0.01)], ids=["exact", "binned"])
@pytest.mark.parametrize("shape", SHAPES)
def test_weights(shape, count, rtol):
    x, x_err = SHAPES[shape](np.random.default_rng(1), count)
    order = np.argsort(x)
    rows = np.concatenate([order[:20], order[:: count // 100], order[-20:]])
    ratio = density_weights(x[None], x_err[None] ** 2)[rows] / slow_weights(x, x_err, rows)
    assert_allclose(ratio, np.median(ratio), rtol=rtol)


def test_an_overall_factor_changes_nothing():
    x = np.arange(1.0, 9)
    found, expected = (
        outcome(trk(), Linear1D(), x=x, y=x + np.sin(3 * x), y_err=0.1, point_weights=factor * x)
        for factor in (1e200, 1)
    )
    assert_allclose(found, expected, rtol=1e-6)


def test_density_needs_one_input():
    x = np.arange(9.0)
    with pytest.raises(ValueError, match="one input"):
        trk()(Planar2D(), x, x**2, x**3, point_weights="density")
