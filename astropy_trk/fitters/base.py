"""The call that all the fitters share."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from astropy.modeling.core import Model
from astropy.modeling.fitting import Fitter

from .._quiet import quietly

if TYPE_CHECKING:
    from ..data.dataset import Dataset
    from ..fitting.options import Options
    from ..modeling.function import ModelFunction
    from ..results.result import FitResult

__all__ = ["_BaseFitter"]

# No fit that is getting anywhere needs more.
_MOST_ITERATIONS = 100_000


def _read_names(separate: Any) -> tuple[str, ...]:
    is_many = isinstance(separate, Iterable) and not isinstance(separate, str)
    names = [*separate] if is_many else [] if separate is None else [separate]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"separate must be a list of names, such as ['offset'], not {separate!r}.")
    return tuple(dict.fromkeys(map(str, names)))


class _BaseFitter(Fitter):
    """Checks the inputs, hands them to ``_fit``, and publishes its result."""

    supported_constraints = ["fixed", "tied", "bounds"]
    result: Any
    _adopts_domains = True

    def __init__(self, **options: Any) -> None:
        # Fitter.__init__ wants an optimiser and a statistic of astropy's own kind.
        self._option_names = tuple(options)
        self.__dict__.update(options)
        self._options()
        self._reset()

    def __getstate__(self) -> bytes:
        import cloudpickle

        # Plain pickle rejects a lambda as a prior.
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        import cloudpickle

        self.__dict__.update(cloudpickle.loads(state))

    def __call__(
        self,
        model: Model,
        x: Any,
        y: Any,
        z: Any = None,
        weights: Any = None,
        *,
        x_err: Any = None,
        y_err: Any = None,
        z_err: Any = None,
        xy_corr: Any = None,
        cov: Any = None,
        x_upper_limit: Any = None,
        x_lower_limit: Any = None,
        y_upper_limit: Any = None,
        y_lower_limit: Any = None,
        z_upper_limit: Any = None,
        z_lower_limit: Any = None,
        slop_x_factor: Any = None,
        slop_y_factor: Any = None,
        slop_z_factor: Any = None,
        point_weights: Any = None,
        groups: Any = None,
        separate: str | Iterable[str] | None = None,
        systematics: Mapping[str, Mapping[str, Any]] | None = None,
        x_cov: Any = None,
        y_cov: Any = None,
        z_cov: Any = None,
        selection: Any = None,
        log: Any = None,
        maxiter: int | None = 200,
        filter_non_finite: bool = False,
        inplace: bool = False,
        equivalencies: Any = None,
        acc: Any = None,
        epsilon: Any = None,
        estimate_jacobian: Any = None,
    ) -> Any:
        """Fit a model to data, and keep the details in ``result``.

        A row that is masked in any argument, or has zero weight, is left out. All errors are one
        sigma.

        Parameters
        ----------
        model : `~astropy.modeling.Model`
            Any model with one output. ``fixed``, ``tied`` and ``bounds`` are honoured. One that
            is linear in its parameters needs no starting values, and others start from their own.
        x, y, z : array-like or `~astropy.units.Quantity`
            The input and output. A model of two inputs takes ``x, y, z``. One of more takes a
            tuple of inputs as ``x``, and then each ``x`` keyword is a tuple too.
        weights : array-like or `~astropy.units.Quantity`, optional
            1/sigma of the output, as everywhere in astropy, in place of its error.
        x_err, y_err, z_err : array-like, `~astropy.units.Quantity` or NDUncertainty, optional
            A scalar or one a point. Bare numbers are in the data's unit. Asymmetric errors are
            ``(minus, plus)``, where the true value may lie from ``y - minus`` to ``y + plus``.
        xy_corr : array-like, optional
            The correlation coefficient of the errors on x and y.
        cov : array-like, optional
            The (k, k) or (N, k, k) covariance of the inputs and output, in place of all errors.
        x_upper_limit, x_lower_limit, y_upper_limit, y_lower_limit : array-like of bool, optional
            Rows whose value on that axis is a limit.
        z_upper_limit, z_lower_limit : array-like of bool, optional
            The same for z.
        slop_x_factor, slop_y_factor, slop_z_factor : array-like, optional
            Each point's factor on the width of that slop.
        point_weights : array-like or "density", optional
            Relative weights on the points' log likelihoods. ``"density"`` gives every stretch of
            x an equal say.
        groups : array-like, optional
            A label for each row: text, integers or booleans.
        separate : sequence of str, optional
            The parameters and slops that have a value for each group, such as
            ``["offset", "slop_y"]``. The groups share the rest.
        systematics : mapping, optional
            Named sources that shift many rows together, such as
            ``{"zero point": {"y": 0.02}, "distance": {"x": dx, "y": dy, "per": galaxy}}``. Each
            shifts the axes by these amounts, scalar or one a row, times one unknown number with a
            unit Gaussian prior. With ``"per"``, each label has a number of its own.
        x_cov, y_cov, z_cov : array-like, optional
            The (N, N) covariance between the rows on that axis, which is added to the squared
            error bars. It has a row and a column for each masked row too.
        selection : mapping or callable, optional
            Which objects could be in the table. ``{"y": (low, high)}`` says that the measured y
            had to lie in that range, where an end is None, a scalar or one a row. A function
            ``f(x, y)`` gives the chance that an object with those measured values is included.
        log : {"x", "y", "xy"}, optional
            Fit in the base-10 logarithm of these axes, so that the slop is in dex. The model, the
            data, their errors and the selection are given as they are, in linear units. Error
            bars may instead carry the unit ``dex`` or ``mag``.
        maxiter : int, optional
            The most iterations in each optimisation. None, or more than 100,000, means 100,000.
        filter_non_finite : bool, optional
            Leave out rows that hold NaN or infinity, which are otherwise an error.
        inplace : bool, optional
            Write the fit into ``model`` rather than a copy.
        equivalencies : dict or list, optional
            Unit equivalencies for the inputs, as in calling the model.
        acc, epsilon, estimate_jacobian : optional
            Accepted as by astropy's fitters, and unused: the fit always converges fully, and
            chooses its own difference steps.

        Returns
        -------
        `~astropy.modeling.Model` or mapping
            The fitted model, with ``stds`` and ``cov_matrix``. With ``groups``, a mapping from
            each label to its model.
        """
        arguments = dict(locals())
        from ..data.dataset import DATA_KEYWORDS, read_data
        from ..modeling.function import ModelFunction, check_model

        self._reset()
        options = replace(self._options(), separate=_read_names(separate))
        if inplace and groups is not None:
            raise ValueError("inplace cannot be given with groups, which each get a model.")
        check_model(model)
        if not (maxiter is None or (isinstance(maxiter, Real) and maxiter >= 1)):  # type: ignore[operator]
            raise ValueError(f"maxiter must be at least 1, not {maxiter!r}.")
        maxiter = int(min(maxiter or _MOST_ITERATIONS, _MOST_ITERATIONS))
        if not (equivalencies is None or isinstance(equivalencies, Mapping)):
            equivalencies = dict.fromkeys(model.inputs, equivalencies)
        keywords = {name: arguments[name] for name in DATA_KEYWORDS}

        data = read_data(
            x, y, z, keywords, n_inputs=model.n_inputs, filter_non_finite=filter_non_finite
        )

        @quietly
        def fit() -> tuple["FitResult", Any]:
            # A new domain would change what a prior or a grid says of a coefficient, and
            # parallel_fit_dask, which fits in place, keeps the coefficients alone.
            stated = [given for given in (options.priors, getattr(self, "grid", None)) if given]
            stems = {str(name).split("[")[0] for s in stated if not callable(s) for name in s}
            is_stated = any(map(callable, stated)) or stems & {*model.param_names}
            adopt = self._adopts_domains and not (inplace or is_stated)
            function = ModelFunction(model, data, equivalencies, adopt_domains=adopt)
            result = self._fit(function, data, options, maxiter)
            self.fit_info.update(result.fit_info())
            if groups is not None:
                return result, result.models
            return result, result.write_model(model if inplace else None)

        self.result, fitted = fit()
        for warning in self.result.warnings:
            warnings.warn(warning, stacklevel=2)
        return fitted

    def _options(self) -> "Options":
        from ..fitting.options import Options

        return Options(**{name: getattr(self, name) for name in self._option_names})

    def _reset(self) -> None:
        from scipy.optimize import OptimizeResult

        self.result = None
        self.fit_info = OptimizeResult(
            dict.fromkeys(("x", "param_cov", "success", "status", "message", "fun", "nit", "nfev"))
        )

    def _fit(
        self, function: "ModelFunction", data: "Dataset", options: "Options", maxiter: int
    ) -> "FitResult":
        from ..fitting.optimum import fit_optimum
        from ..results.result import FitResult

        return FitResult(fit_optimum(function, data, options, maxiter))
