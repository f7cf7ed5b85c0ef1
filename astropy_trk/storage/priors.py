"""Priors as a tree: scipy's own by name, and any others as values to check the user's against."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from .._typing import Array
from ..fitting.record import FitRecord
from ..modeling.calls import OUT_OF_DOMAIN
from ..parameters.priors import Priors

__all__ = ["is_code", "pack_priors", "unpack_priors"]

# scipy's newer distributions, and their arguments.
_NEWER = {"Normal": ("mu", "sigma"), "Uniform": ("a", "b")}
# Priors are checked this many standard deviations from the fit, each parameter in its own order.
_STEPS = (0.0, 0.7, -1.0, 2.0, -3.0, 6.0, -6.0)


def is_code(tree: Any) -> bool:
    return isinstance(tree, dict)


def pack_priors(priors: Any, record: FitRecord) -> Any:
    if not priors:
        return None
    if isinstance(priors, Mapping) and all(found := [*map(_described, priors.items())]):
        return found
    spreads = np.where(record.stds > 0, record.stds, 0.1 * np.abs(record.values))
    trials = np.array(
        [value + spreads[i] * np.roll(_STEPS, i) for i, value in enumerate(record.values)]
    )
    trials = np.column_stack([record.values, trials])
    return {"trials": trials.copy(), "log_densities": _log_densities(priors, record.names, trials)}


def unpack_priors(tree: Any, given: Any, names: list[str], source: str) -> Any:
    """Return the stored priors, or the ``given`` ones if they agree with what is stored."""
    if is_code(tree):
        if given is not None:
            found, stored = _log_densities(given, names, tree["trials"]), tree["log_densities"]
            if found.keys() != stored.keys() or not all(
                np.allclose(found[key], stored[key], 1e-8, 1e-8, equal_nan=True) for key in stored
            ):
                raise ValueError(f"{source} are not those of this fit: their densities differ.")
        return given
    return tree and {own["parameter"]: _frozen(own) for own in tree}


def _described(item: tuple[str, Any]) -> dict[str, Any] | None:
    name, prior = item
    kind, dist = type(prior).__name__.removeprefix("Standard"), getattr(prior, "dist", None)
    arguments: tuple = ()
    if kind in _NEWER and isinstance(prior, getattr(stats, kind, ())):
        keywords = {key: getattr(prior, key) for key in _NEWER[kind]}
    elif dist is not None and type(dist) is type(getattr(stats, prior.dist.name, None)):
        kind, arguments, keywords = prior.dist.name, prior.args, prior.kwds
    else:
        return None
    return {
        "parameter": str(name),
        "distribution": kind,
        "arguments": [float(np.squeeze(value)) for value in arguments],
        "keywords": {key: float(np.squeeze(value)) for key, value in keywords.items()},
    }


def _frozen(tree: Mapping[str, Any]) -> Any:
    kind = vars(stats).get(name := tree["distribution"])
    if kind is None or not (name in _NEWER or isinstance(kind, stats.rv_continuous)):
        raise ValueError(
            f"The file has the prior {name!r}, which is not a distribution of scipy's."
        )
    return kind(*tree["arguments"], **tree["keywords"])


def _log_densities(priors: Any, names: list[str], trials: Array) -> dict[str, list[float]]:
    if isinstance(priors, Mapping):
        rows = {name.partition("[")[0]: row for name, row in zip(names, trials)}
        rows |= zip(names, trials)
        return {
            str(name): np.append(prior.logpdf(rows.get(name, 0.0)), prior.support()).tolist()
            for name, prior in priors.items()
        }
    joint, found = Priors(priors, {}, [], []), []
    for column in trials.T:
        try:
            found.append(joint.log_joint(dict(zip(names, column))).item())
        except OUT_OF_DOMAIN:
            found.append(np.nan)
    return {"(joint)": found}
