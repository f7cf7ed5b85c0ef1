"""Set out a report as plain text, and as a table for a notebook."""

from html import escape
from textwrap import fill
from typing import NamedTuple

import numpy as np

from .estimates import MOST_GROUPS, TOTAL, Estimate, rounded

__all__ = ["Report", "limit_digits"]

_WIDTH = 88


class Report(NamedTuple):
    title: str
    estimates: list[Estimate]
    # What the extreme fits of the estimates are, in words.
    extremes: str
    paragraphs: list[str]

    def text(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = [
            " ".join(
                cell.rjust(width + 1) if place == 1 else cell.ljust(width)
                for place, (cell, width) in enumerate(zip(row, widths))
                if width
            )
            for row in rows
        ]
        wrapped = [fill(text, _WIDTH, subsequent_indent="  ") for text in self.paragraphs]
        return "\n".join([self.title, *(f"  {line}".rstrip() for line in lines), *wrapped])

    def html(self) -> str:
        header = "parameter", "value", "uncertainty", "unit", "note"
        columns = [column for column in zip(header, *self._rows()) if any(column[1:])]
        tags = ["th", *["td"] * (len(columns[0]) - 1)]
        table = "".join(map(_html_row, zip(*columns), tags))
        paragraphs = "".join(f"<p>{escape(text)}</p>" for text in self.paragraphs)
        return f"<div><p><b>{escape(self.title)}</b></p><table>{table}</table>{paragraphs}</div>"

    def _rows(self) -> list[tuple[str, ...]]:
        """Return each name, value, uncertainty, unit and remark."""
        by_stem: dict[str, list[Estimate]] = {}
        for estimate in self.estimates:
            by_stem.setdefault(estimate.name.partition("[")[0], []).append(estimate)
        rows = []
        for stem, own in by_stem.items():
            rows += [*map(self._row, own)] if len(own) <= MOST_GROUPS else [_summed_up(stem, own)]
        return rows

    def _row(self, estimate: Estimate) -> tuple[str, ...]:
        name, value, unit, kind, low, high, level, extremes = estimate
        width, spread, remark = estimate.width, "", ""
        shown = rounded(value, width)
        if kind == "below" and name.startswith("slop_"):
            shown, spread = f"< {rounded(high, width)}", f"({level})"
        elif kind in ("below", "above"):
            sign, digits = "<" if kind == "below" else ">", limit_digits(estimate)
            shown = f"{value:.{max(digits, 6)}g}"
            remark = f"({sign} {low:.{digits}g}, at {level})"
        elif kind == "interval":
            spread = f"{_signed(high - value, width)} {_signed(low - value, width)}"
        elif np.isfinite(width):
            spread = f"+/- {rounded(width, width)}"
        if kind in ("fixed", "tied"):
            remark = f"({kind})"
            # A fixed epoch needs all its digits.
            shown = f"{value:.12g}" if kind == "fixed" and abs(value) > 1e3 else shown
        elif name == TOTAL:
            remark = f"(intrinsic, {level})"
        elif extremes:
            remark = f"({' to '.join(rounded(end, width) for end in extremes)} {self.extremes})"
        return name, shown, spread, str(unit or ""), remark


def limit_digits(estimate: Estimate) -> int:
    """Return the digits that tell a limit from the best value: three, or more for a date."""
    ratio = abs(estimate.low) / (abs(estimate.value - estimate.low) or np.inf)
    return min(2 + int(np.ceil(np.log10(ratio))), 12) if 10 < ratio < np.inf else 3


def _html_row(row: tuple[str, ...], tag: str) -> str:
    sides = ["left", "right", *["left"] * len(row)]
    cells = (f'<{tag} style="text-align: {s}">{escape(c)}</{tag}>' for c, s in zip(row, sides))
    return f"<tr>{''.join(cells)}</tr>"


def _signed(value: float, width: float) -> str:
    return "+-"[value < 0] + rounded(abs(value), width)


def _summed_up(stem: str, own: list[Estimate]) -> tuple[str, ...]:
    values, widths = np.sort([e.value for e in own]), [e.width for e in own if e.width > 0]
    ends = " to ".join(rounded(end, float(np.median(widths or np.nan))) for end in values[[0, -1]])
    remark = f"({len(own)} values from {ends}, in result.parameters)"
    return f"{stem}[...]", "", "", str(own[0].unit or ""), remark
