"""astropy finds the fitters, whichever package is imported first."""

import subprocess
import sys

import pytest

CHECK = """
import sys
import astropy_trk
from astropy.modeling import fitting

for name in ("TRKFitter", "MaxLikelihoodFitter", "BayesianSampler", "Chi2GridFitter"):
    assert getattr(fitting, name) is getattr(astropy_trk, name), name
heavy = {"scipy.optimize", "scipy.stats", "emcee", "matplotlib", "astropy_trk.inputs"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""


@pytest.mark.parametrize(
    "first",
    ["astropy_trk", "astropy.modeling", "astropy.modeling.fitting", "astropy_trk.models"],
)
def test_import_order(first, tmp_path):
    command = [sys.executable, "-W", "error", "-c", f"import {first}\n{CHECK}"]
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (run.returncode, run.stderr) == (0, "")
