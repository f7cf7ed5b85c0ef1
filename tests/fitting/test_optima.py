"""A fit is the optimum, or says what the data leave open and which row decides it."""

import astropy.units as u
import numpy as np
import pytest
from astropy.modeling import custom_model
from astropy.modeling import models as m
from catalogues import all_galaxies
from fitter_cases import d05, every_fitter, trk
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

from astropy_trk import FitWarning, TRKFitter
from astropy_trk.likelihood.integral import quadrature

PIVOT = {"fixed": {"x_0": True}}
# The model at its defaults, the true values of its free parameters, and x.
COMMON = {
    "decay": (m.Exponential1D(), [10, -4], np.linspace(0, 20, 50)),
    "growth": (m.Exponential1D(), [0.5, 30], np.linspace(0, 100, 50)),
    "power law": (m.PowerLaw1D(**PIVOT), [300, 1.7], np.geomspace(2, 40, 50)),
    "rising power law": (m.PowerLaw1D(**PIVOT), [0.02, -2.2], np.linspace(1, 100, 50)),
    "cut-off power law": (
        m.ExponentialCutoffPowerLaw1D(**PIVOT),
        [20, 0.5, 15],
        np.linspace(1, 50, 50),
    ),
    "broken power law": (m.BrokenPowerLaw1D(), [8, 12, -0.8, 1.5], np.linspace(1, 40, 50)),
    "Gaussian": (m.Gaussian1D(), [7, 12, 1.5], np.linspace(0, 20, 50)),
    "emission line": (m.Gaussian1D(), [40, 6563, 3], np.linspace(6540, 6590, 50)),
    "absorption": (m.Gaussian1D(), [-3, 4, 0.8], np.linspace(0, 10, 50)),
    "Lorentzian": (m.Lorentz1D(), [7, 12, 2], np.linspace(0, 20, 50)),
    "sine": (m.Sine1D(), [3, 0.23, 0.3], np.sort(np.random.default_rng(1).uniform(0, 20, 50))),
    "black body": (m.BlackBody(), [9000, 0.02], np.linspace(0.2, 3, 50) * u.um),
}


@pytest.mark.parametrize("slop", ["auto", "none"])
@pytest.mark.parametrize("name", COMMON)
def test_common_models_fit_plain_data_from_their_defaults(name, slop):
    start, truth, x = COMMON[name]
    free = [not start.fixed[parameter] for parameter in start.param_names]

    def curve(values):
        model, parameters = start.copy(), start.parameters.copy()
        parameters[free] = values
        model.parameters = parameters
        return model(x)

    exact = curve(truth)
    y_err = 0.01 * np.abs(exact).max()
    y = exact + y_err * np.random.default_rng(0).normal(size=50)
    best = least_squares(lambda p: np.asarray((y - curve(p)) / y_err), truth, x_scale=np.abs(truth))
    fitter = trk(slop=slop)
    fitted = fitter(start, x, y, y_err=y_err)
    assert fitter.result.converged
    # The misfit is the same for a sine of either sign, and for any whole number of turns.
    assert float(np.sum(((y - fitted(x)) / y_err) ** 2)) == pytest.approx(2 * best.cost, abs=1e-3)


@every_fitter
def test_a_decay_from_a_growing_start(make):
    x = np.linspace(0, 20, 50)
    y = np.random.default_rng(0).normal(10 * np.exp(-x / 4), 0.1)
    best = least_squares(lambda p: y - p[0] * np.exp(x / p[1]), [10, -4], xtol=1e-12).x
    assert_allclose(make()(m.Exponential1D(), x, y, y_err=0.1).parameters, best, rtol=1e-5)


@custom_model
def by_rate(x, rate=1.0):
    return 1 - np.exp(-rate * x)


@custom_model
def by_time(x, log_time=0.0):
    return 1 - np.exp(-x / np.exp(log_time))


