"""A first fit in the output alone, and the model's sensitivity to each parameter."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.optimize import least_squares, leastsq

from .._typing import Array

__all__ = ["Residuals"]


class _Strayed(Exception):
    """A step left the bounds, or the model's domain."""


class Residuals:
    """Weighted residuals of a model that is nonlinear in its parameters.

    ``function`` maps (K, P) parameters to (K, N) residuals, and ``size`` is the residual that
    would count as missing the data altogether.
    """

    def __init__(
        self, function: Callable[[Array], Array], lower: Array, upper: Array, size: float
    ) -> None:
        self._function, self._lower, self._upper, self._size = function, lower, upper, size
        self._steps: Array | None = None
        self._own = np.eye(len(lower), dtype=bool)
        self._last: tuple[bytes, Array] | None = None

    def __call__(self, params: Array) -> Array:
        return self._function(params[None])[0]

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
        steps = 1e-6 * _magnitude(params) if self._steps is None else self._steps
        for _ in range(8):
            derivatives, effect = self._differences(params, steps)
            if effect.min() > 1e-8 and effect.max() < 1e-4:
                self._steps = steps
                return derivatives.T
            wrong = ~((effect > 1e-8) & (effect < 1e-4))
            wrong &= (effect < 1e-4) | (steps > 1e-14 * np.abs(params))
            if not wrong.any():
                break
            factor = np.where(np.isnan(effect), 1e-4, np.clip(2e-6 / effect, 1e-10, 1e10))
            steps = np.maximum(np.where(wrong, steps * factor, steps), 1e-14 * np.abs(params))
        else:
            steps = np.where(wrong, 1e-6 * _magnitude(params), steps)
            derivatives, _ = self._differences(params, steps)
        self._steps = steps
        return np.where(np.isfinite(derivatives), derivatives, 0.0).T

    def _differences(self, params: Array, steps: Array) -> tuple[Array, Array]:
        up, down = np.minimum(params + steps, self._upper), np.maximum(params - steps, self._lower)
        batch = np.where(self._own, np.array([up, down])[:, None], params)
        values = self._function(batch.reshape(-1, len(params)))
        change = values[: len(params)] - values[len(params) :]
        size = max(self._size, np.fmin.reduce(np.abs(values).max(axis=1)))
        return change / (up - down)[:, None], np.abs(change).max(axis=1) / size

    def minimum(self, start: Array, maxiter: int) -> Array:
        """Return a rough least-squares solution."""
        if not len(start):
            return start
        # Measured from the start, in moves that each change the fit by its own size, so that
        # neither units nor offsets matter.
        norms = np.abs(self.jacobian(start)).max(axis=0)
        first = self(start)
        size = max(self._size, np.abs(first).max())
        plain = _magnitude(start)
        scale = np.where(norms > 0, size / norms, plain)
        scale = np.where(
            scale > 1e6 * plain, scale, np.minimum(scale, np.where(start, plain, scale))
        )

        low, high = (1 + (bound - start) / scale for bound in (self._lower, self._upper))
        origin = np.ones(len(start))

        def params(move: Array) -> Array:
            return np.minimum(np.maximum(start + scale * (move - 1), self._lower), self._upper)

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
                options = {"ftol": 1e-6, "xtol": 1e-10, "maxfev": 2 * maxiter, "factor": 0.3}
                move, *_ = leastsq(within, origin, (), slopes, True, diag=origin, **options)
                return params(move)
        fit = least_squares(
            misfit, origin, slopes, (low, high), ftol=1e-6, gtol=None, max_nfev=2 * maxiter
        )
        return params(fit.x)


def _magnitude(params: Array) -> Array:
    return np.abs(params) + (params == 0)
