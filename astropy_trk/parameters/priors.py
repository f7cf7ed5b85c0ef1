"""The user's priors, as one batched function of the named parameters."""

from collections.abc import Callable, Collection, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._typing import Array

__all__ = ["Priors"]

# A value this close to the edge of a prior's support, relatively or near zero, is on it.
_EDGE, _TINY = 1e-12, 1e-300
# A function that broadcasts gives the same numbers on arrays, to within this rounding.
_ROUNDING = 1e-12


def _distribution(name: str, prior: Any) -> Any:
    """Check a prior, and return it with a frozen distribution's methods."""
    from scipy import stats

    # stats.norm has every method of stats.norm(0, 1), and so would pass for it.
    unfrozen = isinstance(prior, stats.rv_continuous) and (
        prior.numargs > 0 or type(prior) is type(getattr(stats, prior.name, None))
    )
    usable = hasattr(prior, "logpdf") and hasattr(prior, "support") and not isinstance(prior, type)
    if unfrozen or not usable:
        shown = f"stats.{prior.name} without its arguments" if unfrozen else repr(prior)
        raise TypeError(
            f"The prior on {name} must be a frozen scipy.stats distribution, such as "
            f"norm(0, 1) or Normal(mu=0, sigma=1), not {shown}."
        )
    if np.size(prior.support()[0]) != 1:
        raise ValueError(f"The prior on {name} has arrays as arguments. Give it single numbers.")
    if not hasattr(prior, "icdf"):
        return prior
    # scipy's newer classes, such as Normal, call ppf by another name, and may be discrete.
    if np.isposinf(prior.logpdf(prior.median())):
        raise TypeError(f"The prior on {name} must be a continuous distribution, not {prior!r}.")
    shared = {key: getattr(prior, key) for key in ("logpdf", "support", "cdf", "median")}
    return SimpleNamespace(ppf=prior.icdf, **shared)


class Priors:
    """Distributions on single parameters, and a joint log prior, in the units of the result.

    Each distribution in ``single`` has ``logpdf``, ``support``, ``cdf``, ``ppf`` and ``median``.
    """

    def __init__(
        self, given: Any, on_parameters: Mapping[str, Any], names: list[str], free: list[str]
    ) -> None:
        if hasattr(given, "logpdf"):
            raise TypeError(
                "priors must name each distribution's parameter: {'slope': norm(0, 1)}."
            )
        self.joint: Callable | None = None if isinstance(given, Mapping) else given
        self.single = {name: prior for name, prior in on_parameters.items() if name in free}
        self.single |= given if isinstance(given, Mapping) else {}
        checked: dict[int, Any] = {}
        for name, prior in self.single.items():
            if name not in free:
                state = "is fixed or tied" if name in names else "is not a parameter of this fit"
                raise ValueError(f"priors names '{name}', which {state}. The choices are {free}.")
            checked[id(prior)] = self.single[name] = checked.get(id(prior)) or _distribution(
                name, prior
            )
        self._batched: bool | None = None

    def __bool__(self) -> bool:
        return bool(self.single) or self.joint is not None

    def on(self, names: Collection[str]) -> "Priors":
        """Return the priors on these single parameters alone."""
        kept, wanted = Priors(None, {}, [], []), set(names)
        kept.single = {name: prior for name, prior in self.single.items() if name in wanted}
        return kept

    def support(self, name: str) -> tuple[float, float]:
        """Return the range outside which the prior on one parameter is zero."""
        low, high = self.single[name].support() if name in self.single else (-np.inf, np.inf)
        if not low < high:
            raise ValueError(
                f"The prior on {name} is not a valid distribution: check its arguments."
            )
        return float(low), float(high)

    def log_density(self, named: dict[str, Array]) -> Array:
        """Return the log prior, given an array for each name."""
        total = sum(self.log_densities(named, list(self.single)), np.zeros(()))
        return total + self.log_joint(named)

    def log_densities(self, named: dict[str, Array], names: list[str]) -> list[Array]:
        """Return the log priors on some single parameters."""
        found: dict[str, Array] = {}
        # Many groups may have the same prior, and each call of scipy is slow.
        for prior in {id(self.single[name]): self.single[name] for name in names}.values():
            own = [name for name in names if self.single[name] is prior]
            values = np.array(np.broadcast_arrays(*(named[name] for name in own)))
            # Rounding can put a value that is on its bound just outside the support.
            low, high = prior.support()
            near = np.clip(values, np.nextafter(low, high), np.nextafter(high, low))
            on_edge = np.abs(near - values) <= _EDGE * np.abs(near) + _TINY
            found |= zip(own, prior.logpdf(np.where(on_edge, near, values)))
        return [found[name] for name in names]

    def log_joint(self, named: dict[str, Array]) -> Any:
        return 0.0 if self.joint is None else self._joint(self.joint, named)

    def _joint(self, joint: Callable, named: dict[str, Array]) -> Array:
        columns = np.broadcast_arrays(*named.values())

        def in_turn(count: int | None = None) -> Array:
            rows = zip(*(column.ravel()[:count] for column in columns))
            return np.array([joint(dict(zip(named, row))) for row in rows], float).ravel()

        if self._batched is None and columns[0].size > 2:
            try:
                together = np.asarray(joint(dict(zip(named, columns))), float)
                self._batched = together.shape == columns[0].shape and np.allclose(
                    together.ravel()[:3], in_turn(3), rtol=_ROUNDING, equal_nan=True
                )
            # A function written for single numbers fails on arrays with one of these.
            except (TypeError, ValueError):
                self._batched = False
        if self._batched:
            return np.asarray(joint(dict(zip(named, columns))), float)
        return in_turn().reshape(columns[0].shape)
