"""The likelihood that integrates each point along the curve (Trotter 2011; Kelly 2007)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from ..._differences import STEP, Derivatives, differentiate
from ..._typing import Array
from ...data.points import Points
from ...modeling.relation import Curve, Plane
from ..base import LOG_2PI, Penalty
from ..ellipse import Projection, Tangent
from ..matrices import invert
from ..rowwise import RowLikelihood
from ..statistics import STATISTICS
from ..tangent.likelihood import TangentLikelihood
from .closed_form import ClosedForm
from .kernel import Kernel
from .lines import MOST_LATENT, line_count
from .mixture import CutGaussian, Mixture
from .numerical import Quadrature
from .population import Population
from .quadrature import EVEN_NODES
from .split_prior import SplitPrior, first_slop

__all__ = ["IntegralLikelihood"]

# Nodes need a width to find, and a Hessian is lost in cancellation if that is too small. So no
# error bar counts as less than this share of the detail that its row resolves, which changes a
# row's term by a few parts in 100,000, or by a few hundredths beside a vertex.
_LEAST_ERROR = 3e-3
# The quadrature's error in one row: on a smooth integrand along one line, and otherwise.
_SMOOTH_ERROR, _ROUGH_ERROR = 3e-6, 5e-4
_REDRAWS = 50


@dataclass(frozen=True)
class IntegralLikelihood(RowLikelihood):
    """L = the integral of p(t) times the density of the measurement about (t, f(t)).

    A row's weight multiplies ln p(y | x) alone, so the population fits the inputs as they are.
    """

    method = "integral"
    # The quadrature's error at a kink calls for a long step.
    hessian_steps = ((0.02, 0.0), (0.15, -0.15))
    split: SplitPrior

    @property
    def population(self) -> Population:
        population = self.parameters.blocks["population"]
        assert isinstance(population, Population)
        return population

    def penalties(self, *, sampled: bool) -> list[Penalty]:
        found = [] if sampled else self.population.penalties(self)
        if np.count_nonzero(self.split.leverage) < 2:
            return found
        splits, places = self._splits, self.parameters.places("slop")
        # A slop that the groups share is pulled once in all.
        weight = 1.0 if np.ptp(places, axis=0)[self.problem.slop.fitted].all() else 1 / len(splits)

        def pieces(params: Array) -> Array:
            return weight * np.transpose(
                [split(params[:, own]) for split, own in zip(splits, places)]
            )

        return [*found, Penalty(pieces, places)]

    @cached_property
    def _splits(self) -> list[SplitPrior]:
        problem = self.problem
        return [self.split] if problem.pooled is problem else [*map(SplitPrior.of, problem.parts)]

    @property
    def n_parameters(self) -> int:
        """The two ends of a cut count too."""
        return super().n_parameters + 2 * int(self.population.is_cut)

    @property
    def cost(self) -> int:
        return len(self.points) * (
            2 * self.population.count if self._is_closed(True) else 4 * self._entries_per_row
        )

    @cached_property
    def noise(self) -> float:
        points = self.points
        if self._is_closed(True) and points.limit is None and points.slop_factor is None:
            return super().noise + 1e-10 * len(points)
        is_smooth = points.is_gaussian and "asymmetry" not in self.parameters and points.n_axes == 2
        return super().noise + (_SMOOTH_ERROR if is_smooth else _ROUGH_ERROR) * np.sqrt(len(points))

    @property
    def inexact(self) -> Array:
        return self.parameters.mask("curve") & (
            isinstance(self.relation, Curve) and not self.relation.is_linear
        )

    def derivatives(self, params: Array, index: Array) -> Derivatives:
        total = Derivatives.zeros(len(params), len(index))
        for number, vector in enumerate(params):
            for part in self._derivative_parts(vector, index):
                for whole, own in zip(total, part):
                    whole[number] += own
        return total

    @property
    def _by_tangents(self) -> TangentLikelihood:
        return TangentLikelihood(self.problem, self.parameters, STATISTICS["d05"])

    def tangents(self, params: Array) -> tuple[Tangent, Projection]:
        """Return the nearest tangents, which describe the fit but take no part in it."""
        return self._by_tangents.tangents(params)

    def positions(self, params: Array) -> Array:
        """Return the mean of each point's true position."""
        if len(self.population.axes.latent) > MOST_LATENT:
            return self._by_tangents.positions(params)
        found = np.empty((self.points.n_axes, len(params), len(self.points)))
        coefficients, start = self.coefficients(params), 0
        for chunk in self._pieces(
            self._widened, EVEN_NODES * line_count(len(self.population.axes.latent))
        ):
            for rows, points, limited in _kinds(chunk):
                nodes = self._quadrature(True, params, coefficients, points, limited)
                found[..., start : start + len(chunk)][..., rows] = nodes.positions()
            start += len(chunk)
        return found

    def shift_precision(self, params: Array) -> Array:
        """A row's inputs also say where it lies in the population, here taken to be Gaussian."""
        points, latent = self.points, self.population.axes.latent
        density = self.population.density(params[:, self.parameters["population"]])
        spread = density.covariance.transpose(1, 2, 0)[..., None]
        precision, block = super().shift_precision(params), np.ix_(latent, latent)
        errors = Kernel(points, self.scatter(params), latent, None).matrix()
        projection = self.at_measured(params)
        normal, direction = (
            np.array(
                np.broadcast_arrays(precision[0, 0], *(0.0 if a is None else a for a in parts))[1:]
            )
            for parts in (projection.normal, projection.direction)
        )
        # How the estimate of the true inputs follows a shift, and its variance about them.
        gain = direction[latent] / projection.variance
        follows = np.eye(points.n_axes)[latent, :, None, None] - gain[:, None] * normal
        along = invert(spread + errors - gain[:, None] * direction[latent])[0]
        weights = points.row_weights * points.is_detection
        precision += weights * np.einsum("ia...,ij...,jb...->ab...", follows, along, follows)
        precision[block] += (1 - weights) * invert(spread + errors)[0]
        return precision

    def simulate(self, params: Array, inputs: Array, random: np.random.Generator) -> Array:
        """A sample that was cut is drawn from its parent, whose true inputs replace those given."""
        if not self.population.is_cut:
            return super().simulate(params, inputs, random)
        (axis,) = self.population.axes.latent
        density = self.population.density(params[None, self.parameters["population"]])
        (low, high), mean = self._cut, density.mean[0, 0, 0]
        width = np.sqrt(density.covariance[0, 0, 0])
        margin = 5 * np.sqrt(
            self.points.variance[axis] + self.slop_variances(params[None])[0, axis]
        )
        parent = stats.truncnorm(
            (low - margin - mean) / width, (high + margin - mean) / width, mean, width
        )
        inputs, kept = inputs.copy(), np.full(self.points.coords.shape, np.nan)
        for _ in range(_REDRAWS):
            if not (
                missing := ~((low <= kept[axis]) & (kept[axis] <= high) & np.isfinite(kept[-1]))
            ).any():
                break
            inputs[axis] = parent.rvs(random_state=random)
            kept[:, missing] = super().simulate(params, inputs, random)[:, missing]
        return kept

    def _terms(self, params: Array, coefficients: Array, points: Points) -> Array:
        terms = self._densities(True, params, coefficients, points)
        if points.weights is not None:
            share = 1 / points.row_weights - 1
            terms += share * self._densities(False, params, coefficients, points)
        if self.population.is_cut:
            terms += (
                self._cut_terms([*params[:, self._cut_reads].T[:, :, None]], points)
                / points.row_weights
            )
        return terms

    def constants(self, params: Array) -> tuple[Any, Any]:
        points, axes = self.points, self._axes(True)
        measured = (
            np.ones((len(axes), len(points)))
            if points.limit is None
            else 1.0 * (points.limit[axes] == 0)
        )
        measured[:-1] *= 1 / points.row_weights
        return 2 * np.log(self.problem.start.scaling.unit[axes]) @ measured, LOG_2PI * measured.sum(
            axis=0
        )

    def _axes(self, with_output: bool) -> list[int]:
        return self.population.axes.latent + [self.points.n_axes - 1] * with_output

    def _is_closed(self, with_output: bool) -> bool:
        is_gaussian = (
            self.points.is_gaussian and not self.parameters.mask("asymmetry", "tails").any()
        )
        is_straight = isinstance(self.relation, Plane) or not with_output
        return is_gaussian and is_straight and isinstance(self.population, Mixture)

    def _closed_form(self, with_output: bool) -> ClosedForm:
        assert isinstance(self.population, Mixture)
        return ClosedForm(self, self.population, self._axes(with_output))

    def _quadrature(
        self,
        with_output: bool,
        params: Array,
        coefficients: Array,
        points: Points,
        limited: int | None,
    ) -> Quadrature:
        if (count := len(self.population.axes.latent)) > MOST_LATENT:
            raise ValueError(
                f"The integral takes at most {MOST_LATENT} uncertain inputs, not {count}, unless "
                "the model is a plane with plain Gaussian errors. Use method='tangent'."
            )
        return Quadrature(
            self, self.population, self._axes(with_output), params, coefficients, points, limited
        )

    def _densities(
        self, with_output: bool, params: Array, coefficients: Array, chunk: Points
    ) -> Array:
        """Return -2 ln of each row's density, on the latent inputs and perhaps the output."""
        parts = []
        for rows, points, limited in _kinds(chunk, with_output):
            if self._is_closed(with_output):
                part = self._closed_form(with_output).terms(params, coefficients, points, limited)
            else:
                part = self._quadrature(with_output, params, coefficients, points, limited).terms
            parts.append((rows, part))
        if len(parts) == 1:
            return parts[0][1]
        terms = np.empty((len(params), len(chunk)))
        for rows, part in parts:
            terms[:, rows] = part
        return terms

    def _derivative_parts(self, params: Array, index: Array) -> Iterator[Derivatives]:
        coefficients = self.coefficients(params[None])
        for with_output in (True, False)[: 1 + (self.points.weights is not None)]:
            plain = []
            for chunk in self._chunks:
                for _, points, limited in _kinds(chunk, with_output):
                    weights = points.row_weights
                    weights = weights if with_output else 1 - weights
                    if (
                        self._is_closed(with_output)
                        and limited is None
                        and points.slop_factor is None
                    ):
                        plain.append((points, weights))
                    else:
                        nodes = self._quadrature(
                            with_output, params[None], coefficients, points, limited
                        )
                        yield nodes.derivatives(index, weights)
            if plain:
                yield self._closed_form(with_output).derivatives(params, index, plain)
        if self.population.is_cut:
            reads, (axis,) = self._cut_reads, self.population.axes.latent
            steps = STEP * np.array([1.0, params[reads[1]], self.population.axes.spread[axis] ** 2])
            value, gradient, hessian = differentiate(
                lambda moved: self._cut_terms(moved, self._widened).sum(axis=-1),
                params[reads, None],
                steps,
            )
            spread = 1.0 * (reads[:, None] == index)
            yield Derivatives(value, gradient @ spread, spread.T @ hessian @ spread)

    @property
    def _cut_reads(self) -> Array:
        """The places of the population's two coordinates, and of the slop on x."""
        start = self.parameters["population"].start
        return np.array(
            [start, start + 1, self.parameters["slop"].start + self.population.axes.latent[0]]
        )

    @cached_property
    def _cut(self) -> tuple[float, float]:
        points, (axis,) = self.points, self.population.axes.latent
        x = points.coords[
            axis, np.sqrt(points.variance[axis]) <= np.ptp(points.typical.coords[axis])
        ]
        return x.min(), x.max()

    def _cut_terms(self, variables: list[Array], points: Points) -> Array:
        """Return 2 ln of the chance that each row was measured within the sample's range."""
        axes, (tilt, precision, slop) = self.population.axes, variables
        (axis,) = axes.latent
        noise = points.variance[axis] + slop * (
            1.0 if points.slop_factor is None else points.slop_factor[axis]
        )
        ends = (np.array(self._cut) - axes.centre[axis]) / axes.spread[axis]
        return 2 * CutGaussian.log_chance(tilt, precision, noise / axes.spread[axis] ** 2, ends)

    @property
    def _entries_per_row(self) -> int:
        if self._is_closed(True):
            return 1
        # Half of the nodes, since a call's overhead outweighs a little more cache.
        return EVEN_NODES // 2 * line_count(len(self.population.axes.latent))

    @cached_property
    def _chunks(self) -> list[Points]:
        return self._pieces(self._widened, self._entries_per_row)

    @cached_property
    def _widened(self) -> Points:
        """The points, with no error bar so small that nodes could not find it."""
        points, start = self.points, self.problem.start
        variance = (start.normal**2 * points.variance).sum(axis=0)
        variance = np.where(
            variance > 0, variance, max(start.scatter, 1e-7 * points.spread[-1]) ** 2
        )
        least = np.minimum((variance / start.normal**2).min(axis=1), 1e-2 * points.spread**2)
        least = (0.1 * least[:, None]).repeat(len(points), axis=1)
        if not isinstance(self.relation, Plane):
            least[-1] = np.fmax(least[-1], self._squared_changes())
        return replace(points, variance=np.maximum(points.variance, _LEAST_ERROR**2 * least))

    def _squared_changes(self) -> Array:
        """Return how much the first fit changes across each row's inputs, with all slop on them."""
        problem, inputs, total = self.problem, self.points.coords[:-1], 0.0
        shares = np.append(self.points.spread[:-1] ** 2, 0.0)
        slop = first_slop(problem, shares) if problem.slop.fitted[:-1].any() else problem.slop.floor
        middle = self.points.coords[-1] - problem.start.residuals
        for axis in self.population.axes.latent:
            variance = np.minimum(self.points.variance[axis] + slop[axis], shares[axis])
            move = np.sqrt(variance) * (np.arange(len(inputs)) == axis)[:, None]
            ends = [
                self.relation.heights(problem.start.coordinates[:1], list(inputs + side * move))[0]
                for side in (-1, 1)
            ]
            total = total + np.fmin(*(np.array(ends) - middle) ** 2)
        return np.where(np.isfinite(total), total, 0.0)


def _kinds(points: Points, with_output: bool = True) -> list[tuple[Any, Points, int | None]]:
    """Split the rows by the axis on which they are limits."""
    limit = None if points.limit is None else points.limit[: None if with_output else -1]
    if limit is None or not limit.any():
        return [(slice(None), points, None)]
    kinds = [(~limit.any(axis=0), None), *((sides != 0, axis) for axis, sides in enumerate(limit))]
    return [(rows, points.take(np.asarray(rows)), axis) for rows, axis in kinds if rows.any()]
