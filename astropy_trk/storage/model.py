"""A model as a tree, where astropy or this package has its code, and as a check where not."""

import io
import operator
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import yaml
from astropy import units as u
from astropy.modeling.core import CompoundModel, Model

from .. import models
from .._typing import Array
from ..data.dataset import Dataset
from ..fitting.record import FitRecord
from ..modeling.astropy_private import set_unit
from ..modeling.calls import close, set_values
from ..modeling.function import ModelFunction, check_model
from ..modeling.structure import OPERATORS, leaves
from .file import to_asdf
from .priors import is_code, pack_priors, unpack_priors
from .values import pack, pack_unit, unpack, unpack_unit

__all__ = ["pack_model", "restore_function"]

_OPERATORS = OPERATORS | {"|": operator.or_, "&": operator.and_}
_DOMAINS = ("domain", "x_domain", "y_domain")
# The rows at which a model is checked, and how closely it must agree there.
_ROWS, _SAME = 200, 1e-8
_WRONG = "model is not the one that was fitted: "
# The kinds of ASDF tag that a model is made of.
_TAGS = {"asdf/core", "asdf/transform", "asdf/unit", "astropy/transform", "astropy/units"}


def pack_model(function: ModelFunction, record: FitRecord, values: Array) -> dict[str, Any]:
    """The model is checked at ``values``, those of one fitted curve, and a little way off."""
    model, data = function.fitted(function.start), record.data
    free = values[function.free]
    moved = free + 0.03 * np.sin(1 + np.arange(len(free))) * (np.abs(free) + (free == 0))
    trials = function.complete(np.array([free, np.clip(moved, function.lower, function.upper)]))
    step = 1 + len(data) // _ROWS if function.is_pointwise() else 1
    tree = {
        "parameters": [
            {
                "name": name,
                "start": start,
                "unit": pack_unit((parameter := getattr(model, name)).unit),
                "fixed": bool(parameter.fixed),
                "tied": bool(parameter.tied),
                "bounds": [None if end is None else float(end) for end in parameter.bounds],
            }
            for name, start in zip(function.names, function.start.tolist())
        ],
        "domains": [
            {key: pack(getattr(leaf, key)) for key in _DOMAINS if hasattr(leaf, key)}
            for leaf in leaves(model)
        ],
        "priors": pack_priors(function.priors, record),
        "equivalencies": _pack_equivalencies(function.equivalencies),
        "check": {
            "values": pack(trials),
            "step": step,
            "heights": _heights(function, data, trials, step),
        },
        "structure": None,
    }
    if not function.tied and not is_code(tree["priors"]):
        # Anything that does not come back as it went is the user's to supply.
        with suppress(Exception):
            whole = tree | {"structure": _structure(model)}
            restore_function(whole, record, None, function.equivalencies)
            return whole
    return tree


def restore_function(
    tree: Mapping[str, Any], record: FitRecord, given: "Model | None", equivalencies: Any
) -> ModelFunction:
    """Return the function that was fitted, from the stored model or the user's own."""
    if given is not None:
        check_model(given)
    model, data = _built(tree["structure"]) if given is None else given.copy(), record.data
    names, n_inputs = [own["name"] for own in tree["parameters"]], len(data.names) - 1
    if list(model.param_names) != names or model.n_inputs != n_inputs:
        raise ValueError(f"{_WRONG}that has {n_inputs} input(s) and the parameters {names}.")
    priors = {n: prior for n in names if (prior := getattr(model, n).prior) is not None}
    priors = unpack_priors(tree["priors"], priors, record.names, "The model's priors") or {}
    for own in tree["parameters"]:
        parameter = getattr(model, name := own["name"])
        if bool(parameter.tied) != own["tied"]:
            raise ValueError(f"{_WRONG}{name} was{'' if own['tied'] else ' not'} tied.")
        set_unit(parameter, unpack_unit(own["unit"]))
        parameter.fixed, parameter.bounds = own["fixed"], tuple(own["bounds"])
        parameter.prior = priors.get(name)
    for leaf, domains in zip(leaves(model), unpack(tree["domains"])):
        for key in domains.keys() & {key for key in _DOMAINS if hasattr(leaf, key)}:
            setattr(leaf, key, domains[key])
    set_values(model, np.array([own["start"] for own in tree["parameters"]]))
    if equivalencies is None:
        equivalencies = _unpack_equivalencies(tree["equivalencies"])
    elif not isinstance(equivalencies, Mapping):
        equivalencies = dict.fromkeys(model.inputs, equivalencies)
    function = ModelFunction(model, data, equivalencies, adopt_domains=False)
    check = unpack(tree["check"])
    trials = function.complete(check["values"][function.free].T)
    if not close(_heights(function, data, trials, check["step"]), check["heights"], _SAME):
        raise ValueError(f"{_WRONG}near the fitted values, it does not give the stored curve.")
    return function


