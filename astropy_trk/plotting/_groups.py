"""Tell groups of rows apart: by a legend if they are few, and by a colour bar if they are many."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize

from .._typing import Array
from ..data.dataset import Dataset
from ._cloud import Cloud
from ._marks import draw_cloud
from ._style import as_text, colour, legend_label, marker

__all__ = ["FEW_GROUPS", "Look", "add_colour_bar", "add_legend", "draw_groups", "group_looks"]

# As many as the palette has colours.
FEW_GROUPS = 6
# The font size of a colour bar's labels, as a share of the usual one.
_SMALL = 0.6


class Look(NamedTuple):
    """How one group is drawn. ``rank`` is its place in the legend or on the colour bar."""

    label: Any
    rows: Array
    rank: int
    color: Any


def group_looks(data: Dataset) -> list[Look]:
    """Return each group's look, which depends on the data alone and so suits every figure."""
    if data.groups is None:
        return []
    labels, members = data.groups.names, data.groups.members()
    ranks: Any = range(len(labels))
    colours: Any = [colour(rank) for rank in ranks]
    if len(labels) > FEW_GROUPS:
        if isinstance(labels[-1], str):
            # Names have no order of their own, so the bar takes that of the points.
            ranks = np.argsort([np.median(data.values[-1, rows]) for rows in members]).argsort()
        colours = mpl.colormaps["turbo"](np.linspace(0.03, 0.97, len(labels)))
    return [
        Look(n, rows, int(rank), colours[rank]) for n, rows, rank in zip(labels, members, ranks)
    ]


def draw_groups(
    ax: Axes, cloud: Cloud, looks: Sequence[Look], *, color: Any = None, label: str | None = None
) -> None:
    """Draw points in their groups' markers, and in their colours unless one is given."""
    if not looks:
        draw_cloud(ax, cloud, color=color, label=None if label is None else legend_label(label))
    for look in looks:
        if len(looks) <= FEW_GROUPS:
            key = legend_label(look.label)
            key = key if label is None else f"{legend_label(label)}: {as_text(look.label)}"
        else:
            key = legend_label(label) if label is not None and look.rank == 0 else ""
        style = {"color": look.color if color is None else color, "marker": marker(look.rank)}
        draw_cloud(ax, cloud.take(look.rows), label=key or None, among=len(cloud.limit.T), **style)
    ax.autoscale_view()


def add_legend(ax: Axes) -> None:
    """Add a legend, if anything has a label."""
    if ax.get_legend_handles_labels()[0]:
        legend = ax.legend()
        for text in legend.get_texts():
            if text.get_text().startswith(" _"):
                text.set_text(text.get_text()[1:])
        # The markers of a crowd are too small and faint to match by eye.
        for key in legend.legend_handles:
            if isinstance(key, mpl.lines.Line2D) and key.get_linestyle() == "None":
                key.set(markersize=0.85 * mpl.rcParams["lines.markersize"], alpha=1.0)


def add_colour_bar(axes: Sequence[Axes], looks: Sequence[Look]) -> None:
    """Beside the axes, name as many of the groups as there is room for, unless they are few."""
    if len(looks) <= FEW_GROUPS:
        return
    ordered, figure = sorted(looks, key=lambda look: look.rank), axes[0].figure
    shades = ListedColormap([look.color for look in ordered])
    scale = ScalarMappable(Normalize(-0.5, len(looks) - 0.5), shades)
    bar = figure.colorbar(scale, ax=axes[0] if len(axes) == 1 else list(axes), aspect=30, pad=0.02)
    size = _SMALL * mpl.rcParams["font.size"]
    room = max(axes[0].bbox.height * 72 / figure.dpi / size, 1.0)
    named = ordered[:: int(np.ceil(len(looks) / room))]
    texts = [as_text(look.label) for look in named]
    bar.set_ticks([look.rank for look in named], labels=texts, fontsize=size)
    bar.minorticks_off()
