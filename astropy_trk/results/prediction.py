"""Where a new object lies on one axis, given a measurement of the others.

A measurement says less than it seems to, since more objects scatter out of the crowded middle of
a population than into it. So a prediction needs the population, as well as the relation.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from .._typing import Array
from ..data.split_normal import split_cumulants, split_deviates
from ..fitting.uncertainty import degrees_of_freedom
from ..likelihood.base import Likelihood
from ..likelihood.densities import Split, combine_splits
from ..likelihood.integral.mixture import add_densities, fit_mixture
from ..likelihood.integral.population import Population
from ..likelihood.residuals import standard_penalty
from .curve import FittedCurve, SampledCurve, thinned

__all__ = ["Predictor", "normal_draws"]

DRAWS = 4096
# The objects that are predicted at once, and the rows to which a population is fitted.
_OBJECTS, _ROWS = 50, 2000
_MOST_GAUSSIANS, _ROWS_PER_GAUSSIAN = 4, 30
# The nodes on which x is sought, how often they close in, and the -2 ln p that they leave out.
_NODES, _ZOOMS, _NEGLIGIBLE = 256, 5, 30.0
# How many standard deviations out x and the slop are sought.
_SUPPORT = 8.0
# In seeking x, the likely fits are sorted by their slop and split at these deviates.
_STRATA = np.array([-0.9, 0.0, 0.9, 1.8, 2.6])


def normal_draws(count: int, size: int) -> Array:
    """Return (count, size) unit Gaussian numbers, which are evener than random ones."""
    from scipy.stats import qmc

    return special.ndtri(qmc.Sobol(size, seed=0).random(count).clip(1e-9))


class _Gaussians(NamedTuple):
    """The population of new objects' true inputs, with their slop."""

    means: Array
    covariances: Array
    fractions: Array

    def pooled(self) -> "_Gaussians":
        """Return the same, with each Gaussian given the moments of the whole."""
        offsets = self.means - self.fractions @ self.means
        spreads = self.covariances + offsets[:, None] * offsets[..., None]
        whole = np.broadcast_to(np.average(spreads, 0, self.fractions), spreads.shape)
        return _Gaussians(self.means - offsets, whole, self.fractions)


