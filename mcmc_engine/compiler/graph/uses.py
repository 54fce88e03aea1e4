"""How a result depends on a node, which decides what its gradient makes of 0 times infinity."""

from enum import IntEnum
from typing import NamedTuple


class Exposure(IntEnum):
    """How bad an element of a node can be while the result is finite. Its adjoint is then 0."""

    FINITE = 0
    INFINITE = 1  # An operation further up may absorb it.
    UNUSED = 2  # It may be left out of the result, and so even be NaN.


class Use(NamedTuple):
    exposure: Exposure
    zero_weights: bool = False  # Whether some element is multiplied by a 0 from the data.

    def merged(self, other: "Use") -> "Use":
        """One use that would show a bad element in the result is enough to rule it out."""
        return Use(min(self.exposure, other.exposure), self.zero_weights or other.zero_weights)


UNUSED = Use(Exposure.UNUSED)
