"""Fit the matter density to the binned Pantheon supernovae, with their dense covariance.

The files are those of Scolnic et al. (2018), from the repository dscolnic/Pantheon.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from astropy.modeling import custom_model

from astropy_trk import TRKFitter
from astropy_trk.plotting import plot_fit, plot_residuals

LABELS = ["redshift", "magnitude"]


def read_supernovae(table, covariance):
    """Return the arguments of the fit."""
    z, magnitude, error = np.loadtxt(table, usecols=(1, 4, 5)).T
    matrix = np.loadtxt(covariance)[1:].reshape(len(z), len(z))
    return {"x": z, "y": magnitude, "y_err": error, "y_cov": matrix}


def hubble_diagram(z, omega_m=0.3, offset=24.0):
    """The distance modulus of flat Lambda-CDM, plus a constant."""
    integral = sum(
        weight * z / 2 / np.sqrt(omega_m * (1 + z * (node + 1) / 2) ** 3 + 1 - omega_m)
        for node, weight in zip(*np.polynomial.legendre.leggauss(16))
    )
    return offset + 5 * np.log10((1 + z) * integral)


def fit_supernovae(data, slop="none"):
    fitter = TRKFitter(slop=slop)
    fitter(custom_model(hubble_diagram)(), **data)
    return fitter.result


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="the path of lcparam_DS17f.txt")
    parser.add_argument("covariance", type=Path, help="the path of sys_DS17f.txt")
    parser.add_argument("-o", "--output", default="pantheon.png", help="the figure's file")
    options = parser.parse_args(arguments)
    try:
        data = read_supernovae(options.table, options.covariance)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {options.table} and {options.covariance}: {error}")

    best = fit_supernovae(data)
    print(best)
    results = {
        "with the matrix": best,
        "with its diagonal": fit_supernovae(data | {"y_cov": np.diag(data["y_cov"].diagonal())}),
        "without it": fit_supernovae(data | {"y_cov": None}),
        "with it, and slop": fit_supernovae(data, slop="y"),
    }
    for label, result in results.items():
        print(f"{label:18} omega_m {result['omega_m']:.3f} +/- {result.std('omega_m'):.3f}")

    fig, (top, bottom) = plt.subplots(2, sharex=True, layout="constrained")
    top.set_xscale("log")
    plot_fit(best, top, labels=LABELS).label_outer()
    plot_residuals(best, bottom, labels=LABELS)
    fig.savefig(options.output, dpi=150)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
