"""The data with the fitted curve, or with several."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from astropy import units as u
from matplotlib.axes import Axes

from .._typing import Array
from ..data.columns import read_column
from ._bands import (
    curve_inputs,
    default_sigmas,
    draw_envelopes,
    read_sigmas,
    typical_slop,
    unscaled,
)
from ._cloud import Cloud, against_input, axis_names, edge_on
from ._groups import FEW_GROUPS, add_colour_bar, add_legend, draw_groups, group_looks
from ._marks import draw_cloud
from ._scales import reach, set_scales
from ._selection import draw_selection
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
    legend : bool, optional
        Whether to add a legend, and a colour bar that names the groups if there are over six.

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
    (ax,) = panels(ax)
    set_scales(ax, sets, 0 if first.n_inputs == 1 else first.n_inputs, first.n_inputs)

    clouds = [_cloud(view) for view in views.values()]
    shared = all(np.array_equal(cloud.values, clouds[0].values) for cloud in clouds[1:])
    # Fits to the same points may have used different groups, and different parts of their errors.
    looks = max((group_looks(view.data) for view in views.values()), key=len)
    if data and shared:
        draw_groups(ax, max(clouds, key=Cloud.detail), looks, color=None if alone else ink())
    for index, ((name, view), cloud) in enumerate(zip(views.items(), clouds)):
        label: str | None = legend_label(name)
        # In an overlay colours tell the fits apart, and otherwise the groups.
        color = ink(0.55) if alone and looks else colour(index)
        if data and not shared:
            key, label = (label, None) if view.n_inputs > 1 else (None, label)
            draw_cloud(ax, cloud, color=color, marker=marker(index), label=key)
        hues = [look.color for look in looks] if alone and looks else [color] * len(view.parts)
        is_single = view.has_one_curve or view.n_inputs > 1
        is_crowded = not is_single and len(hues) > FEW_GROUPS
        style: dict[str, Any] = {"linestyle": dashes(index), "marker": "", "zorder": 2.4}
        style |= {"linewidth": line_width(0.5 if is_crowded else 1.0)}
        has_band = band
        if band is None:
            has_band = alone and not is_crowded and (view.is_sampled or not _has_slop(view))
        for number, (part, hue) in enumerate(
            [(view, color)] if is_single else zip(view.parts, hues)
        ):
            x, y, inputs = _trace(part, view, ends)
            # A group's curve is named by its points, if they are drawn.
            if alone and not is_single:
                label = None if data or is_crowded else legend_label(looks[number].label)
            with unscaled(ax):
                ax.plot(x, y, color=hue, label=label, gid="curve", **style)
            label = None
            _make_room(ax, x, y, cloud, extended=ends is not None)
            if has_band and view.n_inputs == 1:
                edges = part.parts[0].band(inputs)[:, np.argsort(inputs[0])]
                own = None if alone and not looks else hue
                _draw_band(ax, view, x, edges, own, named=alone and number == 0)
        pieces = [(view, color)] if _is_one(view) else list(zip(view.parts, hues))
        for number, (part, hue) in enumerate(pieces if sigmas else ()):
            x, y, widths = _scatter(part, view, ends, sigmas)
            roles = {"alone": alone and len(pieces) == 1, "named": alone and number == 0}
            draw_envelopes(ax, x, y, widths, sigmas, hue, crowd=len(part.data) * data, **roles)
    for index, (own, cloud) in enumerate(zip(sets, clouds) if data else ()):
        hue = None if shared else colour(index)
        draw_selection(ax, own, cloud.values, 0 if first.n_inputs == 1 else None, hue)

    across = names[0] if first.n_inputs == 1 else f"model of {names[-1]}"
    ax.set_xlabel(axis_label(across, units[0 if first.n_inputs == 1 else -1]))
    ax.set_ylabel(axis_label(names[-1], units[-1]))
    ax.autoscale_view()
    if legend:
        add_legend(ax)
        if alone and (data or not (first.has_one_curve or first.n_inputs > 1)):
            add_colour_bar([ax], looks)
    return ax


def _is_one(view: FitView) -> bool:
    """Whether one curve and one set of envelopes serve all the groups."""
    return (view.has_one_curve or view.n_inputs > 1) and view.has_one_envelope


def _has_slop(view: FitView) -> bool:
    widths = (part.envelopes(curve_inputs(part)[:, ::50], [1]) for part in view.parts)
    return view.n_inputs > 1 or any(np.nan_to_num(own).any() for own in widths)


def _trace(view: FitView, whole: FitView, ends: Array | None) -> tuple[Array, Array, Array]:
    """Return a curve's increasing x and its y, as drawn, and the fitted inputs behind them."""
    if view.n_inputs > 1:
        x = _scatter(view, whole, ends, [])[0]
        return x, x, view.data.values[:-1]
    inputs = curve_inputs(view, ends, whole)
    order = np.argsort(inputs[0])
    heights = view.parts[0].heights(inputs)[order]
    return view.as_given(0, inputs[0, order]), view.as_given(-1, heights), inputs


def _scatter(
    view: FitView, whole: FitView, ends: Array | None, sigmas: Sequence[float]
) -> tuple[Array, Array, Array]:
    """Return a curve's x and y, and the (sigmas, 2, M) envelopes about it."""
    if view.n_inputs > 1:
        widths = view.at_rows(lambda part, inputs: part.envelopes(inputs, sigmas))
        x, widths = typical_slop(view.at_rows(FitView.heights), widths)
        x = y = view.as_given(-1, x)
    else:
        x, y, inputs = _trace(view, whole, ends)
        widths = view.parts[0].envelopes(inputs, sigmas)[..., np.argsort(inputs[0])]
    if view.n_inputs in view.data.log_axes:
        widths = y * (view.as_given(-1, widths) - 1)
    return x, y, widths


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


def _cloud(view: FitView) -> Cloud:
    if view.n_inputs == 1:
        return against_input(view.data, 0)
    inputs = view.data.values[:-1]
    slopes = view.at_rows(FitView.slopes) if view.data.has_errors[:-1].any() else 0 * inputs
    return edge_on(view.data, view.at_rows(FitView.heights), slopes)


def _make_room(ax: Axes, x: Array, y: Array, cloud: Cloud, *, extended: bool) -> None:
    """Widen the axes for the curve, but not to follow it far from the data unless asked."""
    low, high = reach(ax, 1, cloud.values[1], 0.5)
    # A logarithmic axis cannot follow a curve down through zero.
    is_shown = ax.get_yscale() != "log" or not (y <= 0).any()
    ax.update_datalim(np.column_stack([x, y if extended and is_shown else np.clip(y, low, high)]))


def _draw_band(ax: Axes, view: FitView, x: Array, ends: Array, color: Any, *, named: bool) -> None:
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
                label=label if named else None,
                zorder=2.05,
                gid="band",
            )
