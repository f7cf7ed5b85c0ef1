"""A mixture of Student's t distributions, fitted to a posterior by importance sampling."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._typing import Array

__all__ = ["Proposal", "Weighted", "adapt"]

_NU, _GUARD_NU = 12.0, 2.0
# A share of draws comes from a wider copy with much heavier tails, so no region goes unvisited.
_GUARD_SHARE, _GUARD_WIDTH = 0.08, 1.3
_GOOD, _MAX_ROUNDS, _MAX_PARTS = 0.62, 24, 16


class Weighted(NamedTuple):
    """Draws, and the log of the posterior over the proposal at each."""

    draws: Array
    log_weights: Array

    def weights(self, power: float = 1.0) -> Array:
        weights = np.exp(power * (self.log_weights - self.log_weights.max()))
        return weights / weights.sum()

    def size(self, power: float = 1.0) -> float:
        """Return the effective number of draws."""
        weights = self.weights(power)
        return float(1 / (weights @ weights))


class Proposal:
    def __init__(self, shares: Array, means: Array, covariances: Array) -> None:
        self.shares, self.means, self.covariances = shares / shares.sum(), means, covariances
        size = means.shape[1]
        ridge = 1e-10 * covariances.diagonal(axis1=1, axis2=2)[:, None] + 1e-300
        self._roots = np.linalg.cholesky(covariances + ridge * np.eye(size))
        self._whiten = np.linalg.inv(self._roots).transpose(0, 2, 1)
        self._log_shares = np.log(self.shares) - np.log(self._roots.diagonal(axis1=1, axis2=2)).sum(
            1
        )
        # As (share, nu, squared width), for the body and the guard.
        self._kinds = [(1 - _GUARD_SHARE, _NU, 0.95), (_GUARD_SHARE, _GUARD_NU, _GUARD_WIDTH**2)]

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
            - size / 2 * np.log(nu * width)
            + self._log_shares[:, None]
            - (nu + size) / 2 * np.log1p(squares / (nu * width))
            for share, nu, width in self._kinds
        ]
        top = logs[1].max(axis=0)
        return top + np.log(np.exp(np.concatenate(logs) - top).sum(axis=0))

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
            proposal = Proposal(mass + 0.02 / len(mass), means, covariances)
        return proposal

    def split(self, random: Any) -> "Proposal":
        """Return one with twice the parts, each pair set apart along a random direction."""
        direction = random.standard_normal(self.means.shape)
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        shift = 0.7 * np.einsum("kij,kj->ki", self._roots, direction)
        narrower = self.covariances - shift[:, :, None] * shift[:, None]
        means = np.concatenate([self.means + shift, self.means - shift])
        return Proposal(np.tile(self.shares, 2), means, np.concatenate([narrower, narrower]))


def adapt(
    log_posterior: Callable[[Array], Array], proposal: Proposal, random: Any, pool: list[Weighted]
) -> tuple[Proposal, Weighted]:
    """Refit the proposal until it is good or stops improving. Return it, and its last draws.

    ``pool`` holds earlier draws, which help the fit, and gains the new ones.
    """
    size = proposal.means.shape[1]
    best, record, stalled = None, 0.0, 0
    for round_ in range(_MAX_ROUNDS):
        if pool:
            proposal = _refit(proposal, pool, random, grow=round_ > 1 or len(pool) > 2)
        count = (200 + 60 * size) * min(1 + len(proposal.shares) // 2, 6)
        draws = proposal.draw(count, random)
        pool.append(latest := Weighted(draws, log_posterior(draws) - proposal.log_density(draws)))
        if not np.isfinite(latest.log_weights.max()):
            pool.pop()
            proposal = Proposal(proposal.shares, proposal.means, proposal.covariances / 100)
            continue
        efficiency = latest.size() / count
        stalled = 0 if efficiency > 1.1 * record or record < 0.05 else stalled + 1
        record = max(record, efficiency)
        # A later proposal has seen more of the tails, so it wins unless it is clearly worse.
        best = (proposal, latest) if efficiency > 0.7 * record else best
        if (efficiency > _GOOD and round_ > 0) or stalled >= 3:
            break
    if best is None:
        raise ValueError("The posterior is zero everywhere around its peak: check the priors.")
    return best


def _refit(proposal: Proposal, pool: list[Weighted], random: Any, grow: bool) -> Proposal:
    size, draws, weights = proposal.means.shape[1], [], []
    for batch in pool[-4:]:
        # Flattened weights move the fit only as far as a few lucky draws can be trusted.
        power, needed = 1.0, min(6 * size, np.isfinite(batch.log_weights).sum() / 3)
        while batch.size(power) < needed and power > 1e-6:
            power /= 2
        draws.append(batch.draws)
        weights.append(
            batch.weights(power) * batch.size(power) * (1 if batch is pool[-1] else power)
        )
    u, weight = np.concatenate(draws), np.concatenate(weights)
    weight /= weight.sum()
    useful = weight > 1e-3 / len(weight)
    supported = 1 / (weight @ weight) > 6 * size * len(proposal.shares)
    if grow and supported and 2 * len(proposal.shares) <= _MAX_PARTS:
        return proposal.split(random).refitted(u[useful], weight[useful], 14)
    return proposal.refitted(u[useful], weight[useful], 5)
