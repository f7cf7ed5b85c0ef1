"""The figures are checked through what they draw: coordinates, labels and colours."""

import io

import astropy.units as u
import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from astropy.convolution import convolve_models
from astropy.modeling.fitting import NonFiniteValueError
from astropy.modeling.models import (
    Gaussian1D,
    Linear1D,
    Planar2D,
    Polynomial2D,
    PowerLaw1D,
    custom_model,
)
from catalogues import ten_galaxies
from matplotlib.colors import same_color, to_rgb
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from astropy_trk import BayesianSampler, Chi2GridFitter, MaxLikelihoodFitter, TRKFitter, plotting
from astropy_trk.models import AngleLine1D
from astropy_trk.plotting import (
    plot_corner,
    plot_data,
    plot_fit,
    plot_grid,
    plot_marginal,
    plot_residuals,
    plot_scale,
    plot_trace,
)

TEN = ten_galaxies()
IN_Y = {key: TEN[key] for key in ("x", "y", "y_err")}
WITH_UNITS = TEN | {"x": TEN["x"] * u.s, "y": TEN["y"] * u.m}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def fit(data, model=None, fitter=None):
    fitter = fitter or TRKFitter()
    fitter(Linear1D() if model is None else model, **data)
    return fitter.result


@pytest.fixture(scope="module")
def line():
    return fit(TEN)


@pytest.fixture(scope="module")
def grid():
    axes = {"slope": (3, 5, 201), "intercept": (-0.5, 4, 301)}
    return fit(IN_Y, fitter=Chi2GridFitter(grid=axes))


@pytest.fixture(scope="module")
def sampled():
    return fit(WITH_UNITS, fitter=BayesianSampler("d05", ess=1000, seed=1))


@pytest.fixture(scope="module")
def plane():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 60))
    data = {"x": x, "y": y, "z": 2 * x - y + rng.normal(0, 0.4, 60)}
    errors = {"x_err": 0.03, "y_err": 0.08, "z_err": 0.1}
    return data, fit(data | errors, Planar2D(), TRKFitter(slop="z"))


