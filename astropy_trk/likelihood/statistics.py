"""The statistics. Each adds its own term to the residual's ``r**2 / V``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._typing import Array
from .ellipse import Projection

__all__ = ["STATISTICS", "Statistic"]


@dataclass(frozen=True)
class Statistic:
    """What sets one likelihood apart from the others."""

    name: str
    term: Callable[[Projection], Array] | None
    # The scatter that it can fit: on each axis, on the output, normal to the curve, or none.
    scatter: Literal["axes", "output", "normal", "none"]
    # Where its scale comes from: a search, 1 in the user's units, or nowhere.
    scale: Literal["optimum", "unit", "none"] = "none"
    # The axes in whose units the likelihood is a density. "scaled" is the one with scale 1.
    density_in: Literal["scaled", "output", "all", "none"] = "output"
    # Whether it integrates over a fitted distribution of the true x, and so has no tangent.
    integrates: bool = False


def _trk_term(projection: Projection) -> Array:
    """ln(D / V): Trotter (2011); Konz (2020)."""
    length: Any = None
    for part, scale in zip(projection.stretch, projection.scales):
        if part is not None:
            square = part * part * scale
            length = square if length is None else length + square
    ratio = length / projection.variance
    return np.log(ratio, out=ratio)


def _d05_term(projection: Projection) -> Array:
    """ln V: D'Agostini (2005)."""
    return np.log(projection.variance)


def _r01_term(projection: Projection) -> Array:
    """ln(V / (1 + s**2 m**2)): Reichart (2001); Robotham & Obreschkow (2015)."""
    length = sum(n * n / scale for n, scale in zip(projection.normal, projection.scales))
    return np.log(projection.variance / (length * projection.scales[-1]))


STATISTICS = {
    statistic.name: statistic
    for statistic in (
        Statistic("trk", _trk_term, "axes", scale="optimum", density_in="scaled"),
        Statistic("chi2", None, "none", density_in="none"),
        Statistic("d05", _d05_term, "output"),
        Statistic("r01", _r01_term, "normal", scale="unit"),
        Statistic("population", _d05_term, "output", density_in="all", integrates=True),
    )
}
