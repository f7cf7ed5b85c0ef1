"""What docs/coming_from.rst says about other packages holds when they are run.

The best fits of astropy, odrpack and hyperfit are compared on many more cases in
test_model_sweep.py, test_least_squares_peers.py and test_rival_statistics.py.
"""

import numpy as np
import pytest
from astropy.modeling.models import Linear1D
from numpy.testing import assert_allclose

from astropy_trk import MaxLikelihoodFitter, TRKFitter
from astropy_trk.datasets import tully_fisher

X, X_ERR, Y, Y_ERR = (np.array(column) for column in tully_fisher().itercols())
ERRORS = {"x_err": X_ERR, "y_err": Y_ERR}
CORRELATION = np.exp(-np.abs(X - X[:, None]) / 0.2)


def fit(fitter, **keywords):
    fitter(Linear1D(), X, Y, **keywords)
    return fitter.result


def stds(result):
    return np.array([result.std("slope"), result.std("intercept")])


@pytest.mark.parametrize("scale_covar", [False, True])
def test_lmfit_differs_only_by_rescaling_its_uncertainties(scale_covar):
    models = pytest.importorskip("lmfit.models")
    peer = models.LinearModel().fit(Y, x=X, weights=1 / Y_ERR, scale_covar=scale_covar)
    ours = fit(TRKFitter(slop="none"), y_err=Y_ERR)
    factor = np.sqrt(ours.chi2 / ours.dof) if scale_covar else 1
    theirs = [peer.params["slope"], peer.params["intercept"]]
    assert_allclose(ours.model.parameters, [p.value for p in theirs], rtol=1e-6)
    assert_allclose(factor * stds(ours), [p.stderr for p in theirs], rtol=1e-5)
    # lmfit widens its band by a quantile of Student's t, which is 1.07 for eight degrees.
    assert_allclose(1.07 * factor * ours.predict(X)["y_std"], peer.eval_uncertainty(), rtol=0.01)


def test_odrpack_rescales_sd_beta_but_not_cov_beta():
    odrpack = pytest.importorskip("odrpack")
    peer = odrpack.odr_fit(
        lambda x, p: p[0] * x + p[1], X, Y, [4, 2], weight_x=X_ERR**-2, weight_y=Y_ERR**-2
    )
    ours = fit(MaxLikelihoodFitter("chi2"), **ERRORS)
    # odrpack leaves the second derivatives of the residuals out of its Hessian.
    assert_allclose(stds(ours), np.sqrt(np.diag(peer.cov_beta)), rtol=0.02)
    assert_allclose(stds(ours) * np.sqrt(ours.chi2 / ours.dof), peer.sd_beta, rtol=0.02)


@pytest.mark.parametrize(
    "shared",
    [
        {},
        {"systematics": {"zero point": {"y": 0.2}}},
        {"y_cov": 0.2**2 * CORRELATION},
        {"x_cov": 0.05**2 * CORRELATION},
    ],
    ids=lambda shared: next(iter(shared), "independent"),
)
def test_kafe2_is_d05_without_slop(shared):
    kafe2 = pytest.importorskip("kafe2")
    peer = kafe2.XYFit([X, Y], minimizer_kwargs={"tolerance": 1e-10})
    for axis in "xy":
        peer.add_error(axis, ERRORS[f"{axis}_err"])
        if f"{axis}_cov" in shared:
            peer.add_matrix_error(axis, shared[f"{axis}_cov"], "cov")
    if "systematics" in shared:
        peer.add_error("y", 0.2, correlation=1)
    peer.do_fit()
    ours = fit(MaxLikelihoodFitter("d05", slop="none"), **ERRORS, **shared)
    assert_allclose(ours.model.parameters, peer.parameter_values, rtol=1e-5)
    assert_allclose(stds(ours), peer.parameter_errors, rtol=0.01)


def test_hyperfit_has_absolute_weights_and_a_corrected_scatter():
    linfit = pytest.importorskip("hyperfit.linfit")
    cov = np.zeros((2, 2, len(X)))
    cov[0, 0], cov[1, 1] = X_ERR**2, Y_ERR**2
    weights = np.linspace(1, 3, len(X))
    ours, ours_heavier = (
        fit(MaxLikelihoodFitter("r01"), cov=np.moveaxis(cov, -1, 0), point_weights=w)
        for w in (weights, 4 * weights)
    )
    assert_allclose(stds(ours_heavier), stds(ours), rtol=1e-6)

    peer, heavier = (linfit.LinFit([X, Y], cov, weights=w) for w in (weights, 4 * weights))
    # hyperfit's search draws from numpy's global generator.
    np.random.seed(0)  # noqa: NPY002
    bounds = [(3, 5), (0.5, 2), (0.01, 1)]
    line, scatter, log_posterior = peer.optimize(bounds, tol=1e-10)
    assert heavier.optimize(bounds, tol=1e-10)[2] == pytest.approx(4 * log_posterior)
    assert_allclose(ours.model.parameters, line, atol=1e-3)
    assert scatter / ours.total_scatter == pytest.approx(1.153, abs=0.002)
