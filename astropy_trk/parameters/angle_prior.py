"""The sampler's default prior on slopes, which is uniform in angle.

A flat prior on a slope puts all its weight on vertical lines, and can make a posterior improper.
"""

from collections.abc import Collection, Mapping

import numpy as np

from .._typing import Array
from ..modeling.relation import Plane, Relation
from .blocks import CurveBlock
from .groups import GroupedBlock
from .parameter_set import ParameterSet

__all__ = ["AnglePrior", "GroupedAnglePrior"]

# Changes below this fraction of a slope's own are rounding, and above it, a nonlinear map.
_ROUNDING, _NONLINEAR = 1e-9, 1e-6


class AnglePrior:
    """Uniform in a line's or plane's direction and in its perpendicular offset, in scaled axes.

    ``aspect`` turns each slope of a plane into the tangent of its angle, and ``arms`` does so for
    those parameters of a curve that are slopes. A parameter that is ``confined``, by a prior of
    its own or by two bounds, is left alone.
    """

    def __init__(
        self,
        parameters: ParameterSet,
        relation: Relation,
        best: Array,
        aspect: Array,
        arms: Mapping[str, float],
        confined: Collection[str],
    ) -> None:
        block = parameters.blocks["curve"]
        assert isinstance(block, CurveBlock)
        self._parameters, self._curve = parameters, parameters["curve"]
        self._relation, self._aspect = relation, aspect
        self._direction = best[self._curve][1:] if relation.is_free_plane else None
        loose = np.array([name not in confined for name in block.free_names], bool)
        self._arms = {n: a for n, a in arms.items() if n in block.free_names and n not in confined}
        # How many slopes are uniform in angle, and the power of 1 + |tilt|**2 that says so.
        self.count, self._power = len(self._arms), 0.0
        if isinstance(relation, Plane) and loose.any():
            self.count, self._power = _free_slopes(relation, best[self._curve], loose)

    def narrow(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Return the bounds, with a free line kept to the half turn centred on the best fit."""
        lower, upper = lower.copy(), upper.copy()
        if self._direction is not None and len(self._direction) == 1:
            ends = np.arctan(self._direction[0] / 2) + np.array([-np.pi / 4, np.pi / 4])
            lower[self._curve][1], upper[self._curve][1] = 2 * np.tan(ends.clip(-1.5707, 1.5707))
        return lower, upper

    def folded(self, params: Array) -> Array:
        """Return the same lines or planes, with their normals on the best fit's side."""
        if self._direction is not None:
            params = params.copy()
            curve = params[:, self._curve]
            far = self._facing_away(curve[:, 1:])
            curve[far, 0] *= -1
            curve[far, 1:] *= -4 / (curve[far, 1:] ** 2).sum(axis=1, keepdims=True)
        return params

    def _facing_away(self, directions: Array) -> Array:
        """Each plane has two normals, and must be counted once."""
        best = self._direction
        assert best is not None
        return directions @ best + (1 - (directions**2).sum(axis=1) / 4) * (1 - best @ best / 4) < 0

    def __call__(self, params: Array) -> Array:
        """Return the log density, per unit of each coordinate."""
        total, curve = np.zeros(len(params)), params[:, self._curve]
        if self._power:
            tilts = self._relation.coefficients(curve)[1:] * self._aspect[:, None]
            total -= self._power * np.log1p((tilts * tilts).sum(axis=0))
        elif self._arms:
            slopes = self._parameters.values(params, list(self._arms)).T
            total -= np.log1p((slopes * list(self._arms.values())) ** 2).sum(axis=1)
        if self._direction is not None:
            # The Jacobian from an offset and a stereographic direction to a height and slopes.
            square, size = (curve[:, 1:] ** 2).sum(axis=1) / 4, curve.shape[1]
            total += 2 * np.log1p(square) - (size + 1) * np.log(np.abs(1 - square))
            total[self._facing_away(curve[:, 1:])] = -np.inf
        return total


class GroupedAnglePrior(AnglePrior):
    """The prior of each group's curve. It counts once if they share their slopes."""

    def __init__(
        self,
        parameters: ParameterSet,
        relation: Relation,
        best: Array,
        aspect: Array,
        arms: Mapping[str, float],
        confined: Collection[str],
    ) -> None:
        block, self._places = parameters.blocks["curve"], parameters.places("curve")
        assert isinstance(block, GroupedBlock) and isinstance(block.block, CurveBlock)
        loose = {own for name, (own, _) in block.origins.items() if name not in confined}
        names, first = block.block.free_names, best[self._places[0]]
        super().__init__(
            ParameterSet([block.block]), relation, first, aspect, arms, {*names} - loose
        )
        self._is_separate = bool(self._arms.keys() & np.array(names)[block.separate].tolist())
        if isinstance(relation, Plane):
            change = np.abs(
                np.diff(relation.coefficients(np.array([first, first + 1e-3 * block.separate])))
            )
            self._is_separate = bool(change[1:].max() > _NONLINEAR * change.max())

    def __call__(self, params: Array) -> Array:
        own = params[:, self._places].reshape(len(params) * len(self._places), -1)
        each = super().__call__(own).reshape(len(params), -1)
        return each.sum(axis=1) if self._is_separate else each.mean(axis=1)


def _free_slopes(plane: Plane, best: Array, loose: Array) -> tuple[int, float]:
    """Return how many of a plane's slopes the ``loose`` parameters set, and the prior's power."""
    own = plane.reparametrisation.inner
    centre = own.to_model(best[None])[0]
    steps = np.abs(own.matrix).max(axis=1) * np.where(np.isfinite(own.upper), -1, 1)
    moves = np.array([0.0, 0.1, 0.2])[:, None, None] * np.diag(steps)[loose]
    planes = plane.coefficients(own.from_model(centre + moves.reshape(-1, len(centre))))
    start, near, far = planes.reshape(len(planes), 3, -1).transpose(1, 0, 2)
    change, bend = np.abs(near - start), np.abs(far - 2 * near + start)
    tilts = change[1:] > _ROUNDING * (change[1:].max() + 1e-3 * change[0])
    # A model such as AngleLine1D has chosen its own measure for the slope.
    if not tilts.any() or (bend[1:] > _NONLINEAR * change[1:])[tilts].any():
        return 0, 0.0
    count, shifts = int(tilts.any(axis=1).sum()), (~tilts.any(axis=0)).any()
    return count, (count + 1 + shifts) / 2
