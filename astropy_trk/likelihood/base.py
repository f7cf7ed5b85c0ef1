"""The interface that every likelihood has, and the parts of it that they all share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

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
# The asymmetry, on a unit diagonal, that shows a differenced Hessian to be unsound.
_LOPSIDED = 0.03
# The same, over the least curvature, below which no other step need be tried.
_FAINT = 0.1


class Penalty(NamedTuple):
    """-2 ln of a prior, as a sum of pieces that each read only a few coordinates."""

    # Maps (K, n) vectors to the (K, pieces) values.
    function: Callable[[Array], Array]
    # (pieces, m): what each reads. No coordinate appears in two columns.
    places: Array

    def __call__(self, params: Array) -> Array:
        return self.function(params).sum(axis=1)


@dataclass(frozen=True)
class Likelihood(ABC):
    """A likelihood of (K, n) parameter vectors.

    `terms`, `deviance` and `derivatives` are in -2 ln L, on the rescaled axes and without
    constants. `log_prob` is normalised, in the data's own units.
    """

    problem: Problem
    parameters: ParameterSet
    statistic: Statistic

    @property
    @abstractmethod
    def method(self) -> str: ...

    @abstractmethod
    def terms(self, params: Array, shifts: Array | None = None) -> Array:
        """Return each row's term. Their sum, with the rows' weights, is the deviance.

        Each vector sees the data less its own part of the (k, K, N) ``shifts``. A likelihood
        with shared errors supplies those to the one inside it, and takes none itself.
        """

    @abstractmethod
    def deviance(self, params: Array) -> Array:
        """Return the (K,) totals, which are +inf where the likelihood is undefined."""

    @abstractmethod
    def derivatives(self, params: Array, index: Array) -> Derivatives:
        """Return the deviance, with its (K, m) gradient and (K, m, m) Hessian by ``index``.

        The Hessian may leave out the model's own second derivatives, as Gauss-Newton does.
        """

    @abstractmethod
    def constants(self, params: Array) -> tuple[Any, Any]:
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
    def plain(self) -> "Likelihood":
        """The likelihood of one group's independent rows, from which this one is composed."""
        return self

    @property
    def has_jumps(self) -> bool:
        """Whether tangents must be searched for, so that points can switch between them."""
        return False

    @property
    def hessian_steps(self) -> tuple[tuple[float, float], ...]:
        """The ends of each step to try in differencing the gradient, in standard deviations."""
        return (3e-3, 0.0), (0.0, -3e-3)

    @property
    def columns(self) -> Array:
        """The (m, N) places of the coordinates that each row reads, or (m, 1) if all read all."""
        return np.arange(self.parameters.size)[:, None]

    def changed(self, **fields: Any) -> Self:
        """Return the likelihood with other values of the fields of `plain`."""
        return replace(self, **fields)

    def penalties(self, *, sampled: bool) -> list[Penalty]:
        """Return the weak priors that the method needs, which are no part of the likelihood."""
        return []

    @cached_property
    def noise(self) -> float:
        """How far rounding may leave the deviance from its true value."""
        points = self.points
        variance = points.variance[-1] + self.problem.start.scatter**2
        signal = (np.abs(points.coords[-1]) + points.spread[-1]) ** 2 / variance
        return float(1e-15 * getattr(self.relation, "rounding", 1.0) ** 0.5 * np.sqrt(signal.sum()))

    def gradients(self, params: Array, index: Array) -> Array:
        """Return the gradient alone, for a likelihood that can spare the work of its Hessian."""
        return self.derivatives(params, index).gradient

    def information(self, params: Array, index: Array) -> Array:
        """Return the Hessian from which the covariance of one vector's ``index`` is taken.

        With exact inputs that is the Gauss-Newton matrix. Otherwise, what that leaves out is added
        by differencing the gradient.
        """
        _, gradient, hessian = (part[0] for part in self.derivatives(params[None], index))
        places = np.flatnonzero(self.inexact[index] & (hessian.diagonal() != 0))
        if not len(places):
            return hessian
        unit, moved, parameters = (
            np.abs(hessian.diagonal()[places]) ** -0.5,
            index[places],
            self.parameters,
        )
        moves = np.eye(len(params))[moved] * np.minimum(unit, parameters.max_step[moved])[:, None]
        least = _LOPSIDED
        for ends in self.hessian_steps:
            trials = [np.clip(params + e * moves, parameters.lower, parameters.upper) for e in ends]
            ahead, behind = (
                self.gradients(trial, moved) if end else gradient[places]
                for end, trial in zip(ends, trials)
            )
            full = (ahead - behind) / (trials[0] - trials[1]).sum(axis=1, keepdims=True)
            # A jump within one of the steps, or noise, makes the result lopsided.
            scaled = full * unit * unit[:, None]
            if (lopsided := np.abs(scaled - scaled.T).max()) < least:
                hessian[np.ix_(places, places)], least = (full + full.T) / 2, lopsided
                # Where parameters are correlated, a little noise is much of the least curvature.
                if lopsided < _FAINT * np.linalg.eigvalsh(scaled)[0]:
                    break
        return hessian

    @property
    @abstractmethod
    def inexact(self) -> Array:
        """The mask of the coordinates among which `information` must complete the Hessian."""

    def minus2lnl(self, params: Array, deviance: float | None = None) -> float:
        """Return one vector's -2 ln L in the data's units, without constants."""
        deviance = self.deviance(params[None])[0] if deviance is None else deviance
        if (assumed := self.problem.assumed_variance) is not None:
            return float(deviance * assumed * self.problem.start.scaling.unit[-1] ** 2)
        return float(deviance + np.sum(self.points.row_weights * self.constants(params)[0]))

    def log_prob(self, params: Array) -> float:
        """Return one vector's ln L: the density of the data, in their own units."""
        value, count = self.minus2lnl(params), self.points.count
        if self.problem.assumed_variance is not None:
            # The variance is then in effect one more parameter, at its own best value.
            return float(-0.5 * count * (np.log(value / count) + LOG_2PI + 1))
        return float(-0.5 * (value + np.sum(self.points.row_weights * self.constants(params)[1])))

    def output_normalisation(self, params: Array) -> float:
        """Return what -deviance / 2 lacks to be ln of a density in the output."""
        points, constant = self.points, LOG_2PI + 2 * np.log(self.problem.start.scaling.unit[-1])
        if not self.statistic.has_widths:
            # With x errors V depends on the slope, but chi-squared leaves that out: so must this.
            constant = constant + np.log(self.tangents(params[None])[1].variance).ravel()
        return float(-0.5 * points.total(np.where(points.is_detection, constant, 0.0)))

    def width_terms(self, projection: Projection) -> Any:
        """Return what each row's term charges for its width, as a Gaussian's does ln V."""
        return np.log(projection.variance)

    def at_measured(self, params: Array) -> Projection:
        """Return the ellipses as seen along the curve's normal at the measured inputs."""
        slopes = self.problem.start.slopes(params[:, self.parameters["curve"]])
        return self.ellipse(params, self.points).project(slopes)

    def shift_precision(self, params: Array) -> Array:
        """Return the (k, k, K, N) information that each row is expected to have on its shift."""
        projection, points = self.at_measured(params), self.points
        *normal, variance = np.broadcast_arrays(
            *projection.normal, projection.variance, params[:, :1], points.coords[-1]
        )[:-2]
        share = points.row_weights * points.is_detection
        if (nu := self.scatter(params).nu) is not None:
            share = share * (nu + 1) / (nu + 3)
        return (
            np.array(normal)
            * np.array(normal)[:, None]
            * np.where(share > 0, share / variance, 0.0)
        )

    def pulls(self, params: Array, rows: Array | slice = slice(None)) -> Array:
        """Return each residual from its tangent, in standard deviations."""
        tangent, projection = self.tangents(params)
        return residual_pulls(tangent.residual, projection, self.scatter(params), self.points, rows)

    def leverage(self, params: Array) -> Array:
        """Return the variance that a unit variance of slop on each axis adds to a residual."""
        points, normal = self.points, self.tangents(params[None])[1].normal
        squares = np.nan_to_num(np.broadcast_arrays(points.coords[-1:], *normal)[1:])[:, 0] ** 2
        return points.mean(squares * (1.0 if points.slop_factor is None else points.slop_factor))

    def simulate(self, params: Array, inputs: Array, random: np.random.Generator) -> Array:
        """Return (k, N) measurements like the data, of objects with these true inputs."""
        data, points, scatter = self.problem.data, self.points, self.scatter(params[None])
        heights = self.problem.start.heights(params[None, self.parameters["curve"]], inputs)
        widths = np.sqrt(points.variance)
        unit = self.problem.start.scaling.unit[:, None]
        bars = (data.minus / unit, data.plus / unit) if data.is_asymmetric else (widths, widths)
        errors, deviates = random.standard_normal((2, *points.coords.shape))
        if points.cross:
            matrix = np.tile(np.eye(points.n_axes), (len(points), 1, 1))
            for (i, j), covariance in points.cross.items():
                matrix[:, i, j] = matrix[:, j, i] = np.nan_to_num(
                    covariance / widths[i] / widths[j]
                )
            errors = np.einsum("nij,jn->in", np.linalg.cholesky(matrix), errors)
        factors = 1.0 if points.slop_factor is None else points.slop_factor
        asymmetry = 0.0 if scatter.asymmetry is None else np.array(scatter.asymmetry)[:, 0]
        slop = split_widths(np.array(scatter.variances)[:, 0] * factors, asymmetry)
        # Error bars say where the truth lies about the measurement, hence the sign.
        noise = split_deviates(deviates, *slop) - split_deviates(errors, *bars)
        if scatter.nu is not None:
            noise *= np.sqrt(scatter.nu[0] / random.chisquare(scatter.nu[0, 0], len(points)))
        return np.vstack([inputs, np.broadcast_to(heights, inputs[:1].shape)]) + noise

    def coefficients(self, params: Array) -> Array:
        return self.relation.coefficients(params[:, self.parameters["curve"]])

    def slop_variances(self, params: Array) -> Array:
        """Return the (K, axes) variances of the slop, in a fit whose groups share them."""
        return self._on_axes(params[:, self.parameters["slop"]])

    def _on_axes(self, variances: Array) -> Array:
        if self.statistic.scatter == "normal" and self.problem.log_scales is not None:
            return variances[..., -1:] * np.exp(-2 * self.problem.log_scales)
        return variances

    def _by_row(self, params: Array, name: str) -> Array:
        """Return a block's (K, 1, size) coordinates, or (K, N, size) if groups have their own."""
        block, own = self.parameters.blocks[name], params[:, self.parameters[name]]
        if len(block.places) > 1 and (groups := self.problem.data.groups):
            return own[:, block.places[groups.index]]
        return own[:, None]

    def scatter(self, params: Array) -> Scatter:
        parameters = self.parameters
        asymmetry = params[:, parameters["asymmetry"]].T[:, :, None]
        return Scatter(
            list(self._on_axes(self._by_row(params, "slop")).transpose(2, 0, 1)),
            list(asymmetry) if len(asymmetry) else None,
            1 / params[:, parameters["tails"]] if "tails" in parameters else None,
        )

    def ellipse(self, params: Array, points: Points) -> Ellipse:
        """Return the points' covariances, with the slop added."""
        slops = self._on_axes(self._by_row(params, "slop")).transpose(2, 0, 1)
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
            scales = list(np.exp(2 * self._by_row(params, "scale")).transpose(2, 0, 1))
        return Ellipse(variances, points.cross, scales)
