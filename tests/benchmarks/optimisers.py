"""TRKFitter and MaxLikelihoodFitter."""

import os
from functools import partial
from itertools import product

import astropy.units as u
import numpy as np
from astropy.modeling import custom_model, models
from astropy.modeling.fitting import TRFLSQFitter
from harness import race, seconds, simulate
from hyperfit.linfit import LinFit
from peers import LINE_BOUNDS, hyperfit_line, odr

from astropy_trk import MaxLikelihoodFitter, TRKFitter
from astropy_trk.models import SmoothlyBrokenLinear1D


@custom_model
def saturating(x, height=1.0, rate=1.0, floor=0.0):
    """Written for one parameter vector at a time, as users' models often are."""
    if rate <= 0:
        return floor + 0 * x
    return floor + height * (1 - np.exp(-rate * x))


# The published formula.
Tangent = partial(TRKFitter, method="tangent")
LINE = models.Linear1D(1.7, -0.4)
# Each curve, whose parameters are nudged to make a start.
CURVES = {
    "cubic": models.Polynomial1D(3, c0=1, c1=2, c2=-0.6, c3=0.1),
    "power law": models.PowerLaw1D(1.5, 1, -1.3, fixed={"x_0": True}),
    "Gaussian on a slope": models.Gaussian1D(3, 3, 0.5) + models.Linear1D(0.7, 1),
    "sine": models.Sine1D(2, 0.4, 0.1),
    "no broadcasting": saturating(6, 0.4, 1),
}


def start_for(truth):
    start = truth.copy()
    start.parameters = [
        p if truth.fixed[n] else 1.03 * p for n, p in zip(truth.param_names, truth.parameters)
    ]
    return start


def odr_for(start, data):
    free = np.array([not start.fixed[name] for name in start.param_names])

    def function(x, *beta):
        values = start.parameters.copy()
        values[free] = beta
        return start.evaluate(x, *values[:, None])

    return partial(odr, function, start.parameters[free], data)


def bump_table():
    path = os.path.join(os.environ["ASTROPY_TRK_DATA"], "extinction", "bhc2_data.csv")
    return dict(
        zip(("x", "x_err", "y", "y_err", "point_weights"), np.loadtxt(path, delimiter=",").T)
    )


def bump_model():
    model = SmoothlyBrokenLinear1D(0.3, 4, 5, -2)
    model.width.tied = lambda m: 1 / (m.slope_1 - m.slope_2)
    return model


def bump_odr_seconds(data):
    def curve(x, b1, m1, b2, m2):
        return -np.logaddexp(-b1 - m1 * (x + 0.086661), -b2 - m2 * (x - 1.334268))

    return seconds(partial(odr, curve, [2, 5, 2.5, -2], data))[0]


def hyperfit_seconds(data):
    """Its search is random, so this is a median."""
    return np.median(
        [seconds(lambda: hyperfit_line(data).optimize(LINE_BOUNDS), 1e-3)[0] for _ in range(3)]
    )


def lines():
    for size, target in ((100, 100), (1000, 100), (10_000, 50)):
        data = simulate(LINE, size)
        peer = hyperfit_seconds(data)
        for name, fitter, goal in (
            ("default", TRKFitter(), target / 2),
            ("tangent", Tangent(), target),
            ("default, slop in y", TRKFitter(slop="y"), 10),
            ("integral", TRKFitter(method="integral"), None),
            ("r01", MaxLikelihoodFitter("r01"), 100 if size < 10_000 else None),
            ("d05", MaxLikelihoodFitter("d05"), None),
            ("population", MaxLikelihoodFitter("population"), None),
        ):
            fit = partial(fitter, models.Linear1D(), **data)
            yield race(f"line, {name}", size, fit, "hyperfit optimize", peer, goal)
    # The default checks the formula against the integral only where x is plainly not Gaussian.
    for size in (1000, 10_000):
        for name, slop in (("checked", (0.25, 0.42)), ("overruled", (0.4, 0))):
            data, fitter = simulate(LINE, size, slop=slop, flat=True), TRKFitter()
            fit, peer = partial(fitter, models.Linear1D(), **data), hyperfit_seconds(data)
            yield race(f"line, default, {name}", size, fit, "hyperfit optimize", peer, 10)
    for size in (100, 10_000, 1_000_000):
        data = simulate(LINE, size, slop=(0, 0))
        fit = partial(Tangent(slop="none"), models.Linear1D(), **data)
        peer = partial(odr, lambda x, m, b: m * x + b, [1, 0], data)
        yield race("line, no slop", size, fit, "odrpack", peer, 10 if size > 100 else None)
    fits = [partial(Tangent(), models.Linear1D(), **simulate(LINE, n)) for n in (10**5, 10**6)]
    yield race("line, tangent", 10**6, fits[1], "10 x a tenth of them", 10 * seconds(fits[0])[0])


