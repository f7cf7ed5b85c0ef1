"""The data beside data that were simulated from the fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.dataset import Dataset
from ..data.logarithms import in_logarithms
from ._cloud import axis_names
from ._groups import add_colour_bar, draw_groups, group_looks
from ._legend import add_legend
from ._marks import name_limits
from ._scales import set_scales, shorten_log_ticks
from ._selection import draw_selection
from ._style import colour, figure_for, ink, line_width
from ._ticks import name_axis
from ._traces import draw_curve, fit_cloud, fit_labels, trace
from ._view import FitView, plain

__all__ = ["plot_simulated"]


def plot_simulated(
    result: Any,
    n: int = 5,
    seed: Any = None,
    fig: Any = None,
    *,
    labels: Sequence[str] | None = None,
    legend: bool = True,
) -> Any:
    """Draw the data beside sets simulated from the fit, on shared axes, each with the fitted curve.

    If the fit describes the data, their panel looks like the others. A bend, outliers or a change
    in the scatter that only the data show is something that the fit lacks. A sampler draws each
    set from another sample of its posterior. A model of several inputs is seen edge-on, as in
    `plot_fit`.

    Parameters
    ----------
    result : `~astropy_trk.FitResult`
        A fitter's ``result``.
    n : int, optional
        The number of simulated sets.
    seed : int or `numpy.random.Generator`, optional
        Makes the sets repeatable. The first is ``result.simulate(seed)``.
    fig : `~matplotlib.figure.Figure` or `~matplotlib.figure.SubFigure`, optional
        An empty figure to draw on. The default is a new figure.
    labels : sequence of str, optional
        A name for each input and then the output. Units are appended.
    legend : bool, optional
        Whether to name the groups, the limits and the selection.

    Returns
    -------
    `~matplotlib.figure.Figure`
    """
    view, random = FitView(result, "plot_simulated"), np.random.default_rng(seed)
    if not isinstance(n, int | np.integer) or n < 1:
        raise ValueError(f"n must be a whole number of simulated sets, at least 1, not {n!r}.")
    data, is_flat = view.data, view.n_inputs == 1
    names = fit_labels(view, axis_names(data, labels))
    sets = [data, *(_as_dataset(result.simulate(random), data) for _ in range(n))]
    clouds, looks = [fit_cloud(view, own) for own in sets], group_looks(data)
    curves = [(view, ink(0.55) if looks else colour())]
    if is_flat and not view.has_one_curve:
        curves = [(part, look.color) for part, look in zip(view.parts, looks)]
    traces = [(*trace(part, view, None)[:2], hue) for part, hue in curves]

    columns = int(np.ceil(np.sqrt(n + 1)))
    rows = -(-(n + 1) // columns)
    fig = figure_for(fig, max(1.0, columns / 3), max(1.0, rows / 2.5))
    axes = _grid(fig, rows, columns, n + 1)
    for number, (ax, cloud) in enumerate(zip(axes, clouds)):
        set_scales(ax, sets, 0 if is_flat else view.n_inputs, view.n_inputs)
        draw_groups(ax, cloud, looks, color=ink(0.55) if number and not looks else None, room=n + 1)
        for x, y, hue in traces:
            draw_curve(ax, x, y, cloud, color=hue, linestyle="-", linewidth=line_width(0.6))
        draw_selection(ax, data, clouds[0].values, 0 if is_flat else None)
        ax.set_title(f"simulation {number}" if number else "data", fontsize="medium")
        ax.autoscale_view()
    texts = fig.supxlabel("", fontsize="medium"), fig.supylabel("", fontsize="medium")
    for axis, (name, unit), text in zip((axes[0].xaxis, axes[0].yaxis), names, texts):
        name_axis(axis, str(name), unit, None, text=text)
        shorten_log_ticks(axis)
    if legend:
        name_limits(axes[0], clouds, view)
        add_legend(axes[0], fig, loc="outside upper center", ncols=3, frameon=False)
        add_colour_bar(axes, looks)
    return fig


def _grid(fig: Any, rows: int, columns: int, count: int) -> list[Any]:
    if fig.axes:
        raise ValueError("fig must be empty, since plot_simulated makes its own panels.")
    axes = list(fig.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).flat)
    for spare in range(count, len(axes)):
        axes[spare].remove()
        axes[spare - columns].tick_params(axis="x", which="both", labelbottom=True)
    return axes[:count]


def _as_dataset(table: Any, data: Dataset) -> Dataset:
    """Return the data with the values, error bars and limits of a simulated table."""
    given, zeros = data.as_given, np.zeros(data.values.shape)

    def columns(ending: str, defaults: Any) -> Any:
        names = (name + ending for name in data.names)
        return np.array(
            [
                plain(table[n])[data.used] if n in table.colnames else d
                for n, d in zip(names, defaults)
            ]
        )

    minus, plus = (columns(f"_err_{side}", columns("_err", zeros)) for side in ("minus", "plus"))
    # The table's bars leave out the diagonal of a dense matrix, which the data's bars include.
    for axis in data.shared.matrices if data.shared else ():
        minus[axis], plus[axis] = given.minus[axis], given.plus[axis]
    drawn = replace(
        given,
        values=columns("", zeros),
        minus=minus,
        plus=minus if np.array_equal(minus, plus) else plus,
        limit=columns("_upper_limit", zeros) - columns("_lower_limit", zeros),
        shared=None,
        selection=None,
    )
    return in_logarithms(drawn, [data.names[a] for a in data.log_axes]) if data.log_axes else drawn
