"""A fit under ``log`` against one of the logarithms themselves."""

import pickle

import astropy.units as u
import numpy as np
import pytest
from astropy.modeling import custom_model
from astropy.modeling import models as m
from scipy import optimize, stats
from scipy.special import expit

from astropy_trk import (
    BayesianSampler,
    Chi2GridFitter,
    MaxLikelihoodFitter,
    TRKFitter,
    bootstrap,
    calibrate,
    compare,
    fit_many,
)

LN10, SIZE = np.log(10), 80
ROWS, RANDOM = np.arange(SIZE), np.random.default_rng(4)
TRUE = RANDOM.normal(0, 0.3, SIZE)
X_DEX, Y_DEX = RANDOM.uniform(0.03, 0.07, (2, SIZE))
LOG_X, LOG_Y = RANDOM.normal(TRUE, X_DEX), RANDOM.normal(0.5 + 2.8 * TRUE, np.hypot(Y_DEX, 0.25))
X, Y, LOW = 10**LOG_X, 10**LOG_Y, LOG_Y.min() - 0.05
LOGS = {"x": LOG_X, "y": LOG_Y, "x_err": X_DEX, "y_err": Y_DEX}
MATRIX = 0.01 * np.exp(-np.abs(ROWS - ROWS[:, None]) / 3)


def linear(x=X, y=Y):
    return {"x": x, "y": y, "x_err": x * LN10 * X_DEX, "y_err": y * LN10 * Y_DEX, "log": "xy"}


def power_law(x_0=1, **keywords):
    return m.PowerLaw1D(x_0=x_0, fixed={"x_0": True}, **keywords)


def fit(model, data, fitter=None):
    fitter = fitter or TRKFitter()
    fitter(model, **data)
    return fitter.result


def assert_same(result, line, sigmas=1e-3, ending="", level=0.0):
    amplitude, std = (
        u.Quantity(get(f"amplitude{ending}")).value for get in (result.__getitem__, result.std)
    )
    found = {
        "slope": (-result["alpha"], result.std("alpha")),
        f"intercept{ending}": (np.log10(amplitude) - level, std / amplitude / LN10),
    }
    for name, (value, std) in found.items():
        assert abs(value - line[name]) < sigmas * line.std(name)
        assert std == pytest.approx(line.std(name), rel=10 * sigmas)
    if "slop_y" in [parameter.name for parameter in line.record.parameters]:
        assert u.Quantity(result["slop_y"]).value == pytest.approx(line["slop_y"], rel=10 * sigmas)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "integral"},
        {"slop": {"x": 0.05, "y": None}},
        {"scale": 0.5},
        {"tails": 4},
        *({"statistic": name} for name in ("chi2", "d05", "r01", "population")),
    ],
    ids=str,
)
def test_a_power_law_is_a_line_in_the_logarithms(options):
    fitter = MaxLikelihoodFitter(**options)
    assert_same(fit(power_law(), linear(), fitter), fit(m.Linear1D(), LOGS, fitter))


@pytest.mark.parametrize(
    "given, logs",
    [
        ({"xy_corr": 0.5},) * 2,
        ({"y_upper_limit": ROWS < 8},) * 2,
        ({"slop_y_factor": 1 + ROWS % 2 / 3},) * 2,
        ({"point_weights": "density"},) * 2,
        ({"y_err": None, "weights": 1 / (Y * LN10 * Y_DEX)}, {}),
        ({"y_err": (Y * (1 - 10**-0.05), Y * (10**0.1 - 1))}, {"y_err": (0.05, 0.1)}),
        (
            {"y": np.ma.array(np.where(ROWS, Y, -1), mask=ROWS == 0)},
            {"y": np.ma.array(LOG_Y, mask=ROWS == 0)},
        ),
        ({"systematics": {"s": {"y": 0.1 * LN10 * Y}}}, {"systematics": {"s": {"y": 0.1}}}),
        ({"y_cov": MATRIX * np.outer(Y, Y) * LN10**2}, {"y_cov": MATRIX}),
        ({"selection": {"y": (10**LOW, None), "x": (0, None)}}, {"selection": {"y": (LOW, None)}}),
        ({"selection": lambda x, y: y / (1 + y)}, {"selection": lambda x, y: expit(LN10 * y)}),
    ],
    ids=lambda keywords: next(iter(keywords), ""),
)
def test_other_keywords_are_converted(given, logs):
    assert_same(fit(power_law(), linear() | given), fit(m.Linear1D(), LOGS | logs))


@pytest.mark.parametrize("units", [(1, 1), (u.Msun, u.erg / u.s)], ids=["bare", "units"])
def test_astronomical_sizes_need_no_start(units):
    data = linear(X * 1e14 * units[0], Y * 1e44 * units[1])
    result, line = (
        fit(power_law(1e14 * units[0], amplitude=1 * units[1]), data),
        fit(m.Linear1D(), LOGS),
    )
    assert_same(result, line, level=44)
    assert u.Quantity(result.model(data["x"][0])).value == pytest.approx(
        1e44 * 10 ** line.model(LOG_X[0]), rel=1e-3
    )
    far = fit(power_law(1 * units[0], amplitude=1 * units[1]), data)
    assert far["alpha"] == pytest.approx(-line["slope"], rel=1e-4)


