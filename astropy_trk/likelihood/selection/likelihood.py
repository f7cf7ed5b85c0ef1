"""A likelihood in which each row is divided by its chance of selection (Kelly 2007)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._differences import Derivatives
from ..._typing import Array
from ..base import Likelihood
from ..composite import Composite
from ..ellipse import Projection, Tangent
from .hidden import HiddenValues
from .normaliser import Normaliser

__all__ = ["SelectedLikelihood", "selected"]

# The quadrature's error in one row's chance. Every row has the same.
_NOISE = 1e-6
# A simulation gives up after this many rounds, each with at most this many draws.
_ROUNDS, _MOST_DRAWS = 12, 200_000


def selected(plain: Likelihood) -> Likelihood:
    return plain if plain.problem.data.selection is None else SelectedLikelihood.of(plain)


@dataclass(frozen=True)
class SelectedLikelihood(Composite):
    @cached_property
    def normaliser(self) -> Normaliser:
        return Normaliser(self.template)

    @cached_property
    def _hidden(self) -> HiddenValues:
        return HiddenValues(self.template, self.normaliser.axes)

    @property
    def cost(self) -> int:
        return 3 * max(self.template.cost, len(self.points))

    @cached_property
    def noise(self) -> float:
        return self.template.noise + _NOISE * len(self.points) * (self.method == "integral")

    def terms(self, params: Array, shifts: Array | None = None) -> Array:
        return self.template.terms(params, shifts) + self._own_terms(params, shifts)

    def deviance(self, params: Array) -> Array:
        step = 1 + _MOST_DRAWS // len(self.points)
        blocks = (params[first : first + step] for first in range(0, len(params), step))
        own = np.concatenate([self.points.total(self._own_terms(block)) for block in blocks])
        total = self.template.deviance(params) + own
        return np.where(np.isfinite(total), total, np.inf)

    def derivatives(self, params: Array, index: Array) -> Derivatives:
        total = self.template.derivatives(params, index)
        for number in np.flatnonzero(np.isfinite(total.value)):
            parts = [2 * part for part in self.normaliser.derivatives(params[number], index)]
            if self.points.limit is not None and len(self._hidden.rows):
                bends = total.hessian[number].diagonal()
                parts = [
                    *map(np.add, parts, self._hidden.derivatives(params[number], index, bends))
                ]
            for whole, part in zip(total, parts):
                whole[number] += part
        return total

    def constants(self, params: Array) -> tuple[Any, Any]:
        return self.template.constants(params)

    def tangents(self, params: Array) -> tuple[Tangent, Projection]:
        return self.template.tangents(params)

    def positions(self, params: Array) -> Array:
        return self.template.positions(params)

    def shift_precision(self, params: Array) -> Array:
        return self.template.shift_precision(params)

    def simulate(self, params: Array, inputs: Array, random: np.random.Generator) -> Array:
        """The true inputs are drawn from the parent, in place of those given."""
        return self.draw(params, 1, random)[..., 0]

    def draw(self, params: Array, count: int, random: np.random.Generator) -> Array:
        """Return (k, N, count) selected measurements, of objects like each row."""
        problem, points = self.problem, self.points
        inputs = self.normaliser.draw_inputs(params, count, random).reshape(points.n_axes - 1, -1)
        found, missing = (
            np.full((points.n_axes, inputs.shape[1]), np.nan),
            np.arange(inputs.shape[1]),
        )
        # The true inputs allow for the selection already, so only the noise is drawn again.
        for attempt in range(_ROUNDS):
            tries = missing.repeat(np.clip(_MOST_DRAWS // len(missing), 1, 4**attempt))
            own = points.take(tries // count)
            like = replace(problem.with_points(own), data=problem.data.take(tries // count))
            drawn = replace(self.template, problem=like).simulate(params, inputs[:, tries], random)
            measured = drawn if own.offset is None else drawn + own.offset
            if problem.completeness is not None:
                is_kept = random.random(len(tries)) < problem.completeness(measured)
            else:
                assert own.window is not None
                is_kept = ((own.window[0] <= measured) & (measured <= own.window[1])).all(axis=0)
            is_kept &= np.isfinite(drawn[-1])
            found[:, tries[is_kept]] = drawn[:, is_kept]
            if not len(missing := np.flatnonzero(np.isnan(found[-1]))):
                break
        # The row itself stands in for an object that the fit all but rules out.
        found[:, missing] = points.coords[:, missing // count]
        return found.reshape(points.n_axes, -1, count)

    def _own_terms(self, params: Array, shifts: Array | None = None) -> Array:
        terms = 2 * self.normaliser.log_chances(params, shifts)
        if self.points.limit is not None and len(self._hidden.rows):
            terms[:, self._hidden.rows] += self._hidden.terms(params, shifts)
        return terms
