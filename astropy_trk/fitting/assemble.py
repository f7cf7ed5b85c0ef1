"""From a model, data and options to the problem that a method solves."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset
from ..likelihood.problem import Problem, Ranges
from ..likelihood.selection.cells import Completeness
from ..likelihood.shared.structure import Sharing
from ..likelihood.statistics import STATISTICS
from ..modeling.build import RelationBuilder
from ..modeling.first_fit import first_fit
from ..modeling.function import ModelFunction
from ..modeling.relation import Plane
from ..modeling.start import Start
from ..parameters.blocks import AsymmetryBlock, CurveBlock, SlopBlock, TailsBlock
from ..parameters.parameter_set import Block, Parameter, ParameterSet
from ..parameters.priors import Priors
from .checks import check_defined, check_enough, check_selection, check_shared, check_size
from .group_start import GroupedBuilder
from .log_start import log_start
from .options import Options, SlopChoice, choose_slop, read_scale
from .separate import Separate, read_separate

__all__ = ["assemble"]

# Residuals below this fraction of the output's spread are rounding, and leave no slop to fit.
_PERFECT = 1e-11
# Data that lie exactly on their curve are lent this fraction of their spread as an error.
_ROUNDING = 1e-15


def assemble(
    function: ModelFunction,
    data: Dataset,
    options: Options,
    maxiter: int,
    ranges: Ranges | None = None,
    guess: Array | None = None,
    *,
    expects_slop: bool = True,
) -> Problem:
    """Return the problem.

    ``ranges`` confines parameters to a grid, and allows few points. ``guess`` replaces the free
    parameters' starting values. Unless it ``expects_slop``, the start suits the error bars alone.
    """
    slop, statistic = choose_slop(options, data), STATISTICS[options.statistic]
    check_size(function, data)
    check_defined(data, options, slop.scattered)
    if not len(function.free) and not slop.fitted.any():
        raise ValueError("There is nothing to fit: every parameter is fixed or tied.")
    check_selection(data, options, slop)
    check_shared(function, data, options, slop)
    of_curve, of_slop, of_tails = _name_parameters(function, data, slop, options)
    named = [*of_curve, *of_slop, *of_tails]
    separate = read_separate(options.separate, data, function, named)
    guess = separate.repeated(function.start[function.free]) if guess is None else guess
    if ranges is None:
        check_enough(function, data, slop, len(guess))
    names = [name for parameter in named for name in separate.names(parameter.name)]
    free = [name for p in named if p.state == "free" for name in separate.names(p.name)]
    priors = Priors(separate.spread(options.priors), separate.spread(function.priors), names, free)

    uncertain = data.has_errors | slop.scattered
    builder = (RelationBuilder if data.groups is None else GroupedBuilder)(
        function,
        data,
        *_model_bounds(function, separate, priors, ranges or {}),
        uncertain_inputs=bool(uncertain[:-1].any()),
        has_slop=expects_slop and bool(slop.scattered.any()),
        maxiter=maxiter,
        guess=guess,
        separate=separate.in_curve,
    )
    fit = partial(first_fit, heavy_tails=options.has_tails)
    start, assumed = _lend_variance(
        log_start(builder, fit) if data.log_axes else fit(builder), slop
    )
    chance = data.selection.function if data.selection else None
    fitted = slop.fitted & (assumed is None) & _tilted(start)
    points, unit, log_scales = start.points, start.scaling.unit, None
    if options.has_scale or statistic.scale == "unit":
        factors = read_scale(options.scale, data) if options.has_scale else 1.0
        log_scales = np.log(factors * unit / unit[0])
    slop_units, max_steps = unit, SlopBlock.max_steps(points)
    if slop.normal and log_scales is not None:
        slop_units = np.full(len(unit), unit[0])
        max_steps = (max_steps * np.exp(2 * log_scales)).min()
    own = start.relation.reparametrisation
    has_prior = [
        any(n in priors.single for n in separate.names(function.names[i])) for i in function.free
    ]
    curve = separate.block(CurveBlock(of_curve, own, function.complete, 0 * own.origin, has_prior))
    curve.table[0] = start.coordinates[0]
    blocks: list[Block] = [
        curve,
        separate.block(SlopBlock(of_slop, slop.fitted, fitted, slop.known, slop_units, max_steps)),
        *[AsymmetryBlock(fitted)] * slop.asymmetric,
        *(TailsBlock(tails, options.tails, "tails" in priors.single) for tails in of_tails),
    ]
    return Problem(
        data=data,
        start=start,
        guess=guess,
        parameters=ParameterSet(blocks),
        statistic=statistic,
        priors=priors,
        ranges=ranges or {},
        uncertain=uncertain | points.has_errors,
        log_scales=log_scales,
        n_gaussians=options.n_gaussians,
        maxiter=maxiter,
        assumed_variance=assumed,
        shifted=np.isin(np.arange(len(unit)), data.shared.axes if data.shared else ()),
        sharing=Sharing(data.shared, start) if data.shared else None,
        completeness=None if chance is None else Completeness(chance, start),
    )


def _name_parameters(
    function: ModelFunction, data: Dataset, slop: SlopChoice, options: Options
) -> tuple[list[Parameter], ...]:
    """Name the model's parameters, the slops and the tails."""
    states = dict.fromkeys(function.tied, "tied") | dict.fromkeys(function.free.tolist(), "free")
    curve = [
        Parameter(name, unit, states.get(index, "fixed"), "curve")
        for index, (name, unit) in enumerate(zip(function.names, function.units))
    ]
    slops = []
    for axis in np.flatnonzero(slop.fitted | (slop.known > 0)).tolist():
        stem = "slop_normal" if slop.normal else f"slop_{data.names[axis]}"
        unit = data.width_units[0 if slop.normal else axis]
        state = "free" if slop.fitted[axis] else "fixed"
        endings = ("_minus", "_plus") if slop.asymmetric else ("",)
        slops += [Parameter(stem + ending, unit, state, "slop") for ending in endings]
    state = "free" if options.tails == "fit" else "fixed"
    tails = [Parameter("tails", None, state, "tails")] * options.has_tails
    for name in function.names:
        if name.startswith(("population_mean_", "population_width_")) or name in (
            p.name for p in slops + tails
        ):
            raise ValueError(
                f"The model has a parameter called '{name}', which the fit needs: rename it."
            )
    return curve, slops, tails


