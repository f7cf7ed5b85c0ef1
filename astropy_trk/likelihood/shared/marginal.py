"""Any likelihood, with the numbers that shift its rows integrated out by Laplace's method.

-2 ln L is the least value over the numbers, prior included, plus ln det M. That is exact for
Gaussian errors about a plane. M is built from the expected information, so that it does not
depend on the numbers. Without it, a number for each of many labels would bias the slop.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._differences import Derivatives, differentiate
from ..._typing import Array
from ...data.points import Points
from ..base import Likelihood
from ..ellipse import Ellipse, Projection, Tangent
from .clumps import Clumps
from .likelihood import SharedLikelihood
from .precision import Loadings, Precision, whiten

__all__ = ["MarginalLikelihood", "Mode"]

# The step of the differences by a row's shift, and by a parameter, in standard deviations.
_STEP = 0.02
# The most that a parameter's step may change any row's information, relatively.
_GENTLE = 1e-3
# Rows whose curvature is within this share of that expected are Gaussian.
_GAUSSIAN = 1e-5
# The search for the numbers stops at this gain in -2 ln L, for a value and for derivatives.
_ROUGH, _FINE = 1e-3, 1e-7
_MAX_STEPS, _LONGEST = 60, 3.0
# The entries of the largest array, in one block of vectors.
_BLOCK = 400_000
# The most coordinates whose Hessian is completed by differencing the gradient.
_MOST_DIFFERENCED = 40
# Shared errors link the groups' own slops. Up to this many coordinates, every pair is differenced.
_MOST_PAIRED = 8


class Mode(NamedTuple):
    """The best numbers for each of K vectors."""

    numbers: Array
    # -2 ln L there, without the determinant.
    value: Array
    # (a, K, N): the step of each row's differences.
    steps: Array
    # The expected precision, and the rows' own (a, a, K, N) curvature unless that is the same.
    expected: Precision
    observed: Array | None


@dataclass(frozen=True)
class MarginalLikelihood(SharedLikelihood):
    @cached_property
    def inner(self) -> Likelihood:
        problem = self.problem
        return self._of(
            problem.for_population if self.method == "integral" else problem.independent
        )

    @property
    def _clumps(self) -> Clumps | None:
        return self.problem.clumps if self.method == "integral" else None

    @property
    def _loadings(self) -> Loadings:
        return (self._clumps or self.sharing).loadings

    @cached_property
    def _places(self) -> Array:
        """Where the numbers of the shared errors lie, among those of any clumps."""
        return self._clumps.places if self._clumps else np.arange(self._loadings.size)

    @property
    def cost(self) -> int:
        return (
            8 * self.inner.cost + self._loadings.border.size * self._loadings.border.shape[2] // 100
        )

    @cached_property
    def inexact(self) -> Array:
        """Where a shift mimics a parameter, the Hessian is a small difference of large parts."""
        moves_inputs = self._loadings.directions[:, self.points.n_axes :].any()
        moves_inputs |= self.problem.shifted[:-1].any()
        mimics = self.parameters.mask("curve", *["population"] * int(moves_inputs))
        return (mimics | self.inner.inexact) & (mimics.sum() <= _MOST_DIFFERENCED)

    def information(self, params: Array, index: Array) -> Array:
        if (
            self.inner.inexact.any()
            or (mode := self._mode(params[None], _FINE)).observed is not None
        ):
            return super().information(params, index)
        return self._at_mode(params, index, mode)[0].hessian

    @property
    def hessian_steps(self) -> tuple[tuple[float, float], ...]:
        return (0.05, -0.05), (0.3, -0.3)

    def ellipse(self, params: Array, points: Points) -> Ellipse:
        """Return each row's own part of its errors."""
        return self.inner.ellipse(params, self.inner.points)

    def terms(self, params: Array, shifts: Array | None = None) -> Array:
        """What is not any one row's is shared out between them all."""
        mode = self._mode(params, _FINE)
        rest = self._cost(mode.numbers) + self._total(params, mode) - mode.value
        own = self.inner.terms(params, self._shifts(np.nan_to_num(mode.numbers)))
        return own + np.nan_to_num(rest[:, None]) / self.points.count

    def deviance(self, params: Array) -> Array:
        totals = [self._total(own, self._mode(own, _ROUGH)) for own in self._blocks(params)]
        return np.fmin(np.concatenate(totals), np.inf)

    def derivatives(self, params: Array, index: Array) -> Derivatives:
        return Derivatives(*map(np.array, zip(*(self._derivatives(p, index) for p in params))))

    def gradients(self, params: Array, index: Array) -> Array:
        return np.array([self._derivatives(p, index, held=True).gradient for p in params])

    def tangents(self, params: Array) -> tuple[Tangent, Projection]:
        """Return the tangents of the data less their shifts."""
        found = [self._stacked(own.tangents(p)[0]) for p, own in self._corrected(params)]
        return self._projected(params, list(np.concatenate(found, axis=1)))

    def positions(self, params: Array) -> Array:
        return np.concatenate([own.positions(p) for p, own in self._corrected(params)], axis=1)

    def pulls(self, params: Array, rows: Array | slice = slice(None)) -> Array:
        """Return the pulls made independent, each staying as near to its own row's as can be."""
        loadings, found = self._loadings, []
        for vector in params[:, None]:
            numbers = np.nan_to_num(self._mode(vector, _FINE).numbers)
            own = self._less(numbers)
            projection = own.tangents(vector)[1]
            normal = np.array(np.broadcast_arrays(*projection.normal, self.points.coords[-1:]))[
                :-1, 0
            ]
            lever = (loadings.directions[:, : len(normal)] * normal).sum(axis=1)
            lever = lever / np.sqrt(projection.variance.ravel())
            lever = np.where(self.points.is_detection, np.nan_to_num(lever), 0.0)
            pulls = own.pulls(vector)[0]
            raw = np.nan_to_num(pulls) + (lever * loadings.along(numbers)[:, 0]).sum(axis=0)
            found.append(whiten(loadings, lever, raw) + 0 * pulls)
        return np.array(found)[:, rows]

    def numbers(self, params: Array) -> tuple[Array, Array]:
        named = self._places[: sum(len(places) for _, places in self.sharing.places)]
        numbers = [self._mode(own, _FINE).numbers[:, named] for own in self._blocks(params)]
        curvature = self._curvature(self._mode(params[:1], _FINE))
        return np.concatenate(numbers), curvature.variances()[named]

    def simulate(self, params: Array, inputs: Array, random: np.random.Generator) -> Array:
        own = self.sharing.loadings
        shifts = own.on_axes(own.along(random.standard_normal((1, own.size))))
        return self.inner.simulate(params, inputs, random) + shifts[:, 0]

    def _total(self, params: Array, mode: Mode) -> Array:
        return self._laplace(mode)

    def _laplace(self, mode: Mode) -> Array:
        return mode.value + self.statistic.has_widths * mode.expected.log_det

    def _log_ratio(self, params: Array) -> float:
        return float(self._precision(self._information(params[None])).log_det[0])

    @cached_property
    def _prior(self) -> Array:
        """Each number z costs 2 a z + b z**2 + c. These are a, b and c."""
        prior = np.zeros((3, self._loadings.size)) + [[0.0], [1.0], [0.0]]
        if self.method == "integral":
            prior[:2, self._places] += self.sharing.input_jacobian
        return prior + self._clumps.prior if self._clumps else prior

    def _cost(self, numbers: Array) -> Array:
        tilt, stiffness, constant = self._prior
        return ((2 * tilt + stiffness * numbers) * numbers + constant).sum(axis=1)

    def _precision(self, weights: Array) -> Precision:
        return Precision(self._loadings, weights, self._prior[1])

    def _blocks(self, params: Array) -> list[Array]:
        entries = 4 * len(self.points) + self._loadings.border.size + self._loadings.local.size
        return np.array_split(params, min(1 + len(params) * entries // _BLOCK, len(params)))

    def _shifts(self, numbers: Array) -> Array:
        return self._loadings.on_axes(self._loadings.along(numbers))

    def _less(self, numbers: Array) -> Likelihood:
        """Return the inner likelihood of the data less one vector's shifts."""
        problem = self.inner.problem
        return self._of(problem.with_points(problem.points.shifted(self._shifts(numbers)[:, 0])))

    def _corrected(self, params: Array) -> list[tuple[Array, Likelihood]]:
        numbers = np.nan_to_num(self._mode(params, _ROUGH).numbers)
        return [(p, self._less(own)) for p, own in zip(params[:, None], numbers[:, None])]

    def _information(self, params: Array) -> Array:
        """Return the (a, a, K, N) expected W."""
        directions, whole = self._loadings.directions, self.inner.shift_precision(params)
        if directions.shape[1:] == (len(whole), 1):
            axes = directions[..., 0].argmax(axis=1)
            return whole[axes[:, None], axes]
        moves, centres = np.split(directions[:, :, None], [len(whole)], axis=1)
        moves = moves + np.zeros(whole.shape[2:])
        if self._clumps:
            # To move a row's centre is to move the row the other way, along the curve.
            moves[:, :-1] -= centres
            for axis, tilt in enumerate(self.at_measured(params).normal[:-1]):
                moves[:, -1] += centres[:, axis] * tilt
        return np.einsum("aikn,bikn->abkn", np.einsum("ajkn,ijkn->aikn", moves, whole), moves)

    def _by_shift(self, params: Array, along: Array, steps: Array) -> Derivatives:
        """Return each row's weighted term, with its derivatives by its own shift."""

        def terms(moved: list[Array]) -> Array:
            shifts = self._loadings.on_axes(np.array(moved))
            vectors = np.tile(params, (len(moved[0]), 1))
            found = self.inner.terms(vectors, shifts.reshape(len(shifts), len(vectors), -1))
            return found.reshape(moved[0].shape) * self.points.row_weights

        return differentiate(terms, along, steps)

    def _mode(self, params: Array, tolerance: float) -> Mode:
        """Find the numbers by Newton's method, which for Gaussian rows takes one step."""
        loadings, weights = self._loadings, self._information(params)
        expected, widest = self._precision(weights), self.points.spread.min()
        own = weights.diagonal().transpose(2, 0, 1)
        # A limit has no expected information, and takes its step from the other rows.
        own = np.where(self.points.is_detection, own, own.mean(axis=2, keepdims=True))
        steps = _STEP * np.fmin(own**-0.5, widest)
        numbers, move = np.zeros((2, len(params), loadings.size))
        value, least = np.full((2, len(params)), np.inf)
        observed, going = weights.copy(), np.arange(len(params))
        for count in range(_MAX_STEPS):
            at = numbers[going] + move[going]
            terms, first, second = self._by_shift(
                params[going], loadings.along(at), steps[:, going]
            )
            total, second = terms.sum(axis=1) + self._cost(at), 0.5 * second
            gradient = loadings.gradient(first) + 2 * (self._prior[0] + self._prior[1] * at)
            if not count and _is_close(second, weights, steps):
                step = -0.5 * expected.solve(gradient[..., None])[..., 0]
                return Mode(
                    step, total + 0.5 * (gradient * step).sum(axis=1), steps, expected, None
                )
            precision = self._precision(second)
            if (unsound := np.isnan(precision.log_det)).any():
                precision = self._precision(
                    np.where(unsound[:, None], weights[:, :, going], second)
                )
            step = -0.5 * precision.solve(gradient[..., None])[..., 0]
            gain = -0.5 * (gradient * step).sum(axis=1)
            is_better = (total <= least[going] + self.noise) & np.isfinite(gain)
            is_done = is_better & (np.abs(gain) < max(tolerance, 0.1 * self.noise))
            step *= np.where(gain < 0, -1.0, 1.0)[:, None]
            kept = going[is_better]
            numbers[kept], least[kept] = (at + step * is_done[:, None])[is_better], total[is_better]
            value[kept] = (total - gain * is_done)[is_better]
            observed[:, :, kept] = second[:, :, is_better]
            move[going] = np.where(
                is_better[:, None], step.clip(-_LONGEST, _LONGEST), move[going] / 4
            )
            is_stuck = np.abs(move[going]).max(axis=1) < 1e-9
            if not len(going := going[~(is_done | is_stuck)]):
                break
        return Mode(numbers, value, steps, expected, observed)

    def _curvature(self, mode: Mode) -> Precision:
        if mode.observed is None:
            return mode.expected
        own = self._precision(mode.observed)
        return own if np.isfinite(own.log_det[0]) else mode.expected

    def _derivatives(self, params: Array, index: Array, *, held: bool = False) -> Derivatives:
        mode = self._mode(params[None], _FINE)
        if not np.isfinite(self._laplace(mode)[0]):
            return Derivatives(np.array(np.inf), np.zeros(len(index)), np.zeros((len(index),) * 2))
        return (self._held if held else self._at_mode)(params, index, mode)[0]

    def _at_mode(self, params: Array, index: Array, mode: Mode) -> tuple[Derivatives, Array]:
        """Return the derivatives, and the (numbers, m) ones of the best numbers.

        The numbers add nothing to the gradient, and their Schur complement to the Hessian.
        """
        held, columns, moves = self._held(params, index, mode)
        mixed = self._mixed(params, index, columns, moves, mode)
        follow = -0.5 * self._curvature(mode).solve(mixed[None])[0]
        return held._replace(hessian=held.hessian + mixed.T @ follow), follow

    def _held(self, params: Array, index: Array, mode: Mode) -> tuple[Derivatives, Array, Array]:
        """Return the derivatives with the numbers held, each row's columns, and moves of those."""
        _, gradient, hessian = (
            a[0] for a in self._less(mode.numbers).derivatives(params[None], index)
        )
        positions = np.full(self.parameters.size + 1, -1)
        positions[index] = np.arange(len(index))
        columns = positions[self.columns]
        columns = columns[(columns >= 0).any(axis=1)] + np.zeros(len(self.points), int)
        moves, is_felt = self._moves(params, index, columns, hessian.diagonal())
        if self.statistic.has_widths and is_felt.any():
            places = np.flatnonzero(is_felt)
            block = np.ix_(places, places)
            meet = (hessian[block] != 0) | (len(places) <= _MOST_PAIRED)
            own = self._log_det(params, index[places], moves.max(axis=0)[index[places]], meet, mode)
            gradient[places] += own[0]
            hessian[block] += own[1]
        return Derivatives(self._laplace(mode)[0], gradient, hessian), columns, moves

    def _moves(
        self, params: Array, index: Array, columns: Array, bends: Array
    ) -> tuple[Array, Array]:
        """Return steps that each move one coordinate of every row, and which of them change W."""
        sizes = np.fmin(_STEP / np.sqrt(np.abs(bends)), _GENTLE * self.parameters.max_step[index])
        moves = np.zeros((len(columns), len(params)))
        for move, own in zip(moves, columns):
            move[index[own[own >= 0]]] = sizes[own[own >= 0]]
        # A row whose shift lies along the curve has no information, and must not shrink the steps.
        least = self.inner.shift_precision(params[None])[-1, -1]
        for _ in range(3):
            weights = self._information(np.vstack([params, params + moves]))
            size = np.maximum(np.abs(weights[:, :, :1]).max(axis=(0, 1)), least)
            change = np.abs(weights[:, :, 1:] - weights[:, :, :1]).max(axis=(0, 1))
            change = np.nan_to_num(change / np.where(size > 0, size, 1.0), nan=1.0)
            if (excess := change.max(axis=1, keepdims=True) / _GENTLE).max() < 3:
                break
            moves /= np.maximum(excess, 1.0)
        is_felt = np.zeros(len(index), bool)
        is_felt[columns[(change > 1e-11) & (columns >= 0)]] = True
        return moves, is_felt

    def _mixed(
        self, params: Array, index: Array, columns: Array, moves: Array, mode: Mode
    ) -> Array:
        """Return the (numbers, m) second derivatives by a number and a coordinate."""
        bounds = self.parameters.lower, self.parameters.upper
        up, down = (np.clip(params + side * moves, *bounds) for side in (1, -1))
        along, steps = (
            a.repeat(2 * len(moves), 1) for a in (self._loadings.along(mode.numbers), mode.steps)
        )
        first = self._by_shift(np.vstack([up, down]), along, steps).gradient
        widths = np.take_along_axis((up - down)[:, index], columns, axis=1)
        changes = (first[:, : len(moves)] - first[:, len(moves) :]) / widths
        rows, places = np.broadcast_arrays(
            np.arange(first[:, 0].size).reshape(len(first), 1, -1), columns
        )
        kept = (places >= 0) & np.isfinite(changes)
        entries = changes[kept], (rows[kept], places[kept])
        return self._loadings.collect(sparse.csr_array(entries, (first[:, 0].size, len(index))))

    def _log_det(
        self, params: Array, places: Array, steps: Array, meet: Array, mode: Mode
    ) -> tuple[Array, Array]:
        """Difference ln det M by some coordinates, and by the pairs of them that ``meet``."""
        moves, (first, second) = np.zeros((len(places), len(params))), np.nonzero(np.triu(meet, 1))
        moves[np.arange(len(places)), places] = steps
        moves = np.vstack([moves, moves[first] + moves[second]])
        trials = params + np.vstack([moves, -moves])
        log_det, count = mode.expected.nearby_log_det(), len(places)
        blocks = np.array_split(trials, 1 + len(trials) * len(self.points) // _BLOCK)
        rises = np.concatenate([log_det(self._information(own)) for own in blocks])
        up, down = np.split(rises - mode.expected.log_det[0], 2)
        bends, both = np.split(up + down, [count])
        hessian = np.diag(bends)
        hessian[first, second] = hessian[second, first] = (both - bends[first] - bends[second]) / 2
        return (up - down)[:count] / (2 * steps), hessian / steps / steps[:, None]


def _is_close(observed: Array, expected: Array, steps: Array) -> bool:
    return bool((np.abs(observed - expected) * steps * steps[:, None] < _GAUSSIAN * _STEP**2).all())
