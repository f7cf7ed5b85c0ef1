"""AngleLine1D, whose steep or distant lines no search in its own parameters would reach."""

from dataclasses import dataclass

import numpy as np
from astropy import units as u

from .._typing import Array
from ..data.scaling import DataScaling
from .function import ModelFunction
from .reparametrisation import Reparametrisation

__all__ = ["AngleReparametrisation", "angle_reparametrisation"]


@dataclass(frozen=True)
class AngleReparametrisation(Reparametrisation):
    """The angle, and the line's height at the data's centre in place of its intercept."""

    scaling: DataScaling
    # 180 degrees in the angle's unit; the slope at 45 degrees; and an intercept of one, in y.
    half_turn: float
    rise: float
    lift: float

    def coefficients(self, q: Array) -> Array:
        """Return the (2, K) height and slope, as rescaled."""
        x_unit, y_unit = self.scaling.unit
        return np.array([q[:, 1], self._slope(super().to_model(q)) * x_unit / y_unit])

    def to_model(self, q: Array) -> Array:
        parameters = super().to_model(q)
        parameters[..., 1] -= self._slope(parameters) * self.scaling.centre[0] / self.lift
        return parameters

    def from_model(self, parameters: Array) -> Array:
        centred = parameters.copy()
        centred[..., 1] += self._slope(parameters) * self.scaling.centre[0] / self.lift
        return super().from_model(centred)

    def _slope(self, parameters: Array) -> Array:
        return self.rise * np.tan(parameters[..., 0] * (np.pi / self.half_turn))


def angle_reparametrisation(
    function: ModelFunction, values: Array, scaling: DataScaling, lower: Array, upper: Array
) -> AngleReparametrisation:
    """Return coordinates whose origin is the line through ``values``, or the nearest bound."""
    x, y = values - scaling.centre[:, None]
    half_turn = u.deg.to(function.units[0] or u.rad, 180.0)
    rise, lift = function(np.array([[half_turn / 4, 0.0], [0.0, 1.0]]), [np.ones(2)])
    tangent = np.nan_to_num((x @ y) / (x @ x) / rise)
    # On the same branch of the tangent as the user's own start, where the bounds allow.
    turns = np.round(function.start[0] / half_turn) + np.array([0, 1, -1])
    angles = half_turn * (np.arctan(tangent) / np.pi + turns)
    allowed = np.clip(angles, lower[0], upper[0])
    angle = allowed[np.abs(allowed - angles).argmin()]
    steps = (
        np.array([half_turn / np.pi / scaling.unit[0] / rise / (1 + tangent**2), 1 / lift])
        * scaling.unit[1]
    )
    origin = np.array([angle, scaling.centre[1] / lift])
    bounds = np.array([lower[0], -np.inf]), np.array([upper[0], np.inf])
    return AngleReparametrisation(
        origin, np.diag(steps), np.diag(1 / steps), *bounds, scaling, half_turn, rise, lift
    )
