"""Shared errors as shifts of the rows by independent unit Gaussian numbers."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import linalg, sparse

from ..._typing import Array
from ...data.points import Points
from ...modeling.start import Start
from ..problem import Problem
from .clumps import Clumps, find_clumps
from .precision import Loadings
from .stretch import at_curve, stretches

if TYPE_CHECKING:
    from ...data.shared import SharedErrors, Source

__all__ = ["Sharing"]

# A matrix keeps this share of its least eigenvalue as each row's own error.
_OWN_SHARE = 0.999
# Beyond this size, the fastest way to eigenvectors takes too much memory.
_ROOMY = 3000


def _eigen(matrix: Array) -> tuple[Array, Array]:
    """Return a symmetric matrix's eigenvalues and eigenvectors, and destroy it."""
    driver = "evd" if len(matrix) <= _ROOMY else "evr"
    return linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, driver=driver)  # type: ignore[no-any-return]


class Sharing:
    """A fit's shared errors, on the rescaled axes. What is factorised is kept for refits."""

    def __init__(self, errors: "SharedErrors", start: Start) -> None:
        self.errors = errors = replace(
            errors, sources=tuple(at_curve(s, start) for s in errors.sources)
        )
        self._unit, self._points = start.scaling.unit, start.points
        self._local = [s for s, is_local in zip(errors.sources, errors.is_local) if is_local]
        self._border = [s for s, is_local in zip(errors.sources, errors.is_local) if not is_local]
        self._label = next((s.labels.index for s in self._local if s.labels), None)

    @property
    def is_global(self) -> bool:
        """Whether each number shifts the whole table, and there are only a few."""
        return not self.errors.matrices and all(s.count == 1 for s in self.errors.sources)

    @property
    def is_uniform(self) -> bool:
        """Whether each also shifts every row by the same amount."""
        return self.is_global and not any(
            np.ptp(s.shifts, axis=1).any() for s in self.errors.sources
        )

    @cached_property
    def input_jacobian(self) -> Array:
        """Return a and b, such that a number z that stretches the inputs costs 2 a z + b z**2.

        That is -2 ln of the Jacobian. Without it, squeezing the inputs would make them likelier.
        """
        found, coords = np.zeros((2, self.loadings.size)), self._points.coords
        for source, places in self.places:
            for shifts, values in zip(self._scaled(source)[:-1], coords):
                gains = stretches(shifts, values, source.index)
                found[:, places] += [np.bincount(source.index, gains**n) for n in (1, 2)]
        return found

    @cached_property
    def places(self) -> list[tuple["Source", Array]]:
        """Each source, with the places of its numbers among all of them."""
        found, slot, end = [], 0, sum(source.count for source in self._local)
        for source, is_local in zip(self.errors.sources, self.errors.is_local):
            numbers = np.arange(source.count)
            found.append((source, slot + len(self._local) * numbers if is_local else end + numbers))
            slot, end = (slot + 1, end) if is_local else (slot, end + source.count)
        return found

    @cached_property
    def loadings(self) -> Loadings:
        axes, count = self.errors.axes or [len(self._unit) - 1], len(self._points)
        directions = np.eye(len(self._unit))[axes, :, None]
        if len(self.errors.sources) == 1 and not self.errors.matrices and len(axes) > 1:
            # One source moves each row along one line, whatever axes that crosses.
            shifts = self._scaled(self.errors.sources[0])
            lengths = np.linalg.norm(shifts, axis=0)
            directions = np.where(lengths > 0, shifts / lengths, directions[-1])[None]

        def along(source: "Source") -> Array:
            return (directions * self._scaled(source)).sum(axis=1)

        border = [np.zeros((len(directions), count, 0))]
        for source in self._border:
            chosen = source.index[:, None] == np.arange(source.count)
            border.append(along(source)[..., None] * chosen)
        for axis, (_, factor) in self._factors.items():
            border.append((np.array(axes) == axis)[:, None, None] * factor)
        local = np.zeros((len(directions), count, len(self._local)))
        for slot, source in enumerate(self._local):
            local[..., slot] = along(source)
        return Loadings(directions, local, self._label, np.concatenate(border, axis=2))

    def independent(self, points: Points) -> Points:
        """Return the points with only the errors that are each row's own."""
        variance = points.variance.copy()
        for axis, (shared, _) in self._factors.items():
            variance[axis] = np.maximum(variance[axis] - shared, 0.0)
        return replace(points, variance=variance)

    def clumps(self, problem: Problem) -> Clumps | None:
        axes = np.flatnonzero((problem.uncertain | problem.shifted)[:-1])
        if self.is_global or not len(axes):
            return None
        return find_clumps(self.loadings, problem.start, problem.independent.points, axes)

    @cached_property
    def output_loadings(self) -> Any:
        """The sparse (N, numbers) shifts of the output by the sources."""
        count = len(self._points)
        matrix = sparse.lil_array((count, sum(len(places) for _, places in self.places)))
        for source, places in self.places:
            matrix[np.arange(count), places[source.index]] = self._scaled(source)[-1]
        return matrix.tocsr()

    @cached_property
    def rotation(self) -> tuple[Array, Array, Array]:
        """Return v, U and w, such that the output's covariance is w U (v + slop) U' w."""
        points, loadings = self._points, self.output_loadings
        widths = (
            np.ones(len(points)) if points.slop_factor is None else np.sqrt(points.slop_factor[-1])
        )
        matrix = self.errors.matrices[len(self._unit) - 1] / self._unit[-1] ** 2
        np.fill_diagonal(matrix, points.variance[-1])
        if loadings.shape[1]:
            matrix += loadings @ loadings.T.toarray()
        if points.slop_factor is not None:
            matrix /= np.multiply.outer(widths, widths)
        return *_eigen(matrix), widths

    @cached_property
    def _factors(self) -> dict[int, tuple[Array, Array]]:
        """Split each matrix into a diagonal and A A'. Returns the diagonal of A A', and A."""
        found = {}
        for axis, matrix in self.errors.matrices.items():
            widths = np.sqrt(matrix.diagonal())
            scale = np.where(widths > 0, widths, 1.0)
            values, vectors = _eigen(matrix / scale / scale[:, None])
            values -= _OWN_SHARE * values[0] if values[0] > 0 else values[0]
            kept = values > 1e-12 * values[-1]
            factor = vectors[:, kept] * np.sqrt(values[kept]) * (widths / self._unit[axis])[:, None]
            found[axis] = np.einsum("nr,nr->n", factor, factor), factor
        return found

    def _scaled(self, source: "Source") -> Array:
        return source.shifts / self._unit[:, None]
