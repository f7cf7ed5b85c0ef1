"""A result that is read from a file gives the figures of the original."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pytest
from awkward_fits import CASES, Ramp, case
from matplotlib.text import Text

from astropy_trk import FitResult, plotting

WITH_CODE = {"soft cut", "groups", "custom", "custom sampled", "custom sheets"}
SIMULATED = partial(plotting.plot_simulated, n=1, seed=0)


def contents(drawing):
    figure = np.ravel(drawing)[0].figure
    arrays = [line.get_xydata() for ax in figure.axes for line in ax.lines]
    arrays += [p.vertices for ax in figure.axes for c in ax.collections for p in c.get_paths()]
    texts = [text.get_text() for text in figure.findobj(Text)]
    plt.close(figure)
    return arrays, texts


def assert_same(plot, result, reopened, rtol=1e-4):
    (arrays, texts), (found, words) = contents(plot(result)), contents(plot(reopened))
    assert words == texts
    for own, expected in zip(found, arrays, strict=True):
        np.testing.assert_allclose(own, expected, rtol=rtol)


@pytest.mark.parametrize("name", CASES)
def test_same_figures(name, tmp_path):
    result = case(name)
    result.write(tmp_path / "fit.asdf")
    reopened = FitResult.read(tmp_path / "fit.asdf")
    plots = [
        plotting.plot_fit,
        plotting.plot_residuals,
        partial(plotting.plot_residuals, pulls=True),
    ]
    plots += [SIMULATED] * (name not in WITH_CODE) + [plotting.plot_scale] * (name == "line")
    if hasattr(result, "chain"):
        plots += [plotting.plot_corner, plotting.plot_trace, plotting.plot_marginal]
    elif "grid" in name:
        plots += [plotting.plot_grid, plotting.plot_marginal]
    for plot in plots:
        # A file holds a selection function as a table, which is interpolated.
        assert_same(plot, result, reopened, 1e-2 if name == "soft cut" else 1e-4)


@pytest.mark.parametrize(
    "plot", [SIMULATED, plotting.plot_scale, partial(plotting.plot_fit, x_range=(-9, 9))]
)
def test_what_needs_the_model_asks_for_it(plot, tmp_path):
    case("custom").write(path := tmp_path / "fit.asdf")
    with pytest.raises(ValueError, match="model="):
        plot(FitResult.read(path))
    assert_same(plot, case("custom"), FitResult.read(path, model=Ramp()))
