"""The logs of the regularised incomplete gamma and beta functions, and their derivatives.

SciPy gives the values until they underflow. Continued fractions give them beyond that, and give the derivatives in the
shapes: a shape is moved by a tiny imaginary step, and the imaginary part of the fraction is read.

Each fraction is that of the tail on the far side of the point from the mean. The other tail follows from it.
"""

import math

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.maths.special import (
    LARGE,
    LOG_SQRT_2PI,
    NEAR_ZERO,
    SHORT_STEP,
    digamma,
    digamma_step,
    log1pmx_series,
    stirling,
)
from mcmc_kernels.native.scipy_special import declare

_SMALLEST = 1e-250  # Below this, SciPy's intermediate results begin to underflow.
_LOG_SMALLEST = math.log(_SMALLEST)
_STEP = 1e-30  # As a share of the shape.
_MOST_TERMS = 200_000  # Near the mean a fraction takes about 15 times the cube root of the shape.

_gammainc, _gammaincc = declare("gammainc", 2), declare("gammaincc", 2)
_betainc, _betaincc = declare("betainc", 3), declare("betaincc", 3)
_log1pmx = inline(log1pmx_series)


@inline
def _inverse(z: complex) -> complex:
    """To first order in the imaginary part."""
    real = 1 / z.real
    return complex(real, -(z.imag * real) * real)


@inline
def _has_converged(change: complex, total: complex) -> bool:
    """A NaN ends the sum too."""
    return not (abs(change.real) > 1e-16 * abs(total.real) or abs(change.imag) > 1e-16 * abs(total.imag))


@inline
def _log_slope(fraction: complex, shape: float) -> float:
    return fraction.imag / fraction.real / _STEP / shape


@inline
def _log_ratio_to_mean(k: float, excess: float, log_ratio: float) -> float:
    """`k * log_ratio - excess`, where the ratio is `(k + excess) / k`."""
    return k * _log1pmx(excess / k) if abs(excess) < NEAR_ZERO * k else k * log_ratio - excess


# The gamma distribution. Fractions are summed by Steed's method, whose terms are products and so fall to 0.


@kernel
def _log_gamma_front(a: float, x: float) -> float:
    """The log of `x**a * exp(-x) / gamma(a)`."""
    log_a = math.log(a)
    return _log_ratio_to_mean(a, x - a, math.log(x) - log_a) + 0.5 * log_a - LOG_SQRT_2PI - stirling(a)


@inline
def _is_in_upper_tail(a: float, x: float) -> bool:
    return x >= a + 1 or x > a > 1e15


@kernel
def _gamma_fraction(a: complex, x: float) -> complex:
    """The front divided by the upper tail, or by `a` times the lower."""
    is_upper = _is_in_upper_tail(a.real, x)
    first = (x - a) + 1 if is_upper else (a - x) + 1
    total, change, ratio = first, 0j, 0j
    for m in range(1, _MOST_TERMS):
        numerator = m * (a - m) if is_upper else complex(m * x)
        denominator = first + (2 * m if is_upper else m)
        previous, ratio = ratio, _inverse(denominator + numerator * ratio)
        change = numerator * ratio if m == 1 else -(numerator * previous) * ratio * change
        total += change
        if _has_converged(change, total):
            return total if is_upper else _inverse(1 + x * _inverse(total))
    return complex(np.nan, np.nan)


@inline
def _log_of_gamma_fraction(a: float, x: float, fraction: float) -> float:
    return _log_gamma_front(a, x) - math.log(fraction) - (0.0 if _is_in_upper_tail(a, x) else math.log(a))


@kernel
def log_gamma_tail(a: float, x: float, upper: float) -> float:
    """The log of `gammainc`, or of `gammaincc` if `upper` is 1."""
    if a > LARGE and 0 < x < a - 4 * math.sqrt(a):  # SciPy's series stops too soon here.
        lower = _log_of_gamma_fraction(a, x, _gamma_fraction(complex(a), x).real)
        return math.log1p(-math.exp(lower)) if upper else lower
    tail = _gammaincc(a, x, 0) if upper else _gammainc(a, x, 0)
    if tail > 0.9:
        return math.log1p(-(_gammainc(a, x, 0) if upper else _gammaincc(a, x, 0)))
    if tail < _SMALLEST and 0 < x < np.inf and 0 < a < np.inf and _is_in_upper_tail(a, x) == (upper == 1):
        return _log_of_gamma_fraction(a, x, _gamma_fraction(complex(a), x).real)
    return math.log(tail)


@kernel
def gamma_density(a: float, x: float) -> float:
    if x == 0:
        return 0.0 if a > 1 else 1.0 if a == 1 else np.inf
    return 0.0 if x == np.inf else math.exp(_log_gamma_front(a, x) - math.log(x))


@kernel
def gamma_hazard(a: float, x: float, upper: float, log_tail: float) -> float:
    """The density divided by a tail, whose log is given."""
    if log_tail < _LOG_SMALLEST and 0 < x < np.inf and _is_in_upper_tail(a, x) == (upper == 1):
        return _gamma_fraction(complex(a), x).real * (1.0 if upper else a) / x
    if x == 0 or x == np.inf:
        return gamma_density(a, x) if log_tail == 0 else 0.0
    return math.exp(_log_gamma_front(a, x) - math.log(x) - log_tail)