@pytest.mark.parametrize("make", [trk, d05])
@pytest.mark.parametrize("first", [0.95, 1.03], ids=["a shallow optimum", "no optimum"])
@pytest.mark.parametrize(("kind", "open_end"), [(by_rate, 1), (by_time, 0)])
def test_a_parameter_bounded_on_one_side_is_a_limit(kind, open_end, first, make):
    # The rise is over by the first point, so any faster one fits as well.
    x, y, (name,) = np.arange(1.0, 6), np.array([first, 1, 0.98, 1.05, 1]), kind.param_names
    fitter = make(slop="none")
    with pytest.warns(FitWarning, match=name):
        fitter(kind(), x, y, y_err=0.1)
    result = fitter.result
    assert [warning.cause for warning in result.warnings] == ["limit"]
    assert result.std(name) is np.ma.masked
    ends = result.limits[name]
    assert ends[open_end] == (-np.inf, np.inf)[open_end] and ends[0] <= result[name] <= ends[1]

    def chi2(rate):
        return np.sum(((y - 1 + np.exp(-rate * x)) / 0.1) ** 2)

    end = ends[1 - open_end]
    rise = chi2(end if kind is by_rate else np.exp(-end)) - min(map(chi2, np.linspace(1, 40, 400)))
    assert 0.99 < rise < 9.01, "the finite end lies from one to three sigma out"


def noisy_sample(truth, size, seed):
    random = np.random.default_rng(seed)
    x = np.clip(random.normal(3, 0.8, size), 1, 5)
    x_err, y_err = (error * random.uniform(0.5, 1.5, size) for error in (0.05, 0.15))
    measured = x + np.hypot(x_err, 0.06) * random.normal(size=size)
    y = truth(x) + np.hypot(y_err, 0.15) * random.normal(size=size)
    return {"x": measured, "y": y, "x_err": x_err, "y_err": y_err}


def test_a_limit_at_the_end_of_a_curved_valley_is_found():
    # An ever taller and narrower Lorentzian leaves a Gaussian, which fits these points too.
    truth, fitter = m.Voigt1D(3, 6, 1, 1), TRKFitter()
    with pytest.warns(FitWarning, match="amplitude_L on one side only"):
        fitter(truth, **noisy_sample(truth, 50, 1))
    assert fitter.result.limits["amplitude_L"] == pytest.approx((5.2, np.inf), rel=0.01)


@pytest.mark.parametrize(("size", "seed"), [(50, 0), (100, 0), (100, 1)])
def test_uncertainties_at_a_kink_are_those_of_a_finer_quadrature(size, seed, monkeypatch):
    truth, fitter, stds = m.BrokenPowerLaw1D(4, 3, -1.2, 0.8), TRKFitter(), []
    for tolerance in (quadrature._LAST_COEFFICIENTS, 1e-10):
        monkeypatch.setattr(quadrature, "_LAST_COEFFICIENTS", tolerance)
        fitter(truth, **noisy_sample(truth, size, seed))
        stds.append([fitter.result.std(name) for name in truth.param_names])
    assert stds[0] == pytest.approx(stds[1], rel=0.02)


def test_a_model_that_masks_its_input_is_defined_beyond_the_data():
    truth, fitter = m.SmoothlyBrokenPowerLaw1D(4, 3, -1.2, 1.5, 0.2), TRKFitter()
    fitter(truth, **noisy_sample(truth, 100, 2))
    function, x = fitter.result.fit.function, np.array([1e-9, 3.0, 50.0])
    assert_allclose(function(truth.parameters[:, None, None], [x])[0], truth(x))


def test_a_parameter_bounded_on_both_sides_is_no_limit():
    x, fitter = np.arange(1.0, 6), trk(slop="none")
    fitter(by_rate(), x, by_rate(0.5)(x), y_err=0.02)
    assert not fitter.result.limits and fitter.result.std("rate") > 0


