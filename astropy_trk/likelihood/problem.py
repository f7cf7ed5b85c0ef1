"""A fit as it is put to a likelihood."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .._typing import Array
from ..data.points import Points
from ..data.scaling import uninformative_rows
from ..modeling.groups import GroupedStart
from ..modeling.relation import Curve
from ..modeling.start import Start
from ..parameters.blocks import SlopBlock
from ..parameters.groups import GroupedBlock
from ..parameters.parameter_set import ParameterSet
from ..parameters.priors import Priors
from .statistics import Statistic

if TYPE_CHECKING:
    from ..data.dataset import Dataset
    from .selection.cells import Completeness
    from .shared.clumps import Clumps
    from .shared.structure import Sharing

__all__ = ["Problem", "Ranges"]

Ranges = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class Problem:
    """Everything about a fit but its likelihood and its answer."""

    data: "Dataset"
    start: Start
    # The starting values that the user gave the free parameters.
    guess: Array
    # The blocks that every likelihood shares.
    parameters: ParameterSet
    statistic: Statistic
    priors: Priors
    # The ranges to which a grid confines some parameters.
    ranges: Ranges
    # The axes that have error bars or may have slop. The others are exact.
    uncertain: Array
    # The log of the factor on each rescaled axis, where the user or the statistic has set it.
    log_scales: Array | None
    n_gaussians: int | None
    maxiter: int
    # With neither error bars nor slop, every point was lent this variance.
    assumed_variance: float | None
    # The axes on which rows share errors, and those errors, unless they have been taken out.
    shifted: Array
    sharing: "Sharing | None"
    completeness: "Completeness | None"

    @property
    def points(self) -> Points:
        return self.start.points

    @property
    def slop(self) -> SlopBlock:
        block = self.parameters.blocks["slop"].part(0)[0]
        assert isinstance(block, SlopBlock)
        return block

    @cached_property
    def unidentified(self) -> Array:
        """The curve's coordinates that neither move it nor have a prior to determine them."""
        names, priors = self.parameters.free_names, self.priors
        found = np.flatnonzero(self.start.unidentified).tolist()
        return np.array([i for i in found if not (priors.joint or names[i] in priors.single)], int)

    @cached_property
    def members(self) -> list[Array]:
        """The rows of each group."""
        return [] if self.data.groups is None else self.data.groups.members()

    def sum_groups(self, values: Array) -> Array:
        """Return the (K, groups) sums of (K, N) values."""
        order, edges = self._sorting
        return np.add.reduceat(values.take(order, axis=1), edges, axis=1)

    @cached_property
    def _sorting(self) -> tuple[Array, Array]:
        return np.concatenate(self.members), np.cumsum([0, *map(len, self.members[:-1])])

    @cached_property
    def parts(self) -> list["Problem"]:
        return [self.part(number) for number in range(len(self.members))]

    def part(self, number: int) -> "Problem":
        """Return one group's own problem, without priors or shared errors."""
        start, rows = self.start, self.members[number]
        assert isinstance(start, GroupedStart)
        return replace(
            self,
            data=self._ungrouped.take(rows),
            start=start.part(number, rows),
            guess=self.guess[start.places[number]],
            parameters=self.parameters.part(number)[0],
            priors=self.priors.on(()),
            ranges={},
            sharing=None,
        )

    @cached_property
    def _ungrouped(self) -> "Dataset":
        return replace(self.data, groups=None)

    @property
    def pooled(self) -> "Problem":
        """The same problem, but with every slop shared by the groups."""
        return self._pooled if isinstance(self.parameters.blocks["slop"], GroupedBlock) else self

    @cached_property
    def _pooled(self) -> "Problem":
        parameters = self.parameters.with_block(self.slop)
        ranges = {name: ends for name, ends in self.ranges.items() if name in parameters.names}
        priors = self.priors.on(parameters.names)
        return replace(self, parameters=parameters, priors=priors, ranges=ranges)

    @cached_property
    def independent(self) -> "Problem":
        """The problem that is left once the errors that rows share are known."""
        assert self.sharing is not None
        return replace(self.with_points(self.sharing.independent(self.points)), sharing=None)

    @cached_property
    def clumps(self) -> "Clumps | None":
        return self.sharing.clumps(self) if self.sharing else None

    @cached_property
    def for_population(self) -> "Problem":
        """The problem of independent rows, with the clumps that a population must allow for."""
        if self.sharing is None:
            return self
        own = self.independent
        return own.with_points(replace(own.points, centres=self.clumps and self.clumps.centres))

    def sample(self, size: int) -> "Problem":
        """Return the problem on about that many rows, if its rows can be taken apart."""
        is_whole = self.data.groups is not None or self.sharing is not None
        return self if is_whole else self.with_points(self.points.sample(size))

    def with_points(self, points: Points) -> "Problem":
        return replace(self, start=replace(self.start, points=points))

    def with_data(self, data: "Dataset") -> "Problem":
        """Swap the data, and keep the coordinates, so that the old fit is a start for the new."""
        start, relation, old = self.start, self.start.relation, self.points
        precision = None
        if old.precision is not None:
            # Rows may have moved, so each takes the precision of an old row with like errors.
            sizes = [(d.plus / start.scaling.unit[:, None]).sum(axis=0) for d in (self.data, data)]
            order = np.argsort(sizes[0])
            precision = np.interp(sizes[1], sizes[0][order], old.precision[order])
        points = start.scaling.points(data, uninformative_rows(data), precision)
        if not self.data.has_errors.any():
            points = replace(points, variance=old.variance)
        if isinstance(relation, Curve) and self.uncertain[:-1].any():
            extent = np.stack([points.coords[:-1].min(axis=1), points.coords[:-1].max(axis=1)], 1)
            if np.ptp(extent, axis=1).all():
                relation = replace(relation, extent=extent)
        return replace(self, data=data, start=replace(start, points=points, relation=relation))
