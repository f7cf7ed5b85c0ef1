import numpy as np
import pytest
from astropy.modeling.models import Const1D, Linear1D
from astropy.table import Table
from astropy.utils.exceptions import AstropyUserWarning
from scipy import stats
from study_cases import CASES, LINE, fit, line_data

from astropy_trk import BayesianSampler, Chi2GridFitter, MaxLikelihoodFitter, TRKFitter, calibrate
from astropy_trk.studies.calibration import scenarios_of
from astropy_trk.studies.parallel import spawn_seeds
from astropy_trk.studies.refit import try_refit


def simulate(result, direction, n):
    scenario = scenarios_of(result.fit)[0][direction]
    with np.errstate(all="ignore"):
        return scenario, [scenario.draw(seed) for seed in spawn_seeds(0, n)]


def true_points(scenario):
    x = scenario.likelihood.problem.start.scaling.restore(scenario.inputs)[0]
    return np.array([x, np.polyval(scenario.truth[:2], x)])


def rows_of(table, name):
    return {row["scatter"]: row for row in table if row["name"] == name}


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_fit_is_recovered_from_its_simulations(case):
    result = fit(*CASES[case])
    table = calibrate(result, 3, seed=0)
    directions = {"plane": ["x", "y", "z", "all"], "exact x": ["y"], "no errors": ["y"]}
    assert list(dict.fromkeys(table["scatter"])) == directions.get(case, ["x", "y", "both"])
    assert (table["n_fits"] == 3).all()
    for row in table:
        if row["name"] in result.model.param_names:
            assert row["truth"] == getattr(result.model, row["name"]).value
            assert abs(row["bias"]) < 5 * row["std"]


@pytest.mark.parametrize(
    "case", ["trk", "population", "parabola", "power law", "limits, by the formula"]
)
def test_a_refit_equals_a_fresh_fit_of_the_simulated_data(case):
    fitter, model, arguments = CASES[case]
    result = fit(fitter, model, arguments)
    for data in simulate(result, "x", 2)[1]:
        changes = {"x": data.values[0], "y": data.values[1]}
        changes |= {} if data.limit is None else {"y_upper_limit": data.limit[1] == 1}
        fresh, outcome = fit(fitter, model, arguments | changes), try_refit(result.fit, data)
        for name in fresh.covariance.param_names:
            index = result.record.index(name)
            assert abs(outcome.values[index] - fresh[name]) < 0.01 * fresh.std(name)
            assert outcome.stds[index] == pytest.approx(fresh.std(name), rel=0.02)


def test_least_squares_is_unbiased_and_covers():
    data = line_data(slop_x=0, slop_y=0)
    data = {"x": data["x"], "y": 2 * data["x"] + data["y_err"] * np.cos(np.arange(60))}
    result = fit(TRKFitter(slop="none"), Linear1D(), data | {"y_err": LINE["y_err"]})
    (row,) = rows_of(calibrate(result, 500, seed=0), "slope").values()
    assert abs(row["bias"]) < 3 * row["bias_err"]
    assert abs(row["coverage"] - 0.6827) < 3 * row["coverage_err"]
    assert row["std"] == pytest.approx(result.std("slope"))
    assert row["bias_err"] == pytest.approx(1.2533 * row["std"] / np.sqrt(500), rel=0.15)


def test_least_squares_is_flattened_by_the_known_factor():
    data = line_data(n=400, slop_x=0.4) | {"x_err": 1e-4, "y_err": 0.2}
    result = fit(MaxLikelihoodFitter("d05"), Linear1D(), data)
    rows = rows_of(calibrate(result, 60, seed=0), "slope")
    slop_x = result["slop_y"] / result["slope"]
    dilution = -result["slope"] * slop_x**2 / data["x"].var()
    for direction, expected in {"x": dilution, "both": dilution / 2, "y": 0.0}.items():
        assert abs(rows[direction]["bias"] - expected) < 3 * rows[direction]["bias_err"]


def test_trk_leans_away_from_the_axis_that_has_the_scatter():
    result = fit(TRKFitter(method="tangent"), Linear1D(), line_data(n=400, slop_x=0.3, slop_y=0.6))
    rows = rows_of(calibrate(result, 30, seed=0), "slope")
    assert rows["x"]["bias"] < -5 * rows["x"]["bias_err"]
    assert rows["y"]["bias"] > 5 * rows["y"]["bias_err"]
    assert abs(rows["both"]["bias"]) < 3 * rows["both"]["bias_err"]
    assert max(rows["x"]["coverage"], rows["y"]["coverage"]) < 0.3


def test_scatter_that_the_fit_ignored_is_simulated():
    rows = rows_of(calibrate(fit(*CASES["chi2"]), 60, seed=0), "slope")
    assert rows["both"]["spread"] > 1.3 * rows["both"]["std"]


