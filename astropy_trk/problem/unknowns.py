"""The quantities that a result names, and how they follow from a parameter vector."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..data.columns import difference_unit
from ..data.dataset import Dataset
from ..inputs.options import SlopChoice
from ..likelihood.layout import Layout
from ..likelihood.population import split_mixture
from ..likelihood.residuals import slop_widths
from ..modeling.function import ModelFunction
from .relation import Relation

__all__ = ["Entry", "Unknowns", "name_entries"]


class Entry(NamedTuple):
    name: str
    unit: Any
    # "free", "fixed", "tied", or "derived" for one that the free ones determine.
    state: str
    # "model", "slop", "tails" or "mixture", and for a slop, its axis.
    kind: str
    axis: int = -1


def name_entries(
    function: ModelFunction,
    data: Dataset,
    slop: SlopChoice,
    tails: Any,
    n_gaussians: int,
) -> list[Entry]:
    """Name the model's parameters, then the slops, the tails, and the distribution of true x."""
    entries = [
        Entry(
            name,
            unit,
            "free" if i in function.free else "tied" if i in function.tied else "fixed",
            "model",
        )
        for i, (name, unit) in enumerate(zip(function.names, function.units))
    ]
    for axis in np.flatnonzero(slop.fitted | (slop.known > 0)).tolist():
        stem = "slop_normal" if slop.normal else f"slop_{data.names[axis]}"
        unit, state = (
            difference_unit(data.units[0 if slop.normal else axis]),
            "free" if slop.fitted[axis] else "fixed",
        )
        endings = ("_minus", "_plus") if slop.asymmetric else ("",)
        entries += [Entry(stem + ending, unit, state, "slop", axis) for ending in endings]
    if tails is not None:
        entries.append(Entry("tails", None, "free" if tails == "fit" else "fixed", "tails"))
    units = {"mean": data.units[0], "width": difference_unit(data.units[0]), "fraction": None}
    for part, unit in units.items():
        for number in range(1, 1 + n_gaussians * (part != "fraction" or n_gaussians > 1)):
            state = "derived" if (part, number) == ("fraction", 1) else "free"
            entries.append(Entry(f"population_{part}_{number}", unit, state, "mixture"))
    for entry in entries[len(function.names) :]:
        if entry.name in function.names:
            raise ValueError(
                f"The model has a parameter called '{entry.name}', which the fit needs: rename it."
            )
    return entries


@dataclass(frozen=True)
class Unknowns:
    entries: list[Entry]
    function: ModelFunction
    relation: Relation
    layout: Layout
    # The user's unit for the slop in each slot, in the frame's.
    slop_units: Array

    @cached_property
    def names(self) -> list[str]:
        return [entry.name for entry in self.entries]

    @cached_property
    def free(self) -> list[str]:
        return [entry.name for entry in self.entries if entry.state == "free"]

    def index(self, name: str) -> int:
        if name not in self.names:
            raise KeyError(f"'{name}' is not in this fit. The choices are {self.names}.")
        return self.names.index(name)

    def values(self, params: Array) -> Array:
        """Return the (names, K) values, in the user's units, of (K, n) parameter vectors."""
        layout, frame = self.layout, self.relation.frame
        rows = [*self.function.complete(self.relation.chart.to_model(params[:, layout.curve]))]
        for axis in dict.fromkeys(entry.axis for entry in self.entries if entry.kind == "slop"):
            variance = (
                np.maximum(params[:, layout.slop.start + axis], 0.0) * self.slop_units[axis] ** 2
            )
            if layout.has_lean:
                rows += slop_widths(variance, params[:, layout.lean.start + axis])
            else:
                rows.append(np.sqrt(variance))
        if layout.has_tails:
            rows.append(1 / params[:, layout.tails.start])
        if layout.n_gaussians:
            means, widths, fractions = split_mixture(params[:, layout.mixture])
            rows += [*(frame.centre[0] + frame.unit[0] * means.T), *(frame.unit[0] * widths.T)]
            rows += [*np.exp(fractions.T)] if layout.n_gaussians > 1 else []
        return np.array(rows)
