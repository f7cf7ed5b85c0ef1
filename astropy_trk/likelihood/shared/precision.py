"""The linear algebra of the unknown numbers: a block for each label, and a dense border.

With A their loadings and W the rows' information on their own shifts, the numbers' precision is
M = 1 + A'WA. Arrays of rows have a first axis over the directions in which a row can be shifted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse, special

from ..._typing import Array
from ..matrices import invert

__all__ = ["Loadings", "Precision", "whiten"]

# A border wider than this is factorised a vector at a time, and no more often than need be.
_WIDE = 40


@dataclass(frozen=True)
class Loadings:
    # (a, k, N or 1) unit vectors.
    directions: Array
    # (a, N, b): each row's shift by each of its own label's numbers.
    local: Array
    label: Array | None
    # (a, N, r): its shift by each of the other numbers.
    border: Array

    @property
    def n_local(self) -> int:
        return self.blocks.shape[1]

    @property
    def size(self) -> int:
        return self.n_local + self.border.shape[2]

    @cached_property
    def members(self) -> Any:
        """The sparse (labels, N) matrix that sums over each label's rows."""
        assert self.label is not None
        return sparse.csr_array(
            (np.ones(len(self.label)), (self.label, np.arange(len(self.label))))
        )

    @cached_property
    def blocks(self) -> Any:
        """The sparse (a N, labels x b) loadings of the labels' numbers."""
        count, size = self.local[..., :1].size or self.border[..., 0].size, self.local.shape[2]
        if self.label is None:
            return sparse.csr_array((count, 0))
        columns = np.broadcast_to(self.label[:, None] * size + np.arange(size), self.local.shape)
        return sparse.csr_array(
            (self.local.ravel(), (np.arange(count).repeat(size), columns.ravel()))
        )

    @property
    def flat_border(self) -> Array:
        return self.border.reshape(self.blocks.shape[0], -1)

    def along(self, numbers: Array) -> Array:
        """Return the (a, K, N) shifts, along the directions, that (K, size) numbers make."""
        flat = numbers[:, self.n_local :] @ self.flat_border.T
        if self.n_local:
            flat += (self.blocks @ numbers[:, : self.n_local].T).T
        return flat.reshape(len(numbers), len(self.directions), -1).swapaxes(0, 1)

    def on_axes(self, along: Array) -> Array:
        """Turn (a, ..., N) shifts along the directions into (k, ..., N) ones."""
        return np.einsum("akn,a...n->k...n", self.directions, along)

    def collect(self, rows: Any) -> Array:
        """Return A'X, for an (a N, m) matrix X that may be sparse."""
        border = (rows.T @ self.flat_border).T
        if not self.n_local:
            return border
        local = self.blocks.T @ rows
        return np.concatenate([local.toarray() if sparse.issparse(local) else local, border])

    def gradient(self, rows: Array) -> Array:
        """Turn (a, K, N) derivatives by the rows' shifts into (K, size) ones by the numbers."""
        return self.collect(rows.swapaxes(1, 2).reshape(-1, rows.shape[1])).T


