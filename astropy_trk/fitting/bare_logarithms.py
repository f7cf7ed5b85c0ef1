"""Notice errors and cuts that were meant as logarithms, where ``log`` takes linear values."""

import numpy as np

from ..data.dataset import Dataset

__all__ = ["bare_concern"]

# Errors of a size that is usual in dex were meant as dex, if they are this share of the value.
_USUAL_DEX, _NEGLIGIBLE = (0.005, 2.0), 1e-5
# A cut was meant as a logarithm if it is below this share of every value, and yet lies within
# this many dex of the lowest when it is read as one.
_REMOTE, _NEAR = 1e-2, 0.3


def bare_concern(data: Dataset) -> str:
    """Say so, with the remedy, if some input on a logarithmic axis looks like a logarithm."""
    given, found = data.as_given, []
    window = given.selection.window if given.selection else None
    for axis in data.log_axes:
        name, bars, values = data.names[axis], given.plus[axis], given.values[axis]
        is_usual = (bars > _USUAL_DEX[0]) & (bars < _USUAL_DEX[1])
        if 2 * np.sum(is_usual & (bars < _NEGLIGIBLE * values)) > np.sum(bars > 0):
            found.append(
                f"The errors of {name} are taken to be linear, and are negligible. If they are in "
                "dex, multiply them by astropy.units.dex."
            )
        low = np.zeros(1) if window is None else window[0, axis]
        is_remote = low.all() and (low < _REMOTE * values).all()
        if is_remote and 0 <= (data.values[axis] - low).min() < _NEAR:
            found.append(
                f"The low end of selection['{name}'] is taken to be linear, and excludes nothing. "
                "If it is a logarithm, give 10 to that power."
            )
    return " ".join(found)
