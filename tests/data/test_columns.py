"""Every kind of column gives the fit of its float64 values."""

import numpy as np
import pytest
from astropy import units as u
from astropy.modeling.models import Linear1D
from astropy.nddata import (
    InverseVariance,
    NDDataArray,
    StdDevUncertainty,
    VarianceUncertainty,
)
from astropy.table import Column, MaskedColumn, QTable, Table
from fitter_cases import SCATTERED, X, changed, every_fitter, outcome, rows, trk
from numpy.testing import assert_allclose, assert_array_equal

BASE = rows(y=SCATTERED)
THIRD = np.arange(6) == 2


def fit(**changes):
    return outcome(trk(), Linear1D(), **BASE | changes)


def fit_without_third():
    return fit(**{key: value[~THIRD] for key, value in BASE.items()})


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        Column,
        MaskedColumn,
        read_only,
        lambda values: values.astype(">f8"),
        lambda values: values.astype(object),
        lambda values: values.repeat(2)[::2],
        lambda values: values.reshape(3, 2),
        lambda values: values.reshape(2, 3),
        lambda values: values * u.one,
        lambda values: Column(values, unit="km"),
        lambda values: Column(values, unit="furlongs per fortnight"),
        lambda values: list(values * u.km),
        lambda values: NDDataArray(values, unit="km"),
    ],
)
def test_containers(convert):
    assert_array_equal(fit(**{key: convert(value) for key, value in BASE.items()}), fit())


@every_fitter
def test_narrow_types_and_integer_starts(make):
    expected = make()(Linear1D(), **BASE).parameters
    single = {key: value.astype(np.float32) for key, value in BASE.items()}
    assert_allclose(make()(Linear1D(), **single).parameters, expected, rtol=1e-5)
    x, y = X.astype(">i2"), SCATTERED.astype(">f8")
    assert_array_equal(make()(Linear1D(1, 0), **BASE | {"x": x, "y": y}).parameters, expected)
    assert (x.dtype, y.dtype) == (">i2", ">f8")
    assert_array_equal([x, y], [X, SCATTERED])


def test_a_result_does_not_share_the_callers_arrays():
    arguments, fitter = {key: value.copy() for key, value in BASE.items()}, trk()
    fitter(Linear1D(), **arguments, point_weights=(weights := X.copy()))
    for array in (*arguments.values(), weights):
        array[:] = 7
    expected = trk()
    expected(Linear1D(), **BASE, point_weights=X)
    assert fitter.result.chi2 == expected.result.chi2
    assert_array_equal(fitter.result.points["y"], SCATTERED)


@pytest.mark.parametrize(
    "y_err",
    [
        0.2,
        20 * u.cm,
        Column(np.full(6, 200), unit="mm"),
        [0.2 * u.m] * 3 + [20 * u.cm] * 3,
        (0.2, np.full(6, 0.2)),
        (20 * u.cm, 0.2 * u.m),
        StdDevUncertainty(np.full(6, 0.2)),
        StdDevUncertainty(np.full(6, 20), unit="cm"),
        VarianceUncertainty(np.full(6, 400), unit="cm2"),
        InverseVariance(np.full(6, 25)),
    ],
)
def test_forms_of_an_error_bar(y_err):
    assert_allclose(fit(y=SCATTERED * u.m, y_err=y_err), fit(), rtol=1e-6)


def test_other_ways_to_leave_a_row_out():
    spoilt = changed(SCATTERED, 2, -999)
    for changes in (
        {"y": NDDataArray(spoilt, mask=THIRD)},
        {"y": [*spoilt[:2], np.ma.masked, *spoilt[3:]]},
        {"y": spoilt, "y_err": InverseVariance(25.0 * ~THIRD)},
        {"y": spoilt, "y_err": (0.2, np.ma.array(BASE["y_err"], mask=THIRD))},
    ):
        assert_allclose(fit(**changes), fit_without_third(), rtol=1e-6)


def test_units_that_astropy_cannot_parse_must_match():
    y, y_err = Column(SCATTERED, unit="Kounts"), Column(BASE["y_err"], unit="mKounts")
    with pytest.raises(u.UnitsError, match="cannot compare"):
        fit(y=y, y_err=y_err)


@pytest.mark.parametrize("kind", [Table, QTable])
@pytest.mark.parametrize("form", ["ascii.ecsv", "fits", "votable", "ascii.mrt", "ascii.csv"])
def test_columns_from_a_file(tmp_path, form, kind):
    table = Table(BASE | {"x": X.astype("i2")}, masked=True)
    table["y"].mask[2] = True
    if form != "ascii.csv":
        table["x_err"] *= 1000
        for name, unit in {"x": "s", "x_err": "ms", "y": "km", "y_err": "km"}.items():
            table[name].unit = unit
    table.write(tmp_path / "table", format=form)
    table, fitter = kind.read(tmp_path / "table", format=form), trk()
    found = outcome(fitter, Linear1D(), **{name: table[name] for name in BASE})
    assert_allclose(found, fit_without_third(), rtol=1e-6)
    assert fitter.result.model.slope.unit == (None if form == "ascii.csv" else u.km / u.s)


MRT = """\
Title: Six made-up galaxies
Authors:
Table:
================================================================================
Byte-by-byte Description of file: table.mrt
--------------------------------------------------------------------------------
   Bytes Format Units     Label  Explanations
--------------------------------------------------------------------------------
   1-  3 F3.1   [km/s]    x      Speed
   5-  7 F3.1   [km/s]    x_err  Its error
   9- 12 F4.1   [solMass] y      ? Mass
  14- 16 F3.1   [-]       y_err  Its error
--------------------------------------------------------------------------------
"""


def test_logarithmic_columns_of_a_journal_table():
    lines = [f"{x:3.1f} 0.1 {y:4.1f} 0.2".replace(" 7.8", "    ") for x, y in zip(X, SCATTERED)]
    table = Table.read(MRT + "\n".join(lines), format="ascii.mrt")
    assert table["y"].unit == u.dex(u.Msun)
    assert_allclose(fit(**{name: table[name] for name in BASE}), fit_without_third(), rtol=1e-6)


def test_pandas():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(BASE, index=["unit", "mask", "data", "d", "e", "f"])
    assert_array_equal(fit(**frame), fit())
    frame = frame.convert_dtypes()
    frame["y_upper_limit"] = pandas.array([False] * 6, "boolean")
    for name in ("x", "y", "y_upper_limit"):
        gapped = frame.copy()
        gapped.loc["data", name] = pandas.NA
        assert_array_equal(fit(**gapped), fit_without_third())
