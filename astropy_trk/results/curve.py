"""The fitted curve, its slope and its slop at new inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy import units as u

from .._typing import Array
from ..data.columns import read_column
from ..likelihood.surfaces import Curved
from ..problem.assemble import Problem

__all__ = ["Curve"]


class Curve:
    """Evaluates parameter vectors at given inputs, in the user's units."""

    def __init__(self, problem: Problem, inputs: Sequence[Any]) -> None:
        data = problem.data
        if len(inputs) == 1 and len(data.names) > 2:
            inputs = inputs[0]
        if len(inputs) != len(data.names) - 1:
            raise ValueError(
                f"The model takes the inputs {data.names[:-1]}, but got {len(inputs)}."
            )
        columns = [self._read(*named) for named in zip(data.names, data.units, inputs)]
        self.inputs = np.array(np.broadcast_arrays(*columns)).reshape(len(columns), -1)
        self._problem, self._frame = problem, problem.relation.frame
        self._scaled = (self.inputs - self._frame.centre[:-1, None]) / self._frame.unit[:-1, None]

    @staticmethod
    def _read(name: str, unit: Any, given: Any) -> Array:
        values, own, mask = read_column(name, given)
        if own is not None and not isinstance(own, u.UnrecognizedUnit):
            values = own.to(unit or u.dimensionless_unscaled, values, u.spectral())
        return values if mask is None else np.where(mask, np.nan, values)

    def _heights(self, params: Array, inputs: Array) -> Array:
        objective = self._problem.objective
        values = objective.surface.expand(params[:, objective.layout.curve])
        return objective.surface.height(values[:, :, None], list(inputs))

    def heights(self, params: Array) -> Array:
        """Return the (K, M) curves."""
        return self._frame.centre[-1] + self._frame.unit[-1] * self._heights(params, self._scaled)

    def changes(self, params: Array, moves: Array) -> Array:
        """Return the (moves, M) changes in the curve from small moves of one vector."""
        up, down = (self._heights(params + sign * moves, self._scaled) for sign in (1, -1))
        return (up - down) * (self._frame.unit[-1] / 2)

    def slop(self, params: Array) -> Array:
        """Return the (K, M) standard deviations of the slop, seen along the output."""
        problem, frame = self._problem, self._frame
        variances = problem.objective.slop_variances(params).T[:, :, None]
        total = variances[-1] + np.zeros(self.inputs.shape[1])
        surface, size = problem.objective.surface, len(self.inputs)
        for axis, step in enumerate(
            surface.steps if isinstance(surface, Curved) else np.ones(size)
        ):
            if variances[axis].any():
                move = step * np.eye(size)[axis, :, None]
                up, down = (self._heights(params, self._scaled + sign * move) for sign in (1, -1))
                total = total + variances[axis] * ((up - down) / (2 * step)) ** 2
        return np.sqrt(total) * frame.unit[-1]
