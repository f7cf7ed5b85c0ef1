"""Logarithmic axes: set them, and measure room as it looks on the page."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogFormatterSciNotation, LogLocator, NullFormatter

from .._typing import Array
from ..data.dataset import Dataset

__all__ = ["page_scale", "reach", "set_scales", "shorten_log_ticks"]

# The logarithm that stands for that of zero, and the most that a float can hold.
_DECADES = 300.0


class _SparseLabels(LogFormatterSciNotation):
    """Across a decade or so, matplotlib's minor labels at 2, 3 and 4 run into each other."""

    def __call__(self, x: float, pos: Any = None) -> str:
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        is_crowded = high > 8 * low and f"{x:.0e}"[0] in "34"
        return "" if is_crowded else super().__call__(x, pos)


def set_scales(ax: Axes, sets: Sequence[Dataset], across: int, up: int | None) -> None:
    """Make an axis logarithmic if any data set was fitted so, and all can be shown so."""
    for axis, set_scale in ((across, ax.set_xscale), (up, ax.set_yscale)):
        is_log = any(axis in data.log_axes for data in sets)
        if is_log and all((data.as_given.values[axis] > 0).all() for data in sets):
            set_scale("log")
            if set_scale == ax.set_xscale:
                ax.xaxis.set_minor_formatter(_SparseLabels())


def shorten_log_ticks(axis: Axis) -> None:
    """Give a logarithmic axis few and short enough labels for a small panel."""
    low, high = sorted(axis.get_view_interval())
    if axis.get_scale() == "log":
        axis.set_minor_formatter(NullFormatter())
        if high < 30 * low:
            is_plain = low > 1e-3 and high < 1e4
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_plain else (1, 3), numticks=3))
            labels = LogFormatterSciNotation(minor_thresholds=(np.inf, np.inf))
            axis.set_major_formatter("{x:g}" if is_plain else labels)


def page_scale(ax: Axes, axis: int, values: Array) -> tuple[Callable, Callable]:
    """Return the map from an axis that shows these values to even steps, and its inverse."""
    if (ax.get_xscale(), ax.get_yscale())[axis] != "log" or (values <= 0).any():
        return np.asarray, np.asarray
    return (
        lambda shown: np.log10(np.maximum(shown, 10.0**-_DECADES)),
        lambda steps: 10.0 ** np.clip(steps, -_DECADES, _DECADES),
    )


def reach(ax: Axes, axis: int, values: Array, share: float, count: int = 2) -> Array:
    """Return even steps that span the values, and this share of their range on each side."""
    forward, back = page_scale(ax, axis, values)
    steps = forward(values[np.isfinite(values)])
    room = share * (np.ptp(steps) or abs(steps[0]) or 1.0)
    return np.asarray(back(np.linspace(steps.min() - room, steps.max() + room, count)))
