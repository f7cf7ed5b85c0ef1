import astropy.units as u
import numpy as np
import pytest
from astropy.modeling.fitting import LinearLSQFitter
from astropy.modeling.models import Linear1D, custom_model
from astropy.table import QTable, Table, vstack
from astropy.utils.exceptions import AstropyUserWarning
from study_cases import CASES, LINE, fit, line_data

from astropy_trk import BayesianSampler, Chi2GridFitter, MaxLikelihoodFitter, TRKFitter, fit_many

SETS = [line_data(seed) for seed in range(3)]
COLUMNS = {"x": "t", "y": "d", "x_err": "dt", "y_err": "dd"}
D05 = MaxLikelihoodFitter("d05")


def catalogue(kind=QTable):
    parts = [
        kind([*data.values(), [name] * 60], names=[*COLUMNS.values(), "field"])
        for data, name in zip(SETS, "abc")
    ]
    table = vstack(parts)
    for name in COLUMNS.values():
        table[name].unit = u.s if "t" in name else u.m
    return kind(table)


@pytest.mark.parametrize(
    "fitter", [TRKFitter(), Chi2GridFitter(), BayesianSampler("d05", ess=200, seed=4)]
)
def test_rows_are_the_summaries_of_single_fits(fitter):
    table = fit_many(fitter, Linear1D(), iter(SETS[:2]))
    assert fitter.result is None
    expected = vstack([fit(fitter, Linear1D(), data).summary for data in SETS[:2]])
    assert table.colnames == ["dataset", *expected.colnames, "message"]
    assert table.meta == expected.meta
    for name in expected.colnames:
        assert table[name].tolist() == expected[name].tolist(), name


@pytest.mark.parametrize("kind", [Table, QTable])
def test_groups_keep_their_keys_and_units(kind):
    table = fit_many(D05, Linear1D(), catalogue(kind).group_by("field"), columns=COLUMNS)
    assert table["field"].tolist() == ["a", "b", "c"]
    assert u.allclose(table["slope"], fit_many(D05, Linear1D(), SETS)["slope"] * u.m / u.s)


def test_keys_may_be_an_array_or_share_a_name_with_the_summary():
    table = catalogue()
    by_array = table.group_by(np.repeat([7, 8, 9], 60))
    assert fit_many(D05, Linear1D(), by_array, columns=COLUMNS)["dataset"].tolist() == [7, 8, 9]
    table["slope"] = table["field"]
    fits = fit_many(D05, Linear1D(), table.group_by(["slope", "field"]), columns=COLUMNS)
    assert fits["group_slope"].tolist() == fits["field"].tolist() == ["a", "b", "c"]


def test_tuples_of_columns_and_shared_arguments():
    table, columns = catalogue(Table), {"x": "t", "y": "d", "y_err": ("dd", "upper")}
    table["upper"] = 2 * table["dd"]
    fits = fit_many(D05, Linear1D(), table.group_by("field"), columns=columns, x_err=0.2)
    data = SETS[1] | {"x_err": 0.2, "y_err": SETS[1]["y_err"] * [[1], [2]]}
    assert fits["intercept"][1].value == pytest.approx(fit(D05, Linear1D(), data)["intercept"])


def test_labelled_data_frames():
    frames = dict(list(catalogue(Table).to_pandas().groupby("field")))
    table = fit_many(D05, Linear1D(), frames, columns=COLUMNS)
    assert table["dataset"].tolist() == ["a", "b", "c"]
    assert table["slope"].tolist() == fit_many(D05, Linear1D(), SETS)["slope"].tolist()


def test_units_are_converted_or_kept_apart():
    metres = CASES["units"][2]
    table = fit_many(D05, Linear1D(), [metres, metres | {"y": metres["y"].to(u.cm)}, LINE])
    assert u.allclose(table["slope"][1].unmasked, table["slope"][0].unmasked)
    assert table["slope"].mask.tolist() == [False, False, True]
    assert table["slope_unit2"].mask.tolist() == [True, True, False]


@pytest.mark.parametrize("ending", ["ecsv", "fits"])
def test_a_failure_is_a_row_and_stops_nothing(ending, tmp_path):
    good = CASES["units"][2]
    sets = [good | {"y": good["y"] * np.nan}, good, {"x": [1.0], "y": [1.0]}, {"x": LINE["x"]}]
    with pytest.warns(AstropyUserWarning, match="Of 4 fits, 3 failed") as caught:
        table = fit_many(D05, Linear1D(), sets)
    assert len(caught) == 1
    table.write(tmp_path / f"fits.{ending}")
    for rows in (table, QTable.read(tmp_path / f"fits.{ending}")):
        assert rows["converged"].tolist() == [False, True, False, False]
        assert rows["n_points"].tolist() == [None, 60, None, None]
        assert rows["slope"][1] == fit(D05, Linear1D(), good)["slope"]
        assert "NonFiniteValueError: y is NaN" in rows["message"][0]
        assert "too few points" in rows["message"][2]


def test_every_fit_may_fail_even_in_the_model():
    @custom_model
    def faulty(x, a=1.0):
        raise RuntimeError("no table for \N{GREEK SMALL LETTER LAMDA}\nat all")

    with pytest.warns(AstropyUserWarning, match="Of 3 fits, 3 failed"):
        table = fit_many(D05, faulty(), SETS)
    assert all(r"no table for \u03bb at all" in message for message in table["message"])


def test_a_fit_that_warns_keeps_its_values():
    with pytest.warns(AstropyUserWarning, match="0 failed and 3 gave a warning") as caught:
        table = fit_many(D05, Linear1D(bounds={"slope": (0, 1.5)}), SETS)
    assert len(caught) == 1
    np.testing.assert_allclose(table["slope"], 1.5)
    assert "on a bound of slope" in table["message"][0]


@pytest.mark.parametrize(
    ("changes", "error", "text"),
    [
        ({"fitter": LinearLSQFitter()}, TypeError, "one of astropy_trk's fitters"),
        ({"model": Linear1D}, TypeError, "Model instance"),
        ({"datasets": catalogue()}, ValueError, "not grouped"),
        ({"datasets": []}, ValueError, "is empty"),
        ({"datasets": LINE}, TypeError, "a single data set"),
        ({"datasets": [(1, 2)]}, TypeError, "must be a mapping"),
        ({"columns": None}, ValueError, "needs columns"),
        ({"columns": {"x": "t"}}, ValueError, "both 'x' and 'y'"),
        ({"columns": COLUMNS | {"y": "D"}}, ValueError, "columns names 'D'"),
        ({"columns": COLUMNS | {"yerr": "dd"}}, TypeError, "cannot pass 'yerr'"),
        ({"inplace": True}, TypeError, "cannot pass 'inplace'"),
        ({"x_err": 0.1}, TypeError, "x_err was given both"),
    ],
)
def test_mistakes_in_the_call_are_refused_at_once(changes, error, text):
    call = {"fitter": D05, "model": Linear1D(), "datasets": catalogue().group_by("field")}
    with pytest.raises(error, match=text):
        fit_many(**call | {"columns": COLUMNS} | changes)
