"""The statistics that a user can name, and what sets each apart."""

from dataclasses import dataclass
from typing import Literal

__all__ = ["STATISTICS", "Statistic"]


@dataclass(frozen=True)
class Statistic:
    name: str
    # The slop that it can fit: on each axis, on the output, normal to the curve, or none.
    scatter: Literal["axes", "output", "normal", "none"]
    # Where its scale comes from: a search, 1 in the user's units, or nowhere.
    scale: Literal["optimum", "unit", "none"] = "none"
    # The ways in which it can be computed.
    methods: tuple[str, ...] = ("tangent",)

    @property
    def has_widths(self) -> bool:
        """Whether a row pays for its width. Chi-squared has no slop, and so leaves that out."""
        return self.scatter != "none"

    @property
    def splits_slop(self) -> bool:
        """Whether it shares the slop between the axes, as TRK alone does."""
        return self.scatter == "axes"


STATISTICS = {
    statistic.name: statistic
    for statistic in (
        Statistic("trk", "axes", "optimum", ("tangent", "integral")),
        Statistic("chi2", "none"),
        Statistic("d05", "output"),
        Statistic("r01", "normal", "unit"),
        Statistic("population", "output", methods=("integral",)),
    )
}
