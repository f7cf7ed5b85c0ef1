"""The ``grid`` keyword, as arrays in each parameter's own unit."""

from collections.abc import Mapping
from math import prod
from numbers import Integral
from typing import Any

import numpy as np
from astropy import units as u

from .._typing import Array
from ..data.columns import read_column

__all__ = ["check_size", "default_count", "read_axis"]

# Three arrays of this many cells take 6 GB.
MAX_CELLS = 250_000_000
# Past this many axes, a grid with few enough cells is too coarse to find a minimum.
MAX_AXES = 7
_DEFAULT_CELLS = 60_000


def _is_range(spec: Any) -> bool:
    return isinstance(spec, tuple)


def default_count(n_axes: int) -> int:
    """Return the cells on an axis for which the user gave no number."""
    return int(np.clip(_DEFAULT_CELLS ** (1 / n_axes), 5, 201))


def check_size(grid: Mapping[str, Any]) -> None:
    """Refuse a malformed or enormous grid, before anything is allocated."""
    if len(grid) > MAX_AXES:
        raise ValueError(
            f"The grid would have {len(grid)} axes, and the limit is {MAX_AXES}. Name fewer "
            "parameters in grid, fix some, or use BayesianSampler."
        )
    counts = []
    for name, spec in grid.items():
        if _is_range(spec):
            whole = len(spec) == 3 and (
                isinstance(spec[2], Integral) or float(spec[2]).is_integer()
            )
            if not (len(spec) == 2 or (whole and spec[2] >= 2)):
                raise ValueError(
                    f"grid['{name}'] must be (low, high, n) with a whole n of at least 2, or an "
                    f"array of values, not {spec!r}."
                )
        given = spec is not None and not (_is_range(spec) and len(spec) == 2)
        counts.append(
            (int(spec[2]) if _is_range(spec) else np.size(spec))
            if given
            else default_count(len(grid))
        )
    if (cells := prod(counts)) > MAX_CELLS:
        raise ValueError(
            f"The grid has {' x '.join(map(str, counts))} = {cells:,} cells ({cells:.1e}), "
            f"which need {24e-9 * cells:,.0f} GB. The limit is {MAX_CELLS:,} cells. Use fewer, as "
            "refine=True zooms in by itself, or fewer axes, or BayesianSampler."
        )


def read_axis(name: str, spec: Any, unit: Any, n_axes: int) -> Array:
    """Return an axis's values. Bare numbers are in the parameter's unit."""

    def values(given: Any) -> Array:
        numbers, own, _ = read_column(f"grid['{name}']", given)
        if own is None:
            return numbers
        try:
            return own.to(
                unit or u.dimensionless_unscaled,
                numbers,
                u.dimensionless_angles() if unit is None else [],
            )
        except u.UnitsError:
            wanted = f"'{unit}'" if unit else "no unit"
            raise u.UnitConversionError(
                f"grid['{name}'] is in '{own}', but {name} has {wanted}."
            ) from None

    if _is_range(spec):
        ends = np.array([values(spec[0]), values(spec[1])])
        count = int(spec[2]) if len(spec) == 3 else default_count(n_axes)
        axis = np.linspace(ends[0], ends[1], count) if np.isfinite(ends).all() else ends
    else:
        axis = np.array(values(spec))
    steps = np.diff(axis) if axis.ndim == 1 else np.zeros(0)
    if not (steps.size and np.isfinite(axis).all() and ((steps > 0).all() or (steps < 0).all())):
        raise ValueError(
            f"grid['{name}'] must hold at least two finite values, in order and all different. To "
            "hold a parameter at one value, fix it in the model."
        )
    return axis
