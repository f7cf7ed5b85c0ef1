"""Labels, sources and covariance matrices, as real tables hold them."""

import astropy.units as u
import numpy as np
import pytest
from astropy.modeling.fitting import NonFiniteValueError
from astropy.modeling.models import Linear1D
from astropy.table import Column, MaskedColumn
from astropy.utils.masked import Masked
from scipy import sparse
from shared_cases import (
    DENSE,
    EXACT,
    GROUPS,
    HOST,
    NUMBER,
    SHIFT,
    UNCERTAIN,
    X_ERR,
    Y_ERR,
    N,
    X,
    Y,
    assert_same,
    fit,
    take,
)

from astropy_trk import TRKFitter

OFFSETS, GONE = {"separate": ["intercept"]}, np.isin(np.arange(N), [0, 1, 2, 3, 17])


def pandas(dtype, labels=GROUPS):
    return pytest.importorskip("pandas").Series(labels, index=np.arange(N)[::-1], dtype=dtype)


@pytest.mark.parametrize(
    "make, label",
    [
        (GROUPS.tolist, "b"),
        (lambda: GROUPS.astype(bytes), "b"),
        (lambda: Column(np.char.add(GROUPS, "  ").astype(bytes)), "b"),
        (lambda: MaskedColumn(GROUPS), "b"),
        (lambda: GROUPS.astype(object), "b"),
        (lambda: pandas("category"), "b"),
        (lambda: pandas("string"), "b"),
        (lambda: pandas("Int64", NUMBER), 1),
        (lambda: NUMBER.astype(float), 1),
        (lambda: NUMBER.astype(">i2"), 1),
        (lambda: NUMBER + 2**60, 2**60 + 1),
    ],
)
def test_kinds_of_label(make, label):
    result = fit(groups=make(), **OFFSETS)
    assert list(result.models)[1] == label
    assert result[f"intercept[{label}]"] == fit(groups=GROUPS, **OFFSETS)["intercept[b]"]


def test_booleans_are_labels():
    result = fit(groups=NUMBER == 1, **OFFSETS)
    assert result.models[np.True_].intercept == result["intercept[True]"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: MaskedColumn(GROUPS, mask=GONE),
        lambda: Masked(NUMBER, GONE),
        lambda: np.ma.array(np.where(GONE, "", GROUPS), mask=GONE),
    ],
)
def test_a_masked_label_leaves_its_row_out(make):
    expected = fit(take(EXACT | {"groups": GROUPS}, ~GONE), **OFFSETS)
    assert_same(fit(groups=make(), **OFFSETS), expected, ["slope", "slop_y"], sigmas=1e-6)


@pytest.mark.filterwarnings("ignore:.*[Nn]on-[Ff]inite")
@pytest.mark.parametrize(
    "make",
    [
        lambda: np.where(GONE, np.nan, NUMBER),
        lambda: np.where(GONE, None, GROUPS),
        lambda: pandas("category", np.where(GONE, None, GROUPS)),
    ],
)
def test_a_missing_label_is_refused_unless_filtered(make):
    with pytest.raises(NonFiniteValueError, match="groups"):
        fit(groups=make(), **OFFSETS)
    expected = fit(take(EXACT | {"groups": GROUPS}, ~GONE), **OFFSETS)
    result = fit(groups=make(), filter_non_finite=True, **OFFSETS)
    assert_same(result, expected, ["slope", "slop_y"], sigmas=1e-6)


def test_masked_rows_leave_the_matrices_the_sources_and_the_groups():
    def keywords(rows, matrix):
        source = {"s": {"y": SHIFT[rows], "per": HOST[rows]}}
        return {
            "y_cov": matrix,
            "x_cov": matrix / 9,
            "systematics": source,
            "groups": HOST[rows] // 3,
        }

    spoilt, everything = np.where(GONE | GONE[:, None], np.nan, DENSE), slice(None)
    result = fit(UNCERTAIN, y=np.ma.array(Y, mask=GONE), **keywords(everything, spoilt))
    expected = fit(take(UNCERTAIN, ~GONE), **keywords(~GONE, DENSE[~GONE][:, ~GONE]))
    assert_same(result, expected, sigmas=1e-4)
    assert result.systematics["label"].tolist() == list("12345678")
    assert result.points["used"].tolist() == (~GONE).tolist()


@pytest.mark.parametrize(
    "matrix",
    [DENSE.tolist(), DENSE.astype(">f4"), sparse.csr_array(DENSE), DENSE + 1e-6 * np.tri(N, k=-1)],
    ids=["list", "single", "sparse", "nearly symmetric"],
)
def test_kinds_of_matrix(matrix):
    assert_same(fit(y_cov=matrix), fit(y_cov=DENSE), sigmas=1e-3)


def test_the_callers_matrix_is_left_alone():
    matrix = DENSE.copy()
    fit(y_cov=matrix)
    assert (matrix == DENSE).all()


