"""Check a fit against the likelihood itself, a few standard deviations either way."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from .._typing import Array
from ..data.logarithms import LN10
from ..likelihood.solution import Solution
from ..modeling.relation import Curve
from ..optimize.profile import profile
from .uncertainty import Uncertainty

__all__ = ["Probe", "probe"]

# In standard deviations: where the likelihood is probed, and where a limit lies.
_PROBE, _LIMIT = 3.0, 2.0
# A rise outside these multiples of the Gaussian one calls for the profile, or if it is the
# profile's own, means that a standard deviation misleads.
_SUSPECT, _MISLEADING = (0.45, 8.0), (0.4, 2.5)
# The profile is followed in strides of this factor, this many times: to 13,000 sigma.
_STRIDE, _STRIDES = 3.0, 9
# Towards zero it is followed by this factor, at most this many times.
_SHRINK, _SHRINKS = 10.0, 20
# A parameter that has grown by this factor, and is still near zero in sigma, may be running away.
_GROWN = 5.0
# A profile that has risen, and then changes by less than this share in a stride, has levelled off.
_LEVEL = 0.03
# One that has not risen must first be followed to this many times the value.
_FAR = 100.0
# A fall in -2 ln L that shows another optimum, and not the noise of the first.
_BETTER = 0.5
# Over a turn of this many radians, a plane's likelihood is as good as quadratic.
_SLIGHT_TURN = 0.05
_MOST_GROUPS = 20


class Probe(NamedTuple):
    # The range of each parameter that is bounded on one side only.
    limits: dict[str, tuple[float, float]]
    # The parameters whose likelihood is far from Gaussian.
    skewed: list[str]
    # A vector that fits better than the solution, if one turned up.
    better: Array | None = None


def probe(solution: Solution, found: Uncertainty) -> Probe:
    """Probe each of the model's parameters, with the others following it."""
    posterior, problem = solution.posterior, solution.problem
    parameters = solution.likelihood.parameters
    relation, curve = problem.start.relation, parameters["curve"]
    is_bent = isinstance(relation, Curve) and not relation.is_linear
    is_turning = (
        problem.uncertain[:-1].any() and np.abs(found.root[:, curve]).max(initial=0) > _SLIGHT_TURN
    )
    if (
        not (is_bent or is_turning)
        or not np.isfinite(found.inflation)
        or solution.minimum.at_prior_edge
    ):
        return Probe({}, [])
    # Of many groups' own parameters, a few stand for the rest.
    chosen = np.unique(parameters.places("curve")[:_MOST_GROUPS])
    names = [parameters.free_names[place] for place in chosen]
    rows = [parameters.names.index(name) for name in names]
    stds = np.sqrt(found.covariance.diagonal())[rows]
    moves = np.nan_to_num(found.factors[rows] @ found.root / stds[:, None])
    trials = solution.params + _PROBE * np.concatenate([-moves, moves])
    clipped = np.clip(trials, posterior.lower, posterior.upper)
    values = posterior(np.concatenate([solution.params[None], clipped]))
    rises = (values[1:] - values[0]).reshape(2, -1) / found.inflation
    if rises.min(initial=0.0) < -_BETTER:
        return Probe({}, [], clipped[rises.argmin()])
    # A probe that a bound has cut short says nothing.
    ratios = np.where(
        (trials == clipped)[:, curve].all(axis=1).reshape(2, -1), rises / _PROBE**2, 1.0
    )
    is_known = stds > 0
    if not is_bent:
        skewed = is_known & (ratios < _MISLEADING[0]).any(axis=0)
        return Probe({}, np.array(names)[skewed].tolist())
    is_suspect = np.where(is_known, _outside(ratios, _SUSPECT), found.undetermined[rows])
    sizes, guess = np.abs(found.values[rows]), np.abs(problem.guess[chosen])
    is_suspect |= (_PROBE * stds > sizes) & (sizes > _GROWN * guess) & (guess > 0)
    result, is_log = Probe({}, []), problem.start.reparametrisation.is_log[chosen]
    for place in np.flatnonzero(is_suspect).tolist():
        std = stds[place] / (LN10 * sizes[place] if is_log[place] else 1.0)
        path = _Profile(solution, found, chosen[place], moves[place], std, values[0])
        ends = [path.bracket(side) for side in (-1, 1)]
        if path.better is not None:
            return Probe({}, [], path.better)
        closed = [(side, end) for side, end in zip((-1, 1), ends) if end is not None]
        if len(closed) == 1:
            side, end = closed[0]
            edge = float(10 ** path.crossing(*end) if is_log[place] else path.crossing(*end))
            result.limits[names[place]] = (-np.inf, edge) if side > 0 else (edge, np.inf)
        elif is_known[place] and _outside(np.array(path.first_rises) / _LIMIT**2, _MISLEADING):
            result.skewed.append(names[place])
    return result


