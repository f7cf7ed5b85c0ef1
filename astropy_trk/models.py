"""Models that suit data with errors in both axes."""

from typing import Any

import numpy as np
from astropy import units as u
from astropy.modeling.core import Fittable1DModel
from astropy.modeling.parameters import Parameter

__all__ = ["AngleLine1D", "SmoothlyBrokenLinear1D"]

# This many widths from a break, exp(-distance) is about to underflow, and the bend is long over.
_FAR = 700.0


class AngleLine1D(Fittable1DModel):
    """A straight line given by its angle, ``y = tan(theta) * x + intercept``.

    A flat prior on ``theta`` treats all directions alike, where a flat prior on a slope
    favours steep lines.

    Parameters
    ----------
    theta : float or `~astropy.units.Quantity`
        Angle from the x axis. A bare number is in radians.
    intercept : float or `~astropy.units.Quantity`
        Height at x = 0.

    Notes
    -----
    An angle depends on the units of the axes. With Quantities, ``tan(theta)`` is in units of
    the intercept per ``x_unit``. A fit sets ``x_unit`` to the data's unit if it is None.

    Examples
    --------
    >>> import astropy.units as u
    >>> from astropy_trk.models import AngleLine1D
    >>> round(float(AngleLine1D(45 * u.deg, 1)(2)), 6)
    3.0
    """

    theta = Parameter(default=np.pi / 4, description="Angle from the x axis")
    intercept = Parameter(default=0.0, description="Height at x = 0")

    def __init__(
        self,
        theta: Any = theta.default,
        intercept: Any = intercept.default,
        *,
        x_unit: Any = None,
        **kwargs: Any,
    ) -> None:
        self.x_unit = None if x_unit is None else u.Unit(x_unit)
        super().__init__(theta, intercept, **kwargs)

    @property
    def return_units(self) -> None:
        """None. astropy would otherwise take the type annotation of `evaluate` for a unit."""

    def evaluate(self, x: Any, theta: Any, intercept: Any) -> Any:
        """Return the line's height at ``x``."""
        if isinstance(x, u.Quantity):
            x = x.to_value(self.x_unit)
        if isinstance(theta, u.Quantity):
            theta = theta.to_value(u.rad, u.dimensionless_angles())
        rise = np.tan(theta) * x
        return intercept + (rise << intercept.unit if isinstance(intercept, u.Quantity) else rise)

    @property
    def input_units(self) -> dict[str, Any] | None:
        """The unit of x, if the line has one."""
        return None if self.x_unit is None else {self.inputs[0]: self.x_unit}

    def _parameter_units_for_data_units(self, inputs: dict, outputs: dict) -> dict[str, Any]:
        return {"intercept": outputs[self.outputs[0]]}


class SmoothlyBrokenLinear1D(Fittable1DModel):
    """Two straight lines joined by a smooth bend.

    With ``dx = x - x_break``, the curve is
    ``y_break + slope_1 * dx + (slope_2 - slope_1) * width * ln(1 + exp(dx / width))``.

    Parameters
    ----------
    x_break, y_break : float or `~astropy.units.Quantity`
        Where the two asymptotes cross.
    slope_1, slope_2 : float or `~astropy.units.Quantity`
        Slopes to the left and to the right of the break.
    width : float or `~astropy.units.Quantity`
        Extent of the bend in x. Zero gives a sharp break.

    Examples
    --------
    >>> from astropy_trk.models import SmoothlyBrokenLinear1D
    >>> SmoothlyBrokenLinear1D(x_break=1, y_break=2, slope_1=1, slope_2=-1, width=0)([0, 1, 3])
    array([1., 2., 0.])

    .. plot::

        import matplotlib.pyplot as plt
        import numpy as np
        from astropy_trk.models import SmoothlyBrokenLinear1D

        x = np.linspace(-2, 2, 200)
        for width, style in [(0, "-"), (0.2, "--"), (0.5, ":")]:
            curve = SmoothlyBrokenLinear1D(0, 0, 2, -1, width)
            plt.plot(x, curve(x), style, label=f"width = {width}")
        plt.xlabel("x")
        plt.ylabel("y")
        plt.legend()
    """

    x_break = Parameter(default=0.0, description="x at which the asymptotes cross")
    y_break = Parameter(default=0.0, description="y at which the asymptotes cross")
    slope_1 = Parameter(default=1.0, description="Slope to the left of the break")
    slope_2 = Parameter(default=-1.0, description="Slope to the right of the break")
    width = Parameter(default=1.0, min=0.0, description="Extent of the bend in x")
    #: The sampler's default prior on these is uniform in angle, as it is on a line's slope.
    slope_names = ("slope_1", "slope_2")

    @property
    def return_units(self) -> None:
        """None. astropy would otherwise take the type annotation of `evaluate` for a unit."""

    @staticmethod
    def evaluate(x: Any, x_break: Any, y_break: Any, slope_1: Any, slope_2: Any, width: Any) -> Any:
        """Return the curve's height at ``x``."""
        dx = x - x_break
        distance, width = np.abs(dx), np.abs(width)
        # Written as a sharp ramp plus its rounding, which neither overflows nor needs width > 0.
        with np.errstate(divide="ignore", invalid="ignore"):
            decay = np.exp(np.fmax(distance / -width, -_FAR))
        ramp = 0.5 * (dx + distance) + width * np.log1p(decay)
        return y_break + slope_1 * dx + (slope_2 - slope_1) * ramp

    @staticmethod
    def fit_deriv(
        x: Any, x_break: Any, y_break: Any, slope_1: Any, slope_2: Any, width: Any
    ) -> list[Any]:
        """Return the derivative of the curve by each parameter."""
        dx, bend = x - x_break, slope_2 - slope_1
        with np.errstate(divide="ignore", invalid="ignore"):
            widths_away = np.fmin(np.abs(dx / width), _FAR)
        decay = np.exp(-widths_away)
        rounding, tail = np.log1p(decay), decay / (1 + decay)
        ramp = np.maximum(dx, 0) + np.abs(width) * rounding
        by_break = -slope_1 - bend * np.where(dx > 0, 1 - tail, tail)
        by_width = bend * np.copysign(rounding + widths_away * tail, width)
        return [by_break, np.ones_like(dx), dx - ramp, ramp, by_width]

    @property
    def input_units(self) -> dict[str, Any] | None:
        """The unit of x, if the break has one."""
        unit = self.x_break.input_unit
        return None if unit is None else {self.inputs[0]: unit}

    def _parameter_units_for_data_units(self, inputs: dict, outputs: dict) -> dict[str, Any]:
        x, y = inputs[self.inputs[0]], outputs[self.outputs[0]]
        return {"x_break": x, "y_break": y, "slope_1": y / x, "slope_2": y / x, "width": x}
