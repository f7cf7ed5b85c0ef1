"""Names, places and values of parameters, and the measures in which default priors are flat."""

import numpy as np
import pytest
from astropy.modeling.models import Gaussian1D, Linear1D, Planar2D
from likelihood_cases import NU, build, named
from scipy import stats

from astropy_trk.models import SmoothlyBrokenLinear1D
from astropy_trk.parameters.angle_prior import AnglePrior
from astropy_trk.parameters.parameter_set import Block, ParameterSet

X, Y, Z = np.random.default_rng(0).normal(size=(3, 30))
LINE = {"x": X, "y": 30 * X + 9 * Y, "x_err": 0.1, "y_err": 2.0}


def peak():
    model = Gaussian1D(3.0, 0.2, 1.5, fixed={"mean": True}, bounds={"stddev": (0.5, 4)})
    data = {"x": X, "y": model(X) + 0.2 * Y, "x_err": 0.1, "y_err": 0.1}
    return build(model, data, "integral", np.array([0.1, 0.3]), "mixture", tails="fit")


def test_blocks_lie_end_to_end():
    first, second = Block("a", [1, 2], lower=0), Block("b", [3], upper=5, free=False, max_step=2)
    both = ParameterSet([first, second])
    assert (both["a"], both["b"], both["c"]) == (slice(0, 2), slice(2, 3), slice(0, 0))
    assert "a" in both and "c" not in both
    assert both.mask("b", "c").tolist() == (~both.free).tolist() == [False, False, True]
    assert both.lower.tolist() == [0, 0, -np.inf] and both.upper.tolist() == [np.inf, np.inf, 5]
    assert both.with_block(Block("a", [7])).start.tolist() == [7, 3]
    other = ParameterSet([Block("c", [8]), second])
    assert other.adopt(both, np.array([[4.0, 5.0, 6.0]])).tolist() == [[8, 6]]


def test_names_and_values_are_the_users():
    likelihood, params = peak()
    expected = {"amplitude": 3, "mean": 0.2, "stddev": 1.5, "slop_x": 0.1, "slop_y": 0.3}
    expected |= {"tails": NU, "population_mean_1": -0.7, "population_mean_2": 0.8}
    expected |= {"population_width_1": 0.3**0.5, "population_width_2": 0.6**0.5}
    expected |= {"population_fraction_1": 0.4, "population_fraction_2": 0.6}
    parameters = likelihood.parameters
    assert parameters.names == list(expected)
    assert parameters.values(params[None])[:, 0] == pytest.approx(list(expected.values()))
    assert parameters.values(params[None], ["tails", "mean"])[:, 0] == pytest.approx([NU, 0.2])
    assert set(expected) - set(parameters.free_names) == {"mean", "population_fraction_1"}
    assert len(parameters.free_names) == parameters.free.sum()


@pytest.mark.parametrize("name", ["stddev", "slop_x", "slop_y", "tails"])
def test_locate_finds_the_coordinate_that_sets_a_parameter(name):
    likelihood, params = peak()
    place, params[place] = likelihood.parameters.locate(name, 2.5)
    assert named(likelihood, params)[name] == pytest.approx(2.5)


def test_no_one_coordinate_sets_a_side_of_a_lopsided_slop():
    likelihood, _ = build(Linear1D(30, 0), LINE, "trk", slop="asymmetric")
    assert likelihood.parameters.locate("slop_y_plus") is None


def assert_flat(log_prior, quantities, params, index, spread=0.3):
    """A density is flat in some quantities if it is proportional to their Jacobian."""
    random, gaps = np.random.default_rng(1), []
    for _ in range(6):
        at, steps = params.copy(), 1e-6 * np.diag(params)[index]
        at[index] *= random.uniform(1 - spread, 1 + spread, len(index))
        matrix = quantities(at + steps) - quantities(at - steps)
        gaps.append(log_prior(at[None])[0] - np.linalg.slogdet(matrix)[1])
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize(
    "options, tails_power",
    [
        ({}, 1),
        ({"slop": "asymmetric"}, 1),
        ({"slop": {"x": 0.1, "y": None}}, 1),
        ({"tails": "fit"}, -1),
        ({"tails": "fit", "priors": {"tails": stats.uniform(1, 20)}}, 1),
        ({"shape": "mixture"}, 1),
    ],
)
def test_default_priors_are_flat_in_widths_fractions_and_the_inverse_of_nu(options, tails_power):
    likelihood, params = build(Linear1D(30, 0), LINE, "integral", **options)
    parameters = likelihood.parameters
    names = parameters.free_names[2:]
    powers = np.array([tails_power if name == "tails" else 1 for name in names])[:, None]
    index = np.flatnonzero(parameters.free & ~parameters.mask("curve"))
    assert_flat(
        parameters.log_default_prior, lambda p: parameters.values(p, names) ** powers, params, index
    )


def angle_prior(model, data, aspect, arms=(), confined=()):
    likelihood, params = build(model, data, "d05")
    parameters, relation = likelihood.parameters, likelihood.relation
    prior = AnglePrior(parameters, relation, params, np.array(aspect), dict(arms), confined)
    return prior, likelihood, params, np.flatnonzero(parameters.mask("curve"))


def test_a_line_is_uniform_in_angle_and_perpendicular_offset():
    prior, likelihood, params, index = angle_prior(Linear1D(30, 5), LINE, [0.7])

    def quantities(vectors):
        height, slope = likelihood.coefficients(vectors)
        return np.array([angle := np.arctan(0.7 * slope), height * np.cos(angle)])

    assert_flat(prior, quantities, params, index)


def test_a_plane_is_uniform_over_the_sphere_and_in_perpendicular_offset():
    data = {"x": X, "y": Y, "z": X - Y + 0.3 * Z, "x_err": 0.1, "y_err": 0.1, "z_err": 0.1}
    prior, likelihood, params, index = angle_prior(Planar2D(1, -0.6, 0.5), data, [0.7, 1.3])

    def quantities(vectors):
        height, a, b = likelihood.coefficients(vectors) * np.array([[1], [0.7], [1.3]])
        cosine = (1 + a * a + b * b) ** -0.5
        return np.array([cosine, np.arctan2(b, a), height * cosine])

    assert_flat(prior, quantities, params, index)


def test_a_broken_lines_arms_are_uniform_in_angle_unless_confined():
    model = SmoothlyBrokenLinear1D(0.1, 0.2, 2.0, -1.0, 0.3)
    data = {"x": X, "y": model(X) + 0.2 * Y, "y_err": 0.1}
    arms = {"slope_1": 0.7, "slope_2": 0.7}
    prior, likelihood, params, index = angle_prior(model, data, [1.0], arms, ["slope_2"])

    def quantities(vectors):
        values = likelihood.parameters.values(vectors, model.param_names)
        values[2] = np.arctan(0.7 * values[2])
        return values

    params[index] += 0.01
    assert_flat(prior, quantities, params, index)
