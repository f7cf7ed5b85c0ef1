"""Sort fits into groups that can be compared, and rank those within each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._quiet import quietly
from ..fitting.assemble import assemble
from ..fitting.record import Fit
from ..likelihood.methods import solve
from ..likelihood.problem import Problem
from ..likelihood.solution import Solution
from ..results.result import FitResult
from .criteria import Criteria, criteria, data_difference, difference, matching_rows
from .stacking import Cells, one_line

__all__ = ["rank_all"]

# Fits whose BIC differ by less than this differ by rounding alone, and share a rank.
_TIE = 1e-4
_Difference = Callable[[Solution, Solution], str | None]


@quietly
def rank_all(results: Sequence[FitResult]) -> list[Cells]:
    """Return each result's criteria and rank, or else a ``note`` of why it has none."""
    rows: dict[int, Cells] = {}
    fits: dict[int, Fit] = {}
    for index, result in enumerate(results):
        try:
            fits[index] = result.fit
        except ValueError as error:
            rows[index] = _unranked(str(error))
    rows |= zip(fits, _by_bic([*fits.values()]))
    evidences: dict[int, Any] = {
        i: getattr(results[i], "log_evidence", None) for i in fits if results[i].converged
    }
    solutions = {i: fits[i].solution for i, own in evidences.items() if own is not None}
    for group in _comparable(solutions, _evidence_difference):
        if len(group) > 1:
            _rank_by_evidence(rows, {index: evidences[index] for index in group})
        elif len(solutions) > 1:
            (index,) = group
            why = _why_alone(index, solutions, _evidence_difference)
            rows[index] |= _cells(note=f"{rows[index]['note'][0]} No Bayes factor: {why}.".strip())
    return [rows[index] for index in range(len(results))]


def _rank_by_evidence(rows: dict[int, Cells], evidences: Mapping[int, float]) -> None:
    """Add Bayes factors. A rival that has none leaves the ranks to BIC, which covers it too."""
    numbers = {index: row["group"][0] for index, row in rows.items() if "group" in row}
    own = {numbers[index] for index in evidences if index in numbers}
    is_ranked = all(index in evidences for index, number in numbers.items() if number in own)
    group = min(own, default=1 + max(numbers.values(), default=0))
    for index, evidence in evidences.items():
        ratio = evidence - max(evidences.values())
        rows[index] |= _cells(log_bayes_factor=ratio, bayes_factor=float(np.exp(ratio)))
        if is_ranked:
            rank = 1 + sum(other > evidence for other in evidences.values())
            rows[index] |= _cells(rank=rank, ranked_by="evidence", group=group, note="")


def _evidence_difference(first: Solution, second: Solution) -> str | None:
    """The integral's evidence is that of the inputs too, so their population must be the same."""
    if reason := difference(first, second):
        return reason
    one, other = (own.likelihood.parameters.blocks.get("population") for own in (first, second))
    if one is None or other is None:
        return None
    is_same = one.table.shape == other.table.shape and np.allclose(one.table[1:4], other.table[1:4])
    return None if is_same else "the population of their inputs (pass the same n_gaussians)"


def _comparable(solutions: Mapping[int, Solution], differ: _Difference) -> list[list[int]]:
    groups: list[list[int]] = []
    for index, solution in solutions.items():
        group = next((g for g in groups if not differ(solution, solutions[g[0]])), None)
        groups.append([index]) if group is None else group.append(index)
    return groups


def _why_alone(index: int, solutions: Mapping[int, Solution], differ: _Difference) -> str:
    others = [differ(solutions[index], own) or "" for i, own in solutions.items() if i != index]
    if not others:
        return "there is no other fit to rank it against"
    return f"the others differ in {', or in '.join(dict.fromkeys(others))}"


def _by_bic(fits: Sequence[Fit]) -> list[Cells]:
    rows: list[Cells] = [{} for _ in fits]
    sound: dict[int, tuple[Solution, Criteria]] = {}
    for index, fit in enumerate(fits):
        try:
            solution = _to_rank(fit, fits)
            sound[index] = solution, criteria(solution)
        except ValueError as error:
            rows[index] = _unranked(str(error))
    solutions = {index: solution for index, (solution, _) in sound.items()}
    groups = _comparable(solutions, difference)
    for number, group in enumerate((group for group in groups if len(group) > 1), 1):
        scores = [sound[index][1] for index in group]
        for index, score in zip(group, scores):
            likelihood = sound[index][0].likelihood
            by_integral = likelihood.method == "integral" and likelihood.statistic.splits_slop
            rows[index] = _cells(
                **score._asdict(),
                ranked_by="integral" if by_integral else likelihood.statistic.name,
                delta_aic=score.aic - min(other.aic for other in scores),
                delta_bic=score.bic - min(other.bic for other in scores),
                rank=1 + sum(other.bic < score.bic - _TIE for other in scores),
                note="",
                group=number,
            )
    for (index,) in (group for group in groups if len(group) == 1):
        score, why = sound[index][1], _why_alone(index, solutions, difference)
        # Beside the criteria of other fits, these would invite the very comparison refused.
        rows[index] = (_cells(**score._asdict()) if len(fits) == 1 else {}) | _unranked(why)
    return rows


def _to_rank(fit: Fit, fits: Sequence[Fit]) -> Solution:
    """Return the fit's solution, or the integral's if the default left it with the formula."""
    if fit.solution.is_part:
        raise ValueError("it is one group of a larger fit")
    if not fit.record.converged:
        raise ValueError("it did not converge")
    rivals = [other for other in fits if other is not fit and _may_integrate(other)]
    needs_integral = fit.record.statistic == "trk" or any(
        r.record.statistic == "trk" for r in rivals
    )
    is_integral = fit.solution.likelihood.method == "integral"
    if not (is_integral or (_may_integrate(fit) and rivals and needs_integral)):
        return fit.solution
    problem = _with_rivals_groups(fit, fits)
    if is_integral and problem is fit.solution.problem:
        return fit.solution
    if not (solution := solve(problem, "integral")).converged:
        raise ValueError("its fit by the integral did not converge")
    return solution


def _with_rivals_groups(fit: Fit, fits: Sequence[Fit]) -> Problem:
    """Give a fit that has no groups those of its rivals, with every parameter shared.

    Otherwise groups that differ only in their inputs would seem to differ in their relation.
    """
    problem, data = fit.solution.problem, fit.record.data
    for other in (other.record.data for other in fits if data.groups is None):
        is_alike = (other.names, other.units) == (data.names, data.units)
        if other.groups is not None and is_alike and not data_difference(data, other):
            groups = replace(other.groups, index=other.groups.index[matching_rows(data, other)])
            grouped = replace(data, groups=groups)
            return assemble(fit.function, grouped, fit.record.options, problem.maxiter)
    return problem


def _may_integrate(fit: Fit) -> bool:
    options = fit.record.options
    is_open = options.statistic == "trk" and options.method != "tangent" and not options.has_scale
    return is_open and bool(fit.solution.problem.uncertain[:-1].any())


def _cells(**values: Any) -> Cells:
    return {name: (value, None) for name, value in values.items()}


def _unranked(reason: str) -> Cells:
    return _cells(note=one_line(f"Not ranked: {reason.rstrip('.')}."))
