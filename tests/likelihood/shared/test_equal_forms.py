"""The same errors give the same fit, however they are written."""

import numpy as np
import pytest
from astropy.modeling.models import Exponential1D, Linear1D, Polynomial1D
from shared_cases import (
    EXACT,
    HOST,
    SHARED,
    SHIFT,
    UNCERTAIN,
    X_ERR,
    Y_ERR,
    N,
    X,
    Y,
    assert_same,
    fit,
)

from astropy_trk import MaxLikelihoodFitter, TRKFitter

both = pytest.mark.parametrize("data", [EXACT, UNCERTAIN], ids=["exact", "uncertain"])


@both
@pytest.mark.parametrize("kind", ["source", "per label", "crossed"])
@pytest.mark.parametrize("model", [Linear1D(), Polynomial1D(2)], ids=["line", "parabola"])
def test_sources_equal_their_matrix(model, kind, data):
    keywords, matrix = SHARED[kind]
    results = (fit(data, TRKFitter(slop="y"), model, **k) for k in (keywords, {"y_cov": matrix}))
    assert_same(*results, [*model.param_names, "slop_y"])


@both
def test_sources_equal_a_matrix_of_full_rank(data):
    keywords, matrix = SHARED["both"]
    dense = fit(data, TRKFitter(slop="y"), y_cov=matrix + np.diag(Y_ERR**2), y_err=None)
    assert dense.record.data.shared.matrices
    assert_same(fit(data, TRKFitter(slop="y"), **keywords), dense)


def test_sources_equal_a_matrix_of_full_rank_on_a_curve():
    (keywords, matrix), model = SHARED["both"], Exponential1D(3, 2)
    data = EXACT | {"y": Y - 2 * X + model(X)}
    dense = fit(data, None, model, y_cov=matrix + np.diag(Y_ERR**2), y_err=None)
    assert_same(fit(data, None, model, **keywords), dense, ["amplitude", "tau", "slop_y"])


def test_a_source_in_x_equals_its_matrix():
    source = fit(UNCERTAIN, systematics={"s": {"x": SHIFT}})
    assert_same(fit(UNCERTAIN, x_cov=np.outer(SHIFT, SHIFT)), source)


@both
def test_a_diagonal_matrix_equals_error_bars(data):
    matrices = {f"{a}_cov": np.diag(data[f"{a}_err"] ** 2) for a in "xy" if f"{a}_err" in data}
    assert_same(fit({"x": X, "y": Y}, **matrices), fit(data), sigmas=1e-6)


def test_a_matrix_adds_to_the_error_bars():
    half = fit(UNCERTAIN, x_err=0.6 * X_ERR, x_cov=np.diag(0.8 * X_ERR) ** 2)
    assert_same(half, fit(UNCERTAIN), sigmas=1e-6)


def test_a_label_for_each_row_equals_an_error_bar():
    source = fit(systematics={"s": {"y": SHIFT, "per": np.arange(N)}})
    assert_same(source, fit(y_err=np.hypot(Y_ERR, SHIFT)))


AWKWARD = {
    "plain": ({}, {}),
    "limits": ({"y_upper_limit": np.arange(N) % 7 == 0}, {}),
    "lopsided": ({"y_err": (Y_ERR, 2 * Y_ERR)}, {}),
    "weights": ({"point_weights": np.linspace(0.5, 1.5, N)}, {}),
    "tails": ({}, {"tails": 4}),
}


@both
@pytest.mark.parametrize("name", AWKWARD)
def test_a_common_offset_only_widens_the_intercept(name, data):
    """The slop is held, since the offset gives a fitted one back a degree of freedom."""
    keywords, options = AWKWARD[name]
    fitter = MaxLikelihoodFitter("d05", slop={"y": 0.5}, **options)
    plain = fit(data, fitter, **keywords)
    result = fit(data, fitter, systematics={"zero": {"y": 0.3}}, **keywords)
    # With uncertain x, that degree of freedom tilts the line a little.
    assert_same(result, plain, ["slope"], sigmas=0.03 if "x_err" in data else 0.01)
    widened = np.hypot(plain.std("intercept"), 0.3)
    assert result["intercept"] == pytest.approx(plain["intercept"], abs=0.01 * widened)
    assert result.std("intercept") == pytest.approx(widened, rel=0.01)


@both
@pytest.mark.parametrize("name", AWKWARD)
def test_a_vanishing_source_changes_nothing(name, data):
    keywords, options = AWKWARD[name]
    fitter = MaxLikelihoodFitter("population" if "x_err" in data else "trk", **options)
    tiny = {"host": {"y": 1e-4, "per": HOST}}
    assert_same(fit(data, fitter, systematics=tiny, **keywords), fit(data, fitter, **keywords))
