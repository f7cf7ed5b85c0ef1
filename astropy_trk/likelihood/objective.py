"""The one object that every engine takes: a batch of parameter vectors to their -2 ln L."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._typing import Array
from ..data.points import Points
from .ellipse import Contact, Ellipse, Projection
from .layout import Layout
from .population import population_terms
from .residuals import residual_pulls, residual_terms
from .statistics import Statistic
from .surfaces import Curved, Flat, Surface

__all__ = ["Objective"]

# Entries in each temporary array, so that a block's working set stays in the cache.
_BLOCK = 16_000
# glibc hands memory back after each block, and faults it in again, unless it has seen a large
# array freed. That doubles the time on curves. These pages are never touched.
np.empty(3_000_000)


@dataclass(frozen=True)
class Objective:
    """-2 ln(likelihood * prior), in the centred and rescaled coordinates of ``points``."""

    points: Points
    surface: Surface
    statistic: Statistic
    layout: Layout
    # Axes that have error bars or may have slop. The others are exact.
    uncertain: Array
    lower: Array
    upper: Array
    # A large move in each parameter, and the fraction of the output's spread left as residual.
    reach: Array
    misfit: float
    log_prior: Callable[[Array], Array] | None = None

    def __call__(self, params: Array) -> Array:
        """Evaluate (K, n) vectors, or (G, S, n) groups of close neighbours.

        Neighbours keep the tangent branches of their group's first vector, so their differences
        are smooth. Where the likelihood is undefined the value is +inf.
        """
        group = params.shape[1] if params.ndim == 3 else 1
        vectors = params.reshape(-1, params.shape[-1])
        values = self.surface.expand(vectors[:, self.layout.curve])
        total = np.zeros(len(vectors))
        if self._summary is not None:
            total += self.sum_of_squares(values)
        else:
            for rows, points in self._blocks(len(vectors), group):
                total[rows] += points.total(
                    self._terms(vectors[rows], values[:, rows], points, group)
                )
        if self.log_prior is not None:
            total -= 2 * self.log_prior(vectors)
        total[~np.isfinite(total)] = np.inf
        return total.reshape(params.shape[:-1])

    def without_prior(self) -> "Objective":
        return self if self.log_prior is None else replace(self, log_prior=None)

    @property
    def slides_on_curve(self) -> bool:
        """Whether each point's place on the curve has to be searched for."""
        return isinstance(self.surface, Curved) and bool(self.uncertain[:-1].any())

    @property
    def has_jumps(self) -> bool:
        """Whether points can switch tangents, which makes the likelihood jump."""
        return self.slides_on_curve and not self.statistic.integrates

    @property
    def cost(self) -> int:
        """Roughly the work of one evaluation, in points on a line."""
        return 1 if self.is_quadratic else len(self.points) * (30 if self.slides_on_curve else 1)

    @cached_property
    def sizes(self) -> Array:
        """The move in each parameter that changes a typical point's term by about one."""
        sizes = self.reach.copy()
        sizes[self.layout.curve] *= self.misfit
        sizes[self.layout.slop] *= self.misfit**2
        return sizes

    def geometry(self, params: Array) -> tuple[Contact, Projection]:
        """Return every point's tangent and projected ellipse, for a few (K, n) vectors."""
        values = self.surface.expand(params[:, self.layout.curve])
        contact = self._touch_all(params, values)
        return contact, self.ellipse(params, self.points).project(contact.slopes)

    def pulls(self, params: Array) -> Array:
        """Return each residual about its expected value, in standard deviations."""
        contact, projection = self.geometry(params)
        return residual_pulls(contact.residual, projection, params, self.layout, self.points)

    def slop_variances(self, params: Array) -> Array:
        """Return the (K, axes) variances of the slop."""
        variances = params[:, self.layout.slop]
        if self.statistic.scatter == "normal":
            return variances[:, -1:] * np.exp(-2 * params[:, self.layout.scale])
        return variances

    def ellipse(self, params: Array, points: Points) -> Ellipse:
        """Return the points' covariances, with the slop added."""
        slops = self.slop_variances(params).T[:, :, None]
        variances: list[Any] = []
        for axis, (errors, slop) in enumerate(zip(points.variance, slops)):
            if not slop.any():
                variances.append(errors if self.uncertain[axis] or axis == len(slops) - 1 else None)
            elif points.slop_factor is None:
                variances.append(errors + slop)
            else:
                variances.append(errors + slop * points.slop_factor[axis])
        scales = np.exp(2 * params[:, self.layout.scale]).T[:, :, None]
        return Ellipse(variances, points.cross, list(scales))

    @property
    def is_quadratic(self) -> bool:
        """Whether this is plain least squares on a flat surface, which `sum_of_squares` gives."""
        return self._summary is not None

    def sum_of_squares(self, coefficients: Any) -> Array:
        """Return chi-squared from a flat surface's coefficients, whatever the number of points."""
        assert self._summary is not None
        triangle, size = self._summary, len(coefficients)
        total = triangle[-1, -1] ** 2
        for row in reversed(range(size)):
            part = -triangle[row, -1]
            for column in reversed(range(row, size)):
                part = part + triangle[row, column] * coefficients[column]
            total = total + part * part
        return total

    @cached_property
    def _summary(self) -> Array | None:
        """The R of the weighted data's QR decomposition, where that holds all they have to say."""
        points = self.points
        plain = points.limit is None and points.shift is None and not self.layout.has_tails
        plain = plain and self.statistic.term is None and not self.uncertain[:-1].any()
        if not (plain and isinstance(self.surface, Flat)) or self.upper[self.layout.slop].any():
            return None
        weights = np.sqrt((1.0 if points.weights is None else points.weights) / points.variance[-1])
        triangle = np.linalg.qr(np.vstack([weights, points.coords * weights]).T, mode="r")
        return np.vstack(
            [triangle, np.zeros((points.n_axes + 1 - len(triangle), points.n_axes + 1))]
        )

    @cached_property
    def _chunks(self) -> list[Points]:
        curved = isinstance(self.surface, Curved)
        if isinstance(self.surface, Curved) and not self.surface.pointwise:
            return [self.points]
        count = -(-len(self.points) // (2000 if curved and self.uncertain[:-1].any() else 4000))
        edges = np.linspace(0, len(self.points), count + 1).astype(int)
        return [self.points.take(slice(*ends)) for ends in zip(edges[:-1], edges[1:])]

    def _blocks(self, count: int, group: int) -> Iterator[tuple[slice, Points]]:
        together = group if self.has_jumps else 1
        # The search for tangents also holds a grid along each curve.
        width = max(len(self._chunks[0]), 100 if self.has_jumps and group == 1 else 1)
        rows = together * max(_BLOCK // (width * together), 1)
        for points in self._chunks:
            for start in range(0, count, rows):
                yield slice(start, start + rows), points

    def _touch_all(self, params: Array, values: Array) -> Contact:
        chunks = [self.points] if isinstance(self.surface, Flat) else self._chunks
        parts = [
            self.surface.touch(values, points, self.ellipse(params, points), self.statistic, 1)
            for points in chunks
        ]
        if len(parts) == 1:
            return parts[0]
        fields = [np.broadcast_arrays(part.residual, *part.slopes) for part in parts]
        residual, *slopes = np.concatenate(fields, axis=-1)
        return Contact(residual, slopes)

    def _terms(self, params: Array, values: Array, points: Points, group: int) -> Array:
        """Return each point's -2 ln L."""
        ellipse = self.ellipse(params, points)
        if self.statistic.integrates:
            mixture = params[:, self.layout.mixture]
            return population_terms(self.surface, values, mixture, points, ellipse)

        residual, slopes = self.surface.touch(values, points, ellipse, self.statistic, group)
        projection = ellipse.project(slopes)
        return residual_terms(residual, projection, params, self.layout, points, self.statistic)
