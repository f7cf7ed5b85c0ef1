"""Data like the user's, drawn from the fitted model with the scatter along chosen axes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize

from .._quiet import quietly
from .._typing import Array
from ..data.dataset import Dataset
from ..likelihood.base import Likelihood
from ..likelihood.statistics import STATISTICS, Statistic
from .censoring import Thresholds, find_thresholds
from .record import Fit

__all__ = ["Scenario", "as_fitted", "build_scenario"]

# The true inputs must keep this share of the measured ones' variance, in every direction.
_LEAST_SIGNAL = 0.05
# Trial variances of the scatter, over that of the output.
_TRIALS = np.logspace(-14, 2, 65)


@dataclass(frozen=True)
class Scenario:
    """A truth to draw data from."""

    # The true value of each of the result's names.
    truth: Array
    likelihood: Likelihood
    params: Array
    # The true inputs, on the rescaled axes.
    inputs: Array
    thresholds: list[Thresholds]

    def draw(self, seed: np.random.SeedSequence | np.random.Generator) -> Dataset:
        """Return one simulated data set."""
        random, problem = np.random.default_rng(seed), self.likelihood.problem
        values = problem.start.scaling.restore(
            self.likelihood.simulate(self.params, self.inputs, random)
        )
        data, exact = problem.data, np.flatnonzero(~(problem.uncertain | problem.shifted)[:-1])
        values[exact] = data.values[exact]
        limit = np.zeros_like(values)
        for kind in self.thresholds:
            threshold = kind.draw(random)
            hidden = (kind.side * (threshold - values[kind.axis]) > 0) & ~limit.any(axis=0)
            values[kind.axis, hidden], limit[kind.axis, hidden] = threshold[hidden], kind.side
        return replace(data, values=values, limit=limit if limit.any() else None)


@quietly
def as_fitted(fit: Fit, params: Array | None = None) -> Scenario:
    """Return the fit itself, or another of its vectors, as the truth."""
    likelihood, params = fit.solution.likelihood, fit.solution.params if params is None else params
    return _scenario(fit, fit.record.values, params, likelihood.statistic)


def build_scenario(fit: Fit, axes: Array) -> Scenario:
    """Return the fitted curve, with the data's excess scatter shared by the masked ``axes``.

    Raises a ValueError, with the reason, if no such data would be like the user's.
    """
    fitted, problem = fit.solution.likelihood, fit.solution.problem
    slop, params = fitted.parameters["slop"], fit.solution.params.copy()
    # d05 is a true density in y, and takes any other statistic's slop on any axis.
    statistic = STATISTICS["d05"] if fitted.method == "tangent" else fitted.statistic
    leverage, places = fitted.leverage(params), fitted.parameters.places("slop")
    if not leverage[axes].all():
        raise ValueError("the curve is flat along that axis")
    is_normal, shares = fitted.statistic.scatter == "normal", np.zeros(len(params))
    if is_normal and len(places) > 1:
        raise ValueError("each group has its own slop normal to the curve")
    # Groups that have their own slop on these axes keep their differences.
    sizes = params[places] @ leverage if np.ptp(places, axis=0)[axes].all() else np.zeros(1)
    sizes = sizes / sizes.mean() if sizes.any() else np.ones(1)
    shares[places] = np.where(axes, 1 / leverage, 0.0) * sizes[:, None]
    params[places] = problem.slop.floor
    if is_normal:
        params[slop] = fitted.slop_variances(params[None])[0]
    params[slop] += _excess(_likelihood_of(fit, problem.data, statistic), params, shares[slop])
    named = params.copy()
    if is_normal:
        per_unit = fitted.slop_variances(1.0 * fitted.parameters.mask("slop")[None])[0] @ leverage
        named[slop][-1] = params[slop] @ leverage / per_unit
    truth, own = fitted.parameters.values(named[None])[:, 0], fit.record.in_curve
    truth[own] = fit.record.values[own]
    return _scenario(fit, truth, params, statistic)


def _scenario(fit: Fit, truth: Array, params: Array, statistic: Statistic) -> Scenario:
    data = fit.solution.problem.data
    likelihood = _likelihood_of(fit, _with_errors_on_limits(data), statistic)
    slop = np.array(likelihood.scatter(params[None]).variances)[:, 0]
    return Scenario(
        truth, likelihood, params, _true_inputs(fit, likelihood, slop), find_thresholds(data)
    )


def _likelihood_of(fit: Fit, data: Dataset, statistic: Statistic) -> Likelihood:
    problem = fit.solution.problem
    points = problem.start.scaling.points(data, problem.points.atypical, problem.points.precision)
    problem = replace(problem.with_points(points), data=data)
    return fit.solution.likelihood.changed(problem=problem, statistic=statistic)


def _excess(likelihood: Likelihood, params: Array, shares: Array) -> Array:
    """Return the variances, in these proportions, that best explain the scatter about the curve."""
    shares = shares * likelihood.points.spread[-1] ** 2

    def misfit(logs: Array) -> Array:
        trials = np.tile(params, (np.size(logs), 1))
        trials[:, likelihood.parameters["slop"]] += np.exp(np.reshape(logs, (-1, 1))) * shares
        return likelihood.deviance(trials)

    logs = np.log(_TRIALS)
    values = misfit(logs)
    # An errorless row near the curve makes a spike at zero, so a minimum inside comes first.
    dips = 1 + np.flatnonzero((values[1:-1] < values[:-2] - 1e-9) & (values[1:-1] <= values[2:]))
    bare = not likelihood.points.variance.any(axis=0).all()
    if len(dips) and (bare or values[dips].min() < values[0]):
        best = dips[values[dips].argmin()]
        bounds = logs[best - 1], logs[best + 1]
        return np.exp(optimize.minimize_scalar(lambda t: misfit(t)[0], bounds=bounds).x) * shares
    if values[-1] < values[0]:
        raise ValueError("no amount of it explains the residuals")
    if not (likelihood.points.has_errors.any() or params[likelihood.parameters["slop"]].any()):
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


def _true_inputs(fit: Fit, likelihood: Likelihood, slop: Array) -> Array:
    """Return true inputs that noise will spread as widely as the measured ones."""
    points, loose = likelihood.points, likelihood.problem.uncertain[:-1]
    best = fit.solution.minimum.params
    measured = points.coords[:-1].copy()
    if not loose.any():
        return measured
    tangent, projection = fit.solution.likelihood.tangents(best)
    touching = measured - np.nan_to_num(projection.offsets(tangent.residual)[:-1])[:, 0]
    for axis, sides in enumerate(() if points.limit is None else points.limit[:-1]):
        if not loose[axis]:
            continue
        # Beyond a limit on an input, the best guess is where the curve has the row's output.
        room = np.ptp(measured[axis])
        step = np.clip(np.nan_to_num(tangent.residual / tangent.slopes[axis])[0], -room, room)
        measured[axis] += np.where(step * sides < 0, step, 0.0)
    factors = 1.0 if points.slop_factor is None else points.slop_factor
    noise = np.diag((points.variance + slop * factors)[:, points.is_informative].mean(axis=1))
    for (i, j), covariance in points.cross.items():
        noise[i, j] = noise[j, i] = covariance.mean()
    noise = noise[:-1, :-1][loose][:, loose]
    # The part that follows the exact inputs is kept whole, since they carry no noise, and
    # so are the groups' means.
    means = (measured - likelihood.problem.start.within_groups(measured))[loose]
    basis = np.vstack([np.ones(len(points)), measured[~loose], means]).T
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
    heights = likelihood.problem.start.heights(best[:, likelihood.parameters["curve"]], inputs)
    return np.where(np.isfinite(heights), inputs, touching)
