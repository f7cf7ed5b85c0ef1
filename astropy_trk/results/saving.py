"""A whole result as a tree, and back. docs/files.rst describes the tree."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..storage.file import read_tree
from ..storage.model import pack_model
from ..storage.record import pack_record
from ..storage.values import pack
from .origins import Saved, Stored
from .sketch import sketch_of

if TYPE_CHECKING:
    from .result import FitResult

__all__ = ["result_from", "tree_of"]


def tree_of(result: "FitResult") -> dict[str, Any]:
    origin, record = result._origin, result.record
    if isinstance(origin, Saved):
        return dict(origin._tree)
    if origin.fitted_curve.solution.is_part:
        raise ValueError("write needs the whole result, and not one group of it.")
    fit, groups = origin.fit, record.data.groups
    parts = [result] if groups is None else [result.group(groups.names[0])]
    values = parts[0].record.values[: len(fit.function.names)]
    tree = pack_record(record) | {"model": pack_model(fit.function, record.data, values)}
    problem = fit.solution.problem
    tree["options"] |= {"maxiter": problem.maxiter, "ranges": pack(dict(problem.ranges) or None)}
    needs = {
        "model": tree["model"]["structure"] is None,
        "priors": tree["priors"] == "code",
        "selection": record.data.selection and record.data.selection.function,
    }
    findings: dict[str, Any] = {}
    for name in dir(type(result)):
        if isinstance(getattr(type(result), name), Stored):
            # What this fit cannot give is asked for again, and raises the same error then.
            with suppress(ValueError):
                findings[name.lstrip("_")] = pack(getattr(result, name))
    if needs["model"] and groups is None:
        findings["sketch"] = pack(sketch_of(result._curve, record.data, record.data))
    elif needs["model"] and groups is not None:
        findings["groups"] = [
            {
                "sketch": pack(sketch_of(part._curve, part.record.data, record.data)),
                "report": pack(part._report),
                "logarithmic": pack(part._logarithmic),
            }
            for part in map(result.group, groups.names)
        ]
    return {
        "kind": result._kind,
        "needs": [key for key, is_needed in needs.items() if is_needed],
        **tree,
        "factors": pack(fit.factors),
        "findings": findings,
        **result._pack_parts(),
    }


def result_from(path: Any, kinds: dict[str, type["FitResult"]], **given: Any) -> "FitResult":
    tree = read_tree(path)
    try:
        kind = kinds[tree["kind"]]
        return kind(Saved(tree, given), *kind._unpack_parts(tree))
    except (KeyError, IndexError, AttributeError) as error:
        raise ValueError(
            f"{path} is damaged: a part of the fit is missing or wrong ({error!r})."
        ) from error
