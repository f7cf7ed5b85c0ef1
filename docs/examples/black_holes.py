"""Fit black-hole mass against velocity dispersion, with lopsided error bars and upper limits.

With no argument this fits SIMULATED galaxies. Given the published tables, it fits those instead,
and prints each fit beside the published one.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from astropy.modeling.models import Linear1D
from astropy.table import Table

from astropy_trk import MaxLikelihoodFitter
from astropy_trk.plotting import plot_fit

LABELS = [r"$\log_{10}(\sigma\,/\,200\,\mathrm{km\,s^{-1}})$", r"$\log_{10}(M_\bullet/M_\odot)$"]
PIVOT = np.log10(200)


def simulated(size=150, seed=3):
    """Return made-up galaxies about log M = 8.3 + 5 x, with a scatter of 0.4 in log M."""
    random = np.random.default_rng(seed)
    x = random.normal(-0.08, 0.17, size)
    y = 8.3 + 5 * x + random.normal(0, 0.4, size)
    # A symmetric error on a mass is lopsided on its logarithm.
    fraction = random.uniform(0.1, 0.5, size)
    minus, plus = -np.log10(1 - fraction), np.log10(1 + fraction)
    above = random.random(size) < plus / (minus + plus)
    y -= np.abs(random.normal(size=size)) * np.where(above, plus, -minus)
    least = random.normal(7.1, 0.4, size)
    return {
        "x": x + random.normal(0, 0.025, size),
        "y": np.maximum(y, least),
        "x_err": np.full(size, 0.025),
        "y_err": np.array([minus, plus]),
        "y_upper_limit": y < least,
    }


def read_mcconnell(path):
    """Read McConnell & Ma's table, whose columns hold the ends of each interval."""
    lines = [line.split() for line in Path(path).read_text().splitlines()]
    rows = [line for line in lines if len(line) == 20]
    if not rows:
        raise ValueError("it has no rows of 20 columns")
    data = {}
    for axis, first, offset in (("x", 6, PIVOT), ("y", 2, 0)):
        value, low, high = np.log10(np.array([row[first : first + 3] for row in rows], float)).T
        data |= {axis: value - offset, f"{axis}_err": np.array([value - low, high - value])}
    return data


def read_compilation(path):
    """Read the selected rows of van den Bosch's compilation."""
    table = Table.read(path, format="ascii.csv", encoding="utf-8-sig")
    table = table[table["SELECTED"] == 1]
    mass, error = np.array(table["MBH"]), np.array(table["DMBH"])
    # Five limits are listed as a mass of zero, with the limit in the column of errors.
    misplaced = mass == 0
    return {
        "x": np.array(table["SIG"]) - PIVOT,
        "y": np.where(misplaced, error, mass),
        "x_err": np.array(table["DSIG"]),
        "y_err": np.where(misplaced, 0.0, error),
        "y_upper_limit": np.array(table["UPPERLIMIT"]) == 1,
    }


def read_hogg(path):
    _, x, y, y_err, x_err, corr = np.loadtxt(path, delimiter="&", ndmin=2).T
    return {"x": x, "y": y, "x_err": x_err, "y_err": y_err, "xy_corr": corr}


def rows_of(data, rows):
    return {name: column[..., rows] for name, column in data.items()}


def without(data, *names):
    return {name: column for name, column in data.items() if name not in names}


def averaged(data):
    return data | {name: data[name].mean(axis=0) for name in ("x_err", "y_err")}


def fit(label, data, statistic="trk", **options):
    """Print a row for one fit, and return its result."""
    fitter = MaxLikelihoodFitter(statistic, **options)
    fitter(Linear1D(), **data)
    result, cells = fitter.result, []
    for name in ("slope", "intercept"):
        cells.append(f"{name} {result[name]:.2f} +/- {result.std(name):.2f}")
    cells += [f"{name} {result[name]:.3f}" for name in ("slop_x", "slop_y") if name in result]
    if result.scale_limits is not None and "slop_x" in result:
        cells.append("slopes at a, b {:.2f}, {:.2f}".format(*result.extremes["slope"][::2]))
    print(f"  {label:42}{', '.join(cells)}")
    return result


