"""Likelihoods at stated parameters, with no fit, for the tests that look at them directly."""

import numpy as np
from scipy.special import ndtr

from astropy_trk._quiet import quietly
from astropy_trk.data.dataset import DATA_KEYWORDS, read_data
from astropy_trk.fitting.assemble import assemble
from astropy_trk.fitting.options import Options
from astropy_trk.likelihood.integral.choice import latent_axes
from astropy_trk.likelihood.integral.likelihood import IntegralLikelihood
from astropy_trk.likelihood.integral.mixture import CutGaussian, Mixture
from astropy_trk.likelihood.integral.population import Axes
from astropy_trk.likelihood.integral.spline import EdgedSpline
from astropy_trk.likelihood.integral.split_prior import SplitPrior
from astropy_trk.likelihood.tangent.likelihood import TangentLikelihood
from astropy_trk.modeling.function import ModelFunction
from astropy_trk.parameters.parameter_set import Block

ASYMMETRY, NU, SCALE = 0.3, 4.0, 0.7


def dataset(columns, n_inputs=1):
    keywords = {name: columns.get(name) for name in DATA_KEYWORDS}
    values = (columns.get(name) for name in "xyz")
    return read_data(*values, keywords, n_inputs=n_inputs, filter_non_finite=False)


def population(problem, kind):
    """Return a population whose coordinates are in the data's own units."""
    latent, (centre, unit) = latent_axes(problem), problem.start.scaling
    exact = [axis for axis in range(len(unit) - 1) if axis not in latent]
    axes, size = Axes(latent, exact, -(centre / unit)[:-1], 1 / unit[:-1]), len(latent)
    if kind == "cut":
        return CutGaussian(problem, axes, np.array([0.2, 0.6]))
    if kind == "spline":
        x = np.sort(problem.data.values[0])
        spline = EdgedSpline(problem, axes, x, np.full(len(x), 0.02), 4)
        spline.table[0, :3], spline.table[0, -2:] = [0.4, -0.3, 0.2], np.log([0.4, 0.5])
        return spline
    shape = 0.7 * np.eye(size) + 0.3
    means, covariances, fractions = [0.1], [1.2 * shape], [1.0]
    if "mixture" in kind:
        means, covariances, fractions = [-0.7, 0.8], [0.3 * shape, 0.6 * shape], [0.4, 0.6]
    trend = np.full((size, len(exact)), 0.3) if "trend" in kind else None
    parts = np.outer(means, np.ones(size)), np.array(covariances), np.array(fractions)
    return Mixture(problem, axes, *parts, trend)


@quietly
def build(model, columns, kind, widths=0.2, shape="gaussian", **options):
    """Return a likelihood, and the vector of the model as it stands with these widths of slop.

    ``kind`` is "integral", whose population has the given ``shape``, or a tangent statistic.
    """
    data = dataset(columns, model.n_inputs)
    function = ModelFunction(model, data, None, adopt_domains=False)
    if kind in ("trk", "r01"):
        options.setdefault("scale", [SCALE] * model.n_inputs)
    options = Options("trk" if kind == "integral" else kind, **options)
    problem = assemble(function, data, options, maxiter=5)
    parameters = problem.parameters
    if kind == "integral":
        parameters = parameters.with_block(population(problem, shape))
        likelihood = IntegralLikelihood(
            problem, parameters, problem.statistic, SplitPrior.of(problem)
        )
    else:
        if problem.log_scales is not None:
            parameters = parameters.with_block(Block("scale", problem.log_scales, free=False))
        likelihood = TangentLikelihood(problem, parameters, problem.statistic)
    params, slop = parameters.start.copy(), parameters.blocks["slop"]
    own = likelihood.relation.reparametrisation
    params[parameters["curve"]] = own.from_model(function.start[function.free][None])[0]
    params[parameters["slop"]] = np.where(slop.fitted, (widths / slop.units) ** 2, slop.floor)
    params[parameters.mask("asymmetry") & parameters.free] = ASYMMETRY
    params[parameters["tails"]] = 1 / NU
    return likelihood, params


def named(likelihood, params):
    """Return each parameter's value, and the population's own coordinates."""
    parameters = likelihood.parameters
    values = dict(zip(parameters.names, parameters.values(params[None])[:, 0]))
    return values | {"population": params[parameters["population"]]}


def row_log_densities(likelihood, params):
    """Share out ``log_prob``, for unweighted rows that all have the same constant."""
    halves = -0.5 * likelihood.terms(params[None])[0]
    return halves + (likelihood.log_prob(params) - halves.sum()) / len(halves)


def blurred_split_normal(offset, minus, plus, blur):
    """Return the density of a split normal plus a Gaussian: two skew normals' halves."""
    total = 0.0
    for side, width in ((-1, minus), (1, plus)):
        both = np.hypot(width, blur)
        half = ndtr(side * offset * width / (both * np.maximum(blur, 1e-100)))
        total = total + width / both * np.exp(-0.5 * (offset / both) ** 2) * half
    return total * np.sqrt(2 / np.pi) / (minus + plus)
