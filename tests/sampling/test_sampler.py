"""Running the sampler, and reading its result."""

import astropy.units as u
import numpy as np
import pytest
from astropy.modeling import custom_model
from astropy.modeling.models import Const1D, Gaussian1D, Linear1D
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, stats
from slow_likelihood import simulate_line

from astropy_trk import BayesianSampler, FitWarning, TRKFitter
from astropy_trk.sampling.diagnostics import diagnose
from astropy_trk.sampling.walkers import Ensemble, ImportanceChain

DATA = simulate_line(0)


def sample(model=None, data=DATA, **options):
    sampler = BayesianSampler(**{"seed": 1, "progress": False, **options})
    sampler(Linear1D() if model is None else model, **data)
    return sampler.result


def test_targets_are_met_and_the_model_is_the_optimisers():
    priors = {"slope": stats.norm(2, 0.1), "slop_x": stats.halfnorm(0, 0.1)}
    result = sample(priors=priors)
    assert result.converged and result.ess >= 4000 and result.rhat < 1.01
    assert_array_equal(
        result.model.parameters, TRKFitter(priors=priors)(Linear1D(), **DATA).parameters
    )


def test_seeds():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other, unseeded = (sample(seed=seed, ess=500) for seed in (7, 7, 8, None))
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002
    assert_array_equal(first.samples["slope"], again.samples["slope"])
    assert first.samples["slope"][0] != other.samples["slope"][0]
    repeat = sample(seed=unseeded.summary["seed"][0], ess=500)
    assert_array_equal(repeat.samples["slope"], unseeded.samples["slope"])


@pytest.mark.parametrize("max_steps", [1, 30])
def test_max_steps(max_steps):
    with pytest.warns(FitWarning, match="reached max_steps"):
        result = sample(max_steps=max_steps)
    assert not result.converged and len(result.chain("slope")) <= max_steps


@pytest.mark.parametrize(("kind", "poor"), [(ImportanceChain, 0), (Ensemble, 1)])
def test_ctrl_c_keeps_the_samples(monkeypatch, kind, poor):
    advance, reached = kind.advance, []

    def interrupted(walkers, steps):
        if walkers.steps >= 50:
            reached.append(walkers.steps)
            raise KeyboardInterrupt
        advance(walkers, steps)

    monkeypatch.setattr("astropy_trk.sampling.chains._POOR_EFFICIENCY", poor)
    monkeypatch.setattr(kind, "advance", interrupted)
    sampler = BayesianSampler(seed=1, ess=20_000, progress=False)
    with pytest.raises(KeyboardInterrupt):
        sampler(Linear1D(), **DATA)
    assert [len(sampler.result.chain("slope"))] == reached
    assert not sampler.result.converged and "interrupted" in repr(sampler.result)


def test_progress_counts_towards_the_target(capsys, monkeypatch):
    monkeypatch.setattr("astropy_trk.sampling.chains._PROGRESS_DELAY", 0)
    sample(progress=True, ess=1234)
    assert "1234/1234" in capsys.readouterr().err


def test_constraints_hold_in_every_sample():
    tied = sample(Linear1D(tied={"intercept": lambda m: m.slope / 2}), ess=500).samples
    assert_allclose(tied["intercept"], tied["slope"] / 2)
    bounded = sample(
        Linear1D(1, 1, fixed={"intercept": True}, bounds={"slope": (0, 1.9)}), ess=500
    ).samples
    assert (
        bounded.colnames == ["slope", "slop_x", "slop_y"] and 1.89 < bounded["slope"].max() <= 1.9
    )


@custom_model
def saturating(x, rate=1.0):
    return 1 - np.exp(-rate * x)


@pytest.mark.parametrize(
    ("model", "data", "name"),
    [
        (Linear1D() + Const1D(), DATA, "intercept_0, amplitude_1"),
        (
            Linear1D(),
            {"x": [1, 2, 3], "y": [1, 2.6, 3], "x_err": 0.1, "y_err": 0.1},
            "slop_x, slop_y",
        ),
        (saturating(), {"x": [1, 2, 3, 4, 5], "y": [0.85, 1, 0.95, 1.05, 1], "y_err": 0.1}, "rate"),
    ],
)
def test_improper_posteriors_are_named(model, data, name):
    with pytest.warns(FitWarning, match=f"improper, or runs away, in [a-z, ]*{name}.*prior"):
        assert not sample(model, data).converged


