"""Variates that pick a category. Each kernel returns `count` of them, from parameters in `batches`."""

import math

import numpy as np

from mcmc_kernels.jit import allocating_kernel, inline
from mcmc_kernels.native.linkage import AnyMatrix, AnyVector
from mcmc_kernels.random.batches import Shapes, element, fits, place
from mcmc_kernels.random.continuous import HUGE, draw_logistic, is_location_and_scale
from mcmc_kernels.random.stream import Stream, normal, uniform
from mcmc_kernels.random.vectors import SUM_TOLERANCE
from mcmc_kernels.struct import Vector


@inline
def _search(stream: Stream, cumulative: Vector) -> int:
    """An index with probability proportional to its step in `cumulative`, by bisection without branches."""
    level, first, length = uniform(stream) * cumulative[-1], 0, len(cumulative)
    while length > 1:
        half = length >> 1
        first += half * (cumulative[first + half - 1] <= level)
        length -= half
    return first


@inline
def _accumulate(p: AnyMatrix, which: int, cumulative: Vector) -> bool:
    """Write the running sums of one vector, and say whether it holds probabilities that sum to 1."""
    total = 0.0
    for i in range(len(cumulative)):
        share = element(p, which, i)
        total += share if share >= 0.0 else math.nan
        cumulative[i] = total
    return abs(total - 1.0) <= SUM_TOLERANCE


@allocating_kernel
def draw_categorical(stream: Stream, p: AnyMatrix, shapes: Shapes, count: int) -> np.ndarray:
    cumulative, out, previous = np.empty(p.shape[1]), np.empty(count, np.int64), -1
    for draw in range(count):
        which = place(p, shapes, 1, draw)
        if which != previous and not _accumulate(p, which, cumulative):
            raise ValueError("rng.categorical needs a p >= 0 for each category, and they must sum to 1")
        out[draw], previous = _search(stream, cumulative), which
    return out


@allocating_kernel
def draw_categorical_logit(stream: Stream, eta: AnyMatrix, shapes: Shapes, count: int) -> np.ndarray:
    size = eta.shape[1]
    cumulative, out, previous = np.empty(size), np.empty(count, np.int64), -1
    for draw in range(count):
        which = place(eta, shapes, 1, draw)
        if which != previous:
            largest, total = -math.inf, 0.0
            for i in range(size):
                largest = max(largest, eta[which, i])
            for i in range(size):
                total += math.exp(eta[which, i] - largest)
                cumulative[i] = total
            if not total >= 1.0:
                raise ValueError("rng.categorical_logit needs a finite logit in each row, and none that is NaN or +inf")
        out[draw], previous = _search(stream, cumulative), which
    return out


@allocating_kernel
def draw_ordered(
    stream: Stream, eta: AnyVector, cutpoints: AnyMatrix, is_probit: bool, shapes: Shapes, count: int
) -> np.ndarray:
    """How many cutpoints lie below a logistic or normal variate with mean `eta`."""
    out = np.empty(count, np.int64)
    for draw in range(count):
        mean, which = eta[place(eta, shapes, 1, draw)], place(cutpoints, shapes, 2, draw)
        noise = normal(stream) if is_probit else draw_logistic(stream, 0.0, 1.0)
        out[draw], lower = 0, -HUGE
        for i in range(cutpoints.shape[1]):
            upper = cutpoints[which, i]
            if math.isnan(mean) or not lower <= upper <= HUGE:
                raise ValueError("an ordered draw needs finite cutpoints in rising order, and an eta that is not NaN")
            out[draw] += upper - mean < noise
            lower = upper
    return out


@allocating_kernel
def draw_normal_mixture(
    stream: Stream, weights: AnyMatrix, mu: AnyMatrix, sigma: AnyMatrix, shapes: Shapes, count: int
) -> np.ndarray:
    size = max(weights.shape[1], mu.shape[1], sigma.shape[1])
    if not (fits(weights, size) and fits(mu, size) and fits(sigma, size)):
        raise ValueError("rng.normal_mixture needs weights, mu and sigma with the same number of components")
    cumulative, out = np.empty(size), np.empty(count)
    for draw in range(count):
        of_mu, of_sigma = place(mu, shapes, 2, draw), place(sigma, shapes, 3, draw)
        if not _accumulate(weights, place(weights, shapes, 1, draw), cumulative):
            raise ValueError("rng.normal_mixture needs weights >= 0 that sum to 1")
        for i in range(size):
            if not is_location_and_scale(element(mu, of_mu, i), element(sigma, of_sigma, i)):
                raise ValueError("rng.normal_mixture needs a finite mu and a finite sigma >= 0 for each component")
        chosen = _search(stream, cumulative)
        out[draw] = element(mu, of_mu, chosen) + element(sigma, of_sigma, chosen) * normal(stream)
    return out
