"""The exact distance, and the ranked list of a query's best rows, which define the result of every search."""

import numpy as np
from numba import uint64

from mcmc_kernels.jit import inline, vector_kernel

NO_ROW = np.iinfo(np.int64).max  # With an infinite key, an empty place in a list: any real row ranks before it.


@vector_kernel
def squared_distance(X: np.ndarray, a: int, b: int) -> float:
    """From differences in float64, so that a large common offset cancels exactly."""
    total = 0.0
    for j in range(X.shape[1]):
        difference = np.float64(X[uint64(a), j]) - np.float64(X[uint64(b), j])
        total += difference * difference
    return total


@inline
def _ranks_before(key: float, row: int, other_key: float, other_row: int) -> bool:
    return key < other_key or (key == other_key and row < other_row)


@inline
def offer(keys: np.ndarray, rows: np.ndarray, slot: int, key: float, row: int) -> bool:
    """Put `row` in list `slot`, which ascends by key and then by row number, if it beats the last entry."""
    place = keys.shape[1] - 1
    if not _ranks_before(key, row, keys[slot, place], rows[slot, place]):
        return False
    while place > 0 and _ranks_before(key, row, keys[slot, place - 1], rows[slot, place - 1]):
        keys[slot, place], rows[slot, place] = keys[slot, place - 1], rows[slot, place - 1]
        place -= 1
    keys[slot, place], rows[slot, place] = key, row
    return True
