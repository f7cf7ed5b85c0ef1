"""A legend that keeps clear of the points."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from .._typing import Array

__all__ = ["add_legend"]

_CORNERS = ("upper left", "upper right", "lower right", "lower left")
_EDGES = ("upper center", "lower center", "center left", "center right")


def add_legend(ax: Axes, points: Array) -> None:
    """Add a legend, and if matplotlib's choice hides any of the (2, N) points, move it.

    matplotlib counts each vertex of an envelope as it does a point, so would rather hide points.
    """
    legend = ax.legend()
    if mpl.rcParams["legend.loc"] != "best":
        return
    # Reading the limits settles any pending autoscaling, on which the transform depends.
    ax.get_xlim()
    pixels = ax.transData.transform(points.T)

    def hidden(place: Any) -> int:
        legend.set_loc(place)
        return int(legend.get_window_extent().padded(4).count_contains(pixels))

    if hidden("best"):
        places: Any = ("best", *_CORNERS, *_EDGES)
        legend.set_loc(places[np.argmin([hidden(place) for place in places])])
