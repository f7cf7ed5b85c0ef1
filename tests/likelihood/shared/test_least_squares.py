"""Shared errors on a line, against the Gaussian of all the rows written out in full."""

import numpy as np
import pytest
from astropy.modeling.models import Linear1D, Planar2D
from scipy import linalg, optimize, stats
from shared_cases import (
    DENSE,
    DESIGN,
    EXACT,
    GROUPS,
    HOST,
    LOADINGS,
    NUMBER,
    SAME_HOST,
    SHARED,
    SHIFT,
    SOURCES,
    UNCERTAIN,
    X_ERR,
    Y_ERR,
    N,
    X,
    Y,
    fit,
    least_squares,
)

from astropy_trk import BayesianSampler, Chi2GridFitter, MaxLikelihoodFitter, TRKFitter

BARS, NAMES = np.diag(Y_ERR**2), ["slope", "intercept"]
every_kind = pytest.mark.parametrize("kind", SHARED)


def assert_least_squares(result, expected, names=NAMES):
    assert [result[name] for name in names] == pytest.approx(expected.values, abs=1e-5)
    covariance = [[result.covariance[a, b] for a in names] for b in names]
    assert np.array(covariance) == pytest.approx(expected.covariance, rel=1e-3, abs=1e-7)
    assert result.chi2 == pytest.approx(expected.chi2, rel=1e-6)


def assert_maximum(result, log_likelihood, names, start):
    """The fit is where scipy finds the maximum, and has the errors of the curvature there."""
    best = optimize.minimize(lambda p: -log_likelihood(*p), start, method="BFGS").x
    steps = 1e-3 * np.eye(len(best))
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    bends = [
        [sum(i * j * log_likelihood(*best + i * a + j * b) for i, j in signs) for a in steps]
        for b in steps
    ]
    # As in any fit with slop, the line's variances are widened by n / (n - p).
    widen = np.where(np.arange(len(best)) < 2, np.sqrt(N / (N - 2)), 1.0)
    stds = widen * np.sqrt(np.linalg.inv(np.array(bends) / -4e-6).diagonal())
    for name, value, std in zip(names, best, stds):
        assert result[name] == pytest.approx(value, abs=0.01 * std), name
        assert result.std(name) == pytest.approx(std, rel=0.01), name


@every_kind
@pytest.mark.parametrize(
    "fitter",
    [TRKFitter(slop="none"), MaxLikelihoodFitter("chi2"), Chi2GridFitter(progress=False)],
    ids=["trk", "chi2", "grid"],
)
def test_without_slop(fitter, kind):
    keywords, matrix = SHARED[kind]
    assert_least_squares(fit(EXACT, fitter, **keywords), least_squares(BARS + matrix))


@every_kind
def test_with_an_intercept_for_each_group(kind):
    keywords, matrix = SHARED[kind]
    result = fit(EXACT, TRKFitter(slop="none"), groups=GROUPS, separate=["intercept"], **keywords)
    expected = least_squares(BARS + matrix, np.c_[X, np.eye(3)[NUMBER]])
    assert_least_squares(result, expected, ["slope", *(f"intercept[{g}]" for g in "abc")])


@pytest.mark.parametrize("keywords", [{"z_cov": DENSE}, {"systematics": {"s": {"z": SHIFT}}}])
def test_a_plane(keywords):
    data = {"x": X, "y": np.cos(HOST), "z": Y, "z_err": Y_ERR}
    result = fit(data, TRKFitter(slop="none"), Planar2D(), **keywords)
    matrix = BARS + keywords.get("z_cov", np.outer(SHIFT, SHIFT))
    expected = least_squares(matrix, np.c_[X, data["y"], np.ones(N)])
    assert_least_squares(result, expected, ["slope_x", "slope_y", "intercept"])


@every_kind
@pytest.mark.parametrize("factor", [np.ones(N), np.linspace(0.5, 2, N)], ids=["even", "factors"])
def test_the_slop_lies_on_the_diagonal(kind, factor):
    keywords, matrix = SHARED[kind]

    def log_likelihood(slope, intercept, slop):
        whole = BARS + matrix + np.diag(slop * factor) ** 2
        return stats.multivariate_normal.logpdf(Y, slope * X + intercept, whole)

    result = fit(slop_y_factor=factor, **keywords)
    assert_maximum(result, log_likelihood, [*NAMES, "slop_y"], [2, 1, 0.5])
    assert result.chi2 == pytest.approx(least_squares(BARS + matrix).chi2, rel=1e-6)


@pytest.mark.parametrize("kind", ["both", "dense"])
def test_a_slop_for_each_group(kind):
    keywords, matrix = SHARED[kind]

    def log_likelihood(slope, intercept, *slops):
        whole = BARS + matrix + np.diag(np.square(slops)[NUMBER])
        return stats.multivariate_normal.logpdf(Y, slope * X + intercept, whole)

    result = fit(groups=GROUPS, separate=["slop_y"], **keywords)
    names = [*NAMES, *(f"slop_y[{g}]" for g in "abc")]
    assert_maximum(result, log_likelihood, names, [2, 1, 0.5, 0.5, 0.5])


@every_kind
def test_the_pulls_are_independent(kind):
    """They are A r, for some A such that A C A' is the identity."""
    keywords, matrix = SHARED[kind]
    model = Linear1D(0, 0, fixed={"slope": True})
    fits = [fit(EXACT, TRKFitter(slop="none"), model, y=y, **keywords) for y in (Y, np.sin(X))]
    pulls = np.array([result.points["pull"] for result in fits])
    misfits = np.array([result.points["residual"] for result in fits])
    assert pulls @ pulls.T == pytest.approx(misfits @ np.linalg.solve(BARS + matrix, misfits.T))
    assert np.corrcoef(pulls[0], misfits[0])[0, 1] > 0.8


