"""Each row's chance of having been selected, by which its likelihood is divided."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ..._differences import Derivatives
from ..._typing import Array
from ..base import Likelihood
from ..integral.population import Population
from ..problem import Problem
from ..residuals import Scatter
from .cells import Features, Table, log_chance
from .derivatives import RowBlock
from .nodes import RANDOM_NODES, Nodes, Parent, Sums
from .representatives import representatives

__all__ = ["Normaliser"]

# An edge is blurred over at least this share of the nodes' spacing, lest it slip between them.
_LEAST_BLUR = 0.55
# The most spacing that counts, in spreads of the input.
_WIDEST_BLUR = 0.25
# Slop that is yet to be fitted is taken as these shares of the first fit's scatter.
_USUAL_SLOP, _LEAST_SLOP = 0.5, 0.1
# The entries of the largest array, in one block.
_BLOCK = 60_000
# The nodes that a block's size assumes.
_USUAL_NODES = 120


class Normaliser:
    """For a likelihood of independent rows. Inputs that are not exact are averaged over."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood, self._points, problem = likelihood, likelihood.points, likelihood.problem
        assert problem.data.selection is not None
        population = likelihood.parameters.blocks.get("population")
        self._latent = population.axes.latent if isinstance(population, Population) else []
        self._output = self._points.n_axes - 1
        self.axes = [a for a in problem.data.selection.axes if a in (*self._latent, self._output)]
        self._is_own = not self._latent or (
            problem.completeness is not None and len(self.axes) < len(problem.data.selection.axes)
        )
        slopes = np.quantile(np.abs(problem.start.normal), 0.9, axis=1)
        self._widths = _widths(problem, slopes, _USUAL_SLOP)
        self._parent = None
        if isinstance(population, Population):
            # If another axis can take the slop, an edge may be left as sharp as the errors.
            is_shared = problem.slop.fitted.sum() > 1
            widths = _widths(problem, slopes, _LEAST_SLOP if is_shared else _USUAL_SLOP)
            finest = [
                widths[a] / (slopes[self._latent[0]] if a == self._output else 1.0)
                for a in self.axes
            ]
            self._parent = Parent(likelihood, population, min(finest, default=np.inf))

    def log_chances(self, params: Array, shifts: Array | None = None) -> Array:
        """Return the (K, N) logarithms."""
        rows, spread = self._few if shifts is None else (self._rows, None)
        found = np.zeros((len(params), len(rows["variance", self._output])))
        for vectors, span, own, tables in self._blocks(len(params), rows):
            for axis in range(self._points.n_axes) if shifts is not None else ():
                move = shifts[axis, vectors, span, None]  # type: ignore[index]
                if axis in self.axes:
                    own["offset", axis] = own.get(("offset", axis), 0.0) + move
                for kind, place in (("input", axis), ("centre", self._points.n_axes + axis)):
                    if (kind, axis) in own and shifts[place].any():  # type: ignore[index]
                        own[kind, axis] = own[kind, axis] - shifts[place, vectors, span, None]  # type: ignore[index]
            found[vectors, span] = self._sums(params[vectors], own, tables).log_totals
        return found if spread is None else (spread @ found.T).T

    def derivatives(self, params: Array, index: Array) -> Derivatives:
        """Return those of one vector's weighted sum of the logarithms."""
        (rows, spread), weights = self._few, self._points.row_weights
        weights = weights if spread is None else weights @ spread
        parts = []
        for _, span, own, tables in self._blocks(1, rows):
            sums = self._sums(params[None], own, tables)
            block = RowBlock(self._likelihood, params, own, tables, sums, weights[span])
            parts.append(block.derivatives(index))
        return Derivatives(*(np.sum(part, axis=0) for part in zip(*parts)))

    def draw_inputs(self, params: Array, count: int, random: np.random.Generator) -> Array:
        """Return (inputs, N, count) true inputs, of objects like each row that were selected."""
        found = []
        for _, _, own, tables in self._blocks(1, self._rows):
            sums = self._sums(params[None], own, tables)
            levels = sums.shares[0].cumsum(axis=1)[:, None]
            chosen = (levels[..., :-1] < random.random((len(levels), count, 1))).sum(axis=2)

            def at_chosen(values: Array, sums: Sums = sums, chosen: Array = chosen) -> Array:
                return np.take_along_axis(np.broadcast_to(values, sums.shares.shape)[0], chosen, 1)

            found.append(np.array([*map(at_chosen, sums.nodes.inputs)]))
            if sums.nodes.spacing is not None:
                jitter = random.uniform(-0.5, 0.5, chosen.shape) * at_chosen(sums.nodes.spacing)
                found[-1][self._latent[0]] += jitter
        return np.concatenate(found, axis=1)

    def typical_chance(self, params: Array) -> float:
        """Return the median, over the selected objects, of the chance that their output passed."""
        chances, shares, (rows, spread) = [], [], self._few
        counts = np.ones(len(self._points)) if spread is None else spread.sum(axis=0).clip(0)
        for _, span, own, tables in self._blocks(1, rows):
            sums = self._sums(params[None], own, tables)
            cuts = [table for table in tables if self._output in table.axes]
            logs = log_chance(cuts, own, sums.positions, sums.blurs, sums.scatter)
            # A survey that is never complete is no harder to fit for that.
            logs -= sum(
                np.log(t.values.reshape(len(t.values), -1).max(axis=1))[:, None] for t in cuts
            )
            chances.append(np.broadcast_to(np.exp(logs), sums.shares.shape).ravel())
            shares.append((sums.shares * counts[span, None]).ravel())
        return float(
            np.quantile(np.hstack(chances), 0.5, weights=np.hstack(shares), method="inverted_cdf")
        )

    @cached_property
    def _rows(self) -> Features:
        points, found = self._points, {("variance", self._output): self._points.variance[-1]}
        per_axis = {
            "variance": points.variance,
            "factor": points.slop_factor,
            "shift": points.shift,
            "offset": points.offset,
            **dict(zip(("low", "high"), () if points.window is None else points.window)),
        }
        for kind, values in per_axis.items():
            found |= {(kind, axis): values[axis] for axis in self.axes if values is not None}
        if self._output not in self.axes:
            found["variance", self._output] = np.ones(len(points))
        for axis, values in enumerate(points.coords[:-1]):
            if axis not in self._latent:
                found["input", axis] = values
            elif points.centres is not None:
                found["centre", axis] = points.centres[axis]
        return {key: values[:, None] for key, values in found.items()}

    @cached_property
    def _few(self) -> tuple[Features, Any]:
        if self._is_own:
            return self._rows, None
        return representatives(self._rows, dict(enumerate(self._widths)))

    @cached_property
    def _function_table(self) -> Table | None:
        problem, points = self._likelihood.problem, self._points
        if problem.completeness is None or not self.axes:
            return None
        if not self._is_own:
            return problem.completeness.common_table(self.axes)
        widths = np.sqrt(
            points.variance
            + (2 * self._widths[:, None]) ** 2 * problem.slop.fitted[:, None]
            + problem.slop.floor[:, None]
        )
        if self._latent:
            widths = np.broadcast_to(points.spread[:, None], widths.shape)
        return problem.completeness.own_tables(self.axes, points.as_measured, widths)

    def _blocks(self, count: int, rows: Features) -> Iterator[tuple[slice, slice, Features, list]]:
        """Yield slices of the vectors and of the rows, with those rows' features and tables."""
        size, table = len(rows["variance", self._output]), self._function_table
        nodes = (1, _USUAL_NODES, RANDOM_NODES)[min(len(self._latent), 2)]
        entries = nodes * (2 if table is None else sum(edges.shape[2] for edges in table.edges))
        height = max(_BLOCK // entries, 1) if self._likelihood.relation.is_pointwise else size
        step = max(_BLOCK // (entries * min(height, size)), 1)
        for span in (slice(first, first + height) for first in range(0, size, height)):
            own = {key: values[span] for key, values in rows.items()}
            tables = [table.take(span)] if table else [_range(own, axis) for axis in self.axes]
            for first in range(0, count, step):
                yield slice(first, first + step), span, dict(own), tables

    def _sums(self, params: Array, rows: Features, tables: list[Table]) -> Sums:
        likelihood, scatter = self._likelihood, _node_scatter(self._likelihood, params)
        if self._parent is None:
            inputs = [rows["input", axis] for axis in range(self._output)]
            nodes = Nodes(inputs, inputs, np.zeros((len(params), 1, 1)), None)
        else:
            nodes = self._parent.nodes(params, rows)
        positions = dict(enumerate(nodes.inputs))
        if self._output in self.axes:
            shape = np.broadcast_shapes(*(x.shape for x in nodes.inputs))
            flat = [np.broadcast_to(x, shape).reshape(*shape[:-2], -1) for x in nodes.inputs]
            heights = likelihood.relation.evaluate(
                likelihood.coefficients(params)[:, :, None], flat
            )
            positions[self._output] = heights.reshape(len(params), *shape[-2:])
        blurs: dict[int, Any] = dict.fromkeys(self.axes, 0.0)
        for axis in self.axes if nodes.spacing is not None else ():
            least = self._least_blur(positions[axis], nodes)
            own = rows["variance", axis] + scatter.variances[axis] * rows.get(("factor", axis), 1.0)
            blurs[axis] = np.maximum(least - own, 0.0)
        logs = log_chance(tables, rows, positions, blurs, scatter)
        joint = logs + nodes.log_weights + 0 * rows["variance", self._output]
        top = joint.max(axis=-1, keepdims=True)
        shares = np.exp(np.maximum(joint - top, -300.0))
        totals = shares.sum(axis=-1, keepdims=True)
        log_totals = (top + np.log(totals))[..., 0]
        return Sums(nodes, positions, blurs, scatter, logs, shares / totals, log_totals)

    def _least_blur(self, positions: Array, nodes: Nodes) -> Array:
        """Return the variance that keeps an edge from slipping between the nodes."""
        assert nodes.spacing is not None
        # Far from the data the nodes are sparse, and their blur would let a steep parent leak in.
        near = np.minimum(_WIDEST_BLUR * self._points.spread[self._latent[0]] / nodes.spacing, 1.0)
        steps = np.nan_to_num(np.gradient(positions, axis=-1), posinf=0.0, neginf=0.0)
        return (_LEAST_BLUR * near * steps) ** 2


def _node_scatter(likelihood: Likelihood, params: Array) -> Scatter:
    """Return the scatter, with a last axis for the nodes."""
    variances, asymmetry, nu = likelihood.scatter(params)
    return Scatter(
        [v[..., None] for v in variances],
        asymmetry and [a[..., None] for a in asymmetry],
        None if nu is None else nu[..., None],
    )


def _widths(problem: Problem, slopes: Array, share: float) -> Array:
    """Return each axis's typical noise, if fitted slop is this share of the scatter."""
    typical = problem.points.typical
    fitted = problem.slop.fitted * np.fmin(share * problem.start.scatter / slopes, typical.spread)
    variance = np.median(typical.variance, axis=1) + problem.slop.floor + fitted**2
    return np.fmax(np.sqrt(variance), 1e-4 * typical.spread)


def _range(rows: Features, axis: int) -> Table:
    """Return the table of each row's range on one axis."""
    has_low, has_high = (bool(np.isfinite(rows[end, axis]).any()) for end in ("low", "high"))
    ends = [rows["low", axis]] * (has_low or not has_high) + [rows["high", axis]] * has_high
    values = [0.0] * (has_low or not has_high) + [1.0] + [0.0] * has_high
    return Table([axis], [np.stack(ends, axis=-1)], np.array([values]))
