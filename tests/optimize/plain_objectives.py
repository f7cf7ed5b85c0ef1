"""Objectives with exact derivatives, that owe nothing to any likelihood."""

import numpy as np
from scipy import optimize

from astropy_trk._differences import Derivatives
from astropy_trk._quiet import quietly
from astropy_trk.optimize.newton import minimise

MATRIX = np.array([[4.0, 1.9, 0.3], [1.9, 1.0, 0.2], [0.3, 0.2, 2.0]])
CENTRE = np.array([1.0, -2.0, 0.5])


class Plain:
    noise = 0.0

    def __init__(self, size, value, gradient, hessian, lower=-np.inf, upper=np.inf):
        self.value, self.gradient, self.hessian, self.calls = value, gradient, hessian, 0
        self.lower, self.upper, self.max_step = (np.zeros(size) + a for a in (lower, upper, 1))

    def __call__(self, params):
        assert ((params >= self.lower) & (params <= self.upper)).all()
        values = np.array([self.value(vector) for vector in params])
        return np.where(np.isfinite(values), values, np.inf)

    def derivatives(self, params, index):
        self.calls += 1
        gradient, hessian = (
            np.array([*map(f, params)], float) for f in (self.gradient, self.hessian)
        )
        return Derivatives(self(params), gradient[:, index], hessian[:, index[:, None], index])


def quadratic(matrix=MATRIX, centre=CENTRE, **bounds):
    return Plain(
        len(centre),
        lambda p: (p - centre) @ matrix @ (p - centre),
        lambda p: 2 * matrix @ (p - centre),
        lambda p: 2 * matrix,
        **bounds,
    )


def rosenbrock(size, **bounds):
    return Plain(size, optimize.rosen, optimize.rosen_der, optimize.rosen_hess, **bounds)


@quietly
def solve(objective, starts, free=None, maxiter=200, **options):
    starts = np.array(starts, float, ndmin=2)
    free = np.ones(starts.shape[1], bool) if free is None else np.array(free)
    return minimise(objective, starts, free, maxiter=maxiter, **options)
