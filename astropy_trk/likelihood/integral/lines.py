"""The lines along which each row is integrated, and where on them to look.

One latent input needs one line. With more, the lines cross the surface, which is where the
integrand changes fast, and a Gauss-Hermite rule spaces them in the other directions.
"""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._typing import Array
from ..base import LOG_2PI
from ..matrices import invert
from .kernel import Kernel
from .population import Axes, Density
from .quadrature import EVEN_NODES, Windows

__all__ = ["MOST_LATENT", "Lines", "lay_lines", "line_count", "sharp_features"]

# Gauss-Hermite nodes in each direction across the lines, by the number of latent inputs.
_ACROSS = {1: 1, 2: 9, 3: 5, 4: 4, 5: 3, 6: 3}
MOST_LATENT = max(_ACROSS)
# A window's half width, and the population's, in standard deviations.
_WINDOW, _SUPPORT = 7.0, 8.0
# A peak of the population could hide between a window's nodes if it had this share of its width.
_HIDDEN = 0.2
_GAUSS_NEWTON_STEPS = 5
# The nodes on which a curve is scanned for features.
_SCAN = 1024
# A feature counts if it is this high, in standard deviations of the output, and is this narrow
# beside the spacing of a window's nodes.
_NOTICEABLE, _SHARP = 1e-5, 0.6


class Lines(NamedTuple):
    """L lines, on which the true inputs are the measured ones plus offset + s * direction."""

    # The index of the (vector, row) pair that each belongs to.
    owner: Array
    # (latent, L). With one latent input they are zero and one, and so None.
    offset: Array | None
    direction: Array | None
    weight: Array | float
    windows: Windows


def line_count(n_latent: int) -> int:
    return _ACROSS.get(n_latent, 1) ** (n_latent - 1)


def lay_lines(
    kernel: Kernel,
    axes: Axes,
    density: Density,
    vectors: Array,
    surface: Callable[[Array], tuple[Array, Array]] | None,
    is_plane: bool,
) -> Lines:
    """Lay lines for M pairs of a vector and a row, whose ``kernel`` has an entry each.

    ``surface`` maps (latent, M) offsets to the height and its slopes there, if the output counts.
    """
    points, latent, size = kernel.points, axes.latent, len(axes.latent)
    regressors = np.array([np.ones(len(points)), *axes.standard(points.coords, axes.exact)])
    gap = (density.mean[vectors].transpose(1, 2, 0) * regressors).sum(axis=1) - points.coords[
        latent
    ]
    gap = gap if points.centres is None else gap + points.centres[latent]
    covariance, errors = density.covariance[vectors].transpose(1, 2, 0), kernel.matrix()
    prior = invert(covariance)[0]
    if kernel.limited is not None:
        # A limit says next to nothing about where the point is.
        place = kernel.axes.index(kernel.limited)
        errors[place, place] += 1e6 * (
            covariance[place, place] if place < size else errors[place, place] + 1
        )
    # Where the inputs and the population alone put the point.
    wide = prior + invert(errors[:size, :size])[0]
    pull = (prior * gap).sum(axis=1)
    spread = invert(wide)[0]
    centre = start = (spread * pull).sum(axis=1)
    precision, slopes = wide, np.ones_like(gap)
    is_tight = is_plane and kernel.limited is None and kernel.scatter.nu is None
    if surface is not None and (is_tight or size > 1):
        steps = 1 if is_tight else _GAUSS_NEWTON_STEPS
        centre, precision, slopes = _peak(kernel, surface, errors, prior, pull, start, steps)
    reach = np.abs(gap).sum(axis=0) + _SUPPORT * np.sqrt(np.trace(covariance))
    if size == 1:
        width = precision[0, 0] ** -0.5
        finest = np.where(
            density.narrowest[vectors] < _HIDDEN * width, density.narrowest[vectors], np.inf
        )
        return Lines(
            np.arange(len(width)),
            None,
            None,
            1.0,
            Windows(centre[0], _WINDOW * width, reach, finest, is_tight),
        )

    if kernel.limited in latent:
        slopes = np.eye(size)[latent.index(kernel.limited)][:, None] + 0 * gap
    basis = _basis(precision, slopes)
    across, weights = _across(size - 1, kernel.scatter.nu)
    direction, count = basis[:, 0], across.shape[1]
    offset = centre[:, None] + (basis[:, 1:, None] * across).sum(axis=1)
    middle, width = np.zeros(offset.shape[1:]), np.ones(len(reach))
    if not is_tight:
        stiffness = (wide * direction).sum(axis=1)
        width = (stiffness * direction).sum(axis=0) ** -0.5
        middle = ((start[:, None] - offset) * stiffness[:, None]).sum(axis=0) * width**2
    reach = reach / np.linalg.norm(direction, axis=0)
    volume = np.abs(np.linalg.det(basis.transpose(2, 0, 1)))
    half_width, reach_each, finest = np.tile([_WINDOW * width, reach, np.inf + reach], count)
    windows = Windows(middle.ravel(), half_width, reach_each, finest, is_tight)
    owner = np.tile(np.arange(len(reach)), count)
    return Lines(
        owner,
        offset.reshape(size, -1),
        np.tile(direction, count),
        (weights * volume).ravel(),
        windows,
    )


