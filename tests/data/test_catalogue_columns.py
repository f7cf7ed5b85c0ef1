"""Errors in dex, blank limit flags and columns of labels, as catalogues give them."""

import astropy.units as u
import numpy as np
import pytest
from astropy.modeling.models import Linear1D, PowerLaw1D
from astropy.table import MaskedColumn

from astropy_trk import FitWarning, TRKFitter, fit_many

RANDOM = np.random.default_rng(0)
LOG_X = RANDOM.normal(2, 0.3, 40)
LOG_Y = RANDOM.normal(4 * LOG_X, 0.6)
DEX, ROWS = RANDOM.uniform(0.1, 0.5, 40), np.arange(40)


def fit(**keywords):
    fitter = TRKFitter(slop="y")
    fitter(Linear1D(), **{"x": LOG_X, "y": LOG_Y} | keywords)
    return fitter.result


def fit_law(unit=u.Msun, **keywords):
    fitter = TRKFitter(slop="y")
    fitter(PowerLaw1D(fixed={"x_0": True}), 10**LOG_X, 10**LOG_Y * unit, log="xy", **keywords)
    return fitter.result


@pytest.mark.parametrize("unit", [1, u.Msun])
@pytest.mark.parametrize(
    ("given", "bare"),
    [
        (DEX * u.dex, DEX),
        (0.5 * u.mag, 0.2),
        ((DEX * u.dex, 0.2 * u.dex), (DEX, 0.2)),
        (MaskedColumn(DEX, unit="dex", mask=ROWS < 2), np.ma.array(DEX, mask=ROWS < 2)),
    ],
)
def test_errors_in_dex_give_the_fit_of_the_logarithms(given, bare, unit):
    limits = {"y_upper_limit": ROWS % 9 == 0}
    law = fit_law(unit, x_err=0.03 * u.dex, y_err=given, **limits)
    line = fit(x_err=0.03, y_err=bare, **limits)
    assert -law["alpha"] == pytest.approx(line["slope"], rel=1e-4)
    assert law.chi2 == pytest.approx(line.chi2, rel=1e-4)
    assert law.record.data.is_asymmetric == isinstance(bare, tuple)


def test_bare_errors_that_look_like_dex_warn():
    with pytest.warns(FitWarning, match="errors of y are taken to be linear"):
        result = fit_law(y_err=DEX)
    assert [warning.cause for warning in result.warnings] == ["bare logarithms"]
    assert not fit_law(y_err=DEX * 10**LOG_Y * u.Msun).warnings


def test_a_cut_that_looks_like_a_logarithm_warns():
    with pytest.warns(FitWarning, match=r"selection\['y'\] is taken to be linear"):
        fit_law(y_err=DEX * u.dex, selection={"y": (LOG_Y.min() - 0.1, None)})
    for low in (0.0, 1e-3, 0.9 * 10 ** LOG_Y.min()):
        assert not fit_law(y_err=DEX * u.dex, selection={"y": (low, None)}).warnings


def test_fit_many_reports_errors_that_look_like_dex():
    data = {"x": 10**LOG_X, "y": 10**LOG_Y, "y_err": DEX}
    law = PowerLaw1D(fixed={"x_0": True})
    with pytest.warns(FitWarning, match="2 gave a warning"):
        table = fit_many(TRKFitter(), law, [data, data], log="xy", progress=False)
    assert all("in dex" in message for message in table["message"])


def test_blank_limit_flags_do_not_drop_the_detections():
    flags = MaskedColumn(["<", ":"] * 20, mask=ROWS >= 20) == "<"
    with pytest.raises(ValueError, match=r"y_upper_limit is masked in rows 20.*filled\(False\)"):
        fit(y_err=DEX, y_upper_limit=flags)
    result = fit(y_err=np.ma.array(DEX, mask=ROWS >= 20), y_upper_limit=flags)
    assert result.points["used"].sum() == 20


def test_a_column_of_labels_is_not_one_group():
    result = fit(y_err=DEX, groups=ROWS % 2, separate=["intercept"])
    with pytest.raises(TypeError, match="one group's label at a time"):
        result.predict(LOG_X, group=ROWS % 2)


def test_a_prediction_takes_an_error_in_dex():
    x = 10**LOG_X
    y = x**2 * 10 ** np.random.default_rng(0).normal(0, 0.2, len(x))
    (fitter := TRKFitter())(PowerLaw1D(fixed={"x_0": True}), x, y, y_err=0.1 * y, log="xy")
    in_dex, linear = (
        fitter.result.predict(x[5], x_err=error)["predictive_upper"]
        for error in (0.05 * u.dex, 0.05 * np.log(10) * x[5])
    )
    np.testing.assert_allclose(in_dex, linear)
