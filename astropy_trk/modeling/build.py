"""Choose the fastest exact form of a model and good coordinates for it, by a fit in the output."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._typing import Array
from ..data.columns import name_rows
from ..data.dataset import Dataset
from ..data.points import Points
from ..data.scaling import DataScaling, choose_scaling
from ..models import AngleLine1D
from .angle import angle_reparametrisation
from .form import is_flat, linear_terms, plane_coefficients, plane_terms, polynomial_terms
from .function import ModelFunction
from .jacobians import linear_derivatives, model_derivatives
from .least_squares import Residuals
from .relation import Curve, Inputs, Plane, Relation
from .reparametrisation import PlaneReparametrisation, Reparametrisation, orthogonalise
from .restarts import best_restart, has_collapsed, is_poor, search_starts
from .start import Start

__all__ = ["RelationBuilder"]

# Effects below this fraction of their parts' are rounding: exact ones, and differenced ones.
_EXACT, _DIFFERENCED = 1e-13, 2e-8
# Inputs this many ranges from zero cost a polynomial its digits, unless it is expanded about them.
_FAR_FROM_ZERO = 10
# The rows on which other starts are tried.
_SEARCH_ROWS = 400
# A first fit this many times taller than both the data and the user's start is spurious.
_SPIKE = 30.0
# A height whose square is far from overflowing.
_TAME = 1e30


@dataclass(frozen=True)
class RelationBuilder:
    function: ModelFunction
    data: Dataset
    lower: Array
    upper: Array
    # Parameters that need a coordinate of their own: those with bounds, priors or grid axes.
    constrained: Array
    # Whether any input has errors or slop, and whether the fit has any slop.
    uncertain_inputs: bool
    has_slop: bool
    maxiter: int
    # As in Points.
    atypical: Array | None = None
    precision: Array | None = None
    # The free parameters' starting values, if not the model's own.
    guess: Array | None = None
    # Whether a first fit that has collapsed may be started again from elsewhere.
    may_restart: bool = True
    # In a fit of groups, the parameters that each has its own of. The first fit is then the
    # caller's to make, so a nonlinear model's coordinates are laid out about the guess itself.
    separate: Array | None = None

    def build(self) -> Start:
        function, inputs = self.function, self.data.values[:-1]
        flat, terms = is_flat(function, inputs), linear_terms(function, inputs)
        pointwise = flat or function.is_pointwise()
        if not pointwise:
            self._check_whole_grid()
        if self._is_angled and not self.constrained[1] and self.separate is None:
            return self._angled(*self._scaled(centred=True))
        if terms is not None and flat:
            return self._plane(*self._scaled(centred=True))
        if terms is not None and len(function.extent) == 1 and pointwise:
            low, high = function.extent[0]
            if self.uncertain_inputs or abs(low + high) / 2 > _FAR_FROM_ZERO * (high - low):
                scaling, points = self._scaled(centred=True)
                if (powers := polynomial_terms(function, scaling)) is not None:
                    return self._polynomial(scaling, points, powers)
        return self._general(*self._scaled(centred=flat), flat, pointwise, terms)

    def _check_whole_grid(self) -> None:
        cause = "The model's value at one x depends on the others, as with convolve_models, so it"
        limit = self.data.limit
        if self.uncertain_inputs or (limit is not None and limit[:-1].any()):
            raise ValueError(
                f"{cause} can be fitted in y alone. Leave out errors, slop and limits on x."
            )
        if not np.isfinite(self.data.all_values[:-1]).all():
            raise ValueError(f"{cause} needs every x. Mask the output alone.")

    def _scaled(self, *, centred: bool) -> tuple[DataScaling, Points]:
        typical = self.data.detected & (True if self.atypical is None else ~self.atypical)
        scaling = choose_scaling(self.data, typical, self.precision, centred=centred)
        return scaling, scaling.points(self.data, self.atypical, self.precision)

    @property
    def _is_angled(self) -> bool:
        return self.function.kind is AngleLine1D and len(self.lower) == 2

    def _angle(self, scaling: DataScaling, points: Points) -> Any:
        values = self.data.values[:, points.is_typical]
        return angle_reparametrisation(self.function, values, scaling, self.lower, self.upper)

    def _angled(self, scaling: DataScaling, points: Points) -> Start:
        angle = self._angle(scaling, points)
        relation = Plane(angle, angle.coefficients)
        return Start(scaling, points, relation, np.zeros((1, 2)), np.zeros(2, bool))

    def _plane(self, scaling: DataScaling, points: Points) -> Start:
        terms = plane_terms(self.function, scaling)
        offset, basis = terms[0], terms[1:].T
        (centre, covariance), spread = points.moments, points.spread
        if len(centre) == 2 and covariance[0, 0] > 0:
            slopes = covariance[0, 1:] / covariance[0, 0]
        else:
            slopes = np.linalg.lstsq(covariance[:-1, :-1], covariance[:-1, -1], rcond=None)[0]
        plane = np.concatenate([[centre[-1] - slopes @ centre[:-1]], slopes])
        lever = np.concatenate([[1.0], spread[:-1]])[:, None]
        linear, effects, unidentified = self._orthogonal(basis * lever, _degree_order(basis))
        is_free = basis.shape[1] == len(basis) and not (self.constrained | unidentified).any()
        if is_free and self.uncertain_inputs and self.separate is None:
            matrix = linear.matrix @ (effects * lever).T
            free = PlaneReparametrisation(
                -matrix @ offset, matrix, basis, self.lower, self.upper, spread[-1] / spread[:-1]
            )
            relation = Plane(free, free.coefficients)
            return Start(scaling, points, relation, free.locate(plane[None]), unidentified)
        if self.precision is None:
            start = self._least_squares(effects, (plane - offset) * lever[:, 0], linear)
            effects = effects / lever
        else:
            design = np.vstack([np.ones(len(points)), points.coords[:-1]]).T
            linear, effects, start, _ = self._fit_terms(
                points, design, offset, effects / lever, linear
            )
        relation = Plane(linear, partial(_affine, offset, effects), effects)
        return Start(scaling, points, relation, start[None], unidentified)

    def _polynomial(self, scaling: DataScaling, points: Points, terms: Array) -> Start:
        offset, basis = terms[0], terms[1:].T
        # Terms of different degrees are independent, however little an offset leaves between them.
        distinct = len(set(_degrees(basis).tolist())) == basis.shape[1]
        linear, effects, unidentified = self._orthogonal(
            basis, _degree_order(basis), 0.0 if distinct else _EXACT
        )
        powers = np.vander(points.coords[0], len(basis), increasing=True)
        linear, effects, start, unseen = self._fit_terms(points, powers, offset, effects, linear)

        def derivatives(coefficients: Array, inputs: Inputs) -> Array:
            x = np.broadcast_arrays(coefficients[0], inputs[0])[1]
            return _horner(effects[:, :, None, None], [x])

        coefficients = partial(_affine, offset, effects)
        relation = Curve(linear, coefficients, _horner, derivatives, self._extent(scaling), True)
        return Start(scaling, points, relation, start[None], unidentified | unseen)

    def _fit_terms(
        self, points: Points, terms: Array, offset: Array, effects: Array, linear: Reparametrisation
    ) -> tuple[Reparametrisation, Array, Array, Array]:
        """Make the coordinates orthogonal once more, on the (N, terms) values at the data.

        Returns them, their effects on the terms, their best values, and which have no effect.
        """
        weights = self.weights(points, self.precision)
        design = terms @ effects
        again, orthogonal, unseen = self._orthogonal(
            design * weights[:, None], np.arange(effects.shape[1]), plain=design[points.is_typical]
        )
        linear = Reparametrisation(
            linear.origin,
            linear.matrix @ again.matrix,
            again.inverse @ linear.inverse,
            self.lower,
            self.upper,
        )
        target = (points.coords[-1] - terms @ offset) * weights
        start = self._least_squares(orthogonal, target, linear)
        return linear, effects @ again.matrix, start, unseen

    def _general(
        self, scaling: DataScaling, points: Points, flat: bool, pointwise: bool, terms: Any
    ) -> Start:
        function, data, unit = self.function, self.data, scaling.unit
        guess = function.start[function.free] if self.guess is None else self.guess
        if self._is_angled:
            guess = self._angle(scaling, points).to_model(np.zeros(2))
        guess = np.clip(guess, self.lower, self.upper)
        # A model that is not pointwise sees the masked rows' inputs too, so its grid stays whole.
        inputs = list((data.values if pointwise else data.all_values)[:-1])
        rows = np.arange(len(data)) if pointwise else data.rows

        def curves(free: Array, at: list[Array] = inputs) -> Array:
            return function(function.complete(free)[:, :, None], at)

        defined = np.isfinite(curves(guess[None])[0, rows])
        if function.is_at_defaults and not defined.all():
            # Defaults are of the order of one, and overflow on inputs that are not.
            larger = np.clip(guess * 10.0 ** np.arange(1, 16)[:, None], self.lower, self.upper)
            is_tame = (np.abs(curves(larger)[:, rows]) < _TAME).all(axis=1)
            if is_tame.any():
                guess, defined = larger[is_tame.argmax()], np.ones(len(rows), bool)
        if not defined.any() or not (defined.all() or self.uncertain_inputs):
            raise ValueError(
                "The model is NaN or infinite at its starting values, in "
                f"{name_rows(data.rows[~defined])}. Start it where it is defined, or mask them."
            )
        usable = defined & points.is_typical
        usable = usable if usable.any() else defined
        columns = slice(None) if usable.all() and pointwise else rows[usable]
        output, order = data.values[-1, usable], np.arange(len(guess))
        soft = self.weights(points, None, usable)[usable]
        weights = soft
        if self.precision is not None:
            weights = self.weights(points, self.precision, usable)[usable]

        def residuals(weights: Array, most: int | None = None) -> Residuals:
            """With ``most``, only that many rows count, spread evenly along the first input."""
            kept: Any = slice(None)
            evaluate = partial(_on_columns, curves, columns)
            if most is not None and pointwise:
                kept = np.argsort(data.values[0, usable], kind="stable")[:: -(-len(output) // most)]
                evaluate = partial(curves, at=list(data.values[:-1, usable][:, kept]))
            own, factors = output[kept], weights[kept] / unit[-1]
            size = points.spread[-1] / np.sqrt(len(output))
            return Residuals(
                lambda free: (evaluate(free) - own) * factors, self.lower, self.upper, size
            )

        # A curve far above zero has fewer digits left for its derivatives.
        offset = abs(points.moments[0][-1]) / points.spread[-1]
        if terms is not None:
            fixed, basis = terms(inputs)
            design = basis[:, columns].T / unit[-1]
            linear, effects, unidentified = self._orthogonal(
                design * weights[:, None], order, plain=design
            )
            target = (output - fixed[columns]) * weights / unit[-1]
            starts = self._least_squares(effects, target, linear)[None]
            by_parameter, restarted = partial(linear_derivatives, terms), False
        else:
            # Softened weights size the steps, which one precise row would otherwise decide alone.
            misfit = residuals(soft)
            weighted = misfit if weights is soft else residuals(weights)
            sample = partial(residuals, weights, _SEARCH_ROWS)
            rough, guess, restarted = self._rough_fit(
                weighted, sample, guess, usable, weights / unit[-1]
            )

            def around(origin: Array) -> tuple[Reparametrisation, Array]:
                design = misfit.jacobian(origin) / soft[:, None]
                return self._orthogonal(
                    design * weights[:, None], order, _DIFFERENCED, origin, design
                )[::2]

            linear, unidentified = around(rough)
            steps = misfit.steps
            # The first fit may have lost a feature that the user's start still has.
            if unidentified.any() and (other := around(guess))[1].sum() < unidentified.sum():
                (linear, unidentified), steps = other, misfit.steps
            starts = linear.from_model(np.array([rough, guess]))
            steps = steps * np.cbrt(1 + offset)
            by_parameter = partial(model_derivatives, function, steps, self.lower, self.upper)

        def values(coordinates: Array) -> Array:
            return function.complete(linear.to_model(coordinates))

        def on_inputs(compute: Callable, values: Array, at: Inputs) -> Array:
            if not pointwise and all(map(np.array_equal, at, points.coords)):
                return compute(values, inputs)[..., rows]
            return compute(values, [x * size for x, size in zip(at, unit)])

        def height(values: Array, at: Inputs) -> Array:
            return on_inputs(function, values, at) / unit[-1]

        def derivatives(values: Array, at: Inputs) -> Array:
            own = on_inputs(by_parameter, values, at)
            flattened = own.reshape(len(own), np.prod(own.shape[1:]))
            return (linear.matrix.T / unit[-1] @ flattened).reshape(own.shape)

        relation: Relation
        if flat:
            relation = Plane(linear, lambda q: plane_coefficients(function, values(q), scaling))
        else:
            extent = self._extent(scaling)
            relation = Curve(
                linear, values, height, derivatives, extent, terms is not None, pointwise, offset
            )
        return Start(scaling, points, relation, starts, unidentified, restarted)

    def _rough_fit(
        self,
        misfit: Residuals,
        sample: Callable[[], Residuals],
        guess: Array,
        rows: Array,
        factors: Array,
    ) -> tuple[Array, Array, bool]:
        """Return the least-squares fit, a second start, and whether the fit began elsewhere.

        A user's own start is left only if its fit has collapsed.
        """
        function, values = self.function, self.data.values[:, rows]
        if self.separate is not None:
            return guess, guess, False
        rough, restarted = misfit.minimum(guess, self.maxiter), False
        target = (values[-1] - np.average(values[-1], weights=factors**2)) * factors
        if self.may_restart and 0 < len(guess) < len(target):
            poor = function.is_at_defaults and is_poor(misfit(rough), target, values[0])
            if poor or has_collapsed(misfit, guess, rough, target):
                others = search_starts(sample(), guess, values[:-1], values[-1], function)
                rough, restarted = best_restart(misfit, rough, others, self.maxiter)
        if not self.uncertain_inputs or function.is_at_defaults:
            return rough, rough if restarted else guess, restarted
        # A fit that ignores the inputs' errors cannot rule out the user's start, and may even hide
        # a spike between the points.
        grid = list(np.linspace(function.extent[:, 0], function.extent[:, 1], _SEARCH_ROWS).T)
        curves = function(function.complete(np.array([rough, guess]))[:, :, None], grid)
        fitted, given = np.abs(curves).max(axis=1)
        if fitted > _SPIKE * max(given, np.abs(values[-1]).max()):
            return guess, guess, False
        return rough, guess, restarted

    def _least_squares(self, design: Array, target: Array, linear: Reparametrisation) -> Array:
        norms = np.einsum("ij,ij->j", design, design)
        norms[norms == 0] = 1.0
        if self.constrained.any():
            solution = np.linalg.lstsq(design / np.sqrt(norms), target, rcond=None)[0]
            return np.clip(solution / np.sqrt(norms), *linear.bounds)
        # The columns are orthogonal but for rounding, which a second pass removes.
        first = target @ design / norms
        return first + (target - design @ first) @ design / norms

    def _orthogonal(
        self,
        effects: Array,
        order: Array,
        resolution: float = _EXACT,
        origin: Array | None = None,
        plain: Array | None = None,
    ) -> tuple[Reparametrisation, Array, Array]:
        """Return coordinates whose ``effects`` are orthogonal, those effects, and which are none.

        ``plain`` holds the effects without their weights. If the weights are very unequal, it
        sets each coordinate's unit, so that a move of one still shifts the curve by about one.
        """
        moves, inverse, effects, empty = orthogonalise(
            effects, self.constrained, order, resolution, self.separate
        )
        if plain is not None and self.precision is not None:
            sizes = np.where(empty, 1.0, np.sqrt(((plain @ moves) ** 2).mean(axis=0)))
            moves, inverse, effects = moves / sizes, inverse * sizes[:, None], effects / sizes
        origin = np.zeros(len(order)) if origin is None else origin
        return Reparametrisation(origin, moves, inverse, self.lower, self.upper), effects, empty

    def _extent(self, scaling: DataScaling) -> Array:
        extent = (self.function.extent - scaling.centre[:-1, None]) / scaling.unit[:-1, None]
        return extent + (np.ptp(extent, axis=1, keepdims=True) == 0) * np.array([-1.0, 1.0])

    def weights(self, points: Points, precision: Array | None, rows: Array | None = None) -> Array:
        """Return factors on the residuals, whose squares sum to one over ``rows``.

        Without a ``precision``, the median error stands in for the slop and the inputs' errors.
        """
        if precision is None:
            variance = points.variance[-1]
            unknown = self.uncertain_inputs or self.has_slop or self.precision is not None
            if unknown or not variance.all():
                variance = variance + (np.median(variance) or variance.mean() or 1.0)
            precision = 1 / variance
        squares = points.row_weights * precision * (points.is_typical if rows is None else rows)
        return np.sqrt(squares / squares.sum())


def _on_columns(curves: Callable[[Array], Array], columns: Any, free: Array) -> Array:
    return curves(free)[:, columns]


def _affine(offset: Array, effects: Array, coordinates: Array) -> Array:
    return (offset + coordinates @ effects.T).T


def _horner(coefficients: Array, inputs: Inputs) -> Array:
    value = coefficients[-1] * inputs[0]
    for coefficient in coefficients[-2:0:-1]:
        value += coefficient
        value *= inputs[0]
    return value + coefficients[0]


def _degrees(basis: Array) -> Array:
    """Return the highest power of x that each parameter affects."""
    return ((basis != 0) * np.arange(len(basis))[:, None]).max(axis=0)


def _degree_order(basis: Array) -> Array:
    return _degrees(basis).argsort(kind="stable")
