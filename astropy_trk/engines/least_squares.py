"""A first fit in the output alone, and the model's sensitivity to each parameter."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares

from .._typing import Array

__all__ = ["Residuals"]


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

    def __call__(self, params: Array) -> Array:
        return self._function(params[None])[0]

    def jacobian(self, params: Array) -> Array:
        """Return the (N, P) derivatives.

        Steps are sized by their effect, since a parameter's value says little about its scale:
        it may be zero, or a Julian date.
        """
        plain = 1e-6 * np.where(params == 0, 1.0, np.abs(params))
        steps = plain if self._steps is None else self._steps
        for _ in range(8):
            derivatives, effect = self._differences(params, steps)
            wrong = ~((effect > 1e-8) & (effect < 1e-4))
            wrong &= (effect < 1e-4) | (steps > 1e-14 * np.abs(params))
            if not wrong.any():
                break
            factor = np.where(np.isnan(effect), 1e-4, np.clip(2e-6 / effect, 1e-10, 1e10))
            steps = np.maximum(np.where(wrong, steps * factor, steps), 1e-14 * np.abs(params))
        else:
            steps = np.where(wrong, plain, steps)
            derivatives, _ = self._differences(params, steps)
        self._steps = steps
        return np.where(np.isfinite(derivatives), derivatives, 0.0).T

    def _differences(self, params: Array, steps: Array) -> tuple[Array, Array]:
        up, down = np.minimum(params + steps, self._upper), np.maximum(params - steps, self._lower)
        own = np.eye(len(params), dtype=bool)
        batch = np.concatenate([np.where(own, up, params), np.where(own, down, params)])
        values = self._function(batch)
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
        size = max(self._size, np.abs(self(start)).max())
        plain = np.where(start == 0, 1.0, np.abs(start))
        scale = np.where(norms > 0, size / norms, plain)
        scale = np.where(
            scale > 1e6 * plain, scale, np.minimum(scale, np.where(start, plain, scale))
        )

        def params(move: Array) -> Array:
            return np.minimum(np.maximum(start + scale * (move - 1), self._lower), self._upper)

        bounds = [1 + (bound - start) / scale for bound in (self._lower, self._upper)]
        fit = least_squares(
            lambda move: self(params(move)) / self._size,
            np.ones(len(start)),
            lambda move: self.jacobian(params(move)) * (scale / self._size),
            bounds=bounds,
            ftol=1e-4,
            xtol=1e-10,
            gtol=None,
            max_nfev=2 * maxiter,
        )
        return params(fit.x)
