"""Fitters and results pickle, and tables survive files and stacking."""

import copy
import pickle
from functools import cache
from io import StringIO

import numpy as np
import pytest
from astropy import units as u
from astropy.modeling import custom_model
from astropy.modeling import models as m
from astropy.table import QTable, vstack
from fitter_cases import SCATTERED, X, Y, d05, every_fitter, grid, outcome, rows, sampler, trk
from numpy.testing import assert_array_equal

UNITS = {
    "bare": (1, 1),
    "plain": (u.s, u.km),
    "scaled": (u.AA, u.Unit("1e-17 erg / (s cm2 AA)")),
    "logarithmic": (u.dex(u.km / u.s), u.ABmag),
}


@every_fitter
def test_pickling_with_a_custom_model_and_lambdas(make):
    @custom_model
    def curve(x, a=1.0, b=0.0):
        return a * x + b

    model = curve(tied={"b": lambda line: line.a.value / 2})
    fitter = pickle.loads(pickle.dumps(make(priors=lambda values: -((values["a"] - 2) ** 2))))
    expected = outcome(fitter, model, **rows(y=Y * u.m))
    for again in (pickle.loads(pickle.dumps(fitter)), copy.deepcopy(fitter)):
        assert str(again.result) == str(fitter.result)
        assert_array_equal(again.result.model(X), fitter.result.model(X))
        assert_array_equal(again.result.predict(X)["y_std"], fitter.result.predict(X)["y_std"])
        assert_array_equal(outcome(again, model, **rows(y=Y * u.m)), expected)


@every_fitter
def test_a_fitted_model_pickles_plainly(make):
    x = X * u.dex(u.km / u.s)
    line = make()(m.Linear1D(), x, Y * u.m, y_err=0.2)
    again = pickle.loads(pickle.dumps(line))
    assert_array_equal(again(x), line(x))
    assert again.stds["slope"] == line.stds["slope"]


@cache
def tables(make, units):
    x_unit, y_unit = UNITS[units]
    fitter, y_err = make(), np.ma.array(np.full(6, 0.2), mask=X == 3)
    fitter(m.Linear1D(), X * x_unit, SCATTERED * y_unit, x_err=0.1, y_err=y_err)
    result = fitter.result
    found = [result.parameters, result.summary, result.points, result.extremes, result.predict(X)]
    found += [result.samples[:20]] if make is sampler else []
    return found + ([result.marginal("slope")] if make is grid else [])


def assert_same_table(found, expected):
    assert found.colnames == expected.colnames
    assert dict(found.meta) == dict(expected.meta)
    for name in expected.colnames:
        before, after = expected[name], found[name]
        assert (after.unit or u.one) == (before.unit or u.one), name
        masks = [np.broadcast_to(getattr(c, "mask", False), c.shape) for c in (before, after)]
        values = [np.asarray(getattr(c, "unmasked", c)) for c in (before, after)]
        if values[0].dtype.kind == "U":
            # astropy reads an empty string back as a masked one.
            assert np.where(masks[1], "", values[1].astype(str)).tolist() == values[0].tolist()
        else:
            assert_array_equal(*masks, name)
            assert_array_equal(values[1][~masks[0]], values[0][~masks[0]], name)


# It warns that other programs will not see dex or ABmag, which FITS has no names for.
@pytest.mark.filterwarnings("ignore:The unit .* could not be saved in native FITS")
@pytest.mark.parametrize("form", ["ecsv", "fits"])
@pytest.mark.parametrize(
    ("make", "units"),
    [*((trk, units) for units in UNITS), (d05, "plain"), (sampler, "plain"), (grid, "plain")],
)
def test_tables_round_trip(tmp_path, make, units, form):
    for table in tables(make, units):
        table.write(tmp_path / f"table.{form}", overwrite=True)
        assert_same_table(type(table).read(tmp_path / f"table.{form}"), table)


@pytest.mark.parametrize(
    ("make", "units"), [*((trk, units) for units in UNITS), (sampler, "plain"), (grid, "plain")]
)
def test_tables_write_as_latex(make, units):
    for table in tables(make, units):
        table.write(text := StringIO(), format="ascii.latex")
        assert text.getvalue().count("\\\\") >= len(table) + 1
        assert "nan" not in text.getvalue() or units == "logarithmic"


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("first", [0, 1])
def test_summaries_stack(tmp_path, units, first):
    x_unit, y_unit = UNITS[units]
    fitter, summaries = trk(), []
    # With slop, without, and with no scale: each masks different columns.
    for y, x_err in [(SCATTERED, 0.1), (Y, 0.1), (SCATTERED, None)][:: 1 - 2 * first]:
        fitter(m.Linear1D(), X * x_unit, y * y_unit, x_err=x_err, y_err=0.2)
        summaries.append(fitter.result.summary)
    table = vstack(summaries, metadata_conflicts="error")
    assert isinstance(table, QTable) and table.meta == summaries[0].meta
    assert table["slop_y_std"].mask.tolist() == [False, True, False]
    assert table["slope"].unit == summaries[0]["slope"].unit
    assert np.asarray(table["slope"]).tolist() == [row["slope"].value[0] for row in summaries]
    table.write(tmp_path / "table.ecsv")
    assert_same_table(QTable.read(tmp_path / "table.ecsv"), table)
