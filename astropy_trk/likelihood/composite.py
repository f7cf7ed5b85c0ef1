"""A likelihood that is made out of a plainer one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._typing import Array
from .base import Likelihood, Penalty
from .ellipse import Projection, Tangent

__all__ = ["Composite"]


@dataclass(frozen=True)
class Composite(Likelihood):
    # It has the whole problem and all the parameters, and so is never itself evaluated.
    template: Likelihood

    @classmethod
    def of(cls, plain: Likelihood) -> Self:
        return cls(plain.problem, plain.parameters, plain.statistic, plain)

    def changed(self, **fields: Any) -> Self:
        return self.of(replace(self.template, **fields))

    @property
    def plain(self) -> Likelihood:
        return self.template

    @property
    def method(self) -> str:
        return self.template.method

    @property
    def has_jumps(self) -> bool:
        return self.template.has_jumps

    @property
    def hessian_steps(self) -> tuple[tuple[float, float], ...]:
        return self.template.hessian_steps

    @property
    def inexact(self) -> Array:
        return self.template.inexact

    @property
    def n_parameters(self) -> int:
        return self.template.n_parameters

    @cached_property
    def noise(self) -> float:
        return self.template.noise

    def penalties(self, *, sampled: bool) -> list[Penalty]:
        return self.template.penalties(sampled=sampled)

    def _projected(self, params: Array, parts: Sequence[Array]) -> tuple[Tangent, Projection]:
        """Return the tangents that have these residuals and slopes."""
        residual, *slopes = parts
        return Tangent(residual, slopes), self.ellipse(params, self.points).project(slopes)

    @staticmethod
    def _stacked(tangent: Tangent) -> Array:
        return np.array(np.broadcast_arrays(tangent.residual, *tangent.slopes))
