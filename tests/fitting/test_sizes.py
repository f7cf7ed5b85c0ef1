"""Error bars, offsets and units of any size, in every fitter."""

from fractions import Fraction

import astropy.units as u
import numpy as np
import pytest
from astropy.modeling.models import Gaussian1D, Linear1D
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

from astropy_trk import BayesianSampler, Chi2GridFitter, MaxLikelihoodFitter, TRKFitter

FITTERS = {
    "trk": lambda slop: TRKFitter(slop=slop),
    "d05": lambda slop: MaxLikelihoodFitter("d05", slop=slop),
    "sampler": lambda slop: BayesianSampler(slop=slop, ess=1000, seed=1, progress=False),
    "grid": lambda slop: Chi2GridFitter(progress=False),
}
# How well each knows a standard deviation. Two runs of the sampler differ by 1 / sqrt(ess).
PRECISION = {"trk": 0.01, "d05": 0.01, "sampler": 4 / np.sqrt(1000), "grid": 0.02}

every_fitter = pytest.mark.parametrize("kind", FITTERS)
# A seed has no simpler form, and shrinking one that fails would take minutes of fits.
quick = settings(
    max_examples=8,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.generate],
    report_multiple_bugs=False,
)
seeds = st.integers(0, 10_000)


def fit(kind, model, data, slop="none"):
    """Return the model's fitted values and their standard deviations."""
    fitted = FITTERS[kind](slop)(model, **data)
    return fitted.parameters, np.array(fitted.stds.stds, float)


def assert_same(kind, found, expected, shift=0.01, spread=0.0):
    """Values agree to ``shift`` sigma, and sigmas to the fitter's precision or ``spread``."""
    assert_allclose((found[0] - expected[0]) / expected[1], 0, atol=shift)
    assert_allclose(found[1], expected[1], rtol=max(spread, PRECISION[kind]))


def weighted_line(x, y, y_err):
    """Return the least-squares line and its errors, in arithmetic that does not round."""
    x, y, error = (np.array([Fraction(value) for value in column]) for column in (x, y, y_err))
    weights = 1 / error**2
    total = weights.sum()
    centre = weights @ x / total
    moment = weights @ (x - centre) ** 2
    slope = weights @ ((x - centre) * y) / moment
    values = [slope, weights @ y / total - slope * centre]
    return np.array(values, float), np.array(
        [1 / moment, 1 / total + centre**2 / moment], float
    ) ** 0.5


def over_decades(decades, seed=5):
    random = np.random.default_rng(seed)
    x = 10 ** random.uniform(0, decades, 60)
    y_err = 0.05 * (2 * x + 1)
    return {"x": x, "y": random.normal(2 * x + 1, y_err), "y_err": y_err}


@every_fitter
@pytest.mark.parametrize("decades", [5, 7])
def test_relative_errors_over_many_decades(kind, decades):
    data = over_decades(decades)
    assert_same(kind, fit(kind, Linear1D(), data), weighted_line(**data))


@pytest.mark.parametrize("kind", ["trk", "d05"])
def test_relative_errors_over_seven_decades_with_slop(kind):
    data, fitter = over_decades(7), FITTERS[kind]("auto")
    line = fitter(Linear1D(), **data)
    # At its own slop, the most likely line is the weighted one.
    widths = np.hypot(data["y_err"], fitter.result["slop_y"])
    expected = weighted_line(data["x"], data["y"], widths)
    assert_allclose((line.parameters - expected[0]) / expected[1], 0, atol=0.01)
    assert line.slope.value == pytest.approx(1.9752, abs=1e-4)
    assert line.slope.std == pytest.approx(0.0141, rel=0.03)


# No grid along slope and intercept can resolve a ridge so thin, and it rightly says so.
@pytest.mark.filterwarnings("ignore:.*too thin:astropy_trk.FitWarning")
@every_fitter
def test_a_row_with_a_tiny_error_is_an_anchor(kind):
    x, y_err = np.linspace(0, 10, 30), np.where(np.arange(30) == 11, 1e-8, 1.0)
    y = np.random.default_rng(0).normal(2 * x + 1, y_err)
    found = fit(kind, Linear1D(), {"x": x, "y": y, "y_err": y_err})
    assert_same(kind, found, weighted_line(x, y, y_err))
    assert np.polyval(found[0], x[11]) == pytest.approx(y[11], abs=1e-8)


def scattered_line(slope=2.0, intercept=1.0, scatter=1.0, y_err=0.3, seed=0):
    random = np.random.default_rng(seed)
    x = np.sort(random.uniform(0, 10, 30))
    y = slope * x + intercept + random.normal(0, scatter, 30)
    return {"x": x, "y": y, "x_err": np.full(30, 0.2), "y_err": np.full(30, y_err)}


def assert_row_is_absent(kind, data, name, error, slop):
    without = {key: np.delete(column, 3) for key, column in data.items()}
    data = data | {name: np.where(np.arange(30) == 3, error, data[name])}
    assert_same(kind, *(fit(kind, Linear1D(), rows, slop) for rows in (data, without)))


@every_fitter
@pytest.mark.parametrize("slop", ["y", "auto"])
@pytest.mark.parametrize("error", [4e3, 1e5])
def test_a_row_with_a_huge_error_is_absent(kind, error, slop):
    assert_row_is_absent(kind, scattered_line(), "y_err", error, slop)


