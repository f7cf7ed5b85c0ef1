"""The figures of the page on the method."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from astropy.modeling.models import Linear1D, Sine1D
from matplotlib.patches import Ellipse

from astropy_trk import FitWarning, TRKFitter


def ellipse_and_tangent():
    """One point's ellipse, grown until it touches a curve."""
    x, y, width_x, width_y = 1.1, 1.75, 0.36, 0.22
    t = np.linspace(0, 3.2, 3201)
    curve = 0.2 + 0.3 * t**2
    distance = np.hypot((t - x) / width_x, (curve - y) / width_y)
    touch = distance.argmin()
    x_t, y_t, slope = t[touch], curve[touch], np.gradient(curve, t)[touch]
    tangent = y_t + slope * (t - x_t)
    foot = y_t + slope * (x - x_t)

    _, ax = plt.subplots(figsize=(6.4, 4.2), layout="constrained")
    ax.plot(t, curve, "k", label="the curve, $f$")
    ax.plot(t, tangent, "C1--", label="the tangent, of slope $m$")
    size = 2 * np.array([width_x, width_y])
    ax.add_patch(Ellipse((x, y), *size, alpha=0.3, label="errors and slop"))
    grown = Ellipse((x, y), *size * distance[touch], fill=False, color="C0", linestyle=":")
    ax.add_patch(grown).set_label("grown until it touches")
    ax.plot(x, y, "ko")
    ax.plot(x_t, y_t, "C1o")
    ax.plot([x + width_x, x, x], [y, y, y + width_y], "C0")
    ax.annotate("", (x, foot), (x, y), arrowprops={"arrowstyle": "<->", "shrinkB": 0})
    for text, position, offset in [
        ("$(x, y)$", (x, y), (-36, -4)),
        (r"$\Sigma_x$", (x + width_x, y), (3, -4)),
        (r"$\Sigma_y$", (x, y + width_y), (-6, 7)),
        ("$r$", (x, 0.4 * y + 0.6 * foot), (5, 0)),
        ("$(x_t, f(x_t))$", (x_t, y_t), (9, -10)),
    ]:
        ax.annotate(text, position, offset, textcoords="offset points", fontsize=12)
    ax.set(xlim=(0, 3.6), ylim=(0, 2.6), xticks=[], yticks=[], xlabel="$x$", ylabel="$y$")
    ax.legend(loc="lower right", frameon=False)


def three_scales():
    """The fits at a, s0 and b of a simulated line, and the slops between them."""
    random = np.random.default_rng(2)
    true_x = random.normal(size=60)
    x, y = random.normal(true_x, 0.5), random.normal(2 * true_x + 1, 1.0)
    fitter = TRKFitter(method="tangent")
    fitter(Linear1D(), x, y, x_err=0.1, y_err=0.2)
    result = fitter.result
    a, b = result.scale_limits

    _, (left, right) = plt.subplots(1, 2, figsize=(8, 3.6), layout="constrained")
    left.errorbar(x, y, 0.2, 0.1, ".", color="0.6", linewidth=0.7, zorder=0)
    ends = np.array([x.min(), x.max()])
    labels = ["$a$: all slop in $y$", "$s_0$: the optimum", "$b$: all slop in $x$"]
    looks = [{"c": "C0", "ls": "--"}, {"c": "k"}, {"c": "C1", "ls": "-."}]
    for row, scale, label, look in zip(result.extremes, (a, result.scale, b), labels, looks):
        left.plot(ends, row["slope"] * ends + row["intercept"], label=label, **look)
        right.axvline(scale, linewidth=1, **look)
    left.set(xlabel="$x$", ylabel="$y$")
    left.legend(frameon=False)

    scales = np.sort([a, b, *np.geomspace(a / 2, 2 * b, 120)])
    fits = result.fits_at(scales)
    for axis, colour, end in (("y", "C0", 0), ("x", "C1", -1)):
        slop = fits[f"slop_{axis}"]
        right.semilogx(scales, slop, color=colour, linewidth=2)
        place = {"textcoords": "offset points", "ha": "right" if end else "left", "fontsize": 12}
        right.annotate(rf"$\sigma_{axis}$", (scales[end], slop[end]), (0, -14), **place)
    right.set(xlabel="scale, $s$", ylabel="fitted slop")
    right.set_xticks([a, result.scale, b], ["$a$", "$s_0$", "$b$"])
    right.minorticks_off()


def formula_and_integral():
    """Both methods' fits of a simulated sine wave whose x errors reach round its peaks."""
    random = np.random.default_rng(0)
    truth = Sine1D(amplitude=1, frequency=0.25, phase=0.1)
    true_x = random.uniform(0, 8, 300)
    x, y = random.normal(true_x, 0.3), random.normal(truth(true_x), np.hypot(0.1, 0.2))

    _, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    ax.plot(x, y, ".", color="0.6", markersize=4)
    ax.errorbar(0.4, -1.05, 0.1, 0.3, color="0.4")
    ax.text(0.4, -1.35, "error bars", ha="center", color="0.4")
    t = np.linspace(0, 8, 400)
    ax.plot(t, truth(t), color="0.8", linewidth=6, zorder=0, label="truth: 1")
    for method, name, style in (("tangent", "formula", "C1--"), ("integral", "integral", "C0")):
        fitter = TRKFitter(method=method, slop="y")
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            curve = fitter(truth, x, y, x_err=0.3, y_err=0.1)
        label = f"{name}: {curve.amplitude.value:.2f} ± {curve.amplitude.std:.2f}"
        ax.plot(t, curve(t), style, label=label)
    ax.set(xlabel="$x$", ylabel="$y$")
    ax.figure.legend(loc="outside upper center", ncols=3, title="Amplitude", frameon=False)
