"""A mixture of Gaussians as the population (Kelly 2007), and one Gaussian cut on the measured x."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from ..._differences import STEP, differentiate
from ..._typing import Array
from ...modeling.relation import Plane
from ...parameters.parameter_set import Parts
from ..matrices import invert
from ..problem import Problem
from .population import Axes, Density, Population
from .quadrature import relative_density

__all__ = ["CutGaussian", "Mixture", "WideGaussian", "add_densities", "fit_mixture"]

# The least width of a Gaussian, over the spread of x. At zero, one point's density is infinite.
_NARROWEST = 0.02
# Of several Gaussians, none is narrower than this share of the narrowest in the measured x.
_LEAST_SHARE = 0.3
# The largest log odds of one Gaussian against the first.
_MAX_LOG_ODDS = 7.0
# Expectation-maximisation stops at this gain in -2 ln L a step, since the whole fit follows.
_EM_STEPS, _EM_GAIN = 60, 0.05
# The sampler's prior falls off below this share of the measured inputs' spread.
_SHRUNK = 0.7
# The ends of the panels that resolve a Gaussian, in its widths.
_PANELS = np.array([-7.0, -4.0, -2.0, 0.0, 2.0, 4.0, 7.0])


def add_densities(exponents: Sequence[Array]) -> Array:
    """Add densities that are given as -2 ln."""
    if len(exponents) == 1:
        return exponents[0]
    least = reduce(np.minimum, exponents)
    return least - 2 * np.log(sum(relative_density(least - exponent) for exponent in exponents))


class Mixture(Population):
    """Gaussians whose means may all follow the exact inputs, by one linear ``trend``.

    The coordinates are the means, the diagonals of the covariances' Cholesky factors, the rest of
    those factors, the log odds of each Gaussian but the first, and the trend.
    """

    def __init__(
        self,
        problem: Problem,
        axes: Axes,
        means: Array,
        covariances: Array,
        fractions: Array,
        trend: Array | None,
    ) -> None:
        count, size = means.shape
        self._below, self._has_trend = np.tril_indices(size, -1), trend is not None
        self._sizes = np.cumsum(
            [count * size, count * size, count * len(self._below[0]), count - 1]
        )
        self._first = means, covariances, fractions, np.zeros(0) if trend is None else trend
        start, fitted = self._pack(*self._first), len(problem.guess)
        self._power = 0 if isinstance(problem.start.relation, Plane) else fitted * (fitted - 1) // 2
        # Keeping each Gaussian near the data makes its posterior proper, even if it is empty.
        far = np.abs(axes.standard(problem.points.typical.coords, axes.latent)).max() + 1
        counts = np.diff([0, *self._sizes, len(start)])
        # A Gaussian far narrower than the blur on it is as good as a spike, and costs many nodes.
        errors = (
            np.median(problem.points.variance[axes.latent], axis=1) / axes.spread[axes.latent] ** 2
        )
        blurred = np.sqrt((covariances.diagonal(0, 1, 2) + errors).min())
        narrowest = max(_NARROWEST, _LEAST_SHARE * blurred * (count > 1 and size == 1))
        lower = np.repeat([-far, narrowest, -2 * far, -_MAX_LOG_ODDS, -np.inf], counts)
        upper = np.repeat([far, 2 * far, 2 * far, _MAX_LOG_ODDS, np.inf], counts)
        super().__init__(problem, axes, start, lower, upper, count)

    @property
    def description(self) -> str:
        kind = "one Gaussian" if self.count == 1 else f"a mixture of {self.count} Gaussians"
        return kind + ", with a trend in the exact inputs" * self._has_trend

    def _pack(self, means: Array, covariances: Array, fractions: Array, trend: Array) -> Array:
        roots = np.linalg.cholesky(covariances)
        parts = (
            means,
            roots.diagonal(0, 1, 2),
            roots[:, *self._below],
            np.log(fractions[1:] / fractions[0]),
            trend,
        )
        return np.concatenate([part.ravel() for part in parts])

    def _unpack(self, coordinates: Array) -> tuple[Array, Array, Array]:
        """Return the (K, G, latent, 1 + exact) means, Cholesky factors and log fractions."""
        means, widths, shears, odds, trend = np.split(coordinates, self._sizes, axis=1)
        shape = len(coordinates), self.count, len(self.axes.latent)
        lines, roots = np.zeros((*shape, 1 + len(self.axes.exact))), np.zeros((*shape, shape[2]))
        lines[..., 0] = means.reshape(shape)
        roots[..., range(shape[2]), range(shape[2])] = widths.reshape(shape)
        roots[..., *self._below] = shears.reshape(*shape[:2], -1)
        if self._has_trend:
            lines[..., 1:] = trend.reshape(shape[0], 1, shape[2], -1)
        odds = np.concatenate([np.zeros((len(odds), 1)), odds], axis=1)
        return lines, roots, odds - np.log(np.exp(odds).sum(axis=1, keepdims=True))

    def gaussians(self, coordinates: Array) -> tuple[Array, Array, Array]:
        """Return the means, covariances and log fractions, on the rescaled axes."""
        lines, roots, fractions = self._unpack(coordinates)
        spread = self.axes.spread[self.axes.latent, None]
        lines, roots = lines * spread, roots * spread
        lines[..., 0] += self.axes.centre[self.axes.latent]
        return lines, roots @ roots.swapaxes(2, 3), fractions

    def parts(self, coordinates: Array) -> tuple[Array, Array, Array]:
        lines, roots, fractions = self._unpack(coordinates)
        return lines[..., 0], np.linalg.norm(roots, axis=3), np.exp(fractions)

    def deconvolved(self, slop: Array) -> Array:
        means, covariances, *rest = self._first
        noise = (slop / self.axes.spread**2)[self.axes.latent]
        # The widths shrink, by at most a half, and the correlations stay.
        shrink = np.sqrt(np.maximum(1 - noise / covariances.diagonal(0, 1, 2), 0.25))
        start = self._pack(means, covariances * shrink[:, None] * shrink[:, :, None], *rest)
        return np.clip(start, *self.table[1:3])

    def log_default_prior(self, parts: Parts) -> Any:
        """Flat in the fractions. Keeping the Gaussians in order stops them from trading names."""
        if self.count == 1:
            # Over a population that shrinks to a point, a curve's flat priors would have a volume
            # that grows as this power, and with few points would swallow the posterior.
            widths = self.parts(parts["population"])[1][:, 0]
            return self._power * np.log(np.minimum(widths / _SHRUNK, 1.0)).sum(axis=1)
        lines, _, fractions = self._unpack(parts["population"])
        ordered = (np.diff(lines[:, :, 0, 0], axis=1) >= 0).all(axis=1) | (lines.shape[2] > 1)
        return np.where(ordered, fractions.sum(axis=1), -np.inf)

    def breaks(self, coordinates: Array) -> Array:
        lines, covariances, _ = self.gaussians(coordinates)
        return (lines[..., 0, :1] + np.sqrt(covariances[..., 0]) * _PANELS).reshape(len(lines), -1)

    def sorted(self, coordinates: Array) -> Array:
        """Return one vector with its Gaussians in the order of their means."""
        lines, roots, fractions = (part[0] for part in self._unpack(coordinates[None]))
        order, trend = np.argsort(lines[:, 0, 0]), coordinates[self._sizes[-1] :]
        covariances = (roots @ roots.swapaxes(1, 2))[order]
        packed = self._pack(lines[order, :, 0], covariances, np.exp(fractions[order]), trend)
        return np.clip(packed, *self.table[1:3])

    def _features(self, inputs: Sequence[Array]) -> list[Any]:
        """Return the products of the standardised inputs in which each exponent is linear."""
        axes = self.axes
        base: list[Any] = [1.0, *axes.standard(inputs, axes.exact * self._has_trend + axes.latent)]
        return base + [a * b for i, a in enumerate(base[1:], 1) for b in base[i:]]

    def _natural(self, coordinates: Array) -> Array:
        """Return each Gaussian's (K, G, features) coefficients."""
        lines, roots, fractions = self._unpack(coordinates)
        whiten = 1 / roots if roots.shape[2] == 1 else np.linalg.inv(roots)
        rows = np.concatenate(
            [-whiten @ lines[..., : None if self._has_trend else 1], whiten], axis=3
        )
        form = rows.swapaxes(2, 3) @ rows
        widths = np.abs(roots.diagonal(0, 2, 3)) * self.axes.spread[self.axes.latent]
        form[..., 0, 0] += 2 * (np.log(widths).sum(axis=2) - fractions)
        size = form.shape[2]
        return (form * (2 - np.eye(size)))[..., np.tri(size, dtype=bool).T]

    def density(self, coordinates: Array) -> Density:
        natural = self._natural(coordinates).transpose(1, 2, 0)
        lines, covariances, fractions = self.gaussians(coordinates)

        def exponent(vectors: Array, inputs: Sequence[Array]) -> Array:
            features = self._features(inputs)[1:]
            own = natural if natural.shape[2] == 1 else natural.take(vectors, axis=2)
            return add_densities(
                [sum(map(np.multiply, part[1:], features), part[0]) for part in own]
            )

        shares = np.exp(fractions)[:, :, None, None]
        mean = (shares * lines).sum(axis=1)
        offsets = (lines - mean[:, None])[..., :1]
        covariance = (shares * (covariances + offsets * offsets.swapaxes(2, 3))).sum(axis=1)
        narrowest = np.sqrt(covariances.diagonal(0, 2, 3).min(axis=(1, 2)))
        return Density(exponent, mean, covariance, narrowest)

    def derivatives(
        self, coordinates: Array, inputs: Sequence[Array], weights: Array
    ) -> tuple[Array, Array]:
        natural, first, second = differentiate(
            lambda moved: self._natural(np.concatenate(moved, axis=1)[:, :, 0]),
            coordinates[:, None, None],
            STEP * self._step_scales(coordinates),
        )
        features = np.array(np.broadcast_arrays(*self._features(inputs)))
        if self.count == 1:
            return first[:, 0] @ features, second[:, :, 0] @ (features @ weights)
        exponents = natural @ features
        shares = relative_density(exponents.min(axis=0) - exponents)
        shares /= shares.sum(axis=0)
        parts = shares[:, None] * features
        gradient = first.reshape(self.size, -1) @ parts.reshape(-1, len(weights))
        moments = (parts * weights) @ features.T
        hessian = np.einsum("abgf,gf->ab", second, moments[:, 0])
        # The log of a sum bends less than its terms do, by the variance of their gradients.
        within = (first.swapaxes(0, 1) @ moments @ first.transpose(1, 2, 0)).sum(axis=0)
        return gradient, hessian - 0.5 * (within - (gradient * weights) @ gradient.T)

    def _step_scales(self, coordinates: Array) -> Array:
        return np.full(self.size, min(coordinates[self._sizes[0] : self._sizes[1]].min(), 1.0))


