"""The fitter that samples the posterior."""

from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from .base import _BaseFitter

if TYPE_CHECKING:
    from ..data.dataset import Dataset
    from ..fitting.options import Options
    from ..modeling.function import ModelFunction
    from ..results.sampled import SamplerResult

__all__ = ["BayesianSampler"]

# Chains are kept whole, so these bound the memory that a run can take.
_MOST_SAMPLES, _MOST_STEPS = 1_000_000, 100_000


class BayesianSampler(_BaseFitter):
    """Sample the posterior of a model and its slop, until it has converged.

    It starts from the optimum, looks for other modes, and chooses its own walkers and warm-up.
    The returned model is the one that the optimiser gives, with each parameter's samples as its
    ``posterior``. Ctrl-C leaves the samples so far in ``result``.

    Parameters
    ----------
    statistic, method, slop, scale, tails, n_gaussians : optional
        As for `MaxLikelihoodFitter`. The method and the kind of population are those that the
        optimiser chooses, and the formula's scale is held at its optimum, or as given.
    priors : mapping or callable, optional
        As for `TRKFitter`. Other priors are flat within bounds, except that an unbounded slope of
        a line, a plane or a broken line is uniform in angle, and a fitted ``tails`` is uniform in
        its inverse.
    ess : float, optional
        The effective sample size that the worst parameter must reach. Split R-hat must also fall
        below 1.01. The limit is 1,000,000.
    max_steps : int, optional
        The most steps of the ensemble. Reaching it gives a warning, and ``converged`` is false.
        More than 100,000 means 100,000.
    seed : int, optional
        Repeats a run exactly. By default a new one is drawn, and kept in ``result.summary``.
    progress : bool, optional
        Show a progress bar on runs that take more than a second.

    Attributes
    ----------
    result : `~astropy_trk.SamplerResult`
        The last fit, or None.
    fit_info : `scipy.optimize.OptimizeResult`
        As for `TRKFitter`.

    Examples
    --------
    >>> from astropy.modeling.models import Linear1D
    >>> from astropy_trk import BayesianSampler
    >>> from astropy_trk.datasets import tully_fisher
    >>> t = tully_fisher()
    >>> errors = dict(x_err=t["log_v_err"], y_err=t["log_m_err"])
    >>> sampler = BayesianSampler(seed=1, progress=False)
    >>> line = sampler(Linear1D(), t["log_v"], t["log_m"], **errors)
    >>> low, high = sampler.result.interval("slope")
    >>> sampler.result.converged, 3.4 < low < line.slope.value < high < 4.5
    (True, True)
    """

    def __init__(
        self,
        statistic: str = "trk",
        *,
        method: str = "auto",
        slop: Any = "auto",
        scale: Any = "auto",
        priors: Any = None,
        tails: Any = None,
        n_gaussians: int | None = None,
        ess: float = 4000,
        max_steps: int = 10_000,
        seed: int | None = None,
        progress: bool = True,
    ) -> None:
        if not (isinstance(ess, Real) and 1 <= ess <= _MOST_SAMPLES):
            raise ValueError(f"ess must be a number from 1 to {_MOST_SAMPLES:,}, not {ess!r}.")
        if not (isinstance(max_steps, Real) and max_steps >= 1):
            raise ValueError(f"max_steps must be at least 1, not {max_steps!r}.")
        if not (seed is None or (isinstance(seed, Integral) and int(seed) >= 0)):
            raise ValueError(
                f"seed must be None or a whole number that is not negative, not {seed!r}."
            )
        self.ess: float = ess
        self.max_steps: float = max_steps
        self.seed: int | None = seed
        self.progress: bool = progress
        super().__init__(
            statistic=statistic,
            method=method,
            slop=slop,
            scale=scale,
            priors=priors,
            tails=tails,
            n_gaussians=n_gaussians,
        )

    def _fit(
        self, function: "ModelFunction", data: "Dataset", options: "Options", maxiter: int
    ) -> "SamplerResult":
        from secrets import randbits

        from ..fitting.optimum import fit_optimum
        from ..fitting.sample import sample
        from ..results.sampled import SamplerResult

        # The samples show a flat ridge or a peak on a bound for what they are.
        ignored = {"bound", "degeneracy", "asymmetry", "prior edge", "limit"}
        fit, samples = sample(
            fit_optimum(function, data, options, maxiter, ignored),
            target=self.ess,
            max_steps=int(min(self.max_steps, _MOST_STEPS)),
            seed=randbits(31) if self.seed is None else int(self.seed),
            progress=self.progress,
        )
        result = SamplerResult(fit, samples)
        if samples.interrupted:
            self.result = result
            raise KeyboardInterrupt
        return result
