"""Moments and order statistics of resamples, without ever holding more than one resample's indices."""

import numpy as np
from numba import int64, uint64

from mcmc_kernels.jit import inline, kernel, vector_kernel
from mcmc_kernels.native.instructions import fma, prefetch
from mcmc_kernels.random.continuous import gamma
from mcmc_kernels.random.counts import draw_binomial
from mcmc_kernels.random.stream import Stream, next_bits, restart, sfc64
from mcmc_kernels.resampling.indices import Scheme, fill_indices, fill_uniform
from mcmc_kernels.struct import Indices, Matrix, Vector

TILE = 2**10


@kernel
def _sum(values: Vector, indices: np.ndarray) -> float:
    """Four running sums hide the latency of an addition. Vector gathers are slower on many processors."""
    a = b = c = d = 0.0
    whole = len(indices) & ~3
    for quarter in range(whole >> 2):
        i = uint64(4 * quarter)
        a, b = a + values[indices[i]], b + values[indices[i + uint64(1)]]
        c, d = c + values[indices[i + uint64(2)]], d + values[indices[i + uint64(3)]]
    for i in range(whole, len(indices)):
        a += values[indices[i]]
    return (a + b) + (c + d)


@kernel
def _squares(values: Vector, indices: np.ndarray, centre: float) -> float:
    a = b = 0.0
    for half in range(len(indices) >> 1):
        i = uint64(2 * half)
        first, second = values[indices[i]] - centre, values[indices[i + uint64(1)]] - centre
        a, b = a + first * first, b + second * second
    if len(indices) & 1:
        a += (values[indices[-1]] - centre) ** 2
    return a + b


@kernel
def resample_moments(
    scheme: Scheme, keys: np.ndarray, rows: Matrix, indices: np.ndarray, second: bool, out: np.ndarray
) -> None:
    """`out[resample, row]` gets the mean and, if `second`, the sum of squares about it. `indices` is scratch space."""
    for resample in range(len(keys)):
        fill_indices(scheme, keys[resample], indices)
        for row in range(len(rows)):
            mean = _sum(rows[row], indices) / len(indices)
            out[resample, row, 0] = mean
            out[resample, row, 1] = _squares(rows[row], indices, mean) if second else 0.0


