"""Draw points with their error bars, ellipses and limits, however many there are."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path

from .._typing import Array
from ._cloud import Cloud
from ._scales import page_scale, reach
from ._style import ink, line_width, tint
from ._view import FitView

__all__ = ["draw_cloud", "name_limits"]

# Beyond this many points, error bars hide each other, so only a sample is drawn. Ellipses take
# more ink, and so crowd sooner.
_ALL_BARS, _ALL_ELLIPSES = 1000, 250
# Beyond this many, markers merge into a blot, so their density is drawn.
_ALL_MARKERS, _DENSITY_BINS = 20_000, 160
_MOST_ARROWS = 500

# An upward arrow whose tail is on the point.
_ARROW = np.array([[-0.2, 0], [0.2, 0], [0, 0], [0, 1], [-0.22, 0.68], [0, 1], [0.22, 0.68]])
_ARROW_CODES = [Path.MOVETO, Path.LINETO] * 2 + [Path.MOVETO, Path.LINETO, Path.LINETO]


def draw_cloud(
    ax: Axes,
    cloud: Cloud,
    *,
    color: Any = None,
    marker: Any = "o",
    label: str | None = None,
    among: int = 0,
    room: int = 1,
) -> None:
    """Draw detections as markers, limits as arrows, and errors as bars or ellipses.

    One group of a panel's points is drawn as lightly as suits all those that it is ``among``, and
    leaves its caller to rescale the axes.
    """
    cloud = cloud.take(np.flatnonzero(np.isfinite(cloud.values).all(axis=0)))
    own = cloud.values.shape[1]
    count = among or own
    # A black crowd would hide the lines that are drawn over it.
    color = ink(0.85 if count <= _ALL_BARS else 0.55) if color is None else color
    # Marks shrink as they crowd.
    size = float(np.clip((30 / max(count * room, 1)) ** 0.3, 0.22, 1.0))
    detected = ~cloud.limit.any(axis=0)
    dense = detected.sum() > _ALL_MARKERS
    if dense:
        _draw_density(ax, cloud.values[:, detected], color)
    # Even when empty, this stands for the points in a legend.
    ax.plot(
        *cloud.values[:, detected & ~dense],
        linestyle="none",
        marker=marker,
        markersize=0.85 * size * mpl.rcParams["lines.markersize"],
        markeredgewidth=0 if MarkerStyle(marker).is_filled() else line_width(0.7 * size),
        color=color,
        alpha=None if count <= _ALL_BARS else 0.5,
        rasterized=count > _ALL_BARS,
        label=label,
        zorder=2.2,
        gid="points",
    )
    most = _ALL_ELLIPSES if cloud.correlation.any() else _ALL_BARS
    barred = cloud
    if count > most:
        barred = cloud.take(_sample(np.arange(own), -(-(most // 10) * own // count)))
    strength = 0.3 + 0.5 * size if count <= most else 0.9
    style = {"colors": [tint(color, strength)], "linewidths": line_width(0.2 + 0.45 * size)}
    _draw_errors(ax, barred, style | {"zorder": 2.1})
    for axis in (0, 1):
        for side in (1, -1):
            rows = _sample(np.flatnonzero(cloud.limit[axis] == side), _MOST_ARROWS)
            if rows.size:
                _draw_arrows(
                    ax, cloud.values[:, rows], axis, side, color, max(size, 0.6 / room**0.3)
                )
    if not among:
        ax.autoscale_view()


def name_limits(ax: Axes, clouds: Sequence[Cloud], view: FitView, color: Any = None) -> None:
    """Add a legend's entry for each kind of limit among the points."""
    for axis, where in ((1, ""), (0, " on x" if view.n_inputs == 1 else " on the model")):
        for side, kind in ((1, "upper"), (-1, "lower")):
            label = f"{kind} limit{where}"
            is_new = label not in ax.get_legend_handles_labels()[1]
            if is_new and any((cloud.limit[axis] == side).any() for cloud in clouds):
                (key,) = ax.plot([], [], linestyle="none", markerfacecolor="none", label=label)
                key.set(color=ink() if color is None else color, markeredgewidth=line_width(0.6))
                key.set_markersize(0.75 * mpl.rcParams["font.size"])
                _point(ax, key, _ARROW - [0, 0.5], axis, side)


def _sample(rows: Array, most: int) -> Array:
    # Seeded, so that a figure is the same every time.
    return rows if len(rows) <= most else np.random.default_rng(0).choice(rows, most, replace=False)


