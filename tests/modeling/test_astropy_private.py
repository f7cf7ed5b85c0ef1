"""Each use of astropy's private API, judged by astropy's public behaviour."""

import re
from pathlib import Path

import numpy as np
import pytest
from astropy import units as u
from astropy.modeling import models as m
from astropy.modeling.fitting import Covariance
from model_zoo import Logarithmic, saturation

import astropy_trk
from astropy_trk.modeling import astropy_private as private


@pytest.mark.parametrize("model", [Logarithmic(1.2, 0.4), Logarithmic(1.2, 0.4) + m.Const1D(1)])
def test_attach_covariance_changes_no_parameter(model):
    before = model.parameters.copy()
    covariance = Covariance(np.eye(len(before)), list(model.param_names))
    private.attach_covariance(model, covariance)
    assert model.cov_matrix is covariance
    assert np.array_equal(model.parameters, before)


def test_parameter_setter_gives_what_evaluate_takes():
    model = Logarithmic(1.2, 0.4)
    assert private.parameter_setter(model.rate) is None
    raw = private.parameter_setter(model.level)(1.2)
    assert model.evaluate(2.0, raw, 0.4) == pytest.approx(model(2.0))


def test_set_unit_keeps_the_number():
    model = m.Const1D(3)
    for unit in (u.Jy, u.km, None):
        private.set_unit(model.amplitude, unit)
        assert (model.amplitude.value, model.amplitude.unit) == (3, unit)


def test_parameter_units_for_data():
    expected = {"slope": u.m / u.s, "intercept": u.m}
    assert private.parameter_units_for_data(m.Linear1D(), [u.s], u.m) == expected
    assert private.parameter_units_for_data(saturation(), [u.s], u.m) == {}


def test_bare_inputs_are_allowed_in_one_instance_only():
    first, second = (m.Linear1D(2 * u.Jy, 1 * u.Jy) for _ in range(2))
    private.allow_bare_inputs(first, ["x"])
    assert first(3) == 7 * u.Jy
    assert second.input_units_allow_dimensionless == {"x": False}
    private.copy_bare_input_rule(first, second)
    assert second.input_units_allow_dimensionless == {"x": True}


def test_no_other_file_uses_these_names():
    names = "cov_matrix|setter|set_unit|parameter_units_for_data_units|input_units_allow"
    folder = Path(astropy_trk.__file__).parent / "modeling"
    users = [p.name for p in folder.glob("*.py") if re.search(rf"\._({names})", p.read_text())]
    assert users == ["astropy_private.py"]
