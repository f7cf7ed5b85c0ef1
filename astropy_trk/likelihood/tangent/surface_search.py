"""Tangent points on a curved surface of two or more inputs.

Newton's method runs from each point, and where the surface is bent, from either side of it
along each input. The tangent of highest likelihood wins.
"""

from itertools import combinations

import numpy as np

from ..._typing import Array
from ..ellipse import Contact, Ellipse
from .curve_search import Score
from .polish import Height

__all__ = ["touch_surface"]

_MAX_ITERATIONS, _MAX_FOLLOWING = 20, 5
_SIDE_START = 2.0  # in widths of the ellipse
# A surface that turns by less than this, in radians, within a point's reach has one tangent.
_SLIGHT_TURN = 0.5


def touch_surface(
    height: Height,
    values: Array,
    coords: Array,
    ellipse: Ellipse,
    least_steps: Array,
    score: Score,
    group: int,
) -> Contact:
    """Return the (K, N) tangents. Each ``group`` of surfaces follows the branches of its first."""
    n_inputs, shape = len(least_steps), (values.shape[1], coords.shape[1])

    def descend(rows: Array, columns: Array, start: Array, boost: Array | None) -> tuple:
        part = ellipse.pick(shape, (rows, columns))
        return _descend(
            height, values[:, rows], coords[:, columns], part, least_steps, start, boost
        )

    rows, columns = np.indices(shape)[:, ::group].reshape(2, -1)
    x, contact, boost, bent = descend(rows, columns, coords[:-1, columns], None)
    doubtful = np.flatnonzero(bent)
    sides = [
        (axis, side)
        for axis, variance in enumerate(ellipse.variance[:-1])
        for side in (-_SIDE_START, _SIDE_START)
        if variance is not None and len(doubtful)
    ]
    if sides:
        index = np.tile(doubtful, len(sides) + 1)
        starts = coords[:-1, columns[index]].reshape(n_inputs, len(sides) + 1, -1)
        starts[:, 0], part = (
            x[:, doubtful],
            ellipse.pick(shape, (rows[doubtful], columns[doubtful])),
        )
        for number, (axis, side) in enumerate(sides, 1):
            starts[axis, number] += side * np.sqrt(part.variance[axis])
        other_x, other, other_boost, _ = descend(
            rows[index], columns[index], starts.reshape(n_inputs, -1), None
        )
        scores = score(other, ellipse.pick(shape, (rows[index], columns[index])))
        scores = np.nan_to_num(scores, nan=np.inf).reshape(len(sides) + 1, -1)
        best = (scores <= scores.min(axis=0) + 1e-6).argmax(axis=0) * len(doubtful) + np.arange(
            len(doubtful)
        )
        x[:, doubtful], boost[doubtful] = other_x[:, best], other_boost[best]
        for mine, theirs in zip([contact[0], *contact[1]], [other[0], *other[1]]):
            mine[doubtful] = theirs[best]

    if group > 1:
        rows, columns = np.indices(shape).reshape(2, -1)
        leader = rows // group * shape[1] + columns
        contact = descend(rows, columns, x[:, leader], boost[leader])[1]
    slopes = np.reshape(contact.slopes, (n_inputs, *shape))
    return Contact(contact.residual.reshape(shape), list(slopes))


