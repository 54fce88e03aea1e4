"""Banded matrices in SciPy's layout: a row for each diagonal from the highest down, with each entry in its own column.

The corners that lie outside the matrix are never read.
"""

import numpy as np

from mcmc_kernels.jit import kernel
from mcmc_kernels.maths.lapack import (
    GBSV,
    LOWER,
    NOT_UNIT,
    PBTRF,
    TBTRS,
    Routines,
    all_finite,
    copy,
    copy_transposed,
    fill,
    letter,
)
from mcmc_kernels.maths.linear import Floats
from mcmc_kernels.native.fortran import call_fortran, shifted


@kernel
def _by_columns(band: Floats, target: Floats, diagonals: int, n: int, above: int, spare: int) -> bool:
    """Copy a band as Fortran holds it, under `spare` rows of zeros, and say whether it is finite."""
    height = spare + diagonals
    fill(target, 0.0, height * n)
    for k in range(diagonals):
        for j in range(max(above - k, 0), min(n + above - k, n)):
            target[j * height + spare + k] = band[k * n + j]
    return all_finite(target, height * n)


@kernel
def solve(
    routines: Routines,
    bands: Floats,
    b: Floats,
    out: Floats,
    work: Floats,
    count: int,
    diagonals: int,
    n: int,
    m: int,
    below: int,
) -> None:
    """Solve for `m` columns, with pivoting. `work` has room for `diagonals + below + m + 1` rows."""
    above, height = diagonals - below - 1, diagonals + below
    columns, pivots = shifted(work, height * n), shifted(work, (height + m) * n)
    for item in range(count):
        x = shifted(out, item * n * m)
        copy_transposed(shifted(b, item * n * m), columns, n, m)
        is_finite = _by_columns(shifted(bands, item * diagonals * n), work, diagonals, n, above, below)
        if is_finite and not call_fortran(routines[GBSV], (n, below, above, m, work, height, pivots, columns, n, 0)):
            copy_transposed(columns, x, m, n)
        else:
            fill(x, np.nan, n * m)


@kernel
def solve_triangle(
    routines: Routines,
    bands: Floats,
    b: Floats,
    out: Floats,
    work: Floats,
    count: int,
    diagonals: int,
    n: int,
    m: int,
    is_transposed: int,
) -> None:
    """Solve with a lower triangle or its transpose. `work` has room for `diagonals + m` rows."""
    columns = shifted(work, diagonals * n)
    for item in range(count):
        x = shifted(out, item * n * m)
        copy_transposed(shifted(b, item * n * m), columns, n, m)
        is_finite = _by_columns(shifted(bands, item * diagonals * n), work, diagonals, n, 0, 0)
        arguments = (LOWER, letter(is_transposed), NOT_UNIT, n, diagonals - 1, m, work, diagonals, columns, n, 0)
        if is_finite and not call_fortran(routines[TBTRS], arguments):
            copy_transposed(columns, x, m, n)
        else:
            fill(x, np.nan, n * m)


@kernel
def cholesky(routines: Routines, bands: Floats, out: Floats, work: Floats, count: int, diagonals: int, n: int) -> None:
    """The lower factor, from the lower triangle, with zeros in the corner. `work` has room for one band."""
    for first in range(0, count * diagonals * n, diagonals * n):
        is_finite = _by_columns(shifted(bands, first), work, diagonals, n, 0, 0)
        if is_finite and not call_fortran(routines[PBTRF], (LOWER, n, diagonals - 1, work, diagonals, 0)):
            copy_transposed(work, shifted(out, first), n, diagonals)
        else:
            fill(shifted(out, first), np.nan, diagonals * n)


@kernel
def reverse_elimination(factor: Floats, adjoint: Floats, diagonals: int, n: int) -> None:
    """Turn the adjoint of one factor into that of its matrix, by undoing each column from the last."""
    for j in range(n - 1, -1, -1):
        length = min(diagonals, n - j)
        for k in range(1, length):
            for i in range(k, length):
                of_later_entry = adjoint[(i - k) * n + j + k]
                adjoint[i * n + j] -= of_later_entry * factor[k * n + j]
                adjoint[k * n + j] -= of_later_entry * factor[i * n + j]
        for k in range(1, length):
            adjoint[k * n + j] /= factor[j]
            adjoint[j] -= adjoint[k * n + j] * factor[k * n + j]
        adjoint[j] /= 2 * factor[j]
        for k in range(length, diagonals):
            adjoint[k * n + j] = 0.0


@kernel
def cholesky_pullback(factors: Floats, adjoints: Floats, out: Floats, count: int, diagonals: int, n: int) -> None:
    copy(adjoints, out, count * diagonals * n)
    for first in range(0, count * diagonals * n, diagonals * n):
        reverse_elimination(shifted(factors, first), shifted(out, first), diagonals, n)
