"""The population statistic, against direct integration and a known truth."""

import numpy as np
import pytest
from astropy.modeling.models import Exponential1D, Linear1D, Polynomial1D
from numpy.testing import assert_allclose
from scipy import special

from astropy_trk import BayesianSampler, MaxLikelihoodFitter
from astropy_trk.models import SmoothlyBrokenLinear1D

MODELS = {
    "line": Linear1D(2, 1),
    "parabola": Polynomial1D(2, c0=1, c1=1, c2=0.5),
    "exponential": Exponential1D(2, 2.5),
    "kink": SmoothlyBrokenLinear1D(0.3, 1, 2, -1, 0, fixed={"width": True}),
}


def simulate(model, size, seed=0, centres=(0,), x_err=0.5, corr=0.0, slop=0.5):
    random = np.random.default_rng(seed)
    true = random.normal(random.choice(centres, size), 1 if len(centres) == 1 else 0.4)
    x_err, y_err = np.array([[x_err], [0.2]]) * random.uniform(0.7, 1.3, (2, size))
    first, second, third = random.normal(size=(3, size))
    y = model(true) + y_err * (corr * first + np.sqrt(1 - corr**2) * second) + slop * third
    data = {"x": true + x_err * first, "y": y, "x_err": x_err, "y_err": y_err}
    return data | {"xy_corr": corr} if corr else data


def censor(data, axis, kind, fraction):
    values, sign = data[axis], 1 if kind == "upper" else -1
    threshold = sign * np.quantile(sign * values, fraction)
    limit = sign * values < sign * threshold
    for name in [name for name in data if "limit" in name]:
        limit &= ~data[name]
    return data | {axis: np.where(limit, threshold, values), f"{axis}_{kind}_limit": limit}


def fit(model, data, statistic="population", **options):
    fitter = MaxLikelihoodFitter(statistic, **options)
    fitter(model, **data)
    return fitter.result


def slow_minus2lnl(model, values, data):
    """Sum over a fine grid of true x. Like the package, drop ln(2 pi) for each measured value."""
    model, size = model.copy(), len(data["x"])
    model.parameters = [values[name] for name in model.param_names]
    step = 0.005
    true = step * (np.arange(-1400, 1400)[:, None] + 0.5)
    if "x_break" in values:
        true = true + values["x_break"]

    def gaussian(offset, width):
        return np.exp(-0.5 * (offset / width) ** 2) / width

    count = sum(name.startswith("population_mean") for name in values)
    fractions = [values[f"population_fraction_{n}"] for n in range(2, count + 1)]
    density = sum(
        fraction * gaussian(true - values[f"population_mean_{n}"], values[f"population_width_{n}"])
        for n, fraction in enumerate([1 - sum(fractions), *fractions], 1)
    )
    dx, dy, none = data["x"] - true, data["y"] - model(true), np.zeros(size)
    sx, sy = data["x_err"], np.hypot(data["y_err"], values["slop_y"] * data.get("slop_y_factor", 1))
    rho = data.get("xy_corr", 0.0) * data["y_err"] / sy
    x_side, y_side = (
        data.get(f"{axis}_upper_limit", none) * 1.0 - data.get(f"{axis}_lower_limit", none)
        for axis in "xy"
    )
    root = np.sqrt(1 - rho**2)
    y_given_x, x_given_y = (dy / sy - rho * dx / sx) / root, (dx / sx - rho * dy / sy) / root
    likelihood = gaussian(dx, sx) * gaussian(y_given_x, 1) / (sy * root)
    for side, known, other in (
        (y_side, gaussian(dx, sx), y_given_x),
        (x_side, gaussian(dy, sy), x_given_y),
    ):
        rows = side != 0
        likelihood[:, rows] = known[:, rows] * special.ndtr(side[rows] * other[:, rows])
    return -2 * np.log((likelihood * density).sum(axis=0) * step / np.sqrt(2 * np.pi)).sum()


def awkward(data):
    data = censor(censor(data, "y", "upper", 0.2), "x", "lower", 0.15)
    return data | {"slop_y_factor": np.where(np.arange(len(data["x"])) % 2, 0.8, 1.2)}


