"""The chance of selection against Monte Carlo, and its derivatives against differences."""

import numpy as np
import pytest
from astropy.modeling.models import Linear1D, Planar2D, Polynomial1D
from likelihood_cases import ASYMMETRY, NU, build
from scipy.special import expit

from astropy_trk._quiet import quietly
from astropy_trk.data.split_normal import split_widths
from astropy_trk.likelihood.selection.likelihood import SelectedLikelihood

SIZE, DRAWS, SLOP = 60, 200_000, 0.3
LINE, CURVE, PLANE = Linear1D(1.2, 0.5), Polynomial1D(2, c0=0.3, c1=1, c2=0.3), Planar2D(1, -0.6, 1)
BARS = np.linspace(0.1, 0.4, SIZE)
LOWS = np.linspace(-0.5, 0.4, SIZE)[np.random.default_rng(0).permutation(SIZE)]

SELECTIONS = {
    "low": {"y": (0.4, None)},
    "high": {"y": (None, 1.0)},
    "band": {"y": (0.2, 1.8)},
    "rows": {"y": (LOWS, None)},
    "x": {"x": (-0.2, None)},
    "box": {"x": (LOWS - 0.5, 1.0), "y": (0.2, None)},
    "soft y": lambda x, y: expit((y - 0.6) / 0.3),
    "soft x": lambda x, y: 0.8 * expit(-x / 0.4),
    "slanted": lambda x, y: expit((x + y - 0.6) / 0.4),
    "step": lambda x, y: y > 0.4,
}
# The model, the population or the statistic for exact x, other columns, and the fit's options.
SETTINGS = {
    "line": (LINE, "gaussian", {}, {}),
    "curve": (CURVE, "gaussian", {}, {}),
    "mixture": (CURVE, "mixture", {}, {}),
    "exact x": (CURVE, "d05", {"x_err": None}, {}),
    "correlated": (LINE, "gaussian", {"xy_corr": 0.6}, {}),
    "lopsided": (LINE, "gaussian", {"y_err": (BARS, 2 * BARS), "x_err": (2 * BARS, BARS)}, {}),
    "factors": (LINE, "gaussian", {"slop_y_factor": 5 * BARS, "slop_x_factor": 2 - 3 * BARS}, {}),
    "tails": (LINE, "gaussian", {}, {"tails": "fit"}),
    "skewed slop": (LINE, "gaussian", {}, {"slop": "asymmetric"}),
}
# A selection on two axes needs their scatter to be independent.
CASES = [
    (setting, name)
    for setting in SETTINGS
    for name in (SELECTIONS if setting in ("curve", "exact x") else ("band", "x", "box", "soft y"))
    if not (name == "box" and setting in ("correlated", "tails"))
    and not (name in ("x", "soft x") and setting == "exact x")
]


def at_row(value, row):
    return value[row] if np.ndim(value) else value


def passes(selection, row, **measured):
    if callable(selection):
        return selection(*measured.values()) * 1.0
    chance = 1.0
    for axis, (low, high) in selection.items():
        chance = chance * (True if low is None else measured[axis] > at_row(low, row))
        chance = chance * (True if high is None else measured[axis] < at_row(high, row))
    return chance


def likelihood_of(setting, name, **extra):
    model, shape, columns, options = SETTINGS[setting]
    random, selection = np.random.default_rng(1), SELECTIONS[name]
    x = random.normal(0.1, 1.1, (SIZE, 100))
    y = model(x) + random.normal(0, 0.5, x.shape)
    chances = np.array([passes(selection, row, x=x[row], y=y[row]) for row in range(SIZE)])
    seen = np.arange(SIZE), (random.random(x.shape) < chances).argmax(axis=1)
    data = {"x": x[seen], "y": y[seen], "x_err": BARS[::-1], "y_err": BARS, "selection": selection}
    data |= columns | extra
    kind = ("d05",) if shape == "d05" else ("integral", SLOP, shape)
    plain, params = build(
        model, data, *kind, **options, **{"widths": SLOP} if len(kind) < 2 else {}
    )
    return SelectedLikelihood.of(plain), params, data


def two_sided(random, minus, plus):
    is_above = random.random(DRAWS) < plus / (minus + plus)
    return np.abs(random.normal(size=DRAWS)) * np.where(is_above, plus, -minus)


