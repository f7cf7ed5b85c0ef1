"""The printed report of a result."""

from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.columns import name_rows
from ..engines.curve_checks import sag

if TYPE_CHECKING:
    from .result import FitResult

__all__ = ["fit_report", "rounded"]

_WIDTH = 88
_POOR_P_VALUE = 0.01
_NOTABLE_BIAS = 3.0  # standard deviations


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


def fit_report(result: "FitResult") -> str:
    """Return a few lines that say what was fitted, what came out, and what to beware of."""
    optimum = result._optimum
    data, function = optimum.problem.data, optimum.problem.function
    limits, unused = len(data) - data.detected.sum(), len(data.used) - len(data)
    counts = [
        f"{count} {label}" for count, label in ((limits, "limits"), (unused, "left out")) if count
    ]
    title = f"{result.statistic} fit of {function.label} to {len(data)} points"
    title = title.replace("trk", "TRK", 1) if result.statistic == "trk" else title
    paragraphs = [
        *_scale_lines(result),
        *_slop_lines(result),
        *_scatter_lines(result),
        *result._method_lines(),
        *(f"Warning: {concern}" for concern in optimum.concerns),
    ]
    heading = f"{title} ({', '.join(counts)})" if counts else title
    wrapped = [fill(text, _WIDTH, subsequent_indent="  ") for text in paragraphs]
    return "\n".join([heading, *_parameter_lines(result), *wrapped])


def _parameter_lines(result: "FitResult") -> list[str]:
    optimum, search = result._optimum, None if result._scales.void else result._scales.search
    unknowns, two_axes = optimum.problem.unknowns, len(optimum.problem.data.names) == 2
    if search is not None:
        extremes = unknowns.values(np.array([root.params for root in search.extremes.values()]))
    cells = []
    for index, (entry, value, std) in enumerate(
        zip(unknowns.entries, optimum.values, result._stds)
    ):
        spread, remark = f"+/- {rounded(std, std)}" if np.isfinite(std) else "", ""
        if entry.state in ("fixed", "tied"):
            remark = f"({entry.state})"
        elif entry.kind == "model" and search is not None:
            ends = extremes[index] if two_axes else (extremes[index].min(), extremes[index].max())
            remark = " to ".join(rounded(end, std) for end in ends)
            remark = f"({remark} {'from a to b' if two_axes else 'over the extreme fits'})"
        cells.append((entry.name, rounded(value, std), spread, str(entry.unit or ""), remark))
    widths = [max(map(len, cells)) for cells in zip(*cells)]
    return [
        "  "
        + " ".join(
            cell.rjust(width + 1) if place == 1 else cell.ljust(width)
            for place, (cell, width) in enumerate(zip(row, widths))
            if width
        ).rstrip()
        for row in cells
    ]


def _scale(scale: Any) -> str:
    if isinstance(scale, tuple):
        return f"({', '.join(map(_scale, scale))})"
    return "none" if scale is None else f"{scale:.4g}".rstrip()


def _scale_lines(result: "FitResult") -> list[str]:
    if result.scale is None:
        return []
    own, options = result._optimum.solution.search, result._optimum.problem.options
    if own is None:
        kind = "as given" if options.has_scale else "fixed"
    elif len(own.extremes) == 1:
        kind = "at which the slop lies along one axis"
    else:
        kinds = {
            "optimum": "the optimum",
            "output": "which is a",
            "balance": "the balance scale of data with no slop",
        }
        kind = kinds.get(own.rule, "from each axis's total scatter")
    line = f"Scale {_scale(result.scale)}, {kind}"
    if result.r2_trk is None:
        return [f"{line}."]
    if not isinstance(result.scale, tuple):
        line += "; a = {}, b = {}".format(*map(_scale, result.scale_limits))
    return [f"{line}; R2_TRK = {result.r2_trk:.3f}."]


def _slop_lines(result: "FitResult") -> list[str]:
    problem = result._optimum.problem
    names, scatter = problem.data.names, problem.objective.statistic.scatter
    fitted = [name for name, free in zip(names, problem.plan.fitted_slop) if free]
    if not fitted:
        return ["No slop was fitted."]
    if scatter == "normal":
        return ["Slop was fitted normal to the curve, in the scaled axes."]
    line = f"Slop was fitted on {', '.join(fitted[:-2] + [' and '.join(fitted[-2:])])}."
    if scatter == "axes":
        choices = [f"'{name}'" for name in names if [name] != fitted]
        choices += ["'all'"] if len(fitted) < len(names) else []
        line += f" That choice moves the slope: to change it, pass slop={' or '.join(choices)}."
    return [line]


def _scatter_lines(result: "FitResult") -> list[str]:
    problem, rows = result._optimum.problem, result._rows
    lines = []
    if problem.stand_in_variance is not None:
        lines.append(
            "With no error bars, the uncertainties come from the scatter of the residuals."
        )
    if np.isfinite(rows.p_value):
        line = f"Error bars alone: chi2 = {rows.chi2:.1f} for {round(rows.dof, 1)} dof"
        line += f", p = {rows.p_value:.2g}." if rows.p_value > 1e-99 else ", p < 1e-99."
        if (
            rows.p_value < _POOR_P_VALUE
            and not problem.objective.upper[problem.objective.layout.slop].any()
        ):
            remedies = (
                "slop" if problem.objective.uncertain[:-1].any() else "x errors (x_err), slop"
            )
            line += (
                " That is a poor fit: the error bars do not explain the scatter, so these "
                f"uncertainties are too small. Try {remedies} or another model."
            )
        lines.append(line)
    drop = sag(problem.objective, result._optimum.params)
    if drop * np.sqrt(problem.objective.points.count) > _NOTABLE_BIAS:
        lines.append(
            "The curve bends within the points' error ellipses, which its tangents ignore. With so "
            "many points that can bias the fit by more than its uncertainties. The statistic "
            "'population' has no such approximation."
        )
    if not problem.objective.layout.has_tails and len(far := rows.implausible()):
        lines.append(
            f"Implausibly far from the curve: {name_rows(far)}. Check the data, or try tails=4."
        )
    return lines
