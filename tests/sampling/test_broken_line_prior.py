"""A broken line's default posterior is proper, because its slopes are uniform in angle."""

import numpy as np
import pytest

from astropy_trk import BayesianSampler, FitWarning
from astropy_trk.models import SmoothlyBrokenLinear1D


class FlatSlopes(SmoothlyBrokenLinear1D):
    slope_names = ()


def sample(kind, **options):
    """The break may pass the last point, and then nothing but its prior holds the second slope."""
    x = np.linspace(-2, 2, 15)
    y = x - 0.6 * np.maximum(x - 1, 0) + 0.2 * np.random.default_rng(0).normal(size=15)
    model = kind(1.0, 1.0, 1.0, 0.4, 0.0, fixed={"width": True}, bounds={"x_break": (0, 3)})
    sampler = BayesianSampler("chi2", seed=1, ess=1000, progress=False, **options)
    return sampler(model, x, y, y_err=0.2), sampler.result


def test_the_default_posterior_is_proper():
    model, result = sample(SmoothlyBrokenLinear1D)
    assert result.converged
    # Beyond the data, the angle of the second arm is its prior: as often up as down.
    beyond = model.x_break.posterior > 2
    assert beyond.sum() > 200
    assert np.mean(model.slope_2.posterior[beyond] > 0) == pytest.approx(0.5, abs=0.1)


def test_flat_slopes_are_not():
    with pytest.warns(FitWarning):
        _, result = sample(FlatSlopes, max_steps=1500)
    assert not result.converged
    assert "improper" in [warning.cause for warning in result.warnings]
