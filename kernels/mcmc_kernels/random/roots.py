"""Square roots of the matrices that draws are given."""

import math

import numpy as np

from mcmc_kernels.jit import allocating_kernel, inline, vector_kernel
from mcmc_kernels.native.linkage import AnyMatrix
from mcmc_kernels.random.batches import AnyMatrices
from mcmc_kernels.random.continuous import TINY
from mcmc_kernels.struct import Matrix

_ASYMMETRY = 1e-6  # Room for the rounding in a matrix that was computed as an inverse.
_ASYMMETRY_OF_DATA = 2.1e-5  # A little more than any that a log-density accepts.
_ROUNDING = 1e-15

NO_ROOT, TRIANGULAR, SQUARE = range(3)


@vector_kernel
def cholesky(matrix: AnyMatrix, factor: Matrix) -> bool:
    """Write the lower factor, and say whether the matrix is symmetric and positive definite."""
    size = len(factor)
    if matrix.shape[0] != size or matrix.shape[1] != size:
        return False
    for i in range(size):
        for j in range(i + 1):
            slack = _ASYMMETRY * math.sqrt(matrix[i, i]) * math.sqrt(matrix[j, j])
            if not abs(matrix[i, j] - matrix[j, i]) <= slack:
                return False
            rest = 0.5 * (matrix[i, j] + matrix[j, i])
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = rest / factor[j, j]
            elif rest > _ROUNDING * size * matrix[i, i]:
                factor[i, j] = math.sqrt(rest)
            else:
                return False
    return True


@allocating_kernel
def _semidefinite_root(matrix: AnyMatrix, root: Matrix, own_scales: bool) -> bool:
    """Write a square root, and say whether the matrix is symmetric and positive semidefinite, to within rounding.

    Cholesky's method with complete pivoting (Higham 1990), which stops once what is left is noise. That is judged
    against each variable's own variance, or else against the largest.
    """
    size = len(root)
    if matrix.shape[0] != size or matrix.shape[1] != size:
        return False
    rest, scales, largest = np.empty((size, size)), np.empty(size), 0.0
    for i in range(size):
        largest = max(largest, matrix[i, i])
    for i in range(size):
        scales[i] = math.sqrt(max(matrix[i, i] if own_scales else largest, TINY))
    # NumPy allows an absolute error of 1e-8, such as is left in a small covariance that is a difference of large ones.
    slack = _ASYMMETRY if own_scales else min(max(1e-8 / max(largest, TINY), 10 * _ROUNDING * size), 1e-2)
    for i in range(size):
        for j in range(size):
            root[i, j], rest[i, j] = 0.0, 0.5 * (matrix[i, j] + matrix[j, i]) / scales[i] / scales[j]
            if not abs(matrix[i, j] - matrix[j, i]) <= slack * scales[i] * scales[j]:
                return False
    for column in range(size):
        pivot = 0
        for i in range(size):
            pivot = i if rest[i, i] > rest[pivot, pivot] else pivot
        variance, worst = rest[pivot, pivot], 0.0
        for i in range(size):
            worst = max(worst, abs(rest[i, pivot]))
        if variance <= _ROUNDING * size or worst > 2 * variance:  # No true covariance exceeds the largest variance.
            break
        for i in range(size):
            root[i, column] = rest[i, pivot] / math.sqrt(variance)
        for i in range(size):
            for j in range(size):
                rest[i, j] -= root[i, column] * root[j, column]
    for i in range(size):
        for j in range(size):
            if not abs(rest[i, j]) <= slack:
                return False
            root[i, j] *= scales[i]
    return True


@vector_kernel
def symmetrise(matrix: AnyMatrix, out: Matrix) -> bool:
    """Write the mean of the matrix and its transpose, and say whether a log-density could take it for symmetric."""
    size = len(out)
    if matrix.shape[0] != size or matrix.shape[1] != size:
        return False
    for i in range(size):
        for j in range(i + 1):
            slack = _ASYMMETRY_OF_DATA * math.sqrt(matrix[i, i]) * math.sqrt(matrix[j, j])
            if not abs(matrix[i, j] - matrix[j, i]) <= slack:
                return False
            out[i, j] = out[j, i] = 0.5 * (matrix[i, j] + matrix[j, i])
    return True


@allocating_kernel
def _root_of_symmetric(matrix: AnyMatrix, root: Matrix) -> int:
    if cholesky(matrix, root):
        return TRIANGULAR
    # A small variance is either in other units or, if it was found by subtraction, all rounding.
    return SQUARE if _semidefinite_root(matrix, root, True) or _semidefinite_root(matrix, root, False) else NO_ROOT


@allocating_kernel
def _root_of_any(matrix: AnyMatrix, root: Matrix) -> int:
    form = _root_of_symmetric(matrix, root)
    if form != NO_ROOT:
        return form
    symmetric = np.empty(root.shape)
    return _root_of_symmetric(symmetric, root) if symmetrise(matrix, symmetric) else NO_ROOT


@inline
def covariance_roots(matrices: AnyMatrices, roots: np.ndarray, forms: np.ndarray) -> bool:
    """Write a square root of each and its form, and say whether all have one. A triangle's zeros are not written."""
    for which in range(len(matrices)):
        matrix, root = matrices[which], roots[which]
        forms[which] = TRIANGULAR if cholesky(matrix, root) else _root_of_any(matrix, root)
        if forms[which] == NO_ROOT:
            return False
    return True
