"""Figures of data and fits. Each function returns its axes or figure, and never shows it."""

from .data import plot_data
from .fit import plot_fit
from .grid import plot_grid
from .marginal import plot_marginal
from .residuals import plot_residuals
from .samples import plot_corner, plot_trace
from .scale import plot_scale
from .simulated import plot_simulated

__all__ = [
    "plot_corner",
    "plot_data",
    "plot_fit",
    "plot_grid",
    "plot_marginal",
    "plot_residuals",
    "plot_scale",
    "plot_simulated",
    "plot_trace",
]
