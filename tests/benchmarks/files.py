"""Reading a saved fit, in a process that has imported only astropy."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from astropy.modeling.models import Linear1D
from harness import Row, simulate
from optimisers import LINE

from astropy_trk import BayesianSampler, TRKFitter

TIMED_READ = """
import sys, time
import astropy.modeling
start = time.process_time()
from astropy_trk import FitResult
str(FitResult.read(sys.argv[1]))
print(time.process_time() - start)
"""


def files():
    for case, fitter, size in (
        ("read and print a fit, new process", TRKFitter(), 100),
        ("read and print a fit, new process", TRKFitter(), 100_000),
        ("read and print samples, new process", BayesianSampler(seed=1, progress=False), 100),
    ):
        fitter(Linear1D(), **simulate(LINE, size))
        with TemporaryDirectory() as folder:
            fitter.result.write(path := Path(folder) / "fit.asdf")
            command = [sys.executable, "-c", TIMED_READ, path]
            ours = min(float(subprocess.check_output(command)) for _ in range(3))
        yield Row(case, size, ours, None, "one second", 1.0, 1)
