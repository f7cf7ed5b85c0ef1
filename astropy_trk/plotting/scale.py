"""How a TRK fit depends on the way in which its slop is split."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.ticker import NullFormatter

from .._typing import Array
from ._style import axis_label, colour, fit_stack, ink, line_width, stacked_panels
from ._ticks import name_axis
from ._view import FitView, check_names, plain

__all__ = ["plot_scale"]

_MARKS = {"a": "$a$", "s0": "$s_0$", "b": "$b$"}
_MOST_NAMES = 4


def plot_scale(
    result: Any,
    *names: str,
    fig: Any = None,
    labels: Mapping[str, str] | None = None,
    n_scales: int = 25,
) -> Any:
    """Draw both slops and the slope against TRK's scale, with a, s0 and b marked.

    The fit's own scale is highlighted. Below a, all the slop is in y, and above b it is all in x.
    The change in the slope between them is the price of not knowing where the scatter lies.

    The integral has no scale. Its fits are drawn against the share of the scatter that lies in x,
    above the rise in -2 ln L, which shows how well the data fix that share.

    Where each group has its own slop, these are the fits in which the groups share it.

    Parameters
    ----------
    result : `~astropy_trk.FitResult`
        A TRK fit of a model of one input, with slop, and with errors or slop in x.
    *names : str
        The model's parameters to draw. The default is those called slopes, or else all free ones.
        If groups make those more than four, it is the shared ones and the first group's.
    fig : `~matplotlib.figure.Figure` or `~matplotlib.figure.SubFigure`, optional
        Where to draw. The default is a new figure.
    labels : mapping, optional
        Text to use in place of a parameter's name. Units are appended.
    n_scales : int, optional
        The number of scales at which to refit, besides a, s0 and b.

    Returns
    -------
    `~matplotlib.figure.Figure`
    """
    view = FitView(result, "plot_scale")
    if view.n_inputs > 1:
        raise ValueError(
            "plot_scale needs a model of one input, as others have several scales. "
            "See result.extremes."
        )
    stems = {name.partition("[")[0] for name in view.free}
    by_split = result.method == "integral" and {"slop_x", "slop_y"} <= stems
    if "slop_x" in stems and all("[" in name for name in view.free) and len(result.extremes) == 1:
        raise ValueError(
            "These groups share no parameter, so each has a scale or split of its own. For "
            "plot_scale, fit one of them alone."
        )
    if result.scale_limits is None and not by_split:
        raise ValueError(
            f"This '{result.statistic}' fit has no scale to vary. plot_scale needs a TRK fit with "
            "slop, and with errors or slop in x."
        )
    if n_scales < 2:
        raise ValueError(f"n_scales must be at least 2, not {n_scales}.")
    slopes = [name for name in view.free_in_model if "slope" in name.partition("[")[0]]
    names = names or tuple(view.shortlist(slopes or view.free_in_model, _MOST_NAMES))
    shown = ["slop_x", "slop_y", *check_names(names, view.free_in_model)]
    if by_split:
        return _plot_split(result, shown, fig, labels, n_scales)
    extremes = result.extremes
    marks = dict(zip(extremes["fit"], plain(extremes["trk_scale"])))
    scales = _scales(np.array(list(marks.values())), view.data.values, n_scales)
    fits = result.fits_at(scales)

    fig, axes = stacked_panels(fig, len(shown))
    for ax, name in zip(axes, shown):
        ax.plot(scales, plain(fits[name]), color=colour(), marker="")
        ax.set_xscale("log")
        for scale, value in zip(marks.values(), plain(extremes[name])):
            if 0 < scale < np.inf:
                is_own = np.isclose(scale, plain(result.scale), rtol=1e-3, atol=0.0)
                style = "--" if is_own else ":"
                ax.axvline(scale, color=ink(0.6), linestyle=style, linewidth=line_width(0.7))
                ax.plot(scale, value, marker="o", color=colour(1) if is_own else ink())
        name_axis(ax.yaxis, name, getattr(fits[name], "unit", None), labels, gap="\n")
    for mark, scale in marks.items():
        # A limit at zero or infinity is named at the edge that it lies beyond.
        text = _MARKS[mark] + "\n" + (r"$\infty$" if scale == np.inf else f"{scale:.3g}")
        axes[0].annotate(
            text,
            (np.clip(scale, scales[0], scales[-1]), 1),
            xycoords=("data", "axes fraction"),
            xytext=(0, 3),
            textcoords="offset points",
            ha="center",
            va="bottom",
        )
    if scales[-1] < 100 * scales[0]:
        ticks = np.outer(10.0 ** np.arange(-1, 3) * 10 ** np.floor(np.log10(scales[0])), [1, 2, 5])
        ticks = ticks[(ticks >= scales[0]) & (ticks <= scales[-1])]
        axes[-1].set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes[-1].xaxis.set_minor_formatter(NullFormatter())
    axes[-1].set_xlabel(axis_label("scale $s$", getattr(fits["trk_scale"], "unit", None)))
    fit_stack(axes)
    return fig


def _plot_split(
    result: Any, names: list[str], fig: Any, labels: Mapping[str, str] | None, count: int
) -> Any:
    shares, best = np.linspace(0, 1, count), result.extremes[1]
    fits, (fig, axes) = result.fits_at_split(shares), stacked_panels(fig, len(names) + 1)
    for ax, name in zip(axes, [*names, "delta_minus2lnl"]):
        ax.plot(shares, plain(fits[name]), color=colour(), marker="")
        ax.axvline(
            plain(best["input_share"]).item(),
            color=ink(0.6),
            linestyle="--",
            linewidth=line_width(0.7),
        )
        ax.plot(plain(best["input_share"]), plain(best[name]), marker="o", color=colour(1))
        if name in names:
            name_axis(ax.yaxis, name, getattr(fits[name], "unit", None), labels, gap="\n")
    axes[-1].set(xlabel="share of the scatter that lies in x", ylabel=r"$\Delta(-2 \ln L)$")
    # Beyond five sigma, a split is ruled out and the curve would only flatten the minimum.
    if axes[-1].get_ylim()[1] > 25:
        axes[-1].set_ylim(-1, 25)
    fit_stack(axes)
    return fig


def _scales(marks: Array, values: Array, count: int) -> Array:
    """Return scales that reach past a and b, and include them, since the slops bend there."""
    finite = marks[(marks > 0) & np.isfinite(marks)]
    finite = finite if finite.size else np.array([values[0].std() / values[1].std()])
    low = finite.min() / (10 if (marks == 0).any() else 1.7)
    high = finite.max() * (10 if np.isinf(marks).any() else 1.7)
    return np.union1d(np.geomspace(low, high, count), finite)
