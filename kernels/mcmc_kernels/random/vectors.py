"""Variates that are vectors or matrices. Each kernel returns `count` of them along a first axis."""

import math

import numpy as np

from mcmc_kernels.jit import allocating_kernel, kernel, vector_kernel
from mcmc_kernels.random.continuous import BELOW_ONE, TINY, gamma, log_gamma, positive
from mcmc_kernels.random.counts import LARGEST, draw_binomial
from mcmc_kernels.random.linkage import AnyMatrix, AnyVector
from mcmc_kernels.random.stream import Stream, normal
from mcmc_kernels.struct import Matrix

_ASYMMETRY = 1e-6  # Room for the rounding in a matrix that was computed as an inverse.
_ROUNDING = 1e-15


@vector_kernel
def _cholesky(matrix: AnyMatrix, factor: Matrix) -> int:
    """Write the lower factor, and return the rank, or -1 unless the matrix is symmetric and positive semidefinite."""
    size = rank = len(factor)
    if matrix.shape[0] != size or matrix.shape[1] != size:
        return -1
    for i in range(size):
        for j in range(i + 1):
            slack = _ASYMMETRY * math.sqrt(matrix[i, i]) * math.sqrt(matrix[j, j])
            if not abs(matrix[i, j] - matrix[j, i]) <= slack:
                return -1
            rest = 0.5 * (matrix[i, j] + matrix[j, i])
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if j < i and factor[j, j] > 0.0:
                factor[i, j] = rest / factor[j, j]
            elif j == i and rest > _ROUNDING * size * matrix[i, i]:
                factor[i, j] = math.sqrt(rest)
            elif abs(rest) <= slack:
                factor[i, j], rank = 0.0, rank - (i == j)
            else:
                return -1
    return rank


@allocating_kernel
def draw_normal_by_covariance(stream: Stream, mean: AnyVector, cov: AnyMatrix, count: int) -> np.ndarray:
    size = len(mean)
    factor, out = np.empty((size, size)), np.empty((count, size))
    if _cholesky(cov, factor) < 0:
        raise ValueError("rng.multivariate_normal needs a symmetric, positive semidefinite cov that fits the mean")
    for row in range(count):
        for i in range(size):
            out[row, i] = normal(stream)
        for i in range(size - 1, -1, -1):
            total = 0.0
            for j in range(i + 1):
                total += factor[i, j] * out[row, j]
            out[row, i] = mean[i] + total
    return out


@allocating_kernel
def draw_normal_by_precision(
    stream: Stream, vector: AnyVector, precision: AnyMatrix, canonical: bool, count: int
) -> np.ndarray:
    """`vector` is the mean or, if `canonical`, the precision times the mean (Rue 2001)."""
    size = len(vector)
    factor, out = np.empty((size, size)), np.empty((count, size))
    if _cholesky(precision, factor) < size:
        raise ValueError(
            "rng.multivariate_normal needs a symmetric, positive definite precision that fits the mean or linear term"
        )
    for row in range(count):
        for i in range(size):
            rest = vector[i] if canonical else 0.0
            for j in range(i if canonical else 0):
                rest -= factor[i, j] * out[row, j]
            out[row, i] = rest / factor[i, i]
        for i in range(size):
            out[row, i] += normal(stream)
        for i in range(size - 1, -1, -1):
            solved = out[row, i] / factor[i, i]
            for j in range(i):
                out[row, j] -= factor[i, j] * solved
            out[row, i] = solved if canonical else solved + vector[i]
    return out


@allocating_kernel
def draw_wishart(stream: Stream, df: float, scale: AnyMatrix, count: int) -> np.ndarray:
    """Bartlett's decomposition."""
    size = len(scale)
    factor, root, out = np.empty((size, size)), np.empty((size, size)), np.empty((count, size, size))
    if not positive(0.5 * (df - size + 1)) or _cholesky(scale, factor) < size:
        raise ValueError("rng.wishart needs a symmetric, positive definite scale, and df above its dimension minus 1")
    for row in range(count):
        for i in range(size):
            for j in range(i):
                root[i, j] = normal(stream)
            root[i, i] = math.sqrt(2.0 * max(gamma(stream, 0.5 * (df - i)), TINY))
        for i in range(size - 1, -1, -1):
            for j in range(i + 1):
                total = 0.0
                for k in range(j, i + 1):
                    total += factor[i, k] * root[k, j]
                root[i, j] = total
        for i in range(size):
            for j in range(i + 1):
                total = 0.0
                for k in range(j + 1):
                    total += root[i, k] * root[j, k]
                out[row, i, j] = out[row, j, i] = total
    return out


@allocating_kernel
def draw_dirichlet(stream: Stream, alpha: AnyVector, count: int) -> np.ndarray:
    size, in_logs = len(alpha), False
    for i in range(size):
        if not positive(alpha[i]):
            raise ValueError("rng.dirichlet needs every alpha positive and finite")
        in_logs |= alpha[i] < 0.1
    out = np.empty((count, size))
    for row in range(count):
        largest, total = -math.inf, 0.0
        for i in range(size):
            out[row, i] = log_gamma(stream, alpha[i]) if in_logs else gamma(stream, alpha[i])
            largest = max(largest, out[row, i])
        for i in range(size):
            out[row, i] = math.exp(out[row, i] - largest) if in_logs else out[row, i] / largest
            total += out[row, i]
        for i in range(size):
            out[row, i] = min(max(out[row, i] / total, TINY), BELOW_ONE) if size > 1 else 1.0
    return out


@kernel
def is_distribution(p: AnyVector) -> bool:
    """Whether these are probabilities that sum to 1, to within the rounding of single precision."""
    total = 0.0
    for i in range(len(p)):
        total += p[i] if p[i] >= 0.0 else math.nan
    return abs(total - 1.0) <= 1e-6


@allocating_kernel
def draw_multinomial(stream: Stream, n: float, pvals: AnyVector, count: int) -> np.ndarray:
    """One binomial for each category, given the counts before it."""
    if not (0.0 <= n <= LARGEST and n == np.floor(n) and is_distribution(pvals)):
        raise ValueError("rng.multinomial needs a whole n >= 0, and pvals >= 0 that sum to 1")
    size, remaining = len(pvals), 0.0
    shares, out = np.empty(size), np.empty((count, size), np.int64)
    for i in range(size - 1, -1, -1):
        remaining += pvals[i]
        shares[i] = pvals[i] / remaining if remaining else 0.0
    for row in range(count):
        left = n
        for i in range(size):
            out[row, i] = draw_binomial(stream, left, shares[i]) if left else 0
            left -= out[row, i]
    return out
