"""Whole fits through a selection, against published values and exact identities."""

import pickle

import astropy.units as u
import numpy as np
import pytest
from astropy.modeling import custom_model
from astropy.modeling.fitting import NonFiniteValueError
from astropy.modeling.models import Linear1D, Polynomial1D
from catalogues import working_women
from scipy import optimize, stats
from scipy.special import expit

from astropy_trk import (
    BayesianSampler,
    Chi2GridFitter,
    FitWarning,
    TRKFitter,
    bootstrap,
    calibrate,
    compare,
    fit_many,
)

ABOVE = {"y": (1.0, None)}


def survey(cut=1.0, x_err=0.2, size=300, seed=0):
    """Return the points above a cut, about the line 1 + x with a slop of 0.5."""
    random = np.random.default_rng(seed)
    true = random.normal(size=size)
    x, y = random.normal(true, x_err or 0), random.normal(1 + true, np.hypot(0.3, 0.5))
    return {"x": x[y > cut], "y": y[y > cut], "x_err": x_err, "y_err": 0.3}


def fit(model=None, fitter=None, **data):
    fitter = fitter or TRKFitter(slop="y")
    fitter(model or Linear1D(), **data)
    return fitter.result


def log_likelihood(result):
    solution = result.fit.solution
    return solution.likelihood.log_prob(solution.params)


def assert_alike(result, other, sigmas, names=("slope", "intercept", "slop_y")):
    for name in names:
        assert abs(result[name] - other[name]) < sigmas * other.std(name)
        assert abs(result.std(name) / other.std(name) - 1) < sigmas


def test_the_truncated_regression_of_mroz():
    @custom_model
    def Hours(a, b, c, d, e, f, g, k=0, ka=0, kb=0, exper=0, kd=0, ke=0, kids5=0, kg=0):
        return k + ka * a + kb * b + exper * c + kd * d + ke * e + kids5 * f + kg * g

    data = working_women()
    result = fit(Hours(), TRKFitter(), **data, selection={"y": (0, None)})
    assert result["slop_y"] == pytest.approx(850.77, abs=0.01)
    assert result["kids5"] == pytest.approx(-484.71, abs=0.01)
    # The textbook's is the plain inverse Hessian, with no allowance for the eight coefficients.
    assert result.std("kids5") * np.sqrt(420 / 428) == pytest.approx(154, abs=0.5)
    assert result["exper"] == pytest.approx(72.623, abs=0.001)
    assert log_likelihood(result) == pytest.approx(-3390.6476, abs=1e-4)
    assert fit(Hours(), TRKFitter(), **data)["kids5"] == pytest.approx(-305.7, abs=0.05)


@pytest.mark.parametrize("x_err", [None, 0.2])
@pytest.mark.parametrize(
    "selection", [{}, {"y": (None, None)}, {"x": (-np.inf, np.inf)}, lambda x, y: 0.5]
)
def test_an_open_selection_changes_nothing(selection, x_err):
    data = survey(-np.inf, x_err, 60)
    assert_alike(fit(**data, selection=selection), fit(**data), 1e-12)


@pytest.mark.parametrize("x_err", [None, 0.2])
@pytest.mark.parametrize("selection", [{"y": (-30, 30), "x": (-30, None)}, lambda x, y: y > -9])
def test_a_distant_cut_changes_nothing(selection, x_err):
    data, fitter = survey(-np.inf, x_err, 100), TRKFitter(method="integral")
    result, plain = fit(None, fitter, **data, selection=selection), fit(None, fitter, **data)
    assert_alike(result, plain, 0.01)
    assert log_likelihood(result) == pytest.approx(log_likelihood(plain), abs=0.01)


@pytest.mark.parametrize("x_err", [None, 0.2])
def test_a_step_function_is_a_sharp_cut(x_err):
    data = survey(x_err=x_err)
    assert_alike(fit(**data, selection=lambda x, y: y > 1), fit(**data, selection=ABOVE), 0.05)


