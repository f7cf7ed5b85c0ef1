"""A fit as the text of a LaTeX table, which needs no package."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from .estimates import TOTAL, Estimate
from .layout import Report

__all__ = ["latex_table"]

_ESCAPES = {
    **{sign: "\\" + sign for sign in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "\N{MINUS SIGN}": "$-$",
}
_GREEK = [
    "alpha",
    "beta",
    "gamma",
    "delta",
    "epsilon",
    "zeta",
    "eta",
    "theta",
    "iota",
    "kappa",
    "lambda",
    "mu",
    "nu",
    "xi",
    "pi",
    "rho",
    "sigma",
    "tau",
    "upsilon",
    "phi",
    "chi",
    "psi",
    "omega",
    "Gamma",
    "Delta",
    "Theta",
    "Lambda",
    "Xi",
    "Pi",
    "Sigma",
    "Upsilon",
    "Phi",
    "Psi",
    "Omega",
]
_SYMBOLS = {
    "slope": "m",
    "intercept": "b",
    "amplitude": "A",
    "mean": r"\mu",
    "stddev": r"\sigma",
    "temperature": "T",
    "period": "P",
    "frequency": "f",
    "phase": r"\phi",
    "tails": r"\nu",
    "slop": r"\sigma",
}
# Beyond these powers of ten, a number is written with one.
_SMALLEST, _LARGEST = -4, 5


def latex_table(report: Report, symbols: Mapping[str, str] | None, output: str) -> str:
    names = {estimate.name for estimate in report.estimates}
    symbols = dict(symbols or {})
    if unknown := symbols.keys() - names - {name.partition("[")[0] for name in names}:
        raise ValueError(f"symbols names {sorted(unknown)}, but the choices are {sorted(names)}.")
    defaults = {TOTAL: rf"$\sigma_{{\mathrm{{tot}},{output}}}$"}
    rows = [
        ("Parameter", "Value", "Unit", "Range " + report.extremes.replace("a to b", "$a$ to $b$"))
    ]
    for estimate in report.estimates:
        stem, _, label = estimate.name.removesuffix("]").partition("[")
        given = symbols.get(estimate.name, symbols.get(stem))
        symbol = defaults.get(stem, f"${_symbol(stem)}$") if given is None else _given(given)
        symbol += f" ({_text(label)})" * bool(label and estimate.name not in symbols)
        ends = " to ".join(f"${_numbers(estimate.width, end)}$" for end in estimate.extremes)
        rows.append((symbol, _value(estimate), _unit(estimate.unit), ends))
    columns = [column for column in zip(*rows) if any(column[1:])]
    header, *lines = (" & ".join(row).rstrip() + r" \\" for row in zip(*columns))
    begin = rf"\begin{{tabular}}{{l{'c' * (len(columns) - 1)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *lines, r"\hline", r"\end{tabular}", ""])


def _text(text: str) -> str:
    return "".join(map(_character, " ".join(text.split())))


def _character(sign: str) -> str:
    """pdflatex reads accented Latin letters as they are, but no others."""
    if sign in _ESCAPES or ord(sign) < 0x180:
        return _ESCAPES.get(sign, sign)
    words = unicodedata.name(sign, "").replace("LAMDA", "LAMBDA").split()
    letter = words[-1].lower() if "SMALL" in words else "".join(words[-1:]).capitalize()
    if "GREEK" in words and letter in _GREEK:
        return rf"$\{letter}$"
    return "--" if "DASH" in words else f"U+{ord(sign):04X}"


def _given(symbol: str) -> str:
    """Return a user's symbol: mathematics where it is marked or plainly meant as such."""
    parts = str(symbol).split("$")
    if len(parts) > 1 and len(parts) % 2:
        return "".join(
            f"${part}$" if n % 2 else _text("|" + part + "|")[10:-10]
            for n, part in enumerate(parts)
        )
    is_symbol = re.fullmatch(r"[A-Za-z](_[\w*]|[_^]\{.*)?|.*\\[A-Za-z].*", symbol, re.ASCII)
    is_sound = symbol.count("{") == symbol.count("}") and not re.search(r"(?<!\\)[#$%&]", symbol)
    return f"${symbol}$" if is_symbol and is_sound else _text(symbol)


def _symbol(name: str) -> str:
    """Return the usual symbol of a name such as ``c0``, ``x_break`` or ``stddev_1``."""
    stem, *rest = re.sub(r"^([A-Za-z])(?=\d)", r"\1_", name).strip("_").split("_")
    if stem == "slop":
        rest = ["int", *({"minus": "-", "plus": "+"}.get(word, word) for word in rest)]
    below = ",".join(_word(word) for word in rest if word)
    return _SYMBOLS.get(stem, _word(stem)) + f"_{{{below}}}" * bool(below)


def _word(word: str) -> str:
    if word in _GREEK:
        return "\\" + word
    if not word.isascii():
        return rf"\mbox{{{_text(word)}}}"
    return word if len(word) == 1 or word.isdigit() else rf"\mathrm{{{word}}}"


def _unit(unit: Any) -> str:
    if unit is None or not str(unit):
        return ""
    try:
        return str(unit.to_string("latex_inline"))
    except ValueError:
        return _text(str(unit))


def _value(estimate: Estimate) -> str:
    _, value, _, kind, low, high, level, _ = estimate
    width = estimate.width
    if kind in ("below", "above"):
        confidence = level.replace("%", r"\%").replace(" sigma", r"$\sigma$")
        return f"${'<' if kind == 'below' else '>'} {_numbers(width, low)}$ ({confidence})"
    if kind == "interval":
        text = _numbers(width, value, high - value, low - value, form="{}^{{+{}}}_{{{}}}")
        text = text.replace("+-", "-")
    elif np.isfinite(width) and width > 0:
        text = _numbers(width, value, width, form=r"{} \pm {}")
    else:
        text = _numbers(np.nan, value)
    return f"${text}$" + f" ({kind})" * (kind in ("fixed", "tied"))


def _numbers(width: float, *values: float, form: str = "{}") -> str:
    """Round values to the second digit of ``width``, and take out one power of ten."""
    size = max(map(abs, values))
    power = int(np.floor(np.log10(size))) if 0 < size < np.inf else 0
    last = int(f"{width:.1e}".partition("e")[2]) - 1 if 0 < width < np.inf else None
    # A Julian date is long, but has no need of a power.
    if power > _SMALLEST and (power < _LARGEST if last is None else last <= 0 or power < 4):
        power = 0
    scaled = [value / 10.0**power for value in values]
    if last is None:
        numbers = [f"{value:.{6 if power else 10}g}" for value in scaled]
    else:
        numbers = [
            f"{round(value, power - last) + 0.0:.{max(power - last, 0)}f}" for value in scaled
        ]
    text = form.format(*numbers)
    return (
        text if not power else rf"{f'({text})' if len(values) > 1 else text} \times 10^{{{power}}}"
    )
