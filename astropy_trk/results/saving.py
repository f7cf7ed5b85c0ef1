"""A whole result as a tree, and back. docs/files.rst describes the tree."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from .._quiet import quietly
from .._typing import Array
from ..fitting.record import Fit
from ..modeling.function import ModelFunction
from ..storage.file import check_writable, read_tree, write_tree
from ..storage.model import pack_model, restore_function
from ..storage.record import pack_record, unpack_record
from ..storage.reopen import fit_again, is_same, with_stored_values
from ..storage.values import pack, unpack
from .grid import GridResult
from .origins import CODE, Origin, Stored
from .result import FitResult
from .sampled import SamplerResult
from .sketch import sketch_of
from .tables import VERSION

__all__ = ["read_result", "write_result"]

_KINDS = {kind._kind: kind for kind in (FitResult, SamplerResult, GridResult)}
# Code that a user supplies must give the stored values within this many standard deviations.
_SUPPLIED = 0.05


class Saved(Origin):
    """A fit from a file, which is made again when something first needs its likelihood."""

    def __init__(self, tree: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        self._tree, self._given, self.findings = tree, given, tree["findings"]
        self.missing = tuple(key for key in CODE if key in tree["needs"] and given[key] is None)
        for key in ("priors", "selection"):
            if given[key] is not None and key not in tree["needs"]:
                raise ValueError(
                    f"{key} cannot be given: this fit has no {key} that the file lacks."
                )
        self.record = unpack_record(tree, given["priors"], given["selection"])
        if "model" not in self.missing:
            self._function = restore_function(tree["model"], self.record.data, given["model"])

    @cached_property
    @quietly
    def fitted_curve(self) -> Fit:
        record, options = self.record, self._tree["options"]
        if "selection" in self.missing:
            data = record.data
            linear = data.linear and replace(data.linear, selection=None)
            record = replace(record, data=replace(data, selection=None, linear=linear))
        fit = fit_again(self.function, record, options["maxiter"], unpack(options["ranges"]))
        supplied = [key for key in ("priors", "selection") if self._given[key] is not None]
        is_checked = supplied and not self.missing and self._tree["package_version"] == VERSION
        if (
            is_checked
            and self._tree["kind"] != "grid"
            and not is_same(fit, record, self.factors, _SUPPLIED)
        ):
            raise ValueError(f"The {' or '.join(supplied)} given to read did not lead to this fit.")
        return with_stored_values(fit, record, self.factors)

    @property
    def function(self) -> ModelFunction:
        self.require("model")
        return self._function

    @cached_property
    def factors(self) -> Array:
        return unpack(self._tree["factors"])


def write_result(result: FitResult, path: Any, overwrite: bool) -> None:
    check_writable(path, overwrite)
    write_tree(_tree_of(result), path, overwrite)


def _tree_of(result: FitResult) -> dict[str, Any]:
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


def read_result(path: Any, **given: Any) -> FitResult:
    tree = read_tree(path)
    try:
        kind = _KINDS[tree["kind"]]
        return kind(Saved(tree, given), *kind._unpack_parts(tree))
    except (KeyError, IndexError, AttributeError) as error:
        raise ValueError(
            f"{path} is damaged: a part of the fit is missing or wrong ({error!r})."
        ) from error