def test_units_are_converted():
    plain = fit(
        UNCERTAIN,
        y_cov=DENSE,
        x_cov=DENSE / 9,
        systematics={"s": {"x": 0.1, "y": SHIFT}},
        groups=GROUPS,
        **OFFSETS,
    )
    result = fit(
        {"x": X * u.s, "y": Y * u.m, "x_err": X_ERR * u.s, "y_err": Y_ERR * u.m},
        y_cov=1e4 * DENSE * u.cm**2,
        x_cov=1e6 * DENSE / 9 * u.ms**2,
        systematics={"s": {"x": 100 * u.ms, "y": 1e-3 * SHIFT * u.km}},
        groups=GROUPS,
        **OFFSETS,
    )
    assert result["slope"].to_value(u.m / u.s) == pytest.approx(plain["slope"], abs=1e-4)
    assert result.std("intercept[b]").to_value(u.m) == pytest.approx(
        plain.std("intercept[b]"), 1e-3
    )
    assert result.models["b"](1 * u.s).to_value(u.m) == pytest.approx(plain.models["b"](1), 1e-4)


@pytest.mark.parametrize("unit", [u.mag, u.ABmag])
def test_magnitudes(unit):
    plain = fit(y_cov=DENSE, systematics={"s": {"y": SHIFT}})
    result = fit(
        {"x": X, "y": Y * unit, "y_err": Y_ERR * u.mag},
        y_cov=DENSE * u.mag**2,
        systematics={"s": {"y": 1e3 * SHIFT * u.mmag}},
    )
    assert u.Quantity(result.std("slope")).value == pytest.approx(plain.std("slope"))
    assert result.systematics["value"][0] == pytest.approx(plain.systematics["value"][0])


def spoilt(value, *places):
    matrix = DENSE.copy()
    for place in places:
        matrix[place] = value
    return matrix


@pytest.mark.parametrize(
    "keywords, message",
    [
        ({"y_cov": DENSE[1:, 1:]}, r"y_cov has shape \(35, 35\)"),
        ({"y_cov": Y_ERR}, "Plain error bars go in y_err"),
        ({"y_cov": np.tril(DENSE)}, "y_cov is not symmetric"),
        ({"y_cov": spoilt(np.nan, (2, 5))}, r"not finite: its entries \[2, 5\]"),
        ({"y_cov": spoilt(0.5, (2, 5), (5, 2))}, "not positive definite.*first 6"),
        ({"x_cov": spoilt(0.5, (2, 5), (5, 2))}, "x_cov is not positive definite"),
        ({"y_cov": spoilt(-1, (2, 2))}, "y_cov"),
        ({"y_cov": -np.diag(Y_ERR**2) / 2}, "y_cov"),
        ({"y_cov": np.ones((N, N)), "y_err": None}, "no error at all"),
        ({"y_cov": DENSE * u.m**2}, "y_cov"),
        ({"z_cov": DENSE}, "z_cov"),
        ({"y_cov": DENSE, "y_upper_limit": GONE}, "y_cov cannot be given with limits"),
        ({"y_cov": DENSE, "point_weights": SHIFT}, "y_cov cannot be given with point_weights"),
        ({"y_cov": DENSE, "y_err": (Y_ERR, 2 * Y_ERR)}, "y_cov cannot be given with asymmetric"),
        ({"systematics": [0.1]}, "must map each source"),
        ({"systematics": {"y": 0.1}}, "must map at least one axis"),
        ({"systematics": {"s": {"z": 0.1}}}, "names 'z'"),
        ({"systematics": {"s": {"y": SHIFT[1:]}}}, r"systematics\['s'\]\['y'\]"),
        ({"systematics": {"s": {"y": np.nan}}}, r"systematics\['s'\]\['y'\]"),
        ({"systematics": {"s": {"y": 0.1, "per": "host"}}}, "a label for each row"),
        ({"groups": GROUPS[1:]}, "groups"),
        ({"groups": np.where(GONE, " ", GROUPS)}, "groups is blank"),
        ({"groups": [1, "1"] * (N // 2)}, "both text and a number"),
        (OFFSETS, "separate needs groups"),
        ({"groups": GROUPS, "separate": ["offset"]}, "separate names 'offset'"),
        ({"groups": NUMBER, "y_upper_limit": NUMBER == 1} | OFFSETS, "group 1 has 0 rows"),
        ({"groups": np.arange(N)} | OFFSETS, "too few points"),
    ],
)
def test_bad_input_is_refused_with_its_cause(keywords, message):
    with pytest.raises((ValueError, TypeError, u.UnitsError, NonFiniteValueError), match=message):
        fit(**keywords)


def test_a_fit_of_groups_asks_which_one():
    models = (fitter := TRKFitter())(Linear1D(), **EXACT, groups=GROUPS, separate="intercept")
    with pytest.raises(TypeError, match="Choose one"):
        models(1.0)
    with pytest.raises(KeyError, match="no group 'd'"):
        models["d"]
    with pytest.raises(ValueError, match="group='a'"):
        fitter.result.predict([1.0])
