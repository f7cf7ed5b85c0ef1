"""Every public fitter, and the small data set that their tests share."""

import numpy as np
import pytest

from astropy_trk import BayesianSampler, Chi2GridFitter, MaxLikelihoodFitter, TRKFitter

X = np.array([1.0, 2, 3, 4, 5, 6])
Y = np.array([3.1, 4.8, 7.2, 8.9, 11.3, 12.8])
SCATTERED = np.array([3.9, 4.1, 7.8, 8.2, 12.0, 12.3])


def trk(**options):
    return TRKFitter(**options)


def d05(**options):
    return MaxLikelihoodFitter("d05", **options)


def sampler(slop="none", **options):
    """Slop is asked for only where it matters, since six points take long to sample it."""
    return BayesianSampler(slop=slop, ess=50, seed=1, progress=False, **options)


class OneAxisGrid(Chi2GridFitter):
    """Maps the first free parameter and optimises the rest, which is quick for any model."""

    def _fit(self, function, *arguments):
        self.grid = {function.names[index]: None for index in function.free[:1]}
        return super()._fit(function, *arguments)


def grid(slop=None, **options):
    """A grid fits no slop unless it is given an axis for it."""
    return OneAxisGrid(progress=False, **options)


every_fitter = pytest.mark.parametrize("make", [trk, d05, sampler, grid])


def rows(**changes):
    """Return the base set as call arguments."""
    return {"x": X, "y": Y, "x_err": np.full(6, 0.1), "y_err": np.full(6, 0.2), **changes}


def changed(array, row, value):
    array = np.array(array, float)
    array[row] = value
    return array


def outcome(fitter, model, **arguments):
    """Return the fitted parameters and their standard deviations, as one array."""
    fitted = fitter(model, **arguments)
    return np.concatenate([fitted.parameters, np.sqrt(fitted.cov_matrix.cov_matrix.diagonal())])