def curves():
    if "ASTROPY_TRK_DATA" in os.environ:
        data = bump_table()
        fit = partial(Tangent(), bump_model(), **data)
        yield race("broken line, tangent", 770, fit, "25 x odrpack", 25 * bump_odr_seconds(data), 1)
    for name, truth in CURVES.items():
        for size in (100, 3000):
            start, data = start_for(truth), simulate(truth, size)
            peer = seconds(odr_for(start, data))[0]
            yield race(
                f"{name}, tangent",
                size,
                partial(Tangent(), start, **data),
                "25 x odrpack",
                25 * peer,
            )
        for size, target in ((3000, 1), (10**5, 4)):
            start, data = start_for(truth), simulate(truth, size)
            fit = partial(Tangent(slop="none"), start, **data)
            yield race(f"{name}, no slop", size, fit, "odrpack", odr_for(start, data), target)
    truth = CURVES["cubic"]
    fit = partial(MaxLikelihoodFitter("population"), truth, **simulate(truth, 1000))
    yield race(
        "cubic, population",
        1000,
        fit,
        "tangent",
        partial(Tangent(), truth, **simulate(truth, 1000)),
    )
    fits = [partial(Tangent(), truth, **simulate(truth, n)) for n in (10**4, 10**5)]
    yield race("cubic, tangent", 10**5, fits[1], "10 x a tenth of them", 10 * seconds(fits[0])[0])


def default_curves():
    """The default on a curve, which is the integral."""
    if "ASTROPY_TRK_DATA" in os.environ:
        data = bump_table()
        fit = partial(TRKFitter(), bump_model(), **data)
        yield race("broken line, default", 770, fit, "25 x odrpack", 25 * bump_odr_seconds(data), 1)
    for name, truth in CURVES.items():
        for size, flat in ((100, False), (200, True), (3000, False), (3000, True)):
            start, data = start_for(truth), simulate(truth, size, flat=flat)
            ours, formula = (partial(f, start, **data) for f in (TRKFitter(), Tangent()))
            yield race(f"{name}, default{', flat x' * flat}", size, ours, "tangent", formula, 1 / 3)
    truth = CURVES["cubic"]
    for flat in (False, True):
        few, many = (
            partial(TRKFitter(), truth, **simulate(truth, n, flat=flat)) for n in (10**4, 10**5)
        )
        case, linear = f"cubic, default{', flat x' * flat}", 10 * seconds(few)[0]
        # Growth as N is a ratio of 1, less a fifth for the noise of timing.
        yield race(case, 10**5, many, "10 x a tenth of them", linear, 0.8, most_megabytes=500)


def hard_curves():
    """The slowest of five small samples of curves with kinks or curved valleys, by the default."""

    def fits(truth, size, start=None):
        samples = (simulate(truth, size, seed=seed) for seed in range(5))
        return [partial(TRKFitter(), start_for(start or truth), **data) for data in samples]

    cubic = np.median([seconds(fit, 0.2)[0] for fit in fits(CURVES["cubic"], 100)])
    for name, size, *which in (
        ("broken power law", 50, models.BrokenPowerLaw1D(4, 3, -1.2, 0.8)),
        ("Voigt", 100, models.Voigt1D(3, 6, 1, 1)),
        ("Moffat", 100, models.Moffat1D(5, 3, 1, 2)),
        ("Sersic", 100, models.Sersic1D(2, 3, 1.5)),
        ("King", 100, models.KingProjectedAnalytic1D(10, 2, 12)),
        ("trapezoid", 100, models.Trapezoid1D(4, 3, 1.5, 3)),
        ("smoothly broken power law", 100, models.SmoothlyBrokenPowerLaw1D(4, 3, -1.2, 1.5, 0.2)),
        ("broken line, straight data", 100, LINE, SmoothlyBrokenLinear1D(3, 4, 1.5, 1.9)),
    ):
        slowest = max(fits(which[0], size, *which[1:]), key=lambda fit: seconds(fit, 1e-3)[0])
        yield race(name, size, slowest, "10 x a default cubic", 10 * cubic, 1)


