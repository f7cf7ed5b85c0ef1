import astropy.units as u
import numpy as np
import pytest
from astropy.modeling.models import Const1D, Gaussian1D, Linear1D, Polynomial1D
from astropy.table import QTable
from scipy import stats
from study_cases import CASES, LINE, fit

from astropy_trk import (
    BayesianSampler,
    Chi2GridFitter,
    FitWarning,
    MaxLikelihoodFitter,
    TRKFitter,
    compare,
)
from astropy_trk.models import SmoothlyBrokenLinear1D

X, Y, X_ERR, Y_ERR = LINE.values()
D05 = MaxLikelihoodFitter("d05")
STEEP = Linear1D(2.6, fixed={"slope": True})


def line_and_broken(fitter, data):
    broken = SmoothlyBrokenLinear1D(0, 0, 0.8, 1.3, 0.1)
    broken.width.fixed, broken.x_break.bounds = True, (-1.5, 1.5)
    return {"line": fit(fitter, Linear1D(), data), "broken": fit(fitter, broken, data)}


def bent_data(seed, bend, slop_x, slop_y, n=100):
    random = np.random.default_rng(seed)
    true = random.normal(0, 1.2, n) if slop_x else random.uniform(-2, 2, n)
    x = true + random.normal(0, np.hypot(0.1, slop_x), n)
    y = true + bend * np.maximum(true, 0) + random.normal(0, np.hypot(0.1, slop_y), n)
    return {"x": x, "y": y, "x_err": 0.1, "y_err": 0.1}


def assert_criteria(result, log_likelihood, size, count=60):
    (row,) = compare({"only": result})
    assert row["n_parameters"] == size
    assert row["aic"] == pytest.approx(2 * size - 2 * log_likelihood, abs=1e-6)
    assert row["bic"] == pytest.approx(size * np.log(count) - 2 * log_likelihood, abs=1e-6)


def assert_unranked(table, reason):
    for name in ("aic", "bic", "delta_aic", "delta_bic", "rank", "group"):
        assert table[name].mask.all()
    assert all(reason in note for note in table["note"])


def test_constants_of_d05_with_limits_and_weights():
    faint, weights = Y < 7.5, CASES["weights"][2]["point_weights"]
    result = fit(D05, Linear1D(), LINE | {"y_upper_limit": faint, "point_weights": weights})
    width = np.sqrt(Y_ERR**2 + (result["slope"] * X_ERR) ** 2 + result["slop_y"] ** 2)
    normal, weights = stats.norm(result.model(X), width), weights * weights.sum() / sum(weights**2)
    logs = np.where(faint, normal.logcdf(Y), normal.logpdf(Y))
    assert_criteria(result, weights @ logs, 3, weights.sum())


def test_constants_of_population():
    result = fit(*CASES["population"])
    mean, lever = result["population_mean_1"], np.array([1, result["slope"]])
    shared = result["population_width_1"] ** 2 * np.outer(lever, lever)
    logs = [
        stats.multivariate_normal.logpdf(
            [x, y],
            [mean, result.model(mean)],
            shared + np.diag([dx**2, dy**2 + result["slop_y"] ** 2]),
        )
        for x, y, dx, dy in zip(*LINE.values())
    ]
    assert_criteria(result, sum(logs), 5)


def test_constants_of_r01():
    result = fit(*CASES["r01"])
    secant = np.hypot(1, result["slope"])
    width = np.hypot(np.hypot(Y_ERR, result["slope"] * X_ERR) / secant, result["slop_normal"])
    assert_criteria(result, stats.norm.logpdf((Y - result.model(X)) / secant, 0, width).sum(), 3)


@pytest.mark.parametrize("slop", ["none", {"y": 0.4}, "auto"])
def test_constants_with_exact_x(slop):
    result = fit(TRKFitter(slop=slop), Linear1D(), {"x": X, "y": 100 * Y, "y_err": 100 * Y_ERR})
    width = np.hypot(100 * Y_ERR, 0 if slop == "none" else result["slop_y"])
    logs = stats.norm.logpdf(100 * Y, result.model(X), width)
    assert_criteria(result, logs.sum(), 2 + (slop == "auto"))


