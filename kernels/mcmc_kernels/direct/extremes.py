"""Finds the rows of a block that go further than any before them. Most blocks have none, and take one quick pass."""

import numpy as np

from mcmc_kernels.jit import kernel
from mcmc_kernels.struct import Indices, Matrix, Vector


@kernel
def _is_within(part: np.ndarray, low: Vector, high: Vector, columns: int) -> bool:
    inside = 0
    if columns == 1:
        least, greatest = low[0], high[0]
        for i in range(len(part)):
            inside += (part[i] >= least) & (part[i] <= greatest)
    else:
        for i in range(len(part)):
            inside += (part[i] >= low[i]) & (part[i] <= high[i])
    return inside == len(part)


@kernel
def _is_familiar(part: np.ndarray, x: np.ndarray, low: float, high: float, first: float, last: float) -> bool:
    """Whether each value is within the bounds, or is not finite and has its `x` from `first` to `last`."""
    known = 0
    for i in range(len(part)):
        undefined = not abs(part[i]) < np.inf
        known += ((part[i] >= low) & (part[i] <= high)) | (undefined & (x[i] >= first) & (x[i] <= last))
    return known == len(part)


@kernel
def track_extremes(table: np.ndarray, x: np.ndarray, bounds: Matrix, rows: Indices) -> bool:
    """Widen the bounds to hold a flattened table, which has a row for each of `x`. Returns whether any of them moved.

    `bounds[0]` and `bounds[1]` are the least and greatest finite entry of each column. They repeat for some rows, so
    that narrow rows still make a long loop. `bounds[2, :2]` is the range of `x` over rows that are not finite. `rows`
    gets the row that last moved each bound, in pairs by column and then for that range, or -1.
    """
    columns, length = len(table) // len(x), bounds.shape[1]
    low, high, undefined = bounds[0], bounds[1], bounds[2]
    moved = False
    for i in range(len(rows)):
        rows[i] = -1
    for start in range(0, len(table), length):
        part, first = table[start : start + length], start // columns
        if _is_within(part, low, high, columns):
            continue
        if columns == 1 and _is_familiar(part, x[first:], low[0], high[0], undefined[0], undefined[1]):
            continue
        for row in range(first, first + len(part) // columns):
            for column in range(columns):
                value = table[row * columns + column]
                if abs(value) < np.inf:
                    if value < low[column]:
                        low[column], rows[2 * column], moved = value, row, True
                    if value > high[column]:
                        high[column], rows[2 * column + 1], moved = value, row, True
                else:
                    if x[row] < undefined[0]:
                        undefined[0], rows[2 * columns], moved = x[row], row, True
                    if x[row] > undefined[1]:
                        undefined[1], rows[2 * columns + 1], moved = x[row], row, True
        for i in range(columns, length if columns > 1 else 0):
            low[i], high[i] = low[i - columns], high[i - columns]
    return moved
