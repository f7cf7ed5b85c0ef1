"""The result of a fit, with all that takes it to a paper or a file."""

from collections.abc import Mapping
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
from astropy.modeling.core import Model
from astropy.table import QTable

from .._quiet import quietly
from .._typing import Array
from ..data.columns import with_unit
from ..fitting.intervals import profile_end, slop_limit
from ..fitting.simulation import as_fitted
from .estimates import (
    LIMIT,
    TOTAL,
    Estimate,
    gaussian_draws,
    quoted,
    total_scatter,
    undetected_slops,
)
from .latex import latex_table
from .layout import Report
from .origins import stored
from .predicted import input_columns, output_columns, probability
from .prediction import normal_draws
from .report import advice_lines, fit_report
from .simulated import simulated_table
from .tables import make_table
from .tabulated import FitTables

__all__ = ["DISTRIBUTION_SIZE", "FitResult"]

DISTRIBUTION_SIZE = 2**14


def _saving() -> Any:
    """Return the module that knows every kind of result. Only files need it."""
    return import_module(".saving", __package__)


class FitResult(FitTables):
    """Everything that a fit found. Fitters make it, and keep it as ``fitter.result``.

    It is immutable, so each table and model that it returns is a fresh copy. ``result[name]`` is
    the value of a parameter or slop, with its unit, and ``print(result)`` gives a short report.
    """

    # What a file calls this class.
    _kind = "optimum"

    def __repr__(self) -> str:
        return self._layout.text()

    def _repr_html_(self) -> str:
        return self._layout.html()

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
            self._in_unit(name, profile_end(*self._origin.whole(name), side, sigma))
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

        return Distribution(self._in_unit(name, self._draws(name).copy()))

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

    def group(self, label: Any) -> "FitResult":
        """Return one group's rows and parameters, as a result with the whole fit's uncertainties.

        Its names have no label, so ``result.group("a")["offset"]`` is ``result["offset[a]"]``.
        """
        return self._part(self._labels.position(label))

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

    @stored
    def _logarithmic(self) -> list[str]:
        return self._origin.fitted_curve.logarithmic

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
            estimates.append(self._total_estimate(total))
        return fit_report(fit, self._rows, estimates, self._report_lines())

    def _quoted(self, best: Estimate) -> Estimate:
        return best

    def _total_estimate(self, blank: Estimate) -> Estimate:
        value, std = self._total[0], self._total[1] or np.nan
        return blank._replace(
            value=value, kind="std" * (std > 0), low=value - std, high=value + std
        )

    def _in_unit(self, name: str, values: Any) -> Any:
        return with_unit(values, self.record.unit(name))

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

    def _part(self, number: int) -> "FitResult":
        return FitResult(self._origin.group(number))

    def _report_lines(self) -> list[str]:
        return advice_lines(self._origin.fitted_curve)
