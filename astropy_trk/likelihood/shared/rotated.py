"""Generalised least squares, with slop on the diagonal.

With exact inputs, the covariance's eigenvectors make the rows independent whatever the slop, so
it is factorised once.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..._differences import Derivatives
from ..._typing import Array
from ..base import Likelihood
from ..ellipse import Projection, Tangent
from .likelihood import SharedLikelihood

__all__ = ["RotatedLikelihood"]

# The entries of the residuals that are held at once.
_BLOCK = 200_000


@dataclass(frozen=True)
class RotatedLikelihood(SharedLikelihood):
    @staticmethod
    def suits(plain: Likelihood) -> bool:
        problem, factors = plain.problem, plain.problem.points.slop_factor
        assert problem.sharing is not None
        is_exact = (
            not (problem.uncertain | problem.shifted)[:-1].any() and plain.method == "tangent"
        )
        is_alike = problem.pooled is problem and (factors is None or factors[-1].all())
        return bool(problem.sharing.errors.matrices and is_exact and is_alike)

    @cached_property
    def inner(self) -> Likelihood:
        return self._of(replace(self.problem, sharing=None))

    @property
    def cost(self) -> int:
        count = len(self.points)
        return count if self.relation.is_linear else count + count * count // 100

    def terms(self, params: Array, shifts: Array | None = None) -> Array:
        return self.pulls(params) ** 2 + self._widths(params)[:, None] / len(self.points)

    def deviance(self, params: Array) -> Array:
        totals = [
            (self._residuals(own) ** 2 / self._variances(own)).sum(axis=1) + self._widths(own)
            for own in np.array_split(params, 1 + len(params) * len(self.points) // _BLOCK)
        ]
        return np.fmin(np.concatenate(totals), np.inf)

    def derivatives(self, params: Array, index: Array) -> Derivatives:
        curve, size = self.parameters["curve"], self.parameters.size
        place = self.parameters["slop"].stop - 1
        gradient, hessian = np.zeros((len(params), size)), np.zeros((len(params), size, size))
        for number, (vector, residuals, variances) in enumerate(
            zip(params, self._residuals(params), self._variances(params))
        ):
            jacobian = self._linear[1] if self.relation.is_linear else self._jacobian(vector[curve])
            reach, own = residuals / variances, self.statistic.has_widths / variances
            gradient[number, curve] = -2 * jacobian @ reach
            gradient[number, place] = (own - reach**2).sum()
            hessian[number, curve, curve] = 2 * (jacobian / variances) @ jacobian.T
            mixed = 2 * jacobian @ (reach / variances)
            hessian[number, curve, place] = hessian[number, place, curve] = mixed
            hessian[number, place, place] = ((2 * reach**2 - own) / variances).sum()
        return Derivatives(
            self.deviance(params), gradient[:, index], hessian[:, index[:, None], index]
        )

    def tangents(self, params: Array) -> tuple[Tangent, Projection]:
        return self.inner.tangents(params)

    def positions(self, params: Array) -> Array:
        return self.inner.positions(params)

    def pulls(self, params: Array, rows: Array | slice = slice(None)) -> Array:
        rotated = self._residuals(params) / np.sqrt(self._variances(params))
        return rotated @ self.sharing.rotation[1][rows].T

    def numbers(self, params: Array) -> tuple[Array, Array]:
        loadings, variances = self._rotated(self.sharing.output_loadings.T), self._variances(params)
        return self._residuals(params) / variances @ loadings.T, 1 - loadings**2 @ (
            1 / variances[0]
        )

    def simulate(self, params: Array, inputs: Array, random: np.random.Generator) -> Array:
        _, vectors, widths = self.sharing.rotation
        noise = vectors @ random.normal(0.0, np.sqrt(self._variances(params[None])[0])) * widths
        heights = self.problem.start.heights(params[None, self.parameters["curve"]], inputs)
        return np.vstack([inputs, heights + noise])

    def _log_ratio(self, params: Array) -> float:
        own = np.log(self._variances(params[None]) * self.sharing.rotation[2] ** 2)
        return float((own - np.log(self.inner.at_measured(params[None]).variance)).sum())

    def _widths(self, params: Array) -> Array:
        if not self.statistic.has_widths:
            return np.zeros(len(params))
        logs = np.log(self._variances(params) * self.sharing.rotation[2] ** 2).sum(axis=1)
        return logs + 2 * len(self.points) * params[:, self.parameters["scale"]][:, -1:].sum(axis=1)

    def _variances(self, params: Array) -> Array:
        return self.sharing.rotation[0] + self.slop_variances(params)[:, -1:]

    def _rotated(self, rows: Array) -> Array:
        _, vectors, widths = self.sharing.rotation
        return ((rows.toarray() if sparse.issparse(rows) else rows) / widths) @ vectors  # type: ignore[attr-defined]

    def _residuals(self, params: Array) -> Array:
        start, coordinates = self.problem.start, params[:, self.parameters["curve"]]
        if self.relation.is_linear:
            first, jacobian = self._linear
            return first - (coordinates - start.coordinates[0]) @ jacobian
        return self._rotated(self.points.coords[-1] - start.heights(coordinates))

    def _jacobian(self, coordinates: Array) -> Array:
        return self._rotated(self.problem.start.jacobian(coordinates))

    @cached_property
    def _linear(self) -> tuple[Array, Array]:
        """A linear model's rotated residuals at the first fit, and their derivatives."""
        start = self.problem.start
        return self._rotated(start.residuals), self._jacobian(start.coordinates[0])
