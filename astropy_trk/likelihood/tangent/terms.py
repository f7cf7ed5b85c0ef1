"""What each statistic adds to a point's r**2 / V."""

from typing import Any, Literal, NamedTuple

import numpy as np

from ..ellipse import Projection

__all__ = ["TERMS", "Term"]


class Term(NamedTuple):
    """ln(V**variance_power * D**length_power), where D is the squared length of a scaled vector."""

    variance_power: int
    length_power: int = 0
    # TRK measures Cn, and r01 the normal n, which scales the other way.
    vector: Literal["direction", "normal"] = "direction"

    def components(self, projection: Projection) -> list[tuple[int, Any, Any]]:
        """Return each axis that counts in D, with the vector's entry and its squared scale."""
        scales = projection.scales
        if self.vector == "normal":
            return [(i, n, scales[-1] / scales[i]) for i, n in enumerate(projection.normal)]
        return [(i, w, scales[i]) for i, w in enumerate(projection.direction) if w is not None]

    def length(self, projection: Projection) -> Any:
        first, *rest = (entry * entry * scale for _, entry, scale in self.components(projection))
        return sum(rest, first)

    def __call__(self, projection: Projection) -> Any:
        variance, powers = projection.variance, (self.variance_power, self.length_power)
        if powers in ((-1, 1), (1, -1)):
            # A ratio needs only one logarithm.
            length = self.length(projection)
            ratio = length / variance if self.length_power > 0 else variance / length
            return np.log(ratio, out=ratio)
        total = self.variance_power * np.log(variance) if self.variance_power else 0.0
        if self.length_power:
            total = total + self.length_power * np.log(self.length(projection))
        return total


TERMS = {
    # Trotter (2011); Konz (2020).
    "trk": Term(-1, 1),
    "chi2": Term(0),
    # D'Agostini (2005).
    "d05": Term(1),
    # Reichart (2001); Robotham & Obreschkow (2015).
    "r01": Term(1, -1, "normal"),
}
