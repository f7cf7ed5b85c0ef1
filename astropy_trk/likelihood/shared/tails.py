"""Heavy tails, with each label's first number integrated out on nodes.

A few rows with heavy tails leave their number far from Gaussian. Laplace's method then errs alike
on every label, which biases the slop however many there are.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..._differences import Derivatives, differentiate
from ..._typing import Array
from ..base import Likelihood
from .marginal import MarginalLikelihood, Mode

__all__ = ["TailedLikelihood"]

# In standard deviations. The far nodes reach the second peak that an outlier makes.
_NODES = 2 * np.sinh(0.35 * np.arange(-8, 9))
_WEIGHTS = np.hypot(2, _NODES) / (np.hypot(2, _NODES) @ np.exp(-(_NODES**2) / 2))
# The derivatives are differences, whose cost grows as the square of the coordinates.
_MOST_COORDINATES = 16
# Their step in standard deviations, and the longest as a share of a large move.
_STEP, _LONGEST = 0.02, 1e-3


@dataclass(frozen=True)
class TailedLikelihood(MarginalLikelihood):
    @staticmethod
    def suits(plain: Likelihood) -> bool:
        parameters, sharing = plain.parameters, plain.problem.sharing
        assert sharing is not None
        has_tails = "tails" in parameters and plain.statistic.has_widths
        is_few = parameters.free.sum() <= _MOST_COORDINATES
        return bool(has_tails and is_few and sharing.loadings.n_local)

    @property
    def cost(self) -> int:
        return super().cost + len(_NODES) * self.inner.cost

    def information(self, params: Array, index: Array) -> Array:
        return self._derivatives(params, index).hessian

    def gradients(self, params: Array, index: Array) -> Array:
        return self.derivatives(params, index).gradient

    def _total(self, params: Array, mode: Mode) -> Array:
        return np.where(np.isfinite(mode.value), self._integrated(params, mode.numbers), np.inf)

    def _integrated(self, params: Array, numbers: Array) -> Array:
        """Return -2 ln L, from nodes about these numbers. Laplace's method takes the others."""
        loadings, precision = self._loadings, self._precision(self._information(params))
        first, exponents = slice(0, loadings.n_local, loadings.local.shape[2]), []
        (tilt, stiffness, _), widths = self._prior[:, first], precision.blocks[..., 0, 0] ** -0.5
        for node in _NODES:
            moved = numbers.copy()
            moved[:, first] += node * widths
            terms = self.inner.terms(params, self._shifts(moved)) * self.points.row_weights
            rise = node * widths * (2 * tilt + stiffness * (moved + numbers)[:, first])
            exponents.append((loadings.members @ terms.T).T + rise)
        # A far node may lie where the curve is undefined.
        logs = special.logsumexp(-0.5 * np.fmin(exponents, np.inf), 0, _WEIGHTS[:, None, None])
        return self._cost(numbers) + precision.log_det - 2 * logs.sum(axis=1)

    def _at_mode(self, params: Array, index: Array, mode: Mode) -> tuple[Derivatives, Array]:
        laplace, follow = super()._at_mode(params, index, mode)

        def total(moved: list[Array]) -> Array:
            trials = np.tile(params, (len(moved[0]), 1))
            trials[:, index] = np.transpose(moved)
            return self._integrated(trials, mode.numbers + (trials - params)[:, index] @ follow.T)

        own, bends = self.parameters, np.abs(laplace.hessian.diagonal())
        steps = np.fmin(_STEP / np.sqrt(bends), _LONGEST * own.max_step[index])
        bounds = own.lower[index], own.upper[index]
        return differentiate(total, params[index], steps, *bounds), follow
