"""Special functions of one number. SciPy's cannot be called from code that is cached on disk."""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel

LOG_SQRT_2PI = 0.9189385332046728
_SQRT_HALF = math.sqrt(0.5)
ASYMPTOTIC = 12.0  # From here on, the series below are exact to rounding.


def stirling_series(x: float) -> float:
    """Stirling's series for `stirling`. Arithmetic alone, so it serves arrays too."""
    s = 1 / x / x
    return (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s * (1 / 1188 - s * (691 / 360360)))))) / x


_stirling_series = inline(stirling_series)


@inline
def _slope_series(x: float) -> float:
    s = 1 / x / x
    return -s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s * (1 / 132 - s * (691 / 32760))))))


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


@inline
def _tail_series(x: float) -> float:
    """`ndtr(x) * -x / pdf(x)`, for x below -20."""
    term = total = 1.0
    for k in range(1, 12):
        term *= -(2 * k - 1) / (x * x)
        total += term
    return total


@kernel
def log_ndtr(x: float) -> float:
    """The log of the standard normal distribution function."""
    if x > 0:
        return math.log1p(-0.5 * math.erfc(x * _SQRT_HALF))
    if x > -20:
        return math.log(0.5 * math.erfc(-x * _SQRT_HALF))
    return -0.5 * x * x - LOG_SQRT_2PI + math.log(_tail_series(x) / -x)


@kernel
def log_ndtr_slope(x: float) -> float:
    if x > -20:
        return math.exp(-0.5 * x * x - LOG_SQRT_2PI) / (0.5 * math.erfc(-x * _SQRT_HALF))
    return -x / _tail_series(x)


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
