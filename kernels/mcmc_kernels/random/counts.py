"""Scalar variates that are whole numbers."""

import math

import numpy as np
from numba import int64, uint64

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.random.continuous import gamma, is_positive
from mcmc_kernels.random.stream import Stream, below, exponential, next_bits, open_uniform, uniform

LARGEST = 2.0**53  # Up to here a float holds every whole number.
_SMALL_MEAN = 10.0  # Below this, search from 0. Transformed rejection is valid from here up.


@inline
def is_count(n: float) -> bool:
    return 0.0 <= n <= LARGEST and n == np.floor(n)


@kernel
def draw_integer(stream: Stream, low: int, high: int, endpoint: int) -> int:
    if low > high or (low == high and not endpoint):
        raise ValueError("rng.integers needs low < high")
    span = uint64(high) - uint64(low) + uint64(endpoint)
    return low + (below(stream, span) if span else int64(next_bits(stream)))


@kernel
def _log_poisson(k: float, mean: float) -> float:
    """The log probability, in a form that does not cancel when both are large (Loader 2000)."""
    if k < 16.0:
        return k * math.log(mean) - mean - math.lgamma(k + 1.0)
    square = 1.0 / (k * k)
    stirling = (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square * (1 / 1680 - square / 1188)))) / k
    return (k - mean) - k * math.log1p((k - mean) / mean) - 0.5 * math.log(2.0 * math.pi * k) - stirling


@kernel
def draw_poisson(stream: Stream, lam: float) -> int:
    """Inversion, or transformed rejection with a squeeze (Hörmann 1993, PTRS)."""
    if not 0.0 <= lam <= LARGEST:
        raise ValueError("rng.poisson needs a lam from 0 to 2**53")
    while lam < _SMALL_MEAN:
        u, mass, count = uniform(stream), math.exp(-lam), 0
        while u >= mass > 0.0:
            count += 1
            u, mass = u - mass, mass * (lam / count)
        if mass > 0.0:  # Otherwise rounding left u above the whole sum.
            return count
    b = 0.931 + 2.53 * math.sqrt(lam)
    a = -0.059 + 0.02483 * b
    while True:
        u, v = open_uniform(stream) - 0.5, uniform(stream)
        edge = 0.5 - abs(u)
        k = np.floor((2.0 * a / edge + b) * u + lam + 0.43)
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2.0):
            return int64(k)
        height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
        if k >= 0.0 and math.log(height) <= _log_poisson(k, lam):
            return int64(k)


@inline
def _rare_binomial(stream: Stream, n: float, p: float) -> int:
    """Inversion, or transformed rejection with a squeeze (Hörmann 1993, BTRS), for p of at most a half."""
    mean, q = n * p, 1.0 - p
    while mean < _SMALL_MEAN:
        u, mass, count = uniform(stream), q if n == 1.0 else math.exp(n * math.log1p(-p)), 0
        while u >= mass > 0.0:
            count += 1
            u, mass = u - mass, mass * ((n + 1.0 - count) * p / (count * q))
        if mass > 0.0:
            return count
    sd = math.sqrt(mean * q)
    b = 1.15 + 2.53 * sd
    a = -0.0873 + 0.0248 * b + 0.01 * p
    while True:
        u, v = open_uniform(stream) - 0.5, uniform(stream)
        edge = 0.5 - abs(u)
        k = np.floor((2.0 * a / edge + b) * u + mean + 0.5)
        if not 0.0 <= k <= n:
            continue
        if edge >= 0.07 and v <= 0.92 - 4.2 / b:
            return int64(k)
        mode = np.floor((n + 1.0) * p)
        # Two Poisson counts with a given sum are binomial.
        successes = _log_poisson(k, mean) - _log_poisson(mode, mean)
        failures = _log_poisson(n - k, n * q) - _log_poisson(n - mode, n * q)
        if math.log(v * (2.83 + 5.1 / b) * sd / (a / (edge * edge) + b)) <= successes + failures:
            return int64(k)


@kernel
def draw_binomial(stream: Stream, n: float, p: float) -> int:
    if not (is_count(n) and 0.0 <= p <= 1.0):
        raise ValueError("rng.binomial needs a whole n from 0 to 2**53, and a p from 0 to 1")
    count = _rare_binomial(stream, n, min(p, 1.0 - p))
    return count if p <= 0.5 else int64(n) - count


@kernel
def draw_negative_binomial(stream: Stream, n: float, p: float) -> int:
    if not (is_positive(n) and 0.0 < p <= 1.0):
        raise ValueError("rng.negative_binomial needs a positive, finite n, and a p above 0 and at most 1")
    lam = gamma(stream, n) * (1.0 - p) / p
    if lam > LARGEST:
        raise ValueError("rng.negative_binomial drew a count above 2**53: p is too small or n too large")
    return draw_poisson(stream, lam)


@kernel
def draw_geometric(stream: Stream, p: float) -> int:
    if not 0.0 < p <= 1.0:
        raise ValueError("rng.geometric needs a p above 0 and at most 1")
    failures = exponential(stream) / -math.log1p(-p)
    if failures >= 2.0**63:
        raise ValueError("rng.geometric drew a count above 2**63: p is too small")
    return int64(failures) + 1
