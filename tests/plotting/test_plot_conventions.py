"""The style and the refusals that all figures share."""

import astropy.units as u
import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from astropy.modeling.models import (
    Linear1D,
)
from drawings import IN_Y, TEN, WITH_UNITS, fit, one
from matplotlib.colors import same_color, to_rgb
from numpy.testing import assert_array_equal

from astropy_trk import TRKFitter, plotting
from astropy_trk.plotting import (
    plot_corner,
    plot_fit,
    plot_grid,
    plot_marginal,
    plot_residuals,
    plot_scale,
    plot_trace,
)


class TestStyle:
    @pytest.mark.parametrize("name", plotting.__all__)
    def test_each_draws_where_asked_and_changes_no_setting(self, name, line, grid, sampled):
        first = {"plot_data": TEN["x"], "plot_grid": grid, "plot_scale": line}.get(name, sampled)
        arguments = (first, TEN["y"]) if name == "plot_data" else (first,)
        # A Figure made without pyplot shows that nothing is drawn on the current one.
        fig, before = mpl.figure.Figure(), dict(mpl.rcParams)
        whole = name in ("plot_corner", "plot_scale", "plot_simulated", "plot_trace")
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
