"""A fit as the text of a LaTeX table, which needs no package."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from astropy import units as u

from .estimates import TOTAL, Estimate
from .layout import Report, limit_digits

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
    "*": "{*}",
    '"': "''",
    "\N{SUN}": r"$\odot$",
    "\N{MINUS SIGN}": "$-$",
}
_GREEK = re.findall(
    r"\w+",
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
)
# What pdflatex's default fonts have beyond ASCII: these signs, and Latin letters with accents.
_SIGNS = "ßøØæÆœŒłŁı°±×µ²³·"
_ACCENTED = "[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]"
_SYMBOLS = {
    "slope": "m",
    "intercept": "c",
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
_SMALLEST, _LARGEST = -4, 4


def latex_table(
    report: Report, symbols: Mapping[str, str] | None, output: str, logged: Collection[str] = ()
) -> str:
    """Slop on the ``logged`` axes is in dex, even if the data have no units."""
    names = {estimate.name for estimate in report.estimates}
    symbols = dict(symbols or {})
    if unknown := symbols.keys() - names - {name.partition("[")[0] for name in names}:
        raise ValueError(f"symbols names {sorted(unknown)}, but the choices are {sorted(names)}.")
    stems = {name.partition("[")[0] for name in names}
    defaults = {stem: f"${_symbol(stem)}$" for stem in stems}
    defaults[TOTAL] = rf"$\sigma_{{\mathrm{{tot}},{_word(output)}}}$"
    counts = Counter(defaults.values())
    # Two rows must not share a symbol, as "intercept" and "c" would.
    defaults |= {stem: _text(stem) for stem in stems if counts[defaults[stem]] > 1}
    rows = [
        ("Parameter", "Value", "Unit", "Range " + report.extremes.replace("a to b", "$a$ to $b$"))
    ]
    for estimate in report.estimates:
        stem, _, label = estimate.name.removesuffix("]").partition("[")
        given = symbols.get(estimate.name, symbols.get(stem))
        symbol = defaults[stem] if given is None else _given(str(given))
        symbol += f" ({_text(label)})" * bool(label and estimate.name not in symbols)
        ends = " to ".join(f"${_numbers(estimate.width, end)}$" for end in estimate.extremes)
        axis = output if stem == TOTAL else stem.startswith("slop_") and stem.split("_")[1]
        unit = u.dex if axis in logged else estimate.unit
        rows.append((symbol, _value(estimate), _unit(unit), ends))
    columns = [column for column in zip(*rows) if any(column[1:])]
    header, *lines = (" & ".join(row).rstrip() + r" \\" for row in zip(*columns))
    # The raised and lowered ends of intervals would touch those of the next row.
    lines = [line + "[3pt]" * ("^{+" in line) for line in lines]
    begin = rf"\begin{{tabular}}{{l{'c' * (len(columns) - 1)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *lines, r"\hline", r"\end{tabular}", ""])


def _text(text: str) -> str:
    return "".join(map(_character, re.sub(r"\s+", " ", unicodedata.normalize("NFC", text))))


def _character(sign: str) -> str:
    is_accented = sign < "\u0180" and re.fullmatch(_ACCENTED, unicodedata.normalize("NFD", sign))
    if sign in _ESCAPES or " " <= sign <= "~" or sign in _SIGNS or is_accented:
        return _ESCAPES.get(sign, sign)
    words = unicodedata.name(sign, "").replace("LAMDA", "LAMBDA").split()
    letter = words[-1].lower() if "SMALL" in words else "".join(words[-1:]).capitalize()
    if "GREEK" in words and letter in _GREEK:
        return rf"$\{letter}$"
    return "--" if "DASH" in words else f"U+{ord(sign):04X}"


def _given(symbol: str) -> str:
    """Return a user's symbol: mathematics where it is marked or plainly meant as such."""
    parts = symbol.split("$")
    if re.fullmatch(r"[A-Za-z]([_^][\w*]|[_^]\{[^$]*)?|[^$]*\\[A-Za-z][^$]*", symbol, re.ASCII):
        parts = ["", symbol, ""]
    if len(parts) % 2 == 0 or any(own.count("{") != own.count("}") for own in parts[1::2]):
        return _text(symbol)
    return "".join(_mathematics(own) if n % 2 else _text(own) for n, own in enumerate(parts))


def _mathematics(text: str) -> str:
    """Escape only what would end the cell or the line, and what pdflatex cannot read."""
    escaped = re.sub(r"(?<!\\)[#%&]|[^\s!-~]", lambda own: _in_mathematics(own[0]), text)
    return f"${' '.join(escaped.split())}$" * bool(text.strip())


def _in_mathematics(sign: str) -> str:
    text = _character(sign)
    return f"{{{text.strip('$')}}}" if text[0] == "$" else rf"\mbox{{{text}}}"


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
    if not (word.isascii() and word.isalnum()):
        return rf"\mbox{{{_text(word)}}}"
    return word if len(word) == 1 or word.isdigit() else rf"\mathrm{{{word}}}"


def _unit(unit: Any) -> str:
    if unit is None or not str(unit):
        return ""
    # astropy leaves the name of a unit that it does not know as it is.
    if isinstance(unit, u.UnrecognizedUnit):
        return _text(str(unit))
    if isinstance(unit, u.FunctionUnitBase):
        inner = _unit(unit.physical_unit)
        return _unit(unit.function_unit) + f"({inner})" * bool(inner)
    return _mathematics(unit.to_string("latex_inline").strip("$"))


def _value(estimate: Estimate) -> str:
    _, value, _, kind, low, high, level, _ = estimate
    width = estimate.width
    if kind in ("below", "above"):
        if not estimate.name.startswith("slop_"):
            width *= 10.0 ** (2 - limit_digits(estimate))
        confidence = level.replace("%", r"\%").replace(" sigma", r"$\sigma$")
        return f"${'<' if kind == 'below' else '>'} {_numbers(width, low)}$ ({confidence})"
    if kind == "interval":
        # The median may lie outside a highest-density interval.
        above, below = "+-"[bool(high < value)], "-+"[bool(low > value)]
        form = "{}^{{" + above + "{}}}_{{" + below + "{}}}"
        text = _numbers(width, value, abs(high - value), abs(low - value), form=form)
    elif np.isfinite(width) and width > 0:
        text = _numbers(width, value, width, form=r"{} \pm {}")
    else:
        text = _numbers(np.nan, value, digits=12 if kind == "fixed" else 6)
    return f"${text}$" + f" ({kind})" * (kind in ("fixed", "tied"))


def _numbers(width: float, *values: float, form: str = "{}", digits: int = 6) -> str:
    """Round values to the second digit of ``width``, and take out one power of ten."""
    size = max(map(abs, values))
    power = int(np.floor(np.log10(size))) if 0 < size < np.inf else 0
    last = int(f"{width:.1e}".partition("e")[2]) - 1 if 0 < width < np.inf else None
    if last is None:
        # Without an uncertainty, the last digit is the last one that is not zero.
        mantissa = f"{size:.{digits - 1}e}".partition("e")[0].rstrip("0")
        last = power - len(mantissa.partition(".")[2])
    # A Julian date is long, but has no need of a power.
    if power > _SMALLEST and (last <= 0 or power < _LARGEST):
        power = 0
    numbers = [
        f"{round(value / 10.0**power, power - last) + 0.0:.{max(power - last, 0)}f}"
        for value in values
    ]
    text = form.format(*numbers).replace("inf", r"\infty").replace("nan", r"\ldots")
    return (
        text if not power else rf"{f'({text})' if len(values) > 1 else text} \times 10^{{{power}}}"
    )
