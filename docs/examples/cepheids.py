"""Fit one period-luminosity relation to the SH0ES Cepheids, with an intercept for each host.

The table is Table 2 of Riess et al. (2022), from the repository PantheonPlusSH0ES/DataRelease.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from astropy.modeling.models import Planar2D

from astropy_trk import TRKFitter, compare
from astropy_trk.plotting import plot_fit, plot_residuals

LABELS = [r"$\log P - 1$", "[O/H]", "Wesenheit magnitude"]


def read_cepheids(path):
    """Return the arguments of the fit."""
    lines = path.read_text().partition(r"\startdata")[2].splitlines()
    rows = [[cell.strip(" \\") for cell in line.split("&")] for line in lines if "&" in line]
    period, colour, _, magnitude, error, metallicity = np.array([r[4:10] for r in rows], float).T
    hosts = [f"{row[0]} {row[10]}" if row[0] == "LMC" else row[0] for row in rows]
    log_period, wesenheit = np.log10(period) - 1, magnitude - 0.386 * colour
    return {"x": log_period, "y": metallicity, "z": wesenheit, "z_err": error, "groups": hosts}


def fit_hosts(data):
    fitter = TRKFitter(slop="none")
    planes = fitter(Planar2D(), **data, separate=["intercept"])
    print(fitter.result)
    print(f"M101 at 10 days: {planes['M101'](0, 0):.3f}")
    return fitter.result


def distance(result, host, anchor):
    """Print the difference of two distance moduli."""
    a, b, cov = f"intercept[{host}]", f"intercept[{anchor}]", result.covariance
    std = np.sqrt(cov[a, a] + cov[b, b] - 2 * cov[a, b])
    print(f"{host} - {anchor}: {result[a] - result[b]:.3f} +/- {std:.3f} mag")


def compare_slopes(data):
    fitter, results = TRKFitter(slop="none"), {}
    for label, separate in [("one slope", []), ("a slope a host", ["slope_x"])]:
        fitter(Planar2D(), **data, separate=["intercept", *separate])
        results[label] = fitter.result
    table = compare(results)["label", "n_parameters", "delta_aic", "delta_bic"]
    table.round(1)
    print(table)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="the path of the LaTeX table")
    parser.add_argument("-o", "--output", default="cepheids.png", help="the figure's file")
    options = parser.parse_args(arguments)
    try:
        data = read_cepheids(options.table)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {options.table}: {error}")

    result = fit_hosts(data)
    distance(result, "M101", "N4258")
    compare_slopes(data)

    fig, axes = plt.subplot_mosaic("AB;AC", figsize=(11, 5.5), layout="constrained")
    plot_fit(result, axes["A"], labels=LABELS)
    plot_residuals(result, [axes["B"], axes["C"]], labels=LABELS, pulls=True, legend=False)
    fig.savefig(options.output, dpi=150)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
