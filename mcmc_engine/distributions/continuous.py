"""Log-densities of one real number."""

from typing import Any

import numpy as np

from mcmc_engine.compiler.backend.overloads import shared
from mcmc_engine.distributions.family import family
from mcmc_engine.distributions.large import (
    has_many_rows,
    is_near,
    is_spread,
    is_spread_share,
    log_fall,
    log_gamma_density,
    log_growth,
    log_peak,
    log_ratio,
    log_split,
    may_exceed,
)
from mcmc_engine.distributions.primitives import (
    betaln,
    finite,
    gammaln,
    guard,
    i0e,
    log_rising,
    log_tail,
    nonnegative,
    penalty,
    positive,
    probability,
    softplus,
    times,
    where,
    xlog1py,
    xlogy,
)
from mcmc_kernels.maths.special import LOG_SQRT_2PI

_LOG_PI = float(np.log(np.pi))
_FAR = 1e150  # Stands for infinity where that would make a NaN. Its square is finite.
_NARROW = 0.04  # Standard deviations, below which the difference of two tails loses digits.


@shared
def _standardise(x: Any, loc: Any, scale: Any) -> tuple[Any, Any]:
    """The standard score, and the log of its derivative."""
    scale, invalid = positive(scale)
    return (x - loc) / scale, invalid - np.log(scale)


@shared
def _log1p_square(residual: Any, scale: Any, stretch: Any) -> Any:
    """`log1p(z**2)` for `z = residual / scale / stretch`, with no overflow."""
    z = residual / scale / stretch
    if may_exceed(1 / scale / stretch) and not has_many_rows(z):  # Even `z` can overflow.
        log_size = np.log(np.abs(residual)) - np.log(scale) - np.log(stretch)
        return where(np.abs(z) > _FAR, 2 * log_size, np.log1p(z * z))
    far = np.abs(z) > 1e8
    return np.log1p(where(far, np.abs(z), z * z) - where(far, 1.0, 0.0)) * where(far, 2.0, 1.0)


@shared
def _rate(scale: Any, rate: Any) -> Any:
    if rate is None:
        if scale is None:
            return 1.0
        return 1 / scale
    if scale is not None:
        raise TypeError("give scale or rate, not both")
    return rate


@family()
def normal(x: Any, mu: Any, sigma: Any) -> Any:
    """Normal with mean `mu` and standard deviation `sigma`."""
    z, log_slope = _standardise(x, mu, sigma)
    return -0.5 * (z * z) + (log_slope - LOG_SQRT_2PI)


@shared
def _score_of_bound(bound: Any, mu: Any, sigma: Any) -> Any:
    open_end = np.abs(bound) == np.inf
    return where(open_end, np.sign(bound) * _FAR, (where(open_end, 0.0, bound) - mu) / sigma)


@shared
def _log_mass(near: Any, far: Any, width: Any) -> Any:
    """The log of the normal's mass between two scores, plus `max(near, 0)**2 / 2`. `far` is not negative."""
    fall = 0.5 * where(near > 0, width * (near + far), far * far)
    return log_tail(near) + np.log(-np.expm1(log_tail(far) - log_tail(near) - fall))


@shared
def _log_mean_height(near: Any, width: Any) -> Any:
    """The same mass, divided by a narrow width: the density's Taylor series about the middle, integrated."""
    half = 0.5 * width
    middle = near + half
    p, q = np.square(middle * half), half * half
    second, fourth, sixth = p - q, p * (p - 6 * q) + 3 * q * q, p * (p * (p - 15 * q) + 45 * q * q) - 15 * q * q * q
    fall = 0.5 * where(near > 0, half * (near + middle), middle * middle)
    return np.log1p(second / 6 + fourth / 120 + sixth / 5040) - fall - LOG_SQRT_2PI


@shared
def _distance(gap: Any) -> Any:
    """The distance from a bound, or 0 for a point outside it or an open end."""
    return where((gap >= 0) & (gap < np.inf), gap, 0.0)


