"""Other starts for a first fit that has collapsed, or that began from a model's defaults."""

from collections.abc import Callable

import numpy as np

from .._typing import Array
from .function import ModelFunction
from .least_squares import Residuals

__all__ = ["best_restart", "has_collapsed", "is_poor", "search_starts"]

# The least singular value of the normalised Jacobian, below which components have merged or died.
_SINGULAR = 1e-6
# A parameter that has grown or shrunk by this factor has run away.
_RUNAWAY = 1e3
# A curve that keeps less than this share of its start's amplitude has given up on the signal.
_GIVEN_UP = 0.25
# A fit is poor if it leaves this share of the data's variance, or runs of residuals this unlikely.
_UNEXPLAINED, _RUNS = 0.1, 3.0
# Model evaluations, in points, that scoring the random starts may take, and the most starts.
_WORK, _MOST_STARTS = 2e6, 4000
# The starts of each kind that are refined, and their iterations.
_REFINED, _ITERATIONS = 6, 60
# The fall in chi-squared that another start must bring.
_FAR_BETTER = 16.0
# A long, curved valley gets this many times the usual iterations.
_PERSISTENCE = 10
_RESCALINGS = np.array([1.0, 0.3, 3.0, 0.1, 10.0, 0.01, 100.0, 1e-3, 1e3])


def has_collapsed(misfit: Residuals, guess: Array, rough: Array, target: Array) -> bool:
    """Whether a fit's parameters have merged or run away, or it has let the signal go.

    ``target`` holds the weighted data, less their mean.
    """
    jacobian, residuals = misfit.jacobian(rough), misfit(rough)
    norms = np.sqrt(np.einsum("ij,ij->j", jacobian, jacobian))
    if not (misfit.converged and norms.all()):
        return True
    values = np.linalg.eigvalsh(jacobian.T @ jacobian / norms / norms[:, None])
    growth = np.abs(rough / np.where(guess == 0, np.nan, guess))
    if values[0] < _SINGULAR**2 or (np.abs(np.log(growth)) > np.log(_RUNAWAY)).any():
        return True
    if residuals @ residuals < 0.5 * target @ target:
        return False
    return bool(np.std(residuals + target) < _GIVEN_UP * np.std(misfit(guess) + target))


def is_poor(residuals: Array, target: Array, x: Array) -> bool:
    """Whether a fit leaves much of the data unexplained, or residuals that run with x."""
    ordered, total = residuals[np.argsort(x)], residuals @ residuals
    runs = ordered[1:] @ ordered[:-1] * np.sqrt(len(x))
    return bool(total > _UNEXPLAINED * target @ target or runs > _RUNS * total)


