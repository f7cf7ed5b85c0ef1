"""The sum of each group's likelihood, in which groups may share some parameters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._differences import Derivatives
from ..._typing import Array
from ..base import Likelihood, Penalty
from ..composite import Composite
from ..ellipse import Projection, Tangent
from ..selection.likelihood import selected
from .freedom import freedom_penalties

__all__ = ["GroupedLikelihood"]


@dataclass(frozen=True)
class GroupedLikelihood(Composite):
    """Each group reads a few coordinates, so the Hessian is small blocks and a border."""

    @cached_property
    def parts(self) -> list[tuple[Likelihood, Array]]:
        """Each group's likelihood, and the places of its coordinates."""
        layout = map(self.parameters.part, range(len(self.problem.members)))
        return [
            (selected(replace(self.template, problem=problem, parameters=parameters)), places)
            for problem, (parameters, places) in zip(self.problem.parts, layout)
        ]

    @cached_property
    def columns(self) -> Array:
        """A group that has fewer coordinates than another is padded with -1."""
        assert self.problem.data.groups is not None
        return self._places[self.problem.data.groups.index].T

    @property
    def cost(self) -> int:
        return max(sum(part.cost for part, _ in self.parts), len(self.points))

    @cached_property
    def noise(self) -> float:
        return selected(self.template).noise

    def penalties(self, *, sampled: bool) -> list[Penalty]:
        return super().penalties(sampled=sampled) + freedom_penalties(self, sampled=sampled)

    def terms(self, params: Array, shifts: Array | None = None) -> Array:
        return self._gathered(
            lambda part, places, rows: part.terms(
                params[:, places], None if shifts is None else shifts[..., rows]
            )
        )

    def deviance(self, params: Array) -> Array:
        return np.sum([part.deviance(params[:, places]) for part, places in self.parts], axis=0)

    def derivatives(self, params: Array, index: Array) -> Derivatives:
        total = Derivatives.zeros(len(params), len(index))
        for part, places, own, at in self._indexed(index):
            if not len(own):
                total.value[:] += part.deviance(params[:, places])
                continue
            value, gradient, hessian = part.derivatives(params[:, places], own)
            total.value[:] += value
            total.gradient[:, at] += gradient
            total.hessian[:, at[:, None], at] += hessian
        return total

    def information(self, params: Array, index: Array) -> Array:
        if not self.inexact.any():
            return super().information(params, index)
        total = np.zeros((len(index), len(index)))
        for part, places, own, at in self._indexed(index):
            if len(own):
                total[at[:, None], at] += part.information(params[places], own)
        return total

    def constants(self, params: Array) -> tuple[Any, Any]:
        def both(part: Likelihood, places: Array, rows: Array) -> Array:
            return np.array(np.broadcast_arrays(*part.constants(params[places]), rows)[:2])

        return tuple(self._gathered(both))

    def tangents(self, params: Array) -> tuple[Tangent, Projection]:
        def own(part: Likelihood, places: Array, _: Array) -> Array:
            return self._stacked(part.tangents(params[:, places])[0])

        return self._projected(params, list(self._gathered(own)))

    def positions(self, params: Array) -> Array:
        return self._gathered(lambda part, places, _: part.positions(params[:, places]))

    def shift_precision(self, params: Array) -> Array:
        return self._gathered(lambda part, places, _: part.shift_precision(params[:, places]))

    def simulate(self, params: Array, inputs: Array, random: np.random.Generator) -> Array:
        return self._gathered(
            lambda part, places, rows: part.simulate(params[places], inputs[:, rows], random)
        )

    def _gathered(self, compute: Callable[[Likelihood, Array, Array], Array]) -> Array:
        """Join what each group gives for its rows, given its likelihood, places and rows."""
        members = self.problem.members
        found = [compute(part, places, rows) for (part, places), rows in zip(self.parts, members)]
        return np.concatenate(found, axis=-1).take(self._order, axis=-1)

    @cached_property
    def _places(self) -> Array:
        return self.parameters.places(*self.parameters.blocks, count=len(self.problem.members))

    @cached_property
    def _order(self) -> Array:
        return np.argsort(np.concatenate(self.problem.members))

    def _indexed(self, index: Array) -> Iterator[tuple[Likelihood, Array, Array, Array]]:
        """Yield each part, its places, its own share of ``index``, and where that lies in it."""
        positions = np.full(self.parameters.size, -1)
        positions[index] = np.arange(len(index))
        for part, places in self.parts:
            own = np.flatnonzero(positions[places] >= 0)
            yield part, places, own, positions[places[own]]
