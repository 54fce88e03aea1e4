"""A bounded, uniform sample of the points that are offered to it (Vitter 1985)."""

import numpy as np

from mcmc_kernels.jit import kernel
from mcmc_kernels.struct import Indices, Matrix, Struct, Vector


class Reservoir(Struct):
    """It has no effect on a chain, so both arrays are work space that no checkpoint holds."""

    rows: Matrix
    offered: Indices  # Of one element.


@kernel
def offer(reservoir: Reservoir, values: Vector) -> None:
    row = count = reservoir.offered[0]
    reservoir.offered[0] += 1
    if count >= len(reservoir.rows):
        # A hash of the count stands in for a random number, since the chain's own stream must not be touched.
        bits = np.uint64(count) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
        row = int(np.int64(bits >> np.uint64(11)) * 2.0**-53 * (count + 1))
    if row < len(reservoir.rows):
        for i in range(values.size):
            reservoir.rows[row, i] = values[i]


@kernel
def empty(reservoir: Reservoir) -> None:
    reservoir.offered[0] = 0
