"""Fits of groups, against fits without them."""

import pickle

import numpy as np
import pytest
from astropy.modeling.models import Linear1D, Planar2D, Polynomial1D
from scipy import stats
from shared_cases import (
    EXACT,
    GROUPS,
    HOST,
    NUMBER,
    UNCERTAIN,
    Y_ERR,
    N,
    X,
    Y,
    assert_same,
    fit,
    least_squares,
    take,
)

from astropy_trk import BayesianSampler, Chi2GridFitter, FitWarning, MaxLikelihoodFitter, TRKFitter

both = pytest.mark.parametrize("data", [EXACT, UNCERTAIN], ids=["exact", "uncertain"])
OFFSETS = {"groups": GROUPS, "separate": ["intercept"]}
DESIGN, NAMES = np.c_[X, np.eye(3)[NUMBER]], ["slope", *(f"intercept[{g}]" for g in "abc")]
CASES = {
    "line": (Linear1D(), {}, {}),
    "integral": (Linear1D(), {}, {"method": "integral"}),
    "d05": (Linear1D(), {}, {"statistic": "d05"}),
    "parabola": (Polynomial1D(2), {"y": Y + 0.3 * X**2}, {"slop": "y"}),
    "limits": (Linear1D(), {"y_upper_limit": np.arange(N) % 7 == 0}, {}),
    "weights": (Linear1D(), {"point_weights": np.linspace(0.5, 1.5, N)}, {}),
    "correlated": (Linear1D(), {"xy_corr": np.linspace(-0.5, 0.5, N)}, {"slop": "y"}),
    "tails": (Linear1D(), {}, {"tails": 4}),
}


def case(name, data):
    model, columns, options = CASES[name]
    columns = {k: v for k, v in columns.items() if k != "xy_corr" or "x_err" in data}
    return data | columns, MaxLikelihoodFitter(**options), model


@both
@pytest.mark.parametrize("name", CASES)
def test_one_group_equals_none(name, data):
    arguments = case(name, data)
    names = arguments[2].param_names
    grouped = fit(*arguments, groups=["only"] * N, separate=[names[0]])
    assert_same(grouped.group("only"), fit(*arguments), [*names, "slop_y"])


@both
@pytest.mark.parametrize("name", CASES)
def test_all_separate_equals_separate_fits(name, data):
    columns, *rest = case(name, data)
    halves = np.arange(N) % 2
    alone = [fit(take(columns, halves == half), *rest) for half in (0, 1)]
    names = [row["name"] for row in alone[0].parameters if not row["fixed"]]
    names = [name for name in names if not name.startswith("population")]
    together = fit(columns, *rest, groups=halves, separate=names)
    for half, result in enumerate(alone):
        assert_same(together, result, names, f"[{half}]")


@pytest.mark.parametrize("fitter", [TRKFitter(slop="none"), Chi2GridFitter(progress=False)])
def test_offsets_equal_least_squares(fitter):
    result, expected = fit(EXACT, fitter, **OFFSETS), least_squares(np.diag(Y_ERR**2), DESIGN)
    assert [result[name] for name in NAMES] == pytest.approx(expected.values, abs=1e-6)
    assert np.array(result.covariance) == pytest.approx(expected.covariance, rel=1e-4)
    assert (result.chi2, result.dof) == pytest.approx((expected.chi2, N - 4))
    assert result.points["pull"].tolist() == pytest.approx((Y - DESIGN @ expected.values) / Y_ERR)
    row, at = result.predict([2.0], group="b")[0], np.array([2, 0, 1, 0])
    assert row["y"] == pytest.approx(at @ expected.values) == result.models["b"](2.0)
    assert row["y_std"] == pytest.approx(np.sqrt(at @ expected.covariance @ at), rel=1e-4)


def test_one_groups_report_names_rows_of_the_whole_table():
    result = fit(EXACT, TRKFitter(slop="none"), y=Y + 30 * (np.arange(N) == 7), **OFFSETS)
    report = repr(result.group("b"))
    assert "to 12 points" in report and "leans on rows 7, 10, 16" in report
    assert result.group("b").points["used"].tolist() == (NUMBER == 1).tolist()


