"""Log-densities of one real number."""

from typing import Any

import numpy as np

from mcmc_engine.model.logpdf.forms import scalar_formula, shared
from mcmc_engine.model.logpdf.primitives import (
    finite,
    gammaln,
    guard,
    i0e,
    log_ndtr,
    log_rising,
    nonnegative,
    penalty,
    positive,
    probability,
    softplus,
    where,
    xlog1py,
    xlogy,
)
from mcmc_kernels.maths.special import LOG_SQRT_2PI

_LOG_PI = float(np.log(np.pi))
_FAR = 1e150  # Stands for infinity where that would make a NaN. Its square is finite.


@shared
def _standardise(x: Any, loc: Any, scale: Any) -> tuple[Any, Any]:
    """The standard score, and the log of its derivative."""
    scale, invalid = positive(scale)
    return (x - loc) / scale, invalid - np.log(scale)


@shared
def _log1p_square(z: Any) -> Any:
    """`log1p(z**2)`, with no overflow."""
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


@scalar_formula
def normal(x: Any, mu: Any, sigma: Any) -> Any:
    """Normal with mean `mu` and standard deviation `sigma`."""
    z, log_slope = _standardise(x, mu, sigma)
    return -0.5 * (z * z) + (log_slope - LOG_SQRT_2PI)


@shared
def _score_of_bound(bound: Any, mu: Any, sigma: Any) -> Any:
    open_end = np.abs(bound) == np.inf
    return where(open_end, np.sign(bound) * _FAR, (where(open_end, 0.0, bound) - mu) / sigma)


@scalar_formula
def truncated_normal(x: Any, mu: Any, sigma: Any, low: Any, high: Any) -> Any:
    """Normal(`mu`, `sigma`) restricted to [`low`, `high`]. Either bound may be infinite."""
    mu, invalid_mu = finite(mu)
    sigma, invalid_sigma = positive(sigma)
    empty = low >= high
    a = _score_of_bound(where(empty, -np.inf, low), mu, sigma)
    b = _score_of_bound(where(empty, np.inf, high), mu, sigma)
    # Mirrored into the left tail, where the distribution function keeps its digits.
    upper, lower = log_ndtr(where(a > 0, -a, b)), log_ndtr(where(a > 0, -b, a))
    log_mass = upper + np.log(-np.expm1(lower - upper))
    z = (x - mu) / sigma
    constant = invalid_mu + invalid_sigma + penalty(empty) - np.log(sigma) - log_mass - LOG_SQRT_2PI
    return -0.5 * (z * z) + constant + penalty((x < low) | (x > high))


@scalar_formula
def student_t(x: Any, nu: Any, mu: Any, sigma: Any) -> Any:
    """Student's t with `nu` degrees of freedom, location `mu` and scale `sigma`."""
    nu, invalid = guard(where(nu > _FAR, _FAR, nu), nu <= 0, 1.0)
    z, log_slope = _standardise(x, mu, sigma)
    constant = log_rising(0.5 * nu, 0.5) - LOG_SQRT_2PI + invalid
    return -0.5 * (nu + 1) * _log1p_square(z / np.sqrt(nu)) + (log_slope + constant)


@scalar_formula
def cauchy(x: Any, loc: Any, scale: Any) -> Any:
    """Cauchy with median `loc` and half-width `scale`."""
    z, log_slope = _standardise(x, loc, scale)
    return (log_slope - _LOG_PI) - _log1p_square(z)


@scalar_formula
def laplace(x: Any, loc: Any, scale: Any) -> Any:
    """Laplace (double exponential), with variance `2 * scale**2`."""
    z, log_slope = _standardise(x, loc, scale)
    return (log_slope - np.log(2.0)) - np.abs(z)


@scalar_formula
def logistic(x: Any, loc: Any, scale: Any) -> Any:
    """Logistic, with distribution function `expit((x - loc) / scale)`."""
    z, log_slope = _standardise(x, loc, scale)
    return log_slope - np.abs(z) - 2 * softplus(-np.abs(z))


@scalar_formula
def lognormal(x: Any, mu: Any, sigma: Any) -> Any:
    """The distribution whose log is normal(`mu`, `sigma`)."""
    x, outside = positive(x)
    z, log_slope = _standardise(np.log(x), mu, sigma)
    return -0.5 * (z * z) + (outside - np.log(x)) + (log_slope - LOG_SQRT_2PI)


@scalar_formula
def uniform(x: Any, low: Any, high: Any) -> Any:
    """Uniform on [`low`, `high`]."""
    width, invalid = positive(where(low >= high, 0.0, high - low))
    return where(np.isnan(x), np.nan, penalty((x < low) | (x > high))) + (invalid - np.log(width))


@scalar_formula
def exponential(x: Any, scale: Any = None, rate: Any = None) -> Any:
    """Exponential with mean `scale` (by default 1), or with `rate=` its reciprocal."""
    x, outside = nonnegative(x)
    inverse, invalid = positive(_rate(scale, rate))
    return outside - inverse * x + (np.log(inverse) + invalid)


@scalar_formula
def gamma(x: Any, shape: Any, scale: Any = None, rate: Any = None) -> Any:
    """Gamma with mean `shape * scale`. Give `scale` (by default 1), or `rate=` its reciprocal."""
    x, outside = nonnegative(x)
    shape, invalid_shape = positive(shape)
    inverse, invalid_rate = positive(_rate(scale, rate))
    constant = shape * np.log(inverse) - gammaln(shape) + invalid_shape + invalid_rate
    return xlogy(where(invalid_rate < 0, 0.0, shape - 1), x) - inverse * x + outside + constant


@scalar_formula
def inverse_gamma(x: Any, shape: Any, scale: Any) -> Any:
    """The distribution whose reciprocal is gamma with this `shape`, and `scale` as its rate."""
    x, outside = positive(x)
    shape, invalid_shape = positive(shape)
    scale, invalid_scale = positive(scale)
    constant = shape * np.log(scale) - gammaln(shape) + invalid_shape + invalid_scale
    return outside - (shape + 1) * np.log(x) - scale / x + constant


@scalar_formula
def weibull(x: Any, shape: Any, scale: Any) -> Any:
    """Weibull, with survival function `exp(-(x / scale)**shape)`."""
    x, outside = nonnegative(x)
    shape, invalid_shape = positive(shape)
    scale, invalid_scale = positive(scale)
    constant = np.log(shape) - shape * np.log(scale) + invalid_shape + invalid_scale
    hazard = where(x == 0, 0.0, np.exp(shape * (np.log(x) - np.log(scale))))
    return xlogy(where(invalid_scale < 0, 0.0, shape - 1), x) - hazard + outside + constant


@scalar_formula
def beta(x: Any, a: Any, b: Any) -> Any:
    """Beta with mean `a / (a + b)`."""
    x, outside = probability(x)
    a, invalid_a = positive(a)
    b, invalid_b = positive(b)
    invalid = invalid_a + invalid_b
    constant = gammaln(a + b) - gammaln(a) - gammaln(b) + invalid
    return xlogy(where(invalid < 0, 0.0, a - 1), x) + xlog1py(where(invalid < 0, 0.0, b - 1), -x) + outside + constant


@scalar_formula
def von_mises(x: Any, mu: Any, kappa: Any) -> Any:
    """Von Mises with direction `mu` and concentration `kappa`. Periodic in `x`, and normalised over one turn."""
    angle, outside = finite(x - mu)
    kappa, invalid = nonnegative(kappa)
    half = np.sin(0.5 * angle)
    return -2 * kappa * (half * half) + outside + (invalid - np.log(2 * np.pi * i0e(kappa)))
