"""The result of a grid fit."""

from collections.abc import Mapping
from functools import cached_property, reduce
from typing import Any

import numpy as np
from astropy.table import QTable
from scipy import special
from scipy.interpolate import CubicSpline

from .._quiet import quietly
from .._typing import Array
from ..data.columns import difference_unit, with_unit
from ..fitting.grid_fit import GridFit
from ..grid.grid import Grid, quadrature_weights, respaced
from ..storage.values import pack, unpack
from .estimates import MOST_GROUPS, rounded
from .origins import stored
from .posterior import PosteriorResult
from .predicted import probability
from .result import DISTRIBUTION_SIZE
from .tables import column, make_table

__all__ = ["GridResult", "GridView"]

_FINE_NODES = 20_001


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _share_inside(room: Array) -> Array:
    """Return how much of each cell has positive ``room``.

    Counting whole cells would make the sum jump about as the boundary crosses them.
    """
    rise = reduce(np.maximum, (np.abs(np.gradient(room, axis=i)) for i in range(room.ndim)))
    # Two widths of ramp cancel the blur that either would cause alone.
    narrow, wide = (np.clip(0.5 + room / (width * rise), 0, 1) for width in (1, 2))
    return np.where(np.isfinite(rise) & (rise > 0), (4 * narrow - wide) / 3, room > 0)


class GridView:
    """One grid: its `axes`, `chi2_grid` and `posterior`."""

    def __init__(self, grid: Grid, units: dict[str, Any], factor: float, offset: float) -> None:
        self._grid, self._units, self._factor, self._offset = grid, units, factor, offset

    @property
    def axes(self) -> dict[str, Any]:
        """Each axis's values, with its unit, in the order of the arrays' dimensions."""
        return {
            n: with_unit(a.copy(), unit)
            for (n, unit), a in zip(self._units.items(), self._grid.axes)
        }

    @cached_property
    def chi2_grid(self) -> Array:
        """Chi-squared in each cell. With a slop axis it is -2 ln L, which adds the sum of ln V."""
        if (self._factor, self._offset) == (1, 0):
            return _read_only(self._grid.chi2)
        chi2 = self._grid.chi2 * self._factor
        chi2 += self._offset
        return _read_only(chi2)

    @property
    def posterior(self) -> Array:
        """The posterior density in each cell, per unit of each axis. It integrates to 1."""
        density = self._grid.density()
        density /= self._grid.integrate(density)
        return density


