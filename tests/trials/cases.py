"""Simulated data sets with a known truth, on which a fit's errors can be judged."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from astropy.modeling import Model, custom_model
from astropy.modeling import models as m
from scipy.special import expit

from astropy_trk.models import SmoothlyBrokenLinear1D

# Each row's error bars lie within this share of the trial's own.
ERROR_SPREAD = 0.4
# Each start is off by this share of its true value. Every trial's axes are of the order of one,
# so a true value of zero is off by the same number.
START_OFFSET = 0.1
# The rows of each host, which share a distance or an intercept.
HOST_ROWS = 4
# A survey draws this many objects for each row that it keeps.
PARENT = 60


def gaussian(random, size):
    return random.normal(size=size)


def uniform(low, high):
    return lambda random, size: random.uniform(low, high, size)


def log_uniform(random, size):
    return 100 ** random.random(size)


def even_steps(random, size):
    return np.linspace(0, 10, size)


def skewed(random, size):
    return random.gamma(2, 0.7, size) - 1.4


def clumped(random, size):
    return random.normal(random.choice([-1.8, 0, 1.5], size, p=[0.3, 0.2, 0.5]), 0.25)


def correlated_pair(random, size):
    return random.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], size).T


def square(random, size):
    return random.uniform(-2, 2, (2, size))


def varied_bars(random, errors, true):
    return errors * random.uniform(1 - ERROR_SPREAD, 1 + ERROR_SPREAD, true.shape)


def relative_bars(random, errors, true):
    return varied_bars(random, errors, true) * np.abs(true)


def isochron_bars(random, errors, true):
    """Return bars from a sixth of the trial's to all of it, in the same ratio on every row."""
    return errors * random.uniform(1 / 6, 1, true.shape[1])


def hosts(size):
    return np.arange(size) // HOST_ROWS


def clumped_by_host(random, size):
    return random.normal(clumped(random, size)[hosts(size)], 0.3)


def spread_by_host(random, size):
    return random.normal(random.normal(size=size)[hosts(size)], 1)


def zero_point(random, true):
    return {"systematics": {"zero point": {"y": 0.3}}}, np.c_[[0, 0.3]] * random.normal()


def ignored_zero_point(random, true):
    return {}, zero_point(random, true)[1]


def distances(dx, dy):
    def shared(random, true):
        labels = hosts(true.shape[1])
        source = {"x": dx, "y": dy, "per": labels}
        numbers = random.normal(size=len(labels))[labels]
        return {"systematics": {"distance": source}}, np.c_[[dx, dy]] * numbers

    return shared


def red_noise(dx, dy):
    """Rows that are near each other in the table have like errors."""

    def shared(random, true):
        rows = np.arange(true.shape[1])
        matrix = np.exp(-np.abs(rows - rows[:, None]) / 10)
        noise = np.linalg.cholesky(matrix) @ random.normal(size=true.T.shape)
        keywords = {f"{axis}_cov": d**2 * matrix for axis, d in zip("xy", (dx, dy)) if d}
        return keywords, np.c_[[dx, dy]] * noise.T

    return shared


def instrument_slops(size):
    return np.array([0.2, 0.5, 1.0])[np.arange(size) % 3]


def instruments(random, true):
    labels = np.arange(true.shape[1]) % 3
    return {"groups": labels, "separate": ["intercept", "slop_y"]}, np.c_[[0, 2]] * labels


def own_offsets(name):
    def shared(random, true):
        labels = hosts(true.shape[1])
        offsets = random.normal(size=len(labels))[labels] * (labels > 0)
        return {"groups": labels, "separate": [name]}, np.c_[[0, 1]] * offsets

    return shared


def steep_masses(random, size):
    """Return masses above 1 whose number falls as a cluster mass function does."""
    return 10 ** random.gamma(2, 0.15, size)


def sharp_cut(axis, low):
    return lambda random, data: (data[axis] > low, lambda rows: {axis: (low, None)})


