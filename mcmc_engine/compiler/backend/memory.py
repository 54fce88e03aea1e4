"""How arrays lie in flat buffers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcmc_engine.compiler.backend.ir import Buffer
from mcmc_engine.compiler.graph.kinds import Shape
from mcmc_engine.compiler.graph.strides import steps_of

_LONG_ENOUGH = 32  # For a vector loop.


def nesting(shape: Shape) -> list[int]:
    """The axes from outermost to innermost, in loops and in memory alike: a short axis never goes inside a long one."""
    return sorted(range(len(shape)), key=lambda axis: min(shape[axis], _LONG_ENOUGH))


def strides_of(shape: Shape, order: Sequence[int]) -> Shape:
    inside = {axis: math.prod(shape[other] for other in order[k + 1 :]) for k, axis in enumerate(order)}
    return tuple(0 if length == 1 else inside[axis] for axis, length in enumerate(shape))


def by_rows(shape: Shape) -> Shape:
    return strides_of(shape, range(len(shape)))


def strides_in(array: np.ndarray) -> Shape:
    pairs = zip(array.shape, array.strides, strict=True)
    return tuple(0 if length == 1 else stride // array.itemsize for length, stride in pairs)


def grid(shape: Shape, strides: Shape) -> np.ndarray:
    steps = (axis * stride for axis, stride in zip(np.indices(shape, sparse=True), strides, strict=True))
    return sum(steps, np.zeros((), int))


def as_strides(index: np.ndarray) -> Shape | None:
    """The strides that lead from an index's first element to all its others, if there are any."""
    if steps := steps_of(index):
        return steps.strides
    first = int(index.flat[0])
    strides = tuple(int(index.flat[step]) - first for step in by_rows(index.shape))
    return strides if np.array_equal(index, first + grid(index.shape, strides)) else None


class Array(NamedTuple):
    buffer: Buffer
    shape: Shape
    strides: Shape

    @property
    def is_dense(self) -> bool:
        """Whether it lies row by row."""
        return self.strides == by_rows(self.shape)

    def places(self, index: np.ndarray) -> np.ndarray:
        """Where the elements with these flat indices lie."""
        return index if self.is_dense else grid(self.shape, self.strides).take(index)