class Predictor:
    """Its public methods work in the units of the fitted axes, and the rest on rescaled ones."""

    def __init__(self, curve: FittedCurve) -> None:
        self._curve, self._fit, solution = curve, curve.fit, curve.fit.solution
        self._likelihood, self._relation = solution.likelihood, solution.likelihood.relation
        self._centre, self._unit = solution.problem.start.scaling

    def outputs(self, inputs: Array, errors: Array | None, levels: Array) -> Array:
        """Return the (levels, M) quantiles of the true output. Inputs with no errors are true."""
        if errors is not None and not self._curve.is_pointwise:
            raise ValueError("x_err needs a model that can be evaluated anywhere.")
        size, found = len(inputs), np.empty((len(levels), inputs.shape[1]))
        normal = self._normal[-2 * size - 2 :]
        slop = split_deviates(normal[: size + 1, :, None], *self._curve.slop_widths(self._vectors))
        if (nu := self._likelihood.scatter(self._vectors).nu) is not None:
            slop = slop * np.sqrt(nu / _chi2(nu, self._normal[1, :, None]))
        scaled = (inputs - self._centre[:-1, None]) / self._unit[:-1, None]
        step = _OBJECTS if self._curve.is_pointwise else inputs.shape[1]
        for own in (slice(first, first + step) for first in range(0, inputs.shape[1], step)):
            if errors is None:
                on_curve = [x - move if move.any() else x for x, move in zip(scaled[:, own], slop)]
            else:
                widths = errors[:, own] / self._unit[:-1, None]
                on_curve = self._on_curve(scaled[:, own], widths, normal[size + 1 :], slop[:-1])
            found[:, own] = _quantiles(self._heights(on_curve) + slop[-1], levels)
        return self._centre[-1] + self._unit[-1] * found

    def inputs(self, outputs: Array, errors: Array, levels: Array) -> Array:
        """Return the (levels, M) quantiles of a lone true input, given measured outputs."""
        scaled, widths = (outputs - self._centre[-1]) / self._unit[-1], errors / self._unit[-1]
        totals = self._likelihood.slop_variances(self._vectors) @ self._leverage
        edges = (DRAWS * special.ndtr(_STRATA)).astype(int)
        vectors = np.split(self._vectors[np.argsort(totals)], edges)
        normal = np.split(normal_draws(DRAWS, 3), edges)
        found = np.empty((len(levels), len(outputs)))
        for own in (slice(first, first + _OBJECTS) for first in range(0, len(outputs), _OBJECTS)):
            drawn = [
                self._true_inputs(scaled[own, None], widths[own, None], fits.mean(axis=0), z.T)
                for fits, z in zip(vectors, normal)
            ]
            found[:, own] = _quantiles(np.hstack(drawn).T, levels)
        return self._centre[0] + self._unit[0] * found

    @cached_property
    def _normal(self) -> Array:
        """Rows of Gaussian numbers for the scatter's size, the tails, the curve and the object.

        All but the first two come in opposite pairs, so a symmetric interval is exactly so.
        """
        size = 2 * len(self._unit) + 2 + self._likelihood.parameters["curve"].stop
        half = normal_draws(DRAWS // 2, size).T
        return np.hstack([half, np.vstack([half[:2], -half[2:]])])

    @cached_property
    def _leverage(self) -> Array:
        return self._few.leverage(self._fit.solution.params)

    @cached_property
    def _few(self) -> Likelihood:
        """The likelihood of enough rows to average over."""
        problem = self._fit.solution.problem
        if len(problem.points) <= _ROWS or not self._curve.is_pointwise:
            return self._likelihood
        return self._likelihood.changed(problem=problem.sample(_ROWS))

    @cached_property
    def _vectors(self) -> Array:
        """`DRAWS` likely fits. About an optimum, the curve's spread follows the scatter's size."""
        if isinstance(self._curve, SampledCurve):
            return np.random.default_rng(0).permutation(thinned(self._curve.vectors, DRAWS))
        solution, root = self._fit.solution, np.nan_to_num(self._fit.root)
        curve, normal = self._likelihood.parameters["curve"], self._normal
        vectors, growth = np.tile(solution.params, (DRAWS, 1)), np.ones(DRAWS)
        if solution.problem.slop.fitted.any():
            vectors[:, self._likelihood.parameters["slop"]], growth = self._slops(normal[0])
        elif solution.problem.assumed_variance is not None:
            dof = max(degrees_of_freedom(solution), 1.0)
            growth = dof / _chi2(dof, normal[0])
        # This root depends on the covariance alone, so a reopened fit makes the same draws.
        moves = np.linalg.qr(root[:, curve]).R
        moves *= np.copysign(1.0, moves.diagonal())[:, None]
        vectors[:, curve] += np.sqrt(growth)[:, None] * normal[2 : 2 + len(moves)].T @ moves
        return vectors

    def _slops(self, normal: Array) -> tuple[Array, Array]:
        """Draw the slop's coordinates, and the factor on the residuals' whole variance.

        The data measure that variance, and the slop is what the error bars leave of it. So slop
        that they swamp is very uncertain, and is not taken to be zero because its best value is.
        """
        likelihood, best, points = self._few, self._fit.solution.params, self._few.points
        parameters, slop = likelihood.parameters, likelihood.problem.slop
        effects = (
            likelihood.slop_variances(np.eye(len(best))[parameters["slop"]]) @ self._leverage
        ) * slop.fitted
        variances = likelihood.tangents(best[None])[1].variance
        variances = np.broadcast_to(variances, (1, len(points)))[0, points.is_typical]
        excess = best[parameters["slop"]] @ effects
        whole = max(np.nanmedian(variances) if len(variances) else 0.0, excess)
        if not whole > 0:
            return best[parameters["slop"]], np.ones(DRAWS)
        error = np.linalg.norm(np.nan_to_num(self._fit.root)[:, parameters["slop"]] @ effects)
        count = 2 * (whole / error) ** 2 if error else self._fit.solution.problem.points.count
        dof, noise = max(count - parameters["curve"].stop, 1.0), max(whole - excess, 1e-12 * whole)
        whole *= np.fmax(self._fit.inflation, 1.0)
        squares = likelihood.pulls(best[None])[0, points.is_typical] ** 2
        seen = whole if excess else whole * np.fmin(squares.mean(), 1.0)
        # The prior is flat in a slop that is less than the errors, and in the log of a larger one.
        ends = whole * np.exp(_SUPPORT * np.sqrt(2 / dof) * np.array([-1, 1]))
        low, high = np.arccosh(np.sqrt(np.fmax(ends / noise, 1.0)))
        totals = noise * np.cosh(np.linspace(low, high, DRAWS)) ** 2
        chances = special.softmax(-dof / 2 * (np.log(totals) + seen / totals))
        growth = np.interp(special.ndtr(normal), chances.cumsum() - chances / 2, totals) / whole
        # Slop that the fit puts at zero goes on the output, if it may.
        shares = best[parameters["slop"]] if excess else np.eye(len(effects))[slop.axes[-1]]
        drawn = np.outer(np.maximum(whole * growth - noise, 0.0), shares / (shares @ effects))
        return np.where(slop.fitted, np.nan_to_num(drawn, posinf=0.0), slop.floor), growth

    def _heights(self, inputs: list[Array]) -> Array:
        curve = self._likelihood.parameters["curve"]
        if self._curve.is_sampled:
            return self._relation.heights(self._vectors[:, curve], inputs)
        # A Gaussian in the parameters leaves a curved valley, where one in the heights does not.
        best = self._fit.solution.params[None, curve]
        jacobian = self._relation.jacobian(best, [np.atleast_2d(x).mean(axis=0) for x in inputs])
        moves = (self._vectors[:, curve] - best) @ np.nan_to_num(jacobian[:, 0])
        return self._relation.heights(best, inputs) + moves

    def _on_curve(self, measured: Array, errors: Array, normal: Array, slop: Array) -> list[Array]:
        """Draw each input's (K, M) positions along the curve, given measurements of them."""
        means, covariances, fractions = self._population
        size, offsets = len(measured), measured.T[:, None] - means
        total = covariances + errors.T[:, None, :, None] ** 2 * np.eye(size)
        pulls = np.linalg.solve(total, offsets[..., None])
        exponents = (offsets * pulls[..., 0]).sum(axis=2) + np.linalg.slogdet(total)[1]
        below = special.softmax(np.log(fractions) - exponents / 2, axis=1).cumsum(axis=1)[:, :-1]
        part = (below.T[:, None] < special.ndtr(normal[-1, :, None])).sum(axis=0)
        # The true inputs, in each of the Gaussians.
        roots = _root(covariances - covariances @ np.linalg.solve(total, covariances))
        true = np.tensordot(normal[:-1], roots, (0, 3)) + means + (covariances @ pulls)[..., 0]
        if slop.any():
            # Slop is likelier to have moved an object outwards.
            means, covariances, _ = self._parent
            precisions = np.linalg.inv(covariances)
            widths = np.sqrt(self._likelihood.slop_variances(self._vectors)[:, None, :-1])
            widths = np.minimum(widths, precisions.diagonal(0, 1, 2) ** -0.5)[..., None]
            rest = _root(np.eye(size) - widths * precisions * widths.swapaxes(2, 3))
            true -= np.einsum("kgij,kmgj->kmgi", widths**2 * precisions, true - means)
            true -= np.einsum("kgij,jk->kgi", rest, slop[..., 0])[:, None]
        return list(np.take_along_axis(true, part[..., None, None], 2)[:, :, 0].transpose(2, 0, 1))

    def _true_inputs(self, outputs: Array, errors: Array, vector: Array, normal: Array) -> Array:
        """Draw (M, K) true inputs, given (M, 1) measured outputs and one vector's slop."""
        nu = self._likelihood.scatter(vector[None]).nu
        nodes, shares, pulls = self._along_curve(outputs, errors, vector[None])
        below, levels = shares.cumsum(axis=1) - shares / 2, special.ndtr(normal[0])
        drawn = np.array([np.interp(levels, *pair) for pair in zip(below, nodes)])
        slop = split_deviates(normal[1], *(w[0, 0] for w in self._curve.slop_widths(vector[None])))
        if nu is not None:
            # An object that heavy tails put far out in y is as far out in x.
            pulls = np.array([np.interp(levels, *pair) for pair in zip(below, pulls)])
            slop = slop * np.sqrt((nu + pulls**2) / _chi2(nu + 1, normal[2]))
        return np.where(np.isfinite(below[:, :1]), drawn + slop, np.nan)

    def _along_curve(self, outputs: Array, errors: Array, vector: Array) -> tuple[Array, ...]:
        """Return (M, nodes) positions along the curve, and the probability and pull at each."""
        means, covariances, fractions = self._population
        slop, scatter = self._likelihood.slop_variances(vector)[0], self._likelihood.scatter(vector)
        variances = np.maximum(covariances[:, 0, 0] - slop[0], 0.01 * covariances[:, 0, 0])
        means, widths = means[:, 0, None, None], np.sqrt(variances)[:, None, None]
        lopsided = Split(*split_cumulants(*(own[1, 0] for own in self._curve.slop_widths(vector))))
        grid, offsets, doubts = self._doubt
        best = self._fit.solution.params[None, self._likelihood.parameters["curve"]]
        ends = np.tile(grid[[0, -1]], (len(outputs), 1))
        for _ in range(_ZOOMS):
            nodes = np.linspace(ends[:, 0], ends[:, 1], _NODES, axis=1)
            curve = self._relation.heights(best, [nodes]) + np.interp(nodes, grid, offsets)
            # Each node stands for its whole cell.
            cells = np.nan_to_num(np.gradient(curve, axis=1)) ** 2 / 6
            shrink = (errors**2 + slop[1] + np.interp(nodes, grid, doubts) + cells + 1e-300) ** -0.5
            shapes = [] if scatter.asymmetry is None else combine_splits([lopsided.times(shrink)])
            pulls = (outputs - curve) * shrink
            parts = ((nodes - means) / widths) ** 2 + 2 * np.log(widths / fractions[:, None, None])
            costs = standard_penalty(pulls, shapes, scatter.nu) - 2 * np.log(shrink)
            costs += add_densities(list(parts))
            costs = np.where(np.isfinite(costs), costs, np.inf)
            costs -= costs.min(axis=1, keepdims=True)
            counts = costs < _NEGLIGIBLE
            span = np.array([counts.argmax(axis=1) - 2, _NODES + 1 - counts[:, ::-1].argmax(1)]).T
            if (np.diff(span) > _NODES / 6).all():
                break
            ends = np.take_along_axis(nodes, span.clip(0, _NODES - 1), 1)
        return nodes, special.softmax(-costs / 2, axis=1), np.nan_to_num(pulls)

    @cached_property
    def _doubt(self) -> tuple[Array, Array, Array]:
        """Inputs that span the population, and the curves' median less the best, and variance."""
        means, covariances, _ = self._population
        reach = _SUPPORT * np.sqrt(covariances[:, 0])
        grid = np.linspace((means - reach).min(), (means + reach).max(), _NODES)
        best = self._fit.solution.params[None, self._likelihood.parameters["curve"]]
        moves = self._heights([grid]) - self._relation.heights(best, [grid])
        low, middle, high = np.nan_to_num(_quantiles(moves, special.ndtr([-1.0, 0.0, 1.0])))
        return grid, middle, (high - low) ** 2 / 4

    @cached_property
    def _parent(self) -> _Gaussians:
        """What slop on the inputs draws objects out of.

        The formula's split of the slop is a convention, which fits the sample as a whole but says
        nothing of the slope within a clump.
        """
        is_whole = self._likelihood.method == "tangent"
        return self._population.pooled() if is_whole else self._population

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


def _chi2(dof: Array | float, normal: Array) -> Array:
    return special.chdtri(dof, special.ndtr(normal))


def _quantiles(values: Array, levels: Array) -> Array:
    """Return quantiles of each column's numbers, or NaN where it has none."""
    ordered = np.sort(np.ascontiguousarray(values.T), axis=1)
    rows, counts = np.arange(len(ordered)), np.maximum((~np.isnan(ordered)).sum(axis=1), 1)
    places = np.clip(levels[:, None] * counts - 0.5, 0, counts - 1)
    low, high = (ordered[rows, end(places).astype(int)] for end in (np.floor, np.ceil))
    return low + (high - low) * (places % 1)


def _root(matrices: Array) -> Array:
    """Return the symmetric square roots, taking what rounding left negative as zero."""
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :]) @ vectors.swapaxes(-1, -2)
