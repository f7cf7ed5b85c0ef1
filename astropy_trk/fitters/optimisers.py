"""The fitters that return a maximum of the likelihood."""

from typing import Any

from .base import _BaseFitter

__all__ = ["MaxLikelihoodFitter", "TRKFitter"]


class TRKFitter(_BaseFitter):
    """Fit a model with the TRK likelihood.

    For data with error bars on every axis, and more scatter than those explain. That extra
    scatter, called intrinsic by most astronomers and extrinsic in the TRK papers, is the *slop*.
    The fitted curve does not depend on which axis is called y, nor on the units.

    Parameters
    ----------
    method : {"auto", "tangent", "integral"}, optional
        ``"tangent"`` is the published formula, at its optimum scale. ``"integral"`` is the exact
        integral that it approximates. The default uses the integral on curves and with correlated
        errors. On lines it uses the formula, unless the integral shows that to be biased.
    slop : str or mapping, optional
        Where the slop lies. ``"auto"`` is every axis that has errors, and always the output. The
        others are ``"all"`` (or ``"both"``), an axis's name, ``"output"``, ``"none"`` and
        ``"asymmetric"``. In a mapping
        such as ``{"x": 0.02, "y": None}``, a number is known and None is fitted.
    scale : "auto", float or `~astropy.units.Quantity`, optional
        The formula's factor on y, in x/y, or with more inputs, one for each axis but the first.
        Giving it selects the formula.
    priors : mapping or callable, optional
        A frozen `scipy.stats` distribution for each named parameter or slop, in its unit in the
        result. Or a function from a mapping of names to values, to their joint log prior. The
        fit is then the posterior's maximum.
    tails : float or "fit", optional
        The degrees of freedom of a Student's t, which replaces the Gaussian to resist outliers.

    Attributes
    ----------
    result : `~astropy_trk.FitResult`
        The last fit, or None.
    fit_info : `scipy.optimize.OptimizeResult`
        The last fit's ``x``, ``param_cov``, ``success``, ``status``, ``message``, ``nit``,
        ``nfev`` and ``fun``, which is the model less the data, over the output's error bars.

    References
    ----------
    Trotter 2011, PhD thesis, University of North Carolina at Chapel Hill.

    Examples
    --------
    >>> from astropy.modeling.models import Linear1D
    >>> from astropy_trk import TRKFitter
    >>> from astropy_trk.datasets import tully_fisher
    >>> t = tully_fisher()
    >>> fitter = TRKFitter()
    >>> errors = dict(x_err=t["log_v_err"], y_err=t["log_m_err"])
    >>> line = fitter(Linear1D(), t["log_v"], t["log_m"], **errors)
    >>> print(f"{line.slope.value:.3f}, {fitter.result['slop_y']:.3f}")
    3.993, 0.097

    Quantities go in and come out:

    >>> import astropy.units as u
    >>> time, distance = [1, 2, 3, 4, 5, 6] * u.s, [3.9, 4.1, 7.8, 8.2, 12.0, 12.3] * u.m
    >>> line = fitter(Linear1D(), time, distance, x_err=50 * u.ms, y_err=5 * u.cm)
    >>> print(f"{fitter.result['slope']:.1f}")
    2.0 m / s
    """

    def __init__(
        self,
        *,
        method: str = "auto",
        slop: Any = "auto",
        scale: Any = "auto",
        priors: Any = None,
        tails: Any = None,
    ) -> None:
        super().__init__(method=method, slop=slop, scale=scale, priors=priors, tails=tails)


class MaxLikelihoodFitter(_BaseFitter):
    """Fit a model under any of the five statistics.

    Parameters
    ----------
    statistic : str, optional
        ``"trk"``; ``"chi2"``, the effective variance with no slop; ``"d05"``, with slop in y;
        ``"r01"``, with slop normal to the curve; or ``"population"``, which has slop in y and
        integrates over a fitted distribution of the true x.
    method, slop, scale, priors, tails : optional
        As for `TRKFitter`. ``slop="auto"`` is the statistic's own. Besides ``"trk"``, only
        ``"r01"`` has a scale, which is 1 unless given, and only ``"trk"`` has two methods.
    n_gaussians : {1, 2, 3}, optional
        For the integral, the Gaussians in the distribution of the true x. By default its shape
        is chosen from the data.

    Attributes
    ----------
    result : `~astropy_trk.FitResult`
        The last fit, or None.
    fit_info : `scipy.optimize.OptimizeResult`
        As for `TRKFitter`.

    Examples
    --------
    >>> from astropy.modeling.models import Linear1D
    >>> from astropy_trk import MaxLikelihoodFitter
    >>> from astropy_trk.datasets import tully_fisher
    >>> t = tully_fisher()
    >>> fitter = MaxLikelihoodFitter("population")
    >>> errors = dict(x_err=t["log_v_err"], y_err=t["log_m_err"])
    >>> line = fitter(Linear1D(), t["log_v"], t["log_m"], **errors)
    >>> print(f"{line.slope.value:.2f}")
    3.95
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
    ) -> None:
        super().__init__(
            statistic=statistic,
            method=method,
            slop=slop,
            scale=scale,
            priors=priors,
            tails=tails,
            n_gaussians=n_gaussians,
        )
