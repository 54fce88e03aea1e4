"""NumPy's arithmetic on int64, where it is more than one instruction. Results wrap, and division by zero gives 0."""

from mcmc_kernels.jit import kernel


@kernel
def quotient(a: int, b: int) -> int:
    if b == -1:  # The most negative integer has no opposite, and wraps to itself.
        return -a
    return a // b


@kernel
def modulo(a: int, b: int) -> int:
    if b == -1:
        return 0
    return a % b


@kernel
def integer_power(base: int, exponent: int) -> int:
    """By repeated squaring. A negative exponent gives 1, so the caller must test for it."""
    result = 1
    while exponent > 0:
        if exponent & 1:
            result *= base
        base *= base
        exponent >>= 1
    return result
