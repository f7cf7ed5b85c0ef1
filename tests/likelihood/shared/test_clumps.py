"""Labels whose inputs lie together, against the joint Gaussian and against a known truth."""

import numpy as np
import pytest
from astropy.modeling.models import Linear1D, Polynomial1D
from scipy import stats
from shared_cases import assert_same, fit

from astropy_trk import MaxLikelihoodFitter, TRKFitter
from astropy_trk.likelihood.shared.clumps import _centre_priors

LINE = Linear1D(2, 1)


def hosts(centres, width, dx=0.2, x_err=0.2, model=LINE, sizes=(2, 7, 1, 3)):
    """Return rows that scatter by ``width`` about their hosts' centres, and share a shift."""
    random = np.random.default_rng(3)
    host = np.arange(len(centres)).repeat(np.resize(sizes, len(centres)))
    true, number = random.normal(centres[host], width), random.normal(size=len(centres))[host]
    return {
        "x": random.normal(true + dx * number, x_err),
        "y": random.normal(model(true) + 0.8 * number, np.hypot(0.2, 0.3)),
        "x_err": x_err or None,
        "y_err": 0.2,
        "systematics": {"distance": {"x": dx, "y": 0.8, "per": host}},
    }


def gaussian(count):
    return np.random.default_rng(5).normal(size=count)


def three_clumps(count):
    return np.resize([-1.8, 0, 1.5], count) + 0.25 * gaussian(count)


def test_a_line_has_the_joint_gaussians_likelihood():
    data = hosts(gaussian(16), 0.3)
    result = fit(data, TRKFitter(slop="y"))
    likelihood, params = result.fit.solution.likelihood, result.fit.solution.params
    clumps, scaling = likelihood.problem.clumps, likelihood.problem.start.scaling
    host, count = data["systematics"]["distance"]["per"], len(data["x"])
    # The one Gaussian of the hosts' centres, from any host's prior.
    width, tilt = scaling.unit[0] * clumps.loadings.local[1, 0, 1], clumps.prior[0, 1]
    mean = result["population_mean_1"] + scaling.unit[0] * clumps.centres[0, 0] + width * tilt
    same, own, along = host[:, None] == host, np.eye(count), np.array([1, result["slope"]])
    matrix = (
        np.kron(np.outer(along, along), width**2 * same + result["population_width_1"] ** 2 * own)
        + np.kron(np.outer([0.2, 0.8], [0.2, 0.8]), same)
        + np.kron(np.diag([0.2**2, 0.2**2 + result["slop_y"] ** 2]), own)
    )
    misfit = np.r_[data["x"] - mean, data["y"] - result.model(mean)]
    expected = stats.multivariate_normal.logpdf(misfit, cov=matrix)
    assert likelihood.log_prob(params) == pytest.approx(expected, abs=1e-5)
    loadings = np.kron([[0.2], [0.8]], host[:, None] == np.arange(16))
    numbers = loadings.T @ np.linalg.solve(matrix, misfit)
    np.testing.assert_allclose(result.systematics["value"], numbers, atol=1e-5)


def test_each_centre_is_placed_as_the_true_population_would_place_it():
    random, grid = np.random.default_rng(0), np.linspace(-4, 4, 801)
    means = random.normal(three_clumps(3000), 0.25)
    found = _centre_priors(means, np.full(3000, 0.25**2))
    weights = stats.norm.pdf(grid, np.c_[[-1.8, 0, 1.5]], 0.25).sum(axis=0)
    weights = weights * stats.norm.pdf(means[:, None], grid, 0.25)
    assert np.std(found.centre - weights @ grid / weights.sum(axis=1)) < 0.02


def test_a_zero_point_in_x_only_widens_the_intercept():
    data = hosts(three_clumps(60), 0.3)
    fitter = MaxLikelihoodFitter("population", slop={"y": 0.3})
    plain = fit(data, fitter)
    result = fit(data, fitter, systematics=data["systematics"] | {"zero": {"x": 0.3}})
    widened = np.hypot(plain.std("intercept"), 0.3 * plain["slope"])
    assert result.std("intercept") == pytest.approx(widened, rel=0.01)


def test_a_zero_point_in_x_only_widens_the_intercept_under_a_matrix():
    data = hosts(three_clumps(60), 0.3, dx=0)
    host = data.pop("systematics")["distance"]["per"]
    data["y_cov"] = 0.8**2 * (host[:, None] == host)
    fitter = MaxLikelihoodFitter("population", slop={"y": 0.3})
    plain, result = fit(data, fitter), fit(data, fitter, systematics={"zero": {"x": 0.3}})
    assert result.fit.solution.problem.clumps
    widened = np.hypot(plain.std("intercept"), 0.3 * plain["slope"])
    assert result.std("intercept") == pytest.approx(widened, rel=0.01)


TRUTHS = {
    "only the shifts make clumps": lambda: hosts(np.zeros(1500), 1.0, dx=0.8),
    "a host has one x": lambda: hosts(gaussian(200), 0.0, x_err=0),
    "three clumps": lambda: hosts(three_clumps(1500), 0.3),
}


@pytest.mark.parametrize("name", TRUTHS)
def test_a_line_is_recovered(name):
    result = fit(TRUTHS[name](), TRKFitter(slop="y"))
    for parameter, truth in {"slope": 2, "intercept": 1, "slop_y": 0.3}.items():
        assert abs(result[parameter] - truth) < 3 * result.std(parameter), parameter


@pytest.mark.slow
def test_hosts_in_clumps_do_not_bend_a_curve():
    truth = Polynomial1D(2, c0=1, c1=0.5, c2=1)
    data = hosts(three_clumps(2000), 0.3, dx=0.1, model=truth)
    result = fit(data, TRKFitter(slop="y"), Polynomial1D(2))
    for name, value in zip(truth.param_names, truth.parameters):
        assert abs(result[name] - value) < 3 * result.std(name), name


SMALL = hosts(three_clumps(32), 0.3)
ROWS = np.arange(len(SMALL["y"]))
FEATURES = {
    "limits": {"y_upper_limit": ROWS % 7 == 0},
    "groups": {"groups": ROWS % 2, "separate": ["intercept"]},
    "selection": {"selection": {"y": (SMALL["y"].min() - 0.01, None)}},
    "weights": {"point_weights": np.linspace(0.5, 1.5, len(ROWS))},
}


@pytest.mark.parametrize("name", FEATURES)
def test_clumps_combine_with(name):
    result = fit(SMALL, TRKFitter(slop="y"), **FEATURES[name])
    assert result.converged and result.fit.solution.problem.clumps
    assert abs(result["slope"] - 2) < 3 * result.std("slope")
    assert np.isfinite(result.points["pull"]).all() and len(result.systematics) == 32
    result.simulate(1)


def test_hosts_with_one_unshifted_x_are_not_clumps():
    data = hosts(gaussian(40), 0.0, dx=0, x_err=0, sizes=(3,))
    result = fit(data, TRKFitter(slop="all"))
    assert not result.fit.solution.problem.clumps
    assert abs(result["slope"] - 2) < 3 * result.std("slope")


def test_a_masked_host_is_left_out():
    source = SMALL["systematics"]["distance"]
    kept = source["per"] != 1
    masked = fit(SMALL, y=np.ma.array(SMALL["y"], mask=~kept))
    rest = {"distance": source | {"per": source["per"][kept]}}
    assert_same(masked, fit(SMALL, x=SMALL["x"][kept], y=SMALL["y"][kept], systematics=rest))
