"""Interval arithmetic, which tells the gradient where it need not guard against an infinite factor.

The bounds hold for typical parameters: not 0, and within twenty orders of magnitude of 1.
"""

import math
from typing import NamedTuple

TYPICAL = 1e20


class Range(NamedTuple):
    """What is known of every element of a node."""

    low: float
    high: float
    least: float = 0.0  # The smallest magnitude. It is 0 where data, underflow or cancellation can give 0.
    poles: int = 0  # The size of the largest array below that is infinite when some parameter is, say, exactly 0.
    undefined: bool = False  # Whether it can be NaN.

    @property
    def most(self) -> float:
        return max(-self.low, self.high)

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    def negated(self) -> "Range":
        return Range(-self.high, -self.low, self.least)

    def magnitude(self) -> "Range":
        return Range(max(self.low, -self.high, 0.0), self.most, self.least)

    def plus(self, other: "Range", can_cancel: bool) -> "Range":
        low, high = self.low + other.low, self.high + other.high
        if min(self.low, other.low) >= 0 or max(self.high, other.high) <= 0:
            return Range(low, high, max(self.least, other.least))
        if can_cancel or low >= 0 or high <= 0:
            return Range(low, high)
        return Range(low, high, min(max(self.least, other.least), 1 / TYPICAL))

    def times(self, other: "Range") -> "Range":
        corners = [x * y if x and y else 0.0 for x in (self.low, self.high) for y in (other.low, other.high)]
        return Range(min(corners), max(corners), self.least * other.least)

    def reciprocal(self, size: int) -> "Range":
        """For an array of this size."""
        most = 1 / self.least if self.least else math.inf
        least = 1 / self.most if self.most else math.inf
        return Range(least if self.low >= 0 else -most, most, least, 0 if self.excludes_zero else size)

    def either(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high), min(self.least, other.least))


UNBOUNDED = Range(-math.inf, math.inf, undefined=True)
