"""Run one task on many items, here or on any executor."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, as_completed
from numbers import Integral
from typing import Any

import cloudpickle
import numpy as np
from tqdm.auto import tqdm

__all__ = ["run_all", "spawn_seeds"]

# Enough chunks to keep many workers busy, yet long enough to outweigh the cost of sending each.
_CHUNKS, _LONGEST_CHUNK = 64, 100


def spawn_seeds(seed: Any, n: int) -> list[np.random.SeedSequence]:
    """Return a seed for each of ``n`` items, which depends only on ``seed`` and its position."""
    if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
        raise ValueError(f"n must be a positive integer, not {n!r}.")
    # Drawing the entropy, unlike spawning from the user's SeedSequence, leaves that unchanged.
    return np.random.SeedSequence(np.random.default_rng(seed).integers(2**32, size=4)).spawn(n)


def run_all(
    task: Callable[[Any], Any],
    items: Sequence[Any],
    executor: Executor | None,
    progress: bool | None,
    label: str,
) -> list[Any]:
    """Return ``task(item)`` for every item, in order. The executor is left running."""
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For a dask Client, pass client.get_executor()."
        )
    hidden = None if progress is None else not progress
    with tqdm(total=len(items), desc=label, unit="fit", disable=hidden) as bar:
        if executor is not None:
            return _distribute(task, items, executor, bar)
        outcomes = []
        for item in items:
            outcomes.append(task(item))
            bar.update()
        return outcomes


def _distribute(task: Callable, items: Sequence[Any], executor: Executor, bar: tqdm) -> list[Any]:
    # Plain pickle rejects custom models and lambdas. Threads need the copy too, since
    # evaluating a tie writes to the model.
    packed = cloudpickle.dumps(task)
    size = int(np.clip(len(items) // _CHUNKS, 1, _LONGEST_CHUNK))
    futures = []
    try:
        for start in range(0, len(items), size):
            chunk = cloudpickle.dumps(items[start : start + size])
            futures.append(executor.submit(_run_chunk, packed, chunk))
        for future in as_completed(futures):
            bar.update(len(future.result()))
    except BaseException:
        # An interrupt should not leave the user's workers busy.
        for future in futures:
            future.cancel()
        raise
    return [outcome for future in futures for outcome in future.result()]


def _run_chunk(packed: bytes, chunk: bytes) -> list[Any]:
    task = cloudpickle.loads(packed)
    return [task(item) for item in cloudpickle.loads(chunk)]
