"""Symmetries that every fit by the published formula has."""

import numpy as np
import pytest
from astropy.modeling import custom_model
from astropy.modeling.models import Exponential1D, Linear1D, Logarithmic1D
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from slow_likelihood import simulate_line

from astropy_trk import TRKFitter
from astropy_trk.models import AngleLine1D

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 10_000)
slopes = st.sampled_from([-3.0, -1.0, 1.0, 2.0])
powers = st.integers(-20, 40).map(lambda power: 10.0**power)


def fit(data, model=None):
    fitter = TRKFitter(method="tangent")
    fitter(Linear1D() if model is None else model, **data)
    return fitter.result


def swapped(data):
    return {"x": data["y"], "y": data["x"], "x_err": data["y_err"], "y_err": data["x_err"]}


def numbers(result):
    return np.array(
        [result["slope"], result.std("slope"), result["slop_x"], result["slop_y"], result.scale]
    )


@quick
@given(seeds, slopes)
def test_swapping_axes_inverts_the_line(seed, slope):
    data = simulate_line(seed, slope=slope)
    one, other = fit(data), fit(swapped(data))
    assert_allclose(
        [
            1 / other["slope"],
            -other["intercept"] / other["slope"],
            other["slop_y"],
            other["slop_x"],
            1 / other.scale,
        ],
        [*one.parameters["value"], one.scale],
        rtol=1e-5,
    )
    assert_allclose(1 / np.array(other.scale_limits[::-1]), one.scale_limits, rtol=1e-5)


def test_swapping_axes_inverts_a_curve():
    random = np.random.default_rng(1)
    true = random.uniform(1, 3, 80)
    data = {
        "x": true + 0.08 * random.normal(size=80),
        "y": 2 * np.exp(true / 1.5) + 0.3 * random.normal(size=80),
        "x_err": 0.04,
        "y_err": 0.15,
    }
    one, other = fit(data, Exponential1D(2, 1)), fit(swapped(data), Logarithmic1D(1, 2))
    assert_allclose(
        [other["tau"], other["amplitude"], other["slop_y"], other["slop_x"], 1 / other.scale],
        [*one.parameters["value"], one.scale],
        rtol=1e-4,
    )


@quick
@given(seeds, powers, powers)
def test_units_change_nothing(seed, x_unit, y_unit):
    data = simulate_line(seed)
    scaled = {key: value * (x_unit if key[0] == "x" else y_unit) for key, value in data.items()}
    ratio = y_unit / x_unit
    assert_allclose(
        numbers(fit(scaled)) / [ratio, ratio, x_unit, y_unit, 1 / ratio],
        numbers(fit(data)),
        rtol=1e-5,
    )


@quick
@given(seeds, st.floats(-3e6, 3e6), st.floats(-3e6, 3e6))
def test_shifts_change_nothing(seed, x_shift, y_shift):
    data = simulate_line(seed)
    moved, plain = fit({**data, "x": data["x"] + x_shift, "y": data["y"] + y_shift}), fit(data)
    assert_allclose(numbers(moved), numbers(plain), rtol=1e-5)
    assert_allclose(moved.pivot - x_shift, plain.pivot, atol=1e-5)
    assert_allclose(moved.predict(x_shift)["y_std"], plain.predict(0)["y_std"], rtol=1e-5)


@quick
@given(seeds)
def test_row_order_changes_nothing(seed):
    data, order = simulate_line(seed), np.random.default_rng(seed).permutation(60)
    shuffled = {key: value[order] for key, value in data.items()}
    assert_allclose(numbers(fit(shuffled)), numbers(fit(data)), rtol=1e-6)


@quick
@given(seeds, slopes, st.sampled_from([1e-5, 1e-8]))
def test_tiny_errors_give_the_geometric_mean_line(seed, slope, error):
    data = simulate_line(seed, slope=slope, errors=(error, error))
    result, ratio = fit(data), data["y"].std() / data["x"].std()
    assert_allclose([result["slope"], result.scale], [np.sign(slope) * ratio, 1 / ratio], rtol=1e-5)


@quick
@given(seeds, powers)
def test_only_ratios_of_point_weights_matter(seed, factor):
    data, weights = simulate_line(seed), np.random.default_rng(seed).uniform(1, 2, 60)
    one, other = (fit({**data, "point_weights": weights * f}) for f in (1, factor))
    assert_allclose(numbers(one), numbers(other), rtol=1e-6)


@pytest.mark.parametrize(("x_shift", "y_unit"), [(0, 1), (2.46e6, 1), (0, 1e7), (0, 1e-17)])
def test_an_angle_gives_the_same_line_as_a_slope(x_shift, y_unit):
    data = simulate_line(1, slope=-2.0)
    data |= {"x": data["x"] + x_shift, "y": data["y"] * y_unit, "y_err": data["y_err"] * y_unit}
    by_slope, by_angle = fit(data), fit(data, AngleLine1D())
    assert_allclose(
        [np.tan(by_angle["theta"]), by_angle["slop_y"], by_angle.scale],
        [by_slope["slope"], by_slope["slop_y"], by_slope.scale],
        rtol=1e-4,
    )


def test_an_angle_is_found_across_the_vertical_from_its_start():
    data = simulate_line(1, slope=-2.0)
    result = fit(data, AngleLine1D(bounds={"theta": (0, np.pi)}))
    assert result["theta"] == pytest.approx(np.pi + np.arctan(fit(data)["slope"]))


@pytest.mark.parametrize("seed", [2, 5])
@pytest.mark.parametrize(("x_shift", "y_shift"), [(0, 1e6), (2.46e6, 0)])
def test_shifts_leave_the_scale_of_a_curve(seed, x_shift, y_shift):
    @custom_model
    def wave(x, amplitude=1.8, frequency=1.9, phase=0.6, x0=0.0, y0=0.0):
        return y0 + amplitude * np.sin(frequency * (x - x0) + phase)

    random = np.random.default_rng(seed)
    true_x = random.uniform(0, 10, 60)
    x, y = random.normal(true_x, 0.07), random.normal(wave()(true_x), 0.22)
    plain, moved = (
        fit(
            {"x": x + x0, "y": y + y0, "x_err": 0.05, "y_err": 0.1},
            wave(x0=x0, y0=y0, fixed={"x0": True, "y0": True}),
        )
        for x0, y0 in ((0, 0), (x_shift, y_shift))
    )
    assert_allclose([moved.scale, moved.std("phase")], [plain.scale, plain.std("phase")], rtol=5e-3)
