"""Points, error bars, ellipses and limits."""

import io

import astropy.units as u
import numpy as np
import pytest
from astropy.modeling.fitting import NonFiniteValueError
from drawings import (
    arrow_direction,
    one,
    segments,
)
from numpy.testing import assert_allclose, assert_array_equal

from astropy_trk.plotting import (
    plot_data,
)


class TestData:
    def test_one_enormous_bar_does_not_set_the_view(self):
        ax = plot_data([1, 2, 3, 4], [1, 2, 3, 4], x_err=[0.1, 0.1, 50, 0.1], y_err=5)
        assert 0 < ax.get_xlim()[0] < 0.9 and 4.1 < ax.get_xlim()[1] < 5
        assert ax.get_ylim()[0] < -4 and ax.get_ylim()[1] > 9
        assert_allclose(segments(ax, "x bars")[2, :, 0], [-47, 53])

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
