"""The look that all figures share. It reads the user's rcParams, and never sets them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text

from .._typing import Array

__all__ = [
    "as_text",
    "axis_label",
    "colour",
    "dashes",
    "figure_for",
    "fit_stack",
    "ink",
    "legend_label",
    "line_width",
    "marker",
    "new_figure",
    "panels",
    "parameter_label",
    "percent",
    "shade",
    "shrink",
    "spans_decades",
    "stacked_panels",
    "tint",
]

# Okabe and Ito's colours. They are never the only cue: dashes and markers change with them.
_PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_DASHES = ("-", "--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)))
_MARKERS = "osDPX^"
# The smallest font that journals accept, in points.
_LEGIBLE = 5.0


def colour(index: int = 0) -> Any:
    """Return a colour from the user's own cycle if they have set one, else from the palette."""
    cycle = mpl.rcParams["axes.prop_cycle"]
    own = cycle != mpl.rcParamsDefault["axes.prop_cycle"] and "color" in cycle.keys
    colours = cycle.by_key()["color"] if own else _PALETTE
    return colours[index % len(colours)]


def dashes(index: int) -> Any:
    return _DASHES[index % len(_DASHES)]


def marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def line_width(factor: float = 1.0) -> float:
    return factor * mpl.rcParams["lines.linewidth"]


def tint(color: Any, strength: float) -> tuple[float, float, float]:
    """Mix a colour with the background, which unlike transparency survives in PostScript."""
    paper = np.array(to_rgb(mpl.rcParams["axes.facecolor"]))
    paper = np.ones(3) if mpl.rcParams["axes.facecolor"] == "none" else paper
    return tuple(paper + strength * (np.array(to_rgb(color)) - paper))


def shade(color: Any, rank: int, strength: float) -> tuple[float, float, float]:
    """Return the fill of one of several nested regions, which fade outwards from rank 0."""
    return tint(color, strength * 0.5**rank)


def ink(strength: float = 0.85) -> tuple[float, float, float]:
    """Return the neutral colour of data and guide lines, which suits dark styles too."""
    return tint(mpl.rcParams["text.color"], strength)


def as_text(label: Any) -> str:
    """Return a user's label with its dollar signs escaped, unless they enclose valid mathtext."""
    if mpl.rcParams["text.usetex"] or not mpl.rcParams["text.parse_math"]:
        return str(label)
    # matplotlib reads each line on its own.
    return "\n".join(map(_line_as_text, str(label).split("\n")))


def _line_as_text(line: str) -> str:
    escaped, dollars = re.subn(r"(?<!\\)\$", r"\\$", line)
    if dollars == 0 or dollars % 2:
        return escaped
    try:
        MathTextParser("path").parse(line)
    except ValueError:
        return escaped
    return line


def legend_label(label: Any) -> str:
    """Return a user's label for a legend, which would skip one that starts with an underscore."""
    text = as_text(label)
    return f" {text}" if text.startswith("_") else text


def axis_label(name: str, unit: Any) -> str:
    if unit is None or not str(unit):
        return as_text(name)
    return f"{as_text(name)} [{as_text(unit.to_string('latex_inline'))}]"


def parameter_label(name: str, unit: Any, labels: Mapping[str, str] | None) -> str:
    """Return a parameter's label. One for ``offset`` serves ``offset[A]`` too."""
    labels, (stem, bracket, group) = labels or {}, name.partition("[")
    if name not in labels and stem in labels:
        return axis_label(as_text(labels[stem]) + as_text(bracket + group), unit)
    return axis_label(labels.get(name, name), unit)


def shrink(texts: Sequence[Text], room: float) -> None:
    """Shrink texts alike until none runs further than ``room`` pixels, but keep them legible."""
    lengths = [text.get_window_extent().size[int(text.get_rotation() == 90)] for text in texts]
    for text in texts if max(lengths, default=0) > room else ():
        size = float(text.get_fontsize())
        text.set_fontsize(max(size * room / max(lengths), min(size, _LEGIBLE)))


def percent(share: float) -> str:
    # LaTeX reads a bare percent sign as the start of a comment.
    return f"{100 * share:.3g}" + (r"\%" if mpl.rcParams["text.usetex"] else "%")


def spans_decades(shown: Array, requested: Any) -> bool:
    """Return whether a grid's axis is log-spaced, and enough of it is shown to need a log scale."""
    axis = np.asarray(requested)
    if len(axis) < 3 or axis.min() <= 0 or shown[-1] < 10 * shown[0]:
        return False
    return bool(np.allclose(axis[1:] / axis[:-1], axis[1] / axis[0]))


def new_figure(width: float = 1.0, height: float = 1.0, layout: str | None = None) -> Figure:
    """Return a pyplot figure, sized in multiples of the user's default."""
    import matplotlib.pyplot as plt

    size = np.multiply(mpl.rcParams["figure.figsize"], (width, height))
    layout = layout or ("tight" if mpl.rcParams["figure.autolayout"] else "constrained")
    return plt.figure(figsize=tuple(size), layout=layout)


def panels(ax: Any, count: int = 1) -> list[Axes]:
    """Return the user's axes as a list of ``count``, or a new row of them."""
    if ax is None:
        figure = new_figure(width=max(1.0, 0.6 * count))
        return list(figure.subplots(1, count, sharey=True, squeeze=False)[0])
    given = list(np.ravel(ax))
    if not all(isinstance(entry, Axes) for entry in given):
        raise TypeError(f"ax must be a matplotlib Axes, not {type(given[0]).__name__}.")
    if len(given) != count:
        raise ValueError(f"This plot has {count} panel(s), but ax holds {len(given)} Axes.")
    return given


def figure_for(fig: Any, width: float = 1.0, height: float = 1.0) -> Any:
    """Return the user's figure or a new one. An empty one is made to leave room for its labels."""
    if fig is None:
        return new_figure(width, height)
    if not isinstance(fig, mpl.figure.FigureBase):
        raise TypeError(f"fig must be a matplotlib Figure or SubFigure, not {type(fig).__name__}.")
    if isinstance(fig, Figure) and not fig.axes and fig.get_layout_engine() is None:
        fig.set_layout_engine("constrained")
    return fig


def stacked_panels(fig: Any, count: int) -> tuple[Any, list[Axes]]:
    """Return a figure and a column of axes in it, which share their horizontal axis."""
    fig = figure_for(fig, height=max(1.0, 0.3 * count))
    if fig.axes:
        return fig, panels(fig.axes, count)
    axes = list(fig.subplots(count, 1, sharex=True, squeeze=False)[:, 0])
    fig.align_ylabels(axes)
    return fig, axes


def fit_stack(axes: Sequence[Axes]) -> None:
    """Keep the labels of a column of axes from running into each other."""
    shrink([ax.yaxis.label for ax in axes], 0.8 * axes[0].figure.bbox.height / len(axes))