@pytest.mark.parametrize("selection, sigmas", [(ABOVE, 1e-3), (lambda x, y: y > 1, 0.1)])
def test_limits_beyond_a_cut_lie_between_the_two(selection, sigmas):
    data = survey(x_err=None)
    x, y, is_limit = data["x"], np.maximum(data["y"], 1.5), data["y"] < 1.5

    def misfit(values):
        rows = stats.norm(values[0] * x + values[1], np.hypot(0.3, values[2]))
        return -np.log(np.where(is_limit, rows.sf(1) - rows.sf(y), rows.pdf(y)) / rows.sf(1)).sum()

    expected = optimize.minimize(misfit, [1, 1, 0.5]).x
    result = fit(**data | {"y": y}, y_upper_limit=is_limit, selection=selection)
    for name, value in zip(("slope", "intercept", "slop_y"), expected):
        assert abs(result[name] - value) < sigmas * result.std(name)


def test_units_masks_and_mirror_images_leave_the_fit_alone():
    data = survey()
    plain, rows = fit(**data, selection=ABOVE), np.arange(len(data["x"]) + 1)
    result = fit(**data | {"y": data["y"] * u.m}, selection={"y": (100 * u.cm, None)})
    assert result["slope"].value == pytest.approx(plain["slope"], rel=1e-6)
    padded = {"x": np.append(data["x"], 0), "y": np.ma.masked_less(np.append(data["y"], -5), 0)}
    assert_alike(fit(**data | padded, selection={"y": (1 + 0 * rows, np.inf)}), plain, 1e-4)
    mirrored = fit(**data | {"x": -data["x"], "y": -data["y"]}, selection={"y": (None, -1)})
    assert_alike(mirrored, plain, 0.01, ["slope", "slop_y"])


@pytest.mark.parametrize("x_err", [None, 0.2])
def test_groups_that_share_nothing_are_separate_fits(x_err):
    parts = survey(1.0, x_err), survey(0.0, x_err, seed=1)
    labels = np.repeat([0, 1], [len(part["x"]) for part in parts])
    data = parts[0] | {axis: np.hstack([part[axis] for part in parts]) for axis in "xy"}
    names = ["slope", "intercept", "slop_y"]
    result = fit(**data, groups=labels, separate=names, selection={"y": (1.0 - labels, None)})
    for label, part in enumerate(parts):
        alone = fit(**part, selection={"y": (1.0 - label, None)})
        for name in names:
            assert abs(result[f"{name}[{label}]"] - alone[name]) < 0.01 * alone.std(name)


@pytest.mark.parametrize("x_err", [None, 0.2])
def test_a_zero_point_adds_its_variance_to_the_intercept_alone(x_err):
    """The cut is on the measured values, so it moves with them."""
    data = survey(x_err=x_err) | {"selection": ABOVE}
    result, plain = fit(**data, systematics={"zero": {"y": 0.3}}), fit(**data)
    assert_alike(result, plain, 0.1, ["slope", "slop_y"])
    assert abs(result["intercept"] - plain["intercept"]) < 0.1 * plain.std("intercept")
    assert result.std("intercept") == pytest.approx(np.hypot(plain.std("intercept"), 0.3), rel=0.02)


@pytest.mark.parametrize("x_err", [None, 0.2])
def test_the_sampler_agrees_with_the_optimiser(x_err):
    data = survey(0.0, x_err) | {"selection": {"y": (0, None)}}
    sampler = BayesianSampler(slop="y", ess=400, seed=1, progress=False)
    assert_alike(fit(None, sampler, **data), fit(**data), 0.4)


def test_the_grid_agrees_with_the_optimiser():
    data = survey(x_err=None) | {"selection": ABOVE, "y_err": np.hypot(0.3, 0.5)}
    grid = Chi2GridFitter({"slope": (0.4, 1.6, 60), "intercept": (0.4, 1.6, 60)}, progress=False)
    expected = fit(None, TRKFitter(slop="none"), **data)
    assert_alike(fit(None, grid, **data), expected, 0.1, ["slope", "intercept"])


