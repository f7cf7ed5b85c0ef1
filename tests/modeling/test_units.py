"""Units, including the cases in which astropy's own helpers go wrong."""

import numpy as np
import pytest
from astropy import units as u
from astropy.modeling import custom_model
from astropy.modeling import models as m
from fitter_cases import SCATTERED, X, Y, every_fitter, outcome, rows, trk
from numpy.testing import assert_allclose
from scipy import stats

from astropy_trk import FitWarning

WAVE = np.linspace(0.3, 3, 60) * u.um
NOISE = np.random.default_rng(2).normal(size=60)
PER_HERTZ = u.erg / (u.cm**2 * u.s * u.Hz * u.sr)
PER_ANGSTROM = u.erg / (u.cm**2 * u.s * u.AA * u.sr)


def assert_same(found, expected, rtol=1e-6):
    assert_allclose(found.to_value(expected.unit), expected.value, rtol=rtol)


def assert_recovers(start, truth, x=WAVE, unit=None, x_err=None, **keywords):
    """Fit precise data, and check the returned model by calling it."""
    exact = truth(x, **keywords)
    exact = exact.to(unit or exact.unit)
    error = 1e-4 * np.abs(exact).max()
    fitted = trk(slop="none")(start, x, exact + error * NOISE, x_err=x_err, y_err=error, **keywords)
    assert (np.abs(fitted(x, **keywords) - exact) < 2 * error).all()
    for name in fitted.cov_matrix.param_names:
        found, expected = getattr(fitted, name), getattr(truth, name)
        expected = (expected.value * (expected.unit or u.one)).to_value(found.unit or u.one)
        assert abs(found.value - expected) < 4 * found.std
    return fitted


@every_fitter
def test_a_bare_model_takes_the_datas_units(make):
    fitter = make()
    line = fitter(m.Linear1D(), X * u.s, Y * u.m, x_err=100 * u.ms, y_err=20 * u.cm)
    assert_allclose(line.parameters, make()(m.Linear1D(), **rows()).parameters, rtol=1e-6)
    assert (line.slope.unit, fitter.result.std("slope").unit) == (u.m / u.s, u.m / u.s)
    assert_same(line(2000 * u.ms), fitter.result.predict(2 * u.s)["y"][0])


@pytest.mark.parametrize(
    "units", [(None, u.Jy), (u.s, None), (u.m, u.m), (u.km, u.m), (u.deg, u.percent)]
)
@pytest.mark.parametrize("model", [m.Linear1D(), m.Polynomial1D(2), m.Exponential1D(2, 3)])
def test_units_on_one_axis_or_the_same_on_both(model, units):
    x, y = X * (units[0] or 1), Y * (units[1] or 1)
    fitted, bare = trk()(model, x, y), trk()(model, X, Y)
    assert_same(u.Quantity(fitted(x)), u.Quantity(bare(X), units[1]))
    assert_allclose(trk()(fitted, x, y).parameters, bare.parameters, rtol=1e-6)


@every_fitter
def test_a_product_with_units(make):
    model = m.Linear1D(1 * u.m / u.s, 0 * u.m) * m.Const1D(1, fixed={"amplitude": True})
    fitted = make()(model, X * u.s, Y * u.m, x_err=0.1, y_err=20 * u.cm)
    assert_allclose(fitted.parameters[:2], make()(m.Linear1D(), **rows()).parameters, rtol=1e-6)
    assert (fitted.slope_0.unit, fitted.amplitude_1.unit) == (u.m / u.s, None)
    assert fitted.stds["slope_0"] > 0


@every_fitter
def test_inplace_with_units(make):
    model = m.Linear1D()
    assert make()(model, X * u.s, Y * u.m, y_err=0.2, inplace=True) is model
    assert_same(model(1000 * u.ms), 3.038 * u.m, rtol=1e-3)


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize(
    ("x_unit", "y_unit"),
    [
        (u.dex(u.km / u.s), u.dex(u.Msun)),
        (u.km, u.ABmag),
        (u.ABmag, u.STmag),
        (u.dex, u.mag),
        (u.mag(), u.dex()),
    ],
)
def test_logarithmic_data_are_fitted_in_the_logarithm(x_unit, y_unit, inplace):
    widths = [getattr(unit, "function_unit", unit) for unit in (x_unit, y_unit)]
    data = {"x": X * x_unit, "y": SCATTERED * y_unit}
    data |= {"x_err": 0.1 * widths[0], "y_err": 0.2 * widths[1]}
    fitter, bare = trk(), trk()(m.Linear1D(), **rows(y=SCATTERED))
    line = fitter(m.Linear1D(), **data, inplace=inplace)
    assert_allclose(line.parameters, bare.parameters, rtol=1e-9)
    assert_allclose(line(data["x"]).value, bare(X), rtol=1e-9)
    assert fitter.result["slop_y"].unit == widths[1]
    assert fitter.result.predict(data["x"])["y"].unit == y_unit
    assert_allclose(fitter(line, **data).parameters, bare.parameters, rtol=1e-9)


