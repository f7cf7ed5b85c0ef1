"""Build a problem's whole likelihood from that of one group's independent rows."""

from .base import Likelihood
from .groups.at_once import grouped
from .shared.marginal import MarginalLikelihood
from .shared.rotated import RotatedLikelihood
from .shared.tails import TailedLikelihood

__all__ = ["compose"]


def compose(plain: Likelihood) -> Likelihood:
    """Return ``plain``, with its problem's selection, groups and shared errors round it."""
    if plain.problem.sharing is None:
        return grouped(plain)
    if RotatedLikelihood.suits(plain):
        return RotatedLikelihood.of(plain)
    return (TailedLikelihood if TailedLikelihood.suits(plain) else MarginalLikelihood).of(plain)
