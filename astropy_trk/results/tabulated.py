"""The tables of a result, and how well it fits."""

from functools import cached_property
from typing import Any

import numpy as np
from astropy.table import QTable, Table

from .._quiet import quietly
from .._typing import Array
from ..data.columns import difference_unit, with_unit
from ..fitting.options import read_scale
from ..likelihood.integral.solve import IntegralSolution
from ..likelihood.shared.likelihood import SharedLikelihood
from ..likelihood.tangent.solve import TangentSolution
from ..modeling.relation import Plane
from .alternatives import alternative_columns, public_scale, scale_columns
from .origins import stored
from .rows import Rows
from .tables import column, make_table
from .values import FitValues

__all__ = ["FitTables"]


def _or_masked(value: float) -> Any:
    return np.ma.masked if np.isnan(value) else value


class FitTables(FitValues):
    @stored
    def systematics(self) -> Table:
        """A row for each number of the ``systematics``: ``name``, ``label``, ``value`` and ``std``.

        The data lie ``value`` times the source's shifts from the truth. Its prior is 0 +/- 1.
        """
        likelihood, rows = self.fit.solution.likelihood, []
        if isinstance(likelihood, SharedLikelihood) and likelihood.sharing.places:
            values, deviations = self._spread(lambda params: likelihood.numbers(params)[0])
            own = likelihood.numbers(self.fit.solution.minimum.params)[1]
            stds = np.sqrt(own + np.square(deviations).sum(axis=0))
            for source, places in likelihood.sharing.places:
                labels = source.labels.names if source.labels else [""]
                for label, place in zip(labels, places) if source.name is not None else ():
                    rows.append((source.name, str(label), values[place], stds[place]))
        names, kinds = ("name", "label", "value", "std"), (str, str, float, float)
        columns: dict[str, Any] = {
            n: np.array([row[i] for row in rows], k) for i, (n, k) in enumerate(zip(names, kinds))
        }
        return make_table(columns, self.statistic, Table)

    @stored
    def parameters(self) -> Table:
        """A row a parameter or slop: ``name``, ``value``, ``std``, ``unit`` and ``fixed``."""
        record = self.record
        rows = [record.index(parameter.name) for parameter in record.shown]
        columns = {
            "name": [parameter.name for parameter in record.shown],
            "value": column(record.values[rows]),
            "std": column(record.stds[rows]),
            "unit": [str(parameter.unit or "") for parameter in record.shown],
            "fixed": [parameter.state in ("fixed", "tied") for parameter in record.shown],
        }
        return make_table(columns | self._posterior_columns(), self.statistic, Table)

    @stored
    def summary(self) -> QTable:
        """One row, made for `~astropy.table.vstack`: each value and its ``_std``, and more."""
        return make_table(self._summary_cells, self.statistic)

    @property
    @quietly
    def _summary_cells(self) -> dict[str, Any]:
        record, rows, columns = self.record, self._rows, {}
        for name, unit, *_ in record.shown:
            columns[name] = column(record.values[record.index(name)], unit)
            columns[f"{name}_std"] = column(record.stds[record.index(name)], difference_unit(unit))
        columns |= scale_columns(self.fit, self.fit.solution.scales[None])
        columns |= {
            "method": [self.method],
            "converged": [self.converged],
            "n_points": [len(record.data)],
            "minus2lnl": column(self.minus2lnl),
            "chi2": column(record.chi2),
            "dof": column(rows.dof),
            "p_value": column(rows.p_value),
        }
        return columns | self._summary_columns()

    @stored
    def points(self) -> QTable:
        """A row for each input row, with its tangent point, ``residual``, ``pull`` and ``used``.

        Under the integral, the tangent columns hold the row's expected true position.
        ``residual`` is the output less the model at the measured inputs. ``pull`` is the distance
        from the tangent in standard deviations, slop included, and is masked for limits. With
        lopsided bars it is the Gaussian deviate that has the same tail probability. ``influence``
        is the most that leaving the row out would move a parameter, in standard deviations. Under
        ``tails``, ``tail_weight`` is a row's weight relative to one that lies on the curve.
        """
        return make_table(self._rows.columns(), self.statistic)

    @stored
    def minus2lnl(self) -> float:
        """-2 ln L at the best fit, in the data's units, without priors or constants."""
        return self.fit.solution.likelihood.minus2lnl(self.fit.solution.params)

    @property
    def chi2(self) -> Any:
        """The least chi-squared from the error bars alone, masked if a detection has none."""
        return _or_masked(self.record.chi2)

    @stored
    def dof(self) -> float:
        """The (effective) number of detections, less the model's free parameters."""
        return self._rows.dof

    @stored
    def p_value(self) -> Any:
        """The chance of so large a `chi2`, if the error bars explained all the scatter."""
        return _or_masked(self._rows.p_value)

    @stored
    def scale(self) -> Any:
        """The fit's scale, in x/y, or None. With more inputs, one for each axis but the first."""
        return public_scale(self.fit, self.fit.solution.scales)

    @stored
    def scale_limits(self) -> Any:
        """The scales (a, b), or None. With more inputs, the scales of each extreme fit."""
        solution = self.fit.solution.pooled
        limits = solution.scale_limits() if isinstance(solution, TangentSolution) else None
        return limits and tuple(public_scale(self.fit, factors) for factors in limits)

    @stored
    def r2_trk(self) -> float | None:
        """R²_TRK between the fit at the optimum scale and the extreme fits, or None."""
        solution = self.fit.solution.pooled
        return solution.r2_trk() if isinstance(solution, TangentSolution) else None

    @stored
    def extremes(self) -> QTable:
        """The best fit among those with all the slop on one axis, which span where it may lie.

        Under the formula they are the fits at a, s0 and b. Under the integral each has its rise in
        -2 ln L, as ``delta_minus2lnl``. A fit whose slop cannot move has a single row.
        """
        return make_table(
            alternative_columns(self.fit, self.fit.solution.extremes()), self.statistic
        )

    @quietly
    def fits_at(self, scales: Any) -> QTable:
        """Return the formula's best fit at each given scale, with slop on every uncertain axis."""
        solution = self.fit.solution.pooled
        if not isinstance(solution, TangentSolution) or solution.extremes_search is None:
            raise ValueError(
                "This fit has no scale to vary: that takes TRK's formula (method='tangent') with "
                "slop, and errors or slop in x."
            )
        factors = np.array([read_scale(scale, self.record.data) for scale in scales])
        return make_table(alternative_columns(self.fit, solution.fits_at(factors)), self.statistic)

    @quietly
    def fits_at_split(self, shares: Any) -> QTable:
        """Return the integral's best fit with each given share of the slop's effect lying in x."""
        solution, shares = self.fit.solution.pooled, np.array(shares, float, ndmin=1)
        if not isinstance(solution, IntegralSolution) or solution.problem.slop.fitted.sum() != 2:
            raise ValueError(
                "This fit has no split to vary: that takes the integral, with slop on two axes."
            )
        if not ((shares >= 0) & (shares <= 1)).all():
            raise ValueError("shares must lie between 0 and 1.")
        return make_table(alternative_columns(self.fit, solution.fits_at(shares)), self.statistic)

    @stored
    def pivot(self) -> Any:
        """The x at which a line's slope and height are uncorrelated. None for other fits."""
        start, data = self.fit.solution.problem.start, self.record.data
        if not isinstance(start.relation, Plane) or len(data.names) > 2 or data.groups:
            return None
        centre, unit = start.scaling.centre[0], start.scaling.unit[0]
        deviations = self._curve.deviations(np.array([[centre, centre + unit]]))
        covariance = deviations.T @ deviations
        shared = covariance[0, 1] - covariance[0, 0]
        variance = covariance[1, 1] - covariance[0, 1] - shared
        if not variance > 1e-12 * covariance[0, 0]:
            return None
        pivot = data.in_given_units(0, centre - unit * shared / variance)
        return with_unit(float(pivot), data.as_given.units[0])

    def fit_info(self) -> dict[str, Any]:
        """Return what astropy's fitters keep in ``fit_info``, which photutils and others read."""
        record, data = self.record, self.record.data
        iterations = self.fit.solution.minimum.iterations
        errors, misfit = (data.minus[-1] + data.plus[-1]) / 2, np.zeros(len(data.used))
        misfit[data.used] = -self._rows.residuals / np.where(errors > 0, errors, 1.0)
        free = record.free_in_curve
        return {
            "x": record.values[free],
            "param_cov": record.covariance[np.ix_(free, free)],
            "success": record.converged,
            "status": int(record.converged),
            "message": record.message or "The fit converged.",
            "fun": misfit,
            "nit": iterations,
            "nfev": iterations,
        }

    @cached_property
    def _rows(self) -> Rows:
        return Rows(self._origin.fitted_curve)

    @stored
    def _pulls(self) -> Array:
        """The pull of every fitted row, limits included."""
        return self._rows.pulls

    def _posterior_columns(self) -> dict[str, Any]:
        return {}

    def _summary_columns(self) -> dict[str, Any]:
        return {}
