"""The residual's density and tail probability, against numerical convolution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from slow_awkward import convolution, residual_law, split_moments

from astropy_trk.likelihood.densities import (
    Skewed,
    Split,
    censored_penalty,
    combine_splits,
    normal_score,
    penalty,
    skewed_penalty,
)

# The split normals' widths, and then the Gaussian's.
SUMS = {
    "one": ([(1, 3)], 0),
    "one blurred": ([(3, 1)], 0.7),
    "opposite": ([(1, 3), (3, 1)], 0),
    "alike": ([(1, 3), (1, 3)], 0),
    "unequal": ([(1, 3), (0.6, 0.2)], 0.3),
    "two blurred": ([(1, 3), (2, 1)], 2),
}


def standardised(widths, blur):
    """Return the parts, and all the widths, of a sum scaled to unit variance."""
    total = np.sqrt(sum(split_moments(*pair)[1] for pair in widths) + blur**2)
    widths = tuple((minus / total, plus / total) for minus, plus in [*widths, (blur, blur)])
    return [Split(*split_moments(*pair)) for pair in widths[:-1]], widths


@pytest.mark.parametrize("nu", [None, 1.0, 4.0, 30.0])
@pytest.mark.parametrize("name", SUMS)
def test_density_and_probability_match_the_convolution(name, nu):
    parts, widths = standardised(*SUMS[name])
    shape = Skewed(0.0, parts)
    z = sum(part.mean for part in parts) + np.linspace(-3, 3, 13) * (1 if nu is None else 2)
    density, below = np.transpose([residual_law(value, widths, nu) for value in z])
    # The grid's own error is 1e-3 in the far tail of the narrow side.
    close = {"rtol": 2e-3}
    assert_allclose(
        np.exp(-skewed_penalty(z, shape, nu) / 2), density * (2 * np.pi) ** 0.5, **close
    )
    assert_allclose(np.exp(-censored_penalty(z, shape, nu, 1.0) / 2), below, **close)
    assert_allclose(np.exp(-censored_penalty(z, shape, nu, -1.0) / 2), 1 - below, **close)


@pytest.mark.parametrize("z", [-25.0, -9.0, -3.0, 1e-4, 9.0, 25.0])
@pytest.mark.parametrize("name", ["alike", "unequal", "two blurred"])
def test_the_density_is_exact_far_into_both_tails(name, z):
    parts, (first, second, (blur, _)) = standardised(*SUMS[name])

    def log_split(u, pair):
        return -0.5 * (u / np.where(u < 0, *pair)) ** 2 + np.log((2 / np.pi) ** 0.5 / sum(pair))

    # The first part on a grid, and the second with the Gaussian as a pair of skew normals.
    u, step = np.linspace(-30, 30, 60001, retstep=True)
    rest = log_split(z - u, second)
    if blur:
        halves = [
            stats.skewnorm.logpdf(z - u, sign * width / blur, scale=np.hypot(width, blur))
            + np.log(width / sum(second))
            for sign, width in zip((-1, 1), second)
        ]
        rest = np.logaddexp(*halves)
    expected = -2 * special.logsumexp(log_split(u, first) + rest, b=step) - np.log(2 * np.pi)
    assert skewed_penalty(np.array([z]), Skewed(0.0, parts))[0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("nu", [None, 3.0])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_equal_bars_give_the_symmetric_density(count, nu):
    z = np.linspace(-40, 40, 33)
    for weight, shape in combine_splits([Split(1e-12, 0.3)] * count):
        assert weight > 0
        assert_allclose(skewed_penalty(z, shape, nu), penalty(z * z, nu), atol=1e-5)
        expected = censored_penalty(z, None, nu, 1.0)
        assert_allclose(censored_penalty(z, shape, nu, 1.0), expected, atol=1e-5)
        assert_allclose(normal_score(z, shape), z, atol=1e-5)


@pytest.mark.parametrize(
    "widths, blur, allowed",
    [
        ([(1, 3), (3, 1)], 0, 0.001),
        ([(1, 3), (1, 3)], 0, 0.001),
        ([(1, 3), (3, 1)], 3.6, 0.015),
        ([(1, 3), (1, 3)], 4.6, 0.015),
        ([(1, 3), (1, 3), (3, 1)], 0, 0.03),
        ([(1, 3)] * 3, 0, 0.07),
        ([(1, 3)] * 4, 0, 0.08),
    ],
)
def test_merging_hardly_moves_a_fitted_position(widths, blur, allowed):
    """The rms difference between the two estimates, over their standard deviation, at any N."""
    parts, widths = standardised(widths, blur)
    z, density = convolution(widths, 6000)
    z, density = z[density > 1e-9], density[density > 1e-9]
    fast = sum(weight * skewed_penalty(z, shape) for weight, shape in combine_splits(parts))
    influences = []
    for terms in (fast, -2 * np.log(density)):
        score = np.gradient(terms, z)
        influences.append(score / integrate.trapezoid(np.gradient(score, z) * density, z))
    difference = (influences[0] - influences[1]) ** 2 @ density / (influences[1] ** 2 @ density)
    assert np.sqrt(difference) < allowed


def test_the_density_has_no_jumps_where_the_method_changes():
    share = np.linspace(0.001, 0.7, 3000)
    parts = [Split(0.7 * share**0.5, share), Split(-0.25, 0.15), Split(0.1, 0.1)]
    for some in (parts[:2], parts):
        z = np.full(share.shape, 1.5)
        terms = sum(weight * skewed_penalty(z, shape) for weight, shape in combine_splits(some))
        assert np.abs(np.diff(terms, 2)[100:]).max() < 1e-5
