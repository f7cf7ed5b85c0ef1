"""A likelihood in which each row is independent of the others, evaluated a block at a time."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._typing import Array
from ..data.points import Points
from .base import Likelihood

__all__ = ["BLOCK", "RowLikelihood"]

# Entries in each temporary array, so that a block's working set stays in the cache.
BLOCK = 16_000


@dataclass(frozen=True)
class RowLikelihood(Likelihood):
    @abstractmethod
    def _terms(self, params: Array, coefficients: Array, points: Points) -> Array:
        """Return the (K, N) terms of some rows, given the relation's coefficients."""

    def terms(self, params: Array, shifts: Array | None = None) -> Array:
        coefficients, terms = self.coefficients(params), np.empty((len(params), len(self.points)))
        end = 0
        for rows, points in self._blocks(len(params), 1):
            end += len(points) * (rows.start == 0)
            span = slice(end - len(points), end)
            if shifts is not None:
                points = points.shifted(shifts[:, rows, span])
            terms[rows, span] = self._terms(params[rows], coefficients[:, rows], points)
        return terms

    def deviance(self, params: Array) -> Array:
        coefficients, total = self.coefficients(params), np.zeros(len(params))
        for rows, points in self._blocks(len(params), 1):
            total[rows] += points.total(self._terms(params[rows], coefficients[:, rows], points))
        total[~np.isfinite(total)] = np.inf
        return total

    @property
    def _entries_per_row(self) -> int:
        """How many numbers one row of one vector needs, in the largest temporary array."""
        return 1

    @cached_property
    def _chunks(self) -> list[Points]:
        return self._pieces(self.points, self._entries_per_row)

    def _pieces(self, points: Points, entries: int) -> list[Points]:
        """Split the rows so that a few vectors' worth of each piece makes a block."""
        count = min(-(-len(points) * max(entries, 4) // BLOCK), len(points))
        if count == 1 or not self.relation.is_pointwise:
            return [points]
        edges = np.linspace(0, len(points), count + 1).astype(int)
        return [points.take(slice(*ends)) for ends in zip(edges[:-1], edges[1:])]

    def _blocks(self, count: int, depth: int) -> Iterator[tuple[slice, Points]]:
        """Yield slices of ``count`` vectors with chunks of rows, for ``depth`` numbers an entry."""
        step = max(BLOCK // (len(self._chunks[0]) * self._entries_per_row * depth), 1)
        for points in self._chunks:
            for start in range(0, count, step):
                yield slice(start, start + step), points
