"""The matrix exponential, by scaling and squaring around the Padé approximant of degree 13.

Higham (2005), "The scaling and squaring method for the matrix exponential revisited". The scale comes from norms of
powers, as in Al-Mohy and Higham (2009), so a large entry off the diagonal of a triangle costs no digits.
"""

import math

import numpy as np

from mcmc_kernels.jit import kernel, vector_kernel
from mcmc_kernels.maths.lapack import Routines, all_finite, copy, fill, multiply
from mcmc_kernels.maths.linear import Floats
from mcmc_kernels.maths.linear import solve as solve_small
from mcmc_kernels.maths.pivoted import factorise, solve
from mcmc_kernels.native.fortran import shifted

_COEFFICIENTS = tuple(math.comb(13, k) / math.perm(26, k) for k in range(14))
_LARGEST_NORM = 4.25  # At which the approximant is exact to rounding.
_SMALLEST_RATIO = 2.0**-100  # Of a power's root to the norm. Below it, the power may have underflowed.
_FEW_FOR_PRODUCTS, _FEW_FOR_SOLVES = 4, 16  # Rows, up to which loops beat the library.


def room_for_expm(n: int) -> int:
    return 6 * n * n + 2 * n


@vector_kernel
def _product(routines: Routines, a: Floats, b: Floats, out: Floats, n: int) -> None:
    if n > _FEW_FOR_PRODUCTS:
        multiply(routines, (a, n, 0), (b, n, 0), (out, n), (n, n, n), 1.0, 0.0)
        return
    for i in range(n):
        for j in range(n):
            total = 0.0
            for k in range(n):
                total += a[i * n + k] * b[k * n + j]
            out[i * n + j] = total


@vector_kernel
def _squarings(a: Floats, work: Floats, n: int) -> int:
    """From the fifth and sixth powers of `abs(a)`, whose norms are the largest of their row sums."""
    unit = _LARGEST_NORM / n
    for k in range(n * n):
        unit = max(unit, abs(a[k]))
    sums, following, ratio, scale = work, shifted(work, n), _SMALLEST_RATIO, 1 / unit
    fill(sums, 1.0, n)
    for power in range(1, 7):
        norm = 0.0
        for i in range(n):
            total = 0.0
            for j in range(n):
                total += abs(a[i * n + j] * scale) * sums[j]
            following[i], norm = total, max(norm, total)
        sums, following = following, sums
        if power >= 5:
            ratio = max(ratio, norm ** (1 / power))
    return max(math.ceil(math.log2(unit) + math.log2(ratio / _LARGEST_NORM)), 0)


@vector_kernel
def _alternate_terms(routines: Routines, powers: Floats, first: int, out: Floats, spare: Floats, n: int) -> None:
    """The polynomial in the square with every other coefficient, given the second, fourth and sixth powers."""
    size, c = n * n, _COEFFICIENTS
    second, fourth, sixth = powers, shifted(powers, size), shifted(powers, 2 * size)
    for k in range(size):
        spare[k] = c[first + 12] * sixth[k] + c[first + 10] * fourth[k] + c[first + 8] * second[k]
    _product(routines, sixth, spare, out, n)
    for k in range(size):
        out[k] += c[first + 6] * sixth[k] + c[first + 4] * fourth[k] + c[first + 2] * second[k]
    for i in range(n):
        out[i * n + i] += c[first]


@kernel
def _approximant(routines: Routines, a: Floats, out: Floats, work: Floats, n: int) -> None:
    size = n * n
    even, odd, second = work, shifted(work, size), shifted(work, 2 * size)
    fourth, sixth = shifted(second, size), shifted(second, 2 * size)
    _product(routines, a, a, second, n)
    _product(routines, second, second, fourth, n)
    _product(routines, second, fourth, sixth, n)
    _alternate_terms(routines, second, 1, even, out, n)
    _product(routines, a, even, odd, n)
    _alternate_terms(routines, second, 0, even, out, n)
    denominator, numerator, factors, spare = even, odd, second, shifted(second, size + n)
    for k in range(size):
        denominator[k], numerator[k] = even[k] - odd[k], even[k] + odd[k]
    if n > _FEW_FOR_SOLVES:
        factorise(routines, denominator, factors, spare, 1, n)
        solve(routines, factors, numerator, out, spare, 1, n, n, 0)
    else:
        solve_small(denominator, numerator, out, factors, 1, n, n)


@kernel
def expm(routines: Routines, a: Floats, out: Floats, work: Floats, count: int, n: int) -> None:
    size = n * n
    for first in range(0, count * size, size):
        matrix, result = shifted(a, first), shifted(out, first)
        if not all_finite(matrix, size):
            fill(result, np.nan, size)
            continue
        squarings = _squarings(matrix, work, n)
        scale = math.ldexp(1.0, -squarings)
        for k in range(size):
            work[k] = matrix[k] * scale
        _approximant(routines, work, result, shifted(work, size), n)
        for _ in range(squarings):
            _product(routines, result, result, work, n)
            copy(work, result, size)
