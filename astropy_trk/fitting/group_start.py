"""A first fit of several groups at once, in the output alone."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._differences import Derivatives
from .._typing import Array
from ..data.labels import Labels
from ..modeling.build import RelationBuilder
from ..modeling.groups import GroupedStart, group_places
from ..optimize.newton import minimise

__all__ = ["GroupedBuilder"]

# An atypical row keeps this share of its weight, in case its group has no other.
_FAINT = 1e-6
# The gain in -2 ln L at which to stop, and that which another start must bring.
_ROUGH, _FAR_BETTER = 0.01, 16.0
# A group's fit is poor if it leaves this share of its variance, or runs of residuals this unlikely.
_UNEXPLAINED, _RUNS = 0.5, 3.0
# The groups whose own fits are tried as starts for the shared parameters.
_LEADERS = 3


@dataclass(frozen=True)
class _Squares:
    """The `Objective` N ln(sum of squares), which is -2 ln L if the weights are only relative."""

    start: GroupedStart
    weights: Array
    noise = 1e-9

    @cached_property
    def _bounds(self) -> Array:
        bounds = np.empty((2, self.start.coordinates.shape[1]))
        bounds[:, self.start.places] = np.array(self.start.relation.reparametrisation.bounds)[
            :, None
        ]
        return bounds

    @property
    def lower(self) -> Array:
        return self._bounds[0]

    @property
    def upper(self) -> Array:
        return self._bounds[1]

    @property
    def max_step(self) -> Array:
        return np.full(len(self.lower), 1e6 if self.start.relation.is_linear else 3.0)

    def residuals(self, params: Array) -> Array:
        return (self.start.points.coords[-1] - self.start.heights(params)) * self.weights

    def __call__(self, params: Array) -> Array:
        squares = np.square(self.residuals(params)).sum(axis=1) + 1e-26
        return np.fmin(len(self.weights) * np.log(squares), np.inf)

    def derivatives(self, params: Array, index: Array) -> Derivatives:
        residuals, start = self.residuals(params)[0], self.start
        jacobian = start.jacobian(params[0])[index] * self.weights
        squares = residuals @ residuals + 1e-26
        factor = 2 * len(residuals) / squares
        return Derivatives(
            np.fmin([len(residuals) * np.log(squares)], np.inf),
            -factor * np.reshape(jacobian @ residuals, (1, -1)),
            (factor * (jacobian @ jacobian.T)).toarray()[None],
        )


@dataclass(frozen=True)
class GroupedBuilder(RelationBuilder):
    """Its ``guess`` holds the values of all the groups."""

    @property
    def _groups(self) -> Labels:
        assert self.data.groups is not None
        return self.data.groups

    @cached_property
    def _places(self) -> Array:
        assert self.separate is not None
        return group_places(self.separate, len(self._groups.names))

    @property
    def _plain(self) -> RelationBuilder:
        return RelationBuilder(**{name: getattr(self, name) for name in self.__dataclass_fields__})

    def build(self) -> GroupedStart:
        assert self.guess is not None
        if not self.function.is_pointwise():
            raise ValueError(
                "groups cannot be given with a model whose value at one x depends on the others, "
                "as with convolve_models."
            )
        guess = self._about(self.guess[self._places])
        start = self._fitted(guess)
        if start.relation.is_linear:
            return start
        if self.may_restart and self._is_doubtful(start):
            best = min(self._from_own_fits(start), key=self._misfit, default=start)
            if self._misfit(best) < self._misfit(start) - _FAR_BETTER:
                start = replace(best, restarted=True)
        values = self._values(start)
        # One group's curve may be undefined at another's rows.
        with suppress(ValueError):
            start = replace(self._about(values), restarted=start.restarted)
        if self.uncertain_inputs and not (self.function.is_at_defaults or start.restarted):
            # A fit that ignores the inputs' errors cannot rule out the user's start.
            given = start.reparametrisation.from_model(self.guess)
            return replace(start, coordinates=np.vstack([start.coordinates, given]))
        return start

    def _about(self, values: Array) -> GroupedStart:
        """Lay out coordinates about the middle of (groups, P) values, and start at those."""
        one, places = replace(self._plain, guess=np.median(values, axis=0)).build(), self._places
        coordinates, unidentified = np.empty((2, places.max(initial=-1) + 1))
        own = one.reparametrisation
        coordinates[places] = (
            one.coordinates[0] if one.relation.is_linear else own.from_model(values)
        )
        unidentified[places] = one.unidentified
        return GroupedStart(
            one.scaling,
            one.points,
            one.relation,
            coordinates[None],
            unidentified > 0,
            group=self._groups.index,
            places=places,
        )

    def _values(self, start: GroupedStart) -> Array:
        return start.relation.reparametrisation.to_model(start.coordinates[0, self._places])

    def _squares(self, start: GroupedStart) -> _Squares:
        points = start.points
        rows = np.where(points.is_typical, 1.0, _FAINT) * np.isfinite(start.residuals)
        return _Squares(start, self.weights(points, self.precision, rows))

    def _misfit(self, start: GroupedStart) -> float:
        return float(self._squares(start)(start.coordinates[:1])[0])

    def _fitted(self, start: GroupedStart) -> GroupedStart:
        """Fit each group's own parameters, lest their misfit upset the shared ones, then all."""
        squares, params = self._squares(start), start.coordinates
        every = np.ones(params.shape[1], bool)
        own = np.isin(np.arange(len(every)), self._places[:, self.separate])
        if start.relation.is_linear and not self.constrained.any():
            # One step of Newton's method is exact.
            return start.at(minimise(squares, params, every, maxiter=1, tolerance=np.inf).params[0])
        for free in (own, every):
            params = minimise(squares, params, free, maxiter=self.maxiter, tolerance=_ROUGH).params
        return start.at(params[0])

    def _is_doubtful(self, start: GroupedStart) -> bool:
        """Whether the fit began from a model's defaults, or describes some group poorly."""
        if self.function.is_at_defaults or np.all(self.separate):
            return True
        points, group = start.points, self._groups.index
        order = np.lexsort([points.coords[0], group])
        residuals, signal = np.array([start.residuals, start.within_groups(points.coords[-1])])[
            :, order
        ]
        left, whole, runs, counts = (
            np.bincount(group[order], values * points.is_typical[order])
            for values in (residuals**2, signal**2, residuals * np.roll(residuals, 1), 1.0)
        )
        is_poor = (left > _UNEXPLAINED * whole) | (runs * np.sqrt(counts) > _RUNS * left)
        return bool((is_poor & (counts > 2 * len(self.lower))).any())

    def _from_own_fits(self, joint: GroupedStart) -> list[GroupedStart]:
        """Return joint fits that start from the groups' own, and from one of all their rows."""
        assert self.guess is not None and self.separate is not None
        members, size = self._groups.members(), len(self.lower)
        values, fitted = self._values(joint), []
        for number, rows in enumerate(members):
            if joint.points.is_typical[rows].sum() > size + 1:
                values[number] = self._alone(rows, self.guess[self._places[number]])
                fitted.append(number)
        pooled = self._alone(np.arange(len(self.data)), self.guess[self._places[0]])
        candidates = [np.tile(pooled, (len(members), 1))]
        if fitted:
            leaders = sorted(fitted, key=lambda number: -len(members[number]))[:_LEADERS]
            shared = [
                np.median(values[fitted], axis=0),
                *values[leaders] * (not self.separate.all()),
            ]
            candidates += [np.where(self.separate, values, row) for row in shared]
            candidates += [np.tile(values[number], (len(members), 1)) for number in leaders]
        found = []
        for candidate in candidates:
            with suppress(ValueError):
                found.append(self._fitted(self._about(candidate)))
        return found

    def _alone(self, rows: Array, guess: Array) -> Array:
        """Return the first fit of some rows, as if there were no others."""
        atypical, precision = (
            None if a is None else a[rows] for a in (self.atypical, self.precision)
        )
        start = replace(
            self._plain,
            data=self.data.take(rows),
            guess=guess,
            separate=None,
            atypical=atypical,
            precision=precision,
        ).build()
        return start.reparametrisation.to_model(start.coordinates[0])
