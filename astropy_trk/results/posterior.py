"""What results with a posterior have in common."""

from typing import Any

import numpy as np
from scipy import special

from ..data.columns import with_unit
from .report import MOST_GROUPS, rounded
from .result import FitResult
from .tables import column

__all__ = ["PosteriorResult", "probability"]

_SIGMAS = (1, 2, 3)


def probability(sigma: float) -> float:
    """Return the probability within ``sigma`` standard deviations of a Gaussian's mean."""
    if not 0 < sigma < np.inf:
        raise ValueError(f"sigma must be a positive number, not {sigma!r}.")
    return float(special.erf(sigma / np.sqrt(2)))


class PosteriorResult(FitResult):
    """A result whose parameters have marginal posteriors."""

    def interval(self, name: str, sigma: float = 1) -> tuple[Any, Any]:
        """Return the ends of a parameter's highest-density interval, with its unit.

        It holds the probability that lies within ``sigma`` standard deviations of a Gaussian's
        mean. Where the marginal has separate peaks, one interval cannot describe it, and it
        includes the gaps between them.
        """
        low, high = self._interval(self._checked(name), probability(sigma))
        return self._in_unit(name, low), self._in_unit(name, high)

    def peak(self, name: str) -> Any:
        """Return the mode of a parameter's marginal posterior, with its unit."""
        return self._in_unit(name, self._mode(self._checked(name)))

    @property
    def _marginal_names(self) -> list[str]:
        raise NotImplementedError

    def _interval(self, name: str, mass: float) -> tuple[float, float]:
        raise NotImplementedError

    def _mode(self, name: str) -> float:
        raise NotImplementedError

    def _median(self, name: str) -> float:
        raise NotImplementedError

    def _checked(self, name: str) -> str:
        if name not in self._marginal_names:
            raise KeyError(
                f"'{name}' has no posterior here. The choices are {self._marginal_names}."
            )
        return name

    def _in_unit(self, name: str, values: Any) -> Any:
        return with_unit(values, self.record.unit(name))

    def _posterior_columns(self) -> dict[str, Any]:
        labels = [
            "median",
            "mode",
            *(f"{end}_{n}sigma" for n in _SIGMAS for end in ("lower", "upper")),
        ]
        rows = np.full((len(self.record.shown), len(labels)), np.nan)
        for row, (name, *_) in zip(rows, self.record.shown):
            if name in self._marginal_names:
                intervals = [end for n in _SIGMAS for end in self._interval(name, probability(n))]
                row[:] = self._median(name), self._mode(name), *intervals
        return {label: column(values) for label, values in zip(labels, rows.T)}

    def _interval_line(self) -> str:
        parts, groups = [], self.record.data.groups
        is_crowded = groups is not None and len(groups.names) > MOST_GROUPS
        for name in self._marginal_names:
            if not (name.startswith("population_") or (is_crowded and "[" in name)):
                low, high = self._interval(name, probability(1))
                ends = (rounded(end, (high - low) / 2) for end in (low, high))
                parts.append(f"{name} {' to '.join(ends)}")
        return f"68% highest-density intervals: {'; '.join(parts)}."
