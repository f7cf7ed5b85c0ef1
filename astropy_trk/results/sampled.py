"""The result of sampling a posterior."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from astropy.modeling.core import Model
from astropy.table import QTable
from astropy.uncertainty import Distribution
from scipy.ndimage import gaussian_filter1d

from .._quiet import quietly
from .._typing import Array
from ..fitting.group_fit import group_fit, whole_names
from ..sampling.driver import Samples
from .posterior import PosteriorResult, probability
from .tables import column, make_table

__all__ = ["SamplerResult"]

_MAX_CURVES, _FEW_CURVES = 8000, 1000
_INPUTS_AT_ONCE = 250
_MODE_BINS = 512


def _thinned(params: Array, count: int = _MAX_CURVES) -> Array:
    return params[np.linspace(0, len(params) - 1, min(len(params), count)).astype(int)]


def _shortest(ordered: Array, mass: float) -> tuple[float, float]:
    """Return the ends of the shortest interval that holds ``mass`` of the sorted draws."""
    span = min(int(np.ceil(mass * len(ordered))), len(ordered) - 1)
    start = np.argmin(ordered[span:] - ordered[: len(ordered) - span])
    return float(ordered[start]), float(ordered[start + span])


class SamplerResult(PosteriorResult):
    """What `~astropy_trk.BayesianSampler` found: a `~astropy_trk.FitResult`, and the samples.

    Values are those of the best fit. Standard deviations, the covariance, the pivot and the
    uncertainty in `predict` come from the samples. Where tails are so heavy that they would swamp
    these, as for a line through very few points, the outer 5% are left out, and the report says so.
    """

    @property
    def samples(self) -> QTable:
        """A row a sample, and a column for each parameter and slop that varies, with its unit."""
        names = [p.name for p in self.record.shown if p.name in self._marginal_names]
        return make_table(
            {name: self._in_unit(name, self._draws(name)) for name in names}, self.statistic
        )

    @property
    def ess(self) -> float:
        """The effective sample size of the worst parameter."""
        return self._samples.ess

    @property
    def rhat(self) -> float:
        """The split R-hat of the worst parameter."""
        return self._samples.rhat

    def chain(self, name: str) -> Any:
        """Return one parameter's samples as a (steps, walkers) array, with its unit."""
        return self._in_unit(name, self._draws(name).reshape(self._samples.chains.shape[1:]).copy())

    def distribution(self, name: str) -> Any:
        """Return one parameter as an `astropy.uncertainty.Distribution`.

        All are in the same order, so arithmetic on several keeps their correlations.
        """
        return Distribution(self._in_unit(name, self._draws(name).copy()))

    @quietly
    def predict(self, *inputs: Any, sigma: float = 1, group: Any = None) -> QTable:
        """Return the curve at new inputs, with its credible and predictive bands.

        Parameters
        ----------
        *inputs : array-like or `~astropy.units.Quantity`
            One for each input of the model. Bare numbers are in the unit of the fitted data.
        sigma : float, optional
            The bands hold as much probability as this many standard deviations of a Gaussian.
        group : optional
            In a fit of groups, the label of the one whose curve and slop to use.

        Returns
        -------
        `~astropy.table.QTable`
            The columns of `FitResult.predict <astropy_trk.FitResult.predict>`. ``y_lower`` and
            ``y_upper`` bound the curve. ``predictive_lower`` and ``predictive_upper`` bound the
            true value of a new point, with its slop and no error bar. Both
            bands leave equal probability on each side.
        """
        if group is not None:
            return self._part(self._labels.position(group)).predict(*inputs, sigma=sigma)
        table, data, at = super().predict(*inputs), self.record.data, self.curve.read(inputs)
        params = _thinned(self._samples.params)
        tails = 0.5 + np.array([-0.5, 0.5]) * probability(sigma)
        # The same deviates at every input keep the band smooth.
        deviates = np.random.default_rng(0).standard_normal((len(data.names), len(params), 1))
        bands = []
        for part in np.array_split(at, -(-at.shape[1] // _INPUTS_AT_ONCE), axis=1):
            heights = self.curve.heights(part, params)
            new = np.concatenate(
                [self.curve.scattered(part, params, sign * deviates) for sign in (1, -1)]
            )
            new = np.where(np.isnan(new), np.tile(heights, (2, 1)), new)
            bands.append(
                np.concatenate([np.quantile(values, tails, axis=0) for values in (heights, new)])
            )
        labels = [
            f"{stem}_{end}" for stem in (data.names[-1], "predictive") for end in ("lower", "upper")
        ]
        for label, values in zip(labels, np.concatenate(bands, axis=1)):
            table[label] = column(data.in_given_units(-1, values), data.as_given.units[-1])
        return table

    @property
    def _samples(self) -> Samples:
        return self._parts[0]

    @property
    def _marginal_names(self) -> list[str]:
        return self._samples.names

    def _part(self, number: int) -> "SamplerResult":
        fit, samples = group_fit(self.fit, number), self._samples
        known = {name: place for place, name in enumerate(samples.names)}
        names = dict(zip(fit.record.names, whole_names(self.fit, number, fit.record.names)))
        rows = {own: known[name] for own, name in names.items() if name in known}
        params = samples.params[:, self.fit.solution.likelihood.parameters.part(number)[1]]
        chains = samples.chains[[*rows.values()]]
        return SamplerResult(fit, replace(samples, params=params, names=[*rows], chains=chains))

    def _spread(self, function: Callable[[Array], Array]) -> tuple[Array, Array]:
        values = function(_thinned(self._samples.params, _FEW_CURVES))
        return values.mean(axis=0), (values - values.mean(axis=0)) / np.sqrt(len(values))

    def _draws(self, name: str) -> Array:
        return self._samples.chains[self._marginal_names.index(self._checked(name))].ravel()

    def _interval(self, name: str, mass: float) -> tuple[float, float]:
        return _shortest(np.sort(self._draws(name)), mass)

    def _median(self, name: str) -> float:
        return float(np.median(self._draws(name)))

    def _mode(self, name: str) -> float:
        """Return the peak of a kernel density estimate, reflected at the ends of the samples."""
        draws = self._draws(name)
        low, high = self._interval(name, 0.995)
        if not low < high:
            return low
        counts, edges = np.histogram(draws - low, _MODE_BINS, (0, high - low))
        width = 1.5 * np.ptp(self._interval(name, 0.38)) * max(self.ess, 1.0) ** (-1 / 7)
        smooth = gaussian_filter1d(counts.astype(float), max(width / edges[1], 1.0), mode="reflect")
        return float(low + edges[smooth.argmax()] + edges[1] / 2)

    def _deviations(self, inputs: Array) -> Array:
        heights = self.curve.heights(inputs, _thinned(self._samples.params[self._samples.core]))
        return (heights - heights.mean(axis=0)) / np.sqrt(max(len(heights) - 1, 1))

    def write_model(self, target: "Model | None") -> Model:
        """Write the fit into ``target`` or a copy, with each parameter's samples."""
        model = super().write_model(target)
        for name in set(model.param_names) & set(self._marginal_names):
            getattr(model, name).posterior = self._in_unit(name, self._draws(name).copy())
        return model

    def _summary_columns(self) -> dict[str, Any]:
        return {"ess": [self.ess], "rhat": column(self.rhat), "seed": [self._samples.seed]}

    def _report_lines(self) -> list[str]:
        samples = self._samples
        line = f"{len(samples.params)} samples, worth {self.ess:.0f} independent ones"
        line += f"; R-hat = {self.rhat:.3f}; seed {samples.seed}."
        if samples.has_angle_prior:
            line += " The prior on the slope is uniform in angle."
        if not samples.core.all():
            line += " The tails are too heavy for a standard deviation, so those given are of the"
            line += " central 95% of the samples: quote the intervals."
        if samples.n_modes > 1:
            line += f" The posterior has {samples.n_modes} peaks, so look at the corner plot."
        return [self._interval_line(), line]
