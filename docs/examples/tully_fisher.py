"""Fit the baryonic Tully-Fisher relation, print the result and save its figure.

With no argument this fits the ten galaxies that ship with the package. Given the table of
Lelli, McGaugh & Schombert (2016, ApJ 816, L14), it fits all 118. Pass its rows alone, or use --skip
to pass over the journal's header.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from astropy.modeling.fitting import NonFiniteValueError
from astropy.modeling.models import Linear1D
from astropy.table import QTable

from astropy_trk import TRKFitter
from astropy_trk.datasets import tully_fisher
from astropy_trk.plotting import plot_fit, plot_residuals

LABELS = [r"$\log_{10}(V\,/\,\mathrm{km\,s^{-1}})$", r"$\log_{10}(M\,/\,M_\odot)$"]
# The columns of SPARC's BTFR_Lelli2016a.mrt.
COLUMNS = "name distance distance_err method log_m log_m_err log_v log_v_err gas density radius"


def read_galaxies(path, skip=0):
    """Return the rows of the published table, after ``skip`` lines of header, or the ten."""
    if path is None:
        return tully_fisher()
    return QTable.read(
        path,
        format="ascii.no_header",
        guess=False,
        names=COLUMNS.split(),
        data_start=skip,
        delimiter=r"\s",
        encoding="utf-8-sig",
        converters={"log_*": float},
    )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, help="the full table of 118 galaxies")
    parser.add_argument("--skip", type=int, default=0, help="header lines, apart from blank ones")
    parser.add_argument("-o", "--output", default="tully_fisher.png", help="the figure's file")
    options = parser.parse_args(arguments)
    fitter = TRKFitter()
    try:
        t = read_galaxies(options.table, options.skip)
        fitter(Linear1D(), t["log_v"], t["log_m"], x_err=t["log_v_err"], y_err=t["log_m_err"])
    except (OSError, ValueError, NonFiniteValueError) as error:
        parser.exit(2, f"cannot read {options.table}: {' '.join(str(error).split())}\n")
    print(fitter.result)

    fig, (top, bottom) = plt.subplots(
        2, sharex=True, height_ratios=[3, 1], figsize=(6.4, 5.6), layout="constrained"
    )
    plot_fit(fitter.result, top, labels=LABELS)
    plot_residuals(fitter.result, bottom, labels=LABELS)
    top.set(xlabel="", title=f"Baryonic Tully-Fisher relation of {len(t)} galaxies")
    fig.savefig(options.output, dpi=150)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