class WideGaussian(Mixture):
    """One Gaussian, of which the sample may hold only a part.

    Its coordinates are mean / variance and 1 / variance, in which the fit stays simple even where
    the sample is a far tail of its parent.
    """

    def __init__(self, problem: Problem, axes: Axes, start: Array) -> None:
        self._has_trend, self._power = False, 0
        Population.__init__(self, problem, axes, start, *self.BOUNDS, 1)

    # The parent is at most seven times wider than the sample.
    BOUNDS = np.array([-10.0, 0.02]), np.array([10.0, 100.0])

    def _unpack(self, coordinates: Array) -> tuple[Array, Array, Array]:
        lines = np.zeros((len(coordinates), 1, 1, 1 + len(self.axes.exact)))
        lines[:, 0, 0, 0] = coordinates[:, 0] / coordinates[:, 1]
        return lines, coordinates[:, 1, None, None, None] ** -0.5, 0 * coordinates[:, :1]

    def deconvolved(self, slop: Array) -> Array:
        return self.table[0]

    def _step_scales(self, coordinates: Array) -> Array:
        return np.array([np.sqrt(coordinates[1]), coordinates[1]])


class CutGaussian(WideGaussian):
    """One Gaussian, of which only the objects measured within the data's range were kept."""

    is_cut = True
    description = "one Gaussian, cut on the measured x"

    @staticmethod
    def log_chance(tilt: Array, precision: Array, noise: Any, ends: Any) -> Array:
        """Return ln of the chance that a standardised measurement lies between the ``ends``."""
        low, high = ((end - tilt / precision) / np.sqrt(1 / precision + noise) for end in ends)
        # Taken in the lower tail, where the probabilities keep their digits.
        near = special.log_ndtr(np.minimum(high, -low))
        far = special.log_ndtr(np.minimum(low, -high))
        return near + np.log1p(-np.exp(far - near))


