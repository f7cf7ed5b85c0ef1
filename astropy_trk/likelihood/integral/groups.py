"""Each group's own population of true inputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._typing import Array
from ...modeling.groups import GroupedStart
from ...parameters.groups import group_name
from ...parameters.parameter_set import Block, Parts
from ..base import Likelihood, Penalty
from ..matrices import invert
from ..problem import Problem
from .choice import candidate_populations
from .kernel import Kernel
from .population import Population

__all__ = ["GroupPopulations", "group_populations"]

# A group has a whole population of its own if it has as many rows as there are groups, within
# these limits. The others share a width, since many small samples would each underrate theirs.
_OWN_ROWS = (5, 30)
# The degrees of freedom that such a width needs.
_FEWEST = 4


def group_populations(
    problem: Problem, choose: Callable[[Problem], Population]
) -> "GroupPopulations":
    """``choose`` returns the population that suits one group's problem."""
    start, labels = problem.start, problem.data.groups
    assert labels is not None and isinstance(start, GroupedStart)
    is_shared = (np.ptp(start.places, axis=0) == 0) & (len(labels.names) > 1)
    counts = np.bincount(labels.index, problem.points.is_typical)
    is_small = counts < np.clip(len(counts), *_OWN_ROWS)
    members: list[Any] = []
    for part, small in zip(problem.parts, is_small):
        # One group may be unable to determine what they share.
        held = replace(part.start, unidentified=part.start.unidentified | is_shared)
        members.append(None if small else choose(replace(part, start=held)))
    if not is_small.any():
        return GroupPopulations(members, labels.names)

    points, rows = problem.points, is_small[labels.index]
    if points.deviations is not None:
        coords = np.vstack([points.deviations, points.coords[-1:]])
        points = replace(points, coords=coords, centres=None)
    spare = (counts[is_small] - 1).clip(0).sum()
    has_means, is_free = spare >= _FEWEST and not is_shared.all(), counts[is_small].sum() > _FEWEST
    offsets = start.within_groups(points.coords)
    centres = points.coords - offsets
    if has_means:
        coords = points.moments[0][:, None] + offsets * np.sqrt(counts[is_small].sum() / spare)
        points = replace(points, coords=coords).take(rows)
    unselected = replace(problem.data, selection=None)
    (common,) = candidate_populations(
        replace(problem.with_points(points), data=unselected, n_gaussians=1)
    )
    common.table[3] = is_free
    size = len(common.axes.latent) * has_means
    firsts = [problem.members[number][0] for number in np.flatnonzero(is_small)]
    means = np.array(common.axes.standard(centres, common.axes.latent))
    common.table[1:3, :size] += np.abs(means).max() * np.array([[-1.0], [1.0]])
    whole = GroupPopulations([member or common for member in members], labels.names, size)
    for number, row in zip(np.flatnonzero(is_small), firsts):
        whole.table[0, whole.places[number][:size]] = means[:size, row]
    return whole


class GroupPopulations(Population):
    """Groups that have the same member share its coordinates, but for the first ``n_means``."""

    def __init__(self, members: Sequence[Any], labels: Sequence[Any], n_means: int = 0) -> None:
        self.members: Sequence[Population] = members
        self._n_means = n_means
        table = np.full((len(members), max(member.size for member in members)), -1)
        self._firsts: dict[Population, int] = {}
        tables, named, size = [], [], 0
        for number, (member, label) in enumerate(zip(members, labels)):
            first = self._firsts.setdefault(member, number)
            count = member.size if first == number else n_means
            places = size + np.arange(member.size)
            if first != number:
                places[count:] = table[first, count : member.size]
            table[number, : member.size] = places
            tables.append(member.table[:, :count])
            size += count
            for place, own in enumerate(member.parameters):
                state = own.state if first == number or place < n_means else "derived"
                state = state if member.table[3].any() else "fixed"
                named.append(
                    own._replace(name=group_name(own.name, label), state=state, group=number)
                )
        start, lower, upper, free, step = np.concatenate(tables, axis=1)
        Block.__init__(self, "population", start, lower, upper, free, step, named)
        self.axes, self.size, self.count, self.places = members[0].axes, size, 1, table
        self.is_cut = sum(member.is_cut for member in members)

    @property
    def description(self) -> str:
        kinds = dict.fromkeys(member.description for member in self.members)
        return f"fitted for each group, as {', or '.join(kinds)}"

    def part(self, number: int) -> tuple[Block, Array]:
        return self.members[number], self.places[number, : self.members[number].size]

    def values(self, parts: Parts) -> list[Array]:
        return [row for member, own in self._each(parts) for row in member.values(own)]

    def log_default_prior(self, parts: Parts) -> Any:
        each = self._each(parts)
        return sum(each[n][0].log_default_prior(each[n][1]) for n in self._firsts.values())

    def deconvolved(self, slop: Array) -> Array:
        start = self.table[0].copy()
        for member, number in self._firsts.items():
            kept = self._n_means if self.members.count(member) > 1 else 0
            start[self.places[number, kept : member.size]] = member.deconvolved(slop)[kept:]
        return start

    def penalties(self, likelihood: Likelihood) -> list[Penalty]:
        """Refund the width that the small groups' own means take from the one that they share."""
        problem, common = likelihood.problem, max(self._firsts, key=self.members.count)
        is_small = np.array([member is common for member in self.members])
        if not self._n_means or is_small.sum() < 2:
            return []
        assert problem.data.groups is not None
        points, index, latent = problem.points, problem.data.groups.index, common.axes.latent
        shares = (is_small * (1 - 1 / is_small.sum()) / np.bincount(index))[index]
        parameters = likelihood.parameters
        own = parameters["population"].start + self.part(self._firsts[common])[1]

        def pieces(params: Array) -> Array:
            projection = likelihood.at_measured(params)
            direction = np.array(
                np.broadcast_arrays(
                    projection.variance,
                    *(0.0 if (d := projection.direction[i]) is None else d for i in latent),
                )[1:]
            )
            # The variance of a row's position along the curve.
            along = Kernel(points, likelihood.scatter(params), latent, None).matrix()
            along = along - direction * direction[:, None] / projection.variance
            along += common.density(params[:, own]).covariance.transpose(1, 2, 0)[..., None]
            return -problem.sum_groups(invert(along)[1] * shares)

        reads = parameters.places("curve", "slop", count=len(self.members))
        return [Penalty(pieces, np.hstack([reads, np.tile(own[self._n_means :], (len(reads), 1))]))]

    def _each(self, parts: Parts) -> list[tuple[Population, Parts]]:
        whole = parts["population"]
        return [
            (m, {"population": whole[:, own[: m.size]]})
            for m, own in zip(self.members, self.places)
        ]
