"""Tell groups of rows apart: by a legend if they are few, and by a colour bar if they are many."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_rgba
from matplotlib.markers import MarkerStyle

from .._typing import Array
from ..data.dataset import Dataset
from ._cloud import Cloud
from ._marks import draw_cloud
from ._style import as_text, colour, legend_label, marker

__all__ = ["FEW_GROUPS", "Look", "add_colour_bar", "chosen", "draw_groups", "group_looks"]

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
    marker: Any


def group_looks(data: Dataset, color: Any = None, symbol: Any = None) -> list[Look]:
    """Return each group's look. By default it depends on the data alone, so figures agree."""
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
    colours = chosen("color", color, labels, [colours[rank] for rank in ranks])
    markers = chosen("marker", symbol, labels, [marker(rank) for rank in ranks])
    return [Look(*own) for own in zip(labels, members, map(int, ranks), colours, markers)]


def chosen(name: str, given: Any, keys: Sequence[Any], defaults: Sequence[Any]) -> list[Any]:
    """Return a colour or marker for each key, from one for all, a list, or a mapping of some."""
    check = MarkerStyle if name == "marker" else to_rgba

    def is_one(value: Any) -> bool:
        try:
            check(value)
        except (TypeError, ValueError):
            return False
        return True

    if given is None or isinstance(given, Mapping):
        by_text = {str(key): value for key, value in (given or {}).items()}
        if unknown := sorted(by_text.keys() - {*map(str, keys)}):
            raise ValueError(f"{name} names {unknown}, but the choices are {[*map(str, keys)]}.")
        found = [by_text.get(str(key), default) for key, default in zip(keys, defaults)]
    else:
        found = [given] * len(keys) if is_one(given) or not np.iterable(given) else list(given)
    is_word = isinstance(given, str) and not is_one(given)
    if is_word or len(found) < len(keys) or not all(map(is_one, found)):
        raise ValueError(
            f"{name} must be one that matplotlib knows, or a list or mapping with one for each of "
            f"{[*map(str, keys)]}, not {given!r}."
        )
    return found[: len(keys)]


def draw_groups(
    ax: Axes,
    cloud: Cloud,
    looks: Sequence[Look],
    *,
    color: Any = None,
    symbol: Any = "o",
    label: str | None = None,
    room: int = 1,
) -> None:
    """Draw points in their groups' markers, and in their colours unless one is given.

    In a panel that has one part in ``room`` of a figure, they are drawn smaller.
    """
    if not looks:
        text = None if label is None else legend_label(label)
        draw_cloud(ax, cloud, color=color, marker=symbol, label=text, room=room)
    for look in looks:
        if len(looks) <= FEW_GROUPS:
            key = legend_label(look.label)
            key = key if label is None else f"{legend_label(label)}: {as_text(look.label)}"
        else:
            key = legend_label(label) if label is not None and look.rank == 0 else ""
        style = {"color": look.color if color is None else color, "marker": look.marker}
        style |= {"among": len(cloud.limit.T), "room": room}
        draw_cloud(ax, cloud.take(look.rows), label=key or None, **style)
    ax.autoscale_view()


def add_colour_bar(axes: Sequence[Axes], looks: Sequence[Look]) -> None:
    """Beside the axes, name as many of the groups as there is room for, unless they are few."""
    if len(looks) <= FEW_GROUPS or len({to_rgba(look.color) for look in looks}) == 1:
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