def test_a_line_in_dex_converts_the_unit_inside_the_logarithm():
    line = trk()(m.Linear1D(), X * u.dex(u.km / u.s), Y * u.dex(u.Msun))
    assert_allclose(line(5 * u.dex(u.m / u.s)).value, line(2 * u.dex(u.km / u.s)).value)


@every_fitter
def test_magnitudes(make):
    found = outcome(make(), m.Linear1D(), **rows(y=Y * u.ABmag, y_err=200 * u.mmag))
    assert_allclose(found, outcome(make(), m.Linear1D(), **rows()), rtol=1e-6)
    level = make(slop="none")(
        m.Const1D(20 * u.ABmag), X, (20 + Y / 100) * u.ABmag, y_err=0.1 * u.mag
    )
    assert_same(level.amplitude.quantity, (20 + Y.mean() / 100) * u.ABmag)


def test_a_model_of_flux_is_fitted_to_magnitudes_in_magnitudes():
    magnitudes = (20 + Y / 5) * u.ABmag
    model = m.PowerLaw1D(30 * u.uJy, 1 * u.um, 1, fixed={"x_0": True})
    fitted = trk(slop="none")(model, X * u.um, magnitudes, y_err=0.1 * u.mag)
    line = np.polyfit(np.log10(X), magnitudes.value, 1)
    assert_allclose(fitted(X * u.um).to_value(u.ABmag), np.polyval(line, np.log10(X)), rtol=1e-8)


def test_a_schechter_function_of_ab_magnitudes():
    x, volume = np.linspace(-23, -17, 60) * u.ABmag, u.Mpc**-3
    truth = m.Schechter1D(0.4 * volume, -20.5 * u.ABmag, -0.5)
    assert_recovers(m.Schechter1D(0.3, -20, -0.6), truth, x, x_err=1e-4 * u.mag)
    assert_recovers(m.Schechter1D(0.3 * volume, -20 * u.ABmag, -0.6), truth, x, u.kpc**-3)


def test_bounds_stay_in_their_parameters_unit():
    x, y = X * u.s, (1500 + 10 * Y) * u.mJy
    free = trk()(m.Const1D(1 * u.Jy, bounds={"amplitude": (0.5, 2)}), x, y)
    assert_same(free.amplitude.quantity, y.mean())
    assert (free.amplitude.unit, free.amplitude.bounds) == (u.Jy, (0.5, 2))
    with pytest.warns(FitWarning, match="on a bound"):
        held = trk()(m.Const1D(1 * u.Jy, bounds={"amplitude": (0.5, 1.2)}), x, y)
    assert held.amplitude.quantity == 1.2 * u.Jy


@every_fitter
def test_priors_stay_in_their_parameters_unit(make):
    fitter = make(slop="none", priors={"amplitude": stats.norm(1, 0.1)})
    fitted = fitter(m.Const1D(1 * u.Jy), X, np.full(6, 2000) * u.mJy, y_err=100 * 6**0.5 * u.mJy)
    assert_same(fitted.amplitude.quantity, 1.5 * u.Jy)


@pytest.mark.parametrize("x", [WAVE, WAVE.to(u.GHz, u.spectral()), WAVE.to(u.eV, u.spectral())])
@pytest.mark.parametrize("unit", [PER_HERTZ, u.W / (u.m**2 * u.Hz * u.sr), u.MJy / u.sr])
def test_black_body(x, unit):
    assert_recovers(m.BlackBody(4000 * u.K), m.BlackBody(5000 * u.K, 2), x, unit, x_err=1e-6 * x)


