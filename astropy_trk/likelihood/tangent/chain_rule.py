"""Derivatives of the tangent likelihoods, by the chain rule.

A row's term depends on the parameters only through its residual r, its normal n and the scatter.
Each has a Jacobian: an (m, K, N) array that may be 1 long in K or N, or None if it is zero.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._differences import STEP, Derivatives, differentiate
from ..._typing import Array
from ...data.points import Points
from ..base import Likelihood
from ..densities import Split
from ..ellipse import Ellipse, Projection, Tangent
from ..residuals import Scatter, residual_parts, residual_penalty
from ..skewed_derivatives import is_smoothly_skewed, skewed_derivatives
from .terms import Term

__all__ = ["Sensitivity", "Sums", "combination", "term_derivatives", "through_plane"]


@dataclass
class Sensitivity:
    """The Jacobians of all that a row's term reads. Lists have an entry an axis."""

    # Of the slop's own variance, and of the ellipse's, which has the slop factors in it.
    slop: list[Any]
    variance: list[Any]
    asymmetry: list[Any]
    log_scale: list[Any]
    inverse_nu: Any
    normal: list[Any]
    residual: Any = None

    @classmethod
    def of_scatter(
        cls, likelihood: Likelihood, seeds: dict[int, Array], points: Points
    ) -> "Sensitivity":
        """Start from ``seeds``, the Jacobian of each parameter that is not the curve's."""
        parameters, axes = likelihood.parameters, range(points.n_axes)

        def block(name: str) -> list[Any]:
            start = parameters[name].start
            return [seeds.get(start + axis) if name in parameters else None for axis in axes]

        slop = variance = block("slop")
        if likelihood.statistic.scatter == "normal" and slop[-1] is not None:
            shares = likelihood.slop_variances(1.0 * parameters.mask("slop")[None])[0]
            slop = variance = [slop[-1] * share for share in shares]
        if points.slop_factor is not None:
            variance = [combination([pair]) for pair in zip(points.slop_factor, slop)]
        normal = [None] * points.n_axes
        return cls(slop, variance, block("asymmetry"), block("scale"), block("tails")[0], normal)


def combination(pairs: Any) -> Any:
    """Return the sum of factor * Jacobian over the pairs, where None stands for zero."""
    total = None
    for factor, jacobian in pairs:
        if factor is not None and jacobian is not None:
            part = jacobian if isinstance(factor, float) and factor == 1 else factor * jacobian
            total = part if total is None else total + part
    return total


class Sums:
    """Weighted sums over the rows, of Jacobians and of their outer products."""

    def __init__(self, weights: Array | None) -> None:
        self._weights = weights
        self.gradient: Any = 0.0
        self.hessian: Any = 0.0

    def first(self, factor: Array, jacobian: Any) -> None:
        if jacobian is not None:
            self.gradient = self.gradient + self._sum(self._weighted(factor), jacobian)[..., 0]

    def second(self, factor: Array, left: Any, right: Any) -> None:
        """Add an outer product, of which only the symmetric part will count."""
        if left is None or right is None:
            return
        factor = self._weighted(factor)
        left, right = (right, left) if left.shape[-1] == 1 else (left, right)
        left = self._sum(factor, left) if right.shape[-1] == 1 else (left * factor).swapaxes(0, 1)
        self.hessian = self.hessian + left @ right.transpose(1, 2, 0)

    def _weighted(self, factor: Array) -> Array:
        return factor if self._weights is None else factor * self._weights

    @staticmethod
    def _sum(factor: Array, jacobian: Array) -> Array:
        if jacobian.shape[-1] == 1:
            return (jacobian * factor.sum(axis=-1, keepdims=True)).swapaxes(0, 1)
        return jacobian.swapaxes(0, 1) @ factor[..., None]


def term_derivatives(
    term: Term,
    tangent: Tangent,
    ellipse: Ellipse,
    projection: Projection,
    scatter: Scatter,
    points: Points,
    moved: Sensitivity,
    kind: type[Sums] = Sums,
) -> Derivatives:
    """Return the derivatives of the rows' weighted sum, with r and n taken as linear."""
    normal, variance, residual = projection.normal, projection.variance, tangent.residual
    axes, sums = range(points.n_axes), kind(points.weights)
    d_direction = [
        combination(
            [
                *((ellipse.entry(i, j), moved.normal[j]) for j in axes),
                (normal[i], moved.variance[i]),
            ]
        )
        for i in axes
    ]
    d_variance = combination([*zip(projection.direction, moved.normal), *zip(normal, d_direction)])
    inverse = 1 / variance
    if points.is_gaussian and points.limit is None and scatter.is_gaussian:
        reach = residual * inverse
        terms, by_variance = reach * residual, -reach * reach
        sums.first(2 * reach, moved.residual)
        d_pull = moved.residual if d_variance is None else moved.residual - reach * d_variance
        sums.second(2 * inverse, d_pull, d_pull)
    else:
        terms, by_variance = _awkward(
            sums, residual, projection, scatter, points, moved, d_variance
        )
    if term.variance_power or term.length_power:
        # A limit has no term of its statistic's own.
        counted = 1.0 if points.limit is None else points.is_detection
        own = term(projection)
        terms += own if points.limit is None else np.where(counted, own, 0.0)
        share = (term.variance_power * counted) * inverse
        by_variance += share
        sums.second(-share * inverse, d_variance, d_variance)
        if term.length_power:
            _length(sums, term, term.length_power * counted, projection, moved, d_direction)
    sums.first(by_variance, d_variance)
    for n, d_normal, d_part, d_entry in zip(normal, moved.normal, d_direction, moved.variance):
        if d_normal is not None:
            sums.second(2 * by_variance, combination([(1.0, d_part), (n, d_entry)]), d_normal)
    hessian = sums.hessian
    return Derivatives(points.total(terms), sums.gradient, 0.5 * (hessian + hessian.swapaxes(1, 2)))


