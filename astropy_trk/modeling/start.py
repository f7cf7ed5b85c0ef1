"""Where a fit starts: the rescaled data, the relation, and a first fit in the output alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._typing import Array
from ..data.points import Points
from ..data.scaling import DataScaling
from .relation import Inputs, Relation
from .reparametrisation import Reparametrisation

__all__ = ["Start", "excess_variance"]

# Trial variances are spaced by this factor, and then the best is refined once.
_COARSE, _FINE = 4.0, np.geomspace(0.4, 2.5, 9)


@dataclass(frozen=True)
class Start:
    scaling: DataScaling
    points: Points
    relation: Relation
    # (G, P) coordinates worth starting from, the first fit first.
    coordinates: Array
    # The coordinates that have no effect on the curve.
    unidentified: Array
    # Whether the fit from the model's own values collapsed, so that this began elsewhere.
    restarted: bool = False

    @property
    def reparametrisation(self) -> Reparametrisation:
        return self.relation.reparametrisation

    def each_coefficients(self, coordinates: Array) -> Array:
        """Return the (c, K, groups) coefficients of (K, P) coordinates."""
        return self.relation.coefficients(coordinates)[:, :, None]

    def coefficients(self, coordinates: Array) -> Array:
        """Return each row's (c, K, N) coefficients, or (c, K, 1) if there are no groups."""
        return self.each_coefficients(coordinates)

    def heights(self, coordinates: Array, inputs: Inputs | None = None) -> Array:
        """Return the (K, N) curves at each row's inputs, which are by default the measured ones."""
        at = self.points.coords[:-1] if inputs is None else inputs
        return self.relation.evaluate(self.coefficients(coordinates), list(at))

    def slopes(self, coordinates: Array) -> list[Array]:
        """Return the slopes at the measured inputs, which are zero where they are undefined."""
        slopes = self.relation.slopes(self.coefficients(coordinates), list(self.points.coords[:-1]))
        return [np.where(np.isfinite(slope), slope, 0.0) for slope in slopes]

    def jacobian(self, coordinates: Array) -> Array:
        """Return the (P, N) derivatives of one vector's heights."""
        return self.relation.jacobian(coordinates[None], list(self.points.coords[:-1]))[:, 0]

    def within_groups(self, values: Array) -> Array:
        """Return (..., N) values less their mean, which in a fit of groups is each one's own."""
        return values - values[..., self.points.is_typical].mean(axis=-1, keepdims=True)

    @cached_property
    def residuals(self) -> Array:
        """The output less the first fit, and NaN where that is undefined."""
        return self.points.coords[-1] - self.heights(self.coordinates[:1])[0]

    @cached_property
    def scatter(self) -> float:
        """The rms residual of the typical rows."""
        residuals = self.residuals[self.points.is_typical & np.isfinite(self.residuals)]
        return float(np.sqrt(np.einsum("i,i", residuals, residuals) / max(len(residuals), 1)))

    @cached_property
    def normal(self) -> Array:
        """The first fit's (k, N) normals (-slopes, 1), at the measured inputs."""
        normal = np.ones(self.points.coords.shape)
        for axis, slope in enumerate(self.slopes(self.coordinates[:1])):
            normal[axis] = -slope
        return normal


def excess_variance(squares: Array, variance: Array, leverage: Array, weights: Array) -> float:
    """Return roughly the likeliest v, if the residuals have ``variance + v * leverage``.

    Unlike a mean of the excesses, this is not swayed by rows with huge errors.
    """
    rows = np.isfinite(squares + variance + leverage) & (leverage > 0) & (weights > 0)
    squares, variance = squares[rows] / leverage[rows], variance[rows] / leverage[rows]
    if not squares.any():
        return 0.0
    most = squares.max()
    least = 0.01 * min(most, variance.min() or np.median(squares[squares > 0]))
    step = -(-len(squares) // 2000)
    squares, variance, weights = squares[::step], variance[::step], weights[rows][::step]

    def best(trials: Array) -> float:
        total = variance + trials[:, None]
        return float(trials[((squares / total + np.log(total)) @ weights).argmin()])

    found = best(least * _COARSE ** np.arange(np.log(most / least) / np.log(_COARSE) + 1))
    return 0.0 if found == least and variance.all() else best(found * _FINE)
