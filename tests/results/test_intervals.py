"""Profile intervals against MINOS, on likelihoods that are written here, and what rests on them."""

import numpy as np
import pytest
from astropy import units as u
from astropy.modeling import models
from iminuit import Minuit
from scipy import optimize

from astropy_trk import BayesianSampler, Chi2GridFitter, MaxLikelihoodFitter, TRKFitter
from astropy_trk.fitting.intervals import slop_limit

pytestmark = pytest.mark.filterwarnings("ignore::astropy_trk.FitWarning")

RANDOM = np.random.default_rng(5)
X, NOISE, ERRORS = RANDOM.normal(3, 1, 24), RANDOM.normal(size=24), RANDOM.uniform(0.2, 0.4, 24)
Y, GROUP = 2 * X + 1 + 0.6 * NOISE, np.arange(24) % 2


def fit(model, y=Y, x=X, fitter=None, **keywords):
    fitter = fitter or TRKFitter()
    fitter(model, x, y, **{"y_err": ERRORS} | keywords)
    return fitter.result


def deviance(residuals, slop=0.0):
    variance = ERRORS**2 + slop**2
    return np.sum(residuals**2 / variance + np.log(variance))


def check(result, function, names, limits=(), sigmas=(1, 2), more=()):
    """Each end must be MINOS's, to a hundredth of the interval's width."""
    # MINOS cannot leave a slop of zero, where the likelihood is level, so it gets the variance.
    powers = np.array([1 + ("slop_" in name) for name in names] + [1] * len(more))
    start = np.array([*(result[name] for name in names), *more]) ** powers
    for sigma in sigmas:
        minuit = Minuit(lambda values: function(*values ** (1 / powers)), start)
        minuit.errordef, minuit.tol, minuit.strategy = sigma**2, 1e-3, 2
        for place, name in enumerate(names):
            minuit.limits[place] = dict(limits).get(name, (0, None) if "slop_" in name else None)
        minuit.migrad().minos(*minuit.parameters[: len(names)])
        for place, name in enumerate(names):
            error = minuit.merrors[place]
            ends = minuit.values[place] + np.array([error.lower, error.upper])
            ends = np.sqrt(ends.clip(0)) if powers[place] == 2 else ends
            assert result.interval(name, sigma) == pytest.approx(ends, abs=np.ptp(ends) / 100), name


@pytest.mark.parametrize("y", [Y, 2 * X + 0.2 * NOISE], ids=["slop", "no slop"])
def test_a_line(y):
    result = fit(models.Linear1D(), y)
    check(result, lambda a, b, s: deviance(y - a * X - b, s), ["slope", "intercept", "slop_y"])


@pytest.mark.parametrize("top", [1.8, 2.1])
def test_a_bound(top):
    result = fit(models.Linear1D(bounds={"slope": (0, top)}))
    names = ["slope", "intercept", "slop_y"]
    check(result, lambda a, b, s: deviance(Y - a * X - b, s), names, {"slope": (0, top)})


def test_a_curve():
    y = 3 * np.exp(-0.5 * (X - 3) ** 2) + 0.5 * NOISE
    check(
        fit(models.Gaussian1D(3, 3, 1), y),
        lambda a, m, w, s: deviance(y - a * np.exp(-0.5 * ((X - m) / w) ** 2), s),
        ["amplitude", "mean", "stddev", "slop_y"],
    )


def test_a_tied_parameter():
    result = fit(models.Linear1D(2, 1, tied={"intercept": lambda m: m.slope**2 / 4}))
    check(result, lambda a, s: deviance(Y - a * X - a**2 / 4, s), ["slope", "slop_y"])
    assert result.interval("intercept") == pytest.approx(np.square(result.interval("slope")) / 4)


def test_groups():
    check(
        fit(models.Linear1D(), groups=GROUP, separate=["intercept", "slop_y"]),
        lambda a, b, c, s, t: deviance(Y - a * X - np.where(GROUP, c, b), np.where(GROUP, t, s)),
        ["slope", "intercept[0]", "intercept[1]", "slop_y[0]", "slop_y[1]"],
    )


def test_a_power_law_in_logarithms():
    model, y_err = models.PowerLaw1D(fixed={"x_0": True}), ERRORS * np.log(10) * 10**Y
    check(
        fit(model, 10**Y, 10**X, y_err=y_err, log="xy"),
        lambda a, b, s: deviance(Y + b * X - np.log10(a), s),
        ["amplitude", "alpha", "slop_y"],
        {"amplitude": (1e-3, None)},
    )


@pytest.mark.parametrize("y", [Y, 0.7 * X + NOISE], ids=["tight", "loose"])
def test_errors_in_x(y):
    def kelly(a, b, s, mean, width):
        variance = width**2 + 0.25
        gain = width**2 / variance
        own = deviance(y - b - a * (mean + gain * (X - mean)), np.sqrt(s**2 + 0.25 * gain * a**2))
        return own + np.sum((X - mean) ** 2 / variance + np.log(variance))

    fitter = MaxLikelihoodFitter("population", n_gaussians=1)
    result = fit(models.Linear1D(), y, fitter=fitter, x_err=0.5)
    check(result, kelly, ["slope", "intercept", "slop_y"], more=[3, 1])


