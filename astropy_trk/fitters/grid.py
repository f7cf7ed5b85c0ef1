"""The fitter that maps the whole chi-squared surface."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .base import _BaseFitter

if TYPE_CHECKING:
    from ..data.dataset import Dataset
    from ..fitting.options import Options
    from ..modeling.function import ModelFunction
    from ..results.grid import GridResult

__all__ = ["Chi2GridFitter"]


class Chi2GridFitter(_BaseFitter):
    """Map chi-squared and the posterior on a grid of a model's parameters.

    Errors in x enter through the effective variance. It accepts fewer points than parameters.

    Parameters
    ----------
    grid : mapping, optional
        For each named parameter, a tuple ``(low, high, n)``, an array of values, or None for its
        bounds or else a window round the optimum. Bare numbers are in the parameter's unit. An
        axis named ``slop_y`` adds scatter. Free parameters that have no axis are optimised in
        each cell. By default every free parameter has an axis of None.
    priors : mapping or callable, optional
        As for `TRKFitter`. They multiply the posterior, which is otherwise flat in each
        parameter, however its axis is spaced.
    tails : float or "fit", optional
        As for `TRKFitter`.
    refine : bool, optional
        Polish the minimum, and zoom until the peak is resolved. If False, every number comes
        from the requested cells.
    progress : bool, optional
        Show a progress bar on grids that take more than a second.

    Attributes
    ----------
    result : `~astropy_trk.GridResult`
        The last fit, or None.
    fit_info : `scipy.optimize.OptimizeResult`
        As for `TRKFitter`.

    Examples
    --------
    >>> import numpy as np
    >>> from astropy_trk import Chi2GridFitter
    >>> from astropy_trk.datasets import tully_fisher
    >>> from astropy_trk.models import AngleLine1D
    >>> t = tully_fisher()
    >>> fitter = Chi2GridFitter({"theta": (0, np.pi, 1000), "intercept": (-5, 5, 1000)})
    >>> line = fitter(AngleLine1D(), t["log_v"], t["log_m"], y_err=t["log_m_err"])
    >>> result = fitter.result
    >>> print(f"{line.theta.value:.4f}, {result.chi2:.2f}, {result.enclosed(2.3):.2f}")
    1.3208, 25.93, 0.68
    """

    def __init__(
        self,
        grid: Mapping[str, Any] | None = None,
        *,
        priors: Any = None,
        tails: Any = None,
        refine: bool = True,
        progress: bool = True,
    ) -> None:
        if not (grid is None or isinstance(grid, Mapping)):
            raise TypeError("grid must map each parameter's name to (low, high, n) or an array.")
        self.grid, self.refine, self.progress = grid, refine, progress
        super().__init__(priors=priors, tails=tails)

    def _fit(
        self, function: "ModelFunction", data: "Dataset", options: "Options", maxiter: int
    ) -> "GridResult":
        from ..fitting.grid_fit import fit_grid
        from ..results.grid import GridResult

        return GridResult(
            *fit_grid(function, data, options, maxiter, self.grid, self.refine, self.progress)
        )
