"""QR factors, by the routines of LAPACK that NumPy calls, so that they have NumPy's signs."""

import numpy as np

from mcmc_kernels.jit import kernel
from mcmc_kernels.maths.lapack import BLOCK, GEQRF, ORGQR, Routines, all_finite, copy_transposed, fill
from mcmc_kernels.maths.linear import Floats
from mcmc_kernels.native.fortran import call_fortran, shifted


def room_for_qr(m: int, n: int) -> int:
    return (m + 1 + BLOCK) * n


@kernel
def qr(routines: Routines, a: Floats, out: Floats, work: Floats, count: int, m: int, n: int) -> None:
    """For each matrix of `m` rows and no more than `m` columns: the `m` rows of Q, and then the `n` rows of R."""
    columns, scales, spare = work, shifted(work, m * n), shifted(work, (m + 1) * n)
    for item in range(count):
        matrix, result = shifted(a, item * m * n), shifted(out, item * (m + n) * n)
        if not all_finite(matrix, m * n):
            fill(result, np.nan, (m + n) * n)
            continue
        copy_transposed(matrix, columns, m, n)
        call_fortran(routines[GEQRF], (m, n, columns, m, scales, spare, BLOCK * n, 0))
        for i in range(n):
            for j in range(n):
                result[(m + i) * n + j] = columns[j * m + i] if j >= i else 0.0
        call_fortran(routines[ORGQR], (m, n, n, columns, m, scales, spare, BLOCK * n, 0))
        copy_transposed(columns, result, n, m)