def fit_mixture(values: Array, errors: Array, count: int) -> tuple[float, Array, Array, Array]:
    """Fit Gaussians to (d, N) values with these variances (Bovy, Hogg & Roweis 2011).

    Returns -2 ln L, without its constant, and the means, covariances and fractions.
    """
    size, identity = len(values), np.eye(len(values))[:, :, None]
    spread = np.atleast_2d(np.cov(values)) + _NARROWEST**2 * identity[..., 0]
    # Each starts as a slice of the data, across the direction in which they are least Gaussian.
    along = np.argsort(values[np.abs((values**4).mean(axis=1) - 3).argmax()])
    means = np.array([values[:, rows].mean(axis=1) for rows in np.array_split(along, count)]).T
    covariances = spread[:, :, None].repeat(count, axis=2) / count ** (2 / size)
    fractions = np.full(count, 1 / count)
    noise, previous = identity[..., None] * errors[:, None, None], np.inf
    for _ in range(_EM_STEPS):
        precision, logs = invert(covariances[..., None] + noise)
        offsets = values[:, None] - means[..., None]
        pulls = (precision * offsets).sum(axis=1)
        exponents = (pulls * offsets).sum(axis=0) + logs - 2 * np.log(fractions)[:, None]
        totals = add_densities(list(exponents))
        if previous - (deviance := float(totals.sum())) < _EM_GAIN:
            break
        shares, previous = relative_density(totals - exponents), deviance
        mass = shares.sum(axis=1) + 1e-9
        pull = (pulls * shares).sum(axis=2) / mass
        excess = ((pulls * pulls[:, None] - precision) * shares).sum(axis=3) / mass - pull * pull[
            :, None
        ]
        means = means + (covariances * pull).sum(axis=1)
        covariances = covariances + np.einsum("ijg,jkg,klg->ilg", covariances, excess, covariances)
        if size == 1:
            covariances = np.maximum(covariances, (2 * _NARROWEST) ** 2)
        else:
            # Any asymmetry from rounding would double at each step.
            covariances = (covariances + covariances.swapaxes(0, 1)) / 2 + _NARROWEST**2 * identity
        fractions = mass / mass.sum()
    order = np.argsort(means[0])
    return deviance, means.T[order], covariances.transpose(2, 0, 1)[order], fractions[order]
