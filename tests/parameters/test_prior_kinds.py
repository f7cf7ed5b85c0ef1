"""The kinds of object that can, and cannot, be a prior."""

import pickle

import numpy as np
import pytest
from astropy.modeling.models import Linear1D
from fitter_cases import every_fitter, outcome, rows, sampler, trk
from numpy.testing import assert_allclose
from scipy import stats

from astropy_trk.parameters.priors import Priors

new_scipy = pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs a newer scipy")


def single(prior):
    return Priors({"a": prior}, {}, ["a"], ["a"]).single["a"]


@every_fitter
@pytest.mark.parametrize("prior", [stats.norm, stats.gamma, stats.poisson(2), 2.0])
def test_what_is_not_a_frozen_density_is_refused(make, prior):
    with pytest.raises(TypeError, match="prior on slope must be a frozen"):
        make(priors={"slope": prior})(Linear1D(), **rows())


def test_a_prior_needs_a_name_and_single_numbers():
    with pytest.raises(TypeError, match="must name"):
        trk(priors=stats.norm)(Linear1D(), **rows())
    with pytest.raises(ValueError, match="prior on a has arrays"):
        single(stats.norm([0, 1], 1))


def test_a_histogram_needs_no_freezing():
    assert single(stats.rv_histogram(([1, 1], [0, 1, 2]), density=True)).median() == 1


@new_scipy
def test_new_distributions_act_like_frozen_ones():
    for new, old in [
        (stats.Normal(mu=2, sigma=3), stats.norm(2, 3)),
        (stats.Uniform(a=0, b=4), stats.uniform(0, 4)),
        (stats.truncate(stats.Normal(), 0, 1), stats.truncnorm(0, 1)),
        (stats.Mixture([stats.Normal(), stats.Normal()]), stats.norm(0, 1)),
    ]:
        found, points = single(new), np.array([0.1, 0.7])
        for method in ("logpdf", "cdf", "ppf"):
            assert_allclose(getattr(found, method)(points), getattr(old, method)(points))
        assert_allclose(found.support(), old.support())
        assert found.median() == pytest.approx(old.median())


@new_scipy
def test_new_distributions_must_be_continuous_instances():
    for prior in (stats.Normal, stats.Binomial(n=3, p=0.3)):
        with pytest.raises(TypeError, match="prior on a must be"):
            single(prior)


@new_scipy
@every_fitter
def test_every_fitter_takes_a_new_distribution(make):
    fitters = [
        make(priors={"slope": p}) for p in (stats.Normal(mu=2, sigma=0.01), stats.norm(2, 0.01))
    ]
    found, expected = (outcome(fitter, Linear1D(), **rows()) for fitter in fitters)
    assert_allclose(found, expected, rtol=1e-4)


@new_scipy
def test_a_result_with_a_new_distribution_pickles():
    fitter = sampler(priors={"slope": stats.Normal(mu=2, sigma=0.01)})
    fitter(Linear1D(), **rows())
    assert pickle.loads(pickle.dumps(fitter.result))["slope"] == fitter.result["slope"]


def test_a_subset_keeps_its_order():
    # The order of a set changes between runs of Python, and with it the rounding of their sum.
    names = [f"c{number}" for number in range(20)]
    priors = Priors(dict.fromkeys(names, stats.norm(0, 1)), {}, names, names)
    assert list(priors.on(names[::-2]).single) == names[1::2]
