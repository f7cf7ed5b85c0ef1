"""The black-hole example, and the three published tables that it reads."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pytest
from catalogues import path

SCRIPT = Path(__file__).parents[1] / "docs" / "examples" / "black_holes.py"
FILES = {
    "mcconnell": "mcconnell_ma_2013.txt",
    "compilation": "BHcompilation_updated.csv",
    "hogg": "hogg2010_table1.dat",
}


@pytest.fixture(scope="module")
def example():
    yield SimpleNamespace(**runpy.run_path(str(SCRIPT)))
    plt.close("all")


def test_the_default_run_says_that_it_is_simulated(example, tmp_path, capsys):
    example.main(["-o", str(tmp_path / "figure.png")])
    assert capsys.readouterr().out.startswith("SIMULATED")
    assert plt.imread(tmp_path / "figure.png").std() > 0.05


def test_the_script_runs_on_the_published_tables(example, tmp_path, capsys):
    tables = [f"--{option}={path(name)}" for option, name in FILES.items()]
    example.main([*tables, "-o", str(tmp_path / "figure.png")])
    printed = capsys.readouterr().out
    assert printed.count("Published") == 3 and "SIMULATED" not in printed


@pytest.mark.parametrize("option", FILES)
def test_the_script_names_a_table_that_it_cannot_read(example, option, tmp_path, capsys):
    (tmp_path / "wrong.txt").write_text("a,b\n1,2\n")
    with pytest.raises(SystemExit):
        example.main([f"--{option}", str(tmp_path / "wrong.txt")])
    assert "cannot read" in capsys.readouterr().err


def test_hoggs_published_lines_and_outliers(example):
    data = example.read_hogg(path(FILES["hogg"]))
    y_only = example.without(data, "x_err", "xy_corr")
    for rows, published in ((slice(4, None), (2.24, 0.11, 34)), (slice(None), (1.08, 0.08, 213))):
        result = example.fit("", example.rows_of(y_only, rows), "chi2")
        found = round(result["slope"], 2), round(result.std("slope"), 2), round(result["intercept"])
        assert found == published
    robust = example.fit("", data, "chi2", tails=4)
    clean = example.fit("", example.rows_of(data, slice(4, None)), "chi2")
    assert robust["slope"] == pytest.approx(clean["slope"], abs=clean.std("slope"))
    assert set(robust.points["tail_weight"].argsort()[:3]) == {1, 2, 3}


def test_mcconnell_and_mas_relation(example):
    data = example.read_mcconnell(path(FILES["mcconnell"]))
    result = example.fit("", data, slop="y")
    assert len(data["x"]) == 78
    for name, published in (("slope", 5.64), ("intercept", 8.32)):
        assert result[name] == pytest.approx(published, abs=result.std(name))


def test_van_den_boschs_relation(example):
    data = example.read_compilation(path(FILES["compilation"]))
    assert (len(data["x"]), data["y_upper_limit"].sum()) == (244, 49)
    data = example.rows_of(data, data["x_err"] < 0.4)
    result = example.fit("", data, "population")
    assert len(data["x"]) == 230
    assert result["slope"] == pytest.approx(5.32, abs=0.23)
    assert result["slop_y"] == pytest.approx(0.49, abs=0.03)
