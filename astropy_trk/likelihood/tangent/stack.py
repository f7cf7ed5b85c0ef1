"""One likelihood on many data sets of one shape, which lie along the vectors' leading axis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._differences import Derivatives
from ..._typing import Array
from ...data.points import Points
from ..posterior import Posterior
from ..rowwise import BLOCK
from .likelihood import TangentLikelihood

__all__ = ["Stack"]

_STACKED = ("coords", "variance", "weights", "slop_factor")


@dataclass(frozen=True)
class _Paired(TangentLikelihood):
    """Its points have a set for each vector."""

    def _blocks(self, count: int, depth: int) -> Iterator[tuple[slice, Points]]:
        yield slice(None), self.points


class Stack:
    """An `Objective` whose vectors end in the number of their data set, which never varies."""

    def __init__(self, posterior: Posterior, sets: Sequence[Points]) -> None:
        likelihood, first = posterior.likelihood, sets[0]
        self._problem = replace(likelihood.problem, shifted=np.ones(first.n_axes, bool))
        self._likelihood, self.noise = likelihood, posterior.noise
        self._arrays = {
            name: np.stack([getattr(points, name) for points in sets], axis=-2)
            for name in _STACKED
            if getattr(first, name) is not None
        }
        self._cross = {pair: np.array([p.cross[pair] for p in sets]) for pair in first.cross}
        self._size = max(BLOCK // 2 // len(first), 1)
        self.lower, self.upper = np.append(posterior.lower, 0), np.append(posterior.upper, np.inf)
        self.max_step = np.append(posterior.max_step, 1.0)

    def __call__(self, params: Array) -> Array:
        return self.derivatives(params, np.zeros(1, int)).value

    def derivatives(self, params: Array, index: Array) -> Derivatives:
        parts = (self._of(own).derivatives(own[:, :-1], index) for own in self._split(params))
        return Derivatives(*map(np.concatenate, zip(*parts)))

    def squared_pulls(self, params: Array) -> Array:
        """Return each vector's weighted sum of them."""
        paired = self._of(params)
        return paired.points.total(paired.pulls(params[:, :-1]) ** 2)

    def _split(self, params: Array) -> list[Array]:
        return np.array_split(params, -(-len(params) // self._size))

    def _of(self, params: Array) -> TangentLikelihood:
        sets = params[:, -1].astype(int)
        points = Points(
            cross={pair: own[sets] for pair, own in self._cross.items()},
            **{name: own[..., sets, :] for name, own in self._arrays.items()},
        )
        own = self._likelihood
        return _Paired(self._problem.with_points(points), own.parameters, own.statistic)
