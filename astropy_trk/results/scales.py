"""TRK's scales and extreme fits, in the user's units."""

from functools import cached_property
from typing import Any

import numpy as np

from .._typing import Array
from ..data.columns import difference_unit, with_unit
from ..engines.extremes import log_scales
from ..engines.newton import minimise
from ..engines.scale import ScaleSearch, agreement, find_scale
from ..engines.scale_roots import Root
from ..inputs.options import read_scale, scale_unit
from ..problem.verdict import Optimum
from .tables import column

__all__ = ["Scales"]


class Scales:
    """The scale of one fit, and the full search, which is run here if the fit did not need it."""

    def __init__(self, optimum: Optimum) -> None:
        self._optimum, self._problem = optimum, optimum.problem
        self._objective, self._plan = self._problem.plan.search, self._problem.plan
        self._axes = np.flatnonzero(self._objective.uncertain).tolist()
        data = self._problem.data
        # Scales turn each axis into the unit of the first one that is not exact.
        given = self._problem.options.has_scale or self._objective.statistic.scale == "unit"
        self._reference = 0 if given or len(data.names) == 2 else self._axes[0]
        self.units = [scale_unit(data, self._reference, i) for i in range(1, len(data.names))]
        ending = [""] if len(data.names) == 2 else [f"_{name}" for name in data.names[1:]]
        self.names = [f"trk_scale{end}" for end in ending]

    @cached_property
    def search(self) -> ScaleSearch | None:
        """The search with slop on every uncertain axis, or None where there is none."""
        objective, plan, own = self._objective, self._plan, self._optimum.solution.search
        if (
            objective.statistic.scale != "optimum"
            or len(self._axes) < 2
            or not plan.fitted_slop.any()
        ):
            return None
        if own is not None and len(own.extremes) == len(self._axes):
            return own
        start = self._optimum.params[None].copy()
        start[:, objective.layout.lean] = 0.0
        return find_scale(objective, start, objective.uncertain, plan.maxiter)

    @cached_property
    def own(self) -> Array:
        """The fit's factor on each axis but the first, NaN where it has none."""
        objective, search = self._objective, self._optimum.solution.search
        if objective.statistic.scale == "none" or not (
            self._problem.options.has_scale
            or objective.statistic.scale == "unit"
            or objective.uncertain[:-1].any()
        ):
            return np.full(len(self.names), np.nan)
        if search is not None and len(search.extremes) == 1:
            return self.of_root(*search.extremes.values())
        if (
            search is None
            and not self._problem.options.has_scale
            and objective.statistic.scale == "optimum"
        ):
            return self.of_root(Root(self._optimum.params, True, 0 * objective.uncertain))
        return self._at(self._optimum.params, search)

    def _at(self, params: Array, search: ScaleSearch | None) -> Array:
        logs = params[self._objective.layout.scale]
        if search is None:
            return self._factors(logs, False)
        return self._factors(np.where(search.held(self._objective), np.inf, logs), True)

    def of_root(self, root: Root) -> Array:
        return self._factors(log_scales(self._objective, root), True)

    def _factors(self, logs: Array, searched: bool) -> Array:
        logs = logs - np.log(self._problem.relation.frame.unit)
        factors = np.exp(logs[1:] - logs[self._reference])
        return np.where(
            self._objective.uncertain[1:] | (len(logs) == 2) | (not searched), factors, np.nan
        )

    def public(self, factors: Array) -> Any:
        """Return one scale, a tuple of them for more than two axes, or None."""
        scales = [
            None if np.isnan(f) else with_unit(float(f), unit)
            for f, unit in zip(factors, self.units)
        ]
        return scales[0] if len(scales) == 1 or all(s is None for s in scales) else tuple(scales)

    @cached_property
    def void(self) -> list[int]:
        """The axes of a curve that have no extreme fit, nor a limiting fit worth showing."""
        search = self.search
        if (
            search is None
            or search.rule == "balance"
            or not self._objective.has_jumps
            or len(self._axes) > 2
        ):
            return []
        return [axis for axis, root in search.extremes.items() if not root.found]

    def r2_trk(self) -> float | None:
        if self.search is None or self.void:
            return None
        fits = np.array([root.params for root in self.search.extremes.values()])
        return float(agreement(self._objective, self.middle, fits).mean())

    @cached_property
    def middle(self) -> Array:
        """The fit at the optimum scale."""
        assert self.search is not None
        if self.search is self._optimum.solution.search:
            return self._optimum.params
        if self.search.held(self._objective).any():
            return self.search.params
        return self._refit(self.search.params[None])[0]

    def extreme_columns(self) -> dict[str, Any]:
        if self.search is None:
            return {"fit": ["best"], **self._columns(self._optimum.params[None], self.own[None])}
        names, roots = self._problem.data.names, self.search.extremes
        labels = ["ba"[axis] if len(names) == 2 else f"along {names[axis]}" for axis in roots]
        fits, factors = (
            [root.params for root in roots.values()],
            [*map(self.of_root, roots.values())],
        )
        fits = [fit * np.nan if axis in self.void else fit for axis, fit in zip(roots, fits)]
        place = 1 if len(names) == 2 else len(roots)
        labels.insert(place, "s0")
        fits.insert(place, self.middle)
        factors.insert(place, self._at(self.middle, self.search))
        return {"fit": labels, **self._columns(np.array(fits), np.array(factors))}

    def columns_at(self, scales: Any) -> dict[str, Any]:
        """Return the best fits at the given scales."""
        if self.search is None:
            raise ValueError(
                "This fit has no scale to vary: that takes TRK with slop, and errors or slop in x."
            )
        layout, unit = self._objective.layout, self._problem.relation.frame.unit
        factors = np.array([read_scale(scale, self._problem.data) for scale in scales])
        starts = np.tile(self.middle, (len(factors), 1))
        starts[:, layout.scale] = np.log(factors * unit / unit[0])
        return self._columns(self._refit(starts), factors[:, 1:])

    def _refit(self, starts: Array) -> Array:
        layout, free = self._objective.layout, self._plan.free.copy()
        free[layout.slop], free[layout.lean] = self._objective.uncertain, False
        starts = starts.copy()
        starts[:, layout.lean] = 0.0
        return minimise(self._objective, starts, free, maxiter=self._plan.maxiter).params

    def _columns(self, fits: Array, factors: Array) -> dict[str, Any]:
        unknowns, data, layout = self._problem.unknowns, self._problem.data, self._objective.layout
        columns = {
            name: column(f, unit) for name, f, unit in zip(self.names, factors.T, self.units)
        }
        for entry, values in zip(unknowns.entries, unknowns.values(fits)):
            if self.search is None or entry.kind != "slop":
                columns[entry.name] = column(values, entry.unit)
        for axis in self._axes if self.search is not None else ():
            widths = np.sqrt(fits[:, layout.slop][:, axis]) * unknowns.slop_units[axis]
            columns[f"slop_{data.names[axis]}"] = column(widths, difference_unit(data.units[axis]))
        return columns
