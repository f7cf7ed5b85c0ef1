"""Which method the default takes, and what the integral must get right."""

import astropy.units as u
import numpy as np
import pytest
from astropy.modeling import custom_model
from astropy.modeling import models as m
from catalogues import all_galaxies, extinction, jla_supernovae, planck_clusters, ten_galaxies
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from astropy_trk import BayesianSampler, MaxLikelihoodFitter, TRKFitter, bootstrap, compare
from astropy_trk.models import SmoothlyBrokenLinear1D
from astropy_trk.plotting import plot_corner


def fit(model, data, kind=TRKFitter, **options):
    fitter = kind(**options)
    fitter(model, **data)
    return fitter.result


def measure(curve, true_x, errors, slop, seed=0):
    random = np.random.default_rng(seed)
    x_err, y_err = np.c_[list(errors)] * random.uniform(0.6, 1.4, (2, len(true_x)))
    return {
        "x": random.normal(true_x, np.hypot(x_err, slop[0])),
        "y": random.normal(curve(true_x), np.hypot(y_err, slop[1])),
        "x_err": x_err,
        "y_err": y_err,
    }


def shifts(found, model):
    """Return how far some values lie from a fitted model's, in its standard deviations."""
    return np.abs(found - model.parameters) / model.stds.stds


TRUE_X = np.random.default_rng(100).normal(size=120)
PARABOLA = m.Polynomial1D(2, c0=1, c1=0.5, c2=0.3)
CURVED = measure(PARABOLA, TRUE_X, (0.1, 0.2), (0.15, 0.3))
STRAIGHT = measure(m.Linear1D(2, 1), TRUE_X, (0.1, 0.2), (0.15, 0.3))
# The formula gives half of this scatter to x, and so makes the line far too steep.
TREND = measure(m.Linear1D(0.1, 0), np.linspace(0, 10, 200), (0.01, 0.2), (0, 0.46))


def on_a_plane(**more):
    other = np.random.default_rng(101).normal(size=120)
    data = {"x": STRAIGHT["x"], "y": other, "z": STRAIGHT["y"] - other}
    return data | (more or {"x_err": 0.1, "y_err": 0.05, "z_err": 0.2})


METHODS = {
    "a stated scale": (PARABOLA, CURVED, {"scale": 0.6}, "tangent"),
    "York's line": (m.Linear1D(), STRAIGHT | {"xy_corr": 0.5}, {"slop": "none"}, "tangent"),
    "a line": (m.Linear1D(), STRAIGHT, {}, "tangent"),
    "a straight polynomial": (m.Polynomial1D(1), STRAIGHT, {}, "tangent"),
    "a plane": (m.Planar2D(), on_a_plane(), {}, "tangent"),
    "a line that the formula gets wrong": (m.Linear1D(), TREND, {}, "integral"),
    "a correlated line": (m.Linear1D(), STRAIGHT | {"xy_corr": 0.5}, {}, "integral"),
    "a correlated plane": (m.Planar2D(), on_a_plane(cov=0.005 * (1 + np.eye(3))), {}, "integral"),
    "a curve": (PARABOLA, CURVED, {}, "integral"),
    "a curve with no slop": (PARABOLA, CURVED, {"slop": "none"}, "integral"),
    "a surface": (m.Polynomial2D(2), on_a_plane(), {}, "integral"),
}


@pytest.mark.parametrize("case", METHODS)
def test_the_default_is_the_method_that_it_names(case):
    model, data, options, method = METHODS[case]
    result, named = fit(model, data, **options), fit(model, data, method=method, **options)
    assert result.method == result.summary["method"][0] == named.method == method
    assert method in str(result).splitlines()[0].lower()
    assert shifts(result.model.parameters, named.model).max() < 0.01
    assert method == "tangent" or result.scale is None


@pytest.mark.parametrize("kind", [TRKFitter, MaxLikelihoodFitter])
@pytest.mark.parametrize("method", ["tangent", "integral"])
def test_a_stated_method_is_used_on_lines_and_curves(kind, method):
    for model, data in ((m.Linear1D(), STRAIGHT), (m.Linear1D(), TREND), (PARABOLA, CURVED)):
        result = fit(model, data, kind, method=method)
        assert result.method == method
        assert (result.scale is None) == (method == "integral")


@pytest.mark.parametrize("method", ["auto", "tangent", "integral"])
def test_with_exact_x_every_method_is_least_squares(method):
    x, y = TRUE_X, CURVED["y"]
    model = fit(PARABOLA, {"x": x, "y": y, "y_err": 0.2}, method=method).model
    assert shifts(np.polyfit(x, y, 2)[::-1], model).max() < 1e-3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "exact"}, ["method", "tangent", "integral"]),
        ({"method": "integral", "scale": 0.5}, ["method", "scale"]),
        ({"method": "integral", "statistic": "d05"}, ["method", "d05"]),
    ],
)
@pytest.mark.parametrize("kind", [MaxLikelihoodFitter, BayesianSampler])
def test_a_method_that_has_no_meaning_is_refused_by_name(kind, options, words):
    with pytest.raises(ValueError) as refusal:
        fit(m.Linear1D(), STRAIGHT, kind, **options)
    assert all(word in str(refusal.value) for word in words)


