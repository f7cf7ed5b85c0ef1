"""Predictions against closed forms and simulated objects. tests/trials has their coverage."""

import numpy as np
import pytest
from astropy import units as u
from astropy.modeling import models
from scipy import stats

from astropy_trk import BayesianSampler, TRKFitter

ENDS = ["predictive_lower", "predictive_upper"]


def objects(size, slop=(0.0, 0.5), seed=0):
    """Return the true x and y, and the measured ones."""
    normal = np.random.default_rng(seed).normal(size=(5, size))
    true = np.array([normal[0], 2 * normal[0] + 1]) + np.array(slop)[:, None] * normal[1:3]
    return true, true + 0.2 * normal[3:]


def fit(x, y, model=None, fitter=None, **keywords):
    fitter = fitter or TRKFitter()
    fitter(model or models.Linear1D(), x, y, **keywords)
    return fitter.result


def ends(table):
    return np.array([np.ma.filled(table[name], np.nan) for name in ENDS])


@pytest.fixture(scope="module")
def line():
    x, y = objects(200)[1]
    return fit(x * u.s, y * u.m, x_err=0.2, y_err=0.2)


@pytest.mark.parametrize("sigma", [1, 2])
def test_without_error_bars_it_is_students_interval(sigma):
    x, y = objects(12)[1]
    at, (best, covariance) = np.array([-3.0, 0.0, 2.0]), np.polyfit(x, y, 1, cov=True)
    design, variance = np.vander(at, 2), np.sum((y - np.polyval(best, x)) ** 2) / 10
    width = np.sqrt(variance + np.sum(design @ covariance * design, axis=1))
    pulls = (ends(fit(x, y).predict(at, sigma=sigma)) - design @ best) / width
    expected = stats.t(10).ppf(stats.norm.cdf(sigma))
    np.testing.assert_allclose(pulls, np.outer([-1, 1], [expected] * 3), rtol=0.04)


@pytest.mark.parametrize("slop", [(0.0, 0.5), (0.3, 0.0)])
def test_both_directions_are_the_conditional_gaussians(slop):
    result = fit(*objects(20_000, slop)[1], x_err=0.2, y_err=0.2)
    variances, at = np.array([1, 4]) + np.square(slop), np.array([-2.0, 0.0, 2.0])
    tables = result.predict(at, x_err=0.7), result.predict_x(1 + at, 0.7)
    for given, table in enumerate(tables):
        gain = 2 / (variances[given] + 0.49)
        width = np.sqrt(variances[1 - given] - 2 * gain)
        expected = 1 - given + gain * at + np.array([[-width], [width]])
        np.testing.assert_allclose(ends(table), expected, atol=0.06 * width)


def test_slop_that_the_errors_swamp_is_not_taken_for_zero():
    x, y = objects(30, (0.0, 0.0))[1]
    result = fit(x, y, y_err=2.0)
    sampled = fit(x, y, fitter=BayesianSampler(seed=1, progress=False), y_err=2.0)
    assert result["slop_y"] == 0
    width, expected = (np.ptp(ends(own.predict(0.0))) for own in (result, sampled))
    assert 0.9 * expected < width < 1.4 * expected


def test_a_small_group_rests_on_the_slop_that_all_share():
    x, y = objects(200)[0]
    result = fit(x, y, y_err=0.01, groups=np.arange(200) < 2, separate="intercept")
    width = np.ptp(ends(result.predict(0.0, group=True))) / 2
    assert width == pytest.approx(result["slop_y"] * np.sqrt(1 + 1 / 2), rel=0.04)


def test_units_masks_and_shapes(line):
    plain = line.predict([0.5, 1.0], x_err=[0.1, 0.3])
    given = line.predict([500, 1000] * u.ms, x_err=[100, 300] * u.ms)
    assert given["predictive_lower"].unit == u.m
    np.testing.assert_allclose(ends(given), ends(plain))
    np.testing.assert_allclose(ends(line.predict_x(200 * u.cm, 0.1)), ends(line.predict_x(2, 0.1)))
    for call in (lambda v, e: line.predict(v, x_err=e), line.predict_x):
        holed = call(np.ma.array([0.5, 1, np.nan, 1], mask=[0, 1, 0, 0]), [0.1, 0.1, 0.1, np.nan])
        np.testing.assert_allclose(ends(holed)[:, :1], ends(call(0.5, 0.1)))
        assert np.isnan(ends(holed)[:, 1:]).all()
        assert len(call([], 0.1)) == len(call([], None)) == 0
        assert len(call(0.5, [0.1, 0.2])) == 2
        assert len(call(np.ones((2, 3)), np.ones((2, 3)))) == 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.predict([1, 2], x_err=-1), "x_err must be finite and not negative"),
        (lambda r: r.predict([1, 2], x_err=[1, 2, 3]), "x_err must be one number"),
        (lambda r: r.predict(1, x_err=1 * u.kg), "x_err"),
        (lambda r: r.predict(1 * u.kg), "x is in kg"),
        (lambda r: r.predict(1, 2), "takes the inputs"),
        (lambda r: r.predict(1, sigma=0), "sigma must be a positive"),
        (lambda r: r.predict(1, sigma=6), "sigma"),
        (lambda r: r.predict_x(1, np.inf), "y_err must be finite"),
        (lambda r: r.predict_x(1, group="a"), "no groups"),
    ],
)
def test_bad_input_names_its_cause(line, call, message):
    with pytest.raises(ValueError, match=message):
        call(line)


@pytest.mark.parametrize("frequency", [0.1, 40.0])
def test_many_rows_agree_with_few(frequency):
    random = np.random.default_rng(1)
    x, model = random.normal(size=300), models.Sine1D(1, frequency, 0.1, fixed={"frequency": True})
    result = fit(x, model(x) + random.normal(0, 0.1, 300), model, y_err=0.05)
    at = random.normal(size=3000)
    many, few = ends(result.predict(at))[:, :500], ends(result.predict(at[:500]))
    assert (np.abs(many - few) < 0.02 * np.ptp(few, axis=0)).all()


def test_many_rows_with_their_own_errors_agree_with_few(line):
    random = np.random.default_rng(1)
    at, errors = random.normal(size=20_000), random.lognormal(-1.5, 0.7, 20_000)
    many, few = (ends(line.predict(at[:n], x_err=errors[:n]))[:, :300] for n in (None, 300))
    assert (np.abs(many - few) < 0.02 * np.ptp(few, axis=0)).all()
