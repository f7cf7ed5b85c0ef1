"""How time and memory grow with the number of rows. Run it alone to draw the manual's figure."""

import os
import warnings
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from astropy.modeling.models import Linear1D, Logarithmic1D
from harness import Row, peak_megabytes, seconds, simulate
from optimisers import CURVES, LINE, hyperfit_seconds, odr_for, start_for

from astropy_trk import BayesianSampler, Chi2GridFitter, FitResult, TRKFitter

FITTERS = {
    "optimiser": TRKFitter,
    "sampler": partial(BayesianSampler, seed=1, ess=1000, progress=False),
    "grid": partial(Chi2GridFitter, progress=False),
}
MODELS = {"line": Linear1D(1.1, 2.0), "curve": Logarithmic1D(2.0, 0.2)}


def _with(feature, truth, size, x_errors):
    """Return the arguments of a fit that uses a feature."""
    data = simulate(truth, size, (1, 5), (0.05 * x_errors, 0.15), (0.06 * x_errors, 0.15), seed=7)
    data["x_err"] = data["x_err"] if x_errors else None
    labels, floor = np.arange(size) % 5, np.quantile(data["y"], 0.2)
    if feature == "selection":
        data = {key: own if own is None else own[data["y"] > floor] for key, own in data.items()}
    return (
        data
        | {
            "groups": {"groups": labels, "separate": truth.param_names[1]},
            "systematics": {"systematics": {"zero point": {"y": 0.1, "per": labels}}},
            "selection": {"selection": {"y": (floor, None)}},
            "log": {"log": "y"},
        }[feature]
    )


def _growth(case, small, large, size):
    """Growth as N is a ratio of 1, less a fifth for the noise of timing."""
    linear, ours = 10 * seconds(small, 0.2)[0], seconds(large, 0.2)[0]
    memory = peak_megabytes(large) if ours < 3 else None
    return Row(case, size, ours, memory, "10 x a tenth of them", linear, 0.8)


def features():
    for feature, (kind, fitter), (name, truth) in product(
        ("groups", "systematics", "selection", "log"), FITTERS.items(), MODELS.items()
    ):
        # The grid has no integral, and sampling one takes too long to repeat here.
        size, x_errors = (10_000, True) if kind == "optimiser" else (1000, False)
        calls = (
            partial(fitter(), start_for(truth), **_with(feature, truth, own, x_errors))
            for own in (size // 10, size)
        )
        yield _growth(f"{feature}, {name}, {kind}", *calls, size)


def after_the_fit():
    def results(size):
        (fitter := TRKFitter())(start_for(MODELS["curve"]), **simulate(MODELS["curve"], size))
        return fitter.result

    pair = results(1000), results(10_000)
    with TemporaryDirectory() as folder:
        path = Path(folder) / "fit.asdf"
        for name, job in {
            "interval": lambda r: r.interval("amplitude"),
            "predict with x_err": lambda r: r.predict(r.record.data.values[0], x_err=0.1),
            "predict_x": lambda r: r.predict_x(r.record.data.values[1], 0.2),
            "simulate": lambda r: r.simulate(1),
            "write and read": lambda r: (r.write(path, overwrite=True), FitResult.read(path)),
        }.items():
            yield _growth(f"{name}, curve", *(partial(job, own) for own in pair), 10_000)


def draw(path):
    import matplotlib.pyplot as plt

    def time(fitter, truth, **options):
        start = start_for(truth)
        return lambda n: seconds(partial(fitter, start, **simulate(truth, n, **options)))[0]

    def odrpack(n):
        return seconds(odr_for(start_for(LINE), simulate(LINE, n, slop=(0, 0))))[0]

    fig, ax = plt.subplots(figsize=(6.4, 4.2), layout="constrained")
    for label, style, most, timer in (
        ("line, hyperfit", "C0o:", 10**5, lambda n: hyperfit_seconds(simulate(LINE, n))),
        ("line, by the formula", "C0o-", 10**6, time(TRKFitter(method="tangent"), LINE)),
        ("line without slop, odrpack", "C1s:", 10**6, odrpack),
        ("line without slop", "C1s-", 10**6, time(TRKFitter(slop="none"), LINE, slop=(0, 0))),
        ("cubic, by the integral", "C2^-", 10**5, time(TRKFitter(), CURVES["cubic"])),
    ):
        sizes = [size for size in 10 ** np.arange(2, 7) if size <= most]
        ax.loglog(sizes, [*map(timer, sizes)], style, label=label)
    ax.set(xlabel="number of points", ylabel="time of one fit [s]")
    fig.legend(loc="outside upper center", ncols=3, frameon=False, fontsize="small")
    fig.savefig(path, dpi=110)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    draw(Path(__file__).parents[2] / "docs" / "time_against_size.png")
