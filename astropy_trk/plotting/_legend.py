"""The legend, and the user's own words for its entries."""

import re
from collections.abc import Mapping
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.path import Path

from ._style import legend_label

__all__ = ["add_legend", "compact", "rename_entries"]

# The short name of each entry that a figure may or may not have, and the text that it stands for.
_ENTRIES = {
    "intrinsic scatter": r"intrinsic scatter \(.*",
    "band": r"\S+ (credible|confidence) band",
    "selection": r"selection( \(.*)?",
    "upper limit": "upper limit",
    "lower limit": "lower limit",
}
# The width of a narrow panel, in font sizes.
_NARROW = 30
_COMPACT = {
    "fontsize": "small",
    "handlelength": 1.5,
    "handletextpad": 0.5,
    "labelspacing": 0.3,
    "borderpad": 0.3,
}


def rename_entries(ax: Axes, texts: Mapping[Any, str | None]) -> None:
    """Relabel the artists themselves, so that the user's own call of ``legend`` agrees."""
    artists, labels = ax.get_legend_handles_labels()
    for key, text in texts.items():
        pattern = _ENTRIES.get(key, re.escape(legend_label(key)))
        found = [artist for artist, label in zip(artists, labels) if re.fullmatch(pattern, label)]
        if not found and key not in _ENTRIES:
            choices = [*dict.fromkeys([*map(str.strip, labels), *_ENTRIES])]
            raise ValueError(f"legend names {key!r}, but the choices are {choices}.")
        for artist in found:
            artist.set_label("" if text is None else legend_label(text))


def compact(ax: Axes) -> dict[str, Any]:
    """Return options that tighten a legend in a narrow panel, where the user has set none."""
    is_narrow = ax.bbox.width * 72 / ax.figure.dpi < _NARROW * mpl.rcParams["font.size"]
    keys: dict[str, Any] = {name: f"legend.{name}" for name in _COMPACT if is_narrow}
    return {
        n: _COMPACT[n] for n, key in keys.items() if mpl.rcParams[key] == mpl.rcParamsDefault[key]
    }


def add_legend(ax: Axes, owner: Any = None, **options: Any) -> None:
    """Add a legend to the axes or to their ``owner`` figure, if anything has a label."""
    handles, labels = ax.get_legend_handles_labels()
    if handles:
        legend = (owner or ax).legend(handles, labels, **compact(ax), **options)
        for text in legend.get_texts():
            if text.get_text().startswith(" _"):
                text.set_text(text.get_text()[1:])
        # The markers of a crowd are too small and faint to match by eye. Arrows keep their size.
        for key in legend.get_lines():
            if key.get_linestyle() == "None" and not isinstance(key.get_marker(), Path):
                key.set(markersize=0.85 * mpl.rcParams["lines.markersize"], alpha=1.0)
