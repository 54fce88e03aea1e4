"""Long indices that step evenly, as those of transposes, reshapes and slices do.

Each is held as a view of one array that counts from 0, so it takes no memory of its own and no time to compare.
"""

import math
import weakref
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from mcmc_engine.compiler.graph.kinds import Shape

LONG_INDEX = 4096  # Elements.
_WIDEST_SPAN = 4  # The numbers that may be kept for each element of an index.

_COUNTERS: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()  # By id.


class Steps(NamedTuple):
    """An index is `first`, plus its place along each axis times that axis's stride. That is 0 for a length of 1."""

    first: int
    strides: Shape


def _counter(length: int) -> np.ndarray:
    for reference in _COUNTERS.valuerefs():
        if (counter := reference()) is not None and len(counter) >= length:
            return counter
    counter = np.arange(length, dtype=np.int64)
    counter.flags.writeable = False
    _COUNTERS[id(counter)] = counter
    return counter


def _is_view_of_counter(index: np.ndarray) -> bool:
    owner: object = index
    while (base := getattr(owner, "base", None)) is not None:
        owner = base
    return _COUNTERS.get(id(owner)) is owner


def _extremes(steps: Steps, shape: Shape) -> tuple[int, int]:
    spans = [stride * (length - 1) for stride, length in zip(steps.strides, shape, strict=True)]
    return steps.first + sum(min(span, 0) for span in spans), steps.first + sum(max(span, 0) for span in spans)


def _view(array: np.ndarray, first: tuple[int, ...], shape: Shape, byte_strides: list[int]) -> np.ndarray:
    corner = array[tuple(slice(place, None) for place in first)]
    return as_strided(corner, shape, byte_strides, writeable=False)


def index_of(steps: Steps, shape: Shape) -> np.ndarray:
    counter = _counter(_extremes(steps, shape)[1] + 1)
    return _view(counter, (steps.first,), shape, [stride * counter.itemsize for stride in steps.strides])


def fixed_positions(shape: Shape) -> np.ndarray:
    """The flat index of each element, which must not be written to."""
    size = math.prod(shape)
    return (np.arange(size) if size < LONG_INDEX else _counter(size)[:size]).reshape(shape)


def steps_of(index: np.ndarray) -> Steps | None:
    """Those of an index that is long and steps evenly. Any other has none."""
    if index.size < LONG_INDEX or index.dtype != np.int64:
        return None
    first = int(index.flat[0])
    seconds = (math.prod(index.shape[axis + 1 :]) if length > 1 else 0 for axis, length in enumerate(index.shape))
    steps = Steps(first, tuple(int(index.flat[second]) - first for second in seconds))
    if _is_view_of_counter(index):
        return steps
    least, most = _extremes(steps, index.shape)
    if least < 0 or most >= _WIDEST_SPAN * index.size:
        return None
    expected = index_of(steps, index.shape)
    return steps if index.flat[-1] == expected.flat[-1] and np.array_equal(index, expected) else None


def is_in_order(index: np.ndarray) -> bool:
    """Whether the index counts from 0."""
    if _is_view_of_counter(index):
        return index.flags.c_contiguous and index.flat[0] == 0
    return np.array_equal(index, fixed_positions(index.shape))


def picked(array: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`array.take(index)`, as a view if the index steps evenly along the array's axes."""
    steps = steps_of(index) if _is_view_of_counter(index) else None
    if steps is None:
        return array.take(index)
    if array.flags.c_contiguous:
        array = array.reshape(-1)
    corner = np.array(np.unravel_index(steps.first, array.shape))
    moves = np.array([np.unravel_index(steps.first + stride, array.shape) for stride in steps.strides]) - corner
    for axis, length in enumerate(array.shape):
        least, most = _extremes(Steps(corner[axis], tuple(moves[:, axis])), index.shape)
        if least < 0 or most >= length:
            return array.take(index)
    return _view(array, tuple(corner), index.shape, (moves @ array.strides).tolist())


def inverse_of_transposition(index: np.ndarray) -> np.ndarray | None:
    """If a long index only reorders the axes of a reshaped array: where each element went, in an array of any shape."""
    steps = steps_of(index)
    if steps is None:
        return None
    order = sorted(range(index.ndim), key=lambda axis: -steps.strides[axis])
    return (
        fixed_positions(index.shape).transpose(order)
        if is_in_order(index_of(steps, index.shape).transpose(order))
        else None
    )