def drawn(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def one(ax, gid):
    (artist,) = drawn(ax, gid)
    return artist


def curve(ax, label="fit"):
    (found,) = [artist for artist in ax.lines if artist.get_label() == label]
    return found.get_xydata().T


def outline(ax, gid):
    return one(ax, gid).get_paths()[0].vertices.T


def segments(ax, gid):
    return np.array(one(ax, gid).get_segments())


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def arrow_direction(ax, gid):
    vertices = one(ax, gid).get_marker().vertices
    return tuple(np.sign(vertices[np.hypot(*vertices.T).argmax()]))


class TestData:
    def test_lopsided_bars_are_drawn_as_given(self):
        ax = plot_data([1, 2] * u.s, [3, 5] * u.m, x_err=100 * u.ms, y_err=([0.1, 0.2], [0.6, 0.7]))
        assert_allclose(segments(ax, "y bars"), [[[1, 2.9], [1, 3.6]], [[2, 4.8], [2, 5.7]]])
        assert_allclose(segments(ax, "x bars")[:, :, 0], [[0.9, 1.1], [1.9, 2.1]])
        assert ax.get_xlabel() == r"x [$\mathrm{s}$]"
        assert ax.get_ylabel() == r"y [$\mathrm{m}$]"

    def test_ellipse_is_the_one_sigma_contour(self):
        cov = np.array([[[4, -1.5], [-1.5, 1]], [[1, 0], [0, 1]]])
        ax = plot_data([1, 2], [3, 5], cov=cov)
        (offsets,) = segments(ax, "ellipses") - [1, 3]
        assert_allclose(np.einsum("ni,ij,nj->n", offsets, np.linalg.inv(cov[0]), offsets), 1)
        assert_allclose(segments(ax, "y bars"), [[[2, 4], [2, 6]]])

    @pytest.mark.parametrize(
        ("axis", "side", "direction"),
        [
            ("y", "upper", (0, -1)),
            ("y", "lower", (0, 1)),
            ("x", "upper", (-1, 0)),
            ("x", "lower", (1, 0)),
        ],
    )
    def test_arrow_points_to_the_true_value_even_on_an_inverted_axis(self, axis, side, direction):
        flags = {f"{axis}_{side}_limit": [False, True, False]}
        ax, gid = plot_data([1, 2, 3], [4, 5, 7], **flags), f"{axis} {side} limits"
        assert_array_equal(one(ax, gid).get_xydata(), [[2, 5]])
        assert_array_equal(one(ax, "points").get_xdata(), [1, 3])
        assert arrow_direction(ax, gid) == direction
        getattr(ax, f"invert_{axis}axis")()
        assert arrow_direction(ax, gid) == tuple(-np.array(direction))

    def test_rows_that_a_fit_leaves_out_are_not_drawn(self):
        y = np.ma.array([1, -999, 3, 4], mask=[0, 1, 0, 0])
        ax = plot_data([1, 2, 3, 4], y, weights=[2, 2, 0, 4])
        assert_allclose(segments(ax, "y bars")[:, :, 1], [[0.5, 1.5], [3.75, 4.25]])

    def test_each_input_has_a_panel(self):
        x = np.arange(12.0).reshape(3, 4)
        axes = plot_data(tuple(x), x[0] ** 2, labels=["a", "b", "c", "d"])
        assert [ax.get_xlabel() for ax in axes] == ["a", "b", "c"]
        assert_array_equal(one(axes[2], "points").get_xdata(), x[2])

    def test_many_points_keep_a_sample_of_their_bars(self):
        x = np.arange(5000.0)
        ax = plot_data(x, x, y_err=1)
        assert len(one(ax, "points").get_xdata()) == 5000
        assert len(segments(ax, "y bars")) == 100

    def test_a_huge_sample_is_a_density_map_in_a_small_file(self):
        x, y = np.random.default_rng(0).normal(size=(2, 200_000))
        ax, file = plot_data(x, y, y_err=0.1), io.BytesIO()
        ax.figure.savefig(file, format="pdf")
        assert one(ax, "density").get_array().sum() == len(x)
        assert file.tell() < 200_000

    def test_input_is_checked_as_for_a_fit(self):
        with pytest.raises(NonFiniteValueError, match="y is NaN or infinite in row 1"):
            plot_data([1, 2], [1, np.nan])
        with pytest.raises(TypeError, match="'yerr'"):
            plot_data([1, 2], [1, 2], yerr=1)


class TestFit:
    def test_curve_and_envelopes(self, line):
        ax = plot_fit(line)
        assert_allclose(curve(ax)[1], line.model(curve(ax)[0]))
        width = np.hypot(line["slop_y"], line["slope"] * line["slop_x"])
        for sigma in (1, 2, 3):
            x, y = outline(ax, f"{sigma} sigma slop")
            assert_allclose(np.abs(y - line.model(x)), sigma * width)
        assert not drawn(ax, "band")

    def test_asymmetric_slop_has_lopsided_envelopes(self):
        rng = np.random.default_rng(0)
        x, scatter = rng.uniform(0, 10, 300), np.abs(rng.normal(size=300))
        y = x + scatter * np.where(rng.random(300) < 0.75, 0.9, -0.3)
        result = fit({"x": x, "y": y, "y_err": 0.05}, fitter=TRKFitter(slop="asymmetric"))
        at, edge = outline(plot_fit(result), "1 sigma slop")
        offsets = edge - result.model(at)
        assert offsets.max() > -2 * offsets.min()
        assert_allclose(offsets.max(), result["slop_y_plus"])
        assert_allclose(offsets.min(), -result["slop_y_minus"])

    def test_without_slop_the_band_is_the_standard_error(self):
        result = fit(TEN, fitter=TRKFitter(slop="none"))
        ax = plot_fit(result)
        x, y = outline(ax, "band")
        assert_allclose(np.abs(y - result.model(x)), result.predict(x)["y_std"])
        assert legend(ax) == ["fit", "68% confidence band"]

    def test_credible_band(self, sampled):
        ax = plot_fit(sampled)
        table, y = sampled.predict(curve(ax)[0]), outline(ax, "band")[1]
        assert_allclose([y.min(), y.max()], [table["y_lower"][0].value, table["y_upper"][-1].value])
        assert "68% credible band" in legend(ax)

    def test_overlay_draws_shared_data_once_and_needs_no_colour(self, line):
        other = fit(TEN, fitter=MaxLikelihoodFitter("d05"))
        ax = plot_fit({"TRK": line, "D05": other})
        assert legend(ax) == ["TRK", "D05"]
        assert len(drawn(ax, "points")) == 1
        assert_allclose(curve(ax, "D05")[1], other.model(curve(ax, "D05")[0]))
        assert [a.get_linestyle() for a in ax.lines if a.get_label() in legend(ax)] == ["-", "--"]

    def test_overlay_shows_the_errors_that_any_fit_used(self, line):
        ax = plot_fit({"y errors": fit(IN_Y), "both": line})
        assert len(drawn(ax, "points")) == 1
        assert len(segments(ax, "x bars")) == 10

    def test_overlay_tells_different_data_apart(self, line):
        ax = plot_fit({"low": line, "high": fit(TEN | {"y": TEN["y"] + 1})})
        assert [points.get_marker() for points in drawn(ax, "points")] == ["o", "s"]

    def test_logarithmic_units_and_a_range_in_another_unit(self):
        result = fit(TEN | {"x": TEN["x"] * u.km, "y": TEN["y"] * u.ABmag})
        ax = plot_fit(result, x_range=[0, 3000] * u.m, labels=["depth", "m"])
        assert_allclose(curve(ax)[:, [0, -1]], [[0, 3], [1.595358, 13.572993]], rtol=1e-5)
        assert ax.get_ylim()[0] < 1.6
        assert "AB" in ax.get_ylabel()
        assert plot_residuals(result).get_ylabel() == r"residual [$\mathrm{mag}$]"

    @pytest.mark.parametrize(("offset", "factor"), [(2.46e6, 1), (0, 1e-17), (0, 1e44)])
    def test_axes_frame_the_data_at_any_size(self, offset, factor):
        data = TEN | {"x": TEN["x"] + offset, "y": TEN["y"] * factor}
        ax = plot_fit(fit(data | {"y_err": TEN["y_err"] * factor}))
        assert_allclose(np.array(ax.get_xlim()) - offset, [1.7, 2.5], atol=0.05)
        assert_allclose(np.array(ax.get_ylim()) / factor, [8.4, 11.6], atol=0.1)

    def test_a_power_law_is_smooth_on_log_axes(self):
        x = np.geomspace(0.01, 100, 12)
        y = 3 / x * (1 + 0.01 * np.cos(np.arange(12)))
        result = fit({"x": x, "y": y, "y_err": 0.02 * y}, PowerLaw1D(fixed={"x_0": True}))
        at, height = curve(plot_fit(result))
        assert np.diff(np.log10(at)).max() < 0.02
        assert_allclose(height, result.model(at))

    def test_a_convolution_is_drawn_on_its_own_grid(self):
        kernel = Gaussian1D(1, 0, 1, fixed=dict.fromkeys(Gaussian1D.param_names, True))
        model, x = convolve_models(Gaussian1D(2, 0.3, 1), kernel), np.linspace(-6, 6, 41)
        y = model(x) + 0.01 * np.cos(7 * x)
        result = fit({"x": x, "y": y, "y_err": 0.01}, model, TRKFitter(slop="none"))
        assert_allclose(curve(plot_fit(result)), [x, result.model(x)], atol=1e-12)
        residuals = one(plot_residuals(result), "points").get_ydata()
        assert_allclose(residuals, y - result.model(x), atol=1e-12)

    def test_edge_on_view(self, plane):
        data, result = plane
        ax, model = plot_fit(result), result.model(data["x"], data["y"])
        assert_allclose(one(ax, "points").get_xydata().T, [model, data["z"]])
        assert_array_equal(*curve(ax))
        error = np.hypot(0.03 * result["slope_x"], 0.08 * result["slope_y"])
        assert_allclose(np.diff(segments(ax, "x bars")[:, :, 0]), 2 * error)
        x, y = outline(ax, "2 sigma slop")
        assert_allclose(np.abs(y - x), 2 * result["slop_z"])

    def test_edge_on_view_of_a_curved_surface(self, plane):
        data = plane[0] | {"z": plane[0]["z"] + plane[0]["x"] ** 2}
        result = fit(data | {"z_err": 0.1}, Polynomial2D(2))
        across = one(plot_fit(result), "points").get_xdata()
        assert_allclose(across, result.model(data["x"], data["y"]))

    def test_edge_on_view_of_three_inputs(self):
        x = np.random.default_rng(0).normal(size=(4, 30))
        model = custom_model(lambda p, q, r, a=1.0, b=1.0: a * p + b * q * r)()
        result = fit({"x": tuple(x[:3]), "y": x[0] + x[1] * x[2] + 0.1 * x[3]}, model)
        assert_allclose(one(plot_fit(result), "points").get_xdata(), result.model(*x[:3]))
        assert [ax.get_xlabel() for ax in plot_residuals(result)] == ["x0", "x1", "x2"]


class TestResiduals:
    def test_bars_carry_correlated_x_errors_along_the_slope(self):
        result = fit(TEN | {"xy_corr": 0.5})
        ax, along = plot_residuals(result), result["slope"] * TEN["x_err"]
        assert_allclose(one(ax, "points").get_ydata(), result.points["residual"])
        expected = np.sqrt(TEN["y_err"] ** 2 + along**2 - along * TEN["y_err"])
        assert_allclose(np.diff(segments(ax, "y bars")[:, :, 1]).ravel(), 2 * expected)

    @pytest.mark.parametrize(("sign", "side"), [(1, "lower"), (-1, "upper")])
    def test_an_x_limit_bounds_the_residual_on_the_side_that_the_slope_gives(self, sign, side):
        result = fit(TEN | {"y": sign * TEN["y"], "x_upper_limit": np.arange(10) == 4})
        assert_array_equal(one(plot_residuals(result), f"y {side} limits").get_xdata(), [2.27])

    def test_pulls_leave_out_limits_and_masked_rows(self):
        rows = np.arange(10)
        result = fit(TEN | {"y": np.ma.array(TEN["y"], mask=rows == 9), "y_upper_limit": rows == 8})
        pulls = one(plot_residuals(result, pulls=True), "points").get_ydata()
        assert_allclose(pulls, result.points["pull"][:8])

    def test_each_input_has_a_panel(self, plane):
        data, result = plane
        for ax, name in zip(plot_residuals(result), "xy", strict=True):
            expected = [data[name], result.points["residual"]]
            assert_allclose(one(ax, "points").get_xydata().T, expected)


class TestScale:
    def test_slops_vanish_at_the_marked_limits(self, line):
        slop_x, slop_y, slope = plot_scale(line).axes
        a, b = line.scale_limits
        scales, widths = slop_x.lines[0].get_xydata().T
        assert (widths[scales < a] == 0).all() and (widths[scales > a] > 0).all()
        widths = slop_y.lines[0].get_ydata()
        assert (widths[scales > b] == 0).all() and (widths[scales < b] > 0).all()
        assert_allclose([text.xy[0] for text in slop_x.texts], [a, line.scale, b])
        slopes = np.interp([a, line.scale, b], *slope.lines[0].get_data())
        assert_allclose(slopes, [3.929269, 3.992545, 4.056624], rtol=1e-5)

    def test_a_limit_at_zero_is_named_at_the_edge(self):
        ax = plot_scale(fit(IN_Y, fitter=TRKFitter(slop="all")), n_scales=5).axes[0]
        assert ax.texts[0].get_text() == "$a$\n0"
        assert ax.texts[0].xy[0] == ax.lines[0].get_xdata()[0] > 0

    def test_units_and_chosen_parameters(self):
        fig = plot_scale(fit(WITH_UNITS), "intercept", labels={"intercept": "b"}, n_scales=2)
        assert fig.axes[-1].get_ylabel() == r"b [$\mathrm{m}$]"
        assert fig.axes[-1].get_xlabel() == r"scale $s$ [$\mathrm{s\,m^{-1}}$]"


class TestPosteriors:
    @pytest.mark.parametrize("zoom", [True, False])
    @pytest.mark.parametrize("names", [("slope", "intercept"), ("intercept", "slope")])
    def test_regions_of_a_gaussian_lie_at_the_known_delta_chi2(self, grid, names, zoom):
        ax = plot_grid(grid, *names, zoom=zoom)
        assert (ax.get_xlabel(), ax.get_ylabel()) == names
        for sigma, expected in ((1, 2.296), (2, 6.180)):
            at = dict(zip(names, outline(ax, f"{sigma} sigma")[:, :, None]))
            pulls = (TEN["y"] - at["slope"] * TEN["x"] - at["intercept"]) / TEN["y_err"]
            assert np.median((pulls**2).sum(axis=1)) - grid.chi2 == pytest.approx(expected, 0.03)

    def test_a_third_axis_is_integrated_out(self):
        axes = {"slope": (1, 7, 90), "slop_y": (0, 1, 40), "intercept": (-5, 8, 100)}
        result = fit(IN_Y, fitter=Chi2GridFitter(grid=axes, refine=False))
        zoomed, whole = (plot_grid(result, "intercept", "slope", zoom=z) for z in (True, False))
        assert_allclose(outline(zoomed, "1 sigma"), outline(whole, "1 sigma"))
        assert whole.get_xlim() == (-5, 8)

    def test_a_log_spaced_axis_is_drawn_so(self):
        axes = {"slope": np.geomspace(0.1, 50, 300), "intercept": (-1, 4, 100)}
        ax = plot_grid(fit(IN_Y, fitter=Chi2GridFitter(grid=axes)), zoom=False)
        assert (ax.get_xscale(), ax.get_yscale()) == ("log", "linear")

    def test_marginal_of_a_grid(self, grid):
        ax = plot_marginal(grid, "slope")
        x, density = one(ax, "density").get_xydata().T
        assert_allclose(density, stats.norm(grid["slope"], grid.std("slope")).pdf(x), rtol=1e-3)
        shaded = outline(ax, "2 sigma")[0]
        assert_allclose([shaded.min(), shaded.max()], grid.interval("slope", 2))

    def test_an_angle_in_degrees(self):
        axes = {"theta": np.linspace(70, 80, 300) * u.deg, "intercept": (-1, 4, 100)}
        result = fit(IN_Y, AngleLine1D(45 * u.deg), Chi2GridFitter(grid=axes))
        ax = plot_marginal(result)
        x, density = one(ax, "density").get_xydata().T
        assert x[density.argmax()] == pytest.approx(np.degrees(1.3208), abs=0.05)
        assert r"\circ" in ax.get_xlabel()

    def test_marginal_of_samples(self, sampled):
        ax = plot_marginal(sampled, "slop_y")
        x, density = one(ax, "density").get_xydata().T
        assert np.trapezoid(density, x) == pytest.approx(1, abs=0.01)
        assert ax.get_ylabel() == r"probability density [$\mathrm{m^{-1}}$]"

    def test_corner(self, sampled):
        axes = np.reshape(plot_corner(sampled, labels={"slope": "m"}).axes, (3, 3))
        assert [ax.get_xlabel() for ax in axes[-1]] == [
            r"m [$\mathrm{m\,s^{-1}}$]",
            r"intercept [$\mathrm{m}$]",
            r"slop_y [$\mathrm{m}$]",
        ]
        assert f"{np.median(sampled.samples['slope'].value):.2f}" in axes[0, 0].get_title()

    def test_corner_of_one_parameter_and_an_overlay(self, sampled):
        fig = plot_corner(sampled, "slope")
        assert plot_corner(sampled, "slope", fig=fig, color="red") is fig
        assert [len(ax.patches) for ax in fig.axes] == [2]

    def test_trace(self, sampled):
        (ax,) = plot_trace(sampled, "intercept").axes
        steps, values = ax.lines[-1].get_data()
        assert_array_equal(values, u.Quantity(sampled.chain("intercept")).value[steps, 0])
        assert f"{sampled.rhat:.3f}" in ax.get_title()


class TestStyle:
    @pytest.mark.parametrize("name", plotting.__all__)
    def test_each_draws_where_asked_and_changes_no_setting(self, name, line, grid, sampled):
        first = {"plot_data": TEN["x"], "plot_grid": grid, "plot_scale": line}.get(name, sampled)
        arguments = (first, TEN["y"]) if name == "plot_data" else (first,)
        # A Figure made without pyplot shows that nothing is drawn on the current one.
        fig, before = mpl.figure.Figure(), dict(mpl.rcParams)
        whole = name in ("plot_corner", "plot_scale", "plot_trace")
        place = {"fig": fig} if whole else {"ax": fig.subplots()}
        assert getattr(plotting, name)(*arguments, **place) is next(iter(place.values()))
        fig.draw_without_rendering()
        assert dict(mpl.rcParams) == before
        assert plt.get_fignums() == []

    def test_user_settings_are_followed(self, line):
        settings = {
            "axes.prop_cycle": mpl.cycler(color=["purple"]),
            "lines.linewidth": 4,
            "figure.figsize": (3, 2),
        }
        with mpl.rc_context(settings):
            ax = plot_fit(line)
        assert same_color(ax.lines[-1].get_color(), "purple")
        assert ax.lines[-1].get_linewidth() == 4
        assert_array_equal(ax.figure.get_size_inches(), (3, 2))

    def test_points_are_light_on_a_dark_background(self, line):
        with plt.style.context("dark_background"):
            assert min(to_rgb(one(plot_fit(line), "points").get_color())) > 0.7

    def test_envelopes_differ_in_grey(self, line):
        ax = plot_fit(line)
        fills = [one(ax, f"{sigma} sigma slop").get_facecolor()[0, :3] for sigma in (1, 2, 3)]
        assert (np.diff([*np.dot(fills, [0.3, 0.59, 0.11]), 1]) > 0.05).all()


class TestRefusals:
    @pytest.mark.parametrize("name", sorted(set(plotting.__all__) - {"plot_data"}))
    @pytest.mark.parametrize("wrong", [Linear1D(), TRKFitter(), None])
    def test_not_a_result(self, name, wrong):
        with pytest.raises(TypeError, match=f"{name} needs the result of a fit.*fitter.result"):
            getattr(plotting, name)(wrong)
        assert plt.get_fignums() == []

    @pytest.mark.parametrize(
        ("function", "message"),
        [
            (plot_grid, "Chi2GridFitter"),
            (plot_marginal, "needs a posterior"),
            (plot_corner, "BayesianSampler"),
            (plot_trace, "BayesianSampler"),
        ],
    )
    def test_wrong_kind_of_result(self, line, function, message):
        with pytest.raises(TypeError, match=message):
            function(line)

    def test_no_single_scale(self, plane):
        with pytest.raises(ValueError, match="no scale to vary"):
            plot_scale(fit(IN_Y))
        with pytest.raises(ValueError, match="one input"):
            plot_scale(plane[1])

    def test_bad_names(self, grid):
        with pytest.raises(ValueError, match=r"'slop'.*\['slope', 'intercept'\]"):
            plot_marginal(grid, "slop")
        with pytest.raises(ValueError, match="plot_marginal"):
            plot_grid(grid, "slope")
        with pytest.raises(ValueError, match="named twice"):
            plot_grid(grid, "slope", "slope")

    @pytest.mark.parametrize(
        "options", [{"labels": "xy"}, {"envelopes": [-1]}, {"x_range": (1, 1)}, {"x_range": 3}]
    )
    def test_bad_options(self, line, options):
        with pytest.raises(ValueError, match=f"{next(iter(options))} must"):
            plot_fit(line, **options)

    def test_bad_overlays(self, line, plane):
        with pytest.raises(ValueError, match="empty"):
            plot_fit({})
        with pytest.raises(ValueError, match="number of inputs"):
            plot_fit({"line": line, "plane": plane[1]})
        with pytest.raises(u.UnitsError, match="share their units"):
            plot_fit({"bare": line, "metres": fit(WITH_UNITS)})

    def test_wrong_axes(self, line, plane):
        with pytest.raises(TypeError, match="Axes, not Figure"):
            plot_fit(line, plt.figure())
        with pytest.raises(ValueError, match="2 panel"):
            plot_residuals(plane[1], plt.subplots()[1])
