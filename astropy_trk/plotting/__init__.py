"""Figures of data and fits. Each function returns its axes or figure, and never shows it."""

from .data import plot_data
from .fit import plot_fit
from .residuals import plot_residuals
from .scale import plot_scale

__all__ = ["plot_data", "plot_fit", "plot_residuals", "plot_scale"]
