"""The statistics other than TRK: reference values, a peer package, and what is refused."""

import numpy as np
import pytest
from astropy.modeling.models import Linear1D, Planar2D
from catalogues import all_galaxies, real_plane, ten_galaxies
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from astropy_trk import BayesianSampler, MaxLikelihoodFitter

REFERENCE = {
    "chi2": {"slope": 3.750022, "intercept": 2.190799},
    "d05": {"slope": 3.660773, "intercept": 2.383335, "slop_y": 0.122540},
    "r01": {"slope": 3.891659, "intercept": 1.897982, "slop_normal": 0.031121},
    "population": {"slope": 3.715507, "intercept": 2.266186, "slop_y": 0.122772},
}


def fit(statistic, data, model=None, **options):
    fitter = MaxLikelihoodFitter(statistic, **options)
    fitter(Linear1D() if model is None else model, **data)
    return fitter.result


@pytest.mark.parametrize("statistic", REFERENCE)
def test_reference_values(statistic):
    options = {"n_gaussians": 1} if statistic == "population" else {}
    result = fit(statistic, all_galaxies(), **options)
    for name, value in REFERENCE[statistic].items():
        assert result[name] == pytest.approx(value, abs=2e-6)


def test_least_squares_in_y_alone():
    result = fit("chi2", all_galaxies() | {"x_err": None})
    assert_allclose(result.model.parameters, [3.768523, 2.145276], atol=1e-6)
    assert result.chi2 == pytest.approx(324.539, abs=1e-3)


def test_with_exact_x_three_statistics_are_the_same_regression():
    data = ten_galaxies() | {"x_err": None}
    trk, *others = (fit(statistic, data) for statistic in ("trk", "d05", "population"))
    for result in others:
        for name in ("slope", "intercept", "slop_y"):
            assert result[name] == pytest.approx(trk[name], rel=1e-5)
            assert result.std(name) == pytest.approx(trk.std(name), rel=1e-3)


@pytest.mark.parametrize("statistic", REFERENCE)
def test_which_statistics_invert_and_which_ignore_units(statistic):
    data = ten_galaxies()
    swapped = {"x": data["y"], "y": data["x"], "x_err": data["y_err"], "y_err": data["x_err"]}
    shrunk = data | {"y": data["y"] / 100, "y_err": data["y_err"] / 100}
    slope, inverse, small = (fit(statistic, given)["slope"] for given in (data, swapped, shrunk))
    assert (abs(slope * inverse - 1) < 1e-6) == (statistic in ("chi2", "r01"))
    assert (abs(100 * small / slope - 1) < 1e-6) == (statistic != "r01")


def test_r01s_scale_undoes_a_change_of_unit():
    data = ten_galaxies()
    shrunk = data | {"y": data["y"] / 100, "y_err": data["y_err"] / 100}
    plain, scaled = fit("r01", data), fit("r01", shrunk, scale=100)
    assert 100 * scaled["slope"] == pytest.approx(plain["slope"], rel=1e-6)
    assert scaled["slop_normal"] == pytest.approx(plain["slop_normal"], rel=1e-5)


def scattered(n_axes, seed):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(n_axes - 1, 80))
    true = np.vstack([inputs, random.uniform(-3, 3, n_axes - 1) @ inputs + 0.7])
    roots = random.normal(0, 0.1, (80, n_axes, n_axes))
    errors = (roots @ random.normal(size=(80, n_axes, 1)))[..., 0].T
    return true + errors + random.normal(0, 0.2, true.shape), roots @ roots.transpose(0, 2, 1)


@pytest.mark.parametrize("case", [(2, 0), (2, 1), (2, 2), (3, 3), "spirals"])
def test_r01_agrees_with_hyperfit(case):
    linfit = pytest.importorskip("hyperfit.linfit")
    coords, cov = real_plane("MJB")[:2] if case == "spirals" else scattered(*case)
    model = Linear1D() if len(coords) == 2 else Planar2D()
    result = fit("r01", dict(zip("xyz", coords)) | {"cov": cov}, model)
    slopes = result.model.parameters[:-1]
    ours = [*result.model.parameters, result["slop_normal"] * np.sqrt(1 + slopes @ slopes)]

    peer = linfit.LinFit(coords, cov.transpose(1, 2, 0))

    def cost(params):
        normal, scatter = peer.compute_normal(np.array(params[:-1]), params[-1])
        return -peer._lnlike(np.append(normal, scatter)).sum()

    # The peer's own likelihood, with an optimiser that is not stochastic.
    options = {"xatol": 1e-8, "fatol": 1e-10, "maxfev": 5000}
    theirs = minimize(cost, 1.1 * np.array(ours), method="Nelder-Mead", options=options)
    assert_allclose(ours, theirs.x, atol=1e-5)


@pytest.mark.parametrize("kind", [MaxLikelihoodFitter, BayesianSampler])
@pytest.mark.parametrize(
    "statistic, options, arguments, message",
    [
        ("population", {"n_gaussians": 4}, {}, "n_gaussians"),
        ("population", {"scale": 2}, {}, "'population' has no scale"),
        ("d05", {"n_gaussians": 2}, {}, "n_gaussians .*'population'"),
        ("d05", {"slop": "all"}, {}, "'d05' .* slop on 'x'"),
        ("d05", {"scale": 2}, {}, "'d05' has no scale"),
        ("d05", {}, {"slop_x_factor": 2}, "slop_x_factor"),
        ("r01", {"slop": "y"}, {}, "'r01' .* slop on 'y'"),
        ("r01", {"slop": "asymmetric"}, {}, "asymmetric.* 'r01'"),
        ("chi2", {"slop": "y"}, {}, "'chi2' fits no slop"),
        ("chi2", {"slop": "asymmetric"}, {}, "asymmetric.* 'chi2'"),
        ("chi2", {}, {"slop_y_factor": 2}, "slop_y_factor"),
        ("odr", {}, {}, "statistic must be one of"),
    ],
)
def test_undefined_combinations_are_refused_by_name(kind, statistic, options, arguments, message):
    with pytest.raises(ValueError, match=message):
        kind(statistic, **options)(Linear1D(), **ten_galaxies() | arguments)


@pytest.mark.filterwarnings("ignore:.*lopsided")
@pytest.mark.parametrize(
    ("options", "stretch"),
    [
        ({"tails": 30}, 1),
        ({}, [[0.9], [1.1]]),
        ({"slop": "asymmetric"}, 1),
        ({"slop": {"x": 0.005, "y": None}}, 1),
    ],
    ids=["tails", "lopsided bars", "asymmetric slop", "slop in x"],
)
def test_population_takes_awkward_errors(options, stretch):
    data = all_galaxies()
    result = fit("population", data | {"y_err": data["y_err"] * stretch}, n_gaussians=1, **options)
    # Each is a slight change to the plain likelihood.
    assert result["slope"] == pytest.approx(
        REFERENCE["population"]["slope"], abs=result.std("slope")
    )


def test_population_on_a_plane_with_equal_errors_is_the_method_of_moments():
    coords, cov = scattered(3, 0)[0], np.array([[4, 1, -1], [1, 3, 2], [-1, 2, 5]]) / 200
    result = fit("population", dict(zip("xyz", coords)) | {"cov": cov}, Planar2D(), n_gaussians=1)
    # One Gaussian, a plane and its slop can match every first and second moment.
    true = np.cov(coords, bias=True) - cov
    slopes = np.linalg.solve(true[:2, :2], true[:2, 2])
    for name, slope in zip(("slope_x", "slope_y"), slopes):
        assert result[name] == pytest.approx(slope, abs=0.01 * result.std(name))
