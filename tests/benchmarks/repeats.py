"""Many fits at once, and the cost of importing the package."""

import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from astropy.modeling.models import Linear1D, Polynomial1D
from harness import Row, race, seconds, simulate
from optimisers import LINE, Tangent

from astropy_trk import MaxLikelihoodFitter, bootstrap, calibrate, compare, fit_many


def studies():
    data, fitter = simulate(LINE, 100), Tangent()
    fresh = seconds(partial(fitter, Linear1D(), **data))[0]
    result, quiet = fitter.result, {"seed": 1, "progress": False}
    yield race(
        "bootstrap, 200 refits",
        100,
        partial(bootstrap, result, 200, **quiet),
        "200 fresh fits",
        200 * fresh,
        2,
    )
    yield race(
        "calibrate, 3 x 50 refits",
        100,
        partial(calibrate, result, 50, **quiet),
        "150 fresh fits",
        150 * fresh,
    )
    many = partial(fit_many, fitter, Linear1D(), [data] * 100, progress=False)
    yield race("fit_many, 100 sets", 100, many, "100 fresh fits", 100 * fresh)

    results, rival = {}, MaxLikelihoodFitter("population")
    for degree in (1, 2):
        rival(Polynomial1D(degree), **data)
        results[f"degree {degree}"] = rival.result
    yield race("compare, 2 models", 100, partial(compare, results), "one fresh fit", fresh)

    walls = []
    for workers in (1, 2):
        with ProcessPoolExecutor(workers) as pool:
            bootstrap(result, 20, executor=pool, **quiet)
            walls.append(
                seconds(
                    partial(bootstrap, result, 2000, executor=pool, **quiet),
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
