"""The blocks that every likelihood shares: the curve, the slop, its asymmetry and the tails."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._typing import Array
from ..data.points import Points
from ..data.split_normal import split_widths
from ..modeling.reparametrisation import Reparametrisation
from .parameter_set import Block, Parameter, Parts

__all__ = ["TAILS_RANGE", "AsymmetryBlock", "CurveBlock", "SlopBlock", "TailsBlock"]

# A fitted nu stays between a Cauchy distribution and one that no data could tell from a Gaussian.
TAILS_RANGE = (1.0, 1000.0)
# Beyond this, one side of a lopsided slop is a wall.
_MAX_ASYMMETRY = 0.95


class CurveBlock(Block):
    """The model's free parameters, in the coordinates of a `Reparametrisation`."""

    def __init__(
        self,
        parameters: Sequence[Parameter],
        reparametrisation: Reparametrisation,
        complete: Callable[[Array], Array],
        start: Array,
        has_prior: Any = False,
    ) -> None:
        """``complete`` adds the fixed and tied parameters to the free ones."""
        self._in_logs = reparametrisation.is_log & np.asarray(has_prior, bool)
        super().__init__("curve", start, *reparametrisation.bounds, parameters=parameters)
        self.reparametrisation, self._complete = reparametrisation, complete
        self.free_names = [parameter.name for parameter in parameters if parameter.state == "free"]

    def values(self, parts: Parts) -> list[Array]:
        return list(self._complete(self.reparametrisation.to_model(parts["curve"])))

    def locate(self, name: str, values: Array) -> tuple[int, Array]:
        """This holds only for a parameter that has bounds, a prior or an axis of a grid."""
        place, own = self.free_names.index(name), self.reparametrisation
        values = np.log10(np.maximum(values, 0.0)) if own.is_log[place] else values
        return place, (values - own.origin[place]) * own.inverse[place, place]

    def log_default_prior(self, parts: Parts) -> Any:
        """A coordinate may be a logarithm, but the user's prior is a density in the value."""
        if not self._in_logs.any():
            return 0.0
        return np.log(self.reparametrisation.to_model(parts["curve"])[:, self._in_logs]).sum(axis=1)


class SlopBlock(Block):
    """The slop's variance on each axis. Scatter normal to the curve uses the last entry."""

    def __init__(
        self,
        parameters: Sequence[Parameter],
        asked: Array,
        fitted: Array,
        known: Array,
        units: Array,
        max_step: Array,
    ) -> None:
        """Slop that was ``asked`` for is reported, and is zero if it cannot be ``fitted``.

        ``known`` is in the user's units, and ``units`` holds the rescaled axes' in those.
        """
        floor, self.axes = (known / units) ** 2, np.flatnonzero(asked | (known > 0))
        # An axis without slop keeps room for some, which TRK's extreme fits lend it.
        ceiling = np.inf if len(self.axes) else 0.0
        super().__init__("slop", floor, floor, ceiling, fitted, max_step, parameters)
        self.fitted, self.floor, self.units = fitted, floor, units

    @staticmethod
    def max_steps(points: Points) -> Array:
        """Return the slop's variance that would account for each axis's whole spread."""
        return (points.spread**2 + points.mean_variance) / points.mean_slop_factor

    def values(self, parts: Parts) -> list[Array]:
        variances = (np.maximum(parts["slop"], 0.0) * self.units**2).T[self.axes]
        if "asymmetry" not in parts:
            return list(np.sqrt(variances))
        pairs = map(split_widths, variances, parts["asymmetry"].T[self.axes])
        return [width for pair in pairs for width in pair]

    def locate(self, name: str, values: Array) -> tuple[int, Array] | None:
        if len(self.parameters) > len(self.axes):
            return None
        axis = self.axes[[parameter.name for parameter in self.parameters].index(name)]
        return axis, (np.maximum(values, 0.0) / self.units[axis]) ** 2

    def log_default_prior(self, parts: Parts) -> Any:
        """Flat in each width."""
        return -0.5 * np.log(parts["slop"][:, self.fitted]).sum(axis=1)


class AsymmetryBlock(Block):
    """For lopsided slop, (plus - minus) / (plus + minus) on each axis."""

    def __init__(self, fitted: Array) -> None:
        super().__init__("asymmetry", 0.0 * fitted, -_MAX_ASYMMETRY, _MAX_ASYMMETRY, fitted)
        self._fitted = fitted

    def log_default_prior(self, parts: Parts) -> Any:
        """With the slop's own, flat in both widths."""
        variance, asymmetry = (parts[name][:, self._fitted] for name in ("slop", "asymmetry"))
        return np.log(sum(split_widths(variance, asymmetry)) ** 2 / np.sqrt(variance)).sum(axis=1)


class TailsBlock(Block):
    """1 / nu of Student's t, in which the default prior is flat."""

    def __init__(self, parameter: Parameter, tails: Any, has_prior: bool) -> None:
        if tails == "fit":
            high, low = 1 / np.array(TAILS_RANGE)
            super().__init__("tails", [0.25], low, high, True, 0.3, [parameter])
        else:
            super().__init__("tails", [1 / tails], 1 / tails, 1 / tails, False, 1.0, [parameter])
        self._has_prior = has_prior

    def values(self, parts: Parts) -> list[Array]:
        return [1 / parts["tails"][:, 0]]

    def locate(self, name: str, values: Array) -> tuple[int, Array]:
        return 0, 1 / np.clip(values, *TAILS_RANGE)

    def log_default_prior(self, parts: Parts) -> Any:
        # The user's prior is a density in nu itself.
        return -2 * np.log(parts["tails"][:, 0]) if self._has_prior else 0.0
