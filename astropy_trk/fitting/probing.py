"""Check a fit against the likelihood itself, a few standard deviations either way."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from .._typing import Array
from ..data.logarithms import LN10
from ..likelihood.solution import Solution
from ..modeling.least_squares import Residuals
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
# So it is if a curve leaves a straight path by less than this share of its move, and that move's
# chi-squared is within these multiples of the Gaussian rise.
_SLIGHT_BEND, _EXPECTED = 0.03, (0.7, 1.4)
_MOST_GROUPS = 20
# The iterations of least squares that bring a profile's start back to the curve.
_MIMICRY = 20
# A start that then misses the curve by this chi-squared has lost it. Its stride is halved, at most
# this many times.
_LOST, _CUTS = 20.0, 3
# A limit is pinned to this share of its bracket, and sought this many times if it proves false.
_PINNED, _SEARCHES = 1e-3, 4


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
    sizes, guess = np.abs(found.values[rows]), np.abs(problem.guess[chosen])
    is_known, has_grown = stds > 0, (_PROBE * stds > sizes) & (sizes > _GROWN * guess) & (guess > 0)
    # A curve that is as good as linear in its parameters needs a probe no more than a polynomial.
    is_plain = not (is_turning or has_grown.any()) and is_known.all() and (trials == clipped).all()
    if is_plain and _is_quadratic(solution, found, trials):
        return Probe({}, [])
    values = posterior(np.concatenate([solution.params[None], clipped]))
    rises = (values[1:] - values[0]).reshape(2, -1) / found.inflation
    if rises.min(initial=0.0) < -_BETTER:
        return Probe({}, [], clipped[rises.argmin()])
    # A probe that a bound has cut short says nothing.
    ratios = np.where(
        (trials == clipped)[:, curve].all(axis=1).reshape(2, -1), rises / _PROBE**2, 1.0
    )
    if not is_bent:
        skewed = is_known & (ratios < _MISLEADING[0]).any(axis=0)
        return Probe({}, np.array(names)[skewed].tolist())
    is_suspect = np.where(is_known, _outside(ratios, _SUSPECT), found.undetermined[rows])
    is_suspect |= has_grown
    result, is_log = Probe({}, []), problem.start.reparametrisation.is_log[chosen]
    for place in np.flatnonzero(is_suspect).tolist():
        std = stds[place] / (LN10 * sizes[place] if is_log[place] else 1.0)
        path = _Profile(solution, found, chosen[place], moves[place], std, values[0])
        side, edge = path.limit()
        first_rises = np.array([*path.first_rises.values()])
        if path.better is not None:
            return Probe({}, [], path.better)
        if side:
            edge = float(10**edge if is_log[place] else edge)
            result.limits[names[place]] = (-np.inf, edge) if side > 0 else (edge, np.inf)
        elif is_known[place] and _outside(first_rises / _LIMIT**2, _MISLEADING):
            result.skewed.append(names[place])
    return result


def _weights(solution: Solution) -> Array:
    """Return the factors that turn changes in each row's height into standard deviations."""
    points = solution.problem.points
    variance = solution.likelihood.at_measured(solution.params[None]).variance
    weights = (points.row_weights * points.is_detection / variance).ravel()
    return np.sqrt(np.nan_to_num(weights, posinf=0.0))


