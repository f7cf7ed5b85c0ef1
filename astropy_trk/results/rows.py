"""What a fit says about each row, and about how well the error bars explain them."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from astropy.table import MaskedColumn
from scipy import special

from .._typing import Array
from ..data.logarithms import LN10
from ..fitting.group_fit import group_fit
from ..fitting.record import Fit
from ..likelihood.residuals import limit_sides
from ..modeling.relation import Curve
from .tables import column, row_column

__all__ = ["Rows", "p_value"]

# A row is named if the chance of any row lying so far off is below this.
_FALSE_ALARM = 0.01
# The step of the differences that give a row's influence, in standard deviations.
_STEP = 0.05
# A row that the fit is pinned to has a leverage too near one for rounding to tell how near.
_MAX_LEVERAGE = 0.999
# No row has this much curvature, so a term that seems to has jumped within the step.
_JUMP = 1.5


def p_value(chi2: float, dof: float) -> float:
    return float(special.chdtrc(dof, chi2)) if dof > 0 else np.nan


class Rows:
    def __init__(self, fit: Fit) -> None:
        self._fit, self._data = fit, fit.record.data
        self._likelihood, self._params = fit.solution.likelihood, fit.solution.params[None]

    @cached_property
    def pulls(self) -> Array:
        return self._likelihood.pulls(self._params)[0]

    @cached_property
    def residuals(self) -> Array:
        """The output less the model at the measured inputs."""
        start = self._likelihood.problem.start
        heights = start.heights(self._params[:, self._likelihood.parameters["curve"]])
        return (start.points.coords[-1] - heights[0]) * start.scaling.unit[-1]

    @cached_property
    def influence(self) -> Array:
        """The most that leaving each row out would move a parameter, in standard deviations.

        It is one Newton step from the best fit, which is exact for weighted linear least squares.
        """
        fit, likelihood = self._fit, self._likelihood
        curve, record = likelihood.parameters["curve"], fit.record
        is_known = fit.root[:, curve].size and np.isfinite(fit.root).all() and fit.inflation > 0
        if not is_known or likelihood.problem.shifted.any():
            return np.full(len(self._data), np.nan)
        if members := likelihood.problem.members:
            own = [Rows(group_fit(fit, number)).influence for number in range(len(members))]
            return np.concatenate(own)[np.argsort(np.concatenate(members))]
        rotation, root = np.linalg.qr(fit.root[:, curve])
        # The slop and the population follow each of the curve's moves.
        moves, bounds = _STEP * rotation.T @ fit.root, fit.solution.posterior
        trials = np.clip(self._params + np.array([moves, -moves]), bounds.lower, bounds.upper)
        weights = likelihood.points.row_weights / fit.inflation / (2 * _STEP)
        terms = [likelihood.terms(vector[None])[0] for vector in np.concatenate(trials)]
        ahead, behind = np.reshape(terms - likelihood.terms(self._params), (2, len(root), -1))
        ahead, behind = weights * ahead, -weights * behind
        gentler = np.where(ahead**2 < behind**2, ahead, behind)
        scores = np.where(np.abs(ahead - behind) < _JUMP * _STEP, (ahead + behind) / 2, gentler)
        leverages = self._leverages(root)
        steps = np.nan_to_num(scores / (1 - leverages))
        if isinstance(likelihood.relation, Curve) and not likelihood.relation.is_linear:
            # A model's own curvature swamps the differences of a row that it is pinned to.
            steps[:, leverages == _MAX_LEVERAGE] = np.nan
        stds = record.stds[: len(fit.function.names)]
        shifts = (fit.factors[: len(stds)] @ rotation / stds[:, None])[stds > 0] @ steps
        return np.abs(shifts).max(axis=0, initial=0.0)

    def _leverages(self, root: Array) -> Array:
        """Return each row's share in its own fitted value, for least squares on the tangents."""
        likelihood, points = self._likelihood, self._likelihood.points
        tangent, projection = likelihood.tangents(self._params)
        at = (
            points.coords[:-1]
            - np.array(np.broadcast_arrays(*projection.offsets(tangent.residual)))[:-1, 0]
        )
        curve = self._params[:, likelihood.parameters["curve"]]
        design = root @ likelihood.relation.jacobian(curve, list(at))[:, 0]
        weights = points.row_weights * self._tail_weights * points.is_detection
        design = np.nan_to_num(design * np.sqrt(weights / projection.variance), posinf=0, neginf=0)
        _, sizes, rows = np.linalg.svd(design, full_matrices=False)
        # Priors and limits may say more than the detections do, on a scale where the fit says one.
        shares = np.minimum(sizes**2 / self._fit.inflation, 1.0)
        return np.minimum(shares @ rows**2, _MAX_LEVERAGE)

    @property
    def _tail_weights(self) -> Any:
        if "tails" not in self._likelihood.parameters:
            return 1.0
        return 1 / (1 + self.pulls**2 / self._fit.record.values[self._fit.record.index("tails")])

    @property
    def dof(self) -> float:
        count, fitted = (
            self._likelihood.points.detections.count,
            len(self._fit.record.free_in_curve),
        )
        return round(count) - fitted if abs(count - round(count)) < 1e-9 else count - fitted

    @property
    def p_value(self) -> float:
        return p_value(self._fit.record.chi2, self.dof)

    def implausible(self) -> Array:
        """Return the user's rows that Gaussian tails cannot account for."""
        surprise, points = np.abs(self.pulls), self._likelihood.points
        if points.limit is not None:
            # A limit counts only on the side that it forbids.
            sides = limit_sides(self._likelihood.tangents(self._params)[1].normal, points)
            surprise = np.where(points.is_detection, surprise, -np.ravel(sides) * self.pulls)
        return self._data.rows[surprise > -special.ndtri(_FALSE_ALARM / 2 / len(points))]

    def columns(self) -> dict[str, Any]:
        data, likelihood = self._data, self._likelihood
        per_row = partial(row_column, data)
        given = data.as_given
        columns = {n: column(v, u) for n, v, u in zip(data.names, given.all_values, given.units)}
        if data.groups is not None:
            columns["group"] = MaskedColumn(per_row(np.array(data.groups.names)[data.groups.index]))
        offsets = likelihood.points.coords - likelihood.positions(self._params)[:, 0]
        positions = data.values - offsets * likelihood.problem.start.scaling.unit[:, None]
        for axis, (name, values, unit) in enumerate(zip(data.names, positions, given.units)):
            columns[f"{name}_tangent"] = per_row(data.in_given_units(axis, values), unit)
        residuals = self.residuals
        if len(data.names) - 1 in data.log_axes:
            residuals = -given.values[-1] * np.expm1(-LN10 * residuals)
        columns["residual"] = per_row(residuals, given.width_units[-1])
        columns["pull"] = per_row(np.where(data.detected, self.pulls, np.nan))
        columns["influence"] = per_row(self.influence)
        if "tails" in likelihood.parameters:
            columns["tail_weight"] = per_row(np.where(data.detected, self._tail_weights, np.nan))
        return {**columns, "used": data.used.copy()}