def row_cuts(lows):
    def survey(random, data):
        low = lows(random, len(data["y"]))
        return data["y"] > low, lambda rows: {"y": (low[rows], None)}

    return survey


def scattered_about(middle):
    return lambda random, size: random.normal(middle, 0.7, size)


def flux_limits(random, size):
    """Return the least luminosity that is seen at each distance, in a uniformly filled sphere."""
    return 100 * random.random(size) ** (2 / 3)


def soft_cut(middle):
    def chance(x, y):
        return expit((y - middle) / 0.3)

    def survey(random, data):
        return random.random(len(data["y"])) < chance(data["x"], data["y"]), lambda rows: chance

    return survey


@dataclass(frozen=True)
class Trial:
    """A true model, and how its objects are drawn and measured.

    ``errors`` and ``slop`` have a value for each axis. ``correlation`` is the errors' matrix.
    ``lopsided`` is each axis's upper bar over its lower. ``tails`` is the degrees of freedom of
    a Student's t, which the fit is told. Only rows whose measured x is within ``cut`` are kept,
    and a measured y below ``floor`` is reported as an upper limit there.
    """

    truth: Model
    inputs: Callable
    errors: tuple
    slop: tuple
    bars: Callable = varied_bars
    correlation: list | None = None
    lopsided: tuple | None = None
    tails: float | None = None
    cut: tuple | None = None
    floor: float | None = None
    fixed: tuple = ()
    # Returns the keywords of what the rows share, and the offsets that this gives them.
    shared: Callable | None = None
    # The parameters besides the model's that are judged, and those of the model that are not.
    judged: tuple = ()
    unjudged: tuple = ()
    # Each row's factor on the slop, which the fit is not told.
    slop_factor: Callable | None = None
    # What the fit is told of where the slop lies.
    told: str = "auto"
    # Returns which objects are seen, and a function from the kept rows to their selection.
    survey: Callable | None = None
    # Whether the errors and slop are in dex, on both axes.
    is_lognormal: bool = False
    # The keywords that the fit is not given.
    withheld: tuple = ()

    @property
    def free(self):
        """The true value of each parameter that is fitted."""
        values = dict(zip(self.truth.param_names, self.truth.parameters))
        return {name: value for name, value in values.items() if name not in self.fixed}

    @property
    def truths(self):
        """The true value of each parameter that is judged, by its name in the result."""
        return {n: v for n, v in self.free.items() if n not in self.unjudged} | dict(self.judged)

    def start(self, random):
        model = self.truth.copy()
        for name in self.fixed:
            model.fixed[name] = True
        for name, value in self.free.items():
            setattr(model, name, value + random.choice([-1, 1]) * START_OFFSET * (value or 1))
        return model

    def draw(self, random, size):
        """Return the arguments of a fitter's call, with ``size`` rows."""
        data = self._select(random, size) | ({"log": "xy"} if self.is_lognormal else {})
        return {name: value for name, value in data.items() if name not in self.withheld}

    def _select(self, random, size):
        if self.survey is not None:
            data = self._measure(random, PARENT * size)
            is_seen, selection = self.survey(random, data)
            kept = np.flatnonzero(is_seen)[:size]
            return {name: own[kept] for name, own in data.items()} | {"selection": selection(kept)}
        if self.cut is None:
            return self._measure(random, size)
        data = self._measure(random, 10 * size)
        kept = np.flatnonzero((self.cut[0] < data["x"]) & (data["x"] < self.cut[1]))[:size]
        return {name: column[kept] for name, column in data.items()}

    def _measure(self, random, size):
        inputs = np.atleast_2d(self.inputs(random, size))
        true = np.vstack([inputs, self.truth(*inputs)])
        axes, bars = "xyz"[: len(true)], self.bars(random, np.c_[list(self.errors)], true)
        noise = random.normal(size=true.shape)

        if self.correlation is not None:
            offsets = bars * (np.linalg.cholesky(self.correlation) @ noise)
            errors = {"cov": bars.T[:, :, None] * bars.T[:, None] * self.correlation}
        elif self.lopsided is not None:
            root = np.sqrt(np.c_[list(self.lopsided)])
            minus, plus = bars / root, bars * root
            # It is the true value that has the split normal's density about the measured one.
            true_is_above = random.random(true.shape) < plus / (minus + plus)
            offsets = np.abs(noise) * np.where(true_is_above, -plus, minus)
            errors = {f"{axis}_err": pair for axis, pair in zip(axes, zip(minus, plus))}
        else:
            offsets = bars * noise
            errors = {f"{axis}_err": bar for axis, bar in zip(axes, bars) if bar.any()}

        slop = np.c_[list(self.slop)] * (self.slop_factor(size) if self.slop_factor else 1)
        offsets = offsets + slop * random.normal(size=true.shape)
        if self.tails is not None:
            # One factor for all of a row's axes makes its residual a Student's t at any slope.
            offsets = offsets * np.sqrt(self.tails / random.chisquare(self.tails, size))
        keywords, shifts = self.shared(random, true) if self.shared else ({}, 0)
        data = dict(zip(axes, true + offsets + shifts)) | errors | keywords
        if self.is_lognormal:
            for axis, value, bar in zip(axes, true * 10**offsets, bars):
                data |= {axis: value, f"{axis}_err": value * np.log(10) * bar}
        if self.floor is not None:
            data |= {
                "y": np.maximum(data["y"], self.floor),
                "y_upper_limit": data["y"] < self.floor,
            }
        return data


