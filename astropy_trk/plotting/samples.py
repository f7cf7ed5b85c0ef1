"""A sampler's posterior and its chains."""

from collections.abc import Mapping
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_hex

from ..results.estimates import Estimate
from ..results.posterior import probability
from ._corner import arrange, quotation
from ._style import (
    colour,
    fit_stack,
    ink,
    line_width,
    new_figure,
    parameter_label,
    shade,
    stacked_panels,
)
from ._ticks import name_axis
from ._view import FitView, check_names, plain

__all__ = ["plot_corner", "plot_trace"]

_MOST_STEPS, _MOST_WALKERS, _MOST_NAMES = 1000, 32, 8


def _read(result: Any, caller: str, names: tuple[str, ...]) -> tuple[FitView, list[str]]:
    view = FitView(result, caller)
    if not view.is_sampled:
        hint = " For a Chi2GridFitter, use plot_grid." if view.is_grid else ""
        raise TypeError(f"{caller} needs samples: the result of a BayesianSampler.{hint}")
    return view, check_names(names or view.shortlist(view.free, _MOST_NAMES), view.varying)


def plot_corner(
    result: Any,
    *names: str,
    fig: Any = None,
    labels: Mapping[str, str] | None = None,
    **options: Any,
) -> Any:
    """Draw the posterior of every pair of parameters, with the `corner` package.

    The contours hold 68.27% and 95.45% of the samples, and the lines cross at the best fit. Each
    title gives the numbers of ``print(result)``: the median and the 68.27% highest-density
    interval, or the limit on a slop that is not detected. An axis of very small, large or
    closely spaced values has its power of ten or its offset in its label.

    Parameters
    ----------
    result : `~astropy_trk.FitResult`
        The ``result`` of a `~astropy_trk.BayesianSampler`.
    *names : str
        The parameters and slops to draw. The default is all free ones. If groups make those more
        than eight, it is the shared ones and the first group's.
    fig : `~matplotlib.figure.Figure`, optional
        An empty figure, or an earlier corner plot to draw over. The default is a new figure.
    labels : mapping, optional
        Text to use in place of a parameter's name. Units are appended.
    **options
        Passed to `corner.corner`, such as ``color``, ``bins`` or ``truths``.

    Returns
    -------
    `~matplotlib.figure.Figure`
    """
    import corner

    view, shown = _read(result, "plot_corner", names)
    table, count = result.samples, len(shown)
    samples = np.column_stack([plain(table[name]) for name in shown])
    if fig is None:
        width, height = mpl.rcParams["figure.figsize"]
        side = (0.15 + 0.27 * max(count, 2)) * width
        # corner sets its own margins.
        fig = new_figure(side / width, side / height, layout="none")
    color, overlaid = options.pop("color", colour()), bool(fig.axes)
    defaults = {
        "labels": [parameter_label(name, view.units[name], labels) for name in shown],
        "bins": 30,
        # A few far samples would squeeze the rest into one bin.
        "range": np.quantile(samples, [0.0005, 0.9995], axis=0).T.tolist(),
        "levels": [probability(1), probability(2)],
        "smooth": 0.8,
        "max_n_ticks": 4,
        "truths": [view.value(name) for name in shown],
        "truth_color": color if overlaid else ink(0.7),
        "plot_datapoints": False,
        "plot_density": False,
        "fill_contours": not overlaid,
        "no_fill_contours": True,
        "hist_kwargs": {"density": True, "color": color, "linewidth": line_width(0.8)},
        "contour_kwargs": {"linewidths": line_width(0.7)},
    }
    if "levels" not in options:
        fills = ["none", *(to_hex(shade(color, rank, 0.55)) for rank in (1, 0))]
        defaults["contourf_kwargs"] = {"colors": fills}
    options = defaults | options
    # corner fails to mark the truth on a lone panel.
    lone = options.pop("truths") if count == 1 else None
    # corner takes the size of its cross from these settings, and would hide a small panel with it.
    thin = {
        "lines.linewidth": line_width(0.6),
        "lines.markersize": 0.5 * mpl.rcParams["lines.markersize"],
    }
    with mpl.rc_context(cast(Any, thin)):
        corner.corner(samples, fig=fig, color=color, **options)
    if lone is not None:
        fig.axes[0].axvline(lone[0], color=options["truth_color"])
    is_reversed = options.get("reverse", False)
    axes = np.reshape(fig.axes[:: -1 if is_reversed else 1], (count, count))
    edges = [(ax.xaxis, name) for ax, name in zip(axes[-1], shown)]
    for axis, name in edges + [(ax.yaxis, name) for ax, name in zip(axes[1:, 0], shown[1:])]:
        # Reversed, the last panel has its label in its title.
        if axis.get_label_text():
            name_axis(axis, name, view.units[name], labels, gap="\n")
    if not (overlaid or "show_titles" in options):
        for ax, name in zip(axes.diagonal(), shown):
            title = f"{parameter_label(name, None, labels)}\n{quotation(_estimate(result, name))}"
            (ax.set_xlabel if is_reversed else ax.set_title)(title, fontsize="medium")
    if not (is_reversed or "labelpad" in options):
        arrange(fig, axes)
    return fig


def _estimate(result: Any, name: str) -> Estimate:
    """Return what the report says of a parameter, or would say if it listed the population's."""
    listed = (own for own in result._layout.estimates if own.name == name)
    return next(listed, None) or result._quoted(Estimate(name, np.nan, None, ""))


def plot_trace(
    result: Any, *names: str, fig: Any = None, labels: Mapping[str, str] | None = None
) -> Any:
    """Draw each parameter against the step after warm-up, with one walker picked out.

    In a chain that has mixed, that walker roams over the whole band, and the band is level. At
    most 32 walkers and 1,000 evenly spaced steps are drawn.

    Parameters
    ----------
    result : `~astropy_trk.FitResult`
        The ``result`` of a `~astropy_trk.BayesianSampler`.
    *names : str
        The parameters and slops to draw. The default is all free ones. If groups make those more
        than eight, it is the shared ones and the first group's.
    fig : `~matplotlib.figure.Figure` or `~matplotlib.figure.SubFigure`, optional
        Where to draw. The default is a new figure.
    labels : mapping, optional
        Text to use in place of a parameter's name. Units are appended.

    Returns
    -------
    `~matplotlib.figure.Figure`
    """
    view, shown = _read(result, "plot_trace", names)
    fig, axes = stacked_panels(fig, len(shown))
    for ax, name in zip(axes, shown):
        chain = plain(result.chain(name))
        steps = np.arange(0, len(chain), -(-len(chain) // _MOST_STEPS))
        walkers = chain[steps, :: -(-chain.shape[1] // _MOST_WALKERS)]
        style: dict[str, Any] = {"linestyle": "-", "marker": ""}
        ax.plot(steps, walkers[:, 1:], color=ink(0.3), linewidth=line_width(0.3), **style)
        ax.plot(steps, walkers[:, 0], color=colour(), linewidth=line_width(0.7), **style)
        name_axis(ax.yaxis, name, view.units[name], labels, gap="\n")
        ax.margins(x=0)
    verdict = "" if result.converged else ": not converged"
    axes[0].set_title(
        rf"effective samples {result.ess:.0f}, $\hat{{R}}$ = {result.rhat:.3f}{verdict}",
        fontsize="medium",
    )
    axes[-1].set_xlabel("step")
    fit_stack(axes)
    return fig
