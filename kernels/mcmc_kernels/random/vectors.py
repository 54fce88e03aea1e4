"""Variates that are vectors or matrices. Each kernel returns `count` of them along a first axis."""

import math

import numpy as np

from mcmc_kernels.jit import allocating_kernel, kernel, vector_kernel
from mcmc_kernels.native.linkage import AnyMatrix, AnyVector
from mcmc_kernels.random.continuous import BELOW_ONE, TINY, gamma, is_positive, log_gamma
from mcmc_kernels.random.counts import draw_binomial, is_count
from mcmc_kernels.random.stream import Stream, normal
from mcmc_kernels.struct import Matrix

_ASYMMETRY = 1e-6  # Room for the rounding in a matrix that was computed as an inverse.
_ROUNDING = 1e-15


@vector_kernel
def _cholesky(matrix: AnyMatrix, factor: Matrix) -> bool:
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


@allocating_kernel
def draw_normal_by_covariance(stream: Stream, mean: AnyVector, cov: AnyMatrix, count: int) -> np.ndarray:
    size = len(mean)
    work, out = np.empty((size + 1, size)), np.empty((count, size))
    factor, normals = work[:size], work[size]
    definite = _cholesky(cov, factor)
    # A small variance is either in other units or, if it was found by subtraction, all rounding.
    if not (definite or _semidefinite_root(cov, factor, True) or _semidefinite_root(cov, factor, False)):
        raise ValueError("rng.multivariate_normal needs a symmetric, positive semidefinite cov that fits the mean")
    for row in range(count):
        for i in range(size):
            normals[i] = normal(stream)
        for i in range(size):
            total = 0.0
            for j in range(i + 1 if definite else size):
                total += factor[i, j] * normals[j]
            out[row, i] = mean[i] + total
    return out


@allocating_kernel
def draw_normal_by_factor(stream: Stream, mean: AnyVector, factor: AnyMatrix, count: int) -> np.ndarray:
    size = len(mean)
    if factor.shape[0] != size or factor.shape[1] != size:
        raise ValueError("rng.multivariate_normal_cholesky needs a square factor that fits the mean")
    for i in range(size):
        if not is_positive(factor[i, i]):
            raise ValueError("rng.multivariate_normal_cholesky needs a factor with a positive, finite diagonal")
    normals, out = np.empty(size), np.empty((count, size))
    for row in range(count):
        for i in range(size):
            normals[i] = normal(stream)
            total = 0.0
            for j in range(i + 1):
                total += factor[i, j] * normals[j]
            out[row, i] = mean[i] + total
    return out


@allocating_kernel
def draw_normal_by_precision(
    stream: Stream, vector: AnyVector, precision: AnyMatrix, canonical: bool, count: int
) -> np.ndarray:
    """`vector` is the mean or, if `canonical`, the precision times the mean (Rue 2001)."""
    size = len(vector)
    factor, out = np.empty((size, size)), np.empty((count, size))
    if not _cholesky(precision, factor):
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
    if not is_positive(0.5 * (df - size + 1)) or not _cholesky(scale, factor):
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
def draw_lkj_factor(stream: Stream, eta: float, dimension: int, count: int) -> np.ndarray:
    """The onion method (Lewandowski, Kurowicka and Joe 2009). A row is normals and a chi variate, normalised."""
    if not (is_positive(eta) and dimension >= 1):
        raise ValueError("rng.lkj_cholesky needs a positive, finite eta and a dimension of at least 1")
    out = np.empty((count, dimension, dimension))
    for draw in range(count):
        for i in range(dimension):
            squares = 2.0 * max(gamma(stream, eta + 0.5 * (dimension - 1 - i)), TINY)
            out[draw, i, i] = math.sqrt(squares)
            for j in range(i):
                out[draw, i, j] = normal(stream)
                squares += out[draw, i, j] * out[draw, i, j]
            length = math.sqrt(squares)
            for j in range(dimension):
                out[draw, i, j] = out[draw, i, j] / length if j <= i else 0.0
    return out


@allocating_kernel
def draw_dirichlet(stream: Stream, alpha: AnyVector, count: int) -> np.ndarray:
    size, in_logs = len(alpha), False
    for i in range(size):
        if not is_positive(alpha[i]):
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
    if not (is_count(n) and is_distribution(pvals)):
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
