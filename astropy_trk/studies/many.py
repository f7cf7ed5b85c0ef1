"""Fit one model to many data sets."""

import inspect
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from astropy.modeling.core import Model
from astropy.table import QTable, Table
from astropy.utils.exceptions import AstropyUserWarning

from ..exceptions import FitWarning
from ..fitters.base import _BaseFitter
from ..fitters.optimisers import MaxLikelihoodFitter, TRKFitter
from ..modeling.function import check_model
from ..results.tables import make_table
from .alike import cells_alike
from .parallel import run_all
from .stacking import Cells, cells_of, one_line, stack_cells

__all__ = ["fit_many"]

_ARGUMENTS = set(inspect.signature(_BaseFitter.__call__).parameters) - {"self", "model", "inplace"}
# The fewest batches, the most sets in one, and how many may be the pattern for the rest of it.
_BATCHES, _BATCH, _TRIES = 8, 125, 2


class _Row(NamedTuple):
    cells: Cells
    statistic: str
    converged: bool
    message: str
    result: Any = None


def fit_many(
    fitter: _BaseFitter,
    model: Model,
    datasets: Table | Iterable[Any] | Mapping[Any, Any],
    *,
    columns: Mapping[str, Any] | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    keep_results: bool = False,
    **shared: Any,
) -> QTable:
    """Fit a model to each of many data sets, and stack the summaries.

    A fit that fails becomes a row with its reason, and the rest go on. One warning counts the
    fits that failed or complained. The fitter and the model are left as they were.

    Parameters
    ----------
    fitter : fitter
        Any of this package's. Each data set gets a fresh copy, with the same seed if it has one.
    model : `~astropy.modeling.Model`
        Every fit starts from its values.
    datasets : `~astropy.table.Table`, iterable or mapping
        A table from ``group_by``; or data sets, each a mapping of the fitter's arguments such as
        ``{"x": x, "y": y, "y_err": 0.1}``; or a mapping of labels to such data sets.
    columns : mapping, optional
        The column for each argument, such as ``{"x": "log_v", "y": "log_m"}``. A tuple of names
        gives ``(minus, plus)`` errors, or several inputs. A grouped table needs it, and with it,
        data sets may be tables or data frames.
    executor : `~concurrent.futures.Executor`, optional
        Where to run the fits. The default is one after another, in this process.
    progress : bool, optional
        Whether to show a progress bar. The default shows one in a terminal or a notebook.
    keep_results : bool, optional
        Whether to add a column ``result``, which holds each whole result, or None for a failure.
        Remove it before you write the table to a file.
    **shared
        Arguments for every fit, such as ``x_err=0.1`` or ``filter_non_finite=True``.

    Returns
    -------
    `~astropy.table.QTable`
        A row a data set, in order: the group's keys, or else its position or label as
        ``dataset``; the columns of ``result.summary``, masked for a fit that failed; and
        ``message``, which is the error or the warning, or empty. ``converged`` is false for a
        failure. Values are in the first unit seen, and those that do not convert to it get a
        column of their own, such as ``slope_unit2``.

    Examples
    --------
    >>> from astropy.modeling.models import Linear1D
    >>> from astropy.table import Table
    >>> from astropy_trk import TRKFitter, fit_many
    >>> table = Table({"band": list("BBBBVVVV"), "t": [0, 1, 2, 3] * 2})
    >>> table["m"] = [0.1, 0.9, 2.1, 2.9, 0.0, 2.1, 3.9, 6.0]
    >>> groups, columns = table.group_by("band"), {"x": "t", "y": "m"}
    >>> fits = fit_many(TRKFitter(), Linear1D(), groups, columns=columns, y_err=0.1)
    >>> fits["band"].tolist(), fits["slope"].round(2).tolist()
    (['B', 'V'], [0.96, 1.98])
    """
    _check(fitter, model, columns, shared)
    keys, items = _split(datasets, columns)
    blank = copy(fitter)
    blank._reset()
    # No polynomial may take a domain of its own, which the table lacks.
    blank._adopts_domains = False
    if hasattr(blank, "progress"):
        blank.progress = False  # type: ignore[attr-defined]
    task = partial(_fit_all, cloudpickle.dumps(blank), model, shared, keep_results)
    # Only quick fits share a batch, which goes to one worker whole.
    is_line = (
        isinstance(fitter, TRKFitter | MaxLikelihoodFitter)
        and len(model.param_names) <= model.n_inputs + 1
    )
    size = int(np.clip(len(items) // _BATCHES, 1, _BATCH)) if is_line and not keep_results else 1
    # Threads share the filters, so one that finishes would otherwise unsilence the rest.
    with _silence():
        rows = run_all(task, items, executor, progress, "fit_many", size)

    if troubled := [index for index, row in enumerate(rows) if row.message]:
        failed = sum(not row.cells for row in rows)
        message = (
            f"Of {len(rows)} fits, {failed} failed and {len(troubled) - failed} gave a warning: "
            f"see the message column. In row {troubled[0]}: {rows[troubled[0]].message}"
        )
        warnings.warn(FitWarning(message, "many"), stacklevel=2)
    stacked = stack_cells([row.cells for row in rows])
    stacked["converged"] = [row.converged for row in rows]
    stacked["message"] = [row.message for row in rows]
    if keep_results:
        stacked["result"] = np.fromiter((row.result for row in rows), object, len(rows))
    keys = {f"group_{name}" if name in stacked else name: key for name, key in keys.items()}
    statistic = next((row.statistic for row in rows if row.cells), fitter._options().statistic)
    return make_table(keys | stacked, statistic)


def _check(fitter: Any, model: Model, columns: Any, shared: Mapping[str, Any]) -> None:
    """Refuse at once what would make every fit fail."""
    if not isinstance(fitter, _BaseFitter):
        raise TypeError(
            f"fitter must be one of astropy_trk's fitters, such as TRKFitter(), not {fitter!r}."
        )
    check_model(model)
    if not (columns is None or isinstance(columns, Mapping)):
        raise TypeError("columns must map arguments to columns, as in {'x': 'log_v', ...}.")
    for name in [*(columns or ()), *shared]:
        if name not in _ARGUMENTS:
            raise TypeError(f"fit_many cannot pass '{name}' to the fitter.")
        if name in (columns or ()) and name in shared:
            raise TypeError(f"{name} was given both in columns and as a keyword.")
    if columns is not None and not {"x", "y"} <= {*columns, *shared}:
        raise ValueError("columns must name a column for both 'x' and 'y'.")


def _split(datasets: Any, columns: Mapping[str, Any] | None) -> tuple[dict[str, Any], list[Any]]:
    """Return the columns that identify the data sets, and each one's arguments."""
    if isinstance(datasets, Table):
        keys = datasets.groups.keys
        if keys is None:
            raise ValueError("The table is not grouped: pass table.group_by(name).")
        if columns is None:
            raise ValueError("A grouped table needs columns, as in columns={'x': 'log_v', ...}.")
        # Cutting columns is many times quicker than cutting the table.
        whole, edges = _arguments(datasets, columns), datasets.groups.indices
        items: list[Any] = [
            {name: _cut(value, slice(*ends)) for name, value in whole.items()}
            for ends in zip(edges[:-1], edges[1:])
        ]
        plain = not isinstance(keys, Table) and keys.dtype.names is None
        identity = {"dataset": keys} if plain else dict(Table(keys).columns)
    else:
        labelled = isinstance(datasets, Mapping)
        if labelled and {"x", "y"} <= set(datasets):
            raise TypeError("datasets is a single data set. Pass a list of them.")
        sets = list(datasets.values() if labelled else datasets)
        items = [_arguments_or_error(dataset, columns) for dataset in sets]
        identity = {"dataset": [*map(str, datasets)] if labelled else [*range(len(sets))]}
    if not items:
        raise ValueError("datasets is empty.")
    return identity, items


def _arguments(dataset: Any, columns: Mapping[str, Any]) -> dict[str, Any]:
    def pick(name: Any) -> Any:
        if isinstance(name, tuple | list):
            return tuple(map(pick, name))
        if name is not None and name not in dataset.keys():  # noqa: SIM118
            raise ValueError(
                f"columns names {name!r}, but the choices are {list(dataset.keys())}. Give a "
                "constant as a keyword of fit_many."
            )
        return None if name is None else dataset[name]

    return {argument: pick(name) for argument, name in columns.items()}


def _arguments_or_error(dataset: Any, columns: Mapping[str, Any] | None) -> dict[str, Any] | str:
    if not hasattr(dataset, "keys"):
        raise TypeError(
            "Each data set must be a mapping of the fitter's arguments, such as "
            f"{{'x': x, 'y': y}}, not {type(dataset).__name__}."
        )
    try:
        return _arguments(dataset, columns or {name: name for name in dataset.keys()})  # noqa: SIM118
    except ValueError as error:
        return _reason(error)


def _cut(value: Any, rows: slice) -> Any:
    if isinstance(value, tuple):
        return tuple(_cut(part, rows) for part in value)
    return None if value is None else value[rows]


@contextmanager
def _silence() -> Iterator[None]:
    """Hide the warnings that are addressed to this module or `alike`. A fit's go in the table."""
    modules = r"astropy_trk\.studies\.(many|alike)"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=AstropyUserWarning, module=modules)
        yield


def _reason(error: Exception) -> str:
    return one_line(f"{type(error).__name__}: {error}")


def _fit_all(packed: bytes, model: Model, shared: dict, keep: bool, batch: list) -> list[_Row]:
    """Fit one set after another, and after the first few, all at once those that are like it."""
    rows: dict[int, _Row] = {}
    tries = 0 if keep else _TRIES
    for index, arguments in enumerate(batch):
        if index not in rows:
            row = _fit_one(packed, model, shared, arguments)
            rows[index] = row if keep else row._replace(result=None)
            if tries and row.cells and not row.message:
                later = {
                    i: own | shared
                    for i, own in enumerate(batch)
                    if i not in rows and isinstance(own, dict) and not own.keys() & shared.keys()
                }
                with _silence():
                    found = cells_alike(row.result, later)
                rows |= {i: _Row(cells, row.statistic, True, "") for i, cells in found.items()}
                tries -= 1
    return [rows[index] for index in range(len(batch))]


def _fit_one(packed: bytes, model: Model, shared: dict, arguments: dict[str, Any] | str) -> _Row:
    if isinstance(arguments, str):
        return _Row({}, "", False, arguments)
    # A fresh fitter, so that a seed that is a Generator starts in the same state every time.
    fitter = cloudpickle.loads(packed)
    try:
        with _silence():
            fitter(model, **arguments, **shared)
        result = fitter.result
        message = one_line(result.record.message)
        cells = cells_of(result._summary_cells)
        return _Row(cells, result.statistic, result.converged, message, result)
    # A model's own code may fail in any way, and one data set must not stop the others.
    except Exception as error:
        return _Row({}, "", False, _reason(error))
