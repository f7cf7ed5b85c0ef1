"""The rules that keep the package's rooms apart, and its host's process untouched."""

import ast
import graphlib
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from astropy.modeling.models import Linear1D, Polynomial1D

import astropy_trk
from astropy_trk import TRKFitter

ROOT = Path(astropy_trk.__file__).parent
ROOMS = ["data", "modeling", "parameters", "optimize", "likelihood", "sampling", "grid", "fitting"]
ROOMS += ["storage", "results", "fitters", "studies", "plotting"]
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def room(module):
    parts = module.split(".")
    return parts[1] if parts[0] == "astropy_trk" and len(parts) > 1 else None


@cache
def imports(module):
    """Return what a module imports, each with when: "load", "call" or "typing"."""
    path, found = FILES[module], set()
    package = module.split(".")[: None if path.name == "__init__.py" else -1]

    def visit(node, when):
        if isinstance(node, ast.Import):
            found.update((alias.name, when) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base = ".".join([*base, *filter(None, [node.module])])
            names = (f"{base}.{alias.name}" for alias in node.names)
            found.update((name if name in FILES else base, when) for name in names)
        elif isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test):
            for children, own in ((node.body, "typing"), (node.orelse, when)):
                for child in children:
                    visit(child, own)
        elif not isinstance(node, ast.expr):
            for child in ast.iter_child_nodes(node):
                visit(child, "call" if isinstance(node, ast.FunctionDef) else when)

    visit(ast.parse(path.read_text()), "load")
    return found


def reached(start):
    """Return a chain of imports to each module that a room can load at run time."""
    chains = {module: [module] for module in FILES if room(module) == start}
    queue = list(chains)
    for module in queue:
        for name, when in imports(module) if module in FILES else ():
            if when != "typing" and name not in chains:
                chains[name] = [*chains[module], name]
                queue.append(name)
    return chains


def test_every_room_has_a_place():
    assert {path.parent.name for path in ROOT.glob("*/*.py")} == set(ROOMS)


@pytest.mark.parametrize("name", ROOMS)
def test_imports_run_one_way(name):
    later = ROOMS[ROOMS.index(name) + 1 :]
    own = [module for module in FILES if room(module) == name]
    assert [(m, other) for m in own for other, _ in imports(m) if room(other) in later] == []


def test_no_import_is_circular():
    graph = {module: {n for n, when in imports(module) if when == "load"} for module in FILES}
    assert "astropy_trk._differences" in graph["astropy_trk.optimize.newton"]
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize("name", ["optimize", "sampling", "grid"])
def test_engines_know_neither_method(name):
    methods = ("astropy_trk.likelihood.tangent", "astropy_trk.likelihood.integral")
    assert [chain for module, chain in reached(name).items() if module.startswith(methods)] == []


@pytest.mark.parametrize("name", ["parameters", "optimize", "likelihood", "sampling", "grid"])
def test_the_core_has_no_astropy(name):
    assert [c for module, c in reached(name).items() if module.split(".")[0] == "astropy"] == []


HOST = """
import numpy as np

np.setbufsize(4096), np.seterr(all="warn", under="ignore", over="print")
before = np.getbufsize(), np.geterr()
import astropy_trk
from astropy.modeling.models import Polynomial1D

assert (np.getbufsize(), np.geterr()) == before
x, noise = np.random.default_rng(0).normal(size=(2, 30))
for degree in (1, 2):
    astropy_trk.TRKFitter()(Polynomial1D(degree), x, x + 0.3 * noise, x_err=0.1, y_err=0.1)
assert (np.getbufsize(), np.geterr()) == before
"""


def test_importing_and_fitting_leave_numpy_alone():
    subprocess.run([sys.executable, "-c", HOST], check=True, cwd=ROOT.parent)


@pytest.mark.parametrize(
    "model, options",
    [
        (Linear1D(), {}),
        (Linear1D(), {"scale": 1.0}),
        (Linear1D(), {"slop": "y"}),
        (Linear1D(), {"method": "integral"}),
        (Polynomial1D(2), {}),
        (Polynomial1D(2), {"method": "tangent"}),
    ],
)
@pytest.mark.filterwarnings("ignore::astropy_trk.FitWarning")
def test_printing_runs_no_minimiser(model, options):
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    fitter, called = TRKFitter(**options), set()

    def watch(action):
        called.clear()
        before = sys.getprofile()
        sys.setprofile(lambda frame, event, _: called.add(frame.f_code.co_name))
        try:
            action()
        finally:
            sys.setprofile(before)
        return called & {"minimise", "minimize", "least_squares"}

    assert watch(lambda: fitter(model, x, x + 0.05 * x * x + 0.4 * noise, x_err=0.1, y_err=0.1))
    assert not watch(lambda: (str(fitter.result), fitter.result._repr_html_()))
