"""astropy's wrappers drive the fitters, and match a plain loop."""

import numpy as np
import pytest
from astropy import units as u
from astropy.modeling import models as m
from astropy.modeling.fitting import FittingWithOutlierRemoval, parallel_fit_dask
from astropy.stats import sigma_clip
from fitter_cases import every_fitter, trk
from numpy.testing import assert_allclose

RANDOM = np.random.default_rng(4)
X = np.linspace(0, 10, 30)
OUTLIERS = np.isin(np.arange(30), [4, 17])
Y = 2 * X + 1 + RANDOM.uniform(-0.6, 0.6, 30) + 15 * OUTLIERS
WEIGHTS = np.linspace(3, 5, 30)
CUBE = np.array([m.Gaussian1D(3 + i, 4 + i / 2, 1)(X) for i in range(3)])
CUBE += RANDOM.normal(0, 0.1, CUBE.shape)


@every_fitter
def test_outlier_removal(make):
    wrapper = FittingWithOutlierRemoval(make(), sigma_clip, sigma=3)
    fitted, clipped = wrapper(m.Linear1D(), X, Y, weights=WEIGHTS, x_err=0.05)
    assert clipped.tolist() == OUTLIERS.tolist()
    expected = make()(m.Linear1D(), X[~clipped], Y[~clipped], None, WEIGHTS[~clipped], x_err=0.05)
    assert_allclose(fitted.parameters, expected.parameters, rtol=1e-9)
    assert wrapper.fit_info["success"]


@every_fitter
def test_outlier_removal_cannot_cut_x_errors(make):
    wrapper = FittingWithOutlierRemoval(make(), sigma_clip, sigma=3)
    with pytest.raises(ValueError, match="give x_err as a scalar"):
        wrapper(m.Linear1D(), X, Y, weights=WEIGHTS, x_err=np.full(30, 0.05))


def in_parallel(fitter, model=None, data=CUBE, world=X, scheduler="synchronous", **keywords):
    pytest.importorskip("dask")
    return parallel_fit_dask(
        model=model or m.Gaussian1D(3, 4.5, 1.2),
        fitter=fitter,
        data=data,
        fitting_axes=1,
        world=(world,),
        scheduler=scheduler,
        **keywords,
    )


@every_fitter
def test_parallel_fit(make):
    mask, weights = np.zeros(CUBE.shape, bool), np.full(CUBE.shape, 10.0)
    mask[1, 7] = True
    fitter, model = make(slop="none"), m.Gaussian1D(3, 4.5, 1.2)
    keywords = {"weights": weights, "mask": mask, "fit_info": ("param_cov",)}
    fitted = in_parallel(fitter, data=CUBE + 99 * mask, **keywords)
    loop = [
        make(slop="none")(model, X, np.ma.array(y, mask=gaps), y_err=0.1)
        for y, gaps in zip(CUBE, mask)
    ]
    assert_allclose(fitted.mean.value, [fit.mean.value for fit in loop], rtol=1e-9)
    covariances = fitter.fit_info.get_property_as_array("param_cov")
    assert_allclose(covariances, [fit.cov_matrix.cov_matrix for fit in loop], rtol=1e-6)
    assert fitter(model, X, CUBE[0], y_err=0.1).parameters.tolist() == loop[0].parameters.tolist()


@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_parallel_fit_with_a_shared_x_error_and_a_tie(scheduler):
    model = m.Gaussian1D(3, 4.5, 1.2, tied={"stddev": lambda peak: peak.mean / 4.5})
    errors = {"x_err": np.linspace(0.01, 0.05, 30), "y_err": 0.1}
    fitted = in_parallel(trk(slop="none"), model, scheduler=scheduler, fitter_kwargs=errors)
    loop = [trk(slop="none")(model, X, y, **errors).mean.value for y in CUBE]
    assert_allclose(fitted.mean.value, loop, rtol=1e-9)


def test_parallel_fit_with_units():
    model = m.Gaussian1D(3 * u.Jy, 4.5 * u.um, 1.2 * u.um)
    fitted = in_parallel(trk(), model, CUBE * u.Jy, X * u.um)
    loop = [trk()(model, X * u.um, y * u.Jy).mean.value for y in CUBE]
    assert_allclose(fitted.mean.quantity.to_value(u.um), loop, rtol=1e-7)


def test_parallel_fit_cannot_slice_x_errors(tmp_path):
    errors = {"x_err": np.full(CUBE.shape, 0.05)}
    fitted = in_parallel(
        trk(), fitter_kwargs=errors, diagnostics="error", diagnostics_path=tmp_path
    )
    assert np.isnan(fitted.mean.value).all()
    assert "use fit_many" in (tmp_path / "0" / "error.log").read_text()
