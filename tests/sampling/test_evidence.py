"""The sampler's evidence, against closed forms and sums over grids that are written here."""

import numpy as np
import pytest
from astropy import units as u
from astropy.modeling import custom_model, models
from scipy import special, stats

from astropy_trk import BayesianSampler, Chi2GridFitter, TRKFitter, compare

RANDOM = np.random.default_rng(3)
X = RANDOM.normal(0, 1, 30)
Y = 2 * X + 1 + RANDOM.normal(0, 0.5, 30)
LINE = np.array([X, X**0])
PRIORS = {"slope": stats.norm(0, 3), "intercept": stats.norm(0, 3)}
WITH_SLOP = PRIORS | {"slop_y": stats.uniform(0, 2)}
SLOPS = (np.arange(100) + 0.5) / 50


def sample(model, priors, x=X, y=Y, *, seed=1, options=None, **keywords):
    options = options or ({} if "slop_y" in priors else {"slop": "none"})
    sampler = BayesianSampler(priors=priors, seed=seed, ess=300, progress=False, **options)
    sampler(model, x, y, **{"y_err": 0.4} | keywords)
    return sampler.result


def linear(design, noise, y=Y):
    """The evidence of a linear model whose coefficients have the prior norm(0, 3)."""
    noise = noise if np.ndim(noise) == 2 else noise * np.eye(len(y))
    return stats.multivariate_normal(cov=noise + 9 * design.T @ design).logpdf(y)


def log_mean(logs):
    return special.logsumexp(logs) - np.log(np.size(logs))


def cells(low, high, count=300):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def check(result, expected):
    assert result.log_evidence_std < 0.02
    assert result.log_evidence == pytest.approx(expected, abs=0.05)


def test_the_error_matches_the_spread_about_the_closed_form():
    expected = log_mean([linear(LINE, 0.16 + slop**2) for slop in SLOPS])
    results = [sample(models.Linear1D(), WITH_SLOP, seed=seed) for seed in range(10)]
    pulls = np.array([(r.log_evidence - expected) / r.log_evidence_std for r in results])
    check(results[0], expected)
    assert abs(pulls.mean()) < 3 / np.sqrt(10)
    assert 0.35 < pulls.std() < 1.65


def test_ten_parameters():
    x, priors = np.linspace(-1, 1, 30), {f"c{n}": stats.norm(0, 3) for n in range(10)}
    check(sample(models.Polynomial1D(9), priors, x), linear(x ** np.arange(10)[:, None], 0.16))


def test_two_modes():
    model = custom_model(lambda x, a=1.0: a**2 * x + 1)()
    roots = stats.norm(0.5, 2).ppf(cells(0, 1, 20_000))[:, None]
    expected = log_mean(stats.norm.logpdf(Y, roots**2 * X + 1, 0.4).sum(axis=1))
    check(sample(model, {"a": stats.norm(0.5, 2)}), expected)


@pytest.mark.parametrize("prior", [None, stats.norm(1, 1)])
def test_bounds_are_a_prior_and_truncate_one(prior):
    model = models.Linear1D(1, 0, bounds={"slope": (0, 2), "intercept": (-1, 3)})
    slopes = cells(0, 2) if prior is None else stats.truncnorm(-1, 1, 1, 1).ppf(cells(0, 1))
    curves = slopes[:, None, None] * X + cells(-1, 3)[:, None]
    expected = log_mean(stats.norm.logpdf(Y, curves, 0.4).sum(axis=2))
    check(sample(model, {} if prior is None else {"slope": prior}), expected)


def test_it_matches_the_grid():
    grid = Chi2GridFitter(
        {"slope": (0, 4, 40), "intercept": (-1, 3, 40), "slop_y": (0, 2, 40)}, progress=False
    )
    grid(models.Linear1D(), X, Y, y_err=0.4)
    model = models.Linear1D(1, 0, bounds={"slope": (0, 4), "intercept": (-1, 3)})
    check(sample(model, {"slop_y": stats.uniform(0, 2)}), grid.result.log_evidence)


@pytest.mark.parametrize("has_prior", [False, True])
def test_an_amplitude_that_is_fitted_by_its_logarithm(has_prior):
    model = models.PowerLaw1D(10, 1, -2, fixed={"x_0": True}, bounds={"amplitude": (1, 100)})
    priors = {"alpha": stats.uniform(-3, 2)} | (
        {"amplitude": stats.uniform(1, 99)} if has_prior else {}
    )
    heights = np.log10(cells(1, 100, 600)) if has_prior else cells(0, 2)
    curves = cells(1, 3)[:, None, None] * X + heights[:, None]
    result = sample(model, priors, 10**X, 10**Y, y_err=0.4 * np.log(10) * 10**Y, log="xy")
    check(result, log_mean(stats.norm.logpdf(Y, curves, 0.4).sum(axis=2)))


def test_groups_with_their_own_intercepts_and_slops():
    group = np.arange(30) % 2
    design, slops = np.array([X, group, 1 - group]), cells(0, 2, 25)
    logs = [linear(design, 0.16 + np.where(group, a, b) ** 2) for a in slops for b in slops]
    result = sample(models.Linear1D(), WITH_SLOP, groups=group, separate=["intercept", "slop_y"])
    check(result, log_mean(logs))