def measure(setting, data, row, random):
    """Return measurements of the whole parent, for objects like one row."""
    model, shape, _, options = SETTINGS[setting]
    if shape == "d05":
        true = np.full(DRAWS, data["x"][row])
    elif shape == "mixture":
        first = random.random(DRAWS) < 0.4
        true = random.normal(np.where(first, -0.7, 0.8), np.where(first, 0.3, 0.6) ** 0.5)
    else:
        true = random.normal(0.1, 1.2**0.5, DRAWS)
    factor = np.sqrt(NU / random.chisquare(NU, DRAWS)) if "tails" in options else 1.0
    measured = {"x": true, "y": model(true)}
    for axis in "y" if shape == "d05" else "xy":
        minus, plus = np.broadcast_to(data[f"{axis}_err"], (2, SIZE))[:, row]
        variance = (SLOP * at_row(data.get(f"slop_{axis}_factor", 1.0), row)) ** 2
        slop = split_widths(variance, ASYMMETRY * ("slop" in options))
        noise = two_sided(random, *slop) - two_sided(random, minus, plus)
        measured[axis] = measured[axis] + factor * noise
    return measured


@pytest.mark.parametrize("setting, name", CASES)
def test_the_chance_agrees_with_monte_carlo(setting, name):
    likelihood, params, data = likelihood_of(setting, name)
    chances = np.exp(quietly(likelihood.normaliser.log_chances)(params[None])[0])
    row, selection = len(name) * 7 % SIZE, data["selection"]
    if setting == "exact x" and not callable(selection):
        selection = {"y": selection["y"]}
    seen = passes(selection, row, **measure(setting, data, row, np.random.default_rng(2)))
    assert abs(chances[row] - seen.mean()) < 4 * seen.std() / DRAWS**0.5 + 1e-3 * seen.mean()


@pytest.mark.parametrize("selection", [{"z": (0.8, None)}, {"x": (0, None), "z": (None, 2)}])
@pytest.mark.parametrize("y_err", [0.2, None])
def test_the_chance_on_a_plane_agrees_with_monte_carlo(selection, y_err):
    random, shape = np.random.default_rng(3), [[1.2, 0.36], [0.36, 1.2]]

    def draw(size):
        x, y = random.multivariate_normal([0.1, 0.1], shape, size).T
        if y_err is None and size == DRAWS:
            x, y = random.normal(0.1, 1.2**0.5, size), np.full(size, data["y"][0])
        widths = np.hypot(0.2, SLOP) * np.c_[[1, y_err is not None, 1]]
        return dict(zip("xyz", random.normal([x, y, PLANE(x, y)], widths)))

    parent = draw(10 * SIZE)
    data = {axis: own[passes(selection, 0, **parent) > 0][:SIZE] for axis, own in parent.items()}
    data |= {"x_err": 0.2, "y_err": y_err, "z_err": 0.2, "selection": selection}
    plain, params = build(PLANE, data, "integral", SLOP)
    chance = np.exp(SelectedLikelihood.of(plain).normaliser.log_chances(params[None])[0, 0])
    seen = passes(selection, 0, **draw(DRAWS))
    assert abs(chance - seen.mean()) < 4 * seen.std() / DRAWS**0.5 + 1e-3 * seen.mean()


@pytest.mark.parametrize(
    "setting, name, extra",
    [
        *((setting, "band", {}) for setting in SETTINGS),
        *(("curve", name, {}) for name in ("box", "soft y")),
        ("line", "band", {"y_upper_limit": np.arange(SIZE) % 9 == 0}),
        ("exact x", "soft y", {"y_upper_limit": np.arange(SIZE) % 9 == 0}),
    ],
)
@quietly
def test_the_derivatives_agree_with_differences(setting, name, extra):
    """Of what the selection adds, since the plain likelihood has tests of its own."""
    likelihood, params, _ = likelihood_of(setting, name, **extra)
    index, step = np.flatnonzero(likelihood.parameters.free), 1e-4
    moves = step * np.eye(len(params))[index]

    def added(trials):
        whole, plain = (own.derivatives(trials, index) for own in (likelihood, likelihood.template))
        return [*map(np.subtract, whole, plain)]

    def own(trials):
        return likelihood.deviance(trials) - likelihood.template.deviance(trials)

    value, gradient, hessian = (part[0] for part in added(params[None]))
    assert value == pytest.approx(own(params[None])[0], abs=1e-8)
    differenced = (own(params + moves) - own(params - moves)) / (2 * step)
    assert gradient == pytest.approx(differenced, abs=1e-3 * np.abs(differenced).max())
    differenced = (added(params + moves)[1] - added(params - moves)[1]) / (2 * step)
    assert hessian == pytest.approx(differenced, abs=1e-2 * np.abs(differenced).max())
