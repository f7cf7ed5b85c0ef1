"""Silence the complaints of a search that probes where a model is undefined."""

import warnings
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np

__all__ = ["quietly"]

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def quietly(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Run a function in which NaN and infinity are ordinary values, that the code checks for."""

    @wraps(function)
    def wrapper(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            # Only BlackBody's, since threads can leak a filter and a wider one would hide ours.
            warnings.filterwarnings("ignore", "Input contains invalid wavelength")
            return function(*args, **kwargs)

    return wrapper
