"""A look at the data before any fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._quiet import quietly
from ..data.dataset import read_data
from ._cloud import against_input, axis_names
from ._groups import add_colour_bar, draw_groups, group_looks
from ._legend import add_legend
from ._scales import set_scales
from ._selection import draw_selection
from ._style import axis_label, panels

__all__ = ["plot_data"]


def plot_data(
    x: Any,
    y: Any,
    z: Any = None,
    weights: Any = None,
    *,
    ax: Any = None,
    labels: Sequence[str] | None = None,
    color: Any = None,
    label: str | None = None,
    legend: bool = True,
    filter_non_finite: bool = False,
    **keywords: Any,
) -> Any:
    """Draw data as a fitter would read them: error bars, error ellipses and limits.

    Masked rows and rows of zero weight are left out. Beyond 1,000 error bars or 250 ellipses only
    a sample of them is drawn, and beyond 20,000 the points become a map of their density.

    Parameters
    ----------
    x, y, z, weights : array-like or `~astropy.units.Quantity`
        As in the call of `~astropy_trk.TRKFitter`. With several inputs, each has a panel.
    ax : `~matplotlib.axes.Axes` or a sequence of them, optional
        Where to draw, one for each input. The default is a new figure.
    labels : sequence of str, optional
        A name for each input and then the output. Units are appended.
    color : color, optional
        The colour of the points. By default each of the ``groups`` has its own.
    label : str, optional
        Their entry in a legend.
    legend : bool, optional
        Whether to name the ``selection`` and the ``groups``, in a legend or, beyond six groups, on
        a colour bar.
    filter_non_finite : bool, optional
        Leave out rows that hold NaN or infinity, which are otherwise an error.
    **keywords
        The fitters' other data arguments, such as ``x_err``, ``cov`` and ``groups``. The bars
        include the diagonal of a dense ``y_cov``, but not ``systematics``. ``separate`` is
        ignored, so that a fit's keywords can be passed as they are. ``log`` makes axes
        logarithmic, and the boundary of a ``selection`` is drawn.

    Returns
    -------
    `~matplotlib.axes.Axes`
        The axes, or an array of them if there are several inputs.

    Examples
    --------
    .. plot::

        from astropy_trk.datasets import tully_fisher
        from astropy_trk.plotting import plot_data

        t = tully_fisher()
        plot_data(t["log_v"], t["log_m"], x_err=t["log_v_err"], y_err=t["log_m_err"])
    """
    # A list of inputs has one dimension more than the output.
    several = isinstance(x, tuple | list) and len(x) > 1 and np.ndim(x[0]) == np.ndim(y) > 0
    n_inputs = 2 if z is not None else len(x) if several else 1
    keywords.pop("separate", None)
    data = quietly(read_data)(
        x,
        y,
        z,
        keywords | {"weights": weights},
        n_inputs=n_inputs,
        filter_non_finite=filter_non_finite,
    )
    names, axes = axis_names(data, labels), panels(ax, n_inputs)
    looks = group_looks(data)
    for axis, panel in enumerate(axes):
        cloud = against_input(data, axis)
        set_scales(panel, [data], axis, n_inputs)
        draw_groups(panel, cloud, looks, color=color, label=label)
        draw_selection(panel, data, cloud.values, axis)
        panel.set_xlabel(axis_label(names[axis], data.as_given.units[axis]))
    axes[0].set_ylabel(axis_label(names[-1], data.as_given.units[-1]))
    if legend and (looks or data.selection):
        add_legend(axes[0])
        add_colour_bar(axes, looks if color is None else [])
    return axes[0] if n_inputs == 1 else np.array(axes)
