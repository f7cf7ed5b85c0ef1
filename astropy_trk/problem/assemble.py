"""From a model, data and options to the plan of a fit."""

from dataclasses import dataclass, replace

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset
from ..data.points import Points
from ..engines.mixture import best_mixture
from ..engines.solve import Plan
from ..inputs.options import Options, SlopChoice, choose_slop, read_scale
from ..likelihood.layout import Layout
from ..likelihood.objective import Objective
from ..likelihood.statistics import STATISTICS
from ..modeling.function import ModelFunction
from ..parameters.priors import Priors
from .checks import check_defined, check_enough
from .constraints import Ranges, constrain, model_bounds, prior_starts
from .relation import Relation, RelationBuilder
from .robust_start import build_robustly
from .space import parameter_space
from .unknowns import Unknowns, name_entries

__all__ = ["Problem", "assemble"]

# Residuals below this fraction of the output's spread count as none at all.
_PERFECT = 1e-7


@dataclass(frozen=True)
class Problem:
    """Everything about a fit but its answer."""

    data: Dataset
    options: Options
    function: ModelFunction
    relation: Relation
    unknowns: Unknowns
    priors: Priors
    plan: Plan
    # With neither error bars nor slop, every point has this variance, in the frame.
    stand_in_variance: float | None

    @property
    def objective(self) -> Objective:
        return self.plan.objective


def assemble(
    function: ModelFunction,
    data: Dataset,
    options: Options,
    maxiter: int,
    ranges: Ranges | None = None,
) -> Problem:
    """Return the problem. ``ranges`` confines parameters to a grid, and allows few points."""
    slop, statistic = choose_slop(options, data), STATISTICS[options.statistic]
    if statistic.scale == "optimum" and not (slop.fitted.any() or options.has_scale):
        statistic = STATISTICS["chi2"]
    check_defined(statistic, data, options, slop.scattered)
    if not len(function.free) and not slop.fitted.any():
        raise ValueError("There is nothing to fit: every parameter is fixed or tied.")
    if ranges is None:
        check_enough(function, data, slop)

    tails = options.tails if options.has_tails else None
    # The number of Gaussians is not yet known, and they take no priors.
    entries = name_entries(function, data, slop, tails, 0)
    free = [entry.name for entry in entries if entry.state == "free"]
    priors = Priors(options.priors, function.priors, [entry.name for entry in entries], free)
    uncertain = data.has_errors | slop.scattered
    builder = RelationBuilder(
        function,
        data,
        *model_bounds(function, priors, ranges or {}),
        uncertain_inputs=bool(uncertain[:-1].any()),
        has_slop=bool(slop.scattered.any()),
        maxiter=maxiter,
    )
    relation = builder.build() if tails is None else build_robustly(builder)
    points, misfit, stand_in = _measure_scatter(relation, slop)
    uncertain |= points.has_errors

    mixture = _first_mixture(points, options) if statistic.integrates else np.zeros(0)
    n_gaussians, unit = (len(mixture) + 1) // 3, relation.frame.unit
    layout = Layout(
        len(function.free),
        len(unit),
        lean=slop.asymmetric,
        tails=tails is not None,
        n_gaussians=n_gaussians,
    )
    if n_gaussians:
        entries = name_entries(function, data, slop, tails, n_gaussians)
    slop_units = np.full(len(unit), unit[0]) if slop.normal else unit
    unknowns = Unknowns(entries, function, relation, layout, slop_units)

    factors = np.ones(len(unit)) if statistic.scale == "unit" else None
    factors = read_scale(options.scale, data) if options.has_scale else factors
    starts, fitted, lower, upper, reach = parameter_space(
        unknowns, points, slop, factors, tails, mixture
    )
    objective = search = Objective(
        points, relation.surface, statistic, layout, uncertain, lower, upper, reach, misfit
    )
    if priors or ranges:
        objective, search = constrain(objective, unknowns, priors, ranges or {})
        starts = np.concatenate([starts, prior_starts(starts[0], unknowns, priors)])
    finds_scale = statistic.scale == "optimum" and factors is None and uncertain.sum() > 1
    plan = Plan(objective, starts, fitted, search, bool(finds_scale), maxiter)
    return Problem(data, options, function, relation, unknowns, priors, plan, stand_in)


def _measure_scatter(relation: Relation, slop: SlopChoice) -> tuple[Points, float, float | None]:
    """Return the points, their relative scatter, and any variance that had to be lent to them."""
    points, stand_in = relation.points, None
    misfit = max(relation.residual / points.spread[-1], _PERFECT)
    if not (points.has_errors.any() or slop.scattered[:-1].any() or slop.known.any()):
        dof = max(len(points) - relation.starts.shape[1], 1)
        variance = (misfit * points.spread[-1]) ** 2 * len(points) / dof
        # Data that lie exactly on the curve have zero slop, which the likelihood cannot reach.
        if not slop.fitted.any() or misfit == _PERFECT:
            lent = np.zeros_like(points.variance)
            lent[-1] = variance
            points, stand_in = (
                replace(points, variance=lent),
                None if slop.fitted.any() else variance,
            )
    return (
        points,
        max(misfit, min(np.sqrt(points.mean_variance[-1]) / points.spread[-1], 0.1)),
        stand_in,
    )


def _first_mixture(points: Points, options: Options) -> Array:
    # With fewer than 30 points to a Gaussian, BIC is fooled by chance clumps.
    largest = int(np.clip(points.count // 30 + 1, 1, 3))
    counts = [options.n_gaussians] if options.n_gaussians else list(range(1, 1 + largest))
    return best_mixture(points, counts)
