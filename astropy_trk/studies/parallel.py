"""Run one task on many items, here or on any executor."""

import io
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, as_completed
from numbers import Integral
from typing import Any

import cloudpickle
import numpy as np
from astropy import units as u
from tqdm.auto import tqdm

__all__ = ["run_all", "spawn_seeds"]

# Enough chunks to keep many workers busy, yet long enough to outweigh the cost of sending each.
_CHUNKS, _LONGEST_CHUNK = 64, 100
# A million refits take hours, and their seeds alone take half a gigabyte.
_MAX_REFITS = 1_000_000


def spawn_seeds(seed: Any, n: int) -> list[np.random.SeedSequence]:
    """Return a seed for each of ``n`` items, which depends only on ``seed`` and its position."""
    if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
        raise ValueError(f"n must be a positive integer, not {n!r}.")
    if n > _MAX_REFITS:
        raise ValueError(f"n is {n:,}, but the limit is {_MAX_REFITS:,} refits.")
    # Drawing the entropy, unlike spawning from the user's SeedSequence, leaves that unchanged.
    return np.random.SeedSequence(np.random.default_rng(seed).integers(2**32, size=4)).spawn(n)


def run_all(
    task: Callable[[Sequence[Any]], list[Any]],
    items: Sequence[Any],
    executor: Executor | None,
    progress: bool | None,
    label: str,
    size: int = 1,
) -> list[Any]:
    """Return an outcome for every item, in order. The executor is left running.

    ``task`` takes batches of ``size`` items, which are the same wherever they run.
    """
    batches = [items[start : start + size] for start in range(0, len(items), size)]
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For a dask Client, pass client.get_executor()."
        )
    hidden = None if progress is None else not progress
    with tqdm(total=len(items), desc=label, unit="fit", disable=hidden) as bar:
        if executor is not None:
            return _distribute(task, batches, executor, bar)
        outcomes = []
        for batch in batches:
            outcomes += task(batch)
            bar.update(len(batch))
        return outcomes


def _distribute(task: Callable, items: Sequence[Any], executor: Executor, bar: tqdm) -> list[Any]:
    # Plain pickle rejects custom models and lambdas. Threads need the copy too, since
    # evaluating a tie writes to the model.
    units: list[Any] = []
    packed = _pack(task, units)
    size = int(np.clip(len(items) // _CHUNKS, 1, _LONGEST_CHUNK))
    futures, outcomes = [], {}
    try:
        for start in range(0, len(items), size):
            chunk = _pack(items[start : start + size], units)
            futures.append(executor.submit(_run_chunk, packed, chunk, units.copy()))
        for future in as_completed(futures):
            outcomes[future] = _unpack(future.result(), units)
            bar.update(len(outcomes[future]))
    except BaseException:
        # An interrupt should not leave the user's workers busy.
        for future in futures:
            future.cancel()
        raise
    return [outcome for future in futures for outcome in outcomes[future]]


def _run_chunk(packed: bytes, chunk: bytes, units: list[Any]) -> bytes:
    task = _unpack(packed, units)
    return _pack(
        [own for batch in _unpack(chunk, units) for own in task(batch)], units, extend=False
    )


def _pack(value: Any, units: list[Any], extend: bool = True) -> bytes:
    """Pickle a value, with each base unit as its position in ``units``.

    Every unpickled copy of a unit from ``def_unit`` is a new one, which converts to no other. So
    the task, its items and their outcomes all refer to one list.
    """

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if type(part) is not u.IrreducibleUnit:
                return None
            if extend and not any(unit is part for unit in units):
                units.append(part)
            return next((index for index, unit in enumerate(units) if unit is part), None)

    Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


def _unpack(packed: bytes, units: list[Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return units[index]

    return Unpickler(io.BytesIO(packed)).load()
