"""Data sets that are fitted together give what they give one at a time."""

import warnings

import numpy as np
import pytest
from astropy import units as u
from astropy.modeling.models import Linear1D, Planar2D

from astropy_trk import FitWarning, MaxLikelihoodFitter, TRKFitter, bootstrap, calibrate, fit_many
from astropy_trk.fitting import together
from astropy_trk.likelihood.tangent import scale
from astropy_trk.studies import alike, refit

CASES = {
    "default": (TRKFitter(), {}),
    "slop in y": (TRKFitter(slop="y", method="tangent"), {}),
    "exact x": (TRKFitter(), {"x_err": None}),
    "no errors": (TRKFitter(), {"x_err": None, "y_err": None}),
    "little slop": (TRKFitter(), {"x_err": None, "y_err": 0.5}),
    "weights": (TRKFitter(), {"x_err": None, "point_weights": np.geomspace(1, 1e4, 50)}),
    "given scale": (TRKFitter(scale=0.7), {}),
    "r01": (MaxLikelihoodFitter("r01"), {}),
    "chi2": (TRKFitter(slop="none"), {"xy_corr": 0.3, "point_weights": np.linspace(1, 2, 50)}),
}


def line(seed, slope=1.7, offset=0.0, slop=0.4, size=50):
    random = np.random.default_rng(seed)
    x, (x_err, y_err) = random.normal(3, 1, size), random.uniform(0.05, 0.25, (2, size))
    y = offset + slope * x + random.normal(0, np.hypot(y_err, slop))
    return {"x": x + random.normal(0, x_err), "y": y, "x_err": x_err, "y_err": y_err}


def count_calls(monkeypatch, module, name):
    """Return a list that gets the number of sets that each call fitted together."""
    counts, real = [], getattr(module, name)

    def counted(*arguments):
        counts.append(len(found := real(*arguments)))
        return found

    monkeypatch.setattr(module, name, counted)
    return counts


def assert_same(first, second, tolerance):
    assert first.colnames == second.colnames
    for name in first.colnames:
        a, b = (getattr(table[name], "value", table[name]) for table in (first, second))
        if a.dtype.kind == "f":
            a, b = (own.filled(np.nan) if hasattr(own, "filled") else own for own in (a, b))
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            assert a.tolist() == b.tolist(), name


@pytest.mark.parametrize("study", [bootstrap, calibrate])
@pytest.mark.parametrize("case", CASES)
def test_refits_together_are_those_of_the_loop(case, study, monkeypatch):
    fitter, changes = CASES[case]
    fitter(Linear1D(), **line(1) | changes)
    counts = count_calls(monkeypatch, refit, "refit_together")
    batched = study(fitter.result, 16, seed=2)
    assert sum(counts) >= 12
    monkeypatch.setattr(refit, "batch_size", lambda fit: 1)
    assert_same(batched, study(fitter.result, 16, seed=2), 1e-4)


def test_a_plane_is_refitted_together(monkeypatch):
    data, other = line(1), np.random.default_rng(2).normal(size=50)
    (fitter := TRKFitter())(Planar2D(), data["x"], other, data["y"] + other, z_err=0.2)
    assert together.batch_size(fitter.result.fit) > 1
    batched = bootstrap(fitter.result, 12, seed=2)
    monkeypatch.setattr(refit, "batch_size", lambda fit: 1)
    assert_same(batched, bootstrap(fitter.result, 12, seed=2), 1e-6)


