"""Move an axis's power of ten and offset into its label, so that its ticks are short."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.text import Text
from matplotlib.ticker import Formatter

from ..data.columns import difference_unit
from ._style import as_text, parameter_label

__all__ = ["name_axis"]

# Ticks between these powers of ten are written in full.
_SMALLEST, _LARGEST = -2, 4
# Values this many times their own range are measured from an offset.
_FAR = 1000


class _Reduced(Formatter):
    """Ticks less an offset, in units of a power of ten, as the axis's ``label`` says."""

    def __init__(self, offset: float, power: int, label: Text, note: str) -> None:
        self.offset, self.power, self.label, self.note = offset, power, label, note
        self.words = label.get_text().split()

    def __call__(self, x: float, pos: Any = None) -> str:
        assert isinstance(self.axis, Axis)
        ticks = self.axis.get_majorticklocs()
        step = np.diff(ticks).min() / 10.0**self.power if len(ticks) > 1 else 1e-3
        # A step of 2.5 needs one more digit than a step of 2.
        mantissa, _, exponent = f"{abs(step):.1e}".partition("e")
        digits = max(-int(exponent) + (not mantissa.endswith("0")), 0)
        value = round((x - self.offset) / 10.0**self.power, digits) + 0.0
        return self.fix_minus(f"{value:.{digits}f}")

    def format_data_short(self, value: float) -> str:
        return f"{value:.12g}"

    def get_offset(self) -> str:
        """If the user replaces the label, the ticks must still be explained."""
        return "" if self.label.get_text().split() == self.words else self.note


def name_axis(
    axis: Axis,
    name: str,
    unit: Any,
    labels: Mapping[str, str] | None,
    *,
    gap: str = " ",
    text: Text | None = None,
) -> None:
    """Label an axis whose limits are set, with a ``gap`` between the name and the unit.

    Panels that share one label give its ``text``.
    """
    low, high = sorted(axis.get_view_interval())
    offset, power, shift = 0.0, 0, ""
    if axis.get_scale() == "linear":
        if min(abs(low), abs(high)) > _FAR * (high - low):
            last = int(np.ceil(np.log10(high - low)))
            offset = round(
                float(np.trunc(max(low, high, key=abs) / 10.0**last) * 10.0**last), -last
            )
            shift = f"{'-+'[offset < 0]}{_number(abs(offset), last)}"
        power = int(np.floor(np.log10(max(abs(low - offset), abs(high - offset)))))
        power = 0 if _SMALLEST <= power < _LARGEST else power
    label = parameter_label(name, None, labels) + f" ${{}}{shift}$" * bool(shift)
    unit = difference_unit(unit) if shift and unit is not None else unit
    within = [f"$10^{{{power}}}$"] * bool(power)
    if unit is not None and str(unit):
        within.append(as_text(unit.to_string("latex_inline")))
    label += f"{gap}[{' '.join(within)}]" * bool(within)
    text = axis.set_label_text(label) if text is None else text
    text.set_text(label)
    if axis.get_scale() == "linear":
        note = rf"\times 10^{{{power}}}" * bool(power)
        note += f"{'+-'[offset < 0]}{shift[1:]}" * bool(shift)
        axis.set_major_formatter(_Reduced(offset, power, text, note and f"${note}$"))


def _number(value: float, last: int) -> str:
    """Write a positive number, which was rounded to the power of ten ``last``, as mathematics."""
    if 1e-3 <= value < 1e8:
        return np.format_float_positional(value, max(-last, 0), trim="-")
    mantissa, _, exponent = np.format_float_scientific(value, 14, trim="-").partition("e")
    return rf"{mantissa.rstrip('.')}{{\times}}10^{{{int(exponent)}}}"
