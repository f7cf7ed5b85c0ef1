"""Sort fits into groups that can be compared, and rank those within each."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from .._quiet import quietly
from ..engines.solve import solve
from ..inputs.options import Options
from ..likelihood.surfaces import Curved
from ..problem.assemble import assemble
from ..problem.verdict import Optimum, judge
from ..results.scales import Scales
from .criteria import Criteria, criteria, difference, scale_factors
from .stacking import Cells, one_line

__all__ = ["DISAGREEMENT", "rank_all"]

DISAGREEMENT = "TRK prefers another model, so the choice rests on where the scatter lies."
_BY_POPULATION = "Refitted under population, as TRK with slop on several axes finds false bends."
_AT_COMMON_SCALE = "Refitted at one common scale."
_CAUTION = "Scatter along x can mimic a bend near the ends of the data."

# Each fit of a group, by its position among all the fits.
_Group = dict[int, Optimum]


@quietly
def rank_all(fits: Sequence[Optimum]) -> list[Cells]:
    """Return each fit's criteria and rank, or else a ``note`` of why it has none."""
    rows: list[Cells] = [{} for _ in fits]
    sound: _Group = {}
    for index, fit in enumerate(fits):
        try:
            own = criteria(fit)
        except ValueError as error:
            rows[index] = _unranked(str(error))
        else:
            sound[index] = fit
            # Beside the criteria of other fits, these would invite the very comparison refused.
            rows[index] = _cells(own._asdict()) if len(fits) == 1 else {}

    number = 0
    for group in _groups(sound):
        if len(group) > 1:
            number += 1
            for index, cells in _rank(group).items():
                rows[index] = cells | (_cells({"group": number}) if "rank" in cells else {})
        else:
            ((index, fit),) = group.items()
            rows[index] |= _unranked(_why_alone(fit, [f for i, f in sound.items() if i != index]))
    return rows


def _cells(values: dict[str, Any]) -> Cells:
    return {name: (value, None) for name, value in values.items()}


def _unranked(reason: str) -> Cells:
    return _cells({"note": one_line(f"Not ranked: {reason.rstrip('.')}.")})


def _groups(fits: _Group) -> list[_Group]:
    groups: list[_Group] = []
    # Those with a set scale go first, so that a fit that can move never bridges two scales.
    for index in sorted(fits, key=lambda index: fits[index].problem.plan.finds_scale):
        for group in groups:
            if not any(difference(fits[index], other) for other in group.values()):
                group[index] = fits[index]
                break
        else:
            groups.append({index: fits[index]})
    return sorted(groups, key=min)


def _why_alone(fit: Optimum, others: list[Optimum]) -> str:
    reasons = dict.fromkeys(difference(fit, other) or "scale" for other in others)
    if not reasons:
        return "there is no other fit to rank it against"
    return f"the others differ in {', or in '.join(reasons)}"


def _rank(group: _Group) -> dict[int, Cells]:
    fits = list(group.values())
    try:
        if _finds_false_bends(fits):
            rows = _rank_by_population(fits)
        elif any(fit.problem.plan.finds_scale for fit in fits):
            rows = _rank_at_common_scale(fits)
        else:
            rows = _ranks(fits, "")
    except ValueError as error:
        return dict.fromkeys(group, _unranked(str(error)))
    if _has_curves(fits) and fits[0].problem.plan.fitted_slop[:-1].any() and _complex_wins(rows):
        rows = [row | _cells({"note": f"{row['note'][0]} {_CAUTION}".strip()}) for row in rows]
    return dict(zip(group, rows))


def _finds_false_bends(fits: list[Optimum]) -> bool:
    """Whether TRK would lay scatter along x that may lie along y, which bends a straight line."""
    problem = fits[0].problem
    shared = problem.objective.statistic.scale == "optimum" and problem.plan.fitted_slop.sum() > 1
    return shared and _has_curves(fits)


def _has_curves(fits: list[Optimum]) -> bool:
    return any(isinstance(fit.problem.objective.surface, Curved) for fit in fits)


def _complex_wins(rows: list[Cells]) -> bool:
    sizes = [row["n_parameters"][0] for row in rows]
    return min(sizes[index] for index in _winners(rows)) > min(sizes)