@family()
def truncated_normal(x: Any, mu: Any, sigma: Any, low: Any, high: Any) -> Any:
    """Normal(`mu`, `sigma`) restricted to [`low`, `high`]. Either bound may be infinite."""
    mu, invalid_mu = finite(mu)
    sigma, invalid_sigma = positive(sigma)
    outside, empty = penalty((x < low) | (x > high)), low >= high
    low, high = where(empty, -np.inf, low), where(empty, np.inf, high)
    a, b = _score_of_bound(low, mu, sigma), _score_of_bound(high, mu, sigma)
    near, far = where(b < 0, -b, a), where(b < 0, -a, b)
    width = where(high - low == np.inf, _FAR, (high - low) / sigma)
    log_mass = _log_mass(near, far, width) + np.log(sigma)
    if may_exceed(1 / width, 1 / _NARROW):
        narrow = width * (np.abs(near) + 1) < _NARROW
        log_mass = where(narrow, _log_mean_height(near, width) + np.log(high - low), log_mass)
    # The density and the mass are both relative to the density at the mode, however far that lies from `mu`.
    z = (x - where(a > 0, low, where(b < 0, high, mu))) / sigma
    tilt = (where(a > 0, a, 0.0) * _distance(x - low) - where(b < 0, b, 0.0) * _distance(high - x)) / sigma
    return -0.5 * (z * z) - tilt + (invalid_mu + invalid_sigma + penalty(empty) - log_mass - LOG_SQRT_2PI) + outside


@family()
def student_t(x: Any, nu: Any, mu: Any, sigma: Any) -> Any:
    """Student's t with `nu` degrees of freedom, location `mu` and scale `sigma`."""
    nu, invalid = guard(where(nu > 1e300, 1e300, nu), nu <= 0, 1.0)
    sigma, invalid_sigma = positive(sigma)
    constant = log_rising(0.5 * nu, 0.5) - LOG_SQRT_2PI + invalid
    return -0.5 * (nu + 1) * _log1p_square(x - mu, sigma, np.sqrt(nu)) + (invalid_sigma - np.log(sigma) + constant)


@family()
def cauchy(x: Any, loc: Any, scale: Any) -> Any:
    """Cauchy with median `loc` and half-width `scale`."""
    scale, invalid = positive(scale)
    return (invalid - np.log(scale) - _LOG_PI) - _log1p_square(x - loc, scale, 1.0)


@family()
def laplace(x: Any, loc: Any, scale: Any) -> Any:
    """Laplace (double exponential), with variance `2 * scale**2`."""
    z, log_slope = _standardise(x, loc, scale)
    return (log_slope - np.log(2.0)) - np.abs(z)


@family()
def logistic(x: Any, loc: Any, scale: Any) -> Any:
    """Logistic, with distribution function `expit((x - loc) / scale)`."""
    z, log_slope = _standardise(x, loc, scale)
    return log_slope - np.abs(z) - 2 * softplus(-np.abs(z))


@family()
def lognormal(x: Any, mu: Any, sigma: Any) -> Any:
    """The distribution whose log is normal(`mu`, `sigma`)."""
    x, outside = positive(x)
    z, log_slope = _standardise(np.log(x), mu, sigma)
    return -0.5 * (z * z) + (outside - np.log(x)) + (log_slope - LOG_SQRT_2PI)


@family()
def uniform(x: Any, low: Any, high: Any) -> Any:
    """Uniform on [`low`, `high`]."""
    width, invalid = positive(where(low >= high, 0.0, high - low))
    return where(np.isnan(x), np.nan, penalty((x < low) | (x > high))) + (invalid - np.log(width))


@family()
def exponential(x: Any, scale: Any = None, rate: Any = None) -> Any:
    """Exponential with mean `scale` (by default 1), or with `rate=` its reciprocal."""
    x, outside = nonnegative(x)
    inverse, invalid = positive(_rate(scale, rate))
    return outside - inverse * x + (np.log(inverse) + invalid)


