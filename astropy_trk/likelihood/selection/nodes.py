"""The true positions over which the chance of selection is averaged."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from ..._typing import Array
from ..base import LOG_2PI, Likelihood
from ..integral.population import Population
from ..residuals import Scatter
from .cells import Features

__all__ = ["RANDOM_NODES", "Nodes", "Parent", "Sums"]

_RULE = np.polynomial.legendre.leggauss(6)
# A panel spans this many widths of the selection's edge, as errors and slop blur it.
_PANEL, _FEWEST_PANELS, _MOST_PANELS = 4.0, 4, 40
# Several inputs get this many quasi-random nodes, spread this much wider than the data.
RANDOM_NODES, _WIDER = 2048, 1.5


class Nodes(NamedTuple):
    """Arrays broadcast to (K, rows, nodes)."""

    inputs: list[Array]
    # The inputs as the population sees them.
    centred: list[Array]
    log_weights: Array
    # The length that each stands for, along a lone latent input.
    spacing: Array | None


class Sums(NamedTuple):
    """The sums over some rows' nodes, for K vectors."""

    nodes: Nodes
    positions: dict[int, Array]
    blurs: dict[int, Any]
    scatter: Scatter
    # (K, rows, nodes): the chance at each node, and its share of the row's whole chance.
    log_chances: Array
    shares: Array
    log_totals: Array


class Parent:
    """The whole population that a likelihood's rows were selected from."""

    def __init__(self, likelihood: Likelihood, population: Population, finest: float) -> None:
        """``finest`` is the least distance along x in which the chance of selection can change."""
        self._likelihood, self.population, self._finest = likelihood, population, finest

    def nodes(self, params: Array, rows: Features) -> Nodes:
        population, axes = self.population, self.population.axes
        coordinates = params[:, self._likelihood.parameters["population"]]
        density, inputs = population.density(coordinates), [np.zeros(())] * len(axes.centre)
        for axis in axes.exact:
            inputs[axis] = rows["input", axis]
        if len(axes.latent) == 1:
            edges = np.tile(self._edges, (len(params), 1))
            edges = np.sort(np.hstack([edges, population.breaks(coordinates)]))
            half = np.diff(edges)[..., None] / 2
            positions = [(edges[:, :-1, None] + half * (1 + _RULE[0])).reshape(len(params), 1, -1)]
            sizes = spacing = (half * _RULE[1]).reshape(positions[0].shape)
        else:
            (positions, sizes), spacing = self._scattered, None
        for number, (axis, own) in enumerate(zip(axes.latent, positions)):
            slopes = density.mean[:, number, 1:].T if len(axes.latent) == 1 else ()
            for slope, regressor in zip(slopes, axes.standard(inputs, axes.exact)):
                own = own + slope[:, None, None] * regressor
            inputs[axis] = own
        centred = np.broadcast_arrays(*inputs, params[:, :1, None])[:-1]
        exponent = density.exponent(np.arange(len(params))[:, None, None], centred)
        log_weights = np.log(sizes) - 0.5 * (exponent + len(axes.latent) * LOG_2PI)
        inputs = [x + rows.get(("centre", axis), 0.0) for axis, x in enumerate(centred)]
        return Nodes(inputs, list(centred), log_weights, spacing)

    @cached_property
    def _measured(self) -> Array:
        points = self._likelihood.points.typical
        inputs = points.coords if points.deviations is None else points.deviations
        return inputs[self.population.axes.latent]

    @cached_property
    def _edges(self) -> Array:
        (x,), spread = self._measured, self.population.axes.spread[self.population.axes.latent[0]]
        low, high = x.min() - spread / 2, x.max() + spread / 2
        count = np.clip((high - low) / (_PANEL * self._finest), _FEWEST_PANELS, _MOST_PANELS)
        beyond = spread * np.array([1.0, 3.0, 7.0])
        return np.concatenate([low - beyond, np.linspace(low, high, int(count) + 1), high + beyond])

    @cached_property
    def _scattered(self) -> tuple[list[Array], Array]:
        """Return nodes that stay where they are, and the volume that each stands for."""
        axes, size = self.population.axes, len(self._measured)
        deviates = special.ndtri(stats.qmc.Sobol(size, seed=0).random(RANDOM_NODES))
        spread = axes.spread[axes.latent]
        offsets = self._measured - axes.centre[axes.latent, None]
        root = _WIDER * np.linalg.cholesky(
            offsets @ offsets.T / offsets.shape[1] + np.diag(0.01 * spread**2)
        )
        volumes = (
            np.exp(0.5 * ((deviates**2).sum(axis=1) + size * LOG_2PI)) * root.diagonal().prod()
        )
        return list(axes.centre[axes.latent, None] + root @ deviates.T), volumes / RANDOM_NODES
