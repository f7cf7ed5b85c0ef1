"""The studies, on fits of groups and of rows that share errors."""

import numpy as np
import pytest
from astropy.modeling.models import Linear1D
from astropy.table import Table
from shared_cases import (
    DENSE,
    EXACT,
    GROUPS,
    HOST,
    NUMBER,
    SHARED,
    SOURCES,
    UNCERTAIN,
    Y_ERR,
    N,
    X,
    Y,
    fit,
    least_squares,
    take,
)

from astropy_trk import TRKFitter, bootstrap, calibrate, compare, fit_many
from astropy_trk.studies.parallel import spawn_seeds
from astropy_trk.studies.resampling import drawn_rows


@pytest.mark.parametrize("x_err", [0.0, 0.15])
@pytest.mark.parametrize("tilt, winner", [(0.0, "none"), (0.6, "slopes")])
def test_compare_sees_the_relation_and_not_where_each_group_lies_on_it(tilt, winner, x_err):
    random, late = np.random.default_rng(3), np.arange(100) % 2
    true = random.normal(3 * late, 1)
    y = (2 + tilt * late) * true + random.normal(0, 0.45, 100)
    data = {"x": random.normal(true, x_err), "y": y, "x_err": x_err or None, "y_err": 0.2}
    results = {
        "none": fit(data),
        "shared": fit(data, groups=late),
        "slopes": fit(data, groups=late, separate=["slope"]),
        "all": fit(data, groups=late, separate=["slope", "intercept"]),
    }
    rows = dict(zip(results, compare(results)))
    assert rows[winner]["rank"] == 1
    assert rows["none"]["bic"] == pytest.approx(rows["shared"]["bic"], abs=0.01)
    extra = [row["n_parameters"] - rows["none"]["n_parameters"] for row in rows.values()]
    assert extra == [0, 0, 1, 2]


@pytest.mark.parametrize("kind", ["both", "dense"])
def test_compare_uses_the_whole_gaussian(kind):
    keywords, matrix = SHARED[kind]
    results = {
        "one": fit(**keywords),
        "own": fit(groups=GROUPS, separate=["intercept"], **keywords),
    }
    designs = np.c_[X, np.ones(N)], np.c_[X, np.eye(3)[NUMBER]]
    for row, result, design in zip(compare(results), results.values(), designs):
        best = least_squares(matrix + np.diag(Y_ERR**2 + result["slop_y"] ** 2), design)
        assert row["aic"] == pytest.approx(2 * (design.shape[1] + 1 - best.log_likelihood))


def test_compare_ranks_a_fit_of_many_small_groups():
    results = {"one": fit(), "own": fit(groups=np.arange(N) // 2, separate=["intercept"])}
    assert compare(results)["rank"].tolist() == [1, 2]


def test_compare_does_not_rank_fits_whose_shared_errors_differ():
    table = compare({"with": fit(systematics=SOURCES), "without": fit()})
    assert table["rank"].mask.all() and "shared errors" in table["note"][0]


@pytest.mark.parametrize("data", [EXACT, UNCERTAIN], ids=["exact", "uncertain"])
def test_bootstrap_keeps_a_group_of_one_row_in_every_draw(data):
    groups = np.where(np.arange(N) == 5, "lone", GROUPS)
    result = fit(data, groups=groups, separate=["intercept"])
    draws = bootstrap(result, 20, seed=1)
    assert draws["converged"].all()
    heights = draws["intercept[lone]"] + draws["slope"] * X[5]
    assert heights.tolist() == pytest.approx([Y[5]] * 20, abs=0.02)
    members = [np.flatnonzero(groups == label) for label in result.models]
    rows = drawn_rows(spawn_seeds(1, 20)[0], N, members)
    assert (groups[rows] == groups).all()
    again = fit(take(data, rows), groups=groups, separate=["intercept"])
    assert draws["slope"][0] == pytest.approx(again["slope"], abs=0.01 * again.std("slope"))


@pytest.mark.parametrize("kind", ["source", "dense"])
def test_bootstrap_draws_the_shared_errors_too(kind):
    result = fit(EXACT, TRKFitter(slop="none"), **SHARED[kind][0])
    draws = bootstrap(result, 100, seed=1)
    for name in ("slope", "intercept"):
        # Three standard errors of 100 draws.
        assert draws[name].std() == pytest.approx(result.std(name), rel=0.21)
        assert draws[name].mean() == pytest.approx(result[name], abs=0.3 * result.std(name))


def test_calibrate_covers_with_groups_and_a_matrix():
    result = fit(y=Y + 3 * NUMBER, groups=GROUPS, separate=["intercept"], y_cov=DENSE)
    table = calibrate(result, 60, seed=1)
    assert ((table["coverage"] > 0.5) & (table["coverage"] < 0.86)).all()


def test_fit_many_takes_a_column_of_groups():
    table = Table(EXACT | {"groups": GROUPS, "half": HOST % 2})
    columns = {name: name for name in (*EXACT, "groups")}
    shared = {"separate": ["intercept"], "systematics": {"zero": {"y": 0.3}}}
    fits = fit_many(TRKFitter(), Linear1D(), table.group_by("half"), columns=columns, **shared)
    alone = fit(take(EXACT | {"groups": GROUPS}, HOST % 2 == 1), **shared)
    assert fits["intercept[b]_std"][1] == pytest.approx(alone.std("intercept[b]"))
