"""The indices of a resample: simple, within strata, in blocks or by clusters."""

import numpy as np
from numba import int64, uint64

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.instructions import wide_product
from mcmc_kernels.random.stream import Stream, restart, sfc64
from mcmc_kernels.struct import Indices, Struct


class Scheme(Struct):
    """How to resample `edges[-1]` observations or clusters, which are sorted by stratum."""

    stream: Stream
    edges: Indices  # Stratum s runs from edges[s] to edges[s + 1].
    block: int  # The length of a run of consecutive observations. Above 1, there is one stratum.


@inline
def _in_batches(stream: Stream, low: int, n: int, out: np.ndarray, start: int, batches: int, width: int) -> None:
    """`width` indices from each random word, as the digits of one exact draw (Brackett-Rozinsky and Lemire 2024)."""
    a, b, c, counter = stream.a, stream.b, stream.c, stream.counter
    product = uint64(1)
    for _ in range(width):
        product *= n
    unfair = (uint64(0) - product) % product
    for _ in range(batches):
        bits, a, b, c, counter = sfc64(a, b, c, counter)
        while bits * product < unfair:
            bits, a, b, c, counter = sfc64(a, b, c, counter)
        for k in range(width):
            index, bits = wide_product(bits, n)
            out[start + uint64(k)] = low + index
        start += uint64(width)
    stream.a, stream.b, stream.c, stream.counter = a, b, c, counter


@kernel
def fill_uniform(stream: Stream, low: int, n: int, out: np.ndarray, start: int, count: int) -> None:
    """Write `count` independent indices from `low` to below `low + n`, from position `start` on."""
    first, size, at = uint64(low), uint64(n), uint64(start)
    if n <= 2**15:  # So that a word is drawn again at most one time in 16.
        done = count & ~3
        _in_batches(stream, first, size, out, at, uint64(count >> 2), 4)
    else:
        done = count & ~1
        _in_batches(stream, first, size, out, at, uint64(count >> 1), 2)
    _in_batches(stream, first, size, out, at + uint64(done), uint64(count - done), 1)


@kernel
def fill_indices(scheme: Scheme, key: np.ndarray, out: np.ndarray) -> None:
    """The resample that belongs to this key. Blocks wrap around the end (Politis and Romano 1992)."""
    stream, edges, block, size = scheme.stream, scheme.edges, scheme.block, len(out)
    restart(stream, key)
    if block == 1:
        for stratum in range(len(edges) - 1):
            low, count = edges[stratum], edges[stratum + 1] - edges[stratum]
            fill_uniform(stream, low, count, out, low, count)
        return
    blocks = (size + block - 1) // block
    fill_uniform(stream, int64(0), size, out, int64(0), blocks)
    for number in range(blocks - 1, -1, -1):  # Backwards, so that no start is overwritten before it is read.
        source, target = int64(out[number]), number * block
        for k in range(min(block, size - target)):
            out[uint64(target + k)] = source + k - (size if source + k >= size else 0)


@kernel
def fill_resamples(scheme: Scheme, keys: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(keys)):
        fill_indices(scheme, keys[row], out[row])


@kernel
def fill_cluster_rows(bounds: Indices, clusters: np.ndarray, out: np.ndarray) -> None:
    """Each row of `out` gets the observations of one row of `clusters`, which must fill it exactly."""
    for resample in range(len(clusters)):
        filled = uint64(0)
        for cluster in clusters[resample]:
            for observation in range(bounds[cluster], bounds[cluster + 1]):
                out[resample, filled] = observation
                filled += uint64(1)
