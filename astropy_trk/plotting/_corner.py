"""Set out the titles, labels and margins of a corner plot, at any size."""

import re
from decimal import Decimal
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.text import Text
from matplotlib.transforms import Bbox, offset_copy

from ..results.estimates import Estimate, rounded
from ._style import percent, shrink

__all__ = ["arrange", "quotation"]

# The gap around labels, in points.
_PAD = 3.0


def quotation(estimate: Estimate) -> str:
    """Return the report's own digits as mathematics, with one power of ten taken out."""
    value, low, high = estimate.value, estimate.low, estimate.high
    is_limit = estimate.kind == "below"
    numbers = [high] if is_limit else [value, high - value, low - value]
    texts = [rounded(number, estimate.width) for number in numbers]
    power = max(abs(Decimal(text)) for text in texts).adjusted()
    power *= power < -3 or any("e" in text for text in texts)
    middle, *ends = (Decimal(text).scaleb(-power) for text in texts)
    times = rf"{{\times}}10^{{{power}}}" * bool(power)
    if is_limit:
        return f"$< {middle:f}{times}$ ({percent(float(estimate.level.rstrip('%')) / 100)})"
    text = f"{middle:f}^{{{ends[0]:+f}}}_{{{ends[1]:+f}}}"
    return f"$({text}){times}$" if power else f"${text}$"


def arrange(fig: Any, axes: np.ndarray) -> None:
    """Keep the labels of a square of axes clear of the ticks, each other and the figure's edge."""
    points, bottom, left = fig.dpi / 72, axes[-1], axes[1:, 0]
    # In narrow panels, slanted ticks would run into those of the next panel.
    angle = 90 if axes[0, 0].bbox.width < 8 * mpl.rcParams["font.size"] * points else 45
    for name, edge in (("xaxis", bottom), ("yaxis", left)):
        ticks = [tick for ax in edge for tick in getattr(ax, name).get_ticklabels()]
        for tick in ticks:
            tick.set(rotation=angle if name == "xaxis" else 0, fontsize="small")
        boxes = [tick.get_window_extent() for tick in ticks]
        depth = max((b.height if name == "xaxis" else b.width for b in boxes), default=0) / points
        depth += mpl.rcParams["xtick.major.size"] + mpl.rcParams["xtick.major.pad"] + _PAD
        place, shift = ((0.5, 0), (0, -depth)) if name == "xaxis" else ((0, 0.5), (-depth, 0))
        for ax in edge:
            moved = offset_copy(ax.transAxes, fig.figure, shift[0], shift[1], units="points")
            getattr(ax, name).set_label_coords(*place, transform=moved)
    labels = [*(ax.xaxis.label for ax in bottom), *(ax.yaxis.label for ax in left)]
    for label in labels:
        # Where shrinking would not be enough, the unit goes on the line after its power of ten.
        if label.get_window_extent().size.max() > 1.5 * axes[0, 0].bbox.width:
            label.set_text(re.sub(r"(\[\$10\^\S+) ", "\\1\n", label.get_text()))
    titles: list[Text] = [ax.title for ax in axes.diagonal()]
    # The margins set the panels' size, which sets that of the text, so this takes a few rounds.
    for _ in range(3):
        width, height = axes[0, 0].bbox.size
        shrink(labels, min(width, height))
        for label in labels:
            # At its smallest, a name with a long offset may still be wider than its panel.
            if label.get_window_extent().size.max() > 1.1 * min(width, height):
                label.set_text(label.get_text().replace(" ${}", "\n${}"))
        shrink(titles, 1.6 * width)
        for title in titles:
            # A long title runs on into the empty half of the figure.
            is_long = title.get_window_extent().width > width
            title.set(x=0 if is_long else 0.5, ha="left" if is_long else "center")
        outer = Bbox.union([ax.get_tightbbox() for ax in {*bottom, *left, *axes.diagonal()}])
        inner = Bbox.union([axes[0, 0].bbox, axes[-1, -1].bbox])
        margins = (np.abs(outer.get_points() - inner.get_points()) + _PAD * points) / fig.bbox.size
        (x0, y0), (x1, y1) = np.minimum(margins, 0.45)
        fig.subplots_adjust(left=x0, bottom=y0, right=1 - x1, top=1 - y1)