def _descend(
    height: Height,
    values: Array,
    coords: Array,
    ellipse: Ellipse,
    least_steps: Array,
    start: Array,
    boost: Array | None,
) -> tuple[Array, Contact, Array, Array]:
    """Slide from ``start`` to the nearest tangent.

    Each step goes to where the ellipse touches the current tangent plane, corrected for the
    surface's curvature by the (M, inputs, inputs) matrix ``boost``, which is found if not given.
    Also returns where the surface is bent enough to have other tangents.
    """
    n_inputs, size = start.shape
    x, residual, slopes = start.copy(), np.empty(size), np.empty(start.shape)
    boosts = np.empty((size, n_inputs, n_inputs)) if boost is None else boost
    widths = np.sqrt([np.zeros(size) if v is None else v for v in ellipse.variance[:-1]])
    all_steps = np.maximum(1e-4 * widths, least_steps[:, None])
    going, bent = np.arange(size), np.zeros(size, bool)
    for _ in range(_MAX_ITERATIONS if boost is None else _MAX_FOLLOWING):
        at, steps = x[:, going], all_steps[:, going]
        level, slope, bend = _differentiate(height, values[:, going], at, steps, boost is None)
        offset = coords[:-1, going] - at
        residual[going] = gap = coords[-1, going] - level - (slope * offset).sum(axis=0)
        slopes[:, going] = slope

        part = ellipse.pick((1, size), (0, going))
        projection = part.project(list(slope))
        stretch = np.array([0 * gap if s is None else s for s in projection.stretch[:-1]])
        move = offset - stretch * (gap / projection.variance)
        if bend is not None:
            boosts[going], turn = _boost(part, stretch, projection.variance, gap, bend)
            bent[going] |= ~(turn < _SLIGHT_TURN)
        move = np.einsum("mij,jm->im", boosts[going], move)
        length = np.nan_to_num(np.abs(move) / (widths[:, going] + steps)).max(axis=0)
        x[:, going] += np.nan_to_num(move) / np.maximum(length / 3, 1)
        going = going[length > 1e-7]
        if not len(going):
            break
    return x, Contact(residual, list(slopes)), boosts, bent


def _differentiate(
    height: Height, values: Array, x: Array, steps: Array, curvature: bool
) -> tuple[Array, Array, Array | None]:
    """Return the height and gradient at x, and if asked the (M, inputs, inputs) curvature."""
    size = len(x)
    unit = np.eye(size)
    pairs = list(combinations(range(size), 2)) if curvature else []
    pattern = np.array([np.zeros(size), *unit, *-unit, *(unit[i] + unit[j] for i, j in pairs)])
    levels = height(values[:, None], list(x[:, None] + pattern.T[:, :, None] * steps[:, None]))
    middle, up, down = levels[0], levels[1 : size + 1], levels[size + 1 : 2 * size + 1]
    gradient = (up - down) / (2 * steps)
    if not curvature:
        return middle, gradient, None
    bend = np.empty((x.shape[1], size, size))
    bend[:, range(size), range(size)] = ((up + down - 2 * middle) / steps**2).T
    for (i, j), corner in zip(pairs, levels[2 * size + 1 :]):
        bend[:, i, j] = bend[:, j, i] = (corner - up[i] - up[j] + middle) / (steps[i] * steps[j])
    return middle, gradient, bend


def _boost(
    ellipse: Ellipse, stretch: Array, variance: Array, gap: Array, bend: Array
) -> tuple[Array, Array]:
    """Return the matrix that makes a step Newton's, and the turn within the point's reach."""
    identity = np.eye(len(stretch))
    along = -np.einsum("im,jm->mij", stretch, stretch / variance)
    for axis, value in enumerate(ellipse.variance[:-1]):
        if value is not None:
            along[:, axis, axis] += value
    for (i, j), value in ellipse.cross.items():
        if j < len(stretch):
            along[:, i, j] += value
            along[:, j, i] += value
    curvature = (along @ bend) / np.sqrt(variance)[:, None, None]
    # Its eigenvalues are real, so the trace of its square bounds them: few need solving for.
    strength = np.sqrt(np.abs(np.einsum("mij,mji->m", curvature, curvature)))
    distance = gap / np.sqrt(variance)
    lean = np.nan_to_num(distance[:, None, None] * curvature, posinf=0.0, neginf=0.0)
    doubtful = np.flatnonzero(strength * np.abs(distance) > 0.95)
    if len(doubtful):
        top = np.linalg.eigvals(lean[doubtful]).real.max(axis=1)
        saddles = top > 0.95
        lean[doubtful[saddles]] -= (top[saddles] - 0.5)[:, None, None] * identity
    return np.linalg.inv(identity - lean), strength * (np.abs(distance) + _SIDE_START)
