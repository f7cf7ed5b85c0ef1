"""The integral by quadrature, for any curve, population and kind of error."""

from typing import Any

import numpy as np

from ..._differences import Derivatives, differentiate
from ..._typing import Array
from ...data.points import Points
from ...modeling.relation import Plane
from ..base import LOG_2PI, Likelihood
from ..residuals import Scatter
from .kernel import Kernel
from .lines import Lines, lay_lines, sharp_features
from .population import Population
from .quadrature import place_nodes, relative_density

__all__ = ["Quadrature"]

# A Hessian by the scatter is the small difference of large moments. Beyond this ratio of the two,
# the quadrature's error would show, and the product of the rows' gradients stands in for it.
_CANCELLATION = 1e4
# A slop with less than this share of a lopsided bar's variance leaves its two halves distinct.
_UNBLURRED = 0.01
# A jump lies in a segment at least this many times narrower than its row's peak, and no further
# than this below it in -2 ln. One cell then holds this share of a change of at least this much.
_NARROW, _FAINT, _ABRUPT, _LEAST_JUMP = 10.0, 26.0, 0.8, 0.01
# A row meets the curve near a pole if its peak is this many times narrower than is usual.
_SPIKE = 1e3
# Rows with a jump are differenced over this fraction of a standard deviation, which is well above
# the quadrature's error, and over at most this fraction of a large move.
_JUMP_STEP, _LONGEST_JUMP_STEP = 0.02, 1e-3


