"""Straight lines whose TRK fits are known."""

import pytest
from astropy.modeling.models import Linear1D
from catalogues import all_galaxies, extinction, pearson_york, ten_galaxies
from numpy.testing import assert_allclose

from astropy_trk import TRKFitter

# a, b, s0, slope, intercept, slop_x, slop_y
REFERENCES = {
    "ten": (ten_galaxies, [0.092826, 0.356096, 0.202680, 3.992545, 1.595358, 0.025729, 0.097041]),
    "118": (all_galaxies, [0.107952, 0.348401, 0.207181, 3.745193, 2.206804, 0.026952, 0.101781]),
    "c1 weighted": (
        lambda: extinction("c1c2"),
        [0.153199, 0.440129, 0.282022, -3.151814, 2.324610, 0.059423, 0.171239],
    ),
    "c1 unweighted": (
        lambda: extinction("c1c2", weighted=False),
        [0.147788, 0.409365, 0.269774, -3.295945, 2.456815, 0.047362, 0.130252],
    ),
}
# The references have six decimals.
DIGITS = {"rtol": 0, "atol": 1e-6}


def fit(data, **options):
    fitter = TRKFitter(method="tangent", **options)
    fitter(Linear1D(), **data)
    return fitter.result


@pytest.mark.parametrize("name", REFERENCES)
def test_scales_and_parameters(name):
    load, expected = REFERENCES[name]
    result = fit(load())
    assert result.converged
    assert_allclose(
        [*result.scale_limits, result.scale, *result.parameters["value"]], expected, **DIGITS
    )


def test_published_extinction_fit():
    result = fit(extinction("c1c2"))
    found = [
        *result.scale_limits,
        result.scale,
        result["slope"],
        result["slop_x"],
        result["slop_y"],
    ]
    # Konz 2020, Table 6.1, whose scales were found by bisection.
    assert_allclose(found, [0.15332, 0.44043, 0.28230, -3.1519, 0.05948, 0.1711], rtol=1.1e-3)


def test_extreme_fits():
    assert_allclose(fit(ten_galaxies()).extremes["slope"], [3.929269, 3.992545, 4.056624], **DIGITS)
    extremes = fit(all_galaxies()).extremes
    assert list(extremes["fit"]) == ["a", "s0", "b"]
    assert_allclose(extremes["slope"], [3.679219, 3.745193, 3.812051], **DIGITS)
    assert_allclose(extremes["slop_x"], [0, 0.026952, 0.041925], **DIGITS)
    assert_allclose(extremes["slop_y"], [0.149765, 0.101781, 0], **DIGITS)


@pytest.mark.parametrize(
    ("slop", "slope", "scale"), [("y", 3.929269, 0.092826), ("x", 4.056624, 0.356096)]
)
def test_slop_on_one_axis_is_an_extreme_fit(slop, slope, scale):
    result = fit(ten_galaxies(), slop=slop)
    assert_allclose([result["slope"], result.scale], [slope, scale], **DIGITS)
    assert list(result.parameters["name"]) == ["slope", "intercept", f"slop_{slop}"]
    assert_allclose(result.scale_limits, [0.092826, 0.356096], **DIGITS)


def test_york_on_pearsons_data():
    result = fit(pearson_york(), slop="none")
    assert_allclose([result["slope"], result["intercept"]], [-0.480533, 5.479910], **DIGITS)
    assert result.chi2 == pytest.approx(11.866, abs=5e-4)
    assert result.scale is None


def test_least_squares_in_y_alone():
    result = fit({**all_galaxies(), "x_err": None}, slop="none")
    assert_allclose([result["slope"], result["intercept"]], [3.768523, 2.145276], **DIGITS)
    assert result.chi2 == pytest.approx(324.539, abs=5e-4)
