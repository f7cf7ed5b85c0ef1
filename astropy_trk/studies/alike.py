"""Fit data sets that are like one already fitted all at once, and give the rows of a summary."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._quiet import quietly
from ..data.dataset import DATA_KEYWORDS, Dataset, read_data
from ..fitting.together import batch_size, fit_together
from ..results.alternatives import scale_columns
from ..results.result import FitResult
from ..results.rows import p_value
from .stacking import Cells, cells_of

__all__ = ["cells_alike"]

# Data are fitted on the first set's rescaled axes, where their range may be this many times wider
# or narrower, and lie this many of its own widths away.
_WIDER, _FURTHER = 8.0, 30.0


@quietly
def cells_alike(first: FitResult, others: Mapping[int, Mapping[str, Any]]) -> dict[int, Cells]:
    """Return the summary of each of the ``others``, given as arguments, whose fit is plain."""
    fit, record = first.fit, first.record
    if type(first) is not FitResult or batch_size(fit) == 1 or record.data.log_axes:
        return {}
    read = {index: _read(arguments, record.data) for index, arguments in others.items()}
    datasets = {index: data for index, data in read.items() if data is not None}
    cells, found = cells_of(first._summary_cells), {}
    scales = [*scale_columns(fit, fit.solution.scales[None])]
    places = [*datasets]
    for place, own in fit_together(fit, [*datasets.values()]).items():
        numbers = {"minus2lnl": own.minus2lnl, "chi2": own.chi2, "dof": own.dof}
        numbers["p_value"] = p_value(own.chi2, own.dof)
        numbers |= zip(record.names, own.values)
        numbers |= zip((f"{name}_std" for name in record.names), own.stds)
        numbers |= zip(scales, own.scales)
        found[places[place]] = cells | {
            name: (None if np.isnan(value) else float(value), cells[name][1])
            for name, value in numbers.items()
        }
    return found


def _read(arguments: Mapping[str, Any], like: Dataset) -> Dataset | None:
    """Return the data, if they have the same form as others and lie in much the same place."""
    keywords = {name: value for name, value in arguments.items() if name in DATA_KEYWORDS}
    if arguments.keys() - keywords.keys() - {"x", "y", "z", "filter_non_finite"}:
        return None
    try:
        x, y, z = map(arguments.get, "xyz")
        drops = arguments.get("filter_non_finite", False)
        data = read_data(x, y, z, keywords, n_inputs=len(like.names) - 1, filter_non_finite=drops)
    # The fitter will name the cause.
    except Exception:
        return None
    if _form(data) != _form(like) or not np.array_equal(data.plus.all(axis=1), like.has_errors):
        return None
    (low, high), (first, last) = ((d.values.min(1), d.values.max(1)) for d in (data, like))
    is_near = np.abs(np.log((high - low) / (last - first))) < np.log(_WIDER)
    return data if (is_near & (np.abs(low - first) < _FURTHER * (high - low))).all() else None


def _form(data: Dataset) -> tuple:
    extras = data.limit, data.weights, data.groups, data.shared, data.selection
    errors = data.has_errors.tolist(), data.is_asymmetric, [*data.correlations]
    absent = [extra is None for extra in extras]
    factors = None if data.slop_factor is None else (data.slop_factor != 1).any(axis=1).tolist()
    return data.values.shape, data.names, data.units, data.log_axes, errors, absent, factors
