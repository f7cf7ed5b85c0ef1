"""The integral in closed form: on a plane, a Gaussian population makes the data Gaussian too."""

from typing import Any

import numpy as np

from ..._differences import STEP, Derivatives, differentiate
from ..._typing import Array
from ...data.points import Points
from ..base import Likelihood
from ..matrices import invert
from .kernel import Kernel
from .mixture import Mixture, add_densities
from .quadrature import relative_density

__all__ = ["ClosedForm"]


class ClosedForm:
    """Each row's density on some ``axes``: the latent inputs, with or without the output."""

    def __init__(self, likelihood: Likelihood, population: Mixture, axes: list[int]) -> None:
        self._likelihood, self._population, self._axes = likelihood, population, axes

    def terms(
        self, params: Array, coefficients: Array, points: Points, limited: int | None
    ) -> Array:
        """Return the (K, N) values of -2 ln of the density."""
        axes, regressors = self._axes, self._regressors(points)
        kernel = Kernel(points, self._likelihood.scatter(params), axes, limited)
        exponents = []
        for mean, covariance, fraction in zip(
            *(a.swapaxes(0, 1) for a in self._moments(params, coefficients))
        ):
            first, *others = mean.T[..., None]
            means = sum(map(np.multiply, others, regressors), first)
            offsets = {axis: points.coords[axis] - own for axis, own in zip(axes, means)}
            more = {
                (a, b): covariance[:, i, j, None]
                for i, a in enumerate(axes)
                for j, b in enumerate(axes)
                if a <= b
            }
            rest, misfit = kernel.exponent(offsets, more)
            exponents.append(misfit * misfit + rest)
            if self._population.count > 1:
                exponents[-1] -= 2 * fraction[:, None]
        return add_densities(exponents)

    def derivatives(
        self, params: Array, index: Array, chunks: list[tuple[Points, Array]]
    ) -> Derivatives:
        """Return one vector's derivatives, for rows with their weights and no limits or factors.

        A row's term reads only a Gaussian's mean A z, for regressors z, and its covariance M. Its
        derivatives by those are exact, and theirs by the parameters are cheap to difference.
        """
        likelihood, size = self._likelihood, len(self._axes)

        def moments(moved: list[Array]) -> Array:
            trials = np.tile(params, (len(moved[0]), 1))
            trials[:, index] = np.concatenate(moved, axis=1)[:, :, 0]
            means, covariances, fractions = self._moments(trials, likelihood.coefficients(trials))
            covariances[..., range(size), range(size)] += likelihood.slop_variances(trials)[
                :, None, self._axes
            ]
            joined = np.concatenate([means, covariances], axis=3).reshape(*fractions.shape, -1)
            return np.concatenate([joined, -2 * fractions[..., None]], axis=2)

        bounds = likelihood.parameters.lower[index], likelihood.parameters.upper[index]
        steps = STEP * np.minimum(
            likelihood.parameters.max_step[index], (bounds[1] - bounds[0]) / 2
        )
        values, first, second = differentiate(moments, params[index, None, None], steps, *bounds)
        total = Derivatives(np.zeros(()), np.zeros(len(index)), np.zeros((len(index), len(index))))
        for points, weights in chunks:
            self._add(total, points, weights, Derivatives(values, first, second))
        return total

    def _add(
        self, total: Derivatives, points: Points, weights: Array, moments: Derivatives
    ) -> None:
        size, count = len(self._axes), len(points)
        regressors = np.array([np.ones(count), *self._regressors(points)])
        no_slop: Any = self._likelihood.scatter(np.zeros((1, self._likelihood.parameters.size)))
        errors, split = Kernel(points, no_slop, self._axes, None).matrix()[:, :, 0], len(regressors)
        parts, exponents = [], []
        for own in moments.value:
            matrix = own[:-1].reshape(size, -1)
            precision, log = invert(errors + matrix[:, split:, None])
            offsets = points.coords[self._axes] - matrix[:, :split] @ regressors
            pulls = (precision * offsets).sum(axis=1)
            exponents.append((pulls * offsets).sum(axis=0) + log + own[-1])
            parts.append((precision, pulls))
        terms, mean_gradient = add_densities(exponents), np.zeros(1)
        total.value[...] += terms @ weights
        for number, ((precision, pulls), exponent) in enumerate(zip(parts, exponents)):
            share = relative_density(terms - exponent) if len(parts) > 1 else 1.0
            own, first = share * weights, moments.gradient[:, number]
            both = np.concatenate([regressors, pulls])
            local = np.ones((first.shape[1], count))
            by_entry = local[:-1].reshape(size, -1, count)
            np.multiply(pulls[:, None], -2 * regressors, out=by_entry[:, :split])
            np.subtract(precision, pulls[:, None] * pulls, out=by_entry[:, split:])
            summed, weighted = local @ own, (precision * own).reshape(-1, count)
            products = (weighted @ (both[:, None] * both).reshape(-1, count).T).reshape(
                size, size, len(both), -1
            )
            squares = (weighted @ precision.reshape(-1, count).T).reshape(size, size, size, size)
            products = 2 * products
            products[:, :, split:, split:] -= squares
            bend = products.swapaxes(1, 2).reshape(first.shape[1] - 1, -1)
            total.gradient[:] += first @ summed
            total.hessian[:] += (
                first[:, :-1] @ bend @ first[:, :-1].T + moments.hessian[:, :, number] @ summed
            )
            if len(parts) > 1:
                gradient = first @ local
                total.hessian[:] -= 0.5 * (gradient * own) @ gradient.T
                mean_gradient = mean_gradient + gradient * share
        if len(parts) > 1:
            total.hessian[:] += 0.5 * (mean_gradient * weights) @ np.transpose(mean_gradient)

    def _regressors(self, points: Points) -> list[Array]:
        """Return all but the constant: the exact inputs, and any centres of the latent ones."""
        axes, centres = self._population.axes, points.centres
        return [
            *axes.standard(points.coords, axes.exact),
            *(() if centres is None else centres[axes.latent]),
        ]

    def _moments(self, params: Array, plane: Array) -> tuple[Array, Array, Array]:
        """Return the true positions' means and covariances, as `Mixture.gaussians` does."""
        coordinates = params[:, self._likelihood.parameters["population"]]
        axes = self._population.axes
        means, covariances, fractions = self._population.gaussians(coordinates)
        size = len(axes.latent)
        if self._likelihood.points.centres is not None:
            means = np.concatenate(
                [means, np.broadcast_to(np.eye(size), covariances.shape)], axis=3
            )
        if len(self._axes) == size:
            return means, covariances, fractions
        lift, slopes = np.zeros((len(params), 1, size + 1, size)), plane[1:].T
        lift[..., :size, :], lift[:, 0, size] = np.eye(size), slopes[:, axes.latent]
        means = lift @ means
        means[..., size, 0] += (plane[0] + slopes[:, axes.exact] @ axes.centre[axes.exact])[:, None]
        means[..., size, 1 : 1 + len(axes.exact)] += (slopes * axes.spread)[:, None, axes.exact]
        return means, lift @ covariances @ lift.swapaxes(2, 3), fractions
