"""A user's label stays text, unless it is valid mathtext."""

import pytest
from astropy import units as u
from astropy.modeling.models import Linear1D
from fitter_cases import X, Y, sampler

from astropy_trk import plotting

TEXT, ESCAPED = "cost $5_$", r"cost \$5_\$"


@pytest.fixture(scope="module")
def result():
    fitter = sampler()
    fitter(Linear1D(), X * u.s, Y * u.m, y_err=0.2)
    return fitter.result


def test_legend(result):
    ax = plotting.plot_fit(dict.fromkeys(["_a", TEXT, r"$\alpha_1$", "$5\nor $6"], result))
    ax.figure.canvas.draw()
    found = [text.get_text() for text in ax.get_legend().get_texts()]
    assert found == ["_a", ESCAPED, r"$\alpha_1$", "\\$5\nor \\$6"]


@pytest.mark.parametrize("plot", [plotting.plot_fit, plotting.plot_residuals])
@pytest.mark.parametrize(("label", "shown"), [(TEXT, ESCAPED), ("US$", r"US\$"), ("$x$", "$x$")])
def test_axes(result, plot, label, shown):
    ax = plot(result, labels=[label, label])
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == shown + r" [$\mathrm{s}$]"


def test_data():
    ax = plotting.plot_data(X, Y, labels=[TEXT, TEXT], label="_" + TEXT)
    (entry,) = ax.legend().get_texts()
    ax.figure.canvas.draw()
    assert (entry.get_text().strip(), ax.get_ylabel()) == ("_" + ESCAPED, ESCAPED)


def test_parameters(result):
    figure = plotting.plot_corner(result, labels={"slope": TEXT})
    figure.canvas.draw()
    assert figure.axes[0].get_title().startswith(ESCAPED)
    ax = plotting.plot_marginal(result, "slope", labels={"slope": TEXT})
    ax.figure.canvas.draw()
    assert ax.get_xlabel().startswith(ESCAPED)