@kernel
def log_gamma_tail_slope(a: float, x: float, upper: float, log_tail: float) -> float:
    """The derivative in `a` of the log of a tail, which is given."""
    if not (0 < x < np.inf and 0 < a < np.inf):
        return 0.0
    fraction, is_upper = _gamma_fraction(complex(a, _STEP * a), x), _is_in_upper_tail(a, x)
    slope = math.log(x) - digamma(a if is_upper else a + 1) - _log_slope(fraction, a)
    if is_upper == (upper == 1):
        return slope
    return -slope * math.exp(_log_of_gamma_fraction(a, x, fraction.real) - log_tail)


# The beta distribution. `y` is `1 - x`, and whichever is the smaller has its full precision.


@inline
def _log_share(x: float, y: float) -> float:
    return math.log(x) if x < y else math.log1p(-y)


@kernel
def _log_beta_front(a: float, b: float, x: float, y: float) -> float:
    """The log of `x**a * y**b / beta(a, b)`."""
    excess, log_of_a, log_of_b = b * x - a * y, -math.log1p(b / a), -math.log1p(a / b)  # Their shares of the sum.
    powers = _log_ratio_to_mean(a, excess, _log_share(x, y) - log_of_a)
    powers += _log_ratio_to_mean(b, -excess, _log_share(y, x) - log_of_b)
    return powers + 0.5 * (math.log(a) + log_of_b) - LOG_SQRT_2PI + stirling(a + b) - stirling(a) - stirling(b)


@inline
def _is_in_lower_tail(a: float, b: float, x: float, y: float) -> bool:
    return (b + 1) * x < (a + 1) * y


@kernel
def _beta_fraction(a: complex, b: complex, x: float, y: float) -> complex:
    """The front divided by `a` times the lower tail, in the even form of DiDonato and Morris (1992)."""
    shortfall, later = a * y - b * x + 1, _inverse(a + 1)
    total, change, ratio = shortfall * later, 0j, 0j
    for m in range(1, _MOST_TERMS):
        earlier, later = later, _inverse(a + (2 * m + 1))
        part = m * (b - m) * x * earlier
        numerator = part * ((a + b + (m - 1)) * x * earlier) * (a + (m - 1) if m > 1 else 1 + 0j)
        denominator = m + part + (a + m) * later * (shortfall + m * (1 + y))
        previous, ratio = ratio, _inverse(denominator + numerator * ratio)
        change = numerator * ratio if m == 1 else -(numerator * previous) * ratio * change
        total += change
        if _has_converged(change, total):
            return total
    return complex(np.nan, np.nan)


@inline
def _log_of_beta_fraction(a: float, b: float, x: float, y: float, fraction: float) -> float:
    return _log_beta_front(a, b, x, y) - math.log(fraction) - math.log(a)


@inline
def _is_inside(a: float, b: float, x: float, y: float) -> bool:
    return x > 0 and y > 0 and 0 < a < np.inf and 0 < b < np.inf


@inline
def _beta_tail(a: float, b: float, x: float, y: float) -> float:
    """`betaincc` is much the slower, and is needed only where rounding `x` would matter."""
    return _betainc(a, b, x, 0) if x <= y or (y > 0.01 and a + b < 1e3) else _betaincc(b, a, y, 0)


@kernel
def log_betainc(a: float, b: float, x: float, y: float) -> float:
    tail = _beta_tail(a, b, x, y)
    if tail > 0.9:
        return math.log1p(-_beta_tail(b, a, y, x))
    if tail < _SMALLEST and _is_inside(a, b, x, y) and _is_in_lower_tail(a, b, x, y):
        return _log_of_beta_fraction(a, b, x, y, _beta_fraction(complex(a), complex(b), x, y).real)
    return math.log(tail)


@kernel
def beta_density(a: float, b: float, x: float, y: float) -> float:
    if x == 0 or y == 0:
        own, other = (a, b) if x == 0 else (b, a)
        return 0.0 if own > 1 else other if own == 1 else np.inf
    return math.exp(_log_beta_front(a, b, x, y) - math.log(x) - math.log(y))


@kernel
def beta_hazard(a: float, b: float, x: float, y: float, log_tail: float) -> float:
    """The density divided by the lower tail, whose log is given."""
    if not _is_inside(a, b, x, y):
        return beta_density(a, b, x, y) if y == 0 else 0.0
    if log_tail < _LOG_SMALLEST and _is_in_lower_tail(a, b, x, y):
        return _beta_fraction(complex(a), complex(b), x, y).real * a / x / y
    return math.exp(_log_beta_front(a, b, x, y) - math.log(x) - math.log(y) - log_tail)


@inline
def _digamma_rise(start: float, step: float) -> float:
    return digamma_step(start, step) if abs(step) < SHORT_STEP * start else digamma(start + step) - digamma(start)


@kernel
def log_betainc_slope(a: float, b: float, x: float, y: float, log_tail: float, in_b: float) -> float:
    """The derivative of the log, which is given, in `a`, or in `b` if `in_b` is 1."""
    if not _is_inside(a, b, x, y):
        return 0.0
    is_lower, in_second = _is_in_lower_tail(a, b, x, y), in_b == 1
    if not is_lower:
        a, b, x, y, in_second = b, a, y, x, not in_second
    if in_second:
        fraction = _beta_fraction(complex(a), complex(b, _STEP * b), x, y)
        slope = _log_share(y, x) + _digamma_rise(b, a) - _log_slope(fraction, b)
    else:
        fraction = _beta_fraction(complex(a, _STEP * a), complex(b), x, y)
        rise = _digamma_rise(a + 1, b - 1) if a > 1 else digamma(a + b) - digamma(a + 1)
        slope = _log_share(x, y) + rise - _log_slope(fraction, a)
    return slope if is_lower else -slope * math.exp(_log_of_beta_fraction(a, b, x, y, fraction.real) - log_tail)