@pytest.mark.parametrize("unit", [PER_ANGSTROM, u.photon / (u.cm**2 * u.s * u.AA * u.sr)])
def test_black_body_per_wavelength(unit):
    start, truth = (m.BlackBody(t * u.K, scale=s * unit) for t, s in ((4000, 1), (5000, 2)))
    assert_recovers(start, truth)


def test_black_body_with_parameters_in_other_units():
    assert_recovers(m.BlackBody(4 * u.kK, scale=80 * u.percent), m.BlackBody(5000 * u.K, 0.5))


def test_a_redshifted_template():
    grid = np.linspace(0.3, 5, 200)
    template = m.Tabular1D(grid * u.um, (2 + np.sin(grid)) * u.Jy)
    start, truth = (m.RedshiftScaleFactor(z) | template | m.Scale(10 * z) for z in (0.1, 0.2))
    assert_recovers(start, truth, WAVE.to(u.AA), u.mJy, x_err=0.01 * u.AA)


def test_a_dip_in_magnitudes():
    truth = m.Const1D(20 * u.ABmag) + m.Gaussian1D(1 * u.mag, 2 * u.um, 0.3 * u.um)
    y = truth(WAVE) + 0.01 * NOISE * u.mag
    bare = trk()(m.Const1D(19) + m.Gaussian1D(1, 1.9, 0.4), WAVE.value, y.value)
    fitted = trk()(truth, WAVE.to(u.nm), y)
    assert_allclose(fitted.parameters, bare.parameters, rtol=1e-6)
    assert fitted(WAVE).unit == u.ABmag


def test_a_peak_in_julian_dates():
    x = (2.46e6 + np.linspace(0, 10, 60)) * u.d
    truth = m.Gaussian1D(3e-17 * u.Jy, 2460005 * u.d, 1 * u.d)
    for start in (
        m.Gaussian1D(2e-17, 2460005.5, 1.5),
        m.Gaussian1D(2e-14 * u.mJy, 2460005.5 * u.d, 30 * u.h),
    ):
        assert_recovers(start, truth, x, x_err=1 * u.s)


def test_black_body_with_bare_data_works_in_its_native_units():
    x = WAVE.to_value(u.Hz, u.spectral())
    y = m.BlackBody(5000 * u.K, 2)(x).value * (1 + 1e-6 * NOISE)
    assert_allclose(trk()(m.BlackBody(4000 * u.K), x, y).parameters, [5000, 2], rtol=1e-5)


@pytest.mark.parametrize("line_first", [False, True])
@pytest.mark.parametrize("bare", [False, True])
def test_black_body_and_a_line(line_first, bare):
    def spectrum(temperature, *line):
        parts = m.BlackBody(temperature * u.K), m.Gaussian1D(*line)
        return parts[line_first] + parts[not line_first]

    truth = spectrum(5000, 1e-5 * PER_HERTZ, 2 * u.um, 0.1 * u.um)
    line = (2e-8, 2.05, 0.15) if bare else (2e-5 * PER_HERTZ, 20500 * u.AA, 150 * u.nm)
    assert_recovers(spectrum(4500, *line), truth, unit=u.W / (u.m**2 * u.Hz * u.sr))


@pytest.mark.parametrize("bare_first", [False, True])
def test_a_bare_factor_takes_the_unit_that_is_missing(bare_first):
    def source(size, temperature):
        parts = m.BlackBody(temperature * u.K, fixed={"scale": True}), m.Const1D(size)
        return parts[bare_first] * parts[not bare_first]

    assert_recovers(source(1e18, 4000), source(1e-5 * u.sr * 2, 5000), unit=u.Jy)


def test_a_dimensionless_factor_stays_so():
    def model(height, centre, width, level):
        factor = m.Const1D(2, fixed={"amplitude": True})
        return m.Gaussian1D(height, centre, width) * factor + m.Const1D(level)

    truth = model(3 * u.Jy, 2 * u.um, 0.3 * u.um, 1 * u.Jy)
    for start in (model(2, 1.9, 0.4, 0), model(2e3 * u.mJy, 1900 * u.nm, 0.4 * u.um, 0 * u.Jy)):
        assert assert_recovers(start, truth).amplitude_1.unit is None


def test_a_pipe_that_changes_units():
    def model(speed, height):
        peak = m.Gaussian1D(height * u.Jy, 3 * u.km, 500 * u.m, fixed={"mean": True})
        return m.Multiply(speed * u.m / u.nm) | peak

    start = model(1.9, 2)
    start.stddev_1.fixed = True
    assert_recovers(start, model(2, 3), unit=u.mJy, x_err=1e-6 * u.um)