def test_many_groups_of_a_plane_equal_least_squares():
    random, labels = np.random.default_rng(0), np.r_[np.arange(240) // 3, 80]
    x, y, z = random.normal(size=(3, len(labels)))
    data = {"x": x, "y": y, "z": z, "z_err": 1.0, "groups": labels, "separate": ["intercept"]}
    result = fit(data, TRKFitter(slop="none"), Planar2D())
    expected = least_squares(np.eye(len(x)), np.c_[x, y, np.eye(81)[labels]], z)
    assert result.parameters["value"][:83].tolist() == pytest.approx(expected.values, abs=1e-6)
    assert np.array(result.covariance) == pytest.approx(expected.covariance, abs=1e-6)


def test_a_prior_applies_to_each_group_unless_it_names_one():
    priors = {"intercept": stats.norm(0, 0.1), "intercept[b]": stats.norm(2, 0.05)}
    design, widths = np.vstack([DESIGN, np.eye(4)[1:]]), np.r_[Y_ERR, 0.1, 0.05, 0.1]
    expected = least_squares(np.diag(widths**2), design, np.r_[Y, 0, 2, 0])
    stds = np.sqrt(expected.covariance.diagonal())
    best = fit(EXACT, TRKFitter(slop="none", priors=priors), **OFFSETS)
    assert [best[name] for name in NAMES] == pytest.approx(expected.values, abs=1e-5)
    assert [best.std(name) for name in NAMES] == pytest.approx(stds, rel=1e-3)
    priors["slope"] = stats.uniform(0, 4)
    sampler = BayesianSampler(slop="none", priors=priors, seed=1, progress=False)
    sampled = fit(EXACT, sampler, **OFFSETS)
    for name, value, std in zip(NAMES, expected.values, stds):
        assert sampled.samples[name].mean() == pytest.approx(value, abs=0.063 * std)
        assert sampled.samples[name].std() == pytest.approx(std, rel=0.05)
    assert sampled.predict([0.0], group="b")["y_std"][0] == pytest.approx(stds[2], rel=0.05)


def test_the_sampler_gives_many_groups_the_exact_posterior_of_their_slop():
    priors = {"slop_y": stats.uniform(0, 2), "slope": stats.uniform(0, 4)}
    priors["intercept"] = stats.uniform(-10, 20)
    sampler = BayesianSampler(priors=priors, ess=2000, seed=1, progress=False)
    samples = fit(EXACT, sampler, groups=HOST, separate=["intercept"]).samples["slop_y"]
    slops = np.linspace(0, 2, 101)
    fits = [least_squares(np.diag(Y_ERR**2 + s**2), np.c_[X, np.eye(9)[HOST]]) for s in slops]
    weights = [np.exp(f.log_likelihood) * np.sqrt(np.linalg.det(f.covariance)) for f in fits]
    assert samples.mean() == pytest.approx(np.average(slops, 0, weights), abs=0.09 * samples.std())


def test_unlike_slops_take_the_integral_unless_the_formula_is_asked_for():
    keywords = {"groups": GROUPS, "separate": ["slop_y"]}
    assert fit(UNCERTAIN, **keywords).method == "integral"
    assert fit(EXACT, **keywords).method == "tangent"
    with pytest.warns(FitWarning, match="one scale"):
        assert fit(UNCERTAIN, TRKFitter(method="tangent"), **keywords).scale > 0


def test_a_tie_follows_each_groups_own_value():
    model = Linear1D(tied={"intercept": lambda line: line.slope / 2})
    result = fit(EXACT, TRKFitter(slop="none"), model, groups=GROUPS, separate=["slope"])
    expected = least_squares(np.diag(Y_ERR**2), (X + 0.5)[:, None] * np.eye(3)[NUMBER])
    for label, slope in zip("abc", expected.values):
        assert result.models[label].parameters == pytest.approx([slope, slope / 2], abs=1e-5)
        assert result[f"intercept[{label}]"] == pytest.approx(slope / 2, abs=1e-5)


@pytest.mark.filterwarnings("ignore::astropy_trk.FitWarning")
def test_a_bound_holds_for_each_group():
    y, model = Y + 3 * (NUMBER == 2), Linear1D(bounds={"intercept": (None, 2.5)})
    result = fit(EXACT, TRKFitter(slop="none"), model, y=y, **OFFSETS)
    expected = least_squares(np.diag(Y_ERR**2), DESIGN[:, :3], y - 2.5 * DESIGN[:, 3])
    assert [result[name] for name in NAMES] == pytest.approx([*expected.values, 2.5], abs=1e-5)


@both
def test_the_order_of_the_rows_does_not_matter(data):
    order, separate = np.random.default_rng(0).permutation(N), ["intercept", "slop_y"]
    data = data | {"groups": GROUPS}
    result, shuffled = (fit(d, separate=separate) for d in (data, take(data, order)))
    assert_same(shuffled, result, [*NAMES, "slop_y[b]"])
    pulls = np.array(result.points["pull"])[order]
    assert shuffled.points["pull"].tolist() == pytest.approx(pulls, abs=1e-3)


@pytest.mark.parametrize("fitter", [TRKFitter(), BayesianSampler(ess=50, seed=1, progress=False)])
def test_a_result_survives_pickling(fitter):
    result = fit(EXACT, fitter, systematics={"host": {"y": 0.3, "per": HOST}}, **OFFSETS)
    copy = pickle.loads(pickle.dumps(result))
    assert repr(copy) == repr(result)
    assert copy.models["c"](1.0) == result.models["c"](1.0)
    assert copy.systematics["std"].tolist() == result.systematics["std"].tolist()
