"""A first fit in the output alone, for a model that is nonlinear in its parameters."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.optimize import least_squares, leastsq

from .._typing import Array

__all__ = ["Residuals"]

# The effect of a difference step, as a fraction of the data: its ideal, and what is accepted.
# Less is lost in rounding, and more in the model's own curvature.
_IDEAL_EFFECT, _LEAST_EFFECT, _MOST_EFFECT = 2e-6, 1e-8, 1e-4
# As fractions of a parameter's value: the first step to try, and the least that moves it.
_FIRST_STEP, _LEAST_STEP = 1e-6, 1e-14
_STEP_TRIALS = 8
# The relative fall in the sum of squares at which to stop. The likelihood's optimiser goes on.
_ROUGH = 1e-6
# MINPACK's status.
_OUT_OF_EVALUATIONS = 5


class _Strayed(Exception):
    """A step left the bounds, or the model's domain."""


class Residuals:
    """Weighted residuals, their derivatives and their least squares.

    ``function`` maps (K, P) parameters to (K, N) residuals, and ``size`` is the residual that
    would count as missing the data altogether.
    """

    def __init__(
        self, function: Callable[[Array], Array], lower: Array, upper: Array, size: float
    ) -> None:
        self.function, self.lower, self.upper, self._size = function, lower, upper, size
        # The difference step in each parameter that the last Jacobian used.
        self.steps = np.zeros(0)
        # Whether the last minimisation ended before its evaluations ran out.
        self.converged = True
        self._diagonal = np.eye(len(lower), dtype=bool)
        self._last: tuple[bytes, Array] | None = None

    def __call__(self, params: Array) -> Array:
        return self.function(params[None])[0]

    def jacobian(self, params: Array) -> Array:
        """Return the (N, P) derivatives.

        Steps are sized by their effect, since a parameter's value says little about its scale:
        it may be zero, or a Julian date.
        """
        if self._last is None or self._last[0] != params.tobytes():
            self._last = params.tobytes(), self._jacobian(params)
        return self._last[1]

    def _jacobian(self, params: Array) -> Array:
        if not len(params):
            return np.zeros((len(self(params)), 0))
        steps = self.steps if len(self.steps) else _FIRST_STEP * _magnitude(params)
        for _ in range(_STEP_TRIALS):
            derivatives, effect = self._differences(params, steps)
            if effect.min() > _LEAST_EFFECT and effect.max() < _MOST_EFFECT:
                self.steps = steps
                return derivatives.T
            least = _LEAST_STEP * np.abs(params)
            wrong = ~((effect > _LEAST_EFFECT) & (effect < _MOST_EFFECT))
            wrong &= (effect < _MOST_EFFECT) | (steps > least)
            if not wrong.any():
                break
            factor = np.where(np.isnan(effect), 1e-4, np.clip(_IDEAL_EFFECT / effect, 1e-10, 1e10))
            steps = np.maximum(np.where(wrong, steps * factor, steps), least)
        else:
            steps = np.where(wrong, _FIRST_STEP * _magnitude(params), steps)
            derivatives, _ = self._differences(params, steps)
        self.steps = steps
        return np.where(np.isfinite(derivatives), derivatives, 0.0).T

    def _differences(self, params: Array, steps: Array) -> tuple[Array, Array]:
        up, down = np.minimum(params + steps, self.upper), np.maximum(params - steps, self.lower)
        batch = np.where(self._diagonal, np.array([up, down])[:, None], params)
        values = self.function(np.concatenate([*batch, params[None]]))
        above, below = values[:-1].reshape(2, len(params), -1)
        # Steps that carry a peak off the data on both sides show only against the middle.
        effect = np.abs(above - values[-1]) + np.abs(below - values[-1])
        size = max(self._size, np.fmin.reduce(np.abs(values).max(axis=1)))
        return (above - below) / (up - down)[:, None], effect.max(axis=1) / size

    def minimum(self, start: Array, maxiter: int) -> Array:
        """Return a rough least-squares solution."""
        if not len(start):
            return start
        # Measured from the start, in moves that each change the fit by its own size, so that
        # neither units nor offsets matter.
        norms = np.abs(self.jacobian(start)).max(axis=0)
        first = self(start)
        size, plain = max(self._size, np.abs(first).max()), _magnitude(start)
        scale = np.where(norms > 0, size / norms, plain)
        scale = np.where(
            scale > plain / _FIRST_STEP, scale, np.minimum(scale, np.where(start, plain, scale))
        )
        low, high = (1 + (bound - start) / scale for bound in (self.lower, self.upper))
        origin = np.ones(len(start))
        if not np.isfinite(first @ first + scale.sum()):
            return start

        def params(move: Array) -> Array:
            return np.minimum(np.maximum(start + scale * (move - 1), self.lower), self.upper)

        def misfit(move: Array) -> Array:
            return self(params(move)) / self._size

        def slopes(move: Array) -> Array:
            return self.jacobian(params(move)) * (scale / self._size)

        def within(move: Array) -> Array:
            values = misfit(move)
            if not (((low <= move) & (move <= high)).all() and np.isfinite(values @ values)):
                raise _Strayed
            return values

        # MINPACK has a fraction of the overhead, but knows nothing of bounds or NaN.
        if len(first) >= len(start):
            with suppress(_Strayed):
                options = {"ftol": _ROUGH, "xtol": 1e-10, "maxfev": 2 * maxiter, "factor": 0.3}
                move, *_, status = leastsq(within, origin, (), slopes, True, diag=origin, **options)
                self.converged = status != _OUT_OF_EVALUATIONS
                return params(move)
        fit = least_squares(
            misfit, origin, slopes, (low, high), ftol=_ROUGH, gtol=None, max_nfev=2 * maxiter
        )
        self.converged = fit.status > 0
        return params(fit.x)


def _magnitude(params: Array) -> Array:
    return np.abs(params) + (params == 0)
