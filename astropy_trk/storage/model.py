"""A model as a tree, where astropy or this package has its code, and as a check where not."""

import io
import operator
from collections.abc import Mapping
from typing import Any

import asdf
import numpy as np
from astropy import units as u
from astropy.modeling.core import CompoundModel, Model

from .. import models
from ..data.dataset import Dataset
from ..modeling.astropy_private import set_unit
from ..modeling.calls import close, set_values
from ..modeling.function import ModelFunction, check_model
from ..modeling.structure import OPERATORS, leaves
from .record import pack_priors, unpack_priors
from .values import pack, pack_unit, unpack, unpack_unit

__all__ = ["pack_model", "restore_function"]

_OPERATORS = OPERATORS | {"|": operator.or_, "&": operator.and_}
# The rows at which a model is checked, and how closely it must agree there.
_ROWS, _SAME = 200, 1e-8


def pack_model(function: ModelFunction, data: Dataset, values: Any) -> dict[str, Any]:
    """``values`` are those of one fitted curve, at which the model is checked."""
    model = function.fitted(function.start)
    parameters = [getattr(model, name) for name in function.names]
    tree = {
        "names": list(function.names),
        "start": function.start.tolist(),
        "units": [pack_unit(parameter.unit) for parameter in parameters],
        "fixed": [bool(parameter.fixed) for parameter in parameters],
        "tied": [bool(parameter.tied) for parameter in parameters],
        "bounds": [[end and float(end) for end in parameter.bounds] for parameter in parameters],
        "domains": [pack(getattr(leaf, "domain", None)) for leaf in leaves(model)],
        "priors": pack_priors(function.priors),
        "check": {"values": pack(values), "heights": _heights(function, data, values)},
        "structure": None,
    }
    if not function.tied and tree["priors"] != "code":
        try:
            asdf.AsdfFile({"model": (structure := _structure(model))}).write_to(
                file := io.BytesIO()
            )
            file.seek(0)
            with asdf.open(file, lazy_load=False) as copy:
                restore_function(tree | {"structure": copy["model"]}, data, None)
        # Anything that does not come back as it went is the user's to supply.
        except Exception:
            return tree
        tree["structure"] = structure
    return tree


def restore_function(
    tree: Mapping[str, Any], data: Dataset, given: "Model | None"
) -> ModelFunction:
    """Return the function that was fitted, from the stored model or the user's own."""
    if given is not None:
        check_model(given)
    model = _built(tree["structure"]) if given is None else given.copy()
    if list(model.param_names) != list(tree["names"]) or model.n_inputs != len(data.names) - 1:
        raise ValueError(
            f"model is not the one that was fitted, which has {len(data.names) - 1} input(s) and "
            f"the parameters {list(tree['names'])}."
        )
    priors = unpack_priors(tree["priors"]) or {}
    for name, unit, fixed, tied, bounds in zip(
        *(tree[k] for k in ("names", "units", "fixed", "tied", "bounds"))
    ):
        parameter = getattr(model, name)
        if bool(parameter.tied) != tied:
            raise ValueError(
                f"model is not the one that was fitted: {name} was{' not' * (not tied)} tied."
            )
        set_unit(parameter, unpack_unit(unit))
        parameter.fixed, parameter.bounds = fixed, tuple(bounds)
        parameter.prior = parameter.prior if tree["priors"] == "code" else priors.get(name)
    for leaf, domain in zip(leaves(model), tree["domains"]):
        if domain is not None:
            leaf.domain = unpack(domain)
    set_values(model, np.array(tree["start"]))
    function = ModelFunction(model, data, adopt_domains=False)
    values, heights = unpack(tree["check"]["values"]), unpack(tree["check"]["heights"])
    found = _heights(function, data, function.complete(values[None, function.free])[:, 0])
    if not close(found[None], heights[None], _SAME):
        raise ValueError(
            "model is not the one that was fitted: with the fitted values, it does not give the "
            "curve that is stored."
        )
    return function


def _heights(function: ModelFunction, data: Dataset, values: Any) -> Any:
    inputs = data.as_given.values[:-1]
    step = 1 + len(data) // _ROWS if function.is_pointwise() else 1
    return np.array(function(values[:, None, None], list(inputs[:, ::step]))[0])


def _structure(model: Model) -> Any:
    """Return the operators as a tree. Its leaves are astropy's models, or the names of ours."""
    if type(model) is CompoundModel and model.op in _OPERATORS:
        parts = [_structure(model.left), _structure(model.right)]
        return {"operator": model.op, "parts": parts, "name": model.name}
    if type(model) is getattr(models, type(model).__name__, None):
        return {"own": type(model).__name__, "name": model.name}
    model = model.copy()
    for name in model.param_names:
        if isinstance(getattr(model, name).unit, u.FunctionUnitBase) or isinstance(
            pack_unit(getattr(model, name).unit), dict
        ):
            set_unit(getattr(model, name), None)
    return model


def _built(structure: Any) -> Model:
    if isinstance(structure, Model):
        return structure.copy()
    if "own" in structure and structure["own"] in models.__all__:
        model = getattr(models, structure["own"])()
    else:
        model = _OPERATORS[structure["operator"]](*map(_built, structure["parts"]))
    model.name = structure["name"]
    return model
