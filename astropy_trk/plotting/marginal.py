"""The posterior of one parameter."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._typing import Array
from ..data.columns import difference_unit
from ..results.posterior import probability
from ._bands import read_sigmas
from ._legend import add_legend
from ._style import colour, ink, line_width, panels, percent, shade, spans_decades
from ._ticks import name_axis
from ._view import FitView, check_names, plain

__all__ = ["plot_marginal"]

# The axis ends where the density falls below this fraction of its peak.
_FLOOR = 1e-3


def plot_marginal(
    result: Any,
    name: str | None = None,
    ax: Axes | None = None,
    *,
    sigmas: Sequence[float] = (1, 2),
    labels: Mapping[str, str] | None = None,
    legend: bool = True,
) -> Axes:
    """Draw the posterior of one parameter, with its highest-density intervals and the best fit.

    Parameters
    ----------
    result : `~astropy_trk.FitResult`
        The ``result`` of a `~astropy_trk.Chi2GridFitter` or a `~astropy_trk.BayesianSampler`.
    name : str, optional
        The parameter. The default is the first, or the first that the groups share.
    ax : `~matplotlib.axes.Axes`, optional
        Where to draw. The default is a new figure.
    sigmas : sequence of float, optional
        The intervals to shade.
    labels : mapping, optional
        Text to use in place of a parameter's name. Units are appended.
    legend : bool, optional
        Whether to add a legend.

    Returns
    -------
    `~matplotlib.axes.Axes`
    """
    view, sigmas = FitView(result, "plot_marginal"), read_sigmas(sigmas, "sigmas")
    if not (view.is_grid or view.is_sampled):
        raise TypeError(
            "plot_marginal needs a posterior: the result of a Chi2GridFitter or a BayesianSampler."
        )
    choices = list(result.axes) if view.is_grid else view.varying
    shared = [own for own in choices if view.data.groups and "[" not in own and own in view.free]
    name = check_names(shared[:1] if name is None else [name], choices)[0]
    if view.is_grid:
        (x,), density = view.marginal([name])
    else:
        x, density = _histogram(plain(result.samples[name]))

    (ax,) = panels(ax)
    first, last = np.flatnonzero(density > _FLOOR * density.max())[[0, -1]]
    shown = slice(max(first - 1, 0), last + 2)
    ax.plot(x[shown], density[shown], color=colour(), linestyle="-", marker="", gid="density")
    for rank, sigma in enumerate(sigmas):
        low, high = (float(plain(end)) for end in result.interval(name, sigma))
        inside = (low < x) & (x < high)
        ends = np.interp([low, high], x, density)
        ax.fill_between(
            np.r_[low, x[inside], high],
            np.r_[ends[0], density[inside], ends[1]],
            color=shade(colour(), rank, 0.55),
            linewidth=0,
            label=f"{sigma:g}$\\sigma$ ({percent(probability(sigma))})",
            zorder=1 - rank / 100,
            gid=f"{sigma:g} sigma",
        )
    style: dict[str, Any] = {"color": ink(), "linestyle": "--", "linewidth": line_width(0.7)}
    ax.axvline(view.value(name), label="best fit", **style)
    if view.is_grid and spans_decades(x[shown], result.axes[name]):
        ax.set_xscale("log")
    unit = view.units[name]
    name_axis(ax.xaxis, name, unit, labels)
    per = None if unit is None else difference_unit(unit) ** -1
    ax.set_ylim(bottom=0)
    name_axis(ax.yaxis, "probability density", per, None)
    if legend:
        add_legend(ax)
    return ax


def _histogram(samples: Array) -> tuple[Array, Array]:
    """Return the corners of a histogram of unit area, which far outliers do not coarsen."""
    counts, edges = np.histogram(samples, 40, tuple(np.quantile(samples, [0.0005, 0.9995])))
    return np.repeat(edges, 2)[1:-1], np.repeat(counts / np.diff(edges) / len(samples), 2)
