"""Tables of fits that share the slop between the axes in other ways, and TRK's scales."""

from typing import Any

import numpy as np

from .._typing import Array
from ..data.columns import with_unit
from ..fitting.options import scale_unit
from ..fitting.record import Fit
from ..likelihood.solution import Alternatives
from .tables import column

__all__ = ["alternative_columns", "public_scale", "scale_columns"]


def _scale_units(fit: Fit) -> list[Any]:
    data = fit.record.data
    return [scale_unit(data, fit.solution.scale_axis, axis) for axis in range(1, len(data.names))]


def public_scale(fit: Fit, factors: Array) -> Any:
    """Return one scale, a tuple of them for more than two axes, or None."""
    scales = [
        None if np.isnan(f) else with_unit(float(f), unit)
        for f, unit in zip(factors, _scale_units(fit))
    ]
    return scales[0] if len(scales) == 1 or all(s is None for s in scales) else tuple(scales)


def scale_columns(fit: Fit, factors: Array) -> dict[str, Any]:
    """Return a column for each axis but the first, given (rows, axes - 1) factors."""
    names = fit.record.data.names
    labels = ["trk_scale"] if len(names) == 2 else [f"trk_scale_{name}" for name in names[1:]]
    return {
        label: column(own, unit) for label, own, unit in zip(labels, factors.T, _scale_units(fit))
    }


def alternative_columns(fit: Fit, fits: Alternatives | None) -> dict[str, Any]:
    """Return the columns of several fits, or without any, of the best alone."""
    record, solution = fit.record, fit.solution
    if fits is None:
        values = {p.name: column(record.values[record.index(p.name)], p.unit) for p in record.shown}
        return {"fit": ["best"], **scale_columns(fit, solution.scales[None]), **values}
    columns = ({"fit": fits.labels} if fits.labels else {}) | scale_columns(fit, fits.scales)
    parameters, problem = solution.pooled.likelihood.parameters, solution.problem
    for parameter, values in zip(parameters.named, parameters.values(fits.params)):
        if parameter in record.shown and parameter.block != "slop":
            columns[parameter.name] = column(values, parameter.unit)
    widths = np.sqrt(fits.params[:, parameters["slop"]]) * problem.slop.units
    for axis in np.flatnonzero(problem.uncertain):
        columns[f"slop_{record.data.names[axis]}"] = column(
            widths[:, axis], record.data.width_units[axis]
        )
    return columns | {name: column(values) for name, values in fits.more.items()}
