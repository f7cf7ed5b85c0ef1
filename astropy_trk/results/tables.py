"""Small helpers for building result tables."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
from astropy import units as u
from astropy.modeling.fitting import Covariance
from astropy.table import MaskedColumn, QTable
from astropy.utils.masked import Masked

from ..data.columns import with_unit
from ..data.dataset import Dataset

__all__ = ["VERSION", "NamedCovariance", "column", "make_table", "row_column"]

VERSION = version("astropy_trk")


class NamedCovariance(Covariance):
    """astropy's `~astropy.modeling.fitting.Covariance`, which numpy also accepts as a matrix."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.cov_matrix, dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cov_matrix.shape


def column(values: Any, unit: Any = None) -> Any:
    """Return a float column with its unit, masked where it is NaN."""
    values = np.array(values, float, ndmin=1)
    missing = np.isnan(values)
    # astropy cannot mask a Quantity in ABmag or dex(Msun), so there the NaN has to stand.
    if not missing.any() or isinstance(unit, u.FunctionUnitBase):
        return with_unit(values, unit)
    if unit is None:
        return MaskedColumn(values, mask=missing)
    return Masked(with_unit(values, unit), mask=missing)


def row_column(data: Dataset, values: Any, unit: Any = None) -> Any:
    """Return a column with a row for each of the user's, masked where that was not fitted."""
    values = np.asarray(values)
    full = (
        np.full(len(data.used), np.nan)
        if values.dtype.kind == "f"
        else np.zeros(len(data.used), values.dtype)
    )
    full[data.used] = values
    if values.dtype.kind == "f":
        return column(full, unit)
    return full if data.used.all() else MaskedColumn(full, mask=~data.used)


def make_table(columns: Mapping[str, Any], statistic: str, kind: type = QTable) -> Any:
    """Return a table whose meta is FITS-safe, and the same for every fit, so that tables stack."""
    return kind(dict(columns), meta={"STATNAME": statistic, "VERSION": VERSION})
