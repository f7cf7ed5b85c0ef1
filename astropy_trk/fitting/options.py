"""The fitters' constructor keywords, checked and resolved against the data."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from astropy import units as u

from .._typing import Array
from ..data.columns import read_column, read_difference
from ..data.dataset import Dataset
from ..likelihood.methods import METHODS
from ..likelihood.statistics import STATISTICS, Statistic

__all__ = ["Options", "SlopChoice", "choose_slop", "read_scale", "scale_unit"]


@dataclass(frozen=True)
class Options:
    """What to fit, as the user said it."""

    statistic: str = "trk"
    method: str = "auto"
    slop: Any = "auto"
    scale: Any = "auto"
    priors: Any = None
    tails: Any = None
    n_gaussians: int | None = None
    # From the call, and not the constructor.
    separate: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.statistic not in STATISTICS:
            raise ValueError(
                f"statistic must be one of {list(STATISTICS)}, not {self.statistic!r}."
            )
        statistic = STATISTICS[self.statistic]
        if not isinstance(self.slop, str | Mapping):
            raise TypeError(
                f"slop must be a word such as 'auto', or a mapping such as {{'y': 0.1}}, "
                f"not {self.slop!r}."
            )
        if isinstance(self.scale, str) and self.scale != "auto":
            raise ValueError(f"scale must be 'auto' or a positive number, not {self.scale!r}.")
        if self.has_scale and statistic.scale == "none":
            raise ValueError(
                f"The statistic '{self.statistic}' has no scale, so none can be given."
            )
        tails = self.tails
        if not (tails is None or tails == "fit" or (isinstance(tails, Real) and float(tails) > 0)):
            raise ValueError(f"tails must be None, 'fit' or a positive number, not {tails!r}.")
        if self.method not in ("auto", *METHODS):
            raise ValueError(f"method must be one of {['auto', *METHODS]}, not {self.method!r}.")
        if self.method not in ("auto", *statistic.methods):
            raise ValueError(
                f"method='{self.method}' is not defined for the statistic '{self.statistic}'."
            )
        if self.method == "integral" and self.has_scale:
            raise ValueError("method='integral' has no scale, so none can be given.")
        if self.n_gaussians is not None:
            if "integral" not in statistic.methods or self.method == "tangent" or self.has_scale:
                raise ValueError(
                    "n_gaussians applies only to the integral: statistic='population', or 'trk' "
                    "with no scale and without method='tangent'."
                )
            if not isinstance(self.n_gaussians, Integral) or self.n_gaussians not in (1, 2, 3):
                raise ValueError(f"n_gaussians must be 1, 2 or 3, not {self.n_gaussians!r}.")
        if not (self.priors is None or isinstance(self.priors, Mapping) or callable(self.priors)):
            raise TypeError("priors must map names to scipy.stats distributions, or be a callable.")

    @property
    def has_scale(self) -> bool:
        return not isinstance(self.scale, str)

    @property
    def has_tails(self) -> bool:
        return self.tails is not None and self.tails != np.inf


class SlopChoice(NamedTuple):
    """Per axis, whether its slop is fitted, and the slop that is known, in the axis's unit."""

    fitted: Array
    known: Array
    asymmetric: bool
    # Whether the output's entry stands for scatter normal to the curve.
    normal: bool

    @property
    def scattered(self) -> Array:
        """Which axes have slop, fitted or known."""
        scattered = self.fitted | (self.known > 0)
        return scattered | scattered[-1] if self.normal else scattered


def choose_slop(options: Options, data: Dataset) -> SlopChoice:
    """Resolve ``slop``. Scatter normal to the curve counts as the output's."""
    statistic, slop, size = STATISTICS[options.statistic], options.slop, len(data.names)
    names = [*data.names[:-1], "normal" if statistic.scatter == "normal" else data.names[-1]]
    allowed = np.arange(size) >= {"axes": 0, "none": size}.get(statistic.scatter, size - 1)
    fitted, known = np.zeros(size, bool), np.zeros(size)

    def position(name: Any, is_known: bool = False) -> int:
        name = names[-1] if name == "output" and statistic.scatter != "normal" else name
        if name not in (*names, *data.names, "output"):
            raise ValueError(
                f"slop names {name!r}, but the choices are 'auto', 'all', 'none', 'asymmetric', "
                f"'output' and the axes {names}."
            )
        usable = statistic.scatter != "normal" and is_known
        if name not in names or not (usable or allowed[names.index(name)]):
            raise ValueError(_no_such_slop(statistic, name, names[-1]))
        return names.index(name)

    if isinstance(slop, Mapping):
        for name, value in slop.items():
            index = position(name, value is not None)
            fitted[index] = value is None
            if value is not None:
                owner = 0 if name == "normal" else index
                unit = u.dex if owner in data.log_axes else data.units[owner]
                width = read_difference(f"slop['{name}']", value, unit, data.names[owner])
                if width.values.size != 1 or not 0 <= width.values.item() < np.inf:
                    raise ValueError(
                        f"slop['{name}'] must be None or one number that is not negative."
                    )
                known[index] = width.values.item()
    elif slop in ("auto", "asymmetric"):
        fitted = allowed & data.has_errors
        fitted[-1] = allowed[-1]
    elif slop in ("all", "both"):
        fitted[[position(name) for name in names]] = True
    elif slop != "none":
        fitted[position(slop)] = True
        if slop == "y" != data.names[-1] and not data.has_errors[1]:
            raise ValueError(
                "slop='y' names the model's second input, which has no error bars. For scatter in "
                "the output, pass slop='output'. For scatter in that input, pass slop={'y': None}."
            )

    asymmetric = isinstance(slop, str) and slop == "asymmetric"
    if asymmetric and statistic.scatter in ("normal", "none"):
        raise ValueError(f"slop='asymmetric' is not defined for the statistic '{statistic.name}'.")
    return SlopChoice(fitted, known, asymmetric, statistic.scatter == "normal")


def _no_such_slop(statistic: Statistic, name: str, own: str) -> str:
    fits = "fits no slop" if statistic.scatter == "none" else f"fits only slop='{own}'"
    return f"The statistic '{statistic.name}' {fits}, so slop on '{name}' is not defined for it."


def scale_unit(data: Dataset, reference: int, axis: int) -> Any:
    """Return the unit of the factor that turns ``axis`` into the unit of ``reference``."""
    above, below = data.width_units[reference], data.width_units[axis]
    if above is None and below is None:
        return None
    return (above or u.dimensionless_unscaled) / (below or u.dimensionless_unscaled)


def read_scale(scale: Any, data: Dataset) -> Array:
    """Return the factor on each axis, the first being 1, from the ``scale`` keyword."""
    size = len(data.names) - 1
    entries = list(scale) if isinstance(scale, list | tuple) or np.ndim(scale) else [scale]
    if len(entries) != size:
        raise ValueError(f"scale must have one factor for each of the axes {data.names[1:]}.")
    factors = [1.0]
    for axis, entry in enumerate(entries, 1):
        value, unit, _ = read_column("scale", entry)
        if isinstance(entry, u.Quantity):
            wanted = scale_unit(data, 0, axis) or u.dimensionless_unscaled
            if not entry.unit.is_equivalent(wanted):
                raise u.UnitConversionError(
                    f"scale is in '{unit}', but must convert to '{wanted}'."
                )
            value = np.asarray(entry.to_value(wanted))
        if value.size != 1 or not 0 < value.item() < np.inf:
            raise ValueError(f"scale must be 'auto' or a positive number, not {entry!r}.")
        factors.append(value.item())
    return np.array(factors)
