"""Samples that could mislead the integral's choice of population, or its numerics."""

import numpy as np
import pytest
from astropy.modeling import models as m

from astropy_trk import BayesianSampler, MaxLikelihoodFitter, TRKFitter

PARABOLA, SINE = m.Polynomial1D(2, c0=1, c1=0.5, c2=1), m.Sine1D(2, 0.25, 0.1)


def assert_recovered(truth, x, y, fitter=None, **errors):
    fitted = (fitter or TRKFitter())(truth, x, y, **errors)
    assert np.abs((fitted.parameters - truth.parameters) / fitted.stds.stds).max() < 3


@pytest.mark.parametrize("seed", range(4))
def test_a_third_of_the_inputs_are_limits(seed):
    random, truth = np.random.default_rng(seed), m.Exponential1D(3, 1.5)
    true = random.normal(size=400)
    x, y = random.normal(true, 0.15), random.normal(truth(true), 0.28)
    assert_recovered(truth, np.minimum(x, 0.3), y, x_err=0.15, y_err=0.2, x_lower_limit=x > 0.3)


@pytest.mark.parametrize("seed", [4, 7])
def test_heavy_tails_on_a_cut_sample(seed):
    random = np.random.default_rng(seed)
    true, widths = random.normal(size=300), np.sqrt(4 / random.chisquare(4, 300))
    x, y = random.normal(true, 0.2 * widths), random.normal(PARABOLA(true), 0.4 * widths)
    kept = (x > -0.5) & (x < 1.5)
    assert_recovered(PARABOLA, x[kept], y[kept], TRKFitter(tails=4), x_err=0.1, y_err=0.2)


@pytest.mark.parametrize("slop", ["auto", "x", "none"])
@pytest.mark.parametrize(
    ("truth", "ends", "seed"),
    [(PARABOLA, (-2, 2), 5), (m.Exponential1D(2, 2), (0, 5), 4), (SINE, (0, 12), 0)],
    ids=["parabola", "exponential", "sine"],
)
def test_errors_in_x_alone(truth, ends, seed, slop):
    random = np.random.default_rng(seed)
    true = random.uniform(*ends, 60)
    assert_recovered(truth, random.normal(true, 0.1), truth(true), TRKFitter(slop=slop), x_err=0.1)


@pytest.mark.parametrize("seed", [5, 6])
def test_x_errors_of_an_eighth_of_a_period(seed):
    random = np.random.default_rng(seed)
    true = random.uniform(0, 12, 100)
    x, y = random.normal(true, 0.5), random.normal(SINE(true), 0.1)
    assert_recovered(SINE, x, y, x_err=0.5, y_err=0.1)


def test_influence_on_a_narrow_line_is_near_that_of_a_refit():
    random, truth = np.random.default_rng(3), m.Gaussian1D(5, 5, 0.15) + m.Linear1D(0.1, 1)
    true, fitter = np.linspace(0, 10, 150), TRKFitter()
    x, y = random.normal(true, 0.03), random.normal(truth(true), 0.1)
    whole = fitter(truth, x, y, x_err=0.03, y_err=0.1)
    influence = fitter.result.points["influence"]
    kept = np.arange(150) != influence.argmax()
    without = fitter(whole, x[kept], y[kept], x_err=0.03, y_err=0.1)
    moved = np.abs((without.parameters - whole.parameters) / whole.stds.stds).max()
    assert influence.max() == pytest.approx(moved, rel=0.5)


@pytest.mark.parametrize("seed", range(4))
def test_a_dozen_points_on_a_trend_with_tiny_timing_errors(seed):
    x = np.linspace(0, 10, 12)
    y = np.random.default_rng(seed).normal(0.1 * x, 0.5)
    (slope, _), covariance = np.polyfit(x, y, 1, cov=True)
    line = TRKFitter()(m.Linear1D(), x, y, x_err=0.01, y_err=0.2)
    assert line.slope.value == pytest.approx(slope, abs=0.3 * np.sqrt(covariance[0, 0]))


def test_a_number_of_gaussians_asks_for_the_integral_on_a_line():
    x, noise = np.random.default_rng(0).normal(size=(2, 50))
    fitter = MaxLikelihoodFitter("trk", n_gaussians=1)
    fitter(m.Linear1D(), x, x + 0.4 * noise, x_err=0.1, y_err=0.1)
    assert fitter.result.method == "integral"


def test_a_population_that_follows_the_curve_leaves_the_posterior_its_width():
    random = np.random.default_rng(0)
    true = random.uniform(-2, 2, 150)
    data = {"x": random.normal(true, 0.2), "y": random.normal(PARABOLA(true), 0.4)}
    optimiser, sampler = TRKFitter(), BayesianSampler(ess=1000, seed=1, progress=False)
    best, sampled = (fit(PARABOLA, **data, x_err=0.1, y_err=0.2) for fit in (optimiser, sampler))
    assert "spline" in str(sampler.result)
    np.testing.assert_allclose(sampled.stds.stds, best.stds.stds, rtol=0.15)
