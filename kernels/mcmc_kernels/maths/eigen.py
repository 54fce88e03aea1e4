"""Eigenvalues and eigenvectors, by the routine of LAPACK that NumPy calls, so that the vectors have NumPy's signs."""

import numpy as np

from mcmc_kernels.jit import kernel
from mcmc_kernels.maths.lapack import (
    BLOCK,
    LOWER,
    NO_VECTORS,
    SYEVD,
    VECTORS,
    Routines,
    all_finite,
    copy_lower,
    fill,
    mirror_lower,
)
from mcmc_kernels.maths.linear import Floats
from mcmc_kernels.native.fortran import call_fortran, shifted


def room_for_eigen(n: int) -> int:
    """The work space that either kernel needs: for the integers and the floats of `_decompose`, and for a matrix."""
    return (3 + 5 * n) + (1 + (6 + BLOCK) * n + 2 * n * n) + n * n


@kernel
def _decompose(
    routines: Routines, job: np.uint8, a: Floats, values: Floats, matrix: Floats, work: Floats, n: int
) -> bool:
    copy_lower(a, matrix, n)
    if not all_finite(matrix, n * n):
        return False
    mirror_lower(matrix, n, n)
    integers, floats = 3 + 5 * n, 1 + (6 + BLOCK) * n + 2 * n * n
    arguments = (job, LOWER, n, matrix, n, values, shifted(work, integers), floats, work, integers, 0)
    return call_fortran(routines[SYEVD], arguments) == 0


@kernel
def symmetric_eigen(routines: Routines, a: Floats, out: Floats, work: Floats, count: int, n: int) -> None:
    """For each matrix, from its lower triangle: a row of ascending eigenvalues, and then a row for each eigenvector."""
    for item in range(count):
        result = shifted(out, item * (n + 1) * n)
        if not _decompose(routines, VECTORS, shifted(a, item * n * n), result, shifted(result, n), work, n):
            fill(result, np.nan, (n + 1) * n)


@kernel
def symmetric_eigenvalues(routines: Routines, a: Floats, out: Floats, work: Floats, count: int, n: int) -> None:
    for item in range(count):
        result = shifted(out, item * n)
        if not _decompose(routines, NO_VECTORS, shifted(a, item * n * n), result, work, shifted(work, n * n), n):
            fill(result, np.nan, n)
