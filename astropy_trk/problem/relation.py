"""Choose the fastest exact form of a model, good coordinates for it, and a first fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._typing import Array
from ..data.columns import name_rows
from ..data.dataset import Dataset
from ..data.points import Points
from ..data.scaling import DataScaling, choose_frame, scaled_points
from ..engines.least_squares import Residuals
from ..inputs.angle import angle_chart
from ..inputs.chart import Chart, PlaneChart, orthogonalise
from ..likelihood.surfaces import Curved, Flat, Surface
from ..modeling.form import is_flat, linear_terms, plane_coefficients, plane_terms, polynomial_terms
from ..modeling.function import ModelFunction
from ..models import AngleLine1D

__all__ = ["Relation", "RelationBuilder"]

# Effects below this fraction of their parts' are rounding: exact ones, and differenced ones.
_EXACT, _DIFFERENCED = 1e-13, 2e-8


@dataclass(frozen=True)
class Relation:
    """A model, ready for the likelihood."""

    frame: DataScaling
    points: Points
    surface: Surface
    chart: Chart
    # (G, P) coordinates worth starting from, and the rms residual of the first, in the frame.
    starts: Array
    residual: float
    # Coordinates that have no effect on the curve.
    idle: Array


@dataclass(frozen=True)
class RelationBuilder:
    function: ModelFunction
    data: Dataset
    lower: Array
    upper: Array
    # Parameters that need a coordinate of their own: those with bounds, priors or grid axes.
    own: Array
    # Whether any input has errors or slop, and whether any slop is fitted.
    uncertain_inputs: bool
    has_slop: bool
    maxiter: int

    def build(self) -> Relation:
        function, inputs = self.function, self.data.values[:-1]
        flat, terms = is_flat(function, inputs), linear_terms(function, inputs)
        pointwise = flat or function.is_pointwise()
        limits_inputs = self.data.limit is not None and self.data.limit[:-1].any()
        if not pointwise and (self.uncertain_inputs or limits_inputs):
            raise ValueError(
                "The model's value at one x depends on the others, as with convolve_models, so it "
                "can be fitted in y alone. Leave out errors, slop and limits on x."
            )
        if not (pointwise or np.isfinite(self.data.all_values[:-1]).all()):
            raise ValueError(
                "The model's value at one x depends on the others, as with convolve_models, so it "
                "needs every x. Mask the output alone."
            )
        if self._is_angled and not self.own[1]:
            return self._angled(choose_frame(self.data, centred=True))
        if terms is not None and flat:
            return self._plane(choose_frame(self.data, centred=True))
        if terms is not None and len(function.extent) == 1 and pointwise:
            low, high = function.extent[0]
            if self.uncertain_inputs or abs(low + high) > 20 * (high - low):
                frame = choose_frame(self.data, centred=True)
                if (powers := polynomial_terms(function, frame)) is not None:
                    return self._polynomial(frame, powers)
        return self._general(choose_frame(self.data, centred=flat), flat, pointwise, terms)

    @property
    def _is_angled(self) -> bool:
        return self.function.kind is AngleLine1D and len(self.lower) == 2

    def _angled(self, frame: DataScaling) -> Relation:
        points, start = scaled_points(self.data, frame), np.zeros((1, 2))
        chart = angle_chart(self.function, self.data, frame, self.lower, self.upper)
        x, y = points.typical.coords
        residual = _rms(y - Flat.height(chart.coefficients(start), [x]))
        return Relation(
            frame, points, Flat(chart.coefficients), chart, start, residual, np.zeros(2, bool)
        )

    def _plane(self, frame: DataScaling) -> Relation:
        points = scaled_points(self.data, frame)
        terms = plane_terms(self.function, frame)
        offset, basis = terms[0], terms[1:].T
        (centre, covariance), spread = points.moments, points.spread
        if len(centre) == 2 and covariance[0, 0] > 0:
            slopes = covariance[0, 1:] / covariance[0, 0]
        else:
            slopes = np.linalg.lstsq(covariance[:-1, :-1], covariance[:-1, -1], rcond=None)[0]
        plane = np.concatenate([[centre[-1] - slopes @ centre[:-1]], slopes])

        lever = np.concatenate([[1.0], spread[:-1]])
        chart, effects, idle = self._linear_chart(basis * lever[:, None], _degree_order(basis))
        effects /= lever[:, None]
        surface: Surface
        free = basis.shape[1] == len(basis) and not (self.own.any() or idle.any())
        if free and self.uncertain_inputs:
            matrix = chart.matrix @ (effects.T * lever**2)
            bounds, aspect = (self.lower, self.upper), spread[-1] / spread[:-1]
            chart = PlaneChart(-matrix @ offset, matrix, basis, *bounds, aspect)
            surface, start = Flat(chart.coefficients, chart.locate), chart.locate(plane[None])[0]
        else:
            surface = Flat(lambda q: (offset + q @ effects.T).T)
            start = self._least_squares(effects * lever[:, None], (plane - offset) * lever, chart)
            plane = offset + effects @ start
        residuals = points.typical.coords[-1] - Flat.height(plane, points.typical.coords)
        return Relation(frame, points, surface, chart, start[None], _rms(residuals), idle)

    def _polynomial(self, frame: DataScaling, terms: Array) -> Relation:
        points = scaled_points(self.data, frame)
        offset, basis = terms[0], terms[1:].T
        # Terms of different degrees are independent, however little an offset leaves between them.
        distinct = len(set(_degrees(basis).tolist())) == basis.shape[1]
        order, origin = _degree_order(basis), np.zeros(basis.shape[1])
        chart, effects, idle = self._chart(basis, order, origin, 0.0 if distinct else _EXACT)
        # Once more on the data themselves, now that nothing cancels.
        powers = points.typical.coords[0, :, None] ** np.arange(len(basis))
        weights = self._weights(points.typical)[:, None]
        design = powers @ effects * weights / np.sqrt(len(powers))
        moves, inverse, design, unseen = orthogonalise(
            design, self.own, np.arange(len(idle)), _EXACT
        )
        chart = Chart(
            chart.origin, chart.matrix @ moves, inverse @ chart.inverse, self.lower, self.upper
        )
        effects = effects @ moves

        def height(coefficients: Array, inputs: Sequence[Array]) -> Array:
            value = coefficients[-1] * inputs[0]
            for coefficient in coefficients[-2:0:-1]:
                value += coefficient
                value *= inputs[0]
            return value + coefficients[0]

        surface = Curved(lambda q: (offset + q @ effects.T).T, height, self._extent(frame))
        target = points.typical.coords[-1] - powers @ offset
        start = self._least_squares(design, target * weights[:, 0] / np.sqrt(len(powers)), chart)
        residual = _rms(target - powers @ effects @ start)
        return Relation(frame, points, surface, chart, start[None], residual, idle | unseen)

    def _general(self, frame: DataScaling, flat: bool, pointwise: bool, terms: Any) -> Relation:
        function, data, points = self.function, self.data, scaled_points(self.data, frame)
        start = np.clip(function.start[function.free], self.lower, self.upper)
        if self._is_angled:
            line = angle_chart(function, data, frame, self.lower, self.upper).to_model(np.zeros(2))
            start = np.clip(line, self.lower, self.upper)
        # A model that is not pointwise sees the masked rows' inputs too, so its grid stays whole.
        inputs = list((data.values if pointwise else data.all_values)[:-1])
        rows = np.arange(len(data)) if pointwise else data.rows

        def curves(free: Array) -> Array:
            return function(function.complete(free)[:, :, None], inputs)

        defined = np.isfinite(curves(start[None])[0, rows])
        if not defined.any() or not (defined.all() or self.uncertain_inputs):
            raise ValueError(
                "The model is NaN or infinite at its starting values, in "
                f"{name_rows(data.rows[~defined])}. Start it where it is defined, or mask them."
            )
        usable = defined & data.typical
        usable = defined if not usable.any() else usable
        weights = self._weights(points)[usable] / (frame.unit[-1] * np.sqrt(usable.sum()))
        output, columns = (
            data.values[-1, usable],
            slice(None) if usable.all() and pointwise else rows[usable],
        )
        residuals = Residuals(
            lambda free: (curves(free)[:, columns] - output) * weights,
            self.lower,
            self.upper,
            points.spread[-1] / np.sqrt(len(output)),
        )
        order = np.arange(len(start))
        if terms is not None:
            fixed, basis = terms(inputs)
            chart, effects, idle = self._linear_chart((basis[:, columns] * weights).T, order)
            starts = self._least_squares(effects, (output - fixed[columns]) * weights, chart)[None]
        else:
            rough = residuals.minimum(start, self.maxiter)
            chart, _, idle = self._chart(residuals.jacobian(rough), order, rough, _DIFFERENCED)
            if idle.any():
                # The first fit may have lost a feature that the user's start still has.
                other, _, other_idle = self._chart(
                    residuals.jacobian(start), order, start, _DIFFERENCED
                )
                chart, idle = (
                    (other, other_idle) if other_idle.sum() < idle.sum() else (chart, idle)
                )
            starts = chart.from_model(np.array([rough, start]))
        residual = _rms(residuals(chart.to_model(starts[0])) / weights) / frame.unit[-1]

        def expand(q: Array) -> Array:
            return function.complete(chart.to_model(q))

        def height(values: Array, at: Sequence[Array]) -> Array:
            if not pointwise and all(map(np.array_equal, at, points.coords)):
                return function(values, inputs)[..., rows] / frame.unit[-1]
            return function(values, [x * unit for x, unit in zip(at, frame.unit)]) / frame.unit[-1]

        # A curve far above zero has fewer digits left for its slope.
        offset = abs(points.moments[0][-1]) / points.spread[-1]
        surface: Surface = Curved(expand, height, self._extent(frame), pointwise, offset)
        if flat:
            surface = Flat(lambda q: plane_coefficients(function, expand(q), frame))
        return Relation(frame, points, surface, chart, starts, residual, idle)

    def _least_squares(self, design: Array, target: Array, chart: Chart) -> Array:
        if self.own.any():
            return np.clip(np.linalg.lstsq(design, target, rcond=None)[0], *chart.bounds)
        # The columns are orthonormal but for rounding, which a second pass removes.
        first = target @ design
        return first + (target - design @ first) @ design

    def _linear_chart(self, effects: Array, order: Array) -> tuple[Chart, Array, Array]:
        return self._chart(effects, order, np.zeros(len(order)), _EXACT)

    def _chart(
        self, effects: Array, order: Array, origin: Array, resolution: float
    ) -> tuple[Chart, Array, Array]:
        moves, inverse, effects, idle = orthogonalise(effects, self.own, order, resolution)
        return Chart(origin, moves, inverse, self.lower, self.upper), effects, idle

    def _extent(self, frame: DataScaling) -> Array:
        extent = (self.function.extent - frame.centre[:-1, None]) / frame.unit[:-1, None]
        return extent + (np.ptp(extent, axis=1, keepdims=True) == 0) * np.array([-1.0, 1.0])

    def _weights(self, points: Points) -> Array:
        """Return the first fit's weights, of mean square one. They are exact for y errors alone."""
        variance = points.variance[-1]
        if self.uncertain_inputs or self.has_slop or not variance.all():
            variance = variance + (np.median(variance) or variance.mean() or 1.0)
        squares = (1.0 if points.weights is None else points.weights) / variance
        return np.sqrt(squares / squares.mean())


def _degrees(basis: Array) -> Array:
    """Return the highest power of x that each parameter affects."""
    return ((basis != 0) * np.arange(len(basis))[:, None]).max(axis=0)


def _degree_order(basis: Array) -> Array:
    return _degrees(basis).argsort(kind="stable")


def _rms(values: Array) -> float:
    return float(np.sqrt(np.einsum("i,i", values, values) / len(values)))
