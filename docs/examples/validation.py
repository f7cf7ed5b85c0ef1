"""Print this package's values beside published ones. docs/validation.rst lists the files."""

import argparse
from pathlib import Path

import numpy as np
from astropy.modeling import custom_model
from astropy.modeling.models import Linear1D
from astropy.table import Table

from astropy_trk import MaxLikelihoodFitter, TRKFitter


def fit(fitter, model, x, y, **errors):
    fitter(model, x, y, **errors)
    return fitter.result


def extinction_table(path):
    x, x_err, y, y_err, weights = np.loadtxt(path, delimiter=",").T
    return {"x": x, "y": y, "x_err": x_err, "y_err": y_err, "point_weights": weights}


def scales(result, *published):
    return zip(("a", "b", "s0"), (*result.scale_limits, result.scale), published)


def extinction_line(folder):
    """c1 against c2, trk: Konz (2020), Table 6.1"""
    result = fit(TRKFitter(), Linear1D(), **extinction_table(folder / "extinction/c1c2_data.csv"))
    yield from scales(result, "0.15332", "0.44043", "0.28230")
    for name, published in {"slope": "-3.1519", "slop_x": "0.05948", "slop_y": "0.1711"}.items():
        yield name, result[name], published


@custom_model
def BrokenLine(x, b1=2.0, m1=5.0, b2=2.5, m2=-2.0):
    return -np.logaddexp(-b1 - m1 * (x + 0.086661), -b2 - m2 * (x - 1.334268))


def extinction_bump(folder):
    """Bump height against c2, broken line, method='tangent': Konz (2020), Table 6.2"""
    data = extinction_table(folder / "extinction/bhc2_data.csv")
    result = fit(TRKFitter(method="tangent"), BrokenLine(), **data)
    yield from scales(result, "0.11816", "0.94043", "0.28117")


def tully_fisher(folder):
    """Tully-Fisher, 118 galaxies: Lelli, McGaugh & Schombert (2016)"""
    y, y_err, x, x_err = np.loadtxt(folder / "TullyFisherData.txt", usecols=(4, 5, 6, 7)).T
    for statistic in ("trk", "population"):
        result = fit(MaxLikelihoodFitter(statistic), Linear1D(), x, y, x_err=x_err, y_err=y_err)
        yield f"slope, {statistic}", result["slope"], "3.71 +/- 0.08"
        yield f"intercept, {statistic}", result["intercept"], "2.27 +/- 0.18"


def clusters(folder):
    """Planck clusters: a separate fit of Bartlett & Desmond's (2023) model"""
    table = Table.read(folder / "planck_clusters.txt", format="ascii.tab", fill_values=("-", "0"))
    table = table[np.isin(np.ma.filled(table["Flag"], 0), (1, 2)) & (table["Beyond_PSZ2"] == 0)]
    data = {}
    for axis, name in (("x", "Mdyn1p5"), ("y", "MSZ")):
        data[axis] = np.log(table[name] / 0.6)
        data[f"{axis}_err"] = table[f"err_{name}"] / table[name]
    for name, fitter in {
        "slope, one Gaussian": MaxLikelihoodFitter("population", n_gaussians=1),
        "slope, population": MaxLikelihoodFitter("population"),
        "slope, trk": TRKFitter(),
    }.items():
        yield name, fit(fitter, Linear1D(), **data)["slope"], "0.695 +/- 0.057"


def teaching_line(folder):
    """Points 5 to 20, errors in y alone: Hogg, Bovy & Lang (2010)"""
    x, y, y_err = np.loadtxt(folder / "hogg2010_table1.dat", delimiter="&", usecols=(1, 2, 3))[4:].T
    result = fit(TRKFitter(slop="none"), Linear1D(), x, y, y_err=y_err)
    for name, value, std in (("slope", "2.24", "0.11"), ("intercept", "34", "18")):
        yield name, result[name], value
        yield f"{name}, std", result.std(name), std


@custom_model
def Saturation(x, b1=500.0, b2=1e-4):
    return b1 * (1 - np.exp(-b2 * x))


def adsorption(folder):
    """Misra1a, no error bars: NIST's certified values"""
    y, x = np.loadtxt(folder / "nist/Misra1a.dat", skiprows=60).T
    result = fit(TRKFitter(slop="none"), Saturation(), x, y)
    yield "b1", result["b1"], "238.942"
    yield "b2", result["b2"], "0.000550156"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of published catalogues")
    folder = parser.parse_args().folder
    print(f"{'':24}{'ours':>12}  published")
    for case in (
        extinction_line,
        extinction_bump,
        tully_fisher,
        clusters,
        teaching_line,
        adsorption,
    ):
        print(case.__doc__)
        try:
            for name, ours, published in case(folder):
                print(f"  {name:22}{ours:12.6g}  {published}")
        except OSError as error:
            parser.error(f"cannot read a catalogue: {error}")


if __name__ == "__main__":
    main()
