"""Moves a block of a proposal's standard variates to its location and scale."""

import math

from numba import uint64

from mcmc_kernels.jit import kernel
from mcmc_kernels.maths.elementary import log1p as vector_log1p
from mcmc_kernels.random.continuous import TINY, gamma
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.struct import Matrix, Vector


@kernel
def shift_and_scale(x: Vector, loc: float, scale: float) -> None:
    for i in range(x.size):
        x[i] = loc + scale * x[i]


@kernel
def elliptical(stream: Stream, x: Matrix, log: Vector, df: float, mean: Vector, factor: Matrix, peak: float) -> None:
    """Turn rows of standard normals into a multivariate t, or normal if `df` is infinite, with this top log-density."""
    # Each loop runs over the rows, which are many, since a loop over a few columns costs more to start than to run.
    rows, size = x.shape
    for row in range(rows):
        log[row] = 0.0
    for i in range(size):
        for row in range(rows):
            log[row] += x[row, i] * x[row, i]
    if df < math.inf:
        for row in range(rows):
            stretch = math.sqrt(0.5 * df / max(gamma(stream, 0.5 * df), TINY))
            log[row] *= stretch * stretch
            for i in range(size):
                x[row, i] *= stretch
        for row in range(rows):
            log[row] = (df + size) * vector_log1p(log[row] / df)
    for row in range(rows):
        log[row] = peak - 0.5 * log[row]
    for k in range(size):
        i = uint64(size - 1 - k)
        centre, scale = mean[i], factor[i, i]
        if centre != 0.0 or scale != 1.0:
            for row in range(rows):
                x[row, i] = centre + scale * x[row, i]
        for j in range(i):
            weight = factor[i, j]
            if weight != 0.0:
                for row in range(rows):
                    x[row, i] += weight * x[row, j]
