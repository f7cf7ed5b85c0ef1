"""Each feature, and all together, against the slow likelihood and in each fitter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from slow_awkward import (
    RELATIONS,
    censor,
    distance_to_slow_optimum,
    fit,
    fitted_values,
    minus2lnl,
    simulate,
)

from astropy_trk import BayesianSampler, Chi2GridFitter, FitWarning, TRKFitter


def with_factors(data):
    steps = np.where(data["x"] > 3.5, 1.5, 0.8)
    return data | {"slop_x_factor": 1 / steps, "slop_y_factor": steps}


def with_outliers(data):
    return data | {"y": data["y"] + 3.0 * (np.arange(len(data["y"])) % 15 == 1)}


# Each maps the keywords of `simulate` to the fitter's options and its data.
FEATURES = {
    "correlated": lambda **k: ({}, simulate(corr=0.8, **k)),
    "lopsided y": lambda **k: ({}, simulate(y_ratio=3, **k)),
    "lopsided both": lambda **k: ({}, simulate(x_ratio=3, y_ratio=1 / 3, **k)),
    "y upper": lambda **k: ({}, censor(simulate(**k))),
    "y lower": lambda **k: ({}, censor(simulate(**k), "y", "lower")),
    "x upper": lambda **k: ({}, censor(simulate(**k), "x")),
    "x lower": lambda **k: ({}, censor(simulate(**k), "x", "lower")),
    "tails": lambda **k: ({"tails": 4}, with_outliers(simulate(**k))),
    "fitted tails": lambda **k: ({"tails": "fit"}, with_outliers(simulate(**k))),
    "factors": lambda **k: ({}, with_factors(simulate(**k))),
    "together": lambda **k: (
        {"tails": 5},
        censor(with_factors(with_outliers(simulate(y_ratio=2, corr=0.4, **k))), fraction=0.15),
    ),
}


@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize("feature", FEATURES)
def test_trk_finds_the_slow_likelihoods_optimum(feature, relation):
    options, data = FEATURES[feature](relation=relation, size=45)
    result = fit(relation, data, **options)
    assert result.converged
    assert distance_to_slow_optimum(result, relation, data) < 0.02
    slow = minus2lnl(relation, fitted_values(result), data, "trk", result.scale)
    # Only with two lopsided bars is the density approximate.
    assert result.minus2lnl == pytest.approx(slow, abs=0.1 if "both" in feature else 0.005)


@pytest.mark.parametrize("statistic", ["chi2", "d05", "r01"])
@pytest.mark.parametrize("feature", FEATURES)
def test_the_other_statistics_find_it_too(feature, statistic):
    slop = (0, 0) if statistic == "chi2" else (0.12, 0.3)
    options, data = FEATURES[feature](size=45, slop=slop, seed=1)
    for axis in {"chi2": "xy", "d05": "x", "r01": ""}[statistic]:
        data.pop(f"slop_{axis}_factor", None)
    result = fit("line", data, statistic, **options)
    assert distance_to_slow_optimum(result, "line", data) < 0.02


@pytest.mark.parametrize("feature", FEATURES)
def test_the_scales_solve_their_equations(feature):
    options, data = FEATURES[feature](size=45)
    result = fit("line", data, **options)
    a, middle, b = result.extremes
    for row, absent, step in ((a, "slop_x", 0.02), (b, "slop_y", 0.04)):
        values = {name: row[name] for name in fitted_values(result)}
        assert values[absent] == 0

        def pull(scale, values=values, absent=absent, step=step):
            # Richardson's rule takes the difference in the variance to zero.
            wide, narrow, none = (
                minus2lnl("line", values | {absent: step * k}, data, "trk", scale)
                for k in (2**0.5, 1, 0)
            )
            return 4 * narrow - wide - 3 * none

        assert pull(0.98 * row["trk_scale"]) * pull(1.02 * row["trk_scale"]) < 0
    angles = np.arctan(result.scale * np.array([row["slope"] for row in (a, middle, b)]))
    assert angles[1] - angles[0] == pytest.approx(angles[2] - angles[1], rel=0.01)


def swapped(data):
    """Return the same data with x called y, and y called x."""
    swap = str.maketrans("xy", "yx")
    return {name if name == "xy_corr" else name.translate(swap): v for name, v in data.items()}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("feature", FEATURES)
def test_swapping_the_axes_inverts_the_line(feature, sign):
    options, data = FEATURES[feature](relation="line" if sign > 0 else "curve", size=45)
    one, other = (fit("line", given, **options) for given in (data, swapped(data)))
    assert np.sign(one["slope"]) == sign
    assert other["slope"] == pytest.approx(1 / one["slope"], rel=1e-4)
    assert other["intercept"] == pytest.approx(-one["intercept"] / one["slope"], abs=1e-3)
    assert other.scale == pytest.approx(1 / one.scale, rel=2e-3)
    assert_allclose([other["slop_y"], other["slop_x"]], [one["slop_x"], one["slop_y"]], rtol=3e-3)


def with_far_limit(data, axis, value, kind):
    data = {name: np.append(column, column[0]) for name, column in data.items()}
    data[axis][-1] = value
    return data | {f"{axis}_{kind}_limit": np.arange(len(data["x"])) == len(data["x"]) - 1}


LIMITING = {
    "no correlation": lambda d: ({}, d | {"xy_corr": 1e-9}),
    "equal bars": lambda d: ({}, d | {n: (d[n], d[n] * (1 + 1e-9)) for n in ("x_err", "y_err")}),
    "far y limit": lambda d: ({}, with_far_limit(d, "y", 100.0, "upper")),
    "far x limit": lambda d: ({}, with_far_limit(d, "x", -50.0, "lower")),
    "large nu": lambda d: ({"tails": 1e7}, d),
    "unit factors": lambda d: ({}, d | {"slop_x_factor": 1.0, "slop_y_factor": 1 + 1e-9}),
}


@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize("case", LIMITING)
def test_each_feature_reduces_to_the_plain_fit(case, relation):
    plain = simulate(relation, size=40)
    options, data = LIMITING[case](plain)
    expected, result = fit(relation, plain), fit(relation, data, **options)
    for name in expected.covariance.param_names:
        assert result[name] == pytest.approx(expected[name], abs=0.01 * expected.std(name))
        assert result.std(name) == pytest.approx(expected.std(name), rel=0.01)
    assert result.scale == pytest.approx(expected.scale, rel=0.005)
    assert result.chi2 == pytest.approx(expected.chi2, rel=1e-3)
    assert result.dof == expected.dof


def without_slop(relation):
    """Return a few points with lopsided, correlated errors, and limits on both axes."""
    data = simulate(relation, 12, slop=(0, 0), x_ratio=2, y_ratio=0.5, corr=0.2)
    return data | {"y_upper_limit": np.arange(12) == 3, "x_lower_limit": np.arange(12) == 5}


@pytest.mark.parametrize("feature", ["correlated", "lopsided both", "y upper", "x lower", None])
def test_the_grid_holds_the_slow_likelihood(feature):
    data = FEATURES[feature](size=12, slop=(0, 0))[1] if feature else without_slop("line")
    best = fit("line", data, "chi2")
    axes = {n: best[n] + best.std(n) * np.linspace(-6, 6, 61) for n in ("slope", "intercept")}
    fitter = Chi2GridFitter(grid=axes, refine=False)
    fitter(RELATIONS["line"][0], **data)
    for i, j in ((30, 30), (22, 39), (37, 25)):
        values = {"slope": axes["slope"][i], "intercept": axes["intercept"][j]}
        slow = minus2lnl("line", values, data, "chi2")
        assert fitter.result.chi2_grid[i, j] == pytest.approx(slow, abs=0.005)


def test_the_grid_takes_slop_with_factors_on_a_curve():
    data = with_factors(censor(simulate("curve", 20, slop=(0, 0.4), y_ratio=2)))
    del data["slop_x_factor"]
    best = fit("curve", data, "d05")
    names = ("amplitude", "alpha", "slop_y")
    axes = {name: best[name] + best.std(name) * np.linspace(-2, 2, 9) for name in names}
    fitter = Chi2GridFitter(grid=axes, refine=False)
    with pytest.warns(FitWarning, match="edge"):
        fitter(RELATIONS["curve"][0], **data)
    cells = [(4, 4, 4), (2, 3, 7)]
    slow = [
        minus2lnl("curve", {n: axes[n][i] for n, i in zip(names, cell)}, data, "d05")
        for cell in cells
    ]
    posterior = [fitter.result.posterior[cell] for cell in cells]
    assert 2 * np.log(posterior[0] / posterior[1]) == pytest.approx(slow[1] - slow[0], abs=0.005)


@pytest.mark.parametrize("feature", ["correlated", "lopsided y", "x upper", "tails", "factors"])
def test_the_samplers_posterior_surrounds_the_best_fit(feature):
    options, data = FEATURES[feature](size=150)
    best, sampler = (
        TRKFitter(**options),
        BayesianSampler(ess=600, seed=0, progress=False, **options),
    )
    for fitter in (best, sampler):
        fitter(RELATIONS["line"][0], **data)
    for name in ("slope", "intercept"):
        samples, std = sampler.result.samples[name], best.result.std(name)
        assert sampler.result[name] == pytest.approx(best.result[name], abs=1e-3 * std)
        assert np.median(samples) == pytest.approx(best.result[name], abs=0.3 * std)
        assert samples.std() == pytest.approx(std, rel=0.15)


def test_the_sampler_follows_the_slow_posterior_with_features_together_on_a_curve():
    data = without_slop("curve")
    data["x_err"] = data["x_err"].mean(axis=0)
    sampler = BayesianSampler("chi2", tails=5, ess=1000, seed=0, progress=False)
    sampler(RELATIONS["curve"][0], **data)
    samples = np.array([sampler.result.samples[name] for name in ("amplitude", "alpha")])
    steps = np.reshape(np.meshgrid(*[np.linspace(-5, 5, 11)] * 2), (2, -1))
    cells = samples.mean(axis=1, keepdims=True) + np.linalg.cholesky(np.cov(samples)) @ steps
    slow = [
        minus2lnl("curve", {"amplitude": amplitude, "alpha": alpha, "tails": 5}, data, "chi2")
        for amplitude, alpha in cells.T
    ]
    weights = special.softmax(-np.array(slow) / 2)
    assert_allclose(steps @ weights, 0, atol=0.12)
    assert_allclose(np.sqrt(steps**2 @ weights), 1, atol=0.1)
