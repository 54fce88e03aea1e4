"""Random matrices. Each kernel returns `count` of them along a first axis, from parameters in `batches`."""

import math

import numpy as np

from mcmc_kernels.jit import allocating_kernel, inline
from mcmc_kernels.native.linkage import AnyVector
from mcmc_kernels.random.batches import AnyMatrices, Shapes, place
from mcmc_kernels.random.continuous import TINY, gamma, is_positive
from mcmc_kernels.random.roots import TRIANGULAR, covariance_roots
from mcmc_kernels.random.stream import Stream, normal
from mcmc_kernels.struct import Matrix


@inline
def bartlett_factor(stream: Stream, df: float, of_inverse: bool, factor: Matrix) -> None:
    """The lower Cholesky factor of a standard Wishart matrix, or of the inverse of one."""
    size = len(factor)
    for i in range(size):
        for j in range(i):
            factor[i, j] = normal(stream)
        lost = size - 1 - i if of_inverse else i
        factor[i, i] = math.sqrt(2.0 * max(gamma(stream, 0.5 * (df - lost)), TINY))
    # With the degrees of freedom in reverse, `factor.T @ factor` is Wishart. So the factor is inverted, in place.
    for i in range(size if of_inverse else 0):
        for j in range(i):
            total = 0.0
            for k in range(j, i):
                total += factor[i, k] * factor[k, j]
            factor[i, j] = -total / factor[i, i]
        factor[i, i] = 1.0 / factor[i, i]


@inline
def scale_by_root(root: Matrix, is_triangular: bool, factor: Matrix, product: Matrix, out: Matrix) -> None:
    """Write `root @ factor` times its transpose, for a lower `factor`. `product` is work space."""
    size = len(root)
    for i in range(size):
        width = i + 1 if is_triangular else size
        for j in range(width):
            total = 0.0
            for k in range(j, width):
                total += root[i, k] * factor[k, j]
            product[i, j] = total
        for j in range(i + 1):
            total = 0.0
            for k in range(j + 1 if is_triangular else size):
                total += product[i, k] * product[j, k]
            out[i, j] = out[j, i] = total


@allocating_kernel
def draw_wishart(
    stream: Stream, df: AnyVector, scale: AnyMatrices, is_inverse: bool, shapes: Shapes, count: int
) -> np.ndarray:
    """Bartlett's decomposition."""
    size, is_valid = scale.shape[2], True
    roots, forms = np.empty((len(scale), size, size)), np.empty(len(scale), np.int64)
    for which in range(len(df)):
        is_valid &= is_positive(0.5 * (df[which] - size + 1))
    if not (is_valid and covariance_roots(scale, roots, forms)):
        raise ValueError(
            "a Wishart or inverse Wishart draw needs a symmetric, positive semidefinite scale, and df above its "
            "dimension minus 1"
        )
    factor, product, out = np.empty((size, size)), np.empty((size, size)), np.empty((count, size, size))
    for draw in range(count):
        which = place(scale, shapes, 2, draw)
        bartlett_factor(stream, df[place(df, shapes, 1, draw)], is_inverse, factor)
        scale_by_root(roots[which], forms[which] == TRIANGULAR, factor, product, out[draw])
    return out


@allocating_kernel
def draw_lkj_factor(stream: Stream, eta: AnyVector, dimension: int, shapes: Shapes, count: int) -> np.ndarray:
    """The onion method (Lewandowski, Kurowicka and Joe 2009). A row is normals and a chi variate, normalised."""
    if dimension < 1:
        raise ValueError("rng.lkj_cholesky needs a dimension of at least 1")
    out = np.empty((count, dimension, dimension))
    for draw in range(count):
        shape = eta[place(eta, shapes, 1, draw)]
        if not is_positive(shape):
            raise ValueError("rng.lkj_cholesky needs a positive, finite eta")
        for i in range(dimension):
            squares = 2.0 * max(gamma(stream, shape + 0.5 * (dimension - 1 - i)), TINY)
            out[draw, i, i] = math.sqrt(squares)
            for j in range(i):
                out[draw, i, j] = normal(stream)
                squares += out[draw, i, j] * out[draw, i, j]
            length = math.sqrt(squares)
            for j in range(dimension):
                out[draw, i, j] = out[draw, i, j] / length if j <= i else 0.0
    return out
