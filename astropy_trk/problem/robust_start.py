"""A first fit that a few wild rows cannot drag away, for heavy tails to start from."""

from dataclasses import replace

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset
from .relation import Relation, RelationBuilder

__all__ = ["build_robustly"]

# A row is wild if it misses the first fit by this many median absolute deviations.
_WILD = 8
_ROUNDS = 8


def build_robustly(builder: RelationBuilder) -> Relation:
    """Build the relation from the rows that its own first fit does not find wild.

    Wild rows are still fitted. They only take no part in choosing the frame and the start.
    """
    data, detected = builder.data, builder.data.detected
    wild, needed = _remote(data), 2 * len(builder.function.free) + 2
    for _ in range(_ROUNDS):
        usable = wild.any() and (detected & ~wild).sum() >= needed
        relation = replace(builder, data=replace(data, outlier=wild if usable else None)).build()
        surface, coords = relation.surface, relation.points.coords
        values = surface.expand(relation.starts[:1])[:, :, None]
        miss = coords[-1] - surface.height(values, list(coords[:-1]))[0]
        miss = np.abs(miss - np.nanmedian(miss[detected]))
        found = wild | (detected & (miss > _WILD * np.nanmedian(miss[detected])))
        if (found == wild).all():
            break
        wild = found
    return relation


def _remote(data: Dataset) -> Array:
    """Mark rows so far from the rest in an input that a first fit would pass through them."""
    inputs = data.values[:-1]
    low, high = np.quantile(inputs[:, data.detected], [0.15, 0.85], axis=1, keepdims=True)
    beyond = np.maximum(low - inputs, inputs - high)
    return np.asarray(((beyond > 3 * (high - low)) & (high > low)).any(axis=0))
