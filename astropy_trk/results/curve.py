"""The fitted curve, its slope and its scatter at new inputs, in the units of the fitted axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy import units as u
from scipy import special

from .._typing import Array
from ..data.columns import read_column
from ..data.split_normal import split_deviates, split_widths
from ..fitting.record import Fit
from ..modeling.relation import Plane

__all__ = ["FittedCurve", "SampledCurve", "thinned"]

# The slop on x is summed over these deviates, and a quantile is then bisected this many times.
_DEVIATES, _BISECTIONS = np.linspace(-4.5, 4.5, 73), 16
_MAX_CURVES, _INPUTS_AT_ONCE = 8000, 250


def thinned(params: Array, count: int) -> Array:
    """Return this many of the vectors, evenly spaced, with repeats if there are too few."""
    return params[np.linspace(0, len(params) - 1, count).astype(int)]


class FittedCurve:
    """Its methods take (inputs, M) positions, and some take (K, n) vectors in place of the best."""

    is_sampled = False

    def __init__(self, fit: Fit) -> None:
        self.fit, self._likelihood = fit, fit.solution.likelihood
        self._best = fit.solution.params[None]
        self._relation = self._likelihood.relation
        (self._centre, self._unit) = fit.solution.problem.start.scaling

    @property
    def is_pointwise(self) -> bool:
        """Whether it can be evaluated anywhere but at the data, unlike a convolution."""
        return self._relation.is_pointwise

    def read(self, inputs: Sequence[Any]) -> Array:
        """Return the positions that a user gave, as one column or a tuple, on the fit's axes."""
        names = self.fit.record.data.names[:-1]
        if len(inputs) == 1 and len(names) > 1:
            inputs = inputs[0]
        if len(inputs) != len(names):
            raise ValueError(f"The model takes the inputs {names}, but got {len(inputs)}.")
        columns = [self.read_axis(axis, given) for axis, given in enumerate(inputs)]
        return np.array(np.broadcast_arrays(*columns)).reshape(len(columns), -1)

    def read_axis(self, axis: int, given: Any) -> Array:
        """Return a user's values on one of the fit's axes, with NaN for those that are masked."""
        data = self.fit.record.data
        name, unit = data.names[axis], data.as_given.units[axis]
        values, own, mask = read_column(name, given)
        if own is not None and not isinstance(own, u.UnrecognizedUnit):
            unit = unit or u.dimensionless_unscaled
            if not own.is_equivalent(unit, u.spectral()):
                fitted = str(unit) or "bare numbers"
                raise u.UnitConversionError(f"{name} is in {own}, but was fitted in {fitted}.")
            values = np.asarray(own.to(unit, values, u.spectral()))
        values = values if mask is None else np.where(mask, np.nan, values)
        if axis in data.log_axes and (values <= 0).any():
            raise ValueError(f"This fit is in the logarithm of {name}, which must be positive.")
        return np.log10(values) if axis in data.log_axes else values

    def heights(self, inputs: Array, params: Array | None = None) -> Array:
        """Return the (K, M) curves."""
        return self._centre[-1] + self._unit[-1] * self._heights(params, self._scaled(inputs))

    def slopes(self, inputs: Array) -> Array:
        """Return the (inputs, M) gradient."""
        slopes = self._relation.slopes(
            self._likelihood.coefficients(self._best), self._scaled(inputs)
        )
        return np.broadcast_arrays(*slopes, inputs[0])[:-1] * (
            self._unit[-1] / self._unit[:-1, None]
        )

    def deviations(self, inputs: Array) -> Array:
        """Return F, with a column a position, such that the curve's covariance is F'F."""
        curve = self._likelihood.parameters["curve"]
        jacobian = self._relation.jacobian(self._best[:, curve], self._scaled(inputs))[:, 0]
        return self.fit.root[:, curve] @ jacobian * self._unit[-1]

    def stds(self, inputs: Array) -> Array:
        return np.linalg.norm(self.deviations(inputs), axis=0)

    def band(self, inputs: Array, sigma: float = 1) -> Array:
        """Return the (2, M) ends of the curve's own interval."""
        return self.heights(inputs) + np.outer([-sigma, sigma], self.stds(inputs))

    def slop(self, inputs: Array) -> Array:
        """Return the standard deviation, along the output, of true values at each position."""
        variances = self._likelihood.slop_variances(self._best)[0] * self._unit**2
        if not variances[:-1].any():
            return np.full(inputs.shape[1], np.sqrt(variances[-1]))
        if not self._is_bent:
            return np.sqrt(variances[:-1] @ self.slopes(inputs) ** 2 + variances[-1])
        heights, weights = self._along_slop(inputs)
        offsets = heights - (weights * heights).sum(axis=0)
        return np.sqrt((weights * offsets**2).sum(axis=0) * self._unit[-1] ** 2 + variances[-1])

    def envelopes(self, inputs: Array, sigmas: Sequence[float]) -> Array:
        """Return the (sigmas, 2, M) lower and upper ends of the scatter, about the curve.

        On a curve they are the quantiles, at each x, that those sigmas are of a Gaussian.
        """
        widths = np.array(self.slop_widths(self._best))[:, :, 0]
        levels = np.multiply.outer(sigmas, [-1.0, 1.0])[..., None]
        if not (self._is_bent and widths[:, 0].any()):
            lifts = np.vstack(
                [
                    -self.slopes(inputs) if widths[:, :-1].any() else 0 * inputs,
                    np.ones(inputs.shape[1]),
                ]
            )
            widths = widths * self._unit[:, None]
            return levels * np.sqrt(
                ((lifts * np.where(lifts > 0, widths, widths[::-1])) ** 2).sum(axis=1)
            )
        heights, weights = self._along_slop(inputs)
        # Each node stands for its whole cell, which keeps the sum smooth where y has no slop.
        minus, plus = np.hypot(widths[:, 1, :, None], 0.3 * np.gradient(heights, axis=0)) + 1e-300
        below, wanted = minus / (minus + plus), special.ndtr(levels)
        reach = (np.abs(levels) + 1) * widths[:, 1].max()
        low, high = heights.min(axis=0) - reach, heights.max(axis=0) + reach
        for _ in range(_BISECTIONS):
            gap = (middle := (low + high) / 2)[:, :, None] - heights
            tail = 2 * special.ndtr(-np.abs(gap) / np.where(gap < 0, minus, plus))
            share = (weights * np.where(gap < 0, below * tail, 1 - (1 - below) * tail)).sum(axis=2)
            low = np.where(share < wanted, middle, low)
            high = np.where(share < wanted, high, middle)
        return ((low + high) / 2 - self._heights(None, self._scaled(inputs))) * self._unit[-1]

    @property
    def _is_bent(self) -> bool:
        return len(self._unit) == 2 and not isinstance(self._relation, Plane)

    def _scaled(self, inputs: Array) -> list[Array]:
        return list((inputs - self._centre[:-1, None]) / self._unit[:-1, None])

    def _heights(self, params: Array | None, scaled: list[Array]) -> Array:
        params = self._best if params is None else params
        return self._relation.heights(params[:, self._likelihood.parameters["curve"]], scaled)

    def slop_widths(self, params: Array) -> tuple[Array, Array]:
        """Return the (axes, K, 1) widths below and above, on the rescaled axes."""
        scatter = self._likelihood.scatter(params)
        return split_widths(np.array(scatter.variances), np.array(scatter.asymmetry or 0.0))

    def _along_slop(self, inputs: Array) -> tuple[Array, Array]:
        """Return the (nodes, M) heights from which slop in x brings objects, and their shares."""
        moves = split_deviates(_DEVIATES, *(width[0, 0] for width in self.slop_widths(self._best)))
        heights = self._heights(None, [self._scaled(inputs)[0] - moves[:, None]])
        weights = np.exp(-0.5 * _DEVIATES[:, None] ** 2) * np.isfinite(heights)
        return np.where(weights > 0, heights, heights[len(moves) // 2]), weights / weights.sum(
            axis=0
        )


class SampledCurve(FittedCurve):
    """Its uncertainty is that of a posterior's ``vectors``, with the moments of their ``core``."""

    is_sampled = True

    def __init__(self, fit: Fit, vectors: Array, core: Array) -> None:
        super().__init__(fit)
        self.vectors, self._core = (
            thinned(own, min(len(own), _MAX_CURVES)) for own in (vectors, vectors[core])
        )

    def deviations(self, inputs: Array) -> Array:
        heights = self.heights(inputs, self._core)
        return (heights - heights.mean(axis=0)) / np.sqrt(max(len(heights) - 1, 1))

    def stds(self, inputs: Array) -> Array:
        return np.concatenate([FittedCurve.stds(self, part) for part in self._split(inputs)])

    def band(self, inputs: Array, sigma: float = 1) -> Array:
        levels, parts = special.ndtr([-sigma, sigma]), self._split(inputs)
        return np.hstack(
            [np.quantile(self.heights(p, self.vectors), levels, axis=0) for p in parts]
        )

    def _split(self, inputs: Array) -> list[Array]:
        count = 1 + inputs.shape[1] // _INPUTS_AT_ONCE if self.is_pointwise else 1
        return np.array_split(inputs, count, axis=1)
