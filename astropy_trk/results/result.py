"""The result of a fit."""

from collections.abc import Callable, Mapping
from functools import cached_property
from importlib import import_module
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
from ..exceptions import FitWarning
from ..fitting.intervals import profile_end, slop_limit
from ..fitting.options import read_scale
from ..fitting.record import Fit, FitRecord
from ..fitting.simulation import as_fitted
from ..likelihood.integral.solve import IntegralSolution
from ..likelihood.shared.likelihood import SharedLikelihood
from ..likelihood.tangent.solve import TangentSolution
from ..modeling.astropy_private import attach_covariance
from ..modeling.relation import Plane
from ..storage.values import unpack
from .alternatives import alternative_columns, public_scale, scale_columns
from .curve import FittedCurve
from .estimates import (
    LIMIT,
    TOTAL,
    Estimate,
    gaussian_draws,
    logarithmic,
    quoted,
    total_scatter,
    undetected_slops,
)
from .groups import Models
from .latex import latex_table
from .layout import Report
from .origins import Origin, stored
from .predicted import input_columns, output_columns, probability
from .prediction import normal_draws
from .report import advice_lines, fit_report
from .rows import Rows
from .simulated import simulated_table
from .sketch import Sketch
from .tables import NamedCovariance, column, make_table

__all__ = ["DISTRIBUTION_SIZE", "FitResult"]

# The share of a standard deviation over which a derived quantity is differenced.
_NUDGE = 0.02
DISTRIBUTION_SIZE = 2**14


def _saving() -> Any:
    """Return the module that knows every kind of result. Only files need it."""
    return import_module(".saving", __package__)


def _or_masked(value: float) -> Any:
    return np.ma.masked if np.isnan(value) else value


def _unpickle(kind: type, state: bytes) -> "FitResult":
    return kind(*cloudpickle.loads(state))


