"""Say when a selection has hidden too much of the relation."""

from dataclasses import replace

import numpy as np

from ..solution import Solution
from .normaliser import Normaliser

__all__ = ["unseen_concern"]

# With less chance than this, the typical object lies a standard deviation or more from the curve.
_LEAST_CHANCE = 0.16


def unseen_concern(solution: Solution) -> str:
    """Warn if most objects are in the table only since they scattered far from the curve.

    A tail looks the same for a lower curve with more scatter, so it determines neither.
    """
    problem, likelihood = solution.problem, solution.likelihood
    if (
        problem.data.selection is None
        or problem.points.n_axes - 1 not in problem.data.selection.axes
    ):
        return ""
    chances, parts = [], problem.parts or [problem]
    for number, part in enumerate(parts):
        parameters, places = likelihood.parameters.part(number)
        plain = replace(likelihood.plain, problem=part, parameters=parameters)
        chances.append(Normaliser(plain).typical_chance(solution.params[places]))
    chance = np.average(chances, weights=[len(part.points) for part in parts])
    if not chance < _LEAST_CHANCE:
        return ""
    return (
        f"The selection hides too much: by this fit, a typical object had a chance of {chance:.2g} "
        "of passing it, so the data are only a tail of the scatter, and cannot determine the curve "
        "or the slop. Fix or put a prior on the slop, or find a deeper sample."
    )