def study_simulated(data):
    print("SIMULATED galaxies. The truth: slope 5, intercept 8.3, scatter 0.4 in y alone")
    result = fit("trk, slop in y", data, slop="y")
    fit("trk", data)
    fit("trk, slop in y, limits dropped", rows_of(data, ~data["y_upper_limit"]), slop="y")
    fit("trk, slop in y, limits as detections", without(data, "y_upper_limit"), slop="y")
    return result


def study_mcconnell(data):
    print("McConnell & Ma (2013). Published, for 72 galaxies: slope 5.64, intercept 8.32")
    result = fit("trk", data)
    fit("trk, averaged bars", averaged(data))
    fit("trk, slop in y", data, slop="y")
    fit("trk, slop in y, averaged bars", averaged(data), slop="y")
    fit("trk, integral", data, method="integral")
    fit("population", data, "population")
    fit("d05", data, "d05")
    return result


def study_compilation(everything):
    print("van den Bosch (2016). Published, for 230 galaxies: slope 5.32 +/- 0.23, scatter 0.49")
    # Fourteen rows have errors of 0.48 to 1.15 dex in sigma, and no other's is above 0.21.
    data = rows_of(everything, everything["x_err"] < 0.4)
    fit(f"population, {len(data['x'])} rows", data, "population")
    fit(f"population, all {len(everything['x'])} rows", everything, "population")
    fit("population, limits dropped", rows_of(data, ~data["y_upper_limit"]), "population")
    fit("population, limits as detections", without(data, "y_upper_limit"), "population")
    result = fit("trk, slop in y", data, slop="y")
    fit("trk", data)
    fit("trk, formula", data, method="tangent")
    fit("trk, tails=4", data, tails=4)
    return result


def study_hogg(data):
    print("Hogg, Bovy & Lang (2010). Published slopes: 2.24 +/- 0.11 (rows 5-20), 1.08 +/- 0.08")
    clean = rows_of(data, slice(4, None))
    fit("chi2, y errors, rows 5-20", without(clean, "x_err", "xy_corr"), "chi2")
    fit("chi2, y errors, all rows", without(data, "x_err", "xy_corr"), "chi2")
    fit("chi2, no correlations, rows 5-20", without(clean, "xy_corr"), "chi2")
    fit("chi2, rows 5-20", clean, "chi2")
    fit("chi2, all rows", data, "chi2")
    return fit("chi2, tails=4, all rows", data, "chi2", tails=4)


# Each table's description, reader and study, and the figure's axis labels.
TABLES = {
    "mcconnell": ("McConnell & Ma (2013)", read_mcconnell, study_mcconnell, LABELS),
    "compilation": ("van den Bosch (2016), updated", read_compilation, study_compilation, LABELS),
    "hogg": ("Hogg, Bovy & Lang (2010), Table 1", read_hogg, study_hogg, ["x", "y"]),
}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    for name, (title, *_) in TABLES.items():
        parser.add_argument(f"--{name}", type=Path, metavar="PATH", help=f"the table of {title}")
    parser.add_argument("-o", "--output", default="black_holes.png", help="the figure's file")
    options = parser.parse_args(arguments)
    panels = []
    for name, (title, read, study, labels) in TABLES.items():
        if (path := getattr(options, name)) is not None:
            try:
                data = read(path)
            except (OSError, ValueError, KeyError) as error:
                parser.error(f"cannot read {path}: {error}")
            panels.append((title, study(data), labels))
    panels = panels or [("Simulated galaxies", study_simulated(simulated()), LABELS)]

    fig, axes = plt.subplots(
        1, len(panels), figsize=(6 * len(panels), 4.8), squeeze=False, layout="constrained"
    )
    for ax, (title, result, labels) in zip(axes[0], panels):
        plot_fit(result, ax, labels=labels).set_title(title)
    fig.savefig(options.output, dpi=120)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
