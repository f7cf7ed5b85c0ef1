"""The posterior on a grid, in two parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from .._typing import Array
from ..grid.grid import quadrature_weights
from ..results.posterior import probability
from ._bands import read_sigmas
from ._legend import compact
from ._style import colour, dashes, ink, line_width, panels, percent, shade, spans_decades
from ._ticks import name_axis
from ._view import FitView, check_names

__all__ = ["plot_grid"]


def plot_grid(
    result: Any,
    *names: str,
    ax: Axes | None = None,
    sigmas: Sequence[float] = (1, 2),
    zoom: bool = True,
    labels: Mapping[str, str] | None = None,
    legend: bool = True,
) -> Axes:
    """Draw the credible regions of two parameters, with any others integrated out.

    The n-sigma region is the smallest that holds as much of the posterior as n standard
    deviations hold of a Gaussian in one dimension: 68.27% for one, and 95.45% for two.

    Parameters
    ----------
    result : `~astropy_trk.FitResult`
        The ``result`` of a `~astropy_trk.Chi2GridFitter`.
    *names : str
        The horizontal and vertical parameters. The default is the grid's first two axes.
    ax : `~matplotlib.axes.Axes`, optional
        Where to draw. The default is a new figure.
    sigmas : sequence of float, optional
        The regions to draw.
    zoom : bool, optional
        Draw the refined grid, framed on the regions. If false, draw all of the requested grid.
    labels : mapping, optional
        Text to use in place of a parameter's name. Units are appended.
    legend : bool, optional
        Whether to add a legend.

    Returns
    -------
    `~matplotlib.axes.Axes`
    """
    view, sigmas = FitView(result, "plot_grid"), read_sigmas(sigmas, "sigmas")
    if not view.is_grid:
        raise TypeError(
            "plot_grid needs the result of a Chi2GridFitter. For samples, use plot_corner."
        )
    pair = check_names(names, list(result.axes))[: len(names) or 2]
    if len(pair) != 2:
        raise ValueError(f"plot_grid needs two axes, but has {pair}. For one, use plot_marginal.")
    if not sigmas:
        raise ValueError("sigmas must hold at least one number.")
    (x, y), density = view.marginal(pair, zoom=zoom)
    shares = np.array([probability(sigma) for sigma in sigmas])
    levels = _levels(x, y, density, shares)
    across, up = (_span((density >= levels[-1]).any(axis=other)) for other in (1, 0))
    shown = x[across], y[up], density[across, up].T

    (ax,) = panels(ax)
    keys: list[Any] = []
    for rank, level in enumerate(levels):
        fill, order = shade(colour(), rank, 0.55), 1 - rank / 100
        ax.contourf(*shown, levels=[level, np.inf], colors=[fill], zorder=order)
        edge: dict[str, Any] = {"linestyles": [dashes(rank)], "linewidths": line_width(0.7)}
        outline = ax.contour(*shown, levels=[level], colors=[colour()], **edge)
        outline.set_gid(f"{sigmas[rank]:g} sigma")
        text = f"{sigmas[rank]:g}$\\sigma$ ({percent(shares[rank])})"
        keys.append(Patch(facecolor=fill, edgecolor=colour(), linestyle=dashes(rank), label=text))
    best = [[view.value(name)] for name in pair]
    keys += ax.plot(*best, linestyle="none", marker="+", color=ink(1), label="best fit", zorder=3)

    for letter, name, full, part in zip("xy", pair, (x, y), shown):
        if spans_decades(part if zoom else full, result.axes[name]):
            ax.set(**{f"{letter}scale": "log"})
        ends = (part if zoom else full)[[0, -1]]
        ax.set(**{f"{letter}lim": ends})
        name_axis(getattr(ax, f"{letter}axis"), name, view.units[name], labels)
    if legend:
        ax.legend(handles=keys, **compact(ax))
    return ax


def _levels(x: Array, y: Array, density: Array, shares: Array) -> Array:
    """Return the densities above which given shares of the probability lie."""
    rows, columns = np.nonzero(density > 1e-14 * density.max())
    heights = density[rows, columns]
    order = np.argsort(-heights)
    masses = heights * quadrature_weights(x)[rows] * quadrature_weights(y)[columns]
    enclosed = np.cumsum(masses[order])
    levels = np.interp(shares * enclosed[-1], enclosed, heights[order])
    # One cell, or a plateau, may hold the whole share, and a contour at the very top is empty.
    return np.minimum(levels, (1 - 1e-6) * heights.max())


def _span(inside: Array) -> slice:
    """Return the stretch of an axis that holds a region, with a margin."""
    first, last = np.flatnonzero(inside)[[0, -1]]
    margin = 2 + (last - first) // 6
    return slice(max(first - margin, 0), last + margin + 1)
