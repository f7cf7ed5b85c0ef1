"""Logarithmic axes, and the boundary of a selection."""

import astropy.units as u
import numpy as np
import pytest
from astropy.modeling.models import Planar2D, PowerLaw1D
from drawings import curve, drawn, fit, legend, one, outline, segments
from scipy.special import expit, logit

from astropy_trk import BayesianSampler
from astropy_trk.plotting import plot_data, plot_fit, plot_residuals, plot_scale

RANDOM = np.random.default_rng(0)
X = 10 ** RANDOM.uniform(0, 1.5, 80)
Y = 2 * X**2 * 10 ** RANDOM.normal(0, 0.2, 80)
LAW = {"x": X * u.s, "y": Y * u.m, "y_err": 0.1 * Y}
T = RANDOM.normal(size=200)
V = T + RANDOM.normal(0, 0.5, 200)


def law(fitter=None, **keywords):
    return fit(LAW | {"log": "xy"} | keywords, PowerLaw1D(fixed={"x_0": True}), fitter)


def cut_sample(kept, selection):
    return {"x": T[kept], "y": V[kept], "y_err": 0.1, "selection": selection}


def scales(ax):
    return ax.get_xscale(), ax.get_yscale()


@pytest.mark.parametrize("log", ["x", "y", "xy"])
@pytest.mark.filterwarnings("ignore:The scatter is not constant")
def test_a_log_fit_is_drawn_in_linear_units(log):
    result = law(log=log)
    ax = plot_fit(result, x_range=[500, 50_000] * u.ms)
    assert scales(ax) == tuple("log" if name in log else "linear" for name in "xy")
    assert "dex" not in ax.get_xlabel() + ax.get_ylabel()
    x, y = curve(ax)
    np.testing.assert_allclose(x[[0, -1]], [0.5, 50])
    np.testing.assert_allclose(y, result.model(x * u.s).value)
    np.testing.assert_array_equal(one(ax, "points").get_xydata().T, [X, Y])
    np.testing.assert_allclose(segments(ax, "y bars")[..., 1], np.outer(Y, [0.9, 1.1]))


@pytest.mark.parametrize("fitter", [None, BayesianSampler(ess=300, seed=1, progress=False)])
def test_envelopes_and_bands_are_even_in_dex(fitter):
    result = law(fitter)
    ax = plot_fit(result, band=True)
    x, y = outline(ax, "2 sigma slop")
    offsets = np.log10(y / result.model(x * u.s).value)
    np.testing.assert_allclose(np.abs(offsets), 2 * result["slop_y"].value)
    x, y = outline(ax, "band")
    table = result.predict(x)
    widths = np.abs(np.log(y / table["y"].value))
    np.testing.assert_allclose(widths, table["y_std"] / table["y"], rtol=0.5 if fitter else 1e-6)


def test_residuals_are_in_dex_even_without_units():
    result = law(x=X, y=Y)
    ax = plot_residuals(result)
    assert scales(ax) == ("log", "linear") and "dex" in ax.get_ylabel()
    expected = [X, np.log10(Y / result.model(X))]
    np.testing.assert_allclose(one(ax, "points").get_xydata().T, expected, atol=1e-9)
    assert 0.7 < ax.get_xlim()[0] < X.min() < X.max() < ax.get_xlim()[1] < 45


@pytest.mark.filterwarnings("ignore:The scatter is not constant")
def test_log_and_linear_fits_overlay():
    results = {"line": fit(LAW), "log": law()}
    ax = plot_fit(results, x_range=(0.5, 40))
    assert scales(ax) == ("log", "log") and len(drawn(ax, "points")) == 1
    assert 0.01 < ax.get_ylim()[0] < Y.min()
    for label, result in results.items():
        x, y = curve(ax, label)
        np.testing.assert_allclose(y, result.model(x * u.s).value, atol=1e-8)
    with pytest.raises(ValueError, match="x_range must be positive"):
        plot_fit(results, x_range=(0, 40))


