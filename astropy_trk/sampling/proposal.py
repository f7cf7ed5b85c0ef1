"""A mixture of Student's t distributions, from which the sampler proposes its moves."""

from typing import Any

import numpy as np
from scipy import special

from .._typing import Array

__all__ = ["Proposal"]

_GUARD_NU = 2.0
# A share of draws comes from a wider copy with much heavier tails, so no region goes unvisited.
_GUARD_SHARE, _GUARD_WIDTH = 0.07, 1.2
_PATCH_SHARE = 0.04


class Proposal:
    def __init__(self, shares: Array, means: Array, covariances: Array, nu: float) -> None:
        self.nu = nu
        self.shares, self.means, self.covariances = shares / shares.sum(), means, covariances
        size = means.shape[1]
        ridge = 1e-10 * covariances.diagonal(axis1=1, axis2=2)[:, None] + 1e-300
        self._roots = np.linalg.cholesky(covariances + ridge * np.eye(size))
        self._whiten = np.linalg.inv(self._roots).transpose(0, 2, 1)
        self._log_shares = np.log(self.shares) - np.log(self._roots.diagonal(axis1=1, axis2=2)).sum(
            1
        )
        # As (share, nu, squared width), for the body and the guard.
        self._kinds = [
            (1 - _GUARD_SHARE, nu, 1.07 * (nu - 2) / nu),
            (_GUARD_SHARE, _GUARD_NU, _GUARD_WIDTH**2),
        ]

    def draw(self, count: int, random: Any) -> Array:
        part = np.searchsorted(self.shares.cumsum()[:-1], random.random(count))
        _, nu, square = np.array(self._kinds)[(random.random(count) < _GUARD_SHARE).astype(int)].T
        z = random.standard_normal((count, self.means.shape[1]))
        z *= np.sqrt(square * nu / random.chisquare(nu))[:, None]
        return self.means[part] + np.einsum("nij,nj->ni", self._roots[part], z)

    def log_density(self, u: Array) -> Array:
        squares, size = self._squares(u), u.shape[1]
        logs = [
            np.log(share)
            + special.gammaln((nu + size) / 2)
            - special.gammaln(nu / 2)
            - size / 2 * np.log(np.pi * nu * width)
            + self._log_shares[:, None]
            - (nu + size) / 2 * np.log1p(squares / (nu * width))
            for share, nu, width in self._kinds
        ]
        top = logs[1].max(axis=0)
        return top + np.log(np.exp(np.concatenate(logs) - top).sum(axis=0))

    def nearest(self, u: Array) -> Array:
        """Return the part that each place is fewest standard deviations from."""
        return self._squares(u).argmin(axis=0)

    def local_steps(self, u: Array, random: Any) -> Array:
        """Return a random step from each place, shaped like its nearest part."""
        z = random.standard_normal(u.shape) / np.sqrt(u.shape[1])
        return np.einsum("nij,nj->ni", self._roots[self.nearest(u)], z)

    def _squares(self, u: Array) -> Array:
        z = (u - self.means[:, None]) @ self._whiten
        return np.einsum("kni,kni->kn", z, z)

    def refitted(self, u: Array, weights: Array, iterations: int) -> "Proposal":
        """Take expectation-maximisation steps towards the weighted draws."""
        proposal, count = self, 1 / (weights @ weights)
        for _ in range(iterations if len(self.shares) > 1 else 1):
            logs = proposal._log_shares[:, None] - 0.5 * proposal._squares(u)
            owned = np.exp(np.maximum(logs - logs.max(axis=0), -200.0))
            owned *= weights / owned.sum(axis=0)
            mass = owned.sum(axis=1)
            # A few imagined draws hold a part where it was, if the real ones have deserted it.
            inertia = 0.5 * (u.shape[1] + 1) / count
            means = (owned @ u + inertia * proposal.means) / (mass + inertia)[:, None]
            offsets = u - means[:, None]
            scatter = (offsets * owned[:, :, None]).transpose(0, 2, 1) @ offsets
            covariances = (scatter + inertia * self.covariances) / (mass + inertia)[:, None, None]
            proposal = Proposal(mass + 0.02 / len(mass), means, covariances, self.nu)
        return proposal

    def split(self, random: Any) -> "Proposal":
        """Return one with twice the parts, each pair set apart along a random direction."""
        direction = random.standard_normal(self.means.shape)
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        shift = 0.7 * np.einsum("kij,kj->ki", self._roots, direction)
        narrower = self.covariances - shift[:, :, None] * shift[:, None]
        means = np.concatenate([self.means + shift, self.means - shift])
        return Proposal(
            np.tile(self.shares, 2), means, np.concatenate([narrower, narrower]), self.nu
        )

    def patched(self, places: Array, most: int) -> "Proposal":
        """Return one with a part at each place, shaped like its nearest, and at ``most`` in all."""
        squares = self._squares(places)
        widening = np.clip(squares.min(axis=0) / (4 * places.shape[1]), 0.5, 10.0)
        kept = np.argsort(-self.shares)[: most - len(places)]
        return Proposal(
            np.append(self.shares[kept], np.full(len(places), _PATCH_SHARE)),
            np.concatenate([self.means[kept], places]),
            np.concatenate(
                [
                    self.covariances[kept],
                    self.covariances[squares.argmin(axis=0)] * widening[:, None, None],
                ]
            ),
            self.nu,
        )
