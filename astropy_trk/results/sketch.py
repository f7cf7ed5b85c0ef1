"""A curve as its figures draw it, which stands in for a model that a file could not hold."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._typing import Array
from ..data.dataset import Dataset
from .curve import FittedCurve

__all__ = ["Sketch", "drawn_inputs", "sketch_of"]

_CURVE_POINTS = 400
_SIGMAS = (1.0, 2.0, 3.0)
# Beyond this many rows, the curve at a lone input is interpolated between some of them.
_ROWS = 2000


def drawn_inputs(data: Dataset, whole: Dataset, ends: Array | None = None) -> Array:
    """Return positions on the fitted axis that resolve a curve, however that axis is drawn.

    A group takes its margins from the ``whole`` fit, so that a single row has a curve too.
    """
    x = data.values[0]
    if ends is None:
        margin = 0.04 * np.ptp(whole.values[0])
        # A margin that crossed zero would leave a power law's domain, and a log axis.
        ends = np.array([x.min() - margin, x.max() + margin])
        ends[0] = max(ends[0], 0.8 * x.min()) if x.min() > 0 and 0 not in data.log_axes else ends[0]
    low, high = ends
    # The data's own positions catch a narrow feature wherever it was measured.
    parts = [np.linspace(low, high, _CURVE_POINTS), np.sort(x)[:: 1 + len(x) // _CURVE_POINTS]]
    if 0 < 10 * low < high:
        parts.append(np.geomspace(low, high, _CURVE_POINTS))
    grid = np.unique(np.concatenate(parts))
    return grid[(low <= grid) & (grid <= high)]


def sketch_of(curve: FittedCurve, data: Dataset, whole: Dataset) -> dict[str, Any]:
    """Return what a `Sketch` is made from."""
    inputs, tree = data.values[:-1], {"is_pointwise": curve.is_pointwise}
    if len(inputs) == 1 and curve.is_pointwise:
        grids = [drawn_inputs(own, whole) for own in (data, whole)]
        inputs = np.unique(np.concatenate([*grids, inputs[0, :: 1 + len(data) // _ROWS]]))[None]
    found = {"inputs": inputs, "heights": curve.heights(inputs), "slopes": curve.slopes(inputs)}
    found["envelopes"] = curve.envelopes(inputs, _SIGMAS)
    return tree | found | ({"band": curve.band(inputs)} if len(inputs) == 1 else {})


class Sketch:
    """It has the methods of `FittedCurve` that figures use, and ``refuse`` asks for the model."""

    def __init__(self, tree: Mapping[str, Any], refuse: Any) -> None:
        self._tree, self._refuse, self.is_pointwise = tree, refuse, tree["is_pointwise"]

    def heights(self, inputs: Array) -> Array:
        return self._at(inputs, "heights")

    def slopes(self, inputs: Array) -> Array:
        return self._at(inputs, "slopes")

    def band(self, inputs: Array) -> Array:
        return self._at(inputs, "band")

    def envelopes(self, inputs: Array, sigmas: Sequence[float]) -> Array:
        if not {*sigmas} <= {*_SIGMAS}:
            self._refuse()
        return self._at(inputs, "envelopes")[[*map(_SIGMAS.index, sigmas)]]

    def _at(self, inputs: Array, name: str) -> Array:
        if name not in self._tree:
            self._refuse()
        known, values = self._tree["inputs"], self._tree[name]
        if len(known) == 1:
            x, order = known[0], np.argsort(known[0])
            if ((inputs < x.min()) | (inputs > x.max())).any():
                self._refuse()
            return np.apply_along_axis(
                lambda own: np.interp(inputs[0], x[order], own[order]), -1, values
            )
        places = {point: place for place, point in enumerate(zip(*known))}
        index = [places.get(point) for point in zip(*inputs)]
        if None in index:
            self._refuse()
        return values[..., index]
