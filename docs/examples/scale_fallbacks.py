"""Count how often TRK's optimum scales are missing, on simulated planes of 3 and 5 axes."""

import argparse
import warnings

import numpy as np
from astropy.modeling import custom_model
from astropy.modeling.models import Planar2D
from astropy.utils.exceptions import AstropyUserWarning

from astropy_trk import TRKFitter

POINTS, SLOP = 200, 0.1
# Each axis's error bar, as a multiple of its slop.
ERRORS = {"tiny": 0.01, "equal": 1.0, "dominant": 3.0}
LAYOUTS = ("independent", "correlated", "exchangeable")


@custom_model
def Hyperplane(x0, x1, x2, x3, a0=1.0, a1=1.0, a2=1.0, a3=1.0, height=0.0):
    return a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3 + height


def true_points(layout, n_axes, random):
    """Return (n_axes, POINTS) values that lie exactly on a plane."""
    values = random.normal(size=(n_axes, POINTS))
    if layout == "exchangeable":
        return values - values.mean(axis=0)
    inputs = values[:-1]
    if layout == "correlated":
        inputs = np.sqrt(0.3) * inputs + np.sqrt(0.7) * values[-1]
    slopes = random.uniform(0.5, 2, n_axes - 1) * random.choice([-1, 1], n_axes - 1)
    return np.vstack([inputs, slopes @ inputs])


def falls_back(layout, n_axes, error, random):
    true, fitter = true_points(layout, n_axes, random), TRKFitter()
    *inputs, output = random.normal(true, np.hypot(SLOP, error))
    cov = error**2 * np.eye(n_axes)
    if n_axes == 3:
        fitter(Planar2D(), *inputs, output, cov=cov)
    else:
        fitter(Hyperplane(), tuple(inputs), output, cov=cov)
    return "from each axis's total scatter" in " ".join(str(fitter.result).split())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=50, help="data sets in each cell")
    trials = parser.parse_args().trials
    print(f"Fallbacks in {trials} trials")
    print(f"axes  {'layout':12}" + "".join(f"{name:>10}" for name in ERRORS))
    with warnings.catch_warnings(action="ignore", category=AstropyUserWarning):
        for n_axes in (3, 5):
            for layout in LAYOUTS:
                counts = [
                    sum(
                        falls_back(layout, n_axes, ratio * SLOP, np.random.default_rng(seed))
                        for seed in range(trials)
                    )
                    for ratio in ERRORS.values()
                ]
                print(f"{n_axes:4}  {layout:12}" + "".join(f"{count:10}" for count in counts))


if __name__ == "__main__":
    main()
