"""Grids that are interpolated along one axis, against the evaluation of every cell."""

from functools import partial

import numpy as np
import pytest
from astropy.modeling import models
from numpy.testing import assert_allclose

from astropy_trk import Chi2GridFitter
from astropy_trk.grid import cells as cells_module
from astropy_trk.grid.grid import fill
from astropy_trk.grid.parabolas import fill_by_parabolas

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DIRECT = partial(fill, progress=False, block=500)
AXES = [np.linspace(-2, 2, 41), np.geomspace(3, 0.1, 30), np.linspace(0, 1, 7)]
# Each function of the three axes, and whether it has an axis to interpolate along.
FUNCTIONS = {
    "first": (lambda a, b, c: 5 + (a * b - c) ** 2 + np.sin(b), True),
    "uneven and falling": (lambda a, b, c: 5 + (b - np.sin(a)) ** 2 + c, True),
    "some lines bent": (lambda a, b, c: 5 + a * a + np.sin(b) + (c > 0.9) * a**4, True),
    "some undefined": (lambda a, b, c: np.where(b < 2, 5 + a * a + np.sin(b) + c, np.inf), True),
    "steep": (lambda a, b, c: 2 + np.sin(b) + a * a * np.where(c > 0.9, 1e15, 1), True),
    "exact fit": (lambda a, b, c: a * a + c * np.exp(b), True),
    "narrow dip": (lambda a, b, c: 5 + a * a - np.exp(b - 3 - 1e4 * (a + 1.3) ** 2) + b**3, False),
    "flat": (lambda a, b, c: 5 + b**3 - (c > 0.9) * np.exp(-1e4 * (a + 1.3) ** 2), False),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_cell_is_right(name):
    function, is_parabola = FUNCTIONS[name]

    def cells(mesh):
        return function(*np.broadcast_arrays(*mesh)), None

    grid = fill_by_parabolas(cells, AXES, DIRECT)
    assert (grid is not None) == is_parabola
    if is_parabola:
        assert_allclose(grid.chi2, DIRECT(cells, AXES).chi2, rtol=1e-10)


@pytest.mark.parametrize(
    "model, x_err", [(models.Linear1D(2, 1), 0.1), (models.Sine1D(2, 0.4, 0.1), None)]
)
def test_a_fit_is_that_of_every_cell(model, x_err, monkeypatch):
    x = np.linspace(0, 5, 30)
    y = model(x) + np.random.default_rng(1).normal(0, 0.2, len(x))

    def grids():
        found = []
        with monkeypatch.context() as patch:
            own = cells_module.GridCells.fill
            patch.setattr(
                cells_module.GridCells, "fill", lambda *a: found.append(own(*a)) or found[-1]
            )
            Chi2GridFitter(progress=False)(model, x, y, x_err=x_err, y_err=0.2)
        return found

    fast = grids()
    monkeypatch.setattr(cells_module, "fill_by_parabolas", lambda *_: None)
    for one, other in zip(fast, grids(), strict=True):
        assert not np.array_equal(one.chi2, other.chi2)
        assert_allclose(one.chi2, other.chi2, rtol=1e-10)