@custom_model
def Saturation(x, top=5.0, half=2.0):
    return top * x / (half + x)


PARABOLA = m.Polynomial1D(2, c0=1, c1=0.5, c2=1)
SINE, PEAK, PLANE = m.Sine1D(2, 0.25, 0.1), m.Gaussian1D(5, 0, 1), m.Planar2D(1.4, -0.8, 3)
SLOP_IN_Y = Trial(PARABOLA, gaussian, (0.15, 0.2), (0, 0.4))
SLOP_IN_BOTH = Trial(PARABOLA, gaussian, (0.1, 0.2), (0.2, 0.3))
LINE = Trial(m.Linear1D(2, 1), gaussian, (0.15, 0.2), (0.15, 0.3))
EXACT_LINE = replace(LINE, errors=(0, 0.2), slop=(0, 0.4), judged=(("slop_y", 0.4),))
INSTRUMENTS = replace(
    LINE,
    slop=(0, 1),
    slop_factor=instrument_slops,
    shared=instruments,
    judged=(("intercept[0]", 1), ("intercept[2]", 5)),
    unjudged=("intercept",),
)
HOSTS = replace(
    LINE,
    inputs=spread_by_host,
    shared=own_offsets("intercept"),
    judged=(("intercept[0]", 1),),
    unjudged=("intercept",),
)
# Each of these surveys loses about half of the objects.
SURVEYED = {
    "line": (Trial(m.Linear1D(1, 1), gaussian, (0.2, 0.3), (0, 0.5)), 1.0),
    "curve": (Trial(m.Polynomial1D(2, c0=1, c1=1, c2=0.2), gaussian, (0.2, 0.3), (0, 0.5)), 1.1),
}
SURVEYS = {
    f"{shape}-{kind}": replace(trial, survey=survey)
    for shape, (trial, middle) in SURVEYED.items()
    for kind, survey in {
        "sharp": sharp_cut("y", middle),
        "rows": row_cuts(scattered_about(middle)),
        "soft": soft_cut(middle),
    }.items()
}
LOGNORMAL = Trial(
    m.PowerLaw1D(1, 1, -2.8),
    steep_masses,
    (0.04, 0.05),
    (0, 0.25),
    fixed=("x_0",),
    is_lognormal=True,
)
FLUX_LIMITED = replace(LOGNORMAL, survey=row_cuts(flux_limits))