def test_constants_of_chi2_with_correlated_errors():
    result = fit(MaxLikelihoodFitter("chi2"), Linear1D(), CASES["correlation"][2])
    areas = 2 * np.pi * X_ERR * Y_ERR * np.sqrt(1 - 0.6**2)
    assert_criteria(result, -result.chi2 / 2 - np.log(areas).sum(), 2)


def test_constants_without_error_bars():
    result = fit(*CASES["no errors"])
    residuals = Y - result.model(X)
    assert_criteria(result, stats.norm.logpdf(residuals, 0, residuals.std()).sum(), 3)


def test_statistics_are_listed_but_not_ranked():
    results = {name: fit(*CASES[name]) for name in ("trk", "chi2", "d05", "r01", "population")}
    table = compare(results)
    assert table["label"].tolist() == table["statistic"].tolist() == list(results)
    assert table["slope"].tolist() == [result["slope"] for result in results.values()]
    assert table["slop_x"].mask.tolist() == [False, True, True, True, True]
    assert_unranked(table, "differ in statistic")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"y": Y + 1e-6 * (np.arange(60) == 3)}, "data"),
        ({"y": np.ma.masked_array(Y, np.arange(60) == 3)}, "data"),
        ({"y_err": 2 * Y_ERR}, "error bars"),
        ({"xy_corr": 0.3}, "error bars"),
        ({"y_upper_limit": Y < 6}, "data"),
        ({"point_weights": X}, "point weights"),
        (CASES["units"][2], "units"),
    ],
)
def test_other_data_are_not_ranked(changes, reason):
    results = {"one": fit(D05, Linear1D(), LINE), "other": fit(D05, Linear1D(), LINE | changes)}
    assert_unranked(compare(results), reason)


@pytest.mark.parametrize(
    ("one", "other", "reason"),
    [
        (TRKFitter(scale=0.4), TRKFitter(scale=0.5), "scale"),
        (MaxLikelihoodFitter("r01"), MaxLikelihoodFitter("r01", scale=0.5), "scale"),
        (TRKFitter(scale=0.4, slop="x"), TRKFitter(scale=0.4, slop="y"), "choice of slop"),
        (
            TRKFitter(scale=0.4, slop={"x": 0.1, "y": None}),
            TRKFitter(scale=0.4, slop="y"),
            "choice of slop",
        ),
    ],
)
def test_other_scales_are_not_ranked(one, other, reason):
    results = {"one": fit(one, Linear1D(), LINE), "other": fit(other, Linear1D(), LINE)}
    assert_unranked(compare(results), reason)


def test_shuffled_rows_are_the_same_data():
    backwards = {key: value[::-1] for key, value in LINE.items()}
    table = compare({1: fit(D05, Linear1D(), LINE), 2: fit(D05, Polynomial1D(1), backwards)})
    assert table["rank"].tolist() == [1, 1]


def test_each_group_has_its_own_ranks():
    fitters, models = (D05, MaxLikelihoodFitter("r01")), (STEEP, Linear1D())
    results = [fit(fitter, model, LINE) for model in models for fitter in fitters]
    table = compare(dict(enumerate([*results, fit(*CASES["chi2"])])))
    assert table["group"].tolist() == [1, 2, 1, 2, None]
    assert table["rank"].tolist() == [2, 2, 1, 1, None]
    gap = results[0].minus2lnl - results[2].minus2lnl
    assert table["delta_aic"][0] == pytest.approx(gap - 2)
    assert table["delta_bic"][0] == pytest.approx(gap - np.log(60))


def free_and_fixed(**options):
    fixed = Linear1D(2.6 * u.m / u.s, 0 * u.m, fixed={"slope": True})
    models = {"free": Linear1D(), "fixed": fixed}
    return {name: fit(TRKFitter(**options), m, CASES["units"][2]) for name, m in models.items()}


def test_default_fits_are_ranked_by_the_integral():
    results = free_and_fixed()
    table, by_hand = compare(results), compare(free_and_fixed(method="integral"))
    assert table["ranked_by"].tolist() == ["integral"] * 2
    assert table["rank"].tolist() == [1, 2]
    assert table["slope"][0] == results["free"]["slope"]
    np.testing.assert_allclose(table["bic"], by_hand["bic"], atol=0.01)


