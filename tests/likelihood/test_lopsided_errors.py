"""Asymmetric error bars and asymmetric slop."""

import numpy as np
import pytest
from astropy.modeling.models import Linear1D
from numpy.testing import assert_allclose
from scipy import stats
from slow_awkward import RELATIONS, censor, distance_to_slow_optimum, draw_split, simulate

from astropy_trk import BayesianSampler, FitWarning, MaxLikelihoodFitter, TRKFitter

X, Y = np.arange(1.0, 7.0), np.array([3.1, 4.8, 7.2, 8.9, 11.3, 12.8])


def test_the_bars_show_where_the_true_value_may_lie():
    def heights(y_err):
        return TRKFitter()(Linear1D(), X, Y, x_err=0.1, y_err=y_err)(X)

    assert (heights((0.1, 0.6)) > heights(0.2)).all()
    assert (heights((0.6, 0.1)) < heights(0.2)).all()
    assert_allclose(heights((0.2, 0.2)), heights(0.2), rtol=1e-12)


def test_a_long_bar_to_the_right_moves_the_line_to_the_right():
    right, left = (
        TRKFitter()(Linear1D(), X, Y, x_err=bars, y_err=0.2) for bars in ((0.05, 0.3), (0.3, 0.05))
    )
    assert (right.inverse(Y) > left.inverse(Y)).all()


@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize("limits", [False, True])
@pytest.mark.parametrize("ratios", [(3, 3), (3, 1 / 3), (1 / 3, 3), (1, 3)])
def test_the_fit_is_that_of_the_numerical_convolution_without_slop(ratios, limits, relation):
    data = simulate(relation, 40, slop=(0, 0), x_ratio=ratios[0], y_ratio=ratios[1])
    data = censor(data) if limits else data
    fitter = TRKFitter(method="tangent", slop="none")
    fitter(RELATIONS[relation][0], **data)
    assert distance_to_slow_optimum(fitter.result, relation, data) < 0.01


def test_lopsided_bars_remove_the_bias_of_averaged_ones_and_give_gaussian_pulls():
    data = simulate(size=3000, slop=(0, 0), x_ratio=1 / 3, y_ratio=3)
    fitter = TRKFitter(slop="none")
    averaged = {name: data[name].mean(axis=0) for name in ("x_err", "y_err")}
    assert fitter(Linear1D(), **data | averaged)(3.5) < 8 - 0.3
    assert fitter(Linear1D(), **data)(3.5) == pytest.approx(8, abs=0.02)
    assert stats.kstest(fitter.result.points["pull"], "norm").pvalue > 0.05
    assert fitter.result.chi2 == pytest.approx(3000, abs=3 * np.sqrt(6000))


def lopsided_scatter(relation, size, y_err=0.1):
    """Return points whose slop in y is 0.2 below the curve and 0.6 above."""
    random = np.random.default_rng(0)
    _, truth, function = RELATIONS[relation]
    x = random.uniform(1.5, 5.5, size)
    y = function(x, truth)[0] + draw_split(random, 0.2, 0.6, size)
    return {"x": x, "y": y - draw_split(random, *np.broadcast_to(y_err, 2), size), "y_err": y_err}


@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize("y_err", [0.1, (0.15, 0.05)])
def test_asymmetric_slop_is_recovered(relation, y_err):
    fitter = TRKFitter(slop="asymmetric")
    fitter(RELATIONS[relation][0], **lopsided_scatter(relation, 1500, y_err))
    for name, truth in {**RELATIONS[relation][1], "slop_y_minus": 0.2, "slop_y_plus": 0.6}.items():
        assert fitter.result[name] == pytest.approx(truth, abs=3 * fitter.result.std(name))
    assert fitter.result.std("slop_y_minus") < 0.03


@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize("y_err", [0.1, (0.15, 0.05)])
def test_asymmetric_slop_is_at_the_slow_optimum(y_err, relation):
    data = lopsided_scatter(relation, 150, y_err) | {"x_err": 0.05}
    data["y_err"] = np.outer(np.broadcast_to(y_err, 2), np.ones(150))
    fitter = MaxLikelihoodFitter("d05", slop="asymmetric")
    fitter(RELATIONS[relation][0], **data)
    assert distance_to_slow_optimum(fitter.result, relation, data) < 0.02


@pytest.mark.filterwarnings("ignore:.*lopsided")
@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize("ratio", [1, 3])
def test_asymmetric_slop_on_both_axes_keeps_the_symmetric_scale(ratio, relation):
    data = simulate(relation, 80, x_ratio=ratio, y_ratio=ratio)
    even, lopsided = (TRKFitter(method="tangent", slop=slop) for slop in ("auto", "asymmetric"))
    for fitter in (even, lopsided):
        fitter(RELATIONS[relation][0], **data)
    result = lopsided.result
    assert result.scale == pytest.approx(even.result.scale, rel=1e-6)
    assert result.minus2lnl < even.result.minus2lnl
    # A width may be on its bound, where the likelihood is not level.
    assert distance_to_slow_optimum(result, relation, data, list(RELATIONS[relation][1])) < 0.1


def test_the_sampler_finds_the_asymmetric_slop():
    sampler = BayesianSampler(slop="asymmetric", ess=400, seed=0, progress=False)
    best = TRKFitter(slop="asymmetric")
    for fitter in (sampler, best):
        fitter(Linear1D(), **lopsided_scatter("line", 400))
    for name, truth in (("slop_y_minus", 0.2), ("slop_y_plus", 0.6), ("intercept", 1)):
        samples = sampler.result.samples[name]
        assert samples.mean() == pytest.approx(truth, abs=3 * samples.std())
        assert samples.std() == pytest.approx(best.result.std(name), rel=0.25)


def test_slop_as_lopsided_as_it_can_be_is_not_passed_off_as_measured():
    random = np.random.default_rng(0)
    x = random.uniform(0, 5, 100)
    with pytest.warns(FitWarning, match="lopsided"):
        TRKFitter(slop="asymmetric")(Linear1D(), x, x + random.exponential(size=100), y_err=0.05)


def test_a_bar_of_zero_on_one_side_needs_some_other_width():
    fitter = TRKFitter(slop="none")
    fitter(Linear1D(), X, Y, x_err=0.1, y_err=(0, 0.3))
    assert 0.02 < fitter.result.std("slope") < 0.2
    with pytest.raises(ValueError, match="one side"):
        fitter(Linear1D(), X, Y, y_err=(0, 0.3))
