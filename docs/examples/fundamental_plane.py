"""Fit the fundamental plane of early-type galaxies, and save its edge-on view and residuals.

With no argument this fits simulated galaxies. Given FP6dFGS.txt from the hyperfit package, it
fits the 8,803 galaxies of the 6dF Galaxy Survey (Magoulas et al. 2012; Campbell et al. 2014).
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from astropy.modeling.models import Planar2D

from astropy_trk import MaxLikelihoodFitter, TRKFitter
from astropy_trk.plotting import plot_fit, plot_residuals

LABELS = [r"$\log I_e$", r"$\log \sigma$", r"$\log R_e$"]
# One light profile gives both brightness and radius. The value is the one that hyperfit uses.
CORRELATION = np.array([[1, 0, -0.95], [0, 1, 0], [-0.95, 0, 1]])


def simulate(n=1000, seed=1):
    """Return galaxies about log R = -0.85 log I + 1.4 log sigma - 0.2, with slop on each axis."""
    rng = np.random.default_rng(seed)
    log_i, log_sigma = rng.normal(3.2, 0.25, n), rng.normal(2.25, 0.15, n)
    on_plane = np.column_stack([log_i, log_sigma, -0.85 * log_i + 1.4 * log_sigma - 0.2])
    errors = rng.uniform(0.7, 1.3, (n, 3)) * [0.06, 0.02, 0.04]
    noise = errors * (rng.normal(size=(n, 3)) @ np.linalg.cholesky(CORRELATION).T)
    return on_plane + rng.normal(0, [0.04, 0.025, 0.035], (n, 3)) + noise, errors, None


def read_galaxies(path):
    """Return the values, their errors, and the weights that undo the survey's selection."""
    table = np.loadtxt(path, usecols=range(7), ndmin=2)
    return table[:, :3], table[:, 3:6], table[:, 6]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, help="the path of FP6dFGS.txt")
    parser.add_argument("-o", "--output", default="fundamental_plane.png", help="the figure's file")
    options = parser.parse_args(arguments)
    try:
        values, errors, weights = read_galaxies(options.table) if options.table else simulate()
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {options.table}: {error}")
    title = f"{len(values):,} {'6dFGS' if options.table else 'simulated'} galaxies"
    cov = errors[:, :, None] * CORRELATION * errors[:, None, :]

    print(f"{title}: x is log I, y is log sigma and z is log R.")
    fitters = [TRKFitter(), TRKFitter(method="tangent"), MaxLikelihoodFitter("r01")]
    for fitter in fitters:
        fitter(Planar2D(), *values.T, cov=cov, point_weights=weights)
        print(f"\n{fitter.result}")

    result = fitters[0].result
    fig, axes = plt.subplot_mosaic("AB;AC", figsize=(10, 5), layout="constrained")
    plot_fit(result, axes["A"], labels=LABELS)
    plot_residuals(result, [axes["B"], axes["C"]], labels=LABELS)
    fig.suptitle(f"Fundamental plane of {title}")
    fig.savefig(options.output, dpi=150)
    print(f"\nSaved {options.output}")


if __name__ == "__main__":
    main()
