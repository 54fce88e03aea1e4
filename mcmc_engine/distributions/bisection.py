"""Bisection on the order of the floats, which needs no finite bracket and ends within 64 steps at any scale."""

from collections.abc import Callable

import numpy as np


def _ranks(x: np.ndarray) -> np.ndarray:
    """Integers in the order of the floats, in which neighbours differ by one."""
    return np.where(x < 0, -1, 1) * np.abs(x).view(np.int64)


def _floats(ranks: np.ndarray) -> np.ndarray:
    return np.sign(ranks) * np.abs(ranks).view(float)


def least_float(
    holds: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray, *, whole: bool
) -> np.ndarray:
    """For each element, the least float or whole number from `low` to `high` at which a test holds, or else `high`.

    A test that holds at one number must hold at all greater ones.
    """
    while np.any(is_open := low < high):
        below, above = _ranks(low), _ranks(high)
        rank = below // 2 + above // 2 + (below % 2 & above % 2)  # Their sum could overflow.
        middle, following = _floats(rank), _floats(rank + is_open)
        if whole:
            middle, following = np.floor(middle), np.ceil(following)
        is_reached = holds(middle)
        low, high = np.where(is_reached, low, following), np.where(is_reached, middle, high)
    return high
