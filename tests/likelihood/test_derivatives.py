"""Each likelihood's gradient and Hessian, against differences of its own deviance."""

import numpy as np
import pytest
from astropy.modeling import custom_model, models
from likelihood_cases import build
from scipy import stats

from astropy_trk.likelihood.posterior import Posterior
from astropy_trk.likelihood.tangent.terms import TERMS, Term
from astropy_trk.models import AngleLine1D, SmoothlyBrokenLinear1D

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ROWS, KINDS = 24, ["trk", "chi2", "d05", "r01", "integral"]
MODELS = {
    "line": models.Linear1D(0.8, 0.3),
    "angle": AngleLine1D(0.6, 0.3),
    "parabola": models.Polynomial1D(2, c0=0.3, c1=0.8, c2=0.2),
    "exponential": models.Exponential1D(1.2, 2.0),
    "kink": SmoothlyBrokenLinear1D(0.1, 0.2, 1.2, 0.3, 0.0, fixed={"width": True}),
    "plane": models.Planar2D(0.8, -0.5, 0.3),
    "surface": custom_model(lambda x, y, a=0.8, b=0.3, c=0.1: a * x + np.exp(b * y) + c * x * y)(),
}
SOME, ONES = np.arange(ROWS) % 5 == 0, np.ones(ROWS)
AWKWARD = {
    "correlated": ({"xy_corr": np.linspace(-0.8, 0.8, ROWS)}, {}),
    "lopsided": ({"x_err": (0.1 * ONES, 0.17 * ONES), "y_err": (0.25 * ONES, 0.15 * ONES)}, {}),
    "y limits": ({"y_upper_limit": SOME, "y_lower_limit": np.roll(SOME, 2)}, {}),
    "x limits": ({"x_upper_limit": SOME, "x_lower_limit": np.roll(SOME, 2)}, {}),
    "tails": ({}, {"tails": "fit"}),
    "asymmetric slop": ({}, {"slop": "asymmetric"}),
    "factors": ({"slop_y_factor": np.linspace(0.5, 2, ROWS)}, {}),
    "weights": ({"point_weights": np.linspace(0.3, 2, ROWS)}, {}),
}
AWKWARD["all at once"] = (
    {
        k: v
        for n in ("correlated", "lopsided", "y limits", "weights")
        for k, v in AWKWARD[n][0].items()
    },
    {"tails": "fit"},
)
UNDEFINED = {("chi2", "asymmetric slop"), ("r01", "asymmetric slop")}
UNDEFINED |= {("chi2", "factors"), ("r01", "factors")}


def sample(model):
    random, names = np.random.default_rng(4), "xyz"[: model.n_inputs + 1]
    true = random.normal(size=(model.n_inputs, ROWS))
    values = np.vstack([true, model(*true)]) + 0.25 * random.normal(size=(len(names), ROWS))
    errors = random.uniform(0.1, 0.2, values.shape)
    return dict(zip(names, values)) | {f"{n}_err": e for n, e in zip(names, errors)}


def check(objective, function, params, index, with_hessian=True):
    """Compare in standard deviations, by five-point differences along axes and mixed moves."""
    value, gradient, hessian = (part[0] for part in objective.derivatives(params[None], index))
    size, unit = len(index), (np.abs(hessian.diagonal()) + 1) ** -0.5
    # The deviance changes on the scale of the slop's own variance, however little it bends there.
    slop = getattr(objective, "likelihood", objective).parameters.mask("slop")[index]
    unit = np.where(slop, np.minimum(unit, params[index]), unit)
    mixed = np.random.default_rng(0).normal(size=(size, size))
    moves = np.vstack([np.eye(size), mixed / np.linalg.norm(mixed, axis=1, keepdims=True)]) * unit
    step, trials = 0.01, np.tile(params, (4, len(moves), 1))
    trials[..., index] += step * np.array([-2, -1, 1, 2])[:, None, None] * moves
    centre = function(params[None])[0]
    rises = function(trials.reshape(-1, len(params))).reshape(4, -1) - centre
    assert value == pytest.approx(centre, abs=1e-5)
    assert moves @ gradient == pytest.approx([1, -8, 8, -1] @ rises / (12 * step), abs=1e-3)
    if with_hessian:
        trust = [1.0] if isinstance(objective, Posterior) else []
        bends = ((moves @ objective.information(params, index, *trust)) * moves).sum(axis=1)
        assert bends == pytest.approx([-1, 16, 16, -1] @ rises / (12 * step**2), abs=1e-2)