def _length(
    sums: Sums,
    term: Term,
    power: Any,
    projection: Projection,
    moved: Sensitivity,
    d_direction: list,
) -> None:
    """Add the derivatives of power * ln D."""
    length, is_trk = term.length(projection), term.vector == "direction"
    share, halves = 2 * power / length + 0 * projection.variance, []
    for axis, entry, scale in term.components(projection):
        d_entry, d_scale = (
            (d_direction[axis], moved.log_scale[axis]) if is_trk else (moved.normal[axis], None)
        )
        weight = share * scale
        d_scaled = combination([(1.0, d_entry), (entry, d_scale)])
        halves.append((entry * scale, d_scaled))
        both = combination([(1.0, d_scaled), (entry, d_scale)])
        sums.second(weight, both, both)
        if d_scale is not None:
            sums.second(-2 * weight * entry * entry, d_scale, d_scale)
        if is_trk and moved.normal[axis] is not None:
            sums.second(2 * weight * entry, moved.normal[axis], moved.variance[axis])
    half = combination(halves)
    sums.first(share, half)
    sums.second(-2 * share / length, half, half)


def _awkward(
    sums: Sums,
    residual: Array,
    projection: Projection,
    scatter: Scatter,
    points: Points,
    moved: Sensitivity,
    d_variance: Any,
) -> tuple[Array, Array]:
    """Add the derivatives of a density that is not Gaussian, but for the first by V.

    Unless it is only skewed, it is differenced in the few variables that it reads. Returns the
    terms and that derivative.
    """
    variance, last = projection.variance + 0 * residual, points.n_axes - 1
    # Each has its key, value, step and Jacobian.
    local: list[tuple[Any, Array, Array, Any]] = [
        ("r", residual, STEP * np.sqrt(variance), moved.residual),
        ("V", variance, STEP * variance, d_variance),
    ]
    lower: list[Any] = [-np.inf, 0.0]
    is_skewed = False
    for axis, n in enumerate(projection.normal):
        lopsided = scatter.asymmetry is not None and (
            scatter.asymmetry[axis].any() or moved.asymmetry[axis] is not None
        )
        skewed = lopsided or (
            points.shift is not None and (points.shift[axis].any() or bool(points.cross))
        )
        if skewed:
            # The Gaussian part is what the split normals leave of V, and must not go negative.
            lower[1] = variance * (1 + 5 * STEP)
            is_skewed = True
        if skewed and axis < last and projection.direction[axis] is not None:
            size = np.sqrt(variance * np.abs(n / projection.direction[axis]))
            local.append(
                (("n", axis), n, STEP * np.where(size < np.inf, size, 1.0), moved.normal[axis])
            )
        if lopsided and scatter.asymmetry is not None:
            slop = scatter.variances[axis]
            local.append((("slop", axis), slop, STEP * slop + 1e-100, moved.slop[axis]))
            local.append(
                (
                    ("asymmetry", axis),
                    scatter.asymmetry[axis],
                    np.array(STEP),
                    moved.asymmetry[axis],
                )
            )
    if scatter.nu is not None:
        local.append((("tails", 0), 1 / scatter.nu, np.array(STEP), moved.inverse_nu))
    keys, values, steps, jacobians = zip(*local[:2], *(v for v in local[2:] if v[3] is not None))
    lower += [0.0 if key[0] == "slop" else -np.inf for key in keys[2:]]

    def vary(variables: list[Array]) -> tuple[list[Any], Scatter]:
        at = dict(zip(keys, variables))
        normal = [at.get(("n", axis), n) for axis, n in enumerate(projection.normal)]
        return normal, scatter.varied(at)

    def penalty(at: list[Array]) -> Array:
        return residual_penalty(at[0], at[1], *vary(at), points)

    def parts(at: list[Array]) -> list[Split]:
        return [part.times(n) for part, n in residual_parts(*vary(at), points)]

    # A slope of nearly zero puts a kink in the widths, which go as its size.
    level = any((np.abs(x) < 0.1 * s).any() for k, x, s in zip(keys, values, steps) if k[0] == "n")
    slops = [x for key, x in zip(keys, values) if key[0] == "slop"]
    if is_skewed and not level and is_smoothly_skewed(points, scatter, slops, variance):
        own = [STEP * np.abs(x) if k[0] == "n" else s for k, x, s in zip(keys, values, steps)]
        terms, first, second = skewed_derivatives(parts, values, own)
    else:
        terms, first, second = differentiate(penalty, values, steps, lower)
    for i, jacobian in enumerate(jacobians):
        if keys[i] != "V":
            sums.first(first[i], jacobian)
        for j in range(i + 1):
            sums.second(second[i, j] * (1 if i == j else 2), jacobian, jacobians[j])
    return terms, first[1]


def through_plane(local: Derivatives, chain: Derivatives) -> Derivatives:
    """Turn derivatives by a plane's coefficients, which come first, into ones by coordinates."""
    size, count, n_coefficients = chain.gradient.shape
    others = local.gradient.shape[1] - n_coefficients
    matrix = np.zeros((count, size + others, n_coefficients + others))
    matrix[:, :size, :n_coefficients] = chain.gradient.swapaxes(0, 1)
    matrix[:, size:, n_coefficients:] = np.eye(others)
    hessian = matrix @ local.hessian @ matrix.swapaxes(1, 2)
    hessian[:, :size, :size] += np.einsum(
        "ijkc,kc->kij", chain.hessian, local.gradient[:, :n_coefficients]
    )
    return Derivatives(local.value, (matrix @ local.gradient[..., None])[..., 0], hessian)
