"""Simulated data sets with a known truth, on which a fit's errors can be judged."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from astropy.modeling import Model, custom_model
from astropy.modeling import models as m

from astropy_trk.models import SmoothlyBrokenLinear1D

# Each row's error bars lie within this share of the trial's own.
ERROR_SPREAD = 0.4
# Each start is off by this share of its true value. Every trial's axes are of the order of one,
# so a true value of zero is off by the same number.
START_OFFSET = 0.1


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

    @property
    def free(self):
        """The true value of each parameter that is fitted."""
        values = dict(zip(self.truth.param_names, self.truth.parameters))
        return {name: value for name, value in values.items() if name not in self.fixed}

    def start(self, random):
        model = self.truth.copy()
        for name in self.fixed:
            model.fixed[name] = True
        for name, value in self.free.items():
            setattr(model, name, value + random.choice([-1, 1]) * START_OFFSET * (value or 1))
        return model

    def draw(self, random, size):
        """Return the arguments of a fitter's call, with ``size`` rows."""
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

        offsets = offsets + np.c_[list(self.slop)] * random.normal(size=true.shape)
        if self.tails is not None:
            # One factor for all of a row's axes makes its residual a Student's t at any slope.
            offsets = offsets * np.sqrt(self.tails / random.chisquare(self.tails, size))
        data = dict(zip(axes, true + offsets)) | errors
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
}
