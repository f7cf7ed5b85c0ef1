"""Ties, bounds and priors, against a plain optimiser."""

import numpy as np
import pytest
from astropy.modeling.models import Linear1D
from numpy.testing import assert_allclose
from scipy import stats
from slow_likelihood import line_cost, polish, simulate_line

from astropy_trk import FitWarning, TRKFitter


def fit(data, model=None, **options):
    fitter = TRKFitter(**options)
    fitter(Linear1D() if model is None else model, **data)
    return fitter.result


def test_constraints_match_a_plain_optimiser():
    data = simulate_line(7)
    tied = fit(data, Linear1D(tied={"intercept": lambda m: m.slope / 2}), scale=0.4)
    plain = polish(lambda p: line_cost(data, p[0], p[0] / 2, *p[1:], 0.4), [2, 0.1, 0.3]).x
    assert_allclose(tied.parameters["value"], [plain[0], plain[0] / 2, *plain[1:]], rtol=1e-5)
    assert tied.std("intercept") == pytest.approx(tied.std("slope") / 2)

    with pytest.warns(FitWarning, match="on a bound of slope"):
        bounded = fit(data, Linear1D(bounds={"slope": (0, 1.8)}), scale=0.4)
    fixed = fit(data, Linear1D(1.8, fixed={"slope": True}), scale=0.4)
    plain = polish(lambda p: line_cost(data, 1.8, *p, 0.4), [1, 0.1, 0.3]).x
    for result in (bounded, fixed):
        assert_allclose(result.parameters["value"], [1.8, *plain], rtol=1e-5)
        assert result.std("slope") is np.ma.masked and result.pivot is None


def test_priors_give_the_posteriors_maximum():
    data = simulate_line(8)
    priors = {"slope": stats.norm(1.8, 0.05), "slop_y": stats.lognorm(0.3, scale=0.5)}
    result = fit(data, priors=priors)

    def log_prior(p):
        return sum(prior.logpdf(p[name]) for name, prior in priors.items())

    def cost(p):
        return line_cost(data, *p, result.scale) - 2 * log_prior({"slope": p[0], "slop_y": p[3]})

    assert_allclose(result.parameters["value"], np.abs(polish(cost, [2, 1, 0.1, 0.4]).x), atol=1e-5)
    # The prior on the slope moves the scale, and the one on the slop does not.
    assert result.scale == pytest.approx(fit(data, priors={"slope": priors["slope"]}).scale)
    assert result.scale != pytest.approx(fit(data).scale, rel=1e-3)
    assert_allclose(
        fit(data, priors=log_prior).parameters["value"], result.parameters["value"], atol=1e-5
    )

    model = Linear1D()
    model.slope.prior = priors["slope"]
    assert fit(data, model, priors={"slop_y": priors["slop_y"]})["slope"] == pytest.approx(
        result["slope"]
    )


def test_a_joint_prior_may_be_a_wall():
    data = simulate_line(8)
    with pytest.warns(FitWarning, match="edge of what the prior allows"):
        result = fit(data, Linear1D(1.5, 0), priors=lambda p: 0 if p["slope"] < 1.8 else -np.inf)
    held = fit(data, Linear1D(1.8, fixed={"slope": True}), scale=result.scale)
    assert result.minus2lnl == pytest.approx(held.minus2lnl, abs=2e-3)
    assert result["slope"] == pytest.approx(1.8, abs=1e-3)
