"""Data like the user's, drawn from the fitted model with the scatter along chosen axes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize, special

from .._typing import Array
from ..data.dataset import Dataset
from ..data.scaling import DataScaling, scaled_points
from ..likelihood.objective import Objective
from ..likelihood.residuals import slop_widths
from ..likelihood.statistics import STATISTICS
from ..problem.verdict import Optimum
from .censoring import Thresholds, find_thresholds

__all__ = ["Scenario", "build_scenario"]

# The true inputs must keep this share of the measured ones' variance, in every direction.
_LEAST_SIGNAL = 0.05
# Trial variances of the scatter, over that of the output.
_TRIALS = np.logspace(-14, 2, 65)


@dataclass(frozen=True)
class Scenario:
    """A truth to draw data from. Arrays are (axes, rows), in the user's units."""

    # The true value of each of the result's names.
    truth: Array
    template: Dataset
    centres: Array
    # The slop's widths below and above the curve.
    minus: Array
    plus: Array
    # The (rows, axes, axes) Cholesky factors of the errors' correlations, if they have any.
    mixing: Array | None
    tails: float | None
    thresholds: list[Thresholds]

    def draw(self, seed: np.random.SeedSequence) -> Dataset:
        """Return one simulated data set."""
        random, data = np.random.default_rng(seed), self.template
        errors, scatter = random.standard_normal((2, *self.centres.shape))
        if self.mixing is not None:
            errors = np.einsum("nij,jn->in", self.mixing, errors)
        # Error bars say where the truth lies about the measurement, hence the sign.
        noise = _split_normal(scatter, self.minus, self.plus)
        noise -= _split_normal(errors, data.minus, data.plus)
        if self.tails is not None:
            noise *= np.sqrt(self.tails / random.chisquare(self.tails, len(data)))
        values = self.centres + noise

        limit = np.zeros_like(values)
        for kind in self.thresholds:
            threshold = kind.draw(random)
            hidden = (kind.side * (threshold - values[kind.axis]) > 0) & ~limit.any(axis=0)
            values[kind.axis, hidden], limit[kind.axis, hidden] = threshold[hidden], kind.side
        return replace(data, values=values, limit=limit if limit.any() else None)


def _split_normal(normal: Array, minus: Array, plus: Array) -> Array:
    """Map standard normal deviates to those of a split normal whose mode is zero."""
    if minus is plus:
        return normal * plus
    below = np.where(minus + plus > 0, minus / (minus + plus), 0.5)
    left = special.ndtr(normal) < below
    tail = np.where(left, special.ndtr(normal) / below, special.ndtr(-normal) / (1 - below))
    return np.where(left, minus, -plus) * special.ndtri(tail / 2)


def build_scenario(optimum: Optimum, axes: Array) -> Scenario:
    """Return the fitted curve, with the data's excess scatter shared by the masked ``axes``.

    Raises a ValueError, with the reason, if no such data would be like the user's.
    """
    problem, layout = optimum.problem, optimum.likelihood.layout
    data, frame = problem.data, problem.relation.frame
    # Any statistic's slop can be put on any axis in this one, which is a true density in y.
    objective = replace(
        optimum.likelihood, points=scaled_points(data, frame), statistic=STATISTICS["d05"]
    )
    contact, projection = optimum.likelihood.geometry(optimum.params[None])
    normal = np.nan_to_num(np.broadcast_arrays(contact.residual, *projection.normal)[1:])[:, 0]
    factor = np.ones_like(normal) if data.slop_factor is None else data.slop_factor**2
    # The variance along the output that a unit variance on each axis gives.
    leverage = objective.points.mean(normal**2 * factor)
    if not leverage[axes].all():
        raise ValueError("the curve is flat along that axis")

    params = optimum.params.copy()
    params[layout.slop] = problem.plan.search.lower[layout.slop]
    params[layout.slop] = optimum.likelihood.slop_variances(params[None])[0]
    params[layout.slop] += _excess(objective, params, np.where(axes, 1 / leverage, 0.0))
    variance = params[layout.slop].copy()
    minus = plus = np.sqrt(variance)[:, None] * np.sqrt(factor) * frame.unit[:, None]
    if layout.has_lean:
        widths = slop_widths(np.ones(len(variance)), params[layout.lean])
        minus, plus = (plus * width[:, None] for width in widths)
    if optimum.likelihood.statistic.scatter == "normal":
        per_unit = np.exp(-2 * params[layout.scale]) @ leverage
        params[layout.slop.stop - 1] = variance @ leverage / per_unit

    truth = problem.unknowns.values(params[None])[:, 0]
    truth[: len(problem.function.names)] = optimum.values[: len(problem.function.names)]
    template = _with_errors_on_limits(data)
    inputs = _true_inputs(optimum, template, frame, normal, variance[:, None] * factor)
    return Scenario(
        truth,
        template,
        _on_curve(optimum, inputs),
        minus,
        plus,
        _mixing(data),
        1 / params[layout.tails.start] if layout.has_tails else None,
        find_thresholds(data),
    )