# The keywords of `simulate`, and what is then done to the data.
CASES = {
    "plain": ({}, dict),
    "small x errors": ({"x_err": 0.03}, dict),
    "correlated": ({"corr": -0.8}, dict),
    "y upper": ({}, lambda data: censor(data, "y", "upper", 0.3)),
    "y lower": ({"corr": 0.6}, lambda data: censor(data, "y", "lower", 0.3)),
    "x upper": ({"corr": 0.6}, lambda data: censor(data, "x", "upper", 0.2)),
    "two": ({"centres": (-1.5, 1.5), "x_err": 0.3, "corr": 0.5}, awkward),
    "three": ({"centres": (-2, 0, 2), "x_err": 0.15}, dict),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("case", CASES)
def test_the_fit_is_the_optimum_of_the_direct_integral(case, name):
    keywords, change = CASES[case]
    model, data = MODELS[name], change(simulate(MODELS[name], 60, **keywords))
    result = fit(model, data, n_gaussians=len(keywords.get("centres", [0])))
    values = {row["name"]: row["value"] for row in result.parameters}
    assert result.converged
    best = slow_minus2lnl(model, values, data)
    assert result.minus2lnl == pytest.approx(best, abs=1e-3 if name == "kink" else 1e-5)

    # Along each principal axis, the slow likelihood is level and has the reported curvature.
    names, root = result.covariance.param_names, np.linalg.cholesky(result.covariance)
    for axis in 0.02 * root.T:
        up, down = (
            slow_minus2lnl(
                model, values | {n: values[n] + s * d for n, d in zip(names, axis)}, data
            )
            for s in (1, -1)
        )
        assert abs(up - down) / 0.08 < 0.01
        # The curve's covariance allows for the degrees of freedom that it used. At a kink it is
        # the mean over a longer step than this.
        bend = (up + down - 2 * best) / 0.02**2 / 2
        assert 0.95 < bend < (1.1 if name == "kink" else 1.05) * result.fit.inflation


@pytest.mark.parametrize("name", ["line", "parabola"])
def test_exact_x_is_the_limit_of_small_errors(name):
    data = censor(censor(simulate(MODELS[name], 60, x_err=0), "x", "upper", 0.2), "y", "lower", 0.2)
    exact, small, mixed = (
        fit(MODELS[name], data | {"x_err": x_err}, n_gaussians=1)
        for x_err in (None, 1e-5, 1e-5 * (np.arange(60) % 2))
    )
    for result in (small, mixed):
        assert_allclose(result.parameters["value"], exact.parameters["value"], atol=1e-4)
        assert result.minus2lnl == pytest.approx(exact.minus2lnl, abs=1e-4)


@pytest.mark.parametrize("centres", [(0,), (-1.5, 1.5), (-2.5, 0, 2.5)])
def test_bic_counts_the_gaussians(centres):
    result = fit(Linear1D(), simulate(MODELS["line"], 600, centres=centres, x_err=0.2))
    means = [row["value"] for row in result.parameters if "mean" in row["name"]]
    assert_allclose(means, centres, atol=0.12)


def test_rows_with_a_limit_in_y_count_towards_the_distribution_of_x():
    data = simulate(MODELS["line"], 600, centres=(-1.5, 1.5), x_err=0.2)
    result = fit(Linear1D(), censor(data, "y", "upper", 0.55))
    means = [row["value"] for row in result.parameters if "mean" in row["name"]]
    assert_allclose(means, [-1.5, 1.5], atol=0.12)


def test_large_x_errors_flatten_d05_but_not_population():
    slopes = {"population": [], "d05": [], "censored": []}
    for seed in range(5):
        data = simulate(MODELS["line"], 10_000, seed, x_err=0.3)
        for statistic in ("population", "d05"):
            slopes[statistic].append(fit(Linear1D(), data, statistic)["slope"])
        slopes["censored"].append(fit(Linear1D(), censor(data, "y", "upper", 1 / 3))["slope"])
    assert_allclose(slopes["population"], 2, rtol=0.01)
    assert_allclose(slopes["censored"], 2, rtol=0.02)
    assert max(slopes["d05"]) < 0.96 * 2


def test_a_parabolas_curvature_is_recovered():
    result = fit(Polynomial1D(2), simulate(MODELS["parabola"], 10_000))
    assert result.std("c2") < 0.01
    for name, truth in (("c0", 1), ("c1", 1), ("c2", 0.5), ("slop_y", 0.5)):
        assert result[name] == pytest.approx(truth, abs=3 * result.std(name))


def test_the_intervals_cover_the_truth():
    covered = []
    for seed in range(1000):
        result = fit(Linear1D(), simulate(MODELS["line"], 200, seed, x_err=0.3), n_gaussians=1)
        truth = {"slope": 2, "intercept": 1, "slop_y": 0.5}
        covered.append([abs(result[name] - truth[name]) < result.std(name) for name in truth])
    assert_allclose(np.mean(covered, axis=0), 0.68, atol=0.05)


@pytest.mark.parametrize("name", ["line", "parabola"])
def test_the_sampler_agrees_with_the_optimiser(name):
    data = censor(simulate(MODELS[name], 200, x_err=0.1, corr=0.5), "y", "upper", 0.1)
    sampler = BayesianSampler("population", n_gaussians=1, ess=400, seed=0, progress=False)
    sampler(MODELS[name], **data)
    best = fit(MODELS[name], data, n_gaussians=1)
    for parameter in best.covariance.param_names:
        samples, std = sampler.result.samples[parameter], best.std(parameter)
        assert np.median(samples) == pytest.approx(best[parameter], abs=0.4 * std)
        assert samples.std() == pytest.approx(std, rel=0.15)
