"""Where a new object lies on one axis, given a measurement of the others.

A measurement says less than it seems to, since more objects scatter out of the crowded middle of
a population than into it. So a prediction needs the population, as well as the relation.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from .._typing import Array
from ..data.split_normal import split_cumulants, split_deviates
from ..fitting.uncertainty import degrees_of_freedom
from ..likelihood.densities import Split, combine_splits
from ..likelihood.integral.mixture import fit_mixture
from ..likelihood.integral.population import Population
from ..likelihood.residuals import standard_penalty
from .curve import FittedCurve, SampledCurve, thinned

__all__ = ["Predictor", "normal_draws"]

DRAWS = 2048
# The objects that are predicted at once, and the rows to which a population is fitted.
_OBJECTS, _ROWS = 100, 2000
_MOST_GAUSSIANS, _ROWS_PER_GAUSSIAN = 4, 30
# The nodes on which x is sought, how often they close in, and the -2 ln p that they leave out.
_NODES, _ZOOMS, _NEGLIGIBLE = 400, 4, 30.0
_SUPPORT = 6.0
# So many degrees of freedom make Student's t a Gaussian.
_KNOWN = 1e9


def normal_draws(count: int, size: int) -> Array:
    """Return (count, size) unit Gaussian numbers, which are evener than random ones."""
    from scipy.stats import qmc

    return special.ndtri(qmc.Sobol(size, seed=0).random(count))


class _Gaussians(NamedTuple):
    """The population of new objects' true inputs, with their slop."""

    means: Array
    covariances: Array
    fractions: Array