@family()
def gamma(x: Any, shape: Any, scale: Any = None, rate: Any = None) -> Any:
    """Gamma with mean `shape * scale`. Give `scale` (by default 1), or `rate=` its reciprocal."""
    x, outside = nonnegative(x)
    shape, invalid_shape = positive(shape)
    inverse, invalid_rate = positive(_rate(scale, rate))
    power = where(invalid_rate < 0, 0.0, shape - 1)
    if may_exceed(shape) and not is_spread(x, shape, inverse):
        return log_gamma_density(x, shape, power, inverse, np.log(inverse)) + outside + (invalid_shape + invalid_rate)
    constant = shape * np.log(inverse) - gammaln(shape) + invalid_shape + invalid_rate
    return xlogy(power, x) - inverse * x + outside + constant


@family()
def inverse_gamma(x: Any, shape: Any, scale: Any) -> Any:
    """The distribution whose reciprocal is gamma with this `shape`, and `scale` as its rate."""
    x, outside = positive(x)
    shape, invalid_shape = positive(shape)
    scale, invalid_scale = positive(scale)
    constant, invalid = shape * np.log(scale) - gammaln(shape), invalid_shape + invalid_scale
    if may_exceed(shape) and not is_spread(x, shape, scale):
        excess = scale / x - shape
        near = is_near(shape, excess)
        series = (
            log_fall(shape, excess) + log_growth(shape, excess) + (log_peak(shape) + 2 * np.log(shape) - np.log(scale))
        )
        return outside - (shape + 1) * np.log(where(near, 1.0, x)) + where(near, series, constant - scale / x) + invalid
    return outside - (shape + 1) * np.log(x) - scale / x + (constant + invalid)


@family()
def weibull(x: Any, shape: Any, scale: Any) -> Any:
    """Weibull, with survival function `exp(-(x / scale)**shape)`."""
    x, outside = nonnegative(x)
    shape, invalid_shape = positive(shape)
    scale, invalid_scale = positive(scale)
    if may_exceed(shape) and not is_spread(x, shape, scale):
        log_score = log_ratio(x, scale, shape)
        constant = np.log(shape) - np.log(scale) + invalid_shape + invalid_scale
        power = times(where(invalid_scale < 0, 0.0, shape - 1), log_score)
        return power - np.exp(shape * log_score) + outside + constant
    constant = np.log(shape) - shape * np.log(scale) + invalid_shape + invalid_scale
    hazard = where(x == 0, 0.0, np.exp(shape * (np.log(x) - np.log(scale))))
    return xlogy(where(invalid_scale < 0, 0.0, shape - 1), x) - hazard + outside + constant


@family()
def beta(x: Any, a: Any, b: Any) -> Any:
    """Beta with mean `a / (a + b)`."""
    x, outside = probability(x)
    a, invalid_a = positive(a)
    b, invalid_b = positive(b)
    invalid = invalid_a + invalid_b
    constant = -betaln(a, b)
    left, right = x, x
    if may_exceed(a) and may_exceed(b) and not is_spread_share(x, a, b):
        excess = b * x - a * (1 - x)
        near = is_near(where(a < b, a, b), excess)
        series = log_split(a, b, excess) - log_growth(a, excess) - log_growth(b, -excess) + np.log(a + b)
        constant, left, right = where(near, series, constant), where(near, 1.0, x), where(near, 0.0, x)
    powers = xlogy(where(invalid < 0, 0.0, a - 1), left) + xlog1py(where(invalid < 0, 0.0, b - 1), -right)
    return powers + outside + (constant + invalid)


@family()
def von_mises(x: Any, mu: Any, kappa: Any) -> Any:
    """Von Mises with direction `mu` and concentration `kappa`. Periodic in `x`, and normalised over one turn."""
    angle, outside = finite(x - mu)
    kappa, invalid = nonnegative(kappa)
    half = np.sin(0.5 * angle)
    return -2 * kappa * (half * half) + outside + (invalid - np.log(2 * np.pi * i0e(kappa)))
