"""What is left after the fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.columns import difference_unit
from ._bands import curve_inputs, draw_envelopes, read_sigmas, typical_slop
from ._cloud import Cloud, axis_names, residual_bars
from ._marks import draw_cloud
from ._style import axis_label, colour, panels
from ._view import FitView, plain

__all__ = ["plot_residuals"]


def plot_residuals(
    result: Any,
    ax: Any = None,
    *,
    pulls: bool = False,
    labels: Sequence[str] | None = None,
    envelopes: Sequence[float] = (1, 2, 3),
) -> Any:
    """Draw the output less the model, in a panel for each input.

    Each bar holds the errors of all axes, carried along the curve's slope. A limit on any axis is
    an arrow that points where the true residual lies.

    Parameters
    ----------
    result : `~astropy_trk.FitResult`
        A fitter's ``result``.
    ax : `~matplotlib.axes.Axes` or a sequence of them, optional
        Where to draw, one for each input. The default is a new figure.
    pulls : bool, optional
        Draw each point's distance from the curve in standard deviations, slop included. For a
        good fit these follow a unit Gaussian. Limits have no pull, and are left out.
    labels : sequence of str, optional
        A name for each input and then the output. Units are appended.
    envelopes : sequence of float, optional
        The multiples of the slop to shade, or of one for pulls.

    Returns
    -------
    `~matplotlib.axes.Axes`
        The axes, or an array of them if the model has several inputs.
    """
    view, sigmas = FitView(result, "plot_residuals"), read_sigmas(envelopes, "envelopes")
    data, inputs = view.data, view.data.values[:-1]
    names, axes = axis_names(data, labels), panels(ax, view.n_inputs)
    zeros = np.zeros(len(data))
    if pulls:
        heights, bars = plain(result.points["pull"])[data.used], (zeros, zeros, zeros)
    else:
        heights = data.values[-1] - view.heights(inputs)
        bars = residual_bars(data, view.slopes(inputs) if view.is_pointwise else 0 * inputs)

    for axis, panel in enumerate(axes):
        minus, plus, limit = (np.array([zeros, part]) for part in bars)
        draw_cloud(panel, Cloud(np.array([inputs[axis], heights]), minus, plus, limit, zeros))
        if pulls:
            x, widths = typical_slop(
                inputs[axis], np.multiply.outer(sigmas, np.outer([-1, 1], zeros + 1))
            )
        elif view.n_inputs == 1 and view.is_pointwise:
            grid = curve_inputs(view)
            x, widths = grid[0], view.envelopes(grid, sigmas)
        else:
            x, widths = typical_slop(inputs[axis], view.envelopes(inputs, sigmas))
        draw_envelopes(panel, x, 0 * x, widths, sigmas, colour(), crowd=len(data))
        panel.plot(x[[0, -1]], [0, 0], color=colour(), linestyle="-", marker="", zorder=2.4)
        panel.set_xlabel(axis_label(names[axis], data.units[axis]))
    residual = axis_label("residual", difference_unit(data.units[-1]))
    axes[0].set_ylabel(r"pull [$\sigma$]" if pulls else residual)
    return axes[0] if view.n_inputs == 1 else np.array(axes)
