"""Vectors with a given sum. Each kernel returns `count` of them along a first axis, from parameters in `batches`."""

import math

import numpy as np

from mcmc_kernels.jit import allocating_kernel, inline, kernel
from mcmc_kernels.native.linkage import AnyMatrix, AnyVector
from mcmc_kernels.random.batches import Shapes, place
from mcmc_kernels.random.continuous import BELOW_ONE, TINY, gamma, is_positive, log_gamma
from mcmc_kernels.random.counts import draw_binomial, is_count
from mcmc_kernels.random.stream import Stream
from mcmc_kernels.struct import Vector

SUM_TOLERANCE = 1.1e-5  # How far a sum may be from 1: a little further than a log-density allows.


@inline
def fill_dirichlet(stream: Stream, alpha: AnyVector, out: Vector) -> None:
    """For an `alpha` that the caller has checked."""
    size, in_logs = len(out), False
    for i in range(size):
        in_logs |= alpha[i] < 0.1
    largest, total = -math.inf, 0.0
    for i in range(size):
        out[i] = log_gamma(stream, alpha[i]) if in_logs else gamma(stream, alpha[i])
        largest = max(largest, out[i])
    for i in range(size):
        out[i] = math.exp(out[i] - largest) if in_logs else out[i] / largest
        total += out[i]
    for i in range(size):
        out[i] = min(max(out[i] / total, TINY), BELOW_ONE) if size > 1 else 1.0


@allocating_kernel
def draw_dirichlet(stream: Stream, alpha: AnyMatrix, shapes: Shapes, count: int) -> np.ndarray:
    size = alpha.shape[1]
    out = np.empty((count, size))
    for draw in range(count):
        which = place(alpha, shapes, 1, draw)
        for i in range(size):
            if not is_positive(alpha[which, i]):
                raise ValueError("rng.dirichlet needs every alpha positive and finite")
        fill_dirichlet(stream, alpha[which], out[draw])
    return out


@kernel
def is_distribution(p: AnyVector) -> bool:
    """Whether these are probabilities that sum to 1, to within the rounding of single precision."""
    total = 0.0
    for i in range(len(p)):
        total += p[i] if p[i] >= 0.0 else math.nan
    return abs(total - 1.0) <= SUM_TOLERANCE


@allocating_kernel
def draw_multinomial(stream: Stream, n: AnyVector, p: AnyMatrix, shapes: Shapes, count: int) -> np.ndarray:
    """One binomial for each category, given the counts before it."""
    size, previous = p.shape[1], -1
    shares, out = np.empty(size), np.empty((count, size), np.int64)
    for draw in range(count):
        left, which = n[place(n, shapes, 1, draw)], place(p, shapes, 2, draw)
        if not (is_count(left) and (which == previous or is_distribution(p[which]))):
            raise ValueError("rng.multinomial needs a whole n >= 0, and probabilities >= 0 that sum to 1")
        if which != previous:
            previous, remaining = which, 0.0
            for i in range(size - 1, -1, -1):
                remaining += p[which, i]
                shares[i] = p[which, i] / remaining if remaining else 0.0
        for i in range(size):
            out[draw, i] = draw_binomial(stream, left, shares[i]) if left else 0
            left -= out[draw, i]
    return out
