"""Solves, determinants and inverses of large square matrices, from one factorisation that they share.

A factorisation is `n + 1` rows. It is LAPACK's LU factors of the transpose, above a row of their pivots, which count
from 1. If the matrix is symmetric and positive definite it is the Cholesky factor, at half the cost, above a row of
zeros. If the matrix is not finite it is NaNs.

The pivots are negated for a covariance that only rounding keeps from being positive definite. It has no solves, since
they would give a huge quadratic form of either sign, and so a false peak in a density.
"""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.maths.dense import lower_inverse, try_cholesky
from mcmc_kernels.maths.lapack import (
    BLOCK,
    GETRF,
    GETRI,
    GETRS,
    Routines,
    all_finite,
    copy,
    copy_transposed,
    divide_from_left,
    fill,
    has_usable_diagonal,
    letter,
    mirror_lower,
)
from mcmc_kernels.maths.linear import Floats
from mcmc_kernels.native.fortran import as_integers, call_fortran, shifted

_ROUNDING = 2.0**-50  # Of each term, with a margin.


@kernel
def _is_symmetric(a: Floats, n: int) -> bool:
    for start in range(0, n, BLOCK):
        for j in range(min(start + BLOCK, n)):
            for i in range(max(start, j + 1), min(start + BLOCK, n)):
                if a[j * n + i] != a[i * n + j]:
                    return False
    return True


@kernel
def _is_nearly_definite(routines: Routines, a: Floats, spare: Floats, n: int) -> bool:
    """Whether a change to the diagonal that is no more than rounding makes it positive definite."""
    copy(a, spare, n * n)
    for i in range(n):
        spare[i * n + i] *= 1 + n * _ROUNDING
    return try_cholesky(routines, spare, spare, n)


@inline
def _can_solve(factors: Floats, n: int) -> bool:
    return has_usable_diagonal(factors, n) and factors[n * n] >= 0


@kernel
def factorise(routines: Routines, a: Floats, out: Floats, work: Floats, count: int, n: int) -> None:
    """`work` has room for one row."""
    pivots = as_integers(work)
    for item in range(count):
        matrix, factors = shifted(a, item * n * n), shifted(out, item * (n + 1) * n)
        is_symmetric = _is_symmetric(matrix, n)
        if is_symmetric and try_cholesky(routines, matrix, factors, n):
            fill(shifted(factors, n * n), 0.0, n)
        elif all_finite(matrix, n * n):
            sign = -1 if is_symmetric and _is_nearly_definite(routines, matrix, factors, n) else 1
            copy(matrix, factors, n * n)
            call_fortran(routines[GETRF], (n, n, factors, n, pivots, 0))
            for i in range(n):
                factors[n * n + i] = sign * pivots[i]
        else:
            fill(factors, np.nan, (n + 1) * n)


@kernel
def _read_pivots(factors: Floats, work: Floats, n: int) -> None:
    pivots = as_integers(work)
    for i in range(n):
        pivots[i] = int(factors[n * n + i])


@kernel
def solve(
    routines: Routines,
    factorised: Floats,
    b: Floats,
    out: Floats,
    work: Floats,
    count: int,
    n: int,
    m: int,
    is_transposed: int,
) -> None:
    """Solve for `m` columns with the matrix or its transpose. `work` has room for `m + 1` columns."""
    for item in range(count):
        factors = shifted(factorised, item * (n + 1) * n)
        given, x = shifted(b, item * n * m), shifted(out, item * n * m)
        if not _can_solve(factors, n):
            fill(x, np.nan, n * m)
        elif factors[n * n] == 0:
            copy(given, x, n * m)
            divide_from_left(routines, (factors, n, 0), x, m, n, m)
            divide_from_left(routines, (factors, n, 1), x, m, n, m)
        else:
            columns = shifted(work, n)
            _read_pivots(factors, work, n)
            copy_transposed(given, columns, n, m)
            call_fortran(routines[GETRS], (letter(not is_transposed), n, m, factors, n, work, columns, n, 0))
            copy_transposed(columns, x, m, n)


@kernel
def slogdet(factorised: Floats, out: Floats, count: int, n: int) -> None:
    """The sign of each determinant, and the log of its size."""
    for item in range(count):
        factors, sign, log_size = shifted(factorised, item * (n + 1) * n), 1.0, 0.0
        for i in range(n):
            entry, pivot = factors[i * n + i], abs(factors[n * n + i])
            sign *= np.sign(entry) if pivot == 0 or pivot == i + 1 else -np.sign(entry)
            log_size += math.log(abs(entry))
        out[2 * item], out[2 * item + 1] = sign, 2 * log_size if factors[n * n] == 0 else log_size


@kernel
def invert(routines: Routines, factorised: Floats, out: Floats, work: Floats, count: int, n: int) -> None:
    """`work` has room for `BLOCK + 1` rows."""
    for item in range(count):
        factors, inverse = shifted(factorised, item * (n + 1) * n), shifted(out, item * n * n)
        if not _can_solve(factors, n):
            fill(inverse, np.nan, n * n)
        elif factors[n * n] == 0:
            lower_inverse(routines, factors, inverse, 1, n)
            mirror_lower(inverse, n, n)
        else:
            _read_pivots(factors, work, n)
            copy(factors, inverse, n * n)
            call_fortran(routines[GETRI], (n, inverse, n, work, shifted(work, n), BLOCK * n, 0))
