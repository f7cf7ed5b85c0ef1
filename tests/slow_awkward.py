"""The likelihood with every awkward feature, written for clarity, and data to try it on."""

from functools import lru_cache

import numpy as np
from astropy.modeling.models import Linear1D, PowerLaw1D
from scipy import integrate, interpolate, signal, special, stats

from astropy_trk import MaxLikelihoodFitter

# Each is a model to start from, its true parameters, and the function with its slope.
RELATIONS = {
    "line": (
        Linear1D(),
        {"slope": 2.0, "intercept": 1.0},
        lambda x, p: (p["slope"] * x + p["intercept"], p["slope"] + 0 * x),
    ),
    "curve": (
        PowerLaw1D(9, 1, 0.6, fixed={"x_0": True}),
        {"amplitude": 12.0, "alpha": 0.8},
        lambda x, p: (
            p["amplitude"] * x ** -p["alpha"],
            -p["alpha"] * p["amplitude"] * x ** (-p["alpha"] - 1),
        ),
    ),
}


def draw_split(random, minus, plus, size):
    above = random.random(size) < plus / (minus + plus)
    return np.abs(random.normal(size=size)) * np.where(above, plus, -minus)


def simulate(relation="line", size=60, seed=0, slop=(0.12, 0.3), x_ratio=1, y_ratio=1, corr=None):
    """Return call arguments. A ratio is the upper error bar over the lower."""
    _, truth, function = RELATIONS[relation]
    random = np.random.default_rng(seed)
    x = random.uniform(1.5, 5.5, size)
    data = {"x": x, "y": function(x, truth)[0]}
    classes = random.choice([0.7, 1.3], (2, size))
    errors = {"x": 0.1 * classes[0], "y": 0.2 * classes[1]}
    if corr is not None:
        data["xy_corr"] = corr = corr * random.choice([0.5, 1.0], size)
        first, second = random.normal(size=(2, size))
        shared = {"x": first, "y": corr * first + np.sqrt(1 - corr**2) * second}
    for axis, ratio, width in zip("xy", (x_ratio, y_ratio), slop):
        minus, plus = errors[axis] / np.sqrt(ratio), errors[axis] * np.sqrt(ratio)
        if corr is not None and ratio == 1:
            offset = shared[axis] * plus
        else:
            offset = draw_split(random, minus, plus, size)
        data[axis] = data[axis] + width * random.normal(size=size) - offset
        data[f"{axis}_err"] = plus if ratio == 1 else np.array([minus, plus])
    return data


def censor(data, axis="y", kind="upper", fraction=1 / 3, seed=0):
    """Replace values beyond each row's own threshold by that threshold."""
    values, sign = data[axis], 1 if kind == "upper" else -1
    depth = 0.3 * values.std() * np.random.default_rng(seed).normal(size=len(values))
    threshold = sign * np.quantile(sign * (values - depth), fraction) + depth
    limit = sign * values < sign * threshold
    return {**data, axis: np.where(limit, threshold, values), f"{axis}_{kind}_limit": limit}


def fit(relation, data, statistic="trk", **options):
    """Fit with the likelihood that `minus2lnl` restates, which for TRK is the published formula."""
    method = {"method": "tangent"} if statistic == "trk" else {}
    fitter = MaxLikelihoodFitter(statistic, **method, **options)
    fitter(RELATIONS[relation][0], **data)
    return fitter.result


def fitted_values(result):
    return {row["name"]: row["value"] for row in result.parameters}


@lru_cache(maxsize=64)
def convolution(widths, nodes=1500):
    """Return a grid, and on it the density of a sum of split normals, each (minus, plus)."""
    reach = 11 * np.sqrt(sum(max(pair) ** 2 for pair in widths))
    grid, step = np.linspace(-reach, reach, 2 * nodes + 1, retstep=True)
    total = None
    for minus, plus in widths:
        if minus + plus > 0:
            part = np.exp(-0.5 * (grid / np.where(grid < 0, minus, plus)) ** 2)
            part /= part.sum()
            total = part if total is None else signal.fftconvolve(total, part, "same")
    return grid, np.maximum(total, 1e-300) / step


def split_moments(minus, plus):
    halves = [np.sqrt(2 / np.pi) * (plus**2 - minus**2), plus**3 + minus**3]
    mean, second = (half / np.maximum(minus + plus, 1e-300) for half in halves)
    return mean, second - mean**2