@pytest.mark.parametrize("direction", ["x", "y", "both"])
def test_simulated_data_spread_like_the_real_ones(direction):
    data = line_data(n=500, slop_x=0.3)
    result = fit(TRKFitter(), Linear1D(), data)
    x, y = np.hstack([data.values for data in simulate(result, direction, 60)[1]])
    assert x.std() == pytest.approx(data["x"].std(), rel=0.01)
    residuals = data["y"] - result.model(data["x"])
    assert (y - result.model(x)).std() == pytest.approx(residuals.std(), rel=0.03)


def test_errors_keep_their_correlation_and_their_lean():
    quiet = line_data(slop_x=0, slop_y=0) | {"x_err": 0.3, "y_err": 1.0}
    result = fit(TRKFitter(slop="none"), Linear1D(), quiet | {"xy_corr": 0.6})
    scenario, draws = simulate(result, "y", 200)
    noise = np.hstack([data.values - true_points(scenario) for data in draws])
    np.testing.assert_allclose(np.cov(noise), [[0.09, 0.18], [0.18, 1.0]], rtol=0.05)

    result = fit(TRKFitter(slop="none"), Linear1D(), quiet | {"y_err": (0.5, 1.5)})
    scenario, draws = simulate(result, "y", 200)
    above = np.hstack([true_points(scenario)[1] - data.values[1] for data in draws])
    assert (above > 0).mean() == pytest.approx(0.75, abs=0.015)
    assert np.sqrt(np.mean(above[above > 0] ** 2)) == pytest.approx(1.5, rel=0.03)
    assert np.sqrt(np.mean(above[above < 0] ** 2)) == pytest.approx(0.5, rel=0.04)


def test_heavy_tails_are_simulated():
    data = {"x": LINE["x"], "y": 2 * LINE["x"] + 0.1 * np.cos(np.arange(60)), "y_err": 1.0}
    scenario, draws = simulate(fit(TRKFitter(tails=3), Linear1D(), data), "y", 100)
    noise = np.hstack([data.values[1] - true_points(scenario)[1] for data in draws])
    assert stats.kstest(noise, stats.t(3).cdf).pvalue > 0.01


@pytest.mark.parametrize(("axis", "level"), [("x", 3.4), ("y", 8.0)])
@pytest.mark.parametrize("kind", ["upper", "lower"])
def test_a_survey_limit_censors_the_same_share(axis, level, kind):
    data, side = line_data(n=300), 1 if kind == "upper" else -1
    level = level if kind == "upper" else level + 2 * (data[axis].mean() - level)
    hidden = side * (level - data[axis]) > 0
    data |= {axis: np.where(hidden, level, data[axis]), f"{axis}_{kind}_limit": hidden}
    draws, index = simulate(fit(TRKFitter(), Linear1D(), data), "both", 20)[1], "xy".index(axis)
    values, limit = (np.hstack([getattr(d, n)[index] for d in draws]) for n in ("values", "limit"))
    assert (values[limit == side] == level).all()
    assert (side * (values[limit == 0] - level) >= 0).all()
    assert (limit == side).mean() == pytest.approx(hidden.mean(), abs=0.03)


def test_varied_limits_censor_the_same_share():
    data, levels = line_data(n=600), np.random.default_rng(1).normal(8, 1.5, 600)
    hidden = data["y"] < levels
    data |= {"y": np.where(hidden, levels, data["y"]), "y_upper_limit": hidden}
    draws = simulate(fit(TRKFitter(), Linear1D(), data), "both", 20)[1]
    assert np.mean([d.limit[1] for d in draws]) == pytest.approx(hidden.mean(), abs=0.02)


def test_a_direction_that_cannot_explain_the_data_is_named():
    result = fit(MaxLikelihoodFitter("d05"), Const1D(), LINE)
    with pytest.warns(AstropyUserWarning, match="along x cannot be simulated: the curve is flat"):
        assert set(calibrate(result, 2, seed=0)["scatter"]) == {"y"}
    exact = fit(TRKFitter(), Linear1D(), {"x": np.arange(9.0), "y": 2 * np.arange(9.0)})
    with pytest.raises(ValueError, match="not defined.*neither error bars nor scatter"):
        calibrate(exact, 2)


@pytest.mark.parametrize(
    ("fitter", "case"),
    [(BayesianSampler(ess=200, seed=1, progress=False), "trk"), (Chi2GridFitter(), "chi2")],
)
def test_samplers_and_grids_are_refitted_by_the_optimiser(fitter, case):
    tables = [calibrate(fit(f, Linear1D(), LINE), 3, seed=3) for f in (fitter, CASES[case][0])]
    np.testing.assert_allclose(tables[0]["bias"], tables[1]["bias"], atol=1e-4)


@pytest.mark.parametrize("ending", ["ecsv", "fits"])
def test_the_table_round_trips(ending, tmp_path):
    table = calibrate(fit(*CASES["units"]), 2, seed=0)
    table.write(tmp_path / f"table.{ending}")
    read = Table.read(tmp_path / f"table.{ending}")
    assert read["bias"].tolist() == table["bias"].tolist()
    assert read["unit"][0] == "m / s"
