"""Scalar variates with a density. Each checks its parameters, since a NaN would keep a rejection loop running."""

import math
import sys

import numpy as np

from mcmc_kernels.jit import inline, kernel
from mcmc_kernels.random.stream import Stream, exponential, normal, open_uniform, uniform

# A draw that would round onto the edge of its support is moved to these, so that its log and inverse are finite.
TINY, HUGE, BELOW_ONE = sys.float_info.min, sys.float_info.max, 1.0 - 2.0**-53


@inline
def is_positive(x: float) -> bool:
    # Compared with infinity, this would become a test of the number's class, which takes twenty instructions.
    return 0.0 < x < HUGE


@inline
def is_location_and_scale(loc: float, scale: float) -> bool:
    return abs(loc) < HUGE and 0.0 <= scale < HUGE


@inline
def clip_positive(x: float) -> float:
    return min(max(x, TINY), HUGE)


@kernel
def draw_uniform(stream: Stream, low: float, high: float) -> float:
    if not 0.0 <= high - low < HUGE:
        raise ValueError("rng.uniform needs finite bounds with low <= high")
    return low + (high - low) * uniform(stream)


@kernel
def draw_normal(stream: Stream, loc: float, scale: float) -> float:
    if not is_location_and_scale(loc, scale):
        raise ValueError("rng.normal needs a finite loc and a finite scale >= 0")
    return loc + scale * normal(stream)


@kernel
def draw_lognormal(stream: Stream, mean: float, sigma: float) -> float:
    if not is_location_and_scale(mean, sigma):
        raise ValueError("rng.lognormal needs a finite mean and a finite sigma >= 0")
    return clip_positive(math.exp(mean + sigma * normal(stream)))


@kernel
def draw_exponential(stream: Stream, scale: float, rate: float) -> float:
    if not (is_positive(scale) and is_positive(rate)):
        raise ValueError("rng.exponential needs a positive, finite scale or rate")
    return clip_positive(exponential(stream) * scale / rate)


@inline
def _marsaglia_tsang(stream: Stream, shape: float) -> float:
    """Gamma with a shape of at least 1 (Marsaglia and Tsang 2000)."""
    d = shape - 1.0 / 3.0
    c = 1.0 / (3.0 * math.sqrt(d))
    while True:
        t, u = c * normal(stream), uniform(stream)
        square, root = t * t, 1.0 + t
        # The log of the acceptance probability is 3d times what is left of log(1 + t) after three terms of its series.
        # Bounding that gives a tighter squeeze than the paper's, and it fails for t <= -1.
        if (1.0 - u) * (1.0 + 0.5 * (t - abs(t))) > 0.75 * d * square * square:
            return d * root * root * root
        if root > 0.0 and math.log(u) < d * (3.0 * (math.log1p(t) - t) + square * (1.5 - t)):
            return d * root * root * root


@kernel
def log_gamma(stream: Stream, shape: float) -> float:
    """The log of a standard gamma variate, which stays finite where the variate would underflow."""
    log = math.log(_marsaglia_tsang(stream, shape + 1.0 if shape < 1.0 else shape))
    return max(log - exponential(stream) / shape, -HUGE) if shape < 1.0 else log


@kernel
def _small_gamma(stream: Stream, shape: float) -> float:
    return _marsaglia_tsang(stream, shape + 1.0) * math.exp(-exponential(stream) / shape)


@inline
def gamma(stream: Stream, shape: float) -> float:
    """Standard gamma, for a shape that the caller has checked."""
    return _marsaglia_tsang(stream, shape) if shape >= 1.0 else _small_gamma(stream, shape)


@kernel
def draw_gamma(stream: Stream, shape: float, scale: float, rate: float) -> float:
    if not (is_positive(shape) and is_positive(scale) and is_positive(rate)):
        raise ValueError("rng.gamma needs a positive, finite shape and scale or rate")
    return clip_positive(gamma(stream, shape) * (scale / rate))


@kernel
def draw_inverse_gamma(stream: Stream, shape: float, scale: float) -> float:
    if not (is_positive(shape) and is_positive(scale)):
        raise ValueError("rng.inverse_gamma needs a positive, finite shape and scale")
    return clip_positive(scale / gamma(stream, shape))


@kernel
def draw_chisquare(stream: Stream, df: float) -> float:
    if not is_positive(0.5 * df):
        raise ValueError("rng.chisquare needs a positive, finite df")
    return clip_positive(2.0 * gamma(stream, 0.5 * df))


@kernel
def draw_beta(stream: Stream, a: float, b: float) -> float:
    if not (is_positive(a) and is_positive(b)):
        raise ValueError("rng.beta needs a positive, finite a and b")
    if min(a, b) < 0.1:
        odds_against = math.exp(log_gamma(stream, b) - log_gamma(stream, a))
    else:
        odds_against = gamma(stream, b) / gamma(stream, a)
    return min(max(1.0 / (1.0 + odds_against), TINY), BELOW_ONE)


@kernel
def draw_f(stream: Stream, dfnum: float, dfden: float) -> float:
    if not (is_positive(0.5 * dfnum) and is_positive(0.5 * dfden)):
        raise ValueError("rng.f needs a positive, finite dfnum and dfden")
    return clip_positive(math.exp(log_gamma(stream, 0.5 * dfnum) - log_gamma(stream, 0.5 * dfden)) * dfden / dfnum)


@kernel
def draw_t(stream: Stream, df: float) -> float:
    if not 0.5 * df > 0.0:
        raise ValueError("rng.standard_t needs a positive df")
    x = normal(stream)
    return x if df == math.inf else x * math.sqrt(0.5 * df / max(gamma(stream, 0.5 * df), TINY))


