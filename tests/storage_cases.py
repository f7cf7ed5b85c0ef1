"""Fits of every kind, and all that a result says, to compare before and after a file."""

import pickle
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from astropy import units as u
from astropy.convolution import convolve_models
from astropy.modeling import custom_model, fix_inputs
from astropy.modeling import models as m
from astropy.table import Table
from matplotlib import pyplot as plt
from scipy import special, stats

import astropy_trk as trk
from astropy_trk import FitResult, FitWarning, TRKFitter, plotting
from astropy_trk.models import AngleLine1D, SmoothlyBrokenLinear1D

N = 40
_random = np.random.default_rng(1)
_true = _random.normal(5, 1.3, N)
X, Y = _true + _random.normal(0, 0.2, N), 2 * _true + 1 + _random.normal(0, 0.7, N)
W, V = _random.normal(size=(2, N))
ROW, BOTH, EXACT = np.arange(N), {"x_err": 0.2, "y_err": 0.3}, {"y_err": 0.3}
Sampler = partial(trk.BayesianSampler, seed=1, ess=100, progress=False)
Grid = partial(trk.Chi2GridFitter, {"slope": (0, 4, 21), "intercept": (-5, 6, 21)}, progress=False)


@custom_model
def power(x, a=1.0, b=1.0):
    return a * x**b


@custom_model
def solid(x1, x2, x3, a=1.0, b=0.0, c=0.0):
    return a * x1 + b * x2 + c * x3


def prior(named):
    return -0.5 * ((named["slope"] - 1.5) / 0.1) ** 2


def chance(x, y):
    return special.ndtr(y - 5)


def tied(factor=0.5):
    return m.Linear1D(tied={"intercept": lambda model: factor * model.slope})


def with_prior(distribution):
    model = m.Linear1D()
    model.slope.prior = distribution
    return model


def case(fitter=TRKFitter, model=m.Linear1D, data=(X, Y), code=(), **keywords):
    """Return the makers, the data, the keywords, and what ``read`` must be given."""
    return fitter, model, data, keywords, code