TRIALS = {
    "parabola-y": SLOP_IN_Y,
    "parabola-both": SLOP_IN_BOTH,
    "gentle": Trial(m.Polynomial1D(2, c0=0, c1=1, c2=0.1), gaussian, (0.1, 0.1), (0, 0.3)),
    "broken-line": Trial(
        SmoothlyBrokenLinear1D(0, 1, 3, -1, 0.2), uniform(-2, 2), (0.1, 0.15), (0.15, 0.3)
    ),
    "saturation": Trial(Saturation(), uniform(0.5, 15), (0.15, 0.1), (0, 0.25)),
    "decay": Trial(m.Exponential1D(10, -2), uniform(0, 8), (0.15, 0.15), (0, 0.25)),
    "sine": Trial(SINE, uniform(0, 12), (0.1, 0.15), (0, 0.3)),
    "sine-no-slop": Trial(SINE, uniform(0, 12), (0.25, 0.15), (0, 0)),
    "peak": Trial(PEAK, uniform(-4, 4), (0.2, 0.2), (0, 0.3)),
    "peak-precise-x": Trial(PEAK, uniform(-4, 4), (0.01, 0.2), (0, 0.5)),
    "power-law": Trial(
        m.PowerLaw1D(2, 1, -1.5), log_uniform, (0.08, 0.1), (0, 0), relative_bars, fixed=("x_0",)
    ),
    "sersic": Trial(m.Sersic1D(1, 5, 2), uniform(1, 15), (0.08, 0.08), (0, 0.15)),
    "cut-sample": replace(SLOP_IN_BOTH, cut=(-0.5, 1.5)),
    "trend": Trial(m.Linear1D(0.1, 0), even_steps, (0.01, 0.2), (0, 0.46)),
    "isochron": Trial(
        m.Linear1D(2, 0), gaussian, (0.3, 0.6), (0, 0), isochron_bars, [[1, 0.99], [0.99, 1]]
    ),
    # Other curves.
    "lorentzian": Trial(m.Lorentz1D(5, 0, 2), uniform(-5, 5), (0.15, 0.15), (0, 0.25)),
    "logarithm": Trial(m.Logarithmic1D(2, 1.5), uniform(1, 10), (0.15, 0.1), (0.1, 0.2)),
    "broken-power-law": Trial(
        m.BrokenPowerLaw1D(5, 3, -1, 1.5), uniform(1, 8), (0.1, 0.15), (0, 0.25)
    ),
    "cubic": Trial(
        m.Polynomial1D(3, c0=1, c1=-1, c2=0.3, c3=0.5), uniform(-2, 2), (0.1, 0.2), (0.1, 0.3)
    ),
    # Other populations and kinds of error.
    "skewed-x": replace(SLOP_IN_Y, inputs=skewed),
    "clumped-x": replace(SLOP_IN_BOTH, inputs=clumped),
    "slop-in-x": replace(SLOP_IN_BOTH, slop=(0.25, 0)),
    "slop-in-precise-x": replace(SLOP_IN_BOTH, errors=(0.005, 0.2)),
    "upper-limits": replace(SLOP_IN_Y, floor=1.2),
    "lopsided": replace(SLOP_IN_Y, lopsided=(0.5, 3)),
    "heavy-tails": replace(SLOP_IN_BOTH, tails=4),
    "uniform-line": Trial(m.Linear1D(1, 1), uniform(-2, 2), (0.1, 0.2), (0, 0.8)),
    "uniform-line-mild": Trial(m.Linear1D(1, 1), uniform(-2, 2), (0.1, 0.2), (0, 0.5)),
    "uniform-line-x": Trial(m.Linear1D(1, 1), uniform(-2, 2), (0.1, 0.2), (0.6, 0)),
    "uniform-line-both": Trial(m.Linear1D(1, 1), uniform(-2, 2), (0.1, 0.2), (0.45, 0.45)),
    "line-limits": Trial(m.Linear1D(1, 1), gaussian, (0.2, 0.3), (0.3, 0.3), floor=0.5),
    # Two inputs.
    "plane-correlated": Trial(
        PLANE,
        correlated_pair,
        (0.2, 0.15, 0.2),
        (0, 0, 0.3),
        correlation=[[1, 0.3, -0.6], [0.3, 1, 0.2], [-0.6, 0.2, 1]],
    ),
    "plane-exact-input": Trial(PLANE, correlated_pair, (0.3, 0, 0.2), (0, 0, 0.3)),
    "surface": Trial(
        m.Polynomial2D(2, c0_0=1, c1_0=1, c0_1=-1, c2_0=0.6, c1_1=0.3, c0_2=-0.4),
        square,
        (0.12, 0.12, 0.15),
        (0, 0, 0.3),
    ),
    # Errors that rows share.
    "zero-point": replace(LINE, shared=zero_point),
    "zero-point-ignored": replace(LINE, shared=ignored_zero_point),
    "distances": replace(LINE, inputs=clumped_by_host, shared=distances(0.2, 0.8)),
    "distances-curve": replace(SLOP_IN_Y, inputs=clumped_by_host, shared=distances(0.1, 0.4)),
    "distances-limits": replace(EXACT_LINE, shared=distances(0, 0.5), floor=0),
    "distances-tails": replace(EXACT_LINE, shared=distances(0, 0.5), tails=4),
    "dense": replace(LINE, shared=red_noise(0, 0.4)),
    "dense-x": replace(LINE, shared=red_noise(0.2, 0.4)),
    "dense-told": replace(LINE, slop=(0, 0.4), shared=red_noise(0.2, 0.4), told="y"),
    "dense-curve": replace(SLOP_IN_Y, shared=red_noise(0, 0.4)),
    # Groups.
    "instruments": INSTRUMENTS,
    "instruments-told": replace(INSTRUMENTS, told="y"),
    "instruments-exact": replace(
        INSTRUMENTS,
        errors=(0, 0.2),
        judged=(*INSTRUMENTS.judged, ("slop_y[0]", 0.2), ("slop_y[2]", 1)),
    ),
    "hosts": HOSTS,
    "hosts-y": replace(HOSTS, slop=(0, 0.4)),
    "hosts-told": replace(HOSTS, slop=(0, 0.4), told="y"),
    "hosts-exact": replace(
        HOSTS, errors=(0, 0.2), slop=(0, 0.4), judged=(*HOSTS.judged, ("slop_y", 0.4))
    ),
    "hosts-curve": replace(
        SLOP_IN_Y,
        inputs=spread_by_host,
        shared=own_offsets("c0"),
        judged=(("c0[0]", 1),),
        unjudged=("c0",),
    ),
    # Selection and logarithms.
    **SURVEYS,
    **{f"{name}-told": replace(t, told="y") for name, t in SURVEYS.items()},
    **{f"{name}-ignored": replace(t, withheld=("selection",)) for name, t in SURVEYS.items()},
    "line-sharp-even": replace(SURVEYS["line-sharp"], slop=(0.35, 0.35)),
    "line-sharp-uniform": replace(SURVEYS["line-sharp"], inputs=uniform(-1.7, 1.7), told="y"),
    "curve-sharp-uniform": replace(SURVEYS["curve-sharp"], inputs=uniform(-1.7, 1.7)),
    "line-cut-x": replace(SURVEYS["line-sharp"], survey=sharp_cut("x", 0), told="y"),
    "curve-cut-x": replace(SURVEYS["curve-sharp"], survey=sharp_cut("x", 0)),
    "plane-sharp": Trial(
        PLANE, correlated_pair, (0.2, 0.15, 0.2), (0, 0, 0.4), survey=sharp_cut("z", 3), told="z"
    ),
    "lognormal": LOGNORMAL,
    "lognormal-told": replace(LOGNORMAL, told="y"),
    "lognormal-ignored": replace(LOGNORMAL, withheld=("log",)),
    "flux-limit": FLUX_LIMITED,
    "flux-limit-told": replace(FLUX_LIMITED, told="y"),
    "flux-limit-ignored": replace(FLUX_LIMITED, withheld=("selection",)),
}
