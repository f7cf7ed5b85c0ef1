"""Models of two or more inputs."""

import astropy.units as u
import numpy as np
import pytest
from astropy.modeling import custom_model
from astropy.modeling.models import Gaussian2D, Planar2D, Polynomial2D
from catalogues import real_plane
from hyperfit.linfit import LinFit
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from astropy_trk import BayesianSampler, Chi2GridFitter, FitWarning, MaxLikelihoodFitter, TRKFitter


@custom_model
def hyperplane(x0, x1, x2, x3, a=0.0, b=0.0, c=0.0, d=0.0, e=0.0):
    return a * x0 + b * x1 + c * x2 + d * x3 + e


@custom_model
def bowl(x0, x1, x2, x3, a=1.0, b=1.0, c=1.0, d=1.0, e=0.0):
    return a * x0 + b * x1 + c * x2 * x2 + d * np.sin(x3) + e


def simulate(seed, truth, error, size=300, slop=0.08):
    """Return (k, N) points and error bars, with the same slop on every axis."""
    random = np.random.default_rng(seed)
    inputs = random.uniform(-2, 2, (truth.n_inputs, size))
    true = np.vstack([inputs, truth(*inputs)])
    errors = error * random.uniform(0.7, 1.3, true.shape)
    return true + np.hypot(errors, slop) * random.normal(size=true.shape), errors


def symmetric_plane(seed, error=0.3):
    """A plane whose axes all play the same part."""
    random = np.random.default_rng(seed)
    true = random.normal(size=(3, 200))
    errors = error * random.uniform(0.5, 1.5, true.shape)
    return true - true.mean(axis=0) + np.hypot(errors, 0.2) * random.normal(size=true.shape), errors


def fit(model, points, errors, fitter=None, **more):
    fitter = fitter or TRKFitter()
    if len(points) == 3:
        fitter(model, *points, x_err=errors[0], y_err=errors[1], z_err=errors[2], **more)
    else:
        fitter(
            model,
            tuple(points[:-1]),
            points[-1],
            x_err=tuple(errors[:-1]),
            y_err=errors[-1],
            **more,
        )
    return fitter.result


def by_formula(points, errors):
    return fit(Planar2D(), points, errors, TRKFitter(method="tangent"))


def equation(result, order=(0, 1, 2)):
    """Return n and c of the plane n.p + c = 0, with the axes in their first order."""
    normal = np.empty(3)
    normal[list(order)] = result["slope_x"], result["slope_y"], -1
    return np.append(normal, result["intercept"]) / normal[0]


PLANES = [
    symmetric_plane(0),
    *(simulate(1, Planar2D(-0.8, 1.4, 3), error) for error in (1e-4, 0.05, 0.3)),
]


@pytest.mark.parametrize(("points", "errors"), PLANES)
def test_any_axis_may_be_the_output(points, errors):
    first = equation(by_formula(points, errors))
    for order in ([1, 2, 0], [2, 0, 1], [1, 0, 2]):
        assert_allclose(
            equation(by_formula(points[order], errors[order]), order),
            first,
            rtol=1e-6,
            atol=1e-7,
        )


@pytest.mark.parametrize(("points", "errors"), PLANES)
def test_units_and_shifts_change_nothing(points, errors):
    factors, shifts = np.array([1e-7, 30, 1e20]), np.array([5.0, -2e5, 40])
    plain = by_formula(points, errors)
    moved = by_formula((points + shifts[:, None]) * factors[:, None], errors * factors[:, None])
    assert_allclose(
        moved.model.parameters[:2] * factors[:2] / factors[2], plain.model.parameters[:2], rtol=1e-6
    )
    assert_allclose(np.array(moved.scale) * factors[1:] / factors[0], plain.scale, rtol=1e-4)


def test_each_axis_is_scaled_by_its_scatter():
    points, errors = PLANES[1]
    result = by_formula(points, errors)
    assert not result.warnings
    assert list(result.extremes["fit"]) == ["along z", "along y", "along x", "s0"]
    # With tiny error bars, that is orthogonal regression on the standardised axes.
    normal = np.linalg.eigh(np.corrcoef(points))[1][:, 0] / points.std(axis=1)
    assert_allclose(equation(result)[:3], normal / normal[0], rtol=1e-5)


