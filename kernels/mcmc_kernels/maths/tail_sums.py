"""The tails that no special function gives: a sum for the beta-binomial, and an integral for the skew normal."""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel

_MOST_TERMS = 1e7
_STEP = 0.125  # Of the trapezoidal rule, whose error is then below rounding.
_FIRST_NODE = -3.75


@inline
def _beta_binomial_sum(k: float, n: float, a: float, b: float) -> tuple[float, float, float]:
    """By Horner's rule in logs, with the derivatives in `a` and `b`."""
    if not 0 <= k < n:
        return 0.0, 0.0, 0.0
    if k > _MOST_TERMS:
        return np.nan, np.nan, np.nan
    log_sum = in_a = in_b = 0.0
    for j in range(int(k)):
        successes, failures = a + j, b + (n - j - 1)
        log_earlier = log_sum + math.log((j + 1) / (n - j) * failures) - math.log(successes)
        log_sum = max(log_earlier, 0.0) + math.log1p(math.exp(-abs(log_earlier)))
        share = math.exp(log_earlier - log_sum)
        in_a, in_b = share * (in_a - 1 / successes), share * (in_b + 1 / failures)
    return log_sum, in_a, in_b


@kernel
def log_beta_binomial_sum(k: float, n: float, a: float, b: float) -> float:
    """The log of the probability of at most `k` successes, divided by that of exactly `k`."""
    return _beta_binomial_sum(k, n, a, b)[0]


@kernel
def log_beta_binomial_sum_slope(k: float, n: float, a: float, b: float, in_b: float) -> float:
    """Its derivative in `a`, or in `b` if `in_b` is 1."""
    _, slope_in_a, slope_in_b = _beta_binomial_sum(k, n, a, b)
    return slope_in_b if in_b else slope_in_a


@kernel
def log_wedge_integral(h: float, a: float) -> float:
    """The log of the integral of `exp(-h**2 * (t**2 - a**2) / 2) / (1 + t**2)` from `a` up, for `h` and `a` >= 0.

    It is the part of the integral of Owen's T that lies beyond `a`. The variable is `u` in
    `t = a + width * exp(u - exp(-u))`, where `width` is the shorter of the distances over which the two factors fall.
    """
    radius = math.hypot(1.0, a)
    width = 1 / (1 / radius + h * (h * a + 1))
    if not width > 0:
        return -np.inf if width == 0 else np.nan
    total, u = 0.0, _FIRST_NODE
    while True:
        bend = math.exp(-u)
        stretch = math.exp(u - bend)
        step = width * stretch
        fall = 0.5 * (h * step) * (h * (2 * a + step))
        term = stretch * (1 + bend) * math.exp(-fall) / (1 + (step / radius) * ((2 * a + step) / radius))
        total += term
        if not term > 1e-18 * total:
            return math.log(_STEP * total) + math.log(width) - 2 * math.log(radius)
        u += _STEP
