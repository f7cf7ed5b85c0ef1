"""Measure the tables of the page "Choosing a statistic", and print them as reStructuredText.

    python docs/examples/statistic_table.py [slopes] [shapes] [models]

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

SLOPE, POINTS, TRIALS, SHAPE_TRIALS = 2.0, 100, 200, 60
# The share of the scatter's variance that lies along x.
DIRECTIONS = {"y": 0.0, "both": 0.5, "x": 1.0}
# Typical error bars in x. Those in y are SLOPE times as large.
ERRORS = {"small": 0.1, "large": 0.4}
SCATTER = 0.8

# The number of points, the scatter's direction, the change in slope, and the number of trials.
CHOICES = [
    (100, "y", 0.0, 20),
    (100, "both", 0.0, 20),
    (100, "x", 0.0, 20),
    (500, "y", 0.0, 10),
    (500, "x", 0.0, 10),
    (100, "both", 3.0, 10),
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


def score(fitter, sets):
    """Return the slope's median bias, and how often one sigma holds the truth."""
    fits = fit_many(fitter, Linear1D(), sets)
    miss, std = (np.ma.filled(fits[key], np.nan) for key in ("slope", "slope_std"))
    miss = np.array(miss) - SLOPE
    # A fit that failed counts as a miss.
    return f"{np.nanmedian(miss) / SLOPE:+.1%}, {np.mean(np.abs(miss) < std):.0%}"


def lines(draw_x, error, share, trials):
    """Return data sets about one line."""
    random, sets = np.random.default_rng(1), []
    for _ in range(trials):
        x, bars = draw_x(random), error * random.uniform(0.5, 1.5, (2, POINTS))
        sets.append(observe(random, x, SLOPE * x + 1, share, bars[0], SLOPE * bars[1]))
    return sets


def slope_table(trials=TRIALS):
    """Every statistic, on Gaussian true x."""
    rows = {}
    for (size, error), (direction, share) in product(ERRORS.items(), DIRECTIONS.items()):
        sets = lines(lambda random: random.normal(size=POINTS), error, share, trials)
        fitters = {
            "trk": TRKFitter(),
            "trk, axis given": TRKFitter(slop=direction),
            **{name: MaxLikelihoodFitter(name) for name in ("chi2", "d05", "r01", "population")},
        }
        for name, fitter in fitters.items():
            row = rows.setdefault((size, name), {"errors": size, "fit": name})
            row[f"scatter in {direction}"] = score(fitter, sets)
    return Table(list(rows.values()))


def shape_table(trials=SHAPE_TRIALS):
    """TRK's methods, on uniform true x of unit variance."""
    rows = []
    for (size, error), (direction, share) in product(ERRORS.items(), DIRECTIONS.items()):
        sets = lines(lambda random: 3**0.5 * random.uniform(-1, 1, POINTS), error, share, trials)
        scores = {name: score(TRKFitter(method=name), sets) for name in ("auto", "integral")}
        rows.append({"errors": size, "scatter": direction, **scores})
    return Table(rows)


def best_model(fitter, data):
    """Return the label of whichever ranks first alone, of a line and a broken line, or None."""
    broken = SmoothlyBrokenLinear1D(0, 0, 0.8 * SLOPE, 1.3 * SLOPE, 0.1)
    broken.width.fixed, broken.x_break.bounds = True, (-1.5, 1.5)
    results = {}
    for label, model in {"line": Linear1D(), "broken": broken}.items():
        fitter(model, **data)
        results[label] = fitter.result
    return {(1, 2): "line", (2, 1): "broken"}.get(tuple(compare(results)["rank"].tolist()))


def model_table(choices=CHOICES):
    """How often BIC picks the true model, of a line and a broken line."""
    rows, fitters = [], {"trk": TRKFitter(), "population": MaxLikelihoodFitter("population")}
    for points, direction, bend, trials in choices:
        random, truth = np.random.default_rng(2), "broken" if bend else "line"
        picks = {name: [] for name in fitters}
        for _ in range(trials):
            x = random.uniform(-2, 2, points)
            y = SLOPE * x + bend * np.maximum(x, 0)
            data = observe(random, x, y, DIRECTIONS[direction], 0.1, 0.1 * SLOPE)
            for name, fitter in fitters.items():
                picks[name].append(best_model(fitter, data))
        counts = {
            name: f"{own.count(truth)} of {trials - own.count(None)}" for name, own in picks.items()
        }
        rows.append({"truth": truth, "points": points, "scatter": direction, **counts})
    return Table(rows)


if __name__ == "__main__":
    # Among thousands of fits, some are bound to warn. They count like the rest.
    warnings.simplefilter("ignore", AstropyUserWarning)
    tables = {"slopes": slope_table, "shapes": shape_table, "models": model_table}
    for name in sys.argv[1:] or tables:
        tables[name]().write(sys.stdout, format="ascii.rst")
        print()