class GridResult(PosteriorResult):
    """What `~astropy_trk.Chi2GridFitter` found: a `~astropy_trk.FitResult`, and the surface.

    `axes`, `chi2_grid` and `posterior` are the requested grid. Marginals, intervals, enclosed
    probabilities and the evidence come from `zoom`. Standard deviations are the Hessian's.
    """

    _kind = "grid"

    @property
    def axes(self) -> dict[str, Any]:
        """Each axis's values, with its unit, in the order of the arrays' dimensions."""
        return self._requested.axes

    @property
    def chi2_grid(self) -> Array:
        """Chi-squared in each cell. With a slop axis it is -2 ln L, which adds the sum of ln V."""
        return self._requested.chi2_grid

    @property
    def posterior(self) -> Array:
        """The posterior density in each cell, per unit of each axis. It integrates to 1."""
        return self._requested.posterior

    @property
    def is_refined(self) -> bool:
        """Whether `zoom` is a finer grid than the requested one."""
        return self._grids.refined is not self._grids.requested

    @cached_property
    def zoom(self) -> GridView:
        """The refined grid, with its own ``axes``, ``chi2_grid`` and ``posterior``.

        With ``refine=False`` it is the requested one.
        """
        return self._view(self._grids.refined) if self.is_refined else self._requested

    def marginal(self, *names: str) -> QTable:
        """Return the posterior of the named parameters, integrated over the other axes.

        The table has a column a name, and ``density``. With several names the last varies fastest.
        """
        if not names or len(set(names)) < len(names):
            raise ValueError(f"Name one or more different axes, from {self._marginal_names}.")
        grid, index = self._grids.refined, [self._place(name) for name in names]
        density = grid.integrate(grid.density(), index).transpose(np.argsort(np.argsort(index)))
        mesh = np.meshgrid(*(grid.axes[i] for i in index), indexing="ij")
        columns = {name: self._in_unit(name, values.ravel()) for name, values in zip(names, mesh)}
        unit = None
        for name in names:
            if (own := difference_unit(self._units[name])) is not None:
                unit = own**-1 if unit is None else unit / own
        return make_table(
            {**columns, "density": column(density.ravel() / grid.mass, unit)}, self.statistic
        )

    def delta_chi2(self, sigma: float = 1, n_parameters: int | None = None) -> float:
        """Return the rise in chi-squared that bounds a ``sigma`` region of a Gaussian posterior.

        ``n_parameters`` is how many are considered jointly, by default all the grid's axes.
        """
        count = len(self._marginal_names) if n_parameters is None else n_parameters
        if count < 1:
            raise ValueError(f"n_parameters must be at least 1, not {count}.")
        return float(special.chdtri(count, 1 - probability(sigma)))

    @quietly
    def enclosed(self, delta_chi2: float) -> float:
        """Return the posterior probability where chi-squared is within this of its minimum."""
        grid = self._finest
        least, density = grid.chi2.min(), grid.density()
        if grid is self._grids.requested:
            density *= grid.chi2 < least + delta_chi2
        else:
            least = min(least, self._least_chi2)
            density *= _share_inside(least + delta_chi2 - grid.chi2)
        return float(grid.integrate(density) / grid.mass)

    @stored
    def log_evidence(self) -> float | None:
        """The natural log of the marginal likelihood, a density in the unit of the output.

        It is None unless every free parameter has an axis and a proper prior that the user stated:
        a range, bounds or a distribution. A joint prior's normalisation is unknown, so gives None.
        """
        fit, solution, problem = self._grids, self.fit.solution, self.fit.solution.problem
        if (
            fit.cells is None
            or fit.cells.profiled.any()
            or problem.priors.joint
            or problem.assumed_variance is not None
        ):
            return None
        total = np.log(fit.refined.mass) - fit.refined.least / 2
        for axis in fit.refined.axes if fit.refined is not fit.requested else ():
            # The trapezoid rule overshoots by this constant factor on a logarithmic axis.
            growth = np.log((axis[2] - axis[1]) / (axis[1] - axis[0]))
            total -= np.log(np.sinh(growth) / growth) if growth else 0.0
        for name, stated, allowed in zip(fit.names, fit.stated, fit.allowed):
            prior = problem.priors.single.get(name)
            ends = prior.cdf(allowed) if prior else np.clip(stated, *allowed)
            if name in fit.cells.in_logs:
                ends = fit.cells.in_logs[name] * np.log(ends)
            total -= np.log(np.ptp(ends))
        total += solution.likelihood.output_normalisation(solution.params)
        return float(total) if np.isfinite(total) else None

    @property
    def _grids(self) -> GridFit:
        return self._parts[0]

    @property
    def _marginal_names(self) -> list[str]:
        return self._grids.names

    @property
    def _units(self) -> dict[str, Any]:
        return {name: self.record.unit(name) for name in self._marginal_names}

    def _place(self, name: str) -> int:
        return self._marginal_names.index(self._checked(name))

    @cached_property
    def _requested(self) -> GridView:
        return self._view(self._grids.requested)

    def _view(self, grid: Grid) -> GridView:
        return GridView(grid, self._units, *self._chi2_scaling)

    @stored
    def _chi2_scaling(self) -> tuple[float, float]:
        """The factor and the offset that take a grid's own values to the data's units."""
        problem = self.fit.solution.problem
        unit = problem.start.scaling.unit[-1]
        factor = 1.0 if problem.assumed_variance is None else problem.assumed_variance * unit**2
        count = 0 if self.statistic == "chi2" else problem.points.detections.count
        return factor, 2 * count * np.log(unit)

    @stored
    def _least_chi2(self) -> float:
        return float(self.fit.solution.likelihood.deviance(self.fit.solution.minimum.params)[0])

    @cached_property
    def _finest(self) -> Grid:
        """A sharp boundary needs far more cells than a smooth integral does."""
        fit, grid = self._grids, self._grids.refined
        if fit.cells is None:
            return grid
        factor = (fit.cells.max_cells / grid.chi2.size) ** (1 / len(grid.axes))
        if grid is fit.requested or factor < 1.5:
            return grid
        counts = [min(int(len(axis) * factor), 100_000) for axis in grid.axes]
        return fit.cells.fill([respaced(a, a[0], a[-1], n) for a, n in zip(grid.axes, counts)])

    def _density(self, name: str) -> tuple[Array, Array, Array]:
        """Return a marginal's values, densities and masses, interpolated on a refined grid."""
        grid, index = self._grids.refined, self._place(name)
        order = np.argsort(grid.axes[index])
        values, density = grid.axes[index][order], grid.marginals[index][order]
        if grid is not self._grids.requested:
            spline = CubicSpline(values, density)
            values = respaced(values, values[0], values[-1], _FINE_NODES)
            density = np.maximum(spline(values), 0.0)
        masses = density * quadrature_weights(values)
        return values, density, masses / masses.sum()

    @quietly
    def _interval(self, name: str, mass: float) -> tuple[float, float]:
        values, density, masses = self._density(name)
        order = np.argsort(-density, kind="stable")
        inside = values[order[: np.searchsorted(masses[order].cumsum(), mass) + 1]]
        return float(inside.min()), float(inside.max())

    @quietly
    def _mode(self, name: str) -> float:
        values, density, _ = self._density(name)
        return float(values[density.argmax()])

    @quietly
    def _quantile(self, name: str, level: float) -> float:
        values, _, masses = self._density(name)
        return float(np.interp(level, masses.cumsum() - masses / 2, values))

    def _draws(self, name: str) -> Array:
        return self._drawn_cells[self._place(name)]

    @cached_property
    def _drawn_cells(self) -> Array:
        """(axes, draws) values, spread over the cells as the posterior is."""
        grid, random = self._grids.refined, np.random.default_rng(0)
        masses = grid.density() * reduce(np.multiply.outer, map(quadrature_weights, grid.axes))
        below = masses.ravel().cumsum()
        levels = (random.permutation(DISTRIBUTION_SIZE) + 0.5) / DISTRIBUTION_SIZE
        cells = np.unravel_index(np.searchsorted(below, levels * below[-1]), masses.shape)
        return np.array([axis[own] for axis, own in zip(grid.axes, cells)])

    def _pack_parts(self) -> dict[str, Any]:
        fit = self._grids
        grids = {"requested": fit.requested} | ({"refined": fit.refined} if self.is_refined else {})
        tree = {
            name: {
                "axes": pack(g.axes),
                "chi2": pack(g.chi2),
                "cost": None if g.cost is g.chi2 else pack(g.cost),
            }
            for name, g in grids.items()
        }
        return {
            "grid": tree
            | {"names": list(fit.names), "stated": pack(fit.stated), "allowed": pack(fit.allowed)}
        }

    @staticmethod
    def _unpack_parts(tree: Mapping[str, Any]) -> tuple:
        own, grids = tree["grid"], []
        for grid in (own[name] for name in ("requested", "refined") if name in own):
            chi2 = unpack(grid["chi2"])
            cost = chi2 if grid["cost"] is None else unpack(grid["cost"])
            grids.append(Grid(unpack(grid["axes"]), chi2, cost))
        ranges = unpack(own["stated"]), unpack(own["allowed"])
        return (GridFit(list(own["names"]), None, grids[0], grids[-1], *ranges),)

    def _summary_columns(self) -> dict[str, Any]:
        return {"log_evidence": column(np.nan if self.log_evidence is None else self.log_evidence)}

    def _report_lines(self) -> list[str]:
        fit = self._grids
        line = f"Grid of {' x '.join(str(len(axis)) for axis in fit.requested.axes)} cells"
        if fit.refined is fit.requested:
            line += ", not refined: the values are those of its best cell."
        else:
            line += f", zoomed to {' x '.join(str(len(axis)) for axis in fit.refined.axes)}."
        if others := [
            name
            for name in self.fit.solution.likelihood.parameters.free_names
            if name not in fit.names
        ]:
            line += f" This is a profile: {', '.join(others)} had no axis, and was optimised in"
            line += " each cell."
        if self.log_evidence is not None:
            line += f" ln(evidence) = {self.log_evidence:.2f}."
        return [line, self._interval_line()]

    def _interval_line(self) -> str:
        parts, groups = [], self.record.data.groups
        is_crowded = groups is not None and len(groups.names) > MOST_GROUPS
        for name in (n for n in self._marginal_names if not (is_crowded and "[" in n)):
            low, high = self._interval(name, probability(1))
            parts.append(
                f"{name} {' to '.join(rounded(end, (high - low) / 2) for end in (low, high))}"
            )
        return f"68% highest-density intervals: {'; '.join(parts)}."
