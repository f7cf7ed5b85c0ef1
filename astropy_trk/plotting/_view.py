"""A result as plain arrays. No other plotting code reaches inside one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from .._quiet import quietly
from .._typing import Array
from ..data.dataset import Dataset
from ..results.curve import Curve
from ..results.result import FitResult

__all__ = ["FitView", "check_names", "plain"]

# The step for slopes, as a fraction of each input's range.
_STEP = 1e-6
_NODES = 800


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
    """The data, curve and parameters of a result, in the user's units."""

    def __init__(self, result: Any, caller: str) -> None:
        if not isinstance(result, FitResult):
            hint = "Call the fitter first, and then pass" if result is None else "Pass"
            raise TypeError(
                f"{caller} needs the result of a fit, not {type(result).__name__}. "
                f"{hint} fitter.result."
            )
        self.result: Any = result
        self._problem, self._params = result._optimum.problem, result._optimum.params[None]
        self.data: Dataset = self._problem.data
        self.n_inputs = len(self.data.names) - 1
        self.units = {entry.name: entry.unit for entry in self._problem.unknowns.entries}
        self.free: list[str] = self._problem.unknowns.free
        self.free_in_model = [name for name in self.free if name in self._problem.function.names]
        self.varying = [e.name for e in self._problem.unknowns.entries if e.state != "fixed"]
        # Asking the class keeps the instance from building a table.
        self.is_sampled = hasattr(type(result), "chain")
        self.is_grid = hasattr(type(result), "marginal") and not self.is_sampled

    @property
    def is_pointwise(self) -> bool:
        """Whether the curve can be evaluated anywhere but at the data, unlike a convolution."""
        return getattr(self._problem.objective.surface, "pointwise", True)

    def value(self, name: str) -> float:
        return float(plain(self.result[name]))

    @quietly
    def heights(self, inputs: Array) -> Array:
        """Return the curve at (inputs, M) positions."""
        heights = Curve(self._problem, list(inputs)).heights(self._params)[0]
        return np.where(np.isfinite(heights), heights, np.nan)

    def slopes(self, inputs: Array) -> Array:
        """Return the (inputs, M) gradient."""
        sizes = np.ptp(self.data.values[:-1], axis=1)
        steps = _STEP * np.where(sizes > 0, sizes, 1.0)
        return np.array(
            [
                (self.heights(inputs + move) - self.heights(inputs - move)) / (2 * step)
                for step, move in zip(steps, np.diag(steps)[:, :, None])
            ]
        )

    @quietly
    def slop(self, inputs: Array) -> Array:
        """Return the slop's (2, M) widths below and above the curve, seen along the output."""
        names = self.data.names
        if f"slop_{names[-1]}_plus" not in self.units:
            return np.tile(Curve(self._problem, list(inputs)).slop(self._params), (2, 1))
        squares = np.zeros((2, inputs.shape[1]))
        for name, lift in zip(names, [*-self.slopes(inputs), np.ones(1)]):
            if f"slop_{name}_plus" in self.units:
                widths = np.array([[self.value(f"slop_{name}_{end}")] for end in ("minus", "plus")])
                squares += (lift * np.where(lift > 0, widths, widths[::-1])) ** 2
        return np.sqrt(squares)

    def band(self, inputs: Array) -> Array:
        """Return the (2, M) ends of the curve's own one-sigma interval."""
        table, name = self.result.predict(*inputs), self.data.names[-1]
        if self.is_sampled:
            return np.array([plain(table[f"{name}_lower"]), plain(table[f"{name}_upper"])])
        return plain(table[name]) + np.outer([-1, 1], plain(table[f"{name}_std"]))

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
        refined = zoom and self.result._fit.refined is not self.result._fit.requested
        return _smoothed(nodes, density) if refined else (nodes, density)


def _smoothed(axes: list[Array], density: Array) -> tuple[list[Array], Array]:
    """Interpolate a grid that resolves the peak: cells fine enough to sum still look jagged."""
    for index, axis in enumerate(axes):
        if len(axis) < _NODES:
            places = np.linspace(0, len(axis) - 1, _NODES)
            axes[index] = np.interp(places, np.arange(len(axis)), axis)
            density = CubicSpline(axis, density, axis=index)(axes[index])
    return axes, np.maximum(density, 0.0)