@kernel
def draw_cauchy(stream: Stream, scale: float) -> float:
    """The slope of a point in a half disc, which is quicker than a tangent."""
    while True:
        x, y = open_uniform(stream), 2.0 * open_uniform(stream) - 1.0
        if x * x + y * y < 1.0:
            return scale * y / x


@kernel
def draw_laplace(stream: Stream, loc: float, scale: float) -> float:
    if not is_location_and_scale(loc, scale):
        raise ValueError("rng.laplace needs a finite loc and a finite scale >= 0")
    return loc + scale * math.copysign(exponential(stream), uniform(stream) - 0.5)


@kernel
def draw_logistic(stream: Stream, loc: float, scale: float) -> float:
    if not is_location_and_scale(loc, scale):
        raise ValueError("rng.logistic needs a finite loc and a finite scale >= 0")
    u = open_uniform(stream)
    return loc + scale * math.log(u / (1.0 - u))


@kernel
def draw_gumbel(stream: Stream, loc: float, scale: float) -> float:
    if not is_location_and_scale(loc, scale):
        raise ValueError("rng.gumbel needs a finite loc and a finite scale >= 0")
    return loc - scale * math.log(clip_positive(exponential(stream)))


@kernel
def draw_weibull(stream: Stream, a: float) -> float:
    if not is_positive(a):
        raise ValueError("rng.weibull needs a positive, finite a")
    return clip_positive(exponential(stream) ** (1.0 / a))


@kernel
def draw_pareto(stream: Stream, a: float) -> float:
    if not is_positive(a):
        raise ValueError("rng.pareto needs a positive, finite a")
    return clip_positive(math.expm1(exponential(stream) / a))


@kernel
def draw_rayleigh(stream: Stream, scale: float) -> float:
    if not is_positive(scale):
        raise ValueError("rng.rayleigh needs a positive, finite scale")
    return clip_positive(scale * math.sqrt(2.0 * exponential(stream)))


@kernel
def draw_triangular(stream: Stream, left: float, mode: float, right: float) -> float:
    width = right - left
    if not (left <= mode <= right and is_positive(width)):
        raise ValueError("rng.triangular needs finite values with left <= mode <= right and left < right")
    u, rising = uniform(stream), (mode - left) / width
    return left + width * math.sqrt(u * rising) if u < rising else right - width * math.sqrt((1 - u) * (1 - rising))


@inline
def inverse_gaussian(stream: Stream, inverse_mean: float, scale: float) -> float:
    """Michael, Schucany and Haas (1976), without cancellation. An inverse mean of 0 gives the Lévy distribution."""
    w = 0.5 * normal(stream) ** 2 / scale
    inverse_root = inverse_mean + w + math.sqrt(w * (w + 2.0 * inverse_mean))
    if uniform(stream) * (inverse_root + inverse_mean) <= inverse_root:
        return 1.0 / inverse_root
    return inverse_root / inverse_mean / inverse_mean


@kernel
def draw_wald(stream: Stream, mean: float, scale: float) -> float:
    if not (mean > 0.0 and is_positive(scale)):
        raise ValueError("rng.wald needs a positive mean and a positive, finite scale")
    return clip_positive(inverse_gaussian(stream, 1.0 / mean, scale))


@kernel
def draw_vonmises(stream: Stream, mu: float, kappa: float) -> float:
    """Rejection from a uniform or, as 1 - cos x >= 2 (x / pi)^2, from a normal. At least 46% are accepted."""
    if not is_location_and_scale(mu, kappa):
        raise ValueError("rng.vonmises needs a finite mu and a finite kappa >= 0")
    while True:
        if kappa < 1.0:
            x, allowance = math.pi * (2.0 * uniform(stream) - 1.0), 0.0
        else:
            z = normal(stream)
            x, allowance = 0.5 * math.pi * z / math.sqrt(kappa), 0.5 * z * z
        if abs(x) <= math.pi and exponential(stream) + allowance >= kappa * (2.0 * math.sin(0.5 * x) ** 2):
            x += mu
            return x if abs(x) <= math.pi else (x + math.pi) % (2.0 * math.pi) - math.pi


@kernel
def _normal_excess(stream: Stream, start: float, width: float) -> float:
    """How far a standard normal lies above `start` >= 0, given that it is by less than `width` (Robert 1995)."""
    rate = 0.5 * start + math.sqrt(0.25 * start * start + 1.0) if start < 1e100 else start
    if width * rate < 1.0:
        while True:
            excess = width * uniform(stream)
            if exponential(stream) >= excess * (start + 0.5 * excess):
                return excess
    mean = 1.0 / rate
    while True:
        excess = exponential(stream) * mean
        if excess <= width and 2.0 * exponential(stream) >= (excess - mean) ** 2:
            return excess


@kernel
def draw_truncated_normal(stream: Stream, mu: float, sigma: float, low: float, high: float) -> float:
    if not (abs(mu) < HUGE and is_positive(sigma) and low < high):
        raise ValueError("rng.truncated_normal needs a finite mu, a positive, finite sigma and low < high")
    width = (high - low) / sigma
    # A tail is measured from its bound, which keeps every digit however far away the mean is.
    if low >= mu:
        x = low + sigma * _normal_excess(stream, (low - mu) / sigma, width)
    elif high <= mu:
        x = high - sigma * _normal_excess(stream, (mu - high) / sigma, width)
    elif width > 2.5:
        x = mu + sigma * normal(stream)
        while not low <= x <= high:
            x = mu + sigma * normal(stream)
    else:
        start = (low - mu) / sigma
        z = start + width * uniform(stream)
        while 2.0 * exponential(stream) < z * z:
            z = start + width * uniform(stream)
        x = mu + sigma * z
    if x <= low:
        return np.nextafter(low, high)
    return x if x < high else np.nextafter(high, low)
