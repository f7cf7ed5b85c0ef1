"""Which rows a data set keeps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from astropy_trk.data.dataset import read_data
from astropy_trk.exceptions import FitWarning

X = np.arange(1.0, 7)


def read(x, y, **options):
    return read_data(x, y, None, options, n_inputs=1, filter_non_finite=True)


@pytest.mark.parametrize("rows", [[5, 0, 0, 2], [1, 1, 3]])
@pytest.mark.parametrize("lopsided", [False, True])
def test_taking_rows_equals_reading_them(rows, lopsided):
    columns = {"x_err": 0.1 * X, "y_err": np.array([X, 2 * X]) if lopsided else X}
    columns |= {"xy_corr": X / 10, "y_upper_limit": X > 5, "slop_y_factor": X, "point_weights": X}
    found = read(X, X**2, **columns).take(np.array(rows))
    expected = read(X[rows], X[rows] ** 2, **{key: c[..., rows] for key, c in columns.items()})
    for name in ("values", "minus", "plus", "slop_factor", "weights", "detected"):
        assert_allclose(getattr(found, name), getattr(expected, name))
    assert_allclose(found.correlations[0, 1], expected.correlations[0, 1])
    assert found.is_asymmetric == lopsided
    assert (found.limit is None) == (expected.limit is None)


def test_non_finite_rows_raise_a_fit_warning():
    with pytest.warns(FitWarning, match="row 2") as caught:
        data = read(X, np.where(X == 3, np.nan, X))
    assert [warning.message.cause for warning in caught] == ["non-finite"]
    assert data.rows.tolist() == [0, 1, 3, 4, 5]