class Precision:
    """M for K vectors, given their (a, a, K, N) W. ``log_det`` is NaN unless it is positive."""

    def __init__(self, loadings: Loadings, weights: Array, prior: Array | None = None) -> None:
        """``prior`` is the diagonal that stands for the 1."""
        self._loadings, self._weights, self._prior = loadings, weights, prior
        diagonals = np.split(np.ones(loadings.size) if prior is None else prior, [loadings.n_local])
        count, (size, width) = weights.shape[2], (loadings.local.shape[2], loadings.border.shape[2])
        self.log_det, border = np.zeros(count), loadings.flat_border
        weighted = np.einsum("ijkn,jnr->kinr", weights, loadings.border)
        if count == len(weights) == 1 and weights.min() >= 0:
            # The product of a matrix with itself takes half the work.
            root = border * np.sqrt(weights.reshape(-1, 1))
            corner = (root.T @ root)[None]
        else:
            corner = border.T @ weighted.reshape(count, len(border), width)
        corner[:, range(width), range(width)] += diagonals[1]
        if size:
            own = np.einsum("ijkn,jnb->kinb", weights, loadings.local)
            blocks, self._links = (
                self._by_label(np.einsum("ina,kinb->nkab", loadings.local, right))
                for right in (own, weighted)
            )
            # (K, labels, b, b): the precision of each label's numbers, given the border.
            self.blocks = blocks + np.eye(size) * diagonals[0].reshape(-1, size, 1)
            inverse, logs = invert(self.blocks.transpose(2, 3, 0, 1))
            self._inverse = inverse.transpose(2, 3, 0, 1)
            self.log_det += logs.sum(axis=1)
            # How each label's numbers give way to the border's.
            self._follow = (self._inverse @ self._links).reshape(count, loadings.n_local, width)
            corner -= self._links.reshape(self._follow.shape).swapaxes(1, 2) @ self._follow
        self._corner = corner
        if width > _WIDE:
            for number, matrix in enumerate(corner):
                failed = linalg.lapack.dpotrf(matrix.T, overwrite_a=True, clean=False)[1]
                self.log_det[number] += np.nan if failed else 2 * np.log(matrix.diagonal()).sum()
        elif width:
            inverse, logs = invert(corner.transpose(1, 2, 0))
            self._corner = inverse.transpose(2, 0, 1)
            self.log_det += logs

    def _by_label(self, rows: Array) -> Array:
        members = self._loadings.members
        sums = members @ rows.reshape(len(rows), rows[0].size)
        return np.asarray(sums).reshape(members.shape[0], *rows.shape[1:]).swapaxes(0, 1)

    def _solve_corner(self, right: Array) -> Array:
        if self._corner.shape[1] <= _WIDE:
            return self._corner @ right
        pairs = zip(self._corner, right)
        return np.array([linalg.cho_solve((m.T, False), v, check_finite=False) for m, v in pairs])

    def solve(self, right: Array) -> Array:
        """Return the inverse of M times (K, size, m) matrices."""
        local, border = np.split(right, [self._loadings.n_local], axis=1)
        if not self._loadings.n_local:
            return self._solve_corner(border)
        border = self._solve_corner(border - self._follow.swapaxes(1, 2) @ local)
        own = self._inverse @ local.reshape(*self._inverse.shape[:3], -1)
        return np.concatenate([own.reshape(local.shape) - self._follow @ border, border], axis=1)

    def variances(self) -> Array:
        """Return the diagonal of the first vector's inverse."""
        split, width = self._loadings.n_local, self._corner.shape[1]
        corner = self._solve_corner(np.eye(width)[None])[0]
        if not split:
            return corner.diagonal()
        local = self._inverse[0].diagonal(0, 1, 2).ravel()
        local = local + ((self._follow[0] @ corner) * self._follow[0]).sum(axis=1)
        return np.concatenate([local, corner.diagonal()])

    def nearby_log_det(self) -> Callable[[Array], Array]:
        """Return ln det M as a function of W, good to second order about the first vector's."""
        loadings = self._loadings
        if loadings.border.shape[2] <= _WIDE or loadings.n_local:
            return lambda weights: Precision(loadings, weights, self._prior).log_det
        root = linalg.solve_triangular(
            self._corner[0], loadings.flat_border.T, lower=True, check_finite=False
        )
        size = len(loadings.directions)
        spread = (root.T @ root).reshape(size, -1, size, loadings.border.shape[1]).swapaxes(1, 2)

        def expansion(weights: Array) -> Array:
            change = weights - self._weights[:, :, :1]
            total = np.einsum("ijnn,ijkn->k", spread, change)
            for i, j, k, m in np.ndindex((size,) * 4):
                both = spread[j, k] * spread[i, m]
                total -= 0.5 * ((change[i, j] @ both) * change[k, m]).sum(axis=1)
            return self.log_det[0] + total

        return expansion


def whiten(loadings: Loadings, lever: Array, pulls: Array) -> Array:
    """Return (1 + BB')^(-1/2) z, where B is the (a, N) ``lever`` times the loadings.

    That inverse root is an integral over inverses, on the nodes of Hale, Higham & Trefethen (2008).
    """
    parts = (np.einsum("an,anr->nr", lever, own) for own in (loadings.local, loadings.border))
    largest = 2 + sum(np.square(part).sum() for part in parts)
    count, modulus = int(np.log(largest)) + 4, 1 - 1 / min(largest, 1e15)
    step = special.ellipk(modulus) / count
    sine, cosine, delta, _ = special.ellipj((np.arange(count) + 0.5) * step, modulus)
    total = np.zeros(len(pulls))
    for shrink, weight in zip(cosine**2, 2 / np.pi * step * delta):
        precision = Precision(loadings, (shrink * lever * lever[:, None])[:, :, None])
        numbers = precision.solve(loadings.gradient((shrink * lever * pulls)[:, None])[..., None])
        total += weight * (pulls - (lever * loadings.along(numbers[..., 0])[:, 0]).sum(axis=0))
    return total
