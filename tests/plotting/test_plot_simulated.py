"""The data beside simulated sets."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from awkward_fits import CASES, case
from drawings import drawn, one, segments
from numpy.testing import assert_allclose, assert_array_equal

from astropy_trk.plotting import plot_fit, plot_simulated


def points(ax):
    return np.vstack([line.get_xydata() for line in drawn(ax, "points")])


@pytest.mark.parametrize("name", CASES)
def test_the_data_come_first_and_every_set_is_in_view(name):
    data, *others = plot_simulated(case(name), 2, 0).axes[:3]
    whole = plot_fit(case(name))
    assert_array_equal(points(data), points(whole))
    for ax in others:
        assert (ax.get_xscale(), ax.get_yscale()) == (whole.get_xscale(), whole.get_yscale())
        assert (ax.get_xlim(), ax.get_ylim()) == (data.get_xlim(), data.get_ylim())
        assert ax.viewLim.count_contains(points(ax)) == len(points(ax))
        assert not np.array_equal(points(ax), points(data))


def test_sets_are_those_of_simulate():
    result, random = case("limits"), np.random.default_rng(3)
    for ax in plot_simulated(result, 2, seed=3).axes[1:]:
        table = result.simulate(random)
        table = table[~table["x"].mask]
        upper, lower = table["y_upper_limit"], table["y_lower_limit"]
        assert_array_equal(one(ax, "y upper limits").get_xdata(), table["x"][upper])
        assert_array_equal(points(ax)[:, 1], table["y"][~upper & ~lower])
        assert_allclose(np.ptp(segments(ax, "y bars")[..., 1], axis=1), 0.4)


def test_several_inputs_are_seen_edge_on():
    result = case("log plane")
    table = result.simulate(1)
    expected = result.model(table["x"], table["y"]), table["z"]
    assert_allclose(points(plot_simulated(result, 1, 1).axes[1]).T, expected)


def test_refusals(line):
    for n in (0, 2.5):
        with pytest.raises(ValueError, match="n must be a whole number"):
            plot_simulated(line, n)
    with pytest.raises(ValueError, match="fig must be empty"):
        plot_simulated(line, fig=plt.subplots()[0])
