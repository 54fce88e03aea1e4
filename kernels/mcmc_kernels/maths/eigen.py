"""Eigenvalues and eigenvectors, by the routine of LAPACK that NumPy calls, so that the vectors have NumPy's signs."""

import numpy as np

from mcmc_kernels.jit import allocating_kernel
from mcmc_kernels.maths.linear import Floats


@allocating_kernel
def symmetric_eigen(a: Floats, out: Floats, count: int, n: int) -> None:
    """For each matrix, from its lower triangle: a row of ascending eigenvalues, and below each its eigenvector."""
    matrix = np.empty((n, n))
    for item in range(count):
        is_finite, first = True, item * (n + 1) * n
        for i in range(n):
            for j in range(i + 1):
                matrix[i, j] = matrix[j, i] = a[(item * n + i) * n + j]
                is_finite &= np.isfinite(matrix[i, j])
        for k in range((n + 1) * n):
            out[first + k] = np.nan
        if is_finite:
            values, vectors = np.linalg.eigh(matrix)
            for j in range(n):
                out[first + j] = values[j]
                for i in range(n):
                    out[first + (i + 1) * n + j] = vectors[i, j]
