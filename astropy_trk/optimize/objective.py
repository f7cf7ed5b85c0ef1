"""What the engines need of the function that they explore."""

from typing import Protocol

from .._differences import Derivatives
from .._typing import Array

__all__ = ["Objective"]


class Objective(Protocol):
    """-2 ln of a likelihood or a posterior, for batches of parameter vectors."""

    @property
    def lower(self) -> Array: ...

    @property
    def upper(self) -> Array: ...

    @property
    def max_step(self) -> Array:
        """A large move in each parameter."""

    @property
    def noise(self) -> float:
        """How far rounding, or a quadrature, may leave a value from the true one."""

    def __call__(self, params: Array) -> Array:
        """Return the (K,) values of (K, n) vectors, which are +inf where it is undefined."""

    def derivatives(self, params: Array, index: Array) -> Derivatives:
        """Return the values, with (K, m) gradients and (K, m, m) Hessians by those in ``index``."""
