"""Products, Cholesky factors and triangular solves of large matrices, which are laid out as in `linear`."""

import numpy as np

from mcmc_kernels.jit import kernel
from mcmc_kernels.maths.lapack import (
    BLOCK,
    POTRF,
    POTRI,
    UPPER,
    Routines,
    copy,
    copy_lower,
    divide_from_left,
    divide_from_right,
    fill,
    has_usable_diagonal,
    mirror_lower,
    multiply,
)
from mcmc_kernels.maths.linear import Floats
from mcmc_kernels.native.fortran import call_fortran, shifted


@kernel
def matrix_product(
    routines: Routines,
    a: Floats,
    b: Floats,
    out: Floats,
    count: int,
    rows: int,
    terms: int,
    columns: int,
    a_is_transposed: int,
    b_is_transposed: int,
) -> None:
    for item in range(count):
        left = (shifted(a, item * rows * terms), rows if a_is_transposed else terms, a_is_transposed)
        right = (shifted(b, item * terms * columns), terms if b_is_transposed else columns, b_is_transposed)
        result = (shifted(out, item * rows * columns), columns)
        multiply(routines, left, right, result, (rows, terms, columns), 1.0, 0.0)


@kernel
def try_cholesky(routines: Routines, a: Floats, factor: Floats, n: int) -> bool:
    """Of one matrix. An entry that is not finite reaches the diagonal, where some libraries do not look for it."""
    copy_lower(a, factor, n)
    return call_fortran(routines[POTRF], (UPPER, n, factor, n, 0)) == 0 and has_usable_diagonal(factor, n)


@kernel
def cholesky(routines: Routines, a: Floats, out: Floats, count: int, n: int) -> None:
    """The lower factor, from the lower triangle of `a`."""
    for first in range(0, count * n * n, n * n):
        if not try_cholesky(routines, shifted(a, first), shifted(out, first), n):
            fill(shifted(out, first), np.nan, n * n)


@kernel
def lower_inverse(routines: Routines, factors: Floats, out: Floats, count: int, n: int) -> None:
    """The lower triangle of the inverse of `factor @ factor.T`."""
    for first in range(0, count * n * n, n * n):
        inverse = shifted(out, first)
        copy_lower(shifted(factors, first), inverse, n)
        if not has_usable_diagonal(inverse, n) or call_fortran(routines[POTRI], (UPPER, n, inverse, n, 0)):
            fill(inverse, np.nan, n * n)


@kernel
def solve_triangle(
    routines: Routines, a: Floats, b: Floats, out: Floats, count: int, n: int, m: int, is_transposed: int
) -> None:
    """Solve for `m` columns with the lower triangle of `a`, or with the transpose of that."""
    copy(b, out, count * n * m)
    for item in range(count):
        lower, x = shifted(a, item * n * n), shifted(out, item * n * m)
        if has_usable_diagonal(lower, n):
            divide_from_left(routines, (lower, n, is_transposed), x, m, n, m)
        else:
            fill(x, np.nan, n * m)


@kernel
def _through_block(routines: Routines, factor: Floats, adjoint: Floats, whole: Floats, size: int, stride: int) -> None:
    """Pull back through a block on the diagonal, in place. `whole` gets the result plus its transpose."""
    for i in range(size):
        for j in range(i + 1, size):
            adjoint[i * stride + j] = 0.0
    multiply(routines, (factor, stride, 1), (adjoint, stride, 0), (whole, size), (size, size, size), 1.0, 0.0)
    mirror_lower(whole, size, size)
    divide_from_left(routines, (factor, stride, 1), whole, size, size, size)
    divide_from_right(routines, (factor, stride, 0), whole, size, size, size)
    for i in range(size):
        for j in range(i):
            adjoint[i * stride + j] = whole[i * size + j]
        adjoint[i * stride + i] = 0.5 * whole[i * size + i]


@kernel
def cholesky_pullback(
    routines: Routines, factors: Floats, adjoints: Floats, out: Floats, work: Floats, count: int, n: int
) -> None:
    """The adjoint of a lower triangle from that of its factor, in twice the factorisation's operations.

    It is the blocked algorithm of Murray (2016), "Differentiation of the Cholesky decomposition". Each block of the
    diagonal has rows to its left, columns below it, and a corner between those. `work` has room for one block.
    """
    for first in range(0, count * n * n, n * n):
        factor, adjoint = shifted(factors, first), shifted(out, first)
        copy_lower(shifted(adjoints, first), adjoint, n)
        for stop in range(n, 0, -BLOCK):
            start = max(stop - BLOCK, 0)
            size, rest = stop - start, n - stop
            left, block, corner, below = start * n, start * n + start, stop * n, stop * n + start
            rows, of_rows = (shifted(factor, left), n, 0), (shifted(adjoint, left), n)
            if rest:
                of_columns, of_block = shifted(adjoint, below), (shifted(adjoint, block), n)
                divide_from_right(routines, (shifted(factor, block), n, 0), of_columns, n, rest, size)
                of_corner, as_rows = (shifted(adjoint, corner), n), (of_columns, n, 1)
                multiply(routines, (of_columns, n, 0), rows, of_corner, (rest, size, start), -1.0, 1.0)
                multiply(routines, as_rows, (shifted(factor, below), n, 0), of_block, (size, rest, size), -1.0, 1.0)
                multiply(routines, as_rows, (shifted(factor, corner), n, 0), of_rows, (size, rest, start), -1.0, 1.0)
            _through_block(routines, shifted(factor, block), shifted(adjoint, block), work, size, n)
            multiply(routines, (work, size, 0), rows, of_rows, (size, size, start), -1.0, 1.0)
