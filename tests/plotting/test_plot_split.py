"""The integral's fits against the share of the slop that lies in x, and their figure."""

import numpy as np
import pytest
from astropy.modeling.models import Linear1D, Polynomial1D
from drawings import fit

from astropy_trk import TRKFitter
from astropy_trk.plotting import plot_scale

TRUE, ACROSS, UP = np.random.default_rng(0).normal(size=(3, 80))
ERRORS = {"x_err": 0.05, "y_err": 0.05}
PARABOLA = {"x": TRUE + 0.2 * ACROSS, "y": TRUE**2 + 0.3 * UP} | ERRORS


@pytest.fixture(scope="module")
def result():
    return fit(PARABOLA, Polynomial1D(2))


def test_the_ends_on_a_line_are_the_two_regressions():
    x, y = TRUE + 0.3 * ACROSS, 2 * TRUE + 0.6 * UP
    line = fit({"x": x, "y": y} | ERRORS, Linear1D(), TRKFitter(method="integral"))
    (xx, xy), (_, yy) = np.cov(x, y, ddof=0) - 0.05**2 * np.eye(2)
    fits = line.fits_at_split([0, 0.5, 1])
    assert list(fits["slope"][::2]) == pytest.approx([xy / xx, yy / xy], rel=1e-3)
    # A line through a Gaussian cloud cannot tell.
    assert list(fits["delta_minus2lnl"]) == pytest.approx([0, 0, 0], abs=1e-3)


def test_the_ends_are_the_fits_with_slop_on_one_axis(result):
    fits = result.fits_at_split([0, 0.3, 1])
    assert list(fits["input_share"]) == pytest.approx([0, 0.3, 1], abs=0.01)
    for row, axis in zip(fits[::2], "yx"):
        alone = fit(PARABOLA, Polynomial1D(2), TRKFitter(slop=axis))
        for name in ("c0", "c1", "c2", f"slop_{axis}"):
            assert row[name] == pytest.approx(alone[name], abs=0.03 * alone.std(name))
        assert row["delta_minus2lnl"] == pytest.approx(alone.minus2lnl - result.minus2lnl, abs=0.01)


def test_the_figure_draws_those_fits_and_marks_the_best(result):
    axes = plot_scale(result, "c2", n_scales=3).axes
    fits, names = result.fits_at_split([0, 0.5, 1]), ["slop_x", "slop_y", "c2", "delta_minus2lnl"]
    assert len(axes) == len(names) and "share" in axes[-1].get_xlabel()
    for ax, name in zip(axes, names):
        curve, _, mark = ax.lines
        assert curve.get_xydata() == pytest.approx(np.c_[[0, 0.5, 1], fits[name]])
        assert mark.get_ydata()[0] == pytest.approx(0 if "delta" in name else result[name])
        assert 0 < mark.get_xdata()[0] < 1


def test_only_a_split_that_exists_can_be_varied(result, line):
    with pytest.raises(ValueError, match="between 0 and 1"):
        result.fits_at_split([1.5])
    with pytest.raises(ValueError, match="no split"):
        line.fits_at_split([0.5])
    with pytest.raises(ValueError, match="no scale"):
        plot_scale(fit(PARABOLA, Polynomial1D(2), TRKFitter(slop="y")))
