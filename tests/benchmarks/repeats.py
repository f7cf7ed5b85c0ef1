"""Many fits at once, and the cost of importing the package."""

import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from astropy.modeling.models import Linear1D, Polynomial1D
from harness import Row, race, seconds, simulate
from optimisers import LINE

from astropy_trk import MaxLikelihoodFitter, TRKFitter, bootstrap, calibrate, compare, fit_many


def studies():
    data, fitter, quiet = simulate(LINE, 100), TRKFitter(), {"seed": 1, "progress": False}
    fresh, result = seconds(partial(fitter, Linear1D(), **data))[0], fitter.result
    loop = "a loop of fits", 1000 * fresh
    yield race("bootstrap, 1,000 lines", 100, partial(bootstrap, result, 1000, **quiet), *loop, 10)
    yield race("calibrate, 3 x 333 lines", 100, partial(calibrate, result, 333, **quiet), *loop, 10)
    lines = np.random.default_rng(4).normal([1.7, 0], [0.4, 1], (1000, 2))
    sets = [simulate(Linear1D(*line), 100, seed=seed) for seed, line in enumerate(lines)]
    each = seconds(lambda: [fitter(Linear1D(), **own) for own in sets[:100]])[0]
    many = partial(fit_many, fitter, Linear1D(), sets, progress=False)
    yield race("fit_many, 1,000 lines", 100, many, "a loop of fits", 10 * each, 5)

    results, rival = {}, MaxLikelihoodFitter("population")
    for degree in (1, 2):
        rival(Polynomial1D(degree), **data)
        results[f"degree {degree}"] = rival.result
    yield race("compare, 2 models", 100, partial(compare, results), "one fresh fit", fresh)

    walls, result = [], results["degree 2"]
    for workers in (1, 2):
        with ProcessPoolExecutor(workers) as pool:
            bootstrap(result, 20, executor=pool, **quiet)
            walls.append(
                seconds(
                    partial(bootstrap, result, 400, executor=pool, **quiet),
                    clock=time.perf_counter,
                )[0]
            )
    yield Row("bootstrap, 2 workers (wall clock)", 100, walls[1], None, "1 worker", walls[0], 1.7)


TIMED_IMPORT = """
import importlib.metadata as metadata, sys, time
listed = metadata.Distribution.entry_points.fget
hidden = "astropy_trk" if sys.argv[1] == "hidden" else "nothing"
metadata.Distribution.entry_points = property(
    lambda self: [e for e in listed(self) if not e.value.startswith(hidden)]
)
start = time.process_time()
import astropy.modeling
print(time.process_time() - start)
"""


def imports():
    def once(mode):
        return float(subprocess.check_output([sys.executable, "-c", TIMED_IMPORT, mode]))

    ours, bare = map(min, zip(*((once("installed"), once("hidden")) for _ in range(8))))
    yield Row("import astropy.modeling", 0, ours, None, "plugin hidden", bare, 1 / 1.1)
