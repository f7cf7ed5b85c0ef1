"""Colours, legends, titles and labels, as a journal needs them."""

import re
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from awkward_fits import case
from drawings import drawn, legend, one
from matplotlib.colors import same_color

from astropy_trk import plotting
from astropy_trk.plotting import plot_corner, plot_fit

COLUMN = {"figure.figsize": (3.4, 3.4), "font.size": 8}


def test_look_of_one_fit(line):
    options = {"data_color": "red", "band_color": "gold", "marker": "x", "band": True}
    texts = {"label": "_a $5 % \\", "data_label": r"$\alpha$"}
    ax = plot_fit(
        line, color="g", legend={"band": None, "intrinsic scatter": "$_$"}, **options, **texts
    )
    ax.figure.canvas.draw()
    assert legend(ax) == [r"$\alpha$", "_a \\$5 % \\", r"\$_\$"]
    points = one(ax, "points")
    assert same_color([one(ax, "curve").get_color(), points.get_color()], ["g", "red"])
    assert same_color(one(ax, "band").get_facecolor()[0, :3], "gold")
    assert points.get_marker() == "x" and points.get_markeredgewidth() > 0


def test_look_of_groups_and_overlays(line):
    ax = plot_fit(case("groups"), color=["r", "g", "b"], marker={"b": "*"}, legend={"a": "A"})
    for gid in ("points", "curve"):
        assert [own.get_color() for own in drawn(ax, gid)] == ["r", "g", "b"]
    assert [own.get_marker() for own in drawn(ax, "points")] == ["o", "*", "D"]
    assert legend(ax)[:3] == ["A", "b", "c"]
    ax = plot_fit({1: line, 2: case("custom")}, color={2: "k"}, marker=["v", "^"])
    assert drawn(ax, "curve")[1].get_color() == "k"
    assert [own.get_marker() for own in drawn(ax, "points")] == ["v", "^"]


@pytest.mark.parametrize(
    "options",
    [
        {"color": "rgb"},
        {"color": ["r"]},
        {"color": {"z": "r"}},
        {"marker": "?"},
        {"legend": {"z": ""}},
    ],
)
def test_bad_looks(options):
    with pytest.raises(ValueError, match=rf"{next(iter(options))} (must|names).*'a', 'b', 'c'"):
        plot_fit(case("groups"), **options)


def test_limits_are_listed_and_turn_with_the_axis():
    ax = plot_fit(case("limits"))
    assert legend(ax) == [
        "fit",
        r"intrinsic scatter (1, 2, 3$\sigma$)",
        "upper limit",
        "lower limit",
    ]
    key = ax.get_legend().legend_handles[2]
    assert key.get_marker().vertices[3, 1] < 0
    ax.invert_yaxis()
    assert key.get_marker().vertices[3, 1] > 0


def test_the_band_shows_through_a_crowd():
    ax = plot_fit(case("crowd"), band=True, band_color="red", legend=False)
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1].astype(int)
    left, right = ax.transData.transform([[-1, 0], [1, 0]])[:, 0].astype(int)
    assert (pixels[:, left:right, 0] - pixels[:, left:right, 2] > 100).any(axis=0).all()


@pytest.mark.parametrize("name", ["flare", "sampled"])
def test_titles_have_the_numbers_of_the_report(name):
    rows = {line.split()[0]: line for line in str(case(name)).splitlines() if line[0] == " "}
    for ax in plot_corner(case(name)).axes[::5]:
        parameter, title = ax.get_title().split("\n")
        power = (re.findall(r"10\^\{(-?\d+)", title) or ["0"])[0]
        found = [float(f"{own}e{power}") for own in re.findall(r"[+-]?\d+\.\d+", title)]
        printed = re.findall(r"[+-]?\d+\.\d+(?:e-\d+)?", rows[parameter])
        assert found and found == [*map(float, printed[: len(found)])]
        assert ("<" in title) == ("<" in rows[parameter]) == ("(95%)" in title)


def test_ticks_and_labels_give_the_true_values():
    fig = plot_corner(case("flare"))
    flux, day = fig.axes[12:14]
    assert "$10^{-16}$" in flux.get_xlabel() and "-2459000$" in day.get_xlabel()
    for ax, factor, offset in ((flux, 1e-16, 0), (day, 1, 2459000)):
        ticks = np.array([float(tick.get_text()) for tick in ax.get_xticklabels()])
        np.testing.assert_allclose(ticks * factor + offset, ax.get_xticks(), rtol=1e-12)
        assert ax.xaxis.get_major_formatter().get_offset() == ""
    day.set_xlabel("time")
    assert day.xaxis.get_major_formatter().get_offset() == "$+2459000$"


@pytest.mark.parametrize("options", [{"reverse": True}, {"labelpad": 0.2}, {"show_titles": True}])
def test_options_of_corner_still_apply(sampled, options):
    plot_corner(sampled, **options).canvas.draw()


@pytest.mark.parametrize("settings", [COLUMN, {}])
@pytest.mark.parametrize(
    "kind", ["corner", "trace", "marginal", "grid", "fit", "residuals", "simulated"]
)
def test_no_label_is_clipped_or_overprinted(kind, settings):
    with plt.rc_context(settings):
        place = {"fig": plt.figure()} if kind == "corner" else {}
        result = case("flare grid" if kind == "grid" else "flare")
        fig = getattr(plotting, f"plot_{kind}")(result, **place).figure
        fig.canvas.draw()
    texts = [*fig.texts]
    for ax in fig.axes:
        texts += [
            ax.title,
            ax.xaxis.label,
            ax.yaxis.label,
            ax.xaxis.offsetText,
            ax.yaxis.offsetText,
        ]
    boxes = [text.get_window_extent() for text in texts if text.get_text() and text.get_visible()]
    assert all(fig.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
    assert not any(a.padded(-1).overlaps(b.padded(-1)) for a, b in combinations(boxes, 2))