class Predictor:
    """Its arrays are in the units of the fitted axes."""

    def __init__(self, curve: FittedCurve) -> None:
        self._curve, self._fit = curve, curve.fit
        self._likelihood, self._start = (
            curve.fit.solution.likelihood,
            curve.fit.solution.problem.start,
        )
        self._centre, self._unit = self._start.scaling

    def outputs(self, inputs: Array, errors: Array | None, levels: Array) -> Array:
        """Return the (levels, M) quantiles of the true output. Inputs with no errors are true."""
        if errors is not None and not self._curve.is_pointwise:
            raise ValueError("x_err needs a model that can be evaluated anywhere.")
        if errors is None and not (
            self._curve.is_sampled or "tails" in self._likelihood.parameters
        ):
            return self._about_the_best(inputs, levels)
        size, found = len(inputs), []
        normal = normal_draws(DRAWS, 2 * size + 3)[np.random.default_rng(0).permutation(DRAWS)].T
        slop = split_deviates(normal[: size + 1, :, None], *self._curve.slop_widths(self._vectors))
        slop = slop * self._stretch(self._vectors, normal[-1, :, None])
        scaled = (inputs - self._centre[:-1, None]) / self._unit[:-1, None]
        step = _OBJECTS if self._curve.is_pointwise else inputs.shape[1]
        for first in range(0, inputs.shape[1], step):
            at = scaled[:, first : first + step]
            if errors is None:
                on_curve = [x - move if move.any() else x for x, move in zip(at, slop)]
            else:
                widths = errors[:, first : first + step] / self._unit[:-1, None]
                on_curve = list(self._on_curve(at, widths, normal[size + 1 : -1], slop[:-1, :, 0]))
            values = self._heights(on_curve) + slop[-1]
            found.append(
                (np.nanquantile if np.isnan(values).any() else np.quantile)(values, levels, axis=0)
            )
        return self._centre[-1] + self._unit[-1] * np.hstack([np.zeros((len(levels), 0)), *found])

    def inputs(self, outputs: Array, errors: Array, levels: Array) -> Array:
        """Return the (levels, M) quantiles of a lone true input, given measured outputs."""
        best, found = self._fit.solution.params[None], []
        normal = normal_draws(DRAWS, 3).T
        slop = split_deviates(normal[0], *(own[0, 0] for own in self._curve.slop_widths(best)))
        slop = slop * np.sqrt(self._inflation) * np.ravel(self._stretch(best, normal[1]))
        scaled, widths = (outputs - self._centre[-1]) / self._unit[-1], errors / self._unit[-1]
        for first in range(0, len(outputs), _OBJECTS):
            own = slice(first, first + _OBJECTS)
            nodes, shares = self._along_curve(scaled[own, None], widths[own, None])
            below = shares.cumsum(axis=1) - shares / 2
            drawn = np.array(
                [np.interp(special.ndtr(normal[2]), *pair) for pair in zip(below, nodes)]
            )
            found.append(np.quantile(drawn + slop, levels, axis=1) + 0 * below[:, 0])
        return self._centre[0] + self._unit[0] * np.hstack([np.zeros((len(levels), 0)), *found])

    def _about_the_best(self, inputs: Array, levels: Array) -> Array:
        """Add the curve's uncertainty to its envelopes, whose uncertain size gives Student's t."""
        curve, sigma = self._curve, float(special.stdtrit(self._dof, levels[-1]))
        if len(inputs) == 1 and curve.is_pointwise and np.isfinite(inputs).sum() > _ROWS:
            nodes = np.nanquantile(inputs[0], np.linspace(0, 1, _ROWS))
            ends = np.array(
                [
                    np.interp(inputs[0], nodes, own)
                    for own in curve.envelopes(nodes[None], [0, sigma]).reshape(4, -1)
                ]
            )
        else:
            ends = curve.envelopes(inputs, [0, sigma]).reshape(4, -1)
        gaps = np.hypot((ends[2:] - ends[0]) * np.sqrt(self._inflation), sigma * curve.stds(inputs))
        return curve.heights(inputs) + ends[0] + [-gaps[0], 0 * gaps[0], gaps[1]]

    @cached_property
    def _vectors(self) -> Array:
        """`DRAWS` likely fits."""
        if isinstance(self._curve, SampledCurve):
            return thinned(self._curve.vectors, DRAWS)
        parameters, root = self._likelihood.parameters, np.nan_to_num(self._fit.root)
        root = np.linalg.qr(root[:, parameters["curve"]]).R
        normal = normal_draws(DRAWS, len(root) + 1)
        size = np.sqrt(self._dof / special.chdtri(self._dof, special.ndtr(normal[:, :1])))
        vectors = np.tile(self._fit.solution.params, (DRAWS, 1))
        vectors[:, parameters["curve"]] += size * normal[:, 1:] @ root
        vectors[:, parameters.mask("slop") & parameters.free] *= self._inflation * size**2
        return vectors

    @property
    def _dof(self) -> float:
        """The degrees of freedom on which the size of the scatter rests."""
        problem = self._fit.solution.problem
        is_fitted = problem.slop.fitted.any() or problem.assumed_variance is not None
        return max(degrees_of_freedom(self._fit.solution), 1.0) if is_fitted else _KNOWN

    @property
    def _inflation(self) -> float:
        return (
            float(np.fmax(self._fit.inflation, 1.0))
            if self._fit.solution.problem.slop.fitted.any()
            else 1.0
        )

    def _stretch(self, vectors: Array, normal: Array) -> Array | float:
        """Return the factors by which heavy tails stretch each object's slop."""
        nu = self._likelihood.scatter(vectors).nu
        return 1.0 if nu is None else np.sqrt(nu / special.chdtri(nu, special.ndtr(normal)))

    def _heights(self, inputs: list[Array]) -> Array:
        relation, curve = self._start.relation, self._likelihood.parameters["curve"]
        if self._curve.is_sampled:
            return relation.heights(self._vectors[:, curve], inputs)
        # A Gaussian in the parameters leaves a curved valley, where one in the heights does not.
        best = self._fit.solution.params[None, curve]
        middle = [np.median(np.atleast_2d(x), axis=0) for x in inputs]
        return (
            relation.heights(best, inputs)
            + (self._vectors[:, curve] - best) @ relation.jacobian(best, middle)[:, 0]
        )

    def _on_curve(self, measured: Array, errors: Array, normal: Array, slop: Array) -> Array:
        """Draw (inputs, K, M) positions along the curve, given measurements of the inputs."""
        means, covariances, fractions = self._population
        size, offsets = len(measured), measured.T[:, None] - means
        total = covariances + errors.T[:, None, :, None] ** 2 * np.eye(size)
        pulls = np.linalg.solve(total, offsets[..., None])
        logs = np.log(fractions) - 0.5 * (
            (offsets * pulls[..., 0]).sum(axis=2) + np.linalg.slogdet(total)[1]
        )
        below = special.softmax(logs, axis=1).cumsum(axis=1)[:, :-1]
        part = (below < special.ndtr(normal[-1])[:, None, None]).sum(axis=2)
        # The true inputs, about the mean of the Gaussian that each draw chose.
        root = _root(covariances - covariances @ np.linalg.solve(total, covariances))
        chosen = np.arange(len(logs)), part
        true = (covariances @ pulls)[chosen] + root[chosen] @ normal[:-1].T[:, None, :, None]
        # Slop is likelier to have moved an object outwards.
        widths = np.sqrt(self._likelihood.slop_variances(self._vectors)[:, None, :-1, None])
        widths = np.minimum(widths, np.linalg.inv(covariances).diagonal(0, 1, 2)[..., None] ** -0.5)
        gain = widths**2 * np.linalg.inv(covariances)
        rest = _root(np.eye(size) - widths * np.linalg.inv(covariances) * widths.swapaxes(2, 3))
        chosen = np.arange(DRAWS)[:, None], part
        moved = gain[chosen] @ true + (rest @ slop.T[:, None, :, None])[chosen]
        return (means[part] + (true - moved)[..., 0]).transpose(2, 0, 1)

    def _along_curve(self, outputs: Array, errors: Array) -> tuple[Array, Array]:
        """Return (M, nodes) positions along the curve, and the probability at each."""
        (means, covariances, fractions), best = self._population, self._fit.solution.params[None]
        slop = self._likelihood.slop_variances(best)[0] * self._inflation
        variances = np.maximum(covariances[:, 0, 0] - slop[0], 0.01 * covariances[:, 0, 0])
        reach = _SUPPORT * np.sqrt(variances)
        low, high = (means[:, 0] - reach).min(), (means[:, 0] + reach).max()
        doubt = self._doubt(low, high)
        ends, scatter = np.tile([low, high], (len(outputs), 1)), self._likelihood.scatter(best)
        lopsided = Split(*split_cumulants(*(own[1, 0] for own in self._curve.slop_widths(best))))
        for _ in range(_ZOOMS):
            nodes = np.linspace(ends[:, 0], ends[:, 1], _NODES, axis=1)
            curve = self._start.relation.heights(
                best[:, self._likelihood.parameters["curve"]], [nodes]
            )
            # Each node stands for its whole cell.
            variance = (
                errors**2
                + slop[1]
                + doubt(nodes)
                + np.nan_to_num(np.gradient(curve, axis=1)) ** 2 / 6
            )
            shrink = (variance + 1e-300) ** -0.5
            shapes = [] if scatter.asymmetry is None else combine_splits([lopsided.times(shrink)])
            costs = standard_penalty((outputs - curve) * shrink, shapes, scatter.nu) - 2 * np.log(
                shrink
            )
            densities = (
                fractions
                / np.sqrt(variances)
                * np.exp(-0.5 * (nodes[..., None] - means[:, 0]) ** 2 / variances)
            )
            costs = np.nan_to_num(
                costs - 2 * np.log(densities.sum(axis=2)), nan=np.inf, posinf=np.inf
            )
            costs -= costs.min(axis=1, keepdims=True)
            counts = costs < _NEGLIGIBLE
            span = np.array(
                [counts.argmax(axis=1) - 2, _NODES + 1 - counts[:, ::-1].argmax(axis=1)]
            ).T
            if (np.diff(span) > _NODES / 4).all():
                break
            ends = np.take_along_axis(nodes, span.clip(0, _NODES - 1), 1)
        shares = np.exp(-0.5 * costs)
        return nodes, shares / shares.sum(axis=1, keepdims=True)

    def _doubt(self, low: float, high: float) -> Callable[[Array], Array]:
        """Return the variance of the curve itself, as a function of the rescaled input."""
        grid = np.linspace(low, high, _NODES)
        ends = np.quantile(self._heights([grid]), special.ndtr([-1.0, 1.0]), axis=0)
        variances = np.nan_to_num(np.diff(ends, axis=0)[0] / 2) ** 2
        return lambda nodes: np.interp(nodes, grid, variances)

    @cached_property
    def _population(self) -> _Gaussians:
        problem, parameters = self._fit.solution.problem, self._likelihood.parameters
        points, parent = (
            problem.points.detections.sample(_ROWS),
            parameters.blocks.get("population"),
        )
        if problem.data.selection and isinstance(parent, Population) and not parent.axes.exact:
            density = parent.density(self._fit.solution.params[None, parameters["population"]])
            slop = self._likelihood.slop_variances(self._fit.solution.params[None])[0, :-1]
            return _Gaussians(density.mean[..., 0], density.covariance + np.diag(slop), np.ones(1))
        points = points.take(np.flatnonzero(points.is_informative))
        centre, spread = points.coords[:-1].mean(axis=1), points.spread[:-1]
        values = (points.coords[:-1] - centre[:, None]) / spread[:, None]
        if len(points) <= len(values) + 1:
            raise ValueError(
                "There are too few rows to tell the population that a measurement is of."
            )
        most = min(1 + len(points) // _ROWS_PER_GAUSSIAN, _MOST_GAUSSIANS)
        fits = [
            fit_mixture(values, points.variance[:-1] / spread[:, None] ** 2, n + 1)
            for n in range(most)
        ]
        price = (len(values) + 1) * (len(values) + 2) / 2 * np.log(len(points))
        _, means, covariances, fractions = min(fits, key=lambda fit: fit[0] + price * len(fit[3]))
        # New objects spread a little wider than the few that a Gaussian was fitted to.
        covariances = covariances * (len(points) + 1) / (len(points) - 1)
        return _Gaussians(
            centre + spread * means, covariances * np.outer(spread, spread), fractions
        )


def _root(matrices: Array) -> Array:
    """Return the symmetric square roots, taking what rounding left negative as zero."""
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :]) @ vectors.swapaxes(-1, -2)
