"""What a report says in words. It evaluates the fit, and never makes another."""

from typing import Any

import numpy as np

from ..data.columns import name_rows
from ..fitting.record import Fit
from ..fitting.uncertainty import degrees_of_freedom
from ..likelihood.tangent.solve import TangentSolution
from .alternatives import public_scale
from .estimates import Estimate
from .layout import Report
from .rows import Rows

__all__ = ["advice_lines", "fit_report"]

_POOR_P_VALUE = 0.01
# A row is named if it alone moves a parameter by this many standard deviations.
_INFLUENTIAL = 3.0
# With fewer degrees of freedom than this, Student's t is a fifth wider than a Gaussian at 2 sigma.
_FEW = 7
_METHODS = {"tangent": "the tangent formula", "integral": "the integral"}


def fit_report(fit: Fit, rows: Rows, estimates: list[Estimate], more: list[str]) -> Report:
    """Return a few lines that say what was fitted, what came out, and what to beware of."""
    record, data = fit.record, fit.record.data
    counts = {"limits": len(data) - data.detected.sum(), "left out": len(data.used) - len(data)}
    title = f"{record.statistic.replace('trk', 'TRK')} fit of {record.label} to {len(data)} points"
    if data.groups is not None:
        title += f" in {len(data.groups.names)} group{'s' * (len(data.groups.names) > 1)}"
    if listed := ", ".join(f"{count} {label}" for label, count in counts.items() if count):
        title += f" ({listed})"
    title += f", by {_METHODS[record.method]}"
    if fit.solution.reason:
        title += f", since {fit.solution.reason}"
    paragraphs = [
        *_scale_lines(fit),
        *_slop_lines(fit),
        *fit.solution.notes(),
        *_shared_lines(fit),
        *_axes_lines(fit),
        *_scatter_lines(fit, rows),
        *more,
        *(f"Warning: {warning}" for warning in record.warnings),
    ]
    extremes = "from a to b" if len(data.names) == 2 else "over the extreme fits"
    return Report(title, estimates, extremes, paragraphs)


def advice_lines(fit: Fit) -> list[str]:
    """Say where a standard deviation, as opposed to a posterior's interval, would mislead."""
    problem, dof = fit.solution.problem, degrees_of_freedom(fit.solution)
    remedy = "so +/- 1 sigma misleads. BayesianSampler gives intervals that allow for that."
    if fit.record.skewed:
        return [f"The likelihood of {', '.join(fit.record.skewed)} is lopsided, {remedy}"]
    if 0 < dof < _FEW and problem.slop.fitted.any():
        return [f"The scatter rests on only {dof:.3g} degrees of freedom, {remedy}"]
    return []


def _axes_lines(fit: Fit) -> list[str]:
    data, lines = fit.record.data, []
    if data.log_axes:
        names = " and ".join(data.names[axis] for axis in data.log_axes)
        lines.append(f"The fit is in the logarithm of {names}, where slop is in dex.")
    if data.selection:
        names = " and ".join(data.names[axis] for axis in data.selection.axes)
        lines.append(f"It allows for the selection on the measured {names}.")
    return lines


def _shared_lines(fit: Fit) -> list[str]:
    if (shared := fit.record.data.shared) is None:
        return []
    names = fit.record.data.names
    dense = {
        *shared.matrices,
        *(int(s.shifts.any(axis=1).argmax()) for s in shared.sources if s.name is None),
    }
    parts = [f"the covariance of {names[axis]}" for axis in sorted(dense)]
    parts += [
        source.name + f" (for each of {source.count} labels)" * (source.labels is not None)
        for source in shared.sources
        if source.name is not None
    ]
    return [f"The uncertainties include the errors that rows share: {'; '.join(parts)}."]


def _scale(scale: Any) -> str:
    if isinstance(scale, tuple):
        return f"({', '.join(map(_scale, scale))})"
    return "none" if scale is None else f"{scale:.4g}".rstrip()


def _scale_lines(fit: Fit) -> list[str]:
    solution = fit.solution.pooled
    if (scale := public_scale(fit, solution.scales)) is None or not isinstance(
        solution, TangentSolution
    ):
        return []
    stated = "as given" if fit.record.options.has_scale else "fixed"
    line = f"Scale {_scale(scale)}, {solution.search.rule.value if solution.search else stated}"
    if solution.known_extremes() is None:
        return [f"{line}."]
    if not isinstance(scale, tuple):
        a, b = (_scale(public_scale(fit, factors)) for factors in solution.scale_limits() or ())
        line += f"; a = {a}, b = {b}"
    return [f"{line}; R2_TRK = {solution.r2_trk():.3f}."]


def _slop_lines(fit: Fit) -> list[str]:
    problem = fit.solution.problem
    names, scatter = problem.data.names, problem.statistic.scatter
    fitted = [name for name, free in zip(names, problem.slop.fitted) if free]
    if not fitted:
        return ["No slop was fitted."]
    if scatter == "normal":
        return ["Slop was fitted normal to the curve, in the scaled axes."]
    line = f"Slop was fitted on {', '.join(fitted[:-2] + [' and '.join(fitted[-2:])])}."
    # Exact inputs leave no choice, and on a curve the integral finds where the slop lies.
    is_a_choice = fit.solution.likelihood.method == "tangent" and problem.uncertain[:-1].any()
    if scatter == "axes" and is_a_choice:
        choices = [
            f"'{n}'"
            for n, uncertain in zip(names, problem.uncertain)
            if uncertain and [n] != fitted
        ]
        choices += ["'auto'"] if len(fitted) < problem.uncertain.sum() else []
        line += f" That choice moves the fit: to change it, pass slop={' or '.join(choices)}."
    return [line]


def _scatter_lines(fit: Fit, rows: Rows) -> list[str]:
    problem, lines = fit.solution.problem, []
    if problem.assumed_variance is not None:
        lines.append(
            "With no error bars, the uncertainties come from the scatter of the residuals."
        )
    if np.isfinite(rows.p_value):
        line = f"Error bars alone: chi2 = {fit.record.chi2:.1f} for {round(rows.dof, 1)} dof"
        line += f", p = {rows.p_value:.2g}." if rows.p_value > 1e-99 else ", p < 1e-99."
        if rows.p_value < _POOR_P_VALUE and not len(problem.slop.axes):
            remedies = "slop" if problem.uncertain[:-1].any() else "x errors (x_err), slop"
            line += (
                " That is a poor fit: the error bars do not explain the scatter, so these "
                f"uncertainties are too small. Try {remedies} or another model."
            )
        lines.append(line)
    if "tails" not in problem.parameters and len(far := rows.implausible()):
        remedy = "" if problem.assumed_variance is not None else ", or try tails=4"
        lines.append(f"Implausibly far from the curve: {name_rows(far)}. Check the data{remedy}.")
    if len(heavy := fit.record.data.rows[rows.influence > _INFLUENTIAL]):
        lines.append(
            f"The fit leans on {name_rows(heavy)}: leaving one row out moves a parameter by up to "
            f"{np.nanmax(rows.influence):.0f} sigma. Check the data."
        )
    if problem.start.restarted and not fit.function.is_at_defaults:
        lines.append("The model's own start led to a far worse fit, so another start was used.")
    return lines
