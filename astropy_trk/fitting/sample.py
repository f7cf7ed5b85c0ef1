"""Sample the posterior of a fit, and say whether that worked."""

from typing import Any

import numpy as np
from astropy import units as u

from .._typing import Array
from ..modeling.structure import leaves
from ..parameters.angle_prior import AnglePrior, GroupedAnglePrior
from ..sampling.driver import Samples, sample_posterior
from .record import Fit

__all__ = ["sample"]


def sample(fit: Fit, **settings: Any) -> tuple[Fit, Samples]:
    """Return the fit, with the posterior's covariance and warnings, and the samples."""
    solution, record = fit.solution, fit.record
    problem, parameters = solution.problem, solution.likelihood.parameters
    own, names = problem.start.reparametrisation.inner, parameters.free_names
    bounded = {n for n, width in zip(names, own.upper - own.lower) if np.isfinite(width)}
    confined = bounded | problem.priors.single.keys()
    angles = (AnglePrior if problem.data.groups is None else GroupedAnglePrior)(
        parameters,
        problem.start.relation,
        solution.params,
        solution.aspect,
        _arms(fit),
        names if problem.priors.joint else confined,
    )
    loose = [p.name for p in parameters.named if p.state == "free" and p.block in ("curve", "slop")]
    loose = [name for name in loose if name not in confined]
    undetermined = list(record.undetermined) if set(record.undetermined) <= set(loose) else []
    samples = sample_posterior(solution, angles, loose, undetermined, record.stds, **settings)

    covariance = np.full_like(record.covariance, np.nan)
    varying = [*map(record.index, samples.names)]
    covariance[np.ix_(varying, varying)] = np.cov(
        samples.chains.reshape(len(varying), -1)[:, samples.core]
    )
    failure = _failure(samples, settings["target"])
    warnings = failure | {
        "higher peak": samples.has_higher_peak
        * (
            "The posterior has a higher peak than the returned model, which is the one nearest to "
            "your starting values. The samples include it: start from their median to fit it."
        )
    }
    converged = record.converged and not failure
    return fit.amended(warnings, covariance=covariance, converged=converged, limits={}), samples


def _arms(fit: Fit) -> dict[str, float]:
    """Return the model's parameters that are slopes, with the factor that makes each a tangent."""
    function, data, solution = fit.function, fit.record.data, fit.solution
    is_slope = [
        name in getattr(leaf, "slope_names", ())
        for leaf in leaves(function.fitted(function.start))
        for name in leaf.param_names
    ]
    unit: Array = solution.problem.start.scaling.unit
    aspect = solution.aspect[0] * unit[0] / unit[-1]
    x_unit, y_unit = (data.width_units[axis] or u.dimensionless_unscaled for axis in (0, -1))
    return {
        name: aspect
        * (own.to(y_unit / x_unit) if own and own.is_equivalent(y_unit / x_unit) else 1.0)
        for name, own, chosen in zip(function.names, function.units, is_slope)
        if chosen
    }


def _failure(samples: Samples, target: float) -> dict[str, str]:
    if samples.improper:
        return {
            "improper": f"The posterior is improper, or runs away, in "
            f"{', '.join(samples.improper)}, so the samples mean nothing: give a prior or bounds."
        }
    if samples.converged:
        return {}
    cause = "was interrupted" if samples.interrupted else "reached max_steps"
    return {
        "sampling": f"The sampler {cause} before it converged: {samples.slowest} has "
        f"{samples.ess:.0f} effective samples of {target:.0f}, and R-hat is "
        f"{samples.rhat:.3f}. Raise max_steps, or give it a prior or bounds."
    }
