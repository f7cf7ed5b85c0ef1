"""Timing, memory and the table's rows."""

import time
import tracemalloc
from dataclasses import dataclass

import numpy as np

HEADER = ("case", "points", "ours", "peak MB", "peer", "theirs", "ratio", "target")
WIDTHS = (44, 9, 9, 8, 24, 9, 8, 12)


def seconds(call, budget=0.6, clock=time.process_time):
    """Return the best time of as many runs as fit in the budget, and the last run's value."""
    times = []
    while sum(times) < budget and len(times) < 200:
        start = clock()
        value = call()
        times.append(clock() - start)
    return min(times), value


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def duration(value):
    return f"{value:.3g} s" if value >= 1 else f"{1e3 * value:.3g} ms"


def show(cells):
    padded = (
        f"{cell:<{w}}" if i in (0, 4) else f"{cell:>{w}}"
        for i, (cell, w) in enumerate(zip(cells, WIDTHS))
    )
    print(" ".join(padded).rstrip(), flush=True)


@dataclass
class Row:
    """``ratio`` is the peer's time over ours, and meets the target if it is at least that."""

    case: str
    points: int
    ours: float
    megabytes: float | None
    peer: str
    theirs: float
    target: float | None = None
    most_megabytes: float | None = None

    def show(self):
        ratio = self.theirs / self.ours
        verdict = ""
        if self.target is not None:
            fits = self.most_megabytes is None or self.megabytes <= self.most_megabytes
            verdict = f"{self.target:.3g} {'met' if ratio >= self.target and fits else 'MISSED'}"
        memory = "" if self.megabytes is None else f"{self.megabytes:.1f}"
        times = duration(self.ours), memory, self.peer, duration(self.theirs)
        show((self.case, f"{self.points:,}", *times, f"{float(f'{ratio:.3g}'):g}", verdict))


def race(case, points, ours, peer, theirs, target=None, most_megabytes=None):
    """Time two calls. ``theirs`` may be a time that is already known."""
    theirs = seconds(theirs)[0] if callable(theirs) else theirs
    ours, megabytes = seconds(ours)[0], peak_megabytes(ours)
    return Row(case, points, ours, megabytes, peer, theirs, target, most_megabytes)


def simulate(
    truth, size, extent=(1, 5), errors=(0.05, 0.15), slop=(0.06, 0.15), seed=2027, flat=False
):
    """Return the data arguments for points about a curve, with Gaussian or ``flat`` true x."""
    random = np.random.default_rng(seed)
    true_x = np.clip(random.normal(np.mean(extent), np.ptp(extent) / 5, size), *extent)
    if flat:
        true_x = random.uniform(*extent, size)
    x_err, y_err = (error * random.uniform(0.5, 1.5, size) for error in errors)
    return {
        "x": true_x + np.hypot(x_err, slop[0]) * random.normal(size=size),
        "y": truth(true_x) + np.hypot(y_err, slop[1]) * random.normal(size=size),
        "x_err": x_err,
        "y_err": y_err,
    }
