"""The minimiser on plain objectives, against scipy and algebra."""

import numpy as np
import pytest
from plain_objectives import CENTRE, MATRIX, Plain, quadratic, rosenbrock, solve
from scipy import optimize

from astropy_trk.optimize.newton import CLOSE_ENOUGH


def by_scipy(objective, start):
    bounds, options = optimize.Bounds(objective.lower, objective.upper), {"ftol": 0, "gtol": 1e-10}
    return optimize.minimize(
        objective.value, start, jac=objective.gradient, bounds=bounds, options=options
    )


def wells():
    """Two minima, at x = -1 and 1, with a saddle between them."""
    return Plain(
        2,
        lambda p: (p[0] ** 2 - 1) ** 2 + p[1] ** 2,
        lambda p: [4 * p[0] * (p[0] ** 2 - 1), 2 * p[1]],
        lambda p: np.diag([12 * p[0] ** 2 - 4, 2]),
    )


def test_a_quadratic_takes_one_step():
    found = solve(objective := quadratic(), CENTRE + 0.3)
    assert found.params[0] == pytest.approx(CENTRE, abs=1e-9)
    assert found.hessian[0] == pytest.approx(2 * MATRIX)
    assert objective.calls == 2


def test_parameters_of_very_different_sizes():
    sizes = np.array([1e-8, 1.0, 1e8])
    objective = quadratic(MATRIX / np.outer(sizes, sizes), CENTRE * sizes)
    objective.max_step = sizes
    assert solve(objective, 50 * sizes).params[0] / sizes == pytest.approx(CENTRE, abs=1e-6)


@pytest.mark.parametrize("start", [[-1.2, 1.0], [3.0, -4.0], [0.0] * 5])
def test_rosenbrock(start):
    found = solve(objective := rosenbrock(len(start)), start)
    assert found.params[0] == pytest.approx(by_scipy(objective, start).x, abs=1e-4)
    assert found.predicted_decrease[0] < CLOSE_ENOUGH


def test_bounds_that_are_met_are_met_exactly():
    found = solve(objective := rosenbrock(2, upper=[0.5, 2]), [-1.2, 1.0])
    assert found.params[0, 0] == 0.5
    assert found.params[0] == pytest.approx(by_scipy(objective, [-1.2, 1.0]).x, abs=1e-5)
    assert found.gradient[0] == pytest.approx(objective.gradient(found.params[0]), abs=1e-3)


@pytest.mark.parametrize("start", [-3.0, 3.0, 10.0])
def test_bounds_are_left_from_a_start_on_or_beyond_them(start):
    found = solve(quadratic(lower=-3, upper=3), [start] * 3)
    assert found.params[0] == pytest.approx(CENTRE, abs=1e-6)


def test_random_boxes_agree_with_bounded_least_squares():
    random = np.random.default_rng(0)
    for _ in range(40):
        root, centre = random.normal(size=(7, 5)), 2 * random.normal(size=5)
        expected = optimize.lsq_linear(root, root @ centre, (-1, 1), method="bvls")
        found = solve(quadratic(root.T @ root, centre, lower=-1, upper=1), random.normal(size=5))
        assert found.params[0] == pytest.approx(expected.x, abs=1e-5)
        assert found.value[0] == pytest.approx(2 * expected.cost, abs=1e-7)


def test_a_start_on_a_saddle_leaves_it():
    assert np.abs(solve(wells(), [0, 0]).params[0]) == pytest.approx([1, 0], abs=1e-5)


@pytest.mark.parametrize("row", [[1.0, 0.0], [1.0, 1.0]])
def test_a_flat_direction_is_not_followed(row):
    found = solve(quadratic(np.outer(row, row), np.zeros(2)), [0.7, 0.4])
    assert found.params[0] @ row == pytest.approx(0, abs=1e-6)
    assert found.params[0] @ [row[1], -row[0]] == pytest.approx(0.7 * row[1] - 0.4, abs=1e-2)
    assert found.predicted_decrease[0] < CLOSE_ENOUGH


def test_undefined_regions_are_backed_out_of_and_spoil_no_other_start():
    objective = Plain(1, lambda p: p[0] - np.log(p[0]), lambda p: 1 - 1 / p, lambda p: [p**-2])
    found = solve(objective, [[-1.0], [5.0], [40.0], [1e-3]])
    assert found.params[1:, 0] == pytest.approx(1, abs=1e-5)
    assert found.value[0] == found.predicted_decrease[0] == np.inf
    assert found.best().value[0] == pytest.approx(1)


def test_many_starts_end_where_each_would_alone():
    starts = np.random.default_rng(1).uniform(-2, 2, (12, 2))
    together = solve(objective := wells(), starts)
    alone = [solve(wells(), start) for start in starts]
    assert together.params == pytest.approx(np.vstack([a.params for a in alone]), abs=1e-9)
    assert objective.calls == max(a.iterations for a in alone)
    # Minima that tie go to the first start.
    assert (together.best().params == together.params[:1]).all()


def test_watched_parameters_stay_and_have_derivatives():
    start, objective = np.array([0.0, 0.3, 0.2]), quadratic()
    found = solve(objective, start, [True, False, False], watched=np.array([False, False, True]))
    expected = optimize.minimize_scalar(lambda x: objective.value(np.array([x, 0.3, 0.2]))).x
    assert found.params[0] == pytest.approx([expected, 0.3, 0.2], abs=1e-6)
    assert found.index.tolist() == [0, 2]
    assert found.gradient[0] == pytest.approx(objective.gradient(found.params[0])[::2], abs=1e-8)
    assert found.hessian[0] == pytest.approx(2 * MATRIX[::2, ::2])


def test_with_nothing_free_the_start_is_evaluated():
    found = solve(quadratic(), np.zeros(3), [False] * 3)
    assert found.value[0] == pytest.approx(CENTRE @ MATRIX @ CENTRE)


def test_running_out_of_iterations_is_reported():
    found = solve(rosenbrock(2), [-1.2, 1.0], maxiter=3)
    assert found.predicted_decrease[0] == np.inf
    assert found.value[0] == pytest.approx(optimize.rosen(found.params[0]))
