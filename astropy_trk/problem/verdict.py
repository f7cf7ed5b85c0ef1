"""Solve a problem, and say what, if anything, is wrong with the answer."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._typing import Array
from ..data.columns import name_rows
from ..engines.covariance import Curvature, curvature
from ..engines.curve_checks import SEVERE_SAG, inflates_slop, sag
from ..engines.scale import agreement
from ..engines.solve import Solution
from ..likelihood.objective import Objective
from ..likelihood.surfaces import Flat
from .assemble import Problem

__all__ = ["Optimum", "check_solution", "judge"]

# Below this R²_TRK, the extreme fits differ in slope by a factor of about six.
_POOR_AGREEMENT = 0.45
_COLLINEAR = 1e-3


@dataclass(frozen=True)
class Optimum:
    """A best fit, with its uncertainty in the user's terms."""

    problem: Problem
    solution: Solution
    curvature: Curvature
    # Of every name. The covariance is NaN for those whose uncertainty is not defined.
    values: Array
    covariance: Array
    converged: bool
    concerns: tuple[str, ...]
    # The parameters that the data cannot determine.
    open_names: tuple[str, ...]

    @property
    def params(self) -> Array:
        return self.solution.params

    @cached_property
    def likelihood(self) -> Objective:
        """The objective without its priors."""
        return self.problem.objective.without_prior()


def check_solution(problem: Problem, solution: Solution) -> None:
    """Raise if the likelihood is undefined, or has run off to infinity on an errorless row."""
    objective, params = problem.objective, solution.params
    bare = ~objective.points.variance.any(axis=0)
    slop = params[objective.layout.slop] / objective.sizes[objective.layout.slop]
    if bare.any() and (slop.max() < 1e-7 or (slop.max() < 1e-3 and not solution.converged)):
        raise ValueError(
            f"There is no error bar on any axis in {name_rows(problem.data.rows[bare])}, and the "
            "data leave no slop, so that would have infinite weight. "
            "Give one, to limits too, or mask the row."
        )
    if not np.isfinite(solution.fit.value[0]):
        rows = np.flatnonzero(~np.isfinite(objective.pulls(params[None])[0]))
        cause = (
            f"in {name_rows(problem.data.rows[rows])}" if len(rows) else "for these data and priors"
        )
        raise ValueError(
            f"The likelihood is zero or undefined {cause}, at every start that was tried. Start "
            "the model nearer the data, where it is defined and the priors allow it."
        )


def judge(problem: Problem, solution: Solution, ignored: Collection[str] = ()) -> Optimum:
    """Attach uncertainties and concerns to a solution, but for the ``ignored`` kinds."""
    check_solution(problem, solution)
    objective, unknowns, params = problem.objective, problem.unknowns, solution.params
    layout = objective.layout
    free = np.zeros(layout.size, bool)
    free[solution.fit.index] = True
    bound = free & ((params <= objective.lower) | (params >= objective.upper))
    inside = free & ~bound
    inside[_idle(problem)] = False
    smooth = objective.without_prior() if solution.fit.walled else objective
    local = curvature(smooth, solution.fit, inside, solution.rough)
    if problem.stand_in_variance is not None:
        dof = objective.points.count - layout.curve.stop
        misfit = objective.without_prior()(params[None])[0]
        local = replace(local, covariance=local.covariance * (misfit / dof if dof > 0 else np.nan))
    values, covariance, confused = _propagate(problem, params, local)

    names = np.array(unknowns.free[: layout.curve.stop])
    held = ", ".join(names[bound[layout.curve]])
    open_names = tuple(
        entry.name
        for entry, unknown in zip(unknowns.entries, confused)
        if unknown and entry.state == "free" and entry.kind in ("model", "slop")
    )
    failed = not solution.converged or (local.saddle and not solution.fit.walled)
    concerns = {
        "convergence": failed
        and "The fit did not converge, so these values are not the optimum: start nearer the data, "
        "fix or bound some parameters, or raise maxiter."
        + " With x errors on a noisy curve, try the statistic 'population'." * objective.has_jumps,
        "bound": held and f"The optimum is on a bound of {held}, which has no uncertainty there.",
        "wall": solution.fit.walled
        and "The optimum is on the edge of what the prior allows, which its uncertainties ignore.",
        "degeneracy": open_names
        and f"The data cannot determine or tell apart {', '.join(open_names)}, so the optimum is "
        "not unique: fix one, or start it nearer the data.",
        "scale": _scale_concern(problem, solution),
        "inflation": inflates_slop(objective, params)
        and "TRK has found far more slop than the residuals show, as it does where a curve's slope "
        "spans decades, so the fit may be biased. Fit in logarithms, or use slop='none' or the "
        "statistic 'population'.",
        "sag": solution.search is not None
        and sag(objective, params) > SEVERE_SAG
        and "The curve bends sharply within the points' error ellipses, which TRK's tangents "
        "ignore, so the fit may be badly biased. Use the statistic 'population'.",
        "lean": bound[layout.lean].any()
        and "The slop is as lopsided as it can be, so the data do not fix its shape, and these "
        "uncertainties are too small. Use BayesianSampler, or symmetric slop.",
        "collinearity": _collinearity(problem),
        "digits": not (solution.rough or _reproduces(problem, params, values))
        and "The fitted model does not evaluate to the curve that was fitted. If x is far from "
        "zero, its parameters have run out of digits: subtract an offset, or give a polynomial a "
        "domain.",
    }
    raised = {kind: str(text) for kind, text in concerns.items() if text and kind not in ignored}
    converged = not {"convergence", "digits"} & set(raised)
    return Optimum(
        problem, solution, local, values, covariance, converged, tuple(raised.values()), open_names
    )