def test_equivalencies():
    x = WAVE.to(u.THz, u.spectral())
    start, truth = (m.Gaussian1D(3 * u.Jy, c * u.um, 0.3 * u.um) for c in (1.9, 2))
    assert_recovers(start, truth, x, x_err=1e-6 * x, equivalencies={"x": u.spectral()})
    y = truth(WAVE) + 0.01 * NOISE * u.Jy
    by_list = trk()(start, x, y, equivalencies=u.spectral())
    assert_allclose(by_list.parameters, trk()(start, WAVE, y).parameters, rtol=1e-6)
    with pytest.raises(u.UnitsError, match="do not suit"):
        trk()(start, x, y)


def test_a_bare_model_that_reads_units_is_fitted_as_it_is_called():
    fitted = assert_recovers(m.RedshiftScaleFactor(), m.RedshiftScaleFactor(0.5), unit=u.AA)
    assert fitted.z.unit is None

    @custom_model
    def projected(x, length=1.0):
        return length * np.sin(x)

    @custom_model
    def pivoted(x, level=1.0, power=1.0):
        return level * (x / (2 * u.um)).decompose() ** power

    assert_recovers(projected(), projected(3), np.linspace(0, 90, 60) * u.deg)
    assert_recovers(projected(), projected(3 * u.m), np.linspace(0, 90, 60) * u.deg)
    assert_recovers(pivoted(), pivoted(3 * u.Jy, 0.5), WAVE.to(u.AA))


def test_a_bare_frequency_takes_its_unit():
    start, truth = m.Sine1D(2 * u.Jy, 0.45), m.Sine1D(3 * u.Jy, 0.5 / u.um, 0.1)
    assert_same(assert_recovers(start, truth)(1200 * u.nm), truth(1.2 * u.um), rtol=1e-3)


def test_a_custom_model_takes_units_by_dimensional_analysis():
    @custom_model
    def decay(x, level=1.0, time=1.0, drift=0.0, power=1.0):
        return level * np.exp(-((x / time) ** power)) + drift * x

    truth = decay(3 * u.Jy, 1 * u.um, 0.2 * u.Jy / u.um, 1.5)
    fitted = assert_recovers(decay(), truth)
    assert [getattr(fitted, n).unit for n in fitted.param_names] == [u.Jy, u.um, u.Jy / u.um, None]
    assert_recovers(decay(2e3 * u.mJy, 900 * u.nm, 0 * u.Jy / u.mm), truth)


def test_a_custom_model_that_cannot_take_units_stays_bare():
    @custom_model
    def power(x, a=1.0, b=1.0):
        return a * x**b

    fitted = trk()(power(), X * u.s, Y * u.m)
    assert (fitted.a.unit, fitted.b.unit) == (None, None)
    assert_allclose(fitted.parameters, trk()(power(), X, Y).parameters)


@pytest.mark.parametrize(
    "tie",
    [lambda model: model.mean_0 + 800 * u.nm, lambda model: model.mean_0 + 0.8],
    ids=["quantity", "bare"],
)
def test_ties_with_units(tie):
    def doublet(centre):
        first, second = (
            m.Gaussian1D(2 * u.Jy, c * u.um, 0.2 * u.um) for c in (centre, centre + 0.8)
        )
        second.mean.tied = tie
        return first + second

    fitted = assert_recovers(doublet(1.1), doublet(1.2))
    assert fitted.mean_1.value == pytest.approx(fitted.mean_0.value + 0.8)


def test_a_bare_number_in_a_tie_is_refused_where_its_unit_is_in_doubt():
    model = m.Gaussian1D(1 * u.Jy, 2 * u.um, 1 * u.um, tied={"stddev": lambda g: g.mean - 1})
    with pytest.raises(u.UnitsError, match="Give the numbers in it units"):
        trk()(model, WAVE.to(u.AA), NOISE * u.Jy)


def test_weights_with_units():
    found = outcome(trk(), m.Linear1D(), **rows(y=Y * u.m, y_err=None, weights=0.05 / u.cm))
    assert_allclose(found, outcome(trk(), m.Linear1D(), **rows()), rtol=1e-6)
