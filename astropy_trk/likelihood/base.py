"""The interface that every likelihood has, and the parts of it that they all share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._differences import Derivatives
from .._typing import Array
from ..data.points import Points
from ..data.split_normal import split_deviates, split_widths
from ..modeling.relation import Relation
from ..parameters.parameter_set import ParameterSet
from .ellipse import Ellipse, Projection, Tangent
from .problem import Problem
from .residuals import Scatter, residual_pulls
from .statistics import Statistic

__all__ = ["LOG_2PI", "Likelihood", "Penalty"]

LOG_2PI = np.log(2 * np.pi)
# Entries in each temporary array, so that a block's working set stays in the cache.
_BLOCK = 16_000
# The asymmetry, on a unit diagonal, that shows a differenced Hessian to be unsound.
_LOPSIDED = 0.03


class Penalty(NamedTuple):
    """-2 ln of a prior for (K, n) vectors, and the mask of the coordinates that it reads."""

    function: Callable[[Array], Array]
    reads: Array


@dataclass(frozen=True)
class Likelihood(ABC):
    """A likelihood of (K, n) parameter vectors.

    `terms`, `deviance` and `derivatives` are in -2 ln L, on the rescaled axes and without
    constants. `log_prob` is normalised, in the data's own units.
    """

    method: ClassVar[str]
    # The ends of each step to try in differencing the gradient, in standard deviations.
    hessian_steps: ClassVar[tuple[tuple[float, float], ...]] = ((3e-3, 0.0), (0.0, -3e-3))
    problem: Problem
    parameters: ParameterSet
    statistic: Statistic

    @abstractmethod
    def _terms(self, params: Array, coefficients: Array, points: Points) -> Array:
        """Return the (K, N) terms of some rows, given the relation's coefficients."""

    @abstractmethod
    def derivatives(self, params: Array, index: Array) -> Derivatives:
        """Return the deviance, with its (K, m) gradient and (K, m, m) Hessian by ``index``.

        The Hessian may leave out the model's own second derivatives, as Gauss-Newton does.
        """

    @abstractmethod
    def _constants(self, params: Array) -> tuple[Any, Any]:
        """Return what each row's term lacks: for the units of the data, and to be normalised."""

    @abstractmethod
    def tangents(self, params: Array) -> tuple[Tangent, Projection]:
        """Return each point's tangent, and its ellipse as seen along the normal there."""

    @abstractmethod
    def positions(self, params: Array) -> Array:
        """Return the (k, K, N) estimates of each point's true position."""

    @property
    @abstractmethod
    def cost(self) -> int:
        """Roughly the work of one evaluation, in points on a line."""

    @property
    def points(self) -> Points:
        return self.problem.points

    @property
    def relation(self) -> Relation:
        return self.problem.start.relation

    @property
    def n_parameters(self) -> int:
        """How many quantities are fitted. A variance that had to be assumed is in effect one."""
        return int(self.parameters.free.sum()) + (self.problem.assumed_variance is not None)

    @property
    def own_prior(self) -> Penalty | None:
        """A weak prior that the method needs, and that is no part of the reported likelihood."""
        return None

    @cached_property
    def noise(self) -> float:
        """How far rounding may leave the deviance from its true value."""
        points = self.points
        variance = points.variance[-1] + self.problem.start.scatter**2
        signal = (np.abs(points.coords[-1]) + points.spread[-1]) ** 2 / variance
        return float(1e-15 * getattr(self.relation, "rounding", 1.0) ** 0.5 * np.sqrt(signal.sum()))

    def terms(self, params: Array) -> Array:
        """Return each row's term. Their sum, with the rows' weights, is the deviance."""
        coefficients = self.coefficients(params)
        parts = [self._terms(params, coefficients, points) for points in self._chunks]
        return np.concatenate(parts, axis=-1)

    def deviance(self, params: Array) -> Array:
        """Return the (K,) totals, which are +inf where the likelihood is undefined."""
        coefficients, total = self.coefficients(params), np.zeros(len(params))
        for rows, points in self._blocks(len(params), 1):
            total[rows] += points.total(self._terms(params[rows], coefficients[:, rows], points))
        total[~np.isfinite(total)] = np.inf
        return total

    def information(self, params: Array, index: Array) -> Array:
        """Return the Hessian from which the covariance of one vector's ``index`` is taken.

        With exact inputs that is the Gauss-Newton matrix. Otherwise, what that leaves out is added
        by differencing the gradient.
        """
        _, gradient, hessian = (part[0] for part in self.derivatives(params[None], index))
        places = np.flatnonzero(self._inexact[index] & (hessian.diagonal() != 0))
        if not len(places):
            return hessian
        unit, moved, parameters = (
            np.abs(hessian.diagonal()[places]) ** -0.5,
            index[places],
            self.parameters,
        )
        moves = np.eye(len(params))[moved] * np.minimum(unit, parameters.max_step[moved])[:, None]
        for ends in self.hessian_steps:
            trials = [np.clip(params + e * moves, parameters.lower, parameters.upper) for e in ends]
            ahead, behind = (
                self.derivatives(trial, moved).gradient if end else gradient[places]
                for end, trial in zip(ends, trials)
            )
            full = (ahead - behind) / (trials[0] - trials[1]).sum(axis=1, keepdims=True)
            # A jump within one of the steps, or noise, makes the result lopsided.
            if (np.abs(full - full.T) * unit * unit[:, None]).max() < _LOPSIDED:
                hessian[np.ix_(places, places)] = (full + full.T) / 2
                break
        return hessian

    @property
    @abstractmethod
    def _inexact(self) -> Array:
        """The mask of the coordinates among which `information` must complete the Hessian."""

    def minus2lnl(self, params: Array) -> float:
        """Return one vector's -2 ln L in the data's units, without constants."""
        deviance, assumed = self.deviance(params[None])[0], self.problem.assumed_variance
        if assumed is not None:
            return float(deviance * assumed * self.problem.start.scaling.unit[-1] ** 2)
        return float(deviance + np.sum(self.points.row_weights * self._constants(params)[0]))

    def log_prob(self, params: Array) -> float:
        """Return one vector's ln L: the density of the data, in their own units."""
        value, count = self.minus2lnl(params), self.points.count
        if self.problem.assumed_variance is not None:
            # The variance is then in effect one more parameter, at its own best value.
            return float(-0.5 * count * (np.log(value / count) + LOG_2PI + 1))
        return float(-0.5 * (value + np.sum(self.points.row_weights * self._constants(params)[1])))

    def pulls(self, params: Array) -> Array:
        """Return each residual from its tangent, in standard deviations."""
        tangent, projection = self.tangents(params)
        return residual_pulls(tangent.residual, projection, self.scatter(params), self.points)

    def leverage(self, params: Array) -> Array:
        """Return the variance that a unit variance of slop on each axis adds to a residual."""
        points, normal = self.points, self.tangents(params[None])[1].normal
        squares = np.nan_to_num(np.broadcast_arrays(points.coords[-1:], *normal)[1:])[:, 0] ** 2
        return points.mean(squares * (1.0 if points.slop_factor is None else points.slop_factor))

    def simulate(self, params: Array, inputs: Array, random: np.random.Generator) -> Array:
        """Return (k, N) measurements like the data, of objects with these true inputs."""
        data, points, scatter = self.problem.data, self.points, self.scatter(params[None])
        heights = self.relation.heights(params[None, self.parameters["curve"]], list(inputs))
        errors, deviates = random.standard_normal((2, *points.coords.shape))
        if data.correlations:
            matrix = np.tile(np.eye(points.n_axes), (len(points), 1, 1))
            for (i, j), correlation in data.correlations.items():
                matrix[:, i, j] = matrix[:, j, i] = correlation
            errors = np.einsum("nij,jn->in", np.linalg.cholesky(matrix), errors)
        factors = 1.0 if points.slop_factor is None else points.slop_factor
        asymmetry = 0.0 if scatter.asymmetry is None else np.array(scatter.asymmetry)[:, 0]
        widths = split_widths(np.array(scatter.variances)[:, 0] * factors, asymmetry)
        # Error bars say where the truth lies about the measurement, hence the sign.
        noise = split_deviates(deviates, *widths)
        noise -= (
            split_deviates(errors, data.minus, data.plus) / self.problem.start.scaling.unit[:, None]
        )
        if scatter.nu is not None:
            noise *= np.sqrt(scatter.nu[0] / random.chisquare(scatter.nu[0, 0], len(points)))
        return np.vstack([inputs, np.broadcast_to(heights, inputs[:1].shape)]) + noise

    def coefficients(self, params: Array) -> Array:
        return self.relation.coefficients(params[:, self.parameters["curve"]])

    def slop_variances(self, params: Array) -> Array:
        """Return the (K, axes) variances of the slop."""
        variances = params[:, self.parameters["slop"]]
        if self.statistic.scatter == "normal" and self.problem.log_scales is not None:
            return variances[:, -1:] * np.exp(-2 * self.problem.log_scales)
        return variances

    def scatter(self, params: Array) -> Scatter:
        parameters = self.parameters
        asymmetry = params[:, parameters["asymmetry"]].T[:, :, None]
        return Scatter(
            list(self.slop_variances(params).T[:, :, None]),
            list(asymmetry) if len(asymmetry) else None,
            1 / params[:, parameters["tails"]] if "tails" in parameters else None,
        )

    def ellipse(self, params: Array, points: Points) -> Ellipse:
        """Return the points' covariances, with the slop added."""
        slops = self.slop_variances(params).T[:, :, None]
        variances: list[Any] = []
        for axis, (errors, slop) in enumerate(zip(points.variance, slops)):
            if slop.any():
                factor = None if points.slop_factor is None else points.slop_factor[axis]
                variances.append(errors + (slop if factor is None else slop * factor))
            else:
                is_exact = axis < len(slops) - 1 and not self.problem.uncertain[axis]
                variances.append(None if is_exact else errors)
        scales: Any = [1.0] * len(slops)
        if "scale" in self.parameters:
            scales = list(np.exp(2 * params[:, self.parameters["scale"]]).T[:, :, None])
        return Ellipse(variances, points.cross, scales)

    @property
    def _entries_per_row(self) -> int:
        """How many numbers one row of one vector needs, in the largest temporary array."""
        return 1

    @cached_property
    def _chunks(self) -> list[Points]:
        return self._pieces(self.points, self._entries_per_row)

    def _pieces(self, points: Points, entries: int) -> list[Points]:
        """Split the rows so that a few vectors' worth of each piece makes a block."""
        count = min(-(-len(points) * max(entries, 4) // _BLOCK), len(points))
        if count == 1 or not self.relation.is_pointwise:
            return [points]
        edges = np.linspace(0, len(points), count + 1).astype(int)
        return [points.take(slice(*ends)) for ends in zip(edges[:-1], edges[1:])]

    def _blocks(self, count: int, depth: int) -> Iterator[tuple[slice, Points]]:
        """Yield slices of ``count`` vectors with chunks of rows, for ``depth`` numbers an entry."""
        step = max(_BLOCK // (len(self._chunks[0]) * self._entries_per_row * depth), 1)
        for points in self._chunks:
            for start in range(0, count, step):
                yield slice(start, start + step), points
