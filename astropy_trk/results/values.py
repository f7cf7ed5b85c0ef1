"""The values, uncertainties and models of a result."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
from astropy.modeling.core import Model
from astropy.modeling.fitting import StandardDeviations

from .._quiet import quietly
from .._typing import Array
from ..data.columns import difference_unit, with_unit
from ..data.labels import Labels
from ..exceptions import FitWarning
from ..fitting.record import Fit, FitRecord
from ..modeling.astropy_private import attach_covariance
from ..storage.values import unpack
from .curve import FittedCurve
from .groups import Models
from .origins import Origin
from .sketch import Sketch
from .tables import NamedCovariance

__all__ = ["FitValues"]

# The share of a standard deviation over which a derived quantity is differenced.
_NUDGE = 0.02


def _unpickle(kind: type, state: bytes) -> Any:
    return kind(*cloudpickle.loads(state))


class FitValues:
    _origin: Origin
    _parts: tuple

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

    @cached_property
    def _curve(self) -> FittedCurve:
        self._check_single("curve")
        return FittedCurve(self._origin.fitted_curve)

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

    def _part(self, number: int) -> "FitValues":
        raise NotImplementedError

    @quietly
    def _model_of(self, label: Any) -> Model:
        return self._part(self._labels.position(label)).model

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
