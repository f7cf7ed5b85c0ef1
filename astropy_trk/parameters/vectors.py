"""From the values of named parameters back to the vectors that have them."""

from collections.abc import Mapping

import numpy as np

from .._typing import Array
from ..data.split_normal import split_cumulants
from .blocks import CurveBlock, SlopBlock
from .parameter_set import ParameterSet

__all__ = ["vectors_of"]


def vectors_of(parameters: ParameterSet, base: Array, values: Mapping[str, Array]) -> Array:
    """Return (K, n) vectors that have the (K,) named values, and are otherwise like ``base``."""
    vectors = np.tile(base, (max(map(len, values.values())), 1))
    known = dict(zip(parameters.names, parameters.values(vectors))) | dict(values)
    names = {(name.partition("[")[0], p.group): name for name, p in zip(known, parameters.named)}
    for number in range(len(parameters.places("curve", "slop"))):
        own, places = parameters.part(number)
        named = {
            p.name: known[names.get((p.name, number), p.name)]
            for p in own.named
            if p.block != "population"
        }
        part, curve, slop = vectors[:, places], own.blocks["curve"], own.blocks["slop"]
        assert isinstance(curve, CurveBlock) and isinstance(slop, SlopBlock)
        if curve.free_names:
            free = np.transpose([named[name] for name in curve.free_names])
            part[:, own["curve"]] = curve.reparametrisation.from_model(free)
        widths = np.reshape(
            [named[p.name] for p in slop.parameters],
            (len(slop.axes), 1 + ("asymmetry" in own), len(part)),
        )
        for axis, minus, plus in zip(slop.axes, widths[:, 0], widths[:, -1]):
            part[:, own["slop"].start + axis] = (
                split_cumulants(minus, plus)[1] / slop.units[axis] ** 2
            )
            if "asymmetry" in own:
                part[:, own["asymmetry"].start + axis] = np.nan_to_num(
                    (plus - minus) / (plus + minus)
                )
        if "tails" in own:
            part[:, own["tails"].start] = 1 / named["tails"]
        vectors[:, places] = part
    return vectors
