"""Walker's alias method, built as Vose (1991) does, and the step envelopes that are drawn from with it."""

import numpy as np
from numba import int64, uint64

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.instructions import wide_product
from mcmc_kernels.random.stream import Stream, open_unit, sfc64
from mcmc_kernels.struct import Bits, Indices, Matrix, Vector


@kernel
def build_alias(shares: Vector, queue: Indices, table: np.ndarray) -> None:
    """Fill row i of `table` with a 64-bit level, the index that is taken below it (i), and the one from it up.

    `shares` has a mean of 1, and is used up. `queue` holds the short items at its front and the tall at its back.
    """
    size = len(shares)
    short, tall = 0, size
    for i in range(size):
        table[i, 0], table[i, 1], table[i, 2] = 0, i, i  # An item that rounding leaves unpaired is its own alias.
        if shares[i] < 1.0:
            queue[short] = i
            short += 1
        else:
            tall -= 1
            queue[tall] = i
    for done in range(size):
        if done == tall or tall == size:
            break
        item, donor = queue[done], queue[tall]
        table[item, 0], table[item, 2] = uint64(shares[item] * 2.0**64), donor
        shares[donor] = (shares[donor] - 1.0) + shares[item]
        tall += shares[donor] < 1.0


@inline
def _pick(table: np.ndarray, bits: Bits) -> int:
    item, level = wide_product(bits, uint64(len(table)))
    # A load, since the compiler would turn any choice into a branch that cannot be predicted.
    return table[item, uint64(1) + uint64(level >= table[item, 0])]


@kernel
def draw_alias(stream: Stream, table: np.ndarray, out: Indices) -> None:
    a, b, c, counter = stream.a, stream.b, stream.c, stream.counter
    for i in range(out.size):
        bits, a, b, c, counter = sfc64(a, b, c, counter)
        out[i] = int64(_pick(table, bits))
    stream.a, stream.b, stream.c, stream.counter = a, b, c, counter


@kernel
def draw_steps(stream: Stream, table: np.ndarray, spans: Matrix, out: Vector, pending: np.ndarray) -> int:
    """Draw from rectangles that each lie over a (start, width) of `spans`. Those of the first half are under the curve.

    For each draw from the second half, a row of `pending` gets its position and its span. Returns their number.
    """
    a, b, c, counter = stream.a, stream.b, stream.c, stream.counter
    count, half = 0, uint64(len(spans) // 2)
    for i in range(out.size):
        bits, a, b, c, counter = sfc64(a, b, c, counter)
        span = _pick(table, bits)
        bits, a, b, c, counter = sfc64(a, b, c, counter)
        out[i] = spans[span, 0] + spans[span, 1] * open_unit(bits)
        if span >= half:
            pending[count, 0], pending[count, 1] = i, int64(span - half)
            count += 1
    stream.a, stream.b, stream.c, stream.counter = a, b, c, counter
    return count
