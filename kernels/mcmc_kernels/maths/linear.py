"""Dense linear algebra on `count` matrices laid end to end by rows, in flat arrays or behind pointers.

A matrix with no answer gives NaNs, so that the point is rejected and the chain goes on.
"""

import math
from typing import Any

import numpy as np

from mcmc_kernels.jit import inline, vector_kernel


@inline
def _dot(a: Any, start_a: int, b: Any, start_b: int, length: int) -> float:
    total = 0.0
    for k in range(length):
        total += a[np.uint64(start_a + k)] * b[np.uint64(start_b + k)]
    return total


@inline
def _subtract_row(x: Any, target: int, source: int, multiple: float, length: int) -> None:
    for k in range(length):
        x[np.uint64(target + k)] -= multiple * x[np.uint64(source + k)]


@vector_kernel
def cholesky(a: Any, out: Any, count: int, n: int) -> None:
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
def solve_lower(a: Any, b: Any, out: Any, count: int, n: int, m: int) -> None:
    """Solve `a @ out = b` for `m` columns, from the lower triangle of `a`. `out` may be `b`."""
    for item in range(count):
        first = item * n * m
        for i in range(n):
            row, target = (item * n + i) * n, first + i * m
            if m == 1:
                out[target] = (b[target] - _dot(a, row, out, first, i)) / a[row + i]
                continue
            for k in range(m):
                out[target + k] = b[target + k]
            for j in range(i):
                _subtract_row(out, target, first + j * m, a[row + j], m)
            for k in range(m):
                out[target + k] /= a[row + i]


@vector_kernel
def eliminate(ab: Any, out: Any, count: int, n: int, m: int) -> None:
    """Gauss-Jordan elimination with row pivoting, on `n` rows that each hold `a`, then `m` columns of `b`.

    The last columns of `out` solve `a @ x = b`, and the product of its diagonal is the determinant of `a`.
    """
    width = n + m
    for k in range(count * n * width):
        out[k] = ab[k]
    for first in range(0, count * n * width, n * width):
        for j in range(n):
            row = best = first + j * width
            for other in range(row + width, first + n * width, width):
                best = other if abs(out[other + j]) > abs(out[best + j]) else best
            for k in range(j, width if best != row else 0):
                out[row + k], out[best + k] = out[best + k], -out[row + k]  # The sign keeps the determinant.
            for other in range(first if m else row, first + n * width, width):
                if other != row and out[other + j] != 0 and out[row + j] != 0:
                    _subtract_row(out, other + j + 1, row + j + 1, out[other + j] / out[row + j], width - j - 1)
        for j in range(n):
            row = first + j * width
            for k in range(n, width):
                out[row + k] = out[row + k] / out[row + j] if out[row + j] != 0 else np.nan
