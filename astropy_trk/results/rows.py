"""What a fit says about each row, and about how well the error bars explain them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array
from ..fitting.record import Fit
from ..likelihood.residuals import limit_sides
from ..likelihood.statistics import STATISTICS
from ..likelihood.tangent.likelihood import TangentLikelihood
from .tables import column

__all__ = ["Rows"]

# A row is named if the chance of any row lying so far off is below this.
_FALSE_ALARM = 0.01


class Rows:
    def __init__(self, fit: Fit) -> None:
        self._fit, self._data = fit, fit.record.data
        self._likelihood, self._params = fit.solution.likelihood, fit.solution.params[None]

    @cached_property
    def _pulls(self) -> Array:
        return self._likelihood.pulls(self._params)[0]

    @cached_property
    def residuals(self) -> Array:
        """The output less the model at the measured inputs."""
        likelihood, coords = self._likelihood, self._likelihood.points.coords
        heights = likelihood.relation.heights(
            self._params[:, likelihood.parameters["curve"]], list(coords[:-1])
        )
        return (coords[-1] - heights[0]) * likelihood.problem.start.scaling.unit[-1]

    @cached_property
    def chi2(self) -> float:
        """From the error bars alone, and NaN if some detection has none."""
        data, likelihood = self._data, self._likelihood
        if not data.rows_with_errors[data.detected].all():
            return np.nan
        problem = replace(likelihood.problem, uncertain=likelihood.points.has_errors)
        bare = TangentLikelihood(problem, likelihood.parameters, STATISTICS["chi2"])
        pulls = bare.pulls(self._params * ~likelihood.parameters.mask("slop", "asymmetry"))[0]
        return float(likelihood.points.total(np.where(data.detected, pulls**2, 0.0)))

    @property
    def dof(self) -> float:
        count, fitted = self._likelihood.points.detections.count, len(self._fit.function.free)
        return round(count) - fitted if abs(count - round(count)) < 1e-9 else count - fitted

    @property
    def p_value(self) -> float:
        return float(special.chdtrc(self.dof, self.chi2)) if self.dof > 0 else np.nan

    def implausible(self) -> Array:
        """Return the user's rows that Gaussian tails cannot account for."""
        surprise, points = np.abs(self._pulls), self._likelihood.points
        if points.limit is not None:
            # A limit counts only on the side that it forbids.
            sides = limit_sides(self._likelihood.tangents(self._params)[1].normal, points)
            surprise = np.where(points.is_detection, surprise, -np.ravel(sides) * self._pulls)
        return self._data.rows[surprise > -special.ndtri(_FALSE_ALARM / 2 / len(points))]

    def columns(self) -> dict[str, Any]:
        data, likelihood, record = self._data, self._likelihood, self._fit.record

        def per_row(values: Array, unit: Any = None) -> Any:
            full = np.full(len(data.used), np.nan)
            full[data.used] = values
            return column(full, unit)

        columns = {n: column(v, u) for n, v, u in zip(data.names, data.all_values, data.units)}
        offsets = likelihood.points.coords - likelihood.positions(self._params)[:, 0]
        positions = data.values - offsets * likelihood.problem.start.scaling.unit[:, None]
        for name, values, unit in zip(data.names, positions, data.units):
            columns[f"{name}_tangent"] = per_row(values, unit)
        pulls = np.where(data.detected, self._pulls, np.nan)
        columns |= {
            "residual": per_row(self.residuals, data.width_units[-1]),
            "pull": per_row(pulls),
        }
        if "tails" in likelihood.parameters:
            columns["tail_weight"] = per_row(
                1 / (1 + pulls**2 / record.values[record.index("tails")])
            )
        return {**columns, "used": data.used.copy()}