def search_starts(
    misfit: Residuals, guess: Array, inputs: Array, output: Array, function: ModelFunction
) -> list[Array]:
    """Return minima reached from the guess rescaled, with signs flipped, and drawn from the data.

    In each start the linear parameters are solved for. Those nearest the guess come first.
    """
    random, size = np.random.default_rng(0), len(guess)
    count = int(
        np.clip(
            _WORK / (len(output) * size) / (1 if function.is_batched else 10), 100, _MOST_STARTS
        )
    )
    pools = np.clip(_pools(guess, inputs, output, count, random), misfit.lower, misfit.upper)
    linear = _linear_parameters(misfit.function, np.concatenate([guess[None], pools[:30]]))

    # So large that a faint term is not lost beside the data, and a power of two, so exact.
    step = 1.0 if function.is_logarithmic else 2.0**100

    def best(trials: Array, number: int) -> Array:
        trials, scores = _solve_linear(
            misfit, np.clip(trials, misfit.lower, misfit.upper), linear, step
        )
        return trials[np.argsort(scores, kind="stable")[: min(number, np.isfinite(scores).sum())]]

    flips = np.concatenate([np.ones((1, size)), 1 - 2 * np.eye(size)[~linear], -np.ones((1, size))])
    near = (_RESCALINGS[:, None, None] * flips * guess).reshape(-1, size)
    starts = [*best(guess[None], 1), *best(near, _REFINED), *(far := best(pools, _REFINED))]
    # A narrow feature, or a period, needs one parameter closer than chance brings several at once.
    for start in far[:2]:
        for place in np.flatnonzero(~linear):
            trials = np.where(np.arange(size) == place, pools[: count // 4], start)
            start = best(np.concatenate([start[None], trials]), 1)[0]
        starts.append(start)
    return [misfit.minimum(start, _ITERATIONS) for start in starts]


def best_restart(
    misfit: Residuals, rough: Array, others: list[Array], maxiter: int
) -> tuple[Array, bool]:
    """Return the first fit, or another if that is far better, and whether it is another."""
    if not misfit.converged:
        rough = misfit.minimum(rough, _PERSISTENCE * maxiter)
    residuals = misfit.function(np.array([rough, *others]))
    squares = np.nan_to_num(np.einsum("ij,ij->i", residuals, residuals), nan=np.inf)
    variance = squares.min() / (residuals.shape[1] - len(rough))
    if not squares[0] > squares.min() + _FAR_BETTER * variance:
        return rough, False
    # Of those that are as good as the best, the first is nearest to the user's start.
    best = others[int(np.argmax(squares[1:] <= squares.min() + variance))]
    return misfit.minimum(best, _PERSISTENCE * maxiter), True


def _pools(
    guess: Array, inputs: Array, output: Array, count: int, random: np.random.Generator
) -> Array:
    """Return vectors in which each parameter might be a position, a length, a rate or an index."""
    shape = (count, len(guess))
    axis = random.integers(len(inputs), size=shape)
    excess = np.abs(output - np.median(output)) + 1e-300
    span, signs = np.ptp(inputs, axis=1)[axis], random.choice([-1.0, 1.0, 1.0], shape)
    kinds = [
        inputs[axis, random.choice(len(output), shape, p=excess / excess.sum())],
        signs * span * 10 ** random.uniform(-2.3, 0.7, shape),
        signs * random.uniform(0, 1, shape) ** 2 * len(output) / span,
        signs * random.uniform(0, 3, shape),
        guess * 10 ** random.normal(0, 1, shape),
        guess + np.zeros(shape),
    ]
    return np.choose(random.integers(len(kinds), size=shape), kinds)


def _linear_parameters(function: Callable[[Array], Array], trials: Array) -> Array:
    """Return a mask of parameters in which the model is linear, all at once."""
    size = trials.shape[1]
    linear = np.zeros(size, bool)
    for place in range(size):
        moved = linear | (np.arange(size) == place)
        batch = trials * np.where(moved, np.array([0.0, 1.0, 2.0])[:, None, None], 1.0)
        none, once, twice = function(batch.reshape(-1, size)).reshape(3, len(trials), -1)
        change, bend = np.abs(twice - none).max(axis=1), np.abs(twice - 2 * once + none).max(axis=1)
        felt = np.isfinite(change + bend) & (change > 1e-6 * np.abs(once).max(axis=1))
        linear[place] = felt.any() and (bend[felt] < 1e-7 * change[felt]).all()
    return linear


def _solve_linear(
    misfit: Residuals, trials: Array, linear: Array, step: float
) -> tuple[Array, Array]:
    """Return the trials with their best linear parameters, and their sums of squares."""
    if linear.any():
        size = linear.sum()
        batch = np.tile(trials * ~linear, (size + 1, 1, 1))
        batch[1:, :, linear] = step * np.eye(size)[:, None]
        values = misfit.function(batch.reshape(-1, len(linear))).reshape(size + 1, len(trials), -1)
        values[:, ~np.isfinite(values.sum(axis=(0, 2)))] = 0.0
        basis = (values[1:] - values[0]).swapaxes(0, 1)
        norms = np.abs(basis).max(axis=2, keepdims=True) + 1e-300
        basis = basis / norms
        gram = basis @ basis.swapaxes(1, 2) + 1e-12 * np.eye(size)
        trials = trials.copy()
        trials[:, linear] = -(np.linalg.solve(gram, basis @ values[0, :, :, None]) * step / norms)[
            ..., 0
        ]
        trials = np.clip(np.nan_to_num(trials), misfit.lower, misfit.upper)
    residuals = misfit.function(trials)
    return trials, np.nan_to_num(
        np.einsum("ij,ij->i", residuals, residuals), nan=np.inf, posinf=np.inf
    )
