"""Fit any astropy model to data with error bars on every axis, and scatter beyond them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# astropy must load its fitter plugins before this package is half-way through loading them.
import astropy.modeling  # noqa: F401

from .exceptions import FitWarning
from .fitters.grid import Chi2GridFitter
from .fitters.optimisers import MaxLikelihoodFitter, TRKFitter
from .fitters.sampler import BayesianSampler

if TYPE_CHECKING:
    from .results.grid import GridResult
    from .results.result import FitResult
    from .results.sampled import SamplerResult
    from .studies.calibration import calibrate
    from .studies.comparison import compare
    from .studies.many import fit_many
    from .studies.resampling import bootstrap

__all__ = [
    "BayesianSampler",
    "Chi2GridFitter",
    "FitResult",
    "FitWarning",
    "GridResult",
    "MaxLikelihoodFitter",
    "SamplerResult",
    "TRKFitter",
    "bootstrap",
    "calibrate",
    "compare",
    "fit_many",
]

# Everyone who imports astropy.modeling imports this file, so the rest loads on first use.
_LAZY = {
    "FitResult": ".results.result",
    "GridResult": ".results.grid",
    "SamplerResult": ".results.sampled",
    "bootstrap": ".studies.resampling",
    "calibrate": ".studies.calibration",
    "compare": ".studies.comparison",
    "fit_many": ".studies.many",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name], __name__), name)
    if name in ("datasets", "models", "plotting"):
        return import_module(f".{name}", __name__)
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
