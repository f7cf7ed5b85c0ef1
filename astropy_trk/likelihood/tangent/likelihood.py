"""The likelihoods that replace the curve, for each point, by its tangent."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._differences import Derivatives
from ..._typing import Array
from ...data.points import Points
from ...modeling.relation import Curve, Plane
from ..base import LOG_2PI
from ..ellipse import Ellipse, Projection, Tangent
from ..residuals import residual_penalty
from ..rowwise import RowLikelihood
from .chain_rule import Sensitivity, term_derivatives, through_plane
from .curve_search import curve_tangents
from .motion import curve_sensitivity, plane_sensitivity
from .surface_search import surface_tangents
from .terms import TERMS, Term

__all__ = ["TangentLikelihood"]

# Finding a tangent on a curve costs about this many points on a line.
_SEARCH_COST = 30
# The noise that a differenced slope leaves in one row's term.
_SLOPE_NOISE = 1e-8


@dataclass(frozen=True)
class TangentLikelihood(RowLikelihood):
    """The sum of r**2 / V and a statistic's own `Term`."""

    method = "tangent"

    @property
    def term(self) -> Term:
        return TERMS[self.statistic.name]

    @cached_property
    def has_jumps(self) -> bool:
        return isinstance(self.relation, Curve) and bool(self.problem.uncertain[:-1].any())

    @property
    def cost(self) -> int:
        if self.is_least_squares:
            return 1
        return len(self.points) * (_SEARCH_COST if self.has_jumps else 1)

    @cached_property
    def noise(self) -> float:
        rounding = self.relation.rounding if isinstance(self.relation, Curve) else 0.0
        return super().noise + self.has_jumps * _SLOPE_NOISE * np.sqrt(rounding * len(self.points))

    @property
    def inexact(self) -> Array:
        return np.full(self.parameters.size, self.has_jumps)

    def deviance(self, params: Array) -> Array:
        if self.is_least_squares:
            return self.sum_of_squares(self.coefficients(params))
        return super().deviance(params)

    def derivatives(self, params: Array, index: Array) -> Derivatives:
        relation, curve = self.relation, self.parameters["curve"]
        others, coordinates = index[index >= curve.stop], params[:, curve]
        # A plane's derivatives are taken by its height and slopes, and then carried over.
        chain = (
            relation.coefficient_derivatives(coordinates) if isinstance(relation, Plane) else None
        )
        coefficients = self.coefficients(params) if chain is None else chain.value.T
        size = (curve.stop if chain is None else len(coefficients)) + len(others)
        seeds = dict(zip(others.tolist(), np.eye(size)[size - len(others) :, :, None, None]))
        total = Derivatives.zeros(len(params), size)
        for rows, points in self._blocks(len(params), size):
            ellipse, own = self.ellipse(params[rows], points), coefficients[:, rows]
            tangent = self._find_tangents(own, points, ellipse)
            projection = ellipse.project(tangent.slopes)
            moved = Sensitivity.of_scatter(self, seeds, points)
            if isinstance(relation, Curve):
                curve_sensitivity(relation, own, points, ellipse, tangent, projection, moved, size)
            else:
                plane_sensitivity(points, moved, size)
            scatter = self.scatter(params[rows])
            parts = term_derivatives(
                self.term, tangent, ellipse, projection, scatter, points, moved
            )
            for whole, part in zip(total, parts):
                whole[rows] += part
        value, gradient, hessian = total if chain is None else through_plane(total, chain)
        if len(index) < gradient.shape[1]:
            kept = np.append(index[index < curve.stop], curve.stop + np.arange(len(others)))
            gradient, hessian = gradient[:, kept], hessian[:, kept[:, None], kept]
        return Derivatives(value, gradient, hessian)

    def tangents(self, params: Array) -> tuple[Tangent, Projection]:
        coefficients, ellipse = self.coefficients(params), self.ellipse(params, self.points)
        if not self.has_jumps or len(self._chunks) == 1:
            tangent = self._find_tangents(coefficients, self.points, ellipse)
        else:
            parts = (
                self._find_tangents(coefficients, p, self.ellipse(params, p)) for p in self._chunks
            )
            residual, *slopes = np.concatenate([[r, *m] for r, m in parts], axis=-1)
            tangent = Tangent(residual, slopes)
        return tangent, ellipse.project(tangent.slopes)

    def positions(self, params: Array) -> Array:
        tangent, projection = self.tangents(params)
        return self.points.coords[:, None] - projection.offsets(tangent.residual)

    def width_terms(self, projection: Projection) -> Any:
        return self.term(projection)

    @property
    def is_least_squares(self) -> bool:
        """Whether this is plain least squares on a plane, which `sum_of_squares` gives."""
        points, problem = self.points, self.problem
        plain = points.limit is None and points.is_gaussian and "tails" not in self.parameters
        exact = not (problem.uncertain[:-1].any() or len(problem.slop.axes))
        return (
            plain and exact and not self.statistic.has_widths and isinstance(self.relation, Plane)
        )

    def sum_of_squares(self, coefficients: Any) -> Array:
        """Return chi-squared from a plane's coefficients, whatever the number of points."""
        triangle, size = self._triangle, len(coefficients)
        total = triangle[-1, -1] ** 2
        for row in reversed(range(size)):
            part = -triangle[row, -1]
            for column in reversed(range(row, size)):
                part = part + triangle[row, column] * coefficients[column]
            total = total + part * part
        return np.fmin(total, np.inf, out=total)

    @cached_property
    def _triangle(self) -> Array:
        """The R of the weighted data's QR decomposition, which holds all that they have to say."""
        points = self.points
        weights = np.sqrt(points.row_weights / points.variance[-1])
        triangle = np.linalg.qr(np.vstack([weights, points.coords * weights]).T, mode="r")
        return np.pad(triangle, ((0, points.n_axes + 1 - len(triangle)), (0, 0)))

    @property
    def _entries_per_row(self) -> int:
        # The search also holds a grid along each curve, which outweighs a few rows.
        return max(100 // len(self.points), 1) if self.has_jumps else 1

    def _terms(self, params: Array, coefficients: Array, points: Points) -> Array:
        ellipse = self.ellipse(params, points)
        return self.row_terms(
            params, self._find_tangents(coefficients, points, ellipse), ellipse, points
        )

    def row_terms(self, params: Array, tangent: Tangent, ellipse: Ellipse, points: Points) -> Array:
        residual, projection = tangent.residual, ellipse.project(tangent.slopes)
        terms = residual_penalty(
            residual, projection.variance, projection.normal, self.scatter(params), points
        )
        if self.statistic.has_widths:
            own = self.term(projection)
            terms += own if points.limit is None else np.where(points.is_detection, own, 0.0)
        return terms

    def constants(self, params: Array) -> tuple[Any, Any]:
        problem, points = self.problem, self.points
        logs, detected = 2 * np.log(problem.start.scaling.unit), points.is_detection
        if self.statistic.splits_slop:
            # A density along the tangent's normal, in the unit of the axis whose scale is 1.
            axis = 0 if problem.log_scales is not None else int(problem.uncertain.argmax())
            unit = logs[axis] - 2 * params[self.parameters["scale"]][axis]
            return detected * unit, detected * LOG_2PI
        if self.statistic.has_widths:
            return detected * logs[-1], detected * LOG_2PI
        # Chi-squared is -2 ln L at each best true position, less its Gaussian's normalisation.
        ellipse, axes = self.ellipse(params[None], points), np.arange(points.n_axes)
        matrix = np.zeros((len(points), len(axes), len(axes)))
        for i, j in np.ndindex(matrix.shape[1:]):
            matrix[:, i, j] = 0.0 if (entry := ellipse.entry(i, j)) is None else np.ravel(entry)
        exact = matrix[:, axes, axes] == 0
        matrix[:, axes, axes] += exact
        return 0.0, detected * (np.linalg.slogdet(matrix)[1] + ~exact @ (LOG_2PI + logs))

    def _find_tangents(self, coefficients: Array, points: Points, ellipse: Ellipse) -> Tangent:
        relation, coords = self.relation, points.coords
        # Each vector may see points of its own, though they seldom differ in their inputs.
        inputs = list((coords if self.problem.shifted[:-1].any() else points.first_coords)[:-1])
        if not isinstance(relation, Curve) and coords.ndim > 2:
            values = coefficients[:, :, None]
            return Tangent(coords[-1] - relation.evaluate(values, inputs), list(values[1:]))
        if not isinstance(relation, Curve):
            row = np.concatenate([-coefficients[1:], np.ones_like(coefficients[:1])])
            residual = row.T @ coords
            residual -= coefficients[0, :, None]
            return Tangent(residual, list(coefficients[1:, :, None]))
        if all(variance is None for variance in ellipse.variance[:-1]):
            values = coefficients[:, :, None]
            # Along an exact input, the slope matters only for the side of its limits.
            limited = points.limit is not None and points.limit[:-1].any()
            slopes = (
                relation.slopes(values, inputs) if limited else [np.zeros((1, 1))] * len(inputs)
            )
            return Tangent(coords[-1] - relation.evaluate(values, inputs), slopes)

        def score(tangent: Tangent, part: Ellipse) -> Array:
            projection = part.project(tangent.slopes)
            return tangent.residual**2 / projection.variance + self.term(projection)

        search = curve_tangents if points.n_axes == 2 else surface_tangents
        if coords.ndim == 2 or (points.n_axes == 2 and inputs[0].ndim == 1):
            return search(relation.height, coefficients, coords, ellipse, relation.steps, score)
        parts = (
            self._find_tangents(
                coefficients[:, [number]],
                replace(points, coords=coords[:, number]),
                ellipse.pick(coords.shape[1:], [number]),
            )
            for number in range(coords.shape[1])
        )
        residual, *slopes = np.concatenate([[r, *m] for r, m in parts], axis=1)
        return Tangent(residual, slopes)
