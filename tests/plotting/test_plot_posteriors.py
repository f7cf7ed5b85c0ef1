"""Grids, marginals, corner plots and traces."""

import astropy.units as u
import numpy as np
import pytest
from drawings import IN_Y, TEN, fit, one, outline
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from astropy_trk import Chi2GridFitter
from astropy_trk.models import AngleLine1D
from astropy_trk.plotting import (
    plot_corner,
    plot_grid,
    plot_marginal,
    plot_trace,
)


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
        assert [ax.get_xlabel().replace("\n", " ") for ax in axes[-1]] == [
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
