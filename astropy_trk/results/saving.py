"""A whole result as a tree, and back. docs/files.rst describes the tree."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from .._quiet import quietly
from .._typing import Array
from ..exceptions import FitWarning
from ..fitting.record import Fit
from ..modeling.function import ModelFunction
from ..storage.file import check_writable, read_tree, write_tree
from ..storage.model import pack_model, restore_function
from ..storage.priors import is_code
from ..storage.record import pack_record, unpack_record
from ..storage.reopen import fit_again, is_same, with_stored_values
from ..storage.values import pack, unpack
from .grid import GridResult
from .origins import CODE, Origin, Stored
from .result import FitResult
from .sampled import SamplerResult
from .sketch import sketch_of

__all__ = ["read_result", "write_result"]

_KINDS = {kind._kind: kind for kind in (FitResult, SamplerResult, GridResult)}
# A stored fit has changed if it is now this many standard deviations away.
_CHANGED = 0.05


class Saved(Origin):
    """A fit from a file, which is made again when something first needs its likelihood."""

    def __init__(self, tree: Mapping[str, Any], given: Mapping[str, Any]) -> None:
        self._tree, self._given, self.findings = tree, given, tree["findings"]
        self.missing = tuple(key for key in CODE if key in tree["needs"] and given[key] is None)
        for key in CODE.keys() - {"model", *tree["needs"]}:
            if given[key] is not None:
                raise ValueError(f"{key} cannot be given: the file lacks no {key} of this fit's.")
        self.record = unpack_record(tree, given["priors"], given["selection"])
        if self.has_model and any(given[key] is not None for key in ("model", "equivalencies")):
            # The user's code is checked at once. A stored model waits, since asdf is slow to load.
            _ = self.function

    def __reduce__(self) -> tuple:
        return Saved, (self._tree, self._given)

    @property
    def fit(self) -> Fit:
        fit = super().fit
        if self._refitted[1]:
            text = (
                f"astropy_trk {self._tree['package_version']} saved this fit, and this release "
                "fits its data differently. The stored values are kept, but intervals and studies "
                "use the new likelihood. Fit the data again before you quote those."
            )
            warnings.warn(FitWarning(text, "release"), stacklevel=2)
        return fit

    @property
    def fitted_curve(self) -> Fit:
        return self._refitted[0]

    @cached_property
    @quietly
    def _refitted(self) -> tuple[Fit, bool]:
        """The fit with its stored values, and whether this release would have found others."""
        record, options = self.record, self._tree["options"]
        if "selection" in self.missing:
            data = record.data
            linear = data.linear and replace(data.linear, selection=None)
            record = replace(record, data=replace(data, selection=None, linear=linear))
        fit = fit_again(self.function, record, options["maxiter"], unpack(options["ranges"]))
        # The best cell of a grid that was not refined is not the optimum.
        is_optimum = record.converged and "refined" in self._tree.get("grid", ["refined"])
        has_changed = is_optimum and not is_same(fit, record, self.factors, _CHANGED)
        return with_stored_values(fit, record, self.factors), has_changed

    @cached_property
    @quietly
    def function(self) -> ModelFunction:
        self.require("model", "equivalencies")
        model, equivalencies = self._given["model"], self._given["equivalencies"]
        return restore_function(self._tree["model"], self.record, model, equivalencies)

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
    tree = pack_record(record) | {"model": pack_model(fit.function, record, values)}
    problem = fit.solution.problem
    tree["options"] |= {"maxiter": problem.maxiter, "ranges": pack(dict(problem.ranges) or None)}
    needs = {
        "model": tree["model"]["structure"] is None,
        "priors": is_code(tree["priors"]),
        "selection": record.data.selection and record.data.selection.function,
        "equivalencies": tree["model"]["equivalencies"] == "code",
    }
    findings: dict[str, Any] = {}
    for name in dir(type(result)):
        if isinstance(getattr(type(result), name), Stored):
            # What this fit cannot give is asked for again, and raises the same error then.
            with suppress(ValueError):
                findings[name.lstrip("_")] = pack(getattr(result, name))
    is_sketched = needs["model"] or needs["equivalencies"]
    if is_sketched and groups is None:
        findings["sketch"] = pack(sketch_of(result._curve, record.data, record.data))
    elif is_sketched and groups is not None:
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
