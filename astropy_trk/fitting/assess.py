"""Attach uncertainties to a solution, and say what, if anything, is wrong with it."""

from collections.abc import Collection

import numpy as np

from ..data.columns import name_rows
from ..likelihood.problem import Problem
from ..likelihood.selection.unseen import unseen_concern
from ..likelihood.shared.stretch import stretch_concern
from ..likelihood.solution import Solution
from ..modeling.function import ModelFunction
from .bare_logarithms import bare_concern
from .error_bars import least_chi2
from .options import Options
from .probing import Probe, probe
from .record import Fit, FitRecord
from .scatter_trend import scatter_concern
from .uncertainty import estimate_uncertainty

__all__ = ["assess", "collinearity"]

# How often a fit moves on to a better optimum that probing has found.
_RESTARTS = 3
# Inputs are collinear if their correlation matrix has an eigenvalue below this.
_COLLINEAR = 1e-3
# As a share of the residuals' variance, a slop that has collapsed, and one that is on its way.
_COLLAPSED, _COLLAPSING = 1e-7, 1e-3
# The rows on which the returned model is checked, and how far it may stray, over the scatter.
_CHECKED_ROWS, _STRAY = 500, 0.01


def assess(
    function: ModelFunction,
    options: Options,
    solution: Solution,
    ignored: Collection[str] = (),
    *,
    thorough: bool = True,
) -> Fit:
    """Return the fit, with a warning for each cause but the ``ignored``.

    One of many refits need not be ``thorough``, and then its likelihood is not probed.
    """
    for attempt in range(_RESTARTS + 1):
        _check_defined(solution)
        found = estimate_uncertainty(solution)
        probed = probe(solution, found) if thorough and "limit" not in ignored else Probe({}, [])
        if probed.better is None or attempt == _RESTARTS:
            break
        solution = solution.moved_to(probed.better)
    problem, likelihood, minimum = solution.problem, solution.likelihood, solution.minimum
    parameters, limits = likelihood.parameters, probed.limits
    for name in limits:
        found.covariance[parameters.names.index(name)] = np.nan
        found.covariance[:, parameters.names.index(name)] = np.nan
    held = ", ".join(
        np.array(parameters.free_names[: parameters["curve"].stop])[
            found.on_bound[parameters["curve"]]
        ]
    )
    undetermined = tuple(
        parameter.name
        for parameter, is_open in zip(parameters.named, found.undetermined)
        if is_open
        and parameter.state == "free"
        and parameter.block in ("curve", "slop")
        and parameter.name not in limits
    )
    failed = not solution.converged or (found.is_saddle and not minimum.at_prior_edge)
    # A parameter that has no optimum cannot converge on it.
    failed = probed.better is not None or (failed and not limits)
    concerns = {
        "convergence": failed
        and "The fit did not converge, so these values are not the optimum: start nearer the data, "
        "fix or bound some parameters, or raise maxiter.",
        "bound": held
        and f"The optimum is on a bound of {held}, which has no uncertainty there. "
        "The other uncertainties take it as fixed, and BayesianSampler's do not.",
        "prior edge": minimum.at_prior_edge
        and "The optimum is on the edge of what the prior allows, which its uncertainties ignore.",
        "degeneracy": undetermined
        and f"The data cannot determine or tell apart {', '.join(undetermined)}, so the optimum is "
        "not unique: fix one, or start it nearer the data.",
        "limit": limits
        and f"The data bound {', '.join(limits)} on one side only, so quote the limit in "
        "result.limits, and not the value.",
        **solution.concerns(),
        "asymmetry": found.on_bound[parameters["asymmetry"]].any()
        and "The slop is as lopsided as it can be, so the data do not fix its shape, and these "
        "uncertainties are too small. Use BayesianSampler, or symmetric slop.",
        "unseen": thorough and unseen_concern(solution),
        "scatter": thorough and not (failed or "scatter" in ignored) and scatter_concern(solution),
        "bare logarithms": thorough and bare_concern(problem.data),
        "shifts": stretch_concern(likelihood),
        "collinearity": collinearity(problem),
        "digits": not (solution.rough or _reproduces(function, solution))
        and "The fitted model does not evaluate to the curve that was fitted. If x is far from "
        "zero, its parameters have run out of digits: subtract an offset, or give a polynomial a "
        "domain.",
    }
    raised = {cause: str(text) for cause, text in concerns.items() if text and cause not in ignored}
    # With nothing to integrate over, the formula is the integral.
    is_integral = options.method == "integral" or options.statistic == "population"
    record = FitRecord(
        data=problem.data,
        options=options,
        label=function.label,
        statistic=likelihood.statistic.name,
        method="integral" if is_integral else likelihood.method,
        parameters=parameters.named,
        values=found.values,
        covariance=found.covariance,
        converged=not {"convergence", "digits"} & set(raised),
        warnings=(),
        chi2=least_chi2(solution) if thorough else np.nan,
        skewed=tuple(probed.skewed),
        undetermined=undetermined,
        limits=limits,
    )
    return Fit(record, function, solution, found.root, found.factors, found.inflation).amended(
        raised
    )


