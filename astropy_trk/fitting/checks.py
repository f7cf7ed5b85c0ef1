"""Refuse fits that are not defined."""

import numpy as np

from .._typing import Array
from ..data.columns import name_rows
from ..data.dataset import Dataset
from ..likelihood.statistics import STATISTICS
from ..modeling.function import ModelFunction
from .options import Options, SlopChoice

__all__ = ["check_defined", "check_enough", "check_selection", "check_shared", "check_size"]

# A Jacobian of this many entries takes 1.6 GB.
MAX_PARAMETERS, MAX_ENTRIES = 1_000, 200_000_000
# The most numbers of systematics that are not blocks, and the entries of their loadings.
MAX_BORDER, MAX_LOADINGS = 3_000, 50_000_000


def check_size(function: ModelFunction, data: Dataset) -> None:
    count = len(function.free)
    if count > MAX_PARAMETERS or count * len(data) > MAX_ENTRIES:
        raise ValueError(
            f"This fit has {count:,} free parameters and {len(data):,} rows. The limits are "
            f"{MAX_PARAMETERS:,} parameters, and {MAX_ENTRIES:,} for rows times parameters."
        )


def check_enough(function: ModelFunction, data: Dataset, slop: SlopChoice, size: int) -> None:
    """``size`` counts the free parameters, of all the groups."""
    count, needed = int(data.detected.sum()), size + int(slop.fitted.any())
    if count < needed:
        what = f"{size} free parameters{' and the slop' if slop.fitted.any() else ''}"
        raise ValueError(
            f"There are too few points: {what} need at least {needed}, not counting limits or "
            f"masked rows, but there are {count}."
        )
    if len(function.free) > 1:
        for name, (low, high) in zip(data.names, function.extent):
            if low == high:
                raise ValueError(f"All {name} are equal, so they cannot determine a relation.")


def check_shared(
    function: ModelFunction, data: Dataset, options: Options, slop: SlopChoice
) -> None:
    """Refuse what cannot be combined with the errors that rows share."""
    if data.shared is None:
        return
    if not (data.has_errors.any() or slop.scattered.any()):
        raise ValueError("systematics need error bars or slop too, for each row's own scatter.")
    if (
        min(data.shared.axes, default=len(data.names)) < len(data.names) - 1
        and not function.is_pointwise()
    ):
        raise ValueError(
            "The model's value at one x depends on the others, as with convolve_models, so "
            "systematics and x_cov cannot shift x."
        )
    size = data.shared.border_size
    if size > MAX_BORDER or size * len(data) > MAX_LOADINGS:
        raise ValueError(
            f"Besides those that have the most labels, the systematics have {size:,} numbers. "
            f"The limits are {MAX_BORDER:,}, and {MAX_LOADINGS:,} for rows times numbers."
        )
    clashes = {
        "limits": data.limit is not None,
        "asymmetric error bars": data.is_asymmetric,
        "slop='asymmetric'": slop.asymmetric,
        "tails": options.has_tails,
        "point_weights": data.weights is not None,
        "selection": data.selection is not None,
    }
    for axis in data.shared.matrices:
        for name in (name for name, is_given in clashes.items() if is_given):
            raise ValueError(
                f"A dense {data.names[axis][0]}_cov cannot be given with {name}, since it "
                "describes all the rows as one Gaussian. Give what they share as systematics."
            )


def check_selection(data: Dataset, options: Options, slop: SlopChoice) -> None:
    """Refuse a selection whose chance this fit cannot calculate."""
    if data.selection is None:
        return
    is_noisy = data.has_errors | slop.scattered
    if not is_noisy.any():
        raise ValueError("selection needs error bars or slop, which decide what it lets through.")
    if is_noisy[:-1].any():
        methods = STATISTICS[options.statistic].methods
        clashes = {
            f"a grid or the statistic '{options.statistic}'": "integral" not in methods,
            "method='tangent'": options.method == "tangent",
            "a scale": options.has_scale,
        }
        for name in (name for name, is_given in clashes.items() if is_given):
            raise ValueError(
                "Where errors or slop may lie along an input, selection needs the integral, so it "
                f"cannot be given with {name}. Use the defaults of TRKFitter or BayesianSampler."
            )
    is_integral = is_noisy[:-1].any() or options.statistic == "population"
    if is_integral and data.weights is not None:
        raise ValueError(
            "selection cannot be given with point_weights, unless the inputs are exact. A weight "
            "such as 1/Vmax would correct for the selection a second time."
        )
    is_noisy[-1] = True
    read = [axis for axis in data.selection.axes if is_noisy[axis]]
    names = " and ".join(data.names[axis] for axis in read)
    if len(read) > 2 and data.selection.function is not None:
        raise ValueError(f"A selection function may read two axes that have errors, not {names}.")
    is_linked = any({*pair} <= {*read} for pair in data.correlations)
    if len(read) > 1 and (is_linked or options.has_tails):
        raise ValueError(
            f"A selection on {names} at once needs their scatter to be independent, so it cannot "
            f"be given with {'tails' if options.has_tails else 'xy_corr or cov'}."
        )


def check_defined(data: Dataset, options: Options, scattered: Array) -> None:
    """Refuse rows that nothing would give a width, and factors on slop that is not there."""
    if not data.detected.any():
        raise ValueError("There are too few points: every row is a limit.")
    if data.slop_factor is not None:
        for name, factor in zip(np.array(data.names)[~scattered], data.slop_factor[~scattered]):
            if (factor != 1).any():
                raise ValueError(
                    f"slop_{name}_factor was given, but this fit has no slop on {name}, with "
                    f"slop={options.slop!r} and the statistic '{options.statistic}'."
                )
    if not (data.has_errors.any() or scattered.any()):
        if options.has_tails or data.limit is not None:
            raise ValueError("tails and limits need error bars or slop to measure distances by.")
        return
    if scattered.any() and data.slop_factor is None:
        return
    has_slop = False if data.slop_factor is None else data.slop_factor[scattered].any(axis=0)
    if not (wide := data.rows_with_errors | has_slop).all():
        raise ValueError(
            f"There is no error bar on any axis, and no slop, in {name_rows(data.rows[~wide])}, "
            "which would have infinite weight. Give an error bar, mask the row, or fit the slop."
        )
    if data.is_asymmetric:
        one_sided = ~(((data.minus > 0) & (data.plus > 0)).any(axis=0) | has_slop)
        if one_sided.any():
            raise ValueError(
                f"The error bars are zero on one side, with no slop, in "
                f"{name_rows(data.rows[one_sided])}, so the curve could not cross them at all. "
                "Give that side a width, mark the row as a limit, or fit the slop."
            )