@every_fitter
def test_a_placeholder_error_bar_of_99(kind):
    assert_row_is_absent(kind, scattered_line(0.01, 15, 0.005, 0.002), "y_err", 99, "auto")


def transit(seed=0):
    x = np.linspace(-0.6, 0.6, 80)
    y = np.random.default_rng(seed).normal(Gaussian1D(1, 0.02, 0.12)(x), 0.05)
    return {"x": x, "y": y, "y_err": np.full(80, 0.05)}


def assert_peak_moves_with_x(kind, data, offset):
    moved = data["x"] + offset
    # Taking the offset off again is exact, so the reference sees the same rounded x.
    values, covariance = curve_fit(
        Gaussian1D.evaluate,
        moved - offset,
        data["y"],
        [1, 0, 0.1],
        data["y_err"],
        absolute_sigma=True,
    )
    found, stds = fit(kind, Gaussian1D(1, offset, 0.1), data | {"x": moved})
    # A posterior's width is not quite that of the Gauss-Newton matrix.
    spread = 0.05 if kind == "grid" else 0.0
    expected = values, np.sqrt(covariance.diagonal())
    assert_same(kind, (found - [0, offset, 0], stds), expected, spread=spread)


@every_fitter
def test_a_peak_in_julian_dates(kind):
    assert_peak_moves_with_x(kind, transit(), 2459000.5)


@every_fitter
@quick
@given(seeds, st.integers(0, 12))
def test_error_bars_over_any_number_of_decades(kind, seed, decades):
    random = np.random.default_rng(seed)
    x, y_err = random.uniform(0, 10, 30), 10 ** (-6 + decades * random.permutation(30) / 29)
    data = {"x": x, "y": random.normal(2 * x + 1, y_err), "y_err": y_err}
    assert_same(kind, fit(kind, Linear1D(), data), weighted_line(**data))


@every_fitter
@quick
@given(seeds, st.integers(1, 12))
def test_error_bars_that_grow_with_x_over_any_number_of_decades(kind, seed, decades):
    data = over_decades(decades, seed)
    assert_same(kind, fit(kind, Linear1D(), data), weighted_line(**data))


@pytest.mark.parametrize(
    ("kind", "name"),
    # By its definition, d05 gives a row of any error in x a term in the logarithm of the slope.
    [(k, name) for k in FITTERS for name in ("x_err", "y_err") if (k, name) != ("d05", "x_err")],
)
@quick
@given(seeds, st.integers(5, 15))
def test_a_row_of_huge_error_on_either_axis_changes_nothing(kind, name, seed, power):
    assert_row_is_absent(kind, scattered_line(seed=seed), name, 10.0**power, "auto")


@pytest.mark.parametrize("kind", ["trk", "d05"])
@quick
@given(seeds, st.integers(0, 9), st.sampled_from([-1, 1]))
def test_shifting_x_moves_only_what_rounding_must(kind, seed, power, sign):
    assert_peak_moves_with_x(kind, transit(seed), sign * 1.2 * 10.0**power)

    data, offset = scattered_line(seed=seed), sign * 10 * 10.0**power
    moved = data["x"] + offset
    slopes = (
        np.array(fit(kind, Linear1D(), data | {"x": x}, "auto"))[:, :1]
        for x in (moved, moved - offset)
    )
    assert_same(kind, *slopes)


@every_fitter
@quick
@given(
    st.lists(st.sampled_from([u.ns, u.s, u.day, u.Gyr]), min_size=2, max_size=2),
    st.lists(st.sampled_from([u.AA, u.m, u.au, u.Mpc]), min_size=2, max_size=2),
)
def test_the_unit_of_any_argument_changes_nothing(kind, times, lengths):
    data = scattered_line()
    units = dict(zip(("x", "x_err", "y", "y_err"), times + lengths))
    converted = {k: (v * (u.s if k[0] == "x" else u.m)).to(units[k]) for k, v in data.items()}
    sizes = [(units["y"] / units["x"]).to(u.m / u.s), units["y"].to(u.m)]
    found = np.array(fit(kind, Linear1D(), converted, "auto")) * sizes
    assert_same(kind, found, fit(kind, Linear1D(), data, "auto"), shift=1e-3)


@pytest.mark.parametrize("error", [1e-5, 1e-6, 1e-7])
def test_an_anchor_on_a_curve_whose_slop_vanishes(error):
    x, truth, y_err = np.linspace(0, 12, 30), Gaussian1D(10, 5, 2), np.full(30, 0.2)
    y_err[10] = 1e-3
    y = np.random.default_rng(0).normal(truth(x), np.where(y_err < 0.2, 0.0, y_err))
    # The anchor is already far tighter than the rest, and scipy can still solve for it.
    values, covariance = curve_fit(Gaussian1D.evaluate, x, y, [10, 5, 2], y_err, True)
    y_err[10] = error
    found = fit("trk", Gaussian1D(9, 5.5, 2.2), {"x": x, "y": y, "y_err": y_err}, "auto")
    assert_same("trk", found, (values, np.sqrt(covariance.diagonal())))
