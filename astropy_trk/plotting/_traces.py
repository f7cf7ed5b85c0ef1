"""A fit as one panel shows it: against its input, or edge-on if it has several."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._typing import Array
from ..data.dataset import Dataset
from ._bands import curve_inputs, typical_slop, unscaled
from ._cloud import Cloud, against_input, edge_on
from ._scales import reach
from ._view import FitView

__all__ = ["draw_curve", "fit_cloud", "fit_labels", "scatter", "trace"]


def trace(view: FitView, whole: FitView, ends: Array | None) -> tuple[Array, Array, Array]:
    """Return a curve's increasing x and its y, as drawn, and the fitted inputs behind them."""
    if view.n_inputs > 1:
        x = scatter(view, whole, ends, [])[0]
        return x, x, view.data.values[:-1]
    inputs = curve_inputs(view, ends, whole)
    order = np.argsort(inputs[0])
    heights = view.parts[0].heights(inputs)[order]
    return view.as_given(0, inputs[0, order]), view.as_given(-1, heights), inputs


def scatter(
    view: FitView, whole: FitView, ends: Array | None, sigmas: Sequence[float]
) -> tuple[Array, Array, Array]:
    """Return a curve's x and y, and the (sigmas, 2, M) envelopes about it."""
    if view.n_inputs > 1:
        widths = view.at_rows(lambda part, inputs: part.envelopes(inputs, sigmas))
        x, widths = typical_slop(view.at_rows(FitView.heights), widths)
        x = y = view.as_given(-1, x)
    else:
        x, y, inputs = trace(view, whole, ends)
        widths = view.parts[0].envelopes(inputs, sigmas)[..., np.argsort(inputs[0])]
    if view.n_inputs in view.data.log_axes:
        widths = y * (view.as_given(-1, widths) - 1)
    return x, y, widths


def fit_cloud(view: FitView, data: Dataset) -> Cloud:
    """Return the points of the fit's own data, or of others that have the same groups."""
    if view.n_inputs == 1:
        return against_input(data, 0)
    slopes = view.at_rows(FitView.slopes, data) if data.has_errors[:-1].any() else None
    heights = view.at_rows(FitView.heights, data)
    return edge_on(data, heights, 0 * data.values[:-1] if slopes is None else slopes)


def fit_labels(view: FitView, names: Sequence[str]) -> list[tuple[str, Any]]:
    """Return the name and the unit of the horizontal axis, and those of the vertical one."""
    units = view.data.as_given.units
    across = (names[0], units[0]) if view.n_inputs == 1 else (f"model of {names[-1]}", units[-1])
    return [across, (names[-1], units[-1])]


def draw_curve(
    ax: Axes, x: Array, y: Array, cloud: Cloud, *, extended: bool = False, **style: Any
) -> None:
    """Draw it and widen the axes, but not to follow it far from the points unless ``extended``."""
    with unscaled(ax):
        ax.plot(x, y, marker="", zorder=2.4, gid="curve", **style)
    low, high = reach(ax, 1, cloud.values[1], 0.5)
    # A logarithmic axis cannot follow a curve down through zero.
    is_shown = ax.get_yscale() != "log" or not (y <= 0).any()
    ax.update_datalim(np.column_stack([x, y if extended and is_shown else np.clip(y, low, high)]))
