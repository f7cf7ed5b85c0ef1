"""Tangent points, against a dense scan."""

import numpy as np
import pytest
from astropy.modeling import models
from numpy.testing import assert_allclose
from scipy import stats
from slow_likelihood import dense_tangent

from astropy_trk import TRKFitter
from astropy_trk.models import SmoothlyBrokenLinear1D

# The curve, the range of x, and the widths of the ellipses.
CASES = {
    "parabola": (models.Polynomial1D(2, c0=0, c1=0, c2=3), (-1, 1), 0.4, 0.2),
    "sine": (models.Sine1D(1, 1.3, 0.1), (0, 6), 0.6, 0.1),
    "many periods": (models.Sine1D(1, 1.3, 0.1), (0, 150), 0.5, 0.2),
    "narrow Gaussian": (models.Gaussian1D(5, 0.3, 0.02), (-2, 2), 0.5, 0.3),
    "power law": (models.PowerLaw1D(1, 1, -0.4), (1e-3, 0.5), 0.15, 0.08),
    "falling power law": (models.PowerLaw1D(1, 1, 0.7), (0.02, 2), 0.1, 0.3),
    "kink": (SmoothlyBrokenLinear1D(0, 1, 4, -1, 0), (-1, 1), 0.3, 0.3),
}


@pytest.mark.filterwarnings("ignore:TRK has found far more slop")
@pytest.mark.parametrize("scale", [0.2, 3.0])
@pytest.mark.parametrize("name", CASES)
def test_best_tangent(name, scale):
    model, extent, width_x, width_y = CASES[name]
    model, random, size = model.copy(), np.random.default_rng(3), 40
    true_x = random.uniform(*extent, size)
    true_x[:10] = random.normal(0.3, 0.02, 10) if name == "narrow Gaussian" else true_x[:10]
    x_err, y_err = (width * random.uniform(0.6, 1.4, size) for width in (width_x, width_y))
    x = true_x + x_err * random.normal(size=size)
    y = model(true_x) + 1.5 * y_err * random.normal(size=size)
    for parameter in model.param_names:
        model.fixed[parameter] = True
    # A free slop may come to rest where two tangents tie, and either is then right.
    held = {"slop_y": stats.norm(width_y, 1e-3 * width_y)}
    fitter = TRKFitter(method="tangent", slop="y", scale=scale, priors=held)
    fitter(model, x, y, x_err=x_err, y_err=y_err)

    widths = np.hypot(y_err, fitter.result["slop_y"])
    with np.errstate(all="ignore"):
        expected = np.array(
            [
                dense_tangent(lambda at: model.evaluate(at, *model.parameters), *row, scale)
                for row in zip(x, y, x_err, widths)
            ]
        )
    # A kink is rounded over a ten-thousandth of the ellipse's width.
    assert_allclose(fitter.result.points["x_tangent"], expected[:, 0], atol=2e-4 * width_x)
    assert fitter.result.minus2lnl == pytest.approx(expected[:, 1].sum(), abs=5e-3)
