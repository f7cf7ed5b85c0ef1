"""Every release must open the files of format version 1, and say what their makers said."""

import json
from pathlib import Path

import pytest
from storage_cases import power, stored

from astropy_trk import FitResult
from astropy_trk.storage.file import read_tree, write_tree

FOLDER = Path(__file__).with_name("version_1")


def bare(values):
    return [getattr(value, "value", value) for value in values]


@pytest.mark.parametrize("name", ["optimum", "custom", "sampler", "grid"])
def test_it_opens(name):
    path = FOLDER / f"{name}.asdf"
    result, expected = FitResult.read(path), json.loads(path.with_suffix(".json").read_text())
    assert type(result).__name__ == expected["kind"]
    assert str(result).splitlines() == expected["report"]
    assert bare(result[key] for key in expected["values"]) == [*expected["values"].values()]
    assert result.parameters["unit"].tolist() == expected["units"]
    assert result.minus2lnl == expected["minus2lnl"]
    assert isinstance(stored(result)["figure"], list)

    result = FitResult.read(path, power()) if name == "custom" else result
    row = result.predict([7.0], group=1 if name == "optimum" else None)[0]
    assert bare(row["y", "y_std", "slop"]) == pytest.approx(expected["prediction"], rel=1e-4)
    interval = result.interval(next(iter(expected["values"])))
    assert bare(interval) == pytest.approx(expected["interval"], rel=1e-4)


def test_findings_that_a_file_lacks_are_computed(tmp_path):
    write_tree(read_tree(FOLDER / "optimum.asdf") | {"findings": {}}, tmp_path / "fit.asdf", False)
    found, expected = (
        FitResult.read(own) for own in (tmp_path / "fit.asdf", FOLDER / "optimum.asdf")
    )
    assert found.minus2lnl == pytest.approx(expected.minus2lnl, rel=1e-8)
    assert found.to_latex() == expected.to_latex()


@pytest.mark.filterwarnings("ignore::asdf.exceptions.AsdfWarning")
def test_a_model_from_a_newer_asdf_astropy_asks_for_an_upgrade(tmp_path):
    tree = read_tree(FOLDER / "grid.asdf")
    leaf = tree["model"]["structure"]
    leaf["asdf"] = leaf["asdf"].replace("linear1d-1.2.0", "linear1d-99.0.0")
    write_tree(tree, tmp_path / "fit.asdf", False)
    with pytest.raises(ValueError, match="asdf-astropy cannot read"):
        FitResult.read(tmp_path / "fit.asdf").predict(7.0)
