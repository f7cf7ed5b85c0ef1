"""A population of any smooth shape that may end abruptly, as a survey's range of true x does."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from ..._differences import Derivatives
from ..._typing import Array
from ..base import LOG_2PI
from ..problem import Problem
from .population import Axes, Density, Population
from .quadrature import relative_density

__all__ = ["EdgedSpline"]

# An edge is no sharper than this share of the error bars beside it, nor than the points' spacing.
_SHARPEST = 0.3
# In the spread of x: the softest edge, and how far beyond the data one may lie.
_SOFTEST, _FARTHEST = 0.6, 1.0
# The most that ln p may differ between knots.
_STEEPEST = 10.0
# The share of the points that lie beyond either outer knot, and at most, beyond either edge.
_OUTER, _BEYOND_EDGE = 0.07, 0.25
# The panels that follow an edge, in its widths. Beyond the last, it has no effect.
_EDGE_PANELS = np.array([-7.0, -2.5, 0.0, 2.5, 7.0])
_SIDES = (1.0, -1.0)


@cache
def _panel_rule() -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(10)
    return (nodes[:, None, None] + 1) / 2, weights[:, None, None] / 2


class EdgedSpline(Population):
    """p(t) is proportional to exp(spline(t)) * Phi((t - a) / w) * Phi((b - t) / v).

    The spline is natural and cubic, with its knots at quantiles of the measured x. The coordinates
    are its values at each knot but the first, then a and b, then ln w and ln v.
    """

    def __init__(self, problem: Problem, axes: Axes, x: Array, errors: Array, n_knots: int) -> None:
        """``x`` holds standardised measurements, in order, and ``errors`` their variances."""
        self._knots = knots = self.knots(x, n_knots)
        spline = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
        # The polynomial of each interval, with a straight one added beyond either end.
        straight = np.array([0 * spline(knots), 0 * spline(knots), spline(knots, 1), spline(knots)])
        self._pieces = np.concatenate([straight[:, :1], spline.c, straight[:, -1:]], axis=1)
        self._origins = np.append(knots[0], knots)
        few, many = min(5, len(x) // 4), max(len(x) // 20, 3)
        self._edge_errors = np.array([np.median(errors[:many]), np.median(errors[-many:])])
        spacing = np.array([x[few] - x[0], x[-1] - x[-1 - few]]) / few
        sharpest = np.maximum(
            np.maximum(_SHARPEST * np.sqrt(self._edge_errors), spacing), 1 / len(x)
        )
        sharpest = np.log(np.minimum(sharpest, _SOFTEST / 2))
        widths = np.clip(
            0.5 * np.log(self._edge_errors + spacing**2 + 1e-300), sharpest, np.log(_SOFTEST)
        )
        steepest = np.full(len(knots) - 1, _STEEPEST)
        inner = np.quantile(x, [_BEYOND_EDGE, 1 - _BEYOND_EDGE])
        start = np.concatenate([0 * steepest, x[[1, -2]], widths])
        lower = np.concatenate([-steepest, [x[0] - _FARTHEST, inner[1]], sharpest])
        upper = np.concatenate([steepest, [inner[0], x[-1] + _FARTHEST], np.log([_SOFTEST] * 2)])
        super().__init__(problem, axes, start, lower, upper, 1)

    @staticmethod
    def knots(x: Array, count: int) -> Array:
        """Return knots that keep clear of the edges, with which they would otherwise compete."""
        return np.unique(np.quantile(x, np.linspace(_OUTER, 1 - _OUTER, count)))

    @property
    def description(self) -> str:
        return f"a spline of {len(self._knots)} knots between two edges"

    def deconvolved(self, slop: Array) -> Array:
        start = self.table[0].copy()
        noise = self._edge_errors + (slop / self.axes.spread**2)[self.axes.latent]
        start[-2:] = 0.5 * np.log(
            np.maximum(np.exp(2 * start[-2:]) - noise, np.exp(2 * self.table[1, -2:]))
        )
        return start

    def parts(self, coordinates: Array) -> tuple[Array, Array, Array]:
        _, t, shares = self._normalised(coordinates)
        mean = (shares * t).sum(axis=0)
        width = np.sqrt((shares * (t - mean) ** 2).sum(axis=0))
        return mean[:, None, None], width[:, None, None], np.ones((len(mean), 1))

    def density(self, coordinates: Array) -> Density:
        (axis,), axes = self.axes.latent, self.axes
        norm, (means, widths, _) = self._normalised(coordinates)[0], self.parts(coordinates)
        norm += 2 * np.log(axes.spread[axis]) - LOG_2PI

        def exponent(vectors: Array, inputs: Sequence[Array]) -> Array:
            return (
                self._exponent(coordinates, vectors, axes.standard(inputs, [axis])[0])
                + norm[vectors]
            )

        mean = np.zeros((len(coordinates), 1, 1 + len(axes.exact)))
        mean[..., :1] = axes.centre[axis] + axes.spread[axis] * means
        return Density(
            exponent, mean, (axes.spread[axis] * widths) ** 2, np.full(len(mean), np.inf)
        )

    def breaks(self, coordinates: Array) -> Array:
        (axis,) = self.axes.latent
        return self.axes.centre[axis] + self.axes.spread[axis] * self._panels(coordinates).T

    def derivatives(
        self, coordinates: Array, inputs: Sequence[Array], weights: Array
    ) -> tuple[Array, Array]:
        return self._derivatives(
            coordinates, self.axes.standard(inputs, self.axes.latent)[0], weights
        )[1:]

    def misfit(self, coordinates: Array, x: Array) -> Derivatives:
        """Return -2 ln L of standardised values that have no errors, with its derivatives."""
        norm, gradient, hessian = self._derivatives(coordinates, x, np.ones(len(x)))
        value = self._exponent(coordinates[None], np.zeros(1, int), x).sum() + len(x) * (
            norm - LOG_2PI
        )
        return Derivatives(value, gradient.sum(axis=1)[None], hessian[None])

    def _exponent(self, coordinates: Array, vectors: Array, t: Array) -> Array:
        """Return -2 ln p, without its normalisation."""
        if len(self._knots) == 2:
            exponent = (t - self._knots[0]) * (-2 / np.ptp(self._knots) * coordinates[:, 0])[
                vectors
            ]
        else:
            pieces = (-2 * self._pieces @ coordinates[:, :-4].T).swapaxes(1, 2).reshape(4, -1)
            exponent = self._cubic(pieces, t, vectors * len(self._origins))
        for side, sign in enumerate(_SIDES):
            place, gain = coordinates[:, side - 4], sign * np.exp(-coordinates[:, side - 2])
            u = (t - place[vectors]) * gain[vectors]
            near = u < _EDGE_PANELS[-1]
            exponent[near] -= 2 * special.log_ndtr(u[near])
        return exponent

    def _cubic(self, pieces: Array, t: Array, offset: Array | int) -> Array:
        interval = np.searchsorted(self._knots, t)
        t, interval = t - self._origins.take(interval), interval + offset
        value = pieces[0].take(interval, axis=-1)
        for piece in pieces[1:]:
            value *= t
            value += piece.take(interval, axis=-1)
        return value

    def _panels(self, coordinates: Array) -> Array:
        """Return the (edges, K) ends of the panels, in order."""
        ends = coordinates.T[-4:-2, None] + _EDGE_PANELS[:, None] * np.exp(coordinates.T[-2:, None])
        knots = np.broadcast_to(self._knots[:, None], (len(self._knots), len(coordinates)))
        return np.sort(np.concatenate([*ends, knots]), axis=0)

    def _normalised(self, coordinates: Array) -> tuple[Array, Array, Array]:
        """Return 2 ln of each vector's normalisation, with (nodes, K) positions and shares."""
        edges, (nodes, weights) = self._panels(coordinates), _panel_rule()
        widths = np.diff(edges, axis=0)
        t = (edges[:-1] + nodes * widths).reshape(-1, len(coordinates))
        exponent = self._exponent(coordinates, np.arange(len(coordinates)), t)
        least = exponent.min(axis=0)
        shares = relative_density(least - exponent) * (weights * widths).reshape(t.shape)
        total = shares.sum(axis=0)
        return 2 * np.log(total) - least, t, shares / total

    def _derivatives(
        self, coordinates: Array, t: Array, weights: Array
    ) -> tuple[Array, Array, Array]:
        # The normalisation's own nodes join the others, with weights that subtract it.
        norm, own, shares = (part[..., 0] for part in self._normalised(coordinates[None]))
        count, total = len(t), weights.sum()
        t, weights = np.concatenate([t, own]), np.concatenate([weights, -total * shares])
        gradient, hessian = np.zeros((self.size, len(t))), np.zeros((self.size, self.size))
        if len(self._knots) == 2:
            gradient[0] = (t - self._knots[0]) * (-2 / np.ptp(self._knots))
        else:
            gradient[:-4] = self._cubic(-2 * self._pieces.swapaxes(1, 2), t, 0)
        for side, sign in enumerate(_SIDES):
            place, width, gain = side - 4, side - 2, sign * np.exp(-coordinates[side - 2])
            near = np.flatnonzero((t - coordinates[place]) * gain < _EDGE_PANELS[-1])
            u = (t[near] - coordinates[place]) * gain
            # The first and second derivatives of -2 ln Phi(u).
            first = -np.sqrt(8 / np.pi) / special.erfcx(-u * np.sqrt(0.5))
            second = first * (0.5 * first - u)
            gradient[place, near], gradient[width, near] = -gain * first, -u * first
            mixed = (second * u + first) * weights[near]
            hessian[place, place] = gain**2 * second @ weights[near]
            hessian[width, width] = mixed @ u
            hessian[place, width] = hessian[width, place] = gain * mixed.sum()
        gradient -= (gradient[:, count:] @ shares)[:, None]
        hessian += 0.5 * total * (gradient[:, count:] * shares) @ gradient[:, count:].T
        return norm[None], gradient[:, :count], hessian
