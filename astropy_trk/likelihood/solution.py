"""What a method returns, and the steps to a maximum that the methods share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from .._typing import Array
from ..modeling.relation import Plane
from ..optimize.newton import CLOSE_ENOUGH, Minima, minimise
from ..optimize.polish import along_wall
from .base import Likelihood
from .posterior import Posterior
from .problem import Problem

__all__ = ["Alternatives", "Solution", "asymmetric_starts", "first_starts", "maximise"]

# With no asymmetry, a little is to first order just a shift, so its fit starts from this much.
_FIRST_ASYMMETRY = 0.3


class Alternatives(NamedTuple):
    """Fits that share the slop between the axes in other ways, a row each."""

    labels: list[str]
    params: Array
    # The factor on each axis but the first, NaN where there is none.
    scales: Array
    # Further columns, by name.
    more: dict[str, Array]


@dataclass(frozen=True)
class Solution(ABC):
    """The maximum of a posterior, with what its method has to say about it."""

    posterior: Posterior
    minimum: Minima
    # Whether this is one of many refits, and so good only to a hundredth of a standard deviation.
    rough: bool
    # Why this method was used, if it overruled another.
    reason: str = field(default="", kw_only=True)
    # Whether it is one group's share of another, which cannot be fitted again.
    is_part: ClassVar[bool] = False

    @property
    def likelihood(self) -> Likelihood:
        return self.posterior.likelihood

    @property
    def problem(self) -> Problem:
        return self.posterior.likelihood.problem

    @property
    def params(self) -> Array:
        return self.minimum.params[0]

    @property
    def converged(self) -> bool:
        return bool(self.minimum.predicted_decrease[0] < CLOSE_ENOUGH)

    @property
    def interior(self) -> tuple[Array, Array]:
        """The Hessian by the fitted coordinates that are not on a bound, and their places."""
        index, posterior = self.minimum.index, self.posterior
        inside = ((self.params > posterior.lower) & (self.params < posterior.upper))[index]
        hessian = self.minimum.hessian[0]
        return hessian if inside.all() else hessian[np.ix_(inside, inside)], index[inside]

    @property
    def pooled(self) -> "Solution":
        """The fit with every slop shared by the groups, which chose the method and the scale."""
        return self

    @property
    def is_hessian_final(self) -> bool:
        """Whether the optimiser's last Hessian is already the information."""
        return False

    @property
    def scale_axis(self) -> int:
        """The axis into whose unit the scales turn the others."""
        return 0

    @property
    def scales(self) -> Array:
        """The fit's factor on each axis but the first, NaN where it has none."""
        return np.full(self.problem.points.n_axes - 1, np.nan)

    @property
    def aspect(self) -> Array:
        """The factors that turn slopes on the rescaled axes into the tangents of angles."""
        spread = self.problem.points.spread
        return spread[:-1] / spread[-1]

    @abstractmethod
    def refit(self, problem: Problem, *, warm: bool) -> "Solution":
        """Solve for other data with the same choices, starting from this fit if ``warm``."""

    def moved_to(self, params: Array) -> "Solution":
        """Return the solution at the maximum that a better vector leads to."""
        free = self.posterior.free | self.likelihood.parameters.mask("curve")
        free &= np.isin(np.arange(len(free)), [*self.minimum.index, *self.problem.unidentified])
        return replace(self, minimum=maximise(self.posterior, params[None], free))

    @abstractmethod
    def extremes(self) -> Alternatives | None:
        """Return this fit among those with all slop on one axis, fitting them if need be."""

    def known_extremes(self) -> Array | None:
        """Return the vectors of the fits with all slop on one axis, if they are at hand."""
        return None

    def reseeded(self, starts: Array) -> Array:
        """Return starts for other modes, with a slop that suits each and the best first."""
        return starts

    def rival_starts(self) -> Array | None:
        """Return the few starts that could lead to another mode, or None if any might."""
        own = self.problem.start.relation.reparametrisation.inner
        unbounded = np.isinf([own.lower, own.upper]).all() and not self.problem.priors
        return (
            self.minimum.params[:0]
            if unbounded and isinstance(self.likelihood.relation, Plane)
            else None
        )

    def concerns(self) -> dict[str, str]:
        """Return the method's own warnings, by their cause."""
        return {}

    def notes(self) -> list[str]:
        """Return the method's own lines for the report."""
        return []


def first_starts(likelihood: Likelihood) -> Array:
    """Return the first fit and the user's start, and under priors, their medians."""
    problem, parameters = likelihood.problem, likelihood.parameters
    coordinates, own = problem.start.coordinates, problem.start.reparametrisation
    if problem.priors:
        values = own.to_model(coordinates[:1])
        for place, name in enumerate(parameters.free_names[: values.shape[1]]):
            if name in problem.priors.single:
                values[0, place] = problem.priors.single[name].median()
        more = np.concatenate([problem.guess[None], values])
        coordinates = np.concatenate([coordinates, np.clip(own.from_model(more), *own.bounds)])
    starts = np.tile(parameters.start, (len(coordinates), 1))
    starts[:, parameters["curve"]] = coordinates
    return starts


def maximise(
    posterior: Posterior,
    starts: Array,
    free: Array,
    tolerance: float = 1e-6,
    maxiter: int | None = None,
    ceiling: float = np.inf,
) -> Minima:
    """Go from every start to its maximum, and return the best. `minimise` explains the limits."""
    maxiter = maxiter or posterior.likelihood.problem.maxiter
    best = minimise(
        posterior, starts, free, maxiter=maxiter, tolerance=tolerance, ceiling=ceiling
    ).best()
    if posterior.likelihood.problem.priors.joint is not None and np.isfinite(best.value[0]):
        return along_wall(posterior, posterior.without_prior(), best, maxiter)
    return best


def asymmetric_starts(posterior: Posterior, symmetric: Array) -> tuple[Array, Array]:
    """Return starts that skew each slop that is above zero, and the mask of what is then free."""
    likelihood, parameters = posterior.likelihood, posterior.likelihood.parameters
    free, slop, asymmetry = posterior.free, parameters["slop"], parameters["asymmetry"]
    free[slop] = free[asymmetry] = present = free[slop] & (symmetric[slop] > 0)
    tilts = _FIRST_ASYMMETRY * np.eye(len(present))[present]
    if isinstance(likelihood.relation, Plane):
        skew = np.mean(likelihood.pulls(symmetric[None])[0, likelihood.points.is_detection] ** 3)
        normal = [np.mean(part) for part in likelihood.at_measured(symmetric[None]).normal]
        tilts = np.copysign(tilts, skew * np.array(normal))
    else:
        tilts = np.concatenate([tilts, -tilts])
    starts = np.tile(symmetric, (max(len(tilts), 1), 1))
    starts[: len(tilts), asymmetry] = tilts
    return starts, free
