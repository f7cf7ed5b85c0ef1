"""The integral's values and gradients, against dense quadrature in the data's own units."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.modeling import custom_model
from astropy.modeling.models import Linear1D, Planar2D, Polynomial2D
from likelihood_cases import blurred_split_normal, build, named
from scipy import special, stats

from astropy_trk.likelihood.integral.quadrature import Windows, place_nodes

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# Each is a * shape(x - c) + b, so that any kink, jump, pole or edge lies at c.
SHAPES = {
    "parabola": np.square,
    "wave": lambda x: np.sin(6 * x),
    "peak": lambda x: np.exp(-0.5 * (x / 0.03) ** 2),
    "kink": np.abs,
    "step": np.sign,
    "pole": lambda x: 0.2 / x,
    "edge": np.sqrt,
}
A, B, C, RANGE, ROWS = 1.3, 0.4, 0.1, 3.0, 8
NODES, WEIGHTS = np.polynomial.legendre.leggauss(12)
LADDER = np.geomspace(1e-11, 0.3, 48)
LADDER = np.concatenate([-LADDER, [0.0], LADDER])
# The error allowed in a row's -2 ln L, and in a gradient as a share of the rows' own.
SMOOTH, ROUGH = (1e-5, 1e-4), (3e-5, 2e-3)


def model_of(name):
    shape = SHAPES[name]

    def curve(x, a=1.0, b=0.0, c=0.0):
        return a * shape(x - c) + b

    return custom_model(curve)(A, B, C)


def sample(name, x_err, y_err):
    random = np.random.default_rng(1)
    true = np.array([-1.4, -0.7, -0.2, -0.02, 0.04, 0.3, 0.9, 1.5])
    true = C + (np.abs(true) if name == "edge" else true)
    x_err, y_err = (size * random.uniform(0.7, 1.3, ROWS) for size in (x_err, y_err))
    x, y = true + x_err * random.normal(size=ROWS), model_of(name)(true)
    x = C + np.abs(x - C) if name == "edge" else x
    return {"x": x, "y": y + y_err * random.normal(size=ROWS), "x_err": x_err, "y_err": y_err}


def column(data, key, default=0.0):
    return np.broadcast_to(data.get(key, default), ROWS)[:, None]


def axis_density(offset, data, values, axis):
    """Return ln of the density of a measured less a true value, and its width."""
    errors, factor = data[f"{axis}_err"], column(data, f"slop_{axis}_factor", 1.0)
    slop = values.get(f"slop_{axis}", 0.0) * factor
    if isinstance(errors, tuple):
        minus, plus = (side[:, None] for side in errors)
        return np.log(blurred_split_normal(-offset, minus, plus, slop)), np.hypot(plus, slop)
    if f"slop_{axis}_plus" in values:
        minus, plus = values[f"slop_{axis}_minus"], values[f"slop_{axis}_plus"]
        density = blurred_split_normal(offset, minus, plus, errors[:, None])
        return np.log(density), np.hypot(plus, errors[:, None])
    width = np.hypot(errors[:, None], slop)
    logs = -0.5 * (offset / width) ** 2 - np.log(np.sqrt(2 * np.pi) * width)
    for side, sign in (("upper", 1), ("lower", -1)):
        if (key := f"{axis}_{side}_limit") in data:
            logs = np.where(column(data, key), special.log_ndtr(sign * offset / width), logs)
    return logs, width


def kernel(dx, dy, data, values):
    (in_x, sx), (in_y, sy) = (
        axis_density(offset, data, values, axis) for offset, axis in ((dx, "x"), (dy, "y"))
    )
    if "xy_corr" not in data and "tails" not in values:
        return in_x + in_y
    rho = column(data, "xy_corr") * column(data, "x_err") * column(data, "y_err") / (sx * sy)
    square = ((dx / sx) ** 2 - 2 * rho * dx * dy / (sx * sy) + (dy / sy) ** 2) / (1 - rho**2)
    if nu := values.get("tails"):
        square = (nu + 2) * np.log1p(square / nu)
    return -0.5 * square - np.log(2 * np.pi * sx * sy * np.sqrt(1 - rho**2))


def log_population(t, values):
    parts = []
    for n in (n for n in (1, 2) if f"population_mean_{n}" in values):
        mean, width = values[f"population_mean_{n}"], values[f"population_width_{n}"]
        height = values.get(f"population_fraction_{n}", 1.0) / (np.sqrt(2 * np.pi) * width)
        parts.append(np.log(height) - 0.5 * ((t - mean) / width) ** 2)
    return parts[0] if len(parts) == 1 else np.logaddexp(*parts)


def panel_edges(name, data, values):
    """Return edges over the error bar and the population, which close in on each crossing."""
    width, rows = axis_density(0.0, data, values, "x")[1][:, 0], []
    for x, y, own in zip(data["x"], data["y"], width):
        near = x + own * np.concatenate([np.linspace(-12, 12, 97), 12 * 1.3 ** np.arange(1, 9)])
        t = np.sort(np.concatenate([near, 2 * x - near[97:], np.linspace(-9, 9, 241)]))
        t = np.sort(np.concatenate([t, C + np.linspace(-0.2, 0.2, 30)]))
        fine = np.union1d(np.interp(np.arange(0, len(t), 0.1), range(len(t)), t), C + LADDER)
        misses = A * SHAPES[name](fine - C) + B - y
        cells = np.flatnonzero(misses[1:] * misses[:-1] < 0)
        cells = cells[np.argsort(np.abs(fine[cells] - x))[:16]]
        low, high = fine[cells], fine[cells + 1]
        for _ in range(30):
            middle = (low + high) / 2
            same = (A * SHAPES[name](middle - C) + B - y) * misses[cells] > 0
            low, high = np.where(same, middle, low), np.where(same, high, middle)
        sharp = np.min(data["y_err"]) < 0.05 or name == "pole"
        rows.append(np.append(t, low[:, None] + LADDER[np.abs(LADDER) > 1e-8] if sharp else []))
    most = max(map(len, rows))
    return np.array([np.pad(row, (0, most - len(row)), "edge") for row in rows])


def brute_force(name, data, values, edges):
    """Return each row's weighted -2 ln L."""
    edges = np.sort(np.hstack([edges, np.tile(values["c"] + LADDER, (ROWS, 1))]))
    half = np.diff(edges)[..., None] / 2
    t = (edges[:, :-1, None] + half * (1 + NODES)).reshape(ROWS, -1)
    weights = (half * WEIGHTS).reshape(ROWS, -1)
    dx = column(data, "x") - t
    dy = column(data, "y") - values["a"] * SHAPES[name](t - values["c"]) - values["b"]

    def integral(logs):
        logs = logs + log_population(t, values)
        return -2 * np.log((weights * np.exp(np.fmax(logs, -600))).sum(axis=1))

    joint = integral(kernel(dx, dy, data, values))
    if "point_weights" not in data:
        return joint
    marginal = integral(axis_density(dx, data, values, "x")[0])
    return marginal + data["point_weights"] * (joint - marginal)


