"""Files appear whole, bad ones are refused, and none runs code."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import asdf
import numpy as np
import pytest
from astropy.io import fits
from storage_cases import fitted

import astropy_trk
from astropy_trk import FitResult
from astropy_trk.storage import file as storage


@pytest.fixture(scope="module")
def result():
    return fitted("scipy priors")


@pytest.fixture
def path(result, tmp_path):
    result.write(tmp_path / "fit.asdf")
    return tmp_path / "fit.asdf"


def fail(*_):
    raise OSError("It failed.")


def test_a_failure_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="It failed"):
        fitted("no errors").write(path, overwrite=True)
    assert path.read_bytes() == before and [*path.parent.iterdir()] == [path]


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_that_appears_meanwhile_is_not_replaced(result, tmp_path, monkeypatch, has_links):
    if not has_links:
        monkeypatch.setattr(os, "link", fail)
    result.write(first := tmp_path / "first.asdf")
    other = tmp_path / "other.asdf"
    monkeypatch.setattr(os, "fsync", lambda _: other.write_text("theirs"))
    for target in (first, other):
        with pytest.raises(FileExistsError, match="overwrite=True"):
            result.write(target)
    assert other.read_text() == "theirs" and {*tmp_path.iterdir()} == {first, other}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_permissions_are_the_usual_ones_or_the_old_file_s(result, path):
    (usual := path.with_name("usual")).touch()
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o640)
    result.write(path, overwrite=True)
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_cut_or_a_flipped_bit_anywhere_is_refused(path):
    whole = path.read_bytes()
    for place in [*range(12), *range(12, len(whole), 97), len(whole) - 1]:
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for content in (whole[:place], flipped):
            path.write_bytes(content)
            with pytest.raises(ValueError, match="truncated|not an ASDF file"):
                FitResult.read(path)


def test_other_files_are_named_for_what_they_are(path):
    storage.write_tree(storage.read_tree(path) | {"format_version": 2}, path, overwrite=True)
    with pytest.raises(ValueError, match="format version 2.*Upgrade"):
        FitResult.read(path)
    storage.write_tree({"kind": "optimum"}, path, overwrite=True)
    with pytest.raises(ValueError, match="a part of the fit is missing"):
        FitResult.read(path)
    asdf.AsdfFile({"image": np.ones(3)}).write_to(path)
    with pytest.raises(ValueError, match="an ASDF file, but not a fit"):
        FitResult.read(path)
    fits.writeto(path, np.ones(3), overwrite=True)
    with pytest.raises(ValueError, match="not an ASDF file"):
        FitResult.read(path)


def test_a_python_tag_is_not_run(path):
    made = path.with_name("made")
    tag = f"kind: !!python/object/apply:os.mkdir ['{made}']".encode()
    path.write_bytes(storage._with_checksum(path.read_bytes().replace(b"kind: optimum", tag)))
    with pytest.raises(ValueError, match="damaged.*python/object"):
        FitResult.read(path)
    assert not made.exists()


def document(node):
    return {"structure": {"name": None, "asdf": f"%TAG ! tag:stsci.edu:asdf/\n---\nmodel: {node}"}}


EQUIVALENCY = "!<tag:astropy.org:astropy/units/equivalency-1.1.0> [{name: Equivalency}]"
NAMES = [
    ({"priors": [{"parameter": "slope", "distribution": "describe"}]}, "not a distribution"),
    ({"structure": {"astropy_trk": "Parameter"}}, "does not know"),
    ({"equivalencies": [{"name": "Unit", "keywords": {}}]}, "not one of astropy's equivalencies"),
    (document(EQUIVALENCY), "not one of astropy's equivalencies"),
    (document("!!python/name:os.getcwd ''"), "which no model has"),
    (document("!core/ndarray-1.1.0 {source: other.asdf}"), "data outside itself"),
]


@pytest.mark.parametrize("change, message", NAMES)
def test_only_known_names_are_looked_up(path, change, message):
    tree = storage.read_tree(path)
    storage.write_tree(tree | {"model": tree["model"] | change}, path, overwrite=True)
    with pytest.raises(ValueError, match=message):
        FitResult.read(path).predict(1.0)


def test_asdf_opens_it_and_finds_the_same_tree(path):
    def flat(tree):
        if isinstance(tree, dict | list):
            return [flat(own) for own in (sorted(tree.items()) if isinstance(tree, dict) else tree)]
        if isinstance(tree, tuple):
            return flat([*tree])
        return (tree.dtype, tree.shape, tree.tobytes()) if hasattr(tree, "shape") else repr(tree)

    fitted("text groups").write(path, overwrite=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with asdf.open(path, lazy_load=False, validate_checksums=True) as file:
            assert flat(file["astropy_trk"]) == flat(storage.read_tree(path))


IMPORTS = """
import sys
import astropy.table
# astropy itself loads asdf where it is installed, but not its extensions.
before = {*sys.modules}
import astropy.modeling.models, astropy_trk
heavy = {"asdf", "asdf_astropy.extensions", "arviz", "matplotlib", "astropy.uncertainty"} - before
assert not {*heavy, "scipy.stats", "astropy_trk.results"} & {*sys.modules}
fitter = astropy_trk.TRKFitter()
fitter(astropy.modeling.models.Linear1D(), [1, 2, 3, 4], [1, 3, 2, 5], x_err=0.1, y_err=0.1)
str(fitter.result), str(astropy_trk.FitResult.read(sys.argv[1]))
assert not heavy & {*sys.modules}, heavy & {*sys.modules}
"""


def test_importing_fitting_and_reading_load_nothing_heavy(path):
    root = Path(astropy_trk.__file__).parents[1]
    subprocess.run([sys.executable, "-c", IMPORTS, path], check=True, cwd=root)