@kernel
def _tile_sums(stream: Stream, values: Vector, start: int, count: int, centre: float) -> tuple[float, float]:
    """The sum, and the sum of squares, of `count` values less `centre`, drawn from the tile that begins at `start`."""
    a, b, c, counter = stream.a, stream.b, stream.c, stream.counter
    tile, mask, total, squares = values[start:], uint64(TILE - 1), 0.0, 0.0
    for i in range(0, TILE, 8):  # In order, which memory serves far faster than it does random first touches.
        prefetch(tile, i)
    for _ in range(count // 6):
        bits, a, b, c, counter = sfc64(a, b, c, counter)
        u, v = tile[bits & mask] - centre, tile[(bits >> uint64(10)) & mask] - centre
        w, x = tile[(bits >> uint64(20)) & mask] - centre, tile[(bits >> uint64(30)) & mask] - centre
        y, z = tile[(bits >> uint64(40)) & mask] - centre, tile[(bits >> uint64(50)) & mask] - centre
        total += ((u + v) + (w + x)) + (y + z)
        squares += fma(u, u, fma(v, v, fma(w, w, fma(x, x, fma(y, y, z * z)))))
    bits, stream.a, stream.b, stream.c, stream.counter = sfc64(a, b, c, counter)
    for _ in range(count % 6):
        x, bits = tile[bits & mask] - centre, bits >> uint64(10)
        total, squares = total + x, squares + x * x
    return total, squares


@inline
def _sums(stream: Stream, key: np.ndarray, values: Vector, indices: np.ndarray, centre: float) -> tuple[float, float]:
    restart(stream, key)
    n = left = len(values)
    total, squares, rest = 0.0, 0.0, n % TILE
    for start in range(0, n - rest, TILE):
        count = draw_binomial(stream, float(left), TILE / (n - start))
        first, second = _tile_sums(stream, values, start, count, centre)
        total, squares, left = total + first, squares + second, left - count
    if left:
        fill_uniform(stream, n - rest, rest, indices, int64(0), left)
        total += _sum(values, indices[:left]) - left * centre
        squares += _squares(values, indices[:left], centre)
    return total, squares


@kernel
def tiled_moments(stream: Stream, keys: np.ndarray, rows: Matrix, indices: np.ndarray, out: np.ndarray) -> None:
    """The same for simple resampling. Order does not matter to a sum, so a resample is drawn one tile at a time.

    The tiles' counts are multinomial. A tile stays in the nearest cache, and any ten random bits are an index into it.
    """
    n = rows.shape[1]
    for resample in range(len(keys)):
        for row in range(len(rows)):
            centre = 0.0
            for _ in range(2):
                total, squares = _sums(stream, keys[resample], rows[row], indices, centre)
                centre, spread = centre + total / n, squares - total * total / n
                if spread >= 1e-3 * squares:  # Otherwise digits have cancelled: draw the same again, about its mean.
                    break
            out[resample, row, 0], out[resample, row, 1] = centre, max(spread, 0.0)


@kernel
def tiled_indices(stream: Stream, key: np.ndarray, out: np.ndarray) -> None:
    """The resample that `tiled_moments` sums for this key."""
    restart(stream, key)
    n, filled, rest = len(out), 0, len(out) % TILE
    for start in range(0, n - rest, TILE):
        count = draw_binomial(stream, float(n - filled), TILE / (n - start))
        for word in range(count // 6 + 1):
            bits = next_bits(stream)
            for _ in range(min(6, count - 6 * word)):
                out[filled] = start + int64(bits & uint64(TILE - 1))
                filled, bits = filled + 1, bits >> uint64(10)
    if filled < n:
        fill_uniform(stream, n - rest, rest, out, filled, n - filled)


@vector_kernel
def _centred_sums(values: np.ndarray, centre: float) -> tuple[float, float]:
    total = squares = 0.0
    for i in range(len(values)):
        deviation = values[i] - centre
        total, squares = total + deviation, squares + deviation * deviation
    return total, squares


@kernel
def tile_moments(rows: np.ndarray, centres: Vector, totals: Matrix, squares: Matrix) -> None:
    """The sums of each row's deviations from its centre, and of their squares, a tile at a time to limit rounding."""
    for row in range(len(rows)):
        for tile in range(totals.shape[1]):
            values = rows[row, tile * TILE : (tile + 1) * TILE]
            totals[row, tile], squares[row, tile] = _centred_sums(values, centres[row])


@kernel
def resample_orders(
    scheme: Scheme, keys: np.ndarray, orders: np.ndarray, ranks: Indices, scratch: np.ndarray, out: np.ndarray
) -> None:
    """`out[resample, row, k]` gets the position, in the sorted row, of the resample's item of rank `ranks[k]`.

    `orders` sorts each row, and `ranks` rise. Counting how often each observation was drawn replaces a selection.
    """
    indices, counts = scratch[0], scratch[1]
    for resample in range(len(keys)):
        fill_indices(scheme, keys[resample], indices)
        for i in range(len(counts)):
            counts[i] = 0
        for i in range(len(indices)):
            counts[indices[i]] += 1
        for row in range(len(orders)):
            position, seen = uint64(0), 0
            for k in range(len(ranks)):
                while seen <= ranks[k]:
                    seen += int64(counts[orders[row, position]])
                    position += uint64(1)
                out[resample, row, k] = int64(position) - 1


@kernel
def draw_orders(stream: Stream, keys: np.ndarray, n: int, ranks: Indices, out: np.ndarray) -> None:
    """The same for one row and simple resampling, in time that does not depend on `n`.

    A resample's sorted positions are n times sorted uniforms, rounded down, and the gaps between chosen ranks of sorted
    uniforms are Dirichlet. So this is exact.
    """
    for resample in range(len(keys)):
        restart(stream, keys[resample])
        level, previous = 0.0, -1
        for k in range(len(ranks)):
            below, above = gamma(stream, float(ranks[k] - previous)), gamma(stream, float(n - ranks[k]))
            level, previous = level + (1.0 - level) * below / (below + above), ranks[k]
            out[resample, 0, k] = min(int64(level * n), n - 1)