def _outside(ratios: Array, bounds: tuple[float, float]) -> Array:
    return np.asarray(((ratios < bounds[0]) | (ratios > bounds[1])).any(axis=0))


class _Profile:
    """The profile of one of a curve's parameters, followed outwards from the best fit."""

    def __init__(
        self,
        solution: Solution,
        found: Uncertainty,
        place: int,
        move: Array,
        std: float,
        least: float,
    ) -> None:
        own = solution.problem.start.reparametrisation.inner
        guess = solution.problem.guess[place]
        if solution.problem.start.reparametrisation.is_log[place]:
            guess = np.log10(guess)
        parameters = solution.likelihood.parameters
        self._posterior, self._best, self._least = solution.posterior, solution.params, least
        self._row, self._origin = np.zeros(parameters.size), own.origin[place]
        self._row[parameters["curve"]] = own.matrix[place]
        self._bounds, self._inflation = (own.lower[place], own.upper[place]), found.inflation
        self.value = self._origin + self._row @ self._best
        # A parameter that has run away has no standard deviation, but has come from its start.
        travelled = abs(self.value - guess) or abs(self.value) or 1.0
        self._stride = std if std > 0 else float(travelled) / 8
        self._slope: Array = move / std if std > 0 else 0 * move
        # The coordinate that gives way must be free to, and should be the one that matters most.
        is_loose = np.isinf(parameters.upper - parameters.lower) | (
            np.arange(parameters.size) == place
        )
        self._place = int(np.argmax(np.abs(self._row * move) * is_loose)) if std > 0 else place
        self._free = parameters.free & np.isin(np.arange(parameters.size), solution.minimum.index)
        self._last, self._near_zero = self._best, abs(guess) or np.inf
        self.first_rises: list[float] = []
        self.better: Array | None = None

    def bracket(self, side: int) -> tuple[float, float] | None:
        """Return values on either side of the limit, or a bound twice, or None if it is open."""
        inner, self._last = self.value, self._best
        if side * self.value < 0 and _GROWN * _LIMIT * self._stride > abs(self.value):
            # A scale that has run away meets its limit on the way to zero, which strides leap.
            for outer in np.clip(self.value / _SHRINK ** np.arange(1, _SHRINKS), *self._bounds):
                if not self._rise(outer) < _LIMIT**2:
                    return inner, outer
                if abs(inner := outer) < self._near_zero:
                    break
            inner, self._last = self.value, self._best
        rise = np.inf
        for count in range(_STRIDES):
            wanted = self.value + side * _LIMIT * self._stride * _STRIDE**count
            outer = float(np.clip(wanted, *self._bounds))
            before, rise = rise, self._rise(outer)
            if count == 0 and outer == wanted:
                self.first_rises.append(rise)
            if self.better is not None or not rise < _LIMIT**2:
                return inner, outer
            if outer != wanted:
                return (outer, outer)
            # Further out, a model's rounding makes each step slow and tells nothing.
            is_far = count > 3 and abs(outer - self.value) > _FAR * abs(self.value)
            is_level = abs(rise - before) < _LEVEL * max(rise, _BETTER / 2)
            if count > 1 and is_level and (is_far or rise > _BETTER / 2):
                return None
            inner = outer
        return None

    def crossing(self, inner: float, outer: float) -> float:
        """Return where, between two values, the profile has risen to the limit's level."""
        self._last = self._best

        def excess(value: float) -> float:
            # Rounded, so that the search ends on the level however far away it began.
            return round(np.sqrt(np.clip(self._rise(value), 0.0, 100.0)) - _LIMIT, 2)

        try:
            return brentq(excess, inner, outer, xtol=1e-12 * abs(outer - inner) + 1e-300)
        # At a bound there is no crossing, and a profile that is started anew may not repeat.
        except ValueError:
            return outer

    def _rise(self, value: float) -> float:
        gone = self._origin + self._row @ self._last - self.value
        slope = (self._last - self._best) / gone if abs(gone) > 1e-3 * self._stride else self._slope
        starts = np.array([self._best + slope * (value - self.value), self._last])
        found, params = profile(
            self._posterior, starts, self._free, self._row, self._place, value - self._origin
        )
        rise = (found - self._least) / self._inflation
        if rise < -_BETTER:
            self.better = params
        if rise < 4 * _LIMIT**2:
            self._last = params
        return rise
