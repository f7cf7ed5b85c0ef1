"""A few of the trials, on few seeds. run.py runs them all."""

from dataclasses import replace

import numpy as np
import pytest
from cases import TRIALS
from run import fit_once, main, run_trial
from scipy import stats

from astropy_trk import TRKFitter

SEEDS = 30
# Each limit is the full run's, widened by three standard errors of this many seeds.
MOST_ERROR = 0.75 + 3 * np.sqrt(np.pi / 2 / SEEDS)
LEAST_COVERAGE = stats.binom.ppf(stats.norm.cdf(-3), SEEDS, 0.55) / SEEDS
MOST_MISSES = stats.binom.ppf(stats.norm.cdf(3), SEEDS, 0.03) / SEEDS


@pytest.mark.parametrize(
    "name",
    ["parabola-y", "saturation", "cut-sample", "trend", "line-limits", "distances", "instruments"],
)
def test_the_default_is_unbiased_and_covers(name):
    score = run_trial(name, SEEDS)
    assert score.failures == []
    assert np.abs(score.median_error).max() < MOST_ERROR
    assert score.coverage.min() >= LEAST_COVERAGE
    assert score.misses.max() <= MOST_MISSES


@pytest.mark.parametrize("name", ["lognormal", "uniform-line-x"])
def test_a_line_leaves_the_formula_where_its_inputs_show_the_split(name):
    score = run_trial(name, SEEDS)
    assert score.by_integral > 0.7
    assert score.misses.max() <= MOST_MISSES < run_trial(name, SEEDS, method="tangent").misses.max()


def test_the_formula_fails_the_same_limits():
    score = run_trial("trend", SEEDS, method="tangent")
    assert score.by_integral == 0
    assert np.abs(score.median_error).max() > MOST_ERROR
    assert score.coverage.min() < LEAST_COVERAGE
    assert score.misses.max() > MOST_MISSES


@pytest.mark.parametrize("name", ["line-rows-told", "curve-rows"])
def test_a_survey_is_unbiased_and_covers(name):
    test_the_default_is_unbiased_and_covers(name)


@pytest.mark.parametrize("seed", [13, 83])
def test_a_far_tail_with_precise_outputs_converges(seed):
    """Nodes that were too sparse for the cut once gave these a false optimum, or none."""
    assert abs(fit_once("flux-limit", seed, 200, "auto", False).error).max() < 3


def test_ignoring_a_selection_fails_the_same_limits():
    score = run_trial("line-sharp-ignored", SEEDS, method="tangent")
    assert np.abs(score.median_error).max() > MOST_ERROR
    assert score.coverage.min() < LEAST_COVERAGE


def test_a_shared_offset_covers_where_ignoring_it_does_not():
    coverage = run_trial("zero-point", 200, points=40).coverage
    assert ((coverage >= 0.6) & (coverage <= 0.76)).all()
    assert run_trial("zero-point-ignored", 100, points=40).coverage[1] < 0.6


def test_a_row_whose_shift_lies_along_the_curve_leaves_the_hessian_sound():
    trial = replace(TRIALS["distances-curve"], errors=(0, 0.2))
    random, fitter = np.random.default_rng([3069192352, 10]), TRKFitter(slop="y")
    fitter(trial.start(random), **trial.draw(random, 200))
    assert fitter.result.converged
    assert abs(fitter.result["c2"] - 1) < 3 * fitter.result.std("c2") < 0.3


@pytest.mark.parametrize("name", TRIALS)
def test_each_trial_has_its_rows_and_starts_off_the_truth(name):
    trial, random = TRIALS[name], np.random.default_rng(0)
    start, data = trial.start(random), trial.draw(random, 25)
    others = "systematics", "separate", "selection", "log"
    columns = [column for key, column in data.items() if key not in others]
    assert len(data["x"]) == 25 and all(np.isfinite(column).all() for column in columns)
    for parameter, truth in trial.free.items():
        assert abs(getattr(start, parameter).value - truth) == pytest.approx(abs(truth or 1) / 10)


def test_the_command_prints_a_row_for_each_trial_and_parameter(capsys):
    main(["isochron", "--seeds", "2", "--points", "25", "--verbose"])
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert names == ["trial", "isochron", "slope", "intercept"]
