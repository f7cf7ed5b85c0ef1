"""Sampled posteriors, against independent answers."""

from types import SimpleNamespace

import numpy as np
import pytest
from astropy.modeling import custom_model
from astropy.modeling.models import Const1D, Gaussian1D, Linear1D, Planar2D, Polynomial1D
from astropy.table import vstack
from catalogues import all_galaxies, ten_galaxies
from numpy.testing import assert_allclose
from scipy import stats
from scipy.interpolate import CubicSpline
from slow_likelihood import line_cost, simulate_line

from astropy_trk import BayesianSampler, Chi2GridFitter

LEVELS = np.array([0.002, 0.0228, 0.16, 0.5, 0.84, 0.9772, 0.998])


def sample(model, data, **options):
    sampler = BayesianSampler(**{"seed": 1, "ess": 20_000, "progress": False, **options})
    sampler(model, **data)
    assert sampler.result.converged
    return sampler.result


def check_quantiles(result, name, quantiles):
    """The share of samples below each true quantile is right to four Monte Carlo errors."""
    shares = (np.asarray(result.samples[name])[:, None] < quantiles).mean(axis=0)
    errors = np.sqrt(LEVELS * (1 - LEVELS) / result.ess)
    assert (np.abs(shares - LEVELS) < 4 * errors).all(), (name, (shares - LEVELS) / errors)


def quantiles_of(values, density):
    fine = np.linspace(values[0], values[-1], 20_001)
    cumulative = CubicSpline(values, density).antiderivative()(fine)
    return np.interp(LEVELS * cumulative[-1], np.maximum.accumulate(cumulative), fine)


def test_conjugate_gaussian():
    random = np.random.default_rng(0)
    x = random.uniform(5, 9, 20)
    y = 1 + 0.5 * x - 0.1 * x**2 + random.normal(0, 0.2, 20)
    priors = {f"c{i}": stats.norm(0, 2.0) for i in range(3)}
    result = sample(Polynomial1D(2), {"x": x, "y": y, "y_err": 0.2}, slop="none", priors=priors)
    design = x[:, None] ** np.arange(3)
    covariance = np.linalg.inv(design.T @ design / 0.04 + np.eye(3) / 4)
    mean = covariance @ design.T @ y / 0.04
    for i, name in enumerate(priors):
        check_quantiles(result, name, stats.norm.ppf(LEVELS, mean[i], np.sqrt(covariance[i, i])))
    assert_allclose(result.covariance, covariance, rtol=0.04)
    assert_allclose(result.model.parameters, mean, rtol=1e-6)


def test_marginals_of_the_grid():
    data = simulate_line(2, size=12)
    priors = {
        "slope": stats.norm(2, 0.5),
        "intercept": stats.uniform(-1, 4),
        "slop_y": stats.expon(0, 0.5),
    }
    grid = Chi2GridFitter(
        {"slope": (0, 4, 20), "intercept": (-1, 3, 20), "slop_y": (0, 3, 20)}, priors=priors
    )
    grid(Linear1D(), **data)
    result = sample(Linear1D(), data, statistic="d05", priors=priors)
    for name in priors:
        marginal = grid.result.marginal(name)
        check_quantiles(result, name, quantiles_of(marginal[name], marginal["density"]))
        assert_allclose(
            result.interval(name), grid.result.interval(name), atol=0.1 * result.std(name)
        )
        assert result.peak(name) == pytest.approx(
            grid.result.peak(name), abs=0.2 * result.std(name)
        )


def test_trk_on_the_ten_galaxies_against_quadrature():
    data = ten_galaxies()
    runs = [sample(Linear1D(), data, seed=seed) for seed in range(1, 7)]
    result = SimpleNamespace(
        samples=vstack([r.samples for r in runs]), ess=sum(r.ess for r in runs)
    )
    scale, centre = runs[0].scale, data["x"].mean()
    # Nodes crowd where the posterior is, and still reach its far tails.
    stretch = [np.linspace(-4.2, 4.2, 45), np.linspace(-4, 4, 31), *[np.linspace(0, 4.2, 36)] * 2]
    axes = [
        start + width * np.sinh(t)
        for start, width, t in zip((4, 10.3, 0, 0), (0.35, 0.07, 0.02, 0.08), stretch)
    ]
    slope, height, slop_x, slop_y = (axis[..., None] for axis in np.ix_(*axes))
    cost = line_cost(data, slope, height - slope * centre, slop_x, slop_y, scale)
    density = np.exp((cost.min() - cost) / 2) * (1 + (scale * slope[..., 0]) ** 2) ** -1.5
    for t in np.ix_(*stretch):
        density = density * np.cosh(t)
    for i, (name, start, width) in {
        0: ("slope", 4, 0.35),
        2: ("slop_x", 0, 0.02),
        3: ("slop_y", 0, 0.08),
    }.items():
        marginal = np.trapezoid(np.trapezoid(np.trapezoid(np.moveaxis(density, i, 0))))
        check_quantiles(result, name, start + width * np.sinh(quantiles_of(stretch[i], marginal)))


def test_all_galaxies():
    slopes = sample(Linear1D(), all_galaxies()).samples["slope"]
    assert_allclose(np.percentile(slopes, [16, 50, 84]), [3.65, 3.75, 3.84], atol=0.01)


@custom_model
def banana(x, a=0.0, b=0.0):
    return np.where(x < 0.5, a, (b - a**2) / 0.2)


