"""Coordinates for sampling, in which posteriors are close to Gaussian and bounds are far away.

Each step maps (K, m) arrays ``forward``, towards the sampler, and ``back``. Going back also gives
the log of the Jacobian, up to a constant, which is -inf where the result is out of bounds.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._typing import Array
from .parameter_set import ParameterSet

__all__ = ["Followers", "Funnel", "Polar", "Stretch", "Transform"]

# A bound beyond this many widths of the posterior is left to reject the rare step past it.
_FAR = 8.0


class Polar:
    """Turns the slops' variances into one overall size and the angles that share it out.

    The data fix the size far better than the shares. ``leverage`` is each slop's effect on the
    residuals.
    """

    def __init__(self, places: Array, leverage: Array) -> None:
        self._places, self._leverage = places, leverage

    def forward(self, x: Array) -> Array:
        u, squares = x.copy(), x[:, self._places] * self._leverage**2
        rests = np.sqrt(np.cumsum(squares[:, ::-1], axis=1)[:, ::-1])
        u[:, self._places[0]] = rests[:, 0]
        u[:, self._places[1:]] = np.arctan2(rests[:, 1:], np.sqrt(squares[:, :-1]))
        return u

    def back(self, u: Array) -> tuple[Array, Any]:
        x, rest, jacobian = u.copy(), u[:, self._places[0]], np.zeros(len(u))
        for place, angle in zip(self._places, u[:, self._places[1:]].T):
            x[:, place], jacobian = rest * np.cos(angle), jacobian + np.log(np.abs(rest))
            rest = rest * np.sin(angle)
        x[:, self._places[-1]] = rest
        widths = x[:, self._places] / self._leverage
        x[:, self._places] = widths * widths
        return x, jacobian + np.log(np.abs(widths)).sum(axis=1)


class Stretch:
    """Sends the ``near`` bounds to infinity: one by a logarithm, and a pair by a probit."""

    def __init__(self, lower: Array, upper: Array, near: Array) -> None:
        self._lower, self._upper = lower, upper
        has_low, has_high = near[0] & np.isfinite(lower), near[1] & np.isfinite(upper)
        self.is_stretched = has_low | has_high
        self._both = np.flatnonzero(has_low & has_high)
        self._one = np.flatnonzero(has_low ^ has_high)
        self._edge = np.where(has_low, lower, upper)[self._one]
        self._side = np.where(has_low, 1.0, -1.0)[self._one]

    def forward(self, x: Array) -> Array:
        u, low, high = x.copy(), self._lower[self._both], self._upper[self._both]
        u[:, self._both] = special.ndtri(
            ((x[:, self._both] - low) / (high - low)).clip(1e-9, 1 - 1e-9)
        )
        u[:, self._one] = np.log(np.maximum(self._side * (x[:, self._one] - self._edge), 1e-150))
        return u

    def back(self, u: Array) -> tuple[Array, Any]:
        x, jacobian = u.copy(), np.zeros(len(u))
        if len(self._both):
            low, high, z = self._lower[self._both], self._upper[self._both], u[:, self._both]
            x[:, self._both] = low + (high - low) * special.ndtr(z)
            jacobian -= 0.5 * (z * z).sum(axis=1)
        if len(self._one):
            x[:, self._one] = self._edge + self._side * np.exp(u[:, self._one])
            jacobian += u[:, self._one].sum(axis=1)
        jacobian[~((x >= self._lower) & (x <= self._upper)).all(axis=1)] = -np.inf
        return x, jacobian


class Funnel:
    """Divides some coordinates by their spread, which with few points follows the slop's size.

    That size is at ``source``, as a logarithm if ``is_log``. ``errors`` is the variance that the
    error bars add to it, and ``spans`` how far each coordinate can spread.
    """

    def __init__(
        self, places: Array, source: int, is_log: bool, errors: float, cloud: Array, spans: Array
    ) -> None:
        self._places, self._source, self._is_log, self._errors = places, source, is_log, errors
        self._usual = np.median(self._variance(cloud))
        self._middle = np.median(cloud[:, places], axis=0)
        self._filled = np.minimum((3 * cloud[:, places].std(axis=0) / spans) ** 2, 1.0)

    def _variance(self, u: Array) -> Array:
        size = u[:, self._source]
        return self._errors + (np.exp(2 * size) if self._is_log else size * size)

    def _spread(self, u: Array) -> Array:
        growth = (self._variance(u) / self._usual)[:, None]
        return np.sqrt(growth / (1 + (growth - 1) * self._filled))

    def forward(self, x: Array) -> Array:
        u = x.copy()
        u[:, self._places] = (x[:, self._places] - self._middle) / self._spread(x)
        return u

    def back(self, u: Array) -> tuple[Array, Any]:
        x, spread = u.copy(), self._spread(u)
        x[:, self._places] = self._middle + u[:, self._places] * spread
        return x, np.log(spread).sum(axis=1)


class Followers(NamedTuple):
    """Coordinates that are not sampled, but follow the others from the peak, by these slopes."""

    mask: Array
    peak: Array
    slopes: Array


class Transform:
    """Maps whole parameter vectors to the sampler's coordinates for the free ones, and back."""

    def __init__(
        self,
        parameters: ParameterSet,
        cloud: Array,
        bounds: tuple[Array, Array],
        leverage: Array,
        errors: float | None,
        followers: Followers | None = None,
    ) -> None:
        """``cloud`` holds vectors spread roughly as the posterior is.

        ``leverage`` has an entry an axis, as for `Polar`. Given ``errors``, a `Funnel` is added.
        """
        sampled = parameters.free & (True if followers is None else ~followers.mask)
        self._template, self._index = cloud[0], np.flatnonzero(sampled)
        self._bounds, self._followers = bounds, followers
        curve, table = (
            np.flatnonzero(parameters.mask("curve")[self._index]),
            parameters.places("slop"),
        )
        axes = np.flatnonzero(sampled[table[0]])
        sets = (
            [(np.searchsorted(self._index, row[axes]), axes) for row in table] if len(axes) else []
        )
        if len(table) > 1 and not np.ptp(table, axis=0)[axes].all():
            # A slop that the groups share cannot be part of each one's size.
            alone = {(place, axis) for places, _ in sets for place, axis in zip(places, axes)}
            sets = [(np.array([place]), np.array([axis])) for place, axis in sorted(alone)]
        low, high, plain = bounds[0][self._index], bounds[1][self._index], cloud[:, self._index]
        self._steps: list[Any] = []
        angles = np.zeros(len(low), bool)
        for slops, axes in sets:
            self._steps.append(Polar(slops, leverage[axes]))
            plain, low[slops], high[slops] = self._steps[-1].forward(plain), 0.0, np.pi / 2
            high[slops[0]], angles[slops[1:]] = np.inf, True
        reach = _FAR * plain.std(axis=0)
        if errors is not None and len(sets) == 1:
            # In a funnel, a coordinate can spread to fill any range.
            reach[curve] *= np.where(np.isfinite(high - low), 100, 1)[curve]
        # The density is level at the ends of an angle's range, which a stretch would make tails.
        reach[angles] = -np.inf
        gaps = np.array([plain.min(axis=0) - low, high - plain.max(axis=0)])
        near = gaps < reach
        # Stretching a bound that a ridge meets would bend it into a thin hook, which draws miss.
        near[:, curve] &= gaps[:, curve] > 0
        self._steps.append(stretch := Stretch(low, high, near))
        if errors is not None and len(sets) == 1:
            spans = np.where(stretch.is_stretched, 3.0, high - low)[curve]
            is_log = stretch.is_stretched[slops[0]]
            self._steps.append(
                Funnel(curve, slops[0], is_log, errors, stretch.forward(plain), spans)
            )

    def forward(self, params: Array) -> Array:
        u = params[:, self._index]
        for step in self._steps:
            u = step.forward(u)
        return u

    def back(self, u: Array) -> tuple[Array, Array]:
        total = np.zeros(len(u))
        for step in reversed(self._steps):
            u, jacobian = step.back(u)
            total += jacobian
        params = np.empty((len(u), len(self._template)))
        params[:] = self._template
        params[:, self._index] = u
        if self._followers is not None:
            mask, peak, slopes = self._followers
            moved = peak[mask] + (params - peak) @ slopes
            params[:, mask] = np.clip(moved, self._bounds[0][mask], self._bounds[1][mask])
        total[((params < self._bounds[0]) | (params > self._bounds[1])).any(axis=1)] = -np.inf
        return params, total