def _heights(function: ModelFunction, data: Dataset, values: Array, step: int) -> Array:
    return pack(function(values[:, :, None], list(data.as_given.values[:-1, ::step])))


def _pack_equivalencies(given: Mapping | None) -> Any:
    """Return astropy's own by their names and arguments, or "code" if there is any other."""
    if not given:
        return None
    with suppress(AttributeError, TypeError, ValueError):
        tree = [
            {"input": key, "name": name, "keywords": pack(keywords)}
            for key, own in given.items()
            if own
            for name, keywords in zip(own.name, own.kwargs)
        ]
        found = _unpack_equivalencies(tree)
        # A list that was added to by hand still has the name of astropy's.
        if all(len(found[key]) == len(own) for key, own in given.items() if own):
            return tree
    return "code"


def _unpack_equivalencies(tree: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for own in tree or ():
        part = _equivalency(own["name"])(**unpack(own["keywords"]))
        found[own["input"]] = found[own["input"]] + part if own["input"] in found else part
    return found


def _equivalency(name: str) -> Any:
    if name not in u.equivalencies.__all__ or not name.islower():
        raise ValueError(f"The file has {name!r}, which is not one of astropy's equivalencies.")
    return getattr(u.equivalencies, name)


def _structure(model: Model) -> dict[str, Any]:
    """Return the operators as a tree. Its leaves are astropy's models, or the names of ours."""
    if type(model) is CompoundModel and model.op in _OPERATORS:
        parts = [_structure(model.left), _structure(model.right)]
        return {"operator": model.op, "parts": parts, "name": model.name}
    if type(model) is getattr(models, type(model).__name__, None):
        return {"astropy_trk": type(model).__name__, "name": model.name}
    model = model.copy()
    for name in model.param_names:
        if isinstance(pack_unit((parameter := getattr(model, name)).unit), dict):
            set_unit(parameter, None)
    # As a document of its own, so that the rest of the file opens whatever becomes of its tags.
    return {"asdf": to_asdf({"model": model}, "inline").decode(), "name": model.name}


def _built(tree: Mapping[str, Any]) -> Model:
    if "asdf" in tree:
        import asdf

        _check_node(yaml.compose(tree["asdf"], yaml.SafeLoader))
        unknown = asdf.exceptions.AsdfConversionWarning
        try:
            with (
                warnings.catch_warnings(action="error", category=unknown),
                asdf.open(io.BytesIO(tree["asdf"].encode())) as file,
            ):
                model = file["model"]
        except unknown as error:
            raise ValueError(
                "The installed asdf-astropy cannot read this file's model. Upgrade it and asdf, or "
                "open the file with FitResult.read(path, model=...)."
            ) from error
    elif tree.get("astropy_trk") in models.__all__:
        model = getattr(models, tree["astropy_trk"])()
    elif tree.get("operator") in _OPERATORS:
        model = _OPERATORS[tree["operator"]](*map(_built, tree["parts"]))
    else:
        raise ValueError("The file has a model that this release does not know. Pass model=.")
    model.name = tree["name"]
    return model


def _check_node(node: Any) -> None:
    """Refuse what would have asdf open another file, or make anything but a model."""
    kind = node.tag.rpartition(":")[2].rpartition("/")[0]
    if "python" in node.tag or (kind and kind not in _TAGS):
        raise ValueError(f"The file's model has the tag {node.tag}, which no model has.")
    if isinstance(node, yaml.MappingNode):
        if any(key.value in ("source", "$ref") for key, _ in node.value):
            raise ValueError("The file's model refers to data outside itself.")
        children = [child for pair in node.value for child in pair]
    else:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
    for child in children:
        for key, value in child.value if "/equivalency-" in node.tag else ():
            if key.value == "name":
                _equivalency(value.value)
        _check_node(child)
