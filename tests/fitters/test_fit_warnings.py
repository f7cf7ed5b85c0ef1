"""A fit warns once for each cause, and its result keeps the warnings."""

import pickle
import warnings

import numpy as np
import pytest
from astropy.modeling.models import Const1D, Gaussian1D, Linear1D

from astropy_trk import FitWarning, TRKFitter

X, NOISE = np.random.default_rng(0).normal(size=(2, 40))
BOUNDED = {"bounds": {"slope": (0, 1.8), "intercept": (0.2, 1)}}


@pytest.mark.parametrize("method", ["tangent", "integral"])
@pytest.mark.parametrize(
    "model, maxiter, causes",
    [
        (Linear1D(), 200, set()),
        (Linear1D(1, 0.5, **BOUNDED), 200, {"bound"}),
        (Linear1D(1, 0, bounds={"slope": (0, 1.5)}) + Const1D(), 200, {"bound", "degeneracy"}),
        (Gaussian1D(5, 3, 1.5, fixed={"mean": True}), 1, {"convergence"}),
    ],
)
def test_each_cause_is_raised_once_and_kept(model, maxiter, causes, method):
    fitter = TRKFitter(method=method, slop="y")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitter(model, X, 2 * X + 0.3 * NOISE, x_err=0.05, y_err=0.1, maxiter=maxiter)
        result = fitter.result
        assert str(result) and len(result.summary) and len(result.points)
    assert all(w.category is FitWarning and w.filename == __file__ for w in caught)
    raised = [(w.message.cause, str(w.message)) for w in caught]
    assert len(dict(raised)) == len(raised)
    assert causes <= set(dict(raised)) and bool(causes) == bool(raised)
    for kept in (result, pickle.loads(pickle.dumps(result))):
        assert [(w.cause, str(w)) for w in kept.warnings] == raised