_beam, _hour = u.def_unit("my_beam"), u.def_unit("h", 0.7 * u.km)
_histogram = stats.rv_histogram(([1, 3, 1], [0, 1, 2, 3]))
_doubling = [(u.s, u.m, lambda s: 2 * s, lambda metres: metres / 2)]
_gaussian = partial(m.Gaussian1D, 15, 9, 4)
_bell = partial(m.Gaussian1D, 15 * u.Jy, 9 * u.um, 4 * u.um)
_labels = np.array(["a[1]", "é α", "b]", "<i>_%"])[ROW % 4]
_shared = {"zero": {"y": 0.2}, "host": {"x": 0.05, "y": 0.1, "per": ROW // 8}}

CASES = {
    "line": case(**BOTH),
    "no errors": case(),
    "no slop": case(x_err=0.2, y_err=1.5),
    "masked": case(data=(X * u.km, np.ma.masked_where(ROW == 3, Y)), x_err=200 * u.m, y_err=0.3),
    "magnitudes": case(data=(X * u.dex(u.Msun), Y * u.ABmag), **BOTH),
    "scaled dex": case(data=(X * u.dex(u.Unit(1.23456789e10 * u.Msun)), Y * u.mag), **EXACT),
    "own units": case(data=(X * _hour, Y * u.Unit(1.23456789e-17 * u.Jy / _beam)), **EXACT),
    "imperial": case(data=(X * u.imperial.mi, Y * u.percent), **EXACT),
    "unknown unit": case(data=(X, Table([Y], units=["odd_%"]).columns[0]), **EXACT),
    "lopsided": case(y_err=(0.2 + 0 * Y, 0.4 + 0 * Y), y_upper_limit=ROW < 4),
    "asymmetric": case(partial(TRKFitter, slop="asymmetric"), **EXACT),
    "tails": case(partial(TRKFitter, tails="fit"), slop_y_factor=1 + ROW / N, **EXACT),
    "correlated": case(xy_corr=0.4, point_weights=1 + ROW % 2, **BOTH),
    "weights": case(partial(TRKFitter, slop={"y": 0.5}), weights=3 + 0 * Y),
    "population": case(partial(trk.MaxLikelihoodFitter, "population"), **BOTH),
    "spectral": case(model=_bell, data=(300 / X * u.THz, Y * u.Jy), equivalencies=u.spectral()),
    "own equivalency": case(
        model=partial(m.Gaussian1D, 15, 18 * u.m, 8 * u.m),
        data=(X * u.s, Y),
        equivalencies=_doubling,
        code={"equivalencies": _doubling},
    ),
    "text groups": case(groups=_labels, separate=["intercept"], **EXACT),
    "byte groups": case(groups=np.array([b"a", b"bc"])[ROW % 2], separate=["slop_y"], **EXACT),
    "40 groups": case(
        data=(np.r_[X, X + W], np.r_[Y, Y + 2 * W + V]),
        groups=np.r_[ROW, ROW],
        separate="intercept",
        **EXACT,
    ),
    "systematics": case(systematics=_shared, **BOTH),
    "y_cov": case(y_cov=0.1 * 0.6 ** np.abs(ROW - ROW[:, None]), **EXACT),
    "window": case(selection={"y": (2, None)}, **EXACT),
    "selection": case(selection=chance, code={"selection": chance}, **EXACT),
    "log": case(model=partial(m.PowerLaw1D, fixed={"x_0": True}), log="xy", **BOTH),
    "scipy priors": case(partial(TRKFitter, priors={"slope": stats.norm(1.5, 0.1)}), **EXACT),
    "joint prior": case(partial(TRKFitter, priors=prior), code={"priors": prior}, **BOTH),
    "Parameter.prior": case(model=lambda: with_prior(stats.norm(1.5, 0.1)), **EXACT),
    "own Parameter.prior": case(
        model=lambda: with_prior(_histogram), code={"model": with_prior(_histogram)}, **EXACT
    ),
    "bound": case(model=partial(m.Linear1D, bounds={"slope": (0, 1.8)}), **EXACT),
    "tie": case(model=tied, code={"model": tied()}, **EXACT),
    "fix_inputs": case(
        model=lambda: fix_inputs(m.Planar2D(fixed={"slope_y": True}), {"y": 1.0}), **EXACT
    ),
    "domain": case(model=partial(m.Chebyshev1D, 2), **EXACT),
    "2 inputs": case(model=m.Planar2D, data=(X, W, Y), x_err=0.2, y_err=0.1, z_err=0.3),
    "2 domains": case(model=partial(m.Legendre2D, 1, 1), data=(X, W, Y), z_err=0.3),
    "3 inputs": case(model=solid, data=((X, W, V), Y), code={"model": solid()}, **EXACT),
    "convolved": case(
        model=(
            _blurred := lambda: convolve_models(
                _gaussian(), m.Const1D(1, fixed={"amplitude": True})
            )
        ),
        data=(np.linspace(0, 20, N + 1), 9 + np.r_[0, W]),
        code={"model": _blurred()},
        **EXACT,
    ),
    "compound": case(model=lambda: _gaussian() + m.Const1D(0, fixed={"amplitude": True}), **EXACT),
    "ours": case(model=AngleLine1D, **BOTH),
    "ours with units": case(
        model=partial(SmoothlyBrokenLinear1D, 5, 11, 2, 2, fixed={"width": True, "x_break": True}),
        data=(X * u.s, Y * u.m),
        **EXACT,
    ),
    "custom": case(model=power, code={"model": power()}, **EXACT),
    "custom groups": case(
        model=power, groups=ROW % 2 == 0, separate="a", code={"model": power()}, **EXACT
    ),
    "not converged": case(model=_gaussian, maxiter=1, **BOTH),
    "sampler": case(partial(Sampler, seed=2**70), data=(X * u.s, Y * u.m), **BOTH),
    "sampled groups": case(Sampler, groups=ROW % 2, separate="intercept", **EXACT),
    "sampled prior": case(partial(Sampler, priors=prior), code={"priors": prior}, **EXACT),
    "grid": case(Grid, y_err=0.8),
    "coarse grid": case(partial(Grid, refine=False), y_err=0.8),
}


def fitted(name):
    make, model, data, keywords, _ = CASES[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        (fitter := make())(model(), *data, **keywords)
    return fitter.result


def plain(value):
    """Return nested lists of text and float arrays."""
    if isinstance(value, Table):
        return [[name, plain(own)] for name, own in value.columns.items()]
    if isinstance(value, list | tuple):
        return [*map(plain, value)]
    if value is None or value is np.ma.masked or np.asarray(value).dtype.kind not in "fib":
        return str(value)
    mask = getattr(value, "mask", False)
    numbers = np.where(mask, np.nan, np.asarray(getattr(value, "unmasked", value), float))
    return [repr(getattr(value, "unit", None)), numbers]


def assert_same(found, expected, where, rtol):
    if isinstance(expected, list):
        assert isinstance(found, list) and len(found) == len(expected), (where, found, expected)
        for place, pair in enumerate(zip(found, expected)):
            assert_same(*pair, f"{where}[{place}]", rtol)
    elif isinstance(expected, str):
        assert found == expected, where
    else:
        np.testing.assert_allclose(found, expected, rtol, rtol, err_msg=where)


def _drawn(result):
    if len(result.record.data.names) > 2:
        plotting.plot_residuals(result)
    else:
        plotting.plot_fit(result)
    axes = plt.gcf().axes
    found = [line.get_xydata() for own in axes for line in own.lines]
    found += [path.vertices for own in axes for c in own.collections for path in c.get_paths()[:1]]
    plt.close("all")
    return found


def _attempts(calls):
    """A result that refuses something must refuse it in the same words."""
    found = {}
    for name, call in calls.items():
        try:
            found[name] = plain(call())
        except ValueError as error:
            found[name] = str(error)
    return found


def stored(result):
    """Return what must work without any code."""
    names = "parameters summary points extremes systematics scale p_value pivot chi2 warnings"
    names += " samples" * hasattr(result, "samples") + " posterior" * hasattr(result, "zoom")
    calls = {name: partial(getattr, result, name) for name in names.split()}
    first = result.record.names[0]
    calls |= {"text": result.__repr__, "html": result._repr_html_, "latex": result.to_latex}
    calls |= {"draws": lambda: result.distribution(first).distribution}
    return _attempts(calls | {"figure": partial(_drawn, result)})


def computed(result, studies):
    """Return what needs the model or the likelihood."""
    data = result.record.data
    part = result.group(data.groups.names[-1]) if data.groups else result
    inputs = data.as_given.values[:-1, :2]
    calls = {
        "model": lambda: [repr(part.model), part.model.stds.stds, str(part.model.bounds)],
        "predict": lambda: part.predict(*inputs),
        "measured": lambda: part.predict(
            *inputs, x_err=[0.2] * len(inputs) if len(inputs) > 1 else 0.2
        ),
        "simulate": lambda: result.simulate(1),
        "interval": lambda: result.interval(result.record.names[0]),
    }
    if studies:
        calls["predict_x"] = lambda: part.predict_x(11, 0.3)
        calls["bootstrap"] = lambda: trk.bootstrap(result, 3, seed=1, progress=False)
        calls["calibrate"] = lambda: trk.calibrate(result, 3, seed=1, progress=False)
        calls["compare"] = lambda: trk.compare({"a": result, "b": result})
    return _attempts(calls)


def reopen(folder, studied):
    """Read each file, as a new process does, and keep what its results say."""
    warnings.simplefilter("error", FitWarning)
    warnings.filterwarnings("ignore", "(?!.*saved this fit)")
    for path in Path(folder).glob("*.asdf"):
        try:
            bare = FitResult.read(path)
            whole = FitResult.read(path, **dict(CASES[path.stem][-1]))
            whole = pickle.loads(pickle.dumps(whole))
            found = stored(bare) | computed(whole, path.stem in studied)
            if path.stem == "selection":
                # Without the function, its boundary is drawn from a table of it.
                assert_same(found["figure"], drawn := plain(_drawn(whole)), "boundary", 1e-3)
                found["figure"] = drawn
        except Exception as error:
            found = repr(error)
        path.with_suffix(".pickle").write_bytes(pickle.dumps(found))