@pytest.mark.parametrize("seed", [1, 2])
def test_banana(seed):
    # a is a unit Gaussian, and b is a**2 with a little noise.
    data = {"x": [0, 1], "y": [0, 0], "y_err": 1}
    result = sample(banana(0.5, 0.5), data, slop="none", seed=seed)
    check_quantiles(result, "a", stats.norm.ppf(LEVELS))
    a, noise = np.random.default_rng(0).normal(size=(2, 2_000_000))
    check_quantiles(result, "b", np.quantile(a**2 + 0.2 * noise, LEVELS))


def test_emcee_takes_over_from_a_poor_proposal(monkeypatch):
    monkeypatch.setattr("astropy_trk.sampling.chains._POOR_EFFICIENCY", 1.0)
    result = sample(banana(0.5, 0.5), {"x": [0, 1], "y": [0, 0], "y_err": 1}, slop="none", ess=4000)
    check_quantiles(result, "a", stats.norm.ppf(LEVELS))


@custom_model
def ridge(x, a=0.0, b=1.0):
    return np.where(x < 0.5, (a - b - 3 * np.log(b)) / 0.3, np.log(b))


def test_a_long_ridge_is_sampled_up_to_its_bound():
    # The first point ties a to b, and the second makes b log-normal.
    model, data = ridge(bounds={"b": (0.01, 10)}), {"x": [0, 1], "y": [0, 0], "y_err": 1}
    logs = stats.truncnorm.ppf(LEVELS, np.log(0.01) - 1, np.log(10) - 1, 1)
    check_quantiles(sample(model, data, slop="none"), "b", np.exp(logs))


@pytest.mark.parametrize("slop", ["none", "y"])
def test_a_straight_ridge_fills_its_range(slop):
    model = Linear1D() + Const1D(bounds={"amplitude": (-20, 20)})
    result = sample(model, {**simulate_line(3, size=20), "x_err": None}, slop=slop)
    check_quantiles(result, "amplitude_1", 40 * LEVELS - 20)


@custom_model
def mirrored(x, a=1.0, b=0.0):
    return a**2 * x + b


def test_two_equal_modes():
    data = {**simulate_line(3, slop=(0, 0), errors=(0, 0.2)), "x_err": None}
    result = sample(mirrored(bounds={"a": (-5, 5)}), data, slop="none")
    a = np.asarray(result.samples["a"])
    assert (a > 0).mean() == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(result.ess))
    assert a[a < 0].std() == pytest.approx(a[a > 0].std(), rel=0.05)
    assert "2 peaks" in " ".join(repr(result).split())


def test_unequal_modes_get_their_shares():
    x = np.linspace(0, 10, 101)
    y = Gaussian1D(1, 2.5, 0.2)(x) + Gaussian1D(0.96, 7.5, 0.2)(x)
    model = Gaussian1D(
        1, 2.4, 0.2, fixed={"amplitude": True, "stddev": True}, bounds={"mean": (0, 10)}
    )
    result = sample(model, {"x": x, "y": y, "y_err": 0.3}, slop="none")
    means = np.linspace(0, 10, 4001)
    chi2 = (((y - Gaussian1D.evaluate(x, 1, means[:, None], 0.2)) / 0.3) ** 2).sum(axis=1)
    check_quantiles(result, "mean", quantiles_of(means, np.exp((chi2.min() - chi2) / 2)))


def test_default_prior_of_a_line_is_uniform_in_angle():
    # Errors so large that the prior matters. With y centred, the offset integrates out.
    x, y = np.array([-1.0, 0.0, 1.0]), np.array([-1.0, 0.0, 1.0])
    result = sample(Linear1D(), {"x": x, "y": y, "y_err": 3.0}, slop="none")
    slopes = np.linspace(-15, 17, 2001)
    density = stats.norm.pdf(slopes, 1, 3 / np.sqrt(2)) * (1 + slopes**2) ** -1.5
    check_quantiles(result, "slope", quantiles_of(slopes, density))


def test_a_plane_has_the_same_posterior_whichever_axis_is_the_output():
    random = np.random.default_rng(4)
    x, y = random.normal(size=(2, 12))
    x, y, z = np.array([x, y, x + 2 * y]) + random.normal(0, 0.3, (3, 12))
    errors = {"x_err": 0.1, "y_err": 0.1, "z_err": 0.1}
    one = sample(Planar2D(), {"x": x, "y": y, "z": z, **errors}, statistic="r01")
    other = sample(Planar2D(), {"x": x, "y": z, "z": y, **errors}, statistic="r01", ess=200_000)
    check_quantiles(one, "slope_y", np.quantile(1 / other.samples["slope_y"], LEVELS))


def test_effective_sample_size_is_honest():
    runs = [sample(Linear1D(), ten_galaxies(), seed=seed, ess=1000) for seed in range(30)]
    ratios = []
    for name in ("slope", "slop_x", "slop_y"):
        means = [run.samples[name].mean() for run in runs]
        claimed = np.mean([run.samples[name].var() / run.ess for run in runs])
        ratios.append(np.std(means, ddof=1) / np.sqrt(claimed))
    # 30 seeds measure a spread to 13%, and the claim is that of the worst parameter.
    assert 0.7 < max(ratios) < 1.3


def test_joint_prior_that_cuts_off_the_peak():
    data = {**simulate_line(3, slop=(0, 0), errors=(0, 0.2)), "x_err": None}
    (slope, _), covariance = np.polyfit(
        data["x"], data["y"], 1, w=1 / data["y_err"], cov="unscaled"
    )
    width = np.sqrt(covariance[0, 0])

    def prior(p):
        return np.where(p["slope"] < slope - width, 0.0, -np.inf)

    result = sample(Linear1D(), data, slop="none", priors=prior)
    check_quantiles(result, "slope", stats.truncnorm.ppf(LEVELS, -np.inf, -1, slope, width))
