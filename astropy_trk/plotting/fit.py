"""The data with the fitted curve, or with several."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from astropy import units as u
from matplotlib.axes import Axes

from .._typing import Array
from ..data.columns import read_column
from ._bands import curve_inputs, draw_envelopes, read_sigmas, typical_slop, unscaled
from ._cloud import Cloud, against_input, axis_names, edge_on
from ._marks import draw_cloud
from ._style import (
    axis_label,
    colour,
    dashes,
    ink,
    legend_label,
    line_width,
    marker,
    panels,
    percent,
)
from ._view import FitView

__all__ = ["plot_fit"]


def plot_fit(
    result: Any,
    ax: Axes | None = None,
    *,
    labels: Sequence[str] | None = None,
    envelopes: Sequence[float] | None = None,
    band: bool | None = None,
    x_range: Any = None,
    data: bool = True,
    legend: bool = True,
) -> Axes:
    """Draw the data, the fitted curve and the envelopes of its slop.

    Limits are arrows, and correlated errors are one-sigma ellipses. A model of several inputs is
    seen edge-on: the measured output against the model's value, so that the fit is the diagonal.

    Parameters
    ----------
    result : `~astropy_trk.FitResult` or mapping
        A fitter's ``result``, or a mapping of labels to results, which are overlaid.
    ax : `~matplotlib.axes.Axes`, optional
        Where to draw. The default is a new figure.
    labels : sequence of str, optional
        A name for each input and then the output. Units are appended.
    envelopes : sequence of float, optional
        The multiples of the slop to shade. The default is 1, 2 and 3, or none in an overlay.
    band : bool, optional
        Whether to shade the 68% interval of the curve itself, which is a credible band if the
        result has samples. By default a single result has it if it has samples, or has no slop.
    x_range : pair of float or `~astropy.units.Quantity`, optional
        The ends of the curve. The default spans the data.
    data : bool, optional
        Whether to draw the points.
    legend : bool, optional
        Whether to add a legend.

    Returns
    -------
    `~matplotlib.axes.Axes`

    Notes
    -----
    The envelopes show where true values lie, as quantiles of the scatter at each x, so measured
    points scatter further, by their error
    bars. They are drawn for a ``slop_y_factor`` of 1. An edge-on view has no ``band`` and no
    ``x_range``.

    Examples
    --------
    .. plot::

        from astropy.modeling.models import Linear1D
        from astropy_trk import TRKFitter
        from astropy_trk.datasets import tully_fisher
        from astropy_trk.plotting import plot_fit

        t, fitter = tully_fisher(), TRKFitter()
        fitter(Linear1D(), t["log_v"], t["log_m"], x_err=t["log_v_err"], y_err=t["log_m_err"])
        plot_fit(fitter.result, labels=["log V", "log M"])
    """
    alone = not isinstance(result, Mapping)
    views = _read_results({"fit": result} if alone else result)
    first = next(iter(views.values()))
    names, units = axis_names(first.data, labels), first.data.units
    sigmas = read_sigmas((1, 2, 3) * alone if envelopes is None else envelopes, "envelopes")
    if first.n_inputs > 1 and (band or x_range is not None):
        raise ValueError("band and x_range need a model of one input: this is seen edge-on.")
    ends = None if x_range is None else _read_range(x_range, units[0])
    (ax,) = panels(ax)

    clouds = [_cloud(view) for view in views.values()]
    shared = all(np.array_equal(cloud.values, clouds[0].values) for cloud in clouds[1:])
    for index, ((name, view), cloud) in enumerate(zip(views.items(), clouds)):
        label: str | None = legend_label(name)
        color, inputs = colour(index), view.data.values[:-1]
        if data and not shared:
            key = label if view.n_inputs > 1 else None
            draw_cloud(ax, cloud, color=color, marker=marker(index), label=key)
        elif data and index == 0:
            # Fits to the same points may have used different parts of their errors.
            draw_cloud(ax, max(clouds, key=Cloud.detail))

        if view.n_inputs > 1:
            x, widths = typical_slop(cloud.values[0], view.envelopes(inputs, sigmas))
            y, label = x, label if shared or not data else None
        else:
            inputs = curve_inputs(view, ends)
            order = np.argsort(inputs[0])
            x, y = inputs[0, order], view.heights(inputs)[order]
            widths = view.envelopes(inputs, sigmas)[..., order]
        with unscaled(ax):
            ax.plot(x, y, color=color, linestyle=dashes(index), marker="", label=label, zorder=2.4)
        _make_room(ax, x, y, cloud, extended=ends is not None)
        draw_envelopes(ax, x, y, widths, sigmas, color, alone=alone, crowd=len(view.data) * data)
        by_default = alone and (
            view.is_sampled or not np.nan_to_num(view.envelopes(inputs[:, ::50], [1])).any()
        )
        if view.n_inputs == 1 and (by_default if band is None else band):
            _draw_band(ax, view, x, view.band(inputs)[:, order], None if alone else color)

    across = names[0] if first.n_inputs == 1 else f"model of {names[-1]}"
    ax.set_xlabel(axis_label(across, units[0 if first.n_inputs == 1 else -1]))
    ax.set_ylabel(axis_label(names[-1], units[-1]))
    ax.autoscale_view()
    if legend:
        for text in ax.legend().get_texts():
            if text.get_text().startswith(" _"):
                text.set_text(text.get_text()[1:])
    return ax


def _read_results(results: Mapping) -> dict[Any, FitView]:
    views = {str(label): FitView(result, "plot_fit") for label, result in results.items()}
    if not views:
        raise ValueError("plot_fit got an empty mapping. Give it at least one result.")
    (name, first), *others = views.items()
    for label, view in others:
        if view.n_inputs != first.n_inputs:
            raise ValueError(f"'{label}' and '{name}' differ in their number of inputs.")
        if view.data.units != first.data.units:
            raise u.UnitsError(
                f"'{label}' was fitted in {view.data.units}, but '{name}' in {first.data.units}. "
                "Overlaid fits must share their units."
            )
    return views


def _read_range(x_range: Any, unit: Any) -> Array:
    ends, given, _ = read_column("x_range", x_range)
    if given is not None:
        ends = given.to(unit or u.dimensionless_unscaled, ends, u.spectral())
    if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] == ends[1]:
        raise ValueError(f"x_range must be two different finite values, not {x_range!r}.")
    return np.sort(ends)


def _cloud(view: FitView) -> Cloud:
    if view.n_inputs == 1:
        return against_input(view.data, 0)
    inputs = view.data.values[:-1]
    slopes = view.slopes(inputs) if view.data.has_errors[:-1].any() else 0 * inputs
    return edge_on(view.data, view.heights(inputs), slopes)


def _make_room(ax: Axes, x: Array, y: Array, cloud: Cloud, *, extended: bool) -> None:
    """Widen the axes for the curve, but not to follow it far from the data unless asked."""
    low, high = cloud.values[1].min(), cloud.values[1].max()
    reach = np.inf if extended else (high - low) / 2
    ax.update_datalim(np.column_stack([x, np.clip(y, low - reach, high + reach)]))


def _draw_band(ax: Axes, view: FitView, x: Array, ends: Array, color: Any) -> None:
    if np.isfinite(ends).any():
        label = f"{percent(0.68)} {'credible' if view.is_sampled else 'confidence'} band"
        hue = colour(1) if color is None else color
        with unscaled(ax):
            ax.fill_between(
                x,
                ends[0],
                ends[1],
                facecolor=(hue, 0.45 if color is None else 0.2),
                # In grey, the outline is all that tells the band from the envelopes.
                edgecolor=ink() if color is None else color,
                linestyle=":",
                linewidth=line_width(0.6),
                label=label if color is None else None,
                zorder=2.05,
                gid="band",
            )
