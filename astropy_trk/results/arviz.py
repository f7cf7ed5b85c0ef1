"""A posterior in arviz's form."""

from typing import Any

import numpy as np

from .._typing import Array
from ..fitting.record import FitRecord
from ..likelihood.solution import Solution

__all__ = ["inference_data"]

# The most log likelihoods that are kept, and that are computed at once.
_MOST, _AT_ONCE = 4e7, 2e5


def inference_data(
    record: FitRecord, chains: dict[str, Array], solution: Solution | None, vectors: Array | None
) -> Any:
    """``chains`` are (steps, walkers). They are thinned if their likelihoods would not fit."""
    import arviz

    steps, walkers = next(iter(chains.values())).shape
    data, stride, pointwise = record.data, 1, None
    if solution is not None and vectors is not None:
        stride, likelihood = int(np.ceil(len(vectors) * len(data) / _MOST)), solution.likelihood
        kept = vectors.reshape(steps, walkers, -1)[::stride].reshape(-1, vectors.shape[1])
        parts = np.array_split(
            kept, min(len(kept), 1 + int(len(kept) * likelihood.cost / _AT_ONCE))
        )
        logs = np.concatenate([likelihood.terms(part) for part in parts])
        logs += sum(likelihood.constants(solution.params))
        logs *= -0.5 * likelihood.points.row_weights
        pointwise = {data.names[-1]: logs.reshape(-1, walkers, len(data)).swapaxes(0, 1)}
    return arviz.from_dict(
        posterior={name: values[::stride].T.copy() for name, values in chains.items()},
        log_likelihood=pointwise,
        observed_data={data.names[-1]: data.as_given.values[-1].copy()},
        coords={"row": data.rows.copy()},
        dims={data.names[-1]: ["row"]},
    )