@pytest.mark.parametrize("x_err", [None, 0.2])
@pytest.mark.parametrize("selection", [ABOVE, lambda x, y: expit((y - 1) / 0.02)])
def test_simulations_are_drawn_through_the_selection(selection, x_err):
    data = survey(x_err=x_err, size=600)
    result = fit(**data, selection=selection)
    tables = [result.simulate(seed) for seed in range(5)]
    for axis in "xy":
        drawn = np.hstack([table[axis] for table in tables])
        assert stats.ks_2samp(drawn, data[axis]).pvalue > 0.01
    assert drawn.min() > (0.8 if callable(selection) else 1)
    assert not np.isin(drawn, data["y"]).any()


def test_the_studies_keep_the_selection():
    data = survey(x_err=None)
    result, naive = fit(**data, selection=ABOVE), fit(**data)
    slope, std = result["slope"], result.std("slope")
    assert slope - naive["slope"] > 2 * std
    table = calibrate(result, 30, seed=1)
    assert (np.abs(table["bias"]) < 3 * table["bias_err"]).all()
    assert abs(np.median(bootstrap(result, 30, seed=1)["slope"]) - slope) < 0.7 * std
    many = fit_many(TRKFitter(), Linear1D(), [data] * 4, selection=ABOVE)
    assert np.array(many["slope"]) == pytest.approx(slope)
    curved = fit(Polynomial1D(2), **data, selection=ABOVE)
    assert not np.ma.is_masked(compare({"line": result, "curve": curved})["delta_bic"])
    assert np.ma.is_masked(compare({"cut": result, "naive": naive})["delta_bic"])


def test_a_fitter_with_a_function_can_be_pickled():
    fitter = TRKFitter(slop="y")
    fitter(Linear1D(), **survey(), selection=lambda x, y: expit(9 * (y - 1)))
    copy = pickle.loads(pickle.dumps(fitter))
    assert (copy.result.simulate(1)["y"] == fitter.result.simulate(1)["y"]).all()


@pytest.mark.parametrize("x_err", [None, 0.2])
def test_a_deep_tail_warns_and_half_a_sample_does_not(x_err):
    assert not fit(**survey(x_err=x_err), selection=ABOVE).warnings
    random = np.random.default_rng(0)
    x = random.normal(size=20_000)
    y = random.normal(0.2 * x, 1)
    with pytest.warns(FitWarning) as caught:
        fit(x=x[y > 2], y=y[y > 2], x_err=x_err, y_err=0.3, selection={"y": (2, None)})
    assert "unseen" in [warning.message.cause for warning in caught]


@pytest.mark.parametrize(
    "selection, error, message",
    [
        ((1, None), TypeError, "must be a function, or map axes"),
        ({"z": (1, None)}, ValueError, "names 'z'"),
        ({"y": 1}, ValueError, r"must be \(low, high\)"),
        ({"y": (1, 2, 3)}, ValueError, r"must be \(low, high\)"),
        ({"y": (9, 0)}, ValueError, "is empty"),
        ({"y": (1.1, None)}, ValueError, "outside its own selection"),
        ({"y": (np.nan, None)}, NonFiniteValueError, "low end of selection"),
        ({"y": ([0, 0, 0], None)}, ValueError, "low end of selection"),
        ({"y": (1 * u.m, None)}, u.UnitsError, "is in 'm'"),
        (lambda x, y: y, ValueError, "from 0 to 1"),
        (lambda x, y: y * np.nan, ValueError, "from 0 to 1"),
        (lambda x, y: y > 1.1, ValueError, "no chance"),
        (lambda x, y: np.ones(3), ValueError, "one chance for each"),
    ],
)
def test_a_bad_selection_is_refused(selection, error, message):
    with pytest.raises(error, match=message):
        fit(**survey(), selection=selection)
