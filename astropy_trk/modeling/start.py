"""Where a fit starts: the rescaled data, the relation, and a first fit in the output alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._typing import Array
from ..data.points import Points
from ..data.scaling import DataScaling
from .relation import Relation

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

    @cached_property
    def residuals(self) -> Array:
        """The output less the first fit, and NaN where that is undefined."""
        inputs, output = self.points.coords[:-1], self.points.coords[-1]
        return output - self.relation.heights(self.coordinates[:1], list(inputs))[0]

    @cached_property
    def scatter(self) -> float:
        """The rms residual of the typical rows."""
        residuals = self.residuals[self.points.is_typical & np.isfinite(self.residuals)]
        return float(np.sqrt(np.einsum("i,i", residuals, residuals) / max(len(residuals), 1)))

    @cached_property
    def normal(self) -> Array:
        """The first fit's (k, N) normals (-slopes, 1), at the measured inputs."""
        normal = np.ones(self.points.coords.shape)
        coefficients = self.relation.coefficients(self.coordinates[:1])
        slopes = self.relation.slopes(coefficients, list(self.points.coords[:-1]))
        for axis, slope in enumerate(slopes):
            normal[axis] = -np.where(np.isfinite(slope), slope, 0.0)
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
