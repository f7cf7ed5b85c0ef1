"""Coordinates for sampling, in which posteriors are close to Gaussian and bounds are far away."""

import numpy as np
from scipy import special

from .._typing import Array
from ..likelihood.objective import Objective

__all__ = ["Unbounded"]

# A bound beyond this many widths of the posterior is left to reject the rare step past it.
_FAR = 8.0
_FEW_POINTS = 50


class Unbounded:
    """Maps between parameter vectors and unbounded coordinates for the free ones.

    Slops become one overall size and the angles that share it between the axes, since the data
    fix the first far better. Its Jacobian is for priors that are flat in each slop's width.
    """

    def __init__(
        self,
        objective: Objective,
        best: Array,
        free: Array,
        cloud: Array,
        bounds: tuple[Array, Array],
    ) -> None:
        """``cloud`` holds vectors spread roughly as the posterior is."""
        self._best, self._index = best, np.flatnonzero(free)
        layout, points = objective.layout, objective.points
        self._slops = np.flatnonzero(layout.mask(layout.slop)[self._index])
        normal = objective.geometry(best[None])[1].normal
        axes = self._index[self._slops] - layout.slop.start
        leverage = np.sqrt([np.nanmean(np.square(normal[axis])) for axis in axes])
        leverage = np.fmax(leverage, 0.05 * points.spread[-1] / points.spread[axes])
        self._leverage = leverage * np.sqrt(points.mean_slop_factor[axes])

        low, high = bounds[0][self._index], bounds[1][self._index]
        low[self._slops], high[self._slops] = 0.0, np.pi / 2
        high[self._slops[:1]] = np.inf
        plain = self._to_polar(cloud)
        # With few points the curve's spread follows the slop's size, which makes a funnel.
        funnel = len(self._slops) and points.count < _FEW_POINTS and objective.log_prior is None
        width = plain.std(axis=0)
        if funnel:
            width[layout.curve] *= np.where(np.isfinite(high - low), 100, 1)[layout.curve]
        self._low = np.where(plain.min(axis=0) - low < _FAR * width, low, -np.inf)
        self._high = np.where(high - plain.max(axis=0) < _FAR * width, high, np.inf)
        # The density is level at the ends of an angle's range, which a stretch would make tails.
        self._low[self._slops[1:]], self._high[self._slops[1:]] = -np.inf, np.inf
        self._limits = low, high
        has_low, has_high = np.isfinite(self._low), np.isfinite(self._high)
        self._both, self._one = (
            np.flatnonzero(has_low & has_high),
            np.flatnonzero(has_low ^ has_high),
        )
        self._edge = np.where(has_low, self._low, self._high)[self._one]
        self._side = np.where(has_low, 1.0, -1.0)[self._one]

        self._funnel = np.zeros(0, int)
        if funnel:
            u = self.from_params(cloud)
            self._funnel = np.arange(layout.curve.stop)
            errors = sum(np.nanmean(np.square(n)) * v for n, v in zip(normal, points.mean_variance))
            self._errors, self._usual = errors, errors + np.median(plain[:, self._slops[0]]) ** 2
            self._middle = np.median(u[:, self._funnel], axis=0)
            # A coordinate with bounds, such as a line's direction, can spread only so far.
            span = np.where(has_low | has_high, 3.0, high - low)[self._funnel]
            self._filled = np.minimum((3 * u[:, self._funnel].std(axis=0) / span) ** 2, 1.0)

    def _stretch(self, size: Array) -> Array:
        """Return the factor on each of the curve's coordinates, at these sizes of the slop."""
        growth = ((self._errors + size * size) / self._usual)[:, None]
        return np.sqrt(growth / (1 + (growth - 1) * self._filled))

    def from_params(self, params: Array) -> Array:
        u = self._to_polar(params)
        size = u[:, self._slops[:1]].ravel()
        low, high = self._low[self._both], self._high[self._both]
        u[:, self._both] = special.ndtri(
            np.clip((u[:, self._both] - low) / (high - low), 1e-9, 1 - 1e-9)
        )
        u[:, self._one] = np.log(np.maximum(self._side * (u[:, self._one] - self._edge), 1e-150))
        if len(self._funnel):
            u[:, self._funnel] = (u[:, self._funnel] - self._middle) / self._stretch(size)
        return u

    def to_params(self, u: Array) -> tuple[Array, Array]:
        """Return the parameter vectors, and the log Jacobian, which is -inf out of bounds."""
        plain, jacobian = u.copy(), np.zeros(len(u))
        if len(self._funnel):
            size = u[:, self._slops[0]]
            stretch = self._stretch(np.exp(size) if self._slops[0] in self._one else size)
            plain[:, self._funnel] = self._middle + u[:, self._funnel] * stretch
            u, jacobian = plain.copy(), np.log(stretch).sum(axis=1)
        if len(self._both):
            low, high, z = self._low[self._both], self._high[self._both], u[:, self._both]
            plain[:, self._both] = low + (high - low) * special.ndtr(z)
            jacobian -= 0.5 * (z * z).sum(axis=1)
        if len(self._one):
            plain[:, self._one] = self._edge + self._side * np.exp(u[:, self._one])
            jacobian += u[:, self._one].sum(axis=1)
        outside = ~((plain >= self._limits[0]) & (plain <= self._limits[1])).all(axis=1)
        if len(self._slops):
            rest, angles = plain[:, self._slops[0]].copy(), plain[:, self._slops[1:]].T
            for place, leverage, angle in zip(self._slops, self._leverage, angles):
                plain[:, place] = (rest * np.cos(angle) / leverage) ** 2
                jacobian += np.log(np.abs(rest))
                rest *= np.sin(angle)
            plain[:, self._slops[-1]] = (rest / self._leverage[-1]) ** 2
        jacobian[outside] = -np.inf
        params = np.empty((len(u), len(self._best)))
        params[:] = self._best
        params[:, self._index] = plain
        return params, jacobian

    def _to_polar(self, params: Array) -> Array:
        plain = params[:, self._index]
        if len(self._slops):
            squares = plain[:, self._slops] * self._leverage**2
            rests = np.sqrt(np.cumsum(squares[:, ::-1], axis=1)[:, ::-1])
            plain[:, self._slops[0]] = rests[:, 0]
            plain[:, self._slops[1:]] = np.arctan2(rests[:, 1:], np.sqrt(squares[:, :-1]))
        return plain
