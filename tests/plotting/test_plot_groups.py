"""Figures of fits that have groups, or errors that rows share."""

import numpy as np
import pytest
from astropy.modeling.models import Linear1D, Planar2D
from drawings import drawn, fit, legend, one, outline
from matplotlib.colors import to_hex

from astropy_trk import BayesianSampler, Chi2GridFitter, TRKFitter, plotting

NAMES = ["_late", "a_b$", "early"]


def table(labels=NAMES, rows=12):
    """Return shuffled rows whose groups differ in their intercepts and their scatter."""
    random = np.random.default_rng(0)
    number = random.permutation(np.arange(len(labels) * rows) % len(labels))
    x = random.normal(size=len(number))
    y = random.normal(2 * x + 3 * number, 0.4 + 0.5 * (number % 3))
    return {"x": x, "y": y, "y_err": 0.2, "groups": np.array(labels)[number]}


FEW, FORTY = table(), table([f"host {number}" for number in range(40)], 6)


def grouped(data, *separate, **options):
    return fit(data | {"separate": ["intercept", *separate]}, **options)


def points(ax):
    return np.concatenate([artist.get_xydata() for artist in drawn(ax, "points")])


def by_group(data, values):
    return np.asarray(values)[np.argsort(data["groups"], kind="stable")]


def test_each_group_has_its_points_and_curve_in_one_colour():
    data = FEW | {"y": np.ma.masked_array(FEW["y"], np.arange(36) < 3)}
    result = grouped(data)
    ax = plotting.plot_fit(result)
    ax.figure.canvas.draw()
    clouds, curves = drawn(ax, "points"), drawn(ax, "curve")
    assert legend(ax) == ["_late", r"a_b\$", "early", r"intrinsic scatter (1$\sigma$)"]
    assert len({c.get_color() for c in clouds}) == len({c.get_marker() for c in clouds}) == 3
    for name, cloud, line in zip(NAMES, clouds, curves, strict=True):
        assert cloud.get_color() == line.get_color()
        np.testing.assert_allclose(cloud.get_xdata(), FEW["x"][3:][FEW["groups"][3:] == name])
        np.testing.assert_allclose(line.get_ydata(), result.models[name](line.get_xdata()))


def test_groups_that_share_everything_have_one_curve():
    ax = plotting.plot_fit(fit(FEW))
    assert [len(drawn(ax, gid)) for gid in ("points", "curve", "3 sigma slop")] == [3, 1, 1]


def test_without_data_the_curves_are_named():
    assert legend(plotting.plot_fit(grouped(FEW), data=False))[:3] == ["_late", r"a_b\$", "early"]


def test_a_single_row_has_a_curve():
    data = FEW | {"groups": np.where(np.arange(36) == 0, "lone", FEW["groups"])}
    assert np.ptp(drawn(plotting.plot_fit(grouped(data)), "curve")[-1].get_xdata()) > 0.1


def test_forty_groups_have_a_colour_bar_and_no_envelopes():
    result = grouped(FORTY)
    ax = plotting.plot_fit(result)
    assert ax.get_legend() is None and not drawn(ax, "1 sigma slop")
    assert len({to_hex(line.get_color()) for line in drawn(ax, "curve")}) == 40
    bar, colours = ax.figure.axes[1], dict(zip(result.models, drawn(ax, "points")))
    shades = bar.collections[-1]
    assert len(bar.get_yticks()) >= 20
    for place, text in zip(bar.get_yticks(), bar.get_yticklabels()):
        assert to_hex(shades.to_rgba(place)) == to_hex(colours[text.get_text()].get_color())
    ax = plotting.plot_fit(result, envelopes=[1], legend=False)
    assert len(drawn(ax, "1 sigma slop")) == 40 and len(ax.figure.axes) == 1


@pytest.mark.parametrize("data", [FEW, FORTY])
def test_every_figure_gives_a_group_the_same_look(data):
    result = grouped(data)
    axes = [plotting.plot_fit(result), plotting.plot_residuals(result), plotting.plot_data(**data)]
    looks = [[(to_hex(p.get_color()), p.get_marker()) for p in drawn(a, "points")] for a in axes]
    assert looks[0] == looks[1] == looks[2]


def test_residuals_are_about_each_groups_curve_and_within_its_slop():
    result = grouped(FEW, "slop_y")
    ax = plotting.plot_residuals(result)
    np.testing.assert_allclose(points(ax)[:, 1], by_group(FEW, result.points["residual"]))
    widths = [area.get_paths()[0].vertices[:, 1].max() for area in drawn(ax, "1 sigma slop")]
    np.testing.assert_allclose(widths, [result[f"slop_y[{name}]"] for name in NAMES])
    result = grouped(FEW)
    top = outline(plotting.plot_residuals(result), "2 sigma slop")[1].max()
    assert top == pytest.approx(2 * result["slop_y"])


