"""One or two split normals convolved with a Gaussian, exactly, and the derivatives of that.

Each choice of the split normals' halves gives a Gaussian, times the probability that the parts lie
in those halves. All are taken relative to the Gaussian of the halves on z's own side, so that
nothing underflows. ``blur`` is the Gaussian's variance.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from .._differences import Derivatives
from .._typing import Array

__all__ = [
    "LEAST_BLUR",
    "NARROWEST",
    "convolved_derivatives",
    "convolved_penalty",
    "mills",
    "tail_rule",
]

# Floors on a standardised width and variance, so that a bar of zero needs no case of its own.
NARROWEST, LEAST_BLUR = 1e-12, 1e-13
# A fall in -2 ln(density) beyond which nothing is left to count.
_NEGLIGIBLE = 40.0
# The Mills ratio is tabulated in this many equal pieces of 1 / (z + _BEND).
_PIECES, _BEND = 2048, 3.0
# The rows whose corner terms are found at once, so that the temporaries stay in the cache.
_CORNER_ROWS = 2000
_TAIL_RULE = np.polynomial.legendre.leggauss(14)
# Half of a rule, for an even integrand.
_OWEN_RULE = np.array(np.polynomial.legendre.leggauss(14))[:, 7:]
# The step in a unit Gaussian's upper and lower half, at the mode.
_STEPS = np.array([[1.0], [-1.0]]) / np.sqrt(2 * np.pi)


def mills(z: Array) -> Array:
    """Return the Gaussian probability beyond z >= 0, over exp(-z**2 / 2), to a few 1e-15."""
    # Interpolation is several times faster than scipy's error functions.
    scaled = _PIECES * _BEND / (z + _BEND)
    whole = np.floor(scaled)
    cubic = _mills_table().take(whole.astype(np.intp), axis=0, mode="clip")
    part = scaled - whole
    ratio = cubic[..., 3] * part
    for power in (2, 1):
        ratio += cubic[..., power]
        ratio *= part
    ratio += cubic[..., 0]
    ratio *= scaled
    return ratio


@cache
def _mills_table() -> Array:
    """Return a cubic for each piece of `mills`, over a variable that it is nearly linear in."""
    nodes = 0.5 + 0.5 * np.polynomial.chebyshev.chebpts1(4)
    scaled = np.arange(_PIECES + 1) + nodes[:, None]
    values = 0.5 * special.erfcx(_BEND * (_PIECES / scaled - 1) * np.sqrt(0.5)) / scaled
    return np.linalg.solve(np.vander(nodes, increasing=True), values).T.copy()


def tail_rule(start: Array) -> tuple[Array, Array]:
    """Return nodes and weights, along a new first axis, for a unit Gaussian's tail."""
    nodes, weights = (part.reshape(-1, *[1] * start.ndim) for part in _TAIL_RULE)
    half = 0.5 * _NEGLIGIBLE / (np.sqrt(start * start + _NEGLIGIBLE) + start)
    return start + half * (1 + nodes), half * weights


def convolved_penalty(z: Array, blur: Array, *widths: Array) -> Array:
    """Return the penalty at z >= 0, given each part's width on z's side and then on the other."""
    if len(widths) == 2:
        near, far = widths
        own, other = _halves(z, blur, near, far)
        density = 2 * (near * own + far * other) / (near + far)
        return z * z / (near * near + blur) - 2 * np.log(density)
    columns = np.array(np.broadcast_arrays(z, blur, *widths))
    shape, columns = columns.shape[1:], columns.reshape(6, -1)
    z, blur, a, b = columns[0], columns[1], columns[2:4], columns[4:]
    # The corners of a symmetric part cancel.
    terms = _quadrants(z, blur, a, b, (a[0] != a[1]) & (b[0] != b[1]))
    density = 4 * np.einsum("in,jn,ijn->n", a, b, terms) / ((a[0] + a[1]) * (b[0] + b[1]))
    return (z * z / (a[0] ** 2 + b[0] ** 2 + blur) - 2 * np.log(density)).reshape(shape)