def _idle(problem: Problem) -> Array:
    """Return the coordinates that neither move the curve nor have a prior to determine them."""
    idle, priors = np.flatnonzero(problem.relation.idle), problem.priors
    loose = [not priors.joint and problem.unknowns.free[i] not in priors.single for i in idle]
    return idle[np.array(loose, bool)]


def _propagate(problem: Problem, params: Array, local: Curvature) -> tuple[Array, Array, Array]:
    """Return the named values, their covariance, and a mask of those that the data leave open."""
    objective, index = problem.objective, local.index
    idle = _idle(problem)
    room = np.minimum(params - objective.lower, objective.upper - params)[index]
    steps = np.minimum(local.steps, 0.01 * room)
    moves = np.zeros((len(index) + len(idle), len(params)))
    moves[np.arange(len(moves)), np.concatenate([index, idle])] = [*steps, *(1e-3 + 0 * idle)]
    values = problem.unknowns.values(np.concatenate([params[None], params + moves, params - moves]))
    change = (values[:, 1 : 1 + len(moves)] - values[:, 1 + len(moves) :]) / 2
    jacobian = change[:, : len(index)] / steps
    covariance = jacobian @ local.covariance @ jacobian.T

    drift = np.abs(np.concatenate([jacobian @ local.flat.T, change[:, len(index) :]], axis=1))
    noise = (
        1e-4
        * np.sqrt(covariance.diagonal())
        * min(1.0, 1e-2 / objective.misfit if len(idle) else 1)
    )
    confused = drift.max(axis=1, initial=0.0) > noise + 1e-13 * np.abs(values[:, 0])
    undefined = confused | ~jacobian.any(axis=1)
    covariance[undefined] = covariance[:, undefined] = np.nan
    return values[:, 0], covariance, confused


def _scale_concern(problem: Problem, solution: Solution) -> str:
    search = solution.search
    if search is None:
        return ""
    if search.rule == "output":
        return (
            "Slop in x lets this curve run away from the data, so the fit is the one at a, with "
            f"all slop along {problem.data.names[-1]}. Compare it with the statistic 'population'."
        )
    several, fallback = problem.objective.uncertain.sum() > 2, "scaled by its own total scatter"
    missing = [axis for axis, root in search.extremes.items() if not root.found]
    if several and (search.rule == "scatter" or (missing and search.rule == "optimum")):
        return (
            "The optimum scales do not exist, or are not unique, as is common with three or more "
            f"axes. Each axis was {fallback} instead: see extremes for how much the scales matter."
        )
    if missing and search.rule == "scatter" and not isinstance(problem.objective.surface, Flat):
        axis = problem.data.names[missing[-1]]
        return (
            f"Slop along {axis} alone cannot explain these data, as happens near a peak or a level "
            f"stretch, so there is no optimum scale. Each axis was {fallback} instead. If you know "
            "where the scatter lies, say so with slop."
        )
    causes = [
        f"the scale {'a' if axis == max(np.flatnonzero(problem.objective.uncertain)) else 'b'} "
        "does not exist, and the limiting fit stands in for it"
        for axis in (missing if search.rule != "balance" else ())
    ]
    if search.rule == "scatter":
        causes.append(f"there is no optimum scale, so each axis was {fallback}")
    if solution.has_rival:
        causes.append("the likelihood has more than one maximum")
    if not causes and len(search.extremes) > 1 and isinstance(problem.objective.surface, Flat):
        fits = np.array([root.params for root in search.extremes.values()])
        if agreement(problem.objective, solution.params, fits).min() < _POOR_AGREEMENT:
            causes.append("the fits with all slop along one axis or another lie far apart")
    return f"The data hardly determine the slope: {'; '.join(causes)}." if causes else ""


def _collinearity(problem: Problem) -> str:
    points = problem.objective.points
    if points.n_axes < 3:
        return ""
    spread = points.spread[:-1]
    correlation = points.moments[1][:-1, :-1] / np.outer(spread, spread)
    values, vectors = np.linalg.eigh(correlation)
    # Inputs that differ by little more than their errors are collinear too.
    if values[0] > max(
        _COLLINEAR, min(1.5 * vectors[:, 0] ** 2 @ (points.mean_variance[:-1] / spread**2), 0.1)
    ):
        return ""
    names = np.array(problem.data.names[:-1])[np.abs(vectors[:, 0]) > 0.1]
    return (
        f"The inputs {', '.join(names)} are nearly collinear, "
        "so their slopes are poorly determined."
    )


def _reproduces(problem: Problem, params: Array, values: Array) -> bool:
    """Whether the model that the user gets is the curve that the likelihood saw."""
    function, relation, objective = problem.function, problem.relation, problem.objective
    (centre, unit), surface = relation.frame, relation.surface
    inputs = problem.data.values[:-1, :: -(-len(problem.data) // 500)]
    if not getattr(surface, "pointwise", True):
        return True
    coefficients = surface.expand(params[None, objective.layout.curve])[:, :, None]
    fitted = surface.height(coefficients, list((inputs - centre[:-1, None]) / unit[:-1, None]))[0]
    called = (function.called(values[: len(function.names)], list(inputs)) - centre[-1]) / unit[-1]
    allowed = 0.01 * objective.misfit * objective.points.spread[-1] + 1e-9 * np.abs(fitted)
    return bool(((np.abs(called - fitted) <= allowed) | ~np.isfinite(fitted)).all())
