import astropy.units as u
import numpy as np
import pytest
from astropy.convolution import convolve_models
from astropy.modeling.models import Box1D, Const1D, Gaussian1D, Linear1D
from astropy.table import QTable
from astropy.utils.exceptions import AstropyUserWarning
from study_cases import CASES, LINE, fit, line_data

from astropy_trk import (
    BayesianSampler,
    Chi2GridFitter,
    FitWarning,
    MaxLikelihoodFitter,
    TRKFitter,
    bootstrap,
)
from astropy_trk.studies.parallel import spawn_seeds
from astropy_trk.studies.resampling import drawn_rows


@pytest.mark.parametrize("case", CASES)
def test_a_draw_equals_a_fresh_fit_of_its_rows(case):
    fitter, model, data = CASES[case]
    result = fit(fitter, model, data)
    draws = bootstrap(result, 3, seed=1)
    # A draw keeps the fit's kind of population, which a fresh fit chooses anew.
    adapts = result.statistic == "trk" and result.method == "integral"
    for draw, seed in zip(draws, spawn_seeds(1, 3)):
        rows = drawn_rows(seed, 60)
        fresh = fit(fitter, model, {key: value[..., rows] for key, value in data.items()})
        for name in (fresh.model.cov_matrix if adapts else fresh.covariance).param_names:
            assert abs(draw[name] - fresh[name]) < (0.5 if adapts else 0.01) * fresh.std(name), name
        if fresh.scale is not None and "trk_scale" in draws.colnames:
            assert u.isclose(draw["trk_scale"], fresh.scale, rtol=0.005)


def test_the_scale_is_searched_for_in_every_draw():
    draws = bootstrap(fit(*CASES["trk"]), 10, seed=0)
    assert len(set(draws["trk_scale"])) == 10


def test_the_spread_is_the_standard_error_of_a_mean():
    y = np.random.default_rng(0).normal(size=100)
    result = fit(TRKFitter(slop="none"), Const1D(), {"x": np.arange(100), "y": y, "y_err": 5.0})
    spread = bootstrap(result, 600, seed=0)["amplitude"].std()
    assert spread == pytest.approx(y.std() / 10, rel=3 / np.sqrt(2 * 600))


def test_masked_rows_are_never_drawn():
    y = np.ma.masked_array(np.append(-999.0, LINE["y"]), np.arange(61) == 0)
    padded = {key: np.append(1.0, value) for key, value in LINE.items()} | {"y": y}
    draws = [bootstrap(fit(TRKFitter(), Linear1D(), data), 3, seed=2) for data in (LINE, padded)]
    np.testing.assert_allclose(draws[0]["slope"], draws[1]["slope"], rtol=1e-9)


def test_a_convolved_model_is_resampled_by_weights():
    kernel = Gaussian1D(1, 0, 0.5, fixed=dict.fromkeys(Gaussian1D.param_names, True))
    shape = Gaussian1D(2, 0, 1, fixed={"mean": True, "stddev": True})
    model, x = convolve_models(shape, kernel), np.linspace(-6, 6, 41)
    profile = model(x) / 2
    y = 2 * profile + np.random.default_rng(0).normal(0, 0.1, 41)
    result = fit(TRKFitter(slop="none"), model, {"x": x, "y": y, "y_err": 0.1})
    for draw, seed in zip(bootstrap(result, 3, seed=1), spawn_seeds(1, 3)):
        rows = drawn_rows(seed, 41)
        exact = profile[rows] @ y[rows] / (profile[rows] @ profile[rows])
        assert draw["amplitude_0"] == pytest.approx(exact, rel=1e-5)


@pytest.mark.parametrize(
    ("fitter", "optimiser"),
    [
        (BayesianSampler(ess=200, seed=1, progress=False), TRKFitter()),
        (Chi2GridFitter(progress=False), MaxLikelihoodFitter("chi2")),
        (
            Chi2GridFitter({"slope": (1, 3, 30), "intercept": (-3, 5, 30)}, progress=False),
            MaxLikelihoodFitter("chi2"),
        ),
    ],
)
def test_samplers_and_grids_are_refitted_by_the_optimiser(fitter, optimiser):
    draws = [bootstrap(fit(f, Linear1D(), LINE), 4, seed=3) for f in (fitter, optimiser)]
    np.testing.assert_allclose(draws[0]["slope"], draws[1]["slope"], rtol=1e-5)


def test_a_parameter_that_a_draw_leaves_open_is_masked():
    # Only row 5 lies in the box.
    model = Const1D() + Box1D(1, 5, 0.5, fixed={"x_0": True, "width": True})
    x = np.arange(20.0)
    data = {"x": x, "y": (x == 5) + 0.1 * np.cos(2 * x), "y_err": 0.1}
    with pytest.warns(AstropyUserWarning, match="of 12 refits failed or left a parameter open"):
        draws = bootstrap(fit(TRKFitter(slop="none"), model, data), 12, seed=0)
    missed = [5 not in drawn_rows(seed, 20) for seed in spawn_seeds(0, 12)]
    assert draws["amplitude_1"].mask.tolist() == missed
    assert np.isfinite(draws["amplitude_0"]).all()


def test_a_failed_draw_is_a_masked_row_with_its_reason():
    data = {"x": [1.0, 2, 3], "y": [1.0, 2.2, 2.9], "y_err": 0.1}
    with pytest.warns(AstropyUserWarning, match="fewer distinct detections"):
        draws = bootstrap(fit(TRKFitter(slop="none"), Linear1D(), data), 30, seed=0)
    single = [len(set(drawn_rows(seed, 3))) == 1 for seed in spawn_seeds(0, 30)]
    assert draws["slope"].mask.tolist() == (~draws["converged"]).tolist() == single


@pytest.mark.parametrize("ending", ["ecsv", "fits"])
def test_draws_round_trip(ending, tmp_path):
    draws = bootstrap(fit(*CASES["units"]), 3, seed=0)
    draws.write(tmp_path / f"draws.{ending}")
    assert (QTable.read(tmp_path / f"draws.{ending}")["slope"] == draws["slope"]).all()


# An unfinished fit may be doubted for other causes too.
@pytest.mark.filterwarnings("ignore::astropy_trk.FitWarning")
def test_bad_arguments_are_refused():
    result = fit(*CASES["d05"])
    with pytest.raises(TypeError, match="takes the result of a fit, as in fitter.result"):
        bootstrap(result.model)
    for n in (0, 2.5, True):
        with pytest.raises(ValueError, match="n must be a positive integer"):
            bootstrap(result, n)
    with pytest.warns(FitWarning, match="did not converge"):
        unfinished = fit(CASES["d05"][0], Gaussian1D(1, 0, 1), {**line_data(), "maxiter": 1})
    with pytest.raises(ValueError, match="not defined for a fit that did not converge"):
        bootstrap(unfinished)
