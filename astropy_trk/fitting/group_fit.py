"""One group's share of a fit, which looks like a fit of its rows alone."""

from dataclasses import dataclass, replace

import numpy as np

from ..likelihood.posterior import Posterior
from ..likelihood.problem import Problem
from ..likelihood.solution import Solution
from ..optimize.newton import Minima
from ..parameters.groups import group_name
from .record import Fit

__all__ = ["group_fit", "whole_names"]


@dataclass(frozen=True)
class _Part(Solution):
    is_part = True

    def refit(self, problem: Problem, *, warm: bool) -> Solution:
        raise NotImplementedError

    def extremes(self) -> None:
        return None


def whole_names(fit: Fit, number: int, names: list[str]) -> list[str]:
    """Return what the whole fit calls some of one group's parameters."""
    assert fit.record.data.groups is not None
    label = fit.record.data.groups.names[number]
    return [own if (own := group_name(n, label)) in fit.record.positions else n for n in names]


def group_fit(fit: Fit, number: int) -> Fit:
    """Return one group's rows and parameters, with their uncertainties in the whole fit."""
    solution, record = fit.solution, fit.record
    problem, whole = solution.problem.part(number), solution.posterior
    parameters, places = solution.likelihood.parameters.part(number)
    likelihood = replace(solution.likelihood.plain, problem=problem, parameters=parameters)
    names = dict(zip(whole_names(fit, number, parameters.names), parameters.names))
    index = [record.index(name) for name in names]
    nothing = np.zeros((1, 0))
    minimum = Minima(
        np.zeros(0, int),
        solution.params[None, places],
        np.zeros(1),
        nothing,
        nothing[..., None],
        solution.minimum.predicted_decrease,
    )
    rotation, root = np.linalg.qr(fit.root[:, places])
    used = np.zeros(len(record.data.used), bool)
    used[record.data.rows[solution.problem.members[number]]] = True
    linear = problem.data.linear
    own = replace(
        record,
        data=replace(
            problem.data, used=used, linear=linear and replace(linear, used=used, groups=None)
        ),
        parameters=parameters.named,
        values=record.values[index],
        covariance=record.covariance[np.ix_(index, index)],
        chi2=np.nan,
        skewed=tuple(names[name] for name in record.skewed if name in names),
        undetermined=tuple(names[name] for name in record.undetermined if name in names),
        limits={names[name]: ends for name, ends in record.limits.items() if name in names},
    )
    part = _Part(Posterior(likelihood, whole.lower[places], whole.upper[places]), minimum, False)
    return Fit(own, fit.function, part, root, fit.factors[index] @ rotation, fit.inflation)
