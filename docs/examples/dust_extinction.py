"""Sample two relations between the parameters of ultraviolet dust extinction curves.

It fits a line to c1 against c2, and a smoothly broken line to the bump height BH against c2.
Each is fitted by TRK's published formula and by its exact integral, and then sampled.
With no arguments the data are simulated. The real tables are c1c2_data.csv and bhc2_data.csv
from https://github.com/nickk124/TRK, whose terms allow non-commercial use only. Trotter (2011)
compiled them from Valencic, Clayton & Gordon (2004) and Gordon et al. (2003).
"""

import argparse
from pathlib import Path

import numpy as np
from astropy.modeling.models import Linear1D

from astropy_trk import BayesianSampler, TRKFitter
from astropy_trk.models import SmoothlyBrokenLinear1D
from astropy_trk.plotting import plot_corner, plot_fit


def simulate(truth, slop, n=150, seed=1):
    """Return the arguments of a fit, for points scattered in both axes about a curve."""
    rng = np.random.default_rng(seed)
    c2 = rng.uniform(-0.2, 2.0, n)
    x_err, y_err = rng.uniform(0.02, 0.08, n), rng.uniform(0.1, 0.3, n)
    x = rng.normal(c2, np.hypot(x_err, slop[0]))
    y = rng.normal(truth(c2), np.hypot(y_err, slop[1]))
    return {"x": x, "y": y, "x_err": x_err, "y_err": y_err}


def read_table(path):
    """Return the arguments of a fit, with the compilers' own weights."""
    x, x_err, y, y_err, weights = np.loadtxt(path, delimiter=",", ndmin=2).T
    return {"x": x, "y": y, "x_err": x_err, "y_err": y_err, "point_weights": weights}


def broken_line():
    """Return a rough start, with the bend as wide as a smooth minimum of two lines makes it."""
    model = SmoothlyBrokenLinear1D(x_break=0.4, y_break=4, slope_1=5, slope_2=-2)
    model.width.tied = lambda m: 1 / (m.slope_1 - m.slope_2)
    return model


def by_both_methods(model, data):
    """Return the formula's fit and the integral's, and print them side by side."""
    results = {}
    for method in ("tangent", "integral"):
        fitter = TRKFitter(method=method)
        fitter(model, **data)
        results[method] = fitter.result
    print(f"{'':12}{'tangent':>18}{'integral':>18}")
    for name in results["tangent"].parameters["name"]:
        # A slop at zero has a masked standard deviation.
        pairs = [(fit[name], np.ma.filled(fit.std(name), np.nan)) for fit in results.values()]
        cells = (f"{value:.3f} +/- {std:.3f}".removesuffix(" +/- nan") for value, std in pairs)
        print(f"{name:12}" + "".join(f"{cell:>18}" for cell in cells))
    return results


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("c1c2", nargs="?", type=Path, help="the path of c1c2_data.csv")
    parser.add_argument("bhc2", nargs="?", type=Path, help="the path of bhc2_data.csv")
    parser.add_argument("-o", "--output", type=Path, default=".", help="the figures' folder")
    parser.add_argument("--ess", type=int, default=1000, help="the effective samples to draw")
    parser.add_argument(
        "--method", choices=["auto", "tangent", "integral"], default="auto", help="the sampler's"
    )
    options = parser.parse_args(arguments)
    if options.c1c2 and not options.bhc2:
        parser.error("give both tables, or neither")
    if options.c1c2:
        try:
            line, bump = read_table(options.c1c2), read_table(options.bhc2)
        except (OSError, ValueError) as error:
            parser.error(f"cannot read the tables: {error}")
    else:
        line = simulate(Linear1D(-3.2, 2.3), slop=(0.06, 0.17))
        bump = simulate(SmoothlyBrokenLinear1D(0.4, 4.6, 6, -2, 1 / 8), slop=(0.08, 0.25))
    source = "Measured sight lines" if options.c1c2 else "Simulated data"

    options.output.mkdir(parents=True, exist_ok=True)
    for name, label, model, data in (
        ("c1", "$c_1$", Linear1D(), line),
        ("bh", "BH", broken_line(), bump),
    ):
        print(f"{source}, {name} against c2")
        methods = plot_fit(by_both_methods(model, data), labels=["$c_2$", label])
        methods.set_title(source)
        sampler = BayesianSampler(method=options.method, ess=options.ess, seed=1)
        sampler(model, **data)
        print(sampler.result)
        ax = plot_fit(sampler.result, labels=["$c_2$", label])
        ax.set_title(source)
        corner = plot_corner(sampler.result)
        corner.text(0.95, 0.95, source, ha="right", va="top", fontsize="large")
        for kind, figure in (("methods", methods.figure), ("fit", ax.figure), ("corner", corner)):
            figure.savefig(path := options.output / f"extinction_{name}_{kind}.png", dpi=150)
            print(f"Saved {path}")


if __name__ == "__main__":
    main()
