"""A first fit on logarithmic axes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._typing import Array
from ..data.columns import name_rows
from ..modeling.build import RelationBuilder
from ..modeling.form import is_flat, linear_terms
from ..modeling.logarithms import LogFunction
from ..modeling.start import Start

__all__ = ["log_start"]


def log_start(builder: RelationBuilder, first_fit: Callable[[RelationBuilder], Start]) -> Start:
    """Return the start of a builder that has logarithmic data, but a linear model and values."""
    assert builder.guess is not None
    function = LogFunction(builder.function, builder.data)
    # Each group has its own value of some parameters.
    count = len(builder.data.groups.names) if builder.data.groups else 1
    sizes = 1 if builder.separate is None else np.where(builder.separate, count, 1)
    first = builder.guess[np.cumsum(sizes + 0 * function.free) - sizes]
    guess = function.inside(first)
    if linear_terms(function, builder.data.values[:-1]) is None:
        guess = _better_guess(builder, function, first)
    lower, upper = function.inside(builder.lower), function.inside(builder.upper)
    start = first_fit(
        replace(builder, function=function, lower=lower, upper=upper, guess=guess.repeat(sizes))
    )
    own = start.relation.reparametrisation.in_logarithms(function.is_log)
    return replace(start, relation=replace(start.relation, reparametrisation=own))


def _better_guess(builder: RelationBuilder, function: LogFunction, given: Array) -> Array:
    """Return the user's values, or a fit on linear axes if those are undefined or mere defaults."""
    data, guesses = builder.data, [function.inside(given)]
    assert data.linear is not None

    def misfit(guess: Array) -> Array:
        return (
            function(function.complete(guess[None])[:, :, None], list(data.values[:-1]))[0]
            - data.values[-1]
        )

    if not function.is_pointwise():
        return guesses[0]
    # A line, as an exponential is, needs no help to be found from wherever it is defined.
    is_lost = function.is_at_defaults and not is_flat(function, data.values[:-1])
    if is_lost or not np.isfinite(misfit(guesses[0])).all():
        bars = np.zeros(data.values.shape)
        bars[-1] = data.linear.values[-1] if len(bars) - 1 in data.log_axes else 1.0
        plain = replace(data.linear, minus=bars, plus=bars, correlations={}, groups=None)
        lower, upper, constrained = builder.lower, builder.upper, builder.constrained
        with suppress(ValueError):
            start = RelationBuilder(
                function.linear,
                plain,
                lower,
                upper,
                constrained,
                False,
                False,
                builder.maxiter,
                guess=given,
            ).build()
            guesses.append(function.inside(start.reparametrisation.to_model(start.coordinates[0])))
    # A curve of the right shape may lie many decades off, and is worth more than its level.
    scores = [np.nan_to_num(misfit(guess).var(), nan=np.inf) for guess in guesses]
    best = guesses[int(np.argmin(scores))]
    if not (defined := np.isfinite(misfit(best))).any() or not (
        defined.all() or builder.uncertain_inputs
    ):
        raise ValueError(
            f"log needs a model that is positive at the data, but at its starting values it is not "
            f"in {name_rows(data.rows[~defined])}. Start it nearer the data."
        )
    return best
