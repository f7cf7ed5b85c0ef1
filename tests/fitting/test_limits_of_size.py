"""A large request works in modest memory, or is refused at once by name."""

import gc
import re
import tracemalloc

import numpy as np
import pytest
from astropy.modeling.models import Chebyshev1D, Linear1D
from fitter_cases import X, Y, every_fitter
from numpy.testing import assert_allclose

from astropy_trk import BayesianSampler, Chi2GridFitter, MaxLikelihoodFitter

# Chebyshev's own nodes, on which a polynomial of any degree is well determined.
NODES = np.cos(np.pi * (np.arange(500) + 0.5) / 500)
HEIGHTS = np.random.default_rng(0).normal(np.sin(5 * NODES), 0.1)


@pytest.fixture
def memory():
    """Return a function that gives the bytes held now, and the most held so far."""
    # The first fit imports modules, which stay.
    MaxLikelihoodFitter()(Chebyshev1D(2, domain=(-1, 1)), NODES, HEIGHTS, y_err=0.05)
    tracemalloc.start()
    yield tracemalloc.get_traced_memory
    tracemalloc.stop()


@pytest.mark.parametrize(("statistic", "degree"), [("trk", 100), ("chi2", 100), ("trk", 200)])
def test_many_parameters_take_memory_in_proportion_and_give_it_back(statistic, degree, memory):
    fitter, design_matrix = MaxLikelihoodFitter(statistic), 8 * len(NODES) * (degree + 1)
    found = fitter(
        Chebyshev1D(degree, domain=(-1, 1)), NODES, HEIGHTS, y_err=0.05
    ).parameters.copy()
    del fitter
    gc.collect()
    kept, peak = memory()
    # Anything of the order of N p^2 would be a hundred such matrices or more.
    assert peak < 50 * design_matrix and kept < 2 * design_matrix
    assert_allclose(found, np.polynomial.chebyshev.chebfit(NODES, HEIGHTS, degree), atol=1e-6)


def test_a_grid_of_nine_axes_is_refused_with_the_limit(memory):
    with pytest.raises(ValueError, match=r"limit.*\d|\d.*limit"):
        Chi2GridFitter()(Chebyshev1D(8), NODES, HEIGHTS, y_err=0.1)
    assert memory()[1] < 50e6


def assert_works_or_is_refused(name, make, **arguments):
    try:
        line = make()(Linear1D(), X, Y, y_err=0.2, **arguments)
    except (TypeError, ValueError) as refusal:
        assert re.search(rf"\b{name}\b", str(refusal))
    else:
        assert_allclose(line.parameters, np.polyfit(X, Y, 1), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:.*max_steps:astropy_trk.FitWarning")
@pytest.mark.parametrize(
    ("name", "options"),
    [("ess", {"ess": 1e12, "max_steps": 200}), ("max_steps", {"ess": 200, "max_steps": np.inf})],
)
def test_a_boundless_run_of_the_sampler(name, options, memory):
    options = {"slop": "none", "seed": 1, "progress": False, **options}
    assert_works_or_is_refused(name, lambda: BayesianSampler(**options))
    assert memory()[1] < 50e6


@every_fitter
@pytest.mark.parametrize("maxiter", [None, np.inf, 10**12])
def test_no_limit_on_iterations(make, maxiter):
    assert_works_or_is_refused("maxiter", make, maxiter=maxiter)