def check_likelihood(model, data, kind, with_hessian=True, **options):
    # Too little slop makes the deviance convex in it, as at the minimum that `information` is for.
    likelihood, params = build(model, data, kind, 0.1, **options)
    free = np.flatnonzero(likelihood.parameters.free)
    check(likelihood, likelihood.deviance, params, free, with_hessian)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", MODELS)
def test_models(name, kind):
    # A model's second derivative by the place of a kink is a spike.
    check_likelihood(MODELS[name], sample(MODELS[name]), kind, with_hessian=name != "kink")


@pytest.mark.parametrize("name", ["line", "parabola"])
@pytest.mark.parametrize(
    "kind, awkward", [(k, a) for k in KINDS for a in AWKWARD if (k, a) not in UNDEFINED]
)
def test_awkward_errors(kind, awkward, name):
    more, options = AWKWARD[awkward]
    check_likelihood(MODELS[name], sample(MODELS[name]) | more, kind, **options)


@pytest.mark.parametrize("kind", ["trk", "chi2", "d05"])
@pytest.mark.parametrize("name", ["line", "parabola", "exponential"])
def test_exact_inputs(name, kind):
    # There the information is Gauss-Newton's, which is exact only on a linear model.
    data = sample(MODELS[name]) | {"x_err": None}
    check_likelihood(MODELS[name], data, kind, with_hessian=name != "exponential")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", ["mixture", "spline", "cut"])
@pytest.mark.parametrize("name", ["line", "parabola"])
def test_populations(name, shape, weighted):
    data = sample(MODELS[name]) | (AWKWARD["weights"][0] if weighted else {})
    check_likelihood(MODELS[name], data, "integral", shape=shape)


@pytest.mark.parametrize("shape", ["mixture", "trend", "mixture with trend"])
@pytest.mark.parametrize("name", ["plane", "surface"])
def test_populations_beside_an_exact_input(name, shape):
    check_likelihood(MODELS[name], sample(MODELS[name]) | {"y_err": None}, "integral", shape=shape)


def test_the_formula_by_its_scale():
    likelihood, params = build(MODELS["line"], sample(MODELS["line"]), "trk")
    check(likelihood, likelihood.deviance, params, np.arange(len(params)))


@pytest.mark.parametrize("kind", ["trk", "integral"])
@pytest.mark.parametrize("name", ["line", "exponential"])
def test_a_batch_and_a_subset_agree_with_the_whole(name, kind):
    likelihood, params = build(MODELS[name], sample(MODELS[name]), kind)
    index, batch = np.flatnonzero(likelihood.parameters.free), np.array([params, 1.05 * params])
    whole, part = (
        likelihood.derivatives(batch[1:], index),
        likelihood.derivatives(batch, index[1::2]),
    )
    assert part.gradient[1] == pytest.approx(whole.gradient[0, 1::2], rel=1e-6)
    assert part.hessian[1] == pytest.approx(whole.hessian[0, 1::2, 1::2], rel=1e-3, abs=1e-3)


PRIORS = {
    "none": None,
    "single": {"slope": stats.norm(0.7, 0.05), "slop_y": stats.lognorm(0.5, scale=0.3)},
    "joint": lambda p: -0.5 * ((p["slope"] * p["intercept"] - p["slop_y"]) / 0.05) ** 2,
}


@pytest.mark.parametrize("kind", ["trk", "d05", "integral"])
@pytest.mark.parametrize("priors", PRIORS)
def test_posteriors(priors, kind):
    likelihood, params = build(MODELS["line"], sample(MODELS["line"]), kind, priors=PRIORS[priors])
    posterior = Posterior.of(likelihood)
    check(posterior, posterior, params, np.flatnonzero(posterior.free))


@pytest.mark.parametrize("term", [Term(2), Term(0, 1), Term(1, 1), Term(2, -1, "normal")], ids=str)
def test_a_new_statistic_may_have_any_powers(term, monkeypatch):
    monkeypatch.setitem(TERMS, "trk", term)
    line = MODELS["line"]
    likelihood, params = build(line, sample(line), "trk", 0.1)
    free = np.flatnonzero(likelihood.parameters.free)
    check(likelihood, likelihood.deviance, params, free)
