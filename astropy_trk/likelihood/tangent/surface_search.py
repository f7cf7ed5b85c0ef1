"""Tangent points on a curved surface of two or more inputs.

Newton's method runs from each point, and where the surface is bent, from either side of it
along each input. The tangent of highest likelihood wins.
"""

from functools import partial

import numpy as np

from ..._differences import STEP, differentiate
from ..._typing import Array
from ..ellipse import Ellipse, Projection, Tangent
from .curve_search import Score
from .polish import Height

__all__ = ["slack", "surface_tangents"]

_MAX_ITERATIONS = 20
# In widths of the ellipse: where the side starts lie, the longest step, and one that has converged.
_SIDE_START, _LONGEST, _CONVERGED = 2.0, 3.0, 1e-7
# A surface that turns by less than this, in radians, within a point's reach has one tangent.
_SLIGHT_TURN = 0.5
# A point this far towards the centre of curvature is near a saddle of its distance.
_NEAR_SADDLE = 0.95


def surface_tangents(
    height: Height, values: Array, coords: Array, ellipse: Ellipse, least_steps: Array, score: Score
) -> Tangent:
    """Return the (K, N) tangents."""
    n_inputs, shape = len(least_steps), (values.shape[1], coords.shape[1])
    rows, columns = np.indices(shape).reshape(2, -1)

    def descend(index: Array | slice, offsets: Array | float) -> tuple[Array, Array, Array]:
        part, point = ellipse.pick(shape, (rows[index], columns[index])), coords[:, columns[index]]
        widths = np.sqrt([0 * point[0] if v is None else v for v in part.variance[:-1]])
        steps = np.maximum(STEP * widths, least_steps[:, None])
        start = point[:-1] + offsets * widths
        found, bent = _descend(height, values[:, rows[index]], point, part, widths, steps, start)
        return found, score(Tangent(found[0], list(found[1:])), part), bent

    found, scores, bent = descend(slice(None), 0.0)
    if len(doubtful := np.flatnonzero(bent)):
        sides = np.eye(n_inputs)[[v is not None for v in ellipse.variance[:-1]]] * _SIDE_START
        offsets = np.concatenate([sides, -sides]).T.repeat(len(doubtful), axis=1)
        others, rivals, _ = descend(np.tile(doubtful, 2 * len(sides)), offsets)
        others = np.hstack([found[:, doubtful], others]).reshape(n_inputs + 1, -1, len(doubtful))
        rivals = np.nan_to_num(np.append(scores[doubtful], rivals), nan=np.inf)
        rivals = rivals.reshape(-1, len(doubtful))
        best = (rivals <= rivals.min(axis=0) + 1e-6).argmax(axis=0)
        found[:, doubtful] = others[:, best, np.arange(len(doubtful))]
    residual, *slopes = found.reshape(-1, *shape)
    return Tangent(residual, slopes)


def slack(ellipse: Ellipse, projection: Projection) -> Array:
    """Return the (..., inputs, inputs) covariance of a true position within its tangent plane."""
    size, variance = len(ellipse.variance) - 1, projection.variance
    matrix = np.zeros((*variance.shape, size, size))
    for i, j in np.ndindex(size, size):
        first, second, entry = projection.direction[i], projection.direction[j], ellipse.entry(i, j)
        if first is not None and second is not None:
            matrix[..., i, j] = (0.0 if entry is None else entry) - first * second / variance
    return matrix


def _descend(
    height: Height,
    values: Array,
    coords: Array,
    ellipse: Ellipse,
    widths: Array,
    steps: Array,
    x: Array,
) -> tuple[Array, Array]:
    """Slide from x to the nearest tangent. Return its residual and slopes, and if it is bent.

    Each step goes to where the ellipse touches the current tangent plane, corrected for the
    surface's curvature.
    """
    size = x.shape[1]
    found, going, bent = np.empty(coords.shape), np.arange(size), np.zeros(size, bool)
    for _ in range(_MAX_ITERATIONS):
        own, at = values[:, None, going], x[:, going]
        level, slope, bend = differentiate(partial(height, own), at, steps[:, going])
        offset = coords[:-1, going] - at
        gap = coords[-1, going] - level - (slope * offset).sum(axis=0)
        found[0, going], found[1:, going] = gap, slope
        part = ellipse.pick((1, size), (0, going))
        projection = part.project(list(slope))
        matrix, turn = _newton_matrix(part, projection, gap, bend.transpose(2, 0, 1))
        bent[going] |= ~(turn < _SLIGHT_TURN)
        move = np.nan_to_num(np.einsum("mij,jm->im", matrix, offset - projection.offsets(gap)[:-1]))
        length = (np.abs(move) / (widths + steps)[:, going]).max(axis=0)
        x[:, going] += move / np.maximum(length / _LONGEST, 1)
        if not len(going := going[length > _CONVERGED]):
            break
    return found, bent


def _newton_matrix(
    ellipse: Ellipse, projection: Projection, gap: Array, bend: Array
) -> tuple[Array, Array]:
    """Return the matrix that makes a step Newton's, and the turn within the point's reach."""
    identity, width = np.eye(bend.shape[1]), np.sqrt(projection.variance)
    curvature, distance = slack(ellipse, projection) @ bend / width[:, None, None], gap / width
    # Its eigenvalues are real, so the trace of its square bounds them: few need solving for.
    strength = np.sqrt(np.abs(np.einsum("mij,mji->m", curvature, curvature)))
    inward = np.nan_to_num(distance[:, None, None] * curvature, posinf=0.0, neginf=0.0)
    if len(doubtful := np.flatnonzero(strength * np.abs(distance) > _NEAR_SADDLE)):
        top = np.linalg.eigvals(inward[doubtful]).real.max(axis=1)
        saddles = top > _NEAR_SADDLE
        inward[doubtful[saddles]] -= (top[saddles] - 0.5)[:, None, None] * identity
    return np.linalg.inv(identity - inward), strength * (np.abs(distance) + _SIDE_START)
