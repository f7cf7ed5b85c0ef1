"""How each point's residual and normal change with the parameters."""

from typing import Any

import numpy as np

from ..._differences import differentiate
from ..._typing import Array
from ...data.points import Points
from ...modeling.relation import Curve
from ..ellipse import Ellipse, Projection, Tangent
from .chain_rule import Sensitivity, combination
from .surface_search import slack

__all__ = ["curve_sensitivity", "plane_sensitivity"]

# As a fraction of the ellipse's width, the step over which the curve's bend is measured.
_BEND_STEP = 1e-3
# A tangent whose distance has less than this share of its usual curvature is about to vanish,
# and would otherwise move without limit.
_LEAST_CURVATURE = 0.05
# A tangent whose slope differs by this much from the curve's mean slope there is at a corner.
_CORNER = 1e-4


def plane_sensitivity(points: Points, moved: Sensitivity, size: int) -> None:
    """Fill in the Jacobians, where the first variables are a plane's height and slopes."""
    inputs = points.coords[:-1].reshape(points.n_axes - 1, -1, len(points))
    moved.residual = np.zeros((size, *inputs.shape[1:]))
    moved.residual[0] = -1.0
    np.negative(inputs, out=moved.residual[1 : points.n_axes])
    moved.normal[:-1] = -np.eye(size)[1 : points.n_axes, :, None, None]


def curve_sensitivity(
    curve: Curve,
    coefficients: Array,
    points: Points,
    ellipse: Ellipse,
    tangent: Tangent,
    projection: Projection,
    moved: Sensitivity,
    size: int,
) -> None:
    """Fill in the Jacobians, where the first variables are a curve's coordinates.

    The tangent point slides as the curve and the ellipse change. With a = r / V, B the curve's
    second derivative and A the `slack`, its slope changes by dm, where
    (1 - a B A) dm = dJ/dt + B b, and b is how far it would slide along a straight line.
    """
    values, residual = coefficients[:, :, None], tangent.residual

    def jacobian(inputs: list[Array]) -> Array:
        whole = np.zeros((size, *residual.shape))
        own = curve.derivatives(values, inputs)
        whole[: len(own)] = own
        return whole

    sliding = [axis for axis, v in enumerate(ellipse.variance[:-1]) if v is not None]
    if not sliding:
        moved.residual = -jacobian(list(points.coords[:-1]))
        return
    at = [x - offset for x, offset in zip(points.coords[:-1], projection.offsets(residual))]
    steps = [
        np.maximum(_BEND_STEP * np.sqrt(ellipse.variance[i]), 10 * curve.steps[i]) for i in sliding
    ]
    if len(at) == 1 and curve.extent[0, 0] > 0:
        steps = [np.minimum(steps[0], 0.01 * np.abs(at[0]))]

    def inputs_with(changed: dict[int, Array]) -> list[Array]:
        return [changed.get(axis, x) for axis, x in enumerate(at)]

    # Twice the step, so that at a corner the bend and dJ/dt are blurred alike.
    _, slopes, bend = differentiate(
        lambda t: curve.evaluate(values[:, None], inputs_with(dict(zip(sliding, t)))),
        [at[i] for i in sliding],
        [2 * step for step in steps],
    )
    d_height: Any = 0.0
    d_slopes = []
    for i, step, slope, own_bend in zip(sliding, steps, slopes, bend.diagonal().transpose(2, 0, 1)):
        up, down = (jacobian(inputs_with({i: at[i] + sign * step})) for sign in (1, -1))
        d_slopes.append((up - down) * (0.5 / step))
        d_height = d_height + (up + down) * (0.5 / len(sliding))
        twist = tangent.slopes[i] - slope
        if (corner := np.abs(twist) > _CORNER * (np.abs(slope) + 1)).any():
            d_height = d_height + d_slopes[-1] * (corner * np.clip(twist / own_bend, -step, step))
    if not np.isfinite(d_height.sum() + bend.sum()):
        # Beside the end of a curve, its tangent is taken to move only up and down.
        lost = ~np.isfinite(np.sum(d_height, axis=0) + bend.sum(axis=(0, 1)))
        d_height = np.where(lost, np.nan_to_num(jacobian(at), posinf=0.0, neginf=0.0), d_height)
        bend, d_slopes = np.where(lost, 0.0, bend), [np.where(lost, 0.0, d) for d in d_slopes]

    reach, normal = residual / projection.variance, projection.normal
    widening = combination((n * n, d) for n, d in zip(normal, moved.variance))
    lift = combination([(1.0, d_height), (reach, widening)])
    slides = [
        combination(
            [
                (projection.direction[i] / projection.variance, lift),
                (-reach * normal[i], moved.variance[i]),
            ]
        )
        for i in sliding
    ]
    forced = [d + combination(zip(row, slides)) for d, row in zip(d_slopes, bend)]
    room = slack(ellipse, projection)
    if len(sliding) == 1:
        stiffness = 1 - reach * bend[0, 0] * room[..., sliding[0], sliding[0]]
        turns = [forced[0] / np.maximum(stiffness, _LEAST_CURVATURE)]
    else:
        room = room[..., sliding, :][..., sliding]
        matrix = np.eye(len(sliding)) - reach[..., None, None] * bend.transpose(2, 3, 0, 1) @ room
        matrix[~(np.linalg.det(matrix) > _LEAST_CURVATURE)] = np.eye(len(sliding))
        turns = list(np.einsum("knij,jmkn->imkn", np.linalg.inv(matrix), forced))
    moved.residual = -d_height
    for i, turn in zip(sliding, turns):
        moved.normal[i] = -turn
        moved.residual -= (reach * projection.direction[i]) * turn
