"""Points that a chain tried and could not move to. If they were evaluated wrongly, no draw would show it."""

import numpy as np

from mcmc_kernels.jit import kernel
from mcmc_kernels.struct import Indices, Matrix, Struct, Vector

# Numba would compile `offer` again for each plain integer.
ZERO_DENSITY = np.int64(0)
PLUNGE = np.int64(1)  # Where a term is finite, but far below its value at the chain's point.
NO_GRADIENT = np.int64(2)  # Where the density is finite, but a leapfrog step's energy is not.
DIVERGENCE = np.int64(3)  # Where a step began that no refinement made stable.
KINDS = 4


class Obstructions(Struct):
    """A bounded, uniform sample of each kind (Vitter 1985). It has no effect on a chain, so no snapshot holds it."""

    rows: Matrix  # An equal run of them for each kind.
    offered: Indices  # How many of each kind.


@kernel
def offer(obstructions: Obstructions, kind: np.int64, values: Vector) -> None:
    capacity = len(obstructions.rows) // KINDS
    row = count = obstructions.offered[kind]
    obstructions.offered[kind] += 1
    if count >= capacity:
        # A hash of the count stands in for a random number, since the chain's own stream must not be touched.
        bits = np.uint64(count) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
        row = int(np.int64(bits >> np.uint64(11)) * 2.0**-53 * (count + 1))
    if row < capacity:
        for i in range(values.size):
            obstructions.rows[kind * capacity + row, i] = values[i]


@kernel
def empty(obstructions: Obstructions) -> None:
    for kind in range(KINDS):
        obstructions.offered[kind] = 0
