"""Sorting and searching, in NumPy's order, in which NaN comes last."""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.maths.linear import Floats

Integers = Annotated[NDArray[np.int64], types.CPointer(types.int64)]

_RUN = 8  # Elements, up to which insertion is quicker than merging.


@inline
def _precedes(a: float, b: float) -> bool:
    return (a < b) | (np.isnan(b) & (not np.isnan(a)))


@kernel
def bisect(table: Floats, start: int, length: int, value: float, after_ties: bool) -> int:
    """How many of the `length` ascending numbers from `start` come before the value. `length` is at least 1."""
    low = start
    while length > 1:  # The passes do not depend on the value, so no branch is mispredicted.
        half = length // 2
        item = table[low + half]
        low += half * (not _precedes(value, item) if after_ties else _precedes(item, value))
        length -= half
    return low - start + (not _precedes(value, table[low]) if after_ties else _precedes(table[low], value))


@inline
def _insert_in_order(values: Floats, order: Integers, start: int, stop: int) -> None:
    for index in range(start, stop):
        place = index
        while place > start and _precedes(values[index], values[order[place - 1]]):
            order[place] = order[place - 1]
            place -= 1
        order[place] = index


@inline
def _merge(values: Floats, order: Integers, work: Integers, start: int, middle: int, stop: int) -> None:
    count = middle - start
    for k in range(count):
        work[k] = order[start + k]
    left, right, place = 0, middle, start
    while left < count and right < stop:
        from_right = _precedes(values[order[right]], values[work[left]])
        order[place] = order[right] if from_right else work[left]
        right += from_right
        left += not from_right
        place += 1
    for k in range(count - left):
        order[place + k] = work[left + k]


@kernel
def sorting_order(values: Floats, order: Integers, work: Integers, rows: int, length: int) -> None:
    """The flat indices that sort each row, by a stable merge sort. `work` has room for one row."""
    for row in range(rows):
        first, end = row * length, (row + 1) * length
        for start in range(first, end, _RUN):
            _insert_in_order(values, order, start, min(start + _RUN, end))
        width = _RUN
        while width < length:
            for start in range(first, end - width, 2 * width):
                _merge(values, order, work, start, start + width, min(start + 2 * width, end))
            width *= 2