class FitResult:
    """Everything that a fit found. Fitters make it, and keep it as ``fitter.result``.

    It is immutable, so each table and model that it returns is a fresh copy. ``result[name]`` is
    the value of a parameter or slop, with its unit, and ``print(result)`` gives a short report.
    """

    _origin: Origin
    _parts: tuple
    # What a file calls this class.
    _kind = "optimum"

    def __init__(self, origin: Fit | Origin, *parts: Any) -> None:
        vars(self).update(
            _origin=Origin(origin) if isinstance(origin, Fit) else origin, _parts=parts
        )

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A result cannot be changed.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("A result cannot be changed.")

    def __reduce__(self) -> tuple:
        # Plain pickle rejects custom models and lambda ties.
        return _unpickle, (type(self), cloudpickle.dumps((self._origin, *self._parts)))

    def __repr__(self) -> str:
        return self._layout.text()

    def _repr_html_(self) -> str:
        return self._layout.html()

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

    @quietly
    def interval(self, name: str, sigma: float = 1) -> tuple[Any, Any]:
        """Return the ends of a parameter's profile-likelihood interval, with its unit.

        They are where -2 ln L has risen by ``sigma**2``, with all else fitted again, as in MINOS.
        An end is the parameter's bound if that comes first, and infinite if the data give none.
        """
        probability(sigma)
        record = self.record
        if record.parameters[record.index(name)].state == "fixed":
            raise ValueError(f"{name} is fixed, so it has no interval.")
        if not record.converged:
            raise ValueError("This fit did not converge, so it has no intervals.")
        if np.isnan(self._origin.fitted_curve.inflation):
            raise ValueError("With no error bars, intervals need more rows than parameters.")
        low, high = (
            with_unit(profile_end(*self._origin.whole(name), side, sigma), record.unit(name))
            for side in (-1, 1)
        )
        return low, high

    @quietly
    def distribution(self, name: str) -> Any:
        """Return one parameter as an `astropy.uncertainty.Distribution`, for derived quantities.

        All are in the same order, so arithmetic on several keeps their correlations. They are
        drawn from the posterior if there is one, and otherwise from the fit's covariance.
        """
        from astropy.uncertainty import Distribution

        return Distribution(with_unit(self._draws(name).copy(), self.record.unit(name)))

    @property
    def total_scatter(self) -> Any:
        """The intrinsic scatter along the output, from the slop on every axis, with its unit.

        On a curve, and over groups, it is the root mean square over the rows.
        """
        return with_unit(self._total[0], self.record.data.width_units[-1])

    @property
    def total_scatter_std(self) -> Any:
        """The standard deviation of `total_scatter`, masked if it has none."""
        std = self._total[1]
        return with_unit(std, self.record.data.width_units[-1]) if std > 0 else np.ma.masked

    @property
    def fit(self) -> Fit:
        """The fit itself, from which studies work. The architecture page describes it."""
        return self._origin.fit

    @property
    def record(self) -> FitRecord:
        """The data, options and answer, as plain arrays."""
        return self._origin.record

    @cached_property
    def curve(self) -> FittedCurve | Sketch:
        """The fitted curve, its slopes and its envelopes, on plain arrays along the fitted axes."""
        self._check_single("curve")
        origin = self._origin
        if not origin.has_model:
            return Sketch(unpack(origin.findings["sketch"]), lambda: origin.function)
        return self._curve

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

    @quietly
    def predict(
        self, *inputs: Any, x_err: Any = None, sigma: float = 1, group: Any = None
    ) -> QTable:
        """Return the curve at new inputs, and the range in which a new object's true output lies.

        Parameters
        ----------
        *inputs : array-like or `~astropy.units.Quantity`
            One for each input of the model. Bare numbers are in the unit of the fitted data.
        x_err : array-like or `~astropy.units.Quantity`, optional
            With it, the inputs are measurements with these standard deviations, of objects from
            the population that was fitted. With several inputs it holds an entry for each.
        sigma : float, optional
            The intervals hold as much probability as this many standard deviations of a Gaussian.
        group : optional
            In a fit of groups, the label of the one whose curve and slop to use.

        Returns
        -------
        `~astropy.table.QTable`
            The inputs; the curve, as ``y``; its standard deviation, ``y_std``; and ``slop``, the
            standard deviation along y of true values about it. ``predictive_lower`` and
            ``predictive_upper`` bound the true y of a new object, with equal probability on each
            side, and ``predictive_median`` is the value to quote for it. They include the
            parameters' uncertainty, the slop and ``x_err``. A sampler adds ``y_lower`` and
            ``y_upper``, which bound the curve. With two inputs, ``y`` is ``z``. If the fit is in
            the logarithm of y, ``slop`` is in dex and the rest are linear.
        """
        if group is not None:
            return self.group(group).predict(*inputs, x_err=x_err, sigma=sigma)
        self._origin.require(*["priors", "selection"] * (x_err is not None))
        columns = output_columns(self._curve, self.record.data, inputs, x_err, sigma)
        return make_table(columns, self.statistic)

    @quietly
    def predict_x(
        self, y: Any, y_err: Any = None, *, sigma: float = 1, group: Any = None
    ) -> QTable:
        """Return the range in which a new object's true x lies, given its measured y.

        The object is taken to come from the population that was fitted, so the answer lies nearer
        the middle of the data than inverting the curve would put it.

        Parameters
        ----------
        y, y_err : array-like or `~astropy.units.Quantity`
            The measurements and their standard deviations. Without ``y_err`` they are exact.
        sigma, group : optional
            As in `predict`.

        Returns
        -------
        `~astropy.table.QTable`
            ``y``; the median, as ``x``; and ``predictive_lower`` and ``predictive_upper``. Where
            the curve has that y in several places, the interval spans those that are likely.
        """
        if group is not None:
            return self.group(group).predict_x(y, y_err, sigma=sigma)
        self._origin.require("priors", "selection")
        return make_table(
            input_columns(self._curve, self.record.data, y, y_err, sigma), self.statistic
        )

    @quietly
    def simulate(self, seed: Any = None) -> QTable:
        """Return a table like the data, drawn from the fit or from one sample of its posterior.

        It has a row for each of yours, with the same error bars, groups and shared errors, and is
        drawn through the same limits and selection. The columns are named as the fitters'
        arguments are. ``seed`` is anything that `numpy.random.default_rng` takes.
        """
        random = np.random.default_rng(seed)
        self._origin.require(*self._origin.missing)
        try:
            scenario = as_fitted(self._origin.fitted_curve, self._likely_vector(random))
        except ValueError as error:
            raise ValueError(f"This fit's slop cannot be simulated: {error}.") from None
        return simulated_table(scenario.draw(random), self.statistic)

    def to_latex(self, symbols: Mapping[str, str] | None = None) -> str:
        r"""Return the parameters as a LaTeX ``tabular``, with the numbers that the report gives.

        ``symbols`` maps names to what the table calls them, as in ``{"slope": r"$\alpha$"}``.
        What lies between dollar signs is mathematics, and other text is escaped.
        """
        data = self.record.data
        logged = [data.names[axis] for axis in data.log_axes]
        return latex_table(self._layout, symbols, data.names[-1], logged)

    @quietly
    def write(self, path: Any, overwrite: bool = False) -> None:
        """Save the whole result in an ASDF file, which `read` opens.

        The file appears whole or not at all. One that exists is replaced only with ``overwrite``.
        """
        _saving().write_result(self, path, overwrite)

    @classmethod
    @quietly
    def read(
        cls,
        path: Any,
        model: "Model | None" = None,
        *,
        priors: Any = None,
        selection: Any = None,
        equivalencies: Any = None,
    ) -> "FitResult":
        """Open a result that `write` saved, as the kind that it was.

        A file holds no code, and reading it runs none. The report, tables and figures work without
        it. Anything else that needs it says which of these to pass.

        Parameters
        ----------
        path : str or path-like
            The file.
        model : `~astropy.modeling.Model`, optional
            The model that was fitted, if it is your own or has ties. Its values do not matter, and
            it is checked against the stored curve.
        priors : optional
            The fitter's ``priors``, unless they were all scipy's distributions.
        selection : callable, optional
            The ``selection``, if it was a function.
        equivalencies : dict or list, optional
            The ``equivalencies``, unless they were all astropy's.
        """
        return _saving().read_result(
            path, model=model, priors=priors, selection=selection, equivalencies=equivalencies
        )

    def write_model(self, target: "Model | None") -> Model:
        """Write the fit into ``target``, a model like the one that was fitted, or into a copy."""
        self._check_single("model")
        function = self._origin.function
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
        return Rows(self._origin.fitted_curve)

    @cached_property
    def _curve(self) -> FittedCurve:
        self._check_single("curve")
        return FittedCurve(self._origin.fitted_curve)

    @stored
    def _pulls(self) -> Array:
        """The pull of every fitted row, limits included."""
        return self._rows.pulls

    @stored
    def _logarithmic(self) -> list[str]:
        return logarithmic(self._origin.fitted_curve)

    @stored
    def _total(self) -> tuple[float, float]:
        fit = self._origin.fitted_curve
        function = total_scatter(fit)
        return float(function(fit.solution.params[None])[0]), float(
            np.linalg.norm(self._spread(function)[1])
        )

    @cached_property
    def _layout(self) -> Report:
        if isinstance(report := self._report, Report):
            return report
        return Report(**report | {"estimates": [Estimate(**own) for own in report["estimates"]]})

    @stored
    def _report(self) -> Report:
        if "_layout" in vars(self):
            return self._layout
        fit = self._origin.fitted_curve
        unseen, estimates = undetected_slops(fit), []
        for own in quoted(fit):
            end = self._upper_limit(own.name, LIMIT[0]) if own.name in unseen else np.nan
            limit = own._replace(kind="below", low=end, high=end, level=f"{LIMIT[0]:.0%}")
            estimates.append(limit if 0 < end < np.inf else self._quoted(own))
        slops = [p for p in fit.record.parameters if p.block == "slop"]
        is_beside = any(not p.name.startswith(f"slop_{fit.record.data.names[-1]}") for p in slops)
        if is_beside and any(p.name not in unseen for p in slops):
            total = Estimate(TOTAL, np.nan, fit.record.data.width_units[-1], "")
            total = total._replace(level=f"along {fit.record.data.names[-1]}")
            estimates.append(self._derived(total, total_scatter(fit)))
        return fit_report(fit, self._rows, estimates, self._report_lines())

    def _quoted(self, best: Estimate) -> Estimate:
        return best

    def _derived(self, best: Estimate, function: Callable[[Array], Array]) -> Estimate:
        middle, deviations = self._spread(function)
        value, std = float(middle), float(np.linalg.norm(deviations)) or np.nan
        return best._replace(value=value, kind="std" * (std > 0), low=value - std, high=value + std)

    def _upper_limit(self, name: str, level: float) -> float:
        return slop_limit(self.fit, name, level)

    def _draws(self, name: str) -> Array:
        return gaussian_draws(
            self.record, self._origin.factors, name, name in self._logarithmic, self._deviates
        )

    @cached_property
    def _deviates(self) -> Array:
        size = self._origin.factors.shape[1]
        return normal_draws(DISTRIBUTION_SIZE, max(size, 1))[:, :size]

    def _likely_vector(self, random: np.random.Generator) -> Array | None:
        return None

    def _pack_parts(self) -> dict[str, Any]:
        return {}

    @staticmethod
    def _unpack_parts(tree: Mapping[str, Any]) -> tuple:
        return ()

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
        return FitResult(self._origin.group(number))

    @quietly
    def _model_of(self, label: Any) -> Model:
        return self.group(label).model

    def _spread(self, function: Callable[[Array], Array]) -> tuple[Array, Array]:
        """Return a function of the vectors at the fit, and F such that its covariance is F'F."""
        solution, root = self._origin.fitted_curve.solution, self._origin.fitted_curve.root
        moves = _NUDGE * np.nan_to_num(np.vstack([0 * solution.params, root]))
        values = function(
            np.clip(solution.params + moves, solution.posterior.lower, solution.posterior.upper)
        )
        return values[0], (values[1:] - values[0]) / _NUDGE

    def _covariance_of(self, names: list[str]) -> NamedCovariance:
        index = [self.record.index(name) for name in names]
        return NamedCovariance(self.record.covariance[index][:, index], names)

    def _posterior_columns(self) -> dict[str, Any]:
        return {}

    def _summary_columns(self) -> dict[str, Any]:
        return {}

    def _report_lines(self) -> list[str]:
        return advice_lines(self._origin.fitted_curve)
