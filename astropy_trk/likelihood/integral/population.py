"""What the integral needs of the distribution of the true inputs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._typing import Array
from ...parameters.parameter_set import Block, Parameter, Parts
from ..base import Likelihood, Penalty
from ..problem import Problem

__all__ = ["Axes", "Density", "Population"]


class Axes(NamedTuple):
    """The inputs that are integrated over and those that are exact, with a frame for them."""

    latent: list[int]
    exact: list[int]
    # Of every input, on the rescaled axes.
    centre: Array
    spread: Array

    def standard(self, values: Sequence[Array] | Array, axes: list[int]) -> list[Array]:
        """Return those of the inputs in ``axes``, centred and divided by their spread."""
        return [(values[i] - self.centre[i]) * (1 / self.spread[i]) for i in axes]


class Density(NamedTuple):
    """The populations of K parameter vectors."""

    # Maps the S vectors' indices and every input to -2 ln p, less ln(2 pi) a latent input.
    exponent: Callable[[Array, Sequence[Array]], Array]
    # The (K, latent, 1 + exact) mean, as a linear function of the standardised exact inputs.
    mean: Array
    covariance: Array
    # The width of the narrowest peak.
    narrowest: Array


class Population(Block):
    """A family of distributions. Its coordinates describe the standardised inputs."""

    # Whether the sample holds only objects whose measured x lay in the range that it spans.
    is_cut: int = False

    def __init__(
        self, problem: Problem, axes: Axes, start: Array, lower: Any, upper: Any, count: int
    ) -> None:
        """It is named by the mean, width and fraction of each of ``count`` parts."""
        data, scaling, names = problem.data, problem.start.scaling, []
        for kind in ("mean", "width"):
            for number, axis in ((n, a) for n in range(1, count + 1) for a in axes.latent):
                stem = kind if len(data.names) == 2 else f"{data.names[axis]}_{kind}"
                unit = data.units[axis] if kind == "mean" else data.width_units[axis]
                names.append(Parameter(f"population_{stem}_{number}", unit, "free", "population"))
        for number in range(1, 1 + count * (count > 1)):
            state = "derived" if number == 1 else "free"
            names.append(Parameter(f"population_fraction_{number}", None, state, "population"))
        super().__init__("population", np.clip(start, lower, upper), lower, upper, parameters=names)
        self.axes, self.count, self.size = axes, count, len(start)
        self._unit = (scaling.unit[:-1] * axes.spread)[axes.latent]
        self._origin = (scaling.centre[:-1] + scaling.unit[:-1] * axes.centre)[axes.latent]

    @property
    def description(self) -> str:
        """What it is, in the report's words."""
        raise NotImplementedError

    def penalties(self, likelihood: Likelihood) -> list[Penalty]:
        """Return the corrections that a maximum needs, for the freedom that this has used."""
        return []

    def density(self, coordinates: Array) -> Density:
        raise NotImplementedError

    def breaks(self, coordinates: Array) -> Array:
        """Return the (K, B) ends of panels that resolve it, on a lone latent input."""
        raise NotImplementedError

    def derivatives(
        self, coordinates: Array, inputs: Sequence[Array], weights: Array
    ) -> tuple[Array, Array]:
        """Return one vector's (m, nodes) gradient of the exponent, and its summed Hessian."""
        raise NotImplementedError

    def deconvolved(self, slop: Array) -> Array:
        """Return the start, narrowed to allow for these variances of slop on the inputs."""
        raise NotImplementedError

    def parts(self, coordinates: Array) -> tuple[Array, Array, Array]:
        """Return the standardised (K, parts, latent) means and widths, and the fractions."""
        raise NotImplementedError

    def values(self, parts: Parts) -> list[Array]:
        means, widths, fractions = self.parts(parts["population"])
        rows = np.stack([self._origin + self._unit * means, self._unit * widths], axis=1)
        return [*rows.reshape(len(rows), -1).T, *(fractions.T if self.count > 1 else ())]