@pytest.mark.parametrize("case", CASES)
def test_fit_many_gives_each_set_its_own_fit(case, monkeypatch):
    fitter, changes = CASES[case]
    monkeypatch.setattr("astropy_trk.studies.many._BATCHES", 1)
    sets = [line(seed, slope, seed) | changes for seed, slope in enumerate(np.linspace(1, 3, 10))]
    odd = [line(20, -2.0), line(21, 0.0), line(22, slop=0.0), line(23, offset=1e7), line(24, 1e4)]
    trend = line(25, slop=0.0)
    trend["y"] += 0.02 * trend["x"] ** 3 * np.random.default_rng(0).normal(size=50)
    sets += [own | changes for own in (*odd, trend)]
    sets += [sets[0] | {"y": sets[0]["y"] * u.m}, sets[1] | {"y": np.full(50, np.nan)}]
    counts = count_calls(monkeypatch, alike, "fit_together")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        batched = fit_many(fitter, Linear1D(), sets)
        alone = fit_many(fitter, Linear1D(), sets, keep_results=True)
    assert sum(counts) >= 6
    alone.remove_column("result")
    assert_same(batched, alone, 3e-4)


def many_both_ways(monkeypatch, sets, **shared):
    """Check ``fit_many`` against a loop, and return how many sets it fitted together."""
    monkeypatch.setattr("astropy_trk.studies.many._BATCHES", 1)
    counts = count_calls(monkeypatch, alike, "fit_together")
    tables, causes = [], []
    for keep in (False, True):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            tables.append(fit_many(TRKFitter(), Linear1D(), sets, keep_results=keep, **shared))
        causes.append([str(warning.message) for warning in caught])
    tables[1].remove_column("result")
    assert_same(*tables, 3e-4)
    assert causes[0] == causes[1]
    return sum(counts)


def test_each_set_has_the_degrees_of_freedom_of_its_own_weights(monkeypatch):
    sets = [line(seed) | {"point_weights": np.geomspace(1, 10**seed, 50)} for seed in range(5)]
    assert many_both_ways(monkeypatch, sets) >= 3


def test_rows_that_are_filtered_out_give_no_more_warnings_in_a_batch(monkeypatch):
    sets = [line(seed) for seed in range(4)]
    for row, own in enumerate(sets):
        own["y"][row] = np.nan
    assert many_both_ways(monkeypatch, sets, filter_non_finite=True) == 3


@pytest.mark.parametrize("offset", [2.46e6, 1e13])
def test_sets_far_from_zero_keep_their_warnings(offset, monkeypatch):
    sets = [line(seed) | {"x_err": None} for seed in range(12)]
    sets = [own | {"x": own["x"] + offset} for own in sets]
    assert many_both_ways(monkeypatch, sets) == (11 if offset < 1e7 else 0)


def test_a_factor_on_a_slop_that_is_not_fitted_is_refused_in_a_batch(monkeypatch):
    names = ["slop_y_factor", "slop_x_factor", "slop_y_factor"]
    sets = [line(seed) | {"x_err": None, name: 2.0} for seed, name in enumerate(names)]
    assert many_both_ways(monkeypatch, sets) == 1


def test_a_set_does_not_inherit_the_first_ones_lack_of_slop(monkeypatch):
    """The precise rows agree, which makes a poorer minimum at zero slop."""
    x, y_err = np.arange(8.0), np.array([0.02, 0.3, 0.3, 0.02, 0.3, 0.3, 0.3, 0.02])
    misses = np.array([0.0, 1.0, -1.0, 0.0, 1.0, -1.0, 1.0, 0.0])
    sets = [{"x": x, "y": 2 * x + size * misses, "y_err": y_err} for size in (0.1, 0.9, 1.0)]
    assert many_both_ways(monkeypatch, sets) == 2


@pytest.mark.parametrize("seed", range(12))
def test_the_direct_scales_are_those_of_the_safeguarded_search(seed, monkeypatch):
    random = np.random.default_rng(seed)
    data = line(seed, random.choice([-1, 1]) * random.uniform(1, 5), size=random.integers(15, 300))
    (fitter := TRKFitter(method="tangent"))(Linear1D(), **data)
    direct = fitter.result.extremes
    monkeypatch.setattr(scale, "is_ordinary", lambda posterior: False)
    fitter(Linear1D(), **data)
    assert_same(direct, fitter.result.extremes, 1e-4)