def test_a_prior_cures_an_improper_posterior():
    result = sample(Linear1D() + Const1D(), priors={"amplitude_1": stats.norm(0, 3)})
    assert result.std("amplitude_1") == pytest.approx(3, rel=0.05)


def test_a_higher_peak_is_pointed_out():
    x = np.linspace(0, 10, 101)
    y = Gaussian1D(0.7, 2.5, 0.3)(x) + Gaussian1D(1, 7.5, 0.3)(x)
    model = Gaussian1D(
        1, 2.4, 0.3, fixed={"stddev": True}, bounds={"mean": (0, 10), "amplitude": (0, 5)}
    )
    with pytest.warns(FitWarning, match="higher peak"):
        result = sample(model, {"x": x, "y": y, "y_err": 0.1}, slop="none")
    assert np.median(result.samples["mean"]) == pytest.approx(7.5, abs=0.01)


def test_diagnostics_on_chains_of_known_correlation():
    noise = np.random.default_rng(0).normal(size=(1, 5000, 16))
    chains = signal.lfilter([1], [1, -0.8], noise, axis=1)
    ess, rhat = diagnose(chains)
    assert ess[0] == pytest.approx(chains.size * 0.2 / 1.8, rel=0.1) and rhat[0] < 1.01
    # Walkers that never trade places between two modes.
    ess, rhat = diagnose(noise + 5 * (np.arange(16) < 8))
    assert ess[0] < 50 and rhat[0] > 1.5


def test_result_with_units():
    result = sample(
        data={key: value * (u.s if key[0] == "x" else u.m) for key, value in DATA.items()}
    )
    slope, intercept = result.samples["slope"], result.samples["intercept"]
    assert slope.unit == u.m / u.s and (result.model.slope.posterior == slope).all()

    row = result.parameters[0]
    assert row["median"] == np.median(slope.value) and row["std"] == pytest.approx(
        slope.value.std(), rel=1e-3
    )
    for sigma, mass in ((1, 0.6827), (2, 0.9545), (3, 0.9973)):
        low, high = result.interval("slope", sigma)
        assert (low.value, high.value) == (row[f"lower_{sigma}sigma"], row[f"upper_{sigma}sigma"])
        assert ((slope >= low) & (slope <= high)).mean() == pytest.approx(mass, abs=2e-3)

    crossing = -result.distribution("intercept") / result.distribution("slope")
    assert u.isclose(crossing.pdf_std(), (intercept / slope).std())
    assert abs(np.corrcoef(slope.value, (intercept + slope * result.pivot).value)[0, 1]) < 0.02

    bands, heights = result.predict([2] * u.s, sigma=2)[0], intercept + slope * 2 * u.s
    assert u.allclose(
        [bands["y_lower"], bands["y_upper"]], np.percentile(heights, [2.275, 97.725]), rtol=2e-3
    )
    widths = np.hypot(result.samples["slop_y"], slope * result.samples["slop_x"])
    below = stats.norm.cdf(bands["predictive_upper"].value, heights.value, widths.value).mean()
    assert below == pytest.approx(0.97725, abs=0.004)


def test_slop_alone_can_be_sampled():
    result = sample(Linear1D(2, 1, fixed={"slope": True, "intercept": True}), ess=500)
    assert result.converged and result.samples.colnames == ["slop_x", "slop_y"]


def test_moments_survive_a_posterior_with_no_variance():
    data = {"x": np.arange(1.0, 7), "y": [3.9, 4.1, 7.8, 8.2, 12, 12.3], "x_err": 0.1, "y_err": 0.2}
    first, second = (sample(data=data, seed=seed) for seed in (1, 2))
    assert first.std("slope") == pytest.approx(second.std("slope"), rel=0.15)
    assert first.std("slope") < np.ptp(first.interval("slope"))
    assert first.pivot == pytest.approx(3.5, abs=0.2)
    assert "tails are too heavy" in " ".join(repr(first).split())
