"""Measure the tables of the page "Choosing a statistic", and print them as reStructuredText.

    python docs/examples/statistic_table.py [slopes] [models]

The data are drawn here from a known truth, and go through the public fitters.
"""

import sys
import warnings
from itertools import product

import numpy as np
from astropy.modeling.models import Linear1D
from astropy.table import Table
from astropy.utils.exceptions import AstropyUserWarning

from astropy_trk import MaxLikelihoodFitter, TRKFitter, compare, fit_many
from astropy_trk.models import SmoothlyBrokenLinear1D

SLOPE, POINTS, TRIALS = 2.0, 100, 400
# The share of the scatter's variance that lies along x.
DIRECTIONS = {"y": 0.0, "both": 0.5, "x": 1.0}
# Typical error bars in x. Those in y are SLOPE times as large.
ERRORS = {"small": 0.1, "large": 0.4}
SCATTER = 0.8

# The number of points, the scatter's direction, the change in slope, and the number of trials.
CHOICES = [
    (100, "y", 0.0, 40),
    (100, "both", 0.0, 40),
    (100, "x", 0.0, 40),
    (500, "y", 0.0, 10),
    (500, "x", 0.0, 10),
    (100, "both", 3.0, 20),
]


def observe(random, true_x, true_y, share, x_err, y_err):
    """Add errors, and scatter that comes to SCATTER along y about a line of slope SLOPE."""
    slop_x, slop_y = SCATTER * np.sqrt(share) / SLOPE, SCATTER * np.sqrt(1 - share)
    return {
        "x": random.normal(true_x, np.hypot(x_err, slop_x)),
        "y": random.normal(true_y, np.hypot(y_err, slop_y)),
        "x_err": x_err,
        "y_err": y_err,
    }


def slope_table(trials=TRIALS):
    """Each statistic's median bias in the slope, and how often one sigma holds the truth."""
    rows = {}
    for (size, error), (direction, share) in product(ERRORS.items(), DIRECTIONS.items()):
        random, sets = np.random.default_rng(1), []
        for _ in range(trials):
            x, bars = random.normal(size=POINTS), error * random.uniform(0.5, 1.5, (2, POINTS))
            sets.append(observe(random, x, SLOPE * x + 1, share, bars[0], SLOPE * bars[1]))
        fitters = {
            "trk": TRKFitter(),
            "trk, told": TRKFitter(slop=direction),
            **{name: MaxLikelihoodFitter(name) for name in ("chi2", "d05", "r01", "population")},
        }
        row = rows[size, direction] = {"errors": size, "scatter": direction}
        for name, fitter in fitters.items():
            fits = fit_many(fitter, Linear1D(), sets)
            miss, std = (np.ma.filled(fits[key], np.nan) for key in ("slope", "slope_std"))
            miss = np.array(miss) - SLOPE
            # A fit that failed counts as a miss.
            row[name] = f"{np.nanmedian(miss) / SLOPE:+.1%}, {np.mean(np.abs(miss) < std):.0%}"
    return Table(list(rows.values()))


def ranked(fitter, data):
    """Compare a line with a broken line."""
    broken = SmoothlyBrokenLinear1D(0, 0, 0.8 * SLOPE, 1.3 * SLOPE, 0.1)
    broken.width.fixed, broken.x_break.bounds = True, (-1.5, 1.5)
    results = {}
    for label, model in {"line": Linear1D(), "broken": broken}.items():
        fitter(model, **data)
        results[label] = fitter.result
    return compare(results)


def model_table(choices=CHOICES):
    """How often BIC picks the true model, of a line and a broken line."""
    rows = []
    for points, direction, bend, trials in choices:
        random, picks = np.random.default_rng(2), []
        for _ in range(trials):
            x = random.uniform(-2, 2, points)
            y = SLOPE * x + bend * np.maximum(x, 0)
            data = observe(random, x, y, DIRECTIONS[direction], 0.1, 0.1 * SLOPE)
            table = ranked(TRKFitter(), data)
            told = table if direction == "both" else ranked(TRKFitter(slop=direction), data)
            # The second opinion is absent if TRK could not be refitted at one scale.
            gaps = table.columns.get("trk_delta_bic"), table["delta_bic"], told["delta_bic"]
            right = [gap is not None and gap.tolist()[bend > 0] == 0 for gap in gaps]
            warned = "prefers another model" in table["note"][0]
            picks.append([*right, not (right[1] or warned)])
        counts = np.sum(picks, axis=0).astype(str).tolist()
        counts[2] = "n/a" if direction == "both" else counts[2]
        rows.append(("broken" if bend else "line", points, direction, trials, *counts))
    names = ("truth", "points", "scatter", "trials", "trk", "population", "trk, told", "unwarned")
    return Table(rows=rows, names=names)


if __name__ == "__main__":
    # Among thousands of fits, some are bound to warn. They count like the rest.
    warnings.simplefilter("ignore", AstropyUserWarning)
    for name in sys.argv[1:] or ("slopes", "models"):
        {"slopes": slope_table, "models": model_table}[name]().write(sys.stdout, format="ascii.rst")
        print()
