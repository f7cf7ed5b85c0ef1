"""What the likelihoods with shared errors have in common."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..._typing import Array
from ..base import Likelihood
from ..composite import Composite
from ..groups.at_once import grouped
from ..problem import Problem
from .structure import Sharing

__all__ = ["SharedLikelihood"]


@dataclass(frozen=True)
class SharedLikelihood(Composite):
    @property
    def sharing(self) -> Sharing:
        assert self.problem.sharing is not None
        return self.problem.sharing

    @property
    @abstractmethod
    def inner(self) -> Likelihood:
        """The likelihood of the rows, as if they were independent."""

    @abstractmethod
    def numbers(self, params: Array) -> tuple[Array, Array]:
        """Return the (K, numbers) estimates of the sources, and the first vector's variances."""

    @abstractmethod
    def _log_ratio(self, params: Array) -> float:
        """Return ln of the determinant of the rows' covariance, over that in `inner`."""

    @property
    def columns(self) -> Array:
        return self.inner.columns

    @cached_property
    def noise(self) -> float:
        return self.inner.noise

    def penalties(self, *, sampled: bool) -> list:
        return self.inner.penalties(sampled=sampled)

    def constants(self, params: Array) -> tuple[Any, Any]:
        for_units, to_normalise = self.inner.constants(params)
        return for_units, to_normalise + self._left_out(params) / self.points.count

    def output_normalisation(self, params: Array) -> float:
        return self.inner.output_normalisation(params) - 0.5 * self._left_out(params)

    def _left_out(self, params: Array) -> float:
        return 0.0 if self.statistic.has_widths else self._log_ratio(params)

    def _of(self, problem: Problem) -> Likelihood:
        return grouped(replace(self.template, problem=problem))
