"""The ``log`` keyword: a data set in the base-10 logarithm of some of its axes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy import units as u

from .._typing import Array
from .columns import name_rows
from .selection import Selection
from .shared import SharedErrors

if TYPE_CHECKING:
    from .dataset import Dataset

__all__ = ["LN10", "antilog", "in_logarithms", "is_logarithm", "read_log_axes"]

LN10 = np.log(10.0)
# Bars whose halves agree this well in the logarithm were made from a symmetric error in dex.
_SYMMETRIC = 1e-9


def antilog(values: Any, is_log: Any) -> list[Array]:
    """Return each axis's values in linear units."""
    return [10.0**own if logged else own for own, logged in zip(values, is_log)]


def is_logarithm(unit: Any) -> bool:
    return isinstance(unit, u.FunctionUnitBase) or (unit is not None and unit.is_equivalent(u.dex))


def read_log_axes(log: Any, names: tuple[str, ...]) -> Array:
    chosen = [log] if isinstance(log, str) and log in names else log
    # With many inputs, "x" stands for them all.
    known = {*names, "x"}
    if not (np.iterable(chosen) and all(isinstance(n, str) and n in known for n in chosen)):
        raise ValueError(
            f"log must name some of the axes {list(names)}, as 'y' and 'xy' do, not {log!r}."
        )
    return np.array([name in [*chosen] or name[0] in [*chosen] for name in names])


@np.errstate(all="ignore")
def in_logarithms(data: "Dataset", log: Any) -> "Dataset":
    """Return the data in the logarithms of the axes that ``log`` names."""
    is_log = read_log_axes(log, data.names)
    if not is_log.any():
        return data
    for axis in np.flatnonzero(is_log):
        name, unit = data.names[axis], data.units[axis]
        values, minus, plus = data.values[axis], data.minus[axis], data.plus[axis]
        if is_logarithm(unit):
            raise u.UnitsError(
                f"log names {name}, which is already a logarithm: it is in '{unit}'."
            )
        if (bad := values <= 0).any():
            raise ValueError(
                f"log needs positive values, but {name} is not in {name_rows(data.rows[bad])}. "
                "Give those rows as upper limits, or fit that axis as it is."
            )
        if data.is_asymmetric and (bad := (minus != plus) & (minus >= values)).any():
            raise ValueError(
                f"The lower error bar of {name} reaches zero in {name_rows(data.rows[bad])}, "
                "which has no logarithm. Give those rows as upper limits."
            )
    logged = is_log[:, None]
    gains = np.where(logged, 1 / (LN10 * data.values), 1.0)
    minus = plus = data.plus * gains
    if data.is_asymmetric:
        by_ends = logged & (data.minus != data.plus)
        minus, plus = (
            np.where(by_ends, side * np.log1p(side * bar / data.values) / LN10, bar * gains)
            for side, bar in ((-1, data.minus), (1, data.plus))
        )
        minus = plus if np.allclose(minus, plus, _SYMMETRIC, 0.0) else minus
    return replace(
        data,
        units=tuple(u.dex(unit) if on and unit else unit for on, unit in zip(is_log, data.units)),
        all_values=np.where(logged, np.log10(data.all_values), data.all_values),
        values=np.where(logged, np.log10(data.values), data.values),
        minus=minus,
        plus=plus,
        shared=data.shared and _shared(data.shared, gains),
        selection=data.selection and _selection(data.selection, is_log),
        log_axes=tuple(np.flatnonzero(is_log).tolist()),
        linear=data,
    )


def _shared(shared: SharedErrors, gains: Array) -> SharedErrors:
    return SharedErrors(
        tuple(replace(source, shifts=_evened(source.shifts * gains)) for source in shared.sources),
        {axis: m * np.outer(gains[axis], gains[axis]) for axis, m in shared.matrices.items()},
    )


def _evened(shifts: Array) -> Array:
    """A share of each value is one shift in dex, and rounding must not hide that."""
    is_even = np.isclose(shifts, shifts[:, :1], _SYMMETRIC, 0.0).all(axis=1, keepdims=True)
    return np.where(is_even, shifts[:, :1], shifts)


def _selection(selection: Selection, is_log: Array) -> Selection:
    if selection.function is not None:
        return replace(selection, function=partial(_of_antilog, selection.function, is_log))
    assert selection.window is not None
    logs = np.log10(np.maximum(selection.window, 0.0))
    return replace(selection, window=np.where(is_log[:, None], logs, selection.window))


def _of_antilog(function: Callable, is_log: Array, values: Sequence[Array]) -> Array:
    return function(antilog(values, is_log))  # type: ignore[no-any-return]
