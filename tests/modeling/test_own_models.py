"""The package's own models and data set."""

import pickle

import catalogues
import numpy as np
import pytest
from astropy import units as u
from astropy.modeling.models import Linear1D
from astropy.table import QTable
from fitter_cases import SCATTERED, X, rows, trk
from numpy.testing import assert_allclose

from astropy_trk.datasets import tully_fisher
from astropy_trk.models import AngleLine1D, SmoothlyBrokenLinear1D

GRID = np.linspace(-4, 6, 21)


def test_the_broken_line_follows_its_formula():
    expected = 2 + 3 * (GRID - 1) - 4 * 0.5 * np.log(1 + np.exp((GRID - 1) / 0.5))
    assert_allclose(SmoothlyBrokenLinear1D(1, 2, 3, -1, 0.5)(GRID), expected, atol=1e-13)


def test_a_tied_width_gives_the_smooth_minimum_of_two_lines():
    first, second = 2 + 3 * (GRID - 1), 2 - (GRID - 1)
    model = SmoothlyBrokenLinear1D(1, 2, 3, -1, 1 / 4)
    assert_allclose(model(GRID), -np.logaddexp(-first, -second), atol=1e-13)


@pytest.mark.parametrize("width", [0, 1e-300, 1e-14])
def test_a_sharp_break(width):
    expected = np.minimum(2 + 3 * (GRID - 1), 2 - (GRID - 1))
    assert_allclose(SmoothlyBrokenLinear1D(1, 2, 3, -1, width)(GRID), expected, atol=1e-13)


@pytest.mark.parametrize("width", [0, 0.5])
def test_the_broken_line_with_mixed_units(width):
    slopes = 3 * u.m / u.s, -6000 * u.cm / u.min
    model = SmoothlyBrokenLinear1D(1 * u.s, 2 * u.m, *slopes, width * 1000 * u.ms)
    found = model((GRID * u.s).to(u.min)).to_value(u.m)
    assert_allclose(found, SmoothlyBrokenLinear1D(1, 2, 3, -1, width)(GRID), atol=1e-12)
    with pytest.raises(u.UnitsError):
        model(GRID * u.m)


def test_the_angle_line():
    assert_allclose(AngleLine1D(np.arctan(3), 2)(GRID), 3 * GRID + 2, atol=1e-13)
    assert_allclose(AngleLine1D(135 * u.deg, 2)(GRID), 2 - GRID, atol=1e-13)
    line = pickle.loads(pickle.dumps(AngleLine1D(45 * u.deg, 2 * u.m, x_unit=u.s)))
    assert u.allclose(line(3000 * u.ms), 5 * u.m)


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("theta", [1.0, 60 * u.deg])
@pytest.mark.parametrize("intercept", [0.0, 0 * u.m])
def test_a_fitted_angle_line_remembers_the_unit_of_x(theta, intercept, inplace):
    data = rows(x=X * u.s, y=SCATTERED * u.m)
    line = trk()(AngleLine1D(theta, intercept), **data, inplace=inplace)
    assert line.x_unit == u.s
    assert u.allclose(line(2500 * u.ms), trk()(Linear1D(), **data)(2.5 * u.s), rtol=1e-6)


def test_an_angle_line_keeps_its_own_axes():
    line = trk()(
        AngleLine1D(1, 0 * u.m, x_unit=u.s), (X * u.s).to(u.ms), (SCATTERED * u.m).to(u.cm)
    )
    assert_allclose(
        [np.tan(line.theta.value), line.intercept.value], np.polyfit(X, SCATTERED, 1), 1e-6
    )


def test_the_ten_galaxies():
    table = tully_fisher()
    assert isinstance(table, QTable) and len(table) == 10 and "Lelli" in table.meta["SOURCE"]
    line = trk(slop="none")(Linear1D(), table["log_v"], table["log_m"], y_err=table["log_m_err"])
    assert_allclose(line.parameters, [3.916513, 1.760909], atol=1e-6)
    table["log_v"][0] = 0
    assert tully_fisher()["log_v"][0] == 1.76


def test_the_ten_galaxies_are_rows_of_the_published_table():
    published = set(zip(*catalogues.all_galaxies().values()))
    assert set(zip(*catalogues.ten_galaxies().values())) <= published
