"""The fitted model of each group."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from astropy.modeling.core import Model

from ..data.labels import Labels

__all__ = ["Models"]


class Models(Mapping[Any, Model]):
    """Maps each group's label to its fitted model, which is made when it is first asked for."""

    def __init__(self, labels: Labels, make: Callable[[Any], Model]) -> None:
        self._labels, self._make = labels, make
        self._made: dict[int, Model] = {}

    def __getitem__(self, label: Any) -> Model:
        if (number := self._labels.position(label)) not in self._made:
            self._made[number] = self._make(label)
        return self._made[number]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._labels.names)

    def __len__(self) -> int:
        return len(self._labels.names)

    def __call__(self, *inputs: Any) -> None:
        raise TypeError(
            f"This holds a model for each group. Choose one, as in [{next(iter(self))!r}]."
        )

    def __repr__(self) -> str:
        return repr(dict(self))
