"""Many small groups in one pass, where each row's tangent lies at its own inputs.

Every row is given its group's coefficients, which spares Python's overhead on each group.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._differences import Derivatives
from ..._typing import Array
from ...modeling.groups import GroupedStart
from ...modeling.relation import Plane
from ..base import Likelihood
from ..ellipse import Projection, Tangent
from ..rowwise import BLOCK
from ..selection.likelihood import selected
from ..tangent.chain_rule import Sensitivity, Sums, term_derivatives
from ..tangent.likelihood import TangentLikelihood
from .likelihood import GroupedLikelihood

__all__ = ["GroupsAtOnce", "grouped"]

# A group whose rows' Hessians have more entries than this is quicker on its own.
_SMALL = 6000


def grouped(plain: Likelihood) -> Likelihood:
    if plain.problem.data.groups is None:
        return selected(plain)
    return (GroupsAtOnce if GroupsAtOnce.suits(plain) else GroupedLikelihood).of(plain)


class _ByRow(Sums):
    """Keeps one vector's rows apart, as the first axis."""

    def first(self, factor: Array, jacobian: Any) -> None:
        if jacobian is not None:
            self.gradient = self.gradient + (self._weighted(factor) * jacobian)[:, 0].T

    def second(self, factor: Array, left: Any, right: Any) -> None:
        if left is not None and right is not None:
            self.hessian = self.hessian + (self._weighted(factor) * left * right[:, 0]).T


@dataclass(frozen=True)
class GroupsAtOnce(GroupedLikelihood):
    template: TangentLikelihood

    @staticmethod
    def suits(plain: Likelihood) -> bool:
        problem, relation = plain.problem, plain.relation
        size = plain.parameters.part(0)[0].free.sum()
        is_small = len(plain.points) * size**2 < _SMALL * len(problem.members)
        is_direct = relation.is_linear if isinstance(relation, Plane) else not plain.has_jumps
        return (
            isinstance(plain, TangentLikelihood)
            and is_direct
            and bool(is_small)
            and not problem.data.selection
        )

    @property
    def cost(self) -> int:
        return len(self.points)

    def terms(self, params: Array, shifts: Array | None = None) -> Array:
        terms, step = np.empty((len(params), len(self.points))), 1 + 4 * BLOCK // len(self.points)
        for rows in (slice(first, first + step) for first in range(0, len(params), step)):
            tangent = self._tangent(params[rows], None if shifts is None else shifts[:, rows])
            ellipse = self.ellipse(params[rows], self.points)
            terms[rows] = self.template.row_terms(params[rows], tangent, ellipse, self.points)
        return terms

    def deviance(self, params: Array) -> Array:
        if len(params) * len(self.points) > BLOCK * len(self.problem.members) / 4:
            return super().deviance(params)
        return np.fmin(self.points.total(self.terms(params)), np.inf)

    def tangents(self, params: Array) -> tuple[Tangent, Projection]:
        residual, slopes = self._tangent(params)
        return self._projected(params, [residual, *slopes])

    def derivatives(self, params: Array, index: Array) -> Derivatives:
        if len(params) > len(self.problem.members):
            return super().derivatives(params, index)
        size = len(index)
        positions = np.full(self.parameters.size, size)
        positions[index] = np.arange(size)
        own = np.flatnonzero((positions[self._places] < size).any(axis=0))
        at = positions[self._places[:, own]]
        # A last row and column take what is not wanted.
        total = Derivatives.zeros(len(params), size + 1)
        for number, vector in enumerate(params):
            total.value[number], gradient, hessian = self._row_derivatives(vector, own)
            sums = self.problem.sum_groups(np.vstack([gradient.T, *hessian.T])).T
            np.add.at(total.gradient[number], at, sums[:, : len(own)])
            blocks = sums[:, len(own) :].reshape(len(at), len(own), -1)
            np.add.at(total.hessian[number], (at[:, :, None], at[:, None]), blocks)
        return Derivatives(total.value, total.gradient[:, :-1], total.hessian[:, :-1, :-1])

    @cached_property
    def _first(self) -> Likelihood:
        return replace(self.template, parameters=self.parameters.part(0)[0])

    def _tangent(self, params: Array, shifts: Array | None = None) -> Tangent:
        start, points = self.problem.start, self.points
        coords = points.coords if shifts is None else points.shifted(shifts).coords
        values = start.coefficients(params[:, self.parameters["curve"]])
        # On a curve the slope then matters only for the side of a limit on an input.
        is_needed = isinstance(self.relation, Plane) or (
            points.limit is not None and points.limit[:-1].any()
        )
        inputs = list(coords[:-1])
        slopes = (
            self.relation.slopes(values, inputs) if is_needed else [np.zeros((1, 1))] * len(inputs)
        )
        return Tangent(coords[-1] - self.relation.evaluate(values, inputs), slopes)

    def _row_derivatives(self, params: Array, own: Array) -> Derivatives:
        """Return the deviance, and each row's derivatives by some of its group's coordinates."""
        start, points, curve = self.problem.start, self.points, self._first.parameters["curve"]
        assert isinstance(start, GroupedStart)
        unit, in_curve = np.eye(len(own)), own[own < curve.stop]
        moved = Sensitivity.of_scatter(
            self._first, dict(zip(own.tolist(), unit[..., None, None])), points
        )
        jacobian = start.own_jacobian(params[self.parameters["curve"]])[in_curve]
        moved.residual = -(unit[:, : len(in_curve)] @ jacobian)[:, None]
        if isinstance(self.relation, Plane) and self.relation.basis is not None:
            tilts = self.relation.basis[1:, in_curve] @ unit[: len(in_curve)]
            for axis in np.flatnonzero(self.problem.uncertain[:-1]):
                moved.normal[axis] = -tilts[axis, :, None, None]
        tangent, ellipse = self._tangent(params[None]), self.ellipse(params[None], points)
        scatter, projection = self.scatter(params[None]), ellipse.project(tangent.slopes)
        value, gradient, hessian = term_derivatives(
            self.template.term, tangent, ellipse, projection, scatter, points, moved, _ByRow
        )
        return Derivatives(value[0], gradient, hessian)