def _draw_density(ax: Axes, values: Array, color: Any) -> None:
    edges = []
    for row, scale in zip(values, (ax.get_xscale(), ax.get_yscale())):
        if scale == "log" and (row > 0).any():
            edges.append(np.exp(np.histogram_bin_edges(np.log(row[row > 0]), _DENSITY_BINS)))
        else:
            edges.append(np.histogram_bin_edges(row, _DENSITY_BINS))
    counts = np.histogram2d(values[0], values[1], edges)[0]
    shades = LinearSegmentedColormap.from_list("", [to_rgba(color, 0.15), to_rgba(color, 0.8)])
    mesh = ax.pcolormesh(
        edges[0],
        edges[1],
        np.ma.masked_equal(counts.T, 0),
        cmap=shades,
        norm=LogNorm(1, max(counts.max(), 2)),
        shading="flat",
        rasterized=True,
        zorder=2,
        gid="density",
    )
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()


def _draw_errors(ax: Axes, cloud: Cloud, style: dict[str, Any]) -> None:
    sized = (cloud.minus + cloud.plus > 0) & (cloud.limit == 0)
    tilted = (cloud.correlation != 0) & sized.all(axis=0)
    for axis, name in enumerate("xy"):
        part = cloud.take(np.flatnonzero(sized[axis] & ~tilted))
        ends = np.array([part.values, part.values])
        ends[0, axis] -= part.minus[axis]
        ends[1, axis] += part.plus[axis]
        _add_lines(ax, ends, f"{name} bars", style)
        if ends.size:
            # A few enormous bars run off the axes, rather than squeeze the points into a corner.
            forward, back = page_scale(ax, axis, cloud.values[axis])
            values, centres = forward(cloud.values[axis]), part.values[axis]
            # Laid off upwards, a bar has a length even if it reaches zero on a logarithmic axis.
            lengths = forward(centres + part.minus[axis] + part.plus[axis]) - forward(centres)
            room = max(0.1 * np.ptp(values), 2 * np.median(lengths))
            shown = np.hstack(list(ends))
            shown[axis] = np.clip(shown[axis], back(values.min() - room), back(values.max() + room))
            ax.update_datalim(shown.T)

    part, angle = cloud.take(np.flatnonzero(tilted)), np.linspace(0, 2 * np.pi, 65)[:, None]
    # cos(t) and cos(t - arccos(rho)) trace the one-sigma contour of a unit correlated pair.
    phases = np.array([0 * part.correlation, np.arccos(part.correlation)])
    offsets = np.cos(angle[:, :, None] - phases)
    outlines = part.values + offsets * np.where(offsets > 0, part.plus, part.minus)
    _add_lines(ax, outlines, "ellipses", style)
    if outlines.size:
        shown = np.hstack(list(outlines))
        for axis, scale in enumerate((ax.get_xscale(), ax.get_yscale())):
            if scale == "log":
                shown[axis] = np.maximum(shown[axis], reach(ax, axis, cloud.values[axis], 0.25)[0])
        ax.update_datalim(shown.T)


def _add_lines(ax: Axes, vertices: Array, name: str, style: dict[str, Any]) -> None:
    """Add a line for each point, given (vertices, 2, N) coordinates."""
    if vertices.size:
        lines = LineCollection(list(vertices.transpose(2, 0, 1)), gid=name, **style)
        ax.add_collection(lines, autolim=False)


def _draw_arrows(ax: Axes, values: Array, axis: int, side: int, color: Any, size: float) -> None:
    (arrows,) = ax.plot(
        *values,
        linestyle="none",
        color=color,
        markerfacecolor="none",
        markersize=4.5 * size * mpl.rcParams["lines.markersize"],
        markeredgewidth=line_width(0.7 * size),
        zorder=2.2,
        gid=f"{'xy'[axis]} {'upper' if side > 0 else 'lower'} limits",
    )

    # Autoscaling sees only an arrow's tail, so leave room for its head.
    margin = max(mpl.rcParams["axes.ymargin" if axis else "axes.xmargin"], 0.08)
    (ax.set_ymargin if axis else ax.set_xmargin)(margin)

    _point(ax, arrows, _ARROW, axis, side)


def _point(ax: Axes, arrows: Line2D, shape: Array, axis: int, side: int) -> None:
    """Give a line arrows that point to the true values, and its copy in a legend too."""

    def point(_: Any = None) -> None:
        inverted = (ax.xaxis, ax.yaxis)[axis].get_inverted()
        vertices = shape * (side if inverted else -side)
        legends = [own for own in (ax.get_legend(), *ax.figure.legends) if own is not None]
        for line in (arrows, *(key for own in legends for key in own.get_lines())):
            if line.get_label() == arrows.get_label():
                line.set_marker(Path(vertices if axis else vertices[:, ::-1], _ARROW_CODES))

    # Markers live on the page, so they must turn round when an axis of magnitudes is inverted.
    point()
    ax.callbacks.connect("ylim_changed" if axis else "xlim_changed", point)
