"""The data with the fitted curve, or with several."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from astropy import units as u
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like

from .._typing import Array
from ..data.columns import read_column
from ._bands import CROWD, curve_inputs, default_sigmas, draw_band, draw_envelopes, read_sigmas
from ._cloud import Cloud, axis_names
from ._groups import FEW_GROUPS, add_colour_bar, chosen, draw_groups, group_looks
from ._legend import add_legend, rename_entries
from ._marks import draw_cloud, name_limits
from ._scales import set_scales
from ._selection import draw_selection
from ._style import as_text, axis_label, colour, dashes, ink, legend_label, line_width, panels
from ._style import marker as default_marker
from ._traces import draw_curve, fit_cloud, fit_labels, scatter, trace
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
    legend: bool | Mapping[Any, str | None] = True,
    color: Any = None,
    marker: Any = None,
    label: str | None = None,
    data_color: Any = None,
    data_label: str | None = None,
    band_color: Any = None,
) -> Axes:
    """Draw the data, the fitted curve and the envelopes of its slop.

    Limits are arrows, and correlated errors are one-sigma ellipses. A model of several inputs is
    seen edge-on: the measured output against the model's value, so that the fit is the diagonal.
    Each group has its own colour and marker, and its own curve unless the groups share one.
    An axis that was fitted with ``log`` is logarithmic, and keeps the data's own units.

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
        Groups whose curves or slops differ get 1 each, or none if there are more than six.
    band : bool, optional
        Whether to shade the 68% interval of the curve itself, which is a credible band if the
        result has samples. By default a single result has it if it has samples, or has no slop,
        unless it has more than six curves.
    x_range : pair of float or `~astropy.units.Quantity`, optional
        The ends of the curve. The default spans the data, or each group's own.
    data : bool, optional
        Whether to draw the points, and the boundary of their selection.
    legend : bool or mapping, optional
        Whether to add a legend, and a colour bar that names the groups if there are over six.
        A mapping gives entries new text, or drops those that it maps to None. Its keys are an
        entry's usual text, or ``"intrinsic scatter"``, ``"band"`` or ``"selection"``.
    color : color, or a list or mapping of them, optional
        The colour of the curve and its envelopes. A list or a mapping of labels gives one to each
        fit of an overlay, or else to each group, whose points take it too.
    marker : marker, or a list or mapping of them, optional
        The points' marker. A list or a mapping gives one to each group, or to each fit of an
        overlay whose points differ.
    label : str, optional
        The curve's entry in the legend. An overlay takes its entries from the mapping's keys.
    data_color : color, optional
        The colour of all the points.
    data_label : str, optional
        The points' entry in the legend. By default they have none, unless they are in groups.
    band_color : color, optional
        The colour of the ``band``.

    Returns
    -------
    `~matplotlib.axes.Axes`

    Notes
    -----
    The envelopes show where true values lie, as quantiles of the scatter at each x, so measured
    points scatter further, by their error bars. They are drawn for a ``slop_y_factor`` of 1. An
    edge-on view has no ``band`` and no ``x_range``.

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
    if label is not None and not alone:
        raise ValueError(
            "label names a single fit. In an overlay, the mapping's keys are the labels."
        )
    views = _read_results({"fit" if label is None else label: result} if alone else result)
    first = next(iter(views.values()))
    names, units = axis_names(first.data, labels), first.data.as_given.units
    if envelopes is None:
        envelopes = default_sigmas(first, _is_one(first)) if alone else ()
    sigmas = read_sigmas(envelopes, "envelopes")
    if first.n_inputs > 1 and (band or x_range is not None):
        raise ValueError("band and x_range need a model of one input: this is seen edge-on.")
    ends = None if x_range is None else _read_range(x_range, units[0])
    sets = [view.data for view in views.values()]
    if ends is not None and ends[0] <= 0 and any(0 in own.log_axes for own in sets):
        raise ValueError(f"x_range must be positive for a fit in the logarithm of x: {x_range!r}.")
    clouds = [fit_cloud(view, view.data) for view in views.values()]
    shared = all(np.array_equal(cloud.values, clouds[0].values) for cloud in clouds[1:])
    # Fits to the same points may have used different groups, and different parts of their errors.
    grouped = max(sets, key=lambda own: len(own.groups.names) if own.groups else 0)
    looks = group_looks(grouped, color if alone else None, marker if shared else None)
    # In an overlay colours tell the fits apart, and otherwise the groups.
    if alone and looks:
        colours = [color if color is not None and is_color_like(color) else ink(0.55)]
    else:
        colours = chosen("color", color, [*views], [*map(colour, range(len(views)))])
    keys = [*views][: 1 if shared else None]
    defaults = [*map(default_marker, range(len(keys)))]
    markers = chosen("marker", None if shared and looks else marker, keys, defaults)
    (ax,) = panels(ax)
    set_scales(ax, sets, 0 if first.n_inputs == 1 else first.n_inputs, first.n_inputs)

    if data and shared:
        hue = ink() if data_color is None and looks and not alone else data_color
        cloud = max(clouds, key=Cloud.detail)
        draw_groups(ax, cloud, looks, color=hue, symbol=markers[0], label=data_label)
    for index, ((name, view), cloud, own) in enumerate(zip(views.items(), clouds, colours)):
        text: str | None = legend_label(name)
        if data and not shared:
            key, text = (text, None) if view.n_inputs > 1 else (None, text)
            key = key if data_label is None else f"{legend_label(name)}: {as_text(data_label)}"
            hue = own if data_color is None else data_color
            draw_cloud(ax, cloud, color=hue, marker=markers[index], label=key)
        hues = [look.color for look in looks] if alone and looks else [own] * len(view.parts)
        is_single = view.has_one_curve or view.n_inputs > 1
        is_crowded = not is_single and len(hues) > FEW_GROUPS
        has_band = band
        if band is None:
            has_band = alone and not is_crowded and (view.is_sampled or not _has_slop(view))
        # The band of many points is narrow, and a line of the usual width would cover it.
        is_dense = data and len(view.data) > CROWD
        width = line_width(0.5 if is_crowded or (is_dense and has_band) else 1.0)
        style: dict[str, Any] = {"linestyle": dashes(index), "linewidth": width}
        if label is not None and not is_single:
            ax.plot([], [], color=own, marker="", label=text, **style)
        for number, (part, hue) in enumerate([(view, own)] if is_single else zip(view.parts, hues)):
            x, y, inputs = trace(part, view, ends)
            # A group's curve is named by its points, if they are drawn.
            if alone and not is_single:
                text = None if data or is_crowded else legend_label(looks[number].label)
            draw_curve(ax, x, y, cloud, extended=ends is not None, color=hue, label=text, **style)
            text = None
            if has_band and view.n_inputs == 1:
                edges = part.parts[0].band(inputs)[:, np.argsort(inputs[0])]
                is_lone = alone and not looks
                hue = band_color if band_color is not None else colour(1) if is_lone else hue
                roles = {"alone": is_lone, "named": alone and number == 0}
                draw_band(ax, view, x, edges, hue, crowded=is_dense, **roles)
        pieces = [(view, own)] if _is_one(view) else list(zip(view.parts, hues))
        for number, (part, hue) in enumerate(pieces if sigmas else ()):
            x, y, widths = scatter(part, view, ends, sigmas)
            roles = {"alone": alone and len(pieces) == 1, "named": alone and number == 0}
            draw_envelopes(ax, x, y, widths, sigmas, hue, crowd=len(part.data) * data, **roles)
    if data:
        name_limits(ax, clouds, first, data_color)
        for points, cloud, hue in zip(sets, clouds, colours):
            across = 0 if first.n_inputs == 1 else None
            draw_selection(ax, points, cloud.values, across, None if shared else hue)

    xlabel, ylabel = (axis_label(*own) for own in fit_labels(first, names))
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.autoscale_view()
    if isinstance(legend, Mapping):
        rename_entries(ax, legend)
    if legend or isinstance(legend, Mapping):
        add_legend(ax)
        has_curves = not (first.has_one_curve or first.n_inputs > 1)
        if alone and (has_curves or (data and data_color is None)):
            add_colour_bar([ax], looks)
    return ax


def _is_one(view: FitView) -> bool:
    """Whether one curve and one set of envelopes serve all the groups."""
    return (view.has_one_curve or view.n_inputs > 1) and view.has_one_envelope


def _has_slop(view: FitView) -> bool:
    widths = (part.envelopes(curve_inputs(part)[:, ::50], [1]) for part in view.parts)
    return view.n_inputs > 1 or any(np.nan_to_num(own).any() for own in widths)


def _read_results(results: Mapping) -> dict[Any, FitView]:
    views = {str(label): FitView(result, "plot_fit") for label, result in results.items()}
    if not views:
        raise ValueError("plot_fit got an empty mapping. Give it at least one result.")
    (name, first), *others = views.items()
    for label, view in others:
        if view.n_inputs != first.n_inputs:
            raise ValueError(f"'{label}' and '{name}' differ in their number of inputs.")
        if (own := view.data.as_given.units) != (units := first.data.as_given.units):
            raise u.UnitsError(
                f"'{label}' was fitted in {own}, but '{name}' in {units}. "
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
