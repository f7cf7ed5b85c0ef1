"""A result says the same after it is saved and opened in a new process."""

import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from astropy import units as u
from astropy.modeling import custom_model
from astropy.modeling import models as m
from scipy import special, stats
from storage_cases import (
    CASES,
    EXACT,
    X,
    Y,
    assert_same,
    computed,
    fitted,
    plain,
    power,
    prior,
    stored,
    tied,
    with_prior,
)

from astropy_trk import FitResult, FitWarning, TRKFitter, bootstrap, compare, fit_many
from astropy_trk.storage.file import read_tree, write_tree

pytestmark = pytest.mark.filterwarnings("ignore:(?!.*saved this fit)")
STUDIED = ["magnitudes", "text groups", "custom", "sampler", "coarse grid"]
# The rest are left to the slow test.
QUICK = [*STUDIED, "own units", "lopsided", "spectral", "y_cov", "log", "tie", "compound"]


def check_in_a_new_process(names, studied, folder):
    results = {name: fitted(name) for name in names}
    for name, result in results.items():
        result.write(folder / f"{name}.asdf")
    tests = Path(__file__).parents[1]
    script = f"import sys; sys.path[:0] = {[str(tests), str(tests.parent)]}; "
    script += f"import storage_cases; storage_cases.reopen({str(folder)!r}, {studied})"
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        expected = {n: stored(own) | computed(own, n in studied) for n, own in results.items()}
    assert process.returncode == 0
    for name, own in expected.items():
        found = pickle.loads((folder / f"{name}.pickle").read_bytes())
        assert isinstance(found, dict), (name, found)
        for key in own:
            assert_same(found[key], own[key], f"{name}: {key}", 1e-7)


def test_fits_of_every_kind(tmp_path):
    check_in_a_new_process(QUICK, STUDIED, tmp_path)


@pytest.mark.slow
def test_every_fit_in_every_study(tmp_path):
    check_in_a_new_process(CASES, [*CASES], tmp_path)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.asdf"


@pytest.mark.parametrize("name", ["custom", "selection", "sampled prior", "own equivalency"])
def test_what_needs_missing_code_asks_for_it(name, path):
    fitted(name).write(path)
    result, (keyword,) = FitResult.read(path), CASES[name][-1]
    for call in (
        lambda: bootstrap(result, 3),
        lambda: result.predict(5, x_err=0.2),
        lambda: result.predict_x(11),
        result.simulate,
    ):
        with pytest.raises(ValueError, match=rf"FitResult.read\(path, {keyword}=...\)"):
            call()


@custom_model
def nearly_power(x, a=1.0, b=1.0):
    return a * x**b + 1e-4


WRONG = [
    ("custom", {"model": m.Linear1D()}, "model is not the one"),
    ("custom", {"model": nearly_power()}, "does not give the stored curve"),
    ("tie", {"model": m.Linear1D()}, "intercept was tied"),
    ("tie", {"model": tied(0.501)}, "does not give the stored curve"),
    ("own Parameter.prior", {"model": m.Linear1D()}, "model's priors are not"),
    ("own Parameter.prior", {"model": with_prior(stats.norm(2, 1))}, "model's priors are not"),
    ("joint prior", {"priors": lambda named: 1.01 * prior(named)}, "priors are not"),
    ("joint prior", {"priors": {"slope": stats.norm(1.5, 0.1)}}, "priors are not"),
    ("selection", {"selection": lambda x, y: special.ndtr(y - 5.01)}, "selection is not"),
    ("selection", {"selection": lambda x, y: 1 + 0 * y}, "selection is not"),
    ("own equivalency", {"equivalencies": [(u.s, u.m, abs, abs)]}, "the stored curve"),
    ("no errors", {"priors": prior}, "priors cannot be given"),
]


@pytest.mark.parametrize("name, given, message", WRONG)
def test_wrong_code_is_refused_at_once(name, given, message, path):
    fitted(name).write(path)
    with pytest.raises(ValueError, match=message):
        FitResult.read(path, **given)


def test_a_tie_that_agrees_only_at_the_best_fit_is_refused(path):
    (result := fitted("tie")).write(path)
    with pytest.raises(ValueError, match="does not give the stored curve"):
        FitResult.read(path, m.Linear1D(tied={"intercept": lambda _: result["intercept"]}))


@pytest.mark.parametrize("name", ["joint prior", "sampled prior", "selection"])
def test_the_stored_values_are_put_back_where_code_is_missing(name, path):
    (result := fitted(name)).write(path)
    found, expected = (own.predict([3.0, 8.0]) for own in (FitResult.read(path), result))
    assert_same(plain(found), plain(expected), name, 1e-6)


def test_a_release_that_fits_differently_keeps_the_stored_values_and_warns(path):
    (result := fitted("scipy priors")).write(path)
    # Without its prior, the file holds values that this release would not find.
    write_tree(read_tree(path) | {"priors": None}, path, overwrite=True)
    reopened = FitResult.read(path)
    assert repr(reopened) == repr(result)
    assert_same(plain(reopened.predict([3.0, 8.0])), plain(result.predict([3.0, 8.0])), "", 1e-6)
    with pytest.warns(FitWarning, match="fits its data differently"):
        reopened.interval("slope")


def test_compare_says_that_it_needs_the_model(path):
    fitted("custom").write(path)
    table = compare({"bare": FitResult.read(path), "whole": FitResult.read(path, power())})
    assert table["rank"][0] is np.ma.masked and "model=..." in table["note"][0]


def test_masked_findings_and_own_units_come_back_as_they_were(path):
    fitted("no errors").write(path)
    assert FitResult.read(path).p_value is np.ma.masked
    (result := fitted("own units")).write(path, overwrite=True)
    assert FitResult.read(path)["slope"] == result["slope"]


def test_a_reopened_result_is_saved_again_unchanged(path, tmp_path):
    fitted("custom groups").write(path)
    FitResult.read(path).write(copy := tmp_path / "copy.asdf")
    assert_same(*([*stored(FitResult.read(own)).values()] for own in (copy, path)), "copy", 0)


def test_fit_many_keeps_results_that_can_be_saved(path):
    sets = [{"x": X, "y": Y + shift} for shift in (0, 1)]
    with ProcessPoolExecutor(1) as pool:
        for executor in (None, pool):
            table = fit_many(
                TRKFitter(), power(), sets, keep_results=True, executor=executor, **EXACT
            )
            table["result"][1].write(path, overwrite=True)
            assert FitResult.read(path, power()).model.a == table["a"][1] != table["a"][0]