def compare(likelihood, params, reference, allowed):
    """Check the rows' terms, the normalised total and the gradient against ``reference``."""
    parameters, expected = likelihood.parameters, reference(named(likelihood, params))
    errors = [abs(-2 * likelihood.log_prob(params) - expected.sum()) / len(expected)]
    if likelihood.points.limit is None and likelihood.points.weights is None:
        errors.append(np.ptp(likelihood.terms(params[None])[0] - expected) / 2)
    index = np.flatnonzero(parameters.free)
    _, gradient, hessian = (part[0] for part in likelihood.derivatives(params[None], index))
    misses = []
    for place, found, bend in zip(index, gradient, hessian.diagonal()):
        step = 1e-4 / np.sqrt(abs(bend) + 1) * np.eye(len(params))[place]
        up = reference(named(likelihood, params + step))
        if params[place] - step[place] >= parameters.lower[place]:
            rise = (up - reference(named(likelihood, params - step))) / 2
        else:
            rise = 2 * up - 1.5 * expected - reference(named(likelihood, params + 2 * step)) / 2
        rows = rise / step[place]
        misses.append(abs(found - rows.sum()) / (np.linalg.norm(rows) + 1e-2))
    assert max(errors) < allowed[0]
    assert max(misses) < allowed[1]


def check(name, data, allowed, **options):
    likelihood, params = build(model_of(name), data, "integral", **options)
    if "point_weights" in data:
        data = data | {"point_weights": likelihood.points.weights}
    edges = panel_edges(name, data, named(likelihood, params))
    compare(likelihood, params, lambda values: brute_force(name, data, values, edges), allowed)