def residual_law(r, widths, nu, stretch=1.0):
    """Return the density at r and the probability below it."""
    if all(minus == plus for minus, plus in widths):
        width = stretch * np.sqrt(sum(plus**2 for _, plus in widths))
        if nu is None:
            return np.exp(-0.5 * (r / width) ** 2) / width / (2 * np.pi) ** 0.5, special.ndtr(
                r / width
            )
        return stats.t.pdf(r, nu, scale=width), stats.t.cdf(r, nu, scale=width)
    grid, density = convolution(widths)
    mean = integrate.trapezoid(grid * density, grid)
    grid, density = mean + stretch * (grid - mean), density / stretch
    spline = interpolate.CubicSpline(grid, density)
    factor, weights = np.ones(1), np.ones(1)
    if nu is not None:
        factor = np.exp(np.linspace(-12, 2.5, 600))
        weights = special.softmax(nu * (np.log(factor) - factor**2 / 2))
    at = np.clip(r * factor, grid[0], grid[-1])
    return weights @ (factor * spline(at)), weights @ spline.antiderivative()(at)


def tangents(function, values, x, y, xx, xy, yy):
    """Return the residual from each point's nearest tangent, and its slope."""
    centre, width = x, 12 * np.sqrt(xx)
    for _ in range(8):
        at = np.maximum(centre + width * np.linspace(-1, 1, 41)[:, None], 1e-3)
        dx, dy = x - at, y - function(at, values)[0]
        nearest = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy).argmin(axis=0)
        centre, width = at[nearest, np.arange(len(x))], width / 10
    height, slope = function(centre, values)
    return y - height - slope * (x - centre), slope


def minus2lnl(relation, values, data, statistic="trk", scale=1.0):
    """Return -2 ln L, without the constants that the package drops."""
    x, y, nu = data["x"], data["y"], values.get("tails")
    bars, slops = {}, {}
    for axis in "xy":
        bars[axis] = np.broadcast_to(data.get(f"{axis}_err", 0.0), (2, len(x)))
        even = values.get(f"slop_{axis}", values.get("slop_normal", 0.0))
        widths = [values.get(f"slop_{axis}_{side}", even) for side in ("minus", "plus")]
        slops[axis] = np.outer(widths, data.get(f"slop_{axis}_factor", np.ones(len(x))))
    errors = {axis: split_moments(*bars[axis])[1] for axis in "xy"}
    xx, yy = (errors[axis] + split_moments(*slops[axis])[1] for axis in "xy")
    xy = data.get("xy_corr", 0.0) * np.sqrt(errors["x"] * errors["y"])
    function = RELATIONS[relation][2]
    if relation == "line":
        height, m = function(x, values)
        r = y - height
    else:
        r, m = tangents(function, values, x, y, xx, xy, yy)

    variance = m * m * xx - 2 * m * xy + yy
    own = {
        "trk": np.log(((xy - m * xx) ** 2 + scale**2 * (yy - m * xy) ** 2) / variance),
        "d05": np.log(variance),
        "r01": np.log(variance / (1 + m * m)),
        "chi2": 0 * variance,
    }[statistic]
    none = np.zeros(len(x))
    y_side, x_side = (
        data.get(f"{axis}_upper_limit", none) * 1.0 - data.get(f"{axis}_lower_limit", none)
        for axis in "yx"
    )
    side, total = y_side - x_side * np.sign(m), 0.0
    for n in range(len(x)):
        # The residual is the slop less the true value's offset in y, less m times the same in x.
        along_x = np.abs(m[n]) * np.array([bars["x"][:, n], slops["x"][::-1, n]])
        parts = [bars["y"][::-1, n], slops["y"][:, n], *(along_x if m[n] > 0 else along_x[:, ::-1])]
        stretch = np.sqrt(variance[n] / (m[n] ** 2 * xx[n] + yy[n]))
        density, below = residual_law(r[n], tuple(map(tuple, parts)), nu, stretch)
        if side[n]:
            total -= 2 * np.log(below if side[n] > 0 else 1 - below)
        else:
            total += own[n] - 2 * np.log(density * np.sqrt(2 * np.pi * variance[n]))
    return total


def distance_to_slow_optimum(result, relation, data, names=None):
    """Return the largest move, in standard deviations, of a Newton step on the slow likelihood."""
    values, names = fitted_values(result), names or result.covariance.param_names
    covariance = np.array([[result.covariance[one, other] for one in names] for other in names])
    # Along the principal axes the differences stay small, however correlated the parameters are.
    root = np.linalg.cholesky(covariance)

    def slow(move):
        moved = {name: values[name] + step for name, step in zip(names, move)}
        return minus2lnl(relation, values | moved, data, result.statistic, result.scale or 1.0)

    gradient = np.array([(slow(0.01 * axis) - slow(-0.01 * axis)) / 0.02 for axis in root.T])
    return np.abs(root @ gradient / 2 / np.sqrt(covariance.diagonal())).max()