def _model_bounds(
    function: ModelFunction, separate: Separate, priors: Priors, ranges: Ranges
) -> tuple[Array, Array, Array]:
    """Return the free parameters' bounds, and a mask of those that are constrained at all."""
    lower, upper = function.lower.copy(), function.upper.copy()
    constrained = np.isfinite(lower) | np.isfinite(upper)
    for i, name in enumerate(function.names[index] for index in function.free):
        if any(own in ranges or own in priors.single for own in separate.names(name)):
            # A grid shows chi-squared even where its prior is zero.
            ends = [ranges.get(own) or priors.support(own) for own in separate.names(name)]
            low, high = np.min(ends), np.max(ends)
            lower[i], upper[i], constrained[i] = max(lower[i], low), min(upper[i], high), True
            if not lower[i] < upper[i]:
                raise ValueError(
                    f"The bounds of {name} and its prior or grid have no range in common."
                )
    return lower, upper, constrained


def _lend_variance(start: Start, slop: SlopChoice) -> tuple[Start, float | None]:
    """Give an error bar to data that have none, and no slop to measure distances by instead."""
    points = start.points
    if points.has_errors.any() or slop.scattered[:-1].any() or slop.known.any():
        return start, None
    # Data that lie exactly on the curve have zero slop, which the likelihood cannot reach.
    if slop.fitted.any() and start.scatter > _PERFECT * points.spread[-1]:
        return start, None
    dof = max(len(points) - start.coordinates.shape[1], 1)
    lent = np.zeros_like(points.variance)
    lent[-1] = max(start.scatter, _ROUNDING * points.spread[-1]) ** 2 * len(points) / dof
    return replace(start, points=replace(points, variance=lent)), lent[-1, 0]


def _tilted(start: Start) -> Array:
    """Mark the axes along which slop would show. It would not along one that a constant ignores."""
    relation = start.relation
    if not isinstance(relation, Plane):
        return np.ones(start.points.n_axes, bool)
    coordinates = np.eye(len(relation.reparametrisation.lower) + 1)[:, 1:]
    return np.append(relation.coefficients(coordinates)[1:].any(axis=1), True)
