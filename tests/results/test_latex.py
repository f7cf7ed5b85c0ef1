"""Tables for a journal: their numbers, their symbols, and that pdflatex takes them."""

import shutil
import subprocess

import numpy as np
import pytest
from astropy import units as u
from storage_cases import fitted

from astropy_trk.results.estimates import Estimate
from astropy_trk.results.latex import latex_table
from astropy_trk.results.layout import Report


def gaussian(value, std, name="a", unit=None):
    return Estimate(name, value, unit, "std", value - std, value + std)


def table(*estimates, symbols=None):
    return latex_table(Report("", [*estimates], "from a to b", []), symbols, "y")


def cells(*estimates, symbols=None):
    rows = table(*estimates, symbols=symbols).splitlines()[4:-2]
    return [row.rpartition(r" \\")[0].split(" & ") for row in rows]


DATE_LIMIT = Estimate("t", 2459003.2, None, "above", 2459000.54, 2459000.54, "2 sigma")
NUMBERS = [
    (gaussian(1.23456, 0.0567), r"$1.235 \pm 0.057$"),
    (gaussian(1.23456, 0.0996), r"$1.23 \pm 0.10$"),
    (gaussian(-0.001, 0.5), r"$0.00 \pm 0.50$"),
    (gaussian(1234.0, 251.0), r"$1230 \pm 250$"),
    (gaussian(7.943e-16, 2.1e-17), r"$(7.94 \pm 0.21) \times 10^{-16}$"),
    (gaussian(3.216e8, 4.4e6), r"$(3.216 \pm 0.044) \times 10^{8}$"),
    (gaussian(2459000.123456, 0.00031), r"$2459000.12346 \pm 0.00031$"),
    (Estimate("a", 2.0, None, "interval", 1.88, 2.314), "$2.00^{+0.31}_{-0.12}$"),
    (Estimate("a", 2.0, None, "interval", 1.0, 1.8), "$2.00^{-0.20}_{-1.00}$"),
    (Estimate("slop_y", 0.0, None, "below", 0.704, 0.704, "95%"), r"$< 0.70$ (95\%)"),
    (DATE_LIMIT, r"$> 2459000.5$ (2$\sigma$)"),
    (Estimate("a", 2459000.12345, None, "fixed"), "$2459000.12345$ (fixed)"),
    (Estimate("a", 1e10, None, "fixed"), r"$1 \times 10^{10}$ (fixed)"),
    (Estimate("a", 0.0, None, "fixed"), "$0$ (fixed)"),
    (Estimate("a", 0.123456789, None, "tied"), "$0.123457$ (tied)"),
    (Estimate("tails", np.inf, None, ""), r"$\infty$"),
]
GIVEN = [
    (r"$\alpha$", r"$\alpha$"),
    (r"\alpha_1", r"$\alpha_1$"),
    ("M_*", "$M_*$"),
    ("zero_point & 5%", r"zero\_point \& 5\%"),
    ("log $M_☉$ #1", r"log $M_{\odot}$ \#1"),
    ("$5% & α$", r"$5\mbox{\%} \mbox{\&} {\alpha}$"),
    ("US$", r"US\$"),
    ("$a_{b$", r"\$a\_\{b\$"),
    ("*[a]", "{*}{[}a{]}"),
    ("Łódź ą 星", "Łódź U+0105 U+661F"),
]
UNITS = [
    (u.km / u.s, r"$\mathrm{km\,s^{-1}}$"),
    (u.dex(u.Msun), r"$\mathrm{dex}$($\mathrm{M_{\odot}}$)"),
    (u.percent, r"$\mathrm{\%}$"),
    (u.Unit("odd_%", parse_strict="silent"), r"odd\_\%"),
    (u.def_unit("my_beam"), r"$\mathrm{my\_beam}$"),
]


@pytest.mark.parametrize("estimate, expected", NUMBERS)
def test_values_are_rounded_to_their_errors(estimate, expected):
    assert cells(estimate)[0][1] == expected


def test_the_report_keeps_the_digits_of_a_date_too():
    text = Report("", [DATE_LIMIT, Estimate("t0", 2459000.125, None, "fixed")], "", []).text()
    assert "> 2459000.5," in text and "2459000.125" in text


@pytest.mark.parametrize("given, expected", GIVEN)
def test_symbols_are_escaped(given, expected):
    assert table(gaussian(1, 1), symbols={"a": given}).splitlines()[4].startswith(expected + " & ")


@pytest.mark.parametrize("unit, expected", UNITS)
def test_units(unit, expected):
    assert cells(gaussian(1, 1, unit=unit))[0][2] == expected


def test_default_symbols():
    expected = {
        "slope": "$m$",
        "c0": "$c_{0}$",
        "stddev_1": r"$\sigma_{1}$",
        "x_break": r"$x_{\mathrm{break}}$",
        "slop_y": r"$\sigma_{\mathrm{int},y}$",
        "offset[a_1]": r"$\mathrm{offset}$ (a\_1)",
        "intercept": "intercept",
        "c": "c",
    }
    rows = cells(*(gaussian(1, 1, name) for name in expected))
    assert [row[0] for row in rows] == [*expected.values()]


def test_the_range_has_a_column():
    estimate = gaussian(2.0, 0.13)._replace(extremes=(1.912, 2.148))
    assert "Range from $a$ to $b$" in table(estimate)
    assert cells(estimate)[0][2] == "$1.91$ to $2.15$"


def test_a_symbol_for_all_groups_or_for_one():
    rows = [gaussian(1, 1, name) for name in ("c[x]", "c[y]")]
    found = cells(*rows, symbols={"c": "$C$", "c[y]": "$C_y$"})
    assert [row[0] for row in found] == ["$C$ (x)", "$C_y$"]
    with pytest.raises(ValueError, match=r"symbols names \['d'\]"):
        table(*rows, symbols={"d": "D"})


def test_slop_in_logarithms_is_in_dex_though_the_data_have_no_units():
    rows = fitted("log").to_latex().splitlines()[4:-2]
    assert ["dex" in row for row in rows] == [False] * 3 + [True] * 3


def test_html_escapes_labels():
    html = fitted("text groups")._repr_html_()
    assert "&lt;i&gt;" in html and "<i>" not in html


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_pdflatex_takes_them(tmp_path):
    names = "magnitudes", "own units", "text groups", "sampler", "no slop", "log", "2 inputs"
    tables = [fitted(name).to_latex() for name in names]
    tables.append(table(*(estimate for estimate, _ in NUMBERS)))
    rows = [gaussian(1, 1, f"p{n}", UNITS[n % len(UNITS)][0]) for n in range(len(GIVEN))]
    tables.append(table(*rows, symbols={row.name: own[0] for row, own in zip(rows, GIVEN)}))
    signs = "".join(map(chr, [*range(0x250), *range(0x370, 0x400)]))
    tables.append(table(gaussian(1, 1, f"é_λ[{signs}]"), gaussian(1, 1, "_a__b")))
    body = "\n\\medskip\n\n".join(tables)
    document = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "tables.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "tables.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stdout.decode(errors="replace")[-800:]