def test_groups_have_their_own_amplitudes():
    result = fit(power_law(), linear() | {"groups": ROWS % 2, "separate": ["amplitude"]})
    line = fit(m.Linear1D(), LOGS | {"groups": ROWS % 2, "separate": ["intercept"]})
    assert_same(result, line, ending="[1]")


def test_bounds_and_ties_are_in_linear_units():
    fitter, bounded = (
        TRKFitter(slop="y"),
        m.Linear1D(1, 0, bounds={"intercept": (None, np.log10(2))}),
    )
    with pytest.warns(match="bound"):
        result = fit(power_law(bounds={"amplitude": (0, 2)}), linear(), fitter)
        line = fit(bounded, LOGS, fitter)
    assert result["amplitude"] == pytest.approx(2)
    assert -result["alpha"] == pytest.approx(line["slope"], rel=1e-4)
    tied = power_law(alpha=-2, tied={"amplitude": lambda model: -model.alpha.value})
    same = m.Linear1D(2, 0, tied={"intercept": lambda model: np.log10(model.slope.value)})
    assert_same(fit(tied, linear(), fitter), fit(same, LOGS, fitter))


def test_a_prior_is_on_the_parameter_as_given():
    """The mode of a density in the amplitude is not that of the density in its logarithm."""
    prior = stats.norm(2.8, 0.1)
    result = fit(power_law(), linear(), TRKFitter(slop="y", priors={"amplitude": prior}))
    same = TRKFitter(slop="y", priors=lambda values: prior.logpdf(10 ** values["intercept"]))
    assert_same(result, fit(m.Linear1D(), LOGS, same), 0.01)


def test_the_sampler_gives_the_same_posterior():
    """Few rows, so that the Jacobian of the amplitude's prior matters."""

    def sample(model, data, priors):
        sampler = BayesianSampler(slop={"y": 1.0}, priors=priors, ess=4000, seed=1, progress=False)
        few = {key: own if key == "log" else own[:5] for key, own in data.items() if key != "x_err"}
        return fit(model, few, sampler).samples

    powers = {"amplitude": stats.lognorm(LN10), "alpha": stats.norm(-3, 1)}
    ours = sample(power_law(), linear(), powers)
    line = sample(m.Linear1D(), LOGS, {"intercept": stats.norm(0, 1), "slope": stats.norm(3, 1)})
    for own, name in ((np.log10(ours["amplitude"]), "intercept"), (-ours["alpha"], "slope")):
        assert abs(own.mean() - line[name].mean()) < 0.1 * line[name].std()
        assert own.std() == pytest.approx(line[name].std(), rel=0.07)


def test_the_grid_agrees_with_the_optimiser():
    data = linear() | {"x_err": None, "y_err": 0.3 * LN10 * Y}
    result = fit(power_law(), data, Chi2GridFitter(progress=False))
    expected = fit(power_law(), data, TRKFitter(slop="none"))
    for name in ("amplitude", "alpha"):
        assert abs(result[name] - expected[name]) < 0.1 * expected.std(name)
        assert result.std(name) == pytest.approx(expected.std(name), rel=0.03)


