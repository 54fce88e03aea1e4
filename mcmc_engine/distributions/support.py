"""Where the variates of a family lie."""

from collections.abc import Callable
from operator import itemgetter
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from mcmc_engine.distributions.values import Numbers, Parameters

Bound: TypeAlias = float | Callable[[Parameters], Numbers]


class VariateSupport(NamedTuple):
    """A kind of set, and the least and greatest value of an element. A bound may be a function of the parameters."""

    kind: Literal["real", "integer", "circle", "simplex", "zero sum", "correlation factor", "covariance"]
    low: Bound = -np.inf
    high: Bound = np.inf

    def bounds(self, parameters: Parameters) -> tuple[Numbers, Numbers]:
        low = self.low(parameters) if callable(self.low) else self.low
        high = self.high(parameters) if callable(self.high) else self.high
        return low, high


REAL_LINE = VariateSupport("real")
POSITIVE = VariateSupport("real", 0.0)
UNIT_INTERVAL = VariateSupport("real", 0.0, 1.0)
BETWEEN_LOW_AND_HIGH = VariateSupport("real", itemgetter("low"), itemgetter("high"))
COUNTS = VariateSupport("integer", 0.0)
UP_TO_N = VariateSupport("integer", 0.0, itemgetter("n"))