def test_it_is_a_density_in_the_unit_of_the_data():
    priors = {name: stats.norm(0, 3000) for name in PRIORS}
    result = sample(models.Linear1D(), priors, X * u.s, 1000 * Y * u.m, y_err=0.4 * u.km)
    check(result, linear(LINE, 0.16) - 30 * np.log(1000))


@pytest.mark.parametrize("has_slop", [False, True])
@pytest.mark.parametrize("is_matrix", [False, True])
def test_shared_errors(is_matrix, has_slop):
    shift = 0.5 * np.cos(X)
    matrix = np.outer(shift, shift)
    shared = {"y_cov": matrix} if is_matrix else {"systematics": {"zero": {"y": shift}}}
    logs = [linear(LINE, matrix + (0.16 + slop**2) * np.eye(30)) for slop in SLOPS * has_slop]
    check(sample(models.Linear1D(), WITH_SLOP if has_slop else PRIORS, **shared), log_mean(logs))


def test_the_integral_with_errors_in_x():
    options = {"method": "integral", "slop": "y", "n_gaussians": 1}
    result = sample(models.Linear1D(), WITH_SLOP, options=options, x_err=0.2)
    parameters = result.fit.solution.likelihood.parameters
    names = ["slope", "intercept", "slop_y", "population_mean_1", "population_width_1"]
    ends = np.where(parameters.mask("population"), [parameters.lower, parameters.upper], 1.0)
    box = np.ptp(parameters.values(ends, names[3:]), axis=1)
    # Importance sampling of Kelly's likelihood, from a distribution that the sampler never saw.
    wide = stats.multivariate_t(
        [2, 1, 0.3, X.mean(), X.std()], np.diag([0.12, 0.15, 0.25, 0.25, 0.2]) ** 2, df=5, seed=1
    )
    draws = wide.rvs(200_000)
    slope, intercept, slop, mean, width = draws.T[:, :, None]
    variance = width**2 + 0.04
    gain = width**2 / variance
    height = intercept + slope * (mean + gain * (X - mean))
    logs = stats.norm.logpdf(Y, height, np.sqrt(0.16 + slop**2 + 0.04 * gain * slope**2))
    logs = (logs + stats.norm.logpdf(X, mean, np.sqrt(variance))).sum(axis=1)
    logs += sum(WITH_SLOP[name].logpdf(own) for name, own in zip(names[:3], draws.T))
    logs = np.where(draws[:, 4] > 0, logs, -np.inf) - wide.logpdf(draws)
    check(result, log_mean(logs) - np.log(box).sum())


@pytest.mark.parametrize(
    "priors",
    [PRIORS, {"slope": stats.norm(), "slop_y": stats.uniform()}, lambda p: -(p["slope"] ** 2)],
)
def test_an_improper_prior_has_none(priors):
    sampler = BayesianSampler(priors=priors, seed=1, ess=200, progress=False)
    sampler(models.Linear1D(), X, Y, y_err=0.4)
    assert sampler.result.log_evidence is sampler.result.log_evidence_std is None


def test_compare_ranks_by_bayes_factors_within_the_same_data():
    priors = {f"c{n}": stats.norm(0, 3) for n in range(3)}
    results = {
        "parabola": sample(models.Polynomial1D(2), priors),
        "line": sample(models.Linear1D(), PRIORS),
        "other data": sample(models.Linear1D(), PRIORS, y=Y + 1),
    }
    table = compare(results)
    expected = linear(X ** np.arange(3)[:, None], 0.16) - linear(LINE, 0.16)
    assert table["log_bayes_factor"][1] == pytest.approx(-expected, abs=0.05)
    assert table["rank"].tolist() == [1, 2, None]
    assert table["bayes_factor"].tolist()[::2] == [1, None]
    assert "No Bayes factor: the others differ in data" in table["note"][2]


def test_a_rival_without_evidence_leaves_the_ranks_to_bic():
    model, fitter = models.Linear1D(bounds={"slope": (0, 4), "intercept": (-1, 3)}), TRKFitter()
    fitter(models.Polynomial1D(2), X, Y, y_err=0.4)
    wide, narrow = (sample(model, {"slop_y": stats.uniform(0, top)}) for top in (4, 2))
    table = compare({"wide": wide, "narrow": narrow, "optimum": fitter.result})
    assert table["bayes_factor"][0] == pytest.approx(0.5, rel=0.05)
    assert "evidence" not in table["ranked_by"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ([{"n_gaussians": n, "method": "integral"} for n in (1, 2)], "population"),
        ([{"method": "tangent"}] * 2, "scale"),
        ([{"method": "tangent"}, {"method": "integral", "n_gaussians": 1}], "method"),
    ],
)
def test_unlike_evidences_get_no_bayes_factor(options, reason):
    clumps = 8 * (np.arange(30) % 2)
    x, y = X + clumps, Y + 2 * clumps
    results = {
        number: sample(models.Linear1D(), WITH_SLOP, x, y, options=own | {"slop": "y"}, x_err=0.2)
        for number, own in enumerate(options)
    }
    table = compare(results)
    assert "bayes_factor" not in table.colnames
    assert reason in table["note"][0].split("No Bayes factor")[1]
