"""What a fit says about each row, and about how well the error bars explain them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array
from ..data.columns import difference_unit
from ..problem.verdict import Optimum
from .tables import column

__all__ = ["Rows"]

# A row is named if the chance of any row lying so far off is below this.
_FALSE_ALARM = 0.01


class Rows:
    def __init__(self, optimum: Optimum) -> None:
        self._objective, self._params = optimum.likelihood, optimum.params[None]
        self._data, self._frame = optimum.problem.data, optimum.problem.relation.frame

    @cached_property
    def pulls(self) -> Array:
        """Of the fitted rows, NaN for limits."""
        return np.where(self._data.detected, self._objective.pulls(self._params)[0], np.nan)

    @cached_property
    def chi2(self) -> float:
        """From the error bars alone, and NaN if some detection has none."""
        data, layout, points = self._data, self._objective.layout, self._objective.points
        if not data.rows_with_errors[data.detected].all():
            return np.nan
        bare = self._params.copy()
        bare[:, layout.slop] = bare[:, layout.lean] = 0.0
        nearest = replace(self._objective.statistic, term=None)
        pulls = replace(self._objective, statistic=nearest, uncertain=points.has_errors).pulls(bare)
        return float(points.total(np.where(data.detected, pulls[0] ** 2, 0.0)))

    @property
    def dof(self) -> float:
        count, fitted = self._objective.points.detections.count, self._objective.layout.curve.stop
        return round(count) - fitted if abs(count - round(count)) < 1e-9 else count - fitted

    @property
    def p_value(self) -> float:
        return float(special.chdtrc(self.dof, self.chi2)) if self.dof > 0 else np.nan

    def implausible(self) -> Array:
        """Return the user's rows that Gaussian tails cannot account for."""
        threshold = -special.ndtri(_FALSE_ALARM / 2 / len(self._data))
        return self._data.rows[self._surprise() > threshold]

    def _surprise(self) -> Array:
        """Return how far off each row lies. A limit counts only on the side that it forbids."""
        pulls, limit = self._objective.pulls(self._params)[0], self._objective.points.limit
        if limit is None:
            return np.abs(pulls)
        normal = self._objective.geometry(self._params)[1].normal
        side = sum(sides * np.sign(np.ravel(n)) for sides, n in zip(limit, normal))
        return np.where(self._data.detected, np.abs(pulls), -side * pulls)

    def columns(self) -> dict[str, Any]:
        data, objective, unit = self._data, self._objective, self._frame.unit
        points, layout = objective.points, objective.layout

        def per_row(values: Any, unit: Any = None) -> Any:
            full = np.full(len(data.used), np.nan)
            full[data.used] = np.ravel(values)
            return column(full, unit)

        columns = {n: column(v, u) for n, v, u in zip(data.names, data.all_values, data.units)}
        contact, projection = objective.geometry(self._params)
        reach = contact.residual / projection.variance
        for axis, (name, stretch) in enumerate(zip(data.names, projection.stretch)):
            move = 0.0 if stretch is None else stretch * reach * unit[axis]
            columns[f"{name}_tangent"] = per_row(data.values[axis] - move, data.units[axis])
        coefficients = objective.surface.expand(self._params[:, layout.curve])[:, :, None]
        residual = points.coords[-1] - objective.surface.height(
            coefficients, list(points.coords[:-1])
        )
        columns["residual"] = per_row(residual * unit[-1], difference_unit(data.units[-1]))
        columns["pull"] = per_row(self.pulls)
        if layout.has_tails:
            columns["tail_weight"] = per_row(
                1 / (1 + self.pulls**2 * self._params[0, layout.tails])
            )
        return {**columns, "used": data.used.copy()}
