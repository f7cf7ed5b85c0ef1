"""Data flows one way, and the numerical core stands without astropy."""

import ast
from pathlib import Path

import pytest

import astropy_trk

ROOT = Path(astropy_trk.__file__).parent
# Each package may import only from those before it.
ORDER = ["likelihood", "engines", "inputs", "problem", "results", "fitters", "studies", "plotting"]


def imports_of(package):
    """Return the top-level names, inside the project or outside it, that a package imports."""
    found = set()
    for path in (ROOT / package).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                found.add(node.module.split(".")[0])
    return found


def test_every_package_has_a_place():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(ORDER)


@pytest.mark.parametrize("package", ORDER)
def test_imports_run_one_way(package):
    assert not imports_of(package) & set(ORDER[ORDER.index(package) + 1 :])


@pytest.mark.parametrize("package", ["likelihood", "engines"])
def test_the_core_imports_no_astropy(package):
    imported = imports_of(package)
    assert "numpy" in imported and not imported & {"astropy", "matplotlib"}
