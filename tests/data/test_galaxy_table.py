"""The Tully-Fisher example reads all of a table, or says in one line why it cannot."""

import runpy
from pathlib import Path

import pytest

from astropy_trk.datasets import tully_fisher

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/tully_fisher.py"))
ROWS = [f"G1 1 1 1 {m} {m_err} {v} {v_err} 1 1 1" for v, v_err, m, m_err in tully_fisher()]


@pytest.mark.parametrize(
    "lines",
    [
        [*ROWS[:4], "-" * 80, *ROWS[4:]],
        [SCRIPT["COLUMNS"], *ROWS],
        [*ROWS, "G1 1 1 1 nan 0.1 2 0.1 1 1 1"],
        [],
    ],
    ids=["dashes", "names", "nan", "empty"],
)
def test_a_table_that_cannot_be_read(tmp_path, capsys, lines):
    (path := tmp_path / "table.txt").write_text("\n".join(lines))
    with pytest.raises(SystemExit, match="2"):
        SCRIPT["main"]([str(path), "-o", str(tmp_path / "fit.png")])
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("cannot read")


def test_a_header_is_skipped_on_request(tmp_path):
    (path := tmp_path / "table.mrt").write_text("\n".join(["Title", "", "-" * 80, *ROWS]))
    assert list(SCRIPT["read_galaxies"](path, 2)["log_m"]) == list(tully_fisher()["log_m"])
