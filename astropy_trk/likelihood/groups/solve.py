"""A whole fit of groups. A method chooses its scale and population with the slop shared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._typing import Array
from ...modeling.groups import GroupedStart
from ...optimize.newton import CLOSE_ENOUGH
from ...parameters.groups import GroupedBlock
from ...parameters.parameter_set import Block
from ..compose import compose
from ..integral.groups import GroupPopulations
from ..integral.solve import IntegralSolution, solve_integral
from ..integral.split_prior import first_slop
from ..posterior import Posterior
from ..problem import Problem
from ..solution import Alternatives, Solution, first_starts, maximise

__all__ = ["GroupedSolution", "shares_nothing", "solve_groups"]

# The gain in -2 ln L at which the fit takes its last step.
_FINE = 1e-8
# A slop that rests on fewer degrees of freedom than this is often zero by chance.
_FEWEST = 3


def solve_groups(problem: Problem, solve: Callable[[Problem], Solution]) -> Solution:
    if shares_nothing(problem):
        own = [solve(part) for part in problem.parts]
        if len({solution.likelihood.method for solution in own}) > 1:
            own = [s if isinstance(s, IntegralSolution) else solve_integral(s.problem) for s in own]
        return _joined(problem, own)
    pooled = solve(problem.pooled)
    return pooled if problem.pooled is problem else _released(problem, pooled)


def shares_nothing(problem: Problem) -> bool:
    """Whether the groups are so many separate fits, each of which has choices to make."""
    (first, places), (_, last) = (problem.parameters.part(number) for number in (0, -1))
    fewest = min(problem.points.is_typical[rows].sum() for rows in problem.members)
    is_apart = (places != last)[first.free].all() and fewest > first.free.sum()
    return bool(is_apart and problem.sharing is None and problem.uncertain[:-1].any())


def _joined(problem: Problem, own: Sequence[Solution]) -> "GroupedSolution":
    plain, labels = own[0].likelihood.plain, problem.data.groups
    assert labels is not None
    parameters = problem.parameters
    for name in plain.parameters.blocks.keys() - parameters.blocks.keys():
        blocks = [solution.likelihood.parameters.blocks[name] for solution in own]
        whole: Block = GroupedBlock(
            blocks[0], np.ones(len(blocks[0].table.T), bool), (), labels.names
        )
        if name == "population":
            whole = GroupPopulations(blocks, labels.names)
        parameters = parameters.with_block(whole)
    start, free = parameters.start.copy(), np.zeros(parameters.size, bool)
    for number, solution in enumerate(own):
        places = parameters.part(number)[1]
        start[places], free[places[solution.minimum.index]] = solution.params, True
    posterior = Posterior.of(compose(replace(plain, problem=problem, parameters=parameters)))
    rough, reasons = own[0].rough, [solution.reason for solution in own if solution.reason]
    best = maximise(posterior, start[None], free & parameters.free, CLOSE_ENOUGH)
    return GroupedSolution(posterior, best, rough, tuple(own), reason=[*reasons, ""][0])


def _released(problem: Problem, pooled: Solution) -> "GroupedSolution":
    """Go on from the fit in which the groups share their slop, and give each its own."""
    block, before = problem.parameters.blocks["slop"], pooled.likelihood.parameters
    assert isinstance(block, GroupedBlock)
    parameters = before.with_block(block)
    likelihood = compose(replace(pooled.likelihood.plain, problem=problem, parameters=parameters))
    posterior, slop = Posterior.of(likelihood), pooled.params[before["slop"]]
    shares = (
        slop if slop[block.separate].any() else before.max_step[before["slop"]]
    ) * block.separate
    own = np.where(block.separate, [first_slop(part, shares) for part in problem.parts], slop)
    curves = first_starts(likelihood)[:, parameters["curve"]]
    starts = np.tile(parameters.adopt(before, pooled.params), (1 + len(curves), 1))
    starts[1:, parameters["curve"]] = curves
    starts[:, parameters.places("slop")] = own
    starts = np.clip(starts, posterior.lower, posterior.upper)
    # The formula holds a slop at zero if its axis has an infinite scale.
    free, moves = posterior.free, np.isin(before.places("slop")[0], pooled.minimum.index)
    free[parameters.places("slop")] &= moves
    tolerance = CLOSE_ENOUGH if pooled.rough else _FINE
    best = maximise(posterior, starts[[posterior(starts).argmin()]], free, tolerance)
    return GroupedSolution(posterior, best, pooled.rough, (pooled,), reason=pooled.reason)


@dataclass(frozen=True)
class GroupedSolution(Solution):
    # The fits that it went on from: one with the slop shared, or one of each group.
    earlier: tuple[Solution, ...]

    @property
    def pooled(self) -> Solution:
        first = self.earlier[0]
        return first if isinstance(first.problem.start, GroupedStart) else self

    def refit(self, problem: Problem, *, warm: bool) -> Solution:
        if self.pooled is not self:
            return _released(problem, self.pooled.refit(problem.pooled, warm=warm))
        own = [fit.refit(part, warm=warm) for fit, part in zip(self.earlier, problem.parts)]
        return _joined(problem, own)

    def extremes(self) -> Alternatives | None:
        return None if self.pooled is self else self.pooled.extremes()

    @property
    def scale_axis(self) -> int:
        return self.earlier[0].scale_axis

    @property
    def scales(self) -> Array:
        is_one = self.pooled is not self or self.problem.log_scales is not None
        return self.earlier[0].scales if is_one else super().scales

    @property
    def aspect(self) -> Array:
        return np.exp(np.mean([np.log(fit.aspect) for fit in self.earlier], axis=0))

    def concerns(self) -> dict[str, str]:
        found = {c: text for fit in self.earlier for c, text in fit.concerns().items() if text}
        problem, labels = self.problem, self.problem.data.groups
        assert labels is not None and isinstance(problem.start, GroupedStart)
        size = np.count_nonzero(np.ptp(problem.start.places, axis=0))
        spare = np.bincount(labels.index, problem.points.is_typical) - size
        if problem.pooled is not problem and len(few := np.flatnonzero(spare < _FEWEST)):
            listed = ", ".join(str(labels.names[number]) for number in few[:5])
            found["small groups"] = (
                f"{len(few)} of the groups ({listed}{', ...' * (len(few) > 5)}) have too few rows "
                "to measure a slop of their own, so their weights and uncertainties are unsound. "
                "Share the slop, or merge those groups."
            )
        is_formula = self.likelihood.statistic.splits_slop and self.likelihood.method == "tangent"
        is_released = self.pooled is not self and len(labels.names) > 1
        if is_formula and is_released and problem.uncertain[:-1].any():
            found["one scale"] = (
                "The formula has one scale for all the groups, which pulls their slops together "
                "and biases the slope. Leave method and scale at their defaults."
            )
        return found

    def notes(self) -> list[str]:
        if self.pooled is not self:
            return self.pooled.notes()
        return ["The groups share no parameter, so each was fitted as if it were alone."]
