"""Curves, envelopes, residuals and the scale."""

import astropy.units as u
import numpy as np
import pytest
from astropy.convolution import convolve_models
from astropy.modeling.models import (
    Gaussian1D,
    Polynomial1D,
    Polynomial2D,
    PowerLaw1D,
    custom_model,
)
from drawings import IN_Y, TEN, WITH_UNITS, curve, drawn, fit, legend, one, outline, segments
from numpy.testing import assert_allclose, assert_array_equal

from astropy_trk import MaxLikelihoodFitter, TRKFitter
from astropy_trk.plotting import (
    plot_fit,
    plot_residuals,
    plot_scale,
)


class TestFit:
    def test_legend_would_rather_hide_an_envelope_than_a_point(self):
        random = np.random.default_rng(0)
        x = random.uniform(-1, 1, 40)
        y = random.normal(x**2, 0.5)
        ax = plot_fit(fit({"x": x, "y": y, "y_err": 0.1}, Polynomial1D(2)))
        ax.figure.canvas.draw()
        pixels = ax.transData.transform(np.column_stack([x, y]))
        assert not ax.get_legend().get_window_extent().count_contains(pixels)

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

    @pytest.mark.parametrize("slop", ["all", "x", "y"])
    def test_the_fits_own_scale_is_highlighted(self, slop):
        result = fit(TEN, fitter=TRKFitter(slop=slop))
        lines = plot_scale(result, n_scales=2).axes[0].lines
        (dashed,) = (line for line in lines if line.get_linestyle() == "--")
        assert dashed.get_xdata()[0] == pytest.approx(result.scale, rel=1e-3)

    def test_a_limit_at_zero_is_named_at_the_edge(self):
        ax = plot_scale(fit(IN_Y, fitter=TRKFitter(slop="all")), n_scales=5).axes[0]
        assert ax.texts[0].get_text() == "$a$\n0"
        assert ax.texts[0].xy[0] == ax.lines[0].get_xdata()[0] > 0

    def test_units_and_chosen_parameters(self):
        fig = plot_scale(fit(WITH_UNITS), "intercept", labels={"intercept": "b"}, n_scales=2)
        assert fig.axes[-1].get_ylabel() == "b\n[$\\mathrm{m}$]"
        assert fig.axes[-1].get_xlabel() == r"scale $s$ [$\mathrm{s\,m^{-1}}$]"
