"""The data, the options and the answer of a fit, as a tree of plain values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats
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
from .values import pack, pack_unit, unpack, unpack_unit

__all__ = ["pack_priors", "pack_record", "unpack_priors", "unpack_record"]

_ARRAYS = ("all_values", "used", "values", "plus", "limit", "slop_factor", "weights")
_OPTIONS = ("statistic", "method", "slop", "scale", "tails", "n_gaussians", "separate")
_PLAIN = ("label", "statistic", "method", "values", "covariance", "converged", "chi2")
_MORE = ("skewed", "undetermined", "limits")
# scipy's newer distributions, and their arguments.
_NEWER = {"Normal": ("mu", "sigma"), "Uniform": ("a", "b")}
# A selection function is tabulated for figures, on this many nodes and this far beyond the data.
_NODES, _MARGIN = 160, 0.5


def pack_record(record: FitRecord) -> dict[str, Any]:
    options = {name: getattr(record.options, name) for name in _OPTIONS}
    options["slop"] = dict(slop) if isinstance(slop := options["slop"], Mapping) else slop
    return {
        "data": _pack_data(record.data),
        "options": {name: pack(value) for name, value in options.items()},
        "priors": pack_priors(record.options.priors),
        "parameters": [[p.name, pack_unit(p.unit), *p[2:]] for p in record.parameters],
        "warnings": [[warning.cause, str(warning)] for warning in record.warnings],
        **{name: pack(getattr(record, name)) for name in (*_PLAIN, *_MORE)},
    }


def unpack_record(tree: Mapping[str, Any], priors: Any, selection: Any) -> FitRecord:
    """The ``priors`` and the ``selection`` are the user's code, if the file lacks it."""
    options = {name: unpack(tree["options"][name]) for name in _OPTIONS}
    return FitRecord(
        data=_unpack_data(tree["data"], selection),
        options=Options(**options, priors=priors or unpack_priors(tree["priors"])),
        parameters=[
            Parameter(n, unpack_unit(unit), *rest) for n, unit, *rest in tree["parameters"]
        ],
        warnings=tuple(FitWarning(text, cause) for cause, text in tree["warnings"]),
        **{name: unpack(tree[name]) for name in (*_PLAIN, *_MORE)},
    )


def pack_priors(priors: Any) -> Any:
    """Return scipy's own distributions by name, or "code" if there is any other prior."""
    if not priors:
        return None
    if not isinstance(priors, Mapping):
        return "code"
    found: list[Any] = []
    for name, prior in priors.items():
        kind = type(prior).__name__.removeprefix("Standard")
        dist: Any = getattr(prior, "dist", None)
        if kind in _NEWER and isinstance(prior, getattr(stats, kind)):
            found.append(
                [name, kind, [], {key: float(getattr(prior, key)) for key in _NEWER[kind]}]
            )
        elif dist is not None and type(dist) is type(getattr(stats, dist.name, None)):
            keywords = {key: float(np.squeeze(value)) for key, value in prior.kwds.items()}
            found.append([name, dist.name, [float(np.squeeze(a)) for a in prior.args], keywords])
        else:
            return "code"
    return found


def unpack_priors(tree: Any) -> dict[str, Any] | None:
    if not isinstance(tree, list):
        return None
    found = {}
    for name, kind, arguments, keywords in tree:
        if not (kind in _NEWER or isinstance(getattr(stats, kind, None), stats.rv_continuous)):
            raise KeyError(f"{kind} is not a distribution")
        found[name] = getattr(stats, kind)(*arguments, **keywords)
    return found


def _pack_labels(labels: Labels | None) -> Any:
    return labels and {"names": list(labels.names), "index": pack(labels.index)}


def _unpack_labels(tree: Any) -> Labels | None:
    return tree and Labels(tuple(tree["names"]), unpack(tree["index"]))


def _pack_data(whole: Dataset) -> dict[str, Any]:
    data, shared = replace(whole.as_given, weights=whole.weights), whole.as_given.shared
    return {
        "names": list(data.names),
        "units": [*map(pack_unit, data.units)],
        **{name: pack(getattr(data, name)) for name in _ARRAYS},
        "minus": pack(data.minus) if data.is_asymmetric else None,
        "correlations": [[*pair, pack(value)] for pair, value in data.correlations.items()],
        "groups": _pack_labels(data.groups),
        "sources": [
            [s.name, pack(s.shifts), _pack_labels(s.labels)]
            for s in (shared.sources if shared else ())
        ],
        "matrices": [
            [axis, pack(matrix)] for axis, matrix in (shared.matrices if shared else {}).items()
        ],
        "selection": _pack_selection(data, whole.log_axes),
        "log": [data.names[axis] for axis in whole.log_axes],
    }


def _unpack_data(tree: Mapping[str, Any], selection: Any) -> Dataset:
    arrays = {name: unpack(tree[name]) for name in _ARRAYS}
    sources = tuple(
        Source(n, unpack(shifts), _unpack_labels(own)) for n, shifts, own in tree["sources"]
    )
    matrices = {axis: unpack(matrix) for axis, matrix in tree["matrices"]}
    data = Dataset(
        names=tuple(tree["names"]),
        units=tuple(map(unpack_unit, tree["units"])),
        **arrays,
        minus=arrays["plus"] if tree["minus"] is None else unpack(tree["minus"]),
        correlations={(i, j): unpack(value) for i, j, value in tree["correlations"]},
        groups=_unpack_labels(tree["groups"]),
        shared=SharedErrors(sources, matrices) if sources or matrices else None,
        selection=_unpack_selection(tree["selection"]),
    )
    if selection is not None:
        if not callable(selection):
            raise TypeError("selection must be the function that the fit was given.")
        nested = len(data.names) > 2 and "z" not in data.names
        own = read_function(selection, data.values, data.detected, data.rows, data.units, nested)
        data = replace(data, selection=own)
    return in_logarithms(data, tree["log"]) if tree["log"] else data


def _pack_selection(data: Dataset, log_axes: tuple[int, ...]) -> Any:
    if (selection := data.selection) is None:
        return None
    tree: dict[str, Any] = {"axes": list(selection.axes), "window": pack(selection.window)}
    if selection.function is not None and len(data.names) == 2:
        grid = []
        for axis, values in enumerate(data.values):
            at = np.log10(values) if axis in log_axes else values
            nodes = at.min() + (np.ptp(at) or 1.0) * np.linspace(-_MARGIN, 1 + _MARGIN, _NODES)
            grid.append(10**nodes if axis in log_axes else nodes)
        chances = np.nan_to_num(selection.function([grid[0][:, None], grid[1]]))
        tree |= {"grid": grid, "chances": chances.astype(np.float32)}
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