class Quadrature:
    """Some rows' nodes, for K vectors, on ``axes``: the latent inputs and perhaps the output."""

    def __init__(
        self,
        likelihood: Likelihood,
        population: Population,
        axes: list[int],
        params: Array,
        coefficients: Array,
        points: Points,
        limited: int | None,
    ) -> None:
        self._likelihood, self._population, self._axes = likelihood, population, axes
        self._params, self._coefficients, self._points = params, coefficients, points
        self._limited = limited
        self._latent, self._has_output = population.axes.latent, points.n_axes - 1 in axes
        self._scatter = likelihood.scatter(params)
        self._density = population.density(params[:, likelihood.parameters["population"]])
        self._lines = self._lay_lines()
        self._nodes = nodes = place_nodes(self._integrand, self._lines.windows)
        self._owner, count = self._lines.owner[nodes.line], len(params) * len(points)
        least = np.full(count, np.inf)
        np.minimum.at(least, self._owner, nodes.exponent.min(axis=0))
        self._shares = relative_density(least[self._owner] - nodes.exponent)
        self._shares *= nodes.weight
        if self._lines.offset is not None:
            self._shares *= np.take(self._lines.weight, nodes.line)
        self._totals = np.bincount(self._owner, self._shares.sum(axis=0), count)
        terms = least - 2 * np.log(self._totals) + len(self._latent) * LOG_2PI
        self.terms = terms.reshape(len(params), -1)

    def positions(self) -> Array:
        """Return the (k, K, N) means of the true positions."""
        kernel, offsets, inputs, _ = self._at(self._nodes.position, self._nodes.line)
        height = kernel.points.coords[-1] - np.nan_to_num(
            offsets[kernel.axes[-1]], posinf=0.0, neginf=0.0
        )
        sums = [
            np.bincount(self._owner, (self._shares * x).sum(axis=0), len(self._totals))
            for x in (*inputs, height)
        ]
        return (sums / self._totals).reshape(-1, *self.terms.shape)

    def derivatives(self, index: Array, weights: Array) -> Derivatives:
        """Return the derivatives of one vector's weighted terms.

        The gradient of a row's term is the mean of the exponent's over its nodes. Its Hessian is
        the mean of the exponent's, less half the variance of that gradient (Louis 1982).
        """
        value, size = self.terms[0] @ weights, len(index)
        if not np.isfinite(self.terms.sum()):
            return Derivatives(np.array(np.inf), np.zeros(size), np.zeros((size, size)))
        shares = self._shares / self._totals[self._owner]
        jumps = self._rows_with_jumps()
        smooth = weights * ~jumps
        node_weights = shares * smooth[self._owner]
        gradient, hessian, of_scatter = self._node_derivatives(index, node_weights)
        order = np.argsort(self._owner, kind="stable")
        starts = np.searchsorted(self._owner[order], np.arange(len(weights)))
        means = np.add.reduceat(np.einsum("mjs,js->ms", gradient, shares)[:, order], starts, axis=1)
        gradient = gradient.reshape(size, -1)
        within = (gradient * node_weights.ravel()) @ gradient.T
        between = (means * smooth) @ means.T
        hessian -= 0.5 * (within - between)
        lost = of_scatter & (np.abs(within.diagonal()) > _CANCELLATION * np.abs(between.diagonal()))
        hessian = np.where(lost | lost[:, None], 0.5 * between, hessian)
        if jumps.any():
            curve = np.flatnonzero(self._likelihood.parameters.mask("curve")[index])
            if len(curve):
                squares = (means[curve] ** 2) @ weights
                means[np.ix_(curve, jumps)] = self._differenced(index[curve], jumps, squares)
            hessian += 0.5 * (means * (weights - smooth)) @ means.T
        return Derivatives(value, means @ weights, hessian)

    def _rows_with_jumps(self) -> Array:
        """Mark the rows in whose integral a curve of one latent input jumps or ends.

        As that place moves, the integral changes in a way that no node's own gradient shows.
        So does an outlier that heavy tails let meet the curve near a pole, whose gradients cancel.
        """
        nodes, found = self._nodes, np.zeros(len(self._totals), bool)
        is_curve = self._has_output and not isinstance(self._likelihood.relation, Plane)
        if not is_curve or len(self._latent) > 1:
            return found
        breadth = self._totals / np.bincount(self._lines.owner, self._lines.windows[1], len(found))
        found = (_SPIKE * breadth < np.median(breadth)) & (self._scatter.nu is not None)
        widths = nodes.position[-1] - nodes.position[0]
        narrow = np.flatnonzero(_NARROW * widths < self._totals[self._owner])
        if len(narrow):
            changes = np.abs(np.diff(nodes.exponent[:, narrow], axis=0))
            is_abrupt = changes.max(axis=0) > _ABRUPT * changes.sum(axis=0) + _LEAST_JUMP
            counts = self._shares[:, narrow].sum(axis=0) > np.exp(-_FAINT / 2) * widths[narrow]
            found[self._owner[narrow[is_abrupt & counts]]] = True
        return found

    def _differenced(self, moved: Array, rows: Array, squares: Array) -> Array:
        """Return some rows' gradients, from their whole integrals. ``squares`` sets the steps."""
        likelihood, points = self._likelihood, self._points.take(rows)
        parameters = likelihood.parameters

        def terms(coordinates: list[Array]) -> Array:
            trials = np.tile(self._params, (len(coordinates[0]), 1))
            trials[:, moved] = np.concatenate(coordinates, axis=1)
            return Quadrature(
                likelihood,
                self._population,
                self._axes,
                trials,
                likelihood.coefficients(trials),
                points,
                self._limited,
            ).terms

        lower, upper = parameters.lower[moved], parameters.upper[moved]
        longest = _LONGEST_JUMP_STEP * np.minimum(parameters.max_step[moved], upper - lower)
        steps = np.fmin(2 * _JUMP_STEP / np.sqrt(squares), longest)
        gradient = differentiate(terms, self._params[0, moved, None], steps, lower, upper).gradient
        return np.where(np.isfinite(gradient), gradient, 0.0)

    def _node_derivatives(self, index: Array, weights: Array) -> tuple[Array, Array, Array]:
        """Return the exponent's gradient at each node, its summed Hessian, and the slop's mask."""
        parameters, params = self._likelihood.parameters, self._params
        kernel, offsets, inputs, _ = self._at(self._nodes.position, self._nodes.line)
        flat = [np.broadcast_to(x, weights.shape).ravel() for x in inputs]
        gradient = np.zeros((len(index), *weights.shape))
        hessian = np.zeros((len(index), len(index)))
        in_block: dict[str, Any] = {
            name: np.flatnonzero(parameters.mask(name)[index]) for name in parameters.blocks
        }
        variables: list[tuple[str, int]] = []
        places: list[Any] = []
        if self._has_output:
            # Where the curve is undefined a node has no weight, but NaN would still spread.
            output = kernel.axes[-1]
            defined = self._shares > 1e-80 * self._totals[self._owner]
            offsets[output] = np.where(defined, offsets[output], 0.0)
            jacobian = self._likelihood.relation.jacobian(params[:, parameters["curve"]], flat)
            jacobian = jacobian[index[in_block["curve"]], 0]
            if not np.isfinite(jacobian.sum()):
                jacobian = np.where(np.isfinite(jacobian), jacobian, 0.0)
            variables, places = [("height", output)], [in_block["curve"]]
        for kind in ("slop", "asymmetry", "tails"):
            for place in in_block.get(kind, ()):
                if (
                    axis := int(index[place] - parameters[kind].start)
                ) in kernel.axes or kind == "tails":
                    variables.append((kind, axis))
                    places.append(place)
        first, second = kernel.derivatives(offsets, variables) if variables else ([], {})
        for (kind, _), place, own in zip(variables, places, first):
            gradient[place] = (
                own * jacobian.reshape(-1, *weights.shape) if kind == "height" else own
            )
        if self._has_output and isinstance(relation := self._likelihood.relation, Plane):
            # As in the closed form, whose rows these may join, a plane's Hessian is exact.
            bends = relation.coefficient_derivatives(params[:, parameters["curve"]]).hessian[
                :, :, 0
            ]
            pulls, kept = (first[0] * weights).ravel(), index[places[0]]
            hessian[np.ix_(places[0], places[0])] = (bends @ [pulls.sum(), *(flat @ pulls)])[
                np.ix_(kept, kept)
            ]
        for (i, j), bend in second.items():
            bend = (bend * weights).ravel()
            if variables[i][0] == "height":
                hessian[np.ix_(places[0], places[0])] += (jacobian * bend) @ jacobian.T
            else:
                total = jacobian @ bend if variables[j][0] == "height" else bend.sum()
                hessian[places[i], places[j]] = hessian[places[j], places[i]] = total
        if len(place := in_block["population"]):
            centred = [np.broadcast_to(x, weights.shape).ravel() for x in _centred(kernel, inputs)]
            own, bend = self._population.derivatives(
                params[0, parameters["population"]], centred, weights.ravel()
            )
            kept = index[place] - parameters["population"].start
            gradient[place] = own[kept].reshape(-1, *weights.shape)
            hessian[np.ix_(place, place)] = bend[np.ix_(kept, kept)]
        return gradient, hessian, parameters.mask("slop", "asymmetry")[index]

    def _kernel(self, owner: Array) -> tuple[Kernel, Array]:
        """Return the kernel of the given (vector, row) pairs, and their vectors."""
        vectors, rows = np.divmod(owner, len(self._points))

        def pick(value: Any) -> Any:
            if isinstance(value, list):
                return [*map(pick, value)]
            return None if value is None else value[vectors, 0]

        scatter = Scatter(*map(pick, self._scatter))
        return Kernel(
            self._points.paired(vectors, rows), scatter, self._axes, self._limited
        ), vectors

    def _values(self, vectors: Array) -> Array:
        coefficients = self._coefficients
        return (coefficients if coefficients.shape[1] == 1 else coefficients.take(vectors, axis=1))[
            :, None
        ]

    def _lay_lines(self) -> Lines:
        relation, latent = self._likelihood.relation, self._latent
        kernel, vectors = self._kernel(np.arange(len(self._params) * len(self._points)))
        coords, is_plane = kernel.points.coords, isinstance(relation, Plane)

        def surface(offsets: Array) -> tuple[Array, Array]:
            inputs, values = coords[:-1].copy(), self._values(vectors)[:, 0]
            inputs[latent] += offsets
            height, *slopes = np.broadcast_arrays(
                relation.evaluate(values, list(inputs)), *relation.slopes(values, list(inputs))
            )
            return height, np.array(slopes)[latent]

        lines = lay_lines(
            kernel,
            self._population.axes,
            self._density,
            vectors,
            surface if self._has_output else None,
            is_plane,
        )
        if self._has_output and len(coords) == 2 and not is_plane:
            centre, half_width, _, finest, *_ = lines.windows
            found, span = sharp_features(
                lambda grid: relation.evaluate(self._coefficients[:, :, None], [grid]),
                coords[0] + centre - half_width,
                coords[0] + centre + half_width,
                vectors,
                np.sqrt(kernel.covariance()[1, 1].min()),
            )
            np.minimum(finest, found, out=finest)
            lines = lines._replace(windows=lines.windows._replace(sharp=span - coords[0]))
        if kernel.points.shift is not None and len(latent) == 1:
            # A lopsided bar that no slop blurs has a corner in its slope, which needs panels.
            errors, entries = kernel.points.variance, kernel.covariance()
            for axis in kernel.axes:
                is_sharp = entries[axis, axis] < (1 + _UNBLURRED) * errors[axis]
                is_sharp &= kernel.points.shift[axis] != 0
                _, half_width, _, finest, *_ = lines.windows
                np.minimum(finest, half_width, out=finest, where=is_sharp)
        return lines

    def _at(
        self, position: Array, line: Array
    ) -> tuple[Kernel, dict[int, Array], list[Array], Array]:
        """Return the kernel, the measured less the true values, the true inputs and vectors."""
        lines = self._lines
        kernel, vectors = self._kernel(lines.owner[line])
        coords, moves = kernel.points.coords, [position]
        if lines.offset is not None and lines.direction is not None:
            moves = [
                start + position * step
                for start, step in zip(lines.offset[:, line], lines.direction[:, line])
            ]
        inputs, offsets = list(coords[:-1]), {}
        for axis, move in zip(self._latent, moves):
            inputs[axis], offsets[axis] = coords[axis] + move, -move
        if self._has_output:
            offsets[kernel.axes[-1]] = coords[-1] - self._likelihood.relation.evaluate(
                self._values(vectors), inputs
            )
        return kernel, offsets, inputs, vectors

    def _integrand(self, position: Array, line: Array) -> tuple[Array, Array]:
        kernel, offsets, inputs, vectors = self._at(position, line)
        rest, misfit = kernel.exponent(offsets)
        rest = rest + self._density.exponent(vectors, _centred(kernel, inputs))
        return rest, misfit if self._has_output else 0 * position


def _centred(kernel: Kernel, inputs: list[Array]) -> list[Array]:
    """Return the true inputs as the common population sees them."""
    centres = kernel.points.centres
    return inputs if centres is None else [x - centre for x, centre in zip(inputs, centres)]
