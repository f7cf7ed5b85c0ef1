"""Units that the user has defined, on executors, and the limit on the number of refits."""

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from astropy import units as u
from astropy.modeling.models import Linear1D
from fitter_cases import X, Y, rows, trk
from numpy.testing import assert_allclose

from astropy_trk import bootstrap, calibrate, fit_many


@pytest.mark.parametrize("pool", [lambda _: nullcontext(), ThreadPoolExecutor, ProcessPoolExecutor])
def test_a_unit_from_def_unit(pool):
    widget = u.def_unit("widget")
    model = Linear1D(1 * widget / u.s, 0 * widget)
    sets = [{"x": X * u.s, "y": factor * Y * widget} for factor in (1, 2, 3)]
    with pool(2) as executor:
        table = fit_many(trk(slop="none"), model, sets, y_err=0.2 * widget, executor=executor)
    slope = trk(slop="none")(Linear1D(), X, Y).slope.value
    assert_allclose(table["slope"].to_value(widget / u.s), [slope, 2 * slope, 3 * slope])


@pytest.mark.parametrize("study", [bootstrap, calibrate])
def test_too_many_refits_are_refused(study):
    fitter = trk()
    fitter(Linear1D(), **rows())
    with pytest.raises(ValueError, match="n is 10,000,000,000, but the limit is 1,000,000"):
        study(fitter.result, n=10**10)
