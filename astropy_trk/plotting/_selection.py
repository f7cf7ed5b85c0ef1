"""Draw the boundary of a selection."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from .._typing import Array
from ..data.dataset import Dataset
from ._bands import unscaled
from ._scales import page_scale, reach
from ._style import colour, ink, line_width, percent, tint

__all__ = ["draw_selection"]

# In shares of the data's range: how far the axes widen for a cut, and how far hatching extends.
_NEAR, _FAR = 0.25, 10.0
# Each contour's share of the greatest chance, and its dashes.
_LEVELS = {0.1: ":", 0.5: "--", 0.9: "-"}
_NODES, _MOST_TICKS = 200, 1000
_LABEL = "selection"


def draw_selection(
    ax: Axes, data: Dataset, values: Array, across: int | None, color: Any = None
) -> None:
    """Draw what a panel can show of it, given its (2, N) points and the input that lies across."""
    data = data.as_given
    if data.selection is None:
        return
    # Grey ticks would pass for error bars, but with groups a colour would pass for one of them.
    ticks = color if color is not None else ink(0.5) if data.groups else colour(1)
    axes, color = (across, len(data.names) - 1), ink(0.7) if color is None else color
    style = {"color": color, "linewidth": line_width(0.7), "linestyle": "--", "marker": ""}
    keys: list[dict[str, Any]] = []
    if data.selection.window is not None:
        for place, axis in enumerate(axes):
            for side, cuts in enumerate(() if axis is None else data.selection.window[:, axis]):
                keys += _draw_cut(ax, values, place, side, cuts, style, ticks)
    elif {*data.selection.axes} <= {*axes}:
        keys = _draw_contours(ax, data, values, across, style)
    if keys and not any(label.startswith(_LABEL) for label in ax.get_legend_handles_labels()[1]):
        key: dict[str, Any] = {"label": _LABEL} | keys[0]
        ax.plot([], [], **key)
    ax.autoscale_view()


def _draw_cut(
    ax: Axes, values: Array, axis: int, side: int, cuts: Array, style: dict[str, Any], ticks: Any
) -> list[dict[str, Any]]:
    """Draw the low or high end of each row's range, and return its style if it is in sight."""
    low, high = reach(ax, axis, values[axis], _NEAR)
    along, order = values[1 - axis], slice(None, None, 1 if axis else -1)
    is_near = (low <= cuts) & (cuts <= high)
    if not is_near.any():
        return []
    ax.update_datalim(np.column_stack([along[is_near], cuts[is_near]][order]))
    far = reach(ax, axis, values[axis], _FAR)[side]
    hatching: dict[str, Any] = {"facecolor": "none", "edgecolor": tint(style["color"], 0.3)}
    hatching |= {"hatch": "//", "linewidth": 0, "zorder": 0.5, "gid": "excluded"}
    rows = np.argsort(along)
    with unscaled(ax):
        if (cuts == cuts[0]).all():
            (ax.axhspan if axis else ax.axvspan)(cuts[0], far, **hatching)
            (ax.axhline if axis else ax.axvline)(cuts[0], gid="selection", **style)
            return [style]
        if _is_smooth(page_scale(ax, axis, values[axis])[0](cuts[rows])):
            (ax.fill_between if axis else ax.fill_betweenx)(
                along[rows], cuts[rows], far, **hatching
            )
        else:
            rows = np.flatnonzero(np.isfinite(cuts))[:: 1 + len(cuts) // _MOST_TICKS]
            style = style | {"linestyle": "none", "marker": "_" if axis else "|"}
            style |= {"color": ticks, "markeredgewidth": line_width(0.5)}
            style |= {"markersize": 0.8 * mpl.rcParams["lines.markersize"]}
        ax.plot(*[along[rows], cuts[rows]][order], gid="selection", zorder=1.9, **style)
    return [style]


def _is_smooth(cuts: Array) -> bool:
    """Whether cuts in this order trace a curve. Unrelated ones cross their range many times."""
    crossings = min(1.01 + len(cuts) / 20, 4.0)
    return bool(np.isfinite(cuts).all() and np.abs(np.diff(cuts)).sum() < crossings * np.ptp(cuts))


def _draw_contours(
    ax: Axes, data: Dataset, values: Array, across: int | None, style: dict[str, Any]
) -> list[dict[str, Any]]:
    assert data.selection is not None and data.selection.function is not None
    x, y = (reach(ax, axis, own, 2 * _NEAR, _NODES) for axis, own in enumerate(values))
    at = [x if axis == across else own[0] for axis, own in enumerate(data.values[:-1])]
    chance = np.nan_to_num(data.selection.function([*at, y[:, None] + 0 * x])).clip(0.0, 1.0)
    shares = [share for share in _LEVELS if chance.min() < share * chance.max()]
    if not shares:
        return []
    with unscaled(ax):
        contours = ax.contour(
            x,
            y,
            chance / chance.max(),
            shares,
            colors=[style["color"]],
            linewidths=style["linewidth"],
            linestyles=[_LEVELS[share] for share in shares],
            zorder=1.9,
        )
    contours.set_gid("selection")
    contours.sticky_edges.x.clear()
    contours.sticky_edges.y.clear()
    return [style | {"label": f"{_LABEL} ({', '.join(map(percent, shares))})"}]
