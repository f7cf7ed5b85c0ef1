"""Each parameter as a paper would quote it. The report, a notebook and LaTeX all show these."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._typing import Array
from ..fitting.intervals import slop_significance
from ..fitting.record import Fit, FitRecord
from ..modeling.relation import Plane

__all__ = [
    "LIMIT",
    "MOST_GROUPS",
    "TOTAL",
    "Estimate",
    "gaussian_draws",
    "quoted",
    "rounded",
    "total_scatter",
    "undetected_slops",
]

# Beyond this many groups, a report sums up their own parameters in a line.
MOST_GROUPS = 12
# The probability below the limit that is quoted for slop, and that in standard deviations.
LIMIT = 0.95, float(special.ndtri(0.95))
TOTAL = "total scatter"
# Slop this many standard deviations from zero needs no closer look.
_OBVIOUS = 8.0
# The rows over which a curve's scatter is averaged.
_ROWS = 500


class Estimate(NamedTuple):
    name: str
    value: float
    unit: Any
    # "std", "interval", "fixed", "tied", "below" or "above", or "" if it has no uncertainty.
    kind: str
    # The ends of one standard deviation or of the interval. A limit has it as both.
    low: float = np.nan
    high: float = np.nan
    # In words, a limit's confidence, or the direction of the total scatter.
    level: str = ""
    # The values in the extreme fits: at a and b, or the least and greatest.
    extremes: tuple[float, ...] = ()

    @property
    def width(self) -> float:
        """The uncertainty that decides how many digits to show."""
        if self.kind in ("below", "above"):
            return abs(self.low)
        gaps = [abs(end - self.value) for end in (self.low, self.high)]
        return max(min(gaps), max(gaps) / 10)


def rounded(value: float, std: float) -> str:
    """Format a value to the second digit of its uncertainty."""
    if not (np.isfinite(value) and np.isfinite(std) and std > 0):
        return f"{value:.6g}"
    last = int(np.floor(np.log10(std))) - 1
    first = int(np.floor(np.log10(abs(value)))) if value else last
    # A value that its uncertainty dwarfs keeps two digits of its own.
    last = first - 1 if first < last - 1 else last
    first = max(first, last)
    if -7 <= last <= 3:
        return f"{round(value, -last):.{max(-last, 0)}f}"
    return f"{value:.{min(first - last, 15)}e}"


def quoted(fit: Fit) -> list[Estimate]:
    """Return the best values, with their standard deviations, limits and extreme fits."""
    record, extremes, found = fit.record, fit.solution.known_extremes(), []
    if extremes is not None:
        extremes = fit.solution.likelihood.parameters.values(extremes)
        extremes = extremes if len(record.data.names) == 2 else np.sort(extremes)[:, [0, -1]]
    for index, (name, unit, state, block, _) in enumerate(record.parameters):
        value, std = float(record.values[index]), float(record.stds[index])
        own = Estimate(name, value, unit, "std" * bool(np.isfinite(std)), value - std, value + std)
        if state in ("fixed", "tied"):
            own = own._replace(kind=state)
        elif name in record.limits:
            low, high = record.limits[name]
            end, kind = (low, "above") if np.isinf(high) else (high, "below")
            own = own._replace(kind=kind, low=end, high=end, level="2 sigma")
        elif block == "curve" and extremes is not None:
            own = own._replace(extremes=tuple(extremes[index].tolist()))
        found += [own] * (block != "population")
    return found


def undetected_slops(fit: Fit) -> list[str]:
    """Name the slops that the data do not show.

    Where only their split between the axes is in doubt, that is one that the fit puts at zero.
    """
    record, problem, found = fit.record, fit.solution.problem, []
    parameters = fit.solution.likelihood.parameters
    table = parameters.places("slop")
    is_sound = fit.solution.converged and problem.assumed_variance is None
    if not is_sound or fit.solution.is_part or len(table) > MOST_GROUPS:
        return []
    slops = [p for p in record.parameters if p.block == "slop" and p.state == "free"]
    for number, places in enumerate(table):
        is_own = parameters.free[places] & ((np.ptp(table, axis=0) > 0) | (len(table) == 1))
        own = [p.name for p in slops if p.group == number and (len(table) == 1 or "[" in p.name)]
        values, stds = (a[[*map(record.index, own)]] for a in (record.values, record.stds))
        if is_own.any() and not (values > _OBVIOUS * stds).any():
            found += own * (slop_significance(fit, places[is_own]) < LIMIT[1] ** 2)
    at_zero = [p.name for p in slops if record.values[record.index(p.name)] == 0]
    is_fitted = problem.slop.fitted[problem.slop.axes].all() or problem.slop.floor.any()
    return [*dict.fromkeys(found + at_zero)] * bool(is_fitted and "asymmetry" not in parameters)


def total_scatter(fit: Fit) -> Callable[[Array], Array]:
    """Return the rms slop of all the axes along the output, as a function of (K, n) vectors."""
    likelihood, start = fit.solution.likelihood, fit.solution.problem.start
    if not isinstance(start.relation, Plane) and start.relation.is_pointwise:
        start = fit.solution.problem.sample(_ROWS).start

    def total(params: Array) -> Array:
        *inputs, variance = likelihood.scatter(params).variances
        if any(own.any() for own in inputs):
            slopes = start.slopes(params[:, likelihood.parameters["curve"]])
            variance = variance + sum(own * slope**2 for own, slope in zip(inputs, slopes))
        return np.sqrt(variance.mean(axis=1)) * start.scaling.unit[-1]

    return total


def gaussian_draws(
    record: FitRecord, factors: Array, name: str, is_log: bool, deviates: Array
) -> Array:
    """Return a parameter's values at (K, moves) unit deviates, which all the parameters share."""
    index = record.index(name)
    value, std, moves = record.values[index], record.stds[index], np.nan_to_num(factors[index])
    if record.parameters[index].state == "fixed":
        return np.full(len(deviates), value)
    if np.isnan(std):
        raise ValueError(
            f"{name} has no standard deviation to draw from. Use interval, or BayesianSampler."
        )
    offsets = deviates @ moves * (std / (np.linalg.norm(moves) or 1.0))
    if is_log:
        return value * np.exp(offsets / value)
    return np.abs(value + offsets) if record.parameters[index].block == "slop" else value + offsets
