"""Gaussian elimination with row pivoting. It skips zeros, so a banded matrix costs far less than a full one."""

import numpy as np

from mcmc_kernels.jit import kernel


@kernel
def factorise(matrix: np.ndarray, pivots: np.ndarray) -> None:
    """In place. Each column keeps its multipliers in the order that the rows had when it was eliminated."""
    size = len(matrix)
    for j in range(size):
        best = j
        for i in range(j + 1, size):
            if abs(matrix[i, j]) > abs(matrix[best, j]):
                best = i
        pivots[j] = best
        stop = j + 1
        for k in range(j, size):
            matrix[j, k], matrix[best, k] = matrix[best, k], matrix[j, k]
            if matrix[j, k] != 0:
                stop = k + 1
        for i in range(j + 1, size):
            if matrix[i, j] != 0:
                matrix[i, j] = multiple = matrix[i, j] / matrix[j, j]
                for k in range(j + 1, stop):
                    matrix[i, k] -= multiple * matrix[j, k]


@kernel
def substitute(factors: np.ndarray, pivots: np.ndarray, columns: np.ndarray) -> None:
    """Replace the right-hand sides by the solutions, which are not finite if the matrix is singular."""
    size, width = columns.shape
    for j in range(size):
        best = pivots[j]
        for k in range(width):
            columns[j, k], columns[best, k] = columns[best, k], columns[j, k]
        for i in range(j + 1, size):
            if factors[i, j] != 0:
                for k in range(width):
                    columns[i, k] -= factors[i, j] * columns[j, k]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            if factors[i, j] != 0:
                for k in range(width):
                    columns[i, k] -= factors[i, j] * columns[j, k]
        for k in range(width):
            columns[i, k] /= factors[i, i]
