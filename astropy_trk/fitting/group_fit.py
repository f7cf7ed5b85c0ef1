"""One group's share of a fit, which looks like a fit of its rows alone."""

from dataclasses import dataclass, replace

import numpy as np

from ..data.dataset import Dataset
from ..likelihood.posterior import Posterior
from ..likelihood.problem import Problem
from ..likelihood.solution import Solution
from ..optimize.newton import Minima
from ..parameters.groups import group_name
from ..parameters.parameter_set import Parameter
from .record import Fit, FitRecord

__all__ = ["group_fit", "group_record", "whole_names"]


@dataclass(frozen=True)
class _Part(Solution):
    is_part = True

    def refit(self, problem: Problem, *, warm: bool) -> Solution:
        raise NotImplementedError

    def extremes(self) -> None:
        return None


def whole_names(record: FitRecord, number: int, names: list[str]) -> list[str]:
    """Return what the whole fit calls some of one group's parameters."""
    assert record.data.groups is not None
    label = record.data.groups.names[number]
    return [own if (own := group_name(n, label)) in record.positions else n for n in names]


def group_record(
    record: FitRecord,
    number: int,
    named: list[Parameter] | None = None,
    data: Dataset | None = None,
) -> tuple[FitRecord, list[int]]:
    """Return one group's record, and where its parameters are in the whole."""
    assert record.data.groups is not None
    if named is None:
        own = (p for p in record.parameters if "[" not in p.name or p.group == number)
        named = [p._replace(name=p.name.partition("[")[0], group=0) for p in own]
    stems = [parameter.name for parameter in named]
    names = dict(zip(whole_names(record, number, stems), stems))
    index, rows = [*map(record.index, names)], np.flatnonzero(record.data.groups.index == number)
    used = np.zeros(len(record.data.used), bool)
    used[record.data.rows[rows]] = True
    data = replace(record.data, groups=None).take(rows) if data is None else data
    linear = data.linear and replace(data.linear, used=used, groups=None)
    return replace(
        record,
        data=replace(data, used=used, linear=linear),
        parameters=named,
        values=record.values[index],
        covariance=record.covariance[np.ix_(index, index)],
        chi2=np.nan,
        skewed=tuple(names[name] for name in record.skewed if name in names),
        undetermined=tuple(names[name] for name in record.undetermined if name in names),
        limits={names[name]: ends for name, ends in record.limits.items() if name in names},
    ), index


def group_fit(fit: Fit, number: int) -> Fit:
    """Return one group's rows and parameters, with their uncertainties in the whole fit."""
    solution = fit.solution
    problem, whole = solution.problem.part(number), solution.posterior
    parameters, places = solution.likelihood.parameters.part(number)
    likelihood = replace(solution.likelihood.plain, problem=problem, parameters=parameters)
    own, index = group_record(fit.record, number, parameters.named, problem.data)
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
    part = _Part(Posterior(likelihood, whole.lower[places], whole.upper[places]), minimum, False)
    return Fit(own, fit.function, part, root, fit.factors[index] @ rotation, fit.inflation)
