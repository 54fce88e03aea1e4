"""Tells whether a block of points or values goes further than any before it. Most blocks do not."""

import numpy as np

from mcmc_kernels.jit import kernel
from mcmc_kernels.struct import Vector


@kernel
def count_outside(values: np.ndarray, low: Vector, high: Vector) -> int:
    """How many values are NaN or beyond their bounds. The bounds repeat, so that flat rows make one long loop."""
    count = 0
    for start in range(0, len(values), len(low)):
        part = values[start : start + len(low)]
        for i in range(len(part)):
            count += not ((part[i] >= low[i]) & (part[i] <= high[i]))
    return count


@kernel
def count_new(x: np.ndarray, values: Vector, low: float, high: float, first: float, last: float) -> int:
    """How many values are finite and beyond `low` or `high`, or else have an `x` beyond `first` or `last`."""
    count = 0
    for i in range(len(values)):
        finite = abs(values[i]) < np.inf
        new_value, new_place = (values[i] < low) | (values[i] > high), (x[i] < first) | (x[i] > last)
        count += (finite & new_value) | (new_place & (not finite))
    return count
