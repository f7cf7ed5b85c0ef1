"""A result as the plain arrays that the figures draw."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from .._quiet import quietly
from .._typing import Array
from ..data.dataset import Dataset
from ..results.result import FitResult

__all__ = ["FitView", "check_names", "plain"]

# The nodes on which a refined grid's marginal is drawn.
_NODES = 800
# The rows at which the groups' envelopes are compared.
_PROBES = 5


def plain(column: Any) -> Array:
    """Return a column's numbers without its unit, and NaN where it is masked."""
    values = np.array(getattr(column, "unmasked", column), float)
    return np.where(getattr(column, "mask", False), np.nan, values)


def check_names(names: Sequence[str], choices: Sequence[str]) -> list[str]:
    """Return the requested parameters, or all the choices if there are none."""
    for name in names:
        if not isinstance(name, str):
            raise TypeError(
                f"Expected a parameter's name, not {type(name).__name__}. ax and fig are keywords."
            )
        if name not in choices:
            raise ValueError(f"'{name}' cannot be plotted. The choices are {list(choices)}.")
    if len(set(names)) < len(names):
        raise ValueError(f"A parameter is named twice in {list(names)}.")
    return list(names or choices)


class FitView:
    """The data, curve and parameters of a result, on the fitted axes, which may be logarithms."""

    def __init__(self, result: Any, caller: str) -> None:
        if not isinstance(result, FitResult):
            hint = "Call the fitter first, and then pass" if result is None else "Pass"
            raise TypeError(
                f"{caller} needs the result of a fit, not {type(result).__name__}. "
                f"{hint} fitter.result."
            )
        self.result: Any = result
        self.data: Dataset = result.record.data
        self.n_inputs = len(self.data.names) - 1
        named = result.record.parameters
        self.units = {parameter.name: parameter.unit for parameter in named}
        self.free = [p.name for p in named if p.state == "free" and p.block != "population"]
        self.free_in_model = [p.name for p in named if p.state == "free" and p.block == "curve"]
        self.varying = [parameter.name for parameter in named if parameter.state != "fixed"]
        # Asking the class keeps the instance from building a table.
        self.is_sampled = hasattr(type(result), "chain")
        self.is_grid = hasattr(type(result), "marginal") and not self.is_sampled

    @cached_property
    def parts(self) -> list["FitView"]:
        """A view of each group, or else this one. Only these have a curve to evaluate."""
        if self.data.groups is None:
            return [self]
        return [FitView(self.result.group(label), "") for label in self.data.groups.names]

    @cached_property
    def is_pointwise(self) -> bool:
        first = self.result.group(self.data.groups.names[0]) if self.data.groups else self.result
        return bool(first.curve.is_pointwise)

    @property
    def has_one_curve(self) -> bool:
        return not any("[" in name for name in self.free_in_model if self.data.groups)

    @cached_property
    def has_one_envelope(self) -> bool:
        """Whether the scatter about the curve is the same in every group."""
        if len(self.parts) == 1:
            return True
        if self.n_inputs > 1 or not self.is_pointwise:
            # A fit that was reopened without its model knows each group only at its own rows.
            widths = self.at_rows(lambda part, inputs: part.envelopes(inputs, [1]))
            is_even = np.allclose(widths, widths[..., :1], rtol=1e-3, atol=0, equal_nan=True)
            return is_even or not any("[" in name for name in self.free)
        inputs = self.data.values[:-1, :: -(-len(self.data) // _PROBES)]
        first = self.parts[0].envelopes(inputs, [1])
        others = (part.envelopes(inputs, [1]) for part in self.parts[1:])
        return all(np.allclose(own, first, rtol=1e-3, atol=0, equal_nan=True) for own in others)

    def at_rows(
        self, function: Callable[["FitView", Array], Array], data: Dataset | None = None
    ) -> Array:
        """Return a function of a view and its inputs at every row, each in its own group."""
        inputs, groups = (self.data if data is None else data).values[:-1], self.data.groups
        if groups is None:
            return function(self, inputs)
        members = groups.members()
        found = [function(part, inputs[:, rows]) for part, rows in zip(self.parts, members)]
        return np.concatenate(found, axis=-1)[..., np.concatenate(members).argsort()]

    def shortlist(self, names: Sequence[str], most: int) -> list[str]:
        """Return the names, or if groups make them too many, the shared and the first group's."""
        if self.data.groups is None or len(names) <= most:
            return list(names)
        first = f"{self.data.groups.names[0]}]"
        return [name for name in names if name.partition("[")[2] in ("", first)]

    @quietly
    def as_given(self, axis: int, values: Array) -> Array:
        """Return values on a fitted axis as they are drawn, in the user's linear units."""
        return self.data.in_given_units(axis, values)

    def value(self, name: str) -> float:
        return float(plain(self.result[name]))

    @quietly
    def heights(self, inputs: Array) -> Array:
        """Return the curve at (inputs, M) positions."""
        heights = self.result.curve.heights(inputs)[0]
        return np.where(np.isfinite(heights), heights, np.nan)

    @quietly
    def slopes(self, inputs: Array) -> Array:
        """Return the (inputs, M) gradient."""
        return self.result.curve.slopes(inputs)

    @quietly
    def envelopes(self, inputs: Array, sigmas: Sequence[float]) -> Array:
        """Return the (sigmas, 2, M) lower and upper ends of the slop, about the curve."""
        return self.result.curve.envelopes(inputs, sigmas)

    @quietly
    def band(self, inputs: Array) -> Array:
        """Return the (2, M) ends of the curve's own one-sigma interval, in the given units."""
        return self.data.in_given_units(-1, self.result.curve.band(inputs))

    def marginal(self, names: Sequence[str], *, zoom: bool = True) -> tuple[list[Array], Array]:
        """Return a grid's increasing axes for some parameters, and their posterior on them."""
        axes = {n: plain(a) for n, a in (self.result.zoom if zoom else self.result).axes.items()}
        if zoom:
            density = plain(self.result.marginal(*names)["density"])
            density = density.reshape([len(axes[name]) for name in names])
        else:
            order = [*names, *(name for name in axes if name not in names)]
            density = np.asarray(self.result.posterior).transpose([*map(list(axes).index, order)])
            for name in reversed(order[len(names) :]):
                density = np.abs(np.trapezoid(density, axes[name]))
        sorting = [np.argsort(axes[name]) for name in names]
        nodes, density = [axes[n][s] for n, s in zip(names, sorting)], density[np.ix_(*sorting)]
        refined = zoom and self.result.is_refined
        return _smoothed(nodes, density) if refined else (nodes, density)


def _smoothed(axes: list[Array], density: Array) -> tuple[list[Array], Array]:
    """Interpolate a grid that resolves the peak: cells fine enough to sum still look jagged."""
    for index, axis in enumerate(axes):
        if len(axis) < _NODES:
            places = np.linspace(0, len(axis) - 1, _NODES)
            axes[index] = np.interp(places, np.arange(len(axis)), axis)
            density = CubicSpline(axis, density, axis=index)(axes[index])
    return axes, np.maximum(density, 0.0)