@pytest.mark.parametrize(
    "errors",
    [
        {"x_err": 0.1, "y_err": 0.2},
        {"x_err": 0.1},
        {"x_err": np.linspace(0.1, 2, 8), "y_err": np.linspace(2, 0.1, 8)},
    ],
)
def test_an_exact_line_has_no_range_from_a_to_b(errors):
    x, fitter = np.arange(8.0), trk()
    assert_allclose(fitter(m.Linear1D(), x, x + 1, **errors).parameters, 1, atol=1e-6)
    assert_allclose(fitter.result.extremes["slope"], 1, atol=1e-6)
    assert "from a to b" not in " ".join(str(fitter.result).split())


@every_fitter
def test_influence_is_the_largest_shift_without_the_row(make):
    random = np.random.default_rng(0)
    x, y_err = np.append(random.uniform(0, 5, 19), 12), random.uniform(0.2, 0.4, 20)
    y = random.normal(2 * x + 1, y_err)
    whole, covariance = np.polyfit(x, y, 1, w=1 / y_err, cov="unscaled")
    without = [
        np.polyfit(x[kept], y[kept], 1, w=1 / y_err[kept]) for kept in ~np.eye(20, dtype=bool)
    ]
    expected = np.abs((without - whole) / np.sqrt(covariance.diagonal())).max(axis=1)
    fitter = make(slop="none")
    fitter(m.Linear1D(), x, y, y_err=y_err)
    # The sampler's and the grid's sigmas come from their own samples and cells.
    rtol = 0.2 if hasattr(fitter, "progress") else 0.01
    assert_allclose(fitter.result.points["influence"], expected, rtol=rtol)


@pytest.mark.filterwarnings("ignore::astropy_trk.FitWarning")
def test_the_report_names_a_row_of_totals():
    data, fitter = all_galaxies(), trk()
    fitter(m.Linear1D(), **data)
    assert fitter.result.points["influence"].max() < 1
    fitter(m.Linear1D(), **{name: np.append(column, column.sum()) for name, column in data.items()})
    influence = fitter.result.points["influence"]
    assert influence.argmax() == 118 and influence[118] > 3
    assert "row 118" in " ".join(str(fitter.result).split())


@pytest.mark.parametrize(
    ("truth", "x"),
    [
        (m.PowerLaw1D(5, 1, 2, **PIVOT), np.geomspace(0.3, 30, 7)),
        (m.BlackBody(5000 * u.K), np.geomspace(0.3, 5, 7) * u.um),
    ],
    ids=["power law", "black body"],
)
def test_a_spectrum_exactly_on_its_model_has_no_slop_and_no_misfit(truth, x):
    y, fitter = truth(x), trk()
    fitter(truth, x, y, x_err=0.03 * x, y_err=0.05 * y)
    result = fitter.result
    assert result["slop_x"] < 0.01 * 0.03 * x.min() and result["slop_y"] < 0.01 * 0.05 * y.min()
    assert result.chi2 == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_a_time_scale_that_runs_away_is_a_limit(seed):
    x, fitter = np.linspace(1, 10, 40), trk(slop="none")
    y = np.random.default_rng(seed).normal(5, 0.05, 40)
    with pytest.warns(FitWarning, match="tau on one side only"):
        fitter(m.Exponential1D(5, -20), x, y, y_err=0.05)
    # So slow a decay is a line, whose slope is 5 / tau.
    (slope, _), covariance = np.polyfit(x, y, 1, w=np.full(40, 20), cov="unscaled")
    steepest = min(slope, 0) - np.sqrt(4 * covariance[0, 0] + max(slope, 0) ** 2) + max(slope, 0)
    assert fitter.result.limits["tau"] == pytest.approx((-np.inf, 5 / steepest), rel=0.03)


def test_defaults_that_overflow_on_the_data():
    x = np.linspace(0, 1000, 70)
    y = np.random.default_rng(0).normal(5 * np.exp(-x / 300), 0.1)
    best = least_squares(lambda p: y - p[0] * np.exp(x / p[1]), [5, -300], xtol=1e-12).x
    assert_allclose(trk()(m.Exponential1D(), x, y, y_err=0.1).parameters, best, rtol=1e-5)
