"""Dense linear algebra on `count` matrices laid end to end by rows, in flat arrays or behind pointers.

A matrix with no answer gives NaNs, so that the point is rejected and the chain goes on.
"""

import math
from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from mcmc_kernels.jit import vector_kernel

# Generated code passes a bare pointer.
Floats = Annotated[NDArray[np.float64], types.CPointer(types.float64)]


@vector_kernel
def _dot(a: Floats, start_a: int, b: Floats, start_b: int, length: int) -> float:
    total = 0.0
    for k in range(length):
        total += a[np.uint64(start_a + k)] * b[np.uint64(start_b + k)]
    return total


@vector_kernel
def _subtract_row(x: Floats, target: int, source: int, multiple: float, length: int) -> None:
    for k in range(length):
        x[np.uint64(target + k)] -= multiple * x[np.uint64(source + k)]


@vector_kernel
def cholesky(a: Floats, out: Floats, count: int, n: int) -> None:
    """The lower factor, from the lower triangle of `a`."""
    for first in range(0, count * n * n, n * n):
        failed = False
        for i in range(n):
            row = first + i * n
            for j in range(i):
                out[row + j] = (a[row + j] - _dot(out, row, out, first + j * n, j)) / out[first + j * n + j]
            pivot = a[row + i] - _dot(out, row, out, row, i)
            failed |= not pivot > 0
            out[row + i] = math.sqrt(pivot)
            for j in range(i + 1, n):
                out[row + j] = 0.0
        for k in range(n * n if failed else 0):
            out[first + k] = np.nan


@vector_kernel
def solve_lower(a: Floats, b: Floats, out: Floats, count: int, n: int, m: int) -> None:
    """Solve `a @ out = b` for `m` columns, from the lower triangle of `a`. `out` may be `b`."""
    for item in range(count):
        first = item * n * m
        for i in range(n):
            row, target = (item * n + i) * n, first + i * m
            pivot = a[row + i] if a[row + i] != 0 else np.nan
            if m == 1:
                out[target] = (b[target] - _dot(a, row, out, first, i)) / pivot
                continue
            for k in range(m):
                out[target + k] = b[target + k]
            for j in range(i):
                _subtract_row(out, target, first + j * m, a[row + j], m)
            for k in range(m):
                out[target + k] /= pivot


@vector_kernel
def _eliminate(a: Floats, start: int, work: Floats, n: int, x: Floats, first: int, m: int) -> None:
    """Gaussian elimination with row pivoting, of a copy of one matrix in `work`, and of `m` columns in `x` with it."""
    for k in range(n * n):
        work[k] = a[start + k]
    for j in range(n):
        best = j
        for i in range(j + 1, n):
            best = i if abs(work[i * n + j]) > abs(work[best * n + j]) else best
        if best != j:  # One row changes sign, which keeps the determinant.
            for k in range(n):
                work[j * n + k], work[best * n + k] = work[best * n + k], -work[j * n + k]
            for k in range(first, first + m):
                x[j * m + k], x[best * m + k] = x[best * m + k], -x[j * m + k]
        for i in range(j + 1, n if work[j * n + j] != 0 else 0):
            multiple = work[i * n + j] / work[j * n + j]
            _subtract_row(work, i * n + j, j * n + j, multiple, n - j)
            _subtract_row(x, first + i * m, first + j * m, multiple, m)


@vector_kernel
def solve(a: Floats, b: Floats, out: Floats, work: Floats, count: int, n: int, m: int) -> None:
    """Solve `a @ out = b` for `m` columns. `work` has room for one matrix."""
    for k in range(count * n * m):
        out[k] = b[k]
    for item in range(count):
        first = item * n * m
        _eliminate(a, item * n * n, work, n, out, first, m)
        for i in range(n - 1, -1, -1):
            for j in range(i + 1, n):
                _subtract_row(out, first + i * m, first + j * m, work[i * n + j], m)
            for k in range(first + i * m, first + (i + 1) * m):
                out[k] = out[k] / work[i * n + i] if work[i * n + i] != 0 else np.nan


@vector_kernel
def slogdet(a: Floats, out: Floats, work: Floats, count: int, n: int) -> None:
    """The sign of each determinant, and the log of its size."""
    for item in range(count):
        _eliminate(a, item * n * n, work, n, out, 0, 0)
        out[2 * item], out[2 * item + 1] = 1.0, 0.0
        for i in range(n):
            out[2 * item] *= np.sign(work[i * n + i])
            out[2 * item + 1] += math.log(abs(work[i * n + i]))