def plane_cost(points, covariance, normal, offset, slops, scales):
    stretch = (covariance + np.diag(slops**2)) @ normal
    variance = stretch @ normal
    return np.sum(
        (normal @ points - offset) ** 2 / variance
        - np.log(variance / ((stretch * scales) ** 2).sum(axis=1))
    )


def test_extreme_fits_feel_no_pull_on_the_other_slops():
    points, errors = PLANES[2]
    correlation = np.array([[1, 0.3, -0.2], [0.3, 1, 0.1], [-0.2, 0.1, 1]])
    covariance = errors.T[:, :, None] * errors.T[:, None] * correlation
    fitter = TRKFitter(method="tangent")
    fitter(Planar2D(), *points, cov=covariance)
    for row in fitter.result.extremes[:3]:
        normal, scales = (
            np.array([-row["slope_x"], -row["slope_y"], 1]),
            np.array([1, row["trk_scale_y"], row["trk_scale_z"]]),
        )
        slops = np.array([row[f"slop_{axis}"] for axis in "xyz"])
        assert np.count_nonzero(slops) == 1
        costs = [
            plane_cost(
                points, covariance, normal, row["intercept"], np.sqrt(slops**2 + more), scales
            )
            for more in (0, *1e-8 * np.eye(3))
        ]
        # One point alone pulls by about 1 / V, which is 40.
        assert np.abs(np.array(costs[1:]) - costs[0]).max() / 1e-8 < 0.2


@pytest.mark.parametrize("error", [1e-4, 0.05, 0.2])
@pytest.mark.parametrize(
    ("truth", "start"),
    [
        (Planar2D(-0.8, 1.4, 3), Planar2D()),
        (hyperplane(1, -1, 0.8, 1.2, 3), hyperplane()),
        (Polynomial2D(2, c0_0=1, c1_0=1, c0_1=-1, c2_0=0.2, c1_1=0.1, c0_2=-0.15), Polynomial2D(2)),
        (bowl(1, -1, 0.2, 1.5, 3), bowl()),
    ],
    ids=["plane", "hyperplane", "quadric", "bowl"],
)
@pytest.mark.parametrize("method", ["auto", "tangent"])
def test_recovery(truth, start, error, method):
    result = fit(start, *simulate(2, truth, error, size=150), TRKFitter(method=method))
    assert result.converged
    assert result.method == "integral" or len(result.extremes) == truth.n_inputs + 2
    stds = np.array(result.model.stds.stds)
    assert (np.abs(result.model.parameters - truth.parameters) < 3.5 * stds).all()
    assert stds.max() < 0.12


def test_tangents_on_a_surface_are_the_nearest_points():
    truth = Polynomial2D(2, c2_0=0.8, c1_1=0.3, c0_2=-0.6)
    points, errors = simulate(3, truth, 0.3, size=25, slop=0)
    result = fit(Polynomial2D(2), points, errors, TRKFitter(method="tangent", slop="none"))
    model, table, total = result.model, result.points, 0.0
    for point, widths, row in zip(points.T, errors.T, table):

        def distance(at, point=point, widths=widths):
            height = model.evaluate(np.asarray(at[0]), np.asarray(at[1]), *model.parameters)
            return sum(((a - p) / w) ** 2 for a, p, w in zip((*at, height), point, widths))

        mesh = np.array(np.meshgrid(*(p + np.linspace(-1.5, 1.5, 61) for p in point[:2]))).reshape(
            2, -1
        )
        nearest = minimize(distance, mesh[:, distance(mesh).argmin()], tol=1e-9)
        assert_allclose([row["x_tangent"], row["y_tangent"]], nearest.x, atol=1e-5)
        total += nearest.fun
    assert result.chi2 == pytest.approx(total)


def test_collinear_inputs_warn():
    points, errors = simulate(4, Planar2D(1, 1, 0), 1e-3)
    points[1] = 2 * points[0] + 0.01 * points[1]
    with pytest.warns(FitWarning, match="inputs x, y are nearly collinear"):
        fit(Planar2D(), points, errors, MaxLikelihoodFitter("d05"))


