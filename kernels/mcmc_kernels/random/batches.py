"""How a kernel that draws vectors, matrices or categories finds the parameters of each draw.

It takes each parameter as a stack of values along a first axis, and a table of shapes. Row 0 of the table is the shape
of the draws. Each later row is the shape that one stack had before it was flattened, with 1 where it is shared. So a
value that many draws share is never copied, and work on it is done once.
"""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.linkage import AnyMatrix

AnyMatrices = Annotated[NDArray[np.float64], types.Array(types.float64, 3, "A", readonly=True)]
Shapes = Annotated[NDArray[np.int64], types.Array(types.int64, 2, "A", readonly=True)]


@kernel
def broadcast_shapes(shapes: NDArray[np.int64], is_sized: bool) -> None:
    """Check the table. Unless a size was asked for, row 0 holds ones, and grows to fit the others."""
    for row in range(1, len(shapes)):
        for axis in range(shapes.shape[1]):
            if shapes[row, axis] != 1 and shapes[row, axis] != shapes[0, axis]:
                if is_sized or shapes[0, axis] != 1:
                    raise ValueError("the parameters could not be broadcast together, or to the size asked for")
                shapes[0, axis] = shapes[row, axis]


@inline
def place(stack: np.ndarray, shapes: Shapes, row: int, draw: int) -> int:
    """Where the value for this draw lies in a stack, whose shape is in that row of the table."""
    if len(stack) == 1:
        return 0
    index, stride = 0, 1
    for axis in range(shapes.shape[1] - 1, -1, -1):
        draw, position = divmod(draw, shapes[0, axis])
        if shapes[row, axis] != 1:
            index += stride * position
            stride *= shapes[row, axis]
    return index


@inline
def fits(vectors: AnyMatrix, size: int) -> bool:
    """A vector of one element stands for as many as are needed."""
    return vectors.shape[1] == size or vectors.shape[1] == 1


@inline
def element(vectors: AnyMatrix, which: int, i: int) -> float:
    """Of a vector that `fits`."""
    return vectors[which, i if vectors.shape[1] > 1 else 0]
