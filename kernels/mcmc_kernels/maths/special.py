"""The special functions that log-densities use, which every route can call without importing SciPy."""

import math
from typing import Any

import numpy as np

from mcmc_kernels.jit import inline, kernel

LOG_SQRT_2PI = 0.9189385332046728
_SQRT_HALF = math.sqrt(0.5)
ASYMPTOTIC = 12.0  # From here on, the series below are exact to rounding.
LARGE = 1e5  # Up to here, a difference of values of `gammaln` is right to about 1e-10.
NEAR_ZERO = 0.1
FAR_TAIL = 20.0
SHORT_STEP = 0.01

# The series are arithmetic alone, so that they serve arrays too.


def stirling_series(x: Any) -> Any:
    """`stirling(x)`, from `ASYMPTOTIC` on."""
    r = 1 / x
    s = r * r
    return (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s * (1 / 1188 - s * (691 / 360360)))))) * r


def stirling_slope_series(x: Any) -> Any:
    r = 1 / x
    s = r * r
    return -s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s * (1 / 132 - s * (691 / 32760))))))


def log1pmx_series(x: Any) -> Any:
    """`log1p(x) - x` for `abs(x)` below `NEAR_ZERO`, from the series of `arctanh`."""
    s = x / (2 + x)
    z = s * s
    return s * (z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9 + z * (2 / 11))))) - x)


def tail_series(x: Any) -> Any:
    """`x**2 * (1 - x * ndtr(-x) / pdf(x))`, from `FAR_TAIL` on."""
    term = total = 1.0
    for k in range(2, 13):
        term = term * (1 - 2 * k) / (x * x)
        total = total + term
    return total


_stirling_series = inline(stirling_series)
_slope_series = inline(stirling_slope_series)
_tail_series = inline(tail_series)


@kernel
def gammaln(x: float) -> float:
    """The log of the absolute value of the gamma function. C's `lgamma` writes to a global that threads would share."""
    if x == 1 or x == 2:
        return 0.0
    if math.isinf(x):
        return x
    reflected = x <= 0
    z, product = 1 - x if reflected else x, 1.0
    while z < ASYMPTOTIC:
        product *= z
        z += 1
    result = (z - 0.5) * math.log(z) - z + LOG_SQRT_2PI + _stirling_series(z) - math.log(product)
    return math.log(math.pi / abs(math.sin(math.pi * (x - np.rint(x))))) - result if reflected else result


@kernel
def digamma(x: float) -> float:
    result = 0.0
    if x < 0:
        if x == np.rint(x):
            return np.nan
        result, x = -math.pi / math.tan(math.pi * (x - np.rint(x))), 1 - x
    while x < ASYMPTOTIC:
        result -= 1 / x
        x += 1
    return result + math.log(x) - 0.5 / x + _slope_series(x)


@kernel
def trigamma(x: float) -> float:
    reflected = x < 0
    z, result = 1 - x if reflected else x, 0.0
    while z < 2 * ASYMPTOTIC:
        result += 1 / (z * z)
        z += 1
    s = 1 / (z * z)
    result += 0.5 * s + (1 + s * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * (5 / 66)))))) / z
    return (math.pi / math.sin(math.pi * (x - np.rint(x)))) ** 2 - result if reflected else result


@kernel
def stirling(x: float) -> float:
    """What `gammaln(x)` exceeds Stirling's formula by. Differences of it do not cancel as those of `gammaln` do."""
    if x >= ASYMPTOTIC:
        return _stirling_series(x)
    return gammaln(x) - ((x - 0.5) * math.log(x) - x + LOG_SQRT_2PI)


@kernel
def stirling_slope(x: float) -> float:
    return _slope_series(x) if x >= ASYMPTOTIC else digamma(x) - math.log(x) + 0.5 / x


@kernel
def betaln(a: float, b: float) -> float:
    """The log of the absolute value of the beta function."""
    small, large = (a, b) if a < b else (b, a)
    if not (large > 1e3 and a + b >= ASYMPTOTIC):
        return gammaln(a) + gammaln(b) - gammaln(a + b)
    if large == np.inf:
        return -small * np.inf
    rising = (a + b - 0.5) * math.log1p(small / large) - small + (_stirling_series(a + b) - _stirling_series(large))
    return gammaln(small) - small * math.log(large) - rising


@kernel
def digamma_step(a: float, b: float) -> float:
    """`digamma(a + b) - digamma(a)` where `b` is so short a step that the two would cancel. Elsewhere it is 0."""
    if not abs(b) < SHORT_STEP * a:
        return 0.0
    if abs(b) * LARGE < a:
        return b * trigamma(a + 0.5 * b)
    return math.log1p(b / a) + 0.5 * (b / (a + b)) / a + (stirling_slope(a + b) - stirling_slope(a))


@kernel
def log_ndtr(x: float) -> float:
    """The log of the standard normal distribution function."""
    if x > 0:
        return math.log1p(-0.5 * math.erfc(x * _SQRT_HALF))
    if x > -FAR_TAIL:
        return math.log(0.5 * math.erfc(-x * _SQRT_HALF))
    return -0.5 * x * x - LOG_SQRT_2PI + math.log((1 - _tail_series(x) / (x * x)) / -x)


@kernel
def log_ndtr_slope(x: float) -> float:
    if x > -FAR_TAIL:
        return math.exp(-0.5 * x * x - LOG_SQRT_2PI) / (0.5 * math.erfc(-x * _SQRT_HALF))
    return -x / (1 - _tail_series(x) / (x * x))


@kernel
def log_tail(x: float) -> float:
    """`log_ndtr(-x) + max(x, 0)**2 / 2`: the normal's upper tail, without the factor that makes it vanish."""
    if x < FAR_TAIL:
        return log_ndtr(-x) + (0.5 * x * x if x > 0 else 0.0)
    return math.log((1 - _tail_series(x) / (x * x)) / x) - LOG_SQRT_2PI


@kernel
def log_tail_slope(x: float) -> float:
    if x < FAR_TAIL:
        return max(x, 0.0) - log_ndtr_slope(-x)
    return -1 / (x / _tail_series(x) - 1 / x)


@inline
def _scaled_bessel(order: int, x: float) -> float:
    """`exp(-x) I(order, x)` for x >= 0, by Abramowitz and Stegun's 9.6.10 and 9.7.1."""
    term = total = 1.0
    k = 0
    while abs(term) > 1e-17 * total:
        k += 1
        term *= x * x / (4 * k * (k + order)) if x < 25 else ((2 * k - 1) ** 2 - 4 * order) / (8 * k * x)
        total += term
    if x < 25:
        return total * math.exp(-x) * (0.5 * x if order else 1.0)
    return total / math.sqrt(2 * math.pi) / math.sqrt(x)


@kernel
def i0e(x: float) -> float:
    return _scaled_bessel(0, abs(x))


@kernel
def i1e(x: float) -> float:
    return math.copysign(_scaled_bessel(1, abs(x)), x)