@pytest.mark.parametrize(
    "truth, start, log",
    [
        (m.Exponential1D(5, -2), m.Exponential1D(), "y"),
        (m.Logarithmic1D(2, 0.3), m.Logarithmic1D(), "x"),
        (m.Linear1D(2, 3), m.Linear1D(), "xy"),
        (m.Polynomial1D(2, c0=1, c1=-0.5, c2=0.4), m.Polynomial1D(2), "y"),
        (m.Gaussian1D(5, 4, 2), m.Gaussian1D(3, 3, 3), "y"),
        (m.Sersic1D(1, 5, 2), m.Sersic1D(2, 4, 3), "xy"),
        (
            m.LogParabola1D(5, 1, -1, 0.5, fixed={"x_0": True}),
            m.LogParabola1D(fixed={"x_0": True}),
            "xy",
        ),
        (power_law(amplitude=9, alpha=2) + m.Const1D(1), power_law() + m.Const1D(), "xy"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_model_is_fitted_as_its_logarithm_would_be(truth, start, log):
    x = np.geomspace(1, 8, SIZE)
    seen = np.log10(truth(x)) if "y" in log else truth(x)
    seen = seen + np.random.default_rng(0).normal(0, 0.03, SIZE)
    result = fit(start, {"x": x, "y": 10**seen if "y" in log else seen, "log": log})
    free = [i for i, name in enumerate(truth.param_names) if not truth.fixed[name]]

    def by_hand(x, *values):
        own, every = truth.copy(), truth.parameters.copy()
        every[free] = values
        own.parameters = every
        return np.log10(own(x)) if "y" in log else own(x)

    values, covariance = optimize.curve_fit(by_hand, x, seen, truth.parameters[free])
    for index, value, std in zip(free, values, np.sqrt(covariance.diagonal())):
        assert abs(result[truth.param_names[index]] - value) < 0.01 * std
        assert result.std(truth.param_names[index]) == pytest.approx(std, rel=0.02)


@pytest.mark.parametrize("tau", [-3e4, -2, -0.01, 0.05, 700])
@pytest.mark.parametrize("amplitude", [1e-14, 1e44])
def test_an_exponential_needs_no_start(tau, amplitude):
    x, y = abs(tau) * (LOG_X + 1), np.sign(tau) * LOG_Y / 2.8 / LN10
    result = fit(m.Exponential1D(), {"x": x, "y": amplitude * 10**y, "log": "y"})
    assert result["tau"] == pytest.approx(1 / LN10 / np.polyfit(x, y, 1)[0], rel=1e-4)


def test_a_product_of_powers_is_a_plane():
    @custom_model
    def Powers(x, y, amplitude=1.0, a=1.0, b=1.0):
        return amplitude * x**a * y**b

    other = np.random.default_rng(1).normal(0, 0.3, SIZE)
    logs = {"x": LOG_X, "y": other, "z": LOG_Y - other}
    plane = fit(m.Planar2D(), logs | {"x_err": 0.05, "z_err": 0.05})
    data = {axis: 10**own for axis, own in logs.items()}
    data |= {f"{axis}_err": 0.05 * LN10 * data[axis] for axis in "xz"}
    result = fit(Powers(), data | {"log": "xyz"})
    assert [result["a"], result["b"]] == pytest.approx([plane["slope_x"], plane["slope_y"]], 1e-4)


def test_predictions_and_studies_come_back_in_linear_units():
    fitter, line = TRKFitter(), fit(m.Linear1D(), LOGS)
    result = fit(power_law(), linear(), fitter)
    ours, theirs = result.predict([0.5, 2]), line.predict(np.log10([0.5, 2]))
    for name in ("y", "predictive_lower", "predictive_upper"):
        assert np.log10(ours[name]) == pytest.approx(np.array(theirs[name]), abs=1e-3)
    copy = pickle.loads(pickle.dumps(fitter)).result
    assert np.log10(copy.simulate(1)["y"]) == pytest.approx(
        np.array(line.simulate(1)["y"]), abs=1e-3
    )
    ours, theirs = (bootstrap(own, 5, seed=1) for own in (result, line))
    assert np.log10(ours["amplitude"]) == pytest.approx(np.array(theirs["intercept"]), abs=1e-3)
    ours, theirs = (calibrate(own, 5, seed=1) for own in (result, line))
    bias = theirs["bias"][theirs["name"] == "slope"]
    assert np.array(-ours["bias"][ours["name"] == "alpha"]) == pytest.approx(bias.data, abs=1e-3)
    data = linear()
    many = fit_many(TRKFitter(), power_law(), [data] * 4, log=data.pop("log"))
    assert np.array(many["amplitude"]) == pytest.approx(result["amplitude"], rel=1e-4)


def test_compare_does_not_rank_densities_of_different_variables_as_one():
    data = {"x": X, "y": Y}
    with pytest.warns(match="lognormal"):
        results = {"log": fit(power_law(), data | {"log": "y"}), "plain": fit(power_law(), data)}
    deltas = compare(results)["delta_bic"]
    density = stats.norm.logpdf(Y, results["plain"].model(X), results["plain"]["slop_y"]).sum()
    slop, heights = LN10 * results["log"]["slop_y"], results["log"].model(X)
    gap = 2 * (stats.lognorm.logpdf(Y, slop, scale=heights).sum() - density)
    assert np.ma.is_masked(deltas) or np.ptp(deltas) == pytest.approx(gap, abs=0.01)


@pytest.mark.parametrize(
    "changes, error, message",
    [
        ({"log": "z"}, ValueError, "log must name"),
        ({"log": True}, ValueError, "log must name"),
        ({"y": np.where(ROWS == 3, 0, Y)}, ValueError, "y is not in row 3"),
        ({"x": np.where(ROWS == 3, -1, X)}, ValueError, "x is not in row 3"),
        ({"y_err": (1.5 * Y, Y)}, ValueError, "reaches zero"),
        ({"y": Y * u.ABmag}, u.UnitsError, "already a logarithm"),
    ],
)
def test_bad_input_is_refused(changes, error, message):
    with pytest.raises(error, match=message):
        fit(power_law(), linear() | changes)


def test_a_model_that_cannot_be_positive_is_refused():
    with pytest.raises(ValueError, match="positive"):
        fit(power_law(amplitude=-1, bounds={"amplitude": (None, -0.5)}), linear())
