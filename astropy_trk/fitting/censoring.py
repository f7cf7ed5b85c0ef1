"""Thresholds that censor simulated data as the user's were censored."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from .._typing import Array
from ..data.dataset import Dataset

__all__ = ["Thresholds", "find_thresholds"]


@dataclass(frozen=True)
class Thresholds:
    """The distribution of the thresholds for one kind of limit, on one axis.

    A limit shows its row's threshold, and a detection shows only that it lay beyond it. The
    Kaplan-Meier estimate combines the two. Values are multiplied by ``-side``, which makes
    every limit a lower limit.
    """

    axis: int
    # +1 for upper limits, -1 for lower ones.
    side: int
    # The thresholds seen, rising, and the chance that one is higher than each.
    levels: Array
    survival: Array
    # Each row's own threshold, or NaN, and the chance of one that is higher than its value.
    own: Array
    room: Array

    def draw(self, random: np.random.Generator) -> Array:
        """Return a threshold for each row, infinite for one that nothing would censor."""
        chance = self.room * (1 - random.random(len(self.room)))
        index = np.searchsorted(-self.survival, -chance, side="right")
        drawn = np.append(self.levels, np.inf)[index]
        return -self.side * np.where(np.isnan(self.own), drawn, self.own)


def find_thresholds(data: Dataset) -> list[Thresholds]:
    """Return the thresholds of each kind of limit that the data have."""
    found: list[Thresholds] = []
    if data.limit is None:
        return found
    for axis, flags in enumerate(data.limit):
        for side in (1, -1):
            if not (seen := flags == side).any():
                continue
            values = -side * data.values[axis]
            curve = stats.ecdf(stats.CensoredData.right_censored(values, ~seen)).sf
            own = np.where(seen, values, np.nan)
            room = curve.evaluate(np.nextafter(values, -np.inf))
            found.append(Thresholds(axis, side, curve.quantiles, curve.probabilities, own, room))
    return found
