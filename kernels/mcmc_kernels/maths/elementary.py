"""`exp` and `log` without branches or calls, so that a loop over them vectorises. Each is within 2 ulp."""

import math

import numpy as np

from mcmc_kernels.jit import inline
from mcmc_kernels.native.instructions import fma

# The high part has 21 trailing zeros, so its product with any exponent is exact.
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_LOG2_E = 1.4426950408889634
_ROUNDER = 1.5 * 2.0**52  # Adding this rounds to an integer, which then lies in the low bits.
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
ONE_BITS = 0x3FF0000000000000
MANTISSA = (1 << 52) - 1
SMALLEST_NORMAL = 2.0**-1022

_E = tuple(1 / math.factorial(k) for k in range(2, 14))
_L = tuple(2 / (2 * k + 1) for k in range(1, 11))


@inline
def bits(x: float) -> np.int64:
    return np.float64(x).view(np.int64)


@inline
def from_bits(word: int | np.int64) -> float:
    return np.int64(word).view(np.float64)


@inline
def _scaled_exp(x: float, shift: float) -> float:
    """`exp(x) * 2**shift`, where that is a normal number."""
    rounder = _ROUNDER + 1023.0 + shift
    rounded = fma(x, _LOG2_E, rounder)
    k = rounded - rounder
    r = fma(k, -LN2_LOW, fma(k, -LN2_HIGH, x))
    s = r * r
    even = fma(fma(fma(fma(fma(_E[10], s, _E[8]), s, _E[6]), s, _E[4]), s, _E[2]), s, _E[0])
    odd = fma(fma(fma(fma(fma(_E[11], s, _E[9]), s, _E[7]), s, _E[5]), s, _E[3]), s, _E[1])
    scale = from_bits(bits(rounded) << 52)
    return fma(fma(fma(odd, r, even), s, r), scale, scale)


@inline
def exp(x: float) -> float:
    x = -746.0 if x < -746.0 else x
    x = 710.0 if x > 710.0 else x
    # The last product alone overflows or underflows, so subnormal results are rounded once.
    return _scaled_exp(x, 128.0 if x < 0 else -128.0) * (2.0**-128 if x < 0 else 2.0**128)


@inline
def decay(x: float) -> float:
    """`exp(-abs(x))`, which cannot overflow and so costs less than `exp`."""
    x = -abs(x)
    return _scaled_exp(-746.0 if x < -746.0 else x, 128.0) * 2.0**-128


@inline
def log(x: float) -> float:
    tiny = x < SMALLEST_NORMAL
    word = bits(x * 2.0**54 if tiny else x) + (ONE_BITS - _SQRT_HALF_BITS)
    # x = 2**e * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). AVX2 cannot convert an int64, hence the bits.
    e = from_bits((word >> 52) & 0x7FF | 0x4330000000000000) - (2.0**52 + 1077.0 if tiny else 2.0**52 + 1023.0)
    f = from_bits((word & MANTISSA) + _SQRT_HALF_BITS) - 1.0
    s = f / (2.0 + f)
    z = s * s
    w = z * z
    even = fma(fma(fma(fma(_L[8], w, _L[6]), w, _L[4]), w, _L[2]), w, _L[0])
    odd = fma(fma(fma(fma(_L[9], w, _L[7]), w, _L[5]), w, _L[3]), w, _L[1])
    result = fma(e, LN2_HIGH, f + fma(s, fma(fma(odd, z, even), z, -f), e * LN2_LOW))
    result = result if x < np.inf else x
    result = -np.inf if x == 0 else result
    return np.nan if x < 0 else result


@inline
def log1p(x: float) -> float:
    u = 1.0 + x
    lost = (x - (u - 1.0)) / u
    return log(u) + (lost if abs(lost) < 1.0 else 0.0)
