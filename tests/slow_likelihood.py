"""TRK's likelihood, written as plainly as possible, to check the package against."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar


def line_cost(data, slope, intercept, slop_x, slop_y, scale):
    """Return -2 ln L of a line. The parameters may be arrays with a trailing axis of length 1."""
    var_x, var_y = data["x_err"] ** 2 + slop_x**2, data["y_err"] ** 2 + slop_y**2
    variance = slope**2 * var_x + var_y
    length = slope**2 * var_x**2 + scale**2 * var_y**2
    residual = data["y"] - slope * data["x"] - intercept
    return np.sum(residual**2 / variance - np.log(variance / length), axis=-1)


def dense_tangent(curve, x, y, width_x, width_y, scale, reach=12.0):
    """Return the x and the -2 ln L of one point's best tangent, from a scan of 200,001 nodes."""

    def distance(at):
        with np.errstate(all="ignore"):
            squared = ((at - x) / width_x) ** 2 + ((curve(at) - y) / width_y) ** 2
        return np.where(np.isfinite(squared), squared, 1e300)

    nodes = x + np.linspace(-reach, reach, 200_001) * width_x
    values = distance(nodes)
    best = (np.nan, np.inf)
    for i in 1 + np.flatnonzero((values[1:-1] < values[:-2]) & (values[1:-1] <= values[2:])):
        step = nodes[1] - nodes[0]
        options = {"xatol": 1e-9 * step}
        shift = minimize_scalar(
            lambda t, i=i: float(distance(nodes[i] + t)), bounds=(-step, step), options=options
        ).x
        at = nodes[i] + shift
        # The ellipse's own tangent, which is the curve's wherever the curve has one.
        slope = -(at - x) * width_y**2 / ((curve(at) - y) * width_x**2)
        variance = slope**2 * width_x**2 + width_y**2
        cost = distance(at) - np.log(variance / (slope**2 * width_x**4 + scale**2 * width_y**4))
        best = min(best, (float(at), float(cost)), key=lambda pair: pair[1])
    return best


def simulate_line(seed, size=60, slope=2.0, slop=(0.15, 0.3), errors=(0.1, 0.2)):
    random = np.random.default_rng(seed)
    true_x = random.normal(size=size)
    x_err, y_err = (error * random.uniform(0.5, 1.5, size) for error in errors)
    return {
        "x": true_x + np.hypot(x_err, slop[0]) * random.normal(size=size),
        "y": slope * true_x + 1 + np.hypot(y_err, slop[1]) * random.normal(size=size),
        "x_err": x_err,
        "y_err": y_err,
    }


def polish(cost, start):
    options = {"xatol": 1e-9, "fatol": 1e-13, "maxiter": 5000}
    return minimize(cost, start, method="Nelder-Mead", options=options)