def _excess(objective: Objective, params: Array, shares: Array) -> Array:
    """Return the variances, in these proportions, that best explain the scatter about the curve."""
    shares = shares * objective.points.spread[-1] ** 2

    def misfit(logs: Array) -> Array:
        trials = np.tile(params, (np.size(logs), 1))
        trials[:, objective.layout.slop] += np.exp(np.reshape(logs, (-1, 1))) * shares
        return objective(trials)

    logs = np.log(_TRIALS)
    values = misfit(logs)
    # An errorless row near the curve makes a spike at zero, so a minimum inside comes first.
    dips = 1 + np.flatnonzero((values[1:-1] < values[:-2] - 1e-9) & (values[1:-1] <= values[2:]))
    bare = not objective.points.variance.any(axis=0).all()
    if len(dips) and (bare or values[dips].min() < values[0]):
        best = dips[values[dips].argmin()]
        bounds = logs[best - 1], logs[best + 1]
        return np.exp(optimize.minimize_scalar(lambda t: misfit(t)[0], bounds=bounds).x) * shares
    if values[-1] < values[0]:
        raise ValueError("no amount of it explains the residuals")
    if not (objective.points.has_errors.any() or params[objective.layout.slop].any()):
        raise ValueError("the data have neither error bars nor scatter")
    return 0 * shares


def _with_errors_on_limits(data: Dataset) -> Dataset:
    """Give a typical error bar to each limit that has none, as it may now be detected."""
    if data.limit is None:
        return data
    missing = (data.limit != 0) & (data.minus + data.plus == 0)
    minus, plus = (
        np.where(missing, np.median(bars[:, data.detected], axis=1, keepdims=True), bars)
        for bars in (data.minus, data.plus)
    )
    return replace(data, minus=minus if data.is_asymmetric else plus, plus=plus)


def _true_inputs(
    optimum: Optimum, data: Dataset, frame: DataScaling, normal: Array, slop: Array
) -> Array:
    """Return true inputs, in the frame, that noise will spread as widely as the measured ones."""
    points, loose = scaled_points(data, frame), optimum.likelihood.uncertain[:-1]
    measured = points.coords[:-1].copy()
    if not loose.any():
        return measured
    contact, projection = optimum.likelihood.geometry(optimum.params[None])
    tangent = measured.copy()
    for axis in np.flatnonzero(loose):
        move = projection.stretch[axis] * contact.residual / projection.variance
        tangent[axis] -= np.nan_to_num(move[0])
        if points.limit is not None:
            # Beyond a limit on an input, the best guess is where the curve has the row's output.
            room = np.ptp(measured[axis])
            step = np.clip(np.nan_to_num(-contact.residual[0] / normal[axis]), -room, room)
            measured[axis] += np.where(step * points.limit[axis] < 0, step, 0.0)

    noise = np.diag((points.variance + slop).mean(axis=1))
    for (i, j), covariance in points.cross.items():
        noise[i, j] = noise[j, i] = covariance.mean()
    noise = noise[:-1, :-1][loose][:, loose]
    # The part that follows the exact inputs is kept whole, since they carry no noise.
    basis = np.vstack([np.ones(len(points)), measured[~loose]]).T
    trend = (basis @ np.linalg.lstsq(basis, measured[loose].T, rcond=None)[0]).T
    offsets = measured[loose] - trend
    seen = offsets @ offsets.T / len(points)
    if np.linalg.eigvalsh((1 - _LEAST_SIGNAL) * seen - noise)[0] <= 0:
        raise ValueError("with the errors, it would be as wide as the inputs' whole spread")
    inputs, shrink = measured, linalg.sqrtm(np.eye(len(seen)) - noise @ np.linalg.inv(seen))
    inputs[loose] = trend + shrink.real @ offsets
    if points.shift is not None:
        inputs += points.shift[:-1].mean(axis=1, keepdims=True)
    # A tangent point is always somewhere that the model is defined.
    return np.where(np.isfinite(_on_curve(optimum, inputs)[-1]), inputs, tangent)


def _on_curve(optimum: Optimum, inputs: Array) -> Array:
    """Return the points on the fitted curve at inputs in the frame, in the user's units."""
    problem, objective = optimum.problem, optimum.likelihood
    frame, surface = problem.relation.frame, objective.surface
    values = surface.expand(optimum.params[None, objective.layout.curve])
    heights = np.broadcast_to(surface.height(values[:, :, None], list(inputs)), inputs[:1].shape)
    centres = frame.centre[:, None] + frame.unit[:, None] * np.vstack([inputs, heights])
    exact = np.flatnonzero(~objective.uncertain[:-1])
    centres[exact] = problem.data.values[exact]
    return centres


def _mixing(data: Dataset) -> Array | None:
    if not data.correlations:
        return None
    matrix = np.tile(np.eye(len(data.names)), (len(data), 1, 1))
    for (i, j), correlation in data.correlations.items():
        matrix[:, i, j] = matrix[:, j, i] = correlation
    return np.linalg.cholesky(matrix)
