"""Keeps conjugate draws inside a support."""

import math
from typing import ClassVar

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.random.stream import Stream, exponential, uniform
from mcmc_kernels.struct import Indices, Struct, Vector

# A whole draw is tried so many times. How that ends does not depend on the old value, so another move may follow.
ATTEMPTS = 8
NORMAL, GAMMA, BETA = range(3)

_WIDTH, _MOST_WIDTHS, _MOST_SHRINKS = 2.0, 64, 200


class Bounds(Struct):
    constant: ClassVar[bool] = True

    low: Vector  # For each element of the block.
    high: Vector
    ordered: int  # The length of the runs of elements that increase, or 0.
    truncates: bool  # Whether they cut off any of the family's own support.


@inline
def bounds_of(bounds: Bounds, values: Vector, slots: Indices, i: int) -> tuple[float, float]:
    low, high = bounds.low[i], bounds.high[i]
    if bounds.ordered and i % bounds.ordered:
        low = max(low, values[slots[i - 1]])
    if bounds.ordered and (i + 1) % bounds.ordered:
        high = min(high, values[slots[i + 1]])
    return low, high


@inline
def _log_kernel(family: int, a: float, b: float, t: float) -> float:
    if family == NORMAL:
        return t * (a - 0.5 * b * t)
    if family == GAMMA:
        return a * t - b * math.exp(t)
    return a * t - (a + b) * np.logaddexp(0.0, t)


@kernel
def slice_within(stream: Stream, family: int, a: float, b: float, start: float, low: float, high: float) -> float:
    """A slice step (Neal 2003), for a conditional that has little mass in its bounds, or is improper without them.

    It moves a normal with the linear term `a` and the precision `b`, the log of a gamma with the shape `a` and the rate
    `b`, or the log-odds of a beta.
    """
    level = _log_kernel(family, a, b, start) - exponential(stream)
    left, right = low, high
    if not high - low < np.inf:
        width = _WIDTH / abs(a) if family == NORMAL and a != 0 else _WIDTH
        left = start - width * uniform(stream)
        right, leftward = left + width, int(_MOST_WIDTHS * uniform(stream))
        for _ in range(leftward):
            if left < low or not _log_kernel(family, a, b, left) > level:
                break
            left -= width
        for _ in range(_MOST_WIDTHS - 1 - leftward):
            if right > high or not _log_kernel(family, a, b, right) > level:
                break
            right += width
        left, right = max(left, low), min(right, high)
    for _ in range(_MOST_SHRINKS):
        trial = left + (right - left) * uniform(stream)
        if _log_kernel(family, a, b, trial) > level:
            return trial
        if trial < start:
            left = trial
        else:
            right = trial
    return start
