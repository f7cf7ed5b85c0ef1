"""Analyse the Tully-Fisher relation on a chi-squared grid, from the raw data to the verdict.

With no argument this uses the ten galaxies that ship with the package. Given the table of
Lelli, McGaugh & Schombert (2016, ApJ 816, L14), it uses all 118.
"""

import argparse
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from astropy.modeling.models import Linear1D
from astropy.utils.exceptions import AstropyUserWarning
from tully_fisher import LABELS, read_galaxies

from astropy_trk import Chi2GridFitter, TRKFitter
from astropy_trk.models import AngleLine1D
from astropy_trk.plotting import plot_data, plot_fit, plot_grid, plot_marginal

GRID = {"theta": (0, np.pi, 1000), "intercept": (-5, 5, 1000)}
NAMES = {"theta": r"$\theta$ [rad]", "intercept": "$b$"}


def fit(t, grid=GRID, refine=True, **errors):
    """Return the grid fit of a line, by default with the mass errors alone."""
    fitter = Chi2GridFitter(grid, refine=refine)
    fitter(AngleLine1D(), t["log_v"], t["log_m"], **{"y_err": t["log_m_err"]} | errors)
    return fitter.result


def draw_growth(t):
    fig, axes = plt.subplots(2, 2, figsize=(8, 6), sharex=True, sharey=True, layout="constrained")
    for ax, count in zip(axes.flat, (1, 2, 5, 10)):
        with warnings.catch_warnings():
            # So few points leave a ridge that runs off the grid, which is what this figure shows.
            warnings.simplefilter("ignore", AstropyUserWarning)
            result = fit(t[:count], refine=False)
        plot_grid(result, ax=ax, zoom=False, labels=NAMES, legend=count == 1)
        ax.set(title=f"N = {count}", xlim=(1.0, np.pi / 2))
        ax.label_outer()
    return fig


def draw_posterior(result):
    fig, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
    plot_grid(result, ax=axes[0], labels=NAMES)
    for ax, name in zip(axes[1:], NAMES):
        plot_marginal(result, name, ax, labels=NAMES, legend=False)
        low, high = result.interval(name)
        print(
            f"{name}: best fit {result[name]:.4f}, marginal peak {result.peak(name):.4f}, "
            f"68% from {low:.4f} to {high:.4f}"
        )
    return fig


def print_enclosed(t, result):
    shuffled = t.copy()
    shuffled["log_v"] = np.random.default_rng(1).permutation(t["log_v"])
    # The shuffled line is nearly flat, so its intercept lies outside the usual range.
    other = fit(shuffled, {"theta": None, "intercept": None})
    for level in (2.30, 6.18):
        print(
            f"Delta chi2 < {level:.2f} holds {result.enclosed(level):.2%}, "
            f"and {other.enclosed(level):.2%} after shuffling (chi2 = {other.chi2:.0f})"
        )


def compare_remedies(t, result):
    inflated = t["log_m_err"] * np.sqrt(result.chi2 / result.dof)
    # Centring turns the thin diagonal ridge into a blob, which three axes can resolve.
    centred = t.copy()
    centred["log_v"] -= t["log_v"].mean()
    scatter = {"theta": (0.9, 1.5, 100), "intercept": (9, 11.5, 100), "slop_y": (0, 1, 50)}
    results = {
        "mass errors": result,
        "inflated errors": fit(t, y_err=inflated),
        "both errors": fit(t, x_err=t["log_v_err"]),
        "both errors and scatter": fit(centred, scatter, x_err=t["log_v_err"]),
    }
    for label, each in results.items():
        low, high = np.tan(each.interval("theta"))
        line = f"{label:24} slope {np.tan(each['theta']):.6f} ({low:.2f} to {high:.2f})"
        line += f", slop {each['slop_y']:.3f}" if "slop_y" in each else f", chi2 {each.chi2:.3f}"
        print(line)
    fitter = TRKFitter()
    fitter(Linear1D(), t["log_v"], t["log_m"], x_err=t["log_v_err"], y_err=t["log_m_err"])
    print(f"\n{fitter.result}")
    overlay = {"grid, mass errors alone": result, "TRK": fitter.result}
    return plot_fit(overlay, labels=LABELS, band=True).figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, help="the full table of 118 galaxies")
    parser.add_argument("-o", "--output", type=Path, default=".", help="the figures' folder")
    parser.add_argument("--skip", type=int, default=0, help="header lines, apart from blank ones")
    options = parser.parse_args(arguments)
    try:
        t = read_galaxies(options.table, options.skip)
    except (OSError, ValueError) as error:
        parser.exit(2, f"cannot read {options.table}: {' '.join(str(error).split())}\n")

    errors = {"x_err": t["log_v_err"], "y_err": t["log_m_err"]}
    figures = {"data": plot_data(t["log_v"], t["log_m"], **errors, labels=LABELS).figure}
    figures["growth"] = draw_growth(t)
    result = fit(t)
    print(result, end="\n\n")
    print_enclosed(t, result)
    figures["posterior"] = draw_posterior(result)
    print()
    figures["fit"] = compare_remedies(t, result)

    options.output.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(path := options.output / f"chi2_{name}.png", dpi=150)
        print(f"Saved {path}")


if __name__ == "__main__":
    main()
