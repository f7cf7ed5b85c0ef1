"""The result of a fit."""

from functools import cached_property
from html import escape
from typing import Any

import cloudpickle
import numpy as np
from astropy.modeling.core import Model
from astropy.modeling.fitting import StandardDeviations
from astropy.table import QTable, Table

from .._quiet import quietly
from .._typing import Array
from ..data.columns import difference_unit, with_unit
from ..likelihood.surfaces import Flat
from ..problem.verdict import Optimum
from .curve import Curve
from .report import fit_report
from .rows import Rows
from .scales import Scales
from .tables import NamedCovariance, column, make_table

__all__ = ["FitResult"]


def _or_masked(value: float) -> Any:
    return np.ma.masked if np.isnan(value) else value


def _unpickle(kind: type, state: bytes) -> "FitResult":
    return kind(*cloudpickle.loads(state))


class FitResult:
    """Everything that a fit found. Fitters make it, and keep it as ``fitter.result``.

    It is immutable, so each table and model that it returns is a fresh copy. ``result[name]`` is
    the value of a parameter or slop, with its unit, and ``print(result)`` gives a short report.
    """

    _optimum: Optimum
    _parts: tuple

    def __init__(self, optimum: Optimum, *parts: Any) -> None:
        vars(self).update(_optimum=optimum, _parts=parts)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A result cannot be changed.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("A result cannot be changed.")

    def __reduce__(self) -> tuple:
        # Plain pickle rejects custom models and lambda ties.
        return _unpickle, (type(self), cloudpickle.dumps((self._optimum, *self._parts)))

    @quietly
    def __repr__(self) -> str:
        return fit_report(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def __getitem__(self, name: str) -> Any:
        index = self._unknowns.index(name)
        return with_unit(float(self._optimum.values[index]), self._unknowns.entries[index].unit)

    def __contains__(self, name: str) -> bool:
        return name in self._unknowns.names

    def std(self, name: str) -> Any:
        """Return the standard deviation of a parameter or slop, with its unit.

        It is masked for one that is fixed, on a bound, at zero slop, or left open by the data.
        """
        index = self._unknowns.index(name)
        unit = difference_unit(self._unknowns.entries[index].unit)
        std = float(self._stds[index])
        return np.ma.masked if np.isnan(std) else with_unit(std, unit)

    @property
    def model(self) -> Model:
        """The fitted model, with its ``stds`` and ``cov_matrix``."""
        return self._fitted_model(None)

    @property
    def statistic(self) -> str:
        """The name of the likelihood. TRK without slop or a given scale is ``"chi2"``."""
        return self._optimum.problem.objective.statistic.name

    @property
    def converged(self) -> bool:
        """Whether the numbers are the optimum, and for a sampler, whether it met its targets."""
        return self._optimum.converged

    @property
    def covariance(self) -> NamedCovariance:
        """The covariance of the fitted parameters and slops that have a standard deviation.

        Index it by two names, or pass it to numpy. ``param_names`` lists its rows.
        """
        names = [name for name in self._unknowns.free if self.std(name) is not np.ma.masked]
        return self._covariance_of(names)

    @property
    def parameters(self) -> Table:
        """A row a parameter or slop: ``name``, ``value``, ``std``, ``unit`` and ``fixed``."""
        entries = self._unknowns.entries
        columns = {
            "name": self._unknowns.names,
            "value": column(self._optimum.values),
            "std": column(self._stds),
            "unit": [str(entry.unit or "") for entry in entries],
            "fixed": [entry.state in ("fixed", "tied") for entry in entries],
        }
        return make_table(columns | self._posterior_columns(), self.statistic, Table)

    @property
    @quietly
    def summary(self) -> QTable:
        """One row, made for `~astropy.table.vstack`: each value and its ``_std``, and more."""
        columns = {}
        for entry, value, std in zip(self._unknowns.entries, self._optimum.values, self._stds):
            columns[entry.name] = column(value, entry.unit)
            columns[f"{entry.name}_std"] = column(std, difference_unit(entry.unit))
        scales, rows = self._scales, self._rows
        columns |= {
            n: column(s, unit) for n, s, unit in zip(scales.names, scales.own, scales.units)
        }
        columns |= {
            "converged": [self.converged],
            "n_points": [len(self._optimum.problem.data)],
            "minus2lnl": column(self.minus2lnl),
            "chi2": column(rows.chi2),
            "dof": column(rows.dof),
            "p_value": column(rows.p_value),
        }
        return make_table(columns | self._summary_columns(), self.statistic)

    @property
    @quietly
    def points(self) -> QTable:
        """A row for each input row, with its tangent point, ``residual``, ``pull`` and ``used``.

        ``residual`` is the output less the model at the measured inputs. ``pull`` is the distance
        from the tangent in standard deviations, slop included, and is masked for limits. With
        lopsided bars it is the Gaussian deviate that has the same tail probability. Under
        ``tails``, ``tail_weight`` is a row's weight relative to one that lies on the curve.
        """
        return make_table(self._rows.columns(), self.statistic)

    @cached_property
    @quietly
    def minus2lnl(self) -> float:
        """-2 ln L at the best fit, in the data's units, without priors or constants."""
        problem, objective = self._optimum.problem, self._optimum.likelihood
        value, unit = objective(self._optimum.params[None])[0], problem.relation.frame.unit
        if problem.stand_in_variance is not None:
            return float(value * problem.stand_in_variance * unit[-1] ** 2)
        points, logs = objective.points, 2 * np.log(unit)
        kind, count = objective.statistic.density_in, points.detections.count
        if kind == "scaled":
            axis = 0 if problem.options.has_scale else int(objective.uncertain.argmax())
            value += count * (logs[axis] - 2 * self._optimum.params[objective.layout.scale][axis])
        elif kind == "output":
            value += count * logs[-1]
        elif kind == "all":
            measured = np.ones_like(points.coords) if points.limit is None else points.limit == 0
            value += points.total(logs @ measured)
        return float(value)

    @property
    @quietly
    def chi2(self) -> Any:
        """Chi-squared from the error bars alone. It is masked if a detection has no error bar."""
        return _or_masked(self._rows.chi2)

    @property
    def dof(self) -> float:
        """The (effective) number of detections, less the model's free parameters."""
        return self._rows.dof

    @property
    @quietly
    def p_value(self) -> Any:
        """The chance of so large a `chi2`, if the error bars explained all the scatter."""
        return _or_masked(self._rows.p_value)

    @property
    @quietly
    def scale(self) -> Any:
        """The fit's scale, in x/y, or None. With more inputs, one for each axis but the first."""
        return self._scales.public(self._scales.own)

    @property
    @quietly
    def scale_limits(self) -> Any:
        """The scales (a, b), or None. With more inputs, the scales of each extreme fit."""
        scales = self._scales
        if scales.search is None:
            return None
        return tuple(
            scales.public(scales.of_root(root)) for root in scales.search.extremes.values()
        )

    @property
    @quietly
    def r2_trk(self) -> float | None:
        """R²_TRK between the fit at the optimum scale and the extreme fits, or None."""
        return self._scales.r2_trk()

    @property
    @quietly
    def extremes(self) -> QTable:
        """The fits at a, s0 and b, which span the uncertainty about where the scatter lies.

        With more inputs it has the fit with all slop along each axis, then the one at s0. A fit
        that has no scale has a single row.
        """
        return make_table(self._scales.extreme_columns(), self.statistic)

    @quietly
    def fits_at(self, scales: Any) -> QTable:
        """Return the best TRK fit at each given scale, with slop on every uncertain axis."""
        return make_table(self._scales.columns_at(scales), self.statistic)

    @property
    @quietly
    def pivot(self) -> Any:
        """The x at which a line's slope and height are uncorrelated. None for other models."""
        problem = self._optimum.problem
        if not isinstance(problem.objective.surface, Flat) or len(problem.data.names) > 2:
            return None
        centre, unit = problem.relation.frame.centre[0], problem.relation.frame.unit[0]
        covariance = self._curve_covariance(Curve(problem, [np.array([centre, centre + unit])]))
        shared = covariance[0, 1] - covariance[0, 0]
        variance = covariance[1, 1] - covariance[0, 1] - shared
        if not variance > 1e-12 * covariance[0, 0]:
            return None
        return with_unit(float(centre - unit * shared / variance), problem.data.units[0])

    @quietly
    def predict(self, *inputs: Any) -> QTable:
        """Return the curve at new inputs.

        Parameters
        ----------
        *inputs : array-like or `~astropy.units.Quantity`
            One for each input of the model. Bare numbers are in the unit of the fitted data.

        Returns
        -------
        `~astropy.table.QTable`
            The inputs; the curve, as ``y``; its standard deviation, ``y_std``; and ``slop``, the
            standard deviation along y of true values about it. With two inputs, ``y`` is ``z``.
        """
        data, curve = self._optimum.problem.data, Curve(self._optimum.problem, inputs)
        params, width = self._optimum.params[None], difference_unit(data.units[-1])
        values = [*curve.inputs, curve.heights(params)[0]]
        columns = {name: column(v, unit) for name, v, unit in zip(data.names, values, data.units)}
        factors = self._curve_factors(curve)
        columns[f"{data.names[-1]}_std"] = column(np.sqrt((factors * factors).sum(axis=0)), width)
        columns["slop"] = column(curve.slop(params)[0], width)
        return make_table(columns, self.statistic)

    @property
    def _unknowns(self) -> Any:
        return self._optimum.problem.unknowns

    @cached_property
    def _stds(self) -> Array:
        return np.sqrt(self._optimum.covariance.diagonal())

    @cached_property
    def _rows(self) -> Rows:
        return Rows(self._optimum)

    @cached_property
    def _scales(self) -> Scales:
        return Scales(self._optimum)

    def _covariance_of(self, names: list[str]) -> NamedCovariance:
        index = [self._unknowns.index(name) for name in names]
        return NamedCovariance(self._optimum.covariance[index][:, index], names)

    def _fitted_model(self, target: "Model | None") -> Model:
        function = self._optimum.problem.function
        model = function.fitted(self._optimum.values[: len(function.names)], target)
        names = [
            n for n in function.names if not (getattr(model, n).fixed or getattr(model, n).tied)
        ]
        covariance = self._covariance_of(names)
        # The cov_matrix setter also reassigns each parameter, which mangles those with a setter.
        model._cov_matrix = covariance
        model.stds = stds = StandardDeviations(covariance.cov_matrix, names)
        for name in function.names:
            parameter = getattr(model, name)
            parameter.std, parameter.posterior = stds[name] if name in names else None, None
        return model

    def _curve_factors(self, curve: Curve) -> Array:
        """Return F, with a column an input, such that the curve's covariance is F'F."""
        local = self._optimum.curvature
        values, vectors = np.linalg.eigh(
            np.nan_to_num(local.covariance / np.outer(local.steps, local.steps))
        )
        moves = np.zeros((len(local.index), len(self._optimum.params)))
        moves[np.arange(len(moves)), local.index] = local.steps
        factors = (vectors * np.sqrt(np.maximum(values, 0.0))).T @ curve.changes(
            self._optimum.params, moves
        )
        return factors if np.isfinite(local.covariance).all() else factors * np.nan

    def _curve_covariance(self, curve: Curve) -> Array:
        factors = self._curve_factors(curve)
        return factors.T @ factors

    def _posterior_columns(self) -> dict[str, Any]:
        return {}

    def _summary_columns(self) -> dict[str, Any]:
        return {}

    def _method_lines(self) -> list[str]:
        return []