@pytest.mark.parametrize("dense", [None, DENSE], ids=["alone", "with a matrix"])
def test_the_numbers_are_parameters_with_unit_priors(dense):
    result = fit(EXACT, TRKFitter(slop="none"), systematics=SOURCES, y_cov=dense)
    design = np.c_[DESIGN, LOADINGS]
    weighted = np.linalg.solve(BARS + (0 if dense is None else dense), design).T
    covariance = np.linalg.inv(weighted @ design + np.diag(np.arange(design.shape[1]) > 1))
    table = result.systematics
    assert table["name"].tolist() == ["zero"] + 9 * ["host"]
    assert table["label"].tolist() == ["", *"012345678"]
    assert table["value"].tolist() == pytest.approx((covariance @ weighted @ Y)[2:], abs=1e-5)
    assert table["std"].tolist() == pytest.approx(np.sqrt(covariance.diagonal())[2:], rel=1e-4)


@pytest.mark.parametrize("kind", ["both", "dense"])
def test_the_evidence_on_a_grid(kind):
    keywords, matrix = SHARED[kind]
    grid = Chi2GridFitter({"slope": (0, 4, 41), "intercept": (-2, 4, 41)}, progress=False)
    best = least_squares(BARS + matrix)
    volume = 2 * np.pi * np.sqrt(np.linalg.det(best.covariance)) / (4 * 6)
    expected = best.log_likelihood + np.log(volume)
    assert fit(EXACT, grid, **keywords).log_evidence == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("kind", ["both", "dense"])
def test_the_sampler_draws_the_exact_posterior(kind):
    keywords, matrix = SHARED[kind]
    # The reference is flat in the slope, which the default prior is not.
    priors = {"slope": stats.uniform(-10, 20), "slop_y": stats.uniform(0, 2)}
    result = fit(EXACT, BayesianSampler(priors=priors, seed=1, progress=False), **keywords)
    slops = np.linspace(0, 2, 101)
    fits = [least_squares(BARS + matrix + slop**2 * np.eye(N)) for slop in slops]
    weights = [np.exp(f.log_likelihood) * np.sqrt(np.linalg.det(f.covariance)) for f in fits]
    means = np.c_[[f.values for f in fits], slops]
    within = np.c_[[f.covariance.diagonal() for f in fits], 0 * slops]
    mean = np.average(means, 0, weights)
    stds = np.sqrt(np.average(within + (means - mean) ** 2, 0, weights))
    for name, value, std in zip([*NAMES, "slop_y"], mean, stds):
        # Four standard errors of 4,000 effective samples.
        assert result.samples[name].mean() == pytest.approx(value, abs=0.063 * std)
        assert result.samples[name].std() == pytest.approx(std, rel=0.05)


def test_the_sampler_factorises_a_matrix_only_at_the_start(monkeypatch):
    calls = []

    def counted(function):
        def wrapper(matrix, *arguments, **keywords):
            calls.extend([function.__name__] * (min(np.shape(matrix)[-2:], default=0) > N // 2))
            return function(matrix, *arguments, **keywords)

        return wrapper

    for module in (np.linalg, linalg):
        for name in ("eigh", "cholesky", "cho_factor", "solve", "inv", "slogdet", "svd"):
            if hasattr(module, name):
                monkeypatch.setattr(module, name, counted(getattr(module, name)))
    fit(EXACT, BayesianSampler(ess=500, seed=1, progress=False), y_cov=DENSE)
    assert calls == ["eigh"]


ZERO, MIXED = np.zeros((N, N)), np.random.default_rng(2).normal(0, 0.1, N)
# Labels whose rows are no closer in x than any others, and so are each a draw of the population.
SPREAD = X.argsort().argsort() % 7
# The keywords, and the covariances that they add to x, to y, and between the two.
TWO_AXES = {
    "y_cov": ({"y_cov": DENSE}, ZERO, DENSE, ZERO),
    "x_cov": ({"x_cov": DENSE / 4}, DENSE / 4, ZERO, ZERO),
    "both": ({"x_cov": DENSE / 4, "y_cov": DENSE}, DENSE / 4, DENSE, ZERO),
    "per label": (SHARED["per label"][0], ZERO, 0.09 * SAME_HOST, ZERO),
    "a source on both": (
        {"systematics": {"s": {"x": MIXED, "y": SHIFT}}},
        *(np.outer(a, b) for a, b in [(MIXED, MIXED), (SHIFT, SHIFT), (MIXED, SHIFT)]),
    ),
    "distances": (
        {"systematics": {"s": {"x": 0.1, "y": -0.2, "per": SPREAD}}},
        *(c * (SPREAD[:, None] == SPREAD) for c in (0.01, 0.04, -0.02)),
    ),
}


@pytest.mark.parametrize("kind", TWO_AXES)
def test_uncertain_x_with_a_gaussian_population(kind):
    keywords, xx, yy, xy = TWO_AXES[kind]
    errors = np.block([[xx + np.diag(X_ERR**2), xy], [xy.T, yy + BARS]])

    def log_likelihood(slope, intercept, slop, mean, width):
        true = width**2 * np.outer([1, slope], [1, slope]) + np.diag([0, slop**2])
        centre = np.repeat([mean, slope * mean + intercept], N)
        whole = errors + np.kron(true, np.eye(N))
        misfit = np.r_[X, Y] - centre
        return -0.5 * (misfit @ np.linalg.solve(whole, misfit) + np.linalg.slogdet(whole)[1])

    result = fit(UNCERTAIN, MaxLikelihoodFitter("population", n_gaussians=1), **keywords)
    assert_maximum(result, log_likelihood, [*NAMES, "slop_y"], [2, 1, 0.5, 0.5, 1])
