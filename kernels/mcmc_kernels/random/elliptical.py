"""Normal and t vectors. Each kernel returns `count` of them along a first axis, from parameters in `batches`."""

import math

import numpy as np

from mcmc_kernels.jit import allocating_kernel, inline
from mcmc_kernels.native.linkage import AnyMatrix, AnyVector
from mcmc_kernels.random.batches import AnyMatrices, Shapes, element, fits, place
from mcmc_kernels.random.continuous import HUGE, TINY, gamma, is_positive
from mcmc_kernels.random.roots import TRIANGULAR, cholesky, covariance_roots
from mcmc_kernels.random.stream import Stream, normal
from mcmc_kernels.struct import Vector


@inline
def _centred_normal(stream: Stream, root: AnyMatrix, is_triangular: bool, normals: Vector, out: Vector) -> None:
    size = len(out)
    for i in range(size):
        normals[i] = normal(stream)
    for i in range(size):
        total = 0.0
        for j in range(i + 1 if is_triangular else size):
            total += root[i, j] * normals[j]
        out[i] = total


@allocating_kernel
def draw_normal_by_covariance(
    stream: Stream, mean: AnyMatrix, cov: AnyMatrices, shapes: Shapes, count: int
) -> np.ndarray:
    size = cov.shape[2]
    roots, forms = np.empty((len(cov), size, size)), np.empty(len(cov), np.int64)
    if not (fits(mean, size) and covariance_roots(cov, roots, forms)):
        raise ValueError("rng.multivariate_normal needs a symmetric, positive semidefinite cov that fits the mean")
    normals, out = np.empty(size), np.empty((count, size))
    for draw in range(count):
        of_mean, of_cov = place(mean, shapes, 1, draw), place(cov, shapes, 2, draw)
        _centred_normal(stream, roots[of_cov], forms[of_cov] == TRIANGULAR, normals, out[draw])
        for i in range(size):
            out[draw, i] += element(mean, of_mean, i)
    return out


@allocating_kernel
def draw_normal_by_factor(
    stream: Stream, mean: AnyMatrix, factor: AnyMatrices, shapes: Shapes, count: int
) -> np.ndarray:
    size = factor.shape[2]
    if factor.shape[1] != size or not fits(mean, size):
        raise ValueError("rng.multivariate_normal_cholesky needs a square factor that fits the mean")
    for which in range(len(factor)):
        for i in range(size):
            if not is_positive(factor[which, i, i]):
                raise ValueError("rng.multivariate_normal_cholesky needs a factor with a positive, finite diagonal")
    normals, out = np.empty(size), np.empty((count, size))
    for draw in range(count):
        of_mean = place(mean, shapes, 1, draw)
        _centred_normal(stream, factor[place(factor, shapes, 2, draw)], True, normals, out[draw])
        for i in range(size):
            out[draw, i] += element(mean, of_mean, i)
    return out


@allocating_kernel
def draw_normal_by_precision(
    stream: Stream, vector: AnyMatrix, precision: AnyMatrices, canonical: bool, shapes: Shapes, count: int
) -> np.ndarray:
    """`vector` is the mean or, if `canonical`, the precision times the mean (Rue 2001)."""
    size = precision.shape[2]
    factors, out = np.empty((len(precision), size, size)), np.empty((count, size))
    for which in range(len(precision)):
        if not (fits(vector, size) and cholesky(precision[which], factors[which])):
            raise ValueError(
                "rng.multivariate_normal needs a symmetric, positive definite precision that fits the mean or linear "
                "term"
            )
    for draw in range(count):
        of_vector, factor = place(vector, shapes, 1, draw), factors[place(precision, shapes, 2, draw)]
        for i in range(size):
            rest = element(vector, of_vector, i) if canonical else 0.0
            for j in range(i if canonical else 0):
                rest -= factor[i, j] * out[draw, j]
            out[draw, i] = rest / factor[i, i]
        for i in range(size):
            out[draw, i] += normal(stream)
        for i in range(size - 1, -1, -1):
            solved = out[draw, i] / factor[i, i]
            for j in range(i):
                out[draw, j] -= factor[i, j] * solved
            out[draw, i] = solved if canonical else solved + element(vector, of_vector, i)
    return out


@allocating_kernel
def draw_multivariate_t(
    stream: Stream, nu: AnyVector, mu: AnyMatrix, scale: AnyMatrices, shapes: Shapes, count: int
) -> np.ndarray:
    """A normal vector over one chi variate."""
    size = scale.shape[2]
    roots, forms = np.empty((len(scale), size, size)), np.empty(len(scale), np.int64)
    if not (fits(mu, size) and covariance_roots(scale, roots, forms)):
        raise ValueError("rng.multivariate_t needs a symmetric, positive semidefinite scale that fits mu")
    normals, out = np.empty(size), np.empty((count, size))
    for draw in range(count):
        half = 0.5 * nu[place(nu, shapes, 1, draw)]
        if not half > 0.0:
            raise ValueError("rng.multivariate_t needs a positive nu")
        of_mu, of_scale = place(mu, shapes, 2, draw), place(scale, shapes, 3, draw)
        _centred_normal(stream, roots[of_scale], forms[of_scale] == TRIANGULAR, normals, out[draw])
        stretch = 1.0 if half == math.inf else math.sqrt(half / max(gamma(stream, half), TINY))
        for i in range(size):
            out[draw, i] = element(mu, of_mu, i) + stretch * out[draw, i]
    return out


@allocating_kernel
def draw_zero_sum_normal(stream: Stream, sigma: AnyVector, dimension: int, shapes: Shapes, count: int) -> np.ndarray:
    """Independent normals, less their mean."""
    if dimension < 1:
        raise ValueError("rng.zero_sum_normal needs a dimension of at least 1")
    out = np.empty((count, dimension))
    for draw in range(count):
        spread, total = sigma[place(sigma, shapes, 1, draw)], 0.0
        if not 0.0 <= spread < HUGE:
            raise ValueError("rng.zero_sum_normal needs a finite sigma >= 0")
        for i in range(dimension):
            out[draw, i] = normal(stream)
            total += out[draw, i]
        for i in range(dimension):
            out[draw, i] = spread * (out[draw, i] - total / dimension)
    return out
