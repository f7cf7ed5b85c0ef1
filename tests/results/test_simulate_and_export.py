"""Simulated tables, and samples as arviz and corner take them."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from astropy import units as u
from astropy.modeling import models
from scipy import special, stats

from astropy_trk import BayesianSampler, TRKFitter

pytestmark = pytest.mark.filterwarnings("ignore::astropy_trk.FitWarning")

RANDOM, N = np.random.default_rng(2), 150
TRUE = RANDOM.normal(5, 1, N)
X, Y = TRUE + RANDOM.normal(0, 0.1, N), 2 * TRUE + 1 + RANDOM.normal(0, 0.6, N)
GROUP, KEPT = np.array(["a", "b"] * (N // 2)), Y > 9.5
# The columns of each case, and the keywords that are not columns.
CASES = {
    "errors": ({"x_err": 0.1, "xy_corr": 0.3}, {}),
    "no errors": ({"y_err": None}, {}),
    "lopsided": ({"y_err": (0.2, 0.4)}, {}),
    "units": ({"x": X * u.s, "y": Y * u.ABmag, "x_err": 100 * u.ms, "y_err": 0.3 * u.mag}, {}),
    "masks": ({"y": np.ma.masked_where(np.arange(N) % 7 == 0, Y)}, {}),
    "limits": ({"y": np.maximum(Y, 9.5), "y_upper_limit": ~KEPT}, {}),
    "groups": ({"y": Y + (GROUP == "a"), "groups": GROUP}, {"separate": ["intercept"]}),
    "masked groups": ({"groups": np.ma.masked_where(X > 6, GROUP)}, {"separate": ["intercept"]}),
    "systematics": ({}, {"systematics": {"tilt": {"y": 0.2 * (X - 5)}}}),
    "covariance": ({}, {"y_cov": 0.1 * np.exp(-np.abs(X - X[:, None]))}),
    "selection": ({"x": X[KEPT], "y": Y[KEPT]}, {"selection": {"y": (9.5, None)}}),
    "log": ({"y_err": 0.03 * Y}, {"log": "xy"}),
}


@pytest.mark.parametrize("case", CASES)
def test_refits_of_simulated_tables_recover_the_fit(case):
    columns, keywords = CASES[case]
    model = models.PowerLaw1D(fixed={"x_0": True}) if case == "log" else models.Linear1D()
    fitter, name = TRKFitter(slop="y"), "alpha" if case == "log" else "slope"
    fitter(model, **{"x": X, "y": Y, "y_err": 0.3} | columns, **keywords)
    truth, pulls = fitter.result, []
    assert (truth.simulate(1)["y"] == truth.simulate(1)["y"]).all()
    for seed in range(25):
        table = truth.simulate(seed)
        given = dict(table.columns)
        if case == "lopsided":
            given["y_err"] = given.pop("y_err_minus"), given.pop("y_err_plus")
        fitter(model, **given, **keywords)
        pulls.append(
            [float((fitter.result[n] - truth[n]) / truth.std(n)) for n in (name, "slop_y")]
        )
    assert len(table) == len(truth.points)
    assert fitter.result.points["used"].tolist() == truth.points["used"].tolist()
    assert (np.abs(np.mean(pulls, axis=0)) < 0.9).all()
    assert (np.abs(np.std(pulls, axis=0) - 1) < 0.55).all()
    if case in ("limits", "selection"):
        assert table["y"].min() >= 9.5 - 1e-9


def sample(model, x=X[:40], y=Y[:40], **keywords):
    sampler = BayesianSampler(seed=1, ess=1000, progress=False)
    sampler(model, x, y, **{"y_err": 0.3} | keywords)
    return sampler.result


@pytest.fixture(scope="module")
def line():
    return sample(models.Linear1D(), X[:40] * u.s, Y[:40] * u.m)


def test_a_sampler_simulates_from_its_posterior(line):
    tables = [line.simulate(seed) for seed in range(150)]
    slopes = [np.polyfit(table["x"].value, table["y"].value, 1)[0] for table in tables]
    assert np.std(slopes) == pytest.approx(np.sqrt(2) * line.std("slope").value, rel=0.17)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
def test_arviz_gets_each_rows_likelihood(line):
    arviz = pytest.importorskip("arviz")
    data = line.to_arviz()
    slope, intercept, slop = (
        data.posterior[name].values[..., None] for name in ("slope", "intercept", "slop_y")
    )
    expected = stats.norm.logpdf(Y[:40], slope * X[:40] + intercept, np.hypot(0.3, slop))
    np.testing.assert_allclose(data.log_likelihood["y"], expected, atol=1e-8)
    assert arviz.summary(data).loc["slope", "mean"] == pytest.approx(slope.mean(), abs=1e-3)
    harmonic = np.log(slope.size) - special.logsumexp(-expected, axis=(0, 1))
    assert arviz.loo(data).elpd_loo == pytest.approx(harmonic.sum(), abs=0.1)
    flat = sample(models.Const1D(), X[:40] * u.s, Y[:40] * u.m).to_arviz()
    assert arviz.compare({"flat": flat, "line": data}).index[0] == "line"


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_gets_the_probability_of_a_limit():
    pytest.importorskip("arviz")
    y, is_limit = np.maximum(Y[:40], 9.5), ~KEPT[:40]
    data = sample(models.Linear1D(), y=y, y_upper_limit=is_limit).to_arviz()
    slope, intercept, slop = (own.values[..., None] for own in data.posterior.values())
    rows = stats.norm(slope * X[:40] + intercept, np.hypot(0.3, slop))
    expected = np.where(is_limit, rows.logcdf(y), rows.logpdf(y))
    np.testing.assert_allclose(data.log_likelihood["y"], expected, atol=1e-6)


def test_samples_go_into_corner(line):
    import corner

    for samples in (line.samples, sample(models.Linear1D()).samples):
        figure = corner.corner(np.transpose([*samples.values()]), labels=samples.colnames)
        assert figure.axes[-1].get_xlabel() == "slop_y"
        plt.close(figure)
