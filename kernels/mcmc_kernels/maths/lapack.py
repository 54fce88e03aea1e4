"""The routines of BLAS and LAPACK that we call, and the steps that the kernels around them share.

Our matrices lie by rows, so Fortran sees each as its transpose. A `stride` is the distance between two rows.
"""

from functools import cache
from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from mcmc_kernels.jit import inline, vector_kernel
from mcmc_kernels.maths.linear import Floats
from mcmc_kernels.native.fortran import call_fortran, scipy_address

Routines = Annotated[NDArray[np.int64], types.CPointer(types.int64)]  # What `addresses` gives.

_OF_BLAS = ("dgemm", "dtrsm", "dtrsv")
_OF_LAPACK = (
    "dpotrf",
    "dpotri",
    "dgetrf",
    "dgetrs",
    "dgetri",
    "dsyevd",
    "dgeqrf",
    "dorgqr",
    "dgbsv",
    "dpbtrf",
    "dtbtrs",
)
GEMM, TRSM, TRSV, POTRF, POTRI, GETRF, GETRS, GETRI, SYEVD, GEQRF, ORGQR, GBSV, PBTRF, TBTRS = range(14)

AS_IS, TRANSPOSED, UPPER, LOWER, LEFT, RIGHT, NOT_UNIT, VECTORS, NO_VECTORS = np.frombuffer(b"NTULLRNVN", np.uint8)
BLOCK = 64  # The rows in a block, for which blocked routines are given work space.


@cache
def addresses() -> NDArray[np.int64]:
    of_blas = [scipy_address("blas", name) for name in _OF_BLAS]
    return np.array(of_blas + [scipy_address("lapack", name) for name in _OF_LAPACK], np.int64)


@inline
def letter(is_transposed: int) -> np.uint8:
    return TRANSPOSED if is_transposed else AS_IS


@vector_kernel
def copy(source: Floats, target: Floats, size: int) -> None:
    for k in range(size):
        target[k] = source[k]


@vector_kernel
def fill(target: Floats, value: float, size: int) -> None:
    for k in range(size):
        target[k] = value


@vector_kernel
def all_finite(x: Floats, size: int) -> bool:
    count = 0
    for k in range(size):
        count += abs(x[k]) < np.inf
    return count == size


@vector_kernel
def copy_transposed(source: Floats, target: Floats, rows: int, columns: int) -> None:
    """The source has this many rows and columns."""
    for start in range(0, rows, BLOCK):
        for j in range(columns):
            for i in range(start, min(start + BLOCK, rows)):
                target[j * rows + i] = source[i * columns + j]


@vector_kernel
def mirror_lower(a: Floats, n: int, stride: int) -> None:
    """Make a matrix symmetric, from its lower triangle."""
    for start in range(0, n, BLOCK):
        for j in range(min(start + BLOCK, n)):
            for i in range(max(start, j + 1), min(start + BLOCK, n)):
                a[j * stride + i] = a[i * stride + j]


@vector_kernel
def copy_lower(source: Floats, target: Floats, n: int) -> None:
    """The lower triangle, with zeros above it."""
    for i in range(n):
        for j in range(i + 1):
            target[i * n + j] = source[i * n + j]
        for j in range(i + 1, n):
            target[i * n + j] = 0.0


@inline
def has_usable_diagonal(a: Floats, n: int) -> bool:
    """Whether it is finite and has no zero."""
    count = 0
    for i in range(n):
        count += 0 < abs(a[i * n + i]) < np.inf
    return count == n


# An operand is a pointer, a stride, and whether the matrix there is to be transposed.
Operand = tuple[Floats, int, int]


@inline
def multiply(
    routines: Routines,
    a: Operand,
    b: Operand,
    out: tuple[Floats, int],
    sizes: tuple[int, int, int],
    sign: float,
    kept: float,
) -> None:
    """`out = sign * a @ b + kept * out`. The sizes are its rows, the terms of each sum, and its columns."""
    rows, terms, columns = sizes
    arguments = (letter(b[2]), letter(a[2]), columns, rows, terms, sign, b[0], b[1], a[0], a[1], kept, out[0], out[1])
    call_fortran(routines[GEMM], arguments)


@inline
def divide_from_left(routines: Routines, lower: Operand, x: Floats, stride: int, rows: int, columns: int) -> None:
    """`x = inv(lower) @ x`."""
    a, own_stride, is_transposed = lower
    if columns == 1:
        call_fortran(routines[TRSV], (UPPER, letter(not is_transposed), NOT_UNIT, rows, a, own_stride, x, stride))
    else:
        arguments = (RIGHT, UPPER, letter(is_transposed), NOT_UNIT, columns, rows, 1.0, a, own_stride, x, stride)
        call_fortran(routines[TRSM], arguments)


@inline
def divide_from_right(routines: Routines, lower: Operand, x: Floats, stride: int, rows: int, columns: int) -> None:
    """`x = x @ inv(lower)`."""
    a, own_stride, is_transposed = lower
    arguments = (LEFT, UPPER, letter(is_transposed), NOT_UNIT, columns, rows, 1.0, a, own_stride, x, stride)
    call_fortran(routines[TRSM], arguments)
