"""Fit the two planets of HD 164922, with an offset and a jitter for each instrument.

The velocities are those of Fulton et al. (2016), from California-Planet-Search/radvel.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from astropy.modeling import custom_model
from astropy.modeling.models import Const1D
from astropy.table import Table

from astropy_trk import TRKFitter, compare
from astropy_trk.plotting import plot_fit, plot_residuals

LABELS = ["BJD", "velocity [m/s]"]


def read_velocities(path):
    """Return the arguments of the fit, with one row for each night and instrument."""
    table = Table.read(str(path), format="ascii.basic")["time", "mnvel", "errvel", "tel"]
    table["night"], table["n"] = table["time"].astype(int), 1
    sums = table.group_by(["tel", "night"]).groups.aggregate(np.sum)
    time, velocity, error = (sums[name] / sums["n"] for name in ("time", "mnvel", "errvel"))
    return {"x": time, "y": velocity, "y_err": error / np.sqrt(sums["n"]), "groups": sums["tel"]}


def orbit(t, period=1.0, conjunction=0.0, k=1.0, c=0.0, s=0.0):
    """A Keplerian velocity, where c and s are sqrt(e) times the cosine and the sine of omega."""
    e, omega = np.minimum(c**2 + s**2, 0.99), np.arctan2(s, c)
    ratio = np.sqrt((1 - e) / (1 + e))
    first = 2 * np.arctan(ratio * np.tan(np.pi / 4 - omega / 2))
    mean = 2 * np.pi * (t - conjunction) / period + first - e * np.sin(first)
    anomaly = mean + e * np.sin(mean)
    for _ in range(12):
        anomaly = anomaly - (anomaly - e * np.sin(anomaly) - mean) / (1 - e * np.cos(anomaly))
    true = 2 * np.arctan(np.tan(anomaly / 2) / ratio)
    return k * (np.cos(true + omega) + e * np.cos(omega))


def fit_planets(data):
    Orbit = custom_model(orbit)
    model = Orbit(1201, 2456779, 7.2, -0.2, 0.2) + Orbit(75.765, 2456277.6, 2.2, 0, 0.4)
    model += Const1D(0)
    fitter, results = TRKFitter(), {}
    for label, separate in [("a jitter each", ["slop_y"]), ("one jitter", [])]:
        fitter(model, **data, separate=["amplitude_2", *separate])
        results[label] = fitter.result
    return results


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="the path of the table of velocities")
    parser.add_argument("-o", "--output", default="radial_velocities.png", help="the figure's file")
    options = parser.parse_args(arguments)
    try:
        data = read_velocities(options.table)
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"cannot read {options.table}: {error}")

    results = fit_planets(data)
    best = results["a jitter each"]
    print(best)
    for label, result in results.items():
        values = (f"{n} {result[n]:.2f} +/- {result.std(n):.2f}" for n in ("k_0", "k_1"))
        print(f"{label}: {', '.join(values)}")
        rows = result.points.group_by("group").groups
        spreads = (f"{own['group'][0]} {np.sqrt(np.mean(own['pull'] ** 2)):.2f}" for own in rows)
        print(f"  rms pull: {', '.join(spreads)}")
    print(f"The one jitter is {results['one jitter']['slop_y']:.2f} m/s.")
    table = compare(results)["label", "n_parameters", "delta_aic", "delta_bic"]
    table.round(1)
    print(table)

    fig, (top, bottom) = plt.subplots(2, sharex=True, figsize=(11, 6), layout="constrained")
    plot_fit(best, top, labels=LABELS, envelopes=()).label_outer()
    plot_residuals(best, bottom, labels=LABELS, legend=False)
    fig.savefig(options.output, dpi=150)
    print(f"Saved {options.output}")


if __name__ == "__main__":
    main()
