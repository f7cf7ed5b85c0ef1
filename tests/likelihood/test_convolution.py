"""The tabulated Mills ratio and the exact derivatives of skewed densities, against slow ones."""

import numpy as np
import pytest
from astropy.modeling import models
from numpy.testing import assert_allclose
from scipy import special

from astropy_trk import TRKFitter
from astropy_trk._differences import differentiate
from astropy_trk.likelihood.convolution import convolved_derivatives, convolved_penalty, mills
from astropy_trk.likelihood.integral import kernel
from astropy_trk.likelihood.tangent import chain_rule


def test_the_mills_ratio_is_exact_to_rounding():
    z = np.concatenate([np.linspace(0, 10, 100_001), np.geomspace(1e-12, 1e15, 10_000)])
    assert_allclose(mills(z), 0.5 * special.erfcx(z * np.sqrt(0.5)), rtol=5e-15)


@pytest.mark.parametrize("blur", [1e-3, 0.3, 30.0])
@pytest.mark.parametrize("count", [1, 2])
def test_derivatives_match_differences_far_into_the_tails(count, blur):
    random = np.random.default_rng(0)
    widths = np.exp(random.uniform(-2, 0, (2 * count, 3000)))
    widths[1, :100] = widths[0, :100]
    size = np.sqrt(blur + (widths**2).mean(axis=0))
    variables = np.array([size * random.normal(0, 4, 3000), blur + 0 * size, *widths])
    units = np.array([np.minimum(size, 3 * blur**0.5), *variables[1:]])

    def penalty(at):
        z, blur, *widths = at
        sided = [np.where(z >= 0, widths[i], widths[i ^ 1]) for i in range(len(widths))]
        return convolved_penalty(np.abs(z), blur, *sided)

    def exact(at):
        return convolved_derivatives(at[0], at[1], np.split(at[2:], count))

    slow, fast = differentiate(penalty, variables, 1e-4 * units), exact(variables)
    scale = 1 + np.abs(slow.value)
    assert_allclose(fast.value, slow.value, rtol=1e-11, atol=1e-11)
    assert np.abs((fast.gradient - slow.gradient) * units / scale).max() < 1e-6
    # Differences of the gradient are far more precise than second differences.
    for step, row, unit in zip(1e-4 * np.eye(len(units))[..., None] * units, fast.hessian, units):
        bend = (exact(variables + step).gradient - exact(variables - step).gradient) / 2e-4
        assert np.abs((row * unit - bend) * units / scale).max() < 1e-5


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyUserWarning")
@pytest.mark.parametrize(
    "model, method",
    [
        (models.Linear1D(1.5, 1), "tangent"),
        (models.Polynomial1D(2, c1=1, c2=0.3), "tangent"),
        (models.Polynomial1D(2, c1=1, c2=0.3), "integral"),
    ],
)
@pytest.mark.parametrize(
    "axes, slop",
    [("y", "both"), ("xy", "both"), ("xy", "none"), ("", "asymmetric"), ("xy", "asymmetric")],
)
def test_a_fit_is_that_of_differenced_densities(axes, slop, model, method, monkeypatch):
    random = np.random.default_rng(5)
    x, errors = random.normal(size=150), random.uniform(0.05, 0.2, (2, 2, 150))
    errors[0, :, :5] = 0.0
    y = model(x) + random.gamma(3, 0.1, 150)
    x += random.normal(0, 0.15, 150)
    bars = {f"{n}_err": tuple(e) if n in axes else e[0] for n, e in zip("xy", errors)}

    def fit():
        fitter = TRKFitter(method=method, **({} if slop == "both" else {"slop": slop}))
        fitter(model, x, y, **bars)
        return fitter.result.record

    fast = fit()
    for module in (chain_rule, kernel):
        monkeypatch.setattr(module, "is_smoothly_skewed", lambda *_: False)
    slow = fit()
    known = slow.stds > 0
    assert np.abs((fast.values - slow.values)[known] / slow.stds[known]).max() < 0.01
    assert_allclose(fast.stds, slow.stds, rtol=0.01)
