"""Limits and outliers: what they do to the slope, and what the result says of each row."""

import numpy as np
import pytest
from astropy.modeling.models import Linear1D
from numpy.testing import assert_allclose
from slow_awkward import RELATIONS, censor, distance_to_slow_optimum, simulate

from astropy_trk import MaxLikelihoodFitter, TRKFitter


def slope(data, **options):
    return TRKFitter(method="tangent", **options)(Linear1D(), **data).slope.value


@pytest.mark.parametrize("axis, kind", [("y", "upper"), ("x", "lower")])
def test_censoring_a_third_of_the_points_hardly_moves_the_slope(axis, kind):
    handled, ignored = [], []
    for seed in range(20):
        data = simulate(size=200, seed=seed, slop=(0.25, 0.5))
        censored, whole = censor(data, axis, kind, seed=seed), slope(data)
        handled.append(slope(censored) / whole)
        ignored.append(slope(data | {axis: censored[axis]}) / whole)
    assert np.mean(handled) == pytest.approx(1, abs=0.06)
    assert abs(np.mean(ignored) - 1) > 0.15


def test_heavy_tails_resist_five_percent_of_wild_points():
    robust, gaussian = [], []
    for seed in range(20):
        data = simulate(size=200, seed=seed)
        wild = data | {"y": data["y"].copy()}
        wild["y"][:10] += np.random.default_rng(seed).normal(0, 8, 10)
        robust.append(slope(wild, tails=4) / slope(data))
        gaussian.append(slope(wild) / slope(data))
    assert_allclose(robust, 1, atol=0.03)
    assert np.mean(gaussian) > 1.15


@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize("tails", [4, "fit"])
@pytest.mark.parametrize("statistic", ["trk", "d05"])
def test_heavy_tails_survive_placeholder_values(statistic, tails, relation):
    model, truth, _ = RELATIONS[relation]
    data, fitter = simulate(relation, 80), MaxLikelihoodFitter(statistic, tails=tails)
    fitter(model, **{name: column[3:] for name, column in data.items()})
    clean = fitter.result
    data["y"][:3] = -999, -999, 1e5
    fitter(model, **data)
    for name in truth:
        assert fitter.result[name] == pytest.approx(clean[name], abs=2 * clean.std(name))
        assert fitter.result.std(name) < 1.5 * clean.std(name)


def test_the_degrees_of_freedom_are_recovered():
    random = np.random.default_rng(0)
    x, fitter = random.uniform(0, 5, 4000), TRKFitter(tails="fit")
    fitter(Linear1D(), x, 2 * x + 0.5 * random.standard_t(3, 4000), y_err=0.3)
    for name, truth in (("tails", 3), ("slop_y", 0.4), ("slope", 2)):
        assert fitter.result[name] == pytest.approx(truth, abs=3 * fitter.result.std(name))
    assert fitter.result.std("tails") < 0.3


def test_tail_weights_are_those_that_give_the_same_line_by_least_squares():
    data = simulate(slop=(0, 0))
    x, y, y_err = data["x"], data["y"] + 5 * (np.arange(60) == 7), data["y_err"]
    fitter = TRKFitter(slop="none", tails=4)
    line = fitter(Linear1D(), x, y, y_err=y_err)
    weights = np.array(fitter.result.points["tail_weight"])
    assert weights.argmin() == 7 and weights[7] < 0.02 and weights.max() <= 1
    assert_allclose(line.parameters, np.polyfit(x, y, 1, w=weights**0.5 / y_err), atol=1e-5)


def test_the_report_names_far_rows_by_their_place_in_the_input():
    data, fitter = simulate(size=100), TRKFitter()
    fitter(Linear1D(), **data)
    assert "Implausibly" not in str(fitter.result)
    data["y"] = np.ma.array(data["y"] + 5 * (np.arange(100) == 41), mask=np.arange(100) < 5)
    fitter(Linear1D(), **data)
    assert "Implausibly far from the curve: row 41." in str(fitter.result)


def test_the_report_names_a_limit_that_the_fit_contradicts():
    data, fitter = simulate(size=100), TRKFitter()
    limit = np.isin(np.arange(100), [10, 20])
    data["y"][[10, 20]] += 6, -6
    fitter(Linear1D(), **data, y_upper_limit=limit)
    assert "Implausibly far from the curve: row 20." in str(fitter.result)


def test_limits_have_no_pull_and_count_for_nothing_in_chi2():
    data, fitter = censor(simulate()), TRKFitter(slop="none", tails=4)
    fitter(Linear1D(), **data)
    points, limit = fitter.result.points, data["y_upper_limit"]
    for name in ("pull", "tail_weight"):
        assert (points[name].mask == limit).all()
    assert points["used"].all()
    assert fitter.result.dof == (~limit).sum() - 2
    detections = TRKFitter(slop="none")
    detections(Linear1D(), **{key: data[key][~limit] for key in ("x", "y", "x_err", "y_err")})
    assert fitter.result.chi2 == pytest.approx(np.sum(detections.result.points["pull"] ** 2))


@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize("kind", ["upper", "lower"])
def test_a_limit_on_an_otherwise_exact_x_takes_its_side_from_the_slope(relation, kind):
    data = censor(simulate(relation, slop=(0, 0.4)), "x", kind)
    del data["x_err"]
    fitter = TRKFitter(method="tangent")
    fitter(RELATIONS[relation][0], **data)
    assert distance_to_slow_optimum(fitter.result, relation, data | {"x_err": 1e-7}) < 0.01


def test_a_limits_missing_error_counts_as_zero():
    data = censor(simulate())
    missing, zero = (np.where(data["y_upper_limit"], fill, data["y_err"]) for fill in (np.nan, 0))
    assert slope(data | {"y_err": missing}) == slope(data | {"y_err": zero})


def test_a_limit_on_both_axes_is_refused():
    row = np.arange(60) == 4
    with pytest.raises(ValueError, match="more than one axis in row 4"):
        slope(simulate() | {"x_upper_limit": row, "y_lower_limit": row})
