"""The data, the options and the answer of a fit, as a tree of plain values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from .._typing import Array
from ..data.dataset import Dataset
from ..data.labels import Labels
from ..data.logarithms import in_logarithms
from ..data.selection import Selection, read_function
from ..data.shared import SharedErrors, Source
from ..exceptions import FitWarning
from ..fitting.options import Options
from ..fitting.record import FitRecord
from ..parameters.parameter_set import Parameter
from .priors import pack_priors, unpack_priors
from .values import pack, pack_unit, unpack, unpack_unit

__all__ = ["pack_record", "unpack_record"]

_ARRAYS = ("all_values", "used", "values", "plus", "limit", "slop_factor", "weights")
_OPTIONS = ("statistic", "method", "slop", "scale", "tails", "n_gaussians", "separate")
_ANSWER = ["label", "statistic", "method", "values", "covariance", "converged", "chi2"]
_ANSWER += ["skewed", "undetermined", "limits"]
# A selection function is tabulated for figures, on this many nodes and this far beyond the data.
_NODES, _MARGIN = 160, 0.5
# It is checked at this many points, which are spread over the same ranges.
_CHECKS = 1000


def pack_record(record: FitRecord) -> dict[str, Any]:
    options = {name: getattr(record.options, name) for name in _OPTIONS}
    options["slop"] = dict(slop) if isinstance(slop := options["slop"], Mapping) else slop
    return {
        "data": _pack_data(record.data),
        "options": pack(options),
        "priors": pack_priors(record.options.priors, record),
        "parameters": [
            {"name": p.name, "unit": pack_unit(p.unit), "state": p.state}
            | {"block": p.block, "group": int(p.group)}
            for p in record.parameters
        ],
        "warnings": [{"cause": own.cause, "text": str(own)} for own in record.warnings],
        **{name: pack(getattr(record, name)) for name in _ANSWER},
    }


def unpack_record(tree: Mapping[str, Any], priors: Any, selection: Any) -> FitRecord:
    """The ``priors`` and the ``selection`` are the user's code, if the file lacks it."""
    options = {name: unpack(tree["options"][name]) for name in _OPTIONS}
    names = [own["name"] for own in tree["parameters"]]
    priors = unpack_priors(tree["priors"], priors, names, "The priors")
    return FitRecord(
        data=_unpack_data(tree["data"], selection),
        options=Options(**options, priors=priors),
        parameters=[
            Parameter(
                own["name"], unpack_unit(own["unit"]), own["state"], own["block"], own["group"]
            )
            for own in tree["parameters"]
        ],
        warnings=tuple(FitWarning(own["text"], own["cause"]) for own in tree["warnings"]),
        **{name: unpack(tree[name]) for name in _ANSWER},
    )


def _pack_labels(labels: Labels | None) -> Any:
    return labels and {"names": pack(list(labels.names)), "index": pack(labels.index)}


def _unpack_labels(tree: Any) -> Labels | None:
    return tree and Labels(tuple(unpack(tree["names"])), unpack(tree["index"]))


def _pack_data(whole: Dataset) -> dict[str, Any]:
    data, shared = replace(whole.as_given, weights=whole.weights), whole.as_given.shared
    return {
        "names": list(data.names),
        "units": [*map(pack_unit, data.units)],
        **{name: pack(getattr(data, name)) for name in _ARRAYS},
        "minus": pack(data.minus) if data.is_asymmetric else None,
        "correlations": [
            {"axes": pack([*pair]), "values": pack(own)} for pair, own in data.correlations.items()
        ],
        "groups": _pack_labels(data.groups),
        "sources": [
            {"name": pack(s.name), "shifts": pack(s.shifts), "labels": _pack_labels(s.labels)}
            for s in (shared.sources if shared else ())
        ],
        "matrices": [
            {"axis": int(axis), "values": pack(matrix)}
            for axis, matrix in (shared.matrices if shared else {}).items()
        ],
        "selection": _pack_selection(data, whole.log_axes),
        "log": [data.names[axis] for axis in whole.log_axes],
    }


def _unpack_data(tree: Mapping[str, Any], selection: Any) -> Dataset:
    arrays = {name: unpack(tree[name]) for name in _ARRAYS}
    sources = tuple(
        Source(own["name"], unpack(own["shifts"]), _unpack_labels(own["labels"]))
        for own in tree["sources"]
    )
    matrices = {own["axis"]: unpack(own["values"]) for own in tree["matrices"]}
    data = Dataset(
        names=tuple(tree["names"]),
        units=tuple(map(unpack_unit, tree["units"])),
        **arrays,
        minus=arrays["plus"] if tree["minus"] is None else unpack(tree["minus"]),
        correlations={tuple(own["axes"]): unpack(own["values"]) for own in tree["correlations"]},
        groups=_unpack_labels(tree["groups"]),
        shared=SharedErrors(sources, matrices) if sources or matrices else None,
        selection=_unpack_selection(tree["selection"]),
    )
    if selection is not None:
        if not callable(selection):
            raise TypeError("selection must be the function that the fit was given.")
        nested = len(data.names) > 2 and "z" not in data.names
        own = read_function(selection, data.values, data.detected, data.rows, data.units, nested)
        check = unpack(tree["selection"]["check"])
        found = own.function(check["points"]) if own and own.function else 1.0
        if not np.allclose(np.nan_to_num(found), check["chances"], 1e-8, 1e-12):
            raise ValueError("selection is not that of this fit: it gives other chances.")
        data = replace(data, selection=own)
    return in_logarithms(data, tree["log"]) if tree["log"] else data


def _pack_selection(data: Dataset, log_axes: tuple[int, ...]) -> Any:
    if (selection := data.selection) is None:
        return None
    tree: dict[str, Any] = {"axes": list(selection.axes), "window": pack(selection.window)}
    if selection.function is None:
        return tree

    def placed(axis: int, shares: Array) -> Array:
        at = np.log10(data.values[axis]) if axis in log_axes else data.values[axis]
        nodes = at.min() + (np.ptp(at) or 1.0) * ((1 + 2 * _MARGIN) * shares - _MARGIN)
        return 10**nodes if axis in log_axes else nodes

    shares = np.random.default_rng(0).random((len(data.names), _CHECKS))
    points = [placed(*own) for own in enumerate(shares)]
    tree["check"] = pack({"points": points, "chances": np.nan_to_num(selection.function(points))})
    if len(points) == 2:
        grid = [placed(axis, np.linspace(0, 1, _NODES)) for axis in (0, 1)]
        chances = np.nan_to_num(selection.function([grid[0][:, None], grid[1]]))
        tree |= pack({"grid": grid, "chances": chances.astype(np.float32)})
    return tree


class _Tabulated:
    """Stands in, in figures, for a selection function that was not stored."""

    def __init__(self, grid: list[Array], chances: Array) -> None:
        self._interpolate = RegularGridInterpolator(grid, chances.astype(float), bounds_error=False)

    def __call__(self, values: Any) -> Array:
        return self._interpolate(tuple(np.broadcast_arrays(*values)))  # type: ignore[no-any-return]


def _unpack_selection(tree: Any) -> Selection | None:
    if tree is None:
        return None
    function = _Tabulated(unpack(tree["grid"]), unpack(tree["chances"])) if "grid" in tree else None
    return Selection(tuple(tree["axes"]), unpack(tree["window"]), function)