@pytest.mark.parametrize(("separate", "envelopes"), [([], 1), (["slop_z"], 3)])
def test_edge_on(separate, envelopes):
    data = {"x": FEW["x"], "y": np.cos(np.arange(36)), "z": FEW["y"], "z_err": 0.2}
    result = grouped(data | {"groups": FEW["groups"]}, *separate, model=Planar2D())
    ax = plotting.plot_fit(result)
    np.testing.assert_allclose(np.diff(points(ax))[:, 0], by_group(FEW, result.points["residual"]))
    np.testing.assert_array_equal(*one(ax, "curve").get_xydata().T)
    assert len(drawn(ax, "1 sigma slop")) == envelopes
    assert len(plotting.plot_residuals(result)) == 2


def test_an_overlay_colours_by_fit():
    ax = plotting.plot_fit({"one": fit(FEW | {"groups": None}), "each": grouped(FEW)})
    first, *others = (line.get_color() for line in drawn(ax, "curve"))
    assert len(others) == 3 and len({first, *others}) == 2
    assert legend(ax)[3:] == ["one", "each"] and len(points(ax)) == 36


def test_samples():
    sampler = BayesianSampler(ess=100, seed=1)
    result = grouped(FEW, fitter=sampler)
    assert len(drawn(plotting.plot_fit(result), "band")) == 3
    figure = plotting.plot_trace(result, labels={"intercept": r"$\gamma$"})
    figure.canvas.draw()
    assert figure.axes[2].get_ylabel() == r"$\gamma$[a_b\$]"
    plotting.plot_marginal(result, "intercept[a_b$]").figure.canvas.draw()

    result = grouped(table(range(10), 8), fitter=sampler)
    names = [ax.get_ylabel() for ax in plotting.plot_trace(result).axes]
    assert names == ["slope", "intercept[0]", "slop_y"]
    assert len(plotting.plot_corner(result).axes) == 9
    assert not drawn(plotting.plot_fit(result), "band")


def test_grid():
    result = fit(table(NAMES[:2]) | {"separate": "slope"}, Linear1D(), Chi2GridFitter())
    ax = plotting.plot_grid(result)
    ax.figure.canvas.draw()
    assert ax.get_ylabel() == r"slope[a_b\$]"
    assert plotting.plot_marginal(result).get_xlabel() == "intercept"


@pytest.mark.parametrize("method", ["tangent", "integral"])
@pytest.mark.filterwarnings("ignore:The formula has one scale")
def test_scale(method):
    data, fitter = FEW | {"x_err": 0.1}, TRKFitter(method=method)
    figure = plotting.plot_scale(grouped(data, "slop_y", fitter=fitter), n_scales=3)
    assert [ax.get_ylabel() for ax in figure.axes[:3]] == ["slop_x", "slop_y", "slope"]
    with pytest.raises(ValueError, match="share no parameter"):
        plotting.plot_scale(grouped(data, "slope", "slop_x", "slop_y", fitter=fitter))


@pytest.mark.parametrize("dense", [False, True])
def test_shared_errors_are_taken_out_of_the_residuals(dense):
    data = FORTY | {"groups": None}
    shared = 60.0**2 * (FORTY["groups"] == FORTY["groups"][:, None])
    sources = {"zero point": {"y": 60.0, "per": FORTY["groups"]}}
    result = fit(data | ({"y_cov": shared} if dense else {"systematics": sources}))
    values, vectors = np.linalg.eigh(shared + (0.2**2 + result["slop_y"] ** 2) * np.eye(240))
    whitened = vectors / np.sqrt(values) @ vectors.T @ np.asarray(result.points["residual"])

    ax = plotting.plot_residuals(result, pulls=True)
    assert ax.get_ylabel().startswith("decorrelated pull")
    np.testing.assert_allclose(points(ax)[:, 1], whitened, atol=1e-4)
    ax = plotting.plot_residuals(result)
    assert ax.get_ylabel() == "decorrelated residual"
    bar = np.ptp(one(ax, "y bars").get_segments()[0][:, 1]) / 2
    np.testing.assert_allclose(
        points(ax)[:, 1] / np.hypot(bar, result["slop_y"]), whitened, atol=1e-4
    )


def test_limits_stay_among_decorrelated_residuals():
    sources = {"zero point": {"y": 3.0, "per": FEW["groups"]}}
    limits = {"y_upper_limit": np.arange(36) < 4, "groups": None, "systematics": sources}
    heights = one(plotting.plot_residuals(fit(FEW | limits)), "y upper limits").get_ydata()
    assert len(heights) == 4 and np.abs(heights).max() < 3


def test_plot_data_takes_a_fits_keywords():
    keywords = {"separate": ["intercept"], "systematics": {"zero point": {"y": 1.0}}}
    ax = plotting.plot_data(**FEW, **keywords, y_cov=0.05 * np.eye(36), label="survey")
    assert legend(ax) == ["survey: _late", r"survey: a_b\$", "survey: early"]
    assert np.ptp(drawn(ax, "y bars")[0].get_segments()[0][:, 1]) == pytest.approx(0.6)