def convolved_derivatives(z: Array, blur: Array, parts: Sequence[Array]) -> Derivatives:
    """Differentiate the penalty by z, the blur, and each part's upper and lower width.

    Arrays are flat, and each part is (2, N). Gaussians and their halves obey the heat equation,
    so every derivative follows from those by z, for which there is a recurrence.
    """
    size, above = 2 + 2 * len(parts), z >= 0
    first, second = np.empty((size, len(z))), np.zeros((size, size, len(z)))
    square, gaussian, singles, pairs = _series(z, blur, parts, above)
    # For each part, its halves convolved with all else, and all else alone.
    views = [(singles[0], gaussian)]
    if pairs is not None:
        a, b = parts
        views = [
            (np.einsum("kijn,jn->kin", pairs, b), np.einsum("kjn,jn->kn", singles[1], b)),
            (np.einsum("kijn,in->kjn", pairs, a), np.einsum("kin,in->kn", singles[0], a)),
        ]
        widened = _widen(b, pairs[::2], singles[0][1::2, :, None])
        edge = _widen(b, singles[1][1::2], gaussian[2:3])
        second[2:4, 4:] = _widen(a[:, None], widened, edge, _STEPS[:, None])[0]
        second[4:, 2:4] = second[2:4, 4:].swapaxes(0, 1)
    whole = np.einsum("kin,in->kn", views[0][0], parts[0])
    first[0], first[1], second[0, 0] = whole[1], 0.5 * whole[2], whole[2]
    second[0, 1] = second[1, 0] = 0.5 * whole[3]
    second[1, 1] = 0.25 * whole[4]
    for i, width, (halves, rest) in zip((2, 4), parts, views):
        own, width2 = slice(i, i + 2), width * width
        first[own], by_blur = _widen(width, halves[::2], rest[1:4:2, None])
        second[0, own] = second[own, 0] = _widen(width, halves[1::2], rest[2:3])[0]
        second[1, own] = second[own, 1] = 0.5 * by_blur
        bend = width * (3 * halves[2] + width2 * halves[4])
        second[i, i], second[i + 1, i + 1] = bend - _STEPS * (2 * rest[1] + width2 * rest[3])
    # From the density to its penalty.
    factor, density = -2 / whole[0], whole[0]
    first *= factor
    second *= factor
    for row, slope in zip(second, 0.5 * first):
        row += slope * first
    for i, width in zip((2, 4), parts):
        normaliser = 2 / (width[0] + width[1])
        density = density * normaliser
        first[i : i + 2] += normaliser
        second[i : i + 2, i : i + 2] -= 0.5 * normaliser * normaliser
    return Derivatives(square - 2 * np.log(density), first, second)


def _widen(width: Array, halves: Array, rest: Array, steps: Array = _STEPS) -> Array:
    """Differentiate width * half by the width, given every other derivative by z.

    ``rest`` has the orders in between, of what the half is convolved with.
    """
    return halves[:-1] + width * (width * halves[1:] - steps * rest)


def _series(z: Array, blur: Array, parts: Sequence[Array], above: Array) -> tuple[Any, ...]:
    """Return the exponent taken out, and derivatives by z along the first axis of three things.

    They are the Gaussian, its convolution with each half, and with each pair of halves.
    """

    def series(value: Array, variance: Array, source: Any, count: int) -> Array:
        orders, inverse = np.empty((count, *value.shape)), 1 / variance
        orders[0] = value
        for k in range(count - 1):
            rise = source[k] - z * orders[k]
            if k:
                rise -= k * orders[k - 1]
            np.multiply(rise, inverse, out=orders[k + 1])
        return orders

    def flip(halves: Array) -> Array:
        """Turn upper and lower into near and far, or back."""
        return np.where(above, halves, np.flip(halves, tuple(range(halves.ndim - 1))))

    distance, sided, z2 = np.abs(z), [flip(width) for width in parts], z * z
    square = z2 / sum((width[0] ** 2 for width in sided), blur)
    gaussian = series(_fall(z2 / blur - square) / np.sqrt(blur), blur, np.zeros(3), 4)
    singles, pairs = [], None
    for width, (near, far) in zip(parts, sided):
        halves = flip(np.array(_halves(distance, blur, near, far)))
        if len(parts) > 1:
            halves *= _fall(z2 / (near * near + blur) - square)
        source = _STEPS * width * gaussian[:, None]
        singles.append(series(halves, width * width + blur, source, 6 - len(parts)))
    if len(parts) > 1:
        a, b = parts
        source = (_STEPS * a)[:, None] * singles[1][:, None] + _STEPS * b * singles[0][:, :, None]
        terms = flip(_quadrants(distance, blur, sided[0], sided[1], True))
        pairs = series(terms, (a * a)[:, None] + (b * b + blur), source, 5)
    return square, gaussian, singles, pairs


def _fall(square: Array) -> Array:
    # exp is many times slower where it underflows.
    return np.exp(-0.5 * np.minimum(square, 1e3))