def test_slop_on_the_output_whatever_its_letter():
    for model, data, axis in ((PARABOLA, CURVED, "y"), (m.Planar2D(), on_a_plane(), "z")):
        result, by_letter = fit(model, data, slop="output"), fit(model, data, slop=axis)
        assert [name for name in result.parameters["name"] if "slop_" in name] == [f"slop_{axis}"]
        assert_allclose(result.parameters["value"], by_letter.parameters["value"], rtol=1e-10)


@pytest.mark.parametrize(("method", "used"), [("auto", "integral"), ("tangent", "tangent")])
def test_the_bootstrap_and_the_sampler_keep_the_method(method, used):
    best = fit(m.Linear1D(), TREND, method=method)
    sampled = fit(
        m.Linear1D(), TREND, BayesianSampler, method=method, ess=200, seed=1, progress=False
    )
    assert best.method == sampled.method == used
    # The two methods' slopes are some five standard deviations apart.
    assert (abs(best["slope"] - 0.1) < 3 * best.std("slope")) == (used == "integral")
    for slopes in (bootstrap(best, 20, seed=0)["slope"], sampled.samples["slope"]):
        assert np.median(slopes) == pytest.approx(best["slope"], abs=best.std("slope"))


@pytest.mark.parametrize("statistic", ["trk", "population"])
def test_the_population_is_in_the_tables_only_when_it_was_asked_for(statistic):
    data = STRAIGHT | {"xy_corr": 0.5}
    result = fit(
        m.Linear1D(), data, BayesianSampler, statistic=statistic, ess=200, seed=1, progress=False
    )
    assert result["population_mean_1"] == pytest.approx(TRUE_X.mean(), abs=3 / np.sqrt(120))
    for names in (result.parameters["name"], result.summary.colnames, result.samples.colnames):
        assert ("population_mean_1" in list(names)) == (statistic == "population")
    labels = [ax.get_xlabel() for ax in plot_corner(result, fig=Figure()).axes]
    assert "slope" in labels and "population_" not in str(result) + " ".join(labels)


def test_exchanging_x_and_y_inverts_a_monotonic_curve():
    true_x = np.random.default_rng(1).uniform(1, 3, 150)
    data = measure(m.Exponential1D(2, 1.5), true_x, (0.04, 0.15), (0.07, 0.25))
    swapped = {name.translate(str.maketrans("xy", "yx")): value for name, value in data.items()}
    one, other = fit(m.Exponential1D(2.2, 1.4), data), fit(m.Logarithmic1D(1.4, 2.2), swapped)
    # Only the population's shape, which is fitted along x, can tell the axes apart.
    assert shifts(other.model.parameters[::-1], one.model).max() < 0.3


@pytest.mark.parametrize(("x_factor", "y_factor"), [(1e3, 1e-2), (1e-9, 1e30)])
def test_units_and_the_order_of_rows_change_nothing(x_factor, y_factor):
    order, factors = (
        np.random.default_rng(0).permutation(120),
        {"x": x_factor * u.s, "y": y_factor * u.m},
    )
    plain = fit(PARABOLA, CURVED)
    moved = fit(m.Polynomial1D(2), {k: v[order] * factors[k[0]] for k, v in CURVED.items()})
    sizes = {f"c{n}": factors["y"] / factors["x"] ** n for n in range(3)}
    for name, size in (sizes | {"slop_x": factors["x"], "slop_y": factors["y"]}).items():
        assert float(moved[name] / size) == pytest.approx(plain[name], abs=1e-3 * plain.std(name))
        assert float(moved.std(name) / size) == pytest.approx(plain.std(name), rel=1e-3)


@pytest.mark.parametrize("slop", ["auto", "y", "none"])
def test_a_dozen_points_with_small_x_errors_give_least_squares(slop):
    worst = []
    for seed in range(10):
        random = np.random.default_rng(seed)
        true_x = random.uniform(-2, 2, 12)
        x, y = random.normal(true_x, 0.002), random.normal(PARABOLA(true_x), 0.2)
        expected, covariance = np.polyfit(x, y, 2, w=np.full(12, 1 / 0.2), cov="unscaled")
        # The textbook's sigma allows for scatter beyond the error bars.
        covariance *= max(np.sum(((np.polyval(expected, x) - y) / 0.2) ** 2) / 9, 1)
        result = fit(PARABOLA, {"x": x, "y": y, "x_err": 0.002, "y_err": 0.2}, slop=slop)
        moves = (result.model.parameters[::-1] - expected) / np.sqrt(covariance.diagonal())
        worst.append(np.abs(moves).max())
    # Slop that a chance excess of scatter puts on x changes the rows' weights a little.
    assert np.median(worst) < 0.1 and max(worst) < (0.5 if slop == "auto" else 0.05)


