"""Where each unknown sits in a parameter vector."""

from itertools import accumulate, pairwise

import numpy as np

from .._typing import Array

__all__ = ["Layout"]


class Layout:
    """Slices of a parameter vector.

    Attributes
    ----------
    curve
        The model's free parameters, in well-conditioned coordinates.
    slop
        The slop's variance on each axis. Scatter normal to the curve uses the last entry.
    scale
        The log of the factor on each axis. Only differences between them matter.
    lean
        For asymmetric slop, (plus - minus) / (plus + minus) on each axis.
    tails
        1 / nu of Student's t.
    mixture
        The distribution of the true x.
    """

    def __init__(
        self, n_curve: int, n_axes: int, *, lean: bool, tails: bool, n_gaussians: int
    ) -> None:
        sizes = [n_curve, n_axes, n_axes, n_axes * lean, tails, max(3 * n_gaussians - 1, 0)]
        slices = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self.curve, self.slop, self.scale, self.lean, self.tails, self.mixture = slices
        self.size = self.mixture.stop
        self.has_lean, self.has_tails, self.n_gaussians = lean, tails, n_gaussians

    def mask(self, *parts: slice) -> Array:
        """Return a boolean vector that is true in the given slices."""
        mask = np.zeros(self.size, bool)
        for part in parts:
            mask[part] = True
        return mask
