"""The result of a fit."""

from collections.abc import Callable, Mapping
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
from ..data.labels import Labels
from ..data.logarithms import LN10
from ..exceptions import FitWarning
from ..fitting.group_fit import group_fit
from ..fitting.options import read_scale
from ..fitting.record import Fit, FitRecord
from ..likelihood.integral.solve import IntegralSolution
from ..likelihood.shared.likelihood import SharedLikelihood
from ..likelihood.tangent.solve import TangentSolution
from ..modeling.astropy_private import attach_covariance
from ..modeling.relation import Plane
from .alternatives import alternative_columns, public_scale, scale_columns
from .curve import FittedCurve
from .groups import Models
from .report import advice_lines, fit_report
from .rows import Rows
from .tables import NamedCovariance, column, make_table

__all__ = ["FitResult"]

# The share of a standard deviation over which a derived quantity is differenced.
_NUDGE = 0.02


def _or_masked(value: float) -> Any:
    return np.ma.masked if np.isnan(value) else value


def _unpickle(kind: type, state: bytes) -> "FitResult":
    return kind(*cloudpickle.loads(state))


class FitResult:
    """Everything that a fit found. Fitters make it, and keep it as ``fitter.result``.

    It is immutable, so each table and model that it returns is a fresh copy. ``result[name]`` is
    the value of a parameter or slop, with its unit, and ``print(result)`` gives a short report.
    """

    #: The fit itself, from which studies and plots work. The architecture page describes it.
    fit: Fit
    _parts: tuple

    def __init__(self, fit: Fit, *parts: Any) -> None:
        vars(self).update(fit=fit, _parts=parts)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A result cannot be changed.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("A result cannot be changed.")

    def __reduce__(self) -> tuple:
        # Plain pickle rejects custom models and lambda ties.
        return _unpickle, (type(self), cloudpickle.dumps((self.fit, *self._parts)))

    @quietly
    def __repr__(self) -> str:
        return fit_report(self.fit, self._rows, self._report_lines())

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def __getitem__(self, name: str) -> Any:
        return with_unit(float(self.record.values[self.record.index(name)]), self.record.unit(name))

    def __contains__(self, name: str) -> bool:
        return name in self.record.names

    def std(self, name: str) -> Any:
        """Return the standard deviation of a parameter or slop, with its unit.

        It is masked for one that is fixed, on a bound, at zero slop, or that the data leave
        open on one side or both.
        """
        std = float(self.record.stds[self.record.index(name)])
        return (
            np.ma.masked
            if np.isnan(std)
            else with_unit(std, difference_unit(self.record.unit(name)))
        )

    @property
    def record(self) -> FitRecord:
        """The data, options and answer, as plain arrays."""
        return self.fit.record

    @cached_property
    def curve(self) -> FittedCurve:
        """The fitted curve, its slopes and its envelopes, on plain arrays along the fitted axes."""
        self._check_single("curve")
        return FittedCurve(self.fit)

    @property
    def model(self) -> Model:
        """The fitted model, with its ``stds`` and ``cov_matrix``."""
        return self.write_model(None)

    @property
    def models(self) -> Mapping[Any, Model]:
        """In a fit of groups, a mapping from each label to its fitted model."""
        return Models(self._labels, self._model_of)

    def group(self, label: Any) -> "FitResult":
        """Return one group's rows and parameters, as a result with the whole fit's uncertainties.

        Its names have no label, so ``result.group("a")["offset"]`` is ``result["offset[a]"]``.
        """
        return self._part(self._labels.position(label))

    @property
    @quietly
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

    @property
    def statistic(self) -> str:
        """The name of the likelihood. TRK's formula without slop or a scale is ``"chi2"``."""
        return self.record.statistic

    @property
    def method(self) -> str:
        """How the likelihood was computed: ``"tangent"`` or ``"integral"``."""
        return self.record.method

    @property
    def warnings(self) -> tuple[FitWarning, ...]:
        """The `~astropy_trk.FitWarning` that the fit raised for each cause."""
        return self.record.warnings

    @property
    def limits(self) -> dict[str, tuple[Any, Any]]:
        """The two-sigma range of each parameter that the data bound on one side only."""
        return {
            name: (with_unit(low, self.record.unit(name)), with_unit(high, self.record.unit(name)))
            for name, (low, high) in self.record.limits.items()
        }

    @property
    def converged(self) -> bool:
        """Whether the numbers are the optimum, and for a sampler, whether it met its targets."""
        return self.record.converged

    @property
    def covariance(self) -> NamedCovariance:
        """The covariance of the fitted parameters and slops that have a standard deviation.

        Index it by two names, or pass it to numpy. ``param_names`` lists its rows.
        """
        free = [parameter.name for parameter in self.record.shown if parameter.state == "free"]
        return self._covariance_of([name for name in free if self.std(name) is not np.ma.masked])

    @property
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

    @property
    @quietly
    def summary(self) -> QTable:
        """One row, made for `~astropy.table.vstack`: each value and its ``_std``, and more."""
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
        return make_table(columns | self._summary_columns(), self.statistic)

    @property
    @quietly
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

    @cached_property
    @quietly
    def minus2lnl(self) -> float:
        """-2 ln L at the best fit, in the data's units, without priors or constants."""
        return self.fit.solution.likelihood.minus2lnl(self.fit.solution.params)

    @property
    def chi2(self) -> Any:
        """The least chi-squared from the error bars alone, masked if a detection has none."""
        return _or_masked(self.record.chi2)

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
        return public_scale(self.fit, self.fit.solution.scales)

    @property
    @quietly
    def scale_limits(self) -> Any:
        """The scales (a, b), or None. With more inputs, the scales of each extreme fit."""
        solution = self.fit.solution.pooled
        limits = solution.scale_limits() if isinstance(solution, TangentSolution) else None
        return limits and tuple(public_scale(self.fit, factors) for factors in limits)

    @property
    @quietly
    def r2_trk(self) -> float | None:
        """R²_TRK between the fit at the optimum scale and the extreme fits, or None."""
        solution = self.fit.solution.pooled
        return solution.r2_trk() if isinstance(solution, TangentSolution) else None

    @property
    @quietly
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

    @property
    @quietly
    def pivot(self) -> Any:
        """The x at which a line's slope and height are uncorrelated. None for other fits."""
        start, data = self.fit.solution.problem.start, self.record.data
        if not isinstance(start.relation, Plane) or len(data.names) > 2 or data.groups:
            return None
        centre, unit = start.scaling.centre[0], start.scaling.unit[0]
        deviations = self._deviations(np.array([[centre, centre + unit]]))
        covariance = deviations.T @ deviations
        shared = covariance[0, 1] - covariance[0, 0]
        variance = covariance[1, 1] - covariance[0, 1] - shared
        if not variance > 1e-12 * covariance[0, 0]:
            return None
        pivot = data.in_given_units(0, centre - unit * shared / variance)
        return with_unit(float(pivot), data.as_given.units[0])

    @quietly
    def predict(self, *inputs: Any, group: Any = None) -> QTable:
        """Return the curve at new inputs.

        Parameters
        ----------
        *inputs : array-like or `~astropy.units.Quantity`
            One for each input of the model. Bare numbers are in the unit of the fitted data.
        group : optional
            In a fit of groups, the label of the one whose curve and slop to use.

        Returns
        -------
        `~astropy.table.QTable`
            The inputs; the curve, as ``y``; its standard deviation, ``y_std``; and ``slop``, the
            standard deviation along y of true values about it. With two inputs, ``y`` is ``z``.
            If the fit is in the logarithm of y, ``slop`` is in dex and the rest are linear.
        """
        if group is not None:
            return self.group(group).predict(*inputs)
        data, at = self.record.data, self.curve.read(inputs)
        values = [data.in_given_units(i, v) for i, v in enumerate([*at, self.curve.heights(at)[0]])]
        given, stds = data.as_given, np.linalg.norm(self._deviations(at), axis=0)
        columns = {name: column(v, unit) for name, v, unit in zip(data.names, values, given.units)}
        stds = stds * LN10 * values[-1] if len(at) in data.log_axes else stds
        columns[f"{data.names[-1]}_std"] = column(stds, given.width_units[-1])
        columns["slop"] = column(self.curve.slop(at), data.width_units[-1])
        return make_table(columns, self.statistic)

    def write_model(self, target: "Model | None") -> Model:
        """Write the fit into ``target``, a model like the one that was fitted, or into a copy."""
        self._check_single("model")
        function = self.fit.function
        model = function.fitted(self.record.values[: len(function.names)], target)
        parameters = [getattr(model, name) for name in function.names]
        names = [n for n, p in zip(function.names, parameters) if not (p.fixed or p.tied)]
        attach_covariance(model, covariance := self._covariance_of(names))
        model.stds = StandardDeviations(covariance.cov_matrix, names)
        stds = dict(zip(names, model.stds.stds))
        for name, parameter in zip(function.names, parameters):
            parameter.std, parameter.posterior = stds.get(name), None
        return model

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
        return Rows(self.fit)

    @property
    def _labels(self) -> Labels:
        if self.record.data.groups is None:
            raise ValueError("This fit has no groups. Its model is result.model.")
        return self.record.data.groups

    def _check_single(self, wanted: str) -> None:
        if (groups := self.record.data.groups) is not None:
            label = repr(groups.names[0])
            raise ValueError(
                f"This fit has a {wanted} for each group. Choose one: result.models[{label}], "
                f"result.predict(x, group={label}) or result.group({label})."
            )

    def _part(self, number: int) -> "FitResult":
        return FitResult(group_fit(self.fit, number))

    @quietly
    def _model_of(self, label: Any) -> Model:
        return self.group(label).model

    def _spread(self, function: Callable[[Array], Array]) -> tuple[Array, Array]:
        """Return a function of the vectors at the fit, and F such that its covariance is F'F."""
        solution = self.fit.solution
        moves = _NUDGE * np.nan_to_num(np.vstack([0 * solution.params, self.fit.root]))
        values = function(
            np.clip(solution.params + moves, solution.posterior.lower, solution.posterior.upper)
        )
        return values[0], (values[1:] - values[0]) / _NUDGE

    def _covariance_of(self, names: list[str]) -> NamedCovariance:
        index = [self.record.index(name) for name in names]
        return NamedCovariance(self.record.covariance[index][:, index], names)

    def _deviations(self, inputs: Array) -> Array:
        """Return F, with a column an input, such that the curve's covariance is F'F."""
        return self.curve.deviations(inputs)

    def _posterior_columns(self) -> dict[str, Any]:
        return {}

    def _summary_columns(self) -> dict[str, Any]:
        return {}

    def _report_lines(self) -> list[str]:
        return advice_lines(self.fit)