def _peak(
    kernel: Kernel,
    surface: Callable,
    errors: Array,
    prior: Array,
    pull: Array,
    at: Array,
    steps: int,
) -> tuple[Array, Array, Array]:
    """Return the integrand's peak, with its precision and the slopes there, by Gauss-Newton."""
    size, inverse, nu = len(at), invert(errors)[0], kernel.scatter.nu
    design = np.zeros((size + 1, *at.shape))
    design[:size] = np.eye(size)[:, :, None]
    measured, weight = np.zeros((size + 1, at.shape[1])), 1.0
    for _ in range(steps):
        height, slopes = surface(at)
        defined = np.isfinite(height + slopes.sum(axis=0))
        design[size] = np.where(defined, slopes, 0.0)
        measured[size] = np.where(
            defined, kernel.points.coords[-1] - height + (slopes * at).sum(axis=0), 0.0
        )
        weighted = np.einsum("abm,bim->aim", inverse * weight, design)
        precision = prior + np.einsum("aim,ajm->ijm", design, weighted)
        at = (invert(precision)[0] * (pull + weighted[size] * measured[size])).sum(axis=1)
        if nu is not None:
            offsets = measured - (design * at).sum(axis=1)
            weight = (nu + 1) / (nu + (offsets * (inverse * offsets).sum(axis=1)).sum(axis=0))
    return at, precision, design[size]


def _basis(precision: Array, slopes: Array) -> Array:
    """Return (latent, latent, M) directions of unit variance, all but the first of them level."""
    whiten = np.linalg.inv(np.linalg.cholesky(precision.transpose(2, 0, 1)))
    steepest = (whiten @ slopes.T[:, :, None])[:, :, 0]
    steepest[~steepest.any(axis=1), 0] = 1.0
    # A Householder reflection turns the first axis to that direction.
    steepest[:, 0] += np.copysign(np.linalg.norm(steepest, axis=1), steepest[:, 0])
    steepest /= np.linalg.norm(steepest, axis=1, keepdims=True)
    reflection = np.eye(len(slopes)) - 2 * steepest[:, :, None] * steepest[:, None]
    return (whiten.swapaxes(1, 2) @ reflection).transpose(1, 2, 0)


@cache
def _hermite(size: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(_ACROSS[size + 1])
    index = np.array(list(product(range(len(nodes)), repeat=size))).T
    return nodes[index, None], weights[index, None]


def _across(size: int, nu: Any) -> tuple[Array, Array]:
    """Return (size, lines, 1 or M) positions across the lines, and their weights."""
    nodes, weights = _hermite(size)
    if nu is None:
        return nodes, (weights * np.exp(nodes**2 / 2)).prod(axis=0)
    # The same quantiles, of the Student's t that the tails leave along the surface.
    distinct, place = np.unique(np.round(nu + 1, 6), return_inverse=True)
    nodes = special.stdtrit(distinct, special.ndtr(nodes))
    log_density = -(distinct + 1) / 2 * np.log1p(nodes**2 / distinct) - special.betaln(
        0.5, distinct / 2
    )
    weights = weights * np.sqrt(distinct) * np.exp(-log_density - LOG_2PI / 2)
    return nodes[..., place], weights.prod(axis=0)[:, place]


def sharp_features(
    curve: Callable[[Array], Array], low: Array, high: Array, vectors: Array, noise: float
) -> tuple[Array, Array]:
    """Return the width of the sharpest feature that each window's first nodes could miss, and the
    (2, L) ends of the stretch that holds all such features.

    ``curve`` maps a grid to each vector's heights, and ``noise`` is the output's least error.
    A feature's width is that over which its curvature changes. A kink's is the scan's spacing.
    """
    grid, step = np.linspace(low.min(), high.max(), _SCAN, retstep=True)
    second = np.diff(curve(grid), 2)
    third = np.diff(second)
    fourth, third = np.abs(np.diff(third)), np.abs(third[:, 1:] + third[:, :-1]) / 2
    second = np.abs(second[:, 1:-1])
    cells = np.maximum(np.sqrt(second / fourth), third / fourth)
    widths = np.where(fourth * (1 + cells**4) > _NOTICEABLE * noise, cells * step, np.inf)
    if (undefined := ~np.isfinite(fourth)).any():
        widths[undefined] = np.inf
        widths[:, 1:][undefined[:, 1:] != undefined[:, :-1]] = step
    limit = np.maximum(_SHARP * (high - low) / EVEN_NODES, 2 * step)
    if not widths.min() < limit.max():
        return np.full(len(low), np.inf), np.array([low, high])
    # The ends of a domain lie up to five cells from where they are first felt.
    ends = (np.array([low - 7 * step, high + 5 * step]) - grid[0]) // step
    ends = np.clip(ends, 0, widths.shape[1] - 1).astype(int) + vectors * widths.shape[1]
    order = np.argsort(-ends[0], kind="stable")
    finest = np.empty(len(low))
    finest[order] = np.minimum.reduceat(widths.ravel(), ends[:, order].T.ravel())[::2]
    sharp = np.flatnonzero(widths < limit.max())
    outermost = np.searchsorted(sharp, ends[0]), np.searchsorted(sharp, ends[1], "right") - 1
    first, last = grid[sharp.take(outermost, mode="clip") % widths.shape[1]]
    span = np.clip([first - 5 * step, last + 7 * step], low, high)
    is_sharp = finest < limit
    return np.where(is_sharp, np.maximum(finest, step), np.inf), np.where(
        is_sharp, span, [low, high]
    )
