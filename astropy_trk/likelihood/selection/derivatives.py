"""The derivatives of ln P, the logarithm of the chance of selection.

Its gradient is the mean of the nodes' gradients, and its Hessian gains their variance.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._differences import STEP, Derivatives, differentiate
from ..._typing import Array
from ...modeling.relation import Plane
from ..base import Likelihood
from ..integral.population import Population
from .cells import Features, Table, log_chance
from .nodes import Sums

__all__ = ["RowBlock"]

# A node with less than this share of every row's chance takes no part.
_NEGLIGIBLE = 1e-10
# A variable that a node's chance reads, by its kind and axis.
_Key = tuple[str, int]


@dataclass(frozen=True)
class RowBlock:
    """Some rows, and their sums at one vector."""

    likelihood: Likelihood
    params: Array
    rows: Features
    tables: list[Table]
    sums: Sums
    weights: Array

    def derivatives(self, index: Array) -> Derivatives:
        """Return those of the rows' weighted sum."""
        value, size = self.sums.log_totals[0] @ self.weights, len(index)
        hessian = np.zeros((size, size))
        if not np.isfinite(value):
            return Derivatives(value, np.zeros(size), hessian)
        gradient = np.zeros((size, *self._shares.shape))
        self._add_chance(index, gradient, hessian)
        self._add_population(index, gradient, hessian)
        means = np.einsum("mrj,rj->mr", gradient, self._shares)
        if self._shares.shape[1] > 1:
            offsets = (gradient - means[..., None]).reshape(size, -1)
            hessian += (offsets * self._weighted.ravel()) @ offsets.T
        return Derivatives(value, means @ self.weights, hessian)

    @cached_property
    def _kept(self) -> Array:
        return self.sums.shares[0].max(axis=0) > _NEGLIGIBLE

    @cached_property
    def _shares(self) -> Array:
        return self.sums.shares[0][:, self._kept]

    @cached_property
    def _weighted(self) -> Array:
        return self._shares * self.weights[:, None]

    def _at_kept(self, array: Any) -> Any:
        return array if np.shape(array)[-1:] in ((), (1,)) else array[..., self._kept]

    def _summed(self, values: Any, shape: tuple[int, ...]) -> Array:
        """Weigh the values, and sum them over the rows that have the same nodes."""
        values = values * self._weighted
        return (values.sum(axis=0) if shape[0] == 1 else values).ravel()

    def _add_chance(self, index: Array, gradient: Array, hessian: Array) -> None:
        """Add what the curve and the scatter do to each node's chance."""
        parameters, output = self.likelihood.parameters, self.likelihood.points.n_axes - 1
        axes = [*self.sums.blurs]
        curve = np.flatnonzero(parameters.mask("curve")[index] & (output in axes))
        places: dict[_Key, Any] = {("height", output): curve} if len(curve) else {}
        for kind in ("slop", "asymmetry", "tails") if axes else ():
            for place in np.flatnonzero(parameters.mask(kind)[index]):
                axis = int(index[place] - parameters[kind].start)
                if axis in axes or kind == "tails":
                    places[kind, axis] = place
        if not places:
            return
        first, second = (_finite(part[..., 0, :, :]) for part in self._local([*places])[1:])
        inputs = np.broadcast_arrays(*map(self._at_kept, self.sums.nodes.inputs))
        shape, flat, own = inputs[0].shape[-2:], [x.ravel() for x in inputs], [*places.values()]
        if len(curve):
            relation, coordinates = self.likelihood.relation, self.params[None, parameters["curve"]]
            jacobian = _finite(relation.jacobian(coordinates, flat)[index[curve], 0])
            gradient[curve] = first[0] * jacobian.reshape(-1, *shape)
            bends = (jacobian * self._summed(second[0, 0], shape)) @ jacobian.T
            if isinstance(relation, Plane):
                pulls = self._summed(first[0], shape)
                turns = relation.coefficient_derivatives(coordinates).hessian[:, :, 0]
                bends += (turns @ [pulls.sum(), *(flat @ pulls)])[np.ix_(*[index[curve]] * 2)]
            hessian[np.ix_(curve, curve)] = bends
        for i in range(bool(len(curve)), len(own)):
            gradient[own[i]] = first[i]
            for j in range(i + 1):
                bend = self._summed(second[i, j], shape)
                total = jacobian @ bend if own[j] is curve else bend.sum()
                hessian[own[i], own[j]] = hessian[own[j], own[i]] = total

    def _add_population(self, index: Array, gradient: Array, hessian: Array) -> None:
        """Add what the population does to each node's weight."""
        parameters = self.likelihood.parameters
        population = parameters.blocks.get("population")
        own = np.flatnonzero(parameters.mask("population")[index])
        if not (isinstance(population, Population) and len(own)):
            return
        centred, span = [*map(self._at_kept, self.sums.nodes.centred)], parameters["population"]
        shape, chosen = centred[0].shape[-2:], index[own] - span.start
        slopes, bends = population.derivatives(
            self.params[span], [x.ravel() for x in centred], self._summed(1.0, shape)
        )
        gradient[own] = -0.5 * slopes[chosen].reshape(-1, *shape)
        hessian[np.ix_(own, own)] = -0.5 * bends[np.ix_(chosen, chosen)]

    def _local(self, keys: list[_Key]) -> Derivatives:
        """Difference each node's chance by the few variables that it reads."""
        rows, scatter = self.rows, self.sums.scatter
        positions, blurs = (
            {axis: self._at_kept(value) for axis, value in each.items()}
            for each in (self.sums.positions, self.sums.blurs)
        )

        def value_and_size(kind: str, axis: int) -> tuple[Array, Array]:
            if kind not in ("height", "slop"):
                value = 1 / scatter.nu if kind == "tails" else (scatter.asymmetry or [])[axis]
                return value, np.ones((1, 1, 1))
            factor = rows.get(("factor", axis), 1.0)
            variance = rows["variance", axis] + scatter.variances[axis] * factor + blurs[axis]
            if kind == "height":
                return positions[axis], np.sqrt(variance)
            return scatter.variances[axis], variance / np.where(factor > 0, factor, 1.0)

        def moved_chance(moved: list[Array]) -> Array:
            at = dict(zip(keys, moved))
            own = {axis: at.get(("height", axis), value) for axis, value in positions.items()}
            return log_chance(self.tables, rows, own, blurs, scatter.varied(at))

        pairs = [value_and_size(*key) for key in keys]
        values, steps = [v + 0 * size for v, size in pairs], [STEP * size for _, size in pairs]
        lower = [0.0 if kind == "slop" and scatter.asymmetry else -np.inf for kind, _ in keys]
        return differentiate(moved_chance, values, steps, lower)


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0.0)
