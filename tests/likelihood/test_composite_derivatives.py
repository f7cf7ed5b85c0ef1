"""The derivatives of likelihoods of groups and shared errors, against differences."""

import numpy as np
import pytest
from astropy.modeling.models import Exponential1D, Linear1D
from shared_cases import DENSE, EXACT, GROUPS, HOST, SOURCES, UNCERTAIN, N, X, Y, fit
from test_derivatives import check

from astropy_trk import MaxLikelihoodFitter, TRKFitter

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

OWN = {"groups": GROUPS, "separate": ["slop_y"]}
KINDS = {
    "groups": OWN,
    "sources": {"systematics": SOURCES},
    "distances": {"systematics": {"host": {"x": 0.05, "y": 0.3, "per": HOST}}},
    "limits": {"systematics": SOURCES, "y_upper_limit": np.arange(N) % 7 == 0},
    "dense": {"y_cov": DENSE},
    "dense groups": {"y_cov": DENSE} | OWN,
}


@pytest.mark.parametrize("statistic", ["exact", "d05", "population"])
@pytest.mark.parametrize("model", [Linear1D(2, 1), Exponential1D(10, 5)], ids=["line", "curve"])
@pytest.mark.parametrize("kind", KINDS)
def test_near_the_best_fit(kind, model, statistic):
    data = (EXACT if statistic == "exact" else UNCERTAIN) | KINDS[kind]
    data["y"] = Y - 2 * X - 1 + model(X)
    if "separate" in data:
        data["separate"] = [model.param_names[0], "slop_y"]
    options = {"n_gaussians": 1} if statistic == "population" else {}
    fitter = MaxLikelihoodFitter(statistic.replace("exact", "trk"), **options)
    found = fit(data, fitter, model).fit
    likelihood, params = found.solution.likelihood, found.solution.params
    params = params + 0.1 * found.root.sum(axis=0)
    # With exact x, a curve's Hessian is taken in the Gauss-Newton form.
    is_whole = isinstance(model, Linear1D) or statistic != "exact"
    free = np.flatnonzero(likelihood.parameters.free)
    check(likelihood, likelihood.deviance, params, free, is_whole)


@pytest.mark.parametrize("tails", [None, 4])
def test_with_clumps_or_tails(tails):
    inputs = EXACT if tails else UNCERTAIN | {"x": X + HOST}
    data = inputs | {"y": Y + 2 * (inputs["x"] - X), "systematics": SOURCES}
    found = fit(data, TRKFitter(slop="y", tails=tails)).fit
    likelihood, params = found.solution.likelihood, found.solution.params
    assert tails or likelihood.problem.clumps
    free = np.flatnonzero(likelihood.parameters.free)
    check(likelihood, likelihood.deviance, params + 0.1 * found.root.sum(axis=0), free, True)
