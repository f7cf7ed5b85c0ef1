"""The result of sampling a posterior."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from astropy.modeling.core import Model
from astropy.table import QTable
from scipy.ndimage import gaussian_filter1d

from .._quiet import quietly
from .._typing import Array
from ..data.columns import with_unit
from ..fitting.group_fit import whole_names
from ..parameters.vectors import vectors_of
from ..sampling.driver import Samples
from ..storage.values import pack, unpack
from .arviz import inference_data
from .curve import SampledCurve, thinned
from .estimates import Estimate, total_scatter
from .posterior import PosteriorResult
from .tables import column, make_table

__all__ = ["SamplerResult"]

_FEW_CURVES = 1000
_MODE_BINS = 512
_TOTAL = "total_scatter"
# What a file holds of the samples.
_STORED = ["names", "chains", "core", "ess", "rhat", "slowest", "converged", "interrupted", "seed"]
_STORED += ["improper", "n_modes", "has_higher_peak", "has_angle_prior"]
_STORED += ["log_evidence", "log_evidence_std"]


def _shortest(ordered: Array, mass: float) -> tuple[float, float]:
    """Return the ends of the shortest interval that holds ``mass`` of the sorted draws."""
    span = min(int(np.ceil(mass * len(ordered))), len(ordered) - 1)
    start = np.argmin(ordered[span:] - ordered[: len(ordered) - span])
    return float(ordered[start]), float(ordered[start + span])


class SamplerResult(PosteriorResult):
    """What `~astropy_trk.BayesianSampler` found: a `~astropy_trk.FitResult`, and the samples.

    The report and `to_latex` give each median with its 68% highest-density interval.
    ``result[name]`` and the model are the best fit. Standard deviations, the covariance, the pivot
    and the uncertainty in `predict` come from the samples. Where tails are so heavy that they would
    swamp these, as for a line through very few points, the outer 5% are left out, and the report
    says so. `interval`, `peak` and `distribution` also take the name ``"total_scatter"``.
    """

    _kind = "sampler"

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

    @property
    def log_evidence(self) -> float | None:
        """The natural log of the marginal likelihood, as a density in the data's units.

        It is None unless every free parameter and slop has a proper prior: a distribution, or two
        bounds. A joint prior's normalisation is unknown, so gives None.
        """
        return self._samples.log_evidence

    @property
    def log_evidence_std(self) -> float | None:
        """The Monte Carlo error of `log_evidence`."""
        return self._samples.log_evidence_std

    @quietly
    def to_arviz(self) -> Any:
        """Return the chains as an ``arviz.InferenceData``, with each row's log likelihood.

        Each walker is a chain, and the values are in the units that ``parameters`` lists. Rows
        that share errors have no likelihoods of their own, so then there is only the posterior.
        """
        names = [p.name for p in self.record.shown if p.name in self._marginal_names]
        chains = {name: self._draws(name).reshape(self._samples.chains.shape[1:]) for name in names}
        if self.record.data.shared is not None:
            return inference_data(self.record, chains, None, None)
        return inference_data(self.record, chains, self.fit.solution, self._vectors)

    @property
    def _samples(self) -> Samples:
        return self._parts[0]

    @property
    def _marginal_names(self) -> list[str]:
        return self._samples.names

    @cached_property
    def _vectors(self) -> Array:
        """The samples as the likelihood's vectors, which a file does not hold."""
        samples = self._samples
        if samples.params is not None:
            return samples.params
        solution = self._origin.fitted_curve.solution
        parameters, named = (
            solution.likelihood.parameters,
            {n: self._draws(n) for n in samples.names},
        )
        vectors = vectors_of(parameters, solution.params, named)
        own = vectors[:, parameters["population"]]
        if samples.population is not None and samples.population.shape == own.shape:
            own[:] = samples.population
        return vectors

    @cached_property
    def _curve(self) -> SampledCurve:
        self._check_single("curve")
        return SampledCurve(self._origin.fitted_curve, self._vectors, self._samples.core)

    def _part(self, number: int) -> "SamplerResult":
        origin, samples = self._origin.group(number), self._samples
        known = {name: place for place, name in enumerate(samples.names)}
        names = zip(origin.record.names, whole_names(self.record, number, origin.record.names))
        rows = {own: known[name] for own, name in names if name in known}
        part = replace(
            samples,
            names=[*rows],
            chains=samples.chains[[*rows.values()]],
            log_evidence=None,
            log_evidence_std=None,
        )
        if samples.params is not None:
            places = self.fit.solution.likelihood.parameters.part(number)[1]
            part = replace(part, params=samples.params[:, places])
        return SamplerResult(origin, part)

    def _pack_parts(self) -> dict[str, Any]:
        population = self._vectors[:, self.fit.solution.likelihood.parameters["population"]]
        found = {name: getattr(self._samples, name) for name in _STORED}
        return {"samples": pack(found | {"population": population})}

    @staticmethod
    def _unpack_parts(tree: Mapping[str, Any]) -> tuple:
        found = {name: unpack(tree["samples"][name]) for name in (*_STORED, "population")}
        return (Samples(params=None, **found),)

    def _likely_vector(self, random: np.random.Generator) -> Array:
        return random.choice(self._vectors)

    def _quoted(self, best: Estimate) -> Estimate:
        is_sampled = best.name in self._marginal_names
        return self._marginal_estimate(best, best.name) if is_sampled else best

    def _total_estimate(self, blank: Estimate) -> Estimate:
        return self._marginal_estimate(blank, _TOTAL)

    @cached_property
    @quietly
    def _total_draws(self) -> Array:
        batches = np.array_split(self._vectors, 1 + len(self._vectors) // _FEW_CURVES)
        return np.concatenate([*map(total_scatter(self._origin.fitted_curve), batches)])

    def _checked(self, name: str) -> str:
        return name if name == _TOTAL else super()._checked(name)

    def _in_unit(self, name: str, values: Any) -> Any:
        if name == _TOTAL:
            return with_unit(values, self.record.data.width_units[-1])
        return super()._in_unit(name, values)

    def _spread(self, function: Callable[[Array], Array]) -> tuple[Array, Array]:
        values = function(thinned(self._vectors, _FEW_CURVES))
        return values.mean(axis=0), (values - values.mean(axis=0)) / np.sqrt(len(values))

    def _draws(self, name: str) -> Array:
        if name == _TOTAL:
            return self._total_draws
        return self._samples.chains[self._marginal_names.index(self._checked(name))].ravel()

    def _interval(self, name: str, mass: float) -> tuple[float, float]:
        return _shortest(np.sort(self._draws(name)), mass)

    def _quantile(self, name: str, level: float) -> float:
        return float(np.quantile(self._draws(name), level))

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

    def write_model(self, target: "Model | None") -> Model:
        """Write the fit into ``target`` or a copy, with each parameter's samples."""
        model = super().write_model(target)
        for name in set(model.param_names) & set(self._marginal_names):
            getattr(model, name).posterior = self._in_unit(name, self._draws(name).copy())
        return model

    def _summary_columns(self) -> dict[str, Any]:
        columns = {"ess": [self.ess], "rhat": column(self.rhat), "seed": [self._samples.seed]}
        names = ("log_evidence", "log_evidence_std") * (self.log_evidence is not None)
        return columns | {name: column(getattr(self, name)) for name in names}

    def _report_lines(self) -> list[str]:
        samples = self._samples
        line = "Values are medians, with 68% highest-density intervals, from "
        line += f"{len(samples.core)} samples, worth {self.ess:.0f} independent ones"
        line += f"; R-hat = {self.rhat:.3f}; seed {samples.seed}."
        if samples.has_angle_prior:
            line += " The prior on the slope is uniform in angle."
        if not samples.core.all():
            line += " The tails are too heavy for a standard deviation, so result.std is that of"
            line += " the central 95% of the samples: quote the intervals."
        if samples.n_modes > 1:
            line += f" The posterior has {samples.n_modes} peaks, so look at the corner plot."
        if self.log_evidence is not None:
            line += f" ln(evidence) = {self.log_evidence:.3f} +/- {self.log_evidence_std:.3f}."
            if self.statistic == "trk" and self.method == "tangent" and self.scale is not None:
                line += " It holds at this scale alone: to compare models, pass method='integral'."
        return [line]
