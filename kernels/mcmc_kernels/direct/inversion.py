"""A quantile function as piecewise polynomials, found through a guide table (Chen and Asau 1974)."""

import numpy as np
from numba import int64, uint64

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.instructions import fma
from mcmc_kernels.random.stream import Stream, open_unit, sfc64
from mcmc_kernels.struct import Vector

DEGREE = 5
GUIDE_BITS = 13

# A piece is a row: the level at which it starts, its two ends, and the coefficients of its rise from the left end.
# A last row starts at an infinite level. `guide[k]` is where the row that holds the level k / 2^GUIDE_BITS begins.
_WIDTH = 3 + DEGREE


@inline
def _quantile(rows: Vector, at: int, u: float) -> float:
    while u >= rows[at + uint64(_WIDTH)]:
        at += uint64(_WIDTH)
    step, rise = u - rows[at], rows[at + uint64(_WIDTH - 1)]
    for k in range(2, DEGREE + 1):
        rise = fma(rise, step, rows[at + uint64(_WIDTH - k)])
    return min(fma(rise, step, rows[at + uint64(1)]), rows[at + uint64(2)])


@kernel
def apply_quantiles(guide: np.ndarray, rows: Vector, values: Vector) -> None:
    """Replace each value from 0 to 1 by its quantile."""
    for i in range(values.size):
        values[i] = _quantile(rows, uint64(guide[int64(values[i] * 2**GUIDE_BITS)]), values[i])


@kernel
def draw_quantiles(stream: Stream, guide: np.ndarray, rows: Vector, out: Vector) -> None:
    """The quantiles of the values that `fill_open_uniform` would give."""
    a, b, c, counter = stream.a, stream.b, stream.c, stream.counter
    for i in range(out.size):
        bits, a, b, c, counter = sfc64(a, b, c, counter)
        out[i] = _quantile(rows, uint64(guide[bits >> uint64(64 - GUIDE_BITS)]), open_unit(bits))
    stream.a, stream.b, stream.c, stream.counter = a, b, c, counter
