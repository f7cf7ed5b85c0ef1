"""What a fit found."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset
from ..exceptions import FitWarning
from ..likelihood.solution import Solution
from ..modeling.function import ModelFunction
from ..parameters.parameter_set import Parameter
from .options import Options

__all__ = ["Fit", "FitRecord"]

_LISTED = 30


@dataclass(frozen=True)
class FitRecord:
    """The question and its answer, as plain values in the user's units. It holds no code."""

    data: Dataset
    options: Options
    label: str
    statistic: str
    method: str
    parameters: list[Parameter]
    # Of every parameter. The covariance is NaN for those whose uncertainty is not defined.
    values: Array
    covariance: Array
    converged: bool
    warnings: tuple[FitWarning, ...]
    # From the error bars alone, at its own minimum. It is NaN if that is not defined or not wanted.
    chi2: float = np.nan
    # The parameters whose likelihood is too far from Gaussian for a standard deviation.
    skewed: tuple[str, ...] = ()
    # The parameters that the data cannot determine.
    undetermined: tuple[str, ...] = ()
    # The ends of the range of each that the data bound on one side only.
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def in_curve(self) -> Array:
        """The positions of the model's parameters."""
        return np.flatnonzero([p.block == "curve" for p in self.parameters])

    @cached_property
    def free_in_curve(self) -> Array:
        return np.flatnonzero([p.block == "curve" and p.state == "free" for p in self.parameters])

    @cached_property
    def stds(self) -> Array:
        return np.sqrt(self.covariance.diagonal())

    @cached_property
    def shown(self) -> list[Parameter]:
        """The parameters that tables list. The population's are there if it was asked for."""
        asked = self.statistic == "population" or self.options.n_gaussians is not None
        return [p for p in self.parameters if asked or p.block != "population"]

    @property
    def message(self) -> str:
        return " ".join(map(str, self.warnings))

    def index(self, name: str) -> int:
        if name not in self.positions:
            choices = f"{self.names[:_LISTED]}{' and more' * (len(self.names) > _LISTED)}"
            raise KeyError(f"'{name}' is not in this fit. The choices are {choices}.")
        return self.positions[name]

    def unit(self, name: str) -> object:
        return self.parameters[self.index(name)].unit


@dataclass(frozen=True)
class Fit:
    """A record, with the means to evaluate its model and its likelihood again."""

    record: FitRecord
    function: ModelFunction
    solution: Solution
    # Independent moves of the solution's vector by one standard deviation, a row each.
    root: Array
    # How far each named parameter goes with each of those moves.
    factors: Array
    # The factor by which the curve's covariance allows for the degrees of freedom that it used.
    inflation: float

    @property
    def logarithmic(self) -> list[str]:
        """The parameters that are fitted by their logarithms, as a power law's amplitude is."""
        is_log = self.solution.problem.start.reparametrisation.is_log
        return [self.record.names[i] for i, own in zip(self.record.free_in_curve, is_log) if own]

    def amended(self, causes: dict[str, str], **changes: object) -> "Fit":
        """Return the fit with more warnings, by their cause, and with changes to its record."""
        more = tuple(FitWarning(text, cause) for cause, text in causes.items() if text)
        record = replace(self.record, **{"warnings": self.record.warnings + more, **changes})  # type: ignore[arg-type]
        return replace(self, record=record)