@pytest.mark.parametrize(
    ("load", "published"),
    [
        (ten_galaxies, [3.992545, 1.595358, 0.025729, 0.097041]),
        (all_galaxies, [3.745193, 2.206804, 0.026952, 0.101781]),
        (lambda: extinction("c1c2"), [-3.151814, 2.324610, 0.059423, 0.171239]),
    ],
    ids=["ten galaxies", "118 galaxies", "weighted c1"],
)
def test_published_lines_keep_the_formulas_values(load, published):
    result = fit(m.Linear1D(), load())
    assert result.method == "tangent"
    assert_allclose(result.parameters["value"], published, rtol=0, atol=1e-6)


def test_the_unweighted_bump_heights_fit_without_a_warning():
    model = SmoothlyBrokenLinear1D(x_break=0.3, y_break=4, slope_1=5, slope_2=-2)
    model.width.tied = lambda line: 1 / (line.slope_1 - line.slope_2)
    result = fit(model, extinction("bhc2", weighted=False))
    assert result.converged and result.method == "integral" and not result.warnings
    # From a separate implementation, whose population has another shape.
    assert result["slope_1"] == pytest.approx(8.2, abs=1.8)
    assert result["slope_2"] == pytest.approx(-2.25, abs=0.23)


def test_planck_clusters():
    data = planck_clusters()
    result = fit(m.Linear1D(), data, MaxLikelihoodFitter, statistic="population", n_gaussians=1)
    assert len(data["x"]) == 293
    height = np.exp(result["intercept"])
    found = [result["slope"], result.std("slope"), height, height * result.std("intercept")]
    assert_allclose([*found, result["slop_y"]], [0.695, 0.057, 0.840, 0.022, 0.273], atol=1e-3)


@custom_model
def standard_candle(
    z, massive, stretch, colour, matter=0.3, zero=24.0, step=0.0, alpha=0.1, beta=3.0
):
    """Peak magnitudes in a flat universe with a cosmological constant."""
    nodes, weights = np.polynomial.legendre.leggauss(8)
    distance = sum(
        z * weight / 2 / np.sqrt(matter * (1 + z * (node + 1) / 2) ** 3 + 1 - matter)
        for node, weight in zip(nodes, weights)
    )
    modulus = 5 * np.log10((1 + z) * distance)
    return modulus + zero + step * massive - alpha * stretch + beta * colour


JLA_ERRORS = {"matter": 0.0182, "alpha": 0.0064, "beta": 0.077}


def test_jla_supernovae_by_chi2():
    result = fit(standard_candle(), jla_supernovae(), MaxLikelihoodFitter, statistic="chi2")
    for (name, error), value in zip(JLA_ERRORS.items(), [0.2867, 0.1400, 3.142]):
        assert result[name] == pytest.approx(value, abs=0.05 * error)
        assert result.std(name) == pytest.approx(error, rel=0.03)


def test_jla_supernovae_with_a_gaussian_population():
    options = {"statistic": "population", "slop": "none", "n_gaussians": 1}
    result = fit(standard_candle(), jla_supernovae(), MaxLikelihoodFitter, **options)
    # The reference takes stretch and colour to be independent, and either to be so of redshift.
    # Their slight correlation with each other moves alpha by half a sigma.
    for (name, error), value in zip(JLA_ERRORS.items(), [0.322, 0.1379, 3.113]):
        assert result[name] == pytest.approx(value, abs=(0.6 if name == "alpha" else 0.3) * error)


@pytest.mark.filterwarnings("ignore::astropy_trk.FitWarning")
@pytest.mark.parametrize("slop", [(0.5, 0), (0, 0.5), (0.35, 0.35)], ids=["x", "y", "both"])
def test_a_line_beats_a_broken_line_whichever_axis_has_the_scatter(slop):
    true_x = np.random.default_rng(3).uniform(-2, 2, 500)
    data = measure(m.Linear1D(1, 0), true_x, (0.1, 0.1), slop)
    # With no bend in the data the break is left open, which is worth a warning.
    broken = SmoothlyBrokenLinear1D(
        0, 0, 0.8, 1.3, 0.1, fixed={"width": True}, bounds={"x_break": (-1.5, 1.5)}
    )
    table = compare({"line": fit(m.Linear1D(), data), "broken": fit(broken, data)})
    assert table["ranked_by"].tolist() == ["integral"] * 2
    assert table["rank"].tolist() == [1, 2]
