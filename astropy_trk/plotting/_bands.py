"""Draw a curve and the bands about it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba

from .._typing import Array
from ..results.sketch import drawn_inputs
from ._groups import FEW_GROUPS
from ._style import ink, line_width, percent, shade
from ._view import FitView

__all__ = [
    "CROWD",
    "curve_inputs",
    "default_sigmas",
    "draw_band",
    "draw_envelopes",
    "read_sigmas",
    "typical_slop",
    "unscaled",
]

# More points than this hide the shading, so its edges are drawn over them.
CROWD = 300


def read_sigmas(sigmas: Any, name: str) -> list[float]:
    """Return numbers of standard deviations, in increasing order."""
    values = np.unique(np.array(sigmas, float, ndmin=1))
    if not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"{name} must hold positive numbers of sigma, not {sigmas!r}.")
    return values.tolist()


def default_sigmas(view: FitView, is_one: bool) -> tuple[float, ...]:
    """Return three envelopes if they are drawn once, one for each of a few groups, or none."""
    return (1, 2, 3) if is_one else (1,) * (len(view.parts) <= FEW_GROUPS)


def curve_inputs(view: FitView, ends: Array | None = None, whole: FitView | None = None) -> Array:
    """Return (1, M) positions that resolve the curve, on a linear axis or a logarithmic one.

    The positions are on the fitted axis, and the ``ends`` in the given units.
    A group takes its margins from the ``whole`` fit, so that a single row has a curve too.
    """
    if not view.is_pointwise:
        return view.data.values[:1]
    ends = np.log10(ends) if ends is not None and 0 in view.data.log_axes else ends
    return drawn_inputs(view.data, (whole or view).data, ends)[None]


def typical_slop(position: Array, widths: Array) -> tuple[Array, Array]:
    """Return positions across a panel, and the median (sigmas, 2, M) slop of the points near each.

    On a curved surface, points at one place in a panel have different slopes and so widths.
    """
    rows = np.flatnonzero(np.isfinite(position) & np.isfinite(widths).all(axis=(0, 1)))
    groups = np.array_split(rows[np.argsort(position[rows])], np.clip(len(rows) // 30, 1, 20))
    centres = [np.median(position[group]) for group in groups]
    medians = np.stack([np.median(widths[..., group], axis=2) for group in groups], axis=2)
    low, high = position[rows].min(), position[rows].max()
    grid = np.linspace(low - 0.04 * (high - low), high + 0.04 * (high - low), 100)
    return grid, np.reshape(
        [np.interp(grid, centres, side) for pair in medians for side in pair], (-1, 2, len(grid))
    )


@contextmanager
def unscaled(ax: Axes) -> Iterator[None]:
    """Keep what is drawn from stretching the axes, as a pole or a steep envelope would."""
    limits = ax.dataLim.frozen()
    yield
    ax.dataLim.set(limits)


def draw_envelopes(
    ax: Axes,
    x: Array,
    y: Array,
    widths: Array,
    sigmas: Sequence[float],
    color: Any,
    *,
    crowd: int,
    alone: bool = True,
    named: bool = True,
) -> None:
    """Shade the slop about a curve, behind a ``crowd`` of that many points."""
    if not (sigmas and np.nan_to_num(widths).any()):
        return
    label = f"intrinsic scatter ({', '.join(f'{sigma:g}' for sigma in sigmas)}$\\sigma$)"
    with unscaled(ax):
        for rank, sigma in reversed(list(enumerate(sigmas))):
            fill = shade(color, rank, 0.38)
            edges = y + widths[rank]
            # Overlaid envelopes must show through each other.
            style: dict[str, Any] = {"color": fill} if alone else {"color": color, "alpha": 0.15}
            style |= {"linewidth": 0, "zorder": 0.4}
            # In placing a legend, matplotlib avoids each vertex of a filled area as it does a
            # point, and so would rather hide points. It ignores the same shapes as plain paths.
            area = ax.fill_between(x, edges[0], edges[1], **style)
            paths = PathCollection(area.get_paths(), gid=f"{sigma:g} sigma slop", **style)
            ax.add_collection(paths, autolim=False)
            area.remove()
            if named and rank == 0:
                key = style if alone else style | {"color": ink()}
                ax.fill_between([], [], label=label, **key)
            if crowd > CROWD:
                outline: dict[str, Any] = {
                    "linewidth": line_width(0.5),
                    "linestyle": "--",
                    "marker": "",
                }
                ax.plot(x, np.transpose(edges), color=color, alpha=0.6**rank, zorder=2.3, **outline)


def draw_band(
    ax: Axes,
    view: FitView,
    x: Array,
    ends: Array,
    color: Any,
    *,
    crowded: bool,
    alone: bool,
    named: bool,
) -> None:
    """Shade the curve's own interval, which goes over the points if they would hide it."""
    if np.isfinite(ends).any():
        label = f"{percent(0.68)} {'credible' if view.is_sampled else 'confidence'} band"
        with unscaled(ax):
            ax.fill_between(
                x,
                ends[0],
                ends[1],
                facecolor=to_rgba(color, 0.7 if crowded else 0.45 if alone else 0.2),
                # In grey, the outline is all that tells the band from the envelopes.
                edgecolor=ink() if alone and not crowded else color,
                linestyle="-" if crowded else ":",
                linewidth=line_width(1.0 if crowded else 0.6),
                label=label if named else None,
                zorder=2.35 if crowded else 2.05,
                gid="band",
            )