def test_gridded_data_with_units():
    y, x = np.mgrid[-3:3:15j, -3:3:17j] * u.arcsec
    truth = Gaussian2D(
        5 * u.Jy,
        0.3 * u.arcsec,
        -0.2 * u.arcsec,
        1 * u.arcsec,
        0.7 * u.arcsec,
        fixed={"theta": True},
    )
    z = truth(x, y) + np.random.default_rng(5).normal(0, 0.1, x.shape) * u.Jy
    fitter = TRKFitter(slop="none")
    model = fitter(truth, x, y, z, z_err=100 * u.mJy)
    assert (np.abs(model.parameters - truth.parameters)[:5] < 3 * np.array(model.stds.stds)).all()
    assert len(fitter.result.points) == x.size
    assert u.allclose(fitter.result.predict(x, y)["z"], model(x, y).ravel())


def test_every_fitter_agrees_on_a_plane():
    points, errors = simulate(6, Planar2D(-0.8, 1.4, 3), 0.1, size=40)
    best = fit(Planar2D(), points, errors, MaxLikelihoodFitter("d05"))

    def cost(p):
        variance = errors[2] ** 2 + p[:2] ** 2 @ errors[:2] ** 2 + p[3] ** 2
        return np.sum((points[2] - p[:2] @ points[:2] - p[2]) ** 2 / variance + np.log(variance))

    assert_allclose(
        best.parameters["value"], minimize(cost, [-1, 1, 3, 0.1], tol=1e-10).x, rtol=1e-5
    )
    grid = fit(Planar2D(), points, errors, Chi2GridFitter(dict.fromkeys(best.parameters["name"])))
    sampled = fit(Planar2D(), points, errors, BayesianSampler("d05", seed=1, progress=False))
    for result in (grid, sampled):
        assert_allclose(result.parameters["value"], best.parameters["value"], rtol=1e-6)
    assert_allclose(
        sampled.interval("slope_y"), grid.interval("slope_y"), atol=0.2 * best.std("slope_y")
    )


def test_tails_limits_and_weights_on_a_plane():
    points, errors = simulate(7, Planar2D(-0.8, 1.4, 3), 0.05)
    clean, wild = fit(Planar2D(), points, errors), points.copy()
    wild[2, :12] += 8
    upper = points[2] < 2
    censored = np.vstack([points[:2], np.maximum(points[2], 2)])
    for result in (
        fit(Planar2D(), wild, errors, TRKFitter(tails=4)),
        fit(Planar2D(), censored, errors, z_upper_limit=upper),
        fit(Planar2D(), wild, errors, point_weights=np.where(np.arange(300) < 12, 1e-9, 1)),
    ):
        stds = np.array(result.model.stds.stds)
        assert (np.abs(result.model.parameters - [-0.8, 1.4, 3]) < 3 * stds).all()
        assert (stds < 2.5 * np.array(clean.model.stds.stds)).all()


@pytest.mark.parametrize(
    ("fitter", "more", "message"),
    [
        (TRKFitter(), {"point_weights": "density"}, "'density' needs a model of one input"),
        (TRKFitter(scale=1.0), {}, "one factor for each"),
    ],
)
def test_refusals(fitter, more, message):
    with pytest.raises(ValueError, match=message):
        fit(Planar2D(), *PLANES[2], fitter, **more)


@pytest.mark.parametrize("name", ["MJB", "FP6dFGS"])
def test_real_planes(name):
    points, covariance, weights = real_plane(name)
    fitter = MaxLikelihoodFitter("r01")
    ours = fitter(Planar2D(), *points, cov=covariance, point_weights=weights)
    peer = LinFit(points, covariance.transpose(1, 2, 0), weights=weights)
    # Its search draws from numpy's global generator.
    np.random.seed(0)  # noqa: NPY002
    theirs = peer.optimize(((-10, 10), (-10, 10), (-10, 10), (1e-5, 1)), tol=1e-11)[0]
    assert_allclose(ours.parameters, theirs, atol=0.01 * min(ours.stds.stds))

    fitter = TRKFitter(method="tangent")
    fitter(Planar2D(), *points, cov=covariance, point_weights=weights)
    assert fitter.result.converged
    assert_allclose(fitter.result.model.parameters[:2], ours.parameters[:2], rtol=0.15)