def allowance(name):
    return SMOOTH if name in ("parabola", "wave", "peak") else ROUGH


@pytest.mark.parametrize("share", [1e-6, 1e-2, 0.06, 1 / 3])
@pytest.mark.parametrize("name", SHAPES)
def test_hard_curves_with_x_errors_of_any_size(name, share):
    check(name, sample(name, share * RANGE, 0.1), allowance(name), widths=0.1, slop="y")


@pytest.mark.parametrize("name", ["parabola", "wave", "kink", "pole", "edge"])
def test_y_errors_so_small_that_each_crossing_is_a_spike(name):
    check(name, sample(name, 0.2, 5e-3), allowance(name), slop="none")


@pytest.mark.parametrize("name", ["wave", "kink", "pole", "edge"])
def test_the_least_error_bar_hardly_changes_a_row(name):
    # These errors are below the floor that the likelihood sets. Only a vertex would resolve them.
    check(name, sample(name, 0.2, 1e-5), (1e-4, ROUGH[1]), slop="none")


@pytest.mark.parametrize("x_err", [1e-6 * RANGE, 1e-3, 0.1])
def test_gradient_by_a_slop_in_x_that_is_zero(x_err):
    data = sample("parabola", x_err, 0.1)
    likelihood, params = build(model_of("parabola"), data, "integral", widths=np.array([0, 0.1]))

    def reference(values):
        return brute_force("parabola", data, values, panel_edges("parabola", data, values))

    compare(likelihood, params, reference, SMOOTH)


@pytest.mark.parametrize("name", ["parabola", "wave", "peak", "kink"])
def test_far_outliers(name):
    data = sample(name, 0.05, 0.1)
    data["y"][[1, 5]] += 2.0, -1.5
    data["x"][6] += 1.0
    check(name, data, allowance(name), widths=0.03)


