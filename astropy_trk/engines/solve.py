"""The whole maximum-likelihood fit: the scale, if it is to be found, and then the optimum."""

from dataclasses import dataclass, replace

import numpy as np

from .._typing import Array
from ..likelihood.objective import Objective
from ..likelihood.surfaces import Flat
from .curve_checks import SEVERE_SAG, sag
from .extremes import normals
from .newton import Minima
from .optimum import best_fit, is_weak, rival_starts, seed_slop
from .scale import ScaleSearch, find_scale

__all__ = ["Plan", "Solution", "solve"]

# A promised fall in -2 ln L below this is a few hundredths of a standard deviation.
_CLOSE_ENOUGH = 1e-3


@dataclass(frozen=True)
class Plan:
    """What to optimise, and from where."""

    objective: Objective
    # (G, n) candidates. Their slop is yet to be chosen.
    starts: Array
    free: Array
    # The objective for the scale search, which has no priors on slop.
    search: Objective
    finds_scale: bool
    maxiter: int

    @property
    def fitted_slop(self) -> Array:
        return self.free[self.objective.layout.slop]


@dataclass(frozen=True)
class Solution:
    fit: Minima
    search: ScaleSearch | None
    # Whether a better minimum turned up than the one that the scale search had followed.
    has_rival: bool = False
    # Whether this is one of many refits, and so good only to a hundredth of a standard deviation.
    rough: bool = False

    @property
    def params(self) -> Array:
        return self.fit.params[0]

    @property
    def converged(self) -> bool:
        return bool(self.fit.promise[0] < _CLOSE_ENOUGH)


def solve(plan: Plan, warm: Solution | None = None) -> Solution:
    """Return the best fit. ``warm`` is the solution for similar data, to start from."""
    objective, layout, fitted = plan.objective, plan.objective.layout, plan.fitted_slop
    free = plan.free & ~layout.mask(layout.lean)
    search, starts = None, plan.starts
    if plan.finds_scale:
        search = find_scale(
            plan.search, starts, fitted, plan.maxiter, warm.search if warm else None
        )
        if plan.search.log_prior is not None and _is_blocked(plan.search, search):
            search = find_scale(plan.search.without_prior(), starts, fitted, plan.maxiter)
        starts, fitted = search.params[None], fitted & ~search.held(objective)
        free[layout.slop] = fitted
    elif warm is not None and not is_weak(objective):
        starts = warm.fit.params
    else:
        starts = np.concatenate([rival_starts(objective, starts[0]), starts[1:]])
        starts = seed_slop(objective, starts, fitted, circular=False)
        starts = starts if is_weak(objective) else starts[: 3 if layout.has_tails else 1]

    if search is not None and (is_weak(objective) or objective.log_prior is not None):
        rivals = np.concatenate([rival_starts(objective, starts[0]), plan.starts[1:]])
        rivals[:, layout.scale] = starts[0, layout.scale]
        starts = np.concatenate([starts, seed_slop(objective, rivals, fitted, circular=False)])
    # The last Newton step is less exact on a curve, but tangents are too noisy to ask for more.
    fine = 1e-6 if objective.has_jumps or isinstance(objective.surface, Flat) else 1e-8
    fit = best_fit(objective, starts, free, plan.maxiter, fine if warm is None else _CLOSE_ENOUGH)
    if search is not None and _has_run_away(objective, fit, search):
        search = replace(search, params=search.extremes[len(fitted) - 1].params, rule="output")
        free[layout.slop][:-1] = False
        fit = best_fit(objective, search.params[None], free, plan.maxiter)
    has_rival = (
        search is not None
        and search.rule == "optimum"
        and objective.log_prior is None
        and len(starts) > 1
        and fit.value[0] < objective(starts[:1])[0] - 0.01
    )
    if layout.has_lean:
        fit = _lean(plan, fit)
    return Solution(fit, search, bool(has_rival), warm is not None)


def _has_run_away(objective: Objective, fit: Minima, search: ScaleSearch) -> bool:
    """Whether slop on the inputs has spoilt a curve whose fit with slop on the output is sound.

    A narrow spike passes close to every point along x, so the likelihood can favour one.
    """
    plain = search.extremes.get(objective.points.n_axes - 1)
    if not (objective.has_jumps and len(search.extremes) > 1 and plain and plain.found):
        return False
    spoilt = not fit.promise[0] < _CLOSE_ENOUGH or sag(objective, fit.params[0]) > SEVERE_SAG
    return spoilt and sag(objective, plain.params) < SEVERE_SAG / 2


def _is_blocked(objective: Objective, search: ScaleSearch) -> bool:
    """Whether the search has run into a region that a joint prior forbids, and been stopped."""
    fits = np.array([search.params, *(root.params for root in search.extremes.values())])
    stopped = not all(root.found or root.runaway.any() for root in search.extremes.values())
    return stopped or not np.isfinite(objective(fits)).all()


def _lean(plan: Plan, symmetric: Minima) -> Minima:
    """Let each slop that is above zero lean to either side."""
    objective, layout = plan.objective, plan.objective.layout
    free, start = plan.free.copy(), symmetric.params[0].copy()
    present = plan.fitted_slop & (start[layout.slop] > 0)
    free[layout.lean] = free[layout.slop] = present
    # With no lean, leaning is to first order just a shift, so each axis starts from a tilt.
    tilts = 0.3 * np.eye(len(present))
    if isinstance(objective.surface, Flat):
        skew = np.mean(np.delete(objective.pulls(symmetric.params), objective.points.censored) ** 3)
        tilts = np.copysign(tilts, skew * normals(objective, symmetric.params)[0, 0])[present]
    else:
        tilts = np.concatenate([tilts[present], -tilts[present]])
    starts = np.tile(start, (max(len(tilts), 1), 1))
    starts[: len(tilts), layout.lean] = tilts
    return best_fit(objective, starts, free, plan.maxiter)