def drop_in():
    for (size, target), (name, truth) in product(
        ((100, 0.7), (10_000, 2)), {"line": LINE, **CURVES}.items()
    ):
        start, data = start_for(truth), simulate(truth, size, errors=(0, 0.15), slop=(0, 0))
        arguments = start, data["x"], data["y"]
        ours, theirs = (
            partial(f, *arguments, weights=1 / data["y_err"])
            for f in (TRKFitter(slop="none"), TRFLSQFitter(calc_uncertainties=True))
        )
        yield race(f"{name}, y errors alone", size, ours, "TRFLSQFitter", theirs, target)
    # A model whose own evaluation outweighs all else.
    x, start = np.linspace(0.3, 3, 100) * u.um, models.BlackBody(4500 * u.K)
    y = models.BlackBody(5000 * u.K)(x) * np.random.default_rng(3).normal(1, 0.03, len(x))
    fit = partial(TRKFitter(slop="none"), start, x, y, y_err=0.03 * y)
    yield race("BlackBody, y errors alone", len(x), fit, "one call of the model", partial(start, x))
    fit = partial(TRKFitter(), start, x, y, x_err=0.01 * x, y_err=0.02 * y)
    yield race("BlackBody, default", len(x), fit, "one call of the model", partial(start, x))
    dressed = {
        "line": (LINE, models.Linear1D(1 * u.Jy / u.um, 0 * u.Jy)),
        "Gaussian on a slope": (
            CURVES["Gaussian on a slope"],
            models.Gaussian1D(3090 * u.mJy, 3090 * u.nm, 0.515 * u.um)
            + models.Linear1D(0.721 * u.Jy / u.um, 1.03 * u.Jy),
        ),
    }
    for name, (truth, start) in dressed.items():
        for size in (100, 3000):
            data = simulate(truth, size)
            bare = seconds(partial(Tangent(), start_for(truth), **data))[0]
            data = {key: value * (u.um if key[0] == "x" else u.Jy) for key, value in data.items()}
            target = bare / max(1.3 * bare, bare + 0.003)
            yield race(
                f"{name}, tangent, with units",
                size,
                partial(Tangent(), start, **data),
                "without units",
                bare,
                target,
            )


def awkward():
    """What each feature costs the published formula."""
    for name, truth, size in (
        ("line", LINE, 100),
        ("line", LINE, 10_000),
        ("cubic", CURVES["cubic"], 1000),
    ):
        data, random = simulate(truth, size), np.random.default_rng(1)
        plain, floor = seconds(partial(Tangent(), truth, **data))[0], np.quantile(data["y"], 0.3)
        lopsided = {key: (0.7 * data[key], 1.4 * data[key]) for key in ("x_err", "y_err")}
        features = {
            "correlated": ({}, {"xy_corr": random.uniform(-0.5, 0.5, size)}),
            "asymmetric y": ({}, {"y_err": lopsided["y_err"]}),
            "asymmetric x and y": ({}, lopsided),
            "asymmetric slop": ({"slop": "asymmetric"}, {}),
            "limits": ({}, {"y": np.maximum(data["y"], floor), "y_upper_limit": data["y"] < floor}),
            "tails=4": ({"tails": 4}, {}),
            "fitted tails": ({"tails": "fit"}, {}),
            "slop factors": ({}, {"slop_y_factor": random.uniform(0.7, 1.3, size)}),
        }
        if name == "line":
            features |= {"slop in y": ({"slop": "y"}, {}), "fixed scale": ({"scale": 1.0}, {})}
        for feature, (options, more) in features.items():
            fit = partial(Tangent(**options), truth, **{**data, **more})
            target = 1 / 5 if feature.startswith("asymmetric") else 1 / 3
            yield race(f"{name}, {feature}", size, fit, "the plain fit", plain, target)


def planes():
    if "ASTROPY_TRK_DATA" in os.environ:
        table = np.loadtxt(os.path.join(os.environ["ASTROPY_TRK_DATA"], "hyperfit", "FP6dFGS.txt"))
        points, errors, weights = table[:, :3].T, table[:, 3:6], table[:, 6]
        cov = (
            errors[:, :, None]
            * errors[:, None]
            * np.array([[1, 0, -0.95], [0, 1, 0], [-0.95, 0, 1]])
        )
        bounds = (*[(-10, 10)] * 3, (1e-5, 5))
        peer = seconds(
            lambda: LinFit(points, cov.transpose(1, 2, 0), weights=weights).optimize(bounds)
        )[0]
        for name, fitter, target in (
            ("default", TRKFitter(), 10),
            ("tangent", Tangent(), 100),
            ("r01", MaxLikelihoodFitter("r01"), None),
        ):
            fit = partial(
                fitter,
                models.Planar2D(),
                *points,
                cov=cov,
                point_weights=weights,
            )
            yield race(
                f"fundamental plane, {name}",
                len(table),
                fit,
                "hyperfit optimize",
                peer,
                target,
            )
    random = np.random.default_rng(2)
    x, y = random.uniform(-2, 2, (2, 300))
    points = np.array([x, y, x - y + 0.2 * x * x - 0.1 * y * y]) + random.normal(0, 0.1, (3, 300))
    default, ours, flat = (
        partial(fitter, model, *points, x_err=0.05, y_err=0.05, z_err=0.05)
        for fitter, model in (
            (TRKFitter(), models.Polynomial2D(2)),
            (Tangent(), models.Polynomial2D(2)),
            (Tangent(), models.Planar2D()),
        )
    )
    yield race("quadric surface, default", 300, default, "tangent", ours)
    yield race("quadric surface, tangent", 300, ours, "a plane", flat)
