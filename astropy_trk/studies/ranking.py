"""Sort fits into groups that can be compared, and rank those within each."""

from collections.abc import Sequence
from typing import Any

from .._quiet import quietly
from ..fitting.record import Fit
from ..likelihood.methods import solve
from ..likelihood.solution import Solution
from .criteria import Criteria, criteria, difference
from .stacking import Cells, one_line

__all__ = ["rank_all"]

# Fits whose BIC differ by less than this differ by rounding alone, and share a rank.
_TIE = 1e-4


@quietly
def rank_all(fits: Sequence[Fit]) -> list[Cells]:
    """Return each fit's criteria and rank, or else a ``note`` of why it has none."""
    rows: list[Cells] = [{} for _ in fits]
    sound: dict[int, tuple[Solution, Criteria]] = {}
    for index, fit in enumerate(fits):
        try:
            solution = _to_rank(fit, fits)
            sound[index] = solution, criteria(solution)
        except ValueError as error:
            rows[index] = _unranked(str(error))
    groups: list[list[int]] = []
    for index, (solution, _) in sound.items():
        group = next((g for g in groups if not difference(solution, sound[g[0]][0])), None)
        groups.append([index]) if group is None else group.append(index)
    for number, group in enumerate((group for group in groups if len(group) > 1), 1):
        scores = [sound[index][1] for index in group]
        for index, score in zip(group, scores):
            likelihood = sound[index][0].likelihood
            by_integral = likelihood.method == "integral" and likelihood.statistic.name == "trk"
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
        solution, score = sound[index]
        reasons = dict.fromkeys(
            difference(solution, s) or "" for i, (s, _) in sound.items() if i != index
        )
        why = (
            f"the others differ in {', or in '.join(reasons)}"
            if reasons
            else "there is no other fit to rank it against"
        )
        # Beside the criteria of other fits, these would invite the very comparison refused.
        rows[index] = (_cells(**score._asdict()) if len(fits) == 1 else {}) | _unranked(why)
    return rows


def _to_rank(fit: Fit, fits: Sequence[Fit]) -> Solution:
    """Return the fit's solution, or the integral's if the default left it with the formula."""
    if not fit.record.converged:
        raise ValueError("it did not converge")
    rivals = [other for other in fits if other is not fit and _may_integrate(other)]
    needs_integral = fit.record.statistic == "trk" or any(
        r.record.statistic == "trk" for r in rivals
    )
    if fit.record.method == "integral" or not (_may_integrate(fit) and rivals and needs_integral):
        return fit.solution
    if not (solution := solve(fit.solution.problem, "integral")).converged:
        raise ValueError("its fit by the integral did not converge")
    return solution


def _may_integrate(fit: Fit) -> bool:
    options = fit.record.options
    is_open = options.statistic == "trk" and options.method != "tangent" and not options.has_scale
    return is_open and bool(fit.solution.problem.uncertain[:-1].any())


def _cells(**values: Any) -> Cells:
    return {name: (value, None) for name, value in values.items()}


def _unranked(reason: str) -> Cells:
    return _cells(note=one_line(f"Not ranked: {reason.rstrip('.')}."))
