"""The density of a measurement about its true position, under its errors and the slop."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._differences import STEP, differentiate
from ..._typing import Array
from ...data.points import Points
from ..densities import Split, combine_splits
from ..matrices import invert
from ..residuals import Scatter, standard_penalty
from ..skewed_derivatives import is_smoothly_skewed, skewed_derivatives

__all__ = ["Kernel"]

# What a kernel reads: ("height", axis), ("slop", axis), ("asymmetry", axis) or ("tails", 0).
Variable = tuple[str, int]


class Kernel(NamedTuple):
    """For rows that share the axis on which they are limits, if any.

    The arrays of ``points`` and ``scatter`` broadcast with the offsets from the true position.
    """

    points: Points
    scatter: Scatter
    # The axes that are measured with some error, and which of them is a limit.
    axes: list[int]
    limited: int | None

    @property
    def is_gaussian(self) -> bool:
        return self.points.is_gaussian and self.scatter.is_gaussian

    def covariance(self) -> dict[tuple[int, int], Any]:
        """Return the entries, on and above the diagonal, that are not zero."""
        entries = {pair: c for pair, c in self.points.cross.items() if set(pair) <= set(self.axes)}
        for axis in self.axes:
            entries[axis, axis] = self.points.variance[axis] + self.scatter.variances[
                axis
            ] * self._factor(axis)
        return entries

    def matrix(self) -> Array:
        """Return the covariance as an (axes, axes, ...) array."""
        entries = self.covariance()
        matrix = np.zeros((len(self.axes), len(self.axes), *np.broadcast(*entries.values()).shape))
        for (i, j), value in entries.items():
            i, j = self.axes.index(i), self.axes.index(j)
            matrix[i, j] = matrix[j, i] = value
        return matrix

    def exponent(
        self, offsets: Mapping[int, Array], more: Mapping | None = None
    ) -> tuple[Array, Any]:
        """Return -2 ln of the density, as a rest and the output's misfit, whose square adds to it.

        Each axis is taken given those before, with a limit last. ``more`` adds to the covariance.
        """
        entries, offsets, points = self.covariance(), dict(offsets), self.points
        for pair, value in (more or {}).items():
            entries[pair] = entries[pair] + value if pair in entries else value
        marginal, order = dict(entries), sorted(self.axes, key=lambda axis: axis == self.limited)
        rest: Any = 0.0
        misfit: Any = 0.0
        squares: Any = 0.0
        determinant: Any = 1.0
        for count, axis in enumerate(order):
            offset, variance, nu = offsets[axis], entries[axis, axis], self.scatter.nu
            shift = None if points.shift is None else points.shift[axis]
            parts = self.scatter.skewed_parts(
                axis, points.variance[axis], shift, self._factor(axis)
            )
            mean, spread = sum(part.mean for part in parts), variance
            if nu is not None and count:
                # Under heavy tails, a point that is far off on one axis may well be on the next.
                spread, nu = variance * ((nu + squares) / (nu + count)), nu + count
            z = offset * spread**-0.5
            determinant = determinant if axis == self.limited else determinant * spread
            is_output = axis == points.n_axes - 1
            if parts or nu is not None or axis == self.limited:
                # A correlation stretches the distribution about its mean, and keeps its shape.
                standard = [part.times(marginal[axis, axis] ** -0.5) for part in parts]
                shapes = combine_splits(standard, mean * variance**-0.5) if parts else []
                side = (
                    points.limit[axis]
                    if axis == self.limited and points.limit is not None
                    else None
                )
                term = standard_penalty(z, shapes, nu, side)
                if is_output:
                    misfit = np.sqrt(np.maximum(term, 0.0))
                    misfit = misfit if side is not None else np.copysign(misfit, z)
                    term = np.minimum(term, 0.0)
                rest = rest + term
                squares = squares + (0.0 if nu is None else offset * offset / variance)
            elif is_output:
                misfit = z
            else:
                rest = z * z + rest
            later = {j: entries.get((min(axis, j), max(axis, j))) for j in order[count + 1 :]}
            for j, shared in later.items():
                if shared is not None:
                    gain = shared / variance
                    offsets[j] = offsets[j] - gain * (offset - mean if parts else offset)
                    for k in (k for k in later if k >= j and later[k] is not None):
                        entries[j, k] = entries.get((j, k), 0.0) - gain * later[k]
        return rest + np.log(determinant), misfit

    def derivatives(
        self, offsets: Mapping[int, Array], variables: list[Variable]
    ) -> tuple[Any, dict]:
        """Return the exponent's first derivatives, and its second by pairs (i, j) with j <= i."""
        pairs = [(i, j) for i in range(len(variables)) for j in range(i + 1)]
        is_coupled = self.points.cross or self.scatter.nu is not None or self.limited is not None
        if not (self.is_gaussian or is_coupled):
            return self._by_axis(offsets, variables)
        if not self.is_gaussian or self.limited is not None:
            first, second = self._differences(offsets, variables)
            return first, {pair: second[pair] for pair in pairs}
        entries, place = self.covariance(), self.axes.index
        precision = {pair: 1 / value for pair, value in entries.items()}
        if len(entries) > len(self.axes):
            inverse = invert(self.matrix())[0]
            precision = {(i, j): inverse[place(i), place(j)] for i in self.axes for j in self.axes}
        pulls = {
            i: sum(precision[i, j] * offsets[j] for j in self.axes if (i, j) in precision)
            for i in {axis for _, axis in variables}
        }
        gradient = [
            -2 * pulls[i]
            if kind == "height"
            else (precision[i, i] - pulls[i] ** 2) * self._factor(i)
            for kind, i in variables
        ]
        hessian = {}
        for pair in pairs:
            (kind, i), (other, j) = (variables[number] for number in pair)
            if (entry := precision.get((i, j))) is None:
                continue
            # The height is always the first variable.
            if kind == "height":
                hessian[pair] = 2 * entry
            elif other == "height":
                hessian[pair] = (2 * entry * self._factor(i)) * pulls[i]
            else:
                hessian[pair] = (2 * pulls[i] * pulls[j] - entry) * (
                    entry * self._factor(i) * self._factor(j)
                )
        return gradient, hessian

    def _by_axis(self, offsets: Mapping[int, Array], variables: list[Variable]) -> tuple[Any, dict]:
        """Return the derivatives of independent axes, each of which has its own variables."""
        gradient: dict[int, Array] = {}
        hessian: dict[tuple[int, int], Array] = {}
        for axis in {axis for _, axis in variables}:
            places = [i for i, (_, own) in enumerate(variables) if own == axis]
            alone, own = self._replace(axes=[axis]), [variables[i] for i in places]
            first, second = alone._skewed(offsets[axis], own) or alone._differences(offsets, own)
            for i, place in enumerate(places):
                gradient[place] = first[i]
                hessian |= {(place, places[j]): second[i][j] for j in range(i + 1)}
        return [gradient[i] for i in range(len(variables))], hessian

    def _skewed(self, offset: Array, variables: list[Variable]) -> tuple[Any, Any] | None:
        """Return the derivatives on a kernel's only axis, if it is skewed and they can be exact."""
        (axis,), points, scatter = self.axes, self.points, self.scatter
        shift, factor = None if points.shift is None else points.shift[axis], self._factor(axis)
        offset, variance = np.atleast_2d(offset), self.covariance()[axis, axis]
        is_lopsided = scatter.asymmetry is not None and (
            ("asymmetry", axis) in variables or np.any(scatter.asymmetry[axis])
        )
        shape = [scatter.variances[axis], (scatter.asymmetry or [])[axis]] if is_lopsided else []
        is_skewed = is_lopsided or (shift is not None and shift.any())
        if not (is_skewed and is_smoothly_skewed(points, scatter, shape[:1], variance)):
            return None

        def parts(at: list[Array]) -> list[Split]:
            own = Scatter([at[2]], [at[3]], None) if is_lopsided else Scatter([], None, None)
            return own.skewed_parts(0, points.variance[axis], shift, factor)

        values = [offset, variance + 0 * offset, *shape]
        steps = [STEP * size for size in (1.0, variance, *shape[:1], 1.0)][: len(values)]
        _, first, second = skewed_derivatives(parts, values, steps)
        first[1] += 1 / variance
        second[1, 1] -= 1 / variance**2

        def along(kind: str, by: Any) -> Any:
            if kind == "slop":
                return by[1] * factor + by[2] if is_lopsided else by[1] * factor
            return -by[0] if kind == "height" else by[3]

        rows = [along(kind, second) for kind, _ in variables]
        return (
            [along(kind, first) for kind, _ in variables],
            [[along(kind, row) for kind, _ in variables] for row in rows],
        )

    def _differences(
        self, offsets: Mapping[int, Array], variables: list[Variable]
    ) -> tuple[Array, Array]:
        entries, scatter, output = self.covariance(), self.scatter, self.points.n_axes - 1
        values, steps, lower = [], [], []
        for kind, axis in variables:
            if kind == "height":
                value, step = -offsets[axis], np.sqrt(entries[axis, axis])
            elif kind == "slop":
                value, factor = scatter.variances[axis], self._factor(axis)
                step = entries[axis, axis] / np.where(factor > 0, factor, 1.0)
            else:
                value = 1 / scatter.nu if kind == "tails" else (scatter.asymmetry or [])[axis]
                step = 1.0
            values.append(np.atleast_2d(value + 0 * step))
            steps.append(STEP * np.asarray(step))
            lower.append(0.0 if kind == "slop" else -np.inf)

        def exponent(moved: list[Array]) -> Array:
            at = dict(zip(variables, moved))
            own = (
                {**offsets, output: -at["height", output]} if ("height", output) in at else offsets
            )
            rest, misfit = self._replace(scatter=scatter.varied(at)).exponent(own)
            return np.broadcast_arrays(rest + misfit * misfit, *moved)[0]

        return differentiate(exponent, values, steps, lower)[1:]

    def _factor(self, axis: int) -> Any:
        return 1.0 if self.points.slop_factor is None else self.points.slop_factor[axis]