EVERY_THIRD, FIFTH, ONES = np.arange(ROWS) % 3 == 0, np.arange(ROWS) == 4, np.ones(ROWS)
LOPSIDED = {"x_err": (0.1 * ONES, 0.2 * ONES), "y_err": (0.25 * ONES, 0.1 * ONES)}
AWKWARD = {
    "slop on both": ({}, {}),
    "mixture": ({}, {"shape": "mixture"}),
    "correlated": ({"xy_corr": np.linspace(-0.99, 0.99, ROWS)}, {"widths": 0.02}),
    "lopsided": (LOPSIDED, {}),
    "lopsided alone": (LOPSIDED, {"slop": "none"}),
    "asymmetric slop": ({}, {"slop": "asymmetric"}),
    "tails": ({}, {"tails": "fit"}),
    "correlated tails": ({"xy_corr": 0.6}, {"tails": "fit"}),
    "y limits": ({"y_upper_limit": EVERY_THIRD, "y_lower_limit": FIFTH}, {}),
    "x limits": ({"x_upper_limit": EVERY_THIRD, "x_lower_limit": FIFTH}, {}),
    "factors": ({"slop_x_factor": 0.5 + EVERY_THIRD, "slop_y_factor": 1.5 - EVERY_THIRD}, {}),
    "weights": ({"point_weights": np.linspace(0.4, 1.6, ROWS)}, {}),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_errors(kind):
    more, options = AWKWARD[kind]
    is_rough = "lopsided" in kind or "asymmetric" in kind
    check("parabola", sample("parabola", 0.15, 0.15) | more, [SMOOTH, ROUGH][is_rough], **options)


@pytest.mark.parametrize("name", ["wave", "peak", "kink", "step", "edge"])
def test_limits_on_hard_curves(name):
    data = sample(name, 0.15, 0.05) | {"y_upper_limit": EVERY_THIRD}
    check(name, data, allowance(name), widths=0.03)


@pytest.mark.parametrize("kind", ["mixture", "correlated", "y limits", "x limits", "weights"])
def test_lines_in_closed_form(kind, monkeypatch):
    monkeypatch.setitem(SHAPES, "line", lambda x: x)
    more, options = AWKWARD[kind]
    data = sample("line", 0.15, 0.15) | more
    likelihood, params = build(Linear1D(A, B - A * C), data, "integral", **options)
    edges = panel_edges("line", data, named(likelihood, params))
    if "point_weights" in data:
        data["point_weights"] = likelihood.points.weights

    def reference(values):
        values |= {"a": values["slope"], "b": values["intercept"], "c": 0.0}
        return brute_force("line", data, values, edges)

    compare(likelihood, params, reference, SMOOTH)


SURFACES = {
    "plane": (Planar2D(0.8, -0.5, 0.3), (1e-9, 1e-5)),
    "curved": (Polynomial2D(2, c0_0=0.3, c1_0=0.8, c0_1=-0.5, c2_0=0.4, c1_1=0.3), ROUGH),
}


@pytest.mark.parametrize("name", SURFACES)
def test_two_uncertain_inputs(name):
    (model, allowed), random = SURFACES[name], np.random.default_rng(2)
    true, errors = random.normal(size=(2, 12)), np.array([0.15, 0.2, 0.1])
    measured = np.vstack([true, model(*true)]) + 0.2 * random.normal(size=(3, 12))
    data = dict(zip(["x", "y", "z", "x_err", "y_err", "z_err"], [*measured, *errors]))
    likelihood, params = build(model, data, "integral", widths=0.1)
    grid, step = np.linspace(-7, 7, 71, retstep=True)
    moves = np.reshape(np.meshgrid(grid, grid), (2, 1, -1))

    def reference(values):
        mean, widths, shear = np.split(values["population"], [2, 4])
        root = np.array([[widths[0], 0.0], [shear[0], widths[1]]])
        sigmas = np.hypot(errors, [values[f"slop_{axis}"] for axis in "xyz"])
        t = measured[:2, :, None] + sigmas[:2, None, None] * moves
        surface = model.copy()
        surface.parameters = [values[name] for name in model.param_names]
        density = stats.multivariate_normal(mean, root @ root.T).pdf(t.transpose(1, 2, 0))
        misfit = (measured[2, :, None] - surface(*t)) / sigmas[2]
        density *= np.exp(-0.5 * ((moves**2).sum(axis=0) + misfit**2))
        return -2 * np.log(density.sum(axis=1) * step**2 / (2 * np.pi) ** 1.5 / sigmas[2])

    compare(likelihood, params, reference, allowed)


def test_a_plane_in_closed_form_is_the_quadratures():
    random = np.random.default_rng(3)
    x, y, z = random.normal(size=(3, 12))
    data = {"x": x, "y": y, "z": 0.8 * x - 0.5 * y + 0.3 * z, "x_err": 0.2, "y_err": 0.1}
    data |= {"z_err": 0.1}
    closed, params = build(Planar2D(0.8, -0.5, 0.0), data, "integral")
    # Unit factors on the slop change nothing, but send the derivatives to the quadrature.
    points = replace(closed.points, slop_factor=np.ones((3, 12)))
    numerical = replace(closed, problem=closed.problem.with_points(points))
    index = np.flatnonzero(closed.parameters.free)
    found, expected = (each.derivatives(params[None], index) for each in (numerical, closed))
    unit = np.abs(expected.hessian[0].diagonal()) ** -0.5
    assert found.value == pytest.approx(expected.value, abs=1e-5)
    assert found.gradient * unit == pytest.approx(expected.gradient * unit, abs=1e-4)
    assert np.abs((found.hessian - expected.hessian) * unit * unit[:, None]).max() < 3e-3


def test_peaks_a_million_times_narrower_than_the_error_bar():
    # y = t**2 is met at t = -2 and 2, where the slope is 4.
    windows = Windows(*np.array([[0.0], [7.0], [8.0], [np.inf]]), False)
    nodes = place_nodes(lambda t, line: (t * t, (4 - t * t) * 1e6), windows)
    found = (nodes.weight * np.exp(-nodes.exponent / 2)).sum() / np.sqrt(2 * np.pi)
    assert found == pytest.approx(2 * np.exp(-2) / 4e6, rel=1e-6)


def test_a_curve_that_is_nowhere_defined_has_no_likelihood():
    likelihood, params = build(model_of("edge"), sample("edge", 0.1, 0.1), "integral")
    far = params.copy()
    own = likelihood.relation.reparametrisation
    far[likelihood.parameters["curve"]] = own.from_model(np.array([[A, B, 1e6]]))[0]
    deviance = likelihood.deviance(np.array([params, far]))
    assert deviance == pytest.approx([likelihood.deviance(params[None])[0], np.inf])