def _is_quadratic(solution: Solution, found: Uncertainty, trials: Array) -> bool:
    """Whether errors are plain Gaussians, and the curve moves linearly out to the ``trials``."""
    problem, parameters = solution.problem, solution.likelihood.parameters
    if (
        not (solution.converged and problem.points.is_gaussian)
        or problem.points.limit is not None
        or problem.sharing
        or problem.data.selection
        or solution.posterior.prior is not None
        or parameters.mask("asymmetry", "tails").any()
    ):
        return False
    heights = problem.start.heights(np.vstack([solution.params, trials])[:, parameters["curve"]])
    below, above = ((heights[1:] - heights[0]) * _weights(solution)).reshape(
        2, len(trials) // 2, -1
    )
    bends, moves = (np.linalg.norm(above + side * below, axis=1) / 2 for side in (1, -1))
    # The moves must also be as long as the uncertainties say, which shows that those are sound.
    ratios = moves[None] ** 2 / (found.inflation * _PROBE**2)
    return bool((bends < _SLIGHT_BEND * moves).all() and not _outside(ratios, _EXPECTED).any())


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
        self._near_zero = abs(guess) or np.inf
        # The rise and the vector at each value, and the starts for each stride.
        self._known = {self.value: (0.0, self._best)}
        self._mimics: dict[tuple[float, float], tuple[Array, bool]] = {}
        places = parameters.places("curve")
        group = places[(places == place).any(axis=1).argmax()]
        self._others = group[self._free[group] & (group != self._place)]
        self._weights = _weights(solution)
        self.first_rises: dict[int, float] = {}
        self.better: Array | None = None

    def limit(self) -> tuple[int, float]:
        """Return the one side that is closed and its edge. The side is 0 for both or neither."""
        for _ in range(_SEARCHES):
            closed = [(side, ends) for side in (-1, 1) if (ends := self._bracket(side))]
            if len(closed) != 1 or self.better is not None:
                return 0, np.nan
            side, (inner, outer) = closed[0]
            if (edge := self._crossing(inner, outer)) is not None:
                return side, edge
        return side, self._inside(outer)

    def _bracket(self, side: int) -> tuple[float, float] | None:
        """Return values on either side of the limit, or a bound twice, or None if it is open."""
        inner = self.value
        if side * self.value < 0 and _GROWN * _LIMIT * self._stride > abs(self.value):
            # A scale that has run away meets its limit on the way to zero, which strides leap.
            for outer in np.clip(self.value / _SHRINK ** np.arange(1, _SHRINKS), *self._bounds):
                if closed := self._advance(inner, outer):
                    return closed
                if abs(inner := outer) < self._near_zero:
                    break
        inner, rise = self.value, np.inf
        for count in range(_STRIDES):
            wanted = self.value + side * _LIMIT * self._stride * _STRIDE**count
            outer = float(np.clip(wanted, *self._bounds))
            if count == 0 and outer == wanted:
                self.first_rises[side] = self._rise(outer, _MISLEADING[1] * _LIMIT**2)
            if closed := self._advance(inner, outer):
                return closed
            if outer != wanted:
                return (outer, outer)
            before, rise = rise, self._rise(outer)
            # Further out, a model's rounding makes each step slow and tells nothing.
            is_far = count > 3 and abs(outer - self.value) > _FAR * abs(self.value)
            is_level = abs(rise - before) < _LEVEL * max(rise, _BETTER / 2)
            if count > 1 and is_level and (is_far or rise > _BETTER / 2):
                return None
            inner = outer
        return None

    def _crossing(self, inner: float, outer: float) -> float | None:
        """Return where the profile rises to the limit's level, or None if it only seemed to."""

        def excess(value: float) -> float:
            # Rounded, so that the search ends on the level however far away it began.
            return round(np.sqrt(np.clip(self._rise(value), 0.0, 100.0)) - _LIMIT, 2)

        # At a bound there is no crossing.
        if not excess(inner) < 0 < excess(outer):
            return inner if excess(inner) >= 0 else outer
        width = abs(outer - inner)
        xtol = _PINNED * min(width, abs(inner), abs(outer)) + 1e-12 * width
        edge = float(brentq(excess, inner, outer, xtol=xtol))
        if not excess(edge):
            return edge
        # The search closed in on a jump, which may be a failed fit. Try again from close by.
        failed = [value for value, (rise, _) in self._known.items() if not rise < _LIMIT**2]
        failed = [value for value in failed if (value - inner) * (outer - inner) > 0]
        for value in failed:
            del self._known[value]
        return None if excess(min(failed, key=lambda v: abs(v - edge))) < 0 else edge

    def _inside(self, value: float) -> float:
        """Return the nearest value on the way to this one at which the profile is low."""
        low, high = sorted((self.value, value))
        passed = (v for v, (r, _) in self._known.items() if low <= v <= high and r < _LIMIT**2)
        return min(passed, key=lambda other: abs(other - value))

    def _advance(self, inner: float, outer: float, cuts: int = _CUTS) -> tuple[float, float] | None:
        """Go on to ``outer``, and return values on either side of the limit if that comes first.

        A stride that loses the curve is halved, since the likelihood is slow and treacherous there.
        """
        if cuts and outer not in self._known and not self._mimic(outer)[1]:
            middle = (inner + outer) / 2
            return self._advance(inner, middle, cuts - 1) or self._advance(middle, outer, cuts - 1)
        is_open = self._rise(outer) < _LIMIT**2 and self.better is None
        return None if is_open else (inner, outer)

    def _rise(self, value: float, ceiling: float = _LIMIT**2) -> float:
        """Return the profile. Well above ``ceiling`` it is only rough."""
        if value not in self._known:
            starts, is_close = self._mimic(value)
            # A prior may forbid even a close copy of the curve.
            starts = starts[:1] if is_close and self._posterior.prior is None else starts
            held = self._free, self._row, self._place, value - self._origin
            found, params = profile(
                self._posterior, starts, *held, ceiling=self._least + ceiling * self._inflation
            )
            self._known[value] = (found - self._least) / self._inflation, params
            if self._known[value][0] < -_BETTER:
                self.better = params
        return self._known[value][0]

    def _mimic(self, value: float) -> tuple[Array, bool]:
        """Return starts at ``value``, and whether the first is close to the last curve on the way.

        Valleys bend, so a straight stride lands far up their side. Least squares comes down at a
        small part of the likelihood's cost, and without letting the slop swallow the misfit.
        """
        if (inner := self._inside(value), value) in self._mimics:
            return self._mimics[inner, value]
        likelihood, others, row = self._posterior.likelihood, self._others, self._row
        heights, curve = likelihood.problem.start.heights, likelihood.parameters["curve"]
        last, gone = self._known[inner][1], inner - self.value
        slope = (last - self._best) / gone if abs(gone) > 1e-3 * self._stride else self._slope
        starts = np.array([self._best + slope * (value - self.value), last])
        target = heights(last[None, curve]) * self._weights

        def complete(moved: Array) -> Array:
            params = last[None].repeat(len(moved), axis=0)
            params[:, others] = moved
            params[:, self._place] += (value - self._origin - params @ row) / row[self._place]
            return params

        def misses(moved: Array) -> Array:
            own = heights(complete(moved)[:, curve]) * self._weights
            return np.where(np.isfinite(target), own - target, 0.0)

        lower, upper = self._posterior.lower[others], self._posterior.upper[others]
        trials = np.clip(starts[:, others], lower, upper)
        nearest = trials[np.nan_to_num((misses(trials) ** 2).sum(axis=1), nan=np.inf).argmin()]
        size = float(np.fmax.reduce(np.abs(target), axis=None, initial=1.0))
        moved = Residuals(misses, lower, upper, size).minimum(nearest, _MIMICRY)[None]
        is_close = bool((misses(moved) ** 2).sum() < _LOST * self._inflation)
        self._mimics[inner, value] = np.concatenate([complete(moved), starts]), is_close
        return self._mimics[inner, value]