def test_a_slope_that_may_be_vertical_is_open_ended():
    y, fitter = 0.3 * X + NOISE, MaxLikelihoodFitter("chi2")
    result = fit(models.Linear1D(), y, fitter=fitter, x_err=1.0, y_err=1.0)

    def chi2(slope):
        return 24 * np.var(y - slope * X) / (1 + slope**2)

    least = chi2(result["slope"])
    sigma = np.sqrt(24 * min(X.var(), y.var()) - least) * 0.9
    ends = result.interval("slope", sigma)
    assert [chi2(end) - least for end in ends] == pytest.approx([sigma**2] * 2, rel=0.01)
    assert result.interval("slope", 1.02 * np.sqrt(24 * X.var() - least))[1] == np.inf


def test_a_decay_that_may_be_endless_is_open_ended():
    y = 3 * np.exp(-X / 40) + ERRORS * NOISE
    result = fit(models.Exponential1D(3, -40), y, fitter=TRKFitter(slop="none"))

    def profile(tau):
        return optimize.minimize_scalar(lambda a: deviance(y - a * np.exp(X / tau))).fun

    low, high = result.interval("tau", 3)
    near, far = (high, low) if result["tau"] < 0 else (low, high)
    assert np.isinf(far)
    assert profile(near) - profile(result["tau"]) == pytest.approx(9, rel=0.01)


def test_without_error_bars_it_is_the_textbook_interval_with_units():
    result = fit(models.Linear1D(), Y * u.m, X * u.s, TRKFitter(slop="none"), y_err=None)
    (slope, _), covariance = np.polyfit(X, Y, 1, cov=True)
    expected = slope + np.array([-1, 1]) * covariance[0, 0] ** 0.5
    assert u.allclose(result.interval("slope"), expected * u.m / u.s, rtol=1e-4)


@pytest.mark.parametrize(
    "fitter",
    [
        TRKFitter(slop="none"),
        BayesianSampler(slop="none", seed=1, progress=False),
        Chi2GridFitter({"slope": (0, 4, 30), "intercept": (-3, 5, 30)}, progress=False),
    ],
    ids=["optimum", "sampler", "grid"],
)
def test_distributions_keep_their_correlation(fitter):
    result = fit(models.Linear1D(), fitter=fitter)
    height = result.distribution("intercept") + 3 * result.distribution("slope")
    best, covariance = np.polyfit(X - 3, Y, 1, w=1 / ERRORS, cov="unscaled")
    assert height.pdf_std() == pytest.approx(covariance[1, 1] ** 0.5, rel=0.04)
    assert height.pdf_mean() == pytest.approx(best[1], abs=0.05 * height.pdf_std())


def test_the_total_scatter_adds_the_slops_along_y():
    result = fit(models.Linear1D(), x_err=0.1)
    assert result.total_scatter == pytest.approx(
        np.hypot(result["slope"] * result["slop_x"], result["slop_y"])
    )
    assert "total scatter" in str(result)


def test_the_sampler_draws_the_total_scatter_beside_its_parameters(tmp_path):
    sampler = BayesianSampler(seed=1, ess=300, progress=False)
    result = fit(models.Linear1D(), Y * u.m, fitter=sampler, x_err=0.1, y_err=ERRORS * u.m)
    samples = result.samples
    total = np.hypot(samples["slope"] * samples["slop_x"], samples["slop_y"])
    assert u.allclose(result.distribution("total_scatter").distribution, total)
    low, high = result.interval("total_scatter")
    assert np.mean((low <= total) & (total <= high)) == pytest.approx(0.683, abs=0.005)
    assert f"{np.median(total).value:.2f}" in str(result).split("total scatter")[1].split()[0]
    result.write(tmp_path / "fit.asdf")
    reopened = type(result).read(tmp_path / "fit.asdf")
    assert u.allclose(reopened.interval("total_scatter"), (low, high))


def test_undetected_slop_is_quoted_as_the_profile_limit():
    y = 2 * X + 0.2 * NOISE

    def profile(slop):
        weights = (ERRORS**2 + slop**2) ** -0.5
        return deviance(y - np.polyval(np.polyfit(X, y, 1, w=weights), X), slop)

    rise = (1.645 + (2 + 2 / 3) / np.sqrt(2 * 24)) ** 2
    limit = optimize.brentq(lambda slop: profile(slop) - profile(0) - rise, 0, 1)
    result = fit(models.Linear1D(), y)
    found = slop_limit(result.fit, "slop_y", 0.95)
    assert found == pytest.approx(limit, rel=0.005)
    assert f"< {found:.2g} (95%)" in str(result)
