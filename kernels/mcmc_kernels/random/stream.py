"""SFC64 (Doty-Humphrey) with ziggurat variates (Marsaglia and Tsang 2000), equal to NumPy's to the bit."""

import math
from typing import Self

import numpy as np
from numba import int64, uint64

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.native.ziggurat import (
    EXPONENTIAL_EDGE,
    EXPONENTIAL_HEIGHT,
    EXPONENTIAL_INNER,
    EXPONENTIAL_WIDTH,
    NORMAL_EDGE,
    NORMAL_EDGE_INVERSE,
    NORMAL_HEIGHT,
    NORMAL_INNER,
    NORMAL_WIDTH,
)
from mcmc_kernels.struct import Bits, Struct, Vector

# Indexed by layer and sign bit together, which saves a branch that no processor could predict.
_NORMAL_SIGNED_WIDTH = np.concatenate([NORMAL_WIDTH, -NORMAL_WIDTH])


class Stream(Struct):
    """One random stream. Nothing is buffered, so these four words are its whole state."""

    a: Bits
    b: Bits
    c: Bits
    counter: Bits

    @classmethod
    def seeded(cls, seed: np.random.SeedSequence | int) -> Self:
        """The stream of `np.random.SFC64(seed)`."""
        a, b, c, counter = np.random.SFC64(seed).state["state"]["state"].tolist()
        return cls(a=a, b=b, c=c, counter=counter)


@inline
def sfc64(a: Bits, b: Bits, c: Bits, counter: Bits) -> tuple[Bits, Bits, Bits, Bits, Bits]:
    """64 random bits and the next state, for loops that hold the state in registers."""
    bits = a + b + counter
    rotated = (c << uint64(24)) | (c >> uint64(40))
    return bits, b ^ (b >> uint64(11)), c + (c << uint64(3)), rotated + bits, counter + uint64(1)


@inline
def next_bits(stream: Stream) -> Bits:
    bits, stream.a, stream.b, stream.c, stream.counter = sfc64(stream.a, stream.b, stream.c, stream.counter)
    return bits


@inline
def uniform(stream: Stream) -> float:
    """Uniform on [0, 1)."""
    return int64(next_bits(stream) >> uint64(11)) * 2.0**-53


@inline
def open_unit(bits: Bits) -> float:
    """A point of (0, 1) from the top 52 bits. The points are symmetric about a half."""
    return (int64(bits >> uint64(12)) + 0.5) * 2.0**-52


@inline
def open_uniform(stream: Stream) -> float:
    """Uniform on (0, 1)."""
    return open_unit(next_bits(stream))


@inline
def below(stream: Stream, n: int) -> int:
    """Exactly uniform on 0 to n - 1: the incomplete last run of n values among the 2^64 is drawn again."""
    size = uint64(n)
    while True:
        bits = next_bits(stream)
        remainder = bits % size
        if bits - remainder <= uint64(0) - size:
            return int64(remainder)


@inline
def _normal_candidate(bits: Bits) -> tuple[float, bool]:
    """A point in a random layer, and whether it lies in the part that is wholly under the curve."""
    magnitude = int64((bits >> uint64(9)) & uint64(2**52 - 1))
    return magnitude * _NORMAL_SIGNED_WIDTH[bits & uint64(511)], magnitude < NORMAL_INNER[bits & uint64(255)]


@kernel
def _normal_outer(stream: Stream, bits: Bits) -> float:
    """Finish the one draw in a hundred whose candidate fell in a wedge or the tail."""
    while True:
        x, inner = _normal_candidate(bits)
        layer = int64(bits & uint64(255))
        if inner:
            return x
        while layer == 0:
            excess = -NORMAL_EDGE_INVERSE * math.log1p(-uniform(stream))
            if -2.0 * math.log1p(-uniform(stream)) > excess * excess:
                return -(NORMAL_EDGE + excess) if bits & uint64(1 << 17) else NORMAL_EDGE + excess
        floor = NORMAL_HEIGHT[layer]
        if (NORMAL_HEIGHT[layer - 1] - floor) * uniform(stream) + floor < math.exp(-0.5 * x * x):
            return x
        bits = next_bits(stream)


@inline
def normal(stream: Stream) -> float:
    """Standard normal."""
    bits = next_bits(stream)
    x, inner = _normal_candidate(bits)
    return x if inner else _normal_outer(stream, bits)


@kernel
def fill_normal(stream: Stream, out: Vector) -> None:
    """The same values as repeated `normal`, with the state in registers."""
    a, b, c, counter = stream.a, stream.b, stream.c, stream.counter
    for i in range(out.size):
        bits, a, b, c, counter = sfc64(a, b, c, counter)
        x, inner = _normal_candidate(bits)
        if not inner:
            stream.a, stream.b, stream.c, stream.counter = a, b, c, counter
            x = _normal_outer(stream, bits)
            a, b, c, counter = stream.a, stream.b, stream.c, stream.counter
        out[i] = x
    stream.a, stream.b, stream.c, stream.counter = a, b, c, counter


@inline
def _exponential_candidate(bits: Bits) -> tuple[float, bool]:
    layer, magnitude = (bits >> uint64(3)) & uint64(255), int64(bits >> uint64(11))
    return magnitude * EXPONENTIAL_WIDTH[layer], magnitude < EXPONENTIAL_INNER[layer]


@kernel
def _exponential_outer(stream: Stream, bits: Bits) -> float:
    while True:
        x, inner = _exponential_candidate(bits)
        layer = (bits >> uint64(3)) & uint64(255)
        if inner:
            return x
        if layer == 0:
            return EXPONENTIAL_EDGE - math.log1p(-uniform(stream))
        floor = EXPONENTIAL_HEIGHT[layer]
        if (EXPONENTIAL_HEIGHT[layer - uint64(1)] - floor) * uniform(stream) + floor < math.exp(-x):
            return x
        bits = next_bits(stream)


@inline
def exponential(stream: Stream) -> float:
    """Standard exponential. Its negative is the log of a uniform, without the cost of a `log`."""
    bits = next_bits(stream)
    x, inner = _exponential_candidate(bits)
    return x if inner else _exponential_outer(stream, bits)


@kernel
def fill_exponential(stream: Stream, out: Vector) -> None:
    """The same values as repeated `exponential`, with the state in registers."""
    a, b, c, counter = stream.a, stream.b, stream.c, stream.counter
    for i in range(out.size):
        bits, a, b, c, counter = sfc64(a, b, c, counter)
        x, inner = _exponential_candidate(bits)
        if not inner:
            stream.a, stream.b, stream.c, stream.counter = a, b, c, counter
            x = _exponential_outer(stream, bits)
            a, b, c, counter = stream.a, stream.b, stream.c, stream.counter
        out[i] = x
    stream.a, stream.b, stream.c, stream.counter = a, b, c, counter


@kernel
def fill_open_uniform(stream: Stream, out: Vector) -> None:
    """The same values as repeated `open_uniform`, with the state in registers."""
    a, b, c, counter = stream.a, stream.b, stream.c, stream.counter
    for i in range(out.size):
        bits, a, b, c, counter = sfc64(a, b, c, counter)
        out[i] = open_unit(bits)
    stream.a, stream.b, stream.c, stream.counter = a, b, c, counter


@kernel
def restart(stream: Stream, key: np.ndarray) -> None:
    """Begin another stream, whose state is these four random words."""
    stream.a, stream.b, stream.c, stream.counter = key[0], key[1], key[2], key[3]