def _halves(z: Array, blur: Array, near: Array, far: Array) -> tuple[Array, Array]:
    """Return the blurred half on z's side of the mode, and the one on the far side."""
    own, other, slant = (
        1 / np.sqrt(near * near + blur),
        1 / np.sqrt(far * far + blur),
        z / np.sqrt(blur),
    )
    edge = near * own * slant
    fall = _fall(edge * edge)
    return own * (1 - mills(edge) * fall), other * mills(far * other * slant) * fall


def _quadrants(z: Array, blur: Array, a: Array, b: Array, cornered: Any) -> Array:
    """Return the (2, 2, N) blurred pairs of halves, given (2, N) widths with the near one first."""
    if len(z) > _CORNER_ROWS:
        columns = z, blur, a, b, np.broadcast_to(cornered, z.shape)
        pieces = (np.array_split(c, -(-len(z) // _CORNER_ROWS), axis=-1) for c in columns)
        return np.concatenate([_quadrants(*piece) for piece in zip(*pieces)], axis=-1)
    # The axes are the part, its half, and the other part's half.
    one = np.array([a, b])
    other, squares = one[::-1], one * one
    rest = squares[::-1] + blur
    inverse, slant = 1 / np.sqrt(squares[:, :, None] + rest[:, None]), z / np.sqrt(rest)
    height = one[:, :, None] * inverse * slant[:, None]
    # One part on the far side of its mode.
    beyond = mills(height[:, :, 0])
    spill, terms = beyond * _fall(height[:, :1, 0] ** 2), np.zeros((2, 2, len(z)))
    terms[0, 0], terms[1, 0], terms[0, 1] = 1 - spill[0, 0] - spill[1, 0], spill[0, 1], spill[1, 1]
    # Both on the far side, which only the Gaussian can make up for.
    depth = (z * inverse[0, 0, 0]) ** 2 * (squares[0, 0] + squares[1, 0]) / blur
    if (counts := (depth < 2 * _NEGLIGIBLE) & cornered).any():
        rows = np.flatnonzero(counts)

        def pick(value: Array) -> Array:
            return value if len(rows) == len(z) else value.take(rows, axis=-1)

        reach = pick(other / np.sqrt(blur))[:, None]
        slope, height = reach / pick(one[:, :, None] * inverse), pick(height)
        beyond = np.stack([pick(beyond), mills(height[:, :, 1])], axis=2)
        wedges = _wedge(height, slope, beyond, mills(reach * pick(slant)[:, None]))
        corners = (wedges[0] + wedges[1].swapaxes(0, 1)) * _fall(pick(depth))
        corners[0, 1] *= -1
        corners[1, 0] *= -1
        terms[..., slice(None) if len(rows) == len(z) else rows] += corners
    return terms * inverse[0]


def _wedge(height: Array, slope: Array, beyond_height: Array, beyond_start: Array) -> Array:
    """Return T(h, inf) - T(h, slope) of Owen (1956), over the Gaussian at the wedge's tip.

    That is the integral of h exp(-u**2 / 2) / (h**2 + u**2) / 2 pi, from u = h * slope upwards.
    The last two arguments are `mills` of h and of that start.
    """
    start, steep = height * slope, slope > 1
    # Swapping h and the start gives the rest of a quadrant, so take the one with the gentle slope.
    low, gentle = np.minimum(height, start), np.minimum(slope, 1 / slope)
    square, bend = np.minimum(low, 3.0) ** 2, gentle * gentle
    owen, top, bottom = np.zeros(low.shape), np.empty(low.shape), np.empty(low.shape)
    for node, weight in _OWEN_RULE.T:
        np.exp(np.multiply(square, 0.5 - 0.5 * node**2, out=top), out=top)
        np.multiply(bend, node**2 / weight, out=bottom)
        bottom += 1 / weight
        top /= bottom
        owen += top
    beyond = np.where(steep, beyond_start, beyond_height)
    wedge = 0.5 * beyond * np.exp(0.5 * square) - owen * gentle * (0.5 / np.pi)
    if (far := low > 3).any():
        # There the difference cancels, but the integrand is smooth.
        h, nodes, weights = np.maximum(height[far], start[far]), *tail_rule(low[far])
        nodes *= nodes
        weights *= np.exp(0.5 * (low[far] ** 2 - nodes)) / (h * h + nodes)
        wedge[far] = weights.sum(axis=0) * h / (2 * np.pi)
    return np.where(steep, beyond_height * beyond_start - wedge, wedge)