def _check_defined(solution: Solution) -> None:
    """Raise if the likelihood is undefined, or has run off to infinity on an errorless row."""
    problem, likelihood = solution.problem, solution.likelihood
    if (bare := ~problem.points.variance.any(axis=0)).any():
        variances = np.array(likelihood.scatter(solution.params[None]).variances)[:, 0]
        slop = (variances / problem.points.spread[:, None] ** 2).max(axis=0)
        share = (
            np.broadcast_to(slop, bare.shape)[bare].min()
            * (problem.points.spread[-1] / problem.start.scatter) ** 2
        )
        if share < (_COLLAPSED if solution.converged else _COLLAPSING):
            raise ValueError(
                f"There is no error bar on any axis in {name_rows(problem.data.rows[bare])}, and "
                "the data leave no slop, so that would have infinite weight. "
                "Give one, to limits too, or mask the row."
            )
    if not np.isfinite(solution.minimum.value[0]):
        rows = problem.data.rows[~np.isfinite(likelihood.terms(solution.params[None])[0])]
        cause = f"in {name_rows(rows)}" if len(rows) else "for these data and priors"
        raise ValueError(
            f"The likelihood is zero or undefined {cause}, at every start that was tried. Start "
            "the model nearer the data, where it is defined and the priors allow it."
        )


def collinearity(problem: Problem) -> str:
    points = problem.points
    if points.n_axes < 3 or points.precision is not None:
        return ""
    spread = points.spread[:-1]
    values, vectors = np.linalg.eigh(points.moments[1][:-1, :-1] / np.outer(spread, spread))
    # Inputs that differ by little more than their errors are collinear too.
    noise = vectors[:, 0] ** 2 @ (points.mean_variance[:-1] / spread**2)
    if values[0] > np.clip(1.5 * noise, _COLLINEAR, 0.1):
        return ""
    names = np.array(problem.data.names[:-1])[np.abs(vectors[:, 0]) > 0.1]
    return (
        f"The inputs {', '.join(names)} are nearly collinear, so their slopes are ill determined."
    )


def _reproduces(function: ModelFunction, solution: Solution) -> bool:
    """Whether the model that the user gets is the curve that the likelihood saw."""
    whole, (parameters, places) = solution.problem, solution.likelihood.parameters.part(0)
    problem = whole if whole.data.groups is None else whole.part(0)
    start, params = problem.start, solution.params[None, places]
    if not start.relation.is_pointwise:
        return True
    rows, (centre, unit) = slice(None, None, -(-len(start.points) // _CHECKED_ROWS)), start.scaling
    curve = params[:, parameters["curve"]]
    fitted = start.relation.heights(curve, list(start.points.coords[:-1, rows]))[0]
    values = parameters.blocks["curve"].values({"curve": curve})
    called = function.called(np.ravel(values), list(problem.data.as_given.values[:-1, rows]))
    called = np.log10(called) if len(unit) - 1 in problem.data.log_axes else called
    spread, errors = whole.points.spread[-1], np.sqrt(whole.points.mean_variance[-1])
    scatter = max(whole.start.scatter, min(errors, 0.1 * spread), 1e-7 * spread)
    allowed = _STRAY * scatter + 1e-9 * np.abs(fitted)
    return bool(
        (
            (np.abs((called - centre[-1]) / unit[-1] - fitted) <= allowed) | ~np.isfinite(fitted)
        ).all()
    )
