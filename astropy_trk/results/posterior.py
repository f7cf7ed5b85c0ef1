"""What results with a posterior have in common."""

from typing import Any

import numpy as np

from .estimates import Estimate
from .predicted import probability
from .result import FitResult
from .tables import column

__all__ = ["PosteriorResult"]

_SIGMAS = (1, 2, 3)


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

    def _quantile(self, name: str, level: float) -> float:
        raise NotImplementedError

    def _checked(self, name: str) -> str:
        if name not in self._marginal_names:
            raise KeyError(
                f"'{name}' has no posterior here. The choices are {self._marginal_names}."
            )
        return name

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
                row[:] = self._quantile(name, 0.5), self._mode(name), *intervals
        return {label: column(values) for label, values in zip(labels, rows.T)}

    def _upper_limit(self, name: str, level: float) -> float:
        if name in self._marginal_names:
            return self._quantile(name, level)
        return super()._upper_limit(name, level)

    def _marginal_estimate(self, best: Estimate, name: str) -> Estimate:
        """Return the median and the 68% interval of ``name``, in place of the best value."""
        low, high = self._interval(name, probability(1))
        return best._replace(value=self._quantile(name, 0.5), kind="interval", low=low, high=high)
