"""What the loops of generated code call. As kernels they are cached, and so compiled once for all models."""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel, vector_kernel
from mcmc_kernels.maths.elementary import MANTISSA, ONE_BITS, bits, exp, from_bits, log
from mcmc_kernels.maths.elementary import decay as _decay
from mcmc_kernels.maths.elementary import log1p as _log1p
from mcmc_kernels.maths.linear import Floats
from mcmc_kernels.native.instructions import fma

_BLOCK = 1000  # So many factors below 2 cannot overflow.


@kernel
def vector_exp(x: float) -> float:
    return exp(x)


@kernel
def vector_log(x: float) -> float:
    return log(x)


@kernel
def vector_log1p(x: float) -> float:
    return _log1p(x)


@kernel
def decay(x: float) -> float:
    return _decay(x)


@inline
def _recur(state: float, factor: float, added: Floats, states: Floats, n: int, first: int, way: int) -> None:
    """Four steps at a time, so that only one product in four waits for the last. `first` is the place of the state."""
    square, behind = factor * factor, first + min(way, 0)
    in_fours = n // 4 * 4 if 1e-50 < abs(factor) < 1e50 else 0
    states[first] = state
    for t in range(0, in_fours, 4):
        at, to = behind + way * t, first + way * t
        one, three = added[at], added[at + 2 * way]
        two, four = fma(factor, one, added[at + way]), fma(factor, three, added[at + 3 * way])
        states[to + way] = fma(factor, state, one)
        states[to + 2 * way] = halfway = fma(square, state, two)
        states[to + 3 * way] = fma(factor, halfway, three)
        states[to + 4 * way] = state = fma(square * square, state, fma(square, two, four))
    for t in range(in_fours, n):
        states[first + way * (t + 1)] = state = fma(factor, state, added[behind + way * t])


@kernel
def recur_forward(state: float, factor: float, added: Floats, states: Floats, n: int) -> None:
    """`states[t + 1] = factor * states[t] + added[t]`, from this first state."""
    _recur(state, factor, added, states, n, 0, 1)


@kernel
def recur_backward(state: float, factor: float, added: Floats, states: Floats, n: int) -> None:
    """`states[t] = factor * states[t + 1] + added[t]`, from this last state."""
    _recur(state, factor, added, states, n, n, -1)


@vector_kernel
def sum_log(x: Floats, n: int) -> float:
    """The sum of the logs of `n` numbers, by adding their exponents and taking one log for each block of mantissas."""
    total = 0.0
    for start in range(0, n, _BLOCK):
        length = min(_BLOCK, n - start)
        product, exponents, unusual = 1.0, np.int64(0), np.int64(0)
        for k in range(length):
            word = bits(x[np.uint64(start + k)])
            product *= from_bits(word & MANTISSA | ONE_BITS)
            exponent = np.int64(np.uint64(word) >> np.uint64(52))
            exponents += exponent
            unusual |= (exponent - 1) | (2046 - exponent)
        if unusual >= 0:  # Its sign is set by any number that is negative, zero, subnormal, infinite or NaN.
            total += math.log(product) + (exponents - 1023 * length) * math.log(2.0)
        else:
            for k in range(length):
                total += math.log(x[np.uint64(start + k)])
    return total