def _ranks(fits: list[Optimum], note: str) -> list[Cells]:
    scores = [_criteria_of_refit(fit) for fit in fits]
    least_aic, least_bic = min(s.aic for s in scores), min(s.bic for s in scores)
    return [
        _cells(
            score._asdict()
            | {
                "ranked_by": fit.problem.objective.statistic.name,
                "delta_aic": score.aic - least_aic,
                "delta_bic": score.bic - least_bic,
                # Fits that differ by rounding alone share a rank.
                "rank": 1 + sum(other.bic < score.bic - 1e-4 for other in scores),
                "note": note,
            }
        )
        for fit, score in zip(fits, scores)
    ]


def _criteria_of_refit(fit: Optimum) -> Criteria:
    try:
        return criteria(fit)
    except ValueError as error:
        raise ValueError(f"when {fit.problem.function.label} was refitted, {error}") from None


def _rank_at_common_scale(fits: list[Optimum]) -> list[Cells]:
    """Refit at the scale that the user gave, or else at that of the simplest model."""
    sizes = [len(fit.problem.unknowns.free) * fit.problem.plan.finds_scale for fit in fits]
    logs = [np.log(scale_factors(fit)) for fit, size in zip(fits, sizes) if size == min(sizes)]
    scale = np.exp(np.mean(logs, axis=0)).tolist()
    moved = any(fit.problem.plan.finds_scale for fit in fits)
    if moved:
        fits = [_refit(fit, replace(fit.problem.options, scale=scale)) for fit in fits]
    scales = Scales(fits[0])
    common = {
        name.replace("trk", "common"): (float(factor), unit)
        for name, factor, unit in zip(scales.names, scale, scales.units)
    }
    return [row | common for row in _ranks(fits, _AT_COMMON_SCALE if moved else "")]


def _rank_by_population(fits: list[Optimum]) -> list[Cells]:
    try:
        refits = [_refit(fit, _as_population(fit)) for fit in fits]
        rows = _ranks(refits, _BY_POPULATION)
    except ValueError as error:
        raise ValueError(
            "TRK with slop on several axes finds false bends, and population cannot stand in "
            f"({str(error).rstrip('.')}). Say with slop= which axis the scatter lies along"
        ) from None
    doubt = ""
    # The ranks stand even if TRK cannot be refitted to give its own view.
    with suppress(ValueError):
        opinions = _rank_at_common_scale(fits)
        doubt = "" if _winners(rows) & _winners(opinions) else "With slop on both axes"
        for row, opinion in zip(rows, opinions):
            row["trk_delta_bic"] = opinion["delta_bic"]
            row |= {name: cell for name, cell in opinion.items() if name.startswith("common")}
    if not doubt and _complex_wins(rows):
        # Scatter along x bends the ends of a straight line for both of those likelihoods.
        with suppress(ValueError):
            along_x = [_refit(f, replace(f.problem.options, slop="x", scale="auto")) for f in fits]
            agree = _winners(rows) & _winners(_rank_at_common_scale(along_x))
            doubt = "" if agree else "With slop on x alone"
    note = _cells({"note": f"{_BY_POPULATION} {doubt}, {DISAGREEMENT}"} if doubt else {})
    return [row | note for row in rows]


def _winners(rows: list[Cells]) -> set[int]:
    return {index for index, row in enumerate(rows) if row["rank"][0] == 1}


def _as_population(fit: Optimum) -> Options:
    slop = "asymmetric" if fit.problem.objective.layout.has_lean else "auto"
    return replace(fit.problem.options, statistic="population", slop=slop, scale="auto")


def _refit(fit: Optimum, options: Options) -> Optimum:
    """Fit the same model and data with other options, from this fit and from the user's start."""
    original = fit.problem
    functions = [copy(original.function)]
    functions[0].start = fit.values[: len(original.function.names)].copy()
    # A model that is linear in its parameters has a single start, which it finds for itself.
    functions += [original.function] * (len(original.relation.starts) > 1)
    problems = [assemble(f, original.data, options, original.plan.maxiter) for f in functions]
    found = [judge(problem, solve(problem.plan)) for problem in problems]
    return min(found, key=lambda one: (not one.converged, one.solution.fit.value[0]))
