"""Operations along the last axes of arrays of any rank, for the multivariate log-densities in code that Numba compiles.

Numba lacks each, or compiles it slowly. As kernels they are compiled once for each type of array, and cached.
"""

import numpy as np

from mcmc_kernels.jit import allocating_kernel, inline
from mcmc_kernels.maths.linear import cholesky, solve_lower


@inline
def _require_square(x: np.ndarray, size: int) -> None:
    if x.shape[-1] != size or x.shape[-2] != size:
        raise ValueError("the matrix must be square, with a row for each element of the vector")


@allocating_kernel
def sum_of_vector(x: np.ndarray) -> float:
    return x.sum()


@allocating_kernel
def sums_of_rows(x: np.ndarray) -> np.ndarray:
    out = np.zeros(x.shape[:-1])
    for index in np.ndindex(x.shape):
        out[index[:-1]] += x[index]
    return out


@allocating_kernel
def maximum_of_vector(x: np.ndarray) -> float:
    return x.max()


@allocating_kernel
def maxima_of_rows(x: np.ndarray) -> np.ndarray:
    out = np.full(x.shape[:-1], -np.inf)
    for index in np.ndindex(x.shape):
        out[index[:-1]] = max(out[index[:-1]], x[index])
    return out


@allocating_kernel
def log_sum_exp_of_vector(x: np.ndarray) -> float:
    total = -np.inf
    for item in x:
        total = np.logaddexp(total, item)
    return total


@allocating_kernel
def log_sum_exp_of_rows(x: np.ndarray) -> np.ndarray:
    out = np.full(x.shape[:-1], -np.inf)
    for index in np.ndindex(x.shape):
        out[index[:-1]] = np.logaddexp(out[index[:-1]], x[index])
    return out


@allocating_kernel
def previous_elements(x: np.ndarray) -> np.ndarray:
    out = np.empty(x.shape)
    for index in np.ndindex(x.shape):
        out[index] = x[index[:-1]][max(index[-1] - 1, 0)]
    return out


@allocating_kernel
def diagonals(x: np.ndarray) -> np.ndarray:
    _require_square(x, x.shape[-1])
    out = np.empty(x.shape[:-1])
    for index in np.ndindex(out.shape):
        out[index] = x[index][index[-1]]
    return out


@allocating_kernel
def transposes(x: np.ndarray) -> np.ndarray:
    _require_square(x, x.shape[-1])
    out = np.empty(x.shape)
    for index in np.ndindex(x.shape):
        out[index] = x[index[:-2]][index[-1], index[-2]]
    return out


@allocating_kernel
def factors(matrix: np.ndarray) -> np.ndarray:
    factor, size = np.empty(matrix.size), matrix.shape[-1]
    _require_square(matrix, size)
    cholesky(matrix.copy().reshape(-1), factor, matrix.size // (size * size), size)
    return factor.reshape(matrix.shape)


@allocating_kernel
def solve_with_one(factor: np.ndarray, x: np.ndarray) -> np.ndarray:
    out, size = x.copy(), x.shape[-1]
    _require_square(factor, size)
    entries, flat = factor.copy().reshape(-1), out.reshape(-1)
    for start in range(0, out.size, size):
        solve_lower(entries, flat[start:], flat[start:], 1, size, 1)
    return out


@allocating_kernel
def solve_with_each(factor: np.ndarray, x: np.ndarray) -> np.ndarray:
    out = x + np.zeros(factor.shape[:-1])
    size = out.shape[-1]
    _require_square(factor, size)
    stack = factor.copy().reshape((-1, size, size))
    # The number of each factor, broadcast as the factors are, says which of them belongs to each row.
    numbers = np.arange(len(stack)).reshape((*factor.shape[:-2], 1))
    which = (np.zeros(out.shape) + numbers).reshape((-1, size))
    rows = out.reshape((-1, size))
    for row in range(len(rows)):
        solve_lower(stack[int(which[row, 0])].reshape(-1), rows[row], rows[row], 1, size, 1)
    return out


@allocating_kernel
def solve_columns_with_one(factor: np.ndarray, x: np.ndarray) -> np.ndarray:
    return transposes(solve_with_one(factor, transposes(x)))


@allocating_kernel
def solve_columns_with_each(factor: np.ndarray, x: np.ndarray) -> np.ndarray:
    return transposes(solve_with_each(np.expand_dims(factor, -3), transposes(x)))
