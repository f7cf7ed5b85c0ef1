"""Follow a ridge that runs much further from a mode than the curvature there suggests.

The warm-up would find it too, but only by a standard deviation or so for each round of draws.
"""

from typing import Any

import numpy as np

from .._typing import Array
from ..likelihood.posterior import Posterior
from ..modeling.relation import Plane
from ..optimize.covariance import laplace_root
from ..optimize.newton import Minima, minimise
from .modes import laplace_draws, reflected

__all__ = ["ridge_clouds"]

# A ridge is long if, this many standard deviations out, -2 ln L has risen by less than this.
_PROBE, _LONG = 3.0, 5.0
# It is followed until the rise is this, by steps that start at one standard deviation and grow.
_END, _GROWTH, _MAX_STEPS = 16.0, 1.4, 10
_MAX_COORDINATES = 12


def ridge_clouds(posterior: Posterior, mode: Minima, count: int, random: Any) -> list[Array]:
    """Return ``count`` rough draws from each stretch of the longest ridge, if there is one."""
    likelihood = posterior.likelihood
    places = mode.index[likelihood.parameters.mask("curve")[mode.index]]
    relation = likelihood.relation
    if isinstance(relation, Plane) or relation.is_linear or not 0 < len(places) <= _MAX_COORDINATES:
        return []
    root, moves = laplace_root(posterior, mode), np.zeros((len(places), mode.params.shape[1]))
    # One standard deviation of each coordinate, with the others following.
    moves[:, mode.index] = (root.T @ root / np.linalg.norm(root, axis=0)[:, None])[: len(places)]

    def crest(starts: Array, place: int) -> Minima:
        free = np.isin(np.arange(starts.shape[1]), mode.index[mode.index != place])
        return minimise(posterior, starts, free, maxiter=8, tolerance=0.1)

    rises = []
    for place, move in zip(places, moves):
        starts = mode.params + _PROBE * np.array([move, -move])
        found = crest(starts, place)
        inside = found.params[:, place] == starts[:, place]
        rises.append(found.value[inside].min(initial=np.inf) - mode.value[0])
    if not min(rises) < _LONG:
        return []
    place, clouds = places[np.argmin(rises)], []
    for move in np.outer([1, -1], moves[np.argmin(rises)]):
        last = mode.params
        for _ in range(_MAX_STEPS):
            # A step that would cross a bound of the curve stops on it, and is the last.
            start = np.clip(last + move, posterior.lower, posterior.upper)
            crossing = places[(start != last + move)[0, places]]
            shares = (start - last)[0, crossing] / move[crossing]
            held = crossing[shares.argmin()] if len(crossing) else place
            shortened = last + shares.min(initial=1.0) * move
            shortened[0, held] = start[0, held]
            found = crest(shortened, held)
            step = found.params - last
            if not (step[0, held] and np.isfinite(found.value[0])):
                break
            across = laplace_draws(posterior, found, count, random)
            clouds.append(reflected(posterior, across - random.random((count, 1)) * step))
            if found.value[0] > mode.value[0] + _END:
                break
            # The stretch's two ends show whether the ridge meets a bound.
            clouds[-1][:2] = last[0], found.params[0]
            if len(crossing):
                break
            last, move = found.params, _GROWTH * step[0]
    return clouds
