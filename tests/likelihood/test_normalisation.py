"""Each likelihood is a density of the data in their own units, and simulates from it."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.modeling.models import Linear1D, Polynomial1D
from likelihood_cases import NU, SCALE, build, dataset, named, row_log_densities
from scipy import stats

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SLOPE, HEIGHT, SLOP, X_ERR, Y_ERR, ROWS = 7.0, 3.0, np.array([0.2, 1.5]), 0.3, 2.0, 30
MODELS = {"line": Linear1D(SLOPE, HEIGHT), "parabola": Polynomial1D(2, c0=3.0, c1=4.0, c2=1.0)}
X, NOISE = np.random.default_rng(0).normal(size=(2, ROWS))
DATA = {"x": X, "y": SLOPE * X + HEIGHT + 3 * NOISE, "x_err": X_ERR, "y_err": Y_ERR}
KINDS = ["trk", "chi2", "d05", "r01", "integral"]
AWKWARD = {
    "plain": ({}, {}),
    "correlated": ({"xy_corr": 0.6}, {}),
    "lopsided": ({"x_err": (0.2, 0.45), "y_err": (3.0, 1.2)}, {}),
    "asymmetric slop": ({}, {"slop": "asymmetric"}),
    "tails": ({}, {"tails": NU}),
    "factors": ({"slop_y_factor": 1.8}, {}),
    "lopsided and correlated": ({"y_err": (3.0, 1.2), "xy_corr": 0.5}, {}),
}


def columns(x, y, more):
    """Return rows that all have the same errors."""
    ones = np.ones(len(x))
    spread = {k: tuple(np.outer(v, ones)) if np.ndim(v) else v * ones for k, v in more.items()}
    return DATA | {"x": x, "y": y} | spread


def at(likelihood, x, y, more):
    return replace(likelihood, problem=likelihood.problem.with_data(dataset(columns(x, y, more))))


def stretched(count, reach):
    """Return nodes that crowd near zero, and their weights."""
    u, step = np.linspace(-1, 1, count, retstep=True)
    return np.sinh(reach * u), np.cosh(reach * u) * reach * step


def test_log_prob_on_a_line_is_scipys():
    residual, slops = DATA["y"] - SLOPE * X - HEIGHT, SLOP**2
    errors, normal = np.array([X_ERR, Y_ERR]) ** 2, np.array([SLOPE, 1.0]) ** 2

    def log_prob(kind):
        likelihood, params = build(MODELS["line"], DATA, kind, SLOP)
        return likelihood.log_prob(params)

    def gaussian(offsets, variance):
        return stats.norm(0, np.sqrt(variance)).logpdf(offsets).sum()

    assert log_prob("d05") == pytest.approx(gaussian(residual, errors @ normal + slops[1]))
    # Chi-squared: both errors, about the best true position.
    shifts = np.outer(errors * [SLOPE, 1], residual) / (errors @ normal)
    assert log_prob("chi2") == pytest.approx(sum(map(gaussian, shifts, errors)))
    # r01: the distance normal to the line. Its slop is in the unit of x, and its density in y's.
    cosine = (1 + (SCALE * SLOPE) ** 2) ** -0.5
    variance = errors @ normal * (SCALE * cosine) ** 2 + slops[1]
    assert log_prob("r01") == pytest.approx(gaussian(residual * cosine, variance / SCALE**2))
    # TRK: the distance from the tangent point, on those same axes.
    both = errors + slops
    length = np.hypot(*(both * [SLOPE, SCALE])) / (both @ normal)
    assert log_prob("trk") == pytest.approx(gaussian(residual * length, both @ normal * length**2))
    covariance = 1.2 * np.outer([1, SLOPE], [1, SLOPE]) + np.diag(both)
    joint = stats.multivariate_normal([0.1, 0.1 * SLOPE + HEIGHT], covariance)
    assert log_prob("integral") == pytest.approx(joint.logpdf(np.c_[X, DATA["y"]]).sum())


def test_limits_are_probabilities_and_tails_are_students():
    limit, width = np.arange(ROWS) % 4 == 0, np.sqrt((SLOPE * X_ERR) ** 2 + Y_ERR**2 + SLOP[1] ** 2)
    data = DATA | {"y_upper_limit": limit}
    likelihood, params = build(MODELS["line"], data, "d05", SLOP, tails=NU)
    t = stats.t(NU, SLOPE * X + HEIGHT, width)
    expected = np.where(limit, t.logcdf(DATA["y"]), t.logpdf(DATA["y"])).sum()
    assert likelihood.log_prob(params) == pytest.approx(expected)


@pytest.mark.parametrize("awkward", AWKWARD)
def test_d05_is_a_density_in_y_from_which_it_simulates(awkward):
    more, options = AWKWARD[awkward]
    likelihood, params = build(MODELS["line"], columns(X, DATA["y"], more), "d05", SLOP, **options)
    offsets, weights = (2 * part for part in stretched(1000, 6))
    grid = at(likelihood, 0 * offsets, HEIGHT + offsets, more)
    mass = np.exp(row_log_densities(grid, params)) * weights
    assert mass.sum() == pytest.approx(1, abs=1e-4)
    true = np.linspace(-1, 1, 20_000)
    x, y = draw(at(likelihood, true, true, more), params, true)
    cumulative = np.cumsum(mass) - mass / 2
    test = stats.kstest(y - SLOPE * x - HEIGHT, lambda r: np.interp(r, offsets, cumulative))
    assert test.pvalue > 1e-3


def draw(likelihood, params, true):
    centre, unit = scaling = likelihood.problem.start.scaling
    inputs = (true[None] - centre[0]) / unit[0]
    return scaling.restore(likelihood.simulate(params, inputs, np.random.default_rng(1)))


def joint_mass(likelihood, params, model, more, x, x_weights):
    offsets, weights = (5 * part for part in stretched(41, 4))
    y = model(np.clip(x, -3.5, 3.5))[:, None] + offsets
    x = np.broadcast_to(x[:, None], y.shape)
    logs = row_log_densities(at(likelihood, x.ravel(), y.ravel(), more), params)
    return x, y, np.exp(logs).reshape(y.shape) * np.outer(x_weights, weights)


def assert_drawn_from(drawn, model, x, y, mass):
    """Compare the means of bounded functions, which heavy tails cannot upset."""

    def features(x, y):
        u, v = np.tanh(x / 2), np.tanh((y - model(x)) / 6)
        return np.array([u, v, u * u, v * v, u * v, v**3])

    found = features(*drawn)
    gaps = found.mean(axis=1) - (features(x, y) * mass).sum(axis=(1, 2))
    assert np.abs(gaps / stats.sem(found, axis=1)).max() < 4


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("awkward", AWKWARD)
def test_the_integral_is_a_density_in_x_and_y_from_which_it_simulates(awkward, name):
    (more, options), model = AWKWARD[awkward], MODELS[name]
    likelihood, params = build(
        model, columns(X, model(X) + NOISE, more), "integral", SLOP, **options
    )
    nodes = (2 * part for part in stretched(41, 3 if awkward == "tails" else 1.9))
    x, y, mass = joint_mass(likelihood, params, model, more, *nodes)
    assert mass.sum() == pytest.approx(1, abs=3e-4)
    true = np.random.default_rng(2).normal(0.1, np.sqrt(1.2), 20_000)
    assert_drawn_from(draw(at(likelihood, true, true, more), params, true), model, x, y, mass)


@pytest.mark.parametrize("shape", ["mixture", "spline"])
def test_every_population_is_normalised(shape):
    likelihood, params = build(MODELS["line"], DATA, "integral", SLOP, shape)
    x, step = np.linspace(-6, 6, 49, retstep=True)
    mass = joint_mass(likelihood, params, MODELS["line"], {}, x, step + 0 * x)[2]
    assert mass.sum() == pytest.approx(1, abs=1e-4)


def test_a_cut_sample_is_normalised_within_its_range_and_drawn_there():
    model = MODELS["parabola"]
    likelihood, params = build(model, DATA, "integral", SLOP, "cut")
    nodes, step = np.linspace(-0.5, 1.5, 21, retstep=True)
    simpson = np.array([1, *[4, 2] * 9, 4, 1]) * step / 3
    x, y, mass = joint_mass(likelihood, params, model, {}, nodes, simpson)
    assert mass.sum() == pytest.approx(1, abs=1e-4)
    rows = np.linspace(-0.5, 1.5, 5000)
    drawn = draw(at(likelihood, rows, rows, {}), params, rows)
    assert drawn[0].min() >= -0.5 and drawn[0].max() <= 1.5
    assert_drawn_from(drawn, model, x, y, mass)


@pytest.mark.parametrize("kind", KINDS)
def test_a_change_of_units_is_a_jacobian(kind):
    limit, logs = np.arange(ROWS) % 4 == 0, []
    for a, b in ((1.0, 1.0), (0.3, 1700.0)):
        data = {"x": a * X, "y": b * DATA["y"], "x_err": a * X_ERR, "y_err": b * Y_ERR}
        options = {"scale": SCALE * a / b} if kind in ("trk", "r01") else {}
        model, widths = Linear1D(SLOPE * b / a, HEIGHT * b), SLOP * [a, a if kind == "r01" else b]
        likelihood, params = build(model, data | {"y_upper_limit": limit}, kind, widths, **options)
        if kind == "integral":
            params[likelihood.parameters["population"]] *= a
            assert named(likelihood, params)["population_mean_1"] == pytest.approx(0.1 * a)
        logs.append(likelihood.log_prob(params))
    # How many values of x, and of y, each is a density in.
    seen = (~limit).sum()
    counts = {"d05": (0, seen), "chi2": (seen, seen), "integral": (ROWS, seen)}
    counts |= {"trk": (seen, 0), "r01": (0, seen)}
    assert logs[0] - logs[1] == pytest.approx(np.log([a, b]) @ counts[kind])


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", KINDS)
def test_terms_sum_to_the_deviance(kind, name):
    data = DATA | {"point_weights": np.linspace(0.5, 2, ROWS), "y_upper_limit": X > 1}
    likelihood, params = build(MODELS[name], data, kind, SLOP)
    batch = np.array([params, 1.1 * params])
    totals = likelihood.terms(batch) @ likelihood.points.weights
    assert totals == pytest.approx(likelihood.deviance(batch))


def test_least_squares_shortcut_is_the_sum_of_its_terms():
    likelihood, params = build(MODELS["line"], DATA | {"x_err": None}, "chi2")
    assert likelihood.terms(params[None]).sum() == pytest.approx(likelihood.deviance(params[None]))
    expected = stats.norm(SLOPE * X + HEIGHT, Y_ERR).logpdf(DATA["y"]).sum()
    assert likelihood.log_prob(params) == pytest.approx(expected)
