"""Where a result comes from: a fit that was just made, or a file.

A file holds no code, so it may lack the model, the priors or the selection. What was found is kept
beside the record, and only what must evaluate something again asks for the missing code.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, wraps
from typing import Any

from .._quiet import quietly
from .._typing import Array
from ..fitting.group_fit import group_fit, group_record
from ..fitting.record import Fit
from ..modeling.function import ModelFunction
from ..storage.values import unpack

__all__ = ["CODE", "Origin", "Stored", "stored"]

CODE = {
    "model": "a custom model, a tie or a parameter's prior",
    "priors": "a prior that is not one of scipy's distributions",
    "selection": "a selection function",
    "equivalencies": "an equivalency that is not one of astropy's",
}


class Origin:
    """A fit that is at hand."""

    # What the results of a file have found already, as `pack` left it.
    findings: Mapping[str, Any] = {}
    # The keywords of `FitResult.read` that it still needs.
    missing: tuple[str, ...] = ()

    def __init__(self, fit: Fit) -> None:
        self.record, self._fit = fit.record, fit

    @property
    def has_model(self) -> bool:
        return not {"model", "equivalencies"} & {*self.missing}

    @property
    def fit(self) -> Fit:
        """The fit, with all that it takes to fit again."""
        self.require(*self.missing)
        return self.fitted_curve

    @property
    def fitted_curve(self) -> Fit:
        """The fit, of which only the curve, the slop and their uncertainties may be used."""
        return self._fit

    @property
    def function(self) -> ModelFunction:
        return self._fit.function

    @property
    def factors(self) -> Array:
        return self._fit.factors

    def group(self, number: int) -> "Origin":
        return _Group(self, number)

    def whole(self, name: str) -> tuple[Fit, str]:
        """Return the fit of all the groups, and what that calls one of these parameters."""
        return self.fit, name

    def require(self, *keywords: str) -> None:
        if lacking := [keyword for keyword in self.missing if keyword in keywords]:
            what, how = " and ".join(CODE[k] for k in lacking), "=..., ".join(lacking)
            raise ValueError(
                f"This needs code that a file cannot hold: {what}. "
                f"Open it with FitResult.read(path, {how}=...)."
            )


class _Group(Origin):
    def __init__(self, whole: Origin, number: int) -> None:
        self._whole, self._number, self.missing = whole, number, whole.missing
        self.record, self._index = group_record(whole.record, number)
        self.findings = whole.findings["groups"][number] if "groups" in whole.findings else {}

    @cached_property
    @quietly
    def fitted_curve(self) -> Fit:
        return group_fit(self._whole.fitted_curve, self._number)

    @property
    def function(self) -> ModelFunction:
        return self._whole.function

    @property
    def factors(self) -> Array:
        return self._whole.factors[self._index]

    def whole(self, name: str) -> tuple[Fit, str]:
        return self._whole.fit, self._whole.record.names[self._index[self.record.index(name)]]


class Stored(property):
    """A property of a result that `FitResult.write` keeps."""


def stored(method: Callable[[Any], Any]) -> Any:
    """Make a property whose value a reopened result takes from its file."""
    name, compute = method.__name__.lstrip("_"), quietly(method)

    @wraps(method)
    def get(result: Any) -> Any:
        findings = result._origin.findings
        return unpack(findings[name]) if name in findings else compute(result)

    found = Stored(get)
    found.__doc__ = method.__doc__
    return found
