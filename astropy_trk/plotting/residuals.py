"""What is left after the fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy import units as u

from .._quiet import quietly
from .._typing import Array
from ..data.columns import difference_unit
from ._bands import curve_inputs, default_sigmas, draw_envelopes, read_sigmas, typical_slop
from ._cloud import Cloud, axis_names, residual_bars
from ._groups import add_colour_bar, draw_groups, group_looks
from ._legend import add_legend
from ._scales import set_scales
from ._style import axis_label, colour, ink, panels
from ._view import FitView, plain

__all__ = ["plot_residuals"]


def plot_residuals(
    result: Any,
    ax: Any = None,
    *,
    pulls: bool = False,
    labels: Sequence[str] | None = None,
    envelopes: Sequence[float] | None = None,
    legend: bool = True,
) -> Any:
    """Draw the output less the model, in a panel for each input.

    Each bar holds the errors of all axes, carried along the curve's slope. A limit on any axis is
    an arrow that points where the true residual lies. Each group has its own colour and marker.
    If the fit is in the logarithm of the output, the residuals are in dex.

    Errors that rows share move their residuals together, which looks like a trend. The residuals
    are then decorrelated: each is its row's whitened pull, times that row's bar and slop in
    quadrature. For a good fit they scatter independently, as the bars and envelopes say.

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
        The multiples of the slop to shade, or of one for pulls. The default is 1, 2 and 3. Groups
        whose slops differ get 1 each, or none if there are more than six.
    legend : bool, optional
        Whether to name the groups, in a legend or, beyond six, on a colour bar.

    Returns
    -------
    `~matplotlib.axes.Axes`
        The axes, or an array of them if the model has several inputs.
    """
    view = FitView(result, "plot_residuals")
    is_one = pulls or view.has_one_envelope
    sigmas = read_sigmas(
        default_sigmas(view, is_one) if envelopes is None else envelopes, "envelopes"
    )
    data, inputs, looks = view.data, view.data.values[:-1], group_looks(view.data)
    names, axes = axis_names(data, labels), panels(ax, view.n_inputs)
    zeros, color = np.zeros(len(data)), ink(0.55) if looks else colour()
    if pulls:
        heights, bars = plain(result.points["pull"])[data.used], (zeros, zeros, zeros)
    else:
        heights = data.values[-1] - view.at_rows(FitView.heights)
        bars = residual_bars(
            data, view.at_rows(FitView.slopes) if view.is_pointwise else 0 * inputs
        )
        heights = heights if data.shared is None else _decorrelated(view, *bars[:2])

    pieces = [(view, color)] if is_one else [(p, look.color) for p, look in zip(view.parts, looks)]
    for axis, panel in enumerate(axes):
        minus, plus, limit = (np.array([zeros, part]) for part in bars)
        values = np.array([data.as_given.values[axis], heights])
        set_scales(panel, [data], axis, None)
        draw_groups(panel, Cloud(values, minus, plus, limit, zeros), looks)
        for part, hue in pieces if sigmas else ():
            x, widths = _widths(part, view, axis, sigmas, pulls)
            x = view.as_given(axis, x)
            roles = {"alone": is_one, "named": not looks}
            draw_envelopes(panel, x, 0 * x, widths, sigmas, hue, crowd=len(part.data), **roles)
        ends = view.as_given(axis, _widths(view, view, axis, [], pulls)[0][[0, -1]])
        panel.plot(ends, [0, 0], color=color, linestyle="-", marker="", zorder=2.4)
        panel.set_xlabel(axis_label(names[axis], data.as_given.units[axis]))
    kind = "" if data.shared is None else "decorrelated "
    unit = u.dex if view.n_inputs in data.log_axes else difference_unit(data.units[-1])
    residual = axis_label(f"{kind}residual", unit)
    axes[0].set_ylabel(rf"{kind}pull [$\sigma$]" if pulls else residual)
    if legend and looks:
        add_legend(axes[0])
        add_colour_bar(axes, looks)
    return axes[0] if view.n_inputs == 1 else np.array(axes)


def _widths(
    view: FitView, whole: FitView, axis: int, sigmas: Sequence[float], pulls: bool
) -> tuple[Array, Array]:
    """Return positions across a panel, and the (sigmas, 2, M) envelopes there."""
    position = view.data.values[axis]
    if pulls:
        return typical_slop(position, np.multiply.outer(sigmas, [[-1], [1]] + 0 * position))
    if view.n_inputs == 1 and view.is_pointwise:
        grid = curve_inputs(view, None, whole)
        return grid[0], view.parts[0].envelopes(grid, sigmas)
    return typical_slop(position, view.at_rows(lambda part, at: part.envelopes(at, sigmas)))


@quietly
def _decorrelated(view: FitView, minus: Array, plus: Array) -> Array:
    """Return the whitened pulls in the output's unit. A limit has only lost its fitted shifts."""
    pulls, factors = view.result._pulls, view.data.slop_factor
    below, above = view.at_rows(lambda part, at: part.envelopes(at, [1])[0])
    slop = np.where(pulls > 0, above, below) * (1.0 if factors is None else factors[-1])
    return pulls * np.hypot(np.where(pulls > 0, minus, plus), slop)
