"""Columns that carry more than numbers, error bars in other kinds of unit, and extreme sizes."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from astropy import units as u
from astropy.modeling.models import Linear1D
from astropy.nddata import InverseVariance, NDData, StdDevUncertainty, VarianceUncertainty
from astropy.table import Table
from fitter_cases import X, Y, changed, every_fitter, outcome, rows, trk
from numpy.testing import assert_allclose

from astropy_trk.data.dataset import read_data

THIRD = np.arange(6) == 2
BARS = np.linspace(0.1, 0.6, 6)


def read(x=X, y=Y, **options):
    return read_data(x, y, None, options, n_inputs=1, filter_non_finite=False)


@every_fitter
def test_kelvin_on_celsius(make):
    with u.add_enabled_equivalencies(u.temperature()):
        found = outcome(make(), Linear1D(), **rows(x=X * u.deg_C, x_err=0.5 * u.K))
    # The conversion rounds, and that alone sends the sampler's chains another way.
    rtol = 0.02 if hasattr(make(), "seed") else 1e-6
    assert_allclose(found, outcome(make(), Linear1D(), **rows(x_err=0.5)), rtol=rtol)


@pytest.mark.parametrize(
    ("unit", "given", "factor"),
    [(u.deg_C, u.K, 1), (u.K, u.deg_C, 1), (u.imperial.deg_F, u.mK, 1.8e-3)],
)
def test_temperature_differences(unit, given, factor):
    y = np.array([0, 1e-9, 20, 273.15, 300, 5000]) * unit
    assert_allclose(read(y=y, y_err=BARS * given).plus[1], factor * BARS, rtol=1e-5)
    assert_allclose(read(y=y, weights=1 / (BARS * given)).plus[1], factor * BARS, rtol=1e-5)
    pair = read(y=y, y_err=[1, 2] * given)
    assert_allclose([pair.minus[1] / 1, pair.plus[1] / 2], factor, rtol=1e-5)


def test_an_error_in_frequency_on_wavelengths():
    x, error = X * u.um, 1 * u.THz
    with pytest.raises(u.UnitConversionError, match="x_err"):
        read(x, x_err=error)
    with u.add_enabled_equivalencies(u.spectral()):
        assert_allclose(read(x, x_err=error).plus[0], X**2 / 299.792458, rtol=1e-7)
        with pytest.raises(ValueError, match="x_err has shape"):
            read(x, x_err=np.ones(5) * error)


def test_a_pair_of_errors_gains_no_offset():
    with u.add_enabled_equivalencies(u.temperature()), pytest.raises(u.UnitsError, match="y_err"):
        read(y=Y * u.K, y_err=(0.5 * u.K, 0.5 * u.deg_C))


@pytest.mark.parametrize(
    "uncertainty",
    [StdDevUncertainty(1e3 * BARS, unit="mJy"), VarianceUncertainty(BARS**2)]
    + [InverseVariance(BARS**-2)],
)
def test_nddata_brings_its_uncertainty(uncertainty):
    column = NDData(Y, unit="Jy", uncertainty=uncertainty, mask=THIRD)
    assert_allclose(read(column, column).plus, [BARS[~THIRD]] * 2)
    for errors in ({"y_err": 2}, {"weights": 0.5}, {"cov": np.diag([1.0, 4])}):
        assert_allclose(read(y=column, **errors).plus[1], 2)


def test_an_uncertainty_of_unknown_kind_is_refused():
    with pytest.raises(TypeError, match="y.uncertainty is an UnknownUncertainty"):
        read(y=NDData(Y, uncertainty=BARS))


HIDDEN = da.ma.masked_array(da.from_array(changed(Y, 2, 99), chunks=4), THIRD)
GAPPED = [pd.NA if gap else value for value, gap in zip(Y, THIRD)]


@pytest.mark.parametrize("name", ["x", "y", "y_err"])
@pytest.mark.parametrize(
    "column",
    [HIDDEN, NDData(HIDDEN), GAPPED, pd.Series(GAPPED, dtype=object)],
    ids=["dask", "dask in NDData", "list", "Series"],
)
def test_a_missing_value_leaves_its_row_out(name, column):
    found, expected = (read(**{name: c}) for c in (column, np.ma.array(Y, mask=THIRD)))
    assert found.rows.tolist() == [0, 1, 3, 4, 5]
    assert_allclose([found.values, found.plus], [expected.values, expected.plus])


@pytest.mark.parametrize(
    "wrap", [list, pd.Series, np.array, lambda c: Table.read(["y", *c], format="ascii.csv")["y"]]
)
def test_text_is_refused_by_its_row(wrap):
    with pytest.raises(TypeError, match="y must hold real numbers, but row 3 is 'n/a'"):
        read(y=wrap(["1", "2.5", "3", "n/a", "5", "6"]))


@every_fitter
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_err": changed(BARS, 3, 1e200)}, "y_err .* 1e.200 in row 3"),
        ({"x_err": (BARS, changed(BARS, 3, 1e-200))}, "x_err .* 1e-200 in row 3"),
        ({"y_err": None, "weights": changed(BARS, 3, 1e200)}, "weights .* row 3"),
        ({"y": changed(Y, 3, -1e200)}, "largest y, in row 3"),
        ({"x": X * 1e-200}, "largest x"),
        ({"x": X * 1e-60, "y": Y * 1e60}, "y and x differ in size"),
    ],
)
def test_sizes_beyond_the_limits_are_refused_by_name(make, change, message):
    with pytest.raises(ValueError, match=message):
        make()(Linear1D(), **rows(**change))


@pytest.mark.parametrize(("a", "b"), [(1e98, 1e98), (1e-98, 1e-98), (1, 1e98), (1e49, 1e-49)])
def test_sizes_just_within_the_limits_work(a, b):
    found = outcome(trk(), Linear1D(), x=a * X, y=b * Y, x_err=0.1 * a, y_err=0.2 * b)
    assert_allclose(found / ([b / a, b] * 2), outcome(trk(), Linear1D(), **rows()), rtol=1e-5)


def test_masked_placeholders_and_tiny_values_are_accepted():
    assert len(read(y=np.ma.array(changed(Y, 2, 1e200), mask=THIRD))) == 5
    assert read(y=changed(Y, 2, 1e-200)).values[1, 2] == 1e-200