@pytest.mark.parametrize("xy_corr", [None, 0.5])
def test_bars_that_reach_zero_do_not_stretch_a_log_axis(xy_corr):
    ax = plot_data(X, Y, x_err=0.1 * X, y_err=(1 - 1e-9) * Y, xy_corr=xy_corr, log="xy")
    assert ax.get_ylim()[0] > Y.min() / 30


def test_groups_on_log_axes():
    result = law(groups=np.where(X > 6, "far", "near"), separate="amplitude")
    for line, model in zip(drawn(plot_fit(result), "curve"), result.models.values(), strict=True):
        x, y = line.get_xydata().T
        np.testing.assert_allclose(y, model(x * u.s).value)
    assert scales(plot_residuals(result)) == ("log", "linear")


def test_edge_on_view_on_log_axes():
    other = 1 + np.arange(80) % 7
    data = {"x": np.log10(X), "y": other, "z": 10 + np.log10(Y) + other, "z_err": 0.05}
    result = fit(data | {"log": "z", "selection": {"z": (11, None)}}, Planar2D(1, 1, 10))
    ax = plot_fit(result)
    assert scales(ax) == ("log", "log")
    expected = [result.model(data["x"], other), data["z"]]
    np.testing.assert_allclose(one(ax, "points").get_xydata().T, expected)
    assert one(ax, "selection").get_ydata() == [11, 11]


@pytest.mark.parametrize("keywords", [{}, {"selection": {"y": (1, None)}}])
def test_plot_scale_takes_both_keywords(keywords):
    assert plot_scale(law(x_err=0.05 * X, **keywords), n_scales=3).axes


def test_scalar_cuts_are_hatched_on_the_excluded_side():
    data = cut_sample((V > -0.5) & (T < 1), {"y": (-0.5, 1e6), "x": (None, 1)})
    for ax in (plot_fit(fit(data)), plot_data(**data)):
        upright, level = drawn(ax, "selection")
        assert (upright.get_xdata(), level.get_ydata()) == ([1, 1], [-0.5, -0.5])
        right, below = (patch.get_window_extent() for patch in drawn(ax, "excluded"))
        assert right.contains(*ax.transData.transform((1.05, 0)))
        assert below.contains(*ax.transData.transform((0, -0.55)))
        assert legend(ax).count("selection") == 1
        assert -2.5 < ax.get_ylim()[0] < -0.5 and ax.get_ylim()[1] < 4


def test_a_cut_that_follows_x_is_a_curve():
    kept = V > 0.5 * T - 0.3
    ax = plot_data(**cut_sample(kept, {"y": (0.5 * T[kept] - 0.3, None)}))
    x, y = one(ax, "selection").get_xydata().T
    np.testing.assert_allclose([x, y], [np.sort(T[kept]), 0.5 * x - 0.3])
    assert drawn(ax, "excluded")


def test_unrelated_cuts_are_ticks():
    cuts = np.append([-1e9, -np.inf], np.random.default_rng(1).normal(size=198))
    ax = plot_data(**cut_sample(cuts < V, {"y": (cuts[cuts < V], None)}))
    assert one(ax, "selection").get_marker() == "_" and not drawn(ax, "excluded")
    assert ax.get_ylim()[0] > -5 and legend(ax) == ["selection"]


def test_a_function_is_contoured_at_shares_of_its_greatest_chance():
    result = law(selection=lambda x, y: 0.6 * expit(5 * np.log10(y.to_value(u.m) / 10)))
    ax = plot_fit(result)
    for path, share in zip(one(ax, "selection").get_paths(), (0.1, 0.5, 0.9), strict=True):
        np.testing.assert_allclose(path.vertices[:, 1], 10 ** (1 + logit(share) / 5), rtol=0.01)
    assert "selection (10%, 50%, 90%)" in legend(ax)
    np.testing.assert_allclose(ax.get_ylim(), plot_fit(law()).get_ylim(), rtol=0.7)


def test_an_overlay_names_the_selection_once():
    data = cut_sample(V > 0, {"y": (0, None)})
    results = {"naive": fit(data | {"selection": None}), "a": fit(data), "b": fit(data)}
    assert legend(plot_fit(results)) == ["naive", "a", "b", "selection"]
    assert not drawn(plot_fit(results, data=False), "selection")
