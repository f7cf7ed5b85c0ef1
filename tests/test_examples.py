"""The example scripts, run as from the command line."""

import re
import runpy
import sys
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from catalogues import path

from astropy_trk.datasets import tully_fisher

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Return a function that runs a script in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{script}.py"), run_name="__main__")
        return capsys.readouterr().out

    yield run
    plt.close("all")


def values(name, report):
    return [float(value) for value in re.findall(rf"^ +{name} +(-?\d\S*)", report, re.MULTILINE)]


def side_by_side(name, report):
    """Return a parameter by the formula and by the integral, from the table that has both."""
    (row,) = re.findall(rf"^{name} +(\S+) \+/- \S+ +(\S+)", report, re.MULTILINE)
    return [float(value) for value in row]


def figures():
    """Return the names of the saved figures that are not blank."""
    return sorted(file.stem for file in Path().rglob("*.png") if plt.imread(file).std() > 0.05)


def test_tully_fisher(run):
    report = run("tully_fisher")
    assert values("slope", report) == [3.99]
    assert figures() == ["tully_fisher"]


def test_tully_fisher_on_the_full_table(run):
    report = run("tully_fisher", path("TullyFisherData.txt"), "-o", "all.png")
    assert "118 points" in report
    assert values("slope", report) == [3.745]
    assert figures() == ["all"]


def test_tully_fisher_skips_a_journal_header(run):
    rows = [f"G1 1 1 1 {m} {m_err} {v} {v_err} 1 1 1" for v, v_err, m, m_err in tully_fisher()]
    Path("table.mrt").write_text("\n".join(["Title", "-" * 80, "Note (1): text", "-" * 80, *rows]))
    assert values("slope", run("tully_fisher", "table.mrt", "--skip", 4)) == [3.99]


def test_classroom(run):
    report = run("chi2_classroom", "-o", "new/folder")
    assert "slope 3.916513" in report and "chi2 25.933" in report
    assert "marginal peak 1.780" in report
    assert figures() == ["chi2_data", "chi2_fit", "chi2_growth", "chi2_posterior"]


def test_classroom_on_the_full_table(run):
    report = run("chi2_classroom", path("TullyFisherData.txt"))
    for expected in ("slope 3.768523", "chi2 324.539", "slope 3.750022", "slope 3.660773"):
        assert expected in report


def test_extinction(run):
    report = run("dust_extinction", "--ess", 200)
    assert report.count("Simulated data") == 2
    assert "by the tangent formula" in report and "by the integral" in report
    for name, truth, error in (("slope", -3.2, 0.12), ("slope_1", 6, 1.4)):
        found = [*side_by_side(name, report), *values(name, report)]
        np.testing.assert_allclose(found, [truth] * 3, atol=error)
    assert figures() == [
        f"extinction_{y}_{kind}" for y in ("bh", "c1") for kind in ("corner", "fit", "methods")
    ]


@pytest.mark.slow
def test_extinction_on_the_measured_tables(run):
    tables = [path(f"extinction/{name}_data.csv") for name in ("c1c2", "bhc2")]
    # Sampling the integral on these tables takes minutes.
    report = run("dust_extinction", *tables, "--ess", 200, "--method", "tangent")
    assert "Simulated" not in report
    # The tutorial's table, by the formula and by the integral.
    assert side_by_side("slope", report) == pytest.approx([-3.15, -3.23], abs=0.02)
    assert side_by_side("slope_1", report) == pytest.approx([7.2, 6.6], abs=0.2)
    assert side_by_side("slope_2", report) == pytest.approx([-2.15, -2.13], abs=0.03)


def test_fundamental_plane(run):
    report = run("fundamental_plane")
    assert "simulated" in report
    np.testing.assert_allclose(values("slope_y", report), [1.4] * 3, atol=0.045)
    assert figures() == ["fundamental_plane"]


def test_fundamental_plane_of_the_survey(run):
    report = run("fundamental_plane", path("hyperfit/FP6dFGS.txt"))
    assert "8,803 6dFGS galaxies" in report
    # The tutorial's table: the integral, the formula, and hyperfit's model.
    assert values("slope_y", report) == pytest.approx([1.37, 1.44, 1.51], abs=0.01)


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("cepheids", ["sh0es_cepheids.tex"]),
        ("radial_velocities", ["hd164922.txt"]),
        ("pantheon", ["pantheon/lcparam_DS17f.txt", "pantheon/sys_DS17f.txt"]),
    ],
)
def test_a_how_to_page_quotes_its_script(run, name, files):
    page = (EXAMPLES.parent / "howto" / f"{name}.rst").read_text(encoding="utf-8")
    quoted = re.findall(r"code-block:: text\n\n((?:   .*\n)+)", page)
    report = run(name, *map(path, files))
    assert len(quoted) > 1
    for block in quoted:
        assert textwrap.dedent(block) in report
    assert figures() == [name]


def test_validation_page_quotes_its_script(run):
    page = (EXAMPLES.parent / "validation.rst").read_text(encoding="utf-8")
    rows = re.findall(r"^  (\S.{21}) *(\S+)  (.+)$", run("validation", path("")), re.MULTILINE)
    assert len(rows) == 22
    for name, ours, published in rows:
        (quoted,) = re.findall(rf"{name} *(\S+)  {re.escape(published)}$", page, re.MULTILINE)
        assert float(quoted) == pytest.approx(float(ours), rel=0.01)


@pytest.mark.parametrize("content", [None, "a b c\n1 2 3\n"])
@pytest.mark.parametrize(
    ("script", "count"),
    [("tully_fisher", 1), ("chi2_classroom", 1), ("dust_extinction", 2), ("fundamental_plane", 1)]
    + [("cepheids", 1), ("radial_velocities", 1), ("pantheon", 2)],
)
def test_a_missing_or_wrong_table_is_a_usage_error(run, capsys, script, count, content):
    if content:
        Path("table.txt").write_text(content)
    with pytest.raises(SystemExit, match="2"):
        run(script, *["table.txt"] * count)
    assert "cannot read" in capsys.readouterr().err