def test_the_formula_is_ranked_only_at_a_stated_scale():
    assert_unranked(compare(free_and_fixed(method="tangent")), "scale")
    results = free_and_fixed(method="tangent", scale=0.45)
    for row, result in zip(compare(results), results.values()):
        expected = result.minus2lnl + 60 * np.log(2 * np.pi) + 2 * row["n_parameters"]
        assert row["ranked_by"] == "trk"
        assert row["aic"] == pytest.approx(expected, abs=1e-4)


def test_planes_are_ranked_by_the_integral():
    fitter, model, data = CASES["plane"]
    wrong = type(model)(1.0, fixed={"slope_x": True})
    table = compare({"free": fit(fitter, model, data), "wrong": fit(fitter, wrong, data)})
    assert table["rank"].tolist() == [1, 2]
    assert table["ranked_by"].tolist() == ["integral"] * 2


@pytest.mark.filterwarnings("ignore::astropy_trk.FitWarning")
@pytest.mark.parametrize(("slop", "slop_x"), [("auto", 0.2), ("auto", 0.0), ("y", 0.0)])
@pytest.mark.parametrize(("bend", "expected"), [(0.0, "line"), (1.5, "broken")])
def test_the_true_model_is_picked(slop, slop_x, bend, expected):
    picks = []
    for seed in range(3 if bend else 8):
        data = bent_data(seed, bend, slop_x, 0.25)
        table = compare(line_and_broken(TRKFitter(slop=slop), data))
        assert table["ranked_by"].tolist() == ["integral"] * 2
        picks.append(table["label"][table["rank"].argmin()])
    # Noise alone buys a break in a few percent of straight data sets.
    assert len(picks) - picks.count(expected) <= (0 if bend else 1)


def test_curves_with_heavy_tails_are_ranked():
    fitter, data = TRKFitter(tails=4), bent_data(0, 1.5, 0.0, 0.25)
    table = compare({degree: fit(fitter, Polynomial1D(degree), data) for degree in (1, 2)})
    assert table["ranked_by"].tolist() == ["integral"] * 2
    assert table["rank"].tolist() == [2, 1]


# An unfinished fit may be doubted for other causes too.
@pytest.mark.filterwarnings("ignore::astropy_trk.FitWarning")
def test_only_maxima_of_the_likelihood_are_ranked():
    def with_prior(prior):
        return fit(MaxLikelihoodFitter("d05", priors={"slope": prior}), Linear1D(), LINE)

    with pytest.warns(FitWarning, match="did not converge"):
        unfinished = fit(D05, Gaussian1D(1, 0, 1), LINE | {"maxiter": 1})
    results = {
        "constant": fit(D05, Const1D(), LINE),
        "flat prior": with_prior(stats.uniform(0, 5)),
        "tight prior": with_prior(stats.norm(1.5, 0.05)),
        "unfinished": unfinished,
    }
    table = compare(results)
    assert table["rank"].tolist() == [2, 1, None, None]
    assert "priors" in table["note"][2] and "did not converge" in table["note"][3]


def test_samplers_and_grids_tie_with_the_optimiser():
    coarse = {"slope": (1.5, 2.5, 12), "intercept": (-1, 3, 12)}
    fitters = [BayesianSampler("d05", ess=200, seed=1), D05, Chi2GridFitter(), CASES["chi2"][0]]
    fitters.append(Chi2GridFitter(coarse, refine=False))
    results = [fit(fitter, Linear1D(), LINE) for fitter in fitters]
    table = compare(dict(enumerate(results)))
    assert table["group"].tolist() == [1, 1, 2, 2, None]
    assert table["rank"].tolist() == [1, 1, 1, 1, None]


@pytest.mark.parametrize("ending", ["ecsv", "fits"])
def test_the_table_round_trips(ending, tmp_path):
    fits = [(D05, Linear1D()), (D05, Const1D()), (TRKFitter(), Linear1D())]
    table = compare({i: fit(*pair, CASES["units"][2]) for i, pair in enumerate(fits)})
    table.write(tmp_path / f"table.{ending}")
    read = QTable.read(tmp_path / f"table.{ending}")
    assert read["rank"].tolist() == [1, 2, None]
    assert read["slope"][0] == table["slope"][0]


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="takes a mapping of labels to results"):
        compare([fit(*CASES["d05"])])
    with pytest.raises(TypeError, match=r"results\['a'\] must be the result of a fit"):
        compare({"a": Linear1D()})
    with pytest.raises(ValueError, match="at least one result"):
        compare({})
